"""The search of Cantrell (2018, §4.3) for a projection of the state in which the axioms hold."""

from .report import ProjectionReport
from .search import search_projection

__all__ = ["ProjectionReport", "search_projection"]
