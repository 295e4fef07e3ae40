"""Copies of the caller's module, which can be run and changed freely."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.spectral_norm import SpectralNorm

from . import hub
from .states import named_parts

_SEED_OFFSET = 0x7717  # So that a model built after torch.manual_seed(seed) is not its own twin.
_POWER_STEPS = 100


def plain_copy(module: nn.Module) -> nn.Module:
    """Return a copy of a module, in the mode that it is in."""
    # Pruning and weight normalisation leave computed tensors on a module, which deepcopy refuses.
    held = [list(vars(part).values()) for part in module.modules()]
    computed = {
        id(value): value.detach().clone()
        for value in named_parts([one for each in held for one in each if _may_hold(one)]).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    with torch.inference_mode(False):
        return copy.deepcopy(module, computed)


def frozen_copy(module: nn.Module) -> nn.Module:
    """Return a copy in evaluation mode and in at least float32, whose weights take no gradient."""
    with torch.inference_mode(False):
        frozen = plain_copy(module)
        frozen.eval()
        for weight in frozen.parameters():  # A scripted module has no requires_grad_ of its own.
            weight.detach_()
        if any(weight.element_size() < 4 for weight in frozen.parameters()):
            frozen.float()
        if any(weight.is_mps for weight in frozen.parameters()):  # Apple's GPUs have no float64.
            frozen.cpu()
    return frozen


def untrained_copy(module: nn.Module, seed: int) -> nn.Module:
    """Return a copy on the CPU with fresh weights. Ties, masks and parametrisations are kept.

    Each part draws its weights as it does when it is made. A weight that this misses is drawn at
    its present mean and spread.
    """
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed + _SEED_OFFSET)
        if (twin := _built_again(module)) is not None:
            return twin.to(next(module.parameters()).dtype).eval()
        twin = plain_copy(module).cpu()
        twin.train()  # A LoRA layer takes its adapter back out of the weights.
        _redraw(twin)
        twin.eval()
    return twin


def _built_again(module: Any) -> nn.Module | None:
    """Make a model from its settings, where they are known to say all that it is."""
    kind, fresh = type(module), None
    if kind.__module__.startswith("transformers.") and hub.is_hugging_face(module):
        fresh = kind(copy.deepcopy(module.config))
    elif kind.__module__.startswith("rnnscope.models.") and hasattr(module, "config"):
        fresh = kind(**module.config)
    return fresh if fresh and fresh.state_dict().keys() == module.state_dict().keys() else None


def _redraw(module: nn.Module) -> None:
    before = [weight.clone() for weight in module.parameters()]
    parts: list[Any] = list(module.modules())
    for part in reversed(parts):  # Children first, so that a parent's own scheme has the last word.
        if reset := getattr(part, "reset_parameters", getattr(part, "_reset_parameters", None)):
            reset()
    for old, weight in zip(before, module.parameters(), strict=True):
        if torch.equal(old, weight) and (weight.is_floating_point() or weight.is_complex()):
            weight.copy_(old.mean() + old.std(correction=0) * torch.randn_like(old))
    for part in parts:
        for name, chain in (
            part.parametrizations.items() if parametrize.is_parametrized(part) else ()
        ):
            if hasattr(chain[0], "base"):  # An orthogonal matrix is kept mostly in this buffer.
                setattr(part, name, torch.randn_like(getattr(part, name)))
            elif hasattr(chain, "original0"):  # Weight normalisation, which would keep its scale.
                weight = getattr(part, name)
                setattr(part, name, (2 * torch.rand_like(weight) - 1) / weight[0].numel() ** 0.5)
            for _ in range(_POWER_STEPS * hasattr(chain[0], "n_power_iterations")):
                getattr(part, name)  # Spectral norms find the new largest singular value.
        for hook in part._forward_pre_hooks.values():
            for _ in range(_POWER_STEPS * isinstance(hook, SpectralNorm)):
                hook(part, None)


def _may_hold(value: object) -> bool:
    return isinstance(value, Tensor | tuple | list)
