"""A permutation group's order, invariants and name."""

from typing import Any, NamedTuple

import numpy as np

from .chain import Chain


class Facts(NamedTuple):
    order: int | None
    name: str | None
    solvable: bool | None
    invariants: dict[str, Any]


def study_group(permutations: np.ndarray) -> Facts:
    series = [Chain(permutations)]
    while (derived := series[-1].derived()).order < series[-1].order:
        series.append(derived)
    return Facts(series[0].order, None, series[-1].order == 1, {})
