"""Reading GloVe and word2vec files a row at a time, and writing word2vec's text form."""

import codecs
import gzip
import itertools
import re
import zlib
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from .._files import write_atomically
from ..errors import ModelError

_LONGEST_LINE = 1 << 20
_LINES_TO_JUDGE_BY = 9
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_LONGEST_PHRASE = 200
_MORE_WORDS = re.compile(rb"[^\x00-\x1f]{0,%d}" % _LONGEST_PHRASE)


def read_rows(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each token and its vector, from text or word2vec's binary form, gzipped or not."""
    with path.open("rb") as stream:
        start = stream.read(4)
    if start == b"PK\x03\x04":
        raise ModelError(f"{path} is a zip archive; unpack it and name the file of vectors inside")
    try:
        with gzip.open(path) if start.startswith(b"\x1f\x8b") else path.open("rb") as stream:
            yield from _rows(stream, path)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ModelError(f"{path} is truncated or damaged: {error}") from None


def write_rows(path: Path, tokens: Sequence[str], table: np.ndarray) -> None:
    """Write a header, then each token and its vector, with every digit that float32 needs."""
    lines = [f"{len(tokens)} {table.shape[1]}\n"]
    for token, vector in zip(tokens, table, strict=True):
        if token.split() != [token]:
            raise ModelError(f"word2vec's format needs tokens without spaces; got {token!r:.60}")
        lines.append(" ".join([token, *(f"{value:.9g}" for value in vector.tolist())]) + "\n")
    content = "".join(lines).encode()
    write_atomically(path, gzip.compress(content) if path.suffix == ".gz" else content)


def _rows(stream: BufferedIOBase, path: Path) -> Iterator[tuple[str, np.ndarray]]:
    lines = _lines(stream)
    first = next(lines, b"")
    fields = first.removeprefix(codecs.BOM_UTF8).split()
    if len(fields) != 2 or not all(field.isdigit() and len(field) < 20 for field in fields):
        yield from _text_rows(itertools.chain([first], lines), path, None, first_line=1)
        return
    count, size = map(int, fields)
    if not 0 < size < _LONGEST_LINE:
        raise ModelError(f"{path}: the header gives vectors of size {size}")
    body = stream.tell()
    sample = itertools.islice(filter(bytes.strip, _lines(stream)), _LINES_TO_JUDGE_BY)
    is_text = _is_text(list(sample), size)
    stream.seek(body)
    rows = _text_rows(lines, path, size, 2) if is_text else _binary_rows(stream, path, size)
    found = 0
    for row in rows:
        found += 1
        yield row
    if found != count:
        raise ModelError(f"{path}: the header promises {count} vectors, and {found} follow")


def _lines(stream: BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: stream.readline(_LONGEST_LINE + 1), b"")


def _is_text(lines: list[bytes], size: int) -> bool:
    """Judge by several lines, since the bytes of one binary vector can spell a number."""
    numbers = [_trailing_numbers((b"_" + line).split()) for line in lines]
    if len(lines) > 1 and sum(map(bool, numbers)) > len(lines) / 2:
        return True
    rest = b"".join(lines[1:])
    return bool(lines) and numbers[0] >= size and not _CONTROL.search(rest)


def _text_rows(
    lines: Iterator[bytes], path: Path, size: int | None, first_line: int
) -> Iterator[tuple[str, np.ndarray]]:
    for number, line in enumerate(lines, start=first_line):
        if len(line) > _LONGEST_LINE:
            raise ModelError(f"{path}, line {number}: a line of vectors may have at most 1 MiB")
        # Bytes split on ASCII spaces alone, so a non-breaking space stays inside its token.
        line = line.removeprefix(codecs.BOM_UTF8) if number == 1 else line
        if not (fields := line.split()):
            continue
        indent = line[: len(line) - len(line.lstrip())]
        if (
            indent
            and size in (None, len(fields))
            and _trailing_numbers([b"", *fields]) == len(fields)
        ):
            fields.insert(0, indent[:-1])  # The token is itself white space.
        size = size or _trailing_numbers(fields)
        if size == 0 or len(fields) <= size or _trailing_numbers(fields[:-size]):
            raise ModelError(
                f"{path}, line {number}: expected a token and {size or 'its'} numbers, "
                f"as in a GloVe or word2vec file; got {_trailing_numbers(fields)} numbers"
            )
        try:
            with np.errstate(over="ignore"):  # Refused below, as infinite.
                vector = np.array(fields[-size:], dtype=np.float32)
        except ValueError as error:
            raise ModelError(f"{path}, line {number}: {error}") from None
        yield _decode(b" ".join(fields[:-size])), _finite(vector, f"{path}, line {number}")


def _binary_rows(stream: BufferedIOBase, path: Path, size: int) -> Iterator[tuple[str, np.ndarray]]:
    longest_row = _LONGEST_LINE + _LONGEST_PHRASE + 4 * size
    content, start = b"", 0
    while True:
        if len(content) - start < longest_row and (more := stream.read(2 * longest_row)):
            content, start = content[start:] + more, 0
        space = content.find(b" ", start, start + _LONGEST_LINE)
        if space < 0 and len(content) - start >= _LONGEST_LINE:
            raise ModelError(f"{path} is damaged: a token may have at most 1 MiB")
        if space < 0 or space + 4 * size >= len(content):
            if not (rest := content[start:].split()):
                return
            name = _decode(rest[0])
            raise ModelError(f"{path} is truncated: it ends inside the vector of {name!r:.40}")
        is_blank = not content[start:space].lstrip(b"\n")
        end = _token_end(content, space, size, is_blank=is_blank)
        name = _decode(content[start:end].lstrip(b"\n"))
        start = end + 1 + 4 * size
        vector = np.frombuffer(content[end + 1 : start], dtype="<f4")
        yield name, _finite(vector, f"{path}, token {name!r:.40}")


def _token_end(content: bytes, space: int, size: int, *, is_blank: bool) -> int:
    """Find the space that ends a token, which may be or hold a space itself.

    Read from the wrong byte, a vector has entries of absurd size. So of the spaces that could end
    the token, this takes the first that leaves the fewest such entries.
    """

    def absurd(end: int) -> tuple[int, bool]:
        sizes = np.abs(np.frombuffer(content, "<f4", size, end + 1))
        with np.errstate(invalid="ignore"):
            usual = (sizes == 0) | ((sizes > 1e-12) & (sizes < 1e6))
        return size - int(usual.sum()), is_blank and end == space

    phrase = _MORE_WORDS.match(content, space, len(content) - 4 * size)
    if phrase is None or phrase[0].count(b" ") < 2:
        return space
    ends = [space + at for at, byte in enumerate(phrase[0]) if byte == ord(" ")]
    best = min(ends, key=absurd)
    return space if absurd(best)[0] else best


def _trailing_numbers(fields: list[bytes]) -> int:
    """Count the numbers that end a line, leaving the first field to be the token."""
    for count, field in enumerate(reversed(fields[1:])):
        try:
            float(field)
        except ValueError:
            return count
    return max(len(fields) - 1, 0)


def _decode(token: bytes) -> str:
    try:
        return token.decode()
    except UnicodeDecodeError:
        return token.decode("latin-1")


def _finite(vector: np.ndarray, place: str) -> np.ndarray:
    if not np.isfinite(vector).all():
        raise ModelError(f"{place}: a vector must be finite")
    return vector
