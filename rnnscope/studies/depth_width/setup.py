"""How a task takes part in the study."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rnnscope.corpora import Split, load_annotated
from rnnscope_core.results import Progress

Examples = Split[Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of a model's ``build`` and ``fit``, and the part of the data to use.

    ``seconds`` is a rough time on one core: of a run at depth 2 and width 64 for a grid, and of
    the run itself for an aim.
    """

    model: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)
    cut: Callable[[Examples], Examples] | None = None
    seconds: float = 30.0


@dataclass(frozen=True)
class TaskData:
    """A task's examples in three parts, with what was noted in reading them."""

    examples: Examples
    notes: tuple[str, ...] = ()

    @property
    def checksum(self) -> str:
        """The SHA-256 of the three parts."""
        parts = json.dumps([self.examples.train, self.examples.validation, self.examples.test])
        return hashlib.sha256(parts.encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A task's data and recipes. ``aim`` is a score to reach, beyond beating the baseline.

    ``model`` names the task model to use, if that is not ``task``. The training of ``converged``
    lists the ``learning_rates`` to choose from.
    """

    task: str
    title: str
    data: str
    quick: Recipe
    full: Recipe
    converged: Recipe
    aim: float | None = None
    model: str | None = None
    split: Callable[[Any], Split[Any]] = lambda corpus: corpus.split(seed=0)

    def load(self, progress: Progress) -> TaskData:
        """Read and divide the whole of the task's data."""
        corpus = load_annotated(self.data, self.task, progress=progress)
        parts = self.split(corpus)
        examples = (part.examples for part in (parts.train, parts.validation, parts.test))
        return TaskData(Split(*examples), corpus.notes)


def first(train: int, validation: int, test: int | None = None) -> Callable[[Examples], Examples]:
    """Return a cut that keeps so many examples of each part, which a split has shuffled."""
    return lambda parts: Split(
        parts.train[:train], parts.validation[:validation], parts.test[:test]
    )
