"""Theorem A′ of docs/mathematics/proofs.md: the best of its products, one for each choice of j.

There can be thousands of products, each of thousands of factors. So floats narrow the choice, and
only the products that might win are worked out. Every j gives a proved bound, so rounding cannot
make the result false.
"""

import heapq
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .counts import Count, Greatest, Multiset, Product, check_factors
from .size import Size

_MARGIN = 1e-8  # Relative. SciPy's betaln is off by up to 1e-9 when one argument dwarfs the other.
_VAST = 200.0  # From e^200 on, adding a width to a count does not change its float.
_FEW = 8  # So many products take less time than loading SciPy.


@dataclass(frozen=True)
class IndependentFactors(Count):
    """The greatest Π_{i≤j} ((r, ((s − i + 1, L − 1 − j)))) with 1 ≤ j ≤ min(L − 1, k, s)."""

    size: Size

    @cached_property
    def log10(self) -> Any:
        return self._best.log10

    def build(self) -> int:
        return self._best.build()

    def reaches(self, goal: int) -> bool:
        needed = math.log(goal)
        return any(
            estimate > needed * (1 + _MARGIN) or self._product(j).reaches(goal)
            for j, estimate in self._contenders(needed)
        )

    @property
    def _most(self) -> int:
        return check_factors(min(self.size.depth - 1, self.size.shorter))

    @cached_property
    def _best(self) -> Count:
        return Greatest([self._product(j) for j, _ in self._contenders(0.0)])

    def _product(self, j: int) -> Count:
        size = self.size
        return Product(
            lambda place: Multiset(size.seen, Multiset(place, size.depth - 1 - j)),
            range(size.right - j + 1, size.right + 1),
        )

    def _contenders(self, needed: float) -> list[tuple[int, float]]:
        """Branch and bound: each j that may be best and reach e^needed, with a rough floor."""
        if self._most <= _FEW:
            return [(j, 0.0) for j in range(1, self._most + 1)]
        found, spans = [], [(-self._ceiling(1, self._most), 1, self._most)]
        while spans and -spans[0][0] >= needed * (1 - _MARGIN):
            negated, first, last = heapq.heappop(spans)
            if first == last:
                found.append((first, -negated))
                needed = max(needed, -negated)
                continue
            middle = (first + last) // 2
            for half in ((first, middle), (middle + 1, last)):
                heapq.heappush(spans, (-self._ceiling(*half), *half))
        return found

    def _ceiling(self, first: int, last: int) -> float:
        """ln of ``last`` factors with the exponents of j = ``first``: no j between gives more."""
        import numpy as np
        from scipy.special import betaln

        seen, above = float(self.size.seen), self.size.depth - 1 - first
        start = self.size.right - last + 1
        least = float(Multiset(start, above).log10) * math.log(10)
        steps = np.log1p(above / (start + np.arange(last - 1.0)))  # ((p + 1, q)) / ((p, q))
        logs = least + np.concatenate([[0.0], np.cumsum(steps)])
        degrees = np.exp(np.minimum(logs, _VAST))
        beyond = (seen - 1) * np.maximum(logs - _VAST, 0)
        return float(np.sum(beyond - np.log(degrees) - betaln(seen, degrees)))
