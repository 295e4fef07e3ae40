"""Devices, precision, random seeds and modes, none of which outlasts its block."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from ..errors import ModelError, check_int
from ..placement import CURRENT


def choose_device(name: str | torch.device) -> torch.device:
    """Return the device named, where ``"auto"`` is a CUDA GPU if there is one, else the CPU."""
    if name == "auto" and (placement := CURRENT.get()):
        devices = list_devices(placement.devices)
        return devices[placement.slot % len(devices)]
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


def list_devices(names: str) -> list[torch.device]:
    """Return the devices named between commas. ``"cuda"`` is every GPU, as is ``"auto"`` if any.

    >>> list_devices("cpu")
    [device(type='cpu')]
    """
    devices = []
    for name in map(str.strip, names.split(",")):
        if name == "auto":
            name = "cuda" if torch.cuda.is_available() else "cpu"
        device = choose_device(name)
        if name == "cuda":
            devices += [torch.device(name, n) for n in range(torch.accelerator.device_count())]
        else:
            devices.append(device)
    return list(dict.fromkeys(devices))


def record_training(device: torch.device, precision: torch.dtype) -> None:
    """Tell the enclosing :func:`use_device` block, if any, how a model is being trained."""
    if placement := CURRENT.get():
        placement.used.add((str(device), str(precision).removeprefix("torch.")))


def half_precision(device: torch.device, model: nn.Module) -> torch.dtype:
    """Return bfloat16, which needs no loss scaling, unless a GPU would use float16.

    Those before Ampere lack bfloat16. And autocast runs cuDNN's RNNs in float16 whatever it was
    asked for, where small gradients vanish without scaling. Some operators refuse a mixture of
    the two types, so a model with such an RNN takes float16 throughout.
    """
    if device.type != "cuda":
        return torch.bfloat16
    recurrent = any(isinstance(module, nn.RNNBase) for module in model.modules())
    old = torch.cuda.get_device_capability(device) < (8, 0)
    return torch.float16 if recurrent or old else torch.bfloat16


@contextmanager
def seeded(seed: int, device: torch.device | str = "cpu") -> Iterator[None]:
    """Seed torch on the CPU and on ``device`` for a block, and put the old state back after it.

    >>> with seeded(0):
    ...     layer = torch.nn.Linear(2, 2)
    """
    seed = check_int("seed", seed, min=0) % 2**64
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
