"""How much context some language models use on one sample of a text, beside two baselines."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

import seprank
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.report.context import Comparison, Curve
from rnnscope.text import word_splitter
from rnnscope_core.results import Progress
from seprank.measuring.context import MIN_SIZE

_GAPS = (0, 1, 2, 4, 8)
_BLOCKS = 8
_LARGE = 10_000_000  # A model with more weights than this gets one block by default.
_MAX_TEXTS = 20_000
_MAX_TOKENS = 64  # of each text


def compare(
    scored: Sequence[tuple[LoadedModel, Any]],
    texts: Sequence[str],
    every_text: Sequence[str],
    *,
    block_size: int,
    prefix: int,
    suffix: int,
    baselines: bool,
    gaps: Sequence[int] | None = None,
    blocks: int | None = None,
    seed: int,
    progress: Progress,
) -> Comparison:
    """Measure language models, each given with its scorer, on one sample of shuffled texts.

    Gaps and blocks that are None are fitted to the text and the models. The trigram model is
    fitted on the rest of ``every_text``.
    """
    if block_size < MIN_SIZE:
        raise UserError(f"a block needs a size of at least {MIN_SIZE}; got {block_size}")
    loaded, scorers = zip(*scored, strict=True)
    sides, wanted, notes = prefix + suffix, sorted(gaps or _GAPS), []
    max_blocks = blocks or _default_blocks(scorers, texts, block_size)
    shared = shared_sentences(loaded, texts, block_size * max_blocks, sides + wanted[-1])
    needed = 0 if gaps else block_size * (blocks or 1)
    gaps = [gap for gap in wanted if shared.count(sides + gap) >= needed] or wanted[:1]
    if gaps != wanted:
        notes.append(f"too few sentences are long enough for a gap of {wanted[len(gaps)]} or more")
    blocks = blocks or max(min(max_blocks, shared.count(sides + gaps[-1]) // block_size), 1)

    def curve(name: str, role: str, score: Any, sentences: Sequence[Any]) -> Curve:
        found = seprank.context_use(
            score,
            sentences,
            gaps=gaps,
            prefix=prefix,
            suffix=suffix,
            size=block_size,
            blocks=blocks,
            seed=seed,
            progress=lambda stage, done, total: progress(f"{name}, {stage}", done, total),
        )
        return Curve(name, role, found)

    curves = [
        curve(model.subject or model.source, "model", scorer, sentences)
        for (model, scorer), sentences in zip(scored, shared.sentences, strict=True)
    ]
    if any(model.ids != loaded[0].ids for model in loaded):
        notes.append("the models' vocabularies differ, so their perplexities do not compare")
    if baselines:
        sentences, length = shared.sentences[0], sides + gaps[-1]
        sample = [sentences[place][:length] for place in curves[0].found.sample]
        ngram, count = trigram(loaded[0], every_text, sample)
        if ngram is None:
            notes.append("no trigram baseline: the sample leaves no text to fit it on")
        else:
            curves.append(curve(f"trigram, on {count:,} other texts", "n-gram", ngram, sentences))
        if (fresh := untrained(scorers[0], seed)) is None:
            notes.append("no untrained baseline: a function has no weights to draw again")
        else:
            curves.append(curve("untrained", "untrained", fresh, sentences))
    return Comparison(curves, shared.unit, notes)


def _default_blocks(scorers: Sequence[Any], texts: Sequence[str], size: int) -> int:
    """Leave half of the texts for the trigram model."""
    weights = max(sum(each.numel() for each in scorer.model.parameters()) for scorer in scorers)
    return 1 if weights > _LARGE else max(min(_BLOCKS, len(texts) // 2 // size), 1)


@dataclass(frozen=True)
class SharedSentences:
    """The first texts of a list, as ``sentences[model][text]``. ``unit`` is tokens or words."""

    sentences: list[list[list[Any]]]
    unit: str

    def count(self, length: int) -> int:
        """Return how many of the sentences are this long."""
        return sum(len(sentence) >= length for sentence in self.sentences[0])


def shared_sentences(
    models: Sequence[LoadedModel], texts: Sequence[str], count: int, length: int | None
) -> SharedSentences:
    """Read texts until ``count`` of them have ``length`` units. With None, they are read whole.

    The unit is the token if the models split those texts alike, and else the word.
    """

    def gathered(read: Callable[[str], list[Any] | None], unit: str) -> SharedSentences | None:
        rows, long = [], 0
        for text in texts:
            if long == count:
                break
            if (row := read(text)) is None:
                return None
            rows.append(row)
            long += len(row[0]) >= (length or 0)
        return SharedSentences([[row[model] for row in rows] for model in range(len(models))], unit)

    def by_token(text: str) -> list[Any] | None:
        tokens = [model.tokenize(text) for model in models]
        kept = [
            [token for token in each if model.encode([token])][:length]
            for model, each in zip(models, tokens, strict=True)
        ]
        if any(each != kept[0] for each in kept):
            return None
        return [model.encode(kept[0]) for model in models]

    def by_word(text: str) -> list[Any]:
        split = [each(text.split()[:length]) for each in splitters]
        return split if all(split) else [[] for _ in models]

    splitters = [word_splitter(model.read) for model in models]
    found = gathered(by_token, "tokens") or gathered(by_word, "words")
    assert found is not None
    return found


def trigram(
    model: LoadedModel, texts: Iterable[str], sample: Sequence[Sequence[Any]]
) -> tuple[Any, int]:
    """Fit a trigram model on the model's tokens. Return its scorer, and how many texts it read.

    A text that opens as a sentence of the sample does is left out, and so are the sample's own.
    """
    held_out = {tuple(np.hstack(sentence).tolist()) for sentence in sample}
    lengths = {len(ids) for ids in held_out}
    encoded = (model.read(text) for text in texts)
    others = (ids for ids in encoded if not any(tuple(ids[:end]) in held_out for end in lengths))
    fitted = [ids[:_MAX_TOKENS] for ids in islice(filter(None, others), _MAX_TEXTS)]
    if not fitted:
        return None, 0
    boundary = max(model.ids.values()) + 1
    return _NGramScorer(models.NGramLM(fitted, boundary + 1, boundary=boundary)), len(fitted)


class _NGramScorer:
    """Scores again for each prefix only the first tokens of a suffix, which alone can see it."""

    def __init__(self, ngram: "models.NGramLM") -> None:
        self.ngram = ngram

    def __call__(self, ids: Any) -> NDArray[np.float64]:
        return self.ngram(ids)

    def continuations(self, prefixes: Any, suffixes: Any, progress: Any) -> NDArray[np.float64]:
        def logs(prefix: list[int], count: int) -> NDArray[np.float64]:
            chance, places = self.ngram.probability, range(min(count, suffixes.shape[1]))
            rows = suffixes.tolist()
            return np.log([[chance(r[at], after=prefix + r[:at]) for at in places] for r in rows])

        heads, reach = prefixes.tolist(), self.ngram.order - 1
        found = np.tile(logs(heads[0], suffixes.shape[1]), (len(heads), 1, 1))
        found[:, :, :reach] = [logs(head, reach) for head in heads]
        return found


def untrained(scorer: Any, seed: int) -> Any:
    """Return a copy of the scorer with fresh weights, or None if its model has no weights."""
    fresh = copy.copy(scorer)
    fresh.opened = scorer.opened.untrained(seed)
    return fresh if fresh.opened else None
