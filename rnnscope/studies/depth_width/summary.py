"""The effects of depth and of width in each task, and §6.1's claims about them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from rnnscope.claims import Finding, Topic, Verdict, every, level, within
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Row, Stored
from rnnscope_core.results import Block, Table, plain

from .. import intervals
from ..depth_context.summary import as_evidence
from ..intervals import LATE_GAIN, Estimate, across_runs, group_by, points, shortfall, total
from ..registry import Summary, corrected, study_claim
from .plan import ALL_SETUPS, NAME, SYNTHETIC, TITLES

SHORT_RANGE = ("pos", "ner", "constituency")
LONG_RANGE = ("word-sense", "sentiment", "coreference")
MADE_UP = tuple(setup.task for setup in SYNTHETIC)
PER_PARAMETERS = 100_000
CONVERGED, RISING, STUCK = "converged", "still rising", "not above the baseline"

_Weights = Mapping[tuple[int, int], float]
"""A weight for each depth and width."""

_AXES = ("depth", "width")
_COLUMNS = (
    *("task", "kind", "seed", *_AXES, "parameters", "updates", "best_epoch", "metric"),
    *("score", "baseline", "late_gain", "state", "learning_rate"),
)


def run_of(settings: Mapping[str, Any], result: Mapping[str, Any], seed: int) -> Row:
    """Return a run's row. ``late_gain`` is what its last third of epochs added in validation."""
    score, baseline = (result[who]["metrics"][result["metric"]] for who in ("model", "baseline"))
    late = intervals.late_gain(result["validation"])
    # A flat curve is not enough, since a network that never began to learn has one too.
    flat = CONVERGED if score > baseline else STUCK
    return {
        **settings,
        **settings["model"],
        **result,
        "seed": seed,
        "score": score,
        "baseline": baseline,
        "late_gain": late,
        "state": RISING if late > LATE_GAIN else flat,
        "learning_rate": result.get("learning_rate") or settings["training"]["learning_rate"],
        "baseline_scores": result["baseline"],
    }


class Grid:
    """One task's runs, with the same seeds at every depth and width."""

    def __init__(self, runs: list[Row]) -> None:
        self.runs, self.by_size = runs, dict(sorted(group_by(runs, itemgetter(*_AXES)).items()))
        self.depths, self.widths = (sorted(set(axis)) for axis in zip(*self.by_size, strict=True))
        self.seeds = len(runs) // len(self.by_size)
        self.flagged = [run for run in runs if run["state"] != CONVERGED]

    def effects(self, *, per_parameter: bool = False, comparisons: int = 1) -> Row:
        """Return what each axis adds from end to end, averaged over the other, and the difference.

        ``allowing_for_undertraining`` is the difference's interval, stretched by raising each run
        that has not converged to the grid's best score, if that moves the end outwards.
        """
        depth, width = (self._ends(axis, per_parameter) for axis in _AXES)
        difference = {size: width[size] - depth[size] for size in self.by_size}
        contrasts = {"depth": depth, "width": width, "width_minus_depth": difference}
        found = {key: self._contrast(one).at(level(comparisons)) for key, one in contrasts.items()}
        best = max(run["score"] for run in self.runs)
        shifts = [
            difference[run["depth"], run["width"]] * (best - run["score"]) / self.seeds
            for run in self.flagged
        ]
        low, high = found["width_minus_depth"].interval
        low, high = low + sum(min(x, 0) for x in shifts), high + sum(max(x, 0) for x in shifts)
        return found | {"allowing_for_undertraining": {"low": low, "high": high}}

    def parameters_added(self, axis: str) -> float:
        """Return the mean number of weights between the ends of depth or of width."""
        ends = self._ends(axis, per_parameter=False)
        return sum(ends[size] * self.by_size[size][0]["parameters"] for size in ends)

    def _ends(self, axis: str, per_parameter: bool) -> _Weights:
        levels = self.depths if axis == "depth" else self.widths
        scale = PER_PARAMETERS / self.parameters_added(axis) if per_parameter else 1
        signs, others = {levels[0]: -1, levels[-1]: 1}, len(self.by_size) // len(levels)
        return {x: signs.get(runs[0][axis], 0) * scale / others for x, runs in self.by_size.items()}

    def _contrast(self, weights: _Weights) -> Estimate:
        """Add the variances between each size's seeds to that between blocks of the test set."""
        terms, without = [], 0.0
        for size, runs in self.by_size.items():
            terms.append(across_runs([weights[size] * run["score"] for run in runs]))
            without += weights[size] * np.mean([run["model"]["without"] for run in runs], axis=0)
        return total([*terms, jackknife(0.0, without)])


