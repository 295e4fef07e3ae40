"""The claim that the bounds explain what depth and width do for an LSTM."""

from typing import Any

from matplotlib.axes import Axes

import seprank
from rnnscope.claims import Basis, Context, Finding, Topic, Verdict

from .topic import PRINTED_COLOUR, TRUE_COLOUR, listed, rank_claim

CLAIMS = Topic(rank_claim)

_LENGTH, _DIM = 4, 4
_FULL = _DIM ** (_LENGTH // 2)
_SIZES = ((1, 1), (2, 1), (1, 2))  # Width and depth: the smallest, one wider and one deeper.
_CONTROL = "mingru"
_NAMES = {"lstm": "LSTM", "gru": "GRU", "mingru": "minGRU"}


def _proved(context: Context, cell: str, width: int, depth: int) -> dict[str, Any]:
    """Bound the generic rank of word vectors, the cell's layers and a linear read-out."""
    from torch import Tensor, nn

    from rnnscope import models

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.readout = nn.Embedding(_DIM, width), nn.Linear(width, 1)
            self.layers = models.build_layer(cell, width, width, depth, batch_first=True)

        def forward(self, ids: Tensor) -> Tensor:
            return self.readout(self.layers(self.words(ids))[0][:, -1])[:, 0]

    with models.seeded(context.seed):
        network = Network()
    proof = seprank.certify_module(network, length=_LENGTH, dim=_DIM, seed=context.seed)
    return {"width": width, "depth": depth, "lower": proof.lower, "upper": proof.upper}


def _judged(ranks: list[dict[str, Any]]) -> Verdict:
    """Growth needs a lower bound above the smallest network's upper bound."""
    if all(one["lower"] == _FULL for one in ranks):
        return Verdict.REFUTED
    smallest, *larger = ranks
    grows = all(one["lower"] > smallest["upper"] for one in larger)
    return Verdict.CONFIRMED if grows else Verdict.INCONCLUSIVE


def _proved_ranks(axes: Axes, finding: Finding) -> str:
    for (name, ranks), shift, colour in zip(
        finding.figures.items(), (-0.2, 0.2), (TRUE_COLOUR, PRINTED_COLOUR), strict=False
    ):
        places = [place + shift for place in range(len(ranks))]
        axes.bar(places, [one["lower"] for one in ranks], 0.4, color=colour, label=name)
    axes.axhline(_FULL, color="0.4", linestyle=":", label="the most possible")
    axes.set_xticks(range(len(_SIZES)), [f"R = {width}, L = {depth}" for width, depth in _SIZES])
    axes.set(ylabel="proved rank", ylim=(0, 1.45 * _FULL), yticks=range(0, _FULL + 1, _DIM))
    return f"Proved ranks on {_DIM} words and sentences of length {_LENGTH}."


@CLAIMS.declare(
    "lstm-rank",
    "§1, §6: the rank explains what depth and width do for LSTMs",
    formula="an LSTM's separation rank grows with R and with L",
    basis=Basis.RANGE,
    draw=_proved_ranks,
)
def lstm_rank(context: Context, *, cell: str = "lstm") -> Finding:
    """Ask whether a wider and a deeper network have a higher exact rank than the smallest."""
    ranks, control = (
        [context.shared(_proved, one, *size) for size in _SIZES] for one in (cell, _CONTROL)
    )
    verdict, name = _judged(ranks), _NAMES.get(cell, cell)
    summary = {
        Verdict.REFUTED: f"At the size tried, one {name} unit in one layer already has the "
        "highest exact rank possible, so that rank cannot tell what depth and width add.",
        Verdict.CONFIRMED: f"At the size tried, the {name}'s exact rank grows with width and "
        "with depth.",
        Verdict.INCONCLUSIVE: f"The certificates leave open whether the {name}'s rank grows.",
    }[verdict]
    return Finding(
        verdict,
        summary,
        f"On m = {_DIM} words at n = {_LENGTH}, no rank exceeds {_FULL}. For generic weights at "
        f"(R, L) = {listed(_SIZES)}, the {name}'s ranks are at least "
        f"{listed(one['lower'] for one in ranks)}. The control is a minGRU, whose layer is "
        "linear in its state. Its ranks are at least "
        f"{listed(one['lower'] for one in control)}, and at most {control[0]['upper']} at the "
        f"first size; for it the same test says {_judged(control).value}. The paper proves its "
        "bounds for another circuit, and as lower bounds they are not contradicted. This concerns "
        "the exact rank at this size alone. It says nothing of approximate rank, which ignores "
        "faint directions, or of what training finds.",
        figures={name: ranks, _NAMES[_CONTROL]: control},
    )
