"""The pretrained vectors: identified in the settings, and read once to be sent with the jobs."""

import hashlib
import os
from functools import partial
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data
from rnnscope_core.results import Progress


class Vectors:
    """What ``--embeddings`` names. A file or folder is identified by its content too."""

    def __init__(self, source: str) -> None:
        if not source:
            raise UserError("--embeddings is empty; give a model, a file of vectors, or random")
        path = Path(os.path.expanduser(source))
        on_disk = source != "random" and os.path.exists(path)
        self.source = str(path.resolve()) if on_disk else source
        self.settings = {"embeddings": self.source}
        if on_disk:
            self.settings["embeddings_sha256"] = _digest(path)
        self._is_file = on_disk and not path.is_dir()
        self._read: dict[Data | None, Data] = {}

    def read_for(self, corpus: Data) -> tuple[Data, ...]:
        """Return a job's extras: a model's whole table, or the rows of a file that a set needs."""
        if self.source == "random":
            return ()
        key = corpus if self._is_file else None
        return (self._read.setdefault(key, Data(partial(self._load, corpus))),)

    def _load(self, corpus: Data, progress: Progress) -> Any:
        from rnnscope import models

        progress(f"reading {self.source}", 0, 1)
        try:
            return models.load_vectors(self.source, corpus.value.texts)
        except models.ModelError as error:
            raise UserError(f"{error} (--embeddings random needs no download)") from error


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    for file in filter(Path.is_file, sorted(path.iterdir()) if path.is_dir() else [path]):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
