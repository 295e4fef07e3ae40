"""Which layout a file has. Its content counts for more than its name."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from .columns import HEADER_WITHIN, SAMPLE_ROWS, named_cells
from .delimited import cut_rows
from .names import look_like_labels
from .options import SEPARATORS, Reading
from .trees import look_like_trees

_ENOUGH_ROWS = 5
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
# A label that a separator sets apart is a table's cell.
_FASTTEXT = re.compile(r"(?:^|(?<![,;|]) )__label__[^\s,;|]*(?!\S)")
# R's write.table quotes the columns' names and puts spaces between them.
_QUOTED_NAMES = re.compile(r'"[^"\s]++"(?: "[^"]++")++')
_BY_ENDING = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".psv": "pipe"}
_JSON_ENDINGS = (".jsonl", ".ndjson", ".json")


class _Fit(NamedTuple):
    """How well a separator cuts the first rows; a greater tuple is a better fit."""

    header_names: int
    even: bool
    repetition: float
    expected: bool
    share_cut: float
    in_first_words: bool


def detect(text: str, ending: str, reading: Reading) -> str:
    """Return one of the layouts that ``--format`` takes."""
    lines = list(islice((line[0] for line in re.finditer(r"\S[^\n]*", text)), SAMPLE_ROWS))
    if _JSON.match(text) or ending in _JSON_ENDINGS:
        return "jsonl"
    if sum(bool(_FASTTEXT.search(line)) for line in lines) > len(lines) / 2:
        return "fasttext"
    if look_like_trees(lines):
        return "trees"
    expected = _BY_ENDING.get(ending)
    may_be_table = reading.needs_labels or expected or reading.text is not None
    if may_be_table and _QUOTED_NAMES.fullmatch(lines[0]):
        return "space"
    fits = {name: _fit(text, name, expected, lines, reading) for name in SEPARATORS}
    layout = _best(fits, expected, lines, reading) if may_be_table else "lines"
    if layout in fits and fits[layout].header_names > 1:
        return layout
    for name, fit in fits.items():
        if name != layout and fit.even and (fit.repetition or fit.header_names > 1):
            reading.notes.append(f"this was read as {layout}, but --format {name} fits it too")
    return layout


def _best(fits: dict[str, _Fit], expected: str | None, lines: list[str], reading: Reading) -> str:
    best = max(fits, key=fits.__getitem__)
    fit = fits[best]
    if fit.header_names > 1 or (fit.header_names and fit.even):
        return best
    if not reading.needs_labels:  # A lone column of sentences has commas too.
        beyond_chance = best != "csv" and (fit.in_first_words or len(lines) >= _ENOUGH_ROWS)
        return best if fit.even and (fit.repetition or beyond_chance) else expected or best
    if fit.even and (fit.repetition or fit.in_first_words or best == "tsv"):
        return best
    told = expected or reading.text is not None or reading.label is not None
    for name in sorted(fits, key=lambda name: (name == expected, fits[name]), reverse=True):
        if fits[name].share_cut > 0.5 and (told or name == "tsv" or fits[name].in_first_words):
            return name
    return "lines"


def _fit(text: str, layout: str, expected: str | None, lines: list[str], reading: Reading) -> _Fit:
    separator = SEPARATORS[layout]
    rows = [row.cells for row in islice(cut_rows(text, separator), SAMPLE_ROWS)]
    cut = [cells for cells in rows if len(cells) > 1]
    if not cut:
        return _Fit(0, False, 0, layout == expected, 0, False)
    width, count = Counter(map(len, cut)).most_common(1)[0]
    even = count >= 0.9 * len(rows)
    columns = zip(*(map(str.strip, cells) for cells in cut if len(cells) == width), strict=True)
    repetition = [
        1 - len(set(column)) / count
        for column in columns
        if even and all(column) and look_like_labels(column)
    ]
    return _Fit(
        max(named_cells(cells, reading) for cells in cut[:HEADER_WITHIN]),
        even,
        max(repetition, default=0),
        layout == expected,
        len(cut) / len(rows),
        sum(separator in line.partition(" ")[0] for line in lines) > len(lines) / 2,
    )
