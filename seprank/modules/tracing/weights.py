"""Which of a module's numbers are weights, and which are held fixed.

A number is known by its address, however many tensors share its memory.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rnnscope_core.borrowing import borrowed

from .builder import Builder
from .operators import Operators, named_arguments


class Weights:
    """The node of each free number. With given weights there are none."""

    def __init__(self, module: nn.Module, example: Tensor, b: Builder) -> None:
        self.free: list[Tensor] = []
        self.nodes: dict[int, int] = {}
        self.held: dict[str, Tensor] = {}  # Each under its description.
        self._generic = b.problem.weights == "generic"
        self._fixed: dict[int, str] = {}  # Parts of free tensors, with their descriptions.
        if not self._generic:
            return
        all_frozen = not any(weight.requires_grad for weight in module.parameters())
        named: dict[str, Tensor] = {
            name: weight
            for name, weight in module.named_parameters()
            if weight.is_floating_point() and (weight.requires_grad or all_frozen)
        }
        self.free = list(named.values())
        self._fixed = _padding_rows(module, example, named) | dict(_householder_signs(module))
        for weight in self.free:
            fan_in = weight.numel() // max(1, len(weight)) if weight.ndim else 1
            shift = (fan_in.bit_length() - 1) // 2  # About 1/√fan-in, so gates do not saturate.
            for address in _addresses(weight):
                if address not in self.nodes and address not in self._fixed:
                    self.nodes[address] = b.node("weight", shift)

    def places(self, tensor: Tensor) -> np.ndarray:
        """Return the node of each entry, or −1 if it is no weight."""
        found = [self.nodes.get(address, -1) for address in _addresses(tensor)]
        return np.array(found, np.int64).reshape(tensor.shape)

    def read(self, tensor: Tensor, description: str | None, operators: Operators) -> np.ndarray:
        """Return the nodes of a tensor. If it is described, note what of it is held fixed."""
        operators.b.afford(tensor.numel())
        if ((places := self.places(tensor)) >= 0).all():
            return places
        if self._generic and description:
            for address in _addresses(tensor):
                if address not in self.nodes:
                    self.held.setdefault(self._fixed.get(address, description), tensor)
        return np.where(places < 0, operators.constants(tensor), places)


class _Uses(TorchDispatchMode):
    """Lists the tensors that operators read, each with the row that a lookup treats as padding."""

    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[Tensor, int]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not op.is_view:
            arguments = named_arguments(op, args, kwargs or {})
            row = arguments.get("padding_idx", -1)
            self.found += [
                (one, row if name == "weight" else -1)
                for name, value in arguments.items()
                for one in tree_leaves(value)
                if isinstance(one, Tensor) and one.layout == torch.strided
            ]
        return op(*args, **(kwargs or {}))


def _padding_rows(module: nn.Module, example: Tensor, named: dict[str, Tensor]) -> dict[int, str]:
    """Find the numbers that padded lookups alone read, since training leaves those as they are.

    The module itself is watched. Its graph lacks the outputs not asked about, which train too.
    """
    with borrowed(module), torch.enable_grad(), _Uses() as uses, suppress(Exception):
        module(example.clone())  # A failure is reported by the check, which runs this input too.
    rows: dict[int, str] = {}
    owners = {one.untyped_storage().data_ptr() for one in named.values()}
    reads = {
        (one.data_ptr(), one.shape, one.stride(), row): (one, row)
        for one, row in uses.found
        if one.untyped_storage().data_ptr() in owners
    }.values()
    if padded := [(table, row) for table, row in reads if row >= 0]:
        names = {at: name for name, one in reversed(named.items()) for at in _addresses(one)}
        for table, row in padded:
            found = (at for at in _addresses(table[row]) if at in names)
            rows |= {at: f"padding row {row} of {names[at]}" for at in found}
        for one, row in reads:
            for part in (one,) if row < 0 else (one[:row], one[row + 1 :]):
                for address in _addresses(part):
                    rows.pop(address, None)
    return rows


def _householder_signs(module: nn.Module) -> Iterator[tuple[int, str]]:
    """torch's Householder map keeps signs on its parameter's diagonal, which get no gradient."""
    for name, part in module.named_modules():
        first = part[0] if isinstance(part, ParametrizationList) else None
        if getattr(getattr(first, "orthogonal_map", None), "name", None) == "householder":
            for address in _addresses(part.get_parameter("original").diagonal(0, -2, -1)):
                yield address, f"the signs in {name}.original"


def _addresses(tensor: Tensor) -> list[int]:
    steps = zip(np.indices(tensor.shape), tensor.stride(), strict=True)
    offsets = sum((grid * stride for grid, stride in steps), np.zeros(tensor.shape, np.int64))
    return np.ravel(tensor.data_ptr() + tensor.element_size() * offsets).tolist()
