"""Named entities, found by a CRF over BIOES tags."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from ..checkpoints import Checkpoint, storable
from ..errors import ModelError
from ..language import BidirectionalLM
from ..text import Vocabulary
from ..training import TrainingOptions, device_of, evaluating, pad
from .base import LABEL, SPAN, Defaults, Example, TaskModel, Words, f1
from .encoder import folded, within

Entity = tuple[int, int, str]
"""The position of its first word, the position after its last, and its type."""

Entities = tuple[Entity, ...]

_OUTSIDE = ("O", "")
# The CRF's memory grows with the square of this.
_MAX_TYPES = 100
# Finite, so that no gradient is NaN, and small enough for float16.
_FORBIDDEN = -1e4


@storable
class EntityTagger(TaskModel):
    """A BiLSTM-CRF (Lample et al. 2016). An answer lists entities as (start, stop, type).

    ``stop`` is the position after the last word. The CRF runs over BIOES tags, with impossible
    transitions ruled out. There may be up to 100 types.

    Built with ``language_model``, it also reads the top states of that bidirectional language
    model, which stays frozen and is saved with it, as in TagLM (Peters et al. 2017).
    """

    task = "ner"
    metric = "span F1"
    baseline_name = "memorised entities"
    defaults: ClassVar[Defaults] = {"character_size": 64, "width": 96, "dropout": 0.3}
    training_options = TrainingOptions(epochs=15, batch_size=32, learning_rate=6e-3, patience=None)
    max_words = 10_000
    _answer = [(*SPAN, LABEL)], "a list of entities, each (start, stop, type)"

    def __init__(
        self,
        encoder: Mapping[str, Any],
        *,
        labels: Sequence[str],
        features: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(encoder, labels=list(labels), features=features)
        self._tags = [_OUTSIDE, *((place, label) for label in labels for place in "BIES")]
        self._ids = {tag: number for number, tag in enumerate(self._tags)}
        self.output = nn.Linear(self.encoder.output_size, len(self._tags))
        edged = [*self._tags, _OUTSIDE]
        self.crf = CRF(torch.tensor([[_may_follow(one, two) for two in edged] for one in edged]))
        self.features = None if features is None else _Features(**features)

    @classmethod
    def build(
        cls,
        examples: Sequence[Example],
        *,
        seed: int = 0,
        language_model: Checkpoint | str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Self:
        """Return an untrained model. ``language_model`` is a checkpoint of a ``bilstm-lm``."""
        if language_model is None:
            return super().build(examples, seed=seed, **options)
        if not isinstance(language_model, Checkpoint):
            language_model = Checkpoint.load(language_model)
        source, vocabulary = language_model.model, language_model.vocabulary
        if not isinstance(source, BidirectionalLM):
            raise ModelError(f"language_model must be a bilstm-lm; got a {type(source).__name__}")
        if vocabulary is None or vocabulary.unknown is None:
            raise ModelError("the language model needs a vocabulary with a token for unknown words")
        features = {
            "config": source.config,
            "tokens": list(vocabulary),
            "unknown": vocabulary.unknown,
            "lowercase": getattr(language_model.tokenizer, "lowercase", False),
        }
        options |= {"features": features, "feature_size": source.output_size}
        model = super().build(examples, seed=seed, **options)
        model.get_submodule("features.model").load_state_dict(source.state_dict())
        return model

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        labels = {label for _, entities in examples for *_, label in entities}
        if not labels:
            raise ModelError("the training sentences hold no entity")
        if len(labels) > _MAX_TYPES:
            raise ModelError(f"there may be at most {_MAX_TYPES} entity types; got {len(labels)}")
        return {"labels": sorted(labels)}

    def forward(self, sentences: Sequence[Words]) -> tuple[Tensor, Tensor]:
        """Return the (batch, longest, tags) emissions, and the lengths."""
        features = None if self.features is None else self.features(sentences)
        states, lengths = self.encoder(sentences, features)
        return self.output(states), lengths

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        emissions, lengths = self([words for words, _ in examples])
        tags, _ = pad([self._path(*example) for example in examples], emissions.device)
        count = int(lengths.sum())
        return -self.crf.log_likelihood(emissions, tags, lengths).sum() / count, count

    def _path(self, words: Sequence[str], entities: Sequence[Entity]) -> list[int]:
        """Number the words' tags. A type that training never met counts as no entity."""
        tags = [_OUTSIDE] * len(words)
        for start, stop, label in entities:
            if not 0 <= start < stop <= len(words) or set(tags[start:stop]) != {_OUTSIDE}:
                raise ModelError(
                    "entities must lie within their sentence and not overlap; "
                    f"got {entities!r:.80} for {len(words)} words"
                )
            places = "S" if stop - start == 1 else f"B{'I' * (stop - start - 2)}E"
            tags[start:stop] = [(place, label) for place in places]
        return [self._ids.get(tag, self._ids[_OUTSIDE]) for tag in tags]

    def _predict(self, inputs: Sequence[Words]) -> list[Entities]:
        answers = []
        for path in self.crf.decode(*self(inputs)):
            tags = [self._tags[number] for number in path]
            starts = [at for at, (place, _) in enumerate(tags) if place in "BS"]
            stops = [(at + 1, label) for at, (place, label) in enumerate(tags) if place in "ES"]
            answers.append(tuple((at, *rest) for at, rest in zip(starts, stops, strict=True)))
        return answers

    @staticmethod
    def tally(gold: Entities, predicted: Entities) -> Sequence[float]:
        EntityTagger._check_answers([gold, predicted])
        true, guessed = set(map(tuple, gold)), set(map(tuple, predicted))
        return len(true & guessed), len(true), len(guessed)

    @staticmethod
    def metrics(counts: Sequence[float]) -> dict[str, float]:
        return dict(zip(("precision", "recall", "span F1"), f1(*counts), strict=True))

    @classmethod
    def baseline(cls, examples: Sequence[Example], inputs: Sequence[Words]) -> list[Entities]:
        """From the left, mark the longest entities met in training, with their commonest type."""
        seen: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
        for words, entities in examples:
            for start, stop, label in entities:
                seen[tuple(words[start:stop])][label] += 1
        longest = max(map(len, seen), default=0)
        answers = []
        for words in inputs:
            found: list[Entity] = []
            for start in range(len(words)):
                stops = range(min(start + longest, len(words)), start, -1)
                stop = next((stop for stop in stops if tuple(words[start:stop]) in seen), None)
                if stop is not None and (not found or found[-1][1] <= start):
                    found.append((start, stop, seen[tuple(words[start:stop])].most_common(1)[0][0]))
            answers.append(tuple(found))
        return answers


