"""Counting which words occur near which, in one pass over a stream of texts."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
from scipy.sparse import coo_array, csr_array

from .errors import ModelError, check_int
from .text import Tokenizer, Vocabulary, warn_of_counts
from .training import Progress

_CHUNK = 1 << 18
_MAX_WINDOW = 100
_END_OF_TEXT = 0
_SMOOTHING = 0.75


@dataclass(frozen=True)
class Cooccurrences:
    """A symmetric sparse table over a vocabulary, and how many tokens of text it came from."""

    vocabulary: Vocabulary
    tokenizer: Tokenizer
    counts: csr_array
    window: int
    tokens: int

    def ppmi(self) -> csr_array:
        """Return max(0, log p(i, j) / (p(i) q(j))), averaged with its transpose.

        q is p to the power 0.75, normalised, which keeps rare neighbours from seeming informative.
        """
        totals = self.counts.sum(axis=1, dtype=np.float64)
        smoothed = totals**_SMOOTHING / (totals**_SMOOTHING).sum()
        table = self.counts.astype(np.float32, copy=True)
        table.data /= np.repeat(totals.astype(np.float32), np.diff(table.indptr))
        table.data /= smoothed.astype(np.float32)[table.indices]
        table.data = np.log(table.data).clip(min=0)
        table.eliminate_zeros()
        return (table + table.T) / 2


def count_cooccurrences(
    texts: Iterable[str],
    *,
    window: int = 5,
    min_count: int = 5,
    vocabulary_size: int = 20_000,
    tokenizer: Tokenizer | None = None,
    progress: Progress | None = None,
) -> Cooccurrences:
    """Count the pairs of words within ``window`` places of each other in one text.

    A pair d places apart adds ``window + 1 − d``. Words outside the vocabulary are removed first.

    >>> found = count_cooccurrences(["a b c", "a b"], window=2, min_count=1)
    >>> found.vocabulary.tokens, found.counts.toarray().tolist()
    (('a', 'b', 'c'), [[0, 4, 1], [4, 0, 2], [1, 2, 0]])

    ``texts`` is read once, so it may be an open file. Its tokens wait in a temporary file, at four
    bytes each, and memory grows only with the distinct words and pairs.
    """
    if isinstance(texts, str) or not isinstance(texts, Iterable):
        raise ModelError(
            f"texts must be an iterable of strings, or an open file; got {texts!r:.60}"
        )
    window = check_int("window", window, max=_MAX_WINDOW)
    limit = check_int("vocabulary_size", vocabulary_size, min=2)
    tokenizer = tokenizer or Tokenizer.for_texts(texts if isinstance(texts, Sequence) else ())
    numbers: dict[str, int] = {}
    with tempfile.TemporaryFile() as spool:
        sentences = _spooled(map(tokenizer, texts), numbers, spool)
        vocabulary = Vocabulary.build(sentences, min_count=min_count, max_size=limit, unknown=None)
        if (size := len(vocabulary)) < 2:
            raise ModelError(f"fewer than two words occur {min_count} times or more (min_count)")
        ids = np.full(len(numbers) + 1, -1, dtype=np.int32)
        ids[[numbers[word] for word in vocabulary]] = np.arange(size)
        counts, tokens = csr_array((size, size), dtype=np.int64), 0
        length, uses = spool.tell(), np.zeros(len(ids), dtype=np.int64)
        spool.seek(0)
        tail = np.full(window, _END_OF_TEXT, dtype=np.int32)
        while (chunk := np.frombuffer(spool.read(4 * _CHUNK), dtype=np.int32)).size:
            tokens += int((chunk != _END_OF_TEXT).sum())
            uses += np.bincount(chunk, minlength=len(ids))
            run = np.concatenate([tail, chunk[(ids[chunk] >= 0) | (chunk == _END_OF_TEXT)]])
            weights, pairs = _pairs(ids[run], window)
            counts = counts + coo_array((weights, pairs), shape=(size, size)).tocsr()
            tail = run[-window:]
            if progress:
                progress("counting pairs", spool.tell(), length)
    warn_of_counts(vocabulary, dict(zip(numbers, uses[1:].tolist(), strict=True)), "training")
    if not counts.nnz:
        raise ModelError(
            "no text holds two words of the vocabulary, so there are no pairs to count"
        )
    return Cooccurrences(vocabulary, tokenizer, counts + counts.T, window, tokens)


def _spooled(
    sentences: Iterable[list[str]], numbers: dict[str, int], spool: IO[bytes]
) -> Iterator[list[str]]:
    """Pass the sentences on, numbering each token from 1 and writing the numbers down."""
    for tokens in sentences:
        # The tweet tokenizer's rare tokens with a space inside would break a file of vectors.
        words = [token for token in tokens if token.split() == [token]]
        found = [numbers.setdefault(word, len(numbers) + 1) for word in words]
        spool.write(np.array([*found, _END_OF_TEXT], dtype=np.int32).tobytes())
        yield words


def _pairs(ids: np.ndarray, window: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """List the weighted pairs that end after the first ``window`` ids. Texts end in −1."""
    text = np.cumsum(ids < 0)
    found = []
    for gap in range(1, window + 1):
        earlier = slice(window - gap, -gap)
        kept = (ids[earlier] >= 0) & (text[earlier] == text[window:])
        weights = np.full(kept.sum(), window + 1 - gap)
        found.append((weights, ids[earlier][kept], ids[window:][kept]))
    weights, first, second = map(np.concatenate, zip(*found, strict=True))
    return weights, (first, second)
