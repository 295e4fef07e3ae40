"""Searching for the word that takes given states to given targets."""

from .search import Options, Solution, Status, search
from .solve import solve

__all__ = ["Options", "Solution", "Status", "search", "solve"]
