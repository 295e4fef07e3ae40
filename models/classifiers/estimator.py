"""The scikit-learn estimator over raw strings."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._limits import build_within_limit
from ..adaptive import AdaptiveLM
from ..architectures import architectures_with, resolve
from ..checkpoints import Checkpoint
from ..errors import CheckpointError, DivergedError, ModelError, check_int, one_of, positive
from ..text import Tokenizer, Vocabulary, warn_of_unknown_words
from ..training import Epoch, History, Progress, TrainingOptions, choose_device, seeded, train
from ..training.batches import LONG
from ..vectors import WordVectors, names_a_file, read_input_table, read_vectors
from .inputs import as_rows, as_texts, row_weights
from .networks import RANDOM_DEVIATION, Classifier, Example

_Row = TypeVar("_Row")
_PRETRAINED_DEVIATION = 0.4
_LOGITS_AT_ONCE = 2**22
_TRAINING = ("tokenizer", "min_count", "learning_rate", "pretraining_epochs", "shortlist")
_PRETRAINED = ("vocabulary_size", "embedding_size", "hidden_size", "mode", "ponder_weight")
_MAX_ATTENDED = 4096
_FIRST_WEIGHTS = ("embeddings", "embedding_scale", "pretraining_epochs")


class WordDepths(NamedTuple):
    """A text's tokens, and the (tokens, directions) depths spent on them, forward first."""

    tokens: list[str]
    depths: np.ndarray


