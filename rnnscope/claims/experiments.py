"""The separation-rank paper's experiments (§6), judged from finished studies."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING

from .claim import Claim, Context, Finding, Verdict

if TYPE_CHECKING:
    from rnnscope.studies.intervals import Estimate
    from rnnscope.studies.table_1.summary import Table


def table_1(context: Context) -> Finding:
    """Confirmed if every mean reaches the paper's; not reproduced if an interval lies below it."""
    from rnnscope.studies.table_1.paper import PRINTED, TITLES

    table = context.shared(_stored_table)
    if table is None or not table.is_complete("adaptive-bilstm"):
        return _needs_study(context, table)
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


def adaptive_gain(context: Context) -> Finding:
    """Judge the mean paired gain over the paper's five sets.

    It is confirmed if its interval lies above zero and no set's lies below, and not reproduced if
    a set's lies below zero or the mean's covers zero but excludes the paper's own mean gain.
    """
    from rnnscope.studies.table_1.paper import PRINTED_MEAN_GAIN, PRINTED_SETS, TITLES

    table = context.shared(_stored_table)
    if table is None or not table.mean_gain or not table.is_complete("adaptive-bilstm", "bilstm"):
        return _needs_study(context, table)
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


def _stored_table(context: Context) -> "Table | None":
    from rnnscope.studies.folder import StudyFolder

    if context.studies is None:
        return None
    stored = StudyFolder(context.studies, "table-1").load()
    if stored is None and context.studies.resolve().name == "table-1":
        stored = StudyFolder(context.studies.resolve().parent, "table-1").load()
    if stored is None:
        return None

    from rnnscope.studies.table_1.summary import summarise

    return summarise(stored)


def _needs_study(context: Context, table: "Table | None") -> Finding:
    folder = shlex.quote(str(context.studies or "studies"))
    options = table.options if table else {"scale": "paper"}
    flags = " ".join(f"--{name} {shlex.quote(str(value))}" for name, value in options.items())
    return Finding(
        Verdict.NOT_RUN,
        f"{'The study is unfinished' if table else 'Needs a study'}: run `rnnscope study table-1 "
        f"{flags} --out {folder}`, then `rnnscope verify --studies {folder}`.",
    )


def _points(estimate: "Estimate", sign: str = "") -> str:
    return f"{100 * estimate.mean:{sign}z.1f}±{100 * (estimate.interval[1] - estimate.mean):.1f}"


def _setting(table: "Table") -> str:
    folds, seeds = (table.scores["adaptive-bilstm", name].runs for name in ("mr", "sst2"))
    return f"{folds} of 10 folds, or {seeds} seeds; embeddings: {table.options['embeddings']}."


def _no_study(needs: str) -> Callable[[Context], Finding]:
    return lambda context: Finding(
        Verdict.NOT_RUN, f"This version of rnnscope has no study for it. It needs {needs}."
    )


CLAIMS = (
    Claim(
        "table-1",
        "The Adaptive-BiLSTM reaches Table 1's accuracies on MR, SST-2, CR, SUBJ and MPQA",
        table_1,
    ),
    Claim("adaptive-gain", "§6.3: adaptive depth makes a BiLSTM more accurate", adaptive_gain),
    Claim(
        "short-range-width",
        "§6.1: width helps more than depth in tagging, named entities and parsing",
        _no_study("those three tasks trained over a grid of depths and widths"),
    ),
    Claim(
        "long-range-depth",
        "§6.1: depth helps more than width in word senses, sentiment and coreference",
        _no_study("those three tasks trained over a grid of depths and widths"),
    ),
    Claim(
        "context-similarity",
        "§6.2: width raises the similarity of near words' states, and depth that of distant ones",
        _no_study("bidirectional language models of several sizes, trained to one perplexity"),
    ),
)
