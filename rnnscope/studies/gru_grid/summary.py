"""The grid's results as arrays, with their analyses once every job has run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rnnscope.runner.folder import Record, Stored

from ..convergence import LATE_GAIN, late_gain
from ..intervals import Estimate, across_seeds
from .pretrained import EMBEDDINGS
from .sensitivity import Sensitivity, sensitivity
from .strata import Twins, compare


@dataclass(frozen=True)
class Comparison:
    """Frozen vectors against end-to-end training, at one n and on one choice of words.

    ``gap`` is what end-to-end training gains, paired by seed and by test text. ``rising``
    counts the trainings that were still improving on the validation texts.
    """

    n: int
    words: str
    runs: int
    end_to_end: Estimate
    frozen: Estimate
    gap: Estimate
    rising: int

    def to_dict(self) -> dict[str, Any]:
        """Return the fields in JSON's types."""
        return {
            name: value.to_dict() if isinstance(value, Estimate) else value
            for name, value in vars(self).items()
        }


@dataclass(frozen=True)
class Pretrained:
    """The comparisons that have run. ``coverage`` holds shares of the training texts."""

    m: int
    coverage: Mapping[str, float]
    comparisons: tuple[Comparison, ...]
    complete: bool
    learned: bool


@dataclass(frozen=True)
class Grid:
    """In each array the rows are m and the columns n, with NaN where a job has not run.

    ``losses`` and ``strata`` are keyed by reading and test; the first holds a pair of arrays,
    trained and untrained. ``sensitivity`` is None, and ``strata`` empty, until the grid is whole.
    ``learned`` says whether any network is clearly better than guessing.
    """

    options: Mapping[str, Any]
    sizes: tuple[int, ...]
    accuracy: np.ndarray
    losses: Mapping[str, Mapping[str, np.ndarray]]
    learned: bool
    sensitivity: Sensitivity | None
    strata: Mapping[str, Mapping[str, Twins]]
    pretrained: Pretrained | None
    records: Sequence[Record]

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as it stands in ``summary.json``."""
        pretrained = self.pretrained and vars(self.pretrained) | {
            "comparisons": [one.to_dict() for one in self.pretrained.comparisons]
        }
        return {
            "sizes": self.sizes,
            "accuracy": self.accuracy,
            "sensitivity": self.sensitivity and self.sensitivity.to_dict(),
            "strata": {
                reading: {test: asdict(twins) for test, twins in tests.items()}
                for reading, tests in self.strata.items()
            },
            "pretrained": pretrained,
        }

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each job, reading and test, and one for each training with vectors."""
        return [row for record in self.records for row in _rows(record)]


def summarise(stored: Stored) -> Grid:
    """Summarise as much as has run."""
    jobs = [record for record in stored.records if record.settings["part"] == "grid"]
    sizes = tuple(sorted({record.settings["m"] for record in jobs}))
    accuracy = np.full((len(sizes), len(sizes)), np.nan)
    losses: dict[str, dict[str, np.ndarray]] = {}
    for record in jobs:
        if record.result is None:
            continue
        m, n = (sizes.index(record.settings[size]) for size in "mn")
        accuracy[m, n] = record.result["accuracy"]
        for reading, test, pair in _losses(record.result):
            blank = np.full((2, *accuracy.shape), np.nan)
            losses.setdefault(reading, {}).setdefault(test, blank)[:, m, n] = pair
    whole = not np.isnan(accuracy).any()
    strata = {
        reading: {test: compare(pair[0], pair[1], sizes) for test, pair in tests.items()}
        for reading, tests in (losses if whole else {}).items()
    }
    return Grid(
        options=stored.options,
        sizes=sizes,
        accuracy=accuracy,
        losses=losses,
        learned=any(record.result["learned"] for record in jobs if record.result),
        sensitivity=sensitivity(accuracy, sizes) if whole else None,
        strata=strata,
        pretrained=_pretrained([one for one in stored.records if one.settings["part"] != "grid"]),
        records=stored.records,
    )


def _losses(result: Mapping[str, Any]) -> Iterator[tuple[str, str, np.ndarray]]:
    for reading, found in result.get("losses", {}).items():
        for test, loss in found["trained"].items():
            yield reading, test, np.array([loss, found["untrained"][test]], dtype=float)


def _rows(record: Record) -> Iterator[dict[str, Any]]:
    if record.result is None:
        return
    known = {"embeddings": "end_to_end", "words": "all", **record.settings, **record.result}
    row = {name: known[name] for name in ("part", "m", "n", "seed", "embeddings", "words")}
    row["accuracy"] = known["accuracy"]
    found = [(reading, test, *pair.tolist()) for reading, test, pair in _losses(record.result)]
    for values in found or [(None,) * 4]:
        yield row | dict(zip(("reading", "test", "loss", "untrained_loss"), values, strict=True))


def _pretrained(records: Sequence[Record]) -> Pretrained | None:
    results = [{**record.settings, **record.result} for record in records if record.result]
    if not results:
        return None
    right: dict[tuple[int, str], dict[int, dict[str, list[int]]]] = defaultdict(dict)
    for one in results:
        run = right[one["n"], one["words"]].setdefault(one["seed"], {})
        run[one["embeddings"]] = list(map(int, one["right"]))
    rising = Counter(
        (one["n"], one["words"])
        for one in results
        if one.get("validation") and late_gain(one["validation"]) > LATE_GAIN
    )
    comparisons = []
    for (n, words), runs in sorted(right.items()):
        pairs = [[run[kind] for kind in EMBEDDINGS] for run in runs.values() if len(run) == 2]
        if pairs:
            trained, frozen = np.array(pairs).swapaxes(0, 1)
            own, other, gap = map(across_seeds, (trained, frozen, trained - frozen))
            comparisons.append(Comparison(n, words, len(pairs), own, other, gap, rising[n, words]))
    return Pretrained(
        m=results[0]["m"],
        coverage=results[0]["coverage"],
        comparisons=tuple(comparisons),
        complete=len(results) == len(records),
        learned=any(result["learned"] for result in results),
    )
