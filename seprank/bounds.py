"""Bounds on the separation rank of a recurrent arithmetic circuit, as exact integers.

R is ``width``, L ``depth``, n ``length`` and m ``dim``. The cut leaves k words on the left (⌊n/2⌋
by default) and s = n − k on the right. A value of more than 100,000 digits raises
``TooLargeError``; the function of the same name in ``seprank.log10`` then gives its logarithm.
docs/mathematics/proofs.md has the proofs.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from . import counts
from .counts import Count, greatest, least, nested_multiset, power, product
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
    return counts.checked_multiset(kinds, count).exact("multiset")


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
    return least(nested_multiset(size.width, size.cut, size.depth - 1), power(size.dim, size.cut))


def lower_terms(size: Size, inputs: Inputs, goal: int = 1) -> Count:
    """The greatest of the theorems that apply. Those that cannot reach ``goal`` may be left out."""
    check_inputs(inputs)
    one_layer = least(power(size.width), power(size.dim, size.shorter))
    if size.depth == 1 or size.seen == 1:
        return one_layer
    terms = [one_layer, counts.multiset(size.seen, size.shorter)]
    if size.depth >= 4:  # Theorem B.
        terms.append(counts.arrangements(size.seen, min(size.shorter, size.seen)))
    if inputs == "continuous":  # Theorems A and A′.
        terms += [word_space(size, size.right), *_best_products(size, goal)]
    return greatest(*terms)


def upper_terms(size: Size, inputs: Inputs) -> Count:
    """The least of the left words' product, the right words' product and the states' product."""
    check_inputs(inputs)
    if size.width == 1:
        return counts.ONE
    left = _words_product(size, inputs, range(size.right + 1, size.length + 1))
    right = _words_product(size, inputs, range(1, size.right + 1))
    states = product(partial(nested_multiset, size.width, size.right), range(size.depth))
    return least(left, right, states)


def word_space(size: Size, place: int) -> Count:
    """The dimension that y spans as a function of one continuous word; the last has place 1."""
    return nested_multiset(size.seen, place, size.depth - 1)


def _words_product(size: Size, inputs: Inputs, places: range) -> Count:
    if size.depth == 1 or size.seen == 1:
        return power(size.seen, len(places))
    uncapped = len(places)
    if inputs == "vocabulary":
        uncapped = bisect_left(places, True, key=lambda at: word_space(size, at).reaches(size.dim))
    capped = power(size.dim, len(places) - uncapped)
    return product(partial(word_space, size), places[:uncapped], scale=capped)


def _best_products(size: Size, goal: int) -> Iterator[Count]:
    """Theorem A′: yield each ``_factors(size, j)`` that may be the greatest and reach ``goal``.

    There can be thousands of products, each of thousands of factors. So floats narrow the choice,
    by branch and bound. Every j gives a proved bound, so rounding cannot make the result false.
    """
    most = counts.check_factors(min(size.depth - 1, size.shorter))
    if most <= _FEW:
        yield from (_factors(size, j) for j in range(1, most + 1))
        return
    needed, spans = math.log(goal), [(-_ceiling(size, 1, most), 1, most)]
    while spans and -spans[0][0] >= needed * (1 - _MARGIN):
        negated, first, last = heapq.heappop(spans)
        if first == last:
            yield _factors(size, first)
            needed = max(needed, -negated)
            continue
        middle = (first + last) // 2
        for half in ((first, middle), (middle + 1, last)):
            heapq.heappush(spans, (-_ceiling(size, *half), *half))


def _factors(size: Size, j: int) -> Count:
    """Π_{i≤j} ((r, ((s − i + 1, L − 1 − j)))), a lower bound for each j ≤ min(L − 1, k, s)."""
    places = range(size.right - j + 1, size.right + 1)
    return product(lambda place: nested_multiset(size.seen, place, size.depth - 1 - j), places)


def _ceiling(size: Size, first: int, last: int) -> float:
    """ln of ``last`` factors with the exponents of j = ``first``: no j between gives more."""
    import numpy as np
    from scipy.special import betaln

    seen, above = float(size.seen), size.depth - 1 - first
    start = size.right - last + 1
    lowest = float(counts.multiset(start, above).log10) * math.log(10)
    steps = np.log1p(above / (start + np.arange(last - 1.0)))  # ((p + 1, q)) / ((p, q))
    logs = lowest + np.concatenate([[0.0], np.cumsum(steps)])
    degrees = np.exp(np.minimum(logs, _VAST))
    beyond = (seen - 1) * np.maximum(logs - _VAST, 0)
    return float(np.sum(beyond - np.log(degrees) - betaln(seen, degrees)))
