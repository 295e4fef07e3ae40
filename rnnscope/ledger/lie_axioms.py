"""The seven tests of the Lie paper's §4.2, and the two conclusions that §5.1 draws from them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from rnnscope import models
from rnnscope.claims import Context, Finding, Topic, Verdict, every, level
from rnnscope.lazy import liegroup, stats, torch
from rnnscope.report.axioms import draw_losses
from rnnscope.report.page import Picture
from rnnscope.studies.kept_groups import on_the_group
from rnnscope.studies.registry import RELATED
from rnnscope.text import READINGS
from rnnscope_core.results import Table, listed, percent

from .lie_gru import gru_claim, trained, untrained

if TYPE_CHECKING:
    from liegroup import AxiomReport, AxiomResult, Control

CLAIMS = Topic(gru_claim)

Reports = Mapping[str, "AxiomReport"]
_Words = int | list[int]

# A per_state problem is cheap, and the bracket's losses there have a long tail.
_PROBLEMS = {"all_states": 48, "per_state": 192}
_THRESHOLD = 0.01
_TWINS = 4  # How many untrained networks check_axioms draws.
_GROUP_AXIOMS = ("identity", "inverse", "closure")
_PASSED = {"holds": True, "fails": False, "unreachable": False}
_CONTROLS = {
    "untrained": "an untrained network",
    "limited": "a word vector no longer than real ones",
    "do_nothing": "doing nothing",
    "last_word": "the last word alone",
    "matched_pairs": "words from different sentences",
    "true_group": "a true group",
    "floor": "the proved least for any word",
}
_AGAINST_TWIN = ("", "trained", "untrained")
_WORDS = 8
_MAX_STATES = 100
_TRACKERS: dict[str, dict[str, Any]] = {
    "S3": {},
    "flip-flop": {},
    "rotations": {"width": 48, "length": 24, "steps": 1500, "words_per_step": 768},
}
_ROUNDING = 1e-4
_SENTENCES = 200


def reports(context: Context) -> Reports:
    """Run the seven tests with their controls, under each reading."""
    inputs = context.shared(trained).inputs
    return {
        reading: liegroup.check_axioms(
            *inputs, reading=reading, problems=count, seed=context.seed, progress=context.progress
        )
        for reading, count in _PROBLEMS.items()
    }


def _losses(*tests: str) -> Callable[[Context, Finding], Picture]:
    return lambda context, _: draw_losses(context.shared(reports), tests)


def judge_test(
    found: Reports, test: str, passes: bool, does: str, controls: Sequence[str] = ()
) -> Finding:
    """Confirm that a test passes, or that it fails, with one word for all states.

    ``does`` is what the word that the test seeks must do. The other reading, the untrained twin
    and the named controls are evidence, and do not move the verdict.
    """
    results = {name: found[name][test] for name in ("all_states", "per_state")}
    readings = {name: _reading(result, passes, does) for name, result in results.items()}
    axiom, weaker = readings.values()
    details = ""
    if weaker.verdict == Verdict.CONFIRMED != axiom.verdict:
        details = f"Only {READINGS['per_state']} gives the paper's result"
        details += ", and it does so without training too." if weaker.untrained_too else "."
    rows = [("the network", *(percent(one.loss) for one in results.values()))] + [
        (_CONTROLS[name], *(_loss(one.controls.get(name)) for one in results.values()))
        for name in ("untrained", *controls)
    ]
    table = Table.of_numbers(("loss of", *(READINGS[name] for name in results)), rows)
    return replace(axiom, details=details, readings=readings, figures={}, table=table)


def _reading(result: "AxiomResult", passes: bool, does: str) -> Finding:
    passed, twin = _PASSED.get(result.outcome), result.controls.get("untrained")
    confirmed = passed == passes
    opening = {True: "Some word", False: "No word", None: "It is open whether a word"}[passed]
    summary = f"{opening} {does}{', as the paper says' if confirmed else ''}: "
    if result.outcome == "not_measured":
        summary += "every target is too near zero to measure"
    else:
        summary += f"the best found misses by {percent(result.loss)}"
        summary += f", and an untrained network's by {percent(twin.loss)}" if twin else ""
    # A twin that was not measured has the loss NaN, which neither passes nor fails.
    too = confirmed and twin is not None and twin.loss >= 0 and twin.satisfied == passes
    verdict = _agreement(passed, passes)
    return Finding(verdict, f"{summary}.", result.verdict, {}, _figures(result), untrained_too=too)


def _agreement(passed: bool | None, passes: bool) -> Verdict:
    if passed is None:
        return Verdict.INCONCLUSIVE
    return Verdict.CONFIRMED if passed == passes else Verdict.NOT_REPRODUCED


def _loss(control: "Control | None") -> str:
    return percent(control.loss) if control else "not run"


def _figures(result: "AxiomResult") -> dict[str, Any]:
    names = ("loss", "interval", "outcome", "share", "problems", "left_out", "norm_ratio")
    controls = {name: asdict(control) for name, control in result.controls.items()}
    return {name: getattr(result, name) for name in names} | {"controls": controls}


def _declare_test(
    test: str, *, does: str, controls: Sequence[str], passes: bool = True, **declared: str
) -> None:
    CLAIMS.declare(
        test.replace("_", "-"),
        figure=_losses(test),
        exploratory="At first either reading could confirm it. Now the strict one decides.",
        **declared,
    )(lambda context: judge_test(context.shared(reports), test, passes, does, controls))


_CLOSURE = "|R_{x}h − R_{w₂}R_{w₁}h| / |R_{w₂}R_{w₁}h|"

_declare_test(
    "identity",
    statement="§4.2: some word leaves the state as it is",
    formula="|R_{x}h − h| / |h| < 1%",
    does="leaves the state as it is",
    controls=["limited"],
)
_declare_test(
    "inverse",
    statement="§4.2: each word has an inverse, when m is large against n",
    formula="|R_{x}R_{w}h − h| / |h| < 1%",
    does="undoes another",
    controls=["do_nothing", "limited"],
)
_declare_test(
    "closure",
    statement="§4.2: closure fails, as two arbitrary words do not act like any one word",
    formula=f"{_CLOSURE} > 1%",
    does="acts like two arbitrary words in a row",
    controls=["last_word", "limited"],
    passes=False,
)
_declare_test(
    "bracket",
    statement="§4.2: the bracket of two words does not act like any one word",
    formula="|R_{x}h − b| / |b| > 1%,  b = R_{w₂}R_{w₁}h − R_{w₁}R_{w₂}h",
    does="acts like the bracket of two words",
    controls=["true_group", "floor"],
    passes=False,
)
_declare_test(
    "sentence_closure",
    statement="§4.2: two words of one sentence act like one word, when m is large against n",
    formula=f"{_CLOSURE} < 1%,  for w₁ and w₂ of one sentence",
    does="acts like two words of one sentence",
    controls=["matched_pairs", "limited"],
)
_declare_test(
    "composite_closure",
    statement="§4.2: a whole sentence acts like one word, when m is large against n",
    formula="|R_{x}h − s| / |s| < 1%,  s = R_{wₜ} … R_{w₁}h",
    does="acts like a whole sentence",
    controls=["last_word", "limited"],
)
_declare_test(
    "composite_inverse",
    statement="§4.2: one word undoes a whole sentence, when m is large against n",
    formula="|R_{x}s − h| / |h| < 1%,  s = R_{wₜ} … R_{w₁}h",
    does="undoes a whole sentence",
    controls=["do_nothing", "limited"],
)


@CLAIMS.declare(
    "lie-group",
    "§5.1: trained words are elements of a Lie group",
    formula="for all h:  R_{e}h = h,  R_{w⁻¹}R_{w}h = h,  R_{w₂}R_{w₁}h = R_{w₂·w₁}h",
    figure=_losses(*_GROUP_AXIOMS),
    exploratory="The controls of doing nothing and of four untrained networks were added, and so "
    "were the search for a group in the outputs and the allowance for three comparisons.",
)
def _lie_group(context: Context) -> Finding:
    found = with_outputs(judge_group(context.shared(reports)), discovered(context))
    return replace(found, notes={**found.notes, RELATED: on_the_group()})


def judge_group(found: Reports) -> Finding:
    """The three axioms must hold with one word for all states, and through training."""
    results = {name: [report[test] for test in _GROUP_AXIOMS] for name, report in found.items()}
    readings = {name: Finding(learned(results[name]), found[name].verdict) for name in found}
    verdict, axioms = readings["all_states"].verdict, results["all_states"]
    if failed := [f"the {one.name} test" for one in axioms if _passed(one, len(axioms)) is False]:
        summary = f"The words do not form a group: they fail {listed(failed)}."
    elif liegroup.axioms.results.barely_moves(axioms):
        summary = "The words barely move the state, so doing nothing passes the axioms too."
    else:
        summary = {
            Verdict.CONFIRMED: "The words pass the group axioms, ahead of an untrained network.",
            Verdict.NOT_REPRODUCED: "An untrained network passes the group axioms just as well.",
            Verdict.INCONCLUSIVE: "The losses leave open whether training made the words a group.",
        }[verdict]
    rows = [
        (f"{one.name} loss, {READINGS[name]}", percent(one.loss), _loss(one.controls["untrained"]))
        for name in results
        for one in results[name]
    ]
    figures = {one.name: _figures(one) for one in axioms}
    table = Table.of_numbers(_AGAINST_TWIN, rows)
    return Finding(verdict, summary, readings=readings, figures=figures, table=table)


def learned(results: Sequence["AxiomResult"]) -> Verdict:
    """Confirm that tests hold through training: all hold, and the twin is behind on one or more.

    Any one test could decide, so the intervals allow for their number. Words that barely move the
    state pass every test and beat any twin, so they earn nothing.
    """
    if liegroup.axioms.results.barely_moves(results):
        return Verdict.NOT_REPRODUCED
    twins = [one.controls["untrained"] for one in results if "untrained" in one.controls]
    if any(_behind(twin, len(results)) for twin in twins):
        margin = Verdict.CONFIRMED
    elif len(twins) == len(results) and all(twin.satisfied for twin in twins):
        margin = Verdict.NOT_REPRODUCED
    else:
        margin = Verdict.INCONCLUSIVE
    return every([margin, *(_agreement(_passed(one, len(results)), True) for one in results)])


def _passed(result: "AxiomResult", comparisons: int) -> bool | None:
    """A test's outcome, or None if it is open at the level for so many comparisons."""
    low, high = liegroup.statistics.mean_interval(result.losses, level(comparisons))
    return None if low < _THRESHOLD <= high else _PASSED.get(result.outcome)


