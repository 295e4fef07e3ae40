"""Drawing windows from documents, in pairs that can trade their far context.

A window is far context, and then the rest. At each gap, the targets are the tokens that begin that
far into the rest. So one reading of the rest serves every gap.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..errors import SeprankError
from .scores import Ids, read_ids

MIN_PAIRS = 4
_FAR = 1024  # Far context is kept up to this length, or to four times the widest gap.
_WIDE = 64  # A wider gap costs more, so it is sure of fewer windows.
_ASIDE_SHARE, _SHUFFLED_SHARE = 8, 4


class Document(NamedTuple):
    """A text's ids. Its i-th token or word takes those from ``bounds[i]`` to ``bounds[i + 1]``."""

    ids: Ids
    bounds: Ids

    @property
    def length(self) -> int:
        return len(self.bounds) - 1


class Window(NamedTuple):
    """One place in two documents. The far context ends at ``start``, and ``gaps`` are scored."""

    documents: tuple[int, int]
    start: int
    gaps: tuple[int, ...]
    shuffled: bool = False


def read_documents(documents: Iterable[Sequence[Any]]) -> tuple[list[Document], str]:
    """Check the documents, and tell whether they are counted in tokens or in words."""
    if isinstance(documents, str) or not np.iterable(documents):
        raise SeprankError(f"documents must be lists of ids; got {documents!r:.60}")
    found, unit = [], "tokens"
    for given in documents:
        given = given.tolist() if hasattr(given, "tolist") else given
        if isinstance(given, str) or not isinstance(given, Sequence):
            raise SeprankError(f"each of the documents must be a list of ids; got {given!r:.60}")
        bounds = np.arange(len(given) + 1)
        if given and all(isinstance(word, list | tuple) for word in given):
            bounds, given, unit = np.cumsum([0, *map(len, given)]), list(chain(*given)), "words"
        ids = read_ids("documents", [given])[0] if given else np.empty(0, dtype=np.int64)
        found.append(Document(ids, bounds))
    if not any(len(document.ids) for document in found):
        raise SeprankError("documents must hold some ids; got none")
    return found, unit


class Windows:
    """All the windows of some documents, in one random order.

    Documents of like length are paired. A pair's windows follow each other at steps of ``targets``,
    after an opening that is only ever far context. The order is stratified: any first part of it
    takes about the same share of every pair's windows. Its last eighth is set aside.

    ``limit`` is the longest window. Without ``gaps``, they are the powers of two that fit.
    """

    def __init__(
        self,
        documents: Sequence[Document],
        gaps: Sequence[int] | None,
        targets: int,
        limit: int,
        seed: int,
    ) -> None:
        random = np.random.default_rng(seed)
        lengths = np.array([document.length for document in documents])
        distinct = {one.ids.tobytes(): at for at, one in reversed(list(enumerate(documents)))}
        kept = random.permutation(sorted(at for at in distinct.values() if lengths[at]))
        self.repeats = int(np.count_nonzero(lengths)) - len(kept)
        kept = kept[np.argsort(-lengths[kept], kind="stable")]
        self.pairs = kept[: len(kept) // 2 * 2].reshape(-1, 2)
        usual = min(int(np.median(np.repeat(lengths[kept], lengths[kept]))), limit)
        self.targets = targets if usual >= 2 * targets else min(max(usual // 4, 1), targets)

        shorter = lengths[self.pairs[:, 1]]
        widest = _room(shorter[:MIN_PAIRS].min(initial=limit if len(shorter) else 0)) - self.targets
        self.gaps = tuple(gaps or (2**power for power in range(max(widest, 1).bit_length())))
        self._chosen = gaps
        self.far = min(max(4 * self.gaps[-1], _FAR), limit - self.gaps[-1] - self.targets)
        if self.far < 1:
            raise SeprankError(
                f"a gap of {self.gaps[-1]:,} with {self.targets} targets leaves no far context in "
                f"a window of {limit:,}, which is the most that is read; lower the gaps"
            )

        found = [np.empty((4, 0))]
        for pair, length in enumerate(shorter):
            last, first = length - self.targets, max(min(self.gaps[-1], length // 4), 1)
            if gaps and gaps[-1] < last:  # A gap that the user asks for may shorten the opening.
                first = min(first, last - gaps[-1])
            if fitting := [gap for gap in self.gaps if first + gap <= last]:
                first += random.integers(min(self.targets, last - first - fitting[-1] + 1))
                starts = np.arange(first, last - fitting[0] + 1, self.targets)
                turns = (random.permutation(len(starts)) + random.random()) / len(starts)
                found.append(np.array([np.full(len(starts), pair), starts, last - starts, turns]))
        table = np.hstack(found)
        self._pair, self._start, self._room = table[:3, np.argsort(table[3])].astype(np.int64)
        self._scored = len(self._pair) - (len(self._pair) + _ASIDE_SHARE // 2) // _ASIDE_SHARE

    def __len__(self) -> int:
        """How many windows can be scored."""
        return 2 * self._scored

    def gaps_for(self, samples: int) -> tuple[int, ...]:
        """Return the gaps. Past 256, one of the default ones needs an eighth as many samples."""
        widest = _WIDE * max(samples // (2 * MIN_PAIRS), MIN_PAIRS)
        return tuple(gap for gap in self.gaps if self._chosen or gap <= widest)

    def draw(self, samples: int) -> list[Window]:
        """Return the first ``samples`` windows, each with the gaps that fit in it.

        A gap that fits in too few of them takes its next windows too. Those count for no other
        gap, so that every gap's windows are a fair sample of those that it fits in.
        """
        count, scored = -(-samples // 2), dict[int, list[int]]()
        for gap in self.gaps_for(samples):
            fitting = np.flatnonzero(self._room[: self._scored] >= gap)
            firsts = np.sort(np.unique(self._pair[fitting], return_index=True)[1])
            enough = max(int(np.searchsorted(fitting, count)), count * _WIDE // max(gap, _WIDE))
            for at in {*fitting[:enough], *fitting[firsts[: min(count, MIN_PAIRS)]]}:
                scored.setdefault(at, []).append(gap)
        shuffled = max(count // _SHUFFLED_SHARE, MIN_PAIRS)
        return [self._window(at, tuple(scored[at]), at < shuffled) for at in sorted(scored)]

    def aside(self, targets: int) -> list[Window]:
        """Return windows that are never scored, with about so many targets, to fit a temperature.

        Each has up to 64 targets in a row, which spares reading far context.
        """
        found = []
        for at in range(len(self._pair) - 1, self._scored - 1, -1):
            last = min(self._room[at], self.gaps[-1], self.gaps[0] + max(_WIDE - self.targets, 0))
            found.append(self._window(at, (*range(self.gaps[0], last, self.targets), int(last))))
            if (targets := targets - 2 * (last - self.gaps[0] + self.targets)) <= 0:
                break
        return found

    def _window(self, at: int, gaps: tuple[int, ...], shuffled: bool = False) -> Window:
        first, second = self.pairs[self._pair[at]].tolist()
        return Window((first, second), int(self._start[at]), gaps, bool(shuffled))


def _room(length: int) -> int:
    """Return what is left of a length after its first quarter."""
    return int(length - max(length // 4, 1))
