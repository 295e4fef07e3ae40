"""What the application stores: strict JSON, written atomically, and the user's cache."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from seprank._files import write_atomically

__all__ = ["cache_folder", "strict_json", "write_atomically"]


def cache_folder() -> Path:
    """Return ``RNNSCOPE_CACHE`` if it is set, or else the platform's cache folder for rnnscope."""
    return Path(os.environ.get("RNNSCOPE_CACHE") or platformdirs.user_cache_dir("rnnscope"))


def strict_json(document: Any) -> str:
    """Serialise for any JSON parser: arrays become lists, and NaN and infinities become null.

    >>> strict_json(float("nan"))
    'null'
    """
    return json.dumps(_plain(document), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
