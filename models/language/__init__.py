"""Language models: tensor-space ones, and those that they are compared with."""

from .bidirectional import BidirectionalLM
from .fitting import train_language_model
from .ngram import NGramLM
from .recurrent import RecurrentLM
from .tslm import TSLM, StochasticTSLM

__all__ = [
    "TSLM",
    "BidirectionalLM",
    "NGramLM",
    "RecurrentLM",
    "StochasticTSLM",
    "train_language_model",
]
