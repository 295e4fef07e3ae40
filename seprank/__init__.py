"""Separation rank: exact bounds and certificates, tensors, and measurements of trained models."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import CertificateError, SeprankError, TooLargeError

if TYPE_CHECKING:
    from . import log10, symbolic
    from .certificates.certificate import Certificate, recheck
    from .certificates.search import certify
    from .designs import Design, design
    from .exact.bounds import lower_bound, multiset, paper_bound, upper_bound
    from .exact.counts import format_count
    from .measuring.causal import CausalScorer
    from .measuring.classifier import ClassifierScorer
    from .measuring.language import RecurrentScorer
    from .measuring.measurement import Measurement, measure, measure_cuts
    from .measuring.samples import draw_sample
    from .rac import RAC
    from .tensor import *  # noqa: F403

# ruff: noqa: F405
__all__ = [
    "RAC",
    "CausalScorer",
    "Certificate",
    "CertificateError",
    "ClassifierScorer",
    "Design",
    "Measurement",
    "Mixture",
    "MixtureBounds",
    "RecurrentScorer",
    "Schmidt",
    "SeprankError",
    "Spectrum",
    "TooLargeError",
    "certify",
    "contract",
    "cut_spectra",
    "design",
    "draw_sample",
    "format_count",
    "log10",
    "lower_bound",
    "matricize",
    "measure",
    "measure_cuts",
    "mixture",
    "mixture_bounds",
    "multiset",
    "ngram_tensor",
    "paper_bound",
    "rac_to_train",
    "rank_profile",
    "recheck",
    "schmidt",
    "separation_rank",
    "spectrum",
    "symbolic",
    "train_to_rac",
    "unmatricize",
    "upper_bound",
]

# These modules load mpmath, NumPy, sympy or torch, so each waits until one of its names is used.
# A name that is not listed here is in `tensor`.
_LAZY = {
    "exact.bounds": ("lower_bound", "multiset", "paper_bound", "upper_bound"),
    "exact.counts": ("format_count",),
    "rac": ("RAC",),
    "certificates.search": ("certify",),
    "certificates.certificate": ("Certificate", "recheck"),
    "designs": ("Design", "design"),
    "measuring.measurement": ("Measurement", "measure", "measure_cuts"),
    "measuring.samples": ("draw_sample",),
    "measuring.classifier": ("ClassifierScorer",),
    "measuring.language": ("RecurrentScorer",),
    "measuring.causal": ("CausalScorer",),
}


def __getattr__(name: str) -> Any:
    if name in ("log10", "symbolic"):
        return importlib.import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = next((module for module, names in _LAZY.items() if name in names), "tensor")
    globals()[name] = getattr(importlib.import_module(f".{module}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