def _behind(twin: "Control", comparisons: int) -> bool:
    """Whether the twin is clearly behind, at the level for so many comparisons.

    Only the margin's 95% interval is kept. It is stretched as Student's would be over the few
    twins, which errs on the wide side.
    """
    if comparisons == 1 or twin.as_well or twin.margin is None or twin.margin_interval is None:
        return twin.as_well is False
    usual, wider = (stats.t.interval(level(count), _TWINS - 1)[1] for count in (1, comparisons))
    return twin.margin > (twin.margin - twin.margin_interval[0]) * wider / usual


def discovered(context: Context) -> dict[str, Any]:
    """Read an algebra from the outputs of the GRU, of its untrained twin and of the controls."""
    gru, twin = context.shared(trained), context.shared(untrained)
    words = [word for word, _ in Counter(chain(*gru.sentences)).most_common(_WORDS)]
    outputs: dict[str, Any] = {"words": words, "controls": {}}
    for name, one in {"trained": gru, "untrained": twin}.items():
        outputs[name] = {
            "classes": _from_classes(one.model, words, context),
            "logits": _from_numbers(one.model, words, context),
        }
    for task, settings in _TRACKERS.items():
        net = models.train_tracker(task, seed=context.seed, progress=context.progress, **settings)
        read = _from_numbers if net.task.numeric else _from_classes
        outputs["controls"][task] = read(net, net.task.words, context)
    return outputs


