"""Claims about the definitions: the SVD, the mixture, the matricization and the choice of cut."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes

import seprank
from rnnscope.claims import Basis, Context, Finding, Topic, Verdict, after_repair
from rnnscope_core.results import Table

from .panels import PRINTED_COLOUR, TRUE_COLOUR, rank_claim

CLAIMS = Topic(rank_claim)

_ROUNDING = 1e-12
_SQUARE = ((1, 1, 0, 0), (1, 0, 1, 0), (0, 1, 0, 1), (0, 0, 1, 1))

# Ways for three words to depend on each other over four places.
_SAME = np.eye(3, dtype=int)
_PAIRS = {
    "words 1 = 2 and 3 = 4": np.einsum("ab,cd->abcd", _SAME, _SAME),
    "words 2 = 3": np.einsum("a,bc,d->abcd", _SAME.sum(0), _SAME, _SAME.sum(0)),
}


def _spectra(axes: Axes, finding: Finding) -> str:
    for components, values in finding.figures["spectra"].items():
        shown = np.maximum(values, np.finfo(float).eps ** 1.25)
        axes.semilogy(np.arange(len(values)) + 1, shown, ".-", label=f"K = {components}")
    axes.set(xlabel="index", ylabel="singular value")
    return "Random mixtures of K components, cut in the middle. The values near 10⁻¹⁷ are rounding."


@CLAIMS.declare(
    "svd-factorisation",
    "Claim 1: the SVD of the matricized tensor factorises a sentence's probability",
    formula="p(S₁, S₂) = Σ_{i ≤ K} λ_{i} u_{i}(S₁) v_{i}(S₂)",
    basis=Basis.RANGE,
    draw=_spectra,
)
def svd_factorisation(context: Context, *, decompose: Callable[..., Any] | None = None) -> Finding:
    """Rebuild planted mixtures from their Schmidt terms, and count the terms."""
    random = np.random.default_rng(context.seed)
    errors, spectra, miscounted = [], {}, 0
    for components, cut in product(range(1, 6), range(1, 4)):
        counts = np.einsum("ka,kb,kc,kd->abcd", *random.integers(1, 20, (4, components, 3)))
        probabilities = counts / counts.sum()
        terms = (decompose or seprank.schmidt)(probabilities, range(cut))
        errors.append(np.abs(terms.to_tensor() - probabilities).max())
        miscounted += terms.rank != seprank.separation_rank(counts, range(cut))
        if cut == 2:
            spectra[components] = seprank.spectrum(probabilities, range(cut)).singular_values
    holds = max(errors) < _ROUNDING and not miscounted
    return Finding(
        Verdict.CONFIRMED if holds else Verdict.REFUTED,
        f"The SVD's terms rebuild {len(errors)} distributions over four words to within "
        f"{max(errors):.0e}.",
        f"Their number is the exact rank in {len(errors) - miscounted} of the {len(errors)}. "
        "The factors are orthogonal vectors, not probabilities.",
        figures={"largest_error": float(max(errors)), "miscounted": miscounted, "spectra": spectra},
    )


def _fooling_set(axes: Axes, finding: Finding) -> str:
    counts = np.array(finding.figures["counts"])
    axes.imshow(counts, cmap="Blues", vmax=3 * counts.max())
    for (row, column), count in np.ndenumerate(counts):
        share = f"{count}/{counts.sum()}" if count else "0"
        axes.text(column, row, share, ha="center", va="center")
    rows, columns = np.reshape(finding.figures["fooling_set"], (-1, 2)).T
    axes.scatter(columns, rows, s=900, facecolors="none", edgecolors=PRINTED_COLOUR)
    axes.set(xlabel="right word", ylabel="left word", xticks=[], yticks=[])
    return "No component can cover two ringed entries without putting mass on a zero."


@CLAIMS.declare(
    "probabilistic-rank",
    "Claim 2: the least number K of mixture components is the SVD rank",
    formula="min { K : p(S₁, S₂) = Σ_{i ≤ K} p(i) p(S₁ | i) p(S₂ | i) } = rank",
    basis=Basis.PROOF,
    draw=_fooling_set,
)
def probabilistic_rank(context: Context, *, counts: Sequence[Sequence[int]] = _SQUARE) -> Finding:
    """Compare a distribution's exact rank with proved bounds on its least mixture."""
    bounds = seprank.mixture_bounds(np.array(counts), (0,), seed=context.seed)
    rows = ", ".join("".join(map(str, row)) for row in counts)
    witness = f"Its matrix has the rows {rows}, divided by {np.sum(counts)}."
    figures = {"counts": counts}
    figures |= {name: getattr(bounds, name) for name in ("rank", "lower", "fooling_set")}
    if bounds.lower > bounds.rank:
        return Finding(
            Verdict.REFUTED,
            f"One distribution of rank {bounds.rank} needs a mixture of {bounds.lower} components.",
            f"{witness} Each of {bounds.lower} entries needs a component of its own. K is the "
            "non-negative rank, which allows no negative factors. The SVD rank is still a "
            "lower bound on K, and equals it if the factors may be negative.",
            figures=figures,
        )
    return Finding(
        Verdict.CONFIRMED if bounds.upper == bounds.rank else Verdict.INCONCLUSIVE,
        f"A distribution of rank {bounds.rank} is a mixture of {bounds.upper} components.",
        witness,
        figures=figures,
    )


