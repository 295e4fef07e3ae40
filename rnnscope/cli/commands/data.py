"""``rnnscope data``: list and fetch the named sets, and check how a file is read."""

from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

from rnnscope.corpora import Labelled, load_labelled, locate
from rnnscope.corpora.formats.options import excerpt
from rnnscope.corpora.inspection import Inspection, inspect
from rnnscope.corpora.named.catalogue import SETS
from rnnscope.corpora.named.docstrings import BUILT_IN
from rnnscope.corpora.named.storage import altered_files, find, sources
from rnnscope.errors import UserError

from ..output import JsonFlag, note, progress_display, show, show_json, show_table
from ..reading import EncodingFlag, FormatFlag, LabelFlag, TextFlag

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="List, fetch and inspect data.\n\nExample: rnnscope data inspect reviews.csv",
)

_MOST_LABELS_SHOWN = 50


@app.command("list")
def list_sets(as_json: JsonFlag = False) -> None:
    """List the named sets, and say which are on this machine.

    Example: rnnscope data list
    """
    built_in = {
        "name": BUILT_IN,
        "holds": "docstring sentences by library",
        "status": "built in",
        "download_bytes": 0,
        "credit": "the libraries' authors",
        "path": None,
    }
    sets = [built_in, *map(_listing, SETS)]
    if as_json:
        return show_json(sets)
    headers = ("name", "holds", "status", "credit")
    show_table(headers, [[one[header] for header in headers] for one in sets])


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name from `rnnscope data list`.")],
    as_json: JsonFlag = False,
) -> None:
    """Download a named set, unless it is here already.

    Each file goes into the cache once its SHA-256 has been checked.

    Example: rnnscope data fetch mr
    """
    if name == BUILT_IN:
        raise UserError(f"{name} is built in, so there is nothing to fetch")
    downloaded = find(name) is None
    with progress_display() as progress:
        folder = locate(name, progress=progress)
    altered = altered_files(name, folder)
    for path in altered:
        note(f"note: {path} differs from the published file")
    if as_json:
        show_json({"name": name, "path": folder, "downloaded": downloaded, "altered": altered})
    else:
        show(f"{name} {'was downloaded to' if downloaded else 'is already in'} {folder}")
        show(f"Credit: {SETS[name].credit}")


@app.command("inspect")
def inspect_data(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...", help="A file, folder or set's name. Several are compared as splits."
        ),
    ],
    text: TextFlag = None,
    label: LabelFlag = None,
    format: FormatFlag = None,
    encoding: EncodingFlag = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how labelled data is read.

    Also counts empty texts, repeats, and classes too small to split.

    Example: rnnscope data inspect train.csv test.csv --text review --label stars
    """
    options: dict[str, Any] = {"text": text, "label": label, "format": format, "encoding": encoding}
    with progress_display() as progress:
        corpora = [
            replace(load_labelled(one, **options, progress=progress), name=one)
            for one in dict.fromkeys(data)
        ]
    found = inspect(corpora)
    if not as_json:
        return _show_inspection(found, corpora[0])
    first = zip(corpora[0].texts[:3], corpora[0].labels, strict=False)
    examples = [{"text": text, "label": label} for text, label in first]
    checksums = [corpus.checksum for corpus in corpora]
    show_json(asdict(found) | {"first_rows": examples, "checksums": checksums})


def _listing(name: str) -> dict[str, Any]:
    entry, folder = SETS[name], find(name)
    size = sum(source.size for source in sources(name))
    missing = "needs your own copy" if entry.own_copy else f"{size / 1e6:.1f} MB to fetch"
    return {
        "name": name,
        "holds": entry.holds + ("" if entry.read else " (files only)"),
        "status": "present" if folder else missing,
        "download_bytes": None if entry.own_copy else size,
        "credit": entry.credit,
        "path": folder,
    }


def _show_inspection(found: Inspection, first: Labelled) -> None:
    show(
        f"Rows: {found.rows:,}. Classes: {len(found.labels):,}. Words in a text: "
        f"{found.median_words:g} at the median, {found.most_words:,} at most.\n"
    )
    examples = dict(zip(reversed(first.labels), reversed(first.texts), strict=True))
    rows = [
        [label, f"{count:,}", excerpt(examples[label]) if label in examples else ""]
        for label, count in found.labels.items()
    ]
    show_table(["label", "rows", "first text"], rows[:_MOST_LABELS_SHOWN], right=["rows"])
    if len(rows) > _MOST_LABELS_SHOWN:
        show(f"... and {len(rows) - _MOST_LABELS_SHOWN:,} more, which --json lists")
    show("")
    if found.splits:
        show("Splits: " + ", ".join(f"{name} {count:,}" for name, count in found.splits.items()))
    show(f"Empty texts: {found.empty_texts:,}")
    show(f"Rows that repeat an earlier text: {found.repeated_rows:,}")
    show(f"Texts with more than one label: {found.conflicting_texts:,}")
    for pair, count in found.repeats_across_splits.items():
        show(f"Texts in both {pair}: {count:,}")
    small = ", ".join(map(excerpt, found.small_classes[:_MOST_LABELS_SHOWN]))
    show(f"Classes too small to split in three: {small or 'none'}")
    for remark in found.notes:
        show(f"Note: {remark}")
