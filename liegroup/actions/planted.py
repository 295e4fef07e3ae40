"""Cells whose algebra is known, for checking that the probe says both yes and no."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import so
from .action import Action, CallableAction


def rotations(size: int, generators: Sequence[int] | None = None) -> Action:
    """Return h ↦ exp(Σ x_μ Γ_μ) h, where the Γ_μ are the standard basis of so(size).

    With all size (size − 1) / 2 generators the words form the group SO(size). ``generators``
    picks some of them by index, and a set that is no subalgebra is not closed.

    >>> quarter_turn = torch.tensor([torch.pi / 2])
    >>> rotations(2)(quarter_turn, torch.tensor([1.0, 0.0])).round().abs()
    tensor([0., 1.])
    """
    basis = so.basis(size)[slice(None) if generators is None else list(generators)]

    def turn(words: Tensor, states: Tensor) -> Tensor:
        skew = torch.tensordot(words, basis.to(words), 1)
        # so.exp would refuse a trial word that is not finite; the solver needs NaN, to back off.
        return (torch.linalg.matrix_exp(skew) @ states[..., None])[..., 0]

    whole = len(basis) == so.dimension(size)
    action = CallableAction(turn, f"SO({size})" if whole else f"part of SO({size})")
    action.input_size, action.state_size = len(basis), size
    return action


def affine(size: int) -> Action:
    """Return h ↦ a ⊙ h + b for the word (a, b): a monoid, in which a zero in a erases a unit.

    >>> affine(2)(torch.tensor([0.0, 1.0, 5.0, 0.0]), torch.tensor([2.0, 3.0]))
    tensor([5., 3.])
    """

    def move(words: Tensor, states: Tensor) -> Tensor:
        scale, shift = words.chunk(2, -1)
        return scale * states + shift

    action = CallableAction(move, "affine maps")
    action.input_size, action.state_size = 2 * size, size
    return action
