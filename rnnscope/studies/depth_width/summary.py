"""The effects of depth and of width in each task, and §6.1's claims about them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from rnnscope.claims import Finding, Topic, Verdict, every, level, within
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Stored
from rnnscope_core.results import Block, Table, plain

from ..depth_context.summary import as_evidence
from ..intervals import LATE_GAIN, Estimate, group_by, late_gain, points, shortfall, total
from ..registry import Summary, corrected, study_claim
from .plan import DIALS, NAME, TITLES, WITH_DIALS

SHORT_RANGE = ("pos", "ner", "constituency")
LONG_RANGE = ("word-sense", "sentiment", "coreference")
MADE_UP = tuple(setup.task for setup in DIALS)
PER_PARAMETERS = 100_000
CONVERGED, RISING, STUCK = "converged", "still rising", "not above the baseline"

Size = tuple[int, int]
"""A depth and a width."""

_Weights = Mapping[Size, float]


class Run:
    """One finished training. ``late_gain`` is what its last third of epochs added in validation."""

    def __init__(self, settings: Mapping[str, Any], result: Mapping[str, Any]) -> None:
        self.settings, self.result = settings, result
        self.score: float = result["model"]["metrics"][result["metric"]]
        self.baseline: float = result["baseline"]["metrics"][result["metric"]]
        self.late_gain = late_gain(result["validation"])
        # A flat curve is not enough, since a network that never began to learn has one too.
        flat = CONVERGED if self.score > self.baseline else STUCK
        self.state = RISING if self.late_gain > LATE_GAIN else flat

    @property
    def size(self) -> Size:
        return self.settings["model"]["depth"], self.settings["model"]["width"]


@dataclass(frozen=True)
class Effects:
    """What the grid's whole range of depth adds, what that of width adds, and width minus depth.

    ``reach`` is the difference's interval, stretched by raising each run that has not converged to
    the grid's best score, if that moves the end outwards.
    """

    depth: Estimate
    width: Estimate
    difference: Estimate
    reach: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        return {
            "depth": self.depth.to_dict(),
            "width": self.width.to_dict(),
            "width_minus_depth": self.difference.to_dict(),
            "allowing_for_undertraining": dict(zip(("low", "high"), self.reach, strict=True)),
        }


class Grid:
    """One task's runs, with the same seeds at every depth and width."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = tuple(runs)
        self.by_size = dict(sorted(group_by(runs, attrgetter("size")).items()))
        self.depths, self.widths = (sorted(set(axis)) for axis in zip(*self.by_size, strict=True))
        self.seeds = len(runs) // len(self.by_size)
        self.flagged = sum(run.state != CONVERGED for run in runs)

    def effects(self, *, per_parameter: bool = False, comparisons: int = 1) -> Effects:
        """Compare the ends of each axis, averaged over the other axis."""
        depth, width = (self._ends(axis, per_parameter) for axis in range(2))
        weights = {size: width[size] - depth[size] for size in self.by_size}
        estimates = [self._contrast(one).at(level(comparisons)) for one in (depth, width, weights)]
        best = max(run.score for run in self.runs)
        shifts = [
            weights[run.size] * (best - run.score) / self.seeds
            for run in self.runs
            if run.state != CONVERGED
        ]
        low, high = estimates[-1].interval
        reach = low + sum(min(one, 0) for one in shifts), high + sum(max(one, 0) for one in shifts)
        return Effects(estimates[0], estimates[1], estimates[2], reach)

    def parameters_added(self, axis: int) -> float:
        """Return the mean number of weights between the ends of depth (0) or of width (1)."""
        ends = self._ends(axis, per_parameter=False)
        return sum(ends[size] * self.by_size[size][0].result["parameters"] for size in ends)

    def _ends(self, axis: int, per_parameter: bool) -> _Weights:
        levels, others = (self.depths, self.widths) if axis == 0 else (self.widths, self.depths)
        scale = PER_PARAMETERS / self.parameters_added(axis) if per_parameter else 1
        signs = {levels[0]: -1, levels[-1]: 1}
        return {size: signs.get(size[axis], 0) * scale / len(others) for size in self.by_size}

    def _contrast(self, weights: _Weights) -> Estimate:
        """Add the variances between each size's seeds to that between blocks of the test set."""
        terms, without = [], 0.0
        for size, runs in self.by_size.items():
            scores = [weights[size] * run.score for run in runs]
            spread = float(np.var(scores, ddof=1)) if self.seeds > 1 else math.inf
            terms.append(Estimate(fmean(scores), spread / self.seeds, self.seeds - 1))
            blocks = np.mean([run.result["model"]["without"] for run in runs], axis=0)
            without += weights[size] * blocks
        return total([*terms, jackknife(0.0, without)])


