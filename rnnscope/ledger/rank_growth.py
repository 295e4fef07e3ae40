"""Claims about depth against width: how Eq. 23 and an LSTM's rank grow, and choosing a depth."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from matplotlib.axes import Axes

import seprank
from rnnscope import models
from rnnscope.claims import Basis, Context, Finding, Topic, Verdict, after_repair
from rnnscope.lazy import sympy, torch
from rnnscope_core.results import Table
from seprank.bounds import Size

from .panels import PRINTED_COLOUR, TRUE_COLOUR, rank_claim

CLAIMS = Topic(rank_claim)

Formula = Callable[..., "sympy.Expr"]
"""Gives a sympy expression from the keywords width, depth and length."""
Rule = Callable[[np.ndarray], np.ndarray]
"""Turns halting probabilities (cases, steps) into the weights of Eq. 9."""

_USUAL_WIDTH, _USUAL_LENGTH, _USUAL_DIM = 100, 20, 100
_DEPTHS = (1, 2, 3, 4)
_NETWORKS = ((1, 1), (2, 1), (1, 2))  # Width and depth: the smallest, one wider and one deeper.
_INPUTS = ((4, 4), (8, 4), (4, 6), (3, 8), (2, 12))  # The number of words m, and the length n.
_CELLS = {"lstm": "LSTM", "gru": "GRU", "mingru": "minGRU"}
_EPSILON = 0.001
_STEPS = 5
_CASES = 1000


def _growth_in_width(axes: Axes, finding: Finding) -> str:
    widths = range(1, 101)
    for depth in _DEPTHS:
        exponent = seprank.multiset(3, depth - 1)
        bounds = [float(seprank.multiset(width, exponent)) for width in widths]
        axes.loglog(widths, bounds, label=f"L = {depth}")
    axes.set(xlabel="width R", ylabel="Eq. 23, below its cap")
    return "At n = 6. The slope tends to the degree, which is 1 only for one layer."


@CLAIMS.declare(
    "growth-in-width",
    "§4: the bound is linear in the width",
    formula="((R, F)) = Θ(R)",
    basis=Basis.PROOF,
    draw=_growth_in_width,
)
def growth_in_width(context: Context, *, formula: Formula | None = None) -> Finding:
    """Expand the bound in R, and read off its degree."""
    formula, width = formula or seprank.symbolic.uncapped_bound, seprank.symbolic.R
    degrees = {one: _degree(formula(width=width, depth=one, length=6), width) for one in _DEPTHS}

    def reading(depths: tuple[int, ...]) -> Finding:
        if all(degrees[depth] == 1 for depth in depths):
            return Finding(Verdict.CONFIRMED, "The bound grows in step with the width.")
        return Finding(Verdict.REFUTED, "The bound grows faster than the width.")

    shallow, deep = reading(_DEPTHS[:1]), reading(_DEPTHS[1:])
    return Finding(
        reading(_DEPTHS).verdict,
        f"Past one layer {deep.summary.lower()}",
        "Below its cap, Eq. 23 is a polynomial in R of degree F = ((k, L − 1)).",
        readings={"one_layer": shallow, "deep": deep},
        figures={"degree": str(seprank.symbolic.degree_in_width())},
        table=Table.of_numbers(("L", "degree in R at n = 6"), list(degrees.items()), left=()),
    )


def _growth_in_depth(axes: Axes, finding: Finding) -> str:
    usual = finding.readings["uncapped_usual_sizes"].figures
    deeper, wider = usual["deeper_log10"], usual["wider_log10"]
    depths = np.arange(len(deeper)) + 1
    axes.plot(depths, deeper, "o-", color=TRUE_COLOUR, label="L layers")
    axes.plot(depths[1:], wider, "s--", color="C1", label="L − 1 wider layers, as many parameters")
    axes.set(xlabel="depth L", ylabel="log₁₀ of Eq. 23, uncapped", xticks=depths)
    return "What survives: at usual sizes, a layer buys more than its parameters do as width."


@CLAIMS.declare(
    "growth-in-depth",
    "§4: the bound is exponential in the depth",
    formula="((R, F)) ≥ c^{L},  for some c > 1",
    basis=Basis.PROOF,
    draw=_growth_in_depth,
)
def growth_in_depth(context: Context, *, formula: Formula | None = None) -> Finding:
    """Expand the bound in L: a polynomial is not exponential. Then set depth against width."""
    formula, depth = formula or seprank.symbolic.uncapped_bound, seprank.symbolic.L
    sizes = list(product((2, 3, 4), (4, 6, 8)))
    bounds = [formula(width=width, depth=depth, length=length) for width, length in sizes]
    degrees = [_degree(bound, depth) for bound in bounds]
    derived = [seprank.symbolic.degree_in_depth(width=width, length=n) for width, n in sizes]
    if None not in degrees:
        degree = seprank.symbolic.degree_in_depth() if degrees == derived else degrees
        limit = Finding(
            Verdict.REFUTED,
            "As layers are added the bound grows like a polynomial, not exponentially.",
            f"At fixed R and n its degree is {degree} "
            f"(expanded at {len(sizes)} sizes), and m^k caps it.",
        )
    elif all(sympy.limit(one.subs(depth, depth + 1) / one, depth, sympy.oo) > 1 for one in bounds):
        limit = Finding(Verdict.CONFIRMED, "Each layer multiplies the bound by a factor above 1.")
    else:
        limit = Finding(Verdict.INCONCLUSIVE, "The bound is neither polynomial nor exponential.")
    usual = depth_beats_width(formula)
    return replace(
        limit,
        details=f"{limit.details} {usual.evidence}".strip(),
        readings={"unbounded_depth": limit, "uncapped_usual_sizes": usual},
        figures={"expanded_degrees": degrees},
        table=usual.table,
    )


def depth_beats_width(formula: Formula) -> Finding:
    """Compare one more layer with at least as many parameters spent on width."""

    def logarithm(width: int, depth: int) -> float:
        return math.log10(int(formula(width=width, depth=depth, length=_USUAL_LENGTH)))

    def parameters(width: int, depth: int) -> int:
        return Size.checked(width, depth, _USUAL_LENGTH, _USUAL_DIM, None).parameters

    def matching_width(depth: int) -> int:
        widths, cost = range(1, 10 * _USUAL_WIDTH), parameters(_USUAL_WIDTH, depth + 1)
        return widths[bisect_left(widths, cost, key=lambda width: parameters(width, depth))]

    deeper = [logarithm(_USUAL_WIDTH, depth) for depth in _DEPTHS]
    wider = [logarithm(matching_width(depth), depth) for depth in _DEPTHS[:-1]]
    wins = all(deep > wide for deep, wide in zip(deeper[1:], wider, strict=True))
    rows = [
        ("L layers", *(f"{one:.1f}" for one in deeper)),
        ("L − 1 wider layers, as many parameters", "", *(f"{one:.1f}" for one in wider)),
    ]
    return Finding(
        Verdict.CONFIRMED if wins else Verdict.REFUTED,
        f"At usual sizes a layer adds {'more' if wins else 'no more'} to the uncapped formula than "
        "its parameters do as width.",
        f"The table has its log₁₀ at R = {_USUAL_WIDTH}, m = {_USUAL_DIM}, n = {_USUAL_LENGTH}. "
        f"The cap there is {_USUAL_LENGTH // 2 * math.log10(_USUAL_DIM):.1f}, past which neither "
        "raises Eq. 23.",
        figures={"deeper_log10": deeper, "wider_log10": wider, "dim": _USUAL_DIM},
        table=Table.of_numbers(("", *(f"L = {depth}" for depth in _DEPTHS)), rows),
    )


def _degree(expression: "sympy.Expr", symbol: "sympy.Symbol") -> int | None:
    """The degree after multiplying out, or None for what is not a polynomial."""
    expanded = sympy.expand_func(expression)
    return int(sympy.Poly(expanded, symbol).degree()) if expanded.is_polynomial(symbol) else None


def _proved(
    context: Context, cell: str, width: int, depth: int, dim: int, length: int
) -> dict[str, int]:
    """Bound the generic rank of word vectors, the cell's layers and a linear read-out."""
    from torch import Tensor, nn

    class Network(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.readout = nn.Embedding(dim, width), nn.Linear(width, 1)
            self.layers = models.build_layer(cell, width, width, depth, batch_first=True)

        def forward(self, ids: Tensor) -> Tensor:
            return self.readout(self.layers(self.words(ids))[0][:, -1])[:, 0]

    with models.seeded(context.seed):
        network = Network()
    proof = seprank.certify_module(network, length=length, dim=dim, seed=context.seed)
    size = {"width": width, "depth": depth, "dim": dim, "length": length}
    return size | {"lower": proof.lower, "upper": proof.upper, "cap": dim ** (length // 2)}


def _paired_bars(axes: Axes, heights: dict[str, list[int]], ticks: list[str]) -> None:
    """Draw two labelled series side by side."""
    places, colours = np.arange(len(ticks)), (PRINTED_COLOUR, TRUE_COLOUR)
    for label, shift, colour in zip(heights, (-0.2, 0.2), colours, strict=True):
        axes.bar(places + shift, heights[label], 0.4, color=colour, label=label)
    axes.set_xticks(places, ticks)


def _proved_ranks(axes: Axes, finding: Finding) -> str:
    first = {name: ranks[: len(_NETWORKS)] for name, ranks in reversed([*finding.figures.items()])}
    heights = {name: [one["lower"] for one in ranks] for name, ranks in first.items()}
    _paired_bars(axes, heights, [f"R = {width}, L = {depth}" for width, depth in _NETWORKS])
    dim, length = _INPUTS[0]
    cap = dim ** (length // 2)
    axes.axhline(cap, color="0.4", linestyle=":", label="the most possible")
    axes.set(ylabel="proved rank", ylim=(0, 1.45 * cap), yticks=range(0, cap + 1, dim))
    return f"Proved ranks on {dim} words and sentences of length {length}."


@CLAIMS.declare(
    "lstm-rank",
    "§1, §6: the rank explains what depth and width do for LSTMs",
    formula="an LSTM's separation rank grows with R and with L",
    basis=Basis.RANGE,
    draw=_proved_ranks,
    exploratory="It was first judged at m = n = 4 alone. The other sizes were added.",
)
def lstm_rank(context: Context, *, cell: str = "lstm") -> Finding:
    """Ask whether a wider and a deeper network have a higher exact rank than the smallest.

    They cannot where the smallest reaches the cap, so it alone is tried on the larger inputs.
    """
    sizes = [(*one, *_INPUTS[0]) for one in _NETWORKS] + [(1, 1, *one) for one in _INPUTS[1:]]
    ranks = [context.shared(_proved, cell, *size) for size in sizes]
    control = [context.shared(_proved, "mingru", *size) for size in sizes[: len(_NETWORKS)]]
    verdict, name = _grows(ranks), _CELLS.get(cell, cell)
    summary = {
        Verdict.REFUTED: f"At each size tried, one {name} unit in one layer already has the "
        "highest exact rank possible, so that rank cannot tell what depth and width add.",
        Verdict.CONFIRMED: f"At the first size, the {name}'s rank grows with width and depth.",
        Verdict.INCONCLUSIVE: f"The certificates leave open whether the {name}'s rank grows.",
    }[verdict]
    figures = {name: ranks, "minGRU": control}
    rows = [(network, *one.values()) for network in figures for one in figures[network]]
    headers = ("network", "R", "L", "m", "n", "rank at least", "at most", "cap m^k")
    return Finding(
        verdict,
        summary,
        "The control is a minGRU, whose layer is linear in its state; for it the same test says "
        f"{_grows(control)}. The paper proves its bounds for another circuit, and as lower bounds "
        "they are not contradicted. This concerns the exact rank of generic weights at these sizes "
        "alone. It says nothing of approximate rank, or of what training finds.",
        figures=figures,
        table=Table.of_numbers(headers, rows),
    )


def _grows(ranks: list[dict[str, int]]) -> Verdict:
    """Growth needs lower bounds above the smallest network's upper bound."""
    if all(one["lower"] == one["cap"] for one in ranks):
        return Verdict.REFUTED
    smallest, *larger = ranks[: len(_NETWORKS)]
    grows = all(one["lower"] > smallest["upper"] for one in larger)
    return Verdict.CONFIRMED if grows else Verdict.INCONCLUSIVE


def printed_rule(probabilities: np.ndarray) -> np.ndarray:
    """Stop at the first step whose sum is at most 1 − ε, or at the last; weigh by p itself."""
    halts = probabilities.cumsum(axis=1) <= 1 - _EPSILON
    return probabilities * (halts.cumsum(axis=1) - halts == 0)


def graves_rule(probabilities: np.ndarray) -> np.ndarray:
    """The rule that the adaptive models use."""
    return models.halting_weights(torch.from_numpy(probabilities), epsilon=_EPSILON).numpy()


def _halting_depths(axes: Axes, finding: Finding) -> str:
    runs = {"as printed": finding.figures["printed"], "Graves's rule": finding.figures["repaired"]}
    _paired_bars(axes, runs, [str(step + 1) for step in range(_STEPS)])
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
    holds, stops, rows = {}, {}, []
    for name, rule in {"printed": printed, "repaired": repaired}.items():
        weights = rule(probabilities)
        stops[name] = np.bincount((weights > 0).sum(axis=1), minlength=_STEPS + 1)[1:]
        holds[name] = bool(stops[name][1:-1].any()) and np.allclose(weights.sum(axis=1), 1)
        rows.append((name, *stops[name].tolist(), f"{weights.sum(axis=1).mean():.2f}"))
    steps = (f"step {step + 1}" for step in range(_STEPS))
    return Finding(
        after_repair(printed_holds=holds["printed"], repair_holds=holds["repaired"]),
        f"The printed rule {'chooses' if holds['printed'] else 'fails to choose'} a depth, and "
        f"Graves's rule {'chooses one' if holds['repaired'] else 'fails to'}.",
        f"The table counts where {_CASES} runs stop, with a random probability p of halting at "
        "each step. Graves's repair stops at Σp ≥ 1 − ε, and gives the last step the remainder. "
        "The printed p = vᵀS also needs a sigmoid to be a probability.",
        figures=stops,
        table=Table.of_numbers(("rule", *steps, "mean sum of weights"), rows),
    )
