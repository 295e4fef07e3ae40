"""Where the words lie, how that bears on their action, and how long the initial state matters."""

from .initial_state import InitialStateEffect, initial_state_effect
from .similarity import ActionSimilarity, action_similarity
from .words import WordGeometry, word_geometry

__all__ = [
    "ActionSimilarity",
    "InitialStateEffect",
    "WordGeometry",
    "action_similarity",
    "initial_state_effect",
    "word_geometry",
]
