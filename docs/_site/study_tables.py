"""A Sphinx extension that fills the findings' tables from the studies' stored results.

A page asks for a table with a line that is an ordinary link wherever else the page is read::

    **Table:** [accuracy on each set](../results/table-1.json "MPQA")

The link's title names a column. The study's first table with that column goes under the line.
The extension imports no Sphinx, so that the tests can read its pages without building the site.
"""

import re
from functools import cache
from pathlib import Path
from typing import Any

from rnnscope.report.tables import markdown
from rnnscope.runner.folder import find_stored
from rnnscope.studies import NAMES, kept_groups, registry
from rnnscope_core.results import Block, Table

DOCS = Path(__file__).parents[1]
REQUEST = re.compile(r'^(\*\*Table:\*\* \[.*\]\((\S+\.json)) "(.*)"\)$', flags=re.MULTILINE)


@cache
def described(export: Path) -> list[Block]:
    """Return the paragraphs and tables that ``rnnscope study`` prints for an export."""
    if export.name == kept_groups.STORED.name:  # A benchmark's results, and not a study's.
        return list(kept_groups.tables(kept_groups.load(export)))
    summary = registry.summary_of(export.stem, find_stored(export.parent, export.stem))
    return list(summary._blocks())


def with_tables(text: str, folder: Path) -> str:
    """Answer each request in the text of a page that lies in ``folder``."""

    def answer(request: re.Match[str]) -> str:
        link, export, column = request.groups()
        for block in described((folder / export).resolve()):
            if isinstance(block, Table) and column in block.headers:
                return f"{link})\n\n{markdown(block)}"
        raise LookupError(f"no table of {export} has the column {column!r}")

    return REQUEST.sub(answer, text)


def results_page() -> str:
    """Return a page with all that each study prints."""
    parts = ["# The stored results in full", "This is what `rnnscope study` prints for each study."]
    for name in NAMES:
        export = (DOCS / "results" / f"{name}.json").resolve()
        parts += [f"## {name}", *map(markdown, described(export))]
    return "\n\n".join(parts) + "\n"


def write_page(app: Any) -> None:
    path = Path(app.srcdir, "generated", "results.md")
    path.parent.mkdir(exist_ok=True)
    path.write_text(results_page(), encoding="utf-8")


def fill_tables(app: Any, page: str, source: list[str]) -> None:
    if REQUEST.search(source[0]):
        app.env.note_reread()  # The results may change while the page does not.
        source[0] = with_tables(source[0], Path(app.srcdir, page).parent)


def setup(app: Any) -> None:
    app.connect("builder-inited", write_page)
    app.connect("source-read", fill_tables)
