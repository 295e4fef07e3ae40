"""The papers' models as torch modules, with one trainer and one checkpoint format."""

import importlib
from typing import TYPE_CHECKING, Any

# ruff: noqa: F401, F403
from .architectures import ARCHITECTURES, Architecture, having, language_models, stored_classes
from .placement import placed

if TYPE_CHECKING:
    from ._public import *
    from ._public import LastStateClassifier


def __getattr__(name: str) -> Any:
    """Load torch when a name is first used, and scikit-learn only for the estimator."""
    home = ".classifiers.estimator" if name == "TextClassifier" else "._public"
    if name == "__all__" or not name.startswith("_"):
        found = vars(importlib.import_module(home, __name__)) | globals()
        if name in found:
            return globals().setdefault(name, found[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __getattr__("__all__")
