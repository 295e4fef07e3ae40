"""CoNLL-2003's columns: a word a line, with its entity tag, and which columns hold those."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import ClassVar, NamedTuple

from ..corpus import Example
from ..formats.options import FileReader, excerpt
from .base import Counts, Format, Keyed, head

_TAG = re.compile(r"O|[BIMESLUW]-\S+")
_NEW_DOCUMENT = "-DOCSTART-"
# A no-break space separates nothing: it is part of its word.
_BETWEEN_SPACES = re.compile(r"[^ \t]+")
_NOUN_PHRASE = {"B-NP", "I-NP", "S-NP", "U-NP"}
_NESTED_SHARE = 0.9
# BILOU, BMES and BMEWO are BIOES under other letters.
_AS_BIOES = str.maketrans("MLUW", "IESS")
_Entity = tuple[int, int, str]


class Line(NamedTuple):
    """A word's line, and its number in the file."""

    number: int
    text: str
    columns: list[str]


class Conll2003(Format):
    """An example is (words, entities), and an entity is (start, stop, type)."""

    task = "ner"
    title = "CoNLL-2003 columns"
    rows = "sentences"
    sets = ("conll2003",)
    patterns = (
        *("*.conll", "*.bio", "*.iob", "*.iob2", "*.bioes"),
        *(f"*.{part}" for part in ("train", "dev", "test", "testa", "testb")),
        *(f"{part}.{end}" for part in ("train", "dev", "valid", "test") for end in ("txt", "tsv")),
    )
    columns: ClassVar = {"word_column": 1, "tag_column": 4}

    def recognises(self, path: Path) -> bool:
        lines = head(path, self.patterns)
        rows = [line for line in lines if (columns := line.split()) and not _is_comment(columns)]
        cells = ([*row.split("\t")[1:], *row.split()[1:][-1:]] for row in rows)
        tagged = [tags for row in cells if (tags := list(filter(_TAG.fullmatch, row)))]
        has_sentences = any(not line.strip() for line in lines[:-1]) or any(
            tag.startswith(("B-", "I-")) for tags in tagged for tag in tags
        )
        return has_sentences and len(tagged) > len(rows) / 2

    def is_unlabelled(self, path: Path) -> bool:
        widths = {len(line.split()) for line in head(path)} - {0}
        return widths == {1} or (path.suffix.lower() == ".conll" and len(widths) == 1)

    def parse(self, text: str, reader: FileReader) -> Iterator[Keyed]:
        if not (sentences := _sentences(text)):
            return
        _cut_columns([line for lines in sentences for line in lines], reader)
        word, tag = _choose_columns(sentences, reader)
        answers: list[list[_Entity]] = [[] for _ in sentences]
        if reader.needs_labels:
            answers = _entities(sentences, word, tag, reader)
        for lines, entities in zip(sentences, answers, strict=True):
            words = tuple(line.columns[word] for line in lines)
            yield " ".join(words), words, tuple(entities)

    def count(self, examples: Sequence[Example]) -> Counts:
        labels = Counter(label for _, entities in examples for _, _, label in entities)
        tokens = sum(len(words) for words, _ in examples)
        return {"tokens": tokens, "entities": labels.total(), "labels": labels}

    def lines(self, examples: Sequence[Example]) -> Iterator[str]:
        gap = "\t" if any(" " in word for words, _ in examples for word in words) else " "
        for words, entities in examples:
            tags = ["O"] * len(words)
            for start, stop, label in entities:
                tags[start:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - start - 1)
            yield from map(gap.join, zip(words, tags, strict=True))
            yield ""


def _sentences(text: str) -> list[list[Line]]:
    """Return each sentence's lines, cut at spaces and tabs."""
    sentences: list[list[Line]] = [[]]
    for number, line in enumerate(text.split("\n"), start=1):
        columns = _BETWEEN_SPACES.findall(line)
        if not line.strip() or columns[0] == _NEW_DOCUMENT:
            sentences.append([])
        elif sentences[-1] or not _is_comment(columns):
            sentences[-1].append(Line(number, line, columns))
    return list(filter(None, sentences))


def _is_comment(columns: list[str]) -> bool:
    """Whether a line that begins a sentence is a remark, and not the word ``#``."""
    return columns[0] == "#" and len(columns) > 1 and not _TAG.fullmatch(columns[-1])


