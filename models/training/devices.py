"""Devices, precision, random seeds and modes, none of which outlasts its block."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from .._checks import whole
from ..errors import ModelError


def choose_device(name: str | torch.device) -> torch.device:
    """Return the device named, where ``"auto"`` is a CUDA GPU if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ModelError(f"device must be auto, cpu, cuda, cuda:N or mps; got {name!r}") from None
    if device.type == "cpu":
        return device
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if (
        accelerator is None
        or accelerator.type != device.type
        or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise ModelError(f"torch finds no device {str(device)!r} here; use auto or cpu")
    return device


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def half_precision(device: torch.device) -> torch.dtype:
    """Return bfloat16, which needs no loss scaling, unless the GPU is too old for it."""
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return torch.float16
    return torch.bfloat16


@contextmanager
def seeded(seed: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seed torch on the CPU and on ``device`` for a block, and put the old state back after it.

    >>> with seeded(0):
    ...     layer = torch.nn.Linear(2, 2)
    """
    seed = whole("seed", seed, least=0) % 2**64
    device = torch.device(device)
    others = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
        torch.default_generator.manual_seed(seed)
        for other in others:
            state = torch.Generator(other).manual_seed(seed).get_state()
            torch.get_device_module(other).set_rng_state(state, other)
        yield


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Switch off dropout and gradients for a block."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode
