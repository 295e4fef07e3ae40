"""The public names. Importing them loads torch, and makes every model known to checkpoints."""

# ruff: noqa: F401 (a name outside __all__ is for checkpoints or the application)

from typing import TYPE_CHECKING

from .adaptive import AdaptiveBiLSTM, AdaptiveLM, AdaptiveLSTM, halting_weights
from .architectures import ARCHITECTURES, Architecture, build_layer
from .cells import DeltaNet, MinGRU, SelectiveSSM
from .checkpoints import Checkpoint, storable
from .classifiers.gru import GRUClassifier, LastStateClassifier
from .classifiers.pooled import PooledClassifier
from .classifiers.transport import TransportClassifier
from .errors import CheckpointError, DivergedError, ModelError
from .language import (
    TSLM,
    BidirectionalLM,
    GeoNN,
    NGramLM,
    RecurrentLM,
    StochasticTSLM,
    generate,
    train_language_model,
    train_to_perplexity,
)
from .liegr import Cooccurrences, LieGr, count_cooccurrences, train_liegr
from .tasks import (
    TASKS,
    CoreferenceResolver,
    EntityTagger,
    Parser,
    POSTagger,
    SenseClassifier,
    SentimentClassifier,
    TaskModel,
)
from .text import Tokenizer, Vocabulary
from .text.vectors import WordVectors, load_vectors
from .tracking import Tracker, TrackingTask, tracking_task, train_tracker
from .training import (
    History,
    TrainingOptions,
    choose_device,
    list_devices,
    mean_loss,
    pad,
    seeded,
    train,
)
from .transport import TransportRNN

if TYPE_CHECKING:
    from .classifiers.estimator import TextClassifier

__all__ = [
    "ARCHITECTURES",
    "TASKS",
    "TSLM",
    "AdaptiveBiLSTM",
    "AdaptiveLM",
    "AdaptiveLSTM",
    "Architecture",
    "BidirectionalLM",
    "Checkpoint",
    "CheckpointError",
    "Cooccurrences",
    "CoreferenceResolver",
    "DeltaNet",
    "DivergedError",
    "EntityTagger",
    "GRUClassifier",
    "GeoNN",
    "History",
    "LieGr",
    "MinGRU",
    "ModelError",
    "NGramLM",
    "POSTagger",
    "Parser",
    "RecurrentLM",
    "SelectiveSSM",
    "SenseClassifier",
    "SentimentClassifier",
    "StochasticTSLM",
    "TaskModel",
    "TextClassifier",
    "Tokenizer",
    "Tracker",
    "TrackingTask",
    "TrainingOptions",
    "TransportClassifier",
    "TransportRNN",
    "Vocabulary",
    "WordVectors",
    "build_layer",
    "choose_device",
    "count_cooccurrences",
    "generate",
    "halting_weights",
    "list_devices",
    "load_vectors",
    "mean_loss",
    "pad",
    "seeded",
    "storable",
    "tracking_task",
    "train",
    "train_language_model",
    "train_liegr",
    "train_to_perplexity",
    "train_tracker",
]
