"""Keeping float32 at its full precision, which thresholds and noise floors assume."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from rnnscope_core.borrowing import uncompiled_code
from rnnscope_core.precision import without_tf32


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
    with torch.inference_mode(False), torch.no_grad(), full_precision(), uncompiled_code():
        yield
