"""What a family of models gives to the two commands, and what it gets from them."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rnnscope import models
from rnnscope.corpora import Annotated, Labelled, PlainText, load_labelled, read_texts
from rnnscope.errors import UserError
from rnnscope.report.tables import csv_line
from rnnscope_core.results import Progress, strict_json

from .options import Option, shared

Row = Mapping[str, Any]
LAYOUT = shared("text format encoding")
_HELD_OUT = 0.1
_LONGEST_PATH = 1024
_FILE_NAME = re.compile(r"(?!https?:)\S+\.(txt|csv|tsv|jsonl?|conllu?|mrg|xml)", re.IGNORECASE)
_PERHAPS_A_FILE = re.compile(
    r"(?!.*https?:)(\S*[/\\]\S*|.+\.(txt|csv|tsv|jsonl?|xlsx?|parquet|gz|zip))", re.IGNORECASE
)


class Answer(NamedTuple):
    """A prediction: lines for people, rows for JSON under a ``head``, and any rows for a CSV file.

    Each may be a generator, so that it need not fit in memory. The JSON may be both saved and
    printed, so ``predictions`` gives its rows anew at each call.
    """

    lines: Iterable[str]
    predictions: Callable[[], Iterable[Row]]
    head: Row
    table: Iterable[Row] | None = None

    def json_lines(self) -> Iterator[str]:
        """Give the document a prediction at a time. Each piece lacks its last line end."""
        held, comma = strict_json({**self.head, "predictions": []}).removesuffix("]\n}"), ""
        for row in self.predictions():
            yield held + comma
            held, comma = "    " + strict_json(row).replace("\n", "\n    "), ","
        yield f"{held}\n  ]\n}}"

    def csv_lines(self) -> Iterator[str]:
        """Give the table's header, then its rows, which all have the same keys."""
        for number, row in enumerate(self.table or ()):
            if number == 0:
                yield csv_line(row)
            yield csv_line(row.values())


@dataclass(frozen=True)
class TrainingJob:
    """What to train. ``reading`` and ``options`` hold only what the user set."""

    source: str
    model: str
    reading: Mapping[str, Any]
    options: Mapping[str, Any]
    seed: int
    device: str
    folder: Path
    progress: Progress

    @property
    def lowercase(self) -> bool:
        return not self.options.get("keep_case")

    @property
    def keywords(self) -> dict[str, Any]:
        """The options but for ``keep_case``, for a trainer that calls its hidden size ``width``."""
        kept = ((name, value) for name, value in self.options.items() if name != "keep_case")
        return {"width" if name == "hidden_size" else name: value for name, value in kept}

    @property
    def running(self) -> dict[str, Any]:
        """The ``device``, ``seed``, ``folder`` and ``progress``, as the trainers take them."""
        return {name: getattr(self, name) for name in ("device", "seed", "folder", "progress")}


class Data(NamedTuple):
    """What a family read. The checkpoint records the name, the checksum and the shares held out."""

    content: Any
    name: str
    description: str
    checksum: str
    notes: Sequence[str] = ()
    shares: Mapping[str, float] = {}


def load_split(load: Callable[..., Annotated | Labelled | PlainText], job: TrainingJob) -> Data:
    """Read a corpus, and divide it as the job asks. The content is then its ``Split``."""
    layout = dict(job.reading)
    shares = {part: layout.pop(part, _HELD_OUT) for part in ("validation", "test")}
    corpus = load(job.source, progress=job.progress, **layout)
    split = corpus.split(seed=job.seed, **shares)
    return Data(split, corpus.name, corpus.description, corpus.checksum, corpus.notes, shares)


Trained = tuple["models.Checkpoint", dict[str, Any]]
"""The model to save, and its results for the summary."""


@dataclass(frozen=True)
class Query:
    """What to predict. ``options`` holds only what the user set."""

    checkpoint: "models.Checkpoint"
    folder: Path
    source: str
    options: Mapping[str, Any]
    device: str
    note: Callable[..., None]

    @property
    def path(self) -> Path | None:
        """The file or folder that the source names, or None if the source is itself a text."""
        # A one-word text may happen to name a folder, so a folder of texts needs its slash.
        exists = os.path.exists if os.sep in self.source else os.path.isfile
        return Path(self.source) if exists(self.source) else None

    def model(self) -> Any:
        """Return the checkpoint's model, on the device asked for."""
        return self.checkpoint.model.to(models.choose_device(self.device))

    def texts(self) -> tuple[str, ...]:
        """Return the texts of the file, or else the source as one text."""
        layout = {option.name: self.options.get(option.name) for option in LAYOUT}
        if self.path is not None:
            corpus = read_texts(self.source, **layout)
            self.note(*corpus.notes)
            return corpus.texts
        if _FILE_NAME.fullmatch(self.source) or any(layout.values()):
            raise UserError(f"{self.source}: no such file")
        if not self.source.strip():
            raise UserError("the text is empty")
        if len(self.source) < _LONGEST_PATH and _PERHAPS_A_FILE.fullmatch(self.source):
            self.note(f"there is no file {self.source}, so that was read as a text")
        return (self.source,)

    def note_long(self, lengths: Sequence[int], limit: int | None) -> None:
        """Say how many of the texts have more tokens than the model reads."""
        if limit and (long := sum(length > limit for length in lengths)):
            self.note(f"{long} of {len(lengths)} texts were read only as far as token {limit}")


class Family(ABC):
    """Models that read the same data and are scored in the same way.

    Every family loads for ``--help``, so it imports slow libraries inside its methods.

    Attributes
    ----------
    reading, options, predicting
        The options of ``load``, ``train`` and ``predict``. The commands refuse any other.
    exports
        The files beside the checkpoint that the model's method ``export`` writes.
    unit, score
        What the summary's ``rows`` count, and the heading of each epoch's score.
    """

    title: str
    reading = shared("text label format encoding validation test")
    options: tuple[Option, ...] = ()
    predicting = LAYOUT
    exports: tuple[str, ...] = ()
    unit: str = "texts"
    score: str = "validation accuracy"

    @property
    @abstractmethod
    def models(self) -> tuple[str, ...]:
        """The values of ``--model``."""

    @property
    @abstractmethod
    def stored(self) -> tuple[str, ...]:
        """The names of the classes that their checkpoints hold."""

    def accepts(self, model: str) -> tuple[Option, ...]:
        """Return those of ``options`` that one of the models takes."""
        return self.options

    def load(self, job: TrainingJob) -> Data:
        """Read and divide the data, which by default are labelled texts."""
        return load_split(load_labelled, job)

    @abstractmethod
    def train(self, job: TrainingJob, content: Any, /) -> Trained:
        """Train, resuming from ``job.folder``, and score the model on the held-out data."""

    @abstractmethod
    def report(self, summary: Row) -> list[str]:
        """Return the lines that end the command's output."""

    @abstractmethod
    def predict(self, query: Query) -> Answer:
        """Apply a trained model."""


def one_line(value: object) -> str:
    """Return a value with single spaces, so that it fills one column of one line."""
    return " ".join(str(value).split())
