"""§5's premise, that a halting unit can learn how much depth an input needs."""

import math
from functools import partial

from rnnscope.claims import Context, Finding, Topic, Verdict
from rnnscope.claims.rules import agreed, every, within

from ..intervals import across_runs, points
from ..stored import results, study_claim
from .plan import NAME, NARROW, READINGS, WIDE
from .summary import Arm, Control
from .tasks import CONTROLS, SIZE, TITLES

CLAIMS = Topic(study_claim, study=NAME, paper="seprank", figure=NAME, scale="paper")

_LEARNED = 0.95
_steps = partial(points, sign="+", digits=2, scale=1)


@CLAIMS.declare(
    "halting-learns",
    "§5: the adaptive network can learn to give a harder input more depth",
    formula="depth(hard parity) − depth(easy parity) > 0",
    caption="Depth and accuracy against the number of entries that the answer needs.",
)
def halting_learns(control: Control) -> Finding | None:
    """Both readings of depth must say the same on both parities, with the wide network."""
    if not control.is_complete:
        return None
    arms = [Arm(task, model, WIDE) for task in CONTROLS for model in READINGS]
    readings = {f"{TITLES[arm.task]} as {arm.model}": _reading(control, arm) for arm in arms}
    passed = [name for name, one in readings.items() if one.verdict == Verdict.CONFIRMED]
    fell = [
        name
        for name, arm in zip(readings, arms, strict=True)
        if control.trained[arm].rise.interval[1] < 0
    ]
    summary = f"Depth clearly follows difficulty in {len(passed)} of {len(arms)} trials"
    if 0 < len(passed) < len(arms):
        summary += f" ({' and '.join(passed)})"
    if fell:
        summary += f", and clearly falls with it in {len(fell)} ({' and '.join(fell)})"
    baselines = [control.trained[Arm(task, "one-step", WIDE)] for task in CONTROLS]
    narrow = [control.trained[Arm("parity", model, NARROW)] for model in READINGS]
    details = (
        f"{' '.join(one.evidence for one in readings.values())} The rise is the mean depth when "
        f"{SIZE // 2 + 1} to {SIZE} entries count, less that when fewer do. A network of one step "
        f"is {' and '.join(points(one.accuracy) for one in baselines)}% accurate on the two tasks. "
        f"The width is {WIDE}; at {NARROW}, the rises on Graves's parity are "
        f"{' and '.join(_steps(one.rise) for one in narrow)}. Each ± is a 95% interval over "
        f"{len(baselines[0].depths)} seeds. The prefix task was added after Graves's had been run."
    )
    verdicts = {one.verdict for one in readings.values()}
    if verdicts >= {Verdict.CONFIRMED, Verdict.NOT_REPRODUCED}:
        details += " The trials clearly disagree, so more seeds would not settle the claim."
    return Finding(agreed(verdicts), f"{summary}.", details, readings, control.to_dict())


def as_control(context: Context) -> str:
    """Say whether halting can learn at all, for a claim that finds no gain from it."""
    _, control = context.shared(results, NAME)
    if control is None or (finding := halting_learns(control)) is None:
        return "The control that shows whether halting can learn, the study halting, has not run."
    return f"The claim halting-learns is the control, on the parity of a vector. {finding.summary}"


def _reading(control: Control, arm: Arm) -> Finding:
    """Parity must be learned, and depth must rise, by more than on the task that stays easy."""
    parity, easy = control.trained[arm], control.trained[arm._replace(task=CONTROLS[arm.task])]
    rises = (parity.rise, across_runs(parity.rises - easy.rises))
    learned = Verdict.CONFIRMED if parity.accuracy.mean >= _LEARNED else Verdict.INCONCLUSIVE
    return Finding(
        every([learned, *(within(rise.interval, 0, math.inf) for rise in rises)]),
        f"On {TITLES[arm.task]} as {arm.model}, the rise in depth is {_steps(parity.rise)} at "
        f"{points(parity.accuracy)}% accuracy.",
        f"It is {_steps(easy.rise)} at constant difficulty, and "
        f"{_steps(control.untrained[arm].rise)} untrained.",
    )
