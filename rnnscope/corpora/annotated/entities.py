"""CoNLL-2003's columns: a word a line, with its entity tag last."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..formats.options import Reading, excerpt
from .base import Annotated, Example, Format, blocks, head, read_files

_PATTERNS = (
    *("*.conll", "*.bio", "*.iob", "*.iob2", "*.bioes"),
    *(f"*.{part}" for part in ("train", "dev", "test", "testa", "testb")),
    *(f"{part}.{end}" for part in ("train", "dev", "valid", "test") for end in ("txt", "tsv")),
)
_TAG = re.compile(r"O|[BIESLU]-\S+")
_NEW_DOCUMENT = "-DOCSTART-"
_BILOU = str.maketrans("LU", "ES")
# Only these separate columns: a word may hold a no-break space.
_COLUMN = re.compile(r"[^ \t]+")

_Row = tuple[int, list[str], str]
"""A line's number, its columns and its tag."""


def read_entities(path: str | Path, encoding: str | None = None) -> Annotated:
    """Read a file or a folder into (words, entities) examples, one a sentence.

    An entity is (start, stop, type). The tags may be IOB1, BIO, BIOES or BILOU.
    """
    return read_files(Path(path), _PATTERNS, _parse, encoding)


def _parse(text: str, reading: Reading) -> Iterator[tuple[str, Any, Any]]:
    sentences = list(_sentences(text, reading))
    marks_ends = any(tag[0] in "ESLU" for rows in sentences for _, _, tag in rows)
    is_numbered = any(len(rows) > 1 for rows in sentences) and all(
        _is_numbered(rows, least=2 + reading.needs_labels) for rows in sentences
    )
    if is_numbered:
        reading.notes.append("the first column numbers the words, so the second was read as them")
    for rows in sentences:
        words = tuple(columns[is_numbered] for _, columns, _ in rows)
        yield " ".join(words), words, _entities(rows, marks_ends, reading)


def _is_numbered(rows: list[_Row], least: int) -> bool:
    """Whether the lines have so many columns, of which the first counts from 0 or 1."""
    start = rows[0][1][0] != "0"
    return all(
        len(columns) >= least and columns[0] == str(place)
        for place, (_, columns, _) in enumerate(rows, start)
    )


def _sentences(text: str, reading: Reading) -> Iterator[list[_Row]]:
    width = 0
    for block in blocks(text):
        rows: list[_Row] = []
        for number, line in block:
            columns = _COLUMN.findall(line)
            if columns[0] == _NEW_DOCUMENT or (not rows and _is_comment(columns)):
                yield from [rows] if rows else []
                rows = []
                continue
            width = width or len(columns)
            if len(columns) != width:
                raise reading.error(
                    f"the first word has {width} columns, but this line has {len(columns)}", number
                )
            if reading.needs_labels and (width == 1 or not _TAG.fullmatch(columns[-1])):
                raise reading.error(
                    "a line must have a word first and a tag such as O, B-PER or I-PER last; "
                    f"got {excerpt(line)}",
                    number,
                )
            rows.append((number, columns, columns[-1] if reading.needs_labels else "O"))
        if rows:
            yield rows


def _is_comment(columns: list[str]) -> bool:
    return columns[0] == "#" and len(columns) > 1 and not _TAG.fullmatch(columns[-1])


def _entities(rows: list[_Row], marks_ends: bool, reading: Reading) -> tuple[Any, ...]:
    """Read tags as conlleval does, so that I- may begin an entity, unless the file marks ends."""
    entities: list[tuple[int, int, str]] = []
    unfinished = None
    for at, (number, _, tag) in enumerate(rows):
        place, label = tag[0].translate(_BILOU), tag[2:]
        continues = place in "IE" and label == unfinished
        if marks_ends and not continues and (unfinished or place in "IE"):
            before = rows[at - 1][2] if at else "the sentence's start"
            raise reading.error(f"in BIOES tags, {tag} cannot follow {before}", number)
        if place != "O":
            entities.append((entities.pop()[0] if continues else at, at + 1, label))
        unfinished = label if place in "BI" else None
    if marks_ends and unfinished:
        raise reading.error(f"in BIOES tags, {rows[-1][2]} cannot end a sentence", rows[-1][0])
    return tuple(entities)


def _recognises(path: Path) -> bool:
    lines = head(path, _PATTERNS)
    rows = [columns for line in lines if (columns := line.split()) and not _is_comment(columns)]
    tagged = [row for row in rows if len(row) > 1 and _TAG.fullmatch(row[-1])]
    has_sentences = any(not line.strip() for line in lines[:-1]) or any(
        row[-1].startswith(("B-", "I-")) for row in tagged
    )
    return has_sentences and len(tagged) > len(rows) / 2


def _is_unlabelled(path: Path) -> bool:
    """Whether a file to predict for has a word a line, without the tags that would show it."""
    widths = {len(line.split()) for line in head(path)} - {0}
    return widths == {1} or (path.suffix.lower() == ".conll" and len(widths) == 1)


def _count(examples: Sequence[Example]) -> dict[str, Any]:
    labels = Counter(label for _, entities in examples for _, _, label in entities)
    tokens = sum(len(words) for words, _ in examples)
    return {"tokens": tokens, "entities": labels.total(), "labels": labels}


def _write(examples: Sequence[Example]) -> str:
    lines = []
    for words, entities in examples:
        tags = ["O"] * len(words)
        for start, stop, label in entities:
            tags[start:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - start - 1)
        lines += [*(f"{word} {tag}\n" for word, tag in zip(words, tags, strict=True)), "\n"]
    return "".join(lines)


FORMAT = Format(
    task="ner",
    title="CoNLL-2003 columns",
    rows="sentences",
    sets=("conll2003",),
    recognises=_recognises,
    read=read_entities,
    read_inputs=lambda path, code: read_files(path, _PATTERNS, _parse, code, needs_labels=False),
    is_unlabelled=_is_unlabelled,
    count=_count,
    write=_write,
)
