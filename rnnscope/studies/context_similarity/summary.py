"""Each model's similarities, and §6.2's claim about how width and depth change them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnscope.claims import Finding, Topic, Verdict, every, level, within
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Stored
from rnnscope_core.results import Block, Table, plain

from ..intervals import Estimate, across_seeds, group_by, points
from ..registry import Summary, corrected, study_claim
from .plan import BANDS, DISTANCES, EFFECTS, NAME, PRINTED, TOLERANCE

CLAIMS = Topic(study_claim, study=NAME, paper="seprank")

Run = dict[str, Any]
Span = int | str
SPANS: tuple[Span, ...] = (*DISTANCES, *BANDS)
# "excess" is the trained model's cosine within a sentence less that between sentences.
MEASURES = ("trained", "other_sentences", "excess", "untrained", "untrained_other_sentences")

# The paper's three hypotheses: each says that an effect is positive on some pairs of words.
_HYPOTHESES = {
    "width": ("near", "width on near words", "width {} the similarity of near words"),
    "depth": ("far", "depth on far words", "depth {} that of distant words"),
    "depth over width": (
        "all",
        "depth less width on all pairs",
        "trading width for depth {} the average",
    ),
}
_OUTCOMES = {
    Verdict.CONFIRMED: "raises",
    Verdict.NOT_REPRODUCED: "lowers",
    Verdict.INCONCLUSIVE: "does not clearly change",
}
_cosine = partial(points, digits=3, scale=1)


class Model:
    """One size of model. ``results`` holds its finished runs by number, and is never empty.

    ``missed`` lists the runs that are off the target, on either side. ``map`` holds the cosines
    between the example sentence's words, averaged over the runs.
    """

    def __init__(self, rows: list[Run], planned: int) -> None:
        self.depth, self.width = _size(rows[0])
        self.title = f"L = {self.depth}, R = {self.width}"
        self.planned, self.results = planned, {row["run"]: row for row in rows}
        self.training = [
            {
                "run": row["run"],
                "updates": row["checks"][-1][0],
                "validation_perplexity": row["checks"][-1][1],
                "test_perplexity": row["test_perplexity"],
                "matched": abs(row["checks"][-1][1] / row["target"] - 1) <= TOLERANCE,
            }
            for row in rows
        ]
        self.missed = [run["run"] for run in self.training if not run["matched"]]
        self.map = np.mean([row["map"] for row in rows], axis=0)

    def similarity(self, measure: str, span: Span) -> Estimate:
        """Return the mean cosine at a distance or in a band, over all finished runs."""
        return _estimate([_by_block(result, measure, span) for result in self.results.values()])


class Similarities(Summary):
    """The models that have run, keyed as in ``PRINTED``. ``missed`` words those off the target."""

    def __init__(self, stored: Stored) -> None:
        self.options = stored.options
        self.target, self.sentences = stored.rows[0]["target"], stored.rows[0]["sentences"]
        self.words = stored.rows[0]["words"]
        planned = Counter(_size(record.settings) for record in stored.records)
        runs, narrowest = group_by(stored.rows, _size), min(width for _, width in planned)
        self.models = {
            (depth, width // narrowest): Model(runs[depth, width], planned[depth, width])
            for depth, width in filter(runs.__contains__, planned)
        }
        self.missed = "; ".join(
            f"{model.title} in {len(model.missed)} of {len(model.results)} runs"
            for model in self.models.values()
            if model.missed
        )

    def paired_runs(self, name: str) -> list[int]:
        """Return the runs in which both models of an effect met the target."""
        if not all(size in self.models for size in EFFECTS[name]):
            return []
        first, second = (self.models[size] for size in EFFECTS[name])
        return sorted({*first.results} & {*second.results} - {*first.missed, *second.missed})

    def effect(self, name: str, measure: str, band: str) -> Estimate | None:
        """Return one of ``EFFECTS``, paired by run and by block, if any run allows that."""
        gaps = []
        for run in self.paired_runs(name):
            first, second = (self.models[size].results[run] for size in EFFECTS[name])
            gaps.append(_by_block(first, measure, band) - _by_block(second, measure, band))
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
            for measure, span in product(MEASURES, SPANS)
        ]

    def to_dict(self) -> dict[str, Any]:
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
                for name, measure, band in product(EFFECTS, MEASURES, BANDS)
                if (effect := self.effect(name, measure, band))
            ],
        }

    def _blocks(self) -> Iterator[Block]:
        measures = MEASURES[:4]
        yield f"Each model was to stop at a validation perplexity of {self.target:.1f}."
        headers = ["model", "runs", "updates", "validation", "test", "missed"]
        yield Table.of_numbers(headers, list(map(_training, self.models.values())))
        if self.missed:
            yield (
                f"Off the target by more than {TOLERANCE:.0%}, and left out of the effects: "
                f"{self.missed}. Try another --perplexity."
            )
        headers = [measure.replace("_", " ") for measure in measures]
        yield f"Mean cosine of all word pairs in {self.sentences:,} sentences, ± a 95% interval"
        rows = [
            [one.title, *(_cosine(one.similarity(m, "all")) for m in measures), PRINTED[size]]
            for size, one in self.models.items()
        ]
        yield Table(["model", *headers, "paper"], rows)
        near, far = BANDS["near"], BANDS["far"]
        yield f"Effects on words {near[0]} to {near[-1]} apart (near), and {far[0]} or more (far)"
        rows = [
            [name, band, *(_cosine(self.effect(name, m, band), "+") for m in measures)]
            for name, band in product(EFFECTS, BANDS)
        ]
        yield Table(["effect", "pairs", *headers], rows)
        yield (
            "Width is four times the units, and depth three layers for one. Excess is trained less "
            "other sentences: what two words owe to sharing a sentence."
        )


def _size(settings: Mapping[str, Any]) -> tuple[int, int]:
    return settings["model"]["depth"], settings["model"]["width"]


def _estimate(runs: list[np.ndarray]) -> Estimate:
    """Keep to the seeds' degrees of freedom, lest a few that agree by chance narrow an interval."""
    found = across_seeds(runs)
    return Estimate(found.mean, found.variance, len(runs) - 1)


