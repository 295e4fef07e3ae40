"""The mixture of Eq. 4, with real probabilities, and bounds on its least size.

That least size is the non-negative rank of the matricization. It is NP-hard to find, and may
exceed the separation rank.

A factorisation is a pair (left, right) with ``left @ right`` the matrix. An exact matrix holds
fractions, and floats only guide the search: what comes back was solved for exactly.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from rnnscope_core.results import Result

from ..errors import SeprankError, TooLargeError, check_int
from .entries import (
    FLOAT64_EPSILON,
    Array,
    Entries,
    TensorLike,
    as_fractions,
    scaled_floats,
    solve_exactly,
    with_numpy_backend,
)
from .spectra import Partition, leading, matrix_spectrum, read_matrix

MAX_FITTED_ENTRIES = 2**20
MAX_BOUNDED_SIDE = 256
_MAX_EXPONENT = 1003
_STARTS = 4
_SWEEPS = 300
_WORK = 2 * 10**9
_POLISHING_STEPS = 40
_POLISHED_UNKNOWNS = 600
_FOOLING_TRIES = 32
_ROUNDINGS = 64
_STRETCHES = (0.5, 0.05)


@dataclass(frozen=True, eq=False)
class Mixture(Result):
    """A tensor as ``total`` times Σ_j p(y_j) p(left | y_j) p(right | y_j).

    Attributes
    ----------
    weights
        p(y_j), in decreasing order.
    left, right
        The conditional distributions, of shapes (K, sizes of the row axes) and (K, the others).
    total
        The sum of the tensor: 1 for a distribution.
    error
        The total variation distance from the normalised tensor.
    """

    weights: Array
    left: Array
    right: Array
    total: float | Fraction
    error: float
    _partition: Partition

    def to_tensor(self) -> Array:
        """Sum the components, giving a tensor with the axes and the total of the original."""
        return self.total * self._partition.sum_of_products(self.weights, self.left, self.right)

    def _blocks(self) -> Iterator[str]:
        yield f"a mixture with weights {leading(self.weights)}; error {leading([self.error])}"


@dataclass(frozen=True, eq=False)
class MixtureBounds(Result):
    """Bounds on the least number of components, each with its witness.

    Attributes
    ----------
    lower
        The larger of ``rank`` and the size of ``fooling_set``.
    upper
        The size of ``mixture``.
    rank
        The separation rank.
    fooling_set
        Positive cells (row, column) of the matricization such that, for any two, one of the other
        corners of their rectangle is zero. No product of non-negative factors can serve two.
    mixture
        For exact entries it holds fractions and gives the tensor back exactly. For floats it gives
        each entry back to within rounding.
    """

    lower: int
    upper: int
    rank: int
    fooling_set: tuple[tuple[int, int], ...]
    mixture: Mixture

    @property
    def exact(self) -> bool:
        """Whether the bounds meet."""
        return self.lower == self.upper

    def _blocks(self) -> Iterator[str]:
        size = self.lower if self.exact else f"{self.lower} to {self.upper}"
        yield f"components of the least mixture: {size}; separation rank: {self.rank}"


def mixture(tensor: TensorLike, rows: Iterable[int], *, components: int, seed: int = 0) -> Mixture:
    """Fit Eq. 4 with at most that many components, by non-negative least squares.

    >>> fitted = mixture([[0.3, 0.0], [0.0, 0.7]], rows=(0,), components=2)
    >>> fitted.weights.round(6).tolist(), fitted.error < 1e-9
    ([0.7, 0.3], True)

    This is the best of a few local searches: a large ``error`` does not prove that more components
    are needed. `mixture_bounds` does.
    """
    components = check_int("components", components)
    random = np.random.default_rng(check_int("seed", seed, min=0))
    matrix, partition = _read_masses(tensor, rows)
    if matrix.values.size > MAX_FITTED_ENTRIES:
        raise TooLargeError(
            f"a mixture is fitted to {MAX_FITTED_ENTRIES:,} entries at most; "
            f"got shape {matrix.shape}"
        )
    floats, exponent = scaled_floats(matrix.values)
    if abs(exponent) > _MAX_EXPONENT:
        raise SeprankError(f"a mixture is fitted in float64; scale the entries, near 2^{exponent}")
    if components >= min(floats.shape):
        left, right = by_lines(floats)
    else:
        left, right = fit(floats, components, random)
    return _normalised(left, right, floats, 2.0 ** float(exponent), partition)


def mixture_bounds(tensor: TensorLike, rows: Iterable[int], *, seed: int = 0) -> MixtureBounds:
    """Bound the least number of components in Eq. 4 from both sides.

    >>> square = [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]]
    >>> bounds = mixture_bounds(square, rows=(0,))
    >>> bounds.rank, bounds.lower, bounds.upper
    (3, 4, 4)

    The witnesses are searched for at random and then checked, so bad luck can only leave the
    bounds further apart.

    The upper witness comes from the rows or columns that are not combinations of others, or from a
    numerical fit that is then solved for exactly.
    """
    random = np.random.default_rng(check_int("seed", seed, min=0))
    matrix, partition = _read_masses(tensor, rows)
    if max(matrix.shape) > MAX_BOUNDED_SIDE:
        raise TooLargeError(
            f"mixture bounds take a matricization of {MAX_BOUNDED_SIDE} rows and columns at most; "
            f"got shape {matrix.shape}"
        )
    rank = matrix_spectrum(matrix).rank
    fooling_set = _fooling_set(matrix.values > 0, random)
    lower = max(rank, len(fooling_set))
    values = as_fractions(matrix.values) if matrix.exact else matrix.values.astype(np.float64)
    left, right = by_lines(values)
    candidates = _factorisations(
        replace(matrix, values=values), rank if rank == lower else None, random
    )
    while len(right) > lower and (found := next(candidates, None)) is not None:
        if lower <= len(found[1]) < len(right):
            left, right = found
    witness = _normalised(left, right, values, 1, partition)
    return MixtureBounds(lower, len(witness.weights), rank, fooling_set, witness)


def _factorisations(
    matrix: Entries, rank: int | None, random: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    yield by_extreme_rows(matrix)
    right, left = by_extreme_rows(replace(matrix, values=matrix.values.T))
    yield left.T, right.T
    if rank is not None:
        yield from inside_the_cone(matrix, rank, random)


def _read_masses(tensor: TensorLike, rows: Iterable[int]) -> tuple[Entries, Partition]:
    matrix, partition = read_matrix(tensor, rows)
    if matrix.values.min() < 0:
        raise SeprankError(f"a mixture needs no negative entry; got {matrix.values.min()}")
    if not matrix.values.max() > 0:
        raise SeprankError("a mixture needs some positive entry; got only zeros")
    return matrix, partition


def _normalised(
    left: Array, right: Array, matrix: Array, scale: float, partition: Partition
) -> Mixture:
    """Turn ``left @ right``, an approximation of ``matrix``, into distributions."""
    masses = left.sum(axis=0) * right.sum(axis=1)
    order = [j for j in np.argsort(-masses, kind="stable") if masses[j] > 0]
    weights, left, right = masses[order] / masses.sum(), left.T[order], right[order]
    left, right = (side / side.sum(axis=1, keepdims=True) for side in (left, right))
    exact = matrix.dtype == object  # Exact factors were checked when they were made.
    error = 0 if exact else np.abs((left.T * weights) @ right - matrix / matrix.sum()).sum() / 2
    return Mixture(
        weights,
        left.reshape(-1, *partition.left_shape),
        right.reshape(-1, *partition.right_shape),
        matrix.sum() * scale,
        float(error),
        partition,
    )


def _fooling_set(positive: Array, random: np.random.Generator) -> tuple[tuple[int, int], ...]:
    """Pick positive cells greedily, no two of which lie in a rectangle of positive cells."""
    rows, columns = np.nonzero(positive)
    crowding = positive.sum(axis=1)[rows] * positive.sum(axis=0)[columns]
    best: list[tuple[int, int]] = []
    for attempt in range(_FOOLING_TRIES):
        order = np.argsort(crowding * random.lognormal(0, attempt / 16, len(rows)), kind="stable")
        down, across, cells = rows[order], columns[order], []
        while len(down):
            row, column = int(down[0]), int(across[0])
            cells.append((row, column))
            free = ~(positive[row, across] & positive[down, column])
            down, across = down[free], across[free]
        best = max(best, cells, key=len)
        if len(best) == min(positive.shape):
            break
    return tuple(sorted(best))


def by_lines(matrix: Array) -> tuple[Array, Array]:
    """Give every row that is not zero a component of its own, or every column if they are fewer."""
    rows, columns = (matrix > 0).any(axis=1), (matrix > 0).any(axis=0)
    if rows.sum() > columns.sum():
        right, left = by_lines(matrix.T)
        return left.T, right.T
    left = (np.arange(len(matrix))[:, None] == np.flatnonzero(rows)).astype(int)
    return left.astype(matrix.dtype) + 0 * matrix[0, 0], matrix[rows]


def by_extreme_rows(matrix: Entries) -> tuple[Array, Array]:
    """Drop each row that is a non-negative combination of the others. This settles rank 2."""
    values = matrix.values
    floats = np.array([scaled_floats(row)[0] for row in values])
    kept = [index for index, row in enumerate(values) if row.any()]
    for index in kept.copy():
        others = [other for other in kept if other != index]
        if _combination(values[index], values[others], floats[others], matrix.epsilon) is not None:
            kept = others
    left = _left_factor(matrix, values[kept])
    return by_lines(values) if left is None else (left, values[kept])


def inside_the_cone(
    matrix: Entries, rank: int, random: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Yield factorisations with as many components as the rank, for a matrix without zeros.

    A fit ends on the boundary, where the correction that makes it exact turns some entry negative.
    So the fit is of a matrix stretched away from the product of its marginals, and shrinking it
    back leaves both factors a margin.
    """
    floats = scaled_floats(matrix.values)[0]
    used = np.ix_(floats.any(axis=1), floats.any(axis=0))
    independent = np.outer(floats.sum(axis=1), floats.sum(axis=0)) / floats.sum()
    room = (floats[used] / independent[used]).min()
    for stretch in _STRETCHES if room > 0 else ():
        _, right = fit(floats - stretch * room * independent, rank, random)
        right += stretch * room / 2 * np.outer(right.sum(axis=1), floats.sum(axis=0) / floats.sum())
        # Rewritten as combinations of the matrix's own rows, so that they lie in its row space.
        left, values, basis = np.linalg.svd(floats, full_matrices=False)
        blend = (right @ basis[:rank].T / values[:rank]) @ left[:, :rank].T
        right = (as_fractions(blend) if matrix.exact else blend) @ matrix.values
        if right.min() >= 0 and (weights := _left_factor(matrix, right)) is not None:
            yield weights, right