def with_outputs(axioms: Finding, outputs: Mapping[str, Any]) -> Finding:
    """Add what the outputs show. A group there keeps failed axioms from settling the claim."""
    own = outputs["trained"].values()
    if any(one["group"] for one in own) and axioms.verdict == Verdict.NOT_REPRODUCED:
        summary = "The outputs show a group, although the tests of the whole state do not."
        axioms = replace(axioms, verdict=Verdict.INCONCLUSIVE, summary=summary)
    rows = [
        (f"found in the {name}", one["found"], outputs["untrained"][name]["found"])
        for name, one in outputs["trained"].items()
    ]
    checks = [f"{one['found']} in a GRU trained on {x}" for x, one in outputs["controls"].items()]
    return replace(
        axioms,
        notes={
            "Table": "The last two rows read the algebra from the outputs, on the "
            f"{len(outputs['words'])} commonest words.",
            "Control": f"The same methods find {listed(checks)}.",
        },
        figures={**axioms.figures, "outputs": outputs},
        table=Table(_AGAINST_TWIN, [*(axioms.table.rows if axioms.table else ()), *rows]),
    )


def _from_classes(model: "torch.nn.Module", words: _Words, context: Context) -> dict[str, Any]:
    report = liegroup.discover_automaton(
        model, words, seed=context.seed, max_states=_MAX_STATES, progress=context.progress
    )
    if report.kind == "none":
        found = f"no machine of up to {_MAX_STATES} states"
    elif report.kind == "monoid":
        found = "a monoid that is not a group"
    elif report.order == 1:
        found = "a machine that never changes state"
    else:
        found = f"the group {report.name}" if report.name else "an unnamed group"
    group = report.kind == "group" and report.order != 1
    return {"found": found, "group": group, "verdict": report.verdict}


