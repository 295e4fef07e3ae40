"""Bounds on the separation rank of a recurrent arithmetic circuit, as exact integers.

R is ``width``, L ``depth``, n ``length`` and m ``dim``. The cut leaves k words on the left (⌊n/2⌋
by default) and s = n − k on the right. A value of more than 100,000 digits raises
``TooLargeError``; the function of the same name in ``seprank.log10`` then gives its logarithm.
docs/mathematics/proofs.md has the proofs.
"""

import heapq
import math
from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

from .counts import (
    Arrangements,
    Count,
    Greatest,
    Least,
    Multiset,
    Power,
    Product,
    check_factors,
    checked_multiset,
)
from .errors import SeprankError, check_int

Inputs = Literal["vocabulary", "continuous"]

MAX_SIZE = 10**18
_MARGIN = 1e-8  # Relative. SciPy's betaln is off by up to 1e-9 when one argument dwarfs the other.
_VAST = 200.0  # From e^200 on, adding a width to a count does not change its float.
_FEW = 8  # So many products take less time than loading SciPy.


@dataclass(frozen=True)
class Size:
    """Width R, depth L, length n, word dimension m, and the k words left of the cut."""

    width: int
    depth: int
    length: int
    dim: int
    cut: int

    @classmethod
    def checked(
        cls, width: object, depth: object, length: object, dim: object, cut: object
    ) -> "Size":
        """Check a caller's arguments; a cut of None is the middle one."""
        words = check_int("length", length, min=2, max=MAX_SIZE)
        return cls(
            width=check_int("width", width, max=MAX_SIZE),
            depth=check_int("depth", depth, max=MAX_SIZE),
            length=words,
            dim=check_int("dim", dim, max=MAX_SIZE),
            cut=checked_cut(cut, words),
        )

    @property
    def right(self) -> int:
        """s, the number of words right of the cut."""
        return self.length - self.cut

    @property
    def shorter(self) -> int:
        """min(k, s), the number of words on the shorter side."""
        return min(self.cut, self.right)

    @property
    def seen(self) -> int:
        """min(m, R), the number of a word's coordinates that the first layer can see."""
        return min(self.dim, self.width)

    @property
    def parameters(self) -> int:
        """The number of entries in every W_l, U_l and initial state, and in v."""
        return self.width * (self.dim + (2 * self.depth - 1) * self.width + self.depth + 1)


def checked_cut(cut: object, length: int) -> int:
    """Return the number of words on the left, which must leave a word on each side."""
    left = length // 2 if cut is None else check_int("cut", cut)
    if left >= length:
        raise SeprankError(f"cut must leave a word on the right, so be at most {length - 1}")
    return left


def check_middle(cut: object, middle: object) -> None:
    """Refuse any cut but the one that Eq. 23 speaks of."""
    if cut != middle:
        raise SeprankError(f"Eq. 23 is stated only for the middle cut, {middle}; got cut={cut}")


def check_inputs(inputs: object) -> None:
    """Refuse an unknown kind of input."""
    if inputs not in get_args(Inputs):
        raise SeprankError(f"inputs must be 'vocabulary' or 'continuous'; got {inputs!r:.40}")


def multiset(kinds: int, count: int) -> int:
    """Count the multisets of ``count`` things of ``kinds`` kinds: ((a, b)) = C(a + b − 1, b).

    >>> multiset(3, 2)
    6
    """
    return checked_multiset(kinds, count).exact("multiset")


def paper_bound(*, width: int, depth: int, length: int, dim: int, cut: int | None = None) -> int:
    """Evaluate the separation-rank paper's Eq. 23, whether or not it is true.

    >>> paper_bound(width=3, depth=4, length=4, dim=4)
    15

    The formula is min( ((R, F)), m^k ) with F = ((k, L − 1)), for the middle cut only. It is the
    rank at one layer, and a proved lower bound on continuous inputs when R ≤ m. On a vocabulary it
    can be false when R < m: the rank of the example is 12. Otherwise it is a conjecture.
    """
    return paper_terms(Size.checked(width, depth, length, dim, cut)).exact("paper_bound")


