"""Where the words lie, how that bears on their action, and how long the initial state matters."""

from .effects import ActionSimilarity, InitialStateEffect, action_similarity, initial_state_effect
from .words import WordGeometry, word_geometry

__all__ = [
    "ActionSimilarity",
    "InitialStateEffect",
    "WordGeometry",
    "action_similarity",
    "initial_state_effect",
    "word_geometry",
]