def jackknife(value: float, without: ArrayLike) -> Estimate:
    """Estimate a statistic from its values with each block of the data left out in turn."""
    values = np.asarray(without, dtype=float)
    return Estimate(value, (len(values) - 1) * float(values.var()), len(values) - 1)


def full_run(run: Row, aim: float | None) -> Row:
    """Judge a task's run on all its data. There is one seed, so intervals cover the test set alone.

    ``gain`` is the score minus the baseline's, paired by test example.
    """
    model, baseline = run["model"], run["baseline_scores"]
    without = np.subtract(model["without"], baseline["without"])
    gain = jackknife(run["score"] - run["baseline"], without)
    return {
        "metric": run["metric"],
        "metrics": model["metrics"],
        "baseline": {key: baseline[key] for key in ("name", "metrics")},
        "further": run.get("further", {}),
        "score": jackknife(run["score"], model["without"]),
        "gain": gain,
        "aim": aim,
        "reaches_aim": gain.interval[0] > 0 and run["score"] >= (aim or 0),
    }


class Grids(Summary):
    """The finished runs. ``whole`` holds, for each task, the seeds whose every job has run.

    A job's result is one run, or lists one for each of its seeds. ``per_parameter`` says whether
    depth costs weights, as layers do and the adaptive encoder's steps do not.
    """

    _derived = ("full", "grids")

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self.runs, unfinished = list[Row](), set()
        for job in stored.records:
            task, first = job.settings["task"], job.settings["seed"]
            if job.result is not None:
                results = enumerate(job.result.get("runs", [job.result]), first)
                self.runs += [run_of(job.settings, one, seed) for seed, one in results]
            elif job.settings["kind"] == "grid":
                unfinished |= {(task, first + at) for at in range(job.settings.get("seeds", 1))}
        self.per_parameter = self.runs[0]["encoder"] == "bilstm"
        groups = group_by(self.runs, itemgetter("task", "kind"))
        self.full, self.whole = dict[str, Row](), dict[str, Grid]()
        for setup in ALL_SETUPS:
            for run in groups.get((setup.task, "full"), []):
                self.full[setup.task] = full_run(run, setup.aim)
            runs = groups.get((setup.task, "grid"), [])
            if whole := [run for run in runs if (setup.task, run["seed"]) not in unfinished]:
                self.whole[setup.task] = Grid(whole)

    @property
    def grids(self) -> dict[str, Row]:
        """The effects in each whole grid."""
        return {
            task: {
                "seeds": grid.seeds,
                "not_converged": len(grid.flagged),
                "parameters_added": {axis: round(grid.parameters_added(axis)) for axis in _AXES},
                "effects": grid.effects(),
                "effects_per_100k_parameters": (
                    grid.effects(per_parameter=True) if self.per_parameter else None
                ),
            }
            for task, grid in self.whole.items()
        }

    @property
    def results(self) -> list[Row]:
        return [{column: run[column] for column in _COLUMNS} for run in self.runs]

    def _blocks(self) -> Iterator[Block]:
        if self.full:
            yield from self._full_runs()
        if not self.whole:
            yield "No task has a whole grid yet."
            return
        yield "Test scores in per cent, averaged over seeds"
        widths = next(iter(self.whole.values())).widths
        rows = [
            [TITLES[task] if depth == grid.depths[0] else "", depth, *_scores(grid, depth)]
            for task, grid in self.whole.items()
            for depth in grid.depths
        ]
        yield Table(["task", "depth", *(f"width {width}" for width in widths)], rows)
        yield (
            "Each * is a run that may not have converged: its last third of epochs added over "
            f"{100 * LATE_GAIN:g} points in validation, or it does not beat the baseline."
        )
        yield "Points gained from the least to the greatest depth and width, ± a 95% interval"
        yield self._effects(per_parameter=False)
        if self.per_parameter:
            yield f"The same for each {PER_PARAMETERS:,} weights added"
            yield self._effects(per_parameter=True)

    def _full_runs(self) -> Iterator[Block]:
        rows, others = [], []
        for task, run in self.full.items():
            metric, baseline = run["metric"], run["baseline"]
            score = f"{metric} {points(run['score'])}"
            beaten = f"{baseline['name']} {100 * baseline['metrics'][metric]:.1f}"
            rows.append([TITLES[task], score, beaten, points(run["gain"], "+")])
            if len(run["metrics"]) > 1:
                named = {"model": run["metrics"], "baseline": baseline["metrics"], **run["further"]}
                for name, metrics in named.items():
                    each = ", ".join(f"{key} {100 * value:.1f}" for key, value in metrics.items())
                    others.append([TITLES[task], name, each])
        yield "One run on each task's full data, in per cent, ± a 95% interval over the test set"
        yield Table(["task", "model", "baseline", "gain"], rows)
        if others:
            yield Table(["task", "of", "other metrics"], others)

    def _effects(self, *, per_parameter: bool) -> Table:
        rows = []
        for task, grid in self.whole.items():
            found = grid.effects(per_parameter=per_parameter)
            ends = (f"{100 * end:+z.2f}" for end in found["allowing_for_undertraining"].values())
            reach = " to ".join(ends) if grid.seeds > 1 else "-"
            rows.append([TITLES[task], grid.seeds, *_gains(found), reach])
        return Table(["task", "seeds", "depth", "width", "width − depth", "allowing for *"], rows)


