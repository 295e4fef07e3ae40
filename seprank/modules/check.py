"""Which of a module's numbers are weights, and whether its circuit agrees with its forward pass.

The circuit is evaluated in floats: once plainly, and several times with each step disturbed by the
module's own rounding unit. The spread of those runs tells how far rounding can move the output.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import ParametrizationList
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rnnscope_core.borrowing import borrowed

from ..errors import SeprankError
from .circuit import Circuit
from .operators import Operators, named_arguments

_INPUTS, _RUNS = 12, 7  # Run 0 is the plain one.
_MARGIN = 16  # How many spreads still count as rounding.
_Real = np.longdouble  # For its range, as a circuit's softmax takes nothing off its scores.
_LARGEST = np.finfo(_Real).max
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "tanh", "sin", "cos")},
    "atan": np.arctan,
    "erf": np.vectorize(math.erf),
    "inv": np.reciprocal,
    "mul": np.multiply,
}


class Weights:
    """The node of each free number, by its address in memory. Given weights have none."""

    def __init__(self, module: nn.Module, example: Tensor, operators: Operators) -> None:
        self.module, self.example, self.operators = module, example, operators
        self.free: list[Tensor] = []
        self.nodes: dict[int, int] = {}
        self.held: dict[str, Tensor] = {}  # Each under its description.
        self._generic = operators.b.problem.weights == "generic"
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
                    self.nodes[address] = operators.b.node("weight", shift)

    def places(self, tensor: Tensor) -> np.ndarray:
        """Return the node of each entry, or −1 if it is no weight."""
        found = [self.nodes.get(address, -1) for address in _addresses(tensor)]
        return np.array(found, np.int64).reshape(tensor.shape)

    def read(self, tensor: Tensor, description: str | None) -> np.ndarray:
        """Return the nodes of a tensor. If it is described, note what of it is held fixed."""
        self.operators.b.afford(tensor.numel())
        if ((places := self.places(tensor)) >= 0).all():
            return places
        if self._generic and description:
            for address in _addresses(tensor):
                if address not in self.nodes:
                    self.held.setdefault(self._fixed.get(address, description), tensor)
        return np.where(places < 0, self.operators.constants(tensor), places)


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


def check(circuit: Circuit, origins: list[int], weights: Weights, dtypes: set[torch.dtype]) -> None:
    """Refuse a circuit that is not the module. ``origins`` are its nodes' places in ``weights``.

    Generic weights are tried at random values too, since a weight of zero can hide a fault.
    """
    random, problem, example = np.random.default_rng(0), circuit.problem, weights.example
    drawn: np.ndarray
    if problem.inputs == "vocabulary":
        drawn = random.integers(problem.dim, size=(_INPUTS, problem.length))
    else:  # A few are positive, for a module that takes roots or logarithms.
        drawn = random.uniform(-1, 1, (_INPUTS, problem.length, problem.dim))
        drawn[::4] = abs(drawn[::4])
    inputs = torch.cat([example, torch.from_numpy(drawn[1:]).to(example)])
    trials = [_trial(weights, inputs)]
    if weights.nodes:
        with borrowed(weights.module):
            _draw(weights, random)
            trials.append(_trial(weights, inputs))
    expected = np.array([outputs for _, outputs in trials])
    numbers = {
        place: np.array([values[origins[place]] for values, _ in trials], _Real)[:, None]
        for place, node in enumerate(circuit.nodes)
        if node.op == "weight"
    }
    limits = [torch.finfo(one) for one in dtypes if one.is_floating_point]
    unit = max([2.0**-40, *(one.eps for one in limits)])
    least = max([0.0, *(one.eps * one.tiny for one in limits)])
    with np.errstate(all="ignore"):
        runs = _evaluate(circuit, numbers, inputs, (unit, least), (_RUNS, *expected.shape))
        compared = np.isfinite(runs[0]) & np.isfinite(expected)
        size = np.where(compared, abs(runs[0]), 0).mean(1, keepdims=True)
        # Folded constants were not disturbed.
        allowed = _uncertainty(runs) + unit ** (2 / 3) * size
        wrong = compared & (abs(runs[0] - expected) > allowed)
    if not compared.any():
        raise SeprankError(
            "the module's output is undefined or overflows on every input tried, so its graph "
            "cannot be checked: it divides by zero, takes the root or logarithm of a number that "
            "is not positive, or is too large for its dtype"
        )
    for trial, at in np.argwhere(wrong):
        cause = (
            "it may act otherwise under torch.export, keep state between calls, or be random",
            "it may act otherwise under torch.export, or keep numbers made from its weights, "
            "as in a cache; try weights='given'",
        )[trial]
        raise SeprankError(
            f"the exported graph disagrees with the module's own forward pass: at "
            f"{('its own', 'random')[trial]} weights the module gives {expected[trial, at]:.7g} "
            f"and the graph {float(runs[0, trial, at]):.7g}; {cause}"
        )


def _trial(weights: Weights, inputs: Tensor) -> tuple[dict[int, float], list[float]]:
    """Return the present value of each weight, and the module's output on each input."""
    values: dict[int, float] = {}
    for weight in weights.free:
        values.update(zip(weights.places(weight).flat, weight.flatten().tolist(), strict=True))
    try:
        with torch.enable_grad():  # As in the export.
            return values, [weights.module(one[None].clone()).item() for one in inputs]
    except Exception as error:  # The user's code may raise anything.
        raise SeprankError(
            f"the module's own forward pass fails, so its graph cannot be checked: "
            f"{type(error).__name__}: {error!s:.300}"
        ) from error


