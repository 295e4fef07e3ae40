"""The grid's results as arrays, with their analyses once every job has run."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rnnscope.runner.folder import Record, Stored

from ..intervals import Estimate
from .gaps import Pretrained, compare_vectors
from .sensitivity import Sensitivity, per_doubling, sensitivity
from .strata import Twins, compare

_LEAST_SIDE = 4


@dataclass(frozen=True)
class Grid:
    """In each array the rows are m and the columns n, with NaN where a job has not run.

    ``losses`` and ``strata`` are keyed by reading and test; the first holds a pair of arrays,
    trained and untrained. ``sensitivity`` is None, and ``strata`` empty, until the grid is whole.
    A converged run that was cut short gives the grid of the sizes that it finished.
    ``learned`` says whether any network is clearly better than guessing. ``shifts`` holds what each
    other way to train adds to the slopes in m and n, once all its jobs have run.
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
    shifts: Mapping[str, Mapping[str, Estimate]]

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as it stands in ``summary.json``."""
        pretrained = self.pretrained and vars(self.pretrained) | {
            "comparisons": [one.to_dict() for one in self.pretrained.comparisons]
        }
        return {
            "sizes": self.sizes,
            "accuracy": self.accuracy,
            "sensitivity": self.sensitivity and self.sensitivity.to_dict(),
            "slope_shifts": {
                way: {size: shift.to_dict() for size, shift in shifts.items()}
                for way, shifts in self.shifts.items()
            },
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
    jobs, vectors, retrained = (
        [record for record in stored.records if record.settings["part"] == part]
        for part in ("grid", "vectors", "retrained")
    )
    jobs = _whole_part(jobs) or jobs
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
        pretrained=compare_vectors(vectors),
        records=stored.records,
        shifts=_shifts(retrained, accuracy, sizes) if whole else {},
    )


def _whole_part(jobs: list[Record]) -> list[Record]:
    """Return the largest whole grid of four sizes or more that the finished jobs start with."""
    done = next((place for place, job in enumerate(jobs) if job.result is None), len(jobs))
    side = math.isqrt(done)
    first = jobs[: side**2]
    is_square = len({job.settings[size] for job in first for size in "mn"}) == side
    return first if is_square and side >= _LEAST_SIDE else []


def _losses(result: Mapping[str, Any]) -> Iterator[tuple[str, str, np.ndarray]]:
    for reading, found in result.get("losses", {}).items():
        for test, loss in found["trained"].items():
            yield reading, test, np.array([loss, found["untrained"][test]], dtype=float)


def _rows(record: Record) -> Iterator[dict[str, Any]]:
    if record.result is None:
        return
    known = {"embeddings": "end_to_end", "words": "all", **record.settings, **record.result}
    row = {name: known[name] for name in ("part", "m", "n", "seed", "embeddings", "words")}
    row |= {"part": known.get("way", row["part"]), "accuracy": known["accuracy"]}
    found = [(reading, test, *pair.tolist()) for reading, test, pair in _losses(record.result)]
    for values in found or [(None,) * 4]:
        yield row | dict(zip(("reading", "test", "loss", "untrained_loss"), values, strict=True))


def _shifts(
    records: Sequence[Record], accuracy: np.ndarray, sizes: Sequence[int]
) -> dict[str, dict[str, Estimate]]:
    """Fit slopes to each retrained network's gain over the grid's network of its size."""
    gains: dict[str, dict[tuple[int, int], float]] = defaultdict(dict)
    for record in records:
        m, n, way = (record.settings[key] for key in ("m", "n", "way"))
        score = record.result["accuracy"] if record.result else np.nan
        gains[way][m, n] = score - accuracy[sizes.index(m), sizes.index(n)]
    shifts = {}
    for way, gain in gains.items():
        tried = sorted({m for m, _ in gain})
        table = np.array([[gain[m, n] for n in tried] for m in tried])
        if not np.isnan(table).any():
            shifts[way] = per_doubling(table, tried)
    return shifts