def _scores(grid: Grid, depth: int) -> Iterator[str]:
    for width in grid.widths:
        runs = grid.by_size[depth, width]
        stars = "*" * sum(run["state"] != CONVERGED for run in runs)
        yield f"{100 * sum(run['score'] for run in runs) / len(runs):.1f}{stars}"


def _gains(effects: Row) -> list[str]:
    return [points(effects[name], "+", 2) for name in (*_AXES, "width_minus_depth")]


CLAIMS = Topic(
    study_claim,
    study=NAME,
    paper="seprank",
    exploratory="The stored grid's sizes, data and stopping rule were designed after a smaller "
    "grid had left the claim inconclusive. The demand that the favoured effect be clearly positive "
    "was added with that grid's first seed.",
)
_SUMMARIES = {
    Verdict.CONFIRMED: "{favoured} clearly helps more than {other}",
    Verdict.NOT_REPRODUCED: "{other} clearly helps more than {favoured}",
    Verdict.INCONCLUSIVE: "our runs cannot tell whether {favoured} helps more than {other}",
}


@CLAIMS.declare(
    "short-range-width",
    "§6.1: width helps more than depth in tagging, named entities and parsing",
    formula="Δ_{width} score > Δ_{depth} score",
    figure=NAME,
    caption="Each task's score against depth and width.",
)
def short_range_width(results: Grids) -> Finding | None:
    return _judge(results, SHORT_RANGE, "width")


@CLAIMS.declare(
    "long-range-depth",
    "§6.1: depth helps more than width in word senses, sentiment and coreference",
    formula="Δ_{depth} score > Δ_{width} score",
    figure=f"{NAME}-effects",
    caption="What depth and width add in each task.",
    related=as_evidence,
)
def long_range_depth(results: Grids) -> Finding | None:
    return _judge(results, LONG_RANGE, "depth")


