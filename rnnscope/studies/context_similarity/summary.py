"""From the jobs' results to each model's similarities, and the effects of depth and width."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnnscope.runner.folder import Stored

from ..intervals import Estimate, across_seeds
from .plan import BANDS, DISTANCES, EFFECTS, PRINTED, TOLERANCE

Result = Mapping[str, Any]
Span = int | str
SPANS: tuple[Span, ...] = (*DISTANCES, *BANDS)
# "excess" is the trained model's cosine within a sentence less that between sentences.
MEASURES = ("trained", "other_sentences", "excess", "untrained", "untrained_other_sentences")


@dataclass(frozen=True)
class Model:
    """One size of model. ``results`` holds its finished runs by number, and is never empty."""

    depth: int
    width: int
    printed: float
    planned: int
    results: Mapping[int, Result]

    @property
    def title(self) -> str:
        """The size in the paper's letters."""
        return f"L = {self.depth}, R = {self.width}"

    @property
    def missed(self) -> list[int]:
        """The runs whose validation perplexity is off the target, on either side."""
        return [
            run
            for run, result in self.results.items()
            if not abs(result["checks"][-1][1] / result["target"] - 1) <= TOLERANCE
        ]

    @property
    def training(self) -> list[dict[str, Any]]:
        """For each run, where it stopped."""
        return [
            {
                "run": run,
                "updates": result["checks"][-1][0],
                "validation_perplexity": result["checks"][-1][1],
                "test_perplexity": result["test_perplexity"],
                "matched": run not in self.missed,
            }
            for run, result in self.results.items()
        ]

    @property
    def map(self) -> Any:
        """The cosines between the example sentence's words, averaged over the runs."""
        return np.mean([result["map"] for result in self.results.values()], axis=0)

    def similarity(self, measure: str, span: Span) -> Estimate:
        """Return the mean cosine at a distance or in a band, over all finished runs."""
        return _estimate([_blocks(result, measure, span) for result in self.results.values()])


@dataclass(frozen=True)
class Similarities:
    """The models that have run, keyed as in ``PRINTED``, and what they have in common."""

    options: Mapping[str, Any]
    models: Mapping[tuple[int, int], Model]
    target: float
    sentences: int
    words: list[str]

    @property
    def missed(self) -> list[str]:
        """A phrase for each size that missed the target."""
        return [
            f"{model.title} in {len(model.missed)} of {len(model.results)} runs"
            for model in self.models.values()
            if model.missed
        ]

    def paired_runs(self, name: str) -> list[int]:
        """Return the runs in which both models of an effect met the target."""
        if not all(size in self.models for size in EFFECTS[name]):
            return []
        first, second = (self.models[size] for size in EFFECTS[name])
        return sorted(
            first.results.keys() & second.results.keys() - {*first.missed, *second.missed}
        )

    def effect(self, name: str, measure: str, band: str) -> Estimate | None:
        """Return one of ``EFFECTS``, paired by run and by block, if any run allows that."""
        gaps = [
            np.subtract(
                *(_blocks(self.models[size].results[run], measure, band) for size in EFFECTS[name])
            )
            for run in self.paired_runs(name)
        ]
        return _estimate(gaps) if gaps else None

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each model, measure and distance or band."""
        return [
            {
                "depth": model.depth,
                "width": model.width,
                "runs": len(model.results),
                "missed": len(model.missed),
                "measure": measure,
                "distance": span,
                **model.similarity(measure, span).to_dict(),
            }
            for model in self.models.values()
            for measure in MEASURES
            for span in SPANS
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as it stands in ``summary.json``."""
        return {
            "options": self.options,
            "target_perplexity": self.target,
            "sentences": self.sentences,
            "words": self.words,
            "models": [
                {
                    "depth": model.depth,
                    "width": model.width,
                    "runs": model.training,
                    "map": model.map.round(3).tolist(),
                }
                for model in self.models.values()
            ],
            "similarities": self.rows(),
            "effects": [
                {"effect": name, "measure": measure, "distance": band, **effect.to_dict()}
                for name in EFFECTS
                for measure in MEASURES
                for band in BANDS
                if (effect := self.effect(name, measure, band))
            ],
        }


def summarise(stored: Stored) -> Similarities:
    """Gather the finished runs by size."""
    runs: dict[tuple[int, int], dict[int, Result | None]] = defaultdict(dict)
    for record in stored.records:
        size = record.settings["model"]
        runs[size["depth"], size["width"]][record.settings["run"]] = record.result
    narrowest = min(width for _, width in runs)
    models = {}
    for (depth, width), planned in runs.items():
        if results := {run: result for run, result in planned.items() if result}:
            key = depth, width // narrowest
            models[key] = Model(depth, width, PRINTED[key], len(planned), results)
    common = next(record.result for record in stored.records if record.result)
    return Similarities(
        stored.options, models, common["target"], common["sentences"], common["words"]
    )


def _estimate(runs: list[Any]) -> Estimate:
    """Keep to the seeds' degrees of freedom, lest a few that agree by chance narrow an interval."""
    return replace(across_seeds(runs), freedom=len(runs) - 1)


def _blocks(result: Result, measure: str, span: Span) -> Any:
    if measure == "excess":
        return _blocks(result, "trained", span) - _blocks(result, "other_sentences", span)
    weights = result["untrained" if measure.startswith("untrained") else "trained"]
    table = weights["other" if measure.endswith("other_sentences") else "same"]
    return np.asarray(table, dtype=float)[:, SPANS.index(span)]
