"""Checks of the plain arguments that seprank's functions share."""

import operator
from typing import Any

from .errors import SeprankError, TooLargeError


def whole_number(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return ``value`` as a Python int, which cannot overflow, or refuse it by name."""
    try:
        if isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise SeprankError(f"{name} must be an integer; got {value!r}") from None
    if number < least:
        raise SeprankError(f"{name} must be at least {least}; got {_quoted(number)}")
    if most is not None and number > most:
        raise TooLargeError(f"{name} must be at most {most:,}; got {_quoted(number)}")
    return number


def _quoted(number: int) -> str:
    return str(number) if number.bit_length() < 128 else f"a number of {number.bit_length()} bits"