def jackknife(value: float, without: ArrayLike) -> Estimate:
    """Estimate a statistic from its values with each block of the data left out in turn."""
    values = np.asarray(without, dtype=float)
    return Estimate(value, (len(values) - 1) * float(values.var()), len(values) - 1)


class FullRun:
    """A task's run on all its data. There is one seed, so intervals cover the test set alone.

    ``gain`` is the score minus the baseline's, paired by test example.
    """

    def __init__(self, run: Run, aim: float | None) -> None:
        model, baseline = (run.result[who]["without"] for who in ("model", "baseline"))
        self.run, self.aim, self.score = run, aim, jackknife(run.score, model)
        self.gain = jackknife(run.score - run.baseline, np.subtract(model, baseline))
        self.reaches_aim = self.gain.interval[0] > 0 and run.score >= (aim or 0)

    def to_dict(self) -> dict[str, Any]:
        result = self.run.result
        return {
            "metric": result["metric"],
            "metrics": result["model"]["metrics"],
            "baseline": {key: result["baseline"][key] for key in ("name", "metrics")},
            "further": result.get("further", {}),
            **{name: getattr(self, name) for name in ("score", "gain", "aim", "reaches_aim")},
        }


class Grids(Summary):
    """The finished runs. ``grids`` holds, for each task, the seeds whose every job has run.

    A job's result is one run, or lists one for each of its seeds. ``per_parameter`` says whether
    depth costs weights, as layers do and the adaptive encoder's steps do not.
    """

    def __init__(self, stored: Stored) -> None:
        self.options, self.runs, unfinished = stored.options, list[Run](), set()
        for job in stored.records:
            task, first = job.settings["task"], job.settings["seed"]
            if job.result is not None:
                results = enumerate(job.result.get("runs", [job.result]), first)
                self.runs += [Run({**job.settings, "seed": seed}, one) for seed, one in results]
            elif job.settings["kind"] == "grid":
                unfinished |= {(task, first + at) for at in range(job.settings.get("seeds", 1))}
        self.per_parameter = self.runs[0].settings["model"]["encoder"] == "bilstm"
        groups = group_by(self.runs, lambda run: (run.settings["task"], run.settings["kind"]))
        self.full, self.grids = dict[str, FullRun](), dict[str, Grid]()
        for setup in WITH_DIALS:
            for run in groups.get((setup.task, "full"), []):
                self.full[setup.task] = FullRun(run, setup.aim)
            runs = groups.get((setup.task, "grid"), [])
            if whole := [x for x in runs if (setup.task, x.settings["seed"]) not in unfinished]:
                self.grids[setup.task] = Grid(whole)

    def to_dict(self) -> dict[str, Any]:
        grids = {}
        for task, grid in self.grids.items():
            depth, width = (round(grid.parameters_added(axis)) for axis in range(2))
            each = grid.effects(per_parameter=True) if self.per_parameter else None
            grids[task] = {
                "seeds": grid.seeds,
                "not_converged": grid.flagged,
                "parameters_added": {"depth": depth, "width": width},
                "effects": grid.effects(),
                "effects_per_100k_parameters": each,
            }
        return plain({"options": self.options, "full": self.full, "grids": grids})

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                **{key: run.settings[key] for key in ("task", "kind", "seed")},
                **dict(zip(("depth", "width"), run.size, strict=True)),
                **{key: run.result[key] for key in ("parameters", "updates", "best_epoch")},
                "metric": run.result["metric"],
                **{key: getattr(run, key) for key in ("score", "baseline", "late_gain", "state")},
                "learning_rate": run.result.get("learning_rate")
                or run.settings["training"]["learning_rate"],
            }
            for run in self.runs
        ]

    def _blocks(self) -> Iterator[Block]:
        if self.full:
            yield from self._full_runs()
        if not self.grids:
            yield "No task has a whole grid yet."
            return
        yield "Test scores in per cent, averaged over seeds"
        widths = next(iter(self.grids.values())).widths
        rows = [
            [TITLES[task] if depth == grid.depths[0] else "", depth, *_scores(grid, depth)]
            for task, grid in self.grids.items()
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
        for task, full in self.full.items():
            result = full.run.result
            baseline = f"{result['baseline']['name']} {100 * full.run.baseline:.1f}"
            score = f"{result['metric']} {points(full.score)}"
            rows.append([TITLES[task], score, baseline, points(full.gain, "+")])
            named = {who: result[who]["metrics"] for who in ("model", "baseline")}
            if len(named["model"]) > 1:
                for name, metrics in (named | result.get("further", {})).items():
                    each = ", ".join(f"{key} {100 * value:.1f}" for key, value in metrics.items())
                    others.append([TITLES[task], name, each])
        yield "One run on each task's full data, in per cent, ± a 95% interval over the test set"
        yield Table(["task", "model", "baseline", "gain"], rows)
        if others:
            yield Table(["task", "of", "other metrics"], others)

    def _effects(self, *, per_parameter: bool) -> Table:
        rows = []
        for task, grid in self.grids.items():
            found = grid.effects(per_parameter=per_parameter)
            reach = " to ".join(f"{100 * end:+z.2f}" for end in found.reach)
            reach = reach if grid.seeds > 1 else "-"
            rows.append([TITLES[task], grid.seeds, *_gains(found), reach])
        return Table(["task", "seeds", "depth", "width", "width − depth", "allowing for *"], rows)


def _scores(grid: Grid, depth: int) -> Iterator[str]:
    for width in grid.widths:
        runs = grid.by_size[depth, width]
        stars = "*" * sum(run.state != CONVERGED for run in runs)
        yield f"{100 * sum(run.score for run in runs) / len(runs):.1f}{stars}"


def _gains(found: Effects) -> list[str]:
    return [points(one, "+", 2) for one in (found.depth, found.width, found.difference)]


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
    control=as_evidence,
)
def long_range_depth(results: Grids) -> Finding | None:
    return _judge(results, LONG_RANGE, "depth")


