"""Keeping float32 at its full precision, which thresholds and noise floors assume."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import backends


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turn off cuDNN, and products in TF32 or bfloat16. Every flag is put back afterwards.

    cuDNN's RNNs round to TF32 by default, and refuse a backward pass in evaluation mode. Its TF32
    flags are not touched: torch raises in ``cudnn.flags()`` once the newer one is set, and setting
    the older one overwrites the newer.
    """
    with ExitStack() as undo:
        undo.callback(setattr, backends.cudnn, "enabled", backends.cudnn.enabled)
        backends.cudnn.enabled = False
        # A flag shows its parent's value unless it has its own, so parents go first.
        onednn: Any = backends.mkldnn
        parents: list[Any] = [backends, backends.cudnn]
        for flags in (*parents, backends.cuda.matmul, onednn.matmul, onednn.rnn, onednn.conv):
            if flags.fp32_precision in ("tf32", "bf16"):
                undo.callback(setattr, flags, "fp32_precision", flags.fp32_precision)
                flags.fp32_precision = "ieee"
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Compute in each tensor's own dtype: without TF32, and outside the caller's autocast."""
    with without_tf32(), ExitStack() as stack:
        for device in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def probing() -> Iterator[None]:
    """Set torch up for a search, whatever modes the caller is in.

    Compiled code runs uncompiled, since a search changes its shapes at every step.
    """
    with torch.inference_mode(False), torch.no_grad(), full_precision(), ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled, and it loads slowly.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
