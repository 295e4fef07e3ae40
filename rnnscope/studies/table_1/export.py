"""The finished table as files beside its cells."""

import csv
import io
import math
from pathlib import Path

from rnnscope.files import strict_json, write_atomically
from rnnscope.report.figures import save_figure
from rnnscope.report.table_1 import draw_table

from ..folder import VERSION
from .summary import Table


def export(table: Table, folder: Path) -> list[Path]:
    """Write the summary as JSON, CSV and a figure, and return the paths."""
    paths = [folder / name for name in ("summary.json", "results.csv", "table-1.png")]
    if not table.scores:
        for path in paths:  # They would be another plan's.
            path.unlink(missing_ok=True)
        return []
    write_atomically(paths[0], strict_json({"version": VERSION, **table.to_dict()}) + "\n")
    rows, text = table.rows(), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows([_field(value) for value in row.values()] for row in rows)
    write_atomically(paths[1], text.getvalue())
    save_figure(draw_table(table), paths[2])
    return paths


def _field(value: object) -> object:
    if isinstance(value, float):
        return round(value, 5) if math.isfinite(value) else None
    return value
