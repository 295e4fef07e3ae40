"""What Eq. 2.1 shows, and what calling it parallel transport would take."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rnnscope.claims import Context, Finding, Verdict
from rnnscope.claims.rules import every

from .axioms import learned, loss_in_words, losses, reports
from .experiment import gru_claim, trained, untrained

if TYPE_CHECKING:
    from liegroup import AxiomResult
    from rnnscope.models import GRUClassifier

_ROUNDING = 1e-4
_SENTENCES = 200
_REVERSIBLE = {
    Verdict.CONFIRMED: "training has made its steps reversible, which transport needs",
    Verdict.NOT_REPRODUCED: "training has not made its steps reversible, which transport needs",
    Verdict.INCONCLUSIVE: "it is open whether training has made its steps reversible",
}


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


def judge_transport(own: float, twin: float, inverse: "AxiomResult") -> Finding:
    """The equation only restates h′ = R h. Transport by a group must also be reversible."""
    holds, undone = own < _ROUNDING, learned([inverse])
    equation = Finding(
        Verdict.CONFIRMED if holds else Verdict.NOT_REPRODUCED,
        f"Eq. 2.1 only restates h′ = R h: its two sides differ by {own:.0e}, and by {twin:.0e} "
        "in an untrained network.",
        untrained_too=holds and twin < _ROUNDING,
    )
    reversible = Finding(
        undone, f"With one word for all states, the inverse loss is {loss_in_words(inverse)}"
    )
    fits = "fits any RNN, trained or not" if holds else "does not fit this network"
    return Finding(
        every([equation.verdict, undone]),
        f"The paper's equation {fits}, and {_REVERSIBLE[undone]}.",
        f"{equation.summary} {reversible.summary}",
        {"equation": equation, "learned_transport": reversible},
        {"residual": own, "untrained_residual": twin, "inverse_loss": inverse.loss},
    )


def _judge(context: Context) -> Finding:
    sentences = [ids for ids in context.shared(trained).sentences if ids][:_SENTENCES]
    own, twin = (residual(context.shared(gru).model, sentences) for gru in (trained, untrained))
    return judge_transport(own, twin, context.shared(reports)["all_states"]["inverse"])


CLAIMS = (
    gru_claim(
        id="parallel-transport",
        statement="§5.1: RNNs learn parallel transport, since their update has the form of Eq. 2.1",
        formula="(h_{t+1} − h_{t}) + γ_{wₜ}h_{t} = 0,  γ_{w} = 1 − R_{w}",
        judge=_judge,
        figure=losses("inverse"),
    ),
)
