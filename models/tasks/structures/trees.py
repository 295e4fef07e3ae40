"""Trees as labelled brackets: the best tree for given span scores, and evalb's count."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...errors import ModelError

Bracket = tuple[int, int, str]
"""A phrase's first word, the word after its last, and its label."""

# evalb's COLLINS.prm.
_PUNCTUATION = frozenset([",", ":", "``", "''", "."])
_SAME_LABEL = {"PRT": "ADVP"}


class Tree(NamedTuple):
    """Each word's part of speech, and the phrases in the order in which their brackets open."""

    tags: Sequence[str]
    brackets: Sequence[Bracket]


def cky(scores: np.ndarray) -> list[tuple[int, int]]:
    """Return the spans, parents first, of the binary tree with the greatest sum of scores.

    ``scores[i, j]`` is the score of words i to j - 1, so n words need (n + 1, n + 1) of them.

    >>> scores = np.zeros((4, 4))
    >>> scores[0, 2] = 1
    >>> cky(scores)
    [(0, 3), (0, 2), (0, 1), (1, 2), (2, 3)]
    """
    length = len(scores) - 1
    # The chart is held twice, so that all left parts and all right parts are plain slices.
    by_start, by_end = np.zeros((2, length + 1, length + 1))
    left_size = np.zeros((length + 1, length + 1), dtype=np.int64)
    for size in range(1, length + 1):
        count, best = length - size + 1, scores.diagonal(size)
        if size > 1:
            splits = by_start[:count, 1:size] + by_end[size:, size - 1 : 0 : -1]
            left_size[:count, size] = splits.argmax(axis=1) + 1
            best = best + splits.max(axis=1)
        by_start[:count, size] = by_end[size:, size] = best
    spans, waiting = [], [(0, length)]
    while waiting:
        start, end = waiting.pop()
        spans.append((start, end))
        if end - start > 1:
            middle = start + int(left_size[start, end - start])
            waiting += [(middle, end), (start, middle)]
    return spans


def bracket_counts(gold: Tree, predicted: Tree) -> tuple[int, int, int]:
    """Count the matched, true and predicted brackets, as evalb does with COLLINS.prm.

    Words that the true tree tags as punctuation are deleted from both trees, PRT equals ADVP,
    and a bracket that occurs twice counts twice. Parts of speech are not brackets.
    """
    (tags, true), (other_tags, guessed) = gold, predicted
    if len(tags) != len(other_tags):
        raise ModelError(
            f"two trees must have the same words to be compared; got {len(tags)} words "
            f"and {len(other_tags)}"
        )
    place = [0, *accumulate(tag not in _PUNCTUATION for tag in tags)]
    one, other = (
        Counter(
            (place[start], place[end], _SAME_LABEL.get(label, label))
            for start, end, label in brackets
            if place[start] < place[end]
        )
        for brackets in (true, guessed)
    )
    return (one & other).total(), one.total(), other.total()