def lower_bound(
    *,
    width: int,
    depth: int,
    length: int,
    dim: int,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
) -> int:
    """Return the best proved lower bound on the generic rank, at any cut.

    >>> [lower_bound(width=8, depth=depth, length=8, dim=8) for depth in (1, 2, 4)]
    [8, 330, 1680]
    >>> lower_bound(width=3, depth=4, length=4, dim=4, inputs="continuous")
    18

    :doc:`/mathematics/separation-rank` gives the formula.
    """
    return lower_terms(Size.checked(width, depth, length, dim, cut), inputs).exact("lower_bound")


def upper_bound(
    *,
    width: int,
    depth: int,
    length: int,
    dim: int,
    cut: int | None = None,
    inputs: Inputs = "vocabulary",
) -> int:
    """Return a proved upper bound on the rank, for all weights and at any cut.

    >>> upper_bound(width=3, depth=4, length=4, dim=4)
    12
    >>> upper_bound(width=3, depth=4, length=4, dim=4, inputs="continuous")
    45

    With ``inputs="vocabulary"`` the words are the m one-hot vectors, and with ``"continuous"`` they
    are any vectors. :doc:`/mathematics/separation-rank` gives the formula.
    """
    return upper_terms(Size.checked(width, depth, length, dim, cut), inputs).exact("upper_bound")


def paper_terms(size: Size) -> Count:
    """min( ((R, ((k, L−1)))), m^k )."""
    check_middle(size.cut, size.length // 2)
    uncapped = Multiset(size.width, Multiset(size.cut, size.depth - 1))
    return Least([uncapped, Power(size.dim, size.cut)])


def lower_terms(size: Size, inputs: Inputs) -> Count:
    """The greatest of the theorems that apply, the cheapest to work out first."""
    check_inputs(inputs)
    one_layer = Least([Power(size.width), Power(size.dim, size.shorter)])
    if size.depth == 1 or size.seen == 1:
        return one_layer
    terms: list[Count] = [one_layer, Multiset(size.seen, size.shorter)]
    if size.depth >= 4:  # Theorem B.
        terms.append(Arrangements(size.seen, min(size.shorter, size.seen)))
    if inputs == "continuous":  # Theorems A and A′.
        terms += [word_space(size, size.right), IndependentFactors(size)]
    return Greatest(terms)


def upper_terms(size: Size, inputs: Inputs) -> Count:
    """The least of the left words' product, the right words' product and the states' product."""
    check_inputs(inputs)
    if size.width == 1:
        return Power(1)
    left = _words_product(size, inputs, range(size.right + 1, size.length + 1))
    right = _words_product(size, inputs, range(1, size.right + 1))
    states = Product(
        lambda above: Multiset(size.width, Multiset(size.right, above)), range(size.depth)
    )
    return Least([left, right, states])


def word_space(size: Size, place: int) -> Count:
    """The dimension that y spans as a function of one continuous word; the last has place 1."""
    return Multiset(size.seen, Multiset(place, size.depth - 1))


def _words_product(size: Size, inputs: Inputs, places: range) -> Count:
    if size.depth == 1 or size.seen == 1:
        return Power(size.seen, len(places))
    uncapped = len(places)
    if inputs == "vocabulary":
        uncapped = bisect_left(places, True, key=lambda at: word_space(size, at).reaches(size.dim))
    return Product(
        lambda place: word_space(size, place),
        places[:uncapped],
        scale=Power(size.dim, len(places) - uncapped),
    )


@dataclass(frozen=True)
class IndependentFactors(Count):
    """Theorem A′: the greatest Π_{i≤j} ((r, ((s − i + 1, L − 1 − j)))), 1 ≤ j ≤ min(L − 1, k, s).

    There can be thousands of products, each of thousands of factors. So floats narrow the choice,
    and only those that might win are worked out. Every j gives a proved bound, so rounding cannot
    make the result false.
    """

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
