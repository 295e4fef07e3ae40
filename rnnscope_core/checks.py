"""Checks of plain arguments. Each returns the value as a Python type, or refuses it by name."""

import math
import operator
from collections.abc import Collection
from numbers import Real
from typing import Any, NamedTuple, TypeGuard

from .errors import InputError


class Checks(NamedTuple):
    """The checks, raising one library's ``error``, or ``too_large`` for an integer past its limit.

    >>> Checks(InputError).integer("width", 0)
    Traceback (most recent call last):
    rnnscope_core.errors.InputError: width must be at least 1; got 0
    """

    error: type[InputError]
    too_large: type[InputError] | None = None

    def integer(self, name: str, value: Any, min: int = 1, max: float = math.inf) -> int:
        """Return a Python int, which cannot overflow as NumPy's can."""
        try:
            if isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool"):
                raise TypeError
            number = operator.index(value)
        except TypeError:
            raise self.error(f"{name} must be an integer; got {value!r}") from None
        if min <= number <= max:
            return number
        got = number if number.bit_length() < 128 else f"a number of {number.bit_length()} bits"
        if number < min:
            raise self.error(f"{name} must be at least {min}; got {got}")
        raise (self.too_large or self.error)(f"{name} must be at most {max:,}; got {got}")

    def fraction(self, name: str, value: object) -> float:
        if not _is_finite(value) or not 0 <= value < 1:
            raise self.error(f"{name} must be at least 0 and below 1; got {value!r}")
        return float(value)

    def positive(self, name: str, value: object) -> float:
        if not _is_finite(value) or value <= 0:
            raise self.error(f"{name} must be a finite number above 0; got {value!r}")
        return float(value)

    def non_negative(self, name: str, value: object) -> float:
        if not _is_finite(value) or value < 0:
            raise self.error(f"{name} must be a finite number, 0 or more; got {value!r}")
        return float(value)

    def one_of(self, name: str, value: object, choices: Collection[str]) -> str:
        if not isinstance(value, str) or value not in choices:
            raise self.error(f"{name} must be one of {', '.join(choices)}; got {value!r}")
        return str(value)


def _is_finite(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
