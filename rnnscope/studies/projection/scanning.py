"""One job: train a GRU, and scan the latent dimension p with each kind of P."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rnnscope.corpora import Labelled

from ..gru_grid.training import rounded, train_for_probes

if TYPE_CHECKING:
    from liegroup import ProjectionReport

# The panels of the paper's Figures 5 and 6: the tests that it finds satisfied, and the others.
SATISFIED = ("composite_closure", "composite_inverse", "sentence_closure", "inverse")
VIOLATED = ("closure", "bracket")
TESTS = (*SATISFIED, *VIOLATED)


def train_and_scan(corpus: Labelled, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the accuracy, and for each reading and test the losses at each p."""
    from liegroup import compare_projections

    gru = train_for_probes(corpus, settings)
    curves = {}
    common: dict[str, Any] = {name: settings[name] for name in ("dimensions", "repeats", "seed")}
    for reading, sizes in settings["readings"].items():
        reports = compare_projections(*gru.inputs, reading=reading, tests=TESTS, **(common | sizes))
        curves[reading] = {test: _curves(reports, test) for test in TESTS}
    return {**gru.scores(), "curves": curves}


def _curves(reports: Mapping[str, "ProjectionReport"], test: str) -> dict[str, Any]:
    """Keep a fitted P's loss in each repeat, and of everything else the mean over repeats."""
    found = {kind: [row[test] for row in report.values()] for kind, report in reports.items()}
    return {
        **{kind: [_listed(one.losses) for one in results] for kind, results in found.items()},
        "random": _listed(one.random_loss for one in found["free"]),
        "free_rank": _listed(one.effective_rank for one in found["free"]),
        "unprojected": rounded(reports["free"].unprojected[test]),
    }


def _listed(values: Iterable[float]) -> list[float]:
    return list(map(rounded, values))
