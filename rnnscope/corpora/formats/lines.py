"""Which layout a file has, and the layouts of a text a line: bare, labelled, or as a tree."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import NamedTuple

from .columns import HEADER_WITHIN, SAMPLE_ROWS, check_first_row, look_like_labels, named_cells
from .options import SEPARATORS, FileReader, Record, excerpt, is_number, listed
from .tables import cut_rows

_ENOUGH_ROWS = 5
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
# A label that a separator sets apart is a table's cell.
_FASTTEXT = re.compile(r"(?:^|(?<![,;|]) )__label__[^\s,;|]*(?!\S)")
# R's write.table quotes the columns' names and puts spaces between them.
_QUOTED_NAMES = re.compile(r'"[^"\s]++"(?: "[^"]++")++')
_BY_ENDING = {".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".psv": "pipe"}
_JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*")
# First words that no ordinary sentence starts with, or that are the usual names of classes.
_CLEAR_LABEL = re.compile(
    r"[-+]?\d+(?:[.,]\d+)?|[B-HJ-Z]|[^\W\d]\w*[:_]\w+"
    r"|(?i:pos|neg|neu|positive|negative|neutral|mixed|ham|spam)"
)
_AFTER_AT = re.compile(r"(.*)@([\w-]+)")
# Only ASCII spaces part tokens: the Stanford Sentiment Treebank has no-break spaces in its words.
_LEAF = re.compile(r"\([^\s()]++\s++([^\s()][^()]*+)\)", re.ASCII)
_ROOT = re.compile(r"[(\s]++([^\s()]++)", re.ASCII)
_LINE = re.compile(r"(?:\s*+\([^\s()]*+(?: [^\s()]++(?=\)))?+\)*+)++\s*+", re.ASCII)
_NESTED = re.compile(r"\([^\s()]++\s++\([^\s()]++ [^\s()]++\)", re.ASCII)
_NODE = re.compile(r"\(\s*+[^\s()]*+|[\s)]", re.ASCII)


class _Fit(NamedTuple):
    """How well a separator cuts the first rows; a greater tuple is a better fit."""

    header_names: int
    even: bool
    repetition: float
    expected: bool
    share_cut: float
    in_first_words: bool


def detect(text: str, ending: str, reader: FileReader) -> str:
    """Return one of the layouts that ``--format`` takes."""
    lines = list(islice((line[0] for line in re.finditer(r"\S[^\n]*", text)), SAMPLE_ROWS))
    if _JSON.match(text) or ending in _JSON_ENDINGS:
        return "jsonl"
    if sum(bool(_FASTTEXT.search(line)) for line in lines) > len(lines) / 2:
        return "fasttext"
    if _look_like_trees(lines):
        return "trees"
    expected = _BY_ENDING.get(ending)
    may_be_table = reader.needs_labels or expected or reader.text is not None
    if may_be_table and _QUOTED_NAMES.fullmatch(lines[0]):
        return "space"
    fits = {name: _fit(text, name, expected, lines, reader) for name in SEPARATORS}
    layout = _best(fits, expected, lines, reader) if may_be_table else "lines"
    if layout in fits and fits[layout].header_names > 1:
        return layout
    if reader.needs_labels and reader.text is reader.label is None and _end_in_labels(lines):
        firsts = (_CLEAR_LABEL.fullmatch(line.split()[0]) for line in lines)
        if sum(map(bool, firsts)) > 0.9 * len(lines):
            raise reader.error(f"both ends hold labels; give --format {layout} or label-last")
        reader.notes.append("inferred: each line's label follows its last @")
        return "label-last"
    for name, fit in fits.items():
        if name != layout and fit.even and (fit.repetition or fit.header_names > 1):
            reader.notes.append(f"this was read as {layout}, but --format {name} fits it too")
    return layout


def _best(fits: dict[str, _Fit], expected: str | None, lines: list[str], reader: FileReader) -> str:
    best = max(fits, key=fits.__getitem__)
    fit = fits[best]
    if fit.header_names > 1 or (fit.header_names and fit.even):
        return best
    if not reader.needs_labels:  # A lone column of sentences has commas too.
        beyond_chance = best != "csv" and (fit.in_first_words or len(lines) >= _ENOUGH_ROWS)
        return best if fit.even and (fit.repetition or beyond_chance) else expected or best
    if fit.even and (fit.repetition or fit.in_first_words or best == "tsv"):
        return best
    told = expected or reader.text is not None or reader.label is not None
    for name in sorted(fits, key=lambda name: (name == expected, fits[name]), reverse=True):
        if fits[name].share_cut > 0.5 and (told or name == "tsv" or fits[name].in_first_words):
            return name
    return "lines"


def _fit(
    text: str, layout: str, expected: str | None, lines: list[str], reader: FileReader
) -> _Fit:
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
        max(named_cells(cells, reader) for cells in cut[:HEADER_WITHIN]),
        even,
        max(repetition, default=0),
        layout == expected,
        len(cut) / len(rows),
        sum(separator in line.partition(" ")[0] for line in lines) > len(lines) / 2,
    )


def read_bare(text: str, reader: FileReader) -> list[Record]:
    """Take each line that is not blank as a text."""
    records = [Record(number, line) for number, line in _lines(text)]
    if records and (blank := records[-1].line - len(records)):
        reader.notes.append(f"blank lines were skipped ({blank:,})")
    return records[1:] if reader.header else records


def read_label_first(text: str, reader: FileReader) -> list[Record]:
    """Take each line's first word as its label."""
    records = []
    for number, line in _lines(text):
        label, *rest = line.split(None, 1)
        records.append(Record(number, "".join(rest), label))
    rows = _without_header(records, reader)
    is_told = reader.layout is not None or len(rows) < len(records)
    clear = set() if is_told else _clear_labels(rows, reader)
    if reader.layout is None:
        reader.notes.append("inferred: each line's first word is its label")
    if rows and reader.header is None:
        check_first_row(rows, reader)
    numbers = {record.label for record in rows if is_number(record.label)}
    if reader.layout is None and sum(row.label in numbers for row in rows) >= 0.9 * len(rows):
        clear = numbers
    kind = "numbers" if clear == numbers else f"such as {listed(sorted(clear)[:2])}"
    for row in rows:
        if clear and row.label not in clear:  # Most likely the second half of a broken line.
            cause = f"the other labels are {kind}, but this one is {excerpt(row.label)}"
            reader.reject(row.line, cause, "mend it, keep it with --format lines")
    return [row for row in rows if not clear or row.label in clear]


