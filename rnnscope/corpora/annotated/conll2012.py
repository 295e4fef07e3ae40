"""CoNLL-2012's columns, as LitBank has too: the word is the fourth, and coreference the last."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

from ..formats.options import Reading, excerpt
from .base import Example, Format, head

# The resolver's limit, checked here so that the refusal comes at once and with its line.
MAX_WORDS = 50_000

_PATTERNS = ("*.conll", "*_conll")
_BEGIN, _END = "#begin document", "#end document"
_HEADING = re.compile(r"\((.*)\)(?:;\s*part\s+(\S+))?;?")
_MARK = re.compile(r"(\(?)([0-9]+)(\)?)")
_LIKE_MARKS = re.compile(r"\([0-9]|[0-9]+\)")
_NO_MARKS = ("", "-", "_")
_TITLE_OF_PERSON = re.compile(r"\b(Mr|Mrs|Ms|Dr|St) \.")
_STOPS = (".", "!", "?")


@dataclass
class _Document:
    line: int
    name: str
    part: str
    length: int = 0
    sentences: list[list[str]] = field(default_factory=lambda: [[]])
    # For each entity, the first word and the line of its mentions that have not closed.
    opened: dict[str, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    owners: dict[tuple[int, int], str] = field(default_factory=dict)
    repeats: list[int] = field(default_factory=list)


def _parse(text: str, reading: Reading) -> Iterator[tuple[str, Any, Any]]:
    """Yield ((sentences, mentions, name, part), entities) for each document.

    A mention is (start, stop), counted through the document, and an entity lists its mentions.
    """
    document = None
    for number, line in enumerate(text.split("\n"), start=1):
        if line.startswith(_BEGIN):
            if document:
                raise reading.error(f"the document of line {document.line} has no {_END}", number)
            title = line.removeprefix(_BEGIN).strip()
            name, part = found.groups("0") if (found := _HEADING.fullmatch(title)) else (title, "0")
            document = _Document(number, name, part)
        elif line.startswith(_END) and document:
            yield _finished(document, reading)
            document = None
        elif not line.strip():
            if document and document.sentences[-1]:
                document.sentences.append([])
        elif line.startswith(_END) or not line.startswith("#"):
            if not document:
                raise reading.error(f"expected {_BEGIN} (NAME); got {excerpt(line)}", number)
            _read_word(line, number, document, reading)
    if document:
        raise reading.error(f"the document that begins here has no {_END}", document.line)


def _read_word(line: str, number: int, document: _Document, reading: Reading) -> None:
    # LitBank's last column may be empty, so a line with tabs is not stripped.
    cells = line.split("\t") if "\t" in line.strip() else re.findall(r"[^ \t]+", line)
    columns = [cell.strip(" ") for cell in cells]
    if len(columns) < 4 or not columns[2].isdecimal() or not columns[3]:
        raise reading.error(
            "a line needs a document, a part, the word's number and the word, with coreference "
            f"last; got {excerpt(line)}",
            number,
        )
    document.sentences[-1].append(columns[3])
    document.length += 1
    if document.length > MAX_WORDS:
        raise reading.error(f"a document may have {MAX_WORDS:,} words; cut it into parts", number)
    # Empty columns at the end are either LitBank's way to mark nothing, or a spreadsheet's padding.
    marks = next(filter(None, reversed(columns[4:])), "")
    if marks in _NO_MARKS or not (columns[-1] or _LIKE_MARKS.match(marks)):
        return
    for mark in marks.split("|"):
        found = _MARK.fullmatch(mark)
        if not found or mark == found[2]:
            raise reading.error(
                f"the last column must be like (1, 1), (1)|(2 or -; got {excerpt(marks)}", number
            )
        opens, entity, closes = found.groups()
        if opens:
            document.opened[entity].append((document.length - 1, number))
        if closes:
            if not document.opened[entity]:
                raise reading.error(f"{excerpt(mark)} closes a mention that is not open", number)
            span = document.opened[entity].pop()[0], document.length
            if span in document.owners:
                document.repeats.append(number)
            document.owners.setdefault(span, entity)


def _finished(document: _Document, reading: Reading) -> tuple[str, Any, Any]:
    if unclosed := [line for opened in document.opened.values() for _, line in opened]:
        raise reading.error("a mention opens here and never closes", min(unclosed))
    if not document.length:
        raise reading.error("the document that begins here has no words", document.line)
    reading.remark("mentions marked twice were kept once", document.repeats)
    mentions = tuple(sorted(document.owners, key=lambda span: (span[0], -span[1])))
    entities = defaultdict(list)
    for span in mentions:
        entities[document.owners[span]].append(span)
    sentences = tuple(tuple(words) for words in document.sentences if words)
    is_given = reading.needs_labels or mentions
    given = (sentences, mentions if is_given else None, document.name, document.part)
    key = document.name or f"{Path(reading.name).name}, line {document.line}"
    return key, given, tuple(map(tuple, entities.values()))


def _recognises(path: Path) -> bool:
    return any(line.startswith(_BEGIN) for line in head(path, _PATTERNS)[:10])


def _count(examples: Sequence[Example]) -> dict[str, Any]:
    sizes = [len(entity) for _, entities in examples for entity in entities]
    sentences = [words for given, _ in examples for words in given[0]]
    return {
        "tokens": sum(map(len, sentences)),
        "sentences": len(sentences),
        "mentions": sum(sizes),
        "entities": len(sizes),
        "labels": Counter("chain" if size > 1 else "singleton" for size in sizes),
    }


def _write(examples: Sequence[Example]) -> str:
    lines = []
    for number, ((sentences, _, name, part), entities) in enumerate(examples, start=1):
        name = name or f"text-{number}"
        marks = defaultdict(list)
        spans = [(span, owner) for owner, entity in enumerate(entities) for span in entity]
        for (start, stop), owner in sorted(spans, key=lambda row: row[0][0] - row[0][1]):
            if stop - start == 1:
                marks[start].append((1, f"({owner})"))
            else:
                marks[start].append((0, f"({owner}"))
                marks[stop - 1].insert(0, (2, f"{owner})"))
        lines.append(f"{_BEGIN} ({name}); part {part}")
        before = 0
        for words in sentences:
            for at, word in enumerate(words):
                column = "|".join(mark for _, mark in sorted(marks[before + at], key=itemgetter(0)))
                lines.append(f"{name}\t{part}\t{at}\t{word}\t{column or '-'}")
            lines.append("")
            before += len(words)
        lines.append(_END)
    return "".join(f"{line}\n" for line in lines)


def _from_words(words: Sequence[str]) -> tuple[Any, ...]:
    """A plain text is one document, whose sentences end at a stop. No mentions are given."""
    sentences: list[list[str]] = [[]]
    for word in _TITLE_OF_PERSON.sub(r"\1.", " ".join(words)).split():
        sentences[-1].append(word)
        if word in _STOPS:
            sentences.append([])
    return tuple(map(tuple, filter(None, sentences))), None, "", "0"


FORMAT = Format(
    task="coreference",
    title="CoNLL-2012 columns",
    rows="documents",
    sets=("litbank",),
    recognises=_recognises,
    patterns=_PATTERNS,
    parse=_parse,
    count=_count,
    write=_write,
    from_words=_from_words,
)
