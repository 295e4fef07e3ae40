"""§6.1's claims: width helps most in short-range tasks, and depth in long-range ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rnnscope.claims import Finding, Topic, Verdict
from rnnscope.claims.rules import every, within

from ..intervals import points, shortfall
from ..registry import study_claim
from .effects import PER_PARAMETERS
from .plan import NAME
from .summary import LONG_RANGE, MADE_UP, SHORT_RANGE, TITLES, Results

CLAIMS = Topic(study_claim, study=NAME, paper="seprank")

_SUMMARIES = {
    Verdict.CONFIRMED: "{favoured} clearly helps more than {other}",
    Verdict.NOT_REPRODUCED: "{other} clearly helps more than {favoured}",
    Verdict.INCONCLUSIVE: "our runs cannot tell whether {favoured} helps more than {other}",
}


def _judge(tasks: Sequence[str], favoured: str, results: Results) -> Finding | None:
    """The paper compares across its grid, so that reading gives the verdict."""
    grids = [grid for task, grid in results.grids.items() if task in tasks and grid.seeds > 1]
    if not grids:
        return None
    whole = _reading(results, tasks, favoured, per_parameter=False)
    readings, aside = {"across_the_grid": whole}, ""
    if results.per_parameter:
        each = readings["per_parameter"] = _reading(results, tasks, favoured, per_parameter=True)
        aside = f"Counted per weight added, the claim is {each.verdict.replace('_', ' ')}. "
    depths, widths = grids[0].depths, grids[0].widths
    if (scale := f"{results.options['scale']} scale") == "quick scale":
        scale += ", whose little training data may leave width nothing to gain"
    details = (
        f"Depth goes from {depths[0]} to {depths[-1]}, and width from {widths[0]} to {widths[-1]}. "
        f"{whole.details} {aside}"
        f"Of the {sum(len(grid.runs) for grid in grids)} runs, "
        f"{sum(grid.flagged for grid in grids)} may not have converged. "
        f"They use {min(grid.seeds for grid in grids)} seeds at the {scale}."
    )
    return replace(whole, details=details, readings=readings)


def _reading(results: Results, tasks: Sequence[str], favoured: str, per_parameter: bool) -> Finding:
    """Confirmed if the favoured effect is the greater in every task; not reproduced if the other
    is in any. A task counts only if its runs that have not converged could not turn it.
    """
    other, claimed = ("depth", (0, math.inf)) if favoured == "width" else ("width", (-math.inf, 0))
    reach = "short" if favoured == "width" else "long"
    unit = f" for each {PER_PARAMETERS:,} weights added" if per_parameter else ""
    verdicts, figures = [], {}
    details = [f"Gains are in points{unit}, ± a 95% interval."]
    for task in tasks:
        grid = results.grids.get(task)
        if grid is None or grid.seeds < 2:
            verdicts.append(Verdict.INCONCLUSIVE)
            details.append(f"{TITLES[task]}: fewer than two seeds have run in full.")
            continue
        effects = grid.effects(per_parameter=per_parameter)
        verdicts.append(within(effects.reach, *claimed))
        low, high = effects.difference.interval
        leader = "width" if low > 0 else "depth" if high < 0 else "neither"
        outcome = f"{leader} is clearly ahead"
        if leader == "neither":
            outcome += f", which {shortfall(effects.difference)} the seeds and test data may change"
        if leader != "neither" and verdicts[-1] is Verdict.INCONCLUSIVE:
            outcome = f"{leader} is ahead, but undertraining could explain it"
        if verdicts[-1] is Verdict.CONFIRMED and getattr(effects, favoured).interval[0] <= 0:
            verdicts[-1] = Verdict.INCONCLUSIVE
            outcome = f"{leader} is ahead, but not shown to help"
        details.append(
            f"{TITLES[task]}: depth gains {points(effects.depth, '+', 2)} and width "
            f"{points(effects.width, '+', 2)}; {outcome}."
        )
        figures[task] = effects.to_dict()
    verdict = every(verdicts)
    summary = _SUMMARIES[verdict].format(favoured=favoured, other=other)
    tally = f"{verdicts.count(verdict)} of the {len(tasks)} {reach}-range tasks"
    return Finding(verdict, f"In {tally}, {summary}.", " ".join(details), figures=figures)


def _made_up(results: Results) -> Iterator[str]:
    """The paper's claim is about its own tasks, so these do not move the verdict."""
    for task in MADE_UP:
        if grid := results.grids.get(task):
            found, least = grid.effects(), min(run.score for run in grid.runs)
            yield (
                f"In a made-up task of {task.replace('-', ' ')}, depth gains "
                f"{points(found.depth, '+', 2)} and width {points(found.width, '+', 2)}; "
                f"the worst run scores {least:.2%}, and {grid.flagged} may not have converged."
            )


@CLAIMS.declare(
    "short-range-width",
    "§6.1: width helps more than depth in tagging, named entities and parsing",
    formula="Δ_{width} score > Δ_{depth} score",
    figure=NAME,
    caption="Each task's score against depth and width.",
)
def short_range_width(results: Results) -> Finding | None:
    return _judge(SHORT_RANGE, "width", results)


@CLAIMS.declare(
    "long-range-depth",
    "§6.1: depth helps more than width in word senses, sentiment and coreference",
    formula="Δ_{depth} score > Δ_{width} score",
    figure=f"{NAME}-effects",
    caption="What depth and width add in each task.",
)
def long_range_depth(results: Results) -> Finding | None:
    if finding := _judge(LONG_RANGE, "depth", results):
        return replace(finding, details=" ".join([finding.details, *_made_up(results)]))
    return None