def _judge(results: Grids, tasks: Sequence[str], favoured: str) -> Finding | None:
    """The paper compares across its grid, so that reading gives the verdict."""
    grids = [grid for task, grid in results.grids.items() if task in tasks and grid.seeds > 1]
    if not grids:
        return None
    whole = _reading(results, tasks, favoured, per_parameter=False)
    readings, aside = {"across_the_grid": whole}, ""
    if results.per_parameter:
        each = readings["per_parameter"] = _reading(results, tasks, favoured, per_parameter=True)
        aside = f"Counted per weight added, the claim is {each.verdict.replace('_', ' ')}. "
    depths, widths = grids[0].depths, grids[0].widths
    if (scale := f"{results.options['scale']} scale") == "quick scale":
        scale += ", whose little training data may leave width nothing to gain"
    details = (
        f"The table gives the points gained from depth {depths[0]} to {depths[-1]}, and from width "
        f"{widths[0]} to {widths[-1]}. A flagged run may not have converged. {aside}The runs use "
        f"{min(grid.seeds for grid in grids)} seeds at the {scale}. {corrected(len(tasks))}"
    )
    return replace(whole, details=details, readings=readings)


def _reading(results: Grids, tasks: Sequence[str], favoured: str, per_parameter: bool) -> Finding:
    """Confirmed if the favoured effect is the greater in every task; not reproduced if the other
    is in any. The claim is about the paper's own tasks, so the made-up ones are only shown.
    """
    other, reach, also = (
        ("depth", "short", ()) if favoured == "width" else ("width", "long", MADE_UP)
    )
    verdicts, figures, rows = [], {}, []
    for task in (*tasks, *(one for one in also if one in results.grids)):
        grid = results.grids.get(task)
        if grid is None or grid.seeds < 2:
            verdicts.append(Verdict.INCONCLUSIVE)
            rows.append([TITLES[task], *"----", "fewer than two seeds have run in full"])
            continue
        effects = grid.effects(per_parameter=per_parameter, comparisons=len(tasks))
        verdict, outcome = _outcome(effects, favoured)
        verdicts.append(verdict)
        if task in tasks:
            figures[task] = effects.to_dict()
        else:
            outcome = f"not counted; the worst run scores {min(run.score for run in grid.runs):.2%}"
        rows.append(
            [TITLES[task], *_gains(effects), f"{grid.flagged} of {len(grid.runs)}", outcome]
        )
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


