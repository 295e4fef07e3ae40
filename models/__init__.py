"""The papers' models as torch modules, with one trainer and one checkpoint format."""

from typing import TYPE_CHECKING, Any

from .adaptive import AdaptiveBiLSTM, AdaptiveLM, AdaptiveLSTM, halting_weights
from .checkpoints import Checkpoint, storable
from .classifiers.gru import GRUClassifier
from .classifiers.pooled import PooledClassifier  # noqa: F401 (so that checkpoints know it)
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
from .training import History, TrainingOptions, choose_device, mean_loss, pad, seeded, train
from .transport import TransportRNN

if TYPE_CHECKING:
    from .classifiers.estimator import TextClassifier

__all__ = [
    "TASKS",
    "TSLM",
    "AdaptiveBiLSTM",
    "AdaptiveLM",
    "AdaptiveLSTM",
    "BidirectionalLM",
    "Checkpoint",
    "CheckpointError",
    "Cooccurrences",
    "CoreferenceResolver",
    "DivergedError",
    "EntityTagger",
    "GRUClassifier",
    "GeoNN",
    "History",
    "LieGr",
    "ModelError",
    "NGramLM",
    "POSTagger",
    "Parser",
    "RecurrentLM",
    "SenseClassifier",
    "SentimentClassifier",
    "StochasticTSLM",
    "TaskModel",
    "TextClassifier",
    "Tokenizer",
    "TrainingOptions",
    "TransportClassifier",
    "TransportRNN",
    "Vocabulary",
    "WordVectors",
    "choose_device",
    "count_cooccurrences",
    "generate",
    "halting_weights",
    "load_vectors",
    "mean_loss",
    "pad",
    "seeded",
    "storable",
    "train",
    "train_language_model",
    "train_liegr",
    "train_to_perplexity",
]


def __getattr__(name: str) -> Any:
    """Load scikit-learn only for those who use the estimator."""
    if name == "TextClassifier":
        from .classifiers.estimator import TextClassifier

        return TextClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
