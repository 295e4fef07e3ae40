"""The families of models. Each module named here defines ``FAMILY``."""

import importlib

from ..family import Family

_MODULES = (
    "classifiers",
    "language",
    "liegr",
    "tasks",
    "sentiment",
)
FAMILIES: tuple[Family, ...] = tuple(
    importlib.import_module(f"{__name__}.{name}").FAMILY for name in _MODULES
)
