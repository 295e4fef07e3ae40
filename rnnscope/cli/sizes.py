"""The options that describe a network's size, and the reading of their numbers."""

import re
from enum import StrEnum
from typing import Annotated

from rnnscope.analyses.bounds import MAX_ROWS
from rnnscope.errors import UserError

from .options import flag

_NUMBER = re.compile(r"(\d{1,40})(?:e(\d{1,4})|\^(\d{1,4}))?", re.ASCII)
_RANGE = re.compile(r"(\d{1,20})(?:-|\.\.|:)(\d{1,20})(?::(\d{1,20}))?", re.ASCII)
_GROUPED = re.compile(r",0\d")


class InputKind(StrEnum):
    """What the words are."""

    vocabulary = "vocabulary"
    continuous = "continuous"


InputsFlag = Annotated[InputKind, flag("", "Words are the m one-hot vectors, or any vectors.")]
CutFlag = Annotated[int | None, flag("K", "Words left of the cut; half by default.")]


def read_number(flag: str, text: str) -> int:
    """Read a whole number that may be written as a power.

    >>> read_number("--rank", "2e3"), read_number("--rank", "2^10"), read_number("--rank", "1_000")
    (2000, 1024, 1000)
    """
    match = _NUMBER.fullmatch(text.strip().lower().replace("_", ""))
    if not match:
        raise UserError(f"{flag} takes a whole number such as 500, 5e6 or 2^40; got {text!r}")
    return int(match[1]) ** int(match[3] or 1) * 10 ** int(match[2] or 0)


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
            first, last, step = int(span[1]), int(span[2]), int(span[3] or 1)
            if first > last or not step:
                raise UserError(f"a range in {flag} must rise, by a step of 1 or more; got {part}")
            numbers += range(first, last + 1, step)[: MAX_ROWS + 1]
        else:
            numbers.append(read_number(flag, part))
        if len(numbers) > MAX_ROWS:
            raise UserError(f"{flag} takes at most {MAX_ROWS:,} values; got {text}")
    return numbers
