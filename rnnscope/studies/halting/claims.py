"""§5's premise, that a halting unit can learn how much depth an input needs."""

import math
from functools import partial

from rnnscope.claims import Context, Finding, Topic, Verdict
from rnnscope.claims.rules import agreed, every, within

from ..intervals import across_runs, points
from ..registry import results, study_claim
from .plan import CONTROLS, DECIDING, NAME, READINGS, SIZE, TITLES, WIDE
from .summary import Arm, Control

CLAIMS = Topic(study_claim, study=NAME, paper="seprank", figure=NAME, scale="paper")

_LEARNED = 0.95
_steps = partial(points, sign="+", digits=2, scale=1)


@CLAIMS.declare(
    "halting-learns",
    "§5: the adaptive network can learn to give a harder input more depth",
    formula="depth(hard question) − depth(easy question) > 0",
    caption="Depth and accuracy on each task. The first column gives the verdict.",
)
def halting_learns(control: Control) -> Finding | None:
    """Both readings must give more depth to the question that one step cannot answer.

    The other tasks vary a count k, which need not set the depth required. They are only reported.
    """
    if not control.is_complete:
        return None
    readings = {model: _reading(control, Arm(DECIDING, model, WIDE)) for model in READINGS}
    passed = [model for model, one in readings.items() if one.verdict == Verdict.CONFIRMED]
    summary = "Asked an easy and a hard question, the network " + (
        f"clearly gives the hard one more depth, as {' and as '.join(passed)}."
        if passed
        else "is not shown to give the hard one more depth."
    )
    baseline = control.trained[Arm(DECIDING, "one-step", WIDE)]
    easy, hard = (points(across_runs(half)) for half in baseline.accuracy_by_half)
    counted = "; ".join(
        f"{_steps(control.trained[Arm(task, model, WIDE)].rise)} on {TITLES[task]} as {model}"
        for task in CONTROLS
        for model in READINGS
        if task != DECIDING
    )
    details = (
        f"A network of one step is {easy}% accurate on the easy question and {hard}% on the hard "
        f"one. {' '.join(one.evidence for one in readings.values())} Two other tasks ask for the "
        f"parity of k entries. From k ≤ {SIZE // 2} to larger k, depth changes by {counted}. The "
        "two questions were designed after those tasks had been run. Each ± is a 95% interval "
        f"over {len(baseline.depths)} seeds."
    )
    verdict = agreed(one.verdict for one in readings.values())
    return Finding(verdict, summary, details, readings, control.to_dict())


def as_control(context: Context) -> str:
    """Say whether halting can learn at all, for a claim that finds no gain from it."""
    _, control = context.shared(results, NAME)
    if control is None or (finding := halting_learns(control)) is None:
        return "The control that shows whether halting can learn, the study halting, has not run."
    return f"The claim halting-learns is the control. {finding.summary}"


def _reading(control: Control, arm: Arm) -> Finding:
    """Depth must rise, and by more than when both questions are easy.

    That counts only if the task is learned, and if depth is what answers the hard question.
    """
    mixed, easy = control.trained[arm], control.trained[arm._replace(task=CONTROLS[arm.task])]
    baseline = control.trained[arm._replace(model="one-step")]
    gain = across_runs(mixed.accuracy_by_half[1] - baseline.accuracy_by_half[1])
    rises = (mixed.rise, across_runs(mixed.rises - easy.rises))
    verdict = Verdict.INCONCLUSIVE
    if mixed.accuracy.mean >= _LEARNED and gain.interval[0] > 0:
        verdict = every(within(rise.interval, 0, math.inf) for rise in rises)
    return Finding(
        verdict,
        f"As {arm.model}, the hard question gets {_steps(mixed.rise)} more depth, and the network "
        f"is {points(mixed.accuracy)}% accurate.",
        f"The difference is {_steps(easy.rise)} when both questions are easy, and "
        f"{_steps(control.untrained[arm].rise)} untrained.",
    )
