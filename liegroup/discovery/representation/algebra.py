"""The Lie algebra that some matrices generate, its invariants, and its name."""

from dataclasses import dataclass

import numpy as np

from .noise import NoAlgebraError, row_space

MOST_ALGEBRA_DIMENSION = 28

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
    while (size := span.shape[1]) <= MOST_ALGEBRA_DIMENSION:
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
        f"The logarithms' brackets do not close within {MOST_ALGEBRA_DIMENSION} dimensions."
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
