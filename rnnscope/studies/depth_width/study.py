"""The study as the runner sees it, and its words for the terminal."""

from collections.abc import Iterator

from rnnscope_core.results import Table

from ..intervals import LATE_GAIN, points
from ..registry import Study
from .effects import CONVERGED, PER_PARAMETERS, Grid
from .figures import figures
from .plan import plan
from .summary import TITLES, Results, summarise


def _describe(results: Results) -> Iterator[str | Table]:
    if results.full:
        yield "One run on each task's full data, in per cent, ± a 95% interval over the test set\n"
        yield _full_runs(results)
        yield from _other_metrics(results)
    if not results.grids:
        yield "\nNo task has a whole grid yet."
        return
    yield "\nTest scores in per cent, averaged over seeds\n"
    widths = next(iter(results.grids.values())).widths
    rows = [
        [TITLES[task] if depth == grid.depths[0] else "", depth, *_scores(grid, depth)]
        for task, grid in results.grids.items()
        for depth in grid.depths
    ]
    yield Table(["task", "depth", *(f"width {width}" for width in widths)], rows)
    yield (
        f"\nEach * is a run that may not have converged: its last third of epochs added over "
        f"{100 * LATE_GAIN:g} points in validation, or it does not beat the baseline."
    )
    yield "\nPoints gained from the least to the greatest depth and width, ± a 95% interval\n"
    yield _effects(results, per_parameter=False)
    if results.per_parameter:
        yield f"\nThe same for each {PER_PARAMETERS:,} weights added\n"
        yield _effects(results, per_parameter=True)


def _full_runs(results: Results) -> Table:
    rows = [
        [
            TITLES[task],
            f"{full.run.result['metric']} {points(full.score)}",
            f"{full.run.result['baseline']['name']} {100 * full.run.baseline:.1f}",
            points(full.gain, "+"),
        ]
        for task, full in results.full.items()
    ]
    return Table(["task", "model", "baseline", "gain"], rows)


def _other_metrics(results: Results) -> Iterator[str]:
    for task, full in results.full.items():
        result = full.run.result
        named = {"model": result["model"]["metrics"], "baseline": result["baseline"]["metrics"]}
        if len(named["model"]) > 1:
            yield f"\n{TITLES[task]}"
            for name, metrics in (named | result.get("further", {})).items():
                yield f"  {name}: " + ", ".join(f"{k} {100 * v:.1f}" for k, v in metrics.items())


def _scores(grid: Grid, depth: int) -> Iterator[str]:
    for width in grid.widths:
        runs = grid.by_size[depth, width]
        stars = "*" * sum(run.state != CONVERGED for run in runs)
        yield f"{100 * sum(run.score for run in runs) / len(runs):.1f}{stars}"


def _effects(results: Results, *, per_parameter: bool) -> Table:
    rows = []
    for task, grid in results.grids.items():
        found = grid.effects(per_parameter=per_parameter)
        estimates = (points(one, "+", 2) for one in (found.depth, found.width, found.difference))
        reach = " to ".join(f"{100 * end:+z.2f}" for end in found.reach)
        rows.append([TITLES[task], grid.seeds, *estimates, reach if grid.seeds > 1 else "-"])
    return Table(["task", "seeds", "depth", "width", "width − depth", "allowing for *"], rows)


STUDY = Study(plan, summarise, _describe, figures, ("quick", "paper", "converged"))
