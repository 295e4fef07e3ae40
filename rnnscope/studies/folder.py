"""A study on disk: ``plan.json``, and one file a finished cell under ``cells/``.

The plan lists the cells of the latest run. Results from other settings or data stay in the folder
under other names and are never read with it.
"""

import importlib.metadata
import json
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import strict_json, write_atomically

from .cells import Cell, Plan

VERSION = 1

_LIBRARIES = ("rnnscope", "torch", "numpy", "scikit-learn", "nltk")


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


class StudyFolder:
    """The folder ``out/study``."""

    def __init__(self, out: str | os.PathLike[str], study: str) -> None:
        self.path = Path(out) / study

    def prepare(self) -> None:
        """Fail now, and not after long work, if the folder cannot be made or is too new."""
        (self.path / "cells").mkdir(parents=True, exist_ok=True)
        _read(self.path / "plan.json")

    def save_plan(self, plan: Plan) -> None:
        """Make ``plan`` the one that :meth:`load` follows."""
        cells = [{"file": cell.file, "settings": cell.settings} for cell in plan.cells]
        document = {"study": plan.study, "options": plan.options, "cells": cells}
        _write(self.path / "plan.json", document)

    def save(self, cell: Cell, result: Mapping[str, Any], seconds: float) -> None:
        """Store a result beside everything that it depends on."""
        versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
        document = {
            "settings": cell.settings,
            "data_sha256": cell.checksum,
            "versions": {"python": platform.python_version(), **versions},
            "seconds": round(seconds, 2),
            "result": result,
        }
        _write(self.path / "cells" / cell.file, document)

    def has(self, cell: Cell) -> bool:
        """Whether the cell's result is stored and whole."""
        return self._record(cell.file, cell.settings).result is not None

    def results(self, plan: Plan) -> Stored:
        """Return what is stored of this plan."""
        records = (self._record(cell.file, cell.settings) for cell in plan.cells)
        return Stored(plan.options, tuple(records))

    def load(self) -> Stored | None:
        """Return the latest plan's results, or None if the study was never started here."""
        path = self.path / "plan.json"
        if not path.exists():
            return None
        plan = _read(path)
        try:
            records = (self._record(cell["file"], cell["settings"]) for cell in plan["cells"])
            return Stored(plan["options"], tuple(records))
        except (KeyError, TypeError):
            raise UserError(f"{path} is damaged; run the study again to rewrite it") from None

    def _record(self, file: str, settings: Mapping[str, Any]) -> Record:
        stored = _read(self.path / "cells" / Path(file).name)
        if stored.get("settings") != settings or not isinstance(stored.get("result"), dict):
            return Record(settings)
        return Record(settings, stored["result"], stored.get("seconds", 0.0))


def _write(path: Path, document: Mapping[str, Any]) -> None:
    write_atomically(path, strict_json({"version": VERSION, **document}) + "\n")


def _read(path: Path) -> dict[str, Any]:
    """Return a stored document, or an empty one if it is missing or damaged."""
    try:
        document = json.loads(path.read_bytes())
        newer = document["version"] > VERSION
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}
    if newer:
        raise UserError(f"{path} was written by a newer rnnscope; upgrade, or use another folder")
    return document
