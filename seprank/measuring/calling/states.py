"""A model's state, which is a tensor or any nest of tuples, lists and dicts of them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


def each_part(state: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(state, tuple | list):
        parts = [each_part(part, change) for part in state]
        return getattr(state, "_make", type(state))(parts)
    if isinstance(state, dict):
        return {name: each_part(part, change) for name, part in state.items()}
    return change(state) if isinstance(state, Tensor) else state


def parts_of(state: Any) -> list[Tensor]:
    parts: list[Tensor] = []
    each_part(state, parts.append)
    return parts


def batch_axes(state: Any, wider: Any) -> list[int | None]:
    """Return each part's batch axis, by comparing the state of a wider batch. Some have none."""
    return [
        next((axis for axis in range(one.ndim) if one.shape[axis] != other.shape[axis]), None)
        for one, other in zip(parts_of(state), parts_of(wider), strict=True)
    ]


def select_rows(state: Any, axes: list[int | None], rows: Tensor) -> Any:
    remaining = iter(axes)

    def select(part: Tensor) -> Tensor:
        axis = next(remaining)
        return part.clone() if axis is None else part.index_select(axis, rows)

    return each_part(state, select)
