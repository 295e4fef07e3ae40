"""Pretrained word vectors: GloVe and word2vec files, or a Hugging Face model's input table."""

import codecs
import gzip
import itertools
import os
import re
import zlib
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from io import BufferedIOBase
from pathlib import Path
from typing import Any, Self

import numpy as np

from ._files import write_atomically
from .errors import ModelError
from .text import Tokenizer, Vocabulary
from .training import seeded

COMMON_WORDS = 100_000
_FILE_ENDINGS = (".txt", ".vec", ".bin", ".gz", ".zip", ".w2v")
_MAX_LINE = 1 << 20
_LINES_TO_JUDGE_BY = 9
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_MAX_PHRASE = 200
_MORE_WORDS = re.compile(rb"[^\x00-\x1f]{0,%d}" % _MAX_PHRASE)


@dataclass(frozen=True)
class WordVectors:
    """A table with a row for each token, and the tokenizer that it needs, if it has its own."""

    vocabulary: Vocabulary
    table: np.ndarray
    tokenizer: Tokenizer | None = None

    def fitted(self, size: int | None, deviation: float) -> Self:
        """Centre the table, keep ``size`` principal components, and scale it to ``deviation``."""
        rows, width = self.table.shape
        if size is not None and size > width:
            raise ModelError(f"embedding_size can be at most the vectors' {width}; got {size}")
        table = self.table - self.table.mean(axis=0) if rows > 1 else self.table
        if size is not None and size < width:
            axes = np.linalg.eigh((table.T @ table).astype(np.float64))[1][:, : -size - 1 : -1]
            axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(size)])  # LAPACK's vary.
            table = table @ axes.astype(np.float32)
        spread = float(np.sqrt(np.mean(np.square(table), dtype=np.float64)))
        if spread == 0:
            raise ModelError("the pretrained vectors are all the same")
        return replace(self, table=table * np.float32(deviation / spread))


def load_vectors(
    source: str | os.PathLike[str], texts: Iterable[str] = (), *, lowercase: bool = True
) -> WordVectors:
    """Read a Hugging Face model's table, or a file's commonest words and those of the ``texts``.

    A file is GloVe or word2vec text, or word2vec binary, gzipped or not. Its first 100,000 words
    count as the commonest. A token may be a space, or hold one.

    A Hugging Face model is given by its name or folder, and brings its tokenizer. It needs
    ``rnnscope[hf]``, and no remote code is run.
    """
    if not names_a_file(source):
        return read_input_table(source)
    texts = tuple(texts)
    split = Tokenizer.for_texts(texts, lowercase=lowercase)
    wanted = {token for text in texts for token in split(text)}
    vectors = read_vectors(source, wanted=wanted, lowercase=lowercase)
    return replace(vectors, tokenizer=split) if split.kind == "unspaced" else vectors


def names_a_file(source: str | os.PathLike[str]) -> bool:
    """Tell a file of vectors from a Hugging Face model's name or folder."""
    path = Path(os.path.expanduser(source))
    if (path / "vectors.txt").is_file() and not (path / "config.json").exists():
        raise ModelError(f"embeddings: {path} is a folder; name the file {path / 'vectors.txt'}")
    if path.exists():
        return not path.is_dir()
    name = os.fspath(source)
    if name.endswith(_FILE_ENDINGS) or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise ModelError(f"embeddings: there is no file or folder {name}")
    return False


def read_vectors(
    path: str | os.PathLike[str], *, wanted: Container[str] = (), lowercase: bool = False
) -> WordVectors:
    """Read the ``wanted`` words of a file, and its first 100,000, which are its commonest.

    With ``lowercase``, a word takes the vector of its lower-case form if the file has that, and
    otherwise that of its first other form.
    """
    rows: dict[str, np.ndarray] = {}
    exact: set[str] = set()
    for number, (token, vector) in enumerate(read_rows(Path(os.path.expanduser(path)))):
        word = token.lower() if lowercase and token not in wanted else token
        if word in exact or (number >= COMMON_WORDS and word not in wanted):
            continue
        if word == token:
            exact.add(word)
        if word == token or word not in rows:
            rows[word] = vector
    if not rows:
        raise ModelError(f"{path} holds no vectors")
    return WordVectors(Vocabulary(rows), np.stack(list(rows.values())))


def read_input_table(source: str | os.PathLike[str]) -> WordVectors:
    """Read a Hugging Face model's word pieces and their vectors, running none of its own code."""
    folder = Path(os.path.expanduser(source))
    # A folder may change between calls, so only a published model is remembered.
    return _input_table(str(folder)) if folder.is_dir() else _published_table(os.fspath(source))


def _input_table(name: str) -> WordVectors:
    try:
        import transformers
    except ImportError:
        raise ModelError(
            f"embeddings: {name} is no file, and a Hugging Face model needs "
            "pip install 'rnnscope[hf]'"
        ) from None
    try:
        with _quiet(transformers.logging), seeded(0):
            model = transformers.AutoModel.from_pretrained(name, trust_remote_code=False)
            splitter = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        table = model.get_input_embeddings().weight.detach().float().numpy()
        definition = splitter.backend_tokenizer.to_str()
    except (OSError, ValueError, AttributeError, NotImplementedError) as error:
        raise ModelError(
            f"embeddings: {name} is neither a file of vectors nor a Hugging Face text model that "
            f"can be loaded: {str(error).strip().splitlines()[0]}"
        ) from None
    ids = sorted((row, piece) for piece, row in splitter.get_vocab().items() if row < len(table))
    return WordVectors(
        Vocabulary(piece for _, piece in ids),
        table[[row for row, _ in ids]],
        Tokenizer("pieces", definition=definition),
    )


_published_table = lru_cache(maxsize=1)(_input_table)


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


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
    if not 0 < size < _MAX_LINE:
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
    return iter(lambda: stream.readline(_MAX_LINE + 1), b"")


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
        if len(line) > _MAX_LINE:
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
    longest_row = _MAX_LINE + _MAX_PHRASE + 4 * size
    content, start = b"", 0
    while True:
        if len(content) - start < longest_row and (more := stream.read(2 * longest_row)):
            content, start = content[start:] + more, 0
        space = content.find(b" ", start, start + _MAX_LINE)
        if space < 0 and len(content) - start >= _MAX_LINE:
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
