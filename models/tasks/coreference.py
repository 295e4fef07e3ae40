"""Coreference resolution by ranking each mention's antecedents, and its three metrics.

Those follow Pradhan et al. 2014, "Scoring coreference partitions of predicted mentions".
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..checkpoints import storable
from ..errors import ModelError, check_int
from ..training import TrainingOptions
from .base import SPAN, Defaults, Example, TaskModel, labels_in
from .encoder import folded, within

Entities = Sequence[Collection[Hashable]]
"""Each entity is its mentions."""

Span = tuple[int, int]
"""A mention's first word and the word after its last, counted through the whole document."""

MAX_WORDS = 50_000
_METRICS = ("MUC", "B-cubed", "CEAF-e", "mention")
_MAX_MENTION = 500
# The encoder reads passages of at most this many words, which end with a sentence where they can.
_PASSAGE = 50
# Distances and lengths are told apart in classes that end at these numbers.
_CLASSES = (0, 1, 2, 3, 4, 7, 15, 31, 63)
_BINS = len(_CLASSES) + 1


def entity_counts(gold: Entities, predicted: Entities) -> list[float]:
    """Return, for each metric in turn, recall's numerator and denominator, then precision's."""
    from scipy.optimize import linear_sum_assignment

    true, guessed = _owners(gold), _owners(predicted)
    shared = np.zeros((len(gold), len(predicted)))
    for pair, count in Counter((true[m], guessed[m]) for m in true.keys() & guessed).items():
        shared[pair] = count
    sizes = np.array([len(entity) for entity in gold], float)[:, None]
    others = np.array([len(entity) for entity in predicted], float)
    links = shared.sum() - np.count_nonzero(shared)
    alike = 2 * shared / (sizes + others)
    aligned = alike[linear_sum_assignment(alike, maximize=True)].sum()
    counts = [
        (links, len(true) - len(gold), links, len(guessed) - len(predicted)),
        ((shared**2 / sizes).sum(), len(true), (shared**2 / others).sum(), len(guessed)),
        (aligned, len(gold), aligned, len(predicted)),
        (shared.sum(), len(true), shared.sum(), len(guessed)),
    ]
    return [float(count) for four in counts for count in four]


def entity_metrics(counts: Sequence[float]) -> dict[str, float]:
    """Return each metric's F1 from summed counts. CoNLL F1 is the mean of the first three."""
    scores = {}
    rows = np.reshape(counts, (-1, 4))
    for name, (found, true, right, guessed) in zip(_METRICS, rows, strict=True):
        scores[f"{name} F1"] = float(2 / (true / found + guessed / right)) if found else 0.0
    return {"CoNLL F1": sum(list(scores.values())[:3]) / 3, **scores}


def _owners(entities: Entities) -> dict[Hashable, int]:
    owners: dict[Hashable, int] = {}
    for number, entity in enumerate(entities):
        if not entity:
            raise ModelError(f"every entity needs a mention; entity {number} has none")
        for mention in (tuple(one) if isinstance(one, list) else one for one in entity):
            if mention in owners:
                raise ModelError(f"a mention belongs to one entity, once; {mention} is repeated")
            owners[mention] = number
    return owners


class Document(NamedTuple):
    """Sentences, and the mentions in them if they are given. None leaves the model to find them."""

    sentences: Sequence[Sequence[str]]
    mentions: Sequence[Span] | None = None
    name: str = ""
    part: str = "0"


