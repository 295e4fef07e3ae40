"""A study's summary as files beside its jobs: JSON, CSV and figures.

In the CSV, a text that a spreadsheet would run as a formula starts with an apostrophe.
"""

import json
from pathlib import Path
from typing import Any

from rnnscope.files import as_stored, write_atomically
from rnnscope.report.figures import save_figure
from rnnscope.report.tables import csv_text
from rnnscope.runner.folder import VERSION
from rnnscope_core.results import strict_json

from .study import Study, Summary


def write_outputs(study: Study[Any], summary: Summary, folder: Path) -> list[Path]:
    """Replace the folder's summary, table and figures, and return their paths."""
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
