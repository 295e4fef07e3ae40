"""The study as the runner sees it, and its words for the terminal."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean

from rnnscope_core.results import Table

from ..intervals import points
from ..registry import Study
from .figures import figures
from .plan import BANDS, EFFECTS, TOLERANCE, plan
from .summary import MEASURES, Model, Similarities, summarise

_SHOWN = MEASURES[:4]
_HEADERS = [measure.replace("_", " ") for measure in _SHOWN]
_cosine = partial(points, digits=3, scale=1)


def _describe(found: Similarities) -> Iterator[str | Table]:
    models = found.models.values()
    yield f"Each model was to stop at a validation perplexity of {found.target:.1f}.\n"
    headers = ["model", "runs", "updates", "validation", "test", "missed"]
    yield Table(headers, [_training(model) for model in models], right=headers[1:])
    if found.missed:
        yield (
            f"\nOff the target by more than {TOLERANCE:.0%}, and left out of the effects: "
            f"{'; '.join(found.missed)}. Try another --perplexity."
        )
    yield f"\nMean cosine of all word pairs in {found.sentences:,} sentences, ± a 95% interval\n"
    yield Table(
        ["model", *_HEADERS, "paper"],
        [
            [one.title, *(_cosine(one.similarity(m, "all")) for m in _SHOWN), one.printed]
            for one in models
        ],
    )
    near, far = BANDS["near"], BANDS["far"]
    yield f"\nEffects on words {near[0]} to {near[-1]} apart (near), and {far[0]} or more (far)\n"
    yield Table(
        ["effect", "pairs", *_HEADERS],
        [
            [name, band, *(_cosine(found.effect(name, m, band), "+") for m in _SHOWN)]
            for name in EFFECTS
            for band in BANDS
        ],
    )
    yield "\nWidth is four times the units, and depth three layers for one."
    yield "Excess is trained less other sentences: what two words owe to sharing a sentence."


def _training(model: Model) -> list[str]:
    updates, validation, test = (
        fmean(run[key] for run in model.training)
        for key in ("updates", "validation_perplexity", "test_perplexity")
    )
    runs, missed = f"{len(model.results)}/{model.planned}", str(len(model.missed))
    return [model.title, runs, f"{updates:,.0f}", f"{validation:.1f}", f"{test:.1f}", missed]


STUDY = Study(plan, summarise, _describe, figures)