@storable
class CoreferenceResolver(TaskModel):
    """Ranks each mention's antecedents, and joins the likeliest entity (after Lee et al. 2017).

    An input is a ``Document`` of at most 50,000 words, and its answer a list of entities, each a
    list of spans. A mention alone is an entity too. The ranker is trained on the true mentions,
    and beside it a scorer of spans, which finds the mentions of a document that gives none.

    Parameters
    ----------
    span_size
        The number of hidden units that describe a mention, and a pair of them.
    antecedents
        How many earlier mentions each one may be linked to.
    longest_mention
        The most words in a mention that the model finds itself.

    Notes
    -----
    A mention is described by the states at its ends, its length, and attention over its word
    vectors. A pair is also told its distance, whether one lies inside the other, and whether their
    words, first words or last words match. Training raises the summed probability of all right
    antecedents. The encoder reads runs of whole sentences of up to 50 words, so longer links rest
    on the pair's score. A mention that the model finds lies within one sentence.
    """

    task = "coreference"
    metric = "CoNLL F1"
    baseline_name = "string match"
    defaults: ClassVar[Defaults] = {
        "character_size": 32,
        "word_dropout": 0.0,
        "min_count": 5,
    }
    training_options = TrainingOptions(epochs=12, batch_size=1, learning_rate=4e-3, patience=None)
    _input = "a Document, whose sentences are lists of words"
    _answer: ClassVar = [[SPAN]], "a list of entities, each a list of spans (start, stop)"

    def __init__(
        self,
        encoder: Mapping[str, Any],
        *,
        span_size: int = 48,
        antecedents: int = 150,
        longest_mention: int = 16,
    ) -> None:
        super().__init__(
            encoder,
            span_size=check_int("span_size", span_size),
            antecedents=check_int("antecedents", antecedents),
            longest_mention=check_int("longest_mention", longest_mention, max=_MAX_MENTION),
        )
        size = self.encoder.output_size
        self.ends = nn.Linear(size, 2 * span_size)
        self.is_mention = nn.Linear(span_size, 1)
        nn.init.constant_(self.is_mention.bias, -4)  # About one span in seventy is a mention.
        self.attention = nn.Linear(size, 1)
        self.mention = nn.Linear(2 * size + self.encoder.config["embedding_size"], 4 * span_size)
        self.dropout = nn.Dropout(self.encoder.config["dropout"])
        self.length = nn.Embedding(_BINS, 4 * span_size)
        self.relation = nn.Embedding(2 * _BINS + 16, span_size)
        self.link = nn.Linear(span_size, 1)
        nn.init.normal_(self.length.weight, std=0.3)

    @staticmethod
    def words(given: Document) -> Sequence[str]:
        return [word for sentence in given[0] for word in sentence]

    @classmethod
    def inventory(cls, examples: Sequence[Example]) -> dict[str, Any]:
        if not any(entities for _, entities in examples):
            raise ModelError("the training documents hold no mentions")
        return {}

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        """Return the loss of finding and of linking, as a mean over the true mentions."""
        totals, count = [], 0
        for given, entities in examples:
            document = Document(*given)
            owners = {(a, b): number for number, entity in enumerate(entities) for a, b in entity}
            states, sentence = self._encode(document)
            mentions = _in_order(list(owners), len(states))
            totals.append(self._finding_loss(states, sentence, mentions))
            if mentions:
                scores, earlier = self._link_scores(document, states, sentence, mentions)
                owner = sentence.new_tensor([owners[span] for span in mentions])
                right = (owner[earlier] == owner[:, None]) & scores.isfinite()
                right[:, 0] = ~right[:, 1:].any(dim=1)
                kept = scores.masked_fill(~right, -torch.inf)
                totals.append((scores.logsumexp(dim=1) - kept.logsumexp(dim=1)).sum())
            count += max(len(mentions), 1)
        return torch.stack(totals).sum() / count, count

    def remarks(self, inputs: Sequence[Document]) -> list[str]:
        given = sum(Document(*one).mentions is not None for one in inputs)
        rest = "; where they are not, the model finds them" if given < len(inputs) else ""
        return [f"mentions are given in {given:,} of {len(inputs):,} documents{rest}"]

    def evaluate_further(self, examples: Sequence[Example]) -> dict[str, dict[str, float]]:
        bare = [(Document(*given)._replace(mentions=None), gold) for given, gold in examples]
        return {"mentions found by the model instead of given": self.evaluate(bare)}

    def _predict(self, inputs: Sequence[Document]) -> list[tuple[tuple[Span, ...], ...]]:
        return [self._resolve(Document(*given)) for given in inputs]

    def _resolve(self, document: Document) -> tuple[tuple[Span, ...], ...]:
        states, sentence = self._encode(document)
        spans = self._find(states, sentence) if document.mentions is None else document.mentions
        mentions = _in_order(spans, len(states))
        if not mentions:
            return ()
        scores, _ = self._link_scores(document, states, sentence, mentions)
        return _grouped(mentions, _entities(scores.softmax(dim=1).tolist()))

    def _encode(self, document: Document) -> tuple[Tensor, Tensor]:
        """Return each word's state, and the number of its sentence."""
        words = self.words(document)
        if any(isinstance(sentence, str) for sentence in document.sentences):
            raise ModelError("a document's sentences must be lists of words, not strings")
        if not 0 < len(words) <= MAX_WORDS:
            raise ModelError(
                f"a document must have 1 to {MAX_WORDS:,} words; "
                f"{document.name or 'this one'} has {len(words):,}"
            )
        sizes = [len(sentence) for sentence in document.sentences]
        stops, cuts = [0, *accumulate(sizes)], [0]
        while cuts[-1] < len(words):
            stop = stops[bisect_right(stops, cuts[-1] + _PASSAGE) - 1]
            cuts.append(stop if stop > cuts[-1] else cuts[-1] + _PASSAGE)
        states, lengths = self.encoder([words[start:end] for start, end in pairwise(cuts)])
        states = nn.functional.layer_norm(states[within(lengths)], states.shape[-1:])
        return states, torch.repeat_interleave(lengths.new_tensor(sizes))

    def _span_scores(self, states: Tensor, sentence: Tensor) -> Tensor:
        """Score [i, k], the span of words i to i + k. One that leaves its sentence gets -inf."""
        longest = self.config["longest_mention"]
        first, last = self.ends(states).chunk(2, dim=-1)
        last = nn.functional.pad(last, (0, 0, 0, longest - 1))
        scores = [
            self.is_mention((first + last[k : k + len(first)]).relu()) for k in range(longest)
        ]
        reached = nn.functional.pad(sentence, (0, longest - 1), value=-1).unfold(0, longest, 1)
        return torch.cat(scores, dim=1).masked_fill(reached != sentence[:, None], -torch.inf)

    def _finding_loss(self, states: Tensor, sentence: Tensor, mentions: Sequence[Span]) -> Tensor:
        scores = self._span_scores(states, sentence)
        short = [
            (start, end - start - 1) for start, end in mentions if end - start <= len(scores.T)
        ]
        true = torch.zeros_like(scores)
        true[sentence.new_tensor(short).view(-1, 2).unbind(1)] = 1
        possible = scores.isfinite()
        return nn.functional.binary_cross_entropy_with_logits(
            scores[possible], true[possible], reduction="sum"
        )

    def _find(self, states: Tensor, sentence: Tensor) -> list[Span]:
        """Keep the spans likelier than not, best first, unless they cross one already kept."""
        scores = self._span_scores(states, sentence)
        likely = (scores > 0).nonzero()[scores[scores > 0].argsort(descending=True, stable=True)]
        kept: dict[int, list[Span]] = defaultdict(list)
        numbers = sentence.tolist()
        for start, extra in likely.tolist():
            end, others = start + extra + 1, kept[numbers[start]]
            if not any(a < start < b < end or start < a < end < b for a, b in others):
                others.append((start, end))
        return [span for spans in kept.values() for span in spans]

    def _link_scores(
        self, document: Document, states: Tensor, sentence: Tensor, mentions: Sequence[Span]
    ) -> tuple[Tensor, Tensor]:
        """Return the scores [i, k] of linking mention i to i - k, and those mentions' numbers.

        Column 0 links a mention to itself, which starts an entity and always scores 0.
        """
        start, end = sentence.new_tensor(mentions).unbind(1)
        steps = torch.arange(min(self.config["antecedents"] + 1, len(mentions))).to(start)
        earlier = torch.arange(len(mentions)).to(start)[:, None] - steps
        exists, earlier = earlier >= 0, earlier.clamp(min=0)
        later_one, former_one = exists.nonzero()[:, 0], earlier[exists]
        described = self._describe(self.words(document), states, start, end)
        later, former, query, key = described.chunk(4, dim=-1)
        words = folded(self.words(document))
        kind = (end[later_one] <= end[former_one]).long()  # One lies inside the other.
        for part in (slice(None), slice(1), slice(-1, None)):  # The same words, first, or last.
            text = start.new_tensor(_numbered(tuple(words[a:b][part]) for a, b in mentions))
            kind = 2 * kind + (text[later_one] == text[former_one])
        rows = [
            _classed(later_one - former_one),
            _BINS + _classed(sentence[start[later_one]] - sentence[start[former_one]]),
            2 * _BINS + kind,
            self.relation.num_embeddings + later_one,
            self.relation.num_embeddings + len(mentions) + former_one,
        ]
        table = torch.cat([self.relation.weight, later, former])
        hidden = nn.functional.embedding_bag(torch.stack(rows, dim=1), table, mode="sum")
        agreement = _products(query, key, earlier)[exists]
        pairs = self.link(hidden.relu()).squeeze(-1) + agreement / query.shape[1]
        scores = pairs.new_full(exists.shape, -torch.inf).masked_scatter(exists, pairs)
        return scores.masked_fill(steps == 0, 0), earlier

    def _describe(self, words: Sequence[str], states: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Describe mentions by their ends, their length, and attention over their word vectors."""
        places = start[:, None] + torch.arange(self.config["longest_mention"]).to(start)
        inside, places = places < end[:, None], places.clamp(max=len(states) - 1)
        weights = self.attention(states).squeeze(-1)[places].masked_fill(~inside, -torch.inf)
        vectors = self.encoder.embedding(start.new_tensor(self.encoder.ids(words))[places])
        head = (weights.softmax(dim=1)[..., None] * vectors).sum(dim=1)
        head = nn.functional.layer_norm(head, head.shape[-1:])
        features = torch.cat([states[start], states[end - 1], head], dim=-1)
        described = self.mention(self.dropout(features))
        return described + self.length(_classed(end - start))

    tally = staticmethod(entity_counts)
    metrics = staticmethod(entity_metrics)

    @classmethod
    def baseline(cls, examples: Sequence[Example], inputs: Sequence[Document]) -> list[Entities]:
        """Join the given mentions that have the same words, whatever their case."""
        answers: list[Entities] = []
        for document in (Document(*given) for given in inputs):
            if document.mentions is None:
                raise ModelError("string match needs the mentions to be given")
            words = folded(cls.words(document))
            mentions = _in_order(document.mentions, len(words))
            answers.append(_grouped(mentions, [tuple(words[a:b]) for a, b in mentions]))
        return answers


def _in_order(spans: Iterable[Span], length: int) -> list[Span]:
    """Sort spans by where they start, the longer first."""
    try:
        labels_in(spans, [SPAN])
    except TypeError:
        raise ModelError(f"mentions must be a list of (start, stop); got {spans!r:.60}") from None
    mentions = sorted({(start, end) for start, end in spans}, key=lambda span: (span[0], -span[1]))
    for start, end in mentions:
        if not 0 <= start < end <= length:
            raise ModelError(f"a mention needs 0 ≤ start < end ≤ {length}; got ({start}, {end})")
    return mentions


def _products(query: Tensor, key: Tensor, earlier: Tensor, block: int = 512) -> Tensor:
    """Return query[i] · key[earlier[i, k]], in blocks, so that memory stays linear in i."""
    products = []
    for start in range(0, len(query), block):
        rows, first = slice(start, start + block), max(start - earlier.shape[1], 0)
        products.append((query[rows] @ key[first : rows.stop].T).gather(1, earlier[rows] - first))
    return torch.cat(products)


def _classed(numbers: Tensor) -> Tensor:
    return torch.bucketize(numbers, numbers.new_tensor(_CLASSES))


def _numbered(keys: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _grouped(mentions: Sequence[Span], keys: Sequence[Hashable]) -> tuple[tuple[Span, ...], ...]:
    entities = defaultdict(list)
    for mention, key in zip(mentions, keys, strict=True):
        entities[key].append(mention)
    return tuple(map(tuple, entities.values()))


def _entities(chances: Sequence[Sequence[float]]) -> list[int]:
    """Give each mention in turn the entity whose mentions together are its likeliest antecedent.

    ``chances[i][k]`` is that of mention i - k. An entity is numbered by its first mention.
    """
    entities: list[int] = []
    for number, row in enumerate(chances):
        entities.append(number)
        totals: dict[int, float] = defaultdict(float)
        for entity, chance in zip(reversed(entities), row, strict=False):
            totals[entity] += chance
        entities[-1] = max(totals, key=totals.__getitem__)
    return entities
