"""Layers whose step is linear in the state, which people compare on state tracking."""

from .deltanet import DeltaNet
from .diagonal import MinGRU, SelectiveSSM

__all__ = ["DeltaNet", "MinGRU", "SelectiveSSM"]
