"""Constituency parsing by span scores and CKY, and evalb's count of brackets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoints import storable
from ..errors import ModelError, check_int
from ..training import TrainingOptions
from .base import LABEL, SPAN, Defaults, Example, TaskModel, f1
from .encoder import within

Bracket = tuple[int, int, str]
"""A phrase's first word, the word after its last, and its label."""

# evalb's COLLINS.prm.
_PUNCTUATION = frozenset([",", ":", "``", "''", "."])
_SAME_LABEL = {"PRT": "ADVP"}
MAX_WORDS = 400
_START, _END = "<s>", "</s>"


class Tree(NamedTuple):
    """Each word's part of speech, and the phrases in the order in which their brackets open."""

    tags: Sequence[str]
    brackets: Sequence[Bracket]


def cky(scores: np.ndarray) -> list[tuple[int, int]]:
    """Return the spans, parents first, of the binary tree with the greatest sum of scores.

    ``scores[i, j]`` is the score of words i to j - 1, so n words need (n + 1, n + 1) of them.

    >>> scores = np.zeros((4, 4))
    >>> scores[0, 2] = 1
    >>> cky(scores)
    [(0, 3), (0, 2), (0, 1), (1, 2), (2, 3)]
    """
    length = len(scores) - 1
    # The chart is held twice, so that all left parts and all right parts are plain slices.
    by_start, by_end = np.zeros((2, length + 1, length + 1))
    left_size = np.zeros((length + 1, length + 1), dtype=np.int64)
    for size in range(1, length + 1):
        count, best = length - size + 1, scores.diagonal(size)
        if size > 1:
            splits = by_start[:count, 1:size] + by_end[size:, size - 1 : 0 : -1]
            left_size[:count, size] = splits.argmax(axis=1) + 1
            best = best + splits.max(axis=1)
        by_start[:count, size] = by_end[size:, size] = best
    spans, waiting = [], [(0, length)]
    while waiting:
        start, end = waiting.pop()
        spans.append((start, end))
        if end - start > 1:
            middle = start + int(left_size[start, end - start])
            waiting += [(middle, end), (start, middle)]
    return spans


def bracket_counts(gold: Tree, predicted: Tree) -> tuple[int, int, int]:
    """Count the matched, true and predicted brackets, as evalb does with COLLINS.prm."""
    (tags, true), (other_tags, guessed) = gold, predicted
    if len(tags) != len(other_tags):
        raise ModelError(
            f"two trees must have the same words to be compared; got {len(tags)} words "
            f"and {len(other_tags)}"
        )
    place = [0, *accumulate(tag not in _PUNCTUATION for tag in tags)]
    one, other = (
        Counter(
            (place[start], place[end], _SAME_LABEL.get(label, label))
            for start, end, label in brackets
            if place[start] < place[end]
        )
        for brackets in (true, guessed)
    )
    return (one & other).total(), one.total(), other.total()


