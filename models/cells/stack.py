"""What the linear cells share: a stack of layers with nn.GRU's calling convention."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from .._checks import whole
from .._limits import checked_depth
from ..adaptive.layout import Layout
from ..errors import ModelError

_RANGES = ((0, 1), (-1, 1))


class LinearStack(nn.Module):
    """Layers of the form h ← A(x) h + b(x), each reading the outputs of the one below.

    A layer maps (time, batch, features) inputs and a (batch, state_size) state to its outputs and
    its last state. ``span`` is the length of the range in which A's eigenvalues lie.
    """

    own_arguments: tuple[str, ...] = ()

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        eigenvalues: Sequence[int],
        batch_first: bool,
    ) -> None:
        super().__init__()
        self.input_size = whole("input_size", input_size)
        self.hidden_size = self.output_size = whole("hidden_size", hidden_size)
        self.num_layers = checked_depth(num_layers, "num_layers")
        if not isinstance(eigenvalues, Sequence) or tuple(eigenvalues) not in _RANGES:
            raise ModelError(f"eigenvalues must be (0, 1) or (-1, 1); got {eigenvalues!r}")
        self.eigenvalues = (int(eigenvalues[0]), 1)
        self.span = 1 - self.eigenvalues[0]
        self.batch_first = bool(batch_first)

    def _stack(self, layer: Callable[[int], nn.Module], state_size: int) -> None:
        """Build the layers, each from the size of its input."""
        sizes = [self.input_size] + [self.hidden_size] * (self.num_layers - 1)
        self.layers, self.state_size = nn.ModuleList(map(layer, sizes)), state_size

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        shared = ("input_size", "hidden_size", "num_layers", "eigenvalues", "batch_first")
        return {name: getattr(self, name) for name in (*shared, *self.own_arguments)}

    def extra_repr(self) -> str:
        """Give the settings that ``print(module)`` shows."""
        return ", ".join(f"{name}={value!r}" for name, value in self.config.items())

    def flatten_parameters(self) -> None:
        """Do nothing; code written for nn.GRU calls this."""

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        """Return ``output, state`` as nn.GRU does. The state is (num_layers, batch, state_size)."""
        layout = Layout(input, self.input_size, self.batch_first)
        # Between the ends of two sentences, a packed batch is an ordinary one.
        runs = [(len(list(steps)), batch) for batch, steps in groupby(layout.batch_sizes)]
        blocks = layout.tokens.split([steps * batch for steps, batch in runs])
        blocks = [block.unflatten(0, run) for block, run in zip(blocks, runs, strict=True)]
        last = []
        for layer, state in zip(self.layers, self._first_state(layout, hx), strict=True):
            for place, (_, batch) in enumerate(runs):
                blocks[place], moved = layer(blocks[place], state[:batch])
                state = torch.cat([moved, state[batch:]])
            last.append(state)
        outputs = torch.cat([block.flatten(0, 1) for block in blocks])
        return layout.restore(outputs), layout.restore_state(torch.stack(last))

    def _first_state(self, layout: Layout, hx: Tensor | None) -> Tensor:
        batch = layout.batch_sizes[0]
        if hx is None:
            # Under autocast the state keeps the weights' precision, as rounding errors add up.
            return next(self.parameters()).new_zeros(self.num_layers, batch, self.state_size)
        shape = (self.num_layers, *(() if layout.unbatched else (batch,)), self.state_size)
        found = tuple(hx.shape) if isinstance(hx, Tensor) else f"a {type(hx).__name__}"
        if found != shape:
            raise ModelError(f"hx must be a tensor of shape {shape}, a row a layer; got {found}")
        return layout.sort_state(hx)
