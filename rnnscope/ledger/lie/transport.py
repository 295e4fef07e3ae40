"""What Eq. 2.1 shows, and what calling it parallel transport would take."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..claim import Context, Finding, Verdict
from .axioms import learned
from .experiment import on_corpus, reports, trained
from .rules import every

if TYPE_CHECKING:
    from liegroup import AxiomResult
    from rnnscope.models import GRUClassifier

_ROUNDING = 1e-4
_SENTENCES = 200


def parallel_transport(context: Context) -> Finding:
    from rnnscope import models

    experiment = context.shared(trained)
    with models.seeded(context.seed + 1):
        twin = models.GRUClassifier(**experiment.model.config)
    sentences = [ids for ids in experiment.sentences if ids][:_SENTENCES]
    inverse = context.shared(reports)["all_states"]["inverse"]
    residuals = residual(experiment.model, sentences), residual(twin, sentences)
    return on_corpus(context, judge_transport(*residuals, inverse))


def residual(model: "GRUClassifier", sentences: Sequence[Sequence[int]]) -> float:
    """Return the largest |(h[t+1] − h[t]) + (1 − R) h[t]| along the states of the model's GRU."""
    import torch

    from liegroup import as_action

    action, start, largest = as_action(model.gru), model.initial_state[None], 0.0
    with torch.no_grad():
        for ids in sentences:
            words = model.embedding.weight[list(ids)]
            states = torch.cat([start, model.gru(words, start)[0]])
            connection = states[:-1] - action(words, states[:-1])
            largest = max(largest, float((states.diff(dim=0) + connection).norm(dim=1).max()))
    return largest


def judge_transport(own: float, untrained: float, inverse: "AxiomResult") -> Finding:
    """The equation only restates h′ = R h. Transport by a group must also be reversible."""
    from liegroup.display import percent

    holds = own < _ROUNDING
    equation = Finding(
        Verdict.CONFIRMED if holds else Verdict.NOT_REPRODUCED,
        f"Eq. 2.1 {'holds' if holds else 'fails'} with residual {own:.0e} (untrained "
        f"{untrained:.0e}), but only restates h′ = R h",
    )
    twin = inverse.controls.get("untrained")
    reversible = Finding(
        learned([inverse]),
        f"transport by a group can be undone, and the all_states inverse has loss "
        f"{percent(inverse.loss)}" + (f" (untrained {percent(twin.loss)})" if twin else ""),
    )
    return Finding(
        every([equation.verdict, reversible.verdict]),
        f"{equation.evidence}; {reversible.evidence}.",
        {"equation": equation, "learned_transport": reversible},
        {"residual": own, "untrained_residual": untrained, "inverse_loss": inverse.loss},
    )
