"""The seven tests of the paper's §4.2, and the conclusion that it draws from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from ..claim import Context, Finding, Verdict
from .experiment import on_corpus, reports
from .rules import either, every

if TYPE_CHECKING:
    from liegroup import AxiomReport, AxiomResult

Reports = Mapping[str, "AxiomReport"]

_GROUP_AXIOMS = ("identity", "inverse", "closure")
_PASSED = {"holds": True, "fails": False, "unreachable": False}
_CONTROL_NAMES = {
    "untrained": "untrained",
    "limited": "at real words' length",
    "do_nothing": "doing nothing",
    "last_word": "last word alone",
    "matched_pairs": "pairs across sentences",
    "floor": "proved floor",
    "true_group": "a true group",
}
# Beside the twin, a line has room for the one control that tells most; the figures hold them all.
_TELLING = {
    "per_state": {"bracket": "floor"},
    "all_states": {
        "inverse": "do_nothing",
        "closure": "last_word",
        "bracket": "true_group",
        "sentence_closure": "matched_pairs",
        "composite_closure": "last_word",
        "composite_inverse": "do_nothing",
    },
}


def holds(test: str) -> Callable[[Context], Finding]:
    """Return the check of a test that the paper finds satisfied."""
    return lambda context: on_corpus(context, judge_test(context.shared(reports), test, True))


def fails(test: str) -> Callable[[Context], Finding]:
    """Return the check of a test that the paper finds violated."""
    return lambda context: on_corpus(context, judge_test(context.shared(reports), test, False))


def lie_group(context: Context) -> Finding:
    return on_corpus(context, judge_group(context.shared(reports)))


def judge_test(found: Reports, test: str, passes: bool) -> Finding:
    """Confirm the paper's outcome if either reading gives it, whatever the controls show."""
    readings = {
        reading: Finding(
            _agreement(report[test], passes), report[test].verdict, figures=_figures(report[test])
        )
        for reading, report in found.items()
    }
    evidence = "; ".join(
        f"{reading} {_outcome(report[test])} ({_controls(report[test], reading)})"
        for reading, report in found.items()
    )
    return Finding(either(one.verdict for one in readings.values()), f"{evidence}.", readings)


def judge_group(found: Reports) -> Finding:
    """Only all_states is the axiom, so that reading decides."""
    from liegroup.axioms.verdicts import barely_moves

    readings = {
        reading: Finding(learned([report[test] for test in _GROUP_AXIOMS]), report.verdict)
        for reading, report in found.items()
    }
    axioms = [found["all_states"][test] for test in _GROUP_AXIOMS]
    losses = ", ".join(f"{one.name} {_outcome(one)} ({_controls(one)})" for one in axioms)
    if barely_moves(axioms):
        losses += ", but doing nothing passes too"
    weaker = [found["per_state"][test] for test in _GROUP_AXIOMS]
    passing = sum(one.outcome == "holds" for one in weaker)
    twins = sum(
        one.controls["untrained"].satisfied for one in weaker if "untrained" in one.controls
    )
    return Finding(
        readings["all_states"].verdict,
        f"with one word for all states, {losses}; with a word for each state {passing} of the 3 "
        f"hold, and {twins} untrained.",
        readings,
        {one.name: _figures(one) for one in axioms},
    )


def learned(results: Sequence["AxiomResult"]) -> Verdict:
    """Confirm that tests hold through training: all hold, and the twin is behind on one or more.

    Words that barely move the state pass every test and beat any twin, so they earn nothing.
    """
    from liegroup.axioms.verdicts import barely_moves

    if barely_moves(results):
        return Verdict.NOT_REPRODUCED
    twins = [one.controls["untrained"] for one in results if "untrained" in one.controls]
    if any(twin.as_well is False for twin in twins):
        margin = Verdict.CONFIRMED
    elif len(twins) == len(results) and all(twin.satisfied for twin in twins):
        margin = Verdict.NOT_REPRODUCED
    else:
        margin = Verdict.INCONCLUSIVE
    return every([margin, *(_agreement(one, passes=True) for one in results)])


def _agreement(result: "AxiomResult", passes: bool) -> Verdict:
    if result.outcome not in _PASSED:
        return Verdict.INCONCLUSIVE
    return Verdict.CONFIRMED if _PASSED[result.outcome] == passes else Verdict.NOT_REPRODUCED


def _outcome(result: "AxiomResult") -> str:
    from liegroup.display import percent

    if result.outcome == "not_measured":
        return "is not measurable"
    word = {"holds": "holds", "borderline": "is borderline"}.get(result.outcome, "fails")
    return f"{word} at {percent(result.loss)}"


def _controls(result: "AxiomResult", reading: str | None = None) -> str:
    from liegroup.display import percent

    telling = [_TELLING[reading].get(result.name, "limited")] if reading else []
    shown = [name for name in ("untrained", *telling) if name in result.controls]
    cells = [f"{_CONTROL_NAMES[name]} {percent(result.controls[name].loss)}" for name in shown]
    return ", ".join(cells) or "no control"


def _figures(result: "AxiomResult") -> dict[str, Any]:
    names = ("loss", "interval", "outcome", "share", "problems", "left_out", "norm_ratio")
    controls = {name: asdict(control) for name, control in result.controls.items()}
    return {name: getattr(result, name) for name in names} | {"controls": controls}
