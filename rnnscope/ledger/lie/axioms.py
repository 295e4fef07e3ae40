"""The seven tests of the paper's §4.2, and the conclusion that it draws from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from rnnscope.claims import Claim, Context, Drawing, Finding, Verdict
from rnnscope.claims.rules import every
from rnnscope.text import READINGS

from .discovery import Discovered, discovered
from .experiment import gru_claim, trained

if TYPE_CHECKING:
    from liegroup import AxiomReport, AxiomResult

Reports = Mapping[str, "AxiomReport"]

# A per_state problem is cheap, and the bracket's losses there have a long tail.
_PROBLEMS = {"all_states": 48, "per_state": 192}
_GROUP_AXIOMS = ("identity", "inverse", "closure")
_PASSED = {"holds": True, "fails": False, "unreachable": False}
_CONTROLS = {
    "untrained": "for an untrained network",
    "limited": "for a word vector no longer than real ones",
    "do_nothing": "for doing nothing",
    "last_word": "for the last word alone",
    "matched_pairs": "for words from different sentences",
    "true_group": "for a true group",
}


def reports(context: Context) -> Reports:
    """Run the seven tests with their controls, under each reading."""
    from liegroup import check_axioms

    inputs = context.shared(trained).inputs
    return {
        reading: check_axioms(
            *inputs, reading=reading, problems=count, seed=context.seed, progress=context.progress
        )
        for reading, count in _PROBLEMS.items()
    }


def losses(*tests: str) -> Callable[[Context, Finding], Drawing]:
    """Return the figure of a claim that rests on those tests."""

    def draw(context: Context, _: Finding) -> Drawing:
        from rnnscope.report.axioms import CAPTIONS, draw_losses

        return draw_losses(context.shared(reports), tests), CAPTIONS["losses"]

    return draw


def judge_test(
    found: Reports, test: str, passes: bool, does: str, controls: Sequence[str] = ()
) -> Finding:
    """Confirm that a test passes, or that it fails, with one word for all states.

    ``does`` is what the word that the test seeks must do. The other reading, the untrained twin
    and the named controls are evidence, and do not move the verdict.
    """
    readings = {name: _reading(report[test], passes, does) for name, report in found.items()}
    details = " ".join(
        f"With {READINGS[name]}, the loss is {loss_in_words(found[name][test], *controls)}"
        for name in ("all_states", "per_state")
    )
    axiom, weaker = readings["all_states"], readings["per_state"]
    if weaker.verdict == Verdict.CONFIRMED != axiom.verdict:
        details += " Only that weaker reading gives the paper's result"
        details += ", and it does so without training too." if weaker.untrained_too else "."
    return replace(axiom, details=details, readings=readings, figures={})


def judge_group(found: Reports) -> Finding:
    """The three axioms must hold with one word for all states, and through training."""
    from liegroup.axioms.results import barely_moves

    readings = {
        reading: Finding(learned([report[test] for test in _GROUP_AXIOMS]), report.verdict)
        for reading, report in found.items()
    }
    verdict = readings["all_states"].verdict
    axioms, weaker = (
        [found[name][test] for test in _GROUP_AXIOMS] for name in ("all_states", "per_state")
    )
    if failed := [f"the {one.name} test" for one in axioms if _PASSED.get(one.outcome) is False]:
        summary = f"The words do not form a group: they fail {' and '.join(failed)}."
    elif barely_moves(axioms):
        summary = "The words barely move the state, so doing nothing passes the axioms too."
    else:
        summary = {
            Verdict.CONFIRMED: "The words pass the group axioms, ahead of an untrained network.",
            Verdict.NOT_REPRODUCED: "An untrained network passes the group axioms just as well.",
            Verdict.INCONCLUSIVE: "The losses leave open whether training made the words a group.",
        }[verdict]
    each = " ".join(f"The {one.name} loss is {loss_in_words(one)}" for one in axioms)
    passing = sum(one.outcome == "holds" for one in weaker)
    twins = sum(one.controls["untrained"].satisfied for one in weaker)
    details = (
        f"The tests ask for one word for all states. {each} With a word for each state, {passing} "
        f"of the 3 tests pass, and an untrained network passes {twins}."
    )
    return Finding(verdict, summary, details, readings, {one.name: _figures(one) for one in axioms})


def with_outputs(axioms: Finding, outputs: Discovered) -> Finding:
    """Add what the outputs show. A group there keeps failed axioms from settling the claim."""
    if outputs.group and axioms.verdict == Verdict.NOT_REPRODUCED:
        summary = "The outputs show a group, although the tests of the whole state do not."
        axioms = replace(axioms, verdict=Verdict.INCONCLUSIVE, summary=summary)
    figures = {**axioms.figures, "outputs": outputs.figures}
    return replace(axioms, details=f"{axioms.details} {outputs.details}", figures=figures)


def learned(results: Sequence["AxiomResult"]) -> Verdict:
    """Confirm that tests hold through training: all hold, and the twin is behind on one or more.

    Words that barely move the state pass every test and beat any twin, so they earn nothing.
    """
    from liegroup.axioms.results import barely_moves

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


def loss_in_words(result: "AxiomResult", *controls: str) -> str:
    """End a sentence with a test's loss, then give the untrained twin's and those controls'."""
    from rnnscope_core.results import listed, percent

    shown = {
        name: percent(result.controls[name].loss)
        for name in ("untrained", *controls)
        if name in result.controls
    }
    floor = shown.pop("floor", None)
    proved = f" In the trained network, no word can do better than {floor}." if floor else ""
    others = listed([f"{loss} {_CONTROLS[name]}" for name, loss in shown.items()])
    compared = f"It is {others}." if others else "No control was run."
    return f"{percent(result.loss)}. {compared}{proved}"