@storable
class Parser(TaskModel):
    """Scores every span as a phrase or not, finds the best tree by CKY, and labels its phrases.

    An input is a list of at most 400 words, and its answer a ``Tree``. A span is described by the
    difference of the encoder's states at its two ends (Stern, Andreas and Klein 2017). Each span's
    score is trained as a decision of its own, so training needs no chart.

    A tree is ``(tags, brackets)``. A bracket is ``(start, stop, label)``, and parents come first.

    Parameters
    ----------
    tags
        The parts of speech, which are predicted and never given.
    labels
        Each is a chain of labels over one span, outermost first, such as ``["S", "VP"]``.
    span_size
        The number of hidden units that score a span, and that label it.
    """

    task = "constituency"
    metric = "labelled F1"
    baseline_name = "right-branching"
    defaults: ClassVar[Defaults] = {"character_size": 64}
    training_options = TrainingOptions(epochs=20, batch_size=16, learning_rate=4e-3, patience=None)
    _answer = ([LABEL], [(*SPAN, LABEL)]), "(tags, brackets), a bracket being (start, stop, label)"

    def __init__(
        self,
        encoder: Mapping[str, Any],
        *,
        tags: Sequence[str],
        labels: Sequence[Sequence[str]],
        span_size: int = 96,
    ) -> None:
        span_size = check_int("span_size", span_size)
        super().__init__(
            encoder, tags=list(tags), labels=[list(chain) for chain in labels], span_size=span_size
        )
        self._tag_ids = {tag: number for number, tag in enumerate(tags)}
        self._label_ids = {tuple(chain): number for number, chain in enumerate(labels)}
        self.gaps = nn.Linear(self.encoder.output_size, 2 * span_size, bias=False)
        self.offsets = nn.Parameter(torch.zeros(2, 1, 1, span_size))
        self.phrase = nn.Linear(span_size, 1)
        nn.init.constant_(self.phrase.bias, -2.5)  # About one span in twelve is a phrase.
        self.label = nn.Linear(span_size, len(labels))
        self.tag = nn.Linear(self.encoder.output_size, len(tags))

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        for words, (tags, brackets) in examples:
            _check_length(words)
            if len(tags) != len(words) or not all(0 <= a < b <= len(words) for a, b, _ in brackets):
                raise ModelError(
                    "a tree needs a tag for each word, and its brackets must lie within the words; "
                    f"that of {words!r:.60} does not"
                )
        labels = {chain for _, (_, brackets) in examples for chain in _chains(brackets).values()}
        if not labels:
            raise ModelError("the training trees hold no phrase, only tagged words")
        known = {tag for _, (tags, _) in examples for tag in tags}
        return {"tags": sorted(known), "labels": sorted(labels)}

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        """Return the loss of the spans, labels and tags, as a mean over words."""
        ends, tag_scores, lengths = self._encode([words for words, _ in examples])
        posts = within(lengths + 1)
        row, start, end = (posts[:, :, None] & posts[:, None]).triu(1).nonzero().unbind(1)
        phrases = [
            (number, *span, self._label_ids.get(chain, -1))
            for number, (_, (_, brackets)) in enumerate(examples)
            for span, chain in _chains(brackets).items()
        ]
        *true, labels = lengths.new_tensor(phrases).view(-1, 4).unbind(1)
        is_phrase = ends.new_zeros(*posts.shape, posts.shape[1])
        is_phrase[tuple(true)] = 1
        tags = [self._tag_ids.get(tag, -1) for _, (given, _) in examples for tag in given]
        total = nn.functional.binary_cross_entropy_with_logits(
            self._phrase_scores(ends, row, start, end), is_phrase[row, start, end], reduction="sum"
        )
        for scores, targets in (
            (self._label_scores(ends, *true), labels),
            (tag_scores[within(lengths)], lengths.new_tensor(tags)),
        ):
            total += nn.functional.cross_entropy(scores, targets, ignore_index=-1, reduction="sum")
        return total / len(tags), len(tags)

    def _predict(self, inputs: Sequence[Sequence[str]]) -> list[Tree]:
        ends, tag_scores, lengths = self._encode(inputs)
        phrases = self._best_spans(ends, lengths.tolist())
        labels = self._label_scores(ends, *lengths.new_tensor(phrases).unbind(1))
        brackets: list[list[Bracket]] = [[] for _ in inputs]
        for (row, start, end), chain in zip(phrases, labels.argmax(dim=-1).tolist(), strict=True):
            brackets[row] += [(start, end, label) for label in self.config["labels"][chain]]
        tags = [[self.config["tags"][tag] for tag in row] for row in tag_scores.argmax(-1).tolist()]
        return [
            Tree(tuple(tags[row][: len(words)]), tuple(brackets[row]))
            for row, words in enumerate(inputs)
        ]

    def _best_spans(self, ends: Tensor, lengths: Sequence[int]) -> list[tuple[int, int, int]]:
        """Each row's likeliest phrases that do not cross. The whole sentence is always one."""
        scores = [
            self._phrase_scores(ends, row, *torch.triu_indices(n + 1, n + 1, 1, device=ends.device))
            for row, n in enumerate(lengths)
        ]
        # One copy for the whole batch, since each copy from a GPU makes the CPU wait.
        copied = torch.cat(scores).clamp(min=0).cpu().double().split([len(one) for one in scores])
        phrases = []
        for row, (length, own) in enumerate(zip(lengths, copied, strict=True)):
            gains = np.zeros((length + 1, length + 1))
            gains[np.triu_indices(length + 1, 1)] = own.numpy()
            phrases += [(row, *one) for one in cky(gains) if gains[one] > 0 or one == (0, length)]
        return phrases

    def _encode(self, sentences: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor, Tensor]:
        """Return each gap's vectors as a span's start and end, tag scores, and lengths."""
        for words in sentences:
            _check_length(words)
        states, lengths = self.encoder([[_START, *words, _END] for words in sentences])
        states = nn.functional.layer_norm(states, states.shape[-1:])
        ahead, behind = states.chunk(2, dim=-1)
        gaps = self.gaps(torch.cat([ahead[:, :-1], behind[:, 1:]], dim=-1))
        gaps = gaps.unflatten(-1, (2, -1)).movedim(2, 0)
        ends = torch.stack([self.offsets - gaps, gaps], dim=1).flatten(0, 1)
        return ends, self.tag(states[:, 1:-1]), lengths - 2

    def _phrase_scores(self, ends: Tensor, row: Tensor | int, start: Tensor, end: Tensor) -> Tensor:
        return self.phrase(_joined(ends[:2], row, start, end)).squeeze(-1)

    def _label_scores(self, ends: Tensor, row: Tensor | int, start: Tensor, end: Tensor) -> Tensor:
        return self.label(_joined(ends[2:], row, start, end))

    tally = staticmethod(bracket_counts)

    @staticmethod
    def metrics(counts: Sequence[float]) -> dict[str, float]:
        precision, recall, score = f1(*counts)
        return {"labelled F1": score, "precision": precision, "recall": recall}

    @classmethod
    def baseline(cls, examples: Sequence[Example], inputs: Sequence[Sequence[str]]) -> list[Tree]:
        """Bracket every ending of a sentence of two words or more, and the whole of it.

        The whole gets the commonest label of a whole tree, and the others the commonest label of
        a phrase that reaches the last word, or the last but one, since that is usually a stop.
        """
        roots = [label for _, (_, brackets) in examples for _, _, label in brackets[:1]]
        endings = [
            label
            for words, (_, brackets) in examples
            for start, end, label in brackets[1:]
            if end >= len(words) - 1
        ]
        root, inner = _commonest(roots), _commonest(endings or roots)
        tag = _commonest(tag for _, (tags, _) in examples for tag in tags)
        return [
            Tree(
                (tag,) * size, ((0, size, root), *((at, size, inner) for at in range(1, size - 1)))
            )
            for size in map(len, inputs)
        ]


def _check_length(words: Sequence[str]) -> None:
    if not 0 < len(words) <= MAX_WORDS:
        raise ModelError(
            f"the parser takes sentences of 1 to {MAX_WORDS} words; got {len(words):,}: "
            f"{words!r:.60}"
        )


def _joined(ends: Tensor, row: Tensor | int, start: Tensor, end: Tensor) -> Tensor:
    """The hidden layer of each span: one vector for where it starts, plus one for where it ends."""
    _, batch, posts, _ = ends.shape
    places = torch.stack([row * posts + start, (batch + row) * posts + end], dim=1)
    return nn.functional.embedding_bag(places, ends.flatten(0, 2), mode="sum").relu()


def _chains(brackets: Iterable[Bracket]) -> dict[tuple[int, int], tuple[str, ...]]:
    chains: dict[tuple[int, int], tuple[str, ...]] = defaultdict(tuple)
    for start, end, label in brackets:
        chains[start, end] += (label,)
    return chains


def _commonest(labels: Iterable[str]) -> str:
    counts = Counter(labels)
    if not counts:
        raise ModelError("the baseline needs training trees that hold phrases")
    return min(counts, key=lambda label: (-counts[label], label))
