"""What the six task models share: building, training, predicting, scoring and saving."""

import dataclasses
import inspect
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Number
from types import UnionType
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from .._limits import build_within_limit, check_classes
from ..checkpoints import Checkpoint
from ..errors import CheckpointError, ModelError
from ..text import Vocabulary, warn_of_unknown_words
from ..training import History, Progress, TrainingOptions, evaluating, seeded, sorted_batches, train
from .encoder import UNKNOWN, Encoder, folded

Example = tuple[Any, Any]
"""An input, which for most tasks is a list of words, and its answer."""

Words = Sequence[str]
Defaults = Mapping[str, float]

Form = type | UnionType | tuple["Form", ...] | list["Form"]
"""A type, a tuple of the forms of some fields, or a list that holds the form of every item."""

LABEL, SPAN = str | Number | np.bool_, (Integral, Integral)


class TaskModel(nn.Module):
    """An encoder with one task's output layer, metric and baseline.

    ``TASKS`` maps each task's name to its class. ``baseline`` gives the answers of the task's
    simple baseline, and ``compare`` scores any system's answers.

    The encoder joins each word's vector to features of its spelling, and reads them with a stack
    of bidirectional LSTM layers. Word vectors start at random. A sentence's states do not depend
    on its batch.

    A subclass defines ``inventory``, ``loss``, ``_predict``, ``tally``, ``metrics`` and
    ``baseline``. Its attribute ``metric`` is the key of ``metrics`` that picks the best epoch.
    """

    task: ClassVar[str]
    metric: ClassVar[str]
    baseline_name: ClassVar[str]
    defaults: ClassVar[Defaults] = {}
    training_options: ClassVar[TrainingOptions] = TrainingOptions()
    max_words: ClassVar[int | None] = None
    _input: ClassVar[str] = "a list of words"
    _answer: ClassVar[tuple[Form, str]]

    def __init__(self, encoder: Mapping[str, Any], **own: Any) -> None:
        super().__init__()
        self.encoder = Encoder(**encoder)
        self.config: dict[str, Any] = {"encoder": self.encoder.config, **own}

    @classmethod
    def build(cls, examples: Sequence[Example], *, seed: int = 0, **options: Any) -> Self:
        """Return an untrained model with the words and labels of the training examples.

        The options are the encoder's, the model's own, and ``min_count`` and ``vocabulary_size``,
        which limit the words that get a vector.

        The encoder takes these:

        ``width``, ``depth``
            Units in each direction, and layers.
        ``residual``
            From the second layer on, add a layer's input to its output. False gives the plain
            stack, which when deep needs several times the updates.
        ``encoder``
            ``"adaptive-bilstm"`` takes at most ``depth`` steps (3) a word, with no ponder cost.
        ``embedding_size``
            The size of a word vector.
        ``character_size``
            Features from a convolution over a word's first 5 and last 7 letters; 0 for none.
        ``lowercase``
            Fold case when looking a word up. Its spelling always keeps its case.
        ``dropout``, ``word_dropout``
            On each layer's input and output, with one mask for a whole sentence; and the share of
            words read as unknown in training, which keep their spelling.
        """
        if len(examples) == 0:
            raise ModelError("there are no training examples")
        cls._check_examples(examples)
        options = {**cls.defaults, **options}
        sentences = [cls._checked_words(given) for given, _ in examples]
        vocabulary = Vocabulary.build(
            map(folded, sentences) if options.get("lowercase", True) else sentences,
            min_count=options.pop("min_count", 2),
            max_size=options.pop("vocabulary_size", None),
            unknown=UNKNOWN,
        )
        letters = "".join(sorted({letter for words in sentences for letter in "".join(words)}))
        shared = {name: options.pop(name) for name in _keywords(Encoder) if name in options}
        if unknown := options.keys() - _keywords(cls):
            raise ModelError(f"the {cls.task} model has no option {min(unknown)}")
        encoder = {"words": vocabulary.tokens, "letters": letters, **shared}
        inventory = cls.inventory(examples)
        check_classes(len(inventory.get("labels", ())))
        with seeded(seed):
            return build_within_limit(lambda: cls(encoder, **inventory, **options))

    def fit(
        self,
        examples: Sequence[Example],
        *,
        validation: Sequence[Example] | None = None,
        folder: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> History:
        """Train in place, and keep the best epoch. The options are those of TrainingOptions."""
        parts = (examples, () if validation is None else validation)
        self._check_examples(every := (*parts[0], *parts[1]))
        self._check_inputs(given for given, _ in every)
        spelled = folded if self.encoder.config["lowercase"] else list
        words = ([spelled(self.words(given)) for given, _ in part] for part in parts)
        warn_of_unknown_words(self.encoder.vocabulary, *words)
        with _flushing_denormals():
            return train(
                self,
                examples,
                dataclasses.replace(self.training_options, **options),
                validation=validation,
                length=lambda example: len(self.words(example[0])),
                score=None if validation is None else TaskModel._headline,
                folder=folder,
                progress=progress,
            )

    def predict(self, inputs: Sequence[Any], *, batch_size: int | None = None) -> list[Any]:
        """Return an answer for each input."""
        self._check_inputs(inputs)
        answers: dict[int, Any] = {}
        lengths = [len(self.words(given)) for given in inputs]
        batch_size = batch_size or self.training_options.batch_size
        with evaluating(self):
            for rows in sorted_batches(lengths, batch_size, self):
                answers.update(zip(rows, self._predict([inputs[row] for row in rows]), strict=True))
        return [answers[row] for row in range(len(inputs))]

    def remarks(self, inputs: Sequence[Any]) -> list[str]:
        """Return what a reader of the answers for these inputs should know."""
        return []

    def evaluate(self, examples: Sequence[Example]) -> dict[str, float]:
        """Return the task's standard metrics on these examples, as fractions."""
        self._check_examples(examples)
        gold, answers = [one for _, one in examples], self.predict([one for one, _ in examples])
        self._check_answers([*gold, *answers])
        return self.compare(gold, answers)

    def evaluate_further(self, examples: Sequence[Example]) -> dict[str, dict[str, float]]:
        """Return the metrics under each harder condition that the task has, by its description."""
        return {}

    @classmethod
    def compare(cls, gold: Sequence[Any], predicted: Sequence[Any]) -> dict[str, float]:
        """Score any system's answers against the true ones."""
        return cls.metrics(cls.tallies(gold, predicted).sum(axis=0).tolist())

    @classmethod
    def tallies(cls, gold: Sequence[Any], predicted: Sequence[Any]) -> np.ndarray:
        """Return a row of counts for each example. Any of them may be summed for ``metrics``."""
        if len(gold) == 0 or len(gold) != len(predicted):
            raise ModelError(
                "scoring needs examples, and one answer for each; "
                f"got {len(gold)} and {len(predicted)}"
            )
        return np.array([cls.tally(*pair) for pair in zip(gold, predicted, strict=True)], float)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a checkpoint, which holds the words and labels too."""
        Checkpoint(self).save(folder)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a checkpoint on to the CPU."""
        model = Checkpoint.load(folder).model
        if not isinstance(model, cls):
            raise CheckpointError(f"{folder} holds a {type(model).__name__}, not a {cls.__name__}")
        return model

    @staticmethod
    def words(given: Any) -> Sequence[str]:
        """Return the words of an input."""
        return given

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        """Return the constructor's arguments that the training data decides, such as labels."""
        raise NotImplementedError

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        """Return the mean loss, and how many things it averages over."""
        raise NotImplementedError

    @classmethod
    def _checked_words(cls, given: object) -> Words:
        try:
            words = cls.words(given)
            labels_in(words, [str])
            return words
        except (TypeError, LookupError):
            raise ModelError(f"each input must be {cls._input}; got {given!r:.60}") from None

    @classmethod
    def _check_examples(cls, examples: Sequence[Example]) -> None:
        for one in examples:
            if not isinstance(one, Sequence | np.ndarray | np.void) or len(one) != 2:
                raise ModelError(f"each example must be an input and its answer; got {one!r:.60}")
        cls._check_answers(answer for _, answer in examples)

    @classmethod
    def _check_answers(cls, answers: Iterable[object]) -> None:
        """An answer in another form would equal no prediction, and score 0 without a sign."""
        kinds: dict[bool, object] = {}
        for answer in answers:
            try:
                kinds |= {isinstance(one, str): one for one in labels_in(answer, cls._answer[0])}
            except TypeError:
                wanted = cls._answer[1]
                raise ModelError(f"each answer must be {wanted}; got {answer!r:.60}") from None
        if len(kinds) > 1:
            raise ModelError(
                "the labels of the examples and the model must be all names or all numbers; "
                f"got {kinds[True]!r:.60} and {kinds[False]}"
            )

    def _check_inputs(self, inputs: Iterable[Any]) -> None:
        """A batch is padded to its longest sentence, so one without an end would fill memory."""
        longest = max(map(self._checked_words, inputs), key=len, default=())
        if self.max_words is not None and len(longest) > self.max_words:
            raise ModelError(
                f"the {self.task} model takes sentences of at most {self.max_words:,} words; the "
                f"one that begins {' '.join(longest[:8])!r:.60} has {len(longest):,}"
            )

    def _headline(self, examples: Sequence[Example]) -> float:
        return self.evaluate(examples)[self.metric]

    def _predict(self, inputs: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    @staticmethod
    def tally(gold: Any, predicted: Any) -> Sequence[float]:
        """Return one example's counts, which add up over examples."""
        raise NotImplementedError

    @staticmethod
    def metrics(counts: Sequence[float]) -> dict[str, float]:
        """Return the metrics that follow from summed tallies."""
        raise NotImplementedError

    @classmethod
    def baseline(cls, examples: Sequence[Example], inputs: Sequence[Any]) -> list[Any]:
        """Return the answers of the task's simple baseline, fitted on ``examples``."""
        raise NotImplementedError


def accuracy(counts: Sequence[float]) -> dict[str, float]:
    """Return the metrics of a task whose tallies are (right, all)."""
    return {"accuracy": counts[0] / counts[1]}


def f1(matched: float, gold: float, predicted: float) -> tuple[float, float, float]:
    """Return precision, recall and F1. Each is 0 where there is nothing to divide by.

    >>> f1(1, 4, 1)
    (1.0, 0.25, 0.4)
    """
    if not matched:
        return 0.0, 0.0, 0.0
    return matched / predicted, matched / gold, 2 * matched / (gold + predicted)


def labels_in(value: object, form: Form) -> list[object]:
    """Return the labels in a value, or raise ``TypeError`` if it has another form."""
    if not isinstance(form, tuple | list):
        if isinstance(value, form):
            return [value] if form is LABEL else []
    elif isinstance(value, Collection) and not isinstance(value, str | Mapping):
        forms = form if isinstance(form, tuple) else form * len(value)
        if len(forms) == len(value):
            return [one for pair in zip(value, forms, strict=True) for one in labels_in(*pair)]
    raise TypeError


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Gradients that fade along a document become denormal, which slows a CPU down."""
    was_flushing = bool(torch.tensor(1e-30, dtype=torch.float32, device="cpu") * 1e-10 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def _keywords(cls: type) -> set[str]:
    parameters = inspect.signature(cls).parameters.values()
    return {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}
