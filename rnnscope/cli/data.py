"""``rnnscope data``: list and fetch the named sets, and check how a file is read."""

from typing import Annotated

import typer

from rnnscope.analyses.data import inspect_files
from rnnscope.corpora import locate
from rnnscope.corpora.loading import format_of
from rnnscope.corpora.named.docstrings import BUILT_IN
from rnnscope.corpora.named.public import SETS, altered_files, find, sources
from rnnscope.errors import UserError
from rnnscope.training.options import shared
from rnnscope_core.results import Table

from .options import LAYOUT, Options, argument, option_groups
from .output import JsonFlag, progress_display, show_notes, show_result

data = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="List, fetch and inspect data.\n\nExample: rnnscope data inspect reviews.csv",
)


@data.command("list")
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
    headers = ("name", "holds", "status", "credit")
    table = Table(headers, [[one[header] for header in headers] for one in sets])
    show_result(sets, [table], as_json=as_json)


@data.command()
def fetch(
    name: Annotated[str, argument("NAME", "A name from `rnnscope data list`.")],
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
    show_notes(*(f"{path} differs from the published file" for path in altered))
    document = {"name": name, "path": folder, "downloaded": downloaded, "altered": altered}
    where = f"{name} {'was downloaded to' if downloaded else 'is already in'} {folder}"
    show_result(document, [where, f"Credit: {SETS[name].credit}"], as_json=as_json)


@data.command("inspect")
@option_groups(layout=(*LAYOUT, *shared("word_column tag_column")))
def inspect_data(
    *,
    paths: Annotated[
        list[str],
        argument("PATH...", "A file, folder or set's name. Several are compared as splits."),
    ],
    layout: Options,
    as_json: JsonFlag = False,
) -> None:
    """Show how labelled texts or annotated files are read.

    Also counts empty texts, repeats, and classes too small to split.

    With --json it gives rows, labels, splits, empty_texts, repeated_rows (copies beyond the
    first), conflicting_texts (those with several labels), repeats_across_splits, small_classes
    (under three distinct texts), median_words, most_words, first_rows, checksums and notes.

    For an annotated file it gives format, task, rows, tokens, labels, splits,
    repeats_across_splits, checksums and notes. A tagged file's rows are its sentences, and its
    labels count tags or entities. With --format, --text or --label, the file is read as labelled
    texts instead.

    Example: rnnscope data inspect train.csv test.csv --text review --label stars
    """
    with progress_display() as progress:
        document, blocks = inspect_files(paths, layout, progress)
    show_result(document, blocks, as_json=as_json)


def _listing(name: str) -> dict[str, object]:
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
