"""What far context is worth at each gap: the estimates, their intervals, and the verdict."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from rnnscope_core.results import Block, Result, Table

from ..errors import SeprankError
from ..tensor.entries import Array
from .windows import MIN_PAIRS

_ABLATIONS = ("cut", "swap")
# To say that no use was seen takes this many pairs, and an interval that ends below this gain.
_PAIRS_TO_DENY, _SMALL_GAIN = 8, 0.1
_Found = TypeVar("_Found", bound=Result)


@dataclass(frozen=True, eq=False)
class ByGap(Result, Mapping[int, _Found]):
    """A result that maps each gap to what was found there."""

    by_gap: Mapping[int, _Found]

    def __getitem__(self, gap: int) -> _Found:
        return self.by_gap[gap]

    def __iter__(self) -> Iterator[int]:
        return iter(self.by_gap)

    def __len__(self) -> int:
        return len(self.by_gap)


def gap_records(by_gap: Mapping[int, Result]) -> list[dict[str, Any]]:
    """Return each gap's findings, as JSON."""
    return [{"gap": gap, **found.to_dict()} for gap, found in by_gap.items()]


@dataclass(frozen=True, eq=False)
class Gain(Result):
    """A rise in the loss, in nats a token, with its 95% interval over pairs of documents."""

    gain: float
    interval: tuple[float, float]

    def _blocks(self) -> Iterator[str]:
        low, high = self.interval
        known = f"{self.gain:z.3f} ({low:z.3f} to {high:z.3f})"
        yield known if math.isfinite(low) else "too few windows"


@dataclass(frozen=True, eq=False)
class LayerSwap(Gain):
    """The rise when only some layers are swapped: "1" is the bottom one, and "2–4" are three."""

    name: str


class Scored(NamedTuple):
    """The targets at one gap. Each array has a row for each window, and a column for each target.

    ``pair`` numbers a window's pair of documents. ``added`` holds the loss under the key "loss",
    and what each ablation adds to it under its name, or its range of layers. It is NaN past a
    document's end, and where a window was not shuffled.
    """

    pair: NDArray[np.int64]
    document: NDArray[np.int64]
    position: NDArray[np.int64]
    added: Mapping[str | range, Array]


@dataclass(frozen=True, eq=False)
class GapGain(Gain):
    """What the context beyond one gap is worth. The gain is the smaller of ``cut`` and ``swap``.

    Attributes
    ----------
    cut, swap
        The rise in the loss when far context is removed, and when another document's replaces it.
    shuffle
        The rise when its tokens are shuffled. This shows sensitivity to order, and is no gain.
    layers
        With ``by_layer``, the rise from swapping each layer alone, and then with all above it.
    far_context
        How far before the gap the windows began, if that left out the start of any document.
    windows, pairs
        How many windows were scored, and from how many pairs of documents.
    """

    cut: float
    swap: float
    shuffle: Gain
    layers: tuple[LayerSwap, ...]
    far_context: int | None
    windows: int
    pairs: int
    scored: Scored

    _omitted = ("scored",)

    @classmethod
    def of(cls, scored: Scored, bands: Mapping[range, str], far: int | None) -> "GapGain":
        """Summarise the targets of one gap."""
        found = {name: mean_gain(values, scored.pair) for name, values in scored.added.items()}
        cut, swap = (found[name] for name in _ABLATIONS)
        low, high = map(min, cut.interval, swap.interval)
        layers = tuple(LayerSwap(**vars(found[band]), name=name) for band, name in bands.items())
        counts = len(scored.pair), len(set(scored.pair))
        rises = cut.gain, swap.gain, found["shuffle"], layers
        return cls(min(cut.gain, swap.gain), (low, high), *rises, far, *counts, scored)

    @property
    def token_gains(self) -> Array:
        """Each target's gain under the smaller ablation, as (windows, targets)."""
        return self.scored.added["cut" if self.cut <= self.swap else "swap"]