def _end_in_labels(lines: list[str]) -> bool:
    """Whether the lines end as ``rose to EUR 5 mn .@positive`` does. A mention follows a space."""
    ends = [end[2] for end in map(_AFTER_AT.fullmatch, map(str.strip, lines)) if end]
    glued = sum(bool(re.search(r"\S@[\w-]+\s*$", line)) for line in lines)
    return glued > 0.8 * len(lines) and look_like_labels(ends)


def read_label_last(text: str, reader: FileReader) -> list[Record]:
    """Take each line's last word as its label, or what follows its last @ if the lines end so."""
    records, lines = [], _lines(text)
    mark = "@" if _end_in_labels([line for _, line in lines[:SAMPLE_ROWS]]) else None
    for number, line in lines:
        *rest, label = line.rsplit(mark, 1)
        if mark and not _AFTER_AT.fullmatch(line):
            rest, label = [line], ""
        records.append(Record(number, "".join(rest).strip(), label))
    return _without_header(records, reader)


def read_fasttext(text: str, reader: FileReader) -> list[Record]:
    """Take the word that begins with ``__label__`` as the label, wherever it stands."""
    records = []
    for number, line in _lines(text):
        labels = _FASTTEXT_LABEL.findall(line)
        if len(set(labels)) > 1 and reader.needs_labels:
            reader.reject(number, f"there are {len(labels)} labels on one text", "keep one")
        else:
            records.append(Record(number, _FASTTEXT_LABEL.sub("", line).strip(), *labels[:1]))
    return records


