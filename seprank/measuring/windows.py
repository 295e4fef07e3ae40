"""Drawing windows from documents, in pairs that can trade their far context.

A window is far context, and then the rest. At each gap, the targets are the tokens that begin that
far into the rest. So one reading of the rest serves every gap.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import SeprankError
from .samples import Document, Ids

MIN_PAIRS = 4
_NEAR, _TELLING = 0.2, 16  # Shorter documents can be much alike by chance.
_WIDE = 64  # A wider gap costs more, so it is sure of fewer windows.
_ASIDE_SHARE, _SHUFFLED_SHARE = 8, 4


class Window(NamedTuple):
    """One place in two documents: ``far`` tokens before ``start``, and ``rest`` from there on."""

    documents: tuple[int, int]
    start: int
    far: int
    rest: int
    gaps: tuple[int, ...]
    shuffled: bool


class Windows:
    """All the windows of some documents, in one random order.

    Documents of like length are paired. A pair's windows follow each other at steps of ``targets``,
    after an opening that is only ever far context. The last may run out of targets, so that a
    document's end is scored at every gap. The order is stratified: any first part of it takes about
    the same share of every pair's windows. Its last eighth is set aside.

    ``limit`` is the longest window, which far context may fill if ``fills``. Without ``gaps``, they
    are the powers of two that fit.
    """

    def __init__(
        self,
        documents: Sequence[Document],
        gaps: Sequence[int] | None,
        targets: int,
        limit: int,
        *,
        fills: bool,
        seed: int,
    ) -> None:
        random = np.random.default_rng(seed)
        self.lengths = np.array([document.length for document in documents])
        kept = _distinct(documents, random)
        self.repeats = int(np.count_nonzero(self.lengths)) - len(kept)
        self.pairs = kept[: len(kept) // 2 * 2].reshape(-1, 2)
        shorter = self.lengths[self.pairs[:, 1]]
        enough = int(shorter[:MIN_PAIRS].min(initial=limit if len(shorter) else 0))
        usual = min(int(np.median(np.repeat(self.lengths[kept], self.lengths[kept]))), enough)
        self.targets = targets if usual >= 2 * targets else min(max(usual // 4, 1), targets)

        widest = max(enough - max(enough // 4, 1) - self.targets, 1)
        self.gaps = tuple(gaps or (2**power for power in range(widest.bit_length())))
        self._chosen, self.limit = gaps, limit
        self._far = limit if fills else usual_far(self.gaps[-1])
        if self.far(self.gaps[-1]) < 1:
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
                first += random.integers(self.targets)
                starts = np.arange(first, length - fitting[0], self.targets)
                rooms = np.minimum(length - 1 - starts, fitting[-1])
                turns = (random.permutation(len(starts)) + random.random()) / len(starts)
                found.append(np.array([np.full(len(starts), pair), starts, rooms, turns]))
        table = np.hstack(found)
        self._pair, self._start, self._room = table[:3, np.argsort(table[3])].astype(np.int64)
        self._scored = len(self._pair) - (len(self._pair) + _ASIDE_SHARE // 2) // _ASIDE_SHARE

    def __len__(self) -> int:
        """How many windows can be scored."""
        return 2 * self._scored

    @property
    def longest(self) -> int:
        """The length of the longest window."""
        paired = self.lengths[self.pairs[:1]].max(initial=0)
        return int(min(self._far + self.gaps[-1] + self.targets, self.limit, paired))

    def far(self, gap: int) -> int:
        """Return the most far context before a gap. Within a limit, narrow gaps leave more room."""
        narrow = [one for one in self.gaps if one <= self.limit // 8]
        widest = narrow[-1] if narrow and gap <= narrow[-1] else self.gaps[-1]
        return min(self._far, self.limit - widest - self.targets)

    def gaps_for(self, samples: int) -> tuple[int, ...]:
        """Return the gaps. Past 256, one of the default ones needs an eighth as many samples."""
        widest = _WIDE * max(samples // (2 * MIN_PAIRS), MIN_PAIRS)
        return tuple(gap for gap in self.gaps if self._chosen or gap <= widest)

    def draw(self, samples: int) -> list[Window]:
        """Return the first ``samples`` windows, each with the gaps that fit in it.

        A gap that fits in too few of them takes its next windows too. Those count for no other
        gap, so that every gap's windows are a fair sample of those that it fits in.
        """
        count, scored = -(-samples // 2), dict[tuple[int, int], list[int]]()
        for gap in self.gaps_for(samples):
            fitting, far = np.flatnonzero(self._room[: self._scored] >= gap), self.far(gap)
            firsts = np.sort(np.unique(self._pair[fitting], return_index=True)[1])
            enough = max(int(np.searchsorted(fitting, count)), count * _WIDE // max(gap, _WIDE))
            for at in {*fitting[:enough], *fitting[firsts[: min(count, MIN_PAIRS)]]}:
                scored.setdefault((at, min(self._start[at], far)), []).append(gap)
        shuffled = max(count // _SHUFFLED_SHARE, MIN_PAIRS)
        return [self._window(*key, scored[key], key[0] < shuffled) for key in sorted(scored)]

    def aside(self, targets: int) -> list[Window]:
        """Return windows that are never scored, with about so many targets, to fit a temperature.

        Each has up to 64 targets in a row, which spares reading far context.
        """
        found, first = [], self.gaps[0]
        for at in range(len(self._pair) - 1, self._scored - 1, -1):
            last = min(self._room[at], first + max(_WIDE - self.targets, 0))
            gaps = [*range(first, last, self.targets), int(last)]
            found.append(self._window(at, min(self._start[at], self.far(last)), gaps, False))
            if (targets := targets - 2 * (found[-1].rest - first)) <= 0:
                break
        return found

    def notes(self, targets: int, samples: int) -> Iterator[str]:
        """Say where the windows fall short of the targets, gaps and documents that were given."""
        if self.targets < targets:
            yield f"the documents or the windows are short, so each has {self.targets} targets"
        if len(self.pairs) < MIN_PAIRS:
            yield "an interval needs 8 documents; a long text can be cut into its chapters"
        if self.repeats:
            yield f"copies and near copies of documents were left out ({self.repeats:,})"
        if (measured := self.gaps_for(samples)) != self.gaps:
            wider = self.gaps[len(measured)]
            yield f"a gap of {wider:,} was left out, as it needs {wider // 8:,} samples or more"

    def _window(self, at: int, far: int, gaps: Sequence[int], shuffled: bool) -> Window:
        (longer, shorter), start = self.pairs[self._pair[at]].tolist(), int(self._start[at])
        rest = min(gaps[-1] + self.targets, int(self.lengths[longer]) - start)
        return Window((longer, shorter), start, int(far), rest, tuple(gaps), bool(shuffled))


def usual_far(widest: int) -> int:
    """Return how much far context is kept by default, beside a widest gap."""
    return max(4 * widest, 1024)


def _distinct(documents: Sequence[Document], random: np.random.Generator) -> Ids:
    """Number the documents from the longest down, without those that repeat another.

    Near copies would be paired, and their swap would change nothing. So a document is also left
    out if it differs from the one before it far less than two random documents do.
    """

    def unlike(first: int, second: int) -> float:
        length = min(len(documents[first].ids), len(documents[second].ids))
        return float(np.mean(documents[first].ids[:length] != documents[second].ids[:length]))

    firsts = {one.ids.tobytes(): at for at, one in reversed(list(enumerate(documents)))}
    order = random.permutation(sorted(at for key, at in firsts.items() if key)).tolist()
    near = _NEAR * np.median([*map(unlike, order[:100], order[1:101])] or [0])
    order.sort(key=lambda at: -documents[at].length)
    kept = order[:1]
    for at in order[1:]:
        if documents[at].length < _TELLING or unlike(at, kept[-1]) >= near:
            kept.append(at)
    return np.array(kept)