def _draw(weights: Weights, random: np.random.Generator) -> None:
    """Change the weights as training would: in training mode, before a return to evaluation."""
    before = {name: one.detach().double().clone() for name, one in weights.held.items()}
    weights.module.train()
    for weight in weights.free:
        scale = max(1, math.prod(weight.shape[1:])) ** -0.5
        drawn = torch.as_tensor(random.uniform(-scale, scale, tuple(weight.shape))).to(weight)
        weight.data.copy_(drawn.where(torch.as_tensor(weights.places(weight) >= 0), weight))
    weights.module.eval()
    for name, now in weights.held.items():
        unit = torch.finfo(now.dtype).eps if now.is_floating_point() else 0
        moved = (now - before[name]).abs() > 4 * unit * before[name].abs().max()
        if moved.numpy()[weights.places(now) < 0].any():
            raise SeprankError(
                f"eval() writes weights into {name}, as when a LoRA layer merges its adapter, so "
                "the graph does not show what training changes; turn the merging off, or use "
                "weights='given'"
            )


def _uncertainty(runs: np.ndarray) -> np.ndarray:
    return _MARGIN * abs(runs - runs[0]).max(0)


def _evaluate(
    circuit: Circuit,
    values: dict[int, Any],
    inputs: Tensor,
    rounding: tuple[float, float],
    shape: tuple[int, ...],
) -> np.ndarray:
    """Return the output by run, trial and input. ``values`` starts with the weights."""
    (unit, least), nodes, random = rounding, circuit.nodes, np.random.default_rng(1)
    noises = random.uniform(-1, 1, (1024, _RUNS, 1, _INPUTS)).astype(_Real)
    noises[:, 0] = 0
    read = inputs.flatten(1).double().numpy().T
    last_use = {at: place for place, node in enumerate(nodes) for at in node.operands}
    matrix = None
    for place, which in enumerate(random.integers(len(noises), size=len(nodes)).tolist()):
        op, detail, operands = nodes[place]
        known, size = [values[at] for at in operands], None
        if op == "weight":
            continue
        if op == "const":  # Long integers do not fit a float, so the exponent is set apart.
            shift = detail.numerator.bit_length() - detail.denominator.bit_length()
            value = np.ldexp(_Real(float(detail / Fraction(2) ** shift)), shift)
        elif op == "input":
            value = read[detail].astype(_Real)
        elif op == "pick":
            value = np.empty(shape, _Real)
            for word in set(read[detail]):
                np.copyto(value, known[int(word)], where=read[detail] == word)
        elif op == "choose":  # Where rounding could decide, the disturbed runs take both branches.
            test = np.broadcast_to(known[0], shape)
            above = test > 0
            above[1::2] ^= abs(test[0]) < _uncertainty(test)
            value = np.where(np.isnan(test), np.nan, np.where(above, *known[1:]))
        elif op == "max":
            value = np.maximum(*known)
        elif op == "add":
            value, size = reduce(np.add, known), sum(map(abs, known))
        elif op == "expm":
            if matrix is None or matrix[0] != operands:
                entries = np.stack([np.broadcast_to(one, shape) for one in known], -1)
                side = math.isqrt(len(known))
                square = torch.from_numpy(entries.astype(float)).unflatten(-1, (side, -1))
                matrix = operands, square.matrix_exp().flatten(-2).numpy().astype(_Real)
            value = matrix[1][..., detail]
            size = abs(matrix[1]).max(-1) * (1 + abs(entries).max(-1))
        else:
            size = abs(value := _FUNCTIONS[op](*known))
        if size is not None:  # An overflow stays one, since its reciprocal is a fair 0.
            value = value + (unit * np.minimum(size, _LARGEST) + least) * noises[which]
        values[place] = value
        for at in operands:
            if last_use[at] == place:
                values.pop(at, None)
    return np.broadcast_to(values[len(nodes) - 1], shape)