def _left_factor(matrix: Entries, right: Array) -> Array | None:
    floats = np.array([scaled_floats(row)[0] for row in right])
    found = [_combination(row, right, floats, matrix.epsilon) for row in matrix.values]
    return None if any(row is None for row in found) else np.array(found)


def _combination(target: Array, rows: Array, floats: Array, epsilon: float) -> Array | None:
    """Return w ≥ 0 with ``w @ rows == target``; ``floats`` are the rows, each in any scale."""
    from scipy.optimize import nnls

    weights = np.full(len(rows), 0 * target[0], dtype=target.dtype)
    positive = target > 0
    if not positive.any():
        return weights
    usable = np.flatnonzero(~rows[:, ~positive].astype(bool).any(axis=1) & floats.any(axis=1))
    with np.errstate(all="ignore"):  # Every entry is matched relative to its own size.
        system = floats[np.ix_(usable, positive)].T / scaled_floats(target[positive])[0][:, None]
    if not system.size or not np.isfinite(system).all():
        return None
    try:
        guess = nnls(system, np.ones(len(system)), maxiter=30 * max(system.shape))[0]
    except RuntimeError:
        return None
    allowed = _ROUNDINGS * max(epsilon, len(system) * FLOAT64_EPSILON)
    if np.abs(system @ guess - 1).max() > min(allowed, 2 * epsilon**0.5 or 1):
        return None
    if epsilon:
        weights[usable] = guess * floats[usable].max(axis=1) / rows[usable].max(axis=1)
        return np.ldexp(weights, scaled_floats(target)[1])
    support = usable[guess > 0]
    solved = solve_exactly(rows[support], target)
    if solved is None or min(solved) < 0:
        return None
    weights[support] = solved
    return weights


