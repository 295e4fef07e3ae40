"""The verdict on a statement that has a proposed repair."""

from ..claim import Verdict


def after_repair(*, printed_holds: bool, repair_holds: bool) -> Verdict:
    """Call a statement a misprint only if it is false and its repair is true."""
    if printed_holds:
        return Verdict.CONFIRMED
    return Verdict.MISPRINT if repair_holds else Verdict.REFUTED
