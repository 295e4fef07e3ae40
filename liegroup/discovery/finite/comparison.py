"""Whether the monoid that a model has is the task's own, a quotient of it, or neither."""

from typing import Any, Literal

import numpy as np

from ...errors import LiegroupError
from ...inputs import read_count
from .chain import Chain
from .maps import TooLarge, distinct, ranks, read_maps, side_by_side
from .monoids import list_monoid

Relation = Literal["same", "quotient", "other", "unknown"]


def relation(found_maps: Any, true_maps: Any, *, max_order: int = 100_000) -> Relation:
    """Compare two monoids as the same words generate them.

    >>> relation([[1, 0]], [[1, 2, 3, 0]]), relation([[1, 2, 3, 0]], [[1, 0]])
    ('quotient', 'other')

    The answer is "same" when two sequences act alike in one exactly when they do in the other.
    It is "quotient" when the found monoid merges more sequences, and keeps none apart that the
    true one merges. "unknown" needs a monoid past ``max_order`` that no shortcut settles.
    """
    found, true = read_maps("found_maps", found_maps), read_maps("true_maps", true_maps)
    if len(found) != len(true):
        raise LiegroupError(f"both must have the same words; got {len(found)} and {len(true)}")
    max_order = read_count("max_order", max_order)
    onto = _determines(true, found, max_order)
    if not onto:
        return "unknown" if onto is None else "other"
    back = _determines(found, true, max_order)
    return "unknown" if back is None else "same" if back else "quotient"


def _determines(source: np.ndarray, target: np.ndarray, max_order: int) -> bool | None:
    """Tell whether a sequence's map in ``source`` fixes its map in ``target``."""
    states = source.shape[1]
    both = distinct(side_by_side([source, target]))
    if _simulates(both[:, :states], both[:, states:] - states):
        return True
    if (ranks(source) == states).all():
        if (ranks(target) < target.shape[1]).any():
            return False
        try:
            return Chain(both).order == Chain(source).order
        except TooLarge:
            pass
    elements, complete, _ = list_monoid(both, max_order)
    if len(distinct(elements[:, :states])) < len(elements):
        return False
    return complete or None


def _simulates(source: np.ndarray, target: np.ndarray) -> bool:
    """Tell whether maps of states that respect the words cover ``target``, which is enough."""
    reached, covered = np.zeros(source.shape[1], bool), np.zeros(target.shape[1], bool)
    for root in range(source.shape[1]):
        if reached[root]:
            continue
        # Follow the root in the source, and beside it every state of the target that still fits.
        images, queue = {root: np.arange(target.shape[1], dtype=target.dtype)}, [root]
        fits = np.flatnonzero(~covered)
        for state in queue:
            reached[state] = True
            for word, after in enumerate(source[:, state].tolist()):
                if after not in images:
                    images[after] = target[word][images[state]]
                    queue.append(after)
                elif len(fits):
                    fits = fits[target[word][images[state][fits]] == images[after][fits]]
        for image in images.values():
            covered[image[fits]] = True
    return bool(covered.all())
