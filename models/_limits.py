"""The largest models that are built. A size is refused before its memory is taken."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.overrides import TorchFunctionMode

from .errors import ModelError, check_int

MAX_WEIGHTS = 10**9
MAX_LAYERS = 1000
MAX_CLASSES = 10_000

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_Built = TypeVar("_Built")


class AllocationLimit(TorchFunctionMode):
    """Within this block, new tensors may hold ``maximum`` numbers in all."""

    def __init__(self, maximum: int, refusal: str) -> None:
        super().__init__()
        self.left, self.refusal = maximum, refusal

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES:
            shape = args[0] if args and isinstance(args[0], Sequence) else kwargs.get("size", args)
            self.left -= math.prod(map(int, shape))
            if self.left < 0:
                raise ModelError(self.refusal)
        return func(*args, **kwargs)


def build_within_limit(build: Callable[[], _Built]) -> _Built:
    """Build a network, having first counted its weights without allocating or drawing them."""
    refusal = (
        f"a model has at most {MAX_WEIGHTS:,} weights, and this one would have more; lower its "
        "width, depth, embedding size or vocabulary"
    )
    with torch.device("meta"), AllocationLimit(MAX_WEIGHTS, refusal):
        build()
    return build()


def checked_depth(value: object, name: str = "depth") -> int:
    return check_int(name, value, max=MAX_LAYERS)


def check_classes(count: int) -> None:
    if count > MAX_CLASSES:
        raise ModelError(
            f"a model has at most {MAX_CLASSES:,} classes; got {count:,} different labels"
        )
