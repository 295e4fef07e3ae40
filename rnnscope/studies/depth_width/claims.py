"""§6.1's claims, judged from the study ``depth-width``."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..claim import Claim, Finding, Verdict
from ..lie.rules import every, within
from ..stored import from_study

if TYPE_CHECKING:
    from rnnscope.studies.depth_width.summary import Results


def short_range_width(results: "Results") -> Finding | None:
    """Judge whether width adds more than depth in each short-range task."""
    from rnnscope.studies.depth_width.summary import SHORT_RANGE

    return _judge(results, SHORT_RANGE, "width")


def long_range_depth(results: "Results") -> Finding | None:
    """Judge whether depth adds more than width in each long-range task."""
    from rnnscope.studies.depth_width.summary import LONG_RANGE

    return _judge(results, LONG_RANGE, "depth")


def _judge(results: "Results", tasks: Sequence[str], favoured: str) -> Finding | None:
    """The paper compares across its grid, so that reading gives the verdict."""
    grids = [grid for task, grid in results.grids.items() if task in tasks and grid.seeds > 1]
    if not grids:
        return None
    whole = _reading(results, tasks, favoured, per_parameter=False)
    readings, aside = {"across_the_grid": whole}, ""
    if results.per_parameter:
        each = readings["per_parameter"] = _reading(results, tasks, favoured, per_parameter=True)
        aside = f"Per parameter added it is {each.verdict.value.replace('_', ' ')}. "
    depths, widths = grids[0].depths, grids[0].widths
    if (scale := results.options["scale"]) == "quick":
        scale += " (little training data, which may leave width nothing to gain)"
    evidence = (
        f"From depth {depths[0]} to {depths[-1]} and width {widths[0]} to {widths[-1]}: "
        f"{whole.evidence} {aside}"
        f"Scale {scale}, {min(grid.seeds for grid in grids)} seeds; "
        f"{sum(grid.flagged for grid in grids)} of {sum(len(grid.runs) for grid in grids)} runs "
        "had not converged."
    )
    return Finding(whole.verdict, evidence, readings, whole.figures)


def _reading(
    results: "Results", tasks: Sequence[str], favoured: str, per_parameter: bool
) -> Finding:
    """Confirmed if the favoured effect is the greater in every task; not reproduced if the other
    is in any. A task counts only if its runs that have not converged could not turn it.
    """
    from rnnscope.studies.depth_width.effects import PER_PARAMETERS
    from rnnscope.studies.depth_width.summary import TITLES
    from rnnscope.studies.intervals import points

    claimed = (0, math.inf) if favoured == "width" else (-math.inf, 0)
    verdicts, parts, figures = [], [], {}
    for task in tasks:
        grid = results.grids.get(task)
        if grid is None or grid.seeds < 2:
            verdicts.append(Verdict.INCONCLUSIVE)
            parts.append(f"{TITLES.get(task, task)} lacks two whole seeds")
            continue
        effects = grid.effects(per_parameter=per_parameter)
        verdicts.append(within(effects.reach, *claimed))
        low, high = effects.difference.interval
        outcome = f"{'width' if low > 0 else 'depth'} ahead" if low > 0 or high < 0 else "undecided"
        if outcome != "undecided" and verdicts[-1] is Verdict.INCONCLUSIVE:
            outcome += ", but undertraining could explain it"
        if verdicts[-1] is Verdict.CONFIRMED and getattr(effects, favoured).interval[0] <= 0:
            verdicts[-1] = Verdict.INCONCLUSIVE
            outcome += ", but not shown to help"
        parts.append(
            f"{TITLES[task]} depth {points(effects.depth, '+', 2)}, "
            f"width {points(effects.width, '+', 2)} ({outcome})"
        )
        figures[task] = effects.to_dict()
    unit = f" for each {PER_PARAMETERS:,} weights" if per_parameter else ""
    evidence = f"{'; '.join(parts)}, in points{unit} ± a 95% interval."
    return Finding(every(verdicts), evidence, figures=figures)


CLAIMS = (
    Claim(
        "short-range-width",
        "§6.1: width helps more than depth in tagging, named entities and parsing",
        from_study("depth-width", short_range_width),
    ),
    Claim(
        "long-range-depth",
        "§6.1: depth helps more than width in word senses, sentiment and coreference",
        from_study("depth-width", long_range_depth),
    ),
)
