"""Every architecture, as one record. All that offers a choice of model reads this table.

A record names its classes instead of importing them, so that a help text needs no torch.
"""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .errors import ModelError, one_of

Use = Literal["layer", "classifier", "language_model", "task_encoder"]


@dataclass(frozen=True)
class Recipe:
    """One use of an architecture: the class to build, and the settings that it starts from.

    A class that serves several architectures is told which by its argument ``named_by``.
    """

    network: str
    settings: Mapping[str, Any]
    named_by: str | None = None

    def using(self, **settings: Any) -> "Recipe":
        """Return this recipe with some other settings."""
        return replace(self, settings={**self.settings, **settings})

    def build(self, name: str, *sizes: int, **arguments: Any) -> Any:
        """Return the untrained network of the architecture ``name``."""
        named = {self.named_by: name} if self.named_by else {}
        return resolve(self.network)(*sizes, **named, **arguments)


_POOLED = Recipe(
    ".classifiers.pooled:PooledClassifier",
    {
        "embedding_size": 128,
        "hidden_size": 64,
        "depth": 1,
        "pooling": "max",
        "embedding_dropout": 0.3,
        "word_dropout": 0.1,
        "dropout": 0.5,
        "tokenizer": "words",
        "min_count": 2,
        "learning_rate": 3e-3,
    },
    named_by="architecture",
)
_ADAPTIVE = _POOLED.using(depth=3, mode="steps", ponder_weight=0.001)
_LAST_STATE = Recipe(
    ".classifiers.networks:GRUClassifier",
    {
        "embedding_size": 64,
        "hidden_size": 32,
        "embedding_dropout": 0.0,
        "word_dropout": 0.0,
        "dropout": 0.0,
        "tokenizer": "tweet",
        "min_count": 5,
        "learning_rate": 3e-3,
    },
)
_TRANSPORT = Recipe(
    ".classifiers.networks:TransportClassifier", _LAST_STATE.settings, named_by="architecture"
)
_RATES = {"learning_rate": 0.01, "weight_decay": 0.1}
_RECURRENT_LM = Recipe(".language:RecurrentLM", _RATES, named_by="cell")


@dataclass(frozen=True)
class Architecture:
    """What is known of one architecture. A new recurrent cell need give only its ``layer``.

    The defaults give a pooled classifier with the LSTM's settings, and a language model whose name
    ends in ``-lm``. The layer need not read packed sequences. A checkpoint stores the record's
    name, so add the same record to ``ARCHITECTURES`` before loading one.

    Attributes
    ----------
    layer
        A class called like nn.GRU, or its name as ``"module:Class"``. It is built as
        ``layer(input_size, hidden_size, num_layers=depth, batch_first=True, **arguments)``.
        ``layer(inputs, state=None)`` gives the outputs and the state, whose batch is on axis 1.
    depth_argument
        What the layer calls ``num_layers``, or None if it has one layer only.
    probed
        Whether the layer takes one plain step for each word, so that a tracker can be built on it.
    encoder
        How a pooled classifier runs the layer. The default suits any that reads left to right.
    classifier, language_model, task_encoder
        A :class:`Recipe` for each use, or None if the architecture has no such use.
    """

    layer: str | type | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    depth_argument: str | None = "num_layers"
    probed: bool = True
    encoder: str = ".classifiers.pooled:CausalEncoder"
    classifier: Recipe | None = _POOLED
    language_model: Recipe | None = _RECURRENT_LM
    task_encoder: Recipe | None = None


def _adaptive(layer: str, classifier: Recipe, task_encoder: Recipe | None = None) -> Architecture:
    return Architecture(
        f".adaptive:{layer}",
        depth_argument="max_depth",
        probed=False,
        encoder=".classifiers.pooled:AdaptiveEncoder",
        classifier=classifier,
        language_model=None,
        task_encoder=task_encoder,
    )


def _transport(connection: str, **settings: int) -> Architecture:
    return Architecture(
        ".transport:TransportRNN",
        {"connection": connection},
        depth_argument=None,
        classifier=_TRANSPORT.using(**settings),
        language_model=None,
    )


