"""The questions that Cantrell (2018, §6) leaves open, and the structure that the answers name."""

from .find import find_structure
from .report import StructureReport

__all__ = ["StructureReport", "find_structure"]
