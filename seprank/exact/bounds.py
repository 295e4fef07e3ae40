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

    With r = min(m, R) and p = min(k, s), it is the greatest of these that apply:

    - min(R, m^p), which is the rank at one layer;
    - from two layers on, ((r, p)), the bound of Levine et al. (2017);
    - from four layers on, r!/(r − g)! with g = min(p, r);
    - with ``inputs="continuous"``, ((r, ((s, L − 1)))) from two layers on, and
      Π_{i≤j} ((r, ((s − i + 1, L − 1 − j)))) for each j ≤ min(L − 1, p).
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

    It is min( Π_{t≤k} d_t, Π_{t>k} d_t, Π_l ((R, ((s, L − l)))) ), where
    d_t = ((min(m, R), ((n − t + 1, L − 1)))). With ``inputs="vocabulary"`` the words are the m
    one-hot vectors, and each d_t is at most m; with ``"continuous"`` they are any vectors.
    """
    return upper_terms(Size.checked(width, depth, length, dim, cut), inputs).exact("upper_bound")
