"""Which columns of a file with a word a line hold its words and its entity tags."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..formats.options import Reading, excerpt
from .base import blocks

TAG = re.compile(r"O|[BIMESLUW]-\S+")
_NEW_DOCUMENT = "-DOCSTART-"
# A no-break space separates nothing: it is part of its word.
_BETWEEN_SPACES = re.compile(r"[^ \t]+")
_NOUN_PHRASE = {"B-NP", "I-NP", "S-NP", "U-NP"}
_NESTED_SHARE = 0.9


class Line(NamedTuple):
    """A word's line, and its number in the file."""

    number: int
    text: str
    columns: list[str]


def is_comment(columns: list[str]) -> bool:
    """Whether a line that begins a sentence is a remark, and not the word ``#``."""
    return columns[0] == "#" and len(columns) > 1 and not TAG.fullmatch(columns[-1])


def read_sentences(text: str, reading: Reading) -> list[list[Line]]:
    """Cut every word's line into the same number of columns: at tabs, if each line has one."""
    sentences = list(_sentences(text))
    lines = [line for sentence in sentences for line in sentence]
    if all(_has_tabs(line, reading) for line in lines):
        for line in lines:
            cells = line.text.rstrip(" \t").split("\t")
            line.columns[:] = [cell.strip(" ") or cell for cell in cells if cell]
    for line in lines:
        if len(line.columns) != len(lines[0].columns):
            raise reading.error(
                f"the first word has {len(lines[0].columns)} columns, but this line has "
                f"{len(line.columns)}; if a word holds a space, put tabs between all columns",
                line.number,
            )
    return sentences


def choose_columns(
    sentences: list[list[Line]], reading: Reading, word: int | None, tag: int | None
) -> tuple[int, int]:
    """Return the places of the words and the tags, from 0, and note any choice that was made.

    ``word`` and ``tag`` are the user's own choices, counted from 1.
    """
    table = list(zip(*(line.columns for lines in sentences for line in lines), strict=True))
    for flag, given in (("--word-column", word), ("--tag-column", tag)):
        if given is not None and not (isinstance(given, int) and 1 <= given <= len(table)):
            raise reading.error(f"{flag} must be from 1 to {len(table)}, its last; got {given}")
    if word is not None and word == tag:
        raise reading.error("--word-column and --tag-column must differ")
    tagged = [at for at, cells in enumerate(table) if _holds_tags(cells)]
    is_numbered = len(table) > 1 + reading.needs_labels and _is_numbered(sentences)
    words = word - 1 if word else int(is_numbered or tag == 1) % len(table)
    tagged = [at for at in tagged if at != words and (word or at > words)]
    tags = tag - 1 if tag else _outermost(table, tagged)

    if not word and is_numbered:
        reading.notes.append(
            "the first column numbers the words, so the second was read as them; "
            "--word-column N chooses another"
        )
    elif not word and len(table) - len({*tagged, *[tags] * reading.needs_labels}) > 1:
        reading.notes.append(
            f"the words were read from column {words + 1}; --word-column N chooses another"
        )
    if all(" " in cell for cell in table[words]):
        reading.notes.append(
            f"only tabs separate the columns, so {excerpt(table[words][0])} is one word; if it is "
            "several columns, put tabs between them too"
        )
    if reading.needs_labels and not tag and tagged not in ([], [len(table) - 1]):
        among = " and ".join(str(at + 1) for at in tagged)
        reading.notes.append(
            f"the tags were read from column {tags + 1}"
            + (f", of the columns {among} that hold tags" if len(tagged) > 1 else "")
            + "; --tag-column N chooses another"
        )
    return words, tags


def _sentences(text: str) -> Iterator[list[Line]]:
    for block in blocks(text):
        lines: list[Line] = []
        for number, line in block:
            columns = _BETWEEN_SPACES.findall(line)
            if columns[0] == _NEW_DOCUMENT or (not lines and is_comment(columns)):
                yield from [lines] if lines else []
                lines = []
            else:
                lines.append(Line(number, line, columns))
        if lines:
            yield lines


def _has_tabs(line: Line, reading: Reading) -> bool:
    """Whether a tab separates two columns, and no mere space stands before the last one's tag."""
    _, tab, last = line.text.rstrip(" \t").rpartition("\t")
    ends_in_tag = (
        reading.needs_labels and " " in last.strip(" ") and TAG.fullmatch(line.columns[-1])
    )
    return bool(tab) and not ends_in_tag


def _is_numbered(sentences: list[list[Line]]) -> bool:
    """Whether the first column counts each sentence's words from 0 or 1."""
    return any(len(lines) > 1 for lines in sentences) and all(
        line.columns[0] == str(place)
        for lines in sentences
        for place, line in enumerate(lines, lines[0].columns[0] != "0")
    )


def _holds_tags(cells: tuple[str, ...]) -> bool:
    tags = {cell for cell in set(cells) if TAG.fullmatch(cell)}
    return sum(cell in tags for cell in cells) > len(cells) / 2


def _outermost(table: list[tuple[str, ...]], tagged: list[int]) -> int:
    """Take the last column of entities, or an earlier one if the later ones lie inside its own."""
    named = [at for at in tagged if _NOUN_PHRASE.isdisjoint(table[at])] or tagged
    if not named:
        return len(table) - 1
    marked = {at: {row for row, tag in enumerate(table[at]) if tag != "O"} for at in named}
    best = named[-1]
    for at in reversed(named[:-1]):
        inner, outer = marked[best], marked[at]
        if len(inner) < len(outer) and len(inner & outer) >= _NESTED_SHARE * len(inner):
            best = at
    return best
