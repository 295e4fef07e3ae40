"""CoNLL-2012's columns, as LitBank has too: the word is the fourth, and coreference the last."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from ..corpus import Example
from ..formats.options import FileReader, excerpt
from .base import Counts, Format, Keyed, head

# The resolver's limit, checked here so that the refusal comes at once and with its line.
MAX_WORDS = 50_000

_BEGIN, _END = "#begin document", "#end document"
_HEADING = re.compile(r"\((.*)\)(?:;\s*part\s+(\S+))?;?")
_MARK = re.compile(r"(\(?)([0-9]+)(\)?)")
_LIKE_MARKS = re.compile(r"\([0-9]|[0-9]+\)")
_NO_MARKS = ("", "-", "_")
_TITLE_OF_PERSON = re.compile(r"\b(Mr|Mrs|Ms|Dr|St) \.")
_STOPS = (".", "!", "?")


class Conll2012(Format):
    """An example is ((sentences, mentions, name, part), entities).

    A mention is (start, stop), counted through the document, and an entity lists its mentions.
    """

    task = "coreference"
    title = "CoNLL-2012 columns"
    rows = "documents"
    sets = ("litbank",)
    patterns = ("*.conll", "*_conll")

    def recognises(self, path: Path) -> bool:
        return any(line.startswith(_BEGIN) for line in head(path, self.patterns)[:10])

    def parse(self, text: str, reader: FileReader) -> Iterator[Keyed]:
        lines = enumerate(text.split("\n"), start=1)
        for number, line in lines:
            if line.startswith(_BEGIN):
                yield _document(line.removeprefix(_BEGIN).strip(), number, lines, reader)
            elif line.startswith(_END) or (line.strip() and not line.startswith("#")):
                raise reader.error(f"expected {_BEGIN} (NAME); got {excerpt(line)}", number)

    def count(self, examples: Sequence[Example]) -> Counts:
        sizes = [len(entity) for _, entities in examples for entity in entities]
        sentences = [words for given, _ in examples for words in given[0]]
        return {
            "tokens": sum(map(len, sentences)),
            "sentences": len(sentences),
            "mentions": sum(sizes),
            "entities": len(sizes),
            "labels": Counter("chain" if size > 1 else "singleton" for size in sizes),
        }

    def lines(self, examples: Sequence[Example]) -> Iterator[str]:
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
            yield f"{_BEGIN} ({name}); part {part}"
            before = 0
            for words in sentences:
                for at, word in enumerate(words):
                    column = [mark for _, mark in sorted(marks[before + at], key=itemgetter(0))]
                    yield f"{name}\t{part}\t{at}\t{word}\t{'|'.join(column) or '-'}"
                yield ""
                before += len(words)
            yield _END

    def from_words(self, words: Sequence[str]) -> tuple[object, ...]:
        """A plain text is one document, whose sentences end at a stop. No mentions are given."""
        sentences: list[list[str]] = [[]]
        for word in _TITLE_OF_PERSON.sub(r"\1.", " ".join(words)).split():
            sentences[-1].append(word)
            if word in _STOPS:
                sentences.append([])
        return tuple(map(tuple, filter(None, sentences))), None, "", "0"


def _document(
    title: str, first: int, lines: Iterator[tuple[int, str]], reader: FileReader
) -> Keyed:
    """Read on from a document's heading, which is at line ``first``, to its end."""
    sentences: list[list[str]] = [[]]
    owners = _owners(_marks(first, lines, sentences, reader), reader)
    if not (words := tuple(map(tuple, filter(None, sentences)))):
        raise reader.error("the document that begins here has no words", first)
    mentions = tuple(sorted(owners, key=lambda span: (span[0], -span[1])))
    entities = defaultdict(list)
    for span in mentions:
        entities[owners[span]].append(span)
    name, part = found.groups("0") if (found := _HEADING.fullmatch(title)) else (title, "0")
    given = (words, mentions if reader.needs_labels or mentions else None, name, part)
    key = name or f"{Path(reader.name).name}, line {first}"
    return key, given, tuple(map(tuple, entities.values()))


def _marks(
    first: int, lines: Iterator[tuple[int, str]], sentences: list[list[str]], reader: FileReader
) -> Iterator[tuple[int, str]]:
    """Add each word of a document to ``sentences``, and yield its line and its marks."""
    for number, line in lines:
        if line.startswith(_END):
            return
        if line.startswith(_BEGIN):
            raise reader.error(f"the document of line {first} has no {_END}", number)
        if not line.strip():
            sentences.append([])
        elif not line.startswith("#"):
            word, marks = _word_and_marks(line, number, reader)
            sentences[-1].append(word)
            yield number, marks
    raise reader.error(f"the document that begins here has no {_END}", first)


def _word_and_marks(line: str, number: int, reader: FileReader) -> tuple[str, str]:
    # LitBank's last column may be empty, so a line with tabs is not stripped.
    cells = line.split("\t") if "\t" in line.strip() else re.findall(r"[^ \t]+", line)
    columns = [cell.strip(" ") for cell in cells]
    if len(columns) < 4 or not columns[2].isdecimal() or not columns[3]:
        raise reader.error(
            "a line needs a document, a part, the word's number and the word, with coreference "
            f"last; got {excerpt(line)}",
            number,
        )
    # Empty columns at the end are either LitBank's way to mark nothing, or a spreadsheet's padding.
    marks = next(filter(None, reversed(columns[4:])), "")
    is_marked = marks not in _NO_MARKS and (columns[-1] or _LIKE_MARKS.match(marks))
    return columns[3], marks if is_marked else ""


def _owners(marks: Iterator[tuple[int, str]], reader: FileReader) -> dict[tuple[int, int], str]:
    """Return each mention's entity, given each word's line and marks."""
    opened = defaultdict(list)  # For each entity, the first word and line of its unclosed mentions.
    owners, repeats = {}, []
    for at, (number, column) in enumerate(marks):
        if at == MAX_WORDS:
            raise reader.error(f"a document may have {at:,} words; cut it into parts", number)
        for mark in column.split("|") if column else ():
            found = _MARK.fullmatch(mark)
            if not found or mark == found[2]:
                cause = f"the last column must be like (1, 1), (1)|(2 or -; got {excerpt(column)}"
                raise reader.error(cause, number)
            opens, entity, closes = found.groups()
            if opens:
                opened[entity].append((at, number))
            if not closes:
                continue
            if not opened[entity]:
                raise reader.error(f"{excerpt(mark)} closes a mention that is not open", number)
            if (span := (opened[entity].pop()[0], at + 1)) in owners:
                repeats.append(number)
            else:
                owners[span] = entity
    if unclosed := [line for starts in opened.values() for _, line in starts]:
        raise reader.error("a mention opens here and never closes", min(unclosed))
    reader.remark("mentions marked twice were kept once", repeats)
    return owners
