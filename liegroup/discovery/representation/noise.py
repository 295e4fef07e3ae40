"""Telling zero from not zero, on arrays whose first axis runs over copies.

Copy 0 is the estimate. The others started from matrices with noise added, and went through the
same arithmetic. So their distance from copy 0 is the noise of whatever has been computed.
"""

import numpy as np

ZERO = 1.0
"""A value is zero if it is within this many times its noise."""
CLEAR = 3.0
"""It is not zero if it is this many times its noise. Between the two nothing is decided."""
MOST_NOISE = 0.15
"""Noise above this share of a value's natural size could hide it, so nothing is called zero."""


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
            if values[rank] > ZERO * noise or noise > MOST_NOISE * size:
                raise NoAlgebraError(f"The noise in the matrices hides {what}.")
            break
        rank = clear
    return (left[:, :rank] / values[:rank]).T @ copies


def _spectral_norm(matrices: np.ndarray) -> float:
    """Return the root mean square of the matrices' largest singular values."""
    wide = matrices if matrices.shape[1] <= matrices.shape[2] else matrices.mT
    return float(np.sqrt(np.linalg.eigvalsh(wide @ wide.mT)[:, -1].mean()))
