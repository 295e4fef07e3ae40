"""The n-gram language model."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError, check_int

Gram = tuple[int, ...]


class NGramLM:
    """An n-gram model with interpolated modified Kneser–Ney smoothing (Chen and Goodman, 1998).

    >>> model = NGramLM([[1, 2], [1, 2], [2, 1]], vocabulary_size=3, order=2)
    >>> model.probability(2, after=[1]) > model.probability(1, after=[1])
    True

    Calling it on (batch, length) ids gives the log-probability that a sentence begins with each
    row, which makes it a scoring function for ``seprank.measure``. ``seprank.ablate_context``
    reads its `logits`.

    Parameters
    ----------
    sentences
        Lists of ids, without the boundary.
    order
        n. Order 1 is the unigram model.
    boundary
        The id that begins and ends a sentence.
    """

    def __init__(
        self,
        sentences: Iterable[Sequence[int]],
        vocabulary_size: int,
        *,
        order: int = 3,
        boundary: int = 0,
    ) -> None:
        self.vocabulary_size = check_int("vocabulary_size", vocabulary_size)
        self.order = check_int("order", order)
        self.boundary = self._checked([boundary])[0]
        counts: Counter[Gram] = Counter()
        for sentence in sentences:
            counts.update(self._grams([*sentence, self.boundary]))
        if not counts:
            raise ModelError("there are no training sentences")
        # For each gram its discounted share, and for each context the share left for backing off.
        self._shares: dict[Gram, float] = {}
        self._spare: dict[Gram, float] = defaultdict(float)
        for size in range(self.order, 0, -1):
            level = {gram: count for gram, count in counts.items() if len(gram) == size}
            self._add_level(level)
            counts.update(gram[1:] for gram in level)  # Shorter grams count their distinct pasts.

    def probability(self, word: int, *, after: Sequence[int] = ()) -> float:
        """Return the probability of ``word`` in a sentence that began with the ids ``after``."""
        return self._probability(self._grams([*after, word])[-1])

    def perplexity(self, sentences: Iterable[Sequence[int]]) -> float:
        """Return the perplexity of the words and ends of some sentences."""
        grams = [gram for ids in sentences for gram in self._grams([*ids, self.boundary])]
        if not grams:
            raise ModelError("there are no held-out sentences")
        return math.exp(-self._log_probability(grams) / len(grams))

    def __call__(self, ids: Iterable[Sequence[int]]) -> NDArray[np.float64]:
        return np.array([self._log_probability(self._grams(row)) for row in ids])

    def logits(self, ids: Iterable[Sequence[int]]) -> NDArray[np.float64]:
        """Return the log-probabilities of the word after each id, (batch, length, vocabulary)."""
        grams = [self._grams([*np.asarray(row).tolist(), self.boundary])[1:] for row in ids]
        return np.log([[self._distribution(gram[:-1]) for gram in row] for row in grams])

    def _distribution(self, context: Gram) -> NDArray[np.float64]:
        chances = np.full(self.vocabulary_size, 1 / self.vocabulary_size)
        for start in range(len(context), -1, -1):
            if context[start:] in self._followers:
                words, shares = self._followers[context[start:]]
                chances *= self._spare[context[start:]]
                chances[words] += shares
        return chances

    @cached_property
    def _followers(self) -> dict[Gram, tuple[NDArray[np.int64], ...]]:
        """For each context, the words that were seen after it and their shares."""
        seen = defaultdict(list)
        for gram, share in self._shares.items():
            seen[gram[:-1]].append((gram[-1], share))
        return {past: tuple(map(np.array, zip(*seen[past], strict=True))) for past in seen}

    def _add_level(self, counts: dict[Gram, int]) -> None:
        discounts = _discounts(Counter(counts.values()))
        totals: Counter[Gram] = Counter()
        for gram, count in counts.items():
            totals[gram[:-1]] += count
        for gram, count in counts.items():
            discount, total = discounts[min(count, 3) - 1], totals[gram[:-1]]
            self._shares[gram] = (count - discount) / total
            self._spare[gram[:-1]] += discount / total

    def _probability(self, gram: Gram) -> float:
        if not gram:
            return 1 / self.vocabulary_size
        spare = self._spare.get(gram[:-1], 1.0)
        return self._shares.get(gram, 0.0) + spare * self._probability(gram[1:])

    def _log_probability(self, grams: Iterable[Gram]) -> float:
        return math.fsum(math.log(self._probability(gram)) for gram in grams)

    def _grams(self, ids: Sequence[int]) -> list[Gram]:
        """Return each word with its context, which is shorter near the start."""
        words = (self.boundary, *self._checked(ids))
        return [words[max(end - self.order, 0) : end] for end in range(2, len(words) + 1)]

    def _checked(self, ids: Sequence[int]) -> list[int]:
        for word in ids:
            if not isinstance(word, int | np.integer) or not 0 <= word < self.vocabulary_size:
                raise ModelError(f"ids run from 0 to {self.vocabulary_size - 1}; got {word!r}")
        return [int(word) for word in ids]


def _discounts(seen: Counter[int]) -> list[float]:
    """Return the discounts of grams seen once, twice and more often, from the counts of counts."""
    if all(seen[count] for count in (1, 2, 3, 4)):
        base = seen[1] / (seen[1] + 2 * seen[2])
        found = [count - (count + 1) * base * seen[count + 1] / seen[count] for count in (1, 2, 3)]
        if min(found) > 0:
            return found
    return [0.5, 1.0, 1.5]  # Too little text to estimate them.