def fit(matrix: Array, components: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Return the best least-squares factorisation from a few random starts."""
    scale = float(np.linalg.norm(matrix))
    matrix, found = matrix / scale, []
    small = sum(matrix.shape) * components <= _POLISHED_UNKNOWNS
    affordable = max(_WORK // (matrix.size * components), _SWEEPS)
    sweeps = _SWEEPS if small else min(affordable, 10 * _SWEEPS)
    for _ in range(_STARTS):
        start = [random.random((size, components)) for size in matrix.shape]
        left, right = with_numpy_backend(_hals, matrix, start, sweeps)
        if small:
            left, right = _polish(matrix, left, right)
        found.append((float(np.linalg.norm(left @ right - matrix)), left, right))
        if found[-1][0] < 1e-12:
            break
    _, left, right = min(found, key=lambda attempt: attempt[0])
    return left * scale, right


def _hals(matrix: Array, start: list[Array], sweeps: int) -> tuple[Array, Array]:
    from tensorly.solvers.nnls import hals_nnls

    left, right = start[0].T, start[1].T
    left /= np.linalg.norm(left.T @ right)
    floor = FLOAT64_EPSILON  # A component that reached zero could never come back.
    for _ in range(sweeps):
        right = hals_nnls(left @ matrix, left @ left.T, right, n_iter_max=1, epsilon=floor)
        left = hals_nnls(right @ matrix.T, right @ right.T, left, n_iter_max=1, epsilon=floor)
    return left.T, right


def _polish(matrix: Array, left: Array, right: Array) -> tuple[Array, Array]:
    """Take damped Gauss-Newton steps: coordinate descent crawls near the end."""
    from scipy.optimize import nnls

    height, width = matrix.shape
    damping, loss = 1e-3, np.linalg.norm(left @ right - matrix)
    for _ in range(_POLISHING_STEPS):
        if loss < 4 * FLOAT64_EPSILON:
            break
        balance = np.sqrt(
            (np.linalg.norm(right, axis=1) + 1e-30) / (np.linalg.norm(left, axis=0) + 1e-30)
        )
        left, right = left * balance, right / balance[:, None]
        residual = matrix - left @ right
        cross = np.einsum("il,kj->iklj", left, right).reshape(left.size, right.size)
        normal = np.block(
            [
                [np.kron(np.eye(height), right @ right.T), cross],
                [cross.T, np.kron(left.T @ left, np.eye(width))],
            ]
        )
        root = np.linalg.cholesky(normal + damping * np.eye(len(normal)))
        gradient = np.concatenate([(residual @ right.T).ravel(), (left.T @ residual).ravel()])
        here = np.concatenate([left.ravel(), right.ravel()])
        goal = root.T @ here + np.linalg.solve(root, gradient)
        there = nnls(root.T, goal, maxiter=30 * len(here))[0]
        tried = there[: left.size].reshape(left.shape), there[left.size :].reshape(right.shape)
        new_loss = np.linalg.norm(tried[0] @ tried[1] - matrix)
        if new_loss >= loss:
            damping *= 10
            continue
        stalled = new_loss > (1 - 1e-6) * loss
        (left, right), loss, damping = tried, new_loss, max(damping / 10, 1e-12)
        if stalled:
            break
    return left, right
