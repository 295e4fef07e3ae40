"""Running the jobs that a folder still lacks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from rnnscope.errors import UserError
from rnnscope_core.results import Progress, silent

from .folder import Record, Stored, StudyFolder
from .jobs import Job, Plan, Pool, in_this_process


@dataclass(frozen=True)
class Outcome:
    """How many jobs this run finished, the error of each that failed, and all results so far."""

    finished: int
    failures: Mapping[str, str]
    stored: Stored


def tags(plan: Plan) -> list[list[str]]:
    """Return the plan's tags by kind. A tag's kind is its position in ``Job.tags``."""
    kinds = zip(*(job.tags for job in plan.jobs), strict=True)
    return [list(dict.fromkeys(kind)) for kind in kinds]


def chosen(plan: Plan, only: Sequence[str] = ()) -> list[Job]:
    """Return the jobs that ``only`` picks.

    Tags of one kind are alternatives, and tags of different kinds must all hold.
    """
    kinds = tags(plan)
    known = [tag for kind in kinds for tag in kind]
    for tag in only:
        if tag not in known:
            raise UserError(f"--only takes one of {', '.join(known)}; got {tag}")
    wanted = [set(kind).intersection(only) for kind in kinds]
    jobs = [
        job
        for job in plan.jobs
        if all(tag in kind for tag, kind in zip(job.tags, wanted, strict=True) if kind)
    ]
    if only and not jobs:
        raise UserError(f"--only: no job is {' and '.join(only)} at once")
    return jobs


def _load_data(jobs: Sequence[Job], progress: Progress) -> Iterable[str]:
    """Load these jobs' data, and return what the user should know of it."""
    problems = [problem for job in jobs if (problem := job.data.problem(progress))]
    if problems and len(problems) == len(jobs):
        raise problems[0]
    notes = [f"some jobs cannot run: {problem}" for problem in problems]
    for data in dict.fromkeys(job.data for job in jobs if not job.data.problem()):
        notes += getattr(data.value, "notes", ())
    return dict.fromkeys(notes)


def run(
    plan: Plan,
    folder: StudyFolder,
    *,
    only: Sequence[str] = (),
    pool: Pool = in_this_process,
    progress: Progress = silent,
    note: Callable[[str], None] = lambda remark: None,
) -> Outcome:
    """Run and store each missing job. ``note`` is first given any remarks on the data.

    A job that fails or lacks its data does not end the rest, unless it raises :class:`UserError`:
    that is a mistake in the options, which every other job would meet too. The plan replaces the
    folder's last one only once a job has worked, so a mistake leaves earlier results in force.
    """
    jobs = chosen(plan, only)
    for remark in _load_data(jobs, progress):
        note(f"note: {remark}")
    folder.prepare()
    stored = folder.finished(plan, progress)
    missing = [job for job in jobs if job.name not in stored]
    failures = {job.name: str(problem) for job in missing if (problem := job.data.problem())}
    waiting = [job for job in missing if job.name not in failures]
    for extra in dict.fromkeys(extra for job in waiting for extra in job.extras):
        if problem := extra.problem(progress):
            raise problem

    finished = 0

    def status(doing: str) -> None:
        done = len(jobs) - len(missing) + finished + len(failures)
        progress(f"{plan.study}: {doing}", done, len(jobs))

    try:
        with closing(pool(waiting, status)) as attempts:
            for job, attempt in attempts:
                if attempt.mistake:
                    raise UserError(attempt.error)
                if attempt.result is None:
                    failures[job.name] = attempt.error
                    continue
                folder.save(job, attempt)
                if not finished:
                    folder.save_plan(plan)
                finished += 1
    except BaseException:
        if finished:
            folder.export()
        raise
    if failures and not (finished or stored):
        unrun = tuple(Record(job.settings) for job in plan.jobs)
        return Outcome(0, failures, Stored(plan.options, unrun))
    folder.save_plan(plan)
    folder.export()
    return Outcome(finished, failures, folder.load() or Stored(plan.options, ()))
