"""Universal Dependencies' CoNLL-U files, read for their words and universal tags."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError

from ..formats.options import Reading, excerpt
from .base import Example, Format, blocks, files_in, head

_PATTERNS = ("*.conllu",)
_COLUMNS = 10
_TAGS = {4: "UPOS", 5: "XPOS"}
_OTHER_TAGS = "--tag-column 5 reads those of XPOS"
_FIRST_WORD = re.compile(r"1(-\d+)?(\t[^\t]+){9}")


def _parse(
    text: str, reading: Reading, tag_column: int | None = None
) -> Iterator[tuple[str, Any, Any]]:
    """Yield (words, tags) for each sentence. Ranges (3-4) and empty nodes (8.1) are not words."""
    if tag_column is not None and tag_column not in _TAGS:
        raise UserError(f"--tag-column is 4 (UPOS) or 5 (XPOS) for CoNLL-U; got {tag_column}")
    column, has_xpos = tag_column or 4, False
    for block in blocks(text):
        words: list[str] = []
        tags: list[str] = []
        for number, line in block:
            if line.startswith("#"):
                continue
            place, columns = _fields(line, number, reading)
            if isinstance(place, tuple):
                continue
            if place != len(words) + 1:
                raise reading.error(
                    f"this is word {len(words) + 1} of its sentence, but its ID is "
                    f"{excerpt(line.split()[0])}; a blank line must end each sentence",
                    number,
                )
            word, tag = columns[1], columns[column - 1].strip() or "_"
            has_xpos = has_xpos or columns[4] not in ("", "_", tag)
            if reading.needs_labels and tag == "_":
                cause = f"{excerpt(word)} has no tag in {_TAGS[column]}, column {column}"
                raise reading.error(f"{cause}; {_OTHER_TAGS}" if has_xpos else cause, number)
            words.append(word)
            tags.append(tag)
        if words:
            yield " ".join(words), tuple(words), tuple(tags)
    if has_xpos and reading.needs_labels and not tag_column:
        reading.notes.append(f"the tags were read from UPOS, column 4; {_OTHER_TAGS}")


def _fields(line: str, number: int, reading: Reading) -> tuple[Any, list[str]]:
    from conllu.exceptions import ParseException
    from conllu.parser import parse_id_value

    columns = [column.strip(" ") for column in line.rstrip().split("\t")]
    if len(columns) != _COLUMNS:
        raise reading.error(
            f"CoNLL-U has {_COLUMNS} columns between tabs; this line has {len(columns)}", number
        )
    if not all(columns[:4]):
        raise reading.error("a column is empty; CoNLL-U writes _ for no value", number)
    try:
        return parse_id_value(columns[0].strip()), columns
    except (ParseException, ValueError):
        cause = f"{excerpt(columns[0])} is not an ID like 3, 3-4 or 3.1"
        raise reading.error(cause, number) from None


def _recognises(path: Path) -> bool:
    if path.is_dir():
        return bool(files_in(path, _PATTERNS))
    lines = head(path)
    first = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    is_marked = any(line.startswith(("# sent_id", "# text =")) or not line for line in lines[:-1])
    return path.suffix.lower() == ".conllu" or (is_marked and bool(_FIRST_WORD.fullmatch(first)))


def _count(examples: Sequence[Example]) -> dict[str, Any]:
    labels = Counter(tag for _, tags in examples for tag in tags)
    return {"tokens": labels.total(), "labels": labels}


def _write(examples: Sequence[Example]) -> str:
    lines = []
    for example in examples:
        words = enumerate(zip(*example, strict=True), start=1)
        lines += [f"{place}\t{word}\t_\t{tag}" + "\t_" * 6 for place, (word, tag) in words] + [""]
    return "".join(f"{line}\n" for line in lines)


FORMAT = Format(
    task="pos",
    title="CoNLL-U",
    rows="sentences",
    sets=("ud_lines",),
    recognises=_recognises,
    patterns=_PATTERNS,
    parse=_parse,
    columns={"tag_column": 4},
    count=_count,
    write=_write,
)
