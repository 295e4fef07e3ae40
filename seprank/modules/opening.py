"""From any model to the one number a sentence whose rank is proved."""

from typing import Any

import torch
from torch import Tensor, nn

from rnnscope_core.model import SequenceModel

from ..errors import SeprankError
from .circuit import Problem

_ROWS = 32


def trial_inputs(model: SequenceModel, length: int, dim: int, inputs: str) -> Tensor:
    """Return seeded random inputs of the kind that the proof is about."""
    seeded: dict[str, Any] = {"generator": torch.Generator().manual_seed(0), "device": "cpu"}
    if inputs == "vocabulary":
        return torch.randint(dim, (_ROWS, length), **seeded)
    tensors = (*model.module.parameters(), *model.module.buffers())
    dtype = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)
    return torch.randn(_ROWS, length, dim, dtype=dtype, **seeded)


def one_number(model: SequenceModel, problem: Problem, output: int) -> nn.Module:
    """Check the model, and return one of its outputs at the last position."""
    model.examine(trial_inputs(model, problem.length, problem.dim, problem.inputs))
    return model.one_output(output)