def _judge(results: Grids, tasks: Sequence[str], favoured: str) -> Finding | None:
    """The paper compares across its grid, so that reading gives the verdict."""
    grids = [grid for task, grid in results.whole.items() if task in tasks and grid.seeds > 1]
    if not grids:
        return None
    whole = _reading(results, tasks, favoured, per_parameter=False)
    readings, notes = {"across_the_grid": whole}, {}
    if results.per_parameter:
        each = readings["per_parameter"] = _reading(results, tasks, favoured, per_parameter=True)
        notes["Per weight added"] = f"The claim is {each.verdict.replace('_', ' ')}."
    depths, widths = grids[0].depths, grids[0].widths
    if (scale := f"{results.options['scale']} scale") == "quick scale":
        scale += ", whose little training data may leave width nothing to gain"
    notes |= {
        "Table": f"Points gained from depth {depths[0]} to {depths[-1]}, and from width "
        f"{widths[0]} to {widths[-1]}. A flagged run may not have converged.",
        "Setting": f"The runs use {min(grid.seeds for grid in grids)} seeds at the {scale}.",
        "Level": corrected(len(tasks)),
    }
    return replace(whole, readings=readings, notes=notes)


def _reading(results: Grids, tasks: Sequence[str], favoured: str, per_parameter: bool) -> Finding:
    """Confirmed if the favoured effect is the greater in every task; not reproduced if the other
    is in any. The claim is about the paper's own tasks, so the made-up ones are only shown.
    """
    other, reach, also = (
        ("depth", "short", ()) if favoured == "width" else ("width", "long", MADE_UP)
    )
    verdicts, figures, rows = [], {}, []
    for task in (*tasks, *(one for one in also if one in results.whole)):
        grid = results.whole.get(task)
        if grid is None or grid.seeds < 2:
            verdicts.append(Verdict.INCONCLUSIVE)
            rows.append([TITLES[task], *"----", "fewer than two seeds have run in full"])
            continue
        effects = grid.effects(per_parameter=per_parameter, comparisons=len(tasks))
        verdict, outcome = _outcome(effects, favoured)
        verdicts.append(verdict)
        if task in tasks:
            figures[task] = plain(effects)
        else:
            worst = min(run["score"] for run in grid.runs)
            outcome = f"not counted; the worst run scores {worst:.2%}"
        flagged = f"{len(grid.flagged)} of {len(grid.runs)}"
        rows.append([TITLES[task], *_gains(effects), flagged, outcome])
    counted = verdicts[: len(tasks)]
    verdict = every(counted)
    summary = _SUMMARIES[verdict].format(favoured=favoured, other=other)
    headers = ["task", "depth", "width", "width − depth", "flagged", "outcome"]
    return Finding(
        verdict,
        f"In {counted.count(verdict)} of the {len(tasks)} {reach}-range tasks, {summary}.",
        f"Gains are for each {PER_PARAMETERS:,} weights added." if per_parameter else "",
        figures=figures,
        table=Table.of_numbers(headers, rows, left=(0, 5)),
    )


def _outcome(effects: Row, favoured: str) -> tuple[Verdict, str]:
    """A task counts only if its runs that have not converged could not turn it."""
    low, high = effects["width_minus_depth"].interval
    if not (low > 0 or high < 0):
        more = shortfall(effects["width_minus_depth"])
        return Verdict.INCONCLUSIVE, f"no clear lead; {more} the seeds and test data may show one"
    leader = "width" if low > 0 else "depth"
    reach = itemgetter("low", "high")(effects["allowing_for_undertraining"])
    verdict = within(reach, *((0, math.inf) if favoured == "width" else (-math.inf, 0)))
    if verdict is Verdict.INCONCLUSIVE:
        return verdict, f"{leader} is ahead, but undertraining could explain it"
    if verdict is Verdict.CONFIRMED and effects[favoured].interval[0] <= 0:
        return Verdict.INCONCLUSIVE, f"{leader} is ahead, but not shown to help"
    return verdict, f"{leader} is clearly ahead"


_COLOURS = {1: "tab:blue", 2: "tab:orange", 3: "tab:green"}
# In points. On a shorter axis, a few test examples would look like a large effect.
_MIN_SPAN = 0.4


def figures(results: Grids) -> Iterator[tuple[str, Figure]]:
    """Draw the study's figures, once a task has a whole grid."""
    if results.whole:
        yield NAME, _draw_scores(results)
        yield f"{NAME}-effects", _draw_effects(results)