def mean_gain(values: Array, pairs: NDArray[np.int64]) -> Gain:
    """Average (windows, targets) values, so that every distance from the cut counts alike.

    The interval is Student's, on a jackknife over pairs. A few tokens carry most of a gain, so it
    is widened on the side of the skew, by the first term of the Edgeworth expansion.
    """
    known = ~np.isnan(values)
    weights, scored = known / np.maximum(known.sum(axis=0), 1), known.any(axis=1)
    groups = np.unique(pairs[scored], return_inverse=True)[1]
    sums, counts = (
        np.bincount(groups, one[scored].sum(axis=1))
        for one in (np.nan_to_num(values) * weights, weights)
    )
    mean = float(sums.sum() / counts.sum()) if len(sums) else math.nan
    if len(sums) < MIN_PAIRS:
        return Gain(mean, (-math.inf, math.inf))
    without = (sums.sum() - sums) / (counts.sum() - counts)
    even = counts.sum() ** 2 / (counts**2).sum()  # Uneven pairs count for fewer.
    factor, spread = float(stdtrit(max(even - 1, 1), 0.975)), float(without.std())
    skew = float(np.mean((without.mean() - without) ** 3)) / spread**3 if spread > 1e-12 else 0.0
    extra = skew * (2 * factor**2 + 1) / (6 * math.sqrt(len(sums)))
    error = spread * math.sqrt(len(sums) - 1)
    low, high = min(extra, 0) - factor, max(extra, 0) + factor
    return Gain(mean, (mean + low * error, mean + high * error))


