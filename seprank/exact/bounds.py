"""Bounds on the separation rank of a recurrent arithmetic circuit, as exact integers.

R is ``width``, L ``depth``, n ``length`` and m ``dim``. The cut leaves k words on the left (⌊n/2⌋
by default) and s = n − k on the right. A value of more than 100,000 digits raises
``TooLargeError``; the function of the same name in ``seprank.log10`` then gives its logarithm.
"""

from .counts import checked_multiset
from .size import Inputs, Size
from .terms import lower_terms, paper_terms, upper_terms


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
    rank at one layer and a conjectured lower bound beyond. On a vocabulary it can be false when
    R < m: the rank of the example is 12.
    """
    return paper_terms(Size.checked(width, depth, length, dim, cut)).exact("paper_bound")


def lower_bound(*, width: int, depth: int, length: int, dim: int, cut: int | None = None) -> int:
    """Return a proved lower bound on the generic rank, at any cut and for both kinds of input.

    >>> lower_bound(width=3, depth=4, length=4, dim=4)
    6

    With j = min(k, s), it is min(R, m^j) at one layer, where that is the rank. From two layers on
    it is the larger of that and ((min(m, R), j)), the bound of Levine et al. (2017).
    """
    return lower_terms(Size.checked(width, depth, length, dim, cut)).exact("lower_bound")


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

    It is min( Π_{t≤k} d_t, Π_{t>k} d_t, Π_l ((R, ((s, L − l)))) ), where
    d_t = ((min(m, R), ((n − t + 1, L − 1)))). With ``inputs="vocabulary"`` the words are the m
    one-hot vectors, and each d_t is at most m; with ``"continuous"`` they are any vectors.
    """
    return upper_terms(Size.checked(width, depth, length, dim, cut), inputs).exact("upper_bound")
