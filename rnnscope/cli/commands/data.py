"""``rnnscope data``: list and fetch the named sets, and check how a file is read."""

from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

from rnnscope.corpora import Labelled, load_annotated, load_labelled, locate
from rnnscope.corpora.annotated.base import Format
from rnnscope.corpora.annotated.loading import format_of
from rnnscope.corpora.formats.options import excerpt
from rnnscope.corpora.inspection import Inspection, inspect, inspect_annotated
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
    """Show how labelled texts or annotated files are read.

    Also counts empty texts, repeats, and classes too small to split.

    Example: rnnscope data inspect train.csv test.csv --text review --label stars
    """
    options: dict[str, Any] = {"text": text, "label": label, "format": format, "encoding": encoding}
    forms = {format_of(one) for one in data} if text is label is format is None else {None}
    if len(forms) > 1:
        raise UserError("the files are in different formats; inspect them one at a time")
    if form := forms.pop():
        return _inspect_annotated(form, data, encoding, as_json)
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


def _inspect_annotated(form: Format, data: list[str], encoding: str | None, as_json: bool) -> None:
    with progress_display() as progress:
        corpora = [
            replace(load_annotated(one, form.task, encoding=encoding, progress=progress), name=one)
            for one in dict.fromkeys(data)
        ]
    found = inspect_annotated(corpora, form)
    if as_json:
        return show_json(found)
    counts = {name: count for name, count in found.items() if isinstance(count, int)}
    sizes = (
        f"{form.rows if name == 'rows' else name.replace('_', ' ')}: {n:,}"
        for name, n in counts.items()
    )
    show(f"{form.title}, for --model {form.task}; {', '.join(sizes)}\n")
    if found["labels"]:
        rows = [[label, f"{count:,}"] for label, count in found["labels"].items()]
        _show_labels(["label", "count"], rows)
    _show_splits(found["splits"])
    for pair, count in found["repeats_across_splits"].items():
        show(f"{form.rows.capitalize()} in both {pair}: {count:,}")
    for remark in found["notes"]:
        show(f"Note: {remark}")


def _show_labels(headers: list[str], rows: list[list[str]]) -> None:
    show_table(headers, rows[:_MOST_LABELS_SHOWN], right=[headers[1]])
    if len(rows) > _MOST_LABELS_SHOWN:
        show(f"... and {len(rows) - _MOST_LABELS_SHOWN:,} more, which --json lists")
    show("")


def _show_splits(splits: dict[str, int]) -> None:
    if splits:
        show("Splits: " + ", ".join(f"{name} {count:,}" for name, count in splits.items()))


def _listing(name: str) -> dict[str, Any]:
    entry, folder = SETS[name], find(name)
    size = sum(source.size for source in sources(name))
    missing = "needs your own copy" if entry.own_copy else f"{size / 1e6:.1f} MB to fetch"
    return {
        "name": name,
        "holds": entry.holds + ("" if entry.read or format_of(name) else " (files only)"),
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
    _show_labels(["label", "rows", "first text"], rows)
    _show_splits(found.splits)
    show(f"Empty texts: {found.empty_texts:,}")
    show(f"Rows that repeat an earlier text: {found.repeated_rows:,}")
    show(f"Texts with more than one label: {found.conflicting_texts:,}")
    for pair, count in found.repeats_across_splits.items():
        show(f"Texts in both {pair}: {count:,}")
    small = ", ".join(map(excerpt, found.small_classes[:_MOST_LABELS_SHOWN]))
    show(f"Classes too small to split in three: {small or 'none'}")
    for remark in found.notes:
        show(f"Note: {remark}")
