"""What a test found, against a threshold and against its controls, in numbers and in words.

Every clause of a verdict follows from a number in the report.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rnnscope_core.results import Block, Result, Table, listed, percent, span

from ..statistics import Interval, hull, mean, mean_interval, prediction_interval

GROUP_AXIOMS = ("identity", "inverse", "closure")
BARELY_MOVES = "But doing nothing passes too: the words barely move the state, so this says little."
SCOPE = (
    "This tests the whole state, with vectors that need not be words. To learn which group the "
    "real words form in the outputs, use discover_automaton or discover_representation (the "
    "command `rnnscope discover`)."
)
READING_TITLES = {
    "all_states": "One word must serve all states, the initial one included, and is scored on "
    "other sentences",
    "per_state": "Each state may have a word of its own",
}
_JOBS = {
    "identity": "leave the state as it is",
    "inverse": "undo a word",
    "two_sided_inverse": "undo a word from either side",
    "closure": "act like two words in a row",
    "bracket": "act like the difference between the two orders of two words",
    "sentence_closure": "act like two words of one sentence",
    "composite_closure": "act like a whole sentence",
    "composite_inverse": "undo a whole sentence",
}
_MEANINGS = {
    "untrained": "is the twin, the same cell with fresh weights",
    "do_nothing": "takes the best identity word for x",
    "last_word": "takes the last word read",
    "nearest_word": "takes the real word nearest to x",
    "matched_pairs": "pairs the same words across sentences",
    "limited": "keeps x no longer than the longest real word",
    "free_gates": "sets the gates directly, as if word vectors had any size",
    "floor": "is a proved lower bound on the loss",
    "true_group": "runs the test on a group of rotations",
}
RIVALS = {
    "untrained": "the untrained twin",
    "do_nothing": "doing nothing",
    "last_word": "the last word alone",
    "nearest_word": "the nearest real word",
    "matched_pairs": "pairing the same words across sentences",
}
CONTEXT = ("limited", "free_gates", "floor", "true_group")


@dataclass(frozen=True)
class MeanLoss:
    """A mean loss over problems, its 95% interval, and whether it is under the threshold."""

    loss: float
    interval: Interval
    satisfied: bool

    @classmethod
    def of(cls, losses: np.ndarray, threshold: float) -> Self:
        """Summarise one loss for each problem; NaN marks a problem left out."""
        return cls(mean(losses), mean_interval(losses), mean(losses) < threshold)


@dataclass(frozen=True)
class Control(MeanLoss):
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

    margin: float | None = None
    margin_interval: Interval | None = None
    as_well: bool | None = None

    @classmethod
    def rival(
        cls, losses: np.ndarray, model: np.ndarray, threshold: float, twins: int = 1
    ) -> "Control":
        """Compare a control with the model, problem by problem; ``twins`` took them in turn."""
        estimate, passes = MeanLoss.of(losses, threshold), mean(model) < threshold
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
    examples
        Five problems, each with the three real words nearest in angle to its x.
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
    examples: tuple[Example, ...]
    losses: tuple[float, ...]

    def _blocks(self) -> list[Block]:
        losses: dict[str, AxiomResult | Control] = {"the model": self, **self.controls}
        rows = [[name, percent(one.loss), span(one.interval)] for name, one in losses.items()]
        return [
            f"{self.name}: {self.verdict}",
            Table.of_numbers(["", "loss", "95% interval"], rows),
        ]


@dataclass(frozen=True)
class Saturation:
    """Whether an identity comes from the shape of the cell alone, trained or not.

    Attributes
    ----------
    feasible
        Whether some x has W_z x > 0. If none has, that proves nothing about the identity.
    loss, norm, norm_ratio
        The identity's loss at the shortest multiple of that x which satisfies it (the longest
        tried, if none does), its |x|, and that over the median real word's. NaN if not feasible.
    """

    feasible: bool
    loss: float = math.nan
    norm: float = math.nan
    norm_ratio: float = math.nan

    def __str__(self) -> str:
        if not self.feasible:
            return (
                "Saturation: no word pushes every update gate shut, which proves nothing either "
                "way."
            )
        return (
            "Saturation: a word that only shuts the update gates, built with no search, has an "
            f"identity loss of {percent(self.loss)} at {self.norm_ratio:.3g} times a real "
            "word's norm."
        )


@dataclass(frozen=True, eq=False)
class AxiomReport(Result, Mapping[str, AxiomResult]):
    """A mapping from each test's name to its `AxiomResult`.

    It prints as a table, shows in a notebook, and serialises with `to_dict` and `to_json`.

    Attributes
    ----------
    verdict
        Whether the group axioms hold, and what they were tested on.
    median_word_norm, max_word_norm
        Of the real words that occur in the sentences.
    saturation
        A single GRU layer's identity by saturation, or None.
    settings
        The options of the run.
    notes
        What was cut or could not be run.
    """

    format = "liegroup.axioms"

    cell: str
    input_size: int
    state_size: int
    reading: str
    threshold: float
    verdict: str
    tests: Mapping[str, AxiomResult]
    median_word_norm: float
    max_word_norm: float
    saturation: Saturation | None
    settings: Mapping[str, Any]
    notes: tuple[str, ...]

    def __getitem__(self, test: str) -> AxiomResult:
        return self.tests[test]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tests)

    def __len__(self) -> int:
        return len(self.tests)

    def _blocks(self) -> list[Block]:
        limit = self.settings["limit"]
        blocks: list[Block] = [
            self.verdict,
            f"{self.cell}, with word vectors of size m = {self.input_size} and states of size "
            f"n = {self.state_size}. {READING_TITLES[self.reading]} ({self.reading})."
            + (f" |x| is limited to {limit:.3g}." if limit else ""),
            self._results(),
            "Each test searches for a word vector x, on many problems, and the loss is how far x "
            "misses on average. A problem is left out if its target is too near zero. |x| is the "
            "median length found, as a multiple of real words' median length of "
            f"{self.median_word_norm:.3g} (the longest has {self.max_word_norm:.3g}).",
            *self._controls(
                RIVALS,
                "These rivals solve the same problems. A * marks one that the model does not "
                "clearly beat.",
            ),
            *self._controls(CONTEXT, "These controls show what limits the search."),
            *(f"{name}, where x must {_JOBS[name]}: {one.verdict}" for name, one in self.items()),
        ]
        if self.saturation:
            blocks.append(str(self.saturation))
        if examples := [_example_row(result) for result in self.values() if result.examples]:
            header = ["first problem of", "words", "real words nearest to x (cosine)"]
            blocks.append(Table.of_numbers(header, examples, left=(0, 1, 2)))
        return [*blocks, *self.notes]

    def _results(self) -> Table:
        under = f"under {100 * self.threshold:.3g}%"
        header = ["test", "loss", "95% interval", under, "left out", "|x|", "outcome"]
        rows = [
            [
                result.name,
                percent(result.loss),
                span(result.interval),
                f"{result.statuses['solved']} of {result.problems}",
                str(result.left_out),
                f"{result.norm_ratio:.3g}×" if result.problems else "n/a",
                result.outcome.replace("_", " "),
            ]
            for result in self.values()
        ]
        return Table.of_numbers(header, rows, left=(0, 6))

    def _controls(self, names: Iterable[str], title: str) -> list[Block]:
        run = [name for name in names if any(name in result.controls for result in self.values())]
        rows = [
            [result.name, *(_control_cell(result.controls.get(name)) for name in run)]
            for result in self.values()
        ]
        key = [f"“{name}” {_MEANINGS[name]}." for name in run]
        return [" ".join([title, *key]), Table.of_numbers(["test", *run], rows)] if run else []


def _control_cell(control: Control | None) -> str:
    if control is None:
        return ""
    return ("*" if control.as_well else "") + percent(control.loss)


def _example_row(result: AxiomResult) -> list[str]:
    def short(text: str, width: int) -> str:
        return text if len(text) <= width else text[: width - 1] + "…"

    example = result.examples[0]
    nearest = ", ".join(f"{short(one.word, 12)} ({one.cosine:.2f})" for one in example.nearest[:2])
    return [result.name, short(" ".join(example.words), 28), nearest]


def outcome(estimate: MeanLoss, floors: np.ndarray, threshold: float) -> str:
    """Place a test's interval against the threshold."""
    low, high = estimate.interval
    if math.isnan(estimate.loss):
        return "not_measured"
    if high < threshold:
        return "holds"
    if low >= threshold or estimate.loss == math.inf:
        return "unreachable" if mean_interval(floors)[0] >= threshold else "fails"
    return "borderline"


