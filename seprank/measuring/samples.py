"""Checking the caller's ids, and drawing a sample of sentences from them."""

from collections.abc import Iterable, Sequence, Sized
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..bounds import checked_cut
from ..errors import SeprankError, TooLargeError, check_int

Ids = NDArray[np.int64]
Text = Sequence[int | Sequence[int]]
"""A text's ids, or for each of its words a list of ids."""
_Sentence = TypeVar("_Sentence", bound=Text)

MAX_SAMPLE = 2048


class Document(NamedTuple):
    """A text's ids. Its i-th token or word takes those from ``bounds[i]`` to ``bounds[i + 1]``."""

    ids: Ids
    bounds: Ids

    @property
    def length(self) -> int:
        return len(self.bounds) - 1


def read_ids(name: str, given: ArrayLike) -> Ids:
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


def read_gaps(given: Iterable[int], min: int) -> list[int]:
    """Return the distinct gaps in order, or refuse them."""
    if isinstance(given, str) or not np.iterable(given) or not (given := list(given)):
        raise SeprankError(f"gaps must list one gap or more, as ({min}, 2) or [4]; got {given!r}")
    return sorted({check_int("a gap", gap, min=min) for gap in given})


def read_sample(name: str, given: ArrayLike) -> Ids:
    """Return one side of a sample."""
    ids = read_ids(name, given)
    if len(ids) > MAX_SAMPLE:
        raise TooLargeError(f"a sample may have {MAX_SAMPLE:,} {name}; got {len(ids):,}")
    return ids


def read_documents(documents: Iterable[Text]) -> tuple[list[Document], str]:
    """Check the documents, and tell whether they are counted in tokens or in words."""
    if isinstance(documents, str) or not np.iterable(documents):
        raise SeprankError(f"documents must be lists of ids; got {documents!r:.60}")
    found, unit = [], "tokens"
    for given in documents:
        given = given.tolist() if hasattr(given, "tolist") else given
        if isinstance(given, str) or not isinstance(given, Sequence):
            raise SeprankError(f"each of the documents must be a list of ids; got {given!r:.60}")
        words = [word for word in given if isinstance(word, list | tuple)]
        bounds = np.arange(len(given) + 1)
        if 0 < len(words) == len(given):
            bounds, given, unit = np.cumsum([0, *map(len, words)]), list(chain(*words)), "words"
        ids = read_ids("documents", [given])[0] if given else np.empty(0, dtype=np.int64)
        found.append(Document(ids, bounds))
    if not any(len(document.ids) for document in found):
        raise SeprankError("documents must hold some ids; got none")
    return found, unit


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
    size = check_int("size", size, max=MAX_SAMPLE)
    length = check_int("length", length, min=2)
    cut = checked_cut(cut, length)
    long = (ids for ids in read_sentences(sentences) if len(ids) >= length)
    try:
        starts = list(dict.fromkeys(_start(ids, length) for ids in long))
    except TypeError:
        raise SeprankError("each sentence must be a flat list of ids") from None
    if len(starts) < 2 * size:
        raise SeprankError(
            f"a sample of {size} needs {2 * size} sentences of {length} or more tokens that begin "
            f"differently; got {len(starts)}. Lower the size or the length"
        )
    order = np.random.default_rng(check_int("seed", seed, min=0)).permutation(len(starts))
    chosen = read_ids("sentences", [starts[index] for index in order[: 2 * size]])
    return chosen[0::2, :cut], chosen[1::2, cut:]


def read_sentences(sentences: Iterable[_Sentence]) -> list[_Sentence]:
    """Return the sentences as a list, or refuse them."""
    if isinstance(sentences, str) or not np.iterable(sentences):
        raise SeprankError(f"sentences must be lists of ids; got {sentences!r:.60}")
    given = list(sentences)
    for ids in given:
        if isinstance(ids, str) or not isinstance(ids, Sized):
            raise SeprankError(f"each sentence must be a list of ids; got {ids!r:.60}")
    return given


def _start(ids: Text, length: int) -> tuple[int | Sequence[int], ...]:
    start = ids[:length]
    return tuple(start.tolist() if hasattr(start, "tolist") else start)


def read_opening(sentence: Text, length: int) -> Document:
    """Return the first ``length`` words of a sentence, each of which is an id or a list of ids."""
    words = [one if isinstance(one, list | tuple) else [one] for one in _start(sentence, length)]
    if not all(words):
        raise SeprankError("each word of a sentence must have one id or more; got an empty one")
    ids = read_ids("sentences", [list(chain(*words))])[0]
    return Document(ids, np.cumsum([0, *map(len, words)]))
