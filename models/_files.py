"""Writing weights and their descriptions so that a kill at any moment spoils nothing."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from rnnscope_core import files
from rnnscope_core.results import strict_json

from .errors import CheckpointError

_DRAFT = ".rnnscope-"


def write_atomically(path: Path, content: bytes) -> None:
    """Replace ``path`` in one step, and clear the drafts that killed writers left beside it."""
    for abandoned in path.parent.glob(f"{_DRAFT}*.part"):
        abandoned.unlink(missing_ok=True)
    files.write_atomically(path, content, _DRAFT)


def tensors_to_bytes(
    tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> bytes:
    # safetensors refuses tensors that share memory, as tied weights and cuDNN's buffers do.
    copies = {
        name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()
    }
    return safetensors.torch.save(copies, metadata)


def to_json(document: object) -> str:
    """Serialise as strict JSON: arrays and NumPy scalars become plain values, NaN becomes null."""
    try:
        return strict_json(document, indent=1)
    except TypeError as error:
        raise CheckpointError(f"a checkpoint holds only what JSON can: {error}") from None


def require_format(document: Any, kind: str, version: int, path: Path) -> None:
    """Refuse a document of another kind, or one from a later release."""
    if not isinstance(document, dict) or document.get("format") != kind:
        raise CheckpointError(f"{path} is not an {kind}")
    found = document.get("version")
    if not isinstance(found, int) or found < 1:
        raise CheckpointError(f"{path} is damaged: its version is {found!r}")
    if found > version:
        raise CheckpointError(
            f"{path} has format version {found}, newer than the version {version} that this "
            "rnnscope reads; upgrade rnnscope"
        )
