"""A cell whose transition is a product of generalised reflections, which need not commute."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..checkpoints import storable
from ..errors import check_int
from ..layers import LinearStack


@storable
class DeltaNet(LinearStack):
    """Linear attention with the delta rule (Yang et al. 2024), taken several times for each word.

    >>> layer = DeltaNet(8, 16, reflections=2, eigenvalues=(-1, 1), batch_first=True)
    >>> output, state = layer(torch.ones(2, 5, 8))
    >>> output.shape, state.shape
    (torch.Size([2, 5, 16]), torch.Size([1, 2, 128]))

    Each head's state is a square matrix S. The input gives unit keys k, values v, strengths
    β = σ(·) and a unit query q. Each key in turn sets S ← (1 − β k kᵀ) S + β k vᵀ. The output is a
    linear map of the heads' Sᵀq. ``eigenvalues=(-1, 1)`` doubles β, so that a factor can be a true
    reflection (Grazzi et al. 2025).

    Parameters
    ----------
    reflections
        The keys for each word. More than one gives DeltaProduct (Siems et al. 2025).
        ``eigenvalues`` bounds each factor; a product of two reflections is a rotation.
    head_size
        The side of S. There are ``hidden_size / head_size`` heads, rounded up.

    Notes
    -----
    ``state_size`` is the number of heads times ``head_size`` squared. Keys and queries are scaled
    to length 1, with no activation before that. A product of reflections can have complex
    eigenvalues.

    The rest holds for :class:`MinGRU` and :class:`SelectiveSSM` too. Each layer's outputs go
    straight to the next layer. Words are read one at a time, with no parallel scan or fused
    kernel. That suits a CPU and short sequences, and ``torch.export`` can trace it. The input may
    be packed or unbatched. There is no ``bidirectional``, ``dropout`` or ``bias`` argument.
    """

    _settings = (*LinearStack._settings, "reflections", "head_size")

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        reflections: int = 1,
        head_size: int = 8,
        eigenvalues: Sequence[int] = (0, 1),
        batch_first: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, eigenvalues, batch_first)
        self.reflections = check_int("reflections", reflections)
        self.head_size = check_int("head_size", head_size)
        self.heads = -(-self.hidden_size // self.head_size)
        self._stack(
            lambda size: _DeltaLayer(size, self, device=device, dtype=dtype),
            self.heads * self.head_size**2,
        )


class _DeltaLayer(nn.Module):
    def __init__(self, size: int, stack: DeltaNet, **place: Any) -> None:
        super().__init__()
        self.span, self.heads, self.side = stack.span, stack.heads, stack.head_size
        self.reflections, width = stack.reflections, stack.heads * stack.head_size
        self.query = nn.Linear(size, width, **place)
        self.key = nn.Linear(size, self.reflections * width, **place)
        self.value = nn.Linear(size, self.reflections * width, **place)
        self.strength = nn.Linear(size, self.reflections * self.heads, **place)
        self.output = nn.Linear(width, stack.hidden_size, **place)

    def forward(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        (time, batch), heads, side = inputs.shape[:2], self.heads, self.side

        def project(linear: nn.Linear, size: int) -> Tensor:
            """Give (steps, size, heads × batch). With that axis last, small heads vectorise."""
            steps = time * linear.out_features // (size * heads)
            values = linear(inputs).to(state.dtype).transpose(1, 2).contiguous()
            return values.view(steps, size, heads * batch)

        queries = _unit(project(self.query, side))[:, :, None].unbind()
        keys = _unit(project(self.key, side))[:, :, None]
        writes = keys * (self.span * project(self.strength, 1).sigmoid())[:, None]
        steps = zip(keys.unbind(), writes.unbind(), project(self.value, side).unbind(), strict=True)
        matrix = state.T.reshape(side, side, heads * batch).contiguous()
        answers: list[Tensor] = []
        for step, (key, write, value) in enumerate(steps, 1):
            matrix = matrix + write * (value - (key * matrix).sum(0))
            if step % self.reflections == 0:
                answers.append((queries[len(answers)] * matrix).sum(0))
        joined = torch.stack(answers).view(time, side * heads, batch).transpose(1, 2)
        return self.output(joined), matrix.view(side * side * heads, batch).T


def _unit(vectors: Tensor) -> Tensor:
    """Scale to length 1 along axis 1. A zero vector stays zero."""
    tiny = torch.finfo(vectors.dtype).tiny ** 0.5
    return vectors * ((vectors * vectors).sum(1, keepdim=True) + tiny).rsqrt()
