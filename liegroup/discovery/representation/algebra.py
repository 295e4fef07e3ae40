"""The Lie algebra that the words' logarithms generate, its invariants, and its name.

The first axis of each array runs over copies. Copy 0 is the estimate. The others started from
matrices with noise added, and went through the same arithmetic. So their distance from copy 0 is
the noise of whatever has been computed, which tells zero from not zero.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..queries import Word

ZERO = 1.0
"""A value is zero if it is within this many times its noise."""
CLEAR = 3.0
"""It is not zero if it is this many times its noise. Between the two nothing is decided."""
MAX_NOISE = 0.15
"""Noise above this share of a value's natural size could hide it, so nothing is called zero."""
MAX_ALGEBRA_DIMENSION = 28
# Dimension, derived series, centre, Killing form's signs (+, −), and whether every ad is traceless.
# Each row fits one real Lie algebra: by Bianchi's list in dimension 3, by Levi's theorem in 6.
_NAMES = {
    (2, (1, 0), 0, (1, 0), False): "aff(1)",
    (3, (3,), 0, (0, 3), True): "so(3)",
    (3, (3,), 0, (2, 1), True): "so(2,1)",
    (3, (2, 0), 0, (0, 1), True): "se(2)",
    (3, (2, 0), 0, (1, 0), True): "se(1,1)",
    (3, (1, 0), 1, (0, 0), True): "heisenberg",
    (6, (6,), 0, (0, 6), True): "so(4)",
    (6, (6,), 0, (3, 3), True): "so(3,1)",
    (6, (6,), 0, (4, 2), True): "so(2,2)",
    (6, (6,), 0, (0, 3), True): "se(3)",
    (6, (6,), 0, (2, 1), True): "se(2,1)",
}
_MAX_STRETCH = 20.0
_NODES = 48
_PRODUCTS = 40
_ORDERS = 12, 360


class NoAlgebraError(Exception):
    """The matrices support no Lie algebra. The message says why, in whole sentences."""


def noise_of(copies: np.ndarray) -> np.ndarray:
    """Return the noise of each entry."""
    return np.sqrt(np.square(copies[1:] - copies[0]).mean(axis=0))


def row_space(copies: np.ndarray, what: str, size: float = 1.0) -> np.ndarray:
    """Return a basis of the rows of (copies, rows, columns), orthonormal in copy 0.

    ``size`` is the natural size of a row. ``what`` ends the sentence "The noise hides ...".
    """
    left, values, right = np.linalg.svd(copies[0], full_matrices=False)
    rank = 0
    while rank < len(values):
        # To first order, only the noise outside the directions already taken moves the rest.
        rest = copies[1:] - copies[0]
        rest -= left[:, :rank] @ (left[:, :rank].T @ rest)
        rest -= rest @ right[:rank].T @ right[:rank]
        noise = max(_spectral_norm(rest), 1e-13 * max(size, values[0]))
        clear = int((values > CLEAR * noise).sum())
        if clear <= rank:
            if values[rank] > ZERO * noise or noise > MAX_NOISE * size:
                raise NoAlgebraError(f"The noise in the matrices hides {what}.")
            break
        rank = clear
    return (left[:, :rank] / values[:rank]).T @ copies


def _spectral_norm(matrices: np.ndarray) -> float:
    """Return the root mean square of the matrices' largest singular values."""
    wide = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.mT
    return float(np.sqrt(np.linalg.eigvalsh(wide @ wide.mT)[:, -1].mean()))


@dataclass(frozen=True)
class Algebra:
    """A Lie algebra of matrices. The report's attributes of the same names explain the fields."""

    algebra_dimension: int
    name: str | None
    generators: np.ndarray
    structure_constants: np.ndarray
    abelian: bool
    nilpotent: bool
    solvable: bool
    semisimple: bool
    invariants: dict[str, object]


