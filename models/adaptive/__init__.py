"""LSTMs that choose how deep to go at each token."""

from .halting import halting_weights
from .lstm import AdaptiveBiLSTM, AdaptiveLSTM, Pondered

__all__ = ["AdaptiveBiLSTM", "AdaptiveLSTM", "Pondered", "halting_weights"]
