"""The draws and the cosine that the geometric measurements share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..errors import LiegroupError

Ids = NDArray[np.int64]
Values = NDArray[np.float64]


def with_pairs(sentences: Sequence[Sequence[int]]) -> list[Ids]:
    """Keep the sentences of two words or more."""
    varied = sum(len(set(ids)) > 1 for ids in sentences)
    if varied < 2:
        raise LiegroupError(
            f"the geometry needs at least 2 sentences with 2 different words each; got {varied}"
        )
    return [np.array(ids) for ids in sentences if len(ids) > 1]


def shuffle_words(sentences: Sequence[Ids], random: np.random.Generator) -> list[Ids]:
    """Deal all the words out again, keeping each word's frequency and each sentence's length."""
    ends = np.cumsum([len(ids) for ids in sentences])
    return np.split(random.permutation(np.concatenate(sentences)), ends[:-1])


def other_positions(positions: Ids, count: int, random: np.random.Generator) -> Ids:
    """For each of ``positions``, draw uniformly another one below ``count``."""
    return (positions + random.integers(1, count, size=len(positions))) % count


def cosines(first: Values, second: Values) -> Values:
    """Eq. 3.4 with the norms that it lacks in print, row by row; NaN where a vector is zero."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    with np.errstate(invalid="ignore"):
        return np.clip((first * second).sum(-1) / lengths, -1, 1)