def _by_block(result: Run, measure: str, span: Span) -> np.ndarray:
    if measure == "excess":
        return _by_block(result, "trained", span) - _by_block(result, "other_sentences", span)
    weights = result["untrained" if measure.startswith("untrained") else "trained"]
    table = weights["other" if measure.endswith("other_sentences") else "same"]
    return np.asarray(table, dtype=float)[:, SPANS.index(span)]


def _training(model: Model) -> list[str]:
    updates, validation, test = (
        fmean(run[key] for run in model.training)
        for key in ("updates", "validation_perplexity", "test_perplexity")
    )
    runs, missed = f"{len(model.results)}/{model.planned}", str(len(model.missed))
    return [model.title, runs, f"{updates:,.0f}", f"{validation:.1f}", f"{test:.1f}", missed]


@CLAIMS.declare(
    "context-similarity",
    "§6.2: width raises the similarity of near words' states, depth that of distant "
    "ones, and depth does more than width",
    formula="cos(h_{i}, h_{j}) rises with R where |i − j| is small, and with L where it is large",
    figure=f"{NAME}-distances",
    caption="Mean similarity against distance.",
    exploratory="The intervals were widened to the seeds' degrees of freedom after the first runs, "
    "since two seeds that agreed by chance had given a far too narrow one.",
)
def judge(found: Similarities) -> Finding | None:
    """Judge the paper's three hypotheses on the plain cosine, as it states them.

    The same is asked of the excess over words from different sentences, and of untrained models.
    """
    compared = [found.models.get(size) for pair in EFFECTS.values() for size in pair]
    if not all(model and len(model.results) > 1 for model in compared):
        return None
    missed = f" Off that target and left out: {found.missed}." if found.missed else ""
    seeds = min(len(found.paired_runs(name)) for name in EFFECTS)
    widths = [model.width for model in found.models.values()]
    setting = (
        f"Models of width {min(widths)} to {max(widths)} were trained on {found.options['data']} "
        f"to a perplexity of {found.target:.1f}, with {seeds} matched seed{'s' * (seeds != 1)}."
        f"{missed}"
    )
    if seeds < 2:
        return Finding(Verdict.INCONCLUSIVE, "Too few models met the same perplexity.", setting)
    effects = [_effects(found, measure) for measure in ("trained", "excess", "untrained")]
    stated, excess, untrained = map(_reading, effects)
    rows = [[key, *(_cosine(one[key], "+") for one in effects)] for key in effects[0]]
    headers = ["change in mean cosine", "as stated", "beyond different sentences", "untrained"]
    return replace(
        stated,
        details=f"{setting} {corrected(len(_HYPOTHESES))}",
        readings={"as stated": stated, "beyond different sentences": excess},
        untrained_too=stated.verdict == untrained.verdict == Verdict.CONFIRMED,
        table=Table.of_numbers(headers, rows),
    )


