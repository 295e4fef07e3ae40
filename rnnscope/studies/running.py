"""What ``rnnscope study`` does: run a study, estimate its time, or summarise it again."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.files import as_stored, require_writable, write_atomically
from rnnscope.outputs import Folder
from rnnscope.report.figures import save_figure
from rnnscope.report.tables import csv_text
from rnnscope.runner.folder import VERSION, Record, Stored, StudyFolder
from rnnscope.runner.jobs import Job, Plan, Pool, in_this_process
from rnnscope.runner.pools import in_processes, on_cluster
from rnnscope_core.results import Progress, Table, silent, strict_json

from . import registry
from .intervals import group_by
from .registry import Study, Summary

_FILES = ("plan.json", "summary.json", "results.csv", "*.png")


class Outcome(NamedTuple):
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


class Report(NamedTuple):
    """What happened, as JSON and in words, with a line for each way in which jobs failed."""

    document: Mapping[str, Any]
    blocks: Sequence[str | Table]
    errors: Sequence[str] = ()


def run_study(
    name: str,
    out: Path | None,
    options: Mapping[str, Any],
    *,
    scale: str,
    seed: int,
    only: Sequence[str] = (),
    processes: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    resume: Path | None = None,
    dry_run: bool = False,
    summary: bool = False,
    overwrite: bool = False,
    progress: Progress,
    note: Callable[[str], None],
) -> Report:
    """Do what the command's options ask. ``options`` are the study's own, as far as given."""
    registry.find(name)
    if processes is not None and scheduler is not None:
        raise UserError("give --jobs or --scheduler, not both")
    if dry_run and summary:
        raise UserError("give --dry-run or --summary, not both")
    if out is None and (resume or not dry_run):
        raise UserError("--out DIR is needed, to keep the results in")
    folder = None if out is None else StudyFolder(out, name, resume)

    if folder is None or dry_run:
        plan = registry.make_plan(name, scale, seed=seed, **options)
        return _estimate(plan, folder, only, processes or 1)
    # A folder that holds our jobs or their export is ours, on whatever machine it was made.
    ours = (folder.path / "cells").is_dir() or (folder.path / f"{name}.json").is_file()
    outputs = Folder(folder.path, options.values(), overwrite, _FILES, "study", known=ours)
    if summary:
        if only or seed or scale != "quick" or options:
            note("note: --summary follows the latest run's options, not those given here")
        if (stored := folder.load()) is None:
            raise UserError(f"{out} holds no results of {name}; run it without --summary first")
        folder.export()
        return _report(folder, Outcome(0, {}, stored), outputs)

    plan = registry.make_plan(name, scale, seed=seed, **options)
    require_writable(folder.path / "cells")
    with _pool(processes, scheduler, device, note) as pool:
        try:
            outcome = run(plan, folder, only=only, pool=pool, progress=progress, note=note)
        except KeyboardInterrupt:
            note(f"The finished jobs are in {folder.path}; the same command resumes.")
            raise
    return _report(folder, outcome, outputs)


def _pool(
    processes: int | None, scheduler: str | None, devices: str, note: Callable[[str], None]
) -> AbstractContextManager[Pool]:
    """Without ``processes``, each device gets one job at a time."""
    if scheduler is not None:
        return on_cluster(scheduler, devices)
    found = ["cpu"] if devices == "cpu" else [*map(str, models.list_devices(devices))][:processes]
    if found != ["cpu"]:
        note(f"note: networks train on {', '.join(found)}")
    if processes is None and len(found) == 1:
        return nullcontext(partial(in_this_process, devices=devices))
    return nullcontext(partial(in_processes, processes or len(found), devices=devices))


def _estimate(plan: Plan, folder: StudyFolder | None, only: Sequence[str], cores: int) -> Report:
    jobs, kinds = chosen(plan, only), tags(plan)
    # Only the data's checksum can tell whether stored results count, so only they call for it.
    finished = folder.finished(plan) if folder and folder.is_started else set()
    missing = [job.seconds for job in jobs if job.name not in finished]
    seconds = round(max([sum(missing) / cores, *missing]))
    time = f"{-(-seconds // 60)} min" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
    time += " on one core" if cores == 1 else f" on {cores} cores"
    lines = [
        f"{plan.study} at scale {plan.options['scale']}: {len(jobs)} jobs, "
        f"{len(missing)} still to run" + (f", about {time}." if missing else ".")
    ]
    if kinds:
        lines.append(f"--only takes: {'; '.join(map(', '.join, kinds))}.")
    counts = {"jobs": len(jobs), "missing": len(missing), "estimated_seconds": seconds}
    return Report({"study": plan.study, **counts, "options": plan.options, "tags": kinds}, lines)


def _report(folder: StudyFolder, outcome: Outcome, outputs: Folder) -> Report:
    errors = [
        f"{first}{f' and {len(others)} more' if others else ''} failed: {error}"
        for error, (first, *others) in group_by(outcome.failures, outcome.failures.get).items()
    ]
    jobs = len(outcome.stored.records)
    left = jobs - outcome.stored.finished
    counts = {"jobs": jobs, "ran": outcome.finished, "missing": left}
    used = Counter((r.device, r.precision) for r in outcome.stored.records if r.result is not None)
    places = [{"device": d, "precision": p, "jobs": count} for (d, p), count in used.items()]
    head = {"study": folder.study, **counts, "failed": outcome.failures, "devices": places}
    ran = f"Ran {outcome.finished} of the {jobs} jobs; {left} are still missing."
    if any(device not in ("cpu", None) for device, _ in used):
        where = (
            f"{count} on {device or 'an unrecorded device'}" + f" in {precision}" * bool(precision)
            for (device, precision), count in used.items()
        )
        ran += f" Of the stored jobs, {', '.join(where)}."
    # A run in which nothing worked leaves an earlier run's files alone.
    if (summary := registry.summary_of(folder.study, outcome.stored)) is None:
        return Report(head, [ran], errors)
    study = registry.find(folder.study)
    outputs.record(written := write_outputs(study, summary, folder.path))
    names = ", ".join(path.name for path in written)
    wrote = f"Wrote {names} and the export {folder.study}.json in {folder.path}."
    spaced = [part for block in study.describe(summary) for part in (block, "")]
    return Report({**head, **summary.to_dict(), **head}, [*spaced, ran, wrote], errors)


def write_outputs(study: Study, summary: Summary, folder: Path) -> list[Path]:
    """Replace the folder's summary, table and figures, and return their paths.

    In the CSV, a text that a spreadsheet would run as a formula starts with an apostrophe.
    """
    document, table = folder / "summary.json", folder / "results.csv"
    for path in (*_figures_listed(document), document, table):  # They may be another plan's.
        path.unlink(missing_ok=True)
    rows = [{key: _field(row[key]) for key in row} for row in as_stored(list(summary.rows()))]
    write_atomically(table, csv_text(rows))
    figures = {f"{name}.png": figure for name, figure in study.figures(summary)}
    for name, figure in figures.items():
        save_figure(figure, folder / name)
    content = {"version": VERSION, **summary.to_dict(), "figure_files": list(figures)}
    write_atomically(document, strict_json(content) + "\n")
    return [document, table, *(folder / name for name in figures)]


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return json.dumps(value) if isinstance(value, list | dict) else value


def _figures_listed(document: Path) -> list[Path]:
    try:
        names = json.loads(document.read_bytes())["figure_files"]
        return [document.with_name(name) for name in names if name.endswith(".png")]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return []
