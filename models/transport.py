"""Networks that solve Dⁿh = 0, proposed in §5.2 of Cantrell (2018), and their connections R_w."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from liegroup import so

from .checkpoints import storable
from .errors import ModelError, check_int, one_of
from .layers import PackedBatch, RecurrentLayer, check_like, widen, widen_state, without_autocast

# At order 8, a thousand steps that forget nothing give 10¹⁷, whose square float32 only just holds.
MAX_ORDER = 8
# Every token costs an N × N matrix and its exponential.
MAX_ROTATION_SIZE = 256
Weights = Mapping[str, Tensor]


@storable
class TransportRNN(RecurrentLayer):
    """A recurrent network whose state solves Dⁿh = 0, where (Du)_t = u_{t+1} − R_{w_t} u_t.

    >>> rnn = TransportRNN(8, 16, order=3, batch_first=True)
    >>> output, state = rnn(torch.ones(2, 5, 8))
    >>> output.shape, state.shape
    (torch.Size([2, 5, 16]), torch.Size([3, 2, 16]))

    This is Eq. 5.8 of Cantrell (2018). The state's rows are u_j = Dʲh. Each word sets
    u_j ← R_w u_j + u_{j+1}, all at once from the old values, and the last row to R_w of itself.
    The output is h = u_0, which above order 1 can grow like tⁿ⁻¹.

    It is called like nn.GRU, on batched, unbatched or packed input. It has one layer and one
    direction. :doc:`/how-to/models` says how it starts, and how it fares in the axiom tests.

    Parameters
    ----------
    order
        n, from 1 to 8. Each order adds one row of state, and only its start to the weights.
    connection
        ``"gru"`` makes R_w a GRU's step; order 1 is then nn.GRU, and they load each other's state
        dicts. ``"linear"`` makes it the rotation exp(Σ (W w)_μ Γ_μ) in SO(hidden_size),
        where the Γ are the generators of its algebra.
    """

    _settings = ("order", "connection", "batch_first")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        *,
        order: int = 1,
        connection: str = "gru",
        batch_first: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, batch_first)
        self.order = check_int("order", order, max=MAX_ORDER)
        self.connection = one_of("connection", connection, ("gru", "linear"))
        if connection == "linear" and not 2 <= self.hidden_size <= MAX_ROTATION_SIZE:
            raise ModelError(
                f"a linear connection needs a hidden_size from 2 to {MAX_ROTATION_SIZE}; "
                f"got {hidden_size}"
            )
        size, gates = self.hidden_size, 3 * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {"weight_ih_l0": (so.dimension(size), self.input_size)}
        if connection == "gru":  # The weights have nn.GRU's names, shapes and order of gates.
            shapes = {"weight_ih_l0": (gates, self.input_size), "weight_hh_l0": (gates, size)}
            shapes |= {"bias_ih_l0": (gates,), "bias_hh_l0": (gates,)}
        self._names = tuple(shapes)
        # A GRU's biases move it off the zero state, so h can start there.
        if learned := self.order - (connection == "gru"):
            shapes["start"] = (learned, size)
        for name, shape in shapes.items():
            weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
            self.register_parameter(name, weight)
        self.reset_parameters()

    @property
    def initial_state(self) -> Tensor:
        """The (order, hidden_size) start if no ``hx`` is given: learned, but a GRU's h is zero."""
        start = getattr(self, "start", None)
        if start is None:
            return getattr(self, self._names[0]).new_zeros(1, self.hidden_size)
        return functional.pad(start, (0, 0, self.order - len(start), 0))

    @property
    def description(self) -> str:
        """What a probe's report calls the network."""
        return f"order-{self.order} transport, {self.connection} connection"

    def reset_parameters(self) -> None:
        """Draw fresh weights as nn.GRU does, and a fresh start."""
        bound = self.hidden_size**-0.5
        for weight in self.parameters():
            nn.init.uniform_(weight, -bound, bound)

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        """Return ``output, state`` as nn.GRU does, the state being (order, batch, hidden_size)."""
        layout = PackedBatch(input, self.input_size, self.batch_first)
        return _outputs(layout, *self._run(layout, hx, layout.tokens))

    def read(
        self, embedding: nn.Embedding, ids: Tensor | PackedSequence, hx: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        """Return what ``self(embedding(ids), hx)`` does, working out each distinct word once.

        Under a linear connection most of the time goes on the words' exponentials.
        """
        if embedding.embedding_dim != self.input_size:
            raise ModelError(
                f"the embedding must be of input_size {self.input_size}; "
                f"got {embedding.embedding_dim}"
            )
        column = (
            PackedSequence(ids.data[:, None], *ids[1:])
            if isinstance(ids, PackedSequence)
            else ids[..., None]
        )
        layout = PackedBatch(column, 1, self.batch_first)
        distinct, places = layout.tokens[:, 0].unique(return_inverse=True)
        return _outputs(layout, *self._run(layout, hx, embedding(distinct), places))

    def derivatives(self, input: Tensor | PackedSequence, hx: Tensor | None = None) -> Any:
        """Return h, Dh, … after each word: ``forward``'s output, ending in (order, hidden_size)."""
        layout = PackedBatch(input, self.input_size, self.batch_first)
        return layout.restore(self._run(layout, hx, layout.tokens)[0])

    def as_cell(self) -> nn.Module:
        """Return one step as ``cell(x, h)`` on flat states, sharing the weights.

        ``liegroup`` probes the network through this. Order 1 of a GRU gives an nn.GRUCell.
        """
        if (self.order, self.connection) != (1, "gru"):
            return TransportCell(self)
        cell = nn.GRUCell(self.input_size, self.hidden_size, device="meta")
        for name in self._names:
            setattr(cell, name.removesuffix("_l0"), getattr(self, name))
        return cell

    def _weights(self) -> Weights:
        return {name: widen(getattr(self, name)) for name in self._names}

    def _prepare(self, weights: Weights, words: Tensor) -> Tensor:
        """Return what a step needs of each word: its share of the gates, or its rotation."""
        driven = functional.linear(words, weights["weight_ih_l0"], weights.get("bias_ih_l0"))
        if self.connection == "gru":
            return driven
        broken = ~driven.isfinite().all(-1, keepdim=True)  # These give NaN, as in any other layer.
        rotations = so.exp(so.to_skew(driven.masked_fill(broken, 0)))
        return rotations.masked_fill(broken[..., None], torch.nan)

    def _step(self, weights: Weights, prepared: Tensor, state: Tensor) -> Tensor:
        """Move (batch, order, hidden) states by R_w, and add to each row the one after it."""
        gated = self.connection == "gru"
        moved = _gru_step(weights, prepared, state) if gated else state @ prepared.mT
        return moved if self.order == 1 else moved + functional.pad(state[:, 1:], (0, 0, 0, 1))

    def _run(
        self, layout: PackedBatch, hx: Tensor | None, words: Tensor, places: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the (tokens, order, hidden) states, and each sentence's last one.

        The tokens are the ``words``, or those of them that ``places`` picks.
        """
        weights, start = self._weights(), self.initial_state
        check_like(start, words, "input")
        if hx is None:
            state = widen(start).expand(layout.batch_sizes[0], -1, -1)
        else:
            hx = layout.checked_state(hx, self.order, self.hidden_size, "an order")
            state = widen_state(start, hx).transpose(0, 1)
        every, finished = [], []
        # In half precision a product of rotations soon leaves the group, and sums overflow.
        with without_autocast(words.device):
            tokens = self._prepare(weights, words.to(state.dtype))
            if places is not None:
                tokens = tokens.index_select(0, places)
            for prepared in tokens.split(layout.batch_sizes):
                if len(prepared) < len(state):
                    state, ended = state.split([len(prepared), len(state) - len(prepared)])
                    finished.append(ended)
                state = self._step(weights, prepared, state)
                every.append(state)
        last = torch.cat([state, *finished[::-1]]).transpose(0, 1).contiguous()
        return torch.cat(every).to(start.dtype), last


class TransportCell(nn.Module):
    """One step of a :class:`TransportRNN`, on states whose rows are laid end to end."""

    def __init__(self, rnn: TransportRNN) -> None:
        super().__init__()
        self.rnn = rnn
        self.input_size, self.state_size = rnn.input_size, rnn.order * rnn.hidden_size

    def forward(self, words: Tensor, states: Tensor) -> Tensor:
        rnn, weights = self.rnn, self.rnn._weights()
        rows = widen(states).unflatten(-1, (rnn.order, rnn.hidden_size))
        with without_autocast(words.device):
            prepared = rnn._prepare(weights, widen(words))
            return rnn._step(weights, prepared, rows).flatten(1)


def _outputs(layout: PackedBatch, every: Tensor, last: Tensor) -> tuple[Any, Tensor]:
    return layout.restore(every[:, 0].contiguous()), layout.restore_state(last)


def _gru_step(weights: Weights, driven: Tensor, states: Tensor) -> Tensor:
    size = states.shape[-1]
    gates_x, candidate_x = driven[:, None].split([2 * size, size], -1)
    own = functional.linear(states, weights["weight_hh_l0"], weights["bias_hh_l0"])
    gates_h, candidate_h = own.split([2 * size, size], -1)
    reset, update = (gates_x + gates_h).sigmoid().chunk(2, -1)
    return torch.lerp(torch.addcmul(candidate_x, reset, candidate_h).tanh(), states, update)
