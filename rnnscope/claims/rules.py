"""How evidence becomes a verdict, where several claims go by one rule."""

from collections.abc import Iterable

from .claim import Verdict

# Retraining one network took the paper's own accuracy from 89.7% to 87.3% (§4.3).
RETRAINING_NOISE = 0.024

_WORST_FIRST = (Verdict.NOT_REPRODUCED, Verdict.INCONCLUSIVE, Verdict.CONFIRMED)


def level(comparisons: int) -> float:
    """Return the level of each interval, in a verdict that any one of several could decide.

    This is Bonferroni's correction. It keeps the chance of a wrong verdict at 5% in all.

    >>> level(1), level(5)
    (0.95, 0.99)
    """
    return 1 - 0.05 / comparisons


def agreed(verdicts: Iterable[Verdict]) -> Verdict:
    """Judge a claim from several networks or readings, which must all say the same."""
    different = set(verdicts)
    return different.pop() if len(different) == 1 else Verdict.INCONCLUSIVE


def every(verdicts: Iterable[Verdict]) -> Verdict:
    """Judge a claim that needs all of its parts to hold."""
    return min(verdicts, key=_WORST_FIRST.index)


def within(interval: tuple[float, float] | None, least: float, most: float) -> Verdict:
    """Judge the claim that a quantity lies between two bounds, from its interval.

    >>> [within(interval, 0, 1).value for interval in [(0.2, 0.4), (0.9, 1.1), (2, 3)]]
    ['confirmed', 'inconclusive', 'not_reproduced']
    """
    if interval is None:
        return Verdict.INCONCLUSIVE
    low, high = interval
    if least < low and high < most:
        return Verdict.CONFIRMED
    return Verdict.NOT_REPRODUCED if high <= least or most <= low else Verdict.INCONCLUSIVE


def after_repair(*, printed_holds: bool, repair_holds: bool) -> Verdict:
    """Call a statement a misprint only if it is false and its repair is true."""
    if printed_holds:
        return Verdict.CONFIRMED
    return Verdict.MISPRINT if repair_holds else Verdict.REFUTED
