"""Checks of arguments, each returning the value as a plain Python object."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from .errors import ModelError


def whole(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ModelError(f"{name} must be an integer, {least} or more; got {value!r}")
    if most is not None and int(value) > most:
        raise ModelError(f"{name} can be at most {most:,}; got {int(value):,}")
    return int(value)


def fraction(name: str, value: Any) -> float:
    if not _is_finite(value) or not 0 <= value < 1:
        raise ModelError(f"{name} must be at least 0 and below 1; got {value!r}")
    return float(value)


def positive(name: str, value: Any) -> float:
    if not _is_finite(value) or value <= 0:
        raise ModelError(f"{name} must be a finite number above 0; got {value!r}")
    return float(value)


def non_negative(name: str, value: Any) -> float:
    if not _is_finite(value) or value < 0:
        raise ModelError(f"{name} must be a finite number, 0 or more; got {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return str(value)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
