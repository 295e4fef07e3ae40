"""Where a network keeps its state, in which irreps, and whether its outputs depend on that."""

from .measure import Drift, Irrep, Localization, SiteReport, localize

__all__ = ["Drift", "Irrep", "Localization", "SiteReport", "localize"]
