"""§6.3's claims: Table 1's accuracies, and the gain from adaptive depth."""

from rnnscope.claims import Finding, Topic, Verdict

from ..intervals import points
from ..stored import study_claim
from .paper import PRINTED, PRINTED_MEAN_GAIN, PRINTED_SETS, TITLES
from .plan import FOLDS, NAME
from .summary import Table

CLAIMS = Topic(study_claim, study=NAME, paper="seprank", figure=NAME, scale="paper")


@CLAIMS.declare(
    "table-1",
    "The Adaptive-BiLSTM reaches Table 1's accuracies on MR, SST-2, CR, SUBJ and MPQA",
    formula="accuracy(Adaptive-BiLSTM) ≥ the printed figure, on each set",
    caption="Each model's accuracy beside the paper's.",
)
def table_1(table: Table) -> Finding | None:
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
    caption="The paired gains are in the last panel.",
)
def adaptive_gain(table: Table) -> Finding | None:
    """Judge the mean paired gain over the paper's five sets.

    It is confirmed if its interval lies above zero and no set's lies below, and not reproduced if
    a set's lies below zero or the mean's covers zero but excludes the paper's own mean gain.
    """
    if not (mean := table.mean_gain) or not table.is_complete("adaptive-bilstm", "bilstm"):
        return None
    gains = {name: table.gains[name] for name in PRINTED_SETS}
    low, high = mean.interval
    if harmed := [TITLES[name] for name, gain in gains.items() if gain.interval[1] < 0]:
        verdict, outcome = Verdict.NOT_REPRODUCED, f"a clear loss on {' and '.join(harmed)}"
    elif low > 0:
        verdict, outcome = Verdict.CONFIRMED, "a clear gain"
    else:
        verdict = Verdict.NOT_REPRODUCED if high < PRINTED_MEAN_GAIN else Verdict.INCONCLUSIVE
        outcome = "no clear gain"
    each = ", ".join(f"{TITLES[name]} {points(gain, '+')}" for name, gain in gains.items())
    return Finding(
        verdict,
        f"Adaptive depth brings {outcome}: accuracy changes by {100 * mean.mean:+.2f} points on "
        f"average, where the paper reports {100 * PRINTED_MEAN_GAIN:+.2f}.",
        f"That mean's 95% interval runs from {100 * low:+.2f} to {100 * high:+.2f}, and the sets "
        f"give {each}. Our BiLSTM is trained like the adaptive one, whereas the paper quotes its "
        f"BiLSTM from other work. {_setting(table)}",
        figures={name: gain.to_dict() for name, gain in (gains | {"mean": mean}).items()},
    )


def _setting(table: Table) -> str:
    folds, seeds = (table.scores["adaptive-bilstm", name].runs for name in ("mr", "sst2"))
    return (
        f"Each ± is a 95% interval over {folds} of {FOLDS} folds, or over {seeds} seeds on SST-2. "
        f"The embeddings are {table.options['embeddings']}."
    )
