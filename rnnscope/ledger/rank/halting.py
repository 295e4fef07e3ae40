"""The claim that §5.2's rule chooses a depth."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes

from rnnscope.claims import Basis, Context, Finding, Topic

from .topic import PRINTED_COLOUR, TRUE_COLOUR, after_repair, rank_claim

CLAIMS = Topic(rank_claim)

Rule = Callable[[np.ndarray], np.ndarray]
"""Turns halting probabilities (cases, steps) into the weights of Eq. 9."""

_EPSILON = 0.001
_STEPS = 5
_CASES = 1000


def printed_rule(probabilities: np.ndarray) -> np.ndarray:
    """Stop at the first step whose sum is at most 1 − ε, or at the last; weigh by p itself."""
    halts = probabilities.cumsum(axis=1) <= 1 - _EPSILON
    return probabilities * (halts.cumsum(axis=1) - halts == 0)


def graves_rule(probabilities: np.ndarray) -> np.ndarray:
    """The rule that the adaptive models use."""
    import torch

    from rnnscope import models

    return models.halting_weights(torch.from_numpy(probabilities), epsilon=_EPSILON).numpy()


def _halting_depths(axes: Axes, finding: Finding) -> str:
    for name, label, shift, colour in (
        ("printed", "as printed", -0.2, PRINTED_COLOUR),
        ("repaired", "Graves's rule", 0.2, TRUE_COLOUR),
    ):
        runs = finding.figures[name]
        axes.bar(np.arange(len(runs)) + 1 + shift, runs, 0.4, color=colour, label=label)
    axes.set(xlabel="steps taken", ylabel="runs")
    return "Where each rule stops, on the same random probabilities."


@CLAIMS.declare(
    "halting-rule",
    "§5.2: halt at the first step with Σp ≤ 1 − ε",
    formula="N = min { l : p₁ + … + p_{l} ≤ 1 − ε },  p_{l} = vᵀS_{l}",
    basis=Basis.EXPERIMENT,
    draw=_halting_depths,
)
def halting_rule(
    context: Context, *, printed: Rule = printed_rule, repaired: Rule = graves_rule
) -> Finding:
    """Ask whether a rule can stop between the first and last steps, with weights that sum to 1."""
    probabilities = np.random.default_rng(context.seed).uniform(0.01, 1, (_CASES, _STEPS))

    runs = {"printed": printed(probabilities), "repaired": repaired(probabilities)}

    def judge(weights: np.ndarray) -> tuple[bool, str]:
        depths, totals = (weights > 0).sum(axis=1), weights.sum(axis=1)
        between = ((depths > 1) & (depths < _STEPS)).sum()
        return bool(between) and np.allclose(totals, 1), (
            f"{(depths == 1).sum()} stop at step 1 and {between} at steps 2 to {_STEPS - 1}, with "
            f"weights that sum to {totals.mean():.2f} on average"
        )

    (printed_holds, as_printed), (repair_holds, as_repaired) = map(judge, runs.values())
    return Finding(
        after_repair(printed_holds=printed_holds, repair_holds=repair_holds),
        f"The printed rule {'chooses' if printed_holds else 'fails to choose'} a depth, and "
        f"Graves's rule {'chooses one' if repair_holds else 'fails to'}.",
        f"Each step gives a probability p of halting. Of {_CASES} random runs of {_STEPS} such "
        f"steps, {as_printed}. Under Graves's rule "
        f"(Σp ≥ 1 − ε, the remainder to the last step), {as_repaired}. The printed p = vᵀS also "
        "needs a sigmoid to be a probability.",
        figures={
            name: np.bincount((weights > 0).sum(axis=1), minlength=_STEPS + 1)[1:]
            for name, weights in runs.items()
        },
    )
