"""The separation rank of a given tensor: dense, a tensor train, or in CP form."""

from .language import contract, ngram_tensor, rac_to_train, train_to_rac
from .matricization import matricize, unmatricize
from .mixtures import Mixture, MixtureBounds, mixture, mixture_bounds
from .schmidt_terms import Schmidt, schmidt
from .spectra import Spectrum, cut_spectra, rank_profile, separation_rank, spectrum

__all__ = [
    "Mixture",
    "MixtureBounds",
    "Schmidt",
    "Spectrum",
    "contract",
    "cut_spectra",
    "matricize",
    "mixture",
    "mixture_bounds",
    "ngram_tensor",
    "rac_to_train",
    "rank_profile",
    "schmidt",
    "separation_rank",
    "spectrum",
    "train_to_rac",
    "unmatricize",
]