def _effects(found: Similarities, measure: str) -> dict[str, Estimate]:
    return {
        key: effect.at(level(len(_HYPOTHESES)))
        for name, (band, key, _) in _HYPOTHESES.items()
        if (effect := found.effect(name, measure, band))
    }


def _reading(effects: Mapping[str, Estimate]) -> Finding:
    """Confirmed if all three intervals lie above zero; not reproduced if one lies below."""
    verdicts = {key: within(effect.interval, 0, math.inf) for key, effect in effects.items()}
    outcomes = (words.format(_OUTCOMES[verdicts[key]]) for _, key, words in _HYPOTHESES.values())
    summary = "{}, {}, and {}.".format(*outcomes).capitalize()
    return Finding(every(verdicts.values()), summary, figures=plain(effects))


_ROWS = {
    "more layers": [size for size in PRINTED if size[1] == 1],
    "more units": [size for size in PRINTED if size[0] == 1],
}
_PANELS = {
    "trained": "trained, one sentence",
    "other_sentences": "trained, different sentences",
    "excess": "the first less the second",
    "untrained": "untrained (own scale)",
}
_LONGEST_LABEL = 16


def figures(found: Similarities) -> Iterator[tuple[str, Figure]]:
    """Draw the study's figures."""
    yield f"{NAME}-maps", _maps(found)
    yield f"{NAME}-distances", _distances(found)


def _maps(found: Similarities) -> Figure:
    """Draw the example sentence under each model, laid out as in the paper, on one colour scale."""
    figure, panels = subplots(11.5, 8, 2, 3, sharex=True, sharey=True)
    words = [word[:_LONGEST_LABEL] for word in found.words]
    lowest = min(0, *(model.map.min() for model in found.models.values()))
    images = []
    for row, sizes in zip(panels, _ROWS.values(), strict=True):
        for axes, size in zip(row, sizes, strict=True):
            axes.set_xticks(range(len(words)), words, rotation=90, size=8, parse_math=False)
            axes.set_yticks(range(len(words)), words, size=8, parse_math=False)
            if (model := found.models.get(size)) is None:
                axes.set_title("not run", fontsize="medium")
                continue
            images.append(axes.imshow(model.map, cmap="viridis", vmin=lowest, vmax=1))
            mean = model.map[~np.eye(len(words), dtype=bool)].mean()
            axes.set_title(f"{_title(model)}: mean {mean:.2f}", fontsize="medium")
    figure.colorbar(images[0], ax=panels, shrink=0.6, label="cosine, averaged over seeds")
    return figure


def _distances(found: Similarities) -> Figure:
    """Draw a row for depth and one for width, with a panel for each measure."""
    figure, panels = subplots(12, 6.5, 2, len(_PANELS), sharex=True, sharey="col")
    panels[0, 1].sharey(panels[0, 0])
    panels[0, 2].sharey(panels[0, 0])
    colours = {size: f"C{number}" for number, size in enumerate(PRINTED)}
    for row, (name, sizes) in zip(panels, _ROWS.items(), strict=True):
        present = [size for size in sizes if size in found.models]
        for axes, measure in zip(row, _PANELS, strict=True):
            for size in present:
                _curve(axes, found.models[size], measure, colours[size])
            axes.set_xticks([1, *DISTANCES[4::5]])
            axes.grid(alpha=0.25)
        row[0].set_ylabel(f"{name}: mean cosine")
        if present:
            row[0].legend(frameon=False, fontsize="small")
    for axes, title in zip(panels[0], _PANELS.values(), strict=True):
        axes.set_title(title, fontsize="medium")
    figure.supxlabel("distance in words (shaded: 95% intervals)", fontsize="medium")
    return figure


def _curve(axes: Axes, model: Model, measure: str, colour: str) -> None:
    estimates = [model.similarity(measure, distance) for distance in DISTANCES]
    axes.plot(DISTANCES, [one.mean for one in estimates], color=colour, label=_title(model))
    if len(model.results) > 1:
        low, high = np.transpose([one.interval for one in estimates])
        axes.fill_between(DISTANCES, low, high, color=colour, alpha=0.2, linewidth=0)


def _title(model: Model) -> str:
    return f"{model.title} (off target)" if model.missed else model.title