def generated_algebra(logarithms: np.ndarray) -> Algebra:
    """Close (copies, words, d, d) under brackets, and classify the result."""
    basis, constants = _close(logarithms)
    size = basis.shape[1]
    derived, central = _series(constants, derived=True), _series(constants, derived=False)
    adjoint = constants.reshape(len(constants), size, size * size)
    centre = size - row_space(adjoint, "the algebra's centre").shape[1]
    traces = np.einsum("cijj->ci", constants)[:, None]
    unimodular = not row_space(traces, "whether the algebra is unimodular").shape[1]
    signs = _killing_signs(constants)
    abelian = derived[0] == 0
    name = "abelian" if abelian and size else _NAMES.get((size, derived, centre, signs, unimodular))
    invariants = {
        "derived_series": derived,
        "lower_central_series": central,
        "centre": centre,
        "killing_signs": signs,
        "unimodular": unimodular,
    }
    properties = abelian, central[-1] == 0, derived[-1] == 0, 0 < size == sum(signs)
    return Algebra(size, name, basis[0], constants[0], *properties, invariants)


def _close(logarithms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a basis (copies, m, d, d) and structure constants (copies, m, m, m)."""
    copies, words, side, _ = logarithms.shape
    flat = logarithms.reshape(copies, words, -1)
    # Words that all do nothing have no size of their own to be measured against.
    scale = max(float(np.linalg.norm(flat[0], 2)), 1e-3)
    span = row_space(flat, "how many independent motions the words make", scale)
    while (size := span.shape[1]) <= MAX_ALGEBRA_DIMENSION:
        basis, (first, second) = span.reshape(copies, size, side, side), np.triu_indices(size, 1)
        brackets = basis[:, first] @ basis[:, second] - basis[:, second] @ basis[:, first]
        brackets = brackets.reshape(copies, len(first), side * side)
        inside = brackets @ np.linalg.pinv(span)
        new = row_space(brackets - inside @ span, "whether the logarithms' brackets close")
        if not new.shape[1]:
            constants = np.zeros((copies, size, size, size))
            constants[:, first, second], constants[:, second, first] = inside, -inside
            return basis, constants
        span = np.hstack([span, new])
    raise NoAlgebraError(
        f"The logarithms' brackets do not close within {MAX_ALGEBRA_DIMENSION} dimensions."
    )


def _series(constants: np.ndarray, *, derived: bool) -> tuple[int, ...]:
    """Return the dimensions from [g, g] on, of the derived or the lower central series."""
    copies, size = constants.shape[:2]
    whole = term = np.tile(np.eye(size), (copies, 1, 1))
    found: list[int] = []
    while True:
        other, before = term if derived else whole, term.shape[1]
        brackets = np.einsum("cai,cbj,cijk->cabk", other, term, constants, optimize=True)
        rows = brackets.reshape(copies, other.shape[1] * before, size)
        # Each bracket stands twice among the rows.
        term = row_space(rows, "which of the algebra's elements commute", np.sqrt(2))
        if found and term.shape[1] >= before:
            return tuple(found)
        found.append(term.shape[1])
        if not found[-1]:
            return tuple(found)


def _killing_signs(constants: np.ndarray) -> tuple[int, int]:
    """Return how many eigenvalues of the Killing form are positive, and how many negative."""
    form = np.einsum("cikl,cjlk->cij", constants, constants, optimize=True)
    kept = row_space(form, "the signs of the algebra's Killing form")[0]
    values = np.linalg.eigvalsh(kept @ form[0] @ kept.T)
    return int((values > 0).sum()), int((values < 0).sum())


def word_logarithms(
    copies: np.ndarray, ids: tuple[Word, ...], random: np.random.Generator
) -> np.ndarray:
    """Return the principal logarithms of (copies, words, d, d), or say why they mean nothing."""
    _check_reversible(copies, ids)
    if _is_finite(copies, random):
        raise NoAlgebraError(
            "Every word and product tried has a finite order, so the words seem to form a finite "
            "group. That has no Lie algebra: try discover_automaton."
        )
    values = np.linalg.eigvals(copies)
    angles, stretches = np.abs(np.angle(values)).max(-1), np.abs(np.log(np.abs(values))).max(-1)
    far = angles[0] + CLEAR * noise_of(angles) >= np.pi / 2
    if far.any():
        raise NoAlgebraError(
            f"Word {ids[far.argmax()]} is far from the identity: it turns by "
            f"{np.degrees(angles[0, far.argmax()]):.0f} degrees. So it has several logarithms, and "
            "they need not generate the same algebra."
        )
    if stretches.max() > np.log(_MAX_STRETCH):
        raise NoAlgebraError(
            f"Word {ids[stretches.max(0).argmax()]} is far from the identity: it changes a length "
            f"more than {_MAX_STRETCH:.0f}-fold."
        )
    return logarithm(copies)


def logarithm(matrices: np.ndarray) -> np.ndarray:
    """Return log(I + X) as the integral of X (I + tX)⁻¹ over 0 < t < 1.

    It is exact to rounding for the eigenvalues allowed here. scipy's ``logm`` is not used because
    it draws from NumPy's global random state.
    """
    identity = np.eye(matrices.shape[-1])
    step, total = matrices - identity, np.zeros_like(matrices)
    for node, weight in zip(*np.polynomial.legendre.leggauss(_NODES), strict=True):
        total += weight / 2 * np.linalg.solve(identity + (node + 1) / 2 * step, step)
    return total


def has_inverses(copies: np.ndarray) -> bool:
    """Say whether each word is undone by some word, to within the noise."""
    identity = np.eye(copies.shape[-1])
    for word in range(copies.shape[1]):
        partner = np.linalg.norm(copies[0] @ copies[0, word] - identity, axis=(1, 2)).argmin()
        if not _is_identity(copies[:, partner] @ copies[:, word]):
            return False
    return True


def _check_reversible(copies: np.ndarray, ids: tuple[Word, ...]) -> None:
    least = np.linalg.svd(copies, compute_uv=False)[..., -1]
    erasing = least[0] <= CLEAR * noise_of(least)
    if erasing.any():
        raise NoAlgebraError(
            f"To within the noise, word {ids[erasing.argmax()]} erases part of the state. No "
            "sequence of words undoes that, so the words form a semigroup and not a group."
        )
    volumes = np.linalg.slogdet(copies)[1]
    slack = noise_of(volumes)
    for sign, verb in ((-1, "decays"), (1, "grows")):
        change = sign * volumes[0]
        if (change > 2 * slack).any() and (change > -slack).all():
            raise NoAlgebraError(
                f"The state only {verb}: no sequence of words undoes word {ids[change.argmax()]}. "
                "So the words form a semigroup and not a group."
            )


def _is_finite(copies: np.ndarray, random: np.random.Generator) -> bool:
    """Say whether the words and some products all have a finite order, and some word moves."""
    words = list(copies.swapaxes(0, 1))
    if all(map(_is_identity, words)):
        return False
    # Among n powers, about n² times the noise return by chance. So noise limits the orders tried.
    most = int(np.clip(np.sqrt(0.05 / noise_of(copies).max()), *_ORDERS))
    chosen = (random.integers(len(words), size=2 + one % 3) for one in range(_PRODUCTS))
    products = [reduce(np.matmul, (words[one] for one in each)) for each in chosen]
    return all(_has_order(one, most) for one in (*words, *products))


def _has_order(copies: np.ndarray, max_order: int) -> bool:
    power = copies
    for _ in range(max_order):
        if _is_identity(power):
            return True
        if np.abs(power).max() > 1e6 * np.abs(copies).max():
            break
        power = power @ copies
    return False


def _is_identity(copies: np.ndarray) -> bool:
    distance = np.linalg.norm(copies[0] - np.eye(copies.shape[-1]))
    return bool(distance <= min(2 * np.linalg.norm(noise_of(copies)), 1))
