"""A model's state, which is a tensor or any nest of tuples, lists and dicts of them."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..errors import SeprankError


def each_part(state: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(state, tuple | list):
        parts = [each_part(part, change) for part in state]
        return getattr(state, "_make", type(state))(parts)
    if isinstance(state, dict):
        return {name: each_part(part, change) for name, part in state.items()}
    return change(state) if isinstance(state, Tensor) else state


def check_state(state: Any, axis: int, batch: int) -> None:
    def check(part: Tensor) -> None:
        if part.dim() <= axis or part.shape[axis] != batch:
            hint = (
                "" if batch in part.shape else ". Ids come as (batch, length): is batch_first set?"
            )
            raise SeprankError(
                f"state_axis={axis} must be the state's batch axis; for a batch of {batch} got a "
                f"state of shape {tuple(part.shape)}{hint}"
            )

    each_part(state, check)


def select_rows(state: Any, axis: int, rows: Tensor) -> Any:
    return each_part(state, lambda part: part.index_select(axis, rows))
