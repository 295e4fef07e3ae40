"""Copies of the caller's module, which can be run and changed freely."""

import copy
from typing import Any

import torch
from torch import Tensor, nn


def frozen_copy(module: nn.Module) -> nn.Module:
    """Return a copy in evaluation mode and in at least float32, whose weights take no gradient."""
    # Pruning and weight normalisation leave computed tensors on a module, which deepcopy refuses.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in [*vars(part).values(), *getattr(part, "_flat_weights", ())]
        if isinstance(value, Tensor) and not value.is_leaf
    }
    with torch.inference_mode(False):
        frozen = copy.deepcopy(module, computed).eval()
        for weight in frozen.parameters():  # A scripted module has no requires_grad_ of its own.
            weight.detach_()
        if any(weight.element_size() < 4 for weight in frozen.parameters()):
            frozen.float()
        if any(weight.is_mps for weight in frozen.parameters()):  # Apple's GPUs have no float64.
            frozen.cpu()
    return frozen


def redrawn_copy(module: nn.Module, seed: int) -> nn.Module:
    """Reset each submodule, on the CPU; redraw a weight that this misses at its present spread."""
    twin = frozen_copy(module).cpu()
    before = [weight.clone() for weight in twin.parameters()]
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(seed + 0x7717)
        # Children first, so that a parent's own scheme has the last word.
        resettable = [part for part in twin.modules() if hasattr(part, "reset_parameters")]
        for part in reversed(resettable):
            part.reset_parameters()  # type: ignore[operator]
        for old, weight in zip(before, twin.parameters(), strict=True):
            if torch.equal(old, weight) and (weight.is_floating_point() or weight.is_complex()):
                weight.copy_(old.mean() + old.std(correction=0) * torch.randn_like(old))
    return twin


def uncompiled(cell: Any) -> Any:
    """Return the module inside ``torch.compile``'s wrapper."""
    return getattr(cell, "_orig_mod", cell)


def is_hooked(module: nn.Module) -> bool:
    """Whether something other than its class's ``forward`` may decide what a module returns."""
    inner = uncompiled(module)
    hooks = [one._forward_hooks or one._forward_pre_hooks for one in (module, inner)]
    return any(hooks) or "forward" in vars(inner)
