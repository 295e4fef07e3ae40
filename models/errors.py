"""The errors that the models raise, and the checks of arguments that raise them."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeGuard

from rnnscope_core.errors import InputError


class ModelError(InputError):
    """An input breaks a rule. The message gives the rule, then the offending value."""


class CheckpointError(ModelError):
    """A checkpoint is missing, damaged, or written in a newer format."""


class DivergedError(ModelError):
    """The loss stopped being finite. The model holds its last good weights.

    ``history`` is the ``History`` of the epochs that were finished. ``checkpoint`` is set by
    calls that build the model themselves, and holds it ready to be saved.
    """

    history: Any = None
    checkpoint: Any = None


def check_int(name: str, value: object, min: int = 1, max: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < min:
        raise ModelError(f"{name} must be an integer, {min} or more; got {value!r}")
    if max is not None and int(value) > max:
        raise ModelError(f"{name} can be at most {max:,}; got {int(value):,}")
    return int(value)


def fraction(name: str, value: object) -> float:
    if not _is_finite(value) or not 0 <= value < 1:
        raise ModelError(f"{name} must be at least 0 and below 1; got {value!r}")
    return float(value)


def positive(name: str, value: object) -> float:
    if not _is_finite(value) or value <= 0:
        raise ModelError(f"{name} must be a finite number above 0; got {value!r}")
    return float(value)


def non_negative(name: str, value: object) -> float:
    if not _is_finite(value) or value < 0:
        raise ModelError(f"{name} must be a finite number, 0 or more; got {value!r}")
    return float(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    return str(value)


def _is_finite(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
