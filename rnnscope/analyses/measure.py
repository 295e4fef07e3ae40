"""The context that models use on a sample of some text, and the separation rank that they show."""

from collections.abc import Iterable, Sequence
from typing import Any

import seprank
from rnnscope.corpora import PlainText
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.loading.scoring import scorer_of
from rnnscope.progress import Progress
from rnnscope.report.context.text import Comparison
from rnnscope.report.measurement_text import Ranks, Report

from .context.curves import Design, compare

_MANY_UNKNOWN = 0.3


def measure(
    models: Sequence[LoadedModel],
    corpus: PlainText,
    *,
    design: Design | None,
    insist: bool,
    scoring: dict[str, Any],
    seed: int,
    progress: Progress,
    **sample: Any,
) -> Report:
    """Measure each model's ranks, and the context that the language models among them use.

    ``scoring`` holds the options of :func:`scorer_of`. Where the context cannot be measured, that
    is an error if ``insist`` is set, and else a note.
    """
    texts = corpus.sample(len(corpus), seed=seed).texts
    scored = [(model, *scorer_of(model, **scoring)) for model in models]
    language = [(model, scorer) for model, scorer, _ in scored if not _classifies(scorer)]
    notes = [
        f"no context curve for {model.source}: a classifier predicts no words"
        for model, scorer, _ in scored
        if design and _classifies(scorer)
    ]

    def context() -> Comparison | None:
        try:
            return compare(language, texts, design, progress) if design and language else None
        except (UserError, seprank.SeprankError) as error:
            if insist:
                raise
            notes.append(f"no context curve: {error}")
            return None

    # Whichever part may refuse goes first, so that no long work is lost.
    comparison = context() if insist else None
    ranks = [
        _ranks(*each, texts=texts, corpus=corpus, seed=seed, progress=progress, **sample)
        for each in scored
    ]
    return Report(ranks, comparison if insist else context(), notes)


def _classifies(scorer: Any) -> bool:
    return isinstance(scorer, seprank.ClassifierScorer)


def _ranks(
    model: LoadedModel,
    scorer: Any,
    description: str,
    *,
    texts: Sequence[str],
    corpus: PlainText,
    size: int,
    length: int,
    cuts: list[int] | None,
    kind: str | None,
    seed: int,
    progress: Progress,
) -> Ranks:
    sentences = _openings(model, texts, 2 * size, length)
    kind = kind or ("logit" if _classifies(scorer) else "probability")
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
    return Ranks(found, {**names, "seed": seed, "notes": notes})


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
