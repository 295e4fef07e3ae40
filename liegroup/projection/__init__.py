"""The search of Cantrell (2018, §4.3) for a projection of the state in which the axioms hold."""

from .report import ProjectionReport
from .search import compare_projections, search_projection

__all__ = ["ProjectionReport", "compare_projections", "search_projection"]
