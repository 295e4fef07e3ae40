"""Claims about how Eq. 23 grows. They concern the formula below its cap m^k."""

import math
from bisect import bisect_left
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import seprank
from rnnscope.claims import Basis, Context, Finding, Topic, Verdict
from seprank.bounds import Size

from .topic import TRUE_COLOUR, listed, rank_claim

CLAIMS = Topic(rank_claim)

Formula = Callable[..., Any]
"""Gives a sympy expression from the keywords width, depth and length."""

_USUAL_WIDTH, _USUAL_LENGTH, _USUAL_DIM = 100, 20, 100
_USUAL_DEPTHS = (1, 2, 3, 4)


def _growth_in_width(axes: Axes, finding: Finding) -> str:
    widths = range(1, 101)
    for depth in (1, 2, 3, 4):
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

    def reading(depths: tuple[int, ...]) -> Finding:
        degrees = [_degree(formula(width=width, depth=one, length=6), width) for one in depths]
        return Finding(
            Verdict.CONFIRMED if set(degrees) == {1} else Verdict.REFUTED,
            f"At n = 6 and L = {listed(depths)} its degree in R is {listed(degrees)}.",
        )

    shallow, deep = reading((1,)), reading((2, 3, 4))
    linear = shallow.verdict == deep.verdict == Verdict.CONFIRMED
    return Finding(
        Verdict.CONFIRMED if linear else Verdict.REFUTED,
        f"Past one layer the bound grows {'in step with' if linear else 'faster than'} the width.",
        f"{deep.evidence} In general, below its cap, Eq. 23 is a polynomial of degree "
        f"F = ((k, L − 1)). For one layer the claim is {shallow.verdict}.",
        readings={"one_layer": shallow, "deep": deep},
        figures={"degree": str(seprank.symbolic.degree_in_width())},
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
        degree = seprank.symbolic.degree_in_depth() if degrees == derived else listed(degrees)
        limit = Finding(
            Verdict.REFUTED,
            "As layers are added the bound grows like a polynomial, not exponentially.",
            f"At fixed R and n its degree is {degree} "
            f"(expanded at {len(sizes)} sizes), and m^k caps it.",
        )
    elif all(_gain_per_step(bound, depth) > 1 for bound in bounds):
        limit = Finding(Verdict.CONFIRMED, "Each layer multiplies the bound by a factor above 1.")
    else:
        limit = Finding(Verdict.INCONCLUSIVE, "The bound is neither polynomial nor exponential.")
    usual = depth_beats_width(formula)
    return Finding(
        limit.verdict,
        limit.summary,
        f"{limit.details} {usual.evidence}".strip(),
        readings={"unbounded_depth": limit, "uncapped_usual_sizes": usual},
        figures={"expanded_degrees": degrees},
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

    deeper = [logarithm(_USUAL_WIDTH, depth) for depth in _USUAL_DEPTHS]
    wider = [logarithm(matching_width(depth), depth) for depth in _USUAL_DEPTHS[:-1]]
    wins = all(deep > wide for deep, wide in zip(deeper[1:], wider, strict=True))
    return Finding(
        Verdict.CONFIRMED if wins else Verdict.REFUTED,
        f"At usual sizes a layer adds {'more' if wins else 'no more'} to the uncapped formula than "
        "its parameters do as width.",
        f"At R = {_USUAL_WIDTH}, m = {_USUAL_DIM}, n = {_USUAL_LENGTH} its log₁₀ is "
        f"{listed(f'{one:.1f}' for one in deeper)} for L = {listed(_USUAL_DEPTHS)}. If the "
        "last layer's parameters are spent on width instead, it is "
        f"{listed(f'{one:.1f}' for one in wider)} in place of L = {listed(_USUAL_DEPTHS[1:])}. "
        f"The cap there is {_USUAL_LENGTH // 2 * math.log10(_USUAL_DIM):.1f}, past which neither "
        "raises Eq. 23.",
        figures={"deeper_log10": deeper, "wider_log10": wider, "dim": _USUAL_DIM},
    )


def _degree(expression: Any, symbol: Any) -> int | None:
    """The degree after multiplying out, or None for what is not a polynomial."""
    import sympy

    expanded = sympy.expand_func(expression)
    return int(sympy.Poly(expanded, symbol).degree()) if expanded.is_polynomial(symbol) else None


def _gain_per_step(expression: Any, symbol: Any) -> Any:
    import sympy

    return sympy.limit(expression.subs(symbol, symbol + 1) / expression, symbol, sympy.oo)
