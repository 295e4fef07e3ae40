"""From the stored jobs with frozen vectors to their gap from end-to-end training."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rnnscope.runner.folder import Record

from ..intervals import LATE_GAIN, Estimate, across_folds, across_seeds, late_gain
from .plan import EMBEDDINGS, PIECES

# A split trains on eight times as many texts as it tests, as one of nine folds would.
_LIKE_FOLDS = 9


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


def compare_vectors(records: Sequence[Record]) -> Pretrained | None:
    """Pair each frozen network with the one that learned its vectors, as far as both have run."""
    results = [{**record.settings, **record.result} for record in records if record.result]
    if not results:
        return None
    groups = defaultdict(list)
    for one in results:
        groups[one["n"], one["words"]].append(one)
    comparisons = (_comparison(*key, groups[key]) for key in sorted(groups))
    return Pretrained(
        m=results[0]["m"],
        coverage=results[0]["coverage"],
        comparisons=tuple(filter(None, comparisons)),
        complete=len(results) == len(records),
        learned=any(result["learned"] for result in results),
    )


def _comparison(n: int, words: str, results: list[dict[str, Any]]) -> Comparison | None:
    runs: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for one in results:
        runs[one["seed"]][one["embeddings"]] = np.array(list(one["right"]), dtype=int)
    pairs = [[run[kind] for kind in EMBEDDINGS] for run in runs.values() if len(run) == 2]
    if not pairs:
        return None
    estimate = partial(across_folds, folds=_LIKE_FOLDS) if words == PIECES else across_seeds
    own, frozen = zip(*pairs, strict=True)
    gaps = [first - second for first, second in pairs]
    curves = filter(None, (one.get("validation") for one in results))
    rising = sum(late_gain(curve) > LATE_GAIN for curve in curves)
    return Comparison(n, words, len(pairs), estimate(own), estimate(frozen), estimate(gaps), rising)
