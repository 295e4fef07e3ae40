"""Claims about the definitions: the SVD, the mixture, the matricization and the choice of cut."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

import seprank

from ..claim import Context, Finding, Verdict
from .repair import after_repair

_ROUNDING = 1e-12
_SQUARE = ((1, 1, 0, 0), (1, 0, 1, 0), (0, 1, 0, 1), (0, 0, 1, 1))

# Ways for three words to depend on each other over four places.
_SAME = np.eye(3, dtype=int)
_TWO_PAIRS = np.einsum("ab,cd->abcd", _SAME, _SAME)
_MIDDLE_PAIR = np.einsum("a,bc,d->abcd", _SAME.sum(0), _SAME, _SAME.sum(0))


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
        f"The Schmidt terms rebuild {len(errors)} distributions over four words to within "
        f"{max(errors):.0e}, and number the exact rank in {len(errors) - miscounted} of them. "
        "The factors are orthogonal vectors, not probabilities.",
        figures={"largest_error": float(max(errors)), "miscounted": miscounted, "spectra": spectra},
    )


def probabilistic_rank(context: Context, *, counts: Sequence[Sequence[int]] = _SQUARE) -> Finding:
    """Compare a distribution's exact rank with proved bounds on its least mixture."""
    bounds = seprank.mixture_bounds(np.array(counts), (0,), seed=context.seed)
    rows = ", ".join("".join(map(str, row)) for row in counts)
    witness = f"The distribution with rows {rows} (over {np.sum(counts)}) has rank {bounds.rank}"
    figures = {
        "counts": counts,
        "rank": bounds.rank,
        "lower": bounds.lower,
        "fooling_set": bounds.fooling_set,
    }
    if bounds.lower > bounds.rank:
        return Finding(
            Verdict.REFUTED,
            f"{witness}, but a fooling set shows that it needs {bounds.lower} components. K is the "
            "non-negative rank. The SVD rank is still a lower bound on K, and equals it if the "
            "factors may be negative.",
            figures=figures,
        )
    return Finding(
        Verdict.CONFIRMED if bounds.upper == bounds.rank else Verdict.INCONCLUSIVE,
        f"{witness}, and a mixture of {bounds.upper} components.",
        figures=figures,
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
        f"As printed, the rows are out of range or fractional in {len(failed)} of {len(shapes)} "
        f"shapes, {unequal} of them with unequal sides. With the exponent |S₁| − t, "
        f"{len(still_failed)} are wrong.",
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


def equal_cut(
    context: Context, *, tensors: Sequence[np.ndarray] = (_TWO_PAIRS, _MIDDLE_PAIR)
) -> Finding:
    """Look for a middle cut that is the least. That it is never below the least needs no check."""
    profiles = [seprank.rank_profile(tensor) for tensor in tensors]
    tied = [ranks for ranks in profiles if ranks[(len(ranks) - 1) // 2] == min(ranks)]
    above = [ranks for ranks in profiles if ranks not in tied]
    remarks = []
    if tied:
        remarks.append(
            f"Two independent pairs of equal words have ranks {tied[0]} at the cuts, so 'larger' "
            "must be 'at least', which holds by definition."
        )
    if above:
        remarks.append(
            f"Ranks {above[0]} show that a bound at the middle cut does not bound the least K."
        )
    return Finding(
        Verdict.MISPRINT if tied else Verdict.CONFIRMED,
        " ".join(remarks),
        figures={"profiles": profiles},
    )
