"""Universal Dependencies' CoNLL-U files, read for their words and universal tags."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import ClassVar

from rnnscope.errors import UserError

from ..corpus import Example
from ..formats.options import FileReader, excerpt
from .base import Counts, Format, Keyed, files_in, head

_COLUMNS = 10
_TAGS = {4: "UPOS", 5: "XPOS"}
_OTHER_TAGS = "--tag-column 5 reads those of XPOS"
_FIRST_WORD = re.compile(r"1(-\d+)?(\t[^\t]+){9}")


class ConllU(Format):
    """An example is (words, tags). Ranges (3-4) and empty nodes (8.1) are not words."""

    task = "pos"
    title = "CoNLL-U"
    rows = "sentences"
    sets = ("ud_lines",)
    patterns = ("*.conllu",)
    columns: ClassVar = {"tag_column": 4}

    def recognises(self, path: Path) -> bool:
        if path.is_dir():
            return bool(files_in(path, self.patterns))
        lines = head(path)
        first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
        marked = any(line.startswith(("# sent_id", "# text =")) or not line for line in lines[:-1])
        return path.suffix.lower() == ".conllu" or (marked and bool(_FIRST_WORD.fullmatch(first)))

    def parse(self, text: str, reader: FileReader) -> Iterator[Keyed]:
        column, has_xpos = 4 if reader.tag_column is None else reader.tag_column, False
        if column not in _TAGS:
            raise UserError(f"--tag-column is 4 (UPOS) or 5 (XPOS) for CoNLL-U; got {column}")
        lines = enumerate(text.split("\n"), start=1)
        for _, block in groupby(lines, key=lambda row: not row[1].strip()):
            words, tags = [], []
            for number, columns in _word_lines(block, reader):
                word, tag = columns[1], columns[column - 1].strip() or "_"
                has_xpos = has_xpos or columns[4] not in ("", "_", tag)
                if reader.needs_labels and tag == "_":
                    cause = f"{excerpt(word)} has no tag in {_TAGS[column]}, column {column}"
                    raise reader.error(f"{cause}; {_OTHER_TAGS}" if has_xpos else cause, number)
                words.append(word)
                tags.append(tag)
            if words:
                yield " ".join(words), tuple(words), tuple(tags)
        if has_xpos and reader.needs_labels and not reader.tag_column:
            reader.notes.append(f"the tags were read from UPOS, column 4; {_OTHER_TAGS}")

    def count(self, examples: Sequence[Example]) -> Counts:
        labels = Counter(tag for _, tags in examples for tag in tags)
        return {"tokens": labels.total(), "labels": labels}

    def lines(self, examples: Sequence[Example]) -> Iterator[str]:
        for words, tags in examples:
            for place, (word, tag) in enumerate(zip(words, tags, strict=True), start=1):
                yield f"{place}\t{word}\t_\t{tag}" + "\t_" * 6
            yield ""


def _word_lines(
    block: Iterator[tuple[int, str]], reader: FileReader
) -> Iterator[tuple[int, list[str]]]:
    """Check a sentence's lines, and yield the number and the columns of each that is a word."""
    from conllu.exceptions import ParseException
    from conllu.parser import parse_id_value

    expected = 1
    for number, line in block:
        if line.startswith("#") or not line.strip():
            continue
        columns = [column.strip(" ") for column in line.rstrip().split("\t")]
        if len(columns) != _COLUMNS:
            cause = f"CoNLL-U has {_COLUMNS} columns between tabs; this line has {len(columns)}"
            raise reader.error(cause, number)
        if not all(columns[:4]):
            raise reader.error("a column is empty; CoNLL-U writes _ for no value", number)
        try:
            place = parse_id_value(columns[0].strip())
        except (ParseException, ValueError):
            cause = f"{excerpt(columns[0])} is not an ID like 3, 3-4 or 3.1"
            raise reader.error(cause, number) from None
        if place == expected:
            yield number, columns
            expected += 1
        elif not isinstance(place, tuple):
            raise reader.error(
                f"this is word {expected} of its sentence, but its ID is "
                f"{excerpt(line.split()[0])}; a blank line must end each sentence",
                number,
            )
