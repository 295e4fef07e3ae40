"""Separation rank: exact bounds and certificates, tensors, and measurements of trained models."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import CertificateError as CertificateError
from .errors import SeprankError as SeprankError
from .errors import TooLargeError as TooLargeError

if TYPE_CHECKING:
    from . import log10 as log10
    from . import symbolic as symbolic
    from .certificates.certificate import Certificate as Certificate
    from .certificates.certificate import recheck as recheck
    from .certificates.search import certify as certify
    from .designs import Design as Design
    from .designs import design as design
    from .exact.bounds import lower_bound as lower_bound
    from .exact.bounds import multiset as multiset
    from .exact.bounds import paper_bound as paper_bound
    from .exact.bounds import upper_bound as upper_bound
    from .exact.counts import format_count as format_count
    from .measuring.causal import CausalScorer as CausalScorer
    from .measuring.classifier import ClassifierScorer as ClassifierScorer
    from .measuring.language import RecurrentScorer as RecurrentScorer
    from .measuring.measurement import Measurement as Measurement
    from .measuring.measurement import measure as measure
    from .measuring.measurement import measure_cuts as measure_cuts
    from .measuring.samples import draw_sample as draw_sample
    from .rac import RAC as RAC
    from .tensor import *  # noqa: F403

# These modules load mpmath, NumPy, sympy or torch, so each waits until one of its names is used.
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
    "tensor.language": ("contract", "ngram_tensor", "rac_to_train", "train_to_rac"),
    "tensor.matricization": ("matricize", "unmatricize"),
    "tensor.mixtures": ("Mixture", "MixtureBounds", "mixture", "mixture_bounds"),
    "tensor.schmidt_terms": ("Schmidt", "schmidt"),
    "tensor.spectra": ("Spectrum", "cut_spectra", "rank_profile", "separation_rank", "spectrum"),
}
_HOMES = {name: module for module, names in _LAZY.items() for name in names}
_MODULES = ("log10", "symbolic")
_PUBLIC = sorted([*_HOMES, *_MODULES, "CertificateError", "SeprankError", "TooLargeError"])

if not TYPE_CHECKING:  # A type checker cannot read a computed list, and follows the imports above.
    __all__ = _PUBLIC


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(_PUBLIC)