@dataclass(frozen=True, eq=False)
class ContextAblation(ByGap[GapGain]):
    """What far context is worth to a model: ``result[gap]``. It prints its verdict and a table.

    Attributes
    ----------
    unit
        What gaps and losses are counted in: "tokens", or "words" if ids were given word by word.
    targets
        The targets of a window at each gap.
    samples
        The number of windows that was asked for, or chosen. Give it to repeat the run.
    temperature
        What the logits were divided by.
    least_gain
        A smaller gain is not counted. It is higher for a model that hardly predicts the text.
    loss_by_position
        The mean loss of the first token of a document, of the second, and so on, without that
        temperature. The first is NaN if the model has no start token.
    subject
        What the verdict is about.
    notes
        What was assumed, and whatever casts doubt on the estimates.
    """

    unit: str
    targets: int
    samples: int
    temperature: float
    least_gain: float
    loss_by_position: Array
    subject: str
    notes: tuple[str, ...]
    _design: Mapping[str, object]

    _omitted = ("by_gap",)
    _derived = ("verdict", "reach", "gaps")

    @property
    def gaps(self) -> list[dict[str, Any]]:
        """Each gap's findings, as JSON."""
        return gap_records(self)

    def shows(self, found: Gain) -> bool:
        """Whether a gain counts: its interval lies above 0, and it reaches ``least_gain``."""
        return found.interval[0] > 0 and found.gain >= self.least_gain

    @property
    def reach(self) -> int:
        """The widest gap up to which every gap shows a gain, or 0 if the first does not."""
        reach = 0
        for gap, found in self.items():
            if not self.shows(found):
                break
            reach = gap
        return reach

    @property
    def verdict(self) -> str:
        """The answer, in one sentence."""
        gap = next((gap for gap in self if gap > self.reach), None)
        uses = f"On this text, {self.subject} uses at least {self._count(self.reach)} of context"
        if gap is None:
            return f"{uses}; no wider gap was measured."
        if obstacle := self._obstacle(gap):
            if self.reach:
                return f"{uses}; beyond that, we cannot tell, as {obstacle}."
            return f"We cannot tell how far back {self.subject} looks: {obstacle}."
        found = self[gap]
        least = self._nats(max(found.gain - found.interval[0], self.least_gain))
        unseen = f"a gain under {least} would not have been seen"
        if not np.nan_to_num(found.scored.added["swap"]).any():
            past = self._count(gap)
            unseen = (
                f"swapping the context past {past} changed no loss in {found.windows:,} windows"
            )
        back = f"{self._count(gap + found.far_context)} back" if found.far_context else ""
        if self.reach:
            return f"{uses}; beyond that, {unseen}{back and f', looking up to {back}'}."
        stretch = f"between {gap:,} and {back}" if back else f"beyond {self._count(gap)}"
        return f"On this text, {self.subject} shows no gain from context {stretch}; {unseen}."

    def _obstacle(self, gap: int) -> str | None:
        """Say why the first gap that shows no gain does not show the lack of one either."""
        found, (low, high) = self[gap], self[gap].interval
        if found.pairs < (MIN_PAIRS if self.reach else _PAIRS_TO_DENY):
            return f"a gap of {gap:,} was scored in only {2 * found.pairs} documents"
        if low > 0:
            least = self._nats(self.least_gain)
            return f"the gain at a gap of {gap:,} is under {least}, as chance can give"
        if any(self.shows(self[wider]) for wider in self if wider > gap):
            return f"a gap of {gap:,} shows no gain, but a wider one does"
        if high > _SMALL_GAIN and not self.reach:
            return f"the gain at a gap of {gap:,} could be nothing, or {self._nats(high)}"
        return None

    def minus(self, other: "ContextAblation") -> dict[int, Gain]:
        """Return, for each gap, how much more far context is worth here than to ``other``.

        Only the windows that both scored count, so the luck that they share drops out. Measure both
        on the same documents, with the same gaps, targets and seed. If their ids differ, give the
        documents word by word. If one reads less at once, give both that ``window``.
        """
        theirs = other._design if isinstance(other, ContextAblation) else {}
        if differing := [key for key, own in self._design.items() if own != theirs.get(key)]:
            key = differing[0]
            sizes = f" ({self._design[key]} and {theirs[key]})" if key == "window" else ""
            raise SeprankError(
                "a paired difference needs two results of ablate_context on the same documents, "
                f"with the same options; these differ in their {key}{sizes}"
            )
        return {
            gap: _difference(self[gap].scored, other[gap].scored) for gap in self if gap in other
        }

    def token_table(self) -> Table:
        """Return a row for each target at each gap. Documents and positions count from 0."""
        rows: list[Sequence[object]] = []
        for gap, found in self.items():
            _, document, position, added = found.scored
            columns = document, position, added["loss"], added["cut"], added["swap"]
            flat = (column.ravel().tolist() for column in (*columns, found.token_gains))
            rows += [
                (gap, *row) for row in sorted(zip(*flat, strict=True)) if not math.isnan(row[2])
            ]
        return Table(["gap", "document", "position", "loss", "cut", "swap", "gain"], rows)

    def _blocks(self) -> Iterator[Block]:
        yield self.verdict
        yield from self.tables()
        yield from (f"note: {note}" for note in self.notes)

    def tables(self) -> Iterator[Block]:
        """Yield the gains and the layers' swaps, each with what it means."""
        one = self.unit.removesuffix("s")
        rows = []
        for gap, at in self.items():
            rises = (f"{rise:z.3f}" if at.windows else "" for rise in (at.cut, at.swap))
            shuffle = at.shuffle if math.isfinite(at.shuffle.interval[0]) else ""
            rows.append([gap, at, *rises, shuffle, at.windows])
        headers = ["gap", "gain (95% interval)", "cut", "swap", "shuffle", "windows"]
        yield Table(headers, rows, headers)
        yield (
            f"The figures are nats a {one} (a nat is 1.44 bits). Each is the rise in the loss on "
            f"the {self._count(self.targets)} after the gap, when all before the gap is cut off, "
            "swapped for another document's, or shuffled. The gain is the smaller of cut and swap. "
            "A shuffle shows only that the model is sensitive to order. The logits were divided by "
            f"a fitted temperature of {self.temperature:.3g}."
        )
        if layers := next(iter(self.values())).layers:
            named = "layer 1 is the bottom"
            if not layers[0].name[0].isdecimal():
                named = "as they cannot be told apart, these are the tensors of the state"
            yield (
                f"Next is the rise when only some layers' memory is swapped; {named}. "
                "A * marks a clear rise. Layers back each other up, so these do not add up."
            )
            rows = [
                [layer.name, *(self._starred(at.layers[number]) for at in self.values())]
                for number, layer in enumerate(layers)
            ]
            yield Table.of_numbers(["layers", *(f"gap {gap}" for gap in self)], rows)

    def _starred(self, found: Gain) -> str:
        if not math.isfinite(found.interval[0]):
            return ""
        return f"{found.gain:z.3f}" + ("*" if self.shows(found) else " ")

    def _count(self, number: int) -> str:
        return f"{number:,} {self.unit.removesuffix('s' * (number == 1))}"

    def _nats(self, gain: float) -> str:
        digits = np.format_float_positional(gain, 2, fractional=False, trim="-")
        return f"{digits} nats a {self.unit.removesuffix('s')}"


def _difference(first: Scored, second: Scored) -> Gain:
    """Use min(a₁, a₂) − min(b₁, b₂) = minᵢ maxⱼ (aᵢ − bⱼ), for the estimate and for each end."""
    keys = (one.document[:, 0] * 2**32 + one.position[:, 0] for one in (first, second))
    _, mine, theirs = np.intersect1d(*keys, return_indices=True)  # type: ignore[call-overload]
    table = [
        [
            mean_gain(first.added[own][mine] - second.added[other][theirs], first.pair[mine])
            for other in _ABLATIONS
        ]
        for own in _ABLATIONS
    ]
    ends = np.array([[(one.gain, *one.interval) for one in row] for row in table])
    gain, low, high = ends.max(axis=1).min(axis=0).tolist()
    return Gain(gain, (low, high))