def verdict_on_test(
    outcome: str,
    estimate: MeanLoss,
    fit_loss: float,
    controls: Mapping[str, Control],
    threshold: float,
) -> str:
    """Say how one test came out, and which controls do as well."""
    if outcome == "not_measured":
        return "Not measured: every target has zero norm, or one too small to count."
    loss = percent(estimate.loss)
    sentences = [
        {
            "holds": f"Holds ({loss}).",
            "borderline": f"Borderline ({loss}): the interval does not settle it.",
            "fails": f"Fails ({loss}): no better word was found.",
            "unreachable": f"Fails ({loss}), and provably: the cell cannot reach the targets.",
        }[outcome]
    ]
    if fit_loss < threshold <= estimate.loss:
        sentences.append(f"The words fit their own states ({percent(fit_loss)}) but not others.")
    rivals = {name: control for name, control in controls.items() if control.as_well}
    level = {name for name, one in rivals.items() if one.satisfied or one.loss <= estimate.loss}
    for is_level, one, many, ending in (
        (True, "does", "do", "as well or better"),
        (False, "is", "are", "not clearly worse"),
    ):
        named = [
            f"{RIVALS[name]} ({percent(control.loss)})"
            for name, control in rivals.items()
            if (name in level) == is_level
        ]
        if named:
            sentence = f"{listed(named)} {many if named[1:] else one} {ending}."
            sentences.append(sentence[0].upper() + sentence[1:])
    if (twin := controls.get("untrained")) and twin.as_well is False:
        sentences.append(f"The untrained twin does worse ({percent(twin.loss)}).")
    if estimate.satisfied and (limited := controls.get("limited")) and not limited.satisfied:
        sentences.append(f"Words of a real word's length reach only {percent(limited.loss)}.")
    if outcome == "fails" and (free := controls.get("free_gates")):
        effect = "pass" if free.satisfied else "fail too"
        sentences.append(f"Free gates, which stand for any m, {effect} ({percent(free.loss)}).")
    if not estimate.satisfied and (group := controls.get("true_group")) and group.loss >= threshold:
        sentences.append("A true group fails it too.")
    return " ".join(sentences)


