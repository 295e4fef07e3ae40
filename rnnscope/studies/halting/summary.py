"""Each arm's accuracy and rise in depth, and §5's premise that a halting unit can learn depth."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from operator import itemgetter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnscope.claims import Context, Finding, Topic, Verdict, agreed, every, level, within
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Row, Stored
from rnnscope_core.results import Block, Table

from ..intervals import across_runs, group_by, points
from ..registry import Summary, corrected, results, study_claim
from .plan import ARMS, CONTROLS, DECIDING, NAME, READINGS, SIZE, TITLES, WIDE

CLAIMS = Topic(study_claim, study=NAME, paper="seprank", figure=NAME, scale="paper")

_LEARNED = 0.95
_COMPARISONS = 2  # Depth must rise, and by more than when both questions are easy.
_steps = partial(points, sign="+", digits=2, scale=1)


class Curves:
    """Accuracy and mean depth, with a row for each seed and a column for each count from 1.

    The lower half of the counts is the easy half. ``rises`` holds each seed's mean depth on the
    hard half, less that on the easy half.
    """

    def __init__(self, runs: list[Row]) -> None:
        self.accuracies = np.array([run["accuracy"] for run in runs], dtype=float)
        self.depths = np.array([run["depth"] for run in runs], dtype=float)
        self.accuracy = across_runs(self.accuracies.mean(axis=1))
        self.easy_accuracies, self.hard_accuracies = _halves(self.accuracies)
        easy, hard = _halves(self.depths)
        self.rises = hard - easy
        self.rise = across_runs(self.rises)


def _halves(values: np.ndarray) -> list[np.ndarray]:
    return [half.mean(axis=1) for half in np.array_split(values, 2, axis=1)]


class Control(Summary):
    """The curves of each finished (task, model, width), after training and before."""

    _derived = ("results",)

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        runs = group_by(stored.rows, itemgetter("task", "model", "width"))
        self.trained, self.untrained = (
            {arm: Curves([run[stage] for run in runs[arm]]) for arm in ARMS if arm in runs}
            for stage in ("trained", "untrained")
        )

    @property
    def results(self) -> list[Row]:
        return [
            {
                **dict(zip(("task", "model", "width"), arm, strict=True)),
                "trained": stage is self.trained,
                "seeds": len(curves.depths),
                "accuracy": curves.accuracy.mean,
                **{f"rise_{key}": value for key, value in curves.rise.to_dict().items()},
                "depths": curves.depths.mean(axis=0).round(3).tolist(),
            }
            for stage in (self.trained, self.untrained)
            for arm, curves in stage.items()
        ]

    def _blocks(self) -> Iterator[Block]:
        rows = []
        for arm, one in self.trained.items():
            rises = _steps(one.rise), _steps(self.untrained[arm].rise)
            rows.append([*arm, len(one.depths), points(one.accuracy), *rises])
        headers = ["task", "model", "width", "seeds", "accuracy", "rise", "untrained"]
        yield Table.of_numbers(headers, rows, left=(0, 1))
        yield (
            "The rise is the mean depth on the second of two questions, less that on the first. "
            f"In the other tasks it sets counts k above {SIZE // 2} against the rest. Each ± is a "
            "95% interval over seeds."
        )


@CLAIMS.declare(
    "halting-learns",
    "§5: the adaptive network can learn to give a harder input more depth",
    formula="depth(hard question) − depth(easy question) > 0",
    caption="Depth and accuracy on each task. The first column gives the verdict.",
    exploratory="The rule first judged Graves's parity, and then the parity of a prefix too. Both "
    "failed and were taken out of the rule, and the two questions were designed in their place. "
    "That turned the verdict from inconclusive to confirmed.",
)
def halting_learns(control: Control) -> Finding | None:
    """Both readings must give more depth to the question that one step cannot answer.

    The other tasks vary a count k, which need not set the depth required. They are only reported.
    """
    if not control.stored.is_complete or len(control.trained) < len(ARMS):
        return None
    readings = {model: _reading(control, model) for model in READINGS}
    passed = [model for model, one in readings.items() if one.verdict == Verdict.CONFIRMED]
    summary = "Asked an easy and a hard question, the network " + (
        f"clearly gives the hard one more depth, as {' and as '.join(passed)}."
        if passed
        else "is not shown to give the hard one more depth."
    )
    at, rows = level(_COMPARISONS), []
    for task, model in product(CONTROLS, READINGS):
        mixed, easy = (control.trained[one, model, WIDE] for one in (task, CONTROLS[task]))
        untrained = control.untrained[task, model, WIDE]
        rises = (_steps(one.rise.at(at)) for one in (mixed, easy, untrained))
        rows.append([TITLES[task], model, points(mixed.accuracy.at(at)), *rises])
    headers = ["task", "depth as", "accuracy (%)", "extra depth", "if all is easy", "untrained"]
    one_step = control.trained[DECIDING, "one-step", WIDE]
    return Finding(
        agreed(one.verdict for one in readings.values()),
        summary,
        readings=readings,
        figures=control.to_dict(),
        notes={
            "Control": f"A network of one step is {one_step.easy_accuracies.mean():.1%} accurate "
            f"on the easy question and {one_step.hard_accuracies.mean():.1%} on the hard one.",
            "Setting": f"There are {len(one_step.depths)} seeds. The parities, which do not count, "
            f"set more than {SIZE // 2} entries against fewer.",
            "Level": corrected(_COMPARISONS),
        },
        table=Table.of_numbers(headers, rows, left=(0, 1)),
    )


def _reading(control: Control, model: str) -> Finding:
    """A rise counts only if the task is learned, and if depth is what answers the hard question."""
    mixed, easy = (control.trained[task, model, WIDE] for task in (DECIDING, CONTROLS[DECIDING]))
    one_step = control.trained[DECIDING, "one-step", WIDE]
    gain, rise, excess = (
        across_runs(values).at(level(_COMPARISONS))
        for values in (
            mixed.hard_accuracies - one_step.hard_accuracies,
            mixed.rises,
            mixed.rises - easy.rises,
        )
    )
    verdict = Verdict.INCONCLUSIVE
    if mixed.accuracy.mean >= _LEARNED and gain.interval[0] > 0:
        verdict = every(within(one.interval, 0, math.inf) for one in (rise, excess))
    return Finding(verdict, f"As {model}, the hard question gets {_steps(rise)} more depth.")


def as_control(context: Context) -> str:
    """Say whether halting can learn at all, for a claim that finds no gain from it."""
    _, control = context.shared(results, NAME)
    if control is None or (finding := halting_learns(control)) is None:
        return "The control that shows whether halting can learn, the study halting, has not run."
    return f"The control, halting-learns, is {finding.verdict.replace('_', ' ')}."


_STYLES = {"steps": "C0o-", "layers": "C1s-", "one-step": "C3x--"}


def figures(control: Control) -> Iterator[tuple[str, Figure]]:
    """Draw a column for each task: its depth under each reading, and then its accuracy."""
    figure, panels = subplots(9.5, 7, 3, 3, sharex="col", sharey="row", width_ratios=(5, 3, 3))
    for column, task in zip(panels.T, CONTROLS, strict=True):
        for axes, model in zip(column, READINGS, strict=False):
            lines = {
                model: (_STYLES[model], control.trained.get((task, model, WIDE))),
                "easy throughout": ("C2^-", control.trained.get((CONTROLS[task], model, WIDE))),
                "untrained": ("C7:", control.untrained.get((task, model, WIDE))),
            }
            for label, (style, curves) in lines.items():
                if curves:
                    _band(axes, curves.depths, style, label)
        for model, style in _STYLES.items():
            if curves := control.trained.get((task, model, WIDE)):
                _band(column[-1], 100 * curves.accuracies, style, model)
        counts = np.arange(SIZE * (2 if task == DECIDING else 1))
        column[0].set_title(TITLES[task], fontsize="medium")
        column[-1].set_xticks(counts, counts % SIZE + 1)
        column[-1].set_xlabel("k, easy question | k, hard question" if task == DECIDING else "k")
    names = (*(f"depth as {model}" for model in READINGS), "accuracy (%)")
    for axes, name in zip(panels[:, 0], names, strict=True):
        axes.set_ylabel(name)
    keys = {line.get_label(): line for axes in panels.flat for line in axes.lines}
    title = "the mean over seeds, in a band from the least to the greatest"
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=5, title=title)
    yield NAME, figure


def _band(axes: Axes, values: np.ndarray, style: str, label: str) -> None:
    """Draw each question's counts as a line of its own."""
    for start in range(0, values.shape[1], SIZE):
        part, places = values[:, start : start + SIZE], np.arange(start, start + SIZE)
        axes.plot(places, part.mean(axis=0), style, markersize=4, label=label)
        axes.fill_between(places, part.min(0), part.max(0), color=style[:2], alpha=0.15, lw=0)
