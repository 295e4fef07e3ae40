"""The errors that seprank raises, and the check of integer arguments."""

import operator
from typing import Any

from rnnscope_core.errors import SeprankError as SeprankError


class TooLargeError(SeprankError):
    """The work is past a stated limit on digits or memory, and was not started."""


class MemoryCapError(TooLargeError):
    """A scorer's cap on memory is too low for its smallest batch, which needs ``needed`` bytes."""

    def __init__(self, needed: int) -> None:
        super().__init__(needed)
        self.needed = needed

    def __str__(self) -> str:
        return f"the memory cap is too low; give the scorer memory={self.needed:_} bytes or more"


class CertificateError(SeprankError):
    """A certificate cannot be read, or does not prove what it says."""


def check_int(name: str, value: Any, min: int = 1, max: int | None = None) -> int:
    """Return ``value`` as a Python int, which cannot overflow, or refuse it by name."""
    try:
        if isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
            raise TypeError
        number = operator.index(value)
    except TypeError:
        raise SeprankError(f"{name} must be an integer; got {value!r}") from None
    if number < min:
        raise SeprankError(f"{name} must be at least {min}; got {_quoted(number)}")
    if max is not None and number > max:
        raise TooLargeError(f"{name} must be at most {max:,}; got {_quoted(number)}")
    return number


def _quoted(number: int) -> str:
    return str(number) if number.bit_length() < 128 else f"a number of {number.bit_length()} bits"
