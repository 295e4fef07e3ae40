"""The context that models use on a sample of some text, and the separation rank that they show."""

from collections.abc import Iterable, Sequence
from typing import Any

import seprank
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.loading.scoring import scorer_of
from rnnscope.outputs import shown
from rnnscope.report.context import Comparison
from rnnscope.report.measurements import MeasuredModels, Ranks
from rnnscope_core.results import Progress
from seprank.errors import MemoryCapError
from seprank.measuring.scorers import LanguageScorer

from .ablation import ablate
from .context import compare
from .sentences import Pool, fit_reading

_MANY_UNKNOWN = 0.3


def measure_models(
    models: Sequence[LoadedModel],
    pool: Pool,
    *,
    ablation: dict[str, Any],
    with_ranks: bool,
    design: dict[str, Any] | None,
    insist: bool,
    scoring: dict[str, Any],
    seed: int,
    progress: Progress,
    **sample: Any,
) -> MeasuredModels:
    """Ablate language models' context. ``with_ranks``, measure ranks and information instead.

    ``ablation``, ``design``, ``scoring`` and ``sample`` hold the options of ``ablate``,
    ``compare``, ``scorer_of`` and ``measure_cuts``. Any option of the ablation brings it back.
    Information that cannot be measured is an error with ``insist``, else a note.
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
    ablates, notes = bool(ablation) or not with_ranks, []
    if unfit := [model.source for model, scorer, _ in scored if not _predicts(scorer)]:
        cause = f"{unfit[0]} gives no logits of the next token, so its context cannot be ablated"
        if ablation:
            raise UserError(cause)
        notes, ablates, with_ranks = [cause] * ablates, False, True
    design = design if with_ranks else None
    notes += [
        f"no context curve for {model.source}: a classifier predicts no words"
        for model, scorer, _ in scored
        if design and _classifies(scorer)
    ]

    def context() -> Comparison | None:
        try:
            if design and language:
                return compare(language, texts, every, **design, seed=seed, progress=progress)
        except (UserError, seprank.SeprankError) as error:
            if insist:
                raise
            notes.append(f"no context curve: {error}")
        return None

    try:  # Whichever part may refuse goes first, so that no long work is lost.
        comparison = context() if insist else None
        ranks = [
            _ranks(*one, texts, seed=seed, progress=progress, **sample)
            if with_ranks
            else Ranks([], one[2])
            for one in scored
        ]
        gains, remarks = None, list[str]()
        if ablates:
            options: dict[str, Any] = ablation | {"seed": seed, "progress": progress}
            gains, remarks = ablate(language, texts, pool.corpus.texts, **options)
    except MemoryCapError as error:
        advice = (
            f"--memory {-(-error.needed // 2**20)} or more" + ", or a smaller --window" * ablates
        )
        raise UserError(f"the cap on memory is too low; give {advice}") from None
    except (UserError, seprank.SeprankError) as error:
        if not pool.held_out:
            raise
        raise UserError(f"{error} (only the {len(texts):,} held-out texts are used)") from None
    name = shown(models[0].source) if len(models) == 1 else f"{len(models)} models"
    kinds = ", ".join(dict.fromkeys(each.about["architecture"] for each in ranks))
    heading = f"{name} ({kinds}) on {pool.description}"
    comparison = comparison if insist else context()
    return MeasuredModels(ranks, heading, comparison, notes + remarks, gains)


def _predicts(scorer: Any) -> bool:
    return isinstance(scorer, LanguageScorer)


def _classifies(scorer: Any) -> bool:
    return isinstance(scorer, seprank.ClassifierScorer)


def _ranks(
    model: LoadedModel,
    scorer: Any,
    about: dict[str, Any],
    texts: Sequence[str],
    **sample: Any,
) -> Ranks:
    length = sample["length"]
    sentences = _openings(model, texts, 2 * sample["size"], length)
    sample["kind"] = sample.get("kind") or ("logit" if _classifies(scorer) else "probability")
    found = seprank.measure_cuts(scorer, sentences, **sample)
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
        if len(ids := model.read(text)) >= length:
            found[tuple(ids[:length])] = None
    return list(found)
