"""Showing a result in a notebook, while its ``repr`` stays as it is for programs."""

from collections.abc import Sequence
from typing import Any

import mpmath

_MAX_VALUES = 8


class Shown:
    """A result that a notebook shows as a summary in words, alone or inside a tuple or a dict."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # IPython prefers a class's own __repr__ to a _repr_pretty_ that it only inherits.
        cls._repr_pretty_ = Shown._repr_pretty_  # type: ignore[method-assign]

    def _summary(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        first, *others = self._summary().splitlines()
        printer.text(first)
        for line in others:
            printer.break_()
            printer.text(line)


def leading(values: Sequence[Any] | Any) -> str:
    """Write the first few of some floats, fractions or mpmath numbers.

    >>> leading([2 / 3] + [0] * 999)
    '0.667 0.0 0.0 0.0 0.0 0.0 0.0 0.0 … (1,000 in all)'
    """
    shown = [mpmath.nstr(mpmath.mpmathify(value), 3) for value in values[:_MAX_VALUES]]
    more = f" … ({len(values):,} in all)" if len(values) > _MAX_VALUES else ""
    return (" ".join(shown) or "none") + more
