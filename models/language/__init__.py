"""Language models: tensor-space ones, and those that they are compared with."""

# ruff: noqa: F401
from .bidirectional import BidirectionalLM
from .fitting import train_language_model
from .geonn import GeoNN
from .matching import train_to_perplexity
from .ngram import NGramLM
from .recurrent import RecurrentLM
from .sampling import generate
from .tslm import TSLM, StochasticTSLM
