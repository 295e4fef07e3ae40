"""Checking a circuit against the module's own forward pass.

The circuit is evaluated in floats: once plainly, and several times with each step disturbed by the
module's own rounding unit. The spread of those runs tells how far rounding can move the output.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import borrowed

from ...errors import SeprankError
from ..circuit import Circuit
from .weights import Weights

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


def check(
    module: nn.Module,
    circuit: Circuit,
    origins: list[int],
    weights: Weights,
    example: Tensor,
    dtypes: set[torch.dtype],
) -> None:
    """Refuse a circuit that is not the module. ``origins`` are its nodes' places in ``weights``.

    Generic weights are tried at random values too, since a weight of zero can hide a fault.
    """
    random, problem = np.random.default_rng(0), circuit.problem
    drawn: np.ndarray
    if problem.inputs == "vocabulary":
        drawn = random.integers(problem.dim, size=(_INPUTS, problem.length))
    else:  # A few are positive, for a module that takes roots or logarithms.
        drawn = random.uniform(-1, 1, (_INPUTS, problem.length, problem.dim))
        drawn[::4] = abs(drawn[::4])
    inputs = torch.cat([example, torch.from_numpy(drawn[1:]).to(example)])
    trials = [_trial(module, weights, inputs)]
    if weights.nodes:
        with borrowed(module):
            _draw(module, weights, random)
            trials.append(_trial(module, weights, inputs))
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
        allowed = _doubt(runs) + unit ** (2 / 3) * size  # Folded constants were not disturbed.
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


def _trial(
    module: nn.Module, weights: Weights, inputs: Tensor
) -> tuple[dict[int, float], list[float]]:
    """Return the present value of each weight, and the module's output on each input."""
    values: dict[int, float] = {}
    for weight in weights.free:
        values.update(zip(weights.places(weight).flat, weight.flatten().tolist(), strict=True))
    try:
        with torch.enable_grad():  # As in the export.
            return values, [module(one[None].clone()).item() for one in inputs]
    except Exception as error:  # The user's code may raise anything.
        raise SeprankError(
            f"the module's own forward pass fails, so its graph cannot be checked: "
            f"{type(error).__name__}: {error!s:.300}"
        ) from error


def _draw(module: nn.Module, weights: Weights, random: np.random.Generator) -> None:
    """Change the weights as training would: in training mode, before a return to evaluation."""
    before = {name: one.detach().double().clone() for name, one in weights.held.items()}
    module.train()
    for weight in weights.free:
        scale = max(1, math.prod(weight.shape[1:])) ** -0.5
        drawn = torch.as_tensor(random.uniform(-scale, scale, tuple(weight.shape))).to(weight)
        weight.data.copy_(drawn.where(torch.as_tensor(weights.places(weight) >= 0), weight))
    module.eval()
    for name, now in weights.held.items():
        unit = torch.finfo(now.dtype).eps if now.is_floating_point() else 0
        moved = (now - before[name]).abs() > 4 * unit * before[name].abs().max()
        if moved.numpy()[weights.places(now) < 0].any():
            raise SeprankError(
                f"eval() writes weights into {name}, as when a LoRA layer merges its adapter, so "
                "the graph does not show what training changes; turn the merging off, or use "
                "weights='given'"
            )


def _doubt(runs: np.ndarray) -> np.ndarray:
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
            above[1::2] ^= abs(test[0]) < _doubt(test)
            value = np.where(np.isnan(test), np.nan, np.where(above, *known[1:]))
        elif op == "max":
            value = np.maximum(*known)
        elif op == "add":
            value, size = reduce(np.add, known), sum(map(abs, known))
        elif op == "expm":
            if matrix is None or matrix[0] != operands:
                entries = np.stack([np.broadcast_to(one, shape) for one in known], -1)
                square = torch.from_numpy(entries.astype(float)).unflatten(
                    -1, (math.isqrt(len(known)), -1)
                )
                matrix = operands, square.matrix_exp().flatten(-2).numpy().astype(_Real)
            value, size = (
                matrix[1][..., detail],
                abs(matrix[1]).max(-1) * (1 + abs(entries).max(-1)),
            )
        else:
            size = abs(value := _FUNCTIONS[op](*known))
        if size is not None:  # An overflow stays one, since its reciprocal is a fair 0.
            value = value + (unit * np.minimum(size, _LARGEST) + least) * noises[which]
        values[place] = value
        for at in operands:
            if last_use[at] == place:
                values.pop(at, None)
    return np.broadcast_to(values[len(nodes) - 1], shape)
