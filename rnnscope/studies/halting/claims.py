"""§5's premise, that a halting unit can learn how much depth an input needs."""

import math
from functools import partial

from rnnscope.claims import Context, Finding, Topic, Verdict
from rnnscope.claims.rules import agreed, every, within

from ..intervals import across_runs, points
from ..stored import results, study_claim
from .plan import NAME, NARROW, READINGS, SIZE, WIDE
from .summary import Arm, Control

CLAIMS = Topic(study_claim, study=NAME, paper="seprank", figure=NAME, scale="paper")

_LEARNED = 0.95
_steps = partial(points, sign="+", digits=2, scale=1)


@CLAIMS.declare(
    "halting-learns",
    "§5: the adaptive network can learn to give a harder input more depth",
    formula="depth(hard parity) − depth(easy parity) > 0",
    caption="Depth and accuracy against a vector's non-zero entries.",
)
def halting_learns(control: Control) -> Finding | None:
    """Both readings of depth must say the same, on the wide network."""
    if not control.is_complete:
        return None
    readings = {model: _reading(control, model) for model in READINGS}
    passed = [model for model, one in readings.items() if one.verdict == Verdict.CONFIRMED]
    outcome = "both as steps and as layers" if passed[1:] else f"only as {''.join(passed)}"
    baseline = control.trained[Arm("parity", "one-step", WIDE)]
    return Finding(
        agreed(one.verdict for one in readings.values()),
        f"On the parity of a vector, depth clearly follows difficulty {outcome}."
        if passed
        else "On the parity of a vector, depth does not clearly follow difficulty.",
        f"{' '.join(one.evidence for one in readings.values())} A network of one step is "
        f"{points(baseline.accuracy)}% accurate. The rise compares vectors with {SIZE // 2 + 1} to "
        f"{SIZE} non-zero entries and those with fewer. Each ± is a 95% interval over "
        f"{len(baseline.depths)} seeds. The verdict is for width {WIDE}, chosen in a pilot.",
        readings=readings,
        figures=control.to_dict(),
    )


def as_control(context: Context) -> str:
    """Say whether halting can learn at all, for a claim that finds no gain from it."""
    _, control = context.shared(results, NAME)
    if control is None or (finding := halting_learns(control)) is None:
        return "The control that shows whether halting can learn, the study halting, has not run."
    return f"The claim halting-learns is the control. {finding.summary}"


def _reading(control: Control, model: str) -> Finding:
    """Parity must be learned, and depth must rise, by more than on the task that stays easy."""
    arm = Arm("parity", model, WIDE)
    parity, narrow = control.trained[arm], control.trained[arm._replace(width=NARROW)]
    easy = control.trained[arm._replace(task="first-entry")]
    rises = (parity.rise, across_runs(parity.rises - easy.rises))
    learned = Verdict.CONFIRMED if parity.accuracy.mean >= _LEARNED else Verdict.INCONCLUSIVE
    return Finding(
        every([learned, *(within(rise.interval, 0, math.inf) for rise in rises)]),
        f"As {model}, depth rises by {_steps(parity.rise)} at {points(parity.accuracy)}% accuracy.",
        f"The rise is {_steps(easy.rise)} on a task of constant difficulty, "
        f"{_steps(control.untrained[arm].rise)} untrained, and {_steps(narrow.rise)} at width "
        f"{NARROW}, which is {points(narrow.accuracy)}% accurate.",
    )
