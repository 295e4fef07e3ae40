"""Each model's similarities, and §6.2's claim about how width and depth change them."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from operator import itemgetter
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnscope.claims import Finding, Topic, Verdict, every, level, within
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Row, Stored
from rnnscope_core.results import Block, Table, plain

from ..intervals import Estimate, across_seeds, group_by, points
from ..registry import Summary, corrected, study_claim
from .plan import BANDS, DISTANCES, EFFECTS, NAME, PRINTED, TOLERANCE

CLAIMS = Topic(study_claim, study=NAME, paper="seprank")

Size = tuple[int, int]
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
_TRAINING = ("updates", "validation_perplexity", "test_perplexity")
_cosine = partial(points, digits=3, scale=1)


class Similarities(Summary):
    """The finished runs of each size, keyed as in ``PRINTED``.

    A run is ``matched`` if it stopped at the target perplexity, and ``missed`` words the others.
    ``maps`` holds the cosines between the example sentence's words, averaged over the runs.
    """

    _derived = ("target_perplexity", "sentences", "words", "models", "similarities", "effects")

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        about = itemgetter("target", "sentences", "words")
        self.target_perplexity, self.sentences, self.words = about(stored.rows[0])
        narrowest = min(job.settings["model"]["width"] for job in stored.records)

        def size(job: Mapping[str, Any]) -> Size:
            return job["model"]["depth"], job["model"]["width"] // narrowest

        self.planned = Counter(size(job.settings) for job in stored.records)
        runs = group_by(map(_run, stored.rows), size)
        self.runs = {size: runs[size] for size in self.planned if size in runs}
        self.maps = {size: np.mean([one["map"] for one in runs[size]], axis=0) for size in runs}
        self.missed = "; ".join(
            f"{_title(runs)} in {_misses(runs)} of {len(runs)} runs"
            for runs in self.runs.values()
            if _misses(runs)
        )

    def pairs(self, name: str) -> list[tuple[Row, Row]]:
        """Pair the runs in which both models of an effect met the target."""
        first, second = (
            {run["run"]: run for run in self.runs.get(size, ()) if run["matched"]}
            for size in EFFECTS[name]
        )
        return [(first[run], second[run]) for run in sorted(first.keys() & second.keys())]

    def effect(self, name: str, measure: str, band: str) -> Estimate | None:
        """Return one of ``EFFECTS``, paired by run and by block, if any run allows that."""
        gaps = [
            _by_block(first, measure, band) - _by_block(second, measure, band)
            for first, second in self.pairs(name)
        ]
        return _estimate(gaps) if gaps else None

    @property
    def results(self) -> list[Row]:
        """A row for each model, measure and distance or band."""
        return [
            _shape(runs)
            | {"runs": len(runs), "missed": _misses(runs), "measure": measure, "distance": span}
            | _similarity(runs, measure, span).to_dict()
            for runs in self.runs.values()
            for measure, span in product(MEASURES, SPANS)
        ]

    similarities = results

    @property
    def models(self) -> list[Row]:
        """A row for each model, with how its runs trained."""
        return [
            _shape(runs)
            | {"runs": [{key: run[key] for key in ("run", *_TRAINING, "matched")} for run in runs]}
            | {"map": self.maps[size].round(3)}
            for size, runs in self.runs.items()
        ]

    @property
    def effects(self) -> list[Row]:
        """A row for each effect, measure and band."""
        return [
            {"effect": name, "measure": measure, "distance": band, **effect.to_dict()}
            for name, measure, band in product(EFFECTS, MEASURES, BANDS)
            if (effect := self.effect(name, measure, band))
        ]

    def _blocks(self) -> Iterator[Block]:
        measures = MEASURES[:4]
        yield f"Each model was to stop at a validation perplexity of {self.target_perplexity:.1f}."
        rows: list[list[object]] = []
        for size, runs in self.runs.items():
            updates, validation, test = (fmean(run[key] for run in runs) for key in _TRAINING)
            means = f"{updates:,.0f}", f"{validation:.1f}", f"{test:.1f}"
            rows.append([_title(runs), f"{len(runs)}/{self.planned[size]}", *means, _misses(runs)])
        yield Table.of_numbers(["model", "runs", "updates", "validation", "test", "missed"], rows)
        if self.missed:
            yield (
                f"Off the target by more than {TOLERANCE:.0%}, and left out of the effects: "
                f"{self.missed}. Try another --perplexity."
            )
        headers = [measure.replace("_", " ") for measure in measures]
        yield f"Mean cosine of all word pairs in {self.sentences:,} sentences, ± a 95% interval"
        rows = [
            [_title(runs), *(_cosine(_similarity(runs, m, "all")) for m in measures), PRINTED[size]]
            for size, runs in self.runs.items()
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


def _run(job: Row) -> Row:
    updates, perplexity = job["checks"][-1]
    matched = abs(perplexity / job["target"] - 1) <= TOLERANCE
    return job | {"updates": updates, "validation_perplexity": perplexity, "matched": matched}


def _shape(runs: list[Row]) -> Row:
    return {axis: runs[0]["model"][axis] for axis in ("depth", "width")}


def _title(runs: list[Row]) -> str:
    return "L = {depth}, R = {width}".format(**_shape(runs))


def _misses(runs: list[Row]) -> int:
    return sum(not run["matched"] for run in runs)


def _similarity(runs: list[Row], measure: str, span: Span) -> Estimate:
    """Return the mean cosine at a distance or in a band."""
    return _estimate([_by_block(run, measure, span) for run in runs])


def _estimate(runs: list[np.ndarray]) -> Estimate:
    """Keep to the seeds' degrees of freedom, lest a few that agree by chance narrow an interval."""
    found = across_seeds(runs)
    return Estimate(found.mean, found.variance, len(runs) - 1)