def verdict_on_group(tests: Mapping[str, AxiomResult], reading: str) -> str:
    """Say whether the group axioms hold, and whether training has a part in it."""
    axioms = [tests[name] for name in GROUP_AXIOMS if name in tests]
    if failed := [one for one in axioms if one.outcome in ("fails", "unreachable")]:
        return _verdict_on_failure(failed)
    settled = [one.name for one in axioms if one.outcome == "holds"]
    if unsettled := [name for name in GROUP_AXIOMS if name not in settled]:
        return f"Whether the group axioms hold is open: {listed(unsettled)} not settled."
    if reading == "per_state":
        verdict = (
            "Identity, inverse and closure hold when each state may have a word of its own, which "
            "is weaker than a group: that needs one word for all states."
        )
    else:
        verdict = "Input vectors exist that pass identity, inverse and closure on held-out states."
        if (nearest := tests["inverse"].controls.get("nearest_word")) and not nearest.satisfied:
            verdict += (
                " They do not show that one real word undoes another: the word nearest to each "
                f"inverse misses by {percent(nearest.loss)}."
            )
    if barely_moves(axioms):
        return f"{verdict} {BARELY_MOVES}"
    twins = {one.name: one.controls["untrained"] for one in axioms if "untrained" in one.controls}
    if not twins:
        return f"{verdict} No untrained twin was run."
    if behind := [name for name, twin in twins.items() if twin.as_well is False]:
        return f"{verdict} The untrained twin does worse on {listed(behind)}."
    if not all(twin.satisfied for twin in twins.values()):
        return f"{verdict} The untrained twin is not clearly worse."
    return f"{verdict} The untrained twin does as well, so this is no effect of training."


def barely_moves(results: Iterable[AxiomResult]) -> bool:
    """Whether doing nothing passes every one of these tests that it was tried on."""
    tried = [one.controls["do_nothing"] for one in results if "do_nothing" in one.controls]
    return bool(tried) and all(control.satisfied for control in tried)


def _verdict_on_failure(failed: Sequence[AxiomResult]) -> str:
    """Only a floor proves a failure, and a search that fails a true group shows nothing."""
    which = f"{listed([one.name for one in failed])} {'fail' if failed[1:] else 'fails'}"
    if proved := [one.name for one in failed if one.outcome == "unreachable"]:
        floor = f"a floor proves it of {listed(proved)}"
        return f"The group axioms fail on the whole state: {which}; {floor}."
    groups = [one.controls.get("true_group") for one in failed]
    if all(group and not group.satisfied for group in groups):
        return (
            f"Whether the group axioms hold is open: {which}, but with these settings so "
            "does a true group."
        )
    return f"The group axioms fail on the whole state, as far as the search shows: {which}."
