"""Running the cells that a folder still lacks."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rnnscope.errors import UserError
from rnnscope.progress import Progress, silent

from .cells import Cell, Plan
from .folder import Stored, StudyFolder


@dataclass(frozen=True)
class Outcome:
    """How many cells this run finished, the error of each that failed, and all results so far."""

    finished: int
    failures: Mapping[str, str]
    stored: Stored


def chosen(plan: Plan, only: Sequence[str] = ()) -> list[Cell]:
    """Return the cells that ``only`` picks.

    Tags of one kind are alternatives, and tags of different kinds must all hold. A tag's kind is
    its position in ``Cell.tags``.
    """
    kinds = [set(tags) for tags in zip(*(cell.tags for cell in plan.cells), strict=True)]
    known = [tag for kind in kinds for tag in sorted(kind)]
    for tag in only:
        if tag not in known:
            raise UserError(f"--only takes one of {', '.join(known)}; got {tag}")
    wanted = [kind.intersection(only) for kind in kinds]
    return [
        cell
        for cell in plan.cells
        if all(tag in tags for tag, tags in zip(cell.tags, wanted, strict=True) if tags)
    ]


def run(
    plan: Plan, folder: StudyFolder, *, only: Sequence[str] = (), progress: Progress = silent
) -> Outcome:
    """Run and store each missing cell in turn.

    A cell that fails does not end the rest, unless it raises :class:`UserError`: that is a
    mistake in the options, which every other cell would meet too. The plan replaces the folder's
    last one only once a cell has worked, so such a mistake leaves earlier results in force.
    """
    cells = chosen(plan, only)
    folder.prepare()
    finished, failures = 0, {}
    for done, cell in enumerate(cells):
        if folder.has(cell):
            continue
        progress(f"{plan.study}: {cell.name}", done, len(cells))
        start = time.process_time()
        try:
            result = cell.work(cell.settings)
        except UserError:
            raise
        except Exception as error:
            failures[cell.name] = f"{type(error).__name__}: {error}"
        else:
            folder.save(cell, result, time.process_time() - start)
            if not finished:
                folder.save_plan(plan)
            finished += 1
    folder.save_plan(plan)
    return Outcome(finished, failures, folder.results(plan))
