"""MPS has no float64. The meta device stands in for it here, held to the same rule."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from rnnscope import models


class LikeMPS(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.cpu and args[0].is_meta:
            return torch.zeros_like(args[0], device="cpu")
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.is_meta and result.dtype == torch.float64:
            raise TypeError("MPS has no float64")
        return result


def test_a_circuits_weights_are_widened_on_the_cpu():
    model = models.StochasticTSLM(5, width=2).to("meta")
    with LikeMPS():
        assert model.rac_weights()["output"].dtype == "float64"
        with pytest.raises(TypeError, match="no float64"):
            model.double()
