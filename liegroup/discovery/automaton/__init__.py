"""The least Moore machine behind a model's classes, and the group or monoid of its words."""

from .approximations import Approximation
from .discover import AutomatonReport, Disagreement, discover_automaton
from .machine import Machine

__all__ = ["Approximation", "AutomatonReport", "Disagreement", "Machine", "discover_automaton"]
