"""Language models: tensor-space ones, and those that they are compared with."""

# ruff: noqa: F401
from .fitting import train_language_model, train_to_perplexity
from .networks import BidirectionalLM, GeoNN, RecurrentLM, generate
from .ngram import NGramLM
from .tslm import TSLM, StochasticTSLM
