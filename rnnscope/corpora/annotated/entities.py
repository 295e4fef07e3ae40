"""CoNLL-2003's columns: a word a line, with its entity tag."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from ..formats.options import Reading, excerpt
from .base import Annotated, Example, Format, head, read_files
from .columns import TAG, choose_columns, is_comment, read_sentences

_PATTERNS = (
    *("*.conll", "*.bio", "*.iob", "*.iob2", "*.bioes"),
    *(f"*.{part}" for part in ("train", "dev", "test", "testa", "testb")),
    *(f"{part}.{end}" for part in ("train", "dev", "valid", "test") for end in ("txt", "tsv")),
)
# BILOU, BMES and BMEWO are BIOES under other letters.
_AS_BIOES = str.maketrans("MLUW", "IESS")

_Row = tuple[int, str]
"""A line's number and its tag."""


def read_entities(
    path: str | Path,
    encoding: str | None = None,
    *,
    word_column: int | None = None,
    tag_column: int | None = None,
    needs_labels: bool = True,
) -> Annotated:
    """Read a file or a folder into (words, entities) examples, one a sentence.

    An entity is (start, stop, type). The tags may be IOB1, BIO, BIOES, BILOU, BMES or BMEWO.
    Columns count from 1.
    """
    parse = partial(_parse, chosen=(word_column, tag_column))
    return read_files(Path(path), _PATTERNS, parse, encoding, needs_labels=needs_labels)


def _parse(
    text: str, reading: Reading, chosen: tuple[int | None, int | None]
) -> Iterator[tuple[str, Any, Any]]:
    if not (sentences := read_sentences(text, reading)):
        return
    word, tag = choose_columns(sentences, reading, *chosen)
    for line in chain.from_iterable(sentences) if reading.needs_labels else ():
        if word == tag or not TAG.fullmatch(line.columns[tag]):
            raise reading.error(
                "a line must have a word, and a tag such as O, B-PER or I-PER in column "
                f"{max(tag + 1, 2 * (word == tag))} (--tag-column); got {excerpt(line.text)}",
                line.number,
            )
    tagged = [
        [(line.number, line.columns[tag] if reading.needs_labels else "O") for line in lines]
        for lines in sentences
    ]
    marks_ends = any(one[0] in "MESLUW" for rows in tagged for _, one in rows)
    _note_stray_beginnings(tagged, reading)
    for lines, rows in zip(sentences, tagged, strict=True):
        words = tuple(line.columns[word] for line in lines)
        yield " ".join(words), words, _entities(rows, marks_ends, reading)


def _note_stray_beginnings(tagged: list[list[_Row]], reading: Reading) -> None:
    """In IOB1 an entity begins with I-. Where others begin with B-, that may be a slip."""
    firsts = [
        (number, tag[0])
        for rows in tagged
        for (_, before), (number, tag) in pairwise([(0, "O"), *rows])
        if tag[2:] != before[2:]
    ]
    if any(place == "B" for _, place in firsts):
        strays = [number for number, place in firsts if place == "I"]
        reading.remark("I- tags that continue no entity were read as beginning one", strays)


def _entities(rows: list[_Row], marks_ends: bool, reading: Reading) -> tuple[Any, ...]:
    """Read tags as conlleval does, so that I- may begin an entity, unless the file marks ends."""
    entities: list[tuple[int, int, str]] = []
    unfinished = None
    for at, (number, tag) in enumerate(rows):
        place, label = tag[0].translate(_AS_BIOES), tag[2:]
        continues = place in "IE" and label == unfinished
        if marks_ends and not continues and (unfinished or place in "IE"):
            before = rows[at - 1][1] if at else "the sentence's start"
            raise reading.error(f"in BIOES tags, {tag} cannot follow {before}", number)
        if place != "O":
            entities.append((entities.pop()[0] if continues else at, at + 1, label))
        unfinished = label if place in "BI" else None
    if marks_ends and unfinished:
        raise reading.error(f"in BIOES tags, {rows[-1][1]} cannot end a sentence", rows[-1][0])
    return tuple(entities)


def _recognises(path: Path) -> bool:
    lines = head(path, _PATTERNS)
    rows = [line for line in lines if (columns := line.split()) and not is_comment(columns)]
    cells = ([*row.split("\t")[1:], *row.split()[1:][-1:]] for row in rows)
    tagged = [tags for row in cells if (tags := list(filter(TAG.fullmatch, row)))]
    has_sentences = any(not line.strip() for line in lines[:-1]) or any(
        tag.startswith(("B-", "I-")) for tags in tagged for tag in tags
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
    gap = "\t" if any(" " in word for words, _ in examples for word in words) else " "
    for words, entities in examples:
        tags = ["O"] * len(words)
        for start, stop, label in entities:
            tags[start:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - start - 1)
        lines += [*(f"{word}{gap}{tag}\n" for word, tag in zip(words, tags, strict=True)), "\n"]
    return "".join(lines)


FORMAT = Format(
    task="ner",
    title="CoNLL-2003 columns",
    rows="sentences",
    sets=("conll2003",),
    recognises=_recognises,
    read=read_entities,
    read_inputs=partial(read_entities, needs_labels=False),
    columns={"word_column": 1, "tag_column": 4},
    is_unlabelled=_is_unlabelled,
    count=_count,
    write=_write,
)
