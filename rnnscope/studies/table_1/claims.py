"""§6.3's claims: Table 1's accuracies, and the gain from adaptive depth."""

import math

from rnnscope.claims import Finding, Topic, Verdict
from rnnscope.claims.rules import agreed
from rnnscope.outputs import shown

from ..halting.claims import as_control
from ..intervals import Estimate, points, shortfall
from ..registry import study_claim
from .paper import PRINTED, PRINTED_MEAN_GAIN, PRINTED_SETS, TITLES
from .plan import FOLDS, NAME, READINGS
from .summary import Accuracies, Gains

CLAIMS = Topic(study_claim, study=NAME, paper="seprank", figure=NAME, scale="paper")


@CLAIMS.declare(
    "table-1",
    "The Adaptive-BiLSTM reaches Table 1's accuracies on MR, SST-2, CR, SUBJ and MPQA",
    formula="accuracy(Adaptive-BiLSTM) ≥ the printed figure, on each set",
    caption="Each model's accuracy beside the paper's.",
)
def table_1(table: Accuracies) -> Finding | None:
    """Confirmed if every mean reaches the paper's; not reproduced if an interval lies below it."""
    if not table.is_complete("adaptive-bilstm"):
        return None
    printed = PRINTED["adaptive-bilstm"]
    found = {name: table.scores["adaptive-bilstm", name].accuracy for name in printed}
    short = [TITLES[name] for name in printed if found[name].mean < printed[name]]
    if any(found[name].interval[1] < printed[name] for name in printed):
        verdict = Verdict.NOT_REPRODUCED
    else:
        verdict = Verdict.INCONCLUSIVE if short else Verdict.CONFIRMED
    summary = (
        f"The Adaptive-BiLSTM reaches the paper's accuracy on {len(printed) - len(short)} of the "
        f"{len(printed)} sets" + (f" (not on {' or '.join(short)})" if short else "")
    )
    if table.is_complete("bilstm"):
        plain = sum(table.scores["bilstm", name].accuracy.mean >= printed[name] for name in printed)
        summary += f", and a plain BiLSTM reaches it on {plain}"
    each = ", ".join(
        f"{TITLES[name]} {points(found[name])} ({100 * printed[name]:.1f})" for name in printed
    )
    details = f"It scores {each}, in per cent with the paper's figure in brackets."
    figures = {name: found[name].to_dict() | {"paper": printed[name]} for name in printed}
    return Finding(verdict, f"{summary}.", f"{details} {_setting(table)}", figures=figures)


@CLAIMS.declare(
    "adaptive-gain",
    "§6.3: adaptive depth makes a BiLSTM more accurate",
    formula="accuracy(Adaptive-BiLSTM) − accuracy(BiLSTM) > 0",
    caption="The paired gains are in the last column.",
    control=as_control,
)
def adaptive_gain(table: Accuracies) -> Finding | None:
    """Judge each reading of depth whose runs are complete. They must all say the same."""
    readings = {
        reading: _gain(reading, table, mean)
        for reading, model in READINGS.items()
        if (mean := table.gains[reading].mean) and table.is_complete(model, "bilstm")
    }
    if "steps" not in readings:
        return None
    outcomes = " and ".join(
        f"{_outcome(table.gains[reading])[1]} as {reading} "
        f"({100 * one.figures['mean']['mean']:+.2f} points on average)"
        for reading, one in readings.items()
    )
    pairing = (
        "The BiLSTM has the same folds, word vectors and width, whereas the paper quotes its "
        "BiLSTM from other work. As steps, only adaptive depth differs from it. "
    )
    pairing += (
        "§5.1's network also differs in its number of weights, product of directions, pretraining "
        "and learning rate, so its gain is that of the whole design."
        if "layers" in readings
        else "§5.1's network, whose depth is layers, has not run in full."
    )
    return Finding(
        agreed(one.verdict for one in readings.values()),
        f"The adaptive network shows {outcomes}, where the paper reports a mean gain of "
        f"{100 * PRINTED_MEAN_GAIN:+.2f}.",
        f"{' '.join(one.evidence for one in readings.values())} {pairing} {_setting(table)}",
        readings=readings,
        figures=readings["steps"].figures,
    )


def _outcome(gains: Gains) -> tuple[Verdict, str]:
    """Judge the mean paired gain over the paper's five sets.

    It is confirmed if its interval lies above zero and no set's lies below, and not reproduced if
    a set's lies below zero or the mean's reaches zero but not the paper's own mean gain.
    """
    low, high = gains.mean.interval if gains.mean else (-math.inf, math.inf)
    if high < 0:
        return Verdict.NOT_REPRODUCED, "a clear loss"
    if harmed := [TITLES[name] for name in PRINTED_SETS if gains[name].interval[1] < 0]:
        return Verdict.NOT_REPRODUCED, f"a clear loss on {' and '.join(harmed)}"
    if low > 0:
        return Verdict.CONFIRMED, "a clear gain"
    verdict = Verdict.NOT_REPRODUCED if high < PRINTED_MEAN_GAIN else Verdict.INCONCLUSIVE
    return verdict, "no clear gain"


def _gain(reading: str, table: Accuracies, mean: Estimate) -> Finding:
    verdict, _ = _outcome(table.gains[reading])
    gains = {name: table.gains[reading][name] for name in PRINTED_SETS}
    low, high = mean.interval
    each = ", ".join(f"{TITLES[name]} {points(gain, '+')}" for name, gain in gains.items())
    depths = [one for name in gains if (one := table.scores[READINGS[reading], name].mean_depth)]
    details = f"The sets give {each}."
    if depths:
        details += f" Their mean depths run from {min(depths):.2f} to {max(depths):.2f}."
    if verdict == Verdict.INCONCLUSIVE:
        nearer = 0 if mean.mean > PRINTED_MEAN_GAIN / 2 else PRINTED_MEAN_GAIN
        details += f" Settling it would take {shortfall(mean, nearer)} the data."
    return Finding(
        verdict,
        f"As {reading}, the mean gain's 95% interval runs from {100 * low:+.2f} to "
        f"{100 * high:+.2f} points.",
        details,
        figures={name: gain.to_dict() for name, gain in (gains | {"mean": mean}).items()},
    )


def _setting(table: Accuracies) -> str:
    folds, seeds = (table.scores["adaptive-bilstm", name].runs for name in ("mr", "sst2"))
    return (
        f"Each ± is a 95% interval over {folds} of {FOLDS} folds, or over {seeds} seeds on SST-2. "
        f"The embeddings are {shown(table.options['embeddings'])}."
    )
