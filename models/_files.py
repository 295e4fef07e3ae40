"""Writing weights and their descriptions so that a kill at any moment spoils nothing."""

import json
import math
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from .errors import CheckpointError


def write_atomically(path: Path, content: bytes) -> None:
    """Replace ``path`` in one step, and clear the drafts that killed writers left beside it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in path.parent.glob(".rnnscope-*.part"):
        abandoned.unlink(missing_ok=True)
    draft = path.with_name(f".rnnscope-{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def tensors_to_bytes(
    tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None
) -> bytes:
    # safetensors refuses tensors that share memory, as tied weights and cuDNN's buffers do.
    copies = {
        name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()
    }
    return safetensors.torch.save(copies, metadata)


def to_json(document: Any) -> str:
    """Serialise as strict JSON: arrays and NumPy scalars become plain values, NaN becomes null."""
    return json.dumps(_plain(document), indent=1, allow_nan=False)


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


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise CheckpointError(f"a checkpoint holds only what JSON can; got a {type(value).__name__}")