def _cut_columns(lines: list[Line], reader: FileReader) -> None:
    """Give every word's line the same number of columns: cut at tabs, if each line has one."""
    if all(_has_tabs(line, reader) for line in lines):
        for line in lines:
            cells = line.text.rstrip(" \t").split("\t")
            line.columns[:] = [cell.strip(" ") or cell for cell in cells if cell]
    for line in lines:
        if len(line.columns) != len(lines[0].columns):
            raise reader.error(
                f"the first word has {len(lines[0].columns)} columns, but this line has "
                f"{len(line.columns)}; if a word holds a space, put tabs between all columns",
                line.number,
            )


def _choose_columns(sentences: list[list[Line]], reader: FileReader) -> tuple[int, int]:
    """Return the places of the words and the tags, from 0, and note any choice that was made."""
    word, tag = reader.word_column, reader.tag_column
    table = list(zip(*(line.columns for lines in sentences for line in lines), strict=True))
    for flag, given in (("--word-column", word), ("--tag-column", tag)):
        if given is not None and not (isinstance(given, int) and 1 <= given <= len(table)):
            raise reader.error(f"{flag} must be from 1 to {len(table)}, its last; got {given}")
    if word is not None and word == tag:
        raise reader.error("--word-column and --tag-column must differ")
    tagged = [at for at, cells in enumerate(table) if _holds_tags(cells)]
    is_numbered = len(table) > 1 + reader.needs_labels and _is_numbered(sentences)
    words = word - 1 if word else int(is_numbered or tag == 1) % len(table)
    tagged = [at for at in tagged if at != words and (word or at > words)]
    tags = tag - 1 if tag else _outermost(table, tagged)

    if not word and is_numbered:
        reader.notes.append(
            "the first column numbers the words, so the second was read as them; "
            "--word-column N chooses another"
        )
    elif not word and len(table) - len({*tagged, *[tags] * reader.needs_labels}) > 1:
        reader.notes.append(
            f"the words were read from column {words + 1}; --word-column N chooses another"
        )
    if all(" " in cell for cell in table[words]):
        reader.notes.append(
            f"only tabs separate the columns, so {excerpt(table[words][0])} is one word; if it is "
            "several columns, put tabs between them too"
        )
    if reader.needs_labels and not tag and tagged not in ([], [len(table) - 1]):
        among = " and ".join(str(at + 1) for at in tagged)
        reader.notes.append(
            f"the tags were read from column {tags + 1}"
            + (f", of the columns {among} that hold tags" if len(tagged) > 1 else "")
            + "; --tag-column N chooses another"
        )
    return words, tags


def _has_tabs(line: Line, reader: FileReader) -> bool:
    """Whether a tab separates two columns, and no mere space stands before the last one's tag."""
    _, tab, last = line.text.rstrip(" \t").rpartition("\t")
    ends_in_tag = (
        reader.needs_labels and " " in last.strip(" ") and _TAG.fullmatch(line.columns[-1])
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
    tags = {cell for cell in set(cells) if _TAG.fullmatch(cell)}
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


def _entities(
    sentences: list[list[Line]], word: int, column: int, reader: FileReader
) -> list[list[_Entity]]:
    """Read tags as conlleval does, so that I- may begin an entity, unless the file marks ends."""
    for line in chain.from_iterable(sentences):
        if word == column or not _TAG.fullmatch(line.columns[column]):
            raise reader.error(
                "a line must have a word, and a tag such as O, B-PER or I-PER in column "
                f"{max(column + 1, 2 * (word == column))} (--tag-column); got {excerpt(line.text)}",
                line.number,
            )
    marks_ends = any(line.columns[column][0] in "MESLUW" for lines in sentences for line in lines)
    found = []
    beginnings = defaultdict(list)  # For each letter, the lines where it follows another type.
    for lines in sentences:
        entities: list[_Entity] = []
        before, unfinished = "", None
        for at, (number, _, columns) in enumerate(lines):
            tag = columns[column]
            place, label = tag[0].translate(_AS_BIOES), tag[2:]
            continues = place in "IE" and label == unfinished
            if marks_ends and not continues and (unfinished or place in "IE"):
                before = before or "the sentence's start"
                raise reader.error(f"in BIOES tags, {tag} cannot follow {before}", number)
            if place != "O":
                entities.append((entities.pop()[0] if continues else at, at + 1, label))
            if label != before[2:]:
                beginnings[tag[0]].append(number)
            before, unfinished = tag, label if place in "BI" else None
        if marks_ends and unfinished:
            raise reader.error(f"in BIOES tags, {tag} cannot end a sentence", number)
        found.append(entities)
    if beginnings["B"]:  # In IOB1 an entity begins with I-. Beside B-, that may be a slip.
        what = "I- tags that continue no entity were read as beginning one"
        reader.remark(what, beginnings["I"])
    return found
