"""Words as rotations, pretrained from co-occurrence."""

from .counts import Cooccurrences, count_cooccurrences
from .fitting import train_liegr
from .model import LieGr

__all__ = ["Cooccurrences", "LieGr", "count_cooccurrences", "train_liegr"]