def _clear_labels(records: list[Record], reader: FileReader) -> set[str]:
    """Return the first words that are clearly labels. Refuse a file with too few of them."""
    labels = [record.label for record in records]
    first = Counter(labels)
    clear = set(filter(_CLEAR_LABEL.fullmatch, first))
    if clear and all(len(word) == 1 for word in first):  # Among letters, A and I are no words.
        clear |= {"A", "I"} & first.keys()
    alone = sum(first[word] == 1 for word in first)
    if (
        sum(first[word] for word in clear) > len(labels) / 2
        and look_like_labels(labels)
        and alone <= max(5, len(labels) / 2)
    ):
        return clear
    last = Counter(word for record in records for word in record.text.split()[-1:])
    at_the_end = len(last) > 1 and all(n > 1 and word[-1].isalnum() for word, n in last.items())
    ends = ", ".join(excerpt(word) for word, _ in last.most_common(3))
    raise reader.error(
        f"no labels were found: this is not a table, and its {len(labels):,} lines begin with "
        f"{len(first):,} different words. If those are the labels, give --format lines"
        + (f"; if the last words are ({ends}), give --format label-last" if at_the_end else "")
    )


def _without_header(records: list[Record], reader: FileReader) -> list[Record]:
    if reader.header is False:
        return records
    top = enumerate(records[:HEADER_WITHIN], 1)
    named = (at for at, record in top if named_cells([record.label, record.text], reader) == 2)
    skip = next(named, int(bool(reader.header)))
    labels = {record.label for record in records[skip:]}
    skipped = {record.line for record in records[:skip] if skip == 1 or record.label not in labels}
    reader.remark("header and title lines were skipped", sorted(skipped))
    return [record for record in records if record.line not in skipped]


def _lines(text: str) -> list[tuple[int, str]]:
    return [(at, line) for at, line in enumerate(map(str.strip, text.split("\n")), 1) if line]


def _look_like_trees(lines: list[str]) -> bool:
    """Whether most lines are parts of trees such as ``(3 (2 runs) (2 long))``."""
    fitting = sum(bool(_LINE.fullmatch(line)) for line in lines)
    return fitting > len(lines) / 2 and bool(_NESTED.search("\n".join(lines)))


def read_trees(text: str, reader: FileReader) -> list[Record]:
    """Return one record for each tree. A tree may go on over indented lines."""
    if reader.layout is None:
        reader.notes.append(
            "inferred: these are trees, so the leaves are the text and the root gives the label; "
            "see --format lines"
        )
    records = []
    for number, tree in _trees(text):
        root, words = _ROOT.match(tree), _LEAF.findall(tree)
        if root and words and _is_whole(tree) and not _NODE.sub("", _LEAF.sub("()", tree)):
            records.append(Record(number, " ".join(map(str.strip, words)), root[1]))
        else:
            reader.reject(number, f"{excerpt(tree)} is not one whole tree")
    return records


def _trees(text: str) -> Iterator[tuple[int, str]]:
    start, lines, depth = 0, list[str](), 0
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        if lines and (depth <= 0 or line[0] not in " \t)"):
            yield start, " ".join(lines)
            lines, depth = [], 0
        start = start if lines else number
        lines.append(line.strip())
        depth += line.count("(") - line.count(")")
    if lines:
        yield start, " ".join(lines)


def _is_whole(tree: str) -> bool:
    """Whether the first bracket is closed by the last character."""
    depths = list(accumulate(1 if one == "(" else -1 for one in re.findall(r"[()]", tree)))
    return tree.endswith(")") and depths.pop() == 0 and min(depths) > 0