def _linear(name: str, layer: str, **arguments: int) -> dict[str, Architecture]:
    """Return a linear cell's two records: with eigenvalues from 0, and from −1."""
    return {
        name + suffix: Architecture(f".cells:{layer}", {**arguments, "eigenvalues": (lowest, 1)})
        for suffix, lowest in (("", 0), ("-negative", -1))
    }


def _language_model(network: str, **rates: float) -> Architecture:
    return Architecture(classifier=None, language_model=Recipe(network, _RATES | rates))


ARCHITECTURES: dict[str, Architecture] = {
    "adaptive-bilstm": _adaptive(
        "AdaptiveBiLSTM",
        _ADAPTIVE.using(join="concat", pretraining_epochs=0, shortlist=None),
        Recipe(".tasks.encoder:adaptive_layers", {"depth": 3}),
    ),
    "adaptive-lstm": _adaptive("AdaptiveLSTM", _ADAPTIVE),
    "bilstm": Architecture(
        "torch.nn:LSTM",
        {"bidirectional": True},
        encoder=".classifiers.pooled:PackedEncoder",
        language_model=Recipe(".language:BidirectionalLM", _RATES).using(learning_rate=0.015),
        task_encoder=Recipe(".tasks.encoder:stacked_layers", {"depth": 1}),
    ),
    "lstm": Architecture(
        "torch.nn:LSTM",
        encoder=".classifiers.pooled:PackedEncoder",
        language_model=_RECURRENT_LM.using(learning_rate=0.015),
    ),
    "transformer": Architecture(
        encoder=".classifiers.pooled:TransformerEncoder",
        classifier=_POOLED.using(hidden_size=128, depth=2, learning_rate=1e-3),
        language_model=None,
    ),
    "gru": Architecture("torch.nn:GRU", classifier=_LAST_STATE.using(initial_state="uniform")),
    "transport": _transport("gru", order=2),
    "linear-transport": _transport("linear", embedding_size=32, hidden_size=8, order=1),
    "tslm": _language_model(".language:TSLM"),
    "stochastic-tslm": _language_model(
        ".language:StochasticTSLM", learning_rate=0.2, weight_decay=0.0
    ),
    "geonn": _language_model(".language:GeoNN"),
    **_linear("mingru", "MinGRU"),
    **_linear("ssm", "SelectiveSSM"),
    **_linear("deltanet", "DeltaNet"),
    **_linear("deltanet-2", "DeltaNet", reflections=2),
}
"""Each `Architecture`, by the name that `build_layer` and ``rnnscope train --model`` take."""


def build_layer(name: str, input_size: int, hidden_size: int, depth: int = 1, **more: Any) -> Any:
    """Return an architecture's bare recurrent layer. ``more`` is passed to its class.

    >>> build_layer("gru", 8, 16, depth=2, batch_first=True)
    GRU(8, 16, num_layers=2, batch_first=True)
    """
    record = ARCHITECTURES[one_of("the layer", name, architectures_with("layer"))]
    if record.depth_argument:
        more[record.depth_argument] = depth
    elif depth != 1:
        raise ModelError(f"{name} has one layer; got a depth of {depth}")
    return resolve(record.layer)(input_size, hidden_size, **{**record.arguments, **more})


def architectures_with(use: Use, network: type | None = None) -> dict[str, Any]:
    """Return that field of each record that has it, or of those whose recipe builds ``network``."""
    found = {name: getattr(record, use) for name, record in ARCHITECTURES.items()}
    return {
        name: one
        for name, one in found.items()
        if one and (network is None or one.network.endswith(f":{network.__name__}"))
    }


def language_models() -> dict[str, str]:
    """Map each language model's name to its record's. It adds ``-lm`` to a classifier's name."""
    classifiers = architectures_with("classifier")
    return {
        name + "-lm" * (name in classifiers): name for name in architectures_with("language_model")
    }


def stored_classes(use: Use) -> tuple[str, ...]:
    """Return the names under which checkpoints hold the networks of one use."""
    return tuple(
        dict.fromkeys(one.network.partition(":")[2] for one in architectures_with(use).values())
    )


def resolve(named: Any) -> Any:
    """Import what ``"module:name"`` names. Anything but a string is returned as it is."""
    if not isinstance(named, str):
        return named
    module, _, name = named.partition(":")
    return getattr(importlib.import_module(module, __package__), name)
