"""What ``rnnscope study`` does: run a study, estimate its time, or summarise it again."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.files import as_stored, require_writable
from rnnscope.outputs import Folder, command_line
from rnnscope.report.page import Block, CommandResult, Picture
from rnnscope.report.tables import csv_text
from rnnscope.runner.folder import VERSION, Record, Stored, StudyFolder, read_export
from rnnscope.runner.jobs import Job, Plan, Pool, in_this_process
from rnnscope.runner.pools import in_processes, on_cluster
from rnnscope_core.results import Progress, Result, plain, silent, strict_json

from . import registry
from .intervals import group_by

_FILES = ("plan.json", "summary.json", "results.csv", "*.png")
_EVIDENCE = "For the evidence, run rnnscope verify --studies DIR --verbose."


@dataclass(frozen=True)
class Outcome(CommandResult):
    """How many jobs this run finished, the error of each that failed, and all results so far."""

    study: str
    ran: int
    failed: Mapping[str, str]
    stored: Stored
    notes = ()

    @cached_property
    def summary(self) -> registry.Summary | None:
        """What the study makes of its results, if there are any."""
        return registry.summary_of(self.study, self.stored)

    @property
    def places(self) -> Counter[tuple[str | None, str | None]]:
        """How many of the stored jobs ran on each device, in each precision."""
        finished = (one for one in self.stored.records if one.result is not None)
        return Counter((one.device, one.precision) for one in finished)

    @property
    def errors(self) -> list[str]:
        """A line for each way in which jobs failed."""
        return [
            f"{first}{f' and {len(others)} more' if others else ''} failed: {error}"
            for error, (first, *others) in group_by(self.failed, self.failed.get).items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the counts of the jobs, and beside them the summary's own fields."""
        jobs = len(self.stored.records)
        counts = {"jobs": jobs, "ran": self.ran, "missing": jobs - self.stored.finished}
        devices = [{"device": d, "precision": p, "jobs": n} for (d, p), n in self.places.items()]
        head = {"study": self.study, **counts, "failed": self.failed, "devices": devices}
        return head | (plain(self.summary) or {})

    @cached_property
    def _verdicts(self) -> list[str]:
        """Word each claim that the results settle, with the ledger's verdict and marks."""
        worded = []
        for claim in registry.find(self.study).claims:
            with registry.reading(self.study):
                finding = claim.judge(self.summary)
            if finding:
                verdict = ", ".join([finding.verdict, *claim.warnings(finding)])
                worded.append(f"{claim.id} ({verdict}): {finding.summary}")
        setting = command_line("Judged on the run with", self.stored.options)
        return worded and [*worded, f"{setting}. {_EVIDENCE}"]

    def _page(self) -> Iterator[Block]:
        done, jobs = self.stored.finished, len(self.stored.records)
        if self.summary:
            if done < jobs:
                yield f"Only {done} of the {jobs} jobs have run, so what follows may change."
            yield from self._verdicts
            yield from self.summary._blocks()
            yield self._figures
        yield f"Ran {self.ran} of the {jobs} jobs; {jobs - done} are still missing."
        if any(device not in ("cpu", None) for device, _ in self.places):
            where = (
                f"{n} on {device or 'an unrecorded device'}" + f" in {precision}" * bool(precision)
                for (device, precision), n in self.places.items()
            )
            yield f"Of the stored jobs, {', '.join(where)}."

    def _figures(self) -> list[Picture]:
        drawn = registry.find(self.study).figures(self.summary)
        return [Picture(figure, "", name) for name, figure in drawn]

    def _documents(self, blocks: list[Block]) -> dict[str, str]:
        rows = as_stored(self.summary.results if self.summary else [])
        figures = [f"{one.name}.png" for one in blocks if isinstance(one, Picture)]
        summary = {"version": VERSION, **plain(self.summary), "figure_files": figures}
        return {
            "summary.json": strict_json(summary) + "\n",
            "results.csv": csv_text([{key: _field(row[key]) for key in row} for row in rows]),
        }


def _field(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return json.dumps(value) if isinstance(value, list | dict) else value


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
        return Outcome(plan.study, 0, failures, Stored(plan.options, unrun))
    folder.save_plan(plan)
    folder.export()
    return Outcome(plan.study, finished, failures, folder.load() or Stored(plan.options, ()))


@dataclass(frozen=True)
class DryRun(Result):
    """How many of the chosen jobs are missing, and how long they should take."""

    study: str
    jobs: int
    missing: int
    estimated_seconds: int
    options: Mapping[str, Any]
    tags: list[list[str]]
    _cores: int

    def _blocks(self) -> Iterator[str]:
        seconds = self.estimated_seconds
        time = f"{-(-seconds // 60)} min" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
        time += " on one core" if self._cores == 1 else f" on {self._cores} cores"
        yield (
            f"{self.study} at scale {self.options['scale']}: {self.jobs} jobs, "
            f"{self.missing} still to run" + (f", about {time}." if self.missing else ".")
        )
        if self.tags:
            yield f"--only takes: {'; '.join(map(', '.join, self.tags))}."


def _estimate(plan: Plan, folder: StudyFolder | None, only: Sequence[str], cores: int) -> DryRun:
    jobs = chosen(plan, only)
    # Only the data's checksum can tell whether stored results count, so only they call for it.
    finished = folder.finished(plan) if folder and folder.is_started else set()
    missing = [job.seconds for job in jobs if job.name not in finished]
    seconds = round(max([sum(missing) / cores, *missing]))
    return DryRun(plan.study, len(jobs), len(missing), seconds, plan.options, tags(plan), cores)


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
) -> Outcome | DryRun:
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
    export, ours = folder.path / f"{name}.json", (folder.path / "cells").is_dir()
    ours = ours or (export.is_file() and bool(overwrite or read_export(export, name)))
    outputs = Folder(folder.path, options.values(), overwrite, _FILES, "study", known=ours)
    if summary:
        if only or seed or scale != "quick" or options:
            note("note: --summary follows the latest run's options, not those given here")
        if (stored := folder.load()) is None:
            raise UserError(f"{out} holds no results of {name}; run it without --summary first")
        if resume and stored.options != read_export(resume, name)[0]:
            raise UserError(f"{folder.path} holds another run than {resume}; give another --out")
        folder.export()
        outcome = Outcome(name, 0, {}, stored)
    else:
        plan = registry.make_plan(name, scale, seed=seed, **options)
        require_writable(folder.path / "cells")
        with _pool(processes, scheduler, device, note) as pool:
            try:
                outcome = run(plan, folder, only=only, pool=pool, progress=progress, note=note)
            except KeyboardInterrupt:
                note(f"The finished jobs are in {folder.path}; the same command resumes.")
                raise
    if outcome.summary:  # A run in which nothing worked leaves an earlier run's files alone.
        # A folder from another machine has no records, but its stale figures must go too.
        with suppress(OSError, ValueError, LookupError, TypeError):
            listed = json.loads((folder.path / "summary.json").read_bytes())["figure_files"]
            outputs.record(one for one in folder.path.glob("*.png") if one.name in listed)
        with outputs.writing() as draft, registry.reading(name):
            outcome.save(draft, "")
        note(f"Wrote the summary, its table and figures, and {name}.json in {folder.path}.")
    return outcome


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
