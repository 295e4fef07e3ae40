"""The papers' models as torch modules, with one trainer and one checkpoint format."""

from .checkpoints import Checkpoint, storable
from .classifiers.gru import GRUClassifier
from .errors import CheckpointError, DivergedError, ModelError
from .text import Tokenizer, Vocabulary
from .training import History, TrainingOptions, mean_loss, pad, seeded, train

__all__ = [
    "Checkpoint",
    "CheckpointError",
    "DivergedError",
    "GRUClassifier",
    "History",
    "ModelError",
    "Tokenizer",
    "TrainingOptions",
    "Vocabulary",
    "mean_loss",
    "pad",
    "seeded",
    "storable",
    "train",
]
