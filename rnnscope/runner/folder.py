"""A study on disk: ``plan.json``, and one file a finished cell under ``cells/``.

The plan lists the cells of the latest run. Results from other settings or data stay in the folder
under other names and are never read with it. An exported study can stand in for both.
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import strict_json, write_atomically

from .jobs import Job, Plan, as_stored, result_file
from .export import read_export, write_export

VERSION = 1

_KEPT = ("settings", "data_sha256", "versions", "seconds", "result")


@dataclass(frozen=True)
class Record:
    """A planned cell's settings, with its result and time if it has run."""

    settings: Mapping[str, Any]
    result: Mapping[str, Any] | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Stored:
    """The latest plan in a folder, and as much of it as has run."""

    options: Mapping[str, Any]
    records: tuple[Record, ...]

    @property
    def finished(self) -> int:
        """How many cells have a result."""
        return sum(record.result is not None for record in self.records)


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
        cells = [{"file": files[cell.name], "settings": cell.settings} for cell in plan.cells]
        _write(self._plan, {"study": plan.study, "options": plan.options, "cells": cells})

    def save(
        self, cell: Job, result: Mapping[str, Any], seconds: float, versions: Mapping[str, str]
    ) -> None:
        """Store a result beside everything that it depends on."""
        values = (cell.settings, cell.data.checksum, versions, round(seconds, 2), result)
        _write(self.path / "cells" / cell.file, dict(zip(_KEPT, values, strict=True)))

    def finished(self, plan: Plan) -> set[str]:
        """Return the names of the plan's cells whose results are stored and whole."""
        files = self._files(plan)
        return {
            cell.name
            for cell in plan.cells
            if "result" in self._cell(files[cell.name], as_stored(cell.settings))
        }

    def load(self) -> Stored | None:
        """Return the latest plan's results, or None if the study was never started here."""
        if (latest := self._latest()) is None:
            return None
        options, cells = latest
        records = (Record(c["settings"], c.get("result"), c.get("seconds", 0.0)) for c in cells)
        return Stored(options, tuple(records))

    def export(self) -> Path:
        """Write the latest plan and its results as one file, and return its path."""
        if (latest := self._latest()) is None:
            raise UserError(f"{self.path} holds no study")
        write_export(self._export, self.study, *latest)
        return self._export

    @cached_property
    def _exported(self) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
        return read_export(self._resume, self.study) if self._resume else None

    @cached_property
    def _imported(self) -> dict[str, dict[str, Any]]:
        return {
            _file_of(cell): {key: cell[key] for key in _KEPT}
            for cell in (self._exported[1] if self._exported else ())
            if "result" in cell
        }

    def _latest(self) -> tuple[dict[str, Any], list[dict[str, Any]]] | None:
        if not self._plan.exists():
            return self._exported
        plan = _read(self._plan)
        try:
            return plan["options"], [self._cell(c["file"], c["settings"]) for c in plan["cells"]]
        except (KeyError, TypeError):
            raise UserError(f"{self._plan} is damaged; run the study again to rewrite it") from None

    def _files(self, plan: Plan) -> dict[str, str]:
        """Name each cell's file. A cell whose data is absent keeps the result that it last had."""
        absent = [cell for cell in plan.cells if cell.data.problem()]
        files = {cell.name: cell.file for cell in plan.cells if not cell.data.problem()}
        earlier = list(self._exported[1]) if absent and self._exported else []
        if absent and _read(self._plan) and (latest := self._latest()):
            earlier += latest[1]
        checksums = {cell["name"]: cell["data_sha256"] for cell in earlier if "result" in cell}
        for cell in absent:
            files[cell.name] = result_file(cell.name, cell.settings, checksums.get(cell.name, ""))
        return files

    def _cell(self, file: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        file = Path(file).name
        cell = {"name": file.rpartition("-")[0], "settings": settings}
        for stored in (_read(self.path / "cells" / file), self._imported.get(file, {})):
            whole = all(key in stored for key in _KEPT) and isinstance(stored["result"], dict)
            if whole and stored["settings"] == settings:
                return cell | {key: stored[key] for key in _KEPT}
        return cell


def find_stored(studies: str | os.PathLike[str], study: str) -> Stored | None:
    """Return a study's results from a folder of studies or of exports, or from its own folder."""
    path = Path(studies).resolve()
    if path.name == study and (path / "plan.json").exists():
        return StudyFolder(path.parent, study).load()
    return StudyFolder(studies, study).load()


def _file_of(cell: Mapping[str, Any]) -> str:
    return Path(result_file(cell["name"], cell["settings"], cell["data_sha256"])).name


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
