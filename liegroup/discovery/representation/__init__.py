"""The matrices by which words act on a model's numeric outputs, and their Lie algebra."""

from .discover import discover_representation
from .report import RepresentationReport

__all__ = ["RepresentationReport", "discover_representation"]