def _from_numbers(model: "torch.nn.Module", words: _Words, context: Context) -> dict[str, Any]:
    report = liegroup.discover_representation(model, words, seed=context.seed)
    if report.dimension is None:
        found = "no small linear representation"
    elif not report.algebra_dimension:
        found = "matrices with no Lie algebra"
    else:
        found = f"the Lie algebra {report.name}" if report.name else "an unnamed Lie algebra"
    found += f" (spectral gap {report.gap:.2g})"
    return {"found": found, "group": bool(report.algebra_dimension), "verdict": report.verdict}


@CLAIMS.declare(
    "parallel-transport",
    "§5.1: RNNs learn parallel transport, since their update has the form of Eq. 2.1",
    formula="(h_{t+1} − h_{t}) + γ_{wₜ}h_{t} = 0,  γ_{w} = 1 − R_{w}",
    figure=_losses("inverse"),
    exploratory="The controls of doing nothing and of four untrained networks were added.",
)
def _transport(context: Context) -> Finding:
    sentences = [ids for ids in context.shared(trained).sentences if ids][:_SENTENCES]
    own, twin = (residual(context.shared(gru).model, sentences) for gru in (trained, untrained))
    return judge_transport(own, twin, context.shared(reports)["all_states"]["inverse"])


def residual(model: "models.GRUClassifier", sentences: Sequence[Sequence[int]]) -> float:
    """Return the largest |(h[t+1] − h[t]) + (1 − R) h[t]| along the states of the model's GRU."""
    action, start, largest = liegroup.as_action(model.gru), model.initial_state[None], 0.0
    with torch.no_grad():
        for ids in sentences:
            words = model.embedding.weight[list(ids)]
            states = torch.cat([start, model.gru(words, start)[0]])
            connection = states[:-1] - action(words, states[:-1])
            largest = max(largest, float((states.diff(dim=0) + connection).norm(dim=1).max()))
    return largest


def judge_transport(own: float, twin: float, inverse: "AxiomResult") -> Finding:
    """The equation only restates h′ = R h. Transport by a group must also be reversible."""
    holds, undone = own < _ROUNDING, learned([inverse])
    fits = "fits any RNN, trained or not" if holds else "does not fit this network"
    whether = {
        Verdict.CONFIRMED: "training has",
        Verdict.NOT_REPRODUCED: "training has not",
        Verdict.INCONCLUSIVE: "it is open whether training has",
    }[undone]
    equation = Finding(
        _agreement(holds, True), f"Eq. 2.1 {fits}.", untrained_too=holds and twin < _ROUNDING
    )
    reversible = Finding(undone, f"{whether.capitalize()} made the steps reversible.")
    control = _loss(inverse.controls.get("untrained"))
    rows = [
        ("difference between Eq. 2.1's two sides", f"{own:.0e}", f"{twin:.0e}"),
        (f"inverse loss, {READINGS['all_states']}", percent(inverse.loss), control),
    ]
    return Finding(
        every([equation.verdict, undone]),
        f"The paper's equation {fits}, and {whether} made its steps reversible, which transport "
        "needs.",
        "The equation only restates h′ = R h.",
        {"equation": equation, "learned_transport": reversible},
        {"residual": own, "untrained_residual": twin, "inverse_loss": inverse.loss},
        table=Table.of_numbers(_AGAINST_TWIN, rows),
    )
