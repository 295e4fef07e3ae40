"""The gains from far context by model and by layer, and what depth and width add to them."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter

import numpy as np
from matplotlib.figure import Figure

from rnnscope.claims import Context, level
from rnnscope.report.ablation import draw_gains, gap_axis
from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Row, Stored
from rnnscope_core.results import Block, Table
from seprank.measuring.gains import Gain

from ..intervals import Estimate, across_runs, across_seeds, group_by, points
from ..registry import Summary, results
from .plan import DECIDING_GAPS, EFFECTS, NAME, SIZES

_SHOWN = (1, 4, 16, 64, 256)
_nats = partial(points, digits=3, scale=1)


class Gains(Summary):
    """Each model's runs, of which an LSTM has one for each seed, and figures by name and gap.

    ``layers`` holds, for each model whose layers were swapped apart, the rise in the loss from
    swapping some of them, over the seeds.
    """

    _derived = ("gains", "effects")

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        self.runs = group_by(stored.rows, itemgetter("name"))
        self.gaps: list[int] = stored.rows[0]["ablation"]["gaps"]
        self.gains = {name: {gap: self._gain(name, gap) for gap in self.gaps} for name in self.runs}
        self.effects = {one: {gap: self._effect(one, gap) for gap in self.gaps} for one in EFFECTS}
        self.layers: dict[tuple[str, str], dict[int, Estimate]] = {}
        deep = [row for row in self.results if len(row["layers"]) > 1]
        swaps = [row | layer for row in deep for layer in row["layers"]]
        for (model, part, gap), rows in group_by(swaps, itemgetter("model", "name", "gap")).items():
            self.layers.setdefault((model, part), {})[gap] = across_runs([x["gain"] for x in rows])

    def _gain(self, name: str, gap: int) -> Gain:
        """An LSTM's interval covers both the seeds and the documents."""
        at, runs = self.gaps.index(gap), self.runs[name]
        if len(runs) > 1 and runs[0]["blocks"][at][1:]:
            found = across_seeds([run["blocks"][at] for run in runs])
            return Gain(found.mean, found.interval)
        own = runs[0]["gaps"][at]
        gain, *ends = np.array([own["gain"], *own["interval"]], float)
        return Gain(gain, tuple(ends))

    def _effect(self, name: str, gap: int) -> Estimate | None:
        """Return one size's gain less another's, paired by seed and by block of documents."""
        first, second = (
            {run["run"]: run["blocks"][self.gaps.index(gap)] for run in self.runs.get(size, ())}
            for size in EFFECTS[name]
        )
        paired = [np.subtract(first[run], second[run]) for run in first if run in second]
        return across_seeds(paired) if paired and len(paired[0]) else None

    @property
    def results(self) -> list[Row]:
        return [
            {"model": name, "run": run.get("run"), **at}
            for name, runs in self.runs.items()
            for run in runs
            for at in run["gaps"]
        ]

    def answer(self) -> str:
        """Say whether depth gave more far context, once enough jobs have run."""
        found = [self.effects[next(iter(EFFECTS))].get(gap) for gap in DECIDING_GAPS]
        at = [one.at(level(len(DECIDING_GAPS))) for one in found if one and one.freedom]
        if len(at) < len(found):
            return ""
        above, below = (
            any(one.interval[0] > 0 for one in at),
            any(one.interval[1] < 0 for one in at),
        )
        outcome = ("not clearly different from", "above", "below", "both above and below")
        figures = (
            f"{_nats(one, '+')} at a gap of {gap}"
            for one, gap in zip(at, DECIDING_GAPS, strict=True)
        )
        return (
            f"In the study {NAME}, three LSTM layers' gain from far context is "
            f"{outcome[above + 2 * below]} one layer's, at equal weights. In nats a word, the "
            f"difference is {' and '.join(figures)} ({at[0].level:.1%} intervals)."
        )

    def _blocks(self) -> Iterator[Block]:
        yield from filter(None, [self.answer()])
        shown = [gap for gap in _SHOWN if gap in self.gaps]
        columns = [f"gap {gap}" for gap in shown]
        rows = []
        for name, runs in self.runs.items():
            reach = ", ".join(str(run["reach"]) for run in runs)
            gains = (_with_margin(self.gains[name][gap]) for gap in shown)
            rows.append([_short(name), _perplexity(runs), reach, *gains])
        yield Table.of_numbers(["model", "perplexity", "reach", *columns], rows)
        yield (
            "The gain from context beyond each gap is in nats a word, and its ± reaches the lower "
            "end of its 95% interval. An LSTM is named by its depth × width, and has a reach for "
            "each seed."
        )
        rows = [[name, *(_nats(self.effects[name][gap], "+") for gap in shown)] for name in EFFECTS]
        yield Table.of_numbers(["effect of", *columns], rows)
        rows = [
            [_short(name), part, *(_nats(rises.get(gap)) for gap in shown)]
            for (name, part), rises in self.layers.items()
        ]
        yield Table.of_numbers(["model", "layers swapped", *columns], rows, left=(0, 1))
        yield "That is the rise in the loss from swapping some layers. Its ± is over seeds alone."


def _short(name: str) -> str:
    return name.rpartition("/")[2]


def _perplexity(runs: list[Row]) -> str:
    known = [run["perplexity"] for run in runs if "perplexity" in run]
    return points(across_runs(known), scale=1) if known else ""


def _with_margin(found: Gain) -> str:
    low = found.interval[0]
    return f"{found.gain:z.3f}±{found.gain - low:.3f}" if np.isfinite(low) else "-"


def as_evidence(context: Context) -> str:
    """Say whether depth gave language models more far context, for the claim on long ranges."""
    _, gains = context.shared(results, NAME)
    absent = f"The study {NAME}, which asks this of language models, has not run."
    return (gains and gains.answer()) or absent


def figures(gains: Gains) -> Iterator[tuple[str, Figure]]:
    """Draw the LSTMs' gains, the pretrained models', and each layer's share of the whole swap."""
    figure, (ours, theirs, layers) = subplots(12, 3.8, 1, 3)
    for number, (name, runs) in enumerate(gains.runs.items()):
        axes = theirs if runs[0]["kind"] == "pretrained" else ours
        draw_gains(axes, gains.gains[name], color=f"C{number}", label=_short(name))
    deep_lstms = [name for name, _ in gains.layers if name in SIZES]
    for (name, part), rises in gains.layers.items():
        if name in deep_lstms[-1:]:
            means = [one.mean for one in rises.values()]
            layers.plot(list(rises), means, "--" if "–" in part else "-", label=part)
            layers.set_title(f"Swapping layers of the {name} LSTM")
    ours.set(title="LSTMs (depth × width), and two controls", ylabel="nats a word")
    theirs.set_title("Pretrained transformers")
    for axes in (ours, theirs, layers):
        if axes.get_legend_handles_labels()[0]:
            axes.legend(fontsize="small")
        gap_axis(axes, gains.gaps, "words")
    yield NAME, figure
