"""The context that models use on a sample of some text, and the separation rank that they show."""

from collections.abc import Iterable, Sequence
from typing import Any

import seprank
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.loading.scoring import scorer_of
from rnnscope.report.context.text import Comparison
from rnnscope.report.measurement_text import Ranks, Report
from rnnscope_core.results import Progress

from .context.curves import Design, compare
from .sentences import Pool, fit_reading

_MANY_UNKNOWN = 0.3


def measure(
    models: Sequence[LoadedModel],
    pool: Pool,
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
    if pool.seen:
        raise UserError(
            f"every text of {pool.corpus.name} was trained on, or is not held out by every model; "
            "give other text with --data"
        )
    texts, every = (one.sample(len(one), seed=seed).texts for one in (pool.rows, pool.corpus))
    scored = []
    for model in models:
        scorer, architecture = scorer_of(model, **scoring)
        model, reading = fit_reading(model, pool.corpus)
        names = {"model": model.source, "architecture": architecture, "data": pool.description}
        names |= {"subject": model.subject} if model.subject else {}
        scored.append((model, scorer, {**names, "seed": seed, "notes": [*pool.notes, *reading]}))
    language = [(model, scorer) for model, scorer, _ in scored if not _classifies(scorer)]
    notes = [
        f"no context curve for {model.source}: a classifier predicts no words"
        for model, scorer, _ in scored
        if design and _classifies(scorer)
    ]

    def context() -> Comparison | None:
        try:
            if design and language:
                return compare(language, texts, every, design, progress)
        except (UserError, seprank.SeprankError) as error:
            if insist:
                raise
            notes.append(f"no context curve: {error}")
        return None

    try:  # Whichever part may refuse goes first, so that no long work is lost.
        comparison = context() if insist else None
        ranks = [
            _ranks(*one, texts=texts, seed=seed, progress=progress, **sample) for one in scored
        ]
    except (UserError, seprank.SeprankError) as error:
        if not pool.held_out:
            raise
        raise UserError(f"{error} (only the {len(texts):,} held-out texts are used)") from None
    return Report(ranks, comparison if insist else context(), notes)


def _classifies(scorer: Any) -> bool:
    return isinstance(scorer, seprank.ClassifierScorer)


def _ranks(
    model: LoadedModel,
    scorer: Any,
    about: dict[str, Any],
    *,
    texts: Sequence[str],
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
    unknown = sum(ids.count(model.unknown) for ids in sentences) / (len(sentences) * length)
    if unknown > _MANY_UNKNOWN:
        about["notes"].append(f"{unknown:.0%} of the sample's tokens are unknown to the model")
    return Ranks(found, about)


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
