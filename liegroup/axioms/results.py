"""What one test found, and how its losses compare with a threshold and with a control."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from rnnscope_core.results import Block, Result, Table, percent, span

from ..statistics import Interval, hull, mean, mean_interval, prediction_interval


@dataclass(frozen=True)
class Estimate:
    """A mean loss over problems, its 95% interval, and whether it is under the threshold."""

    loss: float
    interval: Interval
    satisfied: bool

    @classmethod
    def of(cls, losses: np.ndarray, threshold: float) -> "Estimate":
        """Summarise one loss for each problem; NaN marks a problem left out."""
        return cls(mean(losses), mean_interval(losses), mean(losses) < threshold)


@dataclass(frozen=True)
class Control:
    """A control's loss on the same problems as the model's.

    The last three fields are None for a control that gives context and is no rival.

    Attributes
    ----------
    loss, interval, satisfied
        As for the model.
    margin, margin_interval
        The control's loss less the model's, paired by problem: positive where the model is better.
        Against several twins, the interval also covers the margin over one more draw of weights.
    as_well
        False only if the model is clearly better: the margin's interval lies above zero, or the
        model alone satisfies the test and the interval of the losses' ratio lies above one. True
        whenever both satisfy it.
    """

    loss: float
    interval: Interval
    satisfied: bool
    margin: float | None = None
    margin_interval: Interval | None = None
    as_well: bool | None = None

    @classmethod
    def context(cls, losses: np.ndarray, threshold: float) -> "Control":
        """Summarise a control that is not compared with the model."""
        estimate = Estimate.of(losses, threshold)
        return cls(estimate.loss, estimate.interval, estimate.satisfied)

    @classmethod
    def rival(
        cls, losses: np.ndarray, model: np.ndarray, threshold: float, twins: int = 1
    ) -> "Control":
        """Compare a control with the model, problem by problem; ``twins`` took them in turn."""
        estimate, passes = Estimate.of(losses, threshold), mean(model) < threshold
        spread = hull(estimate.interval, mean_interval(_turns(losses, twins)))
        margin, interval = mean(losses - model), _margin_interval(losses - model, twins)
        # A margin within the solver's tolerance is noise, however steady it is.
        noise = threshold / 100
        ahead = margin == math.inf or interval[0] > noise
        if passes:
            # One huge loss can stretch the margin's interval over zero; ratios are steadier.
            ratios = np.log((losses + noise) / (model + noise))
            ahead = not estimate.satisfied and (ahead or _margin_interval(ratios, twins)[0] > 0)
        as_well = None if math.isnan(margin) else not ahead
        return cls(estimate.loss, spread, estimate.satisfied, margin, interval, as_well)


def _turns(values: np.ndarray, twins: int) -> list[float]:
    return [mean(values[first::twins]) for first in range(twins)]


def _margin_interval(margins: np.ndarray, twins: int) -> Interval:
    # Untrained networks differ among themselves, and the model must stand out from that too.
    return hull(mean_interval(margins), prediction_interval(_turns(margins, twins)))


@dataclass(frozen=True)
class Neighbour:
    """A real word near one that was found. ``word`` is its text, or its id written out."""

    id: int
    word: str
    cosine: float
    distance: float


@dataclass(frozen=True)
class Example:
    """One problem: its words, the loss and norm of the word found, and the nearest real words."""

    words: tuple[str, ...]
    loss: float
    norm: float
    nearest: tuple[Neighbour, ...]


@dataclass(frozen=True)
class AxiomResult(Result):
    """One test's result. Losses are fractions, and held out under all_states.

    Attributes
    ----------
    loss, interval
        The mean over problems and its 95% interval; NaN if every problem was left out.
    satisfied
        Whether the mean is under the threshold, which is the paper's criterion.
    outcome
        "holds" or "fails" if the interval lies on one side of the threshold, and "borderline" if
        not; "unreachable" if the proved floor's interval lies above it; or "not_measured".
    share
        The share of problems under the threshold.
    fit_loss
        The mean loss on the states that the words were fitted on.
    problems, left_out
        How many problems were scored, and how many targets were left out for their small norm.
    statuses
        How many problems ended in each `Status`.
    word_norm, norm_ratio
        The median ‖x‖, and that over the median norm of a real word.
    losses
        One for each problem posed; NaN for one left out.
    """

    name: str
    loss: float
    interval: Interval
    satisfied: bool
    outcome: str
    verdict: str
    share: float
    fit_loss: float
    problems: int
    left_out: int
    statuses: Mapping[str, int]
    word_norm: float
    norm_ratio: float
    controls: Mapping[str, Control]
    examples: tuple[Example, ...] = field(repr=False)
    losses: tuple[float, ...] = field(repr=False)

    def _blocks(self) -> list[Block]:
        losses: dict[str, AxiomResult | Control] = {"the model": self, **self.controls}
        rows = [[name, percent(one.loss), span(one.interval)] for name, one in losses.items()]
        return [
            f"{self.name}: {self.verdict}",
            Table.of_numbers(["", "loss", "95% interval"], rows),
        ]


def outcome(estimate: Estimate, floors: np.ndarray, threshold: float) -> str:
    """Place a test's interval against the threshold."""
    low, high = estimate.interval
    if math.isnan(estimate.loss):
        return "not_measured"
    if high < threshold:
        return "holds"
    if low >= threshold or estimate.loss == math.inf:
        return "unreachable" if mean_interval(floors)[0] >= threshold else "fails"
    return "borderline"
