"""Counts that know their logarithm before they are built.

A bound is a minimum or maximum of terms, and the terms that lose can have more digits than there
are atoms. So each count is a small tree that gives ``log10`` cheaply and ``build()`` on demand.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import mpmath

from .errors import TooLargeError, check_int

MAX_DIGITS = 100_000
MAX_FACTORS = 50_000

# A context of our own leaves the caller's precision alone. Subtracting log-gammas cancels at most
# 64 bits (see Multiset.log10), so 192 bits leave every logarithm good far past _TIE.
_mp = mpmath.MPContext()
_mp.prec = 192
_TIE = _mp.mpf("1e-20")
_CHEAP_BITS = 2048


class Count(ABC):
    """A positive integer that has not been written out."""

    @property
    @abstractmethod
    def log10(self) -> Any:
        """Its logarithm, as an mpmath number."""

    @abstractmethod
    def build(self) -> int:
        """Write it out, however long that takes."""

    @property
    def log10_floor(self) -> Any:
        """A number that the logarithm is not below, and that is always cheap."""
        return self.log10

    @property
    def rough(self) -> Any:
        """The count as an int if it is short, or else as an mpmath number."""
        return self.build() if self.log10 < 100 else _mp.power(10, self.log10)

    def exact(self, name: str) -> int:
        """Write it out, or refuse and point to the function ``seprank.log10.<name>``."""
        if self.log10 >= MAX_DIGITS - _TIE:
            raise TooLargeError(
                f"exact values are limited to {MAX_DIGITS:,} digits, and this {name} is "
                f"10^{_mp.nstr(self.log10, 12)}; seprank.log10.{name} gives its logarithm"
            )
        return self.build()

    def reaches(self, goal: int) -> bool:
        """Say exactly whether the count is at least ``goal``, building it only on a near tie."""
        needed = _mp.log10(goal)
        if self.log10_floor > needed + _TIE:
            return True
        gap = self.log10 - needed
        return self.build() >= goal if abs(gap) < _TIE else gap > 0


@dataclass(frozen=True)
class Power(Count):
    """base ** exponent; a plain number has the exponent 1."""

    base: int
    exponent: int = 1

    @cached_property
    def log10(self) -> Any:
        return self.exponent * _mp.log10(self.base)

    @property
    def rough(self) -> Any:
        return self.base if self.exponent == 1 else super().rough

    def build(self) -> int:
        return self.base**self.exponent


@dataclass(frozen=True)
class Multiset(Count):
    """((kinds, count)) = C(kinds + count − 1, count)."""

    kinds: int
    count: int | Count

    @cached_property
    def log10(self) -> Any:
        count = self.count.rough if isinstance(self.count, Count) else self.count
        few, many = sorted((self.kinds - 1, count))
        if few == 0:
            return _mp.zero
        if isinstance(count, int) and few * (few + many).bit_length() < _CHEAP_BITS:
            return _mp.log10(math.comb(few + many, few))
        if many > few * 2**64:  # Then (many + 1) ... (many + few) is a power of the middle factor.
            rising = few * _mp.log(many + _mp.mpf(few + 1) / 2)  # To within few / 2^132.
        else:
            rising = _mp.loggamma(few + many + 1) - _mp.loggamma(many + 1)
        return (rising - _mp.loggamma(few + 1)) / _mp.ln10

    def build(self) -> int:
        if self.kinds == 1:  # The one case where a short count can hide a vast inner one.
            return 1
        count = self.count.build() if isinstance(self.count, Count) else self.count
        return math.comb(self.kinds + count - 1, count)


@dataclass(frozen=True)
class Arrangements(Count):
    """kinds! / (kinds − count)!, the sequences of ``count`` things without a repeat."""

    kinds: int
    count: int

    @cached_property
    def log10(self) -> Any:
        if self.count * self.kinds.bit_length() < _CHEAP_BITS:
            return _mp.log10(self.build())
        return (_mp.loggamma(self.kinds + 1) - _mp.loggamma(self.kinds - self.count + 1)) / _mp.ln10

    def build(self) -> int:
        return math.perm(self.kinds, self.count)


@dataclass(frozen=True)
class Product(Count):
    """``scale`` times the product of ``factor(i)`` over a range, along which it never falls."""

    factor: Callable[[int], Count]
    over: range
    scale: Count = Power(1)

    @cached_property
    def log10(self) -> Any:
        check_factors(len(self.over))
        return self.scale.log10 + _mp.fsum(self.factor(index).log10 for index in self.over)

    @cached_property
    def log10_floor(self) -> Any:
        step = max(1, len(self.over) // 8)
        runs = (self.over[start : start + step] for start in range(0, len(self.over), step))
        return self.scale.log10 + _mp.fsum(len(run) * self.factor(run[0]).log10 for run in runs)

    def build(self) -> int:
        return self.scale.build() * math.prod(self.factor(index).build() for index in self.over)


@dataclass(frozen=True)
class Least(Count):
    """The minimum of some counts."""

    terms: Sequence[Count]

    @cached_property
    def _contenders(self) -> list[Count]:
        first, *others = sorted(self.terms, key=lambda term: term.log10_floor)
        best, summed = first.log10, [first]
        for term in others:
            if term.log10_floor <= best + _TIE:
                summed.append(term)
                best = min(best, term.log10)
        return [term for term in summed if term.log10 <= best + _TIE]

    @cached_property
    def log10(self) -> Any:
        return min(term.log10 for term in self._contenders)

    def reaches(self, goal: int) -> bool:
        return all(term.reaches(goal) for term in self.terms)

    def build(self) -> int:
        return min(term.build() for term in self._contenders)


@dataclass(frozen=True)
class Greatest(Count):
    """The maximum of some counts."""

    terms: Sequence[Count]

    @cached_property
    def log10(self) -> Any:
        return max(term.log10 for term in self.terms)

    def reaches(self, goal: int) -> bool:
        return any(term.reaches(goal) for term in self.terms)

    def build(self) -> int:
        return max(term.build() for term in self.terms if term.log10 >= self.log10 - _TIE)


def check_factors(count: int) -> int:
    """Return the number of factors in a product, unless it is past the limit."""
    if count > MAX_FACTORS:
        raise TooLargeError(
            f"a bound is limited to {MAX_FACTORS:,} different factors, one for each layer or "
            f"word, and this one needs {count:,}"
        )
    return count


def checked_multiset(kinds: object, count: object) -> Multiset:
    """Check a caller's arguments to ``multiset``."""
    return Multiset(check_int("kinds", kinds), check_int("count", count, min=0))


def format_count(count: int) -> str:
    """Write an integer of any size in decimal, without touching Python's limit on digits.

    >>> len(format_count(300**2000))
    4955
    """
    count = check_int("count", count, min=0)
    if count.bit_length() <= _CHEAP_BITS:  # Python's limit is never under 640 digits.
        return str(count)

    import flint

    return str(flint.fmpz(count))
