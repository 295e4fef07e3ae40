"""§6.3's claims, judged from the study ``table-1``."""

from typing import TYPE_CHECKING

from ..claim import Claim, Finding, Verdict
from ..stored import from_study

if TYPE_CHECKING:
    from rnnscope.studies.intervals import Estimate
    from rnnscope.studies.table_1.summary import Table


def table_1(table: "Table") -> Finding | None:
    """Confirmed if every mean reaches the paper's; not reproduced if an interval lies below it."""
    from rnnscope.studies.table_1.paper import PRINTED, TITLES

    if not table.is_complete("adaptive-bilstm"):
        return None
    printed = PRINTED["adaptive-bilstm"]
    found = {name: table.scores["adaptive-bilstm", name].accuracy for name in printed}
    short = [TITLES[name] for name in printed if found[name].mean < printed[name]]
    if any(found[name].interval[1] < printed[name] for name in printed):
        verdict = Verdict.NOT_REPRODUCED
    else:
        verdict = Verdict.INCONCLUSIVE if short else Verdict.CONFIRMED
    evidence = f"Reached on {len(printed) - len(short)} of {len(printed)} sets"
    evidence += f", not on {' or '.join(short)}" if short else ""
    evidence += ". Accuracy in % (paper's): " + ", ".join(
        f"{TITLES[name]} {_points(found[name])} ({100 * printed[name]:.1f})" for name in printed
    )
    if table.is_complete("bilstm"):
        plain = sum(table.scores["bilstm", name].accuracy.mean >= printed[name] for name in printed)
        evidence += f". A plain BiLSTM reaches {plain} of those {len(printed)} figures"
    figures = {name: found[name].to_dict() | {"paper": printed[name]} for name in printed}
    return Finding(verdict, f"{evidence}. {_setting(table)}", figures=figures)


def adaptive_gain(table: "Table") -> Finding | None:
    """Judge the mean paired gain over the paper's five sets.

    It is confirmed if its interval lies above zero and no set's lies below, and not reproduced if
    a set's lies below zero or the mean's covers zero but excludes the paper's own mean gain.
    """
    from rnnscope.studies.table_1.paper import PRINTED_MEAN_GAIN, PRINTED_SETS, TITLES

    if not table.mean_gain or not table.is_complete("adaptive-bilstm", "bilstm"):
        return None
    gains = {name: table.gains[name] for name in PRINTED_SETS}
    low, high = table.mean_gain.interval
    if any(gain.interval[1] < 0 for gain in gains.values()):
        verdict = Verdict.NOT_REPRODUCED
    elif low > 0:
        verdict = Verdict.CONFIRMED
    else:
        verdict = Verdict.NOT_REPRODUCED if high < PRINTED_MEAN_GAIN else Verdict.INCONCLUSIVE
    each = ", ".join(f"{TITLES[name]} {_points(gain, '+')}" for name, gain in gains.items())
    evidence = (
        f"Mean paired gain over a BiLSTM trained alike: {100 * table.mean_gain.mean:+.2f} points, "
        f"95% interval {100 * low:+.2f} to {100 * high:+.2f}, against the paper's "
        f"{100 * PRINTED_MEAN_GAIN:+.2f} over a quoted BiLSTM ({each}). {_setting(table)}"
    )
    figures = {name: gain.to_dict() for name, gain in (gains | {"mean": table.mean_gain}).items()}
    return Finding(verdict, evidence, figures=figures)


def _points(estimate: "Estimate", sign: str = "") -> str:
    return f"{100 * estimate.mean:{sign}z.1f}±{100 * (estimate.interval[1] - estimate.mean):.1f}"


def _setting(table: "Table") -> str:
    folds, seeds = (table.scores["adaptive-bilstm", name].runs for name in ("mr", "sst2"))
    return f"{folds} of 10 folds, or {seeds} seeds; embeddings: {table.options['embeddings']}."


CLAIMS = (
    Claim(
        "table-1",
        "The Adaptive-BiLSTM reaches Table 1's accuracies on MR, SST-2, CR, SUBJ and MPQA",
        from_study("table-1", table_1, scale="paper"),
    ),
    Claim(
        "adaptive-gain",
        "§6.3: adaptive depth makes a BiLSTM more accurate",
        from_study("table-1", adaptive_gain, scale="paper"),
    ),
)