def _may_follow(tag: tuple[str, str], following: tuple[str, str]) -> bool:
    if tag[0] in "BI":
        return following[0] in "IE" and following[1] == tag[1]
    return following[0] in "OBS"


class _Features(nn.Module):
    def __init__(
        self, config: Mapping[str, Any], tokens: Sequence[str], unknown: str, lowercase: bool
    ) -> None:
        super().__init__()
        self.model = BidirectionalLM(**config).requires_grad_(False)
        self.vocabulary, self.lowercase = Vocabulary(tokens, unknown=unknown), lowercase

    def forward(self, sentences: Sequence[Words]) -> Tensor:
        ids = [self.vocabulary.encode(folded(one) if self.lowercase else one) for one in sentences]
        with evaluating(self.model):
            return self.model.states(*pad(ids, device_of(self)))[-1]


class CRF(nn.Module):
    """Scores a path of tags as the sum of its emissions and its transitions.

    ``allowed[i, j]`` says whether tag j may follow tag i. It has a last row and column for the
    sentence's edge, so the last row holds the starts and the last column the ends.
    """

    allowed: Tensor

    def __init__(self, allowed: Tensor) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(allowed.shape))
        self.register_buffer("allowed", allowed, persistent=False)

    def log_likelihood(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """Return each path's log-probability, from (batch, longest, tags) emissions."""
        starts, moves, ends = self._scores(_FORBIDDEN)
        emissions, real = emissions.to(moves.dtype), within(lengths)
        last = torch.arange(len(tags), device=tags.device), lengths - 1
        path = starts[tags[:, 0]] + ends[tags[last]]
        path = path + (emissions.gather(2, tags[..., None])[..., 0] * real).sum(dim=1)
        path = path + (moves[tags[:, :-1], tags[:, 1:]] * real[:, 1:]).sum(dim=1)
        first, *others = emissions.unbind(dim=1)
        totals = [starts + first]
        for emitted in others:
            totals.append((totals[-1][:, :, None] + moves).logsumexp(dim=1) + emitted)
        return path - (torch.stack(totals, dim=1)[last] + ends).logsumexp(dim=1)

    def decode(self, emissions: Tensor, lengths: Tensor) -> list[list[int]]:
        """Return each sentence's best path, by Viterbi's algorithm."""
        starts, moves, ends = self._scores(-torch.inf)
        best, pointers = starts + emissions[:, 0], []
        for time in range(1, emissions.shape[1]):
            reached, came_from = (best[:, :, None] + moves).max(dim=1)
            best = torch.where((time < lengths)[:, None], reached + emissions[:, time], best)
            pointers.append(came_from)
        steps = torch.stack(pointers).tolist() if pointers else []
        paths = [[tag] for tag in (best + ends).argmax(dim=1).tolist()]
        for row, (path, length) in enumerate(zip(paths, lengths.tolist(), strict=True)):
            for step in reversed(steps[: length - 1]):
                path.append(step[row][path[-1]])
        return [path[::-1] for path in paths]

    def _scores(self, forbidden: float) -> tuple[Tensor, Tensor, Tensor]:
        scores = self.transitions.masked_fill(~self.allowed, forbidden)
        return scores[-1, :-1], scores[:-1, :-1], scores[:-1, -1]
