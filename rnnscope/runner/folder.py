"""A study on disk: ``plan.json``, and one file a finished job under ``cells/``.

The plan lists the jobs of the latest run. Results from other settings or data stay in the folder
under other names and are never read with it. An exported study can stand in for both.

In file names and JSON keys, jobs are called cells. A job's file holds its result, settings, CPU
time, device and precision, its data's SHA-256, and the library versions that ran it. Linear
baselines have no precision, and older results have no device either. Versions, device and
precision are not hashed, so an upgrade or a move to a GPU reruns nothing.

Data is read only where a job must run, or where a stored result may match it. That holds for
``--dry-run`` and for the jobs that ``--only`` leaves out. ``--summary`` reads none.

An export is the whole study as one JSON file, with a line for each job. In it
``{"$bits": n, "base64": ...}`` stands for a string of n zeros and ones, packed as a big-endian
integer. In older ones, ``{"$shared": i}`` stands for entry i of the list ``shared``.
"""

import base64
import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import as_stored, read_bounded, write_atomically
from rnnscope.outputs import shown
from rnnscope_core.results import Progress, silent, strict_json

from .jobs import Attempt, Job, Plan, result_file

VERSION = 1

Row = dict[str, Any]
"""A job's settings and measurements, or figures that are derived from some jobs, by name."""

_KEPT = ("settings", "data_sha256", "versions", "seconds", "result")
_PLACE = ("device", "precision")  # Older results lack these.
SOURCES = ("data", "embeddings")  # The options that say where a plan's data come from.


@dataclass(frozen=True)
class Record:
    """A planned job's settings, with its result, time, device and precision if those are known."""

    settings: Mapping[str, Any]
    result: Mapping[str, Any] | None = None
    seconds: float = 0.0
    device: str | None = None
    precision: str | None = None


@dataclass(frozen=True)
class Stored:
    """The latest plan in a folder, and as much of it as has run."""

    options: Mapping[str, Any]
    records: tuple[Record, ...]

    @property
    def finished(self) -> int:
        """How many jobs have a result."""
        return sum(record.result is not None for record in self.records)

    @property
    def is_complete(self) -> bool:
        """Whether there are jobs, and all of them have a result."""
        return 0 < self.finished == len(self.records)

    @property
    def rows(self) -> list[Row]:
        """A row for each finished job: its settings, and then its result."""
        return [{**one.settings, **one.result} for one in self.records if one.result is not None]

    def where(self, **settings: object) -> "Stored":
        """Keep the jobs that have these settings."""
        kept = (one for one in self.records if settings.items() <= one.settings.items())
        return Stored(self.options, tuple(kept))


