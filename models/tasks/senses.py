"""Word sense disambiguation from the encoder's state at the word."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoints import storable
from ..errors import ModelError, check_int
from ..training import TrainingOptions
from .base import LABEL, Defaults, Example, TaskModel, accuracy

_WINDOW = 25


class Occurrence(NamedTuple):
    """An ambiguous word: ``words[target]`` is a form of ``item``, such as ``"line-n"``.

    An empty ``item`` stands for the one that had this form in training.
    """

    words: Sequence[str]
    target: int
    item: str = ""
    name: str = ""


@storable
class SenseClassifier(TaskModel):
    """One softmax for each item, over a shared encoder (Kågebäck and Salomonsson 2016).

    An input is an ``Occurrence``, and its answer lists every sense that is right. A prediction
    lists one sense, or none for an item that training never met. Where several senses are right,
    training raises their summed probability. An input may be the tuple ``(words, target, item)``.

    Parameters
    ----------
    senses, forms
        The senses of each item, and the item of each form in lower case.
    window
        How many words are read on each side of the target (25).
    """

    task = "word-sense"
    metric = "accuracy"
    baseline_name = "most frequent sense"
    defaults: ClassVar[Defaults] = {"word_dropout": 0.2}
    training_options = TrainingOptions(epochs=8, batch_size=32, learning_rate=5e-3)
    _input = "an Occurrence, such as (words, target, item)"
    _answer = [LABEL], "a list of senses"

    def __init__(
        self,
        encoder: Mapping[str, Any],
        *,
        senses: Mapping[str, Sequence[str]],
        forms: Mapping[str, str],
        window: int = _WINDOW,
    ) -> None:
        senses = {item: list(senses[item]) for item in sorted(senses)}
        super().__init__(
            encoder, senses=senses, forms=dict(forms), window=check_int("window", window)
        )
        self._pairs = [(item, sense) for item in senses for sense in senses[item]]
        self._ids = {pair: number for number, pair in enumerate(self._pairs)}
        self.output = nn.Linear(self.encoder.output_size, len(self._pairs))

    @classmethod
    def build(cls, examples: Sequence[Example], *, seed: int = 0, **options: Any) -> Self:
        """As for any task, except that words outside every window get no vector."""
        cls._check_examples(examples)
        window = check_int("window", options.get("window", _WINDOW))
        seen = [(_cropped(given, window), senses) for given, senses in examples]
        return super().build(seen, seed=seed, **options)

    @staticmethod
    def words(given: Occurrence) -> Sequence[str]:
        return given[0]

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        senses = {item: sorted(counts) for item, counts in _sense_counts(examples).items()}
        return {"senses": senses, "forms": _forms(examples)}

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        """Return minus the log-probability of all right senses together, where one is known."""
        inputs, senses = zip(*examples, strict=True)
        scores, right = self._scores(inputs), self._mask(self._items(inputs), senses)
        known = right.any(dim=1)
        scores, right = scores[known], right[known]
        losses = scores.logsumexp(dim=1) - scores.masked_fill(~right, -torch.inf).logsumexp(dim=1)
        return losses.sum() / max(len(losses), 1), len(losses)

    def remarks(self, inputs: Sequence[Occurrence]) -> list[str]:
        new = sum(item not in self.config["senses"] for item in self._items(inputs))
        remark = f"{new:,} of {len(inputs):,} targets were not met in training, and get no sense"
        return [remark] if new else []

    def _predict(self, inputs: Sequence[Occurrence]) -> list[tuple[str, ...]]:
        best = self._scores(inputs).argmax(dim=1).tolist()
        return [
            (self._pairs[number][1],) if item in self.config["senses"] else ()
            for item, number in zip(self._items(inputs), best, strict=True)
        ]

    def _scores(self, inputs: Sequence[Occurrence]) -> Tensor:
        """Score every sense, with minus infinity for those of other items."""
        seen = [_cropped(given, self.config["window"]) for given in inputs]
        states, _ = self.encoder([given.words for given in seen])
        scores = self.output(states[range(len(seen)), [given.target for given in seen]])
        items = self._items(inputs)
        senses = [self.config["senses"].get(item, ()) for item in items]
        return scores.masked_fill(~self._mask(items, senses), -torch.inf)

    def _mask(self, items: Sequence[str], senses: Sequence[Sequence[str]]) -> Tensor:
        mask = np.zeros((len(items), len(self._pairs)), dtype=bool)
        for row, (item, listed) in enumerate(zip(items, senses, strict=True)):
            mask[row, [self._ids[item, one] for one in listed if (item, one) in self._ids]] = True
        return torch.from_numpy(mask).to(self.output.weight.device)

    def _items(self, inputs: Sequence[Occurrence]) -> list[str]:
        return [_item(given, self.config["forms"]) for given in inputs]

    @staticmethod
    def tally(gold: Sequence[str], predicted: Sequence[str]) -> Sequence[float]:
        """Senseval's fine-grained score: any right sense counts, and guesses share one point."""
        SenseClassifier._check_answers([gold, predicted])
        return sum(sense in gold for sense in predicted) / max(len(predicted), 1), bool(gold)

    @staticmethod
    def metrics(counts: Sequence[float]) -> dict[str, float]:
        if not counts[1]:
            raise ModelError("none of the occurrences has a true sense to compare with")
        return accuracy(counts)

    @classmethod
    def baseline(
        cls, examples: Sequence[Example], inputs: Sequence[Occurrence]
    ) -> list[tuple[str, ...]]:
        """Give each item the sense that was most often right in training."""
        forms = _forms(examples)
        best = {
            item: (min(counts, key=lambda sense: (-counts[sense], sense)),)
            for item, counts in _sense_counts(examples).items()
        }
        return [best.get(_item(given, forms), ()) for given in inputs]


def _cropped(given: Occurrence, window: int) -> Occurrence:
    if not isinstance(given, Sequence) or not 2 <= len(given) <= len(Occurrence._fields):
        raise ModelError(f"each input must be {SenseClassifier._input}; got {given!r:.60}")
    given = Occurrence(*given)
    if isinstance(given.words, str) or given.target not in range(len(given.words)):
        raise ModelError(
            f"the target must be a place in a list of words; got {given.target!r} "
            f"in {given.words!r:.60}"
        )
    start = max(given.target - window, 0)
    words = given.words[start : given.target + window + 1]
    return Occurrence(words, given.target - start, given.item, given.name)


def _sense_counts(examples: Sequence[Example]) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for fields, senses in examples:
        given = Occurrence(*fields)
        if not given.item or not senses:
            raise ModelError(
                "each training example needs an item and a list of senses; "
                f"{given.name or _form(given)!r} has {given.item!r} and {senses!r}"
            )
        counts[given.item].update(senses)
    return counts


def _forms(examples: Sequence[Example]) -> dict[str, str]:
    """Each form's commonest item."""
    pairs = Counter((_form(given), Occurrence(*given).item) for given, _ in examples)
    return dict(sorted(pairs, key=lambda pair: (pairs[pair], pair)))


def _form(given: Occurrence) -> str:
    return _cropped(given, 0).words[0].lower()


def _item(given: Occurrence, forms: Mapping[str, str]) -> str:
    return Occurrence(*given).item or forms.get(_form(given), "")
