"""The precision that a model works in, which can be lower than that of its weights."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


def epsilon_of(model: nn.Module) -> float:
    """Return the spacing of the coarsest floats among the weights."""
    types = {weight.dtype for weight in model.parameters() if weight.is_floating_point()}
    return max(torch.finfo(dtype).eps for dtype in types or {torch.float32})


class Narrowing(TorchFunctionMode):
    """Watches for operations whose result is in coarser floats than their input and the weights.

    ``epsilon`` is the coarsest spacing seen. With ``dither``, each such result is moved to a
    neighbouring float at random, which shows how far this rounding carries into the outputs.
    """

    def __init__(self, epsilon: float, *, dither: bool = False) -> None:
        super().__init__()
        self.epsilon = self._of_weights = epsilon
        self._random = torch.Generator().manual_seed(0) if dither else None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        spacing = _spacing(result)
        if spacing <= self._of_weights or not (args and 0 < _spacing(args[0]) < spacing):
            return result
        self.epsilon = max(self.epsilon, spacing)
        if self._random is None:
            return result
        up = torch.rand(result.shape, generator=self._random).to(result.device) < 0.5
        moved = result.nextafter(torch.where(up, math.inf, -math.inf).to(result))
        return moved.where(result.isfinite() & moved.isfinite(), result)


def _spacing(value: Any) -> float:
    is_float = isinstance(value, Tensor) and value.is_floating_point()
    return torch.finfo(value.dtype).eps if is_float else 0.0