def _draw_scores(results: Grids) -> Figure:
    """Draw each task's score against width, with a line for each depth, as in Figure 2."""
    rows: dict[str, tuple[str, ...]] = {" (short range)": SHORT_RANGE, " (long range)": LONG_RANGE}
    if results.whole.keys() & set(MADE_UP):
        rows[""] = MADE_UP
    figure, panels = subplots(11, 3.2 * len(rows), len(rows), 3)
    for row, (kind, tasks) in zip(panels, rows.items(), strict=True):
        for axes, task in zip(row, tasks, strict=True):
            axes.set_title(TITLES[task] + kind, fontsize="medium")
            if task in results.whole:
                _draw_grid(axes, results.whole[task])
            else:
                axes.text(0.5, 0.5, "no whole grid", ha="center", va="center", color="grey")
                axes.set(xticks=[], yticks=[])
    depths = next(iter(results.whole.values())).depths
    keys = [Line2D([], [], color=_COLOURS[depth], label=f"depth {depth}") for depth in depths]
    for face, label in (("grey", "one run"), ("white", "may not have converged")):
        keys.append(Line2D([], [], marker="o", ls="none", color="grey", mfc=face, label=label))
    figure.legend(handles=keys, loc="outside upper center", ncols=5, frameon=False)
    return figure


def _draw_grid(axes: Axes, grid: Grid) -> None:
    axes.ticklabel_format(axis="y", useOffset=False)
    for depth in grid.depths:
        # Set the depths a little apart, so that their runs do not hide each other.
        places, colour = np.multiply(grid.widths, 1.02 ** (depth - 2)), _COLOURS[depth]
        groups = [grid.by_size[depth, width] for width in grid.widths]
        means = [100 * np.mean([run["score"] for run in runs]) for runs in groups]
        axes.plot(places, means, color=colour)
        for place, runs in zip(places, groups, strict=True):
            for run in runs:
                face = colour if run["state"] == CONVERGED else "white"
                axes.plot(place, 100 * run["score"], "o", ms=4.5, color=colour, mfc=face)
    low, high = axes.get_ylim()
    if (missing := _MIN_SPAN - (high - low)) > 0:
        # Most of the room goes below, since such scores may be close to 100%.
        axes.set_ylim(low - 0.9 * missing, high + 0.1 * missing)
    axes.set(xscale="log", ylabel=f"test {grid.runs[0]['metric']} (%)")
    axes.set_xlabel(f"width (the baseline scores {100 * grid.runs[0]['baseline']:.1f})")
    axes.set_xticks(grid.widths, list(map(str, grid.widths)))
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def _draw_effects(results: Grids) -> Figure:
    """Draw the gains from depth and from width, in all and for each weight added."""
    height, columns = 1.6 + 0.4 * max(6, len(results.whole)), 1 + results.per_parameter
    figure, (panels,) = subplots(11, height, 1, columns, sharey=True, squeeze=False)
    units = ("from the least to the greatest", f"for each {PER_PARAMETERS:,} weights added")
    names = [
        TITLES[task] + ("" if grid.seeds > 1 else "\n(one seed: no interval)")
        for task, grid in results.whole.items()
    ]
    for axes, unit, per_parameter in zip(panels, units, (False, True), strict=False):
        found = [grid.effects(per_parameter=per_parameter) for grid in results.whole.values()]
        for name, shift, style in (("depth", -0.13, "sC3"), ("width", 0.13, "oC4")):
            estimates = [effects[name] for effects in found]
            means, places = [100 * one.mean for one in estimates], np.arange(len(found)) + shift
            errors = [100 * one.margin if one.freedom else np.nan for one in estimates]
            axes.errorbar(means, places, xerr=errors, fmt=style, label=f"{name}, with 95% interval")
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(found)), names)
        axes.set(ylim=(len(found) - 0.5, -0.5), xlabel=f"points gained, {unit}")
        axes.grid(alpha=0.25)
    keys = panels[0].get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=2, frameon=False)
    return figure
