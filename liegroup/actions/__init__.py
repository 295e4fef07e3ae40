"""A recurrent cell seen as an action of words on flat states."""

from .action import Action, Cell
from .adapt import as_action

__all__ = ["Action", "Cell", "as_action"]
