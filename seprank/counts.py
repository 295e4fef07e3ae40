"""Counts that know their logarithm before they are built.

A bound is a minimum or maximum of terms, and the terms that lose can have more digits than there
are atoms. So each count gives ``log10`` cheaply, and ``build()`` only on demand.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import flint
import mpmath

from .errors import TooLargeError, check_int

MAX_DIGITS = 100_000
MAX_FACTORS = 50_000

# A context of our own leaves the caller's precision alone. Subtracting log-gammas cancels at most
# 64 bits (see _log10_multiset), so 192 leave every logarithm good far past _TIE.
_mp = mpmath.MPContext()
_mp.prec = 192
_TIE = _mp.mpf("1e-20")
_CHEAP_BITS = 2048


@dataclass(frozen=True)
class Count:
    """A positive integer that ``build()`` writes out, however long that takes.

    ``log10_floor`` is its logarithm. Where that is a long sum, it is a number that the logarithm is
    not below, and ``summed()`` gives the logarithm.
    """

    build: Callable[[], int]
    log10_floor: mpmath.mpf
    summed: Callable[[], mpmath.mpf] | None = None

    @cached_property
    def log10(self) -> mpmath.mpf:
        """Its logarithm."""
        return self.summed() if self.summed else self.log10_floor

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


def power(base: int, exponent: int = 1) -> Count:
    """base ** exponent; a plain number has the exponent 1."""
    return Count(lambda: base**exponent, exponent * _mp.log10(base))


ONE = power(1)


def multiset(kinds: int, count: int) -> Count:
    """((kinds, count)) = C(kinds + count − 1, count)."""
    return Count(lambda: math.comb(kinds + count - 1, count), _log10_multiset(kinds, count))


def nested_multiset(kinds: int, inner_kinds: int, count: int) -> Count:
    """((kinds, ((inner_kinds, count)))), whose inner count can be too long to write out."""
    if kinds == 1:
        return ONE
    inner = multiset(inner_kinds, count)
    rough = inner.build() if inner.log10 < 100 else _mp.power(10, inner.log10)
    return Count(lambda: multiset(kinds, inner.build()).build(), _log10_multiset(kinds, rough))


def _log10_multiset(kinds: int, count: int | mpmath.mpf) -> mpmath.mpf:
    few, many = sorted((kinds - 1, count))
    if isinstance(count, int) and few * (few + many).bit_length() < _CHEAP_BITS:
        return _mp.log10(math.comb(few + many, few))
    if many > few * 2**64:  # Then (many + 1) ... (many + few) is a power of the middle factor.
        rising = few * _mp.log(many + _mp.mpf(few + 1) / 2)  # To within few / 2^132.
    else:
        rising = _mp.loggamma(few + many + 1) - _mp.loggamma(many + 1)
    return (rising - _mp.loggamma(few + 1)) / _mp.ln10


def arrangements(kinds: int, count: int) -> Count:
    """kinds! / (kinds − count)!, the sequences of ``count`` things without a repeat."""
    logarithm = _mp.loggamma(kinds + 1) - _mp.loggamma(kinds - count + 1)
    return Count(lambda: math.perm(kinds, count), logarithm / _mp.ln10)


def product(factor: Callable[[int], Count], over: range, scale: Count = ONE) -> Count:
    """``scale`` times the product of ``factor(i)`` over a range, along which it never falls."""

    def build() -> int:
        return scale.build() * math.prod(factor(index).build() for index in over)

    def summed() -> mpmath.mpf:
        check_factors(len(over))
        return scale.log10 + _mp.fsum(factor(index).log10 for index in over)

    step = max(1, len(over) // 8)
    runs = (over[start : start + step] for start in range(0, len(over), step))
    floor = scale.log10 + _mp.fsum(len(run) * factor(run[0]).log10 for run in runs)
    return Count(build, floor, summed if step > 1 else None)


def least(*terms: Count) -> Count:
    """The minimum of some counts. One whose floor is already too high is never summed."""

    @cache
    def contenders() -> list[Count]:
        best, summed = _mp.inf, []
        for term in sorted(terms, key=lambda term: term.log10_floor):
            if term.log10_floor <= best + _TIE:
                summed.append(term)
                best = min(best, term.log10)
        return [term for term in summed if term.log10 <= best + _TIE]

    return Count(
        build=lambda: min(term.build() for term in contenders()),
        log10_floor=min(term.log10_floor for term in terms),
        summed=lambda: min(term.log10 for term in contenders()),
    )


def greatest(*terms: Count) -> Count:
    """The maximum of some counts."""

    def summed() -> mpmath.mpf:
        return max(term.log10 for term in terms)

    def build() -> int:
        return max(term.build() for term in terms if term.log10 >= summed() - _TIE)

    return Count(build, max(term.log10_floor for term in terms), summed)


def check_factors(count: int) -> int:
    """Return the number of factors in a product, unless it is past the limit."""
    if count > MAX_FACTORS:
        raise TooLargeError(
            f"a bound is limited to {MAX_FACTORS:,} different factors, one for each layer or "
            f"word, and this one needs {count:,}"
        )
    return count


def checked_multiset(kinds: object, count: object) -> Count:
    """Check a caller's arguments to ``multiset``."""
    return multiset(check_int("kinds", kinds), check_int("count", count, min=0))


def format_count(count: int) -> str:
    """Write an integer of any size in decimal, without touching Python's limit on digits.

    >>> len(format_count(300**2000))
    4955
    """
    return str(flint.fmpz(check_int("count", count, min=0)))