def _agreement(result: "AxiomResult", passes: bool) -> Verdict:
    if result.outcome not in _PASSED:
        return Verdict.INCONCLUSIVE
    return Verdict.CONFIRMED if _PASSED[result.outcome] == passes else Verdict.NOT_REPRODUCED


def _reading(result: "AxiomResult", passes: bool, does: str) -> Finding:
    from rnnscope_core.results import percent

    verdict, twin = _agreement(result, passes), result.controls.get("untrained")
    confirmed = verdict == Verdict.CONFIRMED
    opening = {True: "Some word", False: "No word", None: "It is open whether a word"}
    summary = f"{opening[_PASSED.get(result.outcome)]} {does}"
    summary += ", as the paper says: " if confirmed else ": "
    if result.outcome == "not_measured":
        summary += "every target is too near zero to measure"
    else:
        summary += f"the best found misses by {percent(result.loss)}"
        summary += f", and an untrained network's by {percent(twin.loss)}" if twin else ""
    # A twin that was not measured has the loss NaN, which neither passes nor fails.
    too = confirmed and twin is not None and twin.loss >= 0 and twin.satisfied == passes
    return Finding(verdict, f"{summary}.", result.verdict, {}, _figures(result), untrained_too=too)


def _figures(result: "AxiomResult") -> dict[str, Any]:
    names = ("loss", "interval", "outcome", "share", "problems", "left_out", "norm_ratio")
    controls = {name: asdict(control) for name, control in result.controls.items()}
    return {name: getattr(result, name) for name in names} | {"controls": controls}


def _test(
    test: str, *, does: str, controls: Sequence[str], passes: bool = True, **declared: str
) -> Claim:
    return gru_claim(
        id=test.replace("_", "-"),
        judge=lambda context: judge_test(context.shared(reports), test, passes, does, controls),
        figure=losses(test),
        **declared,
    )


_CLOSURE = "|R_{x}h − R_{w₂}R_{w₁}h| / |R_{w₂}R_{w₁}h|"

CLAIMS = (
    _test(
        "identity",
        statement="§4.2: some word leaves the state as it is",
        formula="|R_{x}h − h| / |h| < 1%",
        does="leaves the state as it is",
        controls=["limited"],
    ),
    _test(
        "inverse",
        statement="§4.2: each word has an inverse, when m is large against n",
        formula="|R_{x}R_{w}h − h| / |h| < 1%",
        does="undoes another",
        controls=["do_nothing", "limited"],
    ),
    _test(
        "closure",
        statement="§4.2: closure fails, as two arbitrary words do not act like any one word",
        formula=f"{_CLOSURE} > 1%",
        does="acts like two arbitrary words in a row",
        controls=["last_word", "limited"],
        passes=False,
    ),
    _test(
        "bracket",
        statement="§4.2: the bracket of two words does not act like any one word",
        formula="|R_{x}h − b| / |b| > 1%,  b = R_{w₂}R_{w₁}h − R_{w₁}R_{w₂}h",
        does="acts like the bracket of two words",
        controls=["true_group", "floor"],
        passes=False,
    ),
    _test(
        "sentence_closure",
        statement="§4.2: two words of one sentence act like one word, when m is large against n",
        formula=f"{_CLOSURE} < 1%,  for w₁ and w₂ of one sentence",
        does="acts like two words of one sentence",
        controls=["matched_pairs", "limited"],
    ),
    _test(
        "composite_closure",
        statement="§4.2: a whole sentence acts like one word, when m is large against n",
        formula="|R_{x}h − s| / |s| < 1%,  s = R_{wₜ} … R_{w₁}h",
        does="acts like a whole sentence",
        controls=["last_word", "limited"],
    ),
    _test(
        "composite_inverse",
        statement="§4.2: one word undoes a whole sentence, when m is large against n",
        formula="|R_{x}s − h| / |h| < 1%,  s = R_{wₜ} … R_{w₁}h",
        does="undoes a whole sentence",
        controls=["do_nothing", "limited"],
    ),
    gru_claim(
        id="lie-group",
        statement="§5.1: trained words are elements of a Lie group",
        formula="for all h:  R_{e}h = h,  R_{w⁻¹}R_{w}h = h,  R_{w₂}R_{w₁}h = R_{w₂·w₁}h",
        judge=lambda context: with_outputs(
            judge_group(context.shared(reports)), discovered(context)
        ),
        figure=losses(*_GROUP_AXIOMS),
    ),
)