class StudyFolder:
    """The folder ``out/study``.

    It also takes results from an export: the file ``resume``, or else ``out/study.json``, or else
    its own if nothing more is left of it.
    """

    def __init__(self, out: str | os.PathLike[str], study: str, resume: Path | None = None) -> None:
        self.study = study
        self.path = Path(out) / study
        self._plan, self._export = self.path / "plan.json", self.path / f"{study}.json"
        exports = [Path(out) / self._export.name, *([] if self._plan.exists() else [self._export])]
        self._resume = resume or next(filter(Path.is_file, exports), None)

    @property
    def is_started(self) -> bool:
        """Whether there may be results here already."""
        return self._resume is not None or (self.path / "cells").is_dir()

    def prepare(self) -> None:
        """Fail now, and not after long work, if the folder cannot be made or is too new."""
        imported = self._imported
        _read(self._plan)
        (self.path / "cells").mkdir(parents=True, exist_ok=True)
        for file, document in imported.items():
            if "result" not in _read(self.path / "cells" / file):
                _write(self.path / "cells" / file, document)

    def save_plan(self, plan: Plan) -> None:
        """Make ``plan`` the one that :meth:`load` follows."""
        files = self._files(plan)
        jobs = [{"file": files[job.name], "settings": job.settings} for job in plan.jobs]
        _write(self._plan, {"study": plan.study, "options": plan.options, "cells": jobs})

    def save(self, job: Job, attempt: Attempt) -> None:
        """Store a result beside everything that it depends on."""
        identity = {"settings": job.settings, "data_sha256": job.data.checksum}
        document = vars(attempt) | identity | {"seconds": round(attempt.seconds, 2)}
        _write(self.path / "cells" / job.file, _kept(document))

    def finished(self, plan: Plan, progress: Progress = silent) -> set[str]:
        """Return the names of the plan's jobs whose results are stored and whole."""
        files = self._files(plan, progress)
        return {
            job.name
            for job in plan.jobs
            if "result" in self._job(files[job.name], as_stored(job.settings))
        }

    def load(self) -> Stored | None:
        """Return the latest plan's results, or None if the study was never started here."""
        if (latest := self._latest()) is None:
            return None
        options, jobs = latest
        records = (
            Record(j["settings"], j.get("result"), j.get("seconds", 0.0), *map(j.get, _PLACE))
            for j in jobs
        )
        return Stored(options, tuple(records))

    def export(self) -> None:
        """Write the latest plan and its results as one file."""
        if (latest := self._latest()) is None:
            raise UserError(f"{self.path} holds no study")
        options, jobs = latest
        shared = options | {"data": shown(options["data"])} if options.get("data") else options
        write_export(self._export, self.study, shared, jobs)

    @cached_property
    def _exported(self) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
        return read_export(self._resume, self.study) if self._resume else None

    @cached_property
    def _imported(self) -> dict[str, dict[str, Any]]:
        return {
            _file_of(job): _kept(job)
            for job in (self._exported[1] if self._exported else ())
            if "result" in job
        }

    def _latest(self) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
        if not self._plan.exists():
            return self._exported
        plan = _read(self._plan)
        try:
            return plan["options"], [self._job(j["file"], j["settings"]) for j in plan["cells"]]
        except (KeyError, TypeError):
            raise UserError(f"{self._plan} is damaged; run the study again to rewrite it") from None

    def _files(self, plan: Plan, progress: Progress = silent) -> dict[str, str]:
        """Name each job's file, loading further data only where a stored result may match it.

        A job whose data is absent keeps the result that it last had from the same sources.
        """
        cells = (path.name for path in self.path.glob("cells/*.json"))
        stored = {file.rpartition("-")[0] for file in (*cells, *self._imported)}
        for job in plan.jobs:
            if job.name in stored:
                job.data.problem(progress)
        present = (job for job in plan.jobs if job.data.is_tried and not job.data.problem())
        files = {job.name: job.file for job in present}
        absent = [job for job in plan.jobs if job.name not in files]
        plans = [self._exported] if absent else []
        if absent and _read(self._plan):
            with suppress(UserError):  # A damaged plan is about to be rewritten.
                plans.append(self._latest())
        earlier = [
            job
            for options, jobs in filter(None, plans)
            if all(options.get(name) == as_stored(plan.options.get(name)) for name in SOURCES)
            for job in jobs
        ]
        checksums = {job["name"]: job["data_sha256"] for job in earlier if "result" in job}
        for job in absent:
            files[job.name] = result_file(job.name, job.settings, checksums.get(job.name, ""))
        return files

    def _job(self, file: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        file = Path(file).name
        job = {"name": file.rpartition("-")[0], "settings": settings}
        for stored in (_read(self.path / "cells" / file), self._imported.get(file, {})):
            whole = all(key in stored for key in _KEPT) and isinstance(stored["result"], dict)
            if whole and stored["settings"] == settings:
                return job | _kept(stored)
        return job


def find_stored(studies: str | os.PathLike[str], study: str) -> Stored | None:
    """Return a study's results from a folder of studies or of exports, or from its own folder."""
    path = Path(studies).resolve()
    if path.name == study and (path / "plan.json").exists():
        return StudyFolder(path.parent, study).load()
    return StudyFolder(studies, study).load()


def _kept(document: Mapping[str, Any]) -> dict[str, Any]:
    place = {key: document[key] for key in _PLACE if isinstance(document.get(key), str)}
    return {key: document[key] for key in _KEPT} | place


def _file_of(job: Mapping[str, Any]) -> str:
    return Path(result_file(job["name"], job["settings"], job["data_sha256"])).name


def _write(path: Path, document: Mapping[str, Any]) -> None:
    write_atomically(path, strict_json({"version": VERSION, **document}) + "\n")


def _read(path: Path) -> dict[str, Any]:
    """Return a stored document, or an empty one if it is missing or damaged."""
    try:
        document = json.loads(path.read_bytes())
        newer = document["version"] > VERSION
    except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError):
        return {}
    if newer:
        raise UserError(f"{path} was written by a newer rnnscope; upgrade, or use another folder")
    return document


_FORMAT, _EXPORT_VERSION = "rnnscope-study", 1
_BITS = re.compile("[01]{64,}")
_FINISHED = {"data_sha256": str, "versions": dict, "seconds": int | float, "result": dict}
_compact = partial(json.dumps, separators=(",", ":"), allow_nan=False)


def write_export(
    path: Path, study: str, options: Mapping[str, Any], jobs: Sequence[Mapping[str, Any]]
) -> None:
    """Write the jobs: each has a name and settings, and what its own file holds if it has run."""
    head = {"format": _FORMAT, "version": _EXPORT_VERSION, "study": study, "options": options}
    lines = ",\n".join(_compact(_pack(job)) for job in jobs)
    write_atomically(path, f'{_compact(head)[:-1]},\n"shared":[],\n"cells":[\n{lines}\n]}}\n')


def read_export(path: Path, study: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the options and the jobs that :func:`write_export` was given."""
    try:
        document = json.loads(read_bounded(path))
        if document["format"] != _FORMAT:
            raise UserError(f"{path} is not an exported study")
        if document["version"] > _EXPORT_VERSION:
            raise UserError(f"{path} was written by a newer rnnscope; upgrade to read it")
        if document["study"] != study:
            raise UserError(f"{path} holds the study {document['study']}, not {study}")
        shared = [_expand(value, []) for value in document["shared"]]
        jobs = [_expand(job, shared) for job in document["cells"]]
        if isinstance(document["options"], dict) and all(map(_is_whole, jobs)):
            return document["options"], jobs
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise UserError(f"{path} is damaged, or is not an exported study")


def _is_whole(job: dict[str, Any]) -> bool:
    kinds = {"name": str, "settings": dict} | (_FINISHED if "result" in job else {})
    return all(isinstance(job[key], kind) for key, kind in kinds.items())


def _pack(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _pack(item) for key, item in value.items()}
    if not (isinstance(value, str) and _BITS.fullmatch(value)):
        return value
    packed = int(value, 2).to_bytes((len(value) + 7) // 8)
    return {"$bits": len(value), "base64": base64.b64encode(packed).decode()}


def _expand(value: Any, shared: list[Any]) -> Any:
    if not isinstance(value, dict):
        return value
    if "$shared" in value:
        return shared[value["$shared"]]
    if "$bits" in value:
        packed = base64.b64decode(value["base64"], validate=True)
        if len(packed) != (value["$bits"] + 7) // 8:
            raise ValueError("the bits are cut short")
        return f"{int.from_bytes(packed):0{value['$bits']}b}"
    return {key: _expand(item, shared) for key, item in value.items()}