def _row_numbers(axes: Axes, finding: Finding) -> str:
    rows = finding.figures["rows"]
    words = ["1, 1", "1, 2", "2, 1", "2, 2"]
    axes.axhspan(0.5, len(words) + 0.5, color="0.92", label="the matrix's rows")
    axes.plot(words, rows["printed"], "x", color=PRINTED_COLOUR, label="as printed")
    axes.plot(words, rows["repaired"], "o", color=TRUE_COLOUR, fillstyle="none", label="repaired")
    axes.set(xlabel="the left words", ylabel="row")
    return "Two words on the left and three on the right, at m = 2."


@CLAIMS.declare(
    "matricization-index",
    "Definition 1: an entry's row is 1 + Σ (d_t − 1) m^(|S₂| − t)",
    formula="row = 1 + Σ_{t} (d_{t} − 1) m^{|S₂| − t}",
    basis=Basis.RANGE,
    draw=_row_numbers,
)
def matricization_index(
    context: Context,
    *,
    printed: Callable[[int, int], int] = lambda left, right: right,
    repaired: Callable[[int, int], int] = lambda left, right: left,
) -> Finding:
    """Try the row formula, with the exponent top − t, on every entry of small tensors."""
    shapes = list(product((2, 3), range(1, 4), range(1, 4)))

    def wrong(top: Callable[[int, int], int]) -> list[tuple[int, int, int]]:
        return [shape for shape in shapes if not _rows_agree(*shape, top(*shape[1:]))]

    failed, still_failed = wrong(printed), wrong(repaired)
    unequal = sum(left != right for _, left, right in failed)
    rows = {
        name: 1 + np.unique(_rows(2, 2, 3, top(2, 3)))
        for name, top in (("printed", printed), ("repaired", repaired))
    }
    return Finding(
        after_repair(printed_holds=not failed, repair_holds=not still_failed),
        f"The printed formula gives rows that do not exist for {len(failed)} of {len(shapes)} "
        "shapes of matrix.",
        f"In {unequal} of those, the left part S₁ and the right part S₂ differ in length. "
        f"With the exponent |S₁| − t, {len(still_failed)} shapes are wrong.",
        figures={
            "failed": [dict(zip(("dim", "left", "right"), s, strict=True)) for s in failed],
            "rows": rows,
        },
    )


def _rows(dim: int, left: int, right: int, top: int) -> np.ndarray:
    places = np.indices((dim,) * (left + right))
    return np.tensordot(float(dim) ** (top - np.arange(1, left + 1)), places[:left], axes=1)


def _rows_agree(dim: int, left: int, right: int, top: int) -> bool:
    rows = _rows(dim, left, right, top)
    return bool((seprank.matricize(rows, range(left)) == np.arange(dim**left)[:, None]).all())


def _profiles(axes: Axes, finding: Finding) -> str:
    for ranks, label in zip(finding.figures["profiles"], _PAIRS, strict=True):
        axes.plot(np.arange(len(ranks)) + 1, ranks, "o-", label=label)
    axes.set(xlabel="words before the cut", ylabel="rank", xticks=[1, 2, 3], yticks=range(5))
    return "The rank at each cut of two distributions over four words, at m = 3."


@CLAIMS.declare(
    "equal-cut",
    "§4: K at the middle cut is larger than the least K over all cuts",
    formula="K_{middle} > min_{cut} K_{cut}",
    basis=Basis.PROOF,
    draw=_profiles,
)
def equal_cut(context: Context, *, tensors: Mapping[str, np.ndarray] = _PAIRS) -> Finding:
    """Look for a middle cut that is the least. That it is never below the least needs no check."""
    profiles = [seprank.rank_profile(tensor) for tensor in tensors.values()]
    table = Table(("distribution", "rank at each cut"), list(zip(tensors, profiles, strict=True)))
    figures = {"profiles": profiles}
    if all(ranks[(len(ranks) - 1) // 2] > min(ranks) for ranks in profiles):
        summary = "The middle cut was above the least rank in every distribution tried."
        return Finding(Verdict.CONFIRMED, summary, figures=figures, table=table)
    return Finding(
        Verdict.MISPRINT,
        "The middle cut can itself have the least rank.",
        "So 'larger' must be 'at least', which holds by definition. The middle cut can also be "
        "above the least, so a lower bound there does not bound the least K.",
        figures=figures,
        table=table,
    )
