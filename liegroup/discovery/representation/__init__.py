"""The matrices by which words act on a model's numeric outputs, and their Lie algebra."""

from .discover import RepresentationReport, discover_representation

__all__ = ["RepresentationReport", "discover_representation"]
