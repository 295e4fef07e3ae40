"""The precision that a model works in, which can be lower than that of its weights."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, backends
from torch.overrides import TorchFunctionMode

FLOAT32_EPSILON = torch.finfo(torch.float32).eps
_MASK = 1e8  # Outputs beyond this stand for -inf, and set no scale.


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turn off cuDNN, and products in TF32 or bfloat16. Every flag is put back afterwards.

    cuDNN's RNNs round to TF32 by default, and refuse a backward pass in evaluation mode. Its TF32
    flags are not touched: torch raises in ``cudnn.flags()`` once the newer one is set, and setting
    the older one overwrites the newer.
    """
    with ExitStack() as undo:
        undo.callback(setattr, backends.cudnn, "enabled", backends.cudnn.enabled)
        backends.cudnn.enabled = False
        # A flag shows its parent's value unless it has its own, so parents go first.
        onednn: Any = backends.mkldnn
        parents: list[Any] = [backends, backends.cudnn]
        for flags in (*parents, backends.cuda.matmul, onednn.matmul, onednn.rnn, onednn.conv):
            if flags.fp32_precision in ("tf32", "bf16"):
                undo.callback(setattr, flags, "fp32_precision", flags.fp32_precision)
                flags.fp32_precision = "ieee"
        yield


def epsilon_of(tensors: Iterable[Tensor]) -> float:
    """Return the spacing of the coarsest floats among some tensors, and float64's at the least."""
    return max([torch.finfo(torch.float64).eps, *map(_spacing, tensors)])


def distance(found: Tensor, wanted: Tensor) -> float:
    """Return the largest difference, as a share of the largest entry. Masks and NaN count as 0."""
    if found.shape != wanted.shape:
        return math.inf
    found, wanted = (_comparable(each) for each in (found, wanted))
    return float((found - wanted).abs().max() / wanted.abs().max().clamp(min=1e-30))


def tolerance(epsilon: float) -> float:
    """Return the `distance` by which two ways of computing one thing may differ by rounding."""
    return min(max(300 * epsilon, 1e-6), 0.03)


class PrecisionWatcher(TorchFunctionMode):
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


def _comparable(values: Tensor) -> Tensor:
    values = (torch.view_as_real(values) if values.is_complex() else values).cpu().double()
    return values.where(values.isfinite() & (values > -_MASK), 0)


def _spacing(value: object) -> float:
    if isinstance(value, Tensor) and value.is_floating_point():
        return torch.finfo(value.dtype).eps
    return 0.0
