"""Opening a checkpoint, a state dict, a Hugging Face model or a user's file, for any command."""

from .records import Cell, Hints, LoadedModel
from .sources import load_model, load_models

__all__ = ["Cell", "Hints", "LoadedModel", "load_model", "load_models"]
