"""The options that describe a network's size, and the reading of their numbers."""

import math
import re
from decimal import Decimal
from enum import StrEnum
from typing import Annotated

from rnnscope.analyses.bounds import MAX_ROWS
from rnnscope.errors import UserError
from seprank.bounds import MAX_SIZE
from seprank.counts import MAX_DIGITS

from .options import flag

_NUMBER = re.compile(r"(\d+)(?:(?:\.(\d+))?e\+?(\d+)|\^(\d+))?", re.ASCII)
_RANGE = re.compile(r"(\d+)(?:-|\.\.|:)(\d+)(?::(\d+))?", re.ASCII)
_GROUPED = re.compile(r",0\d")


class InputKind(StrEnum):
    """What the words are."""

    vocabulary = "vocabulary"
    continuous = "continuous"


InputsFlag = Annotated[InputKind, flag("", "Words are the m one-hot vectors, or any vectors.")]
CutFlag = Annotated[int | None, flag("K", "Words left of the cut; half by default.")]


def read_number(flag: str, text: str, most_power: int = MAX_DIGITS) -> int:
    """Read a whole number up to 10^most_power, which may be written as a power.

    >>> read_number("--rank", "2e3"), read_number("--rank", "2^10"), read_number("--rank", "1_000")
    (2000, 1024, 1000)
    >>> read_number("--rank", "1.25e3")
    1250
    """
    match = _NUMBER.fullmatch(text.strip().lower().replace("_", ""))
    whole, decimals, tens, power = match.groups("") if match else ("",) * 4
    if not match or (zeros := _integer(tens or "0") - len(decimals)) < 0:
        raise UserError(f"{flag} takes a whole number such as 500, 5e6 or 2^40; got {text!r}")
    base, exponent = _integer(whole + decimals), _integer(power or "1")
    if base == 0:
        return 0**exponent
    if zeros <= most_power and (base == 1 or exponent <= (most_power + 1) / math.log10(base)):
        number = base**exponent * 10**zeros
        if number <= 10**most_power:
            return number
    shown = text if len(text) <= 40 else f"a number of {len(text):,} characters"
    limit = f"{10**most_power:,}" if most_power <= 24 else f"10^{most_power}"
    raise UserError(f"{flag} must be at most {limit}; got {shown}")


def _integer(digits: str) -> int:
    return int(Decimal(digits))  # int() alone refuses more than 4,300 digits.


def read_numbers(flag: str, text: str) -> list[int]:
    """Read a list of numbers and inclusive ranges, which may have a step.

    >>> read_numbers("--width", "1-3,8,20-60:20")
    [1, 2, 3, 8, 20, 40, 60]
    """
    if _GROUPED.search(text):
        raise UserError(
            f"in {flag} a comma separates values, so write 50000, not 50,000; got {text}"
        )
    numbers: list[int] = []
    for part in text.split(","):
        if span := _RANGE.fullmatch(part.strip()):
            first, last, step = map(_integer, span.groups("1"))
            if first > last or not step:
                raise UserError(f"a range in {flag} must rise, by a step of 1 or more; got {part}")
            numbers += range(first, last + 1, step)[: MAX_ROWS + 1]
        else:
            numbers.append(read_number(flag, part, round(math.log10(MAX_SIZE))))
        if len(numbers) > MAX_ROWS:
            raise UserError(f"{flag} takes at most {MAX_ROWS:,} values; got {text}")
    return numbers
