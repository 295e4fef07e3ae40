"""The stored networks by task and cell, and their accuracy against length."""

from collections.abc import Iterator
from operator import itemgetter
from statistics import median

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Row, Stored
from rnnscope_core.results import Block, Table, listed

from ..intervals import group_by
from ..registry import Summary
from .plan import FOUND, NAME

ACCURATE = 0.99
"""A network is accurate if it reaches this at every length tested."""


class Trackers(Summary):
    """A row for each network, after training and before. ``chance`` is 1 over a task's classes.

    A row has the network's accuracy by length, and what ``discover_automaton`` found in it.
    """

    _derived = ("counts", "networks")

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        jobs = stored.rows
        self.training_length = jobs[0]["training"]["length"]
        self.chance = {job["task"]: 1 / job["classes"] for job in jobs}
        self.trained = [_network(job, job["steps"], job["trained"]) for job in jobs]
        self.untrained = [_network(job, 0, job["untrained"]) for job in jobs]
        by_accuracy = group_by(self.trained, lambda one: min(one["accuracy"].values()) >= ACCURATE)
        self.counts = {
            "accurate": _counts(by_accuracy.get(True, [])),
            "inaccurate": _counts(by_accuracy.get(False, [])),
            "untrained": _counts(self.untrained),
        }

    @property
    def results(self) -> list[Row]:
        rows = [dict(one) for one in (*self.trained, *self.untrained)]
        for row in rows:
            row |= {f"accuracy_{length}": one for length, one in row.pop("accuracy").items()}
        return rows

    networks = results

    def _blocks(self) -> Iterator[Block]:
        shares = (f"{one['same']} of {one['networks']} {sort}" for sort, one in self.counts.items())
        yield (
            f"Discovery found the task's own algebra in {listed(list(shares))} networks. "
            "That counts a machine even if it fits only short inputs."
        )
        lengths = self.training_length, max(self.trained[0]["accuracy"])
        scores = [f"accuracy at {length}" for length in lengths]
        rows = [
            [*pair, *(_spread(runs, length) for length in lengths), ", ".join(map(algebra, runs))]
            for pair, runs in group_by(self.trained, itemgetter("task", "cell")).items()
        ]
        yield Table(["task", "cell", *scores, "algebra by seed"], rows, scores)
        yield (
            "Accuracy is in percent: the median over seeds, and their range. A star marks the "
            'task\'s own algebra. "To 8" means that the machine fails at the first length tested '
            "past 8 words."
        )
        yield Table.of_numbers(
            ["", "networks", "the task's algebra", "a non-trivial group", "no small machine"],
            [[sort, *count.values()] for sort, count in self.counts.items()],
        )
        yield f"An accurate network reaches {ACCURATE:.0%} at every length tested."


def _network(job: Row, steps: int, measured: Row) -> Row:
    about = {name: job[name] for name in ("task", "cell", "seed")} | {"steps": steps}
    accuracy = dict(zip(job["test"]["lengths"], measured["accuracy"], strict=True))
    return about | {name: measured[name] for name in FOUND} | {"accuracy": accuracy}


def _counts(networks: list[Row]) -> dict[str, int]:
    return {
        "networks": len(networks),
        "same": sum(one["relation"] == "same" for one in networks),
        "group": sum(one["kind"] == "group" and one["order"] != 1 for one in networks),
        "none": sum(one["kind"] == "none" for one in networks),
    }


def _spread(runs: list[Row], length: int) -> str:
    scores = [100 * one["accuracy"][length] for one in runs]
    low, middle, high = (f"{pick(scores):.0f}" for pick in (min, median, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def algebra(network: Row) -> str:
    """Write a group's name or a monoid's size, whether it is the task's, and how far it holds."""
    kind, order, holds_to = network["kind"], network["order"], network["holds_to"]
    text = network["name"] or kind + (f" of {order:,}" if order else "")
    if kind == "none" or order == 1:
        text = "none" if kind == "none" else "trivial"
    text += "*" if network["relation"] == "same" else ""
    if holds_to is None or holds_to >= max(network["accuracy"]):
        return text
    return f"{text} to {holds_to}" if holds_to else f"{text} under 8"


_NEGATIVE = "-negative"
_RANGES = {False: ("C1", "eigenvalues in [0, 1]"), True: ("C0", "eigenvalues in [−1, 1]")}


def figures(results: Trackers) -> Iterator[tuple[str, Figure]]:
    """Draw a row for each task, a column for each kind of cell, and a line for each network."""
    tasks = list(results.chance)
    kinds = list(dict.fromkeys(one["cell"].removesuffix(_NEGATIVE) for one in results.trained))
    size, shape = (max(8, 1 + 2 * len(kinds)), 1 + 1.7 * len(tasks)), (len(tasks), len(kinds))
    figure, panels = subplots(*size, *shape, sharex=True, sharey=True, squeeze=False)
    for one in results.trained:
        cell, accuracy = one["cell"], one["accuracy"]
        axes = panels[tasks.index(one["task"]), kinds.index(cell.removesuffix(_NEGATIVE))]
        colour = "black" if cell == "gru" else _RANGES[cell.endswith(_NEGATIVE)][0]
        # The wider line lies beneath, so that both show where both are at 100%.
        width = 3.5 if colour == _RANGES[False][0] else 1.2
        percents = [100 * share for share in accuracy.values()]
        axes.plot(list(accuracy), percents, color=colour, lw=width, alpha=0.7, zorder=6 - width)
    for row, task in zip(panels, tasks, strict=True):
        row[0].set_ylabel(f"{task}\naccuracy, %")
        for axes in row:
            axes.axhline(100 * results.chance[task], color="grey", linestyle=":")
            axes.axvspan(1, results.training_length, color="grey", alpha=0.12, linewidth=0)
    for top, bottom, kind in zip(panels[0], panels[-1], kinds, strict=True):
        top.set_title(kind, fontsize="medium")
        bottom.set(xlabel="length", xscale="log", ylim=(0, 105))
        ticks = [1, 8, results.training_length, max(results.trained[0]["accuracy"])]
        bottom.set_xticks(ticks, list(map(str, ticks)))
        bottom.minorticks_off()
    keys = [Line2D([], [], color=colour, label=label) for colour, label in _RANGES.values()]
    keys.append(Line2D([], [], color="grey", linestyle=":", label="chance"))
    title = "a line for each seed; the training lengths are shaded"
    figure.legend(handles=keys, loc="outside lower center", ncols=3, title=title, frameon=False)
    yield NAME, figure
