"""The words' logarithms, where the words are continuous motions near the identity."""

from functools import reduce

import numpy as np

from .noise import CLEAR, NoAlgebraError, noise_of

_MOST_STRETCH = 20.0
_NODES = 48
_PRODUCTS = 40
_ORDERS = 12, 360


def word_logarithms(copies: np.ndarray, ids: np.ndarray, random: np.random.Generator) -> np.ndarray:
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
    if stretches.max() > np.log(_MOST_STRETCH):
        raise NoAlgebraError(
            f"Word {ids[stretches.max(0).argmax()]} is far from the identity: it changes a length "
            f"more than {_MOST_STRETCH:.0f}-fold."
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


def _check_reversible(copies: np.ndarray, ids: np.ndarray) -> None:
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


def _has_order(copies: np.ndarray, most: int) -> bool:
    power = copies
    for _ in range(most):
        if _is_identity(power):
            return True
        if np.abs(power).max() > 1e6 * np.abs(copies).max():
            break
        power = power @ copies
    return False


def _is_identity(copies: np.ndarray) -> bool:
    distance = np.linalg.norm(copies[0] - np.eye(copies.shape[-1]))
    return bool(distance <= min(2 * np.linalg.norm(noise_of(copies)), 1))
