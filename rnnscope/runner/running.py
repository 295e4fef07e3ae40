"""Running the cells that a folder still lacks."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from rnnscope.errors import UserError
from rnnscope.progress import Progress, silent

from .jobs import Job, Plan
from .folder import Record, Stored, StudyFolder
from .pools.attempt import Pool, in_this_process


@dataclass(frozen=True)
class Outcome:
    """How many cells this run finished, the error of each that failed, and all results so far."""

    finished: int
    failures: Mapping[str, str]
    stored: Stored


def tags(plan: Plan) -> list[list[str]]:
    """Return the plan's tags by kind. A tag's kind is its position in ``Job.tags``."""
    kinds = zip(*(cell.tags for cell in plan.cells), strict=True)
    return [list(dict.fromkeys(kind)) for kind in kinds]


def chosen(plan: Plan, only: Sequence[str] = ()) -> list[Job]:
    """Return the cells that ``only`` picks.

    Tags of one kind are alternatives, and tags of different kinds must all hold.
    """
    kinds = tags(plan)
    known = [tag for kind in kinds for tag in kind]
    for tag in only:
        if tag not in known:
            raise UserError(f"--only takes one of {', '.join(known)}; got {tag}")
    wanted = [set(kind).intersection(only) for kind in kinds]
    cells = [
        cell
        for cell in plan.cells
        if all(tag in kind for tag, kind in zip(cell.tags, wanted, strict=True) if kind)
    ]
    if only and not cells:
        raise UserError(f"--only: no cell is {' and '.join(only)} at once")
    return cells


def load_data(plan: Plan, only: Sequence[str] = (), progress: Progress = silent) -> list[str]:
    """Load the plan's data, and return what the user should know of the chosen cells' part."""
    cells = chosen(plan, only)
    for cell in plan.cells:
        cell.data.problem(progress)
    problems = [problem for cell in cells if (problem := cell.data.problem())]
    if problems and len(problems) == len(cells):
        raise problems[0]
    notes = [*plan.notes, *(f"some cells cannot run: {problem}" for problem in problems)]
    for data in dict.fromkeys(cell.data for cell in cells if not cell.data.problem()):
        notes += getattr(data.value, "notes", ())
    return list(dict.fromkeys(notes))


def run(
    plan: Plan,
    folder: StudyFolder,
    *,
    only: Sequence[str] = (),
    pool: Pool = in_this_process,
    progress: Progress = silent,
) -> Outcome:
    """Run and store each missing cell.

    A cell that fails or lacks its data does not end the rest, unless it raises :class:`UserError`:
    that is a mistake in the options, which every other cell would meet too. The plan replaces the
    folder's last one only once a cell has worked, so a mistake leaves earlier results in force.
    """
    load_data(plan, only, progress)
    cells = chosen(plan, only)
    folder.prepare()
    stored = folder.finished(plan)
    missing = [cell for cell in cells if cell.name not in stored]
    failures = {cell.name: str(problem) for cell in missing if (problem := cell.data.problem())}
    waiting = [cell for cell in missing if cell.name not in failures]
    for extra in dict.fromkeys(extra for cell in waiting for extra in cell.extras):
        if problem := extra.problem(progress):
            raise problem

    finished = 0

    def status(doing: str) -> None:
        done = len(cells) - len(missing) + finished + len(failures)
        progress(f"{plan.study}: {doing}", done, len(cells))

    try:
        with closing(pool(waiting, status)) as attempts:
            for cell, attempt in attempts:
                if attempt.mistake:
                    raise UserError(attempt.error)
                if attempt.result is None:
                    failures[cell.name] = attempt.error
                    continue
                folder.save(cell, attempt.result, attempt.seconds, attempt.versions)
                if not finished:
                    folder.save_plan(plan)
                finished += 1
    except BaseException:
        if finished:
            folder.export()
        raise
    if failures and not (finished or stored):
        unrun = tuple(Record(cell.settings) for cell in plan.cells)
        return Outcome(0, failures, Stored(plan.options, unrun))
    folder.save_plan(plan)
    folder.export()
    return Outcome(finished, failures, folder.load() or Stored(plan.options, ()))
