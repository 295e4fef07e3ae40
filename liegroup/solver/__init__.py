"""Searching for the word that takes given states to given targets."""

from .options import Options
from .search import Solution, Status, search
from .solve import solve

__all__ = ["Options", "Solution", "Status", "search", "solve"]
