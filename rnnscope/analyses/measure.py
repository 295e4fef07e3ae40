"""The separation rank that a model shows on a sample of some text."""

from collections.abc import Iterable
from typing import Any

import seprank
from rnnscope.corpora import PlainText
from rnnscope.loading import LoadedModel
from rnnscope.loading.scoring import scorer_of
from rnnscope.progress import Progress

UNUSABLE = {
    "state dict": "weights alone do not say how a model scores text. MODEL is a folder from "
    "rnnscope train or a Hugging Face model. Measure your own module in Python, with "
    "seprank.RecurrentScorer or ClassifierScorer (see docs/measure.md)"
}
_MANY_UNKNOWN = 0.3


def measure(
    model: LoadedModel,
    corpus: PlainText,
    *,
    size: int,
    length: int,
    cuts: list[int] | None,
    kind: str | None,
    seed: int,
    progress: Progress,
    **scoring: Any,
) -> tuple[list[seprank.Measurement], dict[str, Any]]:
    """Return a measurement for each cut, and what was measured on what, for the report's JSON.

    ``scoring`` holds the options of :func:`scorer_of`.
    """
    scorer, description = scorer_of(model, **scoring)
    sentences = _openings(model, corpus.sample(len(corpus), seed=seed).texts, 2 * size, length)
    kind = kind or ("logit" if isinstance(scorer, seprank.ClassifierScorer) else "probability")
    found = seprank.measure_cuts(
        scorer,
        sentences,
        size=size,
        length=length,
        cuts=cuts,
        kind=kind,
        seed=seed,
        progress=progress,
    )
    notes = list(corpus.notes)
    unknown = sum(ids.count(model.unknown) for ids in sentences) / (len(sentences) * length)
    if unknown > _MANY_UNKNOWN:
        notes.append(f"{unknown:.0%} of the sample's tokens are unknown to the model")
    names = {"model": model.source, "architecture": description, "data": corpus.description}
    return list(found), {**names, "seed": seed, "notes": notes}


def _openings(
    model: LoadedModel, texts: Iterable[str], count: int, length: int
) -> list[tuple[int, ...]]:
    """Return the first ``length`` ids of texts that have them, until ``count`` differ."""
    found: dict[tuple[int, ...], None] = {}
    for text in texts:
        if len(found) == count:
            break
        if len(ids := model.encode(model.tokenize(text))) >= length:
            found[tuple(ids[:length])] = None
    return list(found)