def _outcome(effects: Effects, favoured: str) -> tuple[Verdict, str]:
    """A task counts only if its runs that have not converged could not turn it."""
    low, high = effects.difference.interval
    if not (low > 0 or high < 0):
        more = shortfall(effects.difference)
        return Verdict.INCONCLUSIVE, f"no clear lead; {more} the seeds and test data may show one"
    leader = "width" if low > 0 else "depth"
    verdict = within(effects.reach, *((0, math.inf) if favoured == "width" else (-math.inf, 0)))
    if verdict is Verdict.INCONCLUSIVE:
        return verdict, f"{leader} is ahead, but undertraining could explain it"
    if verdict is Verdict.CONFIRMED and getattr(effects, favoured).interval[0] <= 0:
        return Verdict.INCONCLUSIVE, f"{leader} is ahead, but not shown to help"
    return verdict, f"{leader} is clearly ahead"


_COLOURS = {1: "tab:blue", 2: "tab:orange", 3: "tab:green"}
# In points. On a shorter axis, a few test examples would look like a large effect.
_MIN_SPAN = 0.4


def figures(results: Grids) -> Iterator[tuple[str, Figure]]:
    """Draw the study's figures, once a task has a whole grid."""
    if results.grids:
        yield NAME, _draw_scores(results)
        yield f"{NAME}-effects", _draw_effects(results)


def _draw_scores(results: Grids) -> Figure:
    """Draw each task's score against width, with a line for each depth, as in Figure 2."""
    rows: dict[str, tuple[str, ...]] = {" (short range)": SHORT_RANGE, " (long range)": LONG_RANGE}
    if results.grids.keys() & set(MADE_UP):
        rows[""] = MADE_UP
    figure, panels = subplots(11, 3.2 * len(rows), len(rows), 3)
    for row, (kind, tasks) in zip(panels, rows.items(), strict=True):
        for axes, task in zip(row, tasks, strict=True):
            axes.set_title(TITLES[task] + kind, fontsize="medium")
            if task in results.grids:
                _draw_grid(axes, results.grids[task])
            else:
                axes.text(0.5, 0.5, "no whole grid", ha="center", va="center", color="grey")
                axes.set(xticks=[], yticks=[])
    depths = next(iter(results.grids.values())).depths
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
        means = [100 * np.mean([run.score for run in runs]) for runs in groups]
        axes.plot(places, means, color=colour)
        for place, runs in zip(places, groups, strict=True):
            for run in runs:
                face = colour if run.state == CONVERGED else "white"
                axes.plot(place, 100 * run.score, "o", ms=4.5, color=colour, mfc=face)
    low, high = axes.get_ylim()
    if (missing := _MIN_SPAN - (high - low)) > 0:
        # Most of the room goes below, since such scores may be close to 100%.
        axes.set_ylim(low - 0.9 * missing, high + 0.1 * missing)
    axes.set(xscale="log", ylabel=f"test {grid.runs[0].result['metric']} (%)")
    axes.set_xlabel(f"width (the baseline scores {100 * grid.runs[0].baseline:.1f})")
    axes.set_xticks(grid.widths, list(map(str, grid.widths)))
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def _draw_effects(results: Grids) -> Figure:
    """Draw the gains from depth and from width, in all and for each weight added."""
    height, columns = 1.6 + 0.4 * max(6, len(results.grids)), 1 + results.per_parameter
    figure, (panels,) = subplots(11, height, 1, columns, sharey=True, squeeze=False)
    units = ("from the least to the greatest", f"for each {PER_PARAMETERS:,} weights added")
    names = [
        TITLES[task] + ("" if grid.seeds > 1 else "\n(one seed: no interval)")
        for task, grid in results.grids.items()
    ]
    for axes, unit, per_parameter in zip(panels, units, (False, True), strict=False):
        found = [grid.effects(per_parameter=per_parameter) for grid in results.grids.values()]
        for name, shift, style in (("depth", -0.13, "sC3"), ("width", 0.13, "oC4")):
            estimates = [getattr(effects, name) for effects in found]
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
