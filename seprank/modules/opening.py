"""From any model to the circuit of the one number whose rank is proved."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from rnnscope_core.model import WRAPPED, SequenceModel

from ..errors import SeprankError, TooLargeError
from .circuit import Circuit, Problem
from .tracing.export import trace

MAX_WEIGHTS = 200_000
_ROWS = 32


def trial_inputs(model: SequenceModel, length: int, dim: int, inputs: str) -> Tensor:
    """Return seeded random inputs of the kind that the proof is about."""
    seeded: dict[str, Any] = {"generator": torch.Generator().manual_seed(0), "device": "cpu"}
    if inputs == "vocabulary":
        return torch.randint(dim, (_ROWS, length), **seeded)
    tensors = (*model.module.parameters(), *model.module.buffers())
    dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)
    return torch.randn(_ROWS, length, dim, dtype=dtype, **seeded)


def circuit_of(model: SequenceModel, problem: Problem, output: int) -> Circuit:
    """Check the model, and trace one of its outputs at the last position."""
    if (count := sum(weight.numel() for weight in model.module.parameters())) > MAX_WEIGHTS:
        raise TooLargeError(f"a module may have at most {MAX_WEIGHTS:,} weights; got {count:,}")
    if model.is_function and problem.weights == "generic":
        raise SeprankError(
            "a function does not show its weights, so none can be drawn at random; give the "
            "module, or certify the function as it is with weights='given'"
        )
    with model.running():
        model.examine(trial_inputs(model, problem.length, problem.dim, problem.inputs))
        try:
            circuit = trace(model.one_output(output), problem)
        except SeprankError as error:
            error.args = (_own_names(str(error)),)
            raise
    return replace(circuit, held=tuple(map(_own_names, circuit.held or ())))


def _own_names(text: str) -> str:
    return text.replace(f"{WRAPPED}.", "").replace(WRAPPED, "the model")
