"""Universal Dependencies' CoNLL-U files, read for their words and universal tags."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..formats.options import Reading, excerpt
from .base import Annotated, Example, Format, blocks, files_in, head, read_files

_PATTERNS = ("*.conllu",)
_COLUMNS = 10
_FIRST_WORD = re.compile(r"1(-\d+)?(\t[^\t]+){9}")


def read_conllu(path: str | Path, encoding: str | None = None) -> Annotated:
    """Read a file or a folder into (words, tags) examples, one a sentence.

    Ranges such as ``3-4`` and empty nodes such as ``8.1`` are not words.
    """
    return read_files(Path(path), _PATTERNS, _parse, encoding)


def _parse(text: str, reading: Reading) -> Iterator[tuple[str, Any, Any]]:
    for block in blocks(text):
        words: list[str] = []
        tags: list[str] = []
        for number, line in block:
            if line.startswith("#"):
                continue
            place, word, tag = _fields(line, number, reading)
            if isinstance(place, tuple):
                continue
            if place != len(words) + 1:
                raise reading.error(
                    f"this is word {len(words) + 1} of its sentence, but its ID is "
                    f"{excerpt(line.split()[0])}; a blank line must end each sentence",
                    number,
                )
            if reading.needs_labels and tag == "_":
                raise reading.error(f"{excerpt(word)} has no tag in UPOS, the 4th column", number)
            words.append(word)
            tags.append(tag)
        if words:
            yield " ".join(words), tuple(words), tuple(tags)


def _fields(line: str, number: int, reading: Reading) -> tuple[Any, str, str]:
    from conllu.exceptions import ParseException
    from conllu.parser import DEFAULT_FIELDS, parse_line

    columns = [" ".join(column.split()) for column in line.rstrip().split("\t")]
    if len(columns) != _COLUMNS:
        raise reading.error(
            f"CoNLL-U has {_COLUMNS} columns between tabs; this line has {len(columns)}", number
        )
    if not all(columns[:4]):
        raise reading.error("a column is empty; CoNLL-U writes _ for no value", number)
    try:
        token = parse_line("\t".join(columns), DEFAULT_FIELDS[:4])
    except (ParseException, ValueError):
        cause = f"{excerpt(columns[0])} is not an ID like 3, 3-4 or 3.1"
        raise reading.error(cause, number) from None
    return token["id"], token["form"], token["upos"]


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
    from conllu import Token, TokenList
    from conllu.parser import DEFAULT_FIELDS

    blank = dict.fromkeys(DEFAULT_FIELDS)
    return "".join(
        TokenList(
            [
                Token(blank | {"id": place, "form": word, "upos": tag})
                for place, (word, tag) in enumerate(zip(*example, strict=True), start=1)
            ]
        ).serialize()
        for example in examples
    )


FORMAT = Format(
    task="pos",
    title="CoNLL-U",
    rows="sentences",
    sets=("ud_lines",),
    recognises=_recognises,
    read=read_conllu,
    read_inputs=lambda path, code: read_files(path, _PATTERNS, _parse, code, needs_labels=False),
    count=_count,
    write=_write,
)
