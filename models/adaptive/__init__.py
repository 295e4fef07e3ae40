"""LSTMs that choose how deep to go at each token."""

from .halting import halting_weights
from .lstm import AdaptiveBiLSTM, AdaptiveLSTM, Pondered
from .schedule import AdaptiveLM

__all__ = ["AdaptiveBiLSTM", "AdaptiveLM", "AdaptiveLSTM", "Pondered", "halting_weights"]
