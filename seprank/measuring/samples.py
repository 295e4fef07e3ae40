"""Samples of prefixes and suffixes: checking a caller's, and drawing them from sentences."""

from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._checks import whole_number
from ..errors import SeprankError, TooLargeError

Ids = NDArray[np.int64]

MAX_SAMPLE = 2048


def read_ids(name: str, given: Any) -> Ids:
    """Return a 2-D array of ids, or refuse it by name."""
    try:
        ids = np.asarray(given.cpu() if hasattr(given, "cpu") else given)
    except ValueError:
        raise SeprankError(f"{name} must all have one length; got ragged rows") from None
    if ids.size == 0:
        raise SeprankError(f"{name} must not be empty; got shape {ids.shape}")
    if ids.ndim != 2 or ids.dtype.kind not in "iu":
        raise SeprankError(
            f"{name} must be integer ids of shape (count, length), not ragged; "
            f"got {ids.dtype} of shape {ids.shape}"
        )
    ids = ids.astype(np.int64)
    if ids.min() < 0:
        raise SeprankError(f"ids count from 0; {name} hold {ids.min()}, outside any vocabulary")
    return ids


def read_sample(name: str, given: Any) -> Ids:
    """Return one side of a sample."""
    ids = read_ids(name, given)
    if len(ids) > MAX_SAMPLE:
        raise TooLargeError(f"a sample may have {MAX_SAMPLE:,} {name}; got {len(ids):,}")
    return ids


def draw_sample(
    sentences: Iterable[Sequence[int]],
    *,
    size: int,
    length: int,
    cut: int | None = None,
    seed: int = 0,
) -> tuple[Ids, Ids]:
    """Return ``size`` prefixes and ``size`` suffixes, each from a sentence of its own.

    >>> draw_sample([[1, 2, 3, 4], [5, 6], [7, 8, 9]], size=1, length=3, cut=2)
    (array([[1, 2]]), array([[9]]))

    A prefix is the first ``cut`` ids of a sentence, and a suffix runs from there to ``length``.
    Shorter sentences are passed over, and so are repeats. No prefix meets its own suffix: such a
    pair is far likelier than the rest, and enough of them make any matrix look full in rank. One
    seed picks the same sentences at every cut.
    """
    size = whole_number("size", size, most=MAX_SAMPLE)
    length = whole_number("length", length, least=2)
    cut = length // 2 if cut is None else whole_number("cut", cut)
    if cut >= length:
        raise SeprankError(f"cut must leave a word on each side, so be below {length}; got {cut}")
    long = (ids for ids in sentences if _count(ids) >= length)
    starts = list(dict.fromkeys(_start(ids, length) for ids in long))
    if len(starts) < 2 * size:
        raise SeprankError(
            f"a sample of {size} needs {2 * size} sentences of {length} or more tokens that begin "
            f"differently; got {len(starts)}. Lower the size or the length"
        )
    order = np.random.default_rng(whole_number("seed", seed, least=0)).permutation(len(starts))
    chosen = read_ids("sentences", [starts[index] for index in order[: 2 * size]])
    return chosen[0::2, :cut], chosen[1::2, cut:]


def _count(ids: Any) -> int:
    if isinstance(ids, str) or not isinstance(ids, Sized):
        raise SeprankError(f"each sentence must be a list of ids; got {ids!r:.60}")
    return len(ids)


def _start(ids: Any, length: int) -> tuple[int, ...]:
    return tuple(ids[:length].tolist() if hasattr(ids, "tolist") else ids[:length])
