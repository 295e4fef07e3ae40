"""A typed cell as the text that a person sees in it."""

from datetime import date, time, timedelta
from decimal import Decimal
from math import isnan
from typing import Any


def as_text(value: Any) -> Any:
    """Write a number, date or truth value as text. NaN becomes None; the rest is unchanged.

    >>> as_text(1.0), as_text(2.5), as_text(True), as_text([3])
    ('1', '2.5', 'true', ['3'])
    """
    if isinstance(value, float):
        return None if isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, int | Decimal | date | time | timedelta):
        return str(value).lower()
    return list(map(as_text, value)) if isinstance(value, list) else value
