"""LSTMs that choose how deep to go at each token."""

from .halting import halting_weights
from .lstm import ACTOutput, AdaptiveBiLSTM, AdaptiveLSTM
from .pretraining import AdaptiveLM

__all__ = ["ACTOutput", "AdaptiveBiLSTM", "AdaptiveLM", "AdaptiveLSTM", "halting_weights"]
