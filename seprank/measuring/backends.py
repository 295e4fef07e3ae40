"""Keeping float32 at its full precision, which the noise floor assumes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turn off cuDNN, whose RNNs round to TF32 by default, and any product in TF32 or bfloat16.

    Its TF32 flags are left alone, as torch raises where the older and the newer one disagree.
    """
    root: Any = torch.backends
    cudnn, onednn, rounding = root.cudnn.enabled, root.mkldnn, []
    try:
        root.cudnn.enabled = False
        # From the top down, so that a flag which only inherits its value is not written.
        for level in (root, root.cudnn, root.cuda.matmul, onednn.matmul, onednn.rnn, onednn.conv):
            if (precision := level.fp32_precision) in ("tf32", "bf16"):
                rounding.append((level, precision))
                level.fp32_precision = "ieee"
        yield
    finally:
        root.cudnn.enabled = cudnn
        for level, precision in rounding:
            level.fp32_precision = precision
