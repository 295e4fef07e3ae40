"""The projection curves as the runner sees them, and their words for the terminal."""

from collections.abc import Iterator

from rnnscope.text import READINGS
from rnnscope_core.results import Table

from ..gru_grid.study import correlation
from ..registry import Study
from .figures import figures
from .plan import SATISFIED, plan
from .summary import KINDS, Curve, Network, Projections, summarise


def _describe(found: Projections) -> Iterator[str | Table]:
    accuracies = ", ".join(f"{one.name} {one.accuracy:.1%}" for one in found.networks)
    yield f"Test accuracy on {found.options['data']}: {accuracies}."
    headers = ["network", "P", "best p", "shared", "under 1%", "closure with bracket"]
    for reading in READINGS:
        rows = [_row(network, reading, kind) for network in found.networks for kind in KINDS]
        yield f"\nWith {READINGS[reading]}\n"
        yield Table(headers, rows, headers[-1:])
        each = (f"{kind} {correlation(found.best_with_accuracy(reading, kind))}" for kind in KINDS)
        yield f"\nBest p with accuracy, over {len(found.networks)} networks: {', '.join(each)}."
    yield (
        f"\nThe best p is given for {', '.join(SATISFIED).replace('_', ' ')}; losses under 0.01% "
        "tie. Those four share it if they agree within 40. Correlations are of ranks, and a dash "
        "means that too little varies."
    )


def _row(network: Network, reading: str, kind: str) -> list[str]:
    scan = network.scans[reading, kind]
    return [
        network.name,
        kind,
        ", ".join(_best(scan.curves[test]) for test in SATISFIED),
        _span(*scan.shared) if scan.shared else "no",
        "yes" if scan.satisfied else "no",
        correlation(scan.closure_with_bracket),
    ]


def _best(curve: Curve) -> str:
    return "any" if curve.is_flat else _span(curve.best[0], curve.best[-1])


def _span(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}-{high}"


STUDY = Study(plan, summarise, _describe, figures)
