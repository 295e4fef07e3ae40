"""Opening a checkpoint, a foreign state dict or a Hugging Face model, for every command."""

from .records import Cell, Hints, LoadedModel
from .sources import load_model

__all__ = ["Cell", "Hints", "LoadedModel", "load_model"]
