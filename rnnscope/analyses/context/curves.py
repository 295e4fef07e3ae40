"""The information that each model carries across gaps, beside two baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import seprank
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.report.context.text import Comparison, Curve
from rnnscope_core.results import Progress
from seprank.measuring.context import MIN_SIZE

from .baselines import trigram, untrained
from .sample import shared_sentences

_GAPS = (0, 1, 2, 4, 8)
_BLOCKS = 8
_LARGE = 10_000_000  # A model with more weights than this gets one block by default.


@dataclass(frozen=True, kw_only=True)
class Design:
    """The sample to draw. Gaps and blocks that are None are fitted to the text and the models."""

    gaps: Sequence[int] | None
    prefix: int
    suffix: int
    size: int
    blocks: int | None
    baselines: bool
    seed: int


def compare(
    models: Sequence[tuple[LoadedModel, Any]],
    texts: Sequence[str],
    every_text: Sequence[str],
    design: Design,
    progress: Progress,
) -> Comparison:
    """Measure language models, each given with its scorer, on one sample of shuffled texts.

    The trigram model is fitted on the rest of ``every_text``.
    """
    if design.size < MIN_SIZE:
        raise UserError(f"a block needs a size of at least {MIN_SIZE}; got {design.size}")
    loaded, sides = [model for model, _ in models], design.prefix + design.suffix
    wanted = sorted(design.gaps or _GAPS)
    blocks = design.blocks or _default_blocks([scorer for _, scorer in models], texts, design.size)
    shared = shared_sentences(loaded, texts, design.size * blocks, sides + wanted[-1])
    gaps, notes = wanted, []
    if design.gaps is None:
        least = design.size * (design.blocks or 1)
        gaps = [gap for gap in wanted if shared.count(sides + gap) >= least] or wanted[:1]
    if gaps != wanted:
        notes.append(f"too few sentences are long enough for a gap of {wanted[len(gaps)]} or more")
    if design.blocks is None:
        blocks = max(min(blocks, shared.count(sides + gaps[-1]) // design.size), 1)

    def curve(name: str, role: str, score: Any, sentences: Sequence[Any]) -> Curve:
        found = seprank.context_use(
            score,
            sentences,
            gaps=gaps,
            prefix=design.prefix,
            suffix=design.suffix,
            size=design.size,
            blocks=blocks,
            seed=design.seed,
            progress=lambda stage, done, total: progress(f"{name}, {stage}", done, total),
        )
        return Curve(name, role, found)

    curves = [
        curve(model.subject or model.source, "model", scorer, sentences)
        for (model, scorer), sentences in zip(models, shared.sentences, strict=True)
    ]
    if any(model.ids != loaded[0].ids for model in loaded):
        notes.append("the models' vocabularies differ, so their perplexities do not compare")
    if design.baselines:
        sentences, length = shared.sentences[0], sides + gaps[-1]
        sample = [sentences[place][:length] for place in curves[0].found.sample]
        ngram, count = trigram(loaded[0], every_text, sample)
        if ngram is None:
            notes.append("no trigram baseline: the sample leaves no text to fit it on")
        else:
            curves.append(curve(f"trigram, on {count:,} other texts", "n-gram", ngram, sentences))
        if (twin := untrained(models[0][1], design.seed)) is None:
            notes.append("no untrained baseline: a function has no weights to draw again")
        else:
            curves.append(curve("untrained", "untrained", twin, sentences))
    return Comparison(curves, shared.unit, notes)


def _default_blocks(scorers: Sequence[Any], texts: Sequence[str], size: int) -> int:
    """Leave half of the texts for the trigram model."""
    weights = max(sum(each.numel() for each in scorer.model.parameters()) for scorer in scorers)
    return 1 if weights > _LARGE else max(min(_BLOCKS, len(texts) // 2 // size), 1)
