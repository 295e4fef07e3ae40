"""Where a public set's files are: under RNNSCOPE_DATA, in the cache, or still to be downloaded."""

import csv
import hashlib
import os
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from rnnscope.errors import UserError
from rnnscope.files import cache_folder, require_writable
from rnnscope_core.results import Progress, silent

from .catalogue import SETS

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Source:
    """One file of a set, pinned by its checksum."""

    file: str
    size: int
    sha256: str
    url: str

    def is_at(self, path: Path) -> bool:
        """Whether ``path`` holds exactly this file."""
        return (
            path.is_file()
            and path.stat().st_size == self.size
            and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256
        )


def sources(name: str) -> list[Source]:
    """Return the files to download for a set; there are none if the user must supply it."""
    table = resources.files(__package__).joinpath("sources.tsv").read_text(encoding="utf-8")
    return [
        Source(row["file"].removeprefix(f"{name}/"), int(row["bytes"]), row["sha256"], row["url"])
        for row in csv.DictReader(table.splitlines(), delimiter="\t")
        if row["file"].startswith(f"{name}/")
    ]


def find(name: str) -> Path | None:
    """Return the folder that holds the whole set, if there is one. Nothing is downloaded."""
    if name not in SETS:
        raise UserError(f"no public set is named {name}; the names are {', '.join(SETS)}")
    root = os.environ.get("RNNSCOPE_DATA")
    if root and has_files(name, own := Path(os.path.expanduser(root), name)):
        return own
    cached = _cached(name)
    return cached if has_files(name, cached) and not altered_files(name, cached) else None


def has_files(name: str, folder: Path) -> bool:
    """Whether the folder holds the set's files, going by their names alone."""
    if signs := SETS[name].own_copy:
        return any(any(folder.glob(sign)) for sign in signs)
    return all((folder / source.file).is_file() for source in sources(name))


def locate(name: str, *, progress: Progress = silent) -> Path:
    """Return a public set's folder: under ``RNNSCOPE_DATA``, else in the cache, else downloaded.

    A download is kept only if its SHA-256 is the pinned one.

    The addresses are pinned to commits, in ``rnnscope/corpora/named/sources.tsv``. A second try
    fetches only the missing files. CoNLL-2003, the Penn Treebank and IMDB are never downloaded.
    These environment variables apply:

    ``RNNSCOPE_DATA``
        A folder with a subfolder for each set, as in ``mr/rt-polarity.all``. A copy there that
        differs from the pinned one is used, with a note.
    ``RNNSCOPE_CACHE``
        Replaces the platform's cache folder.
    ``RNNSCOPE_MIRROR``
        An address to download from instead, laid out like ``RNNSCOPE_DATA``.
    ``RNNSCOPE_OFFLINE``
        If 1, nothing is downloaded.
    """
    if folder := find(name):
        return folder
    if signs := SETS[name].own_copy:
        raise UserError(
            f"{name} is never downloaded. Set RNNSCOPE_DATA to a folder that holds your own copy "
            f"in its published layout, as {name}/{signs[0]}"
        )
    folder, files = _cached(name), sources(name)
    for done, source in enumerate(files):
        if not source.is_at(folder / source.file):
            progress(f"downloading {name}", done, len(files))
            _download(name, source, folder)
    progress(f"downloading {name}", len(files), len(files))
    return folder


def altered_files(name: str, folder: Path) -> list[Path]:
    """Return those files of a user's copy that are not the pinned ones."""
    return [folder / one.file for one in sources(name) if not one.is_at(folder / one.file)]


def _cached(name: str) -> Path:
    return cache_folder() / "data" / name


def _download(name: str, source: Source, folder: Path) -> None:
    way_out = f"set RNNSCOPE_DATA to a folder that holds {name}/{source.file}"
    if os.environ.get("RNNSCOPE_OFFLINE", "0") not in ("", "0"):
        raise UserError(f"{name} is not on this machine and RNNSCOPE_OFFLINE is set; {way_out}")

    require_writable(folder)  # Pooch tries the folder with tempfile, which can hang on Windows.

    import pooch
    from requests import RequestException

    mirror = os.environ.get("RNNSCOPE_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}/{source.file}" if mirror else source.url
    store = pooch.Pooch(folder, "", {source.file: source.sha256}, {source.file: url})
    logger = pooch.get_logger()  # It would print a line for every file.
    was_disabled, logger.disabled = logger.disabled, True
    try:
        store.fetch(source.file, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
    except RequestException as error:
        status = getattr(error.response, "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise OSError(f"could not download {url} ({cause}); try again, or {way_out}") from error
    except ValueError as error:
        raise OSError(
            f"{url} did not have the pinned SHA-256 and was discarded; try again, or {way_out}"
        ) from error
    finally:
        logger.disabled = was_disabled
