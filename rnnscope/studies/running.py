"""What ``rnnscope study`` does: run a study, estimate its time, or summarise it again."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.files import as_stored, require_writable, write_atomically
from rnnscope.outputs import Folder
from rnnscope.report.figures import save_figure
from rnnscope.report.tables import csv_text
from rnnscope.runner.folder import VERSION, Stored, StudyFolder
from rnnscope.runner.jobs import Plan, Pool, in_this_process
from rnnscope.runner.pools import in_processes, on_cluster
from rnnscope.runner.running import Outcome, chosen, run, tags
from rnnscope_core.results import Progress, Table, strict_json

from . import registry
from .registry import Study, Summary

_FILES = ("plan.json", "summary.json", "results.csv", "*.png")


@dataclass(frozen=True)
class Report:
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
    found = (
        ["cpu"] if devices == "cpu" else list(map(str, models.list_devices(devices)))[:processes]
    )
    if found != ["cpu"]:
        note(f"note: networks train on {', '.join(found)}; on CUDA most use mixed precision")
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


def _places(stored: Stored) -> list[dict[str, Any]]:
    """Count the finished jobs by device and precision."""
    counts = Counter((r.device, r.precision) for r in stored.records if r.result is not None)
    return [{"device": d, "precision": p, "jobs": count} for (d, p), count in counts.items()]


def _report(folder: StudyFolder, outcome: Outcome, outputs: Folder) -> Report:
    failed = defaultdict(list)
    for job, error in outcome.failures.items():
        failed[error].append(job)
    errors = [
        f"{first}{f' and {len(others)} more' if others else ''} failed: {error}"
        for error, (first, *others) in failed.items()
    ]
    jobs = len(outcome.stored.records)
    left = jobs - outcome.stored.finished
    counts = {"jobs": jobs, "ran": outcome.finished, "missing": left}
    places = _places(outcome.stored)
    head = {"study": folder.study, **counts, "failed": outcome.failures, "devices": places}
    ran = f"Ran {outcome.finished} of the {jobs} jobs; {left} are still missing."
    if any(place["device"] not in ("cpu", None) for place in places):
        where = (
            f"{place['jobs']} on {place['device'] or 'an unrecorded device'}"
            + (f" in {place['precision']}" if place["precision"] else "")
            for place in places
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
    figures = []
    for name, figure in study.figures(summary):
        figures.append(folder / f"{name}.png")
        save_figure(figure, figures[-1])
    listed = {"figure_files": [path.name for path in figures]}
    write_atomically(
        document, strict_json({"version": VERSION, **summary.to_dict(), **listed}) + "\n"
    )
    return [document, table, *figures]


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
