"""The architectures that TextClassifier offers, and the settings that each starts from."""

from collections.abc import Mapping
from typing import Any

import torch

from .._checks import one_of
from .._limits import build_within_limit
from ..errors import ModelError
from .base import Classifier
from .gru import GRUClassifier
from .pooled import PooledClassifier
from .transport import ARCHITECTURES as TRANSPORTS
from .transport import TransportClassifier

_POOLED = {
    "embedding_size": 128,
    "hidden_size": 64,
    "depth": 1,
    "pooling": "max",
    "embedding_dropout": 0.3,
    "word_dropout": 0.1,
    "dropout": 0.5,
    "min_count": 2,
    "learning_rate": 3e-3,
}
_ADAPTIVE = _POOLED | {"depth": 3, "mode": "steps", "ponder_weight": 0.001}
_LAST_STATE = {
    "embedding_size": 64,
    "hidden_size": 32,
    "embedding_dropout": 0.0,
    "word_dropout": 0.0,
    "dropout": 0.0,
    "min_count": 5,
    "learning_rate": 3e-3,
}
DEFAULTS: dict[str, dict[str, Any]] = {
    "adaptive-bilstm": _ADAPTIVE | {"join": "concat", "pretraining_epochs": 0},
    "adaptive-lstm": _ADAPTIVE,
    "bilstm": _POOLED,
    "lstm": _POOLED,
    "transformer": _POOLED | {"hidden_size": 128, "depth": 2, "learning_rate": 1e-3},
    "gru": _LAST_STATE | {"initial_state": "uniform"},
    "transport": _LAST_STATE | {"order": 2},
    "linear-transport": _LAST_STATE | {"embedding_size": 32, "hidden_size": 8, "order": 1},
}
_TRAINING = ("min_count", "learning_rate", "pretraining_epochs")
_NAMES = sorted({name for defaults in DEFAULTS.values() for name in defaults})


def settle(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the architecture's defaults, and refuse a setting that it would ignore."""
    architecture = one_of("architecture", parameters["architecture"], DEFAULTS)
    defaults = DEFAULTS[architecture]
    for name in _NAMES:
        if name not in defaults and parameters[name] is not None:
            users = ", ".join(other for other in DEFAULTS if name in DEFAULTS[other])
            raise ModelError(f"{name} applies to {users}; the architecture is {architecture}")
    return {
        name: default if parameters[name] is None else parameters[name]
        for name, default in defaults.items()
    }


def build_network(
    architecture: str, settings: Mapping[str, Any], vocabulary_size: int, classes: int
) -> Classifier:
    """Build the network on the CPU, having first counted its weights without allocating them."""
    shape = {name: value for name, value in settings.items() if name not in _TRAINING}

    def build() -> Classifier:
        if architecture == "gru":
            return GRUClassifier(vocabulary_size, classes, **shape)
        kind = TransportClassifier if architecture in TRANSPORTS else PooledClassifier
        return kind(vocabulary_size, classes, architecture=architecture, **shape)

    with torch.device("cpu"):
        return build_within_limit(build)