def _by_block(run: Row, measure: str, span: Span) -> np.ndarray:
    if measure == "excess":
        return _by_block(run, "trained", span) - _by_block(run, "other_sentences", span)
    weights = run["untrained" if measure.startswith("untrained") else "trained"]
    table = weights["other" if measure.endswith("other_sentences") else "same"]
    return np.asarray(table, dtype=float)[:, SPANS.index(span)]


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
    if any(len(found.runs.get(size, ())) < 2 for pair in EFFECTS.values() for size in pair):
        return None
    missed = f" Off that target and left out: {found.missed}." if found.missed else ""
    seeds = min(len(found.pairs(name)) for name in EFFECTS)
    widths = [_shape(runs)["width"] for runs in found.runs.values()]
    setting = (
        f"Models of width {min(widths)} to {max(widths)} were trained on {found.options['data']} "
        f"to a perplexity of {found.target_perplexity:.1f}, with {seeds} matched "
        f"seed{'s' * (seeds != 1)}.{missed}"
    )
    if seeds < 2:
        return Finding(Verdict.INCONCLUSIVE, "Too few models met the same perplexity.", setting)
    effects = [_effects(found, measure) for measure in ("trained", "excess", "untrained")]
    stated, excess, untrained = map(_reading, effects)
    rows = [[key, *(_cosine(one[key], "+") for one in effects)] for key in effects[0]]
    headers = ["change in mean cosine", "as stated", "beyond different sentences", "untrained"]
    return replace(
        stated,
        notes={"Setting": setting, "Level": corrected(len(_HYPOTHESES))},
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
    lowest = min(0, *(cosines.min() for cosines in found.maps.values()))
    images = []
    for row, sizes in zip(panels, _ROWS.values(), strict=True):
        for axes, size in zip(row, sizes, strict=True):
            axes.set_xticks(range(len(words)), words, rotation=90, size=8, parse_math=False)
            axes.set_yticks(range(len(words)), words, size=8, parse_math=False)
            if (cosines := found.maps.get(size)) is None:
                axes.set_title("not run", fontsize="medium")
                continue
            images.append(axes.imshow(cosines, cmap="viridis", vmin=lowest, vmax=1))
            mean = cosines[~np.eye(len(words), dtype=bool)].mean()
            axes.set_title(f"{_label(found.runs[size])}: mean {mean:.2f}", fontsize="medium")
    figure.colorbar(images[0], ax=panels, shrink=0.6, label="cosine, averaged over seeds")
    return figure


def _distances(found: Similarities) -> Figure:
    """Draw a row for depth and one for width, with a panel for each measure."""
    figure, panels = subplots(12, 6.5, 2, len(_PANELS), sharex=True, sharey="col")
    panels[0, 1].sharey(panels[0, 0])
    panels[0, 2].sharey(panels[0, 0])
    colours = {size: f"C{number}" for number, size in enumerate(PRINTED)}
    for row, (name, sizes) in zip(panels, _ROWS.items(), strict=True):
        present = [size for size in sizes if size in found.runs]
        for axes, measure in zip(row, _PANELS, strict=True):
            for size in present:
                _curve(axes, found.runs[size], measure, colours[size])
            axes.set_xticks([1, *DISTANCES[4::5]])
            axes.grid(alpha=0.25)
        row[0].set_ylabel(f"{name}: mean cosine")
        if present:
            row[0].legend(frameon=False, fontsize="small")
    for axes, title in zip(panels[0], _PANELS.values(), strict=True):
        axes.set_title(title, fontsize="medium")
    figure.supxlabel("distance in words (shaded: 95% intervals)", fontsize="medium")
    return figure


def _curve(axes: Axes, runs: list[Row], measure: str, colour: str) -> None:
    estimates = [_similarity(runs, measure, distance) for distance in DISTANCES]
    axes.plot(DISTANCES, [one.mean for one in estimates], color=colour, label=_label(runs))
    if len(runs) > 1:
        low, high = np.transpose([one.interval for one in estimates])
        axes.fill_between(DISTANCES, low, high, color=colour, alpha=0.2, linewidth=0)


def _label(runs: list[Row]) -> str:
    return _title(runs) + (" (off target)" if _misses(runs) else "")
