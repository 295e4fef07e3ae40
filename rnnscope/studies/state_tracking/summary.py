"""The stored networks by task and cell, and their accuracy against length."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from operator import attrgetter
from statistics import median
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Stored
from rnnscope_core.results import Block, Table

from ..intervals import group_by
from ..registry import Summary
from .plan import NAME

ACCURATE = 0.99
"""A network is accurate if it reaches this at every length tested."""


@dataclass(frozen=True)
class Network:
    """One network's accuracy at each length, and what ``discover_automaton`` found in it."""

    task: str
    cell: str
    seed: int
    steps: int
    accuracy: Mapping[int, float]
    kind: str
    states: int | None
    order: int | None
    name: str | None
    relation: str | None
    holds_to: int | None

    @property
    def accurate(self) -> bool:
        return min(self.accuracy.values()) >= ACCURATE

    @property
    def has_group(self) -> bool:
        """Whether the words generate a group of more than one element."""
        return self.kind == "group" and self.order != 1

    @property
    def algebra(self) -> str:
        """A group's name or a monoid's size."""
        if self.kind == "none":
            return "none"
        if self.order == 1:
            return "trivial"
        return self.name or self.kind + (f" of {self.order:,}" if self.order else "")


class Trackers(Summary):
    """The networks after training and before. ``chance`` is 1 over a task's classes."""

    def __init__(self, stored: Stored) -> None:
        rows = stored.rows
        self.options, self.training_length = stored.options, rows[0]["training"]["length"]
        self.chance = {row["task"]: 1 / row["classes"] for row in rows}
        self.trained = [_network(row, row["steps"], row["trained"]) for row in rows]
        self.untrained = [_network(row, 0, row["untrained"]) for row in rows]

    def counts(self) -> dict[str, dict[str, int]]:
        """Count the networks of each sort, those with the task's algebra and those with a group."""
        sorts = {
            "accurate": [one for one in self.trained if one.accurate],
            "inaccurate": [one for one in self.trained if not one.accurate],
            "untrained": self.untrained,
        }
        return {
            sort: {
                "networks": len(networks),
                "same": sum(one.relation == "same" for one in networks),
                "group": sum(one.has_group for one in networks),
                "none": sum(one.kind == "none" for one in networks),
            }
            for sort, networks in sorts.items()
        }

    def rows(self) -> list[dict[str, Any]]:
        rows = [asdict(one) for one in (*self.trained, *self.untrained)]
        for row in rows:
            row |= {f"accuracy_{length}": one for length, one in row.pop("accuracy").items()}
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {"options": self.options, "counts": self.counts(), "networks": self.rows()}

    def _blocks(self) -> Iterator[Block]:
        lengths = self.training_length, max(self.trained[0].accuracy)
        scores = [f"accuracy at {length}" for length in lengths]
        rows = [
            [*pair, *(_spread(runs, length) for length in lengths), ", ".join(map(_algebra, runs))]
            for pair, runs in group_by(self.trained, attrgetter("task", "cell")).items()
        ]
        yield Table(["task", "cell", *scores, "algebra by seed"], rows, scores)
        yield (
            "Accuracy is in percent: the median over seeds, and their range. A star marks the "
            'task\'s own algebra. "To 8" means that the machine fits only up to 8 words.'
        )
        yield Table.of_numbers(
            ["", "networks", "the task's algebra", "a non-trivial group", "no small machine"],
            [[sort, *count.values()] for sort, count in self.counts().items()],
        )
        yield f"An accurate network reaches {ACCURATE:.0%} at every length tested."


def _network(row: Mapping[str, Any], steps: int, measured: dict[str, Any]) -> Network:
    accuracy = dict(zip(row["test"]["lengths"], measured["accuracy"], strict=True))
    found: dict[str, Any] = measured | {"accuracy": accuracy}
    return Network(row["task"], row["cell"], row["seed"], steps, **found)


def _spread(runs: list[Network], length: int) -> str:
    scores = [100 * one.accuracy[length] for one in runs]
    low, middle, high = (f"{pick(scores):.0f}" for pick in (min, median, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def _algebra(network: Network) -> str:
    text = network.algebra + ("*" if network.relation == "same" else "")
    if network.holds_to is None or network.holds_to >= max(network.accuracy):
        return text
    return f"{text} to {network.holds_to}" if network.holds_to else f"{text} under 8"


_NEGATIVE = "-negative"
_RANGES = {False: ("C1", "eigenvalues in [0, 1]"), True: ("C0", "eigenvalues in [−1, 1]")}


def figures(results: Trackers) -> Iterator[tuple[str, Figure]]:
    """Draw a row for each task, a column for each kind of cell, and a line for each network."""
    tasks = list(results.chance)
    kinds = list(dict.fromkeys(one.cell.removesuffix(_NEGATIVE) for one in results.trained))
    size, shape = (max(8, 1 + 2 * len(kinds)), 1 + 1.7 * len(tasks)), (len(tasks), len(kinds))
    figure, panels = subplots(*size, *shape, sharex=True, sharey=True, squeeze=False)
    for one in results.trained:
        axes = panels[tasks.index(one.task), kinds.index(one.cell.removesuffix(_NEGATIVE))]
        colour = "black" if one.cell == "gru" else _RANGES[one.cell.endswith(_NEGATIVE)][0]
        # The wider line lies beneath, so that both show where both are at 100%.
        width = 3.5 if colour == _RANGES[False][0] else 1.2
        percents = [100 * share for share in one.accuracy.values()]
        axes.plot(list(one.accuracy), percents, color=colour, lw=width, alpha=0.7, zorder=6 - width)
    for row, task in zip(panels, tasks, strict=True):
        row[0].set_ylabel(f"{task}\naccuracy, %")
        for axes in row:
            axes.axhline(100 * results.chance[task], color="grey", linestyle=":")
            axes.axvspan(1, results.training_length, color="grey", alpha=0.12, linewidth=0)
    for top, bottom, kind in zip(panels[0], panels[-1], kinds, strict=True):
        top.set_title(kind, fontsize="medium")
        bottom.set(xlabel="length", xscale="log", ylim=(0, 105))
        ticks = [1, 8, results.training_length, max(results.trained[0].accuracy)]
        bottom.set_xticks(ticks, list(map(str, ticks)))
        bottom.minorticks_off()
    keys = [Line2D([], [], color=colour, label=label) for colour, label in _RANGES.values()]
    keys.append(Line2D([], [], color="grey", linestyle=":", label="chance"))
    title = "a line for each seed; the training lengths are shaded"
    figure.legend(handles=keys, loc="outside lower center", ncols=3, title=title, frameon=False)
    yield NAME, figure
