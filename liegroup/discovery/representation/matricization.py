"""The matrix H[prefix, (suffix, output)] of a model's outputs."""

import math

import numpy as np

from ...errors import LiegroupError
from ..queries import Queries

_PREFIXES = 256
_CHAINS = 16
_MOST_STOPS = 16


class Matricization:
    """Random prefixes and suffixes, such that a prefix, a word and a suffix fit in ``length``.

    The suffixes are the beginnings of a few chains, so that one call of a causal model gives many.
    None is repeated, because equal rows or columns would look like a low rank.
    """

    def __init__(
        self, queries: Queries, length: int, max_dimension: int, random: np.random.Generator
    ) -> None:
        self._queries, words, half = queries, len(queries.ids), length // 2
        count = math.ceil(max(_PREFIXES, 8 * max_dimension) / half)
        self.prefixes = [
            np.unique(random.integers(words, size=(count, size)), axis=0)
            for size in range(1, half + 1)
        ]
        longest = length - half - 1
        self._stops = np.unique(np.linspace(0, longest, _MOST_STOPS).round().astype(int))
        chains = random.integers(words, size=(max(_CHAINS, max_dimension // 2), longest))
        self._chains = np.unique(chains, axis=0)
        self._distinct = [
            np.unique(self._chains[:, :stop], axis=0, return_index=True)[1] if stop else [0]
            for stop in self._stops
        ]
        self.rows, self.suffixes = sum(map(len, self.prefixes)), sum(map(len, self._distinct))

    @property
    def cost(self) -> int:
        """How many sequences the model reads for one :meth:`table`."""
        return self.rows * (len(self._chains) if self._queries.is_causal else self.suffixes)

    def table(self, word: int | None = None) -> np.ndarray:
        """Return (prefixes, suffixes, k), with ``word`` between them. Suffix 0 is empty."""
        blocks = []
        for prefixes in self.prefixes:
            if word is not None:
                prefixes = np.hstack([prefixes, np.full((len(prefixes), 1), word)])
            blocks.append(self._block(prefixes))
        table = np.concatenate(blocks)
        if not np.isfinite(table).all():
            raise LiegroupError(
                "the model gave NaN or infinite outputs, so no matrices can be fitted to them"
            )
        return table

    def _block(self, prefixes: np.ndarray) -> np.ndarray:
        (count, size), chains = prefixes.shape, self._chains
        joined = np.hstack([prefixes.repeat(len(chains), axis=0), np.tile(chains, (count, 1))])
        pairs = list(zip(self._stops, self._distinct, strict=True))
        if self._queries.is_causal:
            outputs = self._queries.every(joined).reshape(count, len(chains), joined.shape[1], -1)
            return np.hstack([outputs[:, kept, size + stop - 1] for stop, kept in pairs])
        grid = joined.reshape(count, len(chains), -1)
        asked = (grid[:, kept, : size + stop].reshape(-1, size + stop) for stop, kept in pairs)
        shape = count, -1, self._queries.outputs
        return np.hstack([self._queries.last(one).reshape(shape) for one in asked])
