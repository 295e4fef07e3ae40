"""Cells whose transition is a diagonal matrix, so that any two words' transitions commute."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..checkpoints import storable
from ..errors import check_int
from ..layers import LinearStack


@storable
class MinGRU(LinearStack):
    """A GRU whose gate and candidate see only the input (Feng et al. 2024).

    >>> output, state = MinGRU(8, 16, eigenvalues=(-1, 1), batch_first=True)(torch.ones(2, 5, 8))
    >>> output.shape, state.shape
    (torch.Size([2, 5, 16]), torch.Size([1, 2, 16]))

    With z = σ(W_z x), a step is h ← (1 − z) h + z W_h x, and the output is h.
    ``eigenvalues=(-1, 1)`` puts 1 − 2z in the place of 1 − z (Grazzi et al. 2025).

    The state has ``hidden_size`` numbers. Like :class:`DeltaNet`, this is the bare layer, and it
    reads one word at a time.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        eigenvalues: Sequence[int] = (0, 1),
        batch_first: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, eigenvalues, batch_first)
        width = self.hidden_size
        self._stack(
            lambda size: _MinGRULayer(size, width, self.span, device=device, dtype=dtype), width
        )


@storable
class SelectiveSSM(LinearStack):
    """The selective state-space layer inside Mamba (Gu and Dao 2023).

    >>> output, state = SelectiveSSM(8, 16, modes=4, batch_first=True)(torch.ones(2, 5, 8))
    >>> output.shape, state.shape
    (torch.Size([2, 5, 16]), torch.Size([1, 2, 64]))

    The signal u, the vectors B and C, and the step Δ (through a softplus) are affine in the input.
    A step is h ← exp(ΔA) h + Δ B u with A < 0, and the output is C·h + D u.
    ``eigenvalues=(-1, 1)`` puts 2 exp(ΔA) − 1 in the place of exp(ΔA) (Grazzi et al. 2025).

    The steps Δ start between 0.001 and 1, where Mamba's stop at 0.1. Like :class:`DeltaNet`, this
    is the bare layer, and it reads one word at a time.

    Parameters
    ----------
    modes
        The numbers of state for each of the ``hidden_size`` channels: the paper's N.
    """

    _settings = (*LinearStack._settings, "modes")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        modes: int = 4,
        eigenvalues: Sequence[int] = (0, 1),
        batch_first: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, eigenvalues, batch_first)
        self.modes, width = check_int("modes", modes), self.hidden_size
        self._stack(
            lambda size: _SSMLayer(size, width, self.modes, self.span, device=device, dtype=dtype),
            self.modes * width,
        )


class _MinGRULayer(nn.Module):
    def __init__(self, size: int, width: int, span: int, **place: Any) -> None:
        super().__init__()
        self.span = span
        self.gate = nn.Linear(size, width, **place)
        self.candidate = nn.Linear(size, width, **place)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        gate = self.gate(inputs).to(state.dtype).sigmoid()
        states = _scan(1 - self.span * gate, gate * self.candidate(inputs), state)
        return states, states[-1]


class _SSMLayer(nn.Module):
    def __init__(self, size: int, width: int, modes: int, span: int, **place: Any) -> None:
        super().__init__()
        self.span = span
        self.signal = nn.Linear(size, width, **place)
        self.step = nn.Linear(size, width, **place)
        self.write = nn.Linear(size, modes, **place)
        self.read = nn.Linear(size, modes, **place)
        # Mamba's start: A = −1, −2, …, D = 1, and steps from 0.001 up, evenly on a log scale.
        # The steps reach 1, not 0.1, so that some eigenvalues start below zero where they may.
        rates = torch.ones(modes, width, **place).cumsum(0)
        self.log_rate = nn.Parameter(rates.log())
        self.skip = nn.Parameter(torch.ones(width, **place))
        with torch.no_grad():
            self.step.bias.uniform_(math.log(0.001), 0).exp_().expm1_().log_()

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        signal, step = self.signal(inputs), softplus(self.step(inputs).to(state.dtype))
        kept = (step[:, :, None] * -self.log_rate.exp()).exp()
        states = _scan(
            kept if self.span == 1 else 2 * kept - 1,
            self.write(inputs)[..., None] * (step * signal)[:, :, None],
            state.unflatten(1, self.log_rate.shape),
        )
        outputs = (self.read(inputs)[..., None] * states).sum(2) + self.skip * signal
        return outputs, states[-1].flatten(1)


def _scan(factors: Tensor, terms: Tensor, state: Tensor) -> Tensor:
    """Return h after each step of h ← factor h + term. On a CPU this beats a parallel scan."""
    states = []
    for factor, term in zip(factors.unbind(), terms.unbind(), strict=True):
        states.append(state := factor * state + term)
    return torch.stack(states)