@dataclasses.dataclass(eq=False, repr=False)
class TextClassifier(ClassifierMixin, BaseEstimator):
    """Label raw strings with one of the papers' networks, as a scikit-learn estimator.

    >>> texts, labels = ["a fine film", "a dull film"] * 40, ["good", "bad"] * 40
    >>> TextClassifier(epochs=2).fit(texts, labels).predict(["so dull"]).tolist()
    ['bad']

    A parameter left at None takes the architecture's default, and one that the architecture
    would ignore is refused.

    Parameters
    ----------
    architecture
        A name in ``ARCHITECTURES`` whose record has a classifier, such as ``"lstm"`` or
        ``"transformer"`` (pre-norm, with four heads). ``"gru"`` is :class:`GRUClassifier`, and the
        two transports are :class:`TransportClassifier`. They take the GRU's defaults below.
    embedding_size, hidden_size
        128, and 64 a direction; the Transformer's width is 128, and the GRU's sizes are 64 and 32.
        Those of linear-transport are 32 and 8. Pretrained vectors keep their size, or are reduced
        to this one by PCA.
    depth
        An adaptive model's maximum (3), or the layers of an LSTM (1) or a Transformer (2).
    order
        The order of transport (2) or of linear-transport (1).
    mode, join, ponder_weight
        As in :class:`AdaptiveBiLSTM`, and the ponder cost's weight in the loss (0.001).
    pretraining_epochs
        For the Adaptive-BiLSTM: first train it on the texts as an :class:`AdaptiveLM`, for this
        many epochs in each stage (0). With ``join="product"`` that is the paper's §5.1.
    shortlist
        That pretraining predicts only so many of the commonest words, which is faster (all).
    pooling
        ``"max"`` or ``"mean"`` over the text. The GRU reads its last state.
    initial_state
        The GRU's: ``"uniform"`` (1/√n) or ``"zero"``.
    embeddings
        A GloVe or word2vec file, or the name or folder of a Hugging Face model, whose tokenizer
        is then used too. None starts at random.
    embedding_scale
        The embeddings' first standard deviation: 0.1 at random, 0.4 for pretrained vectors.
    embedding_dropout, word_dropout, dropout
        On coordinates of word vectors (0.3), whole words (0.1) and the pooled state (0.5).
        The GRU has none by default.
    tokenizer
        A :class:`Tokenizer`'s kind: ``"words"``, but ``"tweet"`` for the GRU and with a file of
        vectors, and ``"unspaced"`` for texts without spaces. A Hugging Face model brings its own.
    min_count
        Rarer words without a pretrained vector share one id (2); the GRU drops them (5).
    max_length
        Read only a text's first so many tokens. By default it is read whole, and the Transformer
        refuses a text of over 4,096.
    batch_size
        64, or as few as 8 where an epoch would otherwise have under 16 batches.
    validation_fraction
        The share of each class held out to pick the best epoch, if that is ten texts or more.
    class_weight
        A dictionary from labels to weights (1), or ``"balanced"``, under which every class has
        the same total weight. It multiplies the ``sample_weight`` of ``fit``.
    epochs, learning_rate, decay, patience, device, seed
        As in :class:`TrainingOptions`. The rate is 0.003, and 0.001 for the Transformer.

    Attributes
    ----------
    classes_ : ndarray
    model_ : nn.Module
    tokenizer_ : Tokenizer
    vocabulary_ : Vocabulary
    history_ : History
        Each epoch's ``score`` is its validation accuracy, weighted as the training is.

    Notes
    -----
    Pretrained vectors are centred before they are scaled. They are fine-tuned unless
    ``freeze_embeddings`` is set. A word first met in prediction keeps its pretrained vector, and a
    saved model no longer needs the vectors' source. :func:`load_vectors` lists the formats.

    Training warns if 80% or more of the training or validation words are unknown to the model.
    """

    architecture: str = "adaptive-bilstm"
    _: dataclasses.KW_ONLY
    embedding_size: int | None = None
    hidden_size: int | None = None
    depth: int | None = None
    order: int | None = None
    mode: str | None = None
    join: str | None = None
    ponder_weight: float | None = None
    pretraining_epochs: int | None = None
    shortlist: int | None = None
    pooling: str | None = None
    initial_state: str | None = None
    embeddings: str | os.PathLike[str] | None = None
    embedding_scale: float | None = None
    freeze_embeddings: bool = False
    embedding_dropout: float | None = None
    word_dropout: float | None = None
    dropout: float | None = None
    tokenizer: str | None = None
    lowercase: bool = True
    min_count: int | None = None
    max_length: int | None = None
    epochs: int = 10
    batch_size: int | None = None
    learning_rate: float | None = None
    decay: bool = True
    validation_fraction: float = 0.1
    class_weight: Mapping[Any, float] | str | None = None
    patience: int | None = 3
    device: str = "auto"
    seed: int = 0

    def fit(
        self,
        X: Iterable[str],
        y: Iterable[Any],
        sample_weight: Iterable[float] | None = None,
        *,
        validation: tuple[Iterable[str], Iterable[Any]] | None = None,
        vectors: WordVectors | None = None,
        folder: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Train on the texts ``X`` and their labels ``y``.

        ``sample_weight`` multiplies each text's loss. Only the ratios of the weights matter, and a
        text of weight 0 is left out.

        The validation loss and accuracy are weighted too, though texts passed as ``validation``
        get their class's weight alone. Weights change neither the counts behind ``min_count`` nor
        the pretraining.

        ``validation`` is a pair (texts, labels) to use in place of ``validation_fraction``. With a
        ``folder``, a killed run resumes when the call is repeated. After a ``DivergedError`` the
        estimator is fitted, with the last good weights, unless it was the pretraining that failed.
        ``vectors`` are those that ``embeddings`` names, for a caller who has read them already.
        """
        settings = self._settings()
        texts, classes, targets, held, given = as_rows(
            X, y, sample_weight, validation, self.validation_fraction, self.seed
        )
        weights = row_weights(self.class_weight, classes, targets, given, held)
        options = self._options(settings["learning_rate"], int((~held).sum()))
        tokenizer, sentences, vectors = self._read(texts, vectors, settings["tokenizer"])
        vocabulary = self._vocabulary(sentences, held, settings["min_count"], vectors)
        warn_of_unknown_words(vocabulary, *_parted(sentences, held))
        network = self._network(settings, vocabulary, len(classes), vectors)
        examples: list[Any] = [
            (vocabulary.encode(tokens), target)
            for tokens, target in zip(sentences, targets.tolist(), strict=True)
        ]
        if weights is not None:
            examples = [(*pair, w) for pair, w in zip(examples, weights.tolist(), strict=True)]
        training, checking = _parted(examples, held)
        if epochs := check_int("pretraining_epochs", settings.get("pretraining_epochs", 0), min=0):
            model = self._language_model(network)
            pieces = [
                ids[at : at + LONG] for ids, *_ in training for at in range(0, len(ids) or 1, LONG)
            ]
            first = dataclasses.replace(options, epochs=epochs)
            model.train_in_stages(pieces, first, folder=folder, progress=progress)
            network.get_submodule("encoder.lstm").load_state_dict(model.encoder.state_dict())
        failure = None
        try:
            history = train(
                network,
                training,
                options,
                validation=checking or None,
                length=lambda example: len(example[0]),
                score=_accuracy if checking else None,
                folder=folder,
                settings={name: getattr(self, name) for name in _FIRST_WEIGHTS},
                progress=progress,
            )
        except DivergedError as error:
            failure, history = error, error.history
        if vectors is not None:
            vocabulary = append_unused(network, vocabulary, vectors)
        self.classes_, self.model_, self.history_ = classes, network, history
        self.tokenizer_, self.vocabulary_ = tokenizer, vocabulary
        if failure:
            failure.checkpoint = self.to_checkpoint()
            raise failure
        return self

    def encode(self, X: Iterable[str]) -> list[list[int]]:
        """Return the ids that the network reads for each text."""
        check_is_fitted(self)
        return [self.vocabulary_.encode(s) for s in self._split(self.tokenizer_, as_texts(X))]

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        """Return (texts, classes) probabilities, in the order of ``classes_``."""
        sentences = self.encode(X)
        return self.model_.logits(sentences).cpu().double().softmax(dim=-1).numpy()

    def predict(self, X: Iterable[str]) -> np.ndarray:
        """Return each text's likeliest label."""
        sentences, likeliest = self.encode(X), []
        step = _LOGITS_AT_ONCE // len(self.classes_) + 1
        for start in range(0, len(sentences), step):
            likeliest += self.model_.logits(sentences[start : start + step]).argmax(dim=-1).tolist()
        return self.classes_[likeliest]

    def depths(self, X: Iterable[str]) -> list[WordDepths]:
        """Return the depth that an adaptive model spends on each token of each text."""
        check_is_fitted(self)
        sentences = self._split(self.tokenizer_, as_texts(X))
        depths = self.model_.depths([self.vocabulary_.encode(tokens) for tokens in sentences])
        return [WordDepths(s, d.cpu().numpy()) for s, d in zip(sentences, depths, strict=True)]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a checkpoint that needs neither the training data nor the pretrained vectors."""
        self.to_checkpoint().save(folder)

    def to_checkpoint(self) -> Checkpoint:
        """Return what ``save`` writes, for those who have details to add."""
        check_is_fitted(self)
        settings = self.get_params() | {"device": str(self.device)}
        if isinstance(weights := settings.pop("class_weight"), Mapping):
            # As pairs, since JSON would turn a key that is a number into text.
            weights = [[np.asarray(label).item(), float(w)] for label, w in weights.items()]
        details = {
            "estimator": settings | ({} if weights is None else {"class_weight": weights}),
            "epochs": self.history_.to_dict()["epochs"],
            "length_chosen": self.max_length is not None,
        }
        labels = self.classes_.tolist()
        return Checkpoint(self.model_, self.vocabulary_, self.tokenizer_, labels, details)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], *, device: str = "auto") -> Self:
        """Read what ``save`` or ``rnnscope train`` wrote."""
        stored = Checkpoint.load(folder)
        network, vocabulary, tokenizer = stored.model, stored.vocabulary, stored.tokenizer
        if not isinstance(network, Classifier) or not (vocabulary and tokenizer and stored.labels):
            raise CheckpointError(
                f"{folder} holds a {type(network).__name__}, not a text classifier with its "
                "vocabulary, tokenizer and labels; a language model is for `rnnscope measure`"
            )
        sizes = {"vocabulary_size": len(vocabulary), "classes": len(stored.labels)}
        if any(network.config[name] != size for name, size in sizes.items()):
            raise CheckpointError(f"{folder} is damaged: its words or labels do not fit its model")
        try:
            named = {"architecture": network.architecture}
            estimator = cls(**{**stored.details.get("estimator", named), "device": device})
            # Checkpoints without this key hold 512 even where nobody chose a length.
            asked = stored.details.get("request", ())
            chosen = "length_chosen" in stored.details or "max_length" in asked
            if estimator.max_length == LONG and not chosen:
                estimator.max_length = None
            if isinstance(estimator.class_weight, list):
                estimator.class_weight = dict(estimator.class_weight)
            epochs = tuple(Epoch(**epoch) for epoch in stored.details.get("epochs", ()))
        except (TypeError, ValueError) as error:
            raise CheckpointError(f"{folder} is damaged or from a newer release: {error}") from None
        estimator.classes_, estimator.history_ = np.array(stored.labels), History(epochs)
        estimator.model_ = network.to(choose_device(device))
        estimator.tokenizer_, estimator.vocabulary_ = tokenizer, vocabulary
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags

    def _settings(self) -> dict[str, Any]:
        """Fill in the architecture's defaults, and refuse a setting that it would ignore."""
        recipes = architectures_with("classifier")
        settings = dict(recipes[one_of("architecture", self.architecture, recipes)].settings)
        for name, value in self.get_params().items():
            users = [other for other, recipe in recipes.items() if name in recipe.settings]
            if users and value is not None:
                if name not in settings:
                    raise ModelError(
                        f"{name} applies to {', '.join(users)}; "
                        f"the architecture is {self.architecture}"
                    )
                settings[name] = value
        return settings

    def _options(self, learning_rate: float, texts: int) -> TrainingOptions:
        choose_device(self.device)
        return TrainingOptions(
            epochs=self.epochs,
            batch_size=min(64, max(8, texts // 16)) if self.batch_size is None else self.batch_size,
            learning_rate=learning_rate,
            decay=self.decay,
            patience=self.patience,
            device=self.device,
            seed=self.seed,
        )

    def _split(self, tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[str]]:
        limit = None if self.max_length is None else check_int("max_length", self.max_length)
        sentences = [tokenizer(text)[:limit] for text in texts]
        longest = max(map(len, sentences), default=0)
        if self.architecture == "transformer" and longest > _MAX_ATTENDED:
            raise ModelError(
                f"the Transformer reads at most {_MAX_ATTENDED:,} tokens; a text has {longest:,}. "
                "Set max_length (--max-length) to read only the start of such a text"
            )
        return sentences

    def _read(
        self, texts: list[str], vectors: WordVectors | None, kind: str
    ) -> tuple[Tokenizer, list[list[str]], WordVectors | None]:
        if self.embeddings is not None and self.tokenizer is None:
            kind = "tweet"
        kind = one_of("tokenizer", kind, ("words", "tweet", "whitespace", "unspaced"))
        tokenizer = Tokenizer.for_texts(() if self.tokenizer else texts, kind, bool(self.lowercase))
        if self.embeddings is None:
            if vectors is not None:
                raise ModelError("vectors were given, so embeddings must name their source")
            return tokenizer, self._split(tokenizer, texts), None
        if not isinstance(self.embeddings, str | os.PathLike):
            raise ModelError(f"embeddings must be a path or a name; got {self.embeddings!r:.60}")
        if (size := self.embedding_size) is not None:
            size = check_int("embedding_size", size)
        deviation = self._deviation(_PRETRAINED_DEVIATION)
        if vectors is None and names_a_file(self.embeddings):
            sentences = self._split(tokenizer, texts)
            wanted = {token for tokens in sentences for token in tokens}
            vectors = read_vectors(self.embeddings, wanted=wanted, lowercase=self.lowercase)
        else:
            vectors = vectors or read_input_table(self.embeddings)
            if vectors.tokenizer and self.tokenizer:
                raise ModelError(f"{self.embeddings} has its own tokenizer; leave tokenizer out")
            tokenizer = vectors.tokenizer or tokenizer
            sentences = self._split(tokenizer, texts)
        return tokenizer, sentences, vectors.fitted(size, deviation)

    def _deviation(self, default: float) -> float:
        scale = self.embedding_scale
        return default if scale is None else positive("embedding_scale", scale)

    def _vocabulary(
        self,
        sentences: list[list[str]],
        held: np.ndarray,
        min_count: int,
        vectors: WordVectors | None,
    ) -> Vocabulary:
        """Number the common training words, and all that have a vector, however rare they are."""
        unknown = resolve(architectures_with("classifier")[self.architecture].network).unknown
        training, _ = _parted(sentences, held)
        vocabulary = Vocabulary.build(training, min_count=min_count, unknown=unknown)
        if vectors is None:
            if not set(vocabulary) - {unknown}:
                raise ModelError(
                    f"no token occurs {min_count} times in the training texts; "
                    "give more text, or lower min_count"
                )
            return vocabulary
        known = {token for tokens in sentences for token in tokens if token in vectors.vocabulary}
        if not known:
            raise ModelError("the pretrained vectors hold none of the words in the texts")
        return Vocabulary([*vocabulary, *sorted(known.difference(vocabulary))], unknown=unknown)

    def _network(
        self,
        settings: dict[str, Any],
        vocabulary: Vocabulary,
        classes: int,
        vectors: WordVectors | None,
    ) -> Classifier:
        recipe = architectures_with("classifier")[self.architecture]
        shape = {name: value for name, value in settings.items() if name not in _TRAINING}
        if vectors is not None:
            shape["embedding_size"] = vectors.table.shape[1]
        with seeded(self.seed), torch.device("cpu"):
            network = build_within_limit(
                lambda: recipe.build(self.architecture, len(vocabulary), classes, **shape)
            )
        weight = network.embedding.weight.detach()
        if vectors is None:
            weight *= self._deviation(RANDOM_DEVIATION) / RANDOM_DEVIATION
        else:  # The words without a vector stay random.
            known = [token for token in vocabulary if token in vectors.vocabulary]
            weight[vocabulary.encode(known)] = _rows(vectors, known).to(weight)
        network.embedding.requires_grad_(not self.freeze_embeddings)
        return network

    def _language_model(self, network: Classifier) -> AdaptiveLM:
        """Return one that has the network's own embedding, and an encoder of its sizes."""
        shared = {name: network.config[name] for name in _PRETRAINED}
        with seeded(self.seed), torch.device("cpu"):
            model = AdaptiveLM(
                **shared, max_depth=network.config["depth"], shortlist=self.shortlist
            )
        model.embedding = network.embedding
        return model


def _parted(rows: list[_Row], held: np.ndarray) -> tuple[list[_Row], list[_Row]]:
    return list(compress(rows, ~held)), list(compress(rows, held))


def _accuracy(network: Classifier, examples: Sequence[Example]) -> float:
    sentences, targets, *weights = zip(*examples, strict=True)
    right = np.equal(network.logits(sentences).argmax(dim=-1).tolist(), targets)
    return float(np.average(right, weights=weights[0] if weights else None))


def _rows(vectors: WordVectors, tokens: Sequence[str]) -> torch.Tensor:
    return torch.from_numpy(vectors.table[vectors.vocabulary.encode(tokens)])


def append_unused(network: Classifier, vocabulary: Vocabulary, vectors: WordVectors) -> Vocabulary:
    """Give the network the remaining vectors, for words that it will first meet in prediction.

    Adam would leave their rows as they are, so they join after training and cost it no time.
    """
    unused = [token for token in vectors.vocabulary if token not in vocabulary]
    weight = network.embedding.weight.detach()
    rows = _rows(vectors, unused).to(weight)
    network.embedding = nn.Embedding.from_pretrained(torch.cat([weight, rows]), freeze=False).eval()
    network.config["vocabulary_size"] += len(unused)
    return Vocabulary([*vocabulary, *unused], unknown=vocabulary.unknown)
