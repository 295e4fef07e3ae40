"""Pretrained word vectors: from a file, or the input table of a Hugging Face model."""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..errors import ModelError
from ..training import seeded
from .tokenizer import Tokenizer
from .vector_files import read_rows
from .vocabulary import Vocabulary

COMMON_WORDS = 100_000
_FILE_ENDINGS = (".txt", ".vec", ".bin", ".gz", ".zip", ".w2v")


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
