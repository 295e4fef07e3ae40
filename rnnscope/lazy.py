"""Slow libraries that load at their first use, so that listing claims or jobs costs nothing."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["liegroup", "stats", "sympy", "torch"]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> object:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import sympy
    import torch
    from scipy import stats

    import liegroup
else:
    liegroup, stats, sympy, torch = map(_Module, ("liegroup", "scipy.stats", "sympy", "torch"))
