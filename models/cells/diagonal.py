"""Cells whose transition is a diagonal matrix, so that any two words' transitions commute."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..checkpoints import storable
from ..errors import check_int
from ..layers import LinearStack, runs_eagerly, widen


@storable
class MinGRU(LinearStack):
    """A GRU whose gate and candidate see only the input (Feng et al. 2024).

    >>> output, state = MinGRU(8, 16, eigenvalues=(-1, 1), batch_first=True)(torch.ones(2, 5, 8))
    >>> output.shape, state.shape
    (torch.Size([2, 5, 16]), torch.Size([1, 2, 16]))

    With z = σ(W_z x), a step is h ← (1 − z) h + z W_h x, and the output is h.
    ``eigenvalues=(-1, 1)`` puts 1 − 2z in the place of 1 − z (Grazzi et al. 2025).

    The state has ``hidden_size`` numbers. Like :class:`DeltaNet`, this is the bare layer. The
    notes there cover resets, precision and the parallel scan.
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
    is the bare layer. The notes there cover resets, precision and the parallel scan.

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

    def forward(
        self, inputs: Tensor, state: Tensor, resets: Tensor | None, parallel: bool | None
    ) -> tuple[Tensor, Tensor]:
        gate = widen(self.gate(inputs)).sigmoid()
        factors = gate.new_ones(()).add(gate, alpha=-self.span)
        states, last = _scan(factors, gate * self.candidate(inputs), state, resets, parallel)
        return states.to(self.gate.bias.dtype), last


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

    def forward(
        self, inputs: Tensor, state: Tensor, resets: Tensor | None, parallel: bool | None
    ) -> tuple[Tensor, Tensor]:
        signal, step = widen(self.signal(inputs)), softplus(widen(self.step(inputs)))
        kept = (step[:, :, None] * -widen(self.log_rate).exp()).exp()
        states, last = _scan(
            kept if self.span == 1 else 2 * kept - 1,
            self.write(inputs)[..., None] * (step * signal)[:, :, None],
            state.unflatten(1, self.log_rate.shape),
            resets,
            parallel,
        )
        outputs = (self.read(inputs)[..., None] * states).sum(2) + self.skip * signal
        return outputs.to(self.skip.dtype), last.flatten(1)


def _scan(
    factors: Tensor, terms: Tensor, state: Tensor, resets: Tensor | None, parallel: bool | None
) -> tuple[Tensor, Tensor]:
    """Return h after each step of h ← factor h + term, and the last. A reset first zeroes h."""
    if resets is not None:
        resets = resets.view(resets.shape + (1,) * (terms.dim() - 2))
    if parallel is None:  # The scan saves calls. Wide steps keep a CPU busy as they are.
        time = len(terms)
        parallel = time >= 48 and state.numel() <= 4096 if terms.is_cpu else time >= 16
    return (_TreeScan.apply if parallel else _loop)(factors, terms, state, resets)


def _loop(
    factors: Tensor, terms: Tensor, state: Tensor, resets: Tensor | None
) -> tuple[Tensor, Tensor]:
    states = []
    for time, (factor, term) in enumerate(zip(factors.unbind(), terms.unbind(), strict=True)):
        if resets is not None:
            state = state.masked_fill(resets[time], 0)
        states.append(state := factor * state + term)
    return torch.stack(states), state


class _TreeScan(torch.autograd.Function):
    """The same states, written over the terms. Their gradient is the same scan, run backwards."""

    @staticmethod
    def forward(
        ctx: Any, factors: Tensor, terms: Tensor, state: Tensor, resets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        _add_product(terms[0], factors[0], state, _at(resets, 0))
        _sweep(terms, factors[1:], _at(resets, slice(1, None)), backwards=False)
        ctx.mark_dirty(terms)
        ctx.save_for_backward(factors, terms, state, resets)
        return terms, terms[-1].clone()

    @staticmethod
    def backward(ctx: Any, given: Tensor, of_last: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        factors, states, state, resets = ctx.saved_tensors
        grads = torch.cat([given[:-1], given[-1:] + of_last])
        if torch.is_grad_enabled() or not runs_eagerly():
            # Step t gets its gradient through step t + 1, and the last step through none.
            zero = torch.zeros_like(state)
            links, cuts = torch.cat([zero[None], factors[1:].flip(0)]), None
            if resets is not None:
                cuts = resets.flip(0).roll(1, 0)
                links = links.masked_fill(cuts, 0)  # It may be NaN, and so may its gradient.
            grads = _loop(links, grads.flip(0), zero, cuts)[0].flip(0)
        else:
            _sweep(grads, factors[1:], _at(resets, slice(1, None)), backwards=True)
        before, first = torch.cat([state[None], states[:-1]]), grads[0] * factors[0]
        if resets is not None:
            before, first = before.masked_fill(resets, 0), first.masked_fill(resets[0], 0)
        return grads * before, grads, first, None


def _sweep(values: Tensor, links: Tensor, cuts: Tensor | None, *, backwards: bool) -> None:
    """Add links[t] × values[t] to values[t + 1] for each t in turn, or the transpose of that.

    Two steps in a row make one step. So the odd places are a scan of half the length, and each even
    place is one step further (Blelloch). Nothing is divided, so a link may be zero or negative.
    """
    if len(values) == 1:
        return
    into, out_of, onward = slice(0, None, 2), slice(1, None, 2), slice(2, None, 2)

    def cross(steps: slice) -> None:
        source, target = values[:-1][steps], values[1:][steps]
        source, target = (target, source) if backwards else (source, target)
        _add_product(target, links[steps], source, _at(cuts, steps))

    cross(out_of if backwards else into)
    both = None if cuts is None else cuts[1:-1:2] | cuts[onward]
    _sweep(values[1::2], links[1:-1:2] * links[onward], both, backwards=backwards)
    cross(into if backwards else out_of)


def _add_product(total: Tensor, factor: Tensor, values: Tensor, cuts: Tensor | None) -> None:
    if cuts is None:
        total.addcmul_(factor, values)
    else:  # A factor of 0 would let NaN through.
        total.add_((factor * values).masked_fill_(cuts, 0))


def _at(mask: Tensor | None, index: Any) -> Tensor | None:
    return None if mask is None else mask[index]
