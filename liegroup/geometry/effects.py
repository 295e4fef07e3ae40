"""What a change of word, or of initial state, does to a cell's state.

Cantrell (2018) asks whether words that lie close also act alike (Eqs. 3.3 to 3.5 and Figure 16),
and finds the network insensitive to its initial state (§3.2).
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Result, Table, percent, span

from ..actions.action import Action, Cell, Embeddings, NestLike
from ..inputs import Sentence, Sentences, check_int, check_seed, read_inputs
from ..precision import probing
from ..statistics import Interval, mean, mean_interval
from .words import Ids, Values, cosines, other_positions, shuffle_words, with_pairs

_RESAMPLES = 200
_FIRST_WORDS = 30


@dataclass(frozen=True, eq=False)
class PairSample(Result):
    """Pairs of different words, each pair acting on one state.

    Attributes
    ----------
    difference, cosine, distance
        Eqs. 3.3, 3.4 and 3.5 for each pair.
    initial
        Whether the pair acted on the initial state.
    by_distance, by_cosine
        Spearman's correlation of ``difference`` with the distance, and with minus the cosine.
        Ranks are fair to the cosine, which cannot be related to ``difference`` linearly.
    advantage_interval
        The 95% bootstrap interval of ``by_distance − by_cosine``.
    linear_fit, slope, initial_linear_fit, initial_slope
        The R² and the slope of a line in the distance, on later states and on the initial one.
    """

    _omitted = ("difference", "cosine", "distance", "initial")

    difference: Values
    cosine: Values
    distance: Values
    initial: NDArray[np.bool_]
    pairs: int
    by_distance: float
    by_cosine: float
    advantage_interval: Interval
    linear_fit: float
    initial_linear_fit: float
    slope: float
    initial_slope: float

    def _blocks(self) -> list[Block]:
        return _describe({"": self})


@dataclass(frozen=True, eq=False)
class ActionSimilarity(Result):
    """Eq. 3.3 for random pairs of words, pairs from one sentence, and from a shuffled sentence."""

    format = "liegroup.action_similarity"

    random: PairSample
    cooccurring: PairSample
    shuffled: PairSample

    def _blocks(self) -> list[Block]:
        return _describe(vars(self))


def _describe(samples: Mapping[str, PairSample]) -> list[Block]:
    rows = []
    for name, one in samples.items():
        gap = "{:+.2f} to {:+.2f}".format(*one.advantage_interval)
        cells = [f"{one.by_distance:.2f}", f"{one.by_cosine:.2f}", gap]
        for slope, fit in (one.slope, one.linear_fit), (one.initial_slope, one.initial_linear_fit):
            cells += [f"{slope:.3g}", f"{fit:.2f}"]
        rows.append([name, *("n/a" if "nan" in cell else cell for cell in cells)])
    header = ["pairs", "by distance", "by angle", "95% interval of the gap"]
    return [
        "How differently two words act (Eq. 3.3): its rank correlation with their distance and "
        "with their angle, and a line in the distance, fitted apart on the initial state.",
        Table.of_numbers([*header, "slope", "R²", "initial slope", "initial R²"], rows),
    ]


@probing()
def action_similarity(
    cell: Cell,
    embeddings: Embeddings | None = None,
    sentences: Sentences | None = None,
    *,
    initial_state: NestLike | None = None,
    direction: str | None = None,
    pairs: int = 2000,
    seed: int = 0,
) -> ActionSimilarity:
    """Set ‖R_{w1} h − R_{w2} h‖ / ‖h‖ against the cosine and the distance of w1 and w2.

    Where words are added to a large state, their distance tells all and their cosine less:

    >>> random = np.random.default_rng(0)
    >>> words, sentences = random.normal(size=(50, 3)), random.integers(50, size=(20, 5))
    >>> found = action_similarity(torch.add, words, sentences, initial_state=[1e6, 0, 0])
    >>> round(found.random.by_distance, 2), found.random.by_cosine < 0.9
    (1.0, True)

    Parameters
    ----------
    cell, embeddings, sentences, initial_state, direction
        As for :func:`check_axioms`.
    pairs
        How many pairs each sample draws. A pair acts on the state before a random word of a
        sentence. Pairs of one word twice, zero vectors and zero states are left out.

    Notes
    -----
    The result has three samples: ``random`` pairs, ``cooccurring`` pairs from one sentence, and
    pairs from a ``shuffled`` sentence. Each fits a line in the distance on the initial state and on
    later states separately, since their norms differ.
    """
    action, table, rows, start = read_inputs(cell, embeddings, sentences, initial_state, direction)
    pairs = check_int("pairs", pairs, 10)
    random = np.random.default_rng(check_seed(seed))
    real = with_pairs(rows)
    words = np.unique(np.concatenate(real))
    first = random.integers(len(words), size=pairs)
    any_two = words[np.stack([first, other_positions(first, len(words), random)], 1)]

    prefixes, within = _draw_places(real, pairs, random)
    mixed_prefixes, mixed = _draw_places(shuffle_words(real, random), pairs, random)
    return ActionSimilarity(
        random=_measure(action, table, start, prefixes, any_two, random),
        cooccurring=_measure(action, table, start, prefixes, within, random),
        shuffled=_measure(action, table, start, mixed_prefixes, mixed, random),
    )


def _draw_places(
    sentences: Sequence[Ids], count: int, random: np.random.Generator
) -> tuple[list[list[int]], Ids]:
    """Draw words of the text: what precedes each, and the word with another of its sentence."""
    lengths = np.array([len(ids) for ids in sentences])
    prefixes, pairs = [], []
    for row in random.choice(len(sentences), size=count, p=lengths / lengths.sum()):
        ids = sentences[row]
        places = random.choice(len(ids), size=2, replace=False)
        prefixes.append(ids[: places[0]].tolist())
        pairs.append(ids[places])
    return prefixes, np.array(pairs)


def _measure(
    action: Action,
    table: Tensor,
    start: Tensor,
    prefixes: list[list[int]],
    pairs: Ids,
    random: np.random.Generator,
) -> PairSample:
    states = action.read(table, prefixes, start.expand(len(prefixes), 1, -1))
    words = table[torch.as_tensor(pairs, device=table.device)]
    moved = action(words, states)
    ratio = (moved[:, 0] - moved[:, 1]).norm(dim=-1) / states[:, 0].norm(dim=-1)
    first, second = words.cpu().double().numpy().swapaxes(0, 1)
    columns = np.stack(
        [ratio.cpu().double(), cosines(first, second), np.linalg.norm(first - second, axis=-1)]
    )
    kept = np.isfinite(columns).all(0) & (pairs[:, 0] != pairs[:, 1])
    columns = columns[:, kept]
    levels = np.stack([np.unique(column, return_inverse=True)[1] for column in columns])
    resampled = [
        np.subtract(*_rank_correlations(levels[:, random.choice(kept.sum(), size=kept.sum())]))
        for _ in range(_RESAMPLES)
    ]
    by_distance, by_cosine = _rank_correlations(levels)
    half = 1.96 * float(np.std(resampled, ddof=1))
    difference, cosine, distance = columns
    initial = np.array([not prefix for prefix in prefixes])[kept]
    return PairSample(
        difference,
        cosine,
        distance,
        initial,
        pairs=len(difference),
        by_distance=by_distance,
        by_cosine=by_cosine,
        advantage_interval=(by_distance - by_cosine - half, by_distance - by_cosine + half),
        linear_fit=_correlation(distance[~initial], difference[~initial]) ** 2,
        initial_linear_fit=_correlation(distance[initial], difference[initial]) ** 2,
        slope=_slope(distance[~initial], difference[~initial]),
        initial_slope=_slope(distance[initial], difference[initial]),
    )


def _slope(x: Values, y: Values) -> float:
    return float(np.cov(x, y)[0, 1] / x.var(ddof=1)) if len(x) >= 3 and x.std() else math.nan


def _rank_correlations(levels: np.ndarray) -> tuple[float, float]:
    """Take each value as its place among the distinct ones, so that a resample needs no sorting."""
    difference, cosine, distance = (
        ((counts := np.bincount(row)).cumsum() - (counts - 1) / 2)[row] for row in levels
    )
    return _correlation(difference, distance), -_correlation(difference, cosine)


def _correlation(first: Values, second: Values) -> float:
    if len(first) < 3 or not (first.std() and second.std()):
        return math.nan
    return float(np.corrcoef(first, second)[0, 1])


@dataclass(frozen=True)
class OtherStart:
    """The sentences read again from another initial state.

    Attributes
    ----------
    gap
        The mean of |h′ − h| / |h| at the end of a sentence, where h comes from the usual start.
    gap_by_word
        The same after each of the first 30 words, over the sentences that are so long.
    changed
        The share of sentences whose predicted class changes; None without a readout.
    """

    gap: float
    gap_interval: Interval
    gap_by_word: tuple[float, ...] = field(repr=False)
    changed: float | None
    changed_interval: Interval | None


@dataclass(frozen=True)
class InitialStateEffect(Result):
    """What :func:`initial_state_effect` measured, for each other start, with 95% intervals."""

    format = "liegroup.initial_state_effect"

    starts: Mapping[str, OtherStart]
    sentences: int

    def _blocks(self) -> list[Block]:
        header = ["start", "gap in the last state", "95% interval"]
        rows = []
        for name, start in self.starts.items():
            rows.append([name, percent(start.gap), span(start.gap_interval)])
            if start.changed is not None and start.changed_interval is not None:
                rows[-1] += [percent(start.changed), span(start.changed_interval)]
        if len(rows[0]) > len(header):
            header += ["predictions changed", "95% interval"]
        opening = (
            f"{self.sentences:,} sentences were read from other initial states. “opposite” is "
            "minus the usual one, and “visited” is the end of another sentence. The gap is how far "
            "the last state moves, as a share of its length."
        )
        return [opening, Table.of_numbers(header, rows)]


@probing()
def initial_state_effect(
    cell: Cell,
    embeddings: Embeddings | None = None,
    sentences: Sentences | None = None,
    *,
    initial_state: NestLike | None = None,
    direction: str | None = None,
    readout: Callable[[Tensor], Tensor] | None = None,
    seed: int = 0,
) -> InitialStateEffect:
    """Read the sentences from other initial states, and measure what that changes.

    A cell that keeps half of its state forgets the start at that rate:

    >>> found = initial_state_effect(
    ...     lambda x, h: (x + h) / 2, [[1.0]], [[0, 0, 0]], initial_state=[1.0]
    ... )
    >>> found.starts["zero"].gap_by_word
    (0.5, 0.25, 0.125)

    The other starts are ``zero``, ``uniform`` (1/√n), ``opposite`` (minus the usual one) and
    ``random`` (a new direction of length 1 for each sentence), less any that is the usual start.
    The last, ``visited``, is the end of another sentence. It is no choice of initialisation: it
    shows how much a state can matter when it does hold information.

    Parameters
    ----------
    cell, embeddings, sentences, initial_state, direction
        As for :func:`check_axioms`.
    readout
        Maps flat states (batch, n) to scores (batch, classes), to count changed predictions.
    """
    action, table, rows, start = read_inputs(cell, embeddings, sentences, initial_state, direction)
    random = np.random.default_rng(check_seed(seed))
    usual = start.expand(len(rows), -1)
    others = _other_starts(usual, action.read(table, rows, usual[:, None])[:, 0], random)
    states = torch.stack([usual, *others.values()], 1)

    by_word = _gaps_by_word(action, table, rows, states)
    ends = action.read(table, rows, states)
    gaps = _gaps(ends).cpu().numpy()
    classes = None if readout is None else _predictions(readout, ends)
    starts = {}
    for column, name in enumerate(others):
        changed = None if classes is None else classes[:, column + 1] != classes[:, 0]
        starts[name] = OtherStart(
            gap=mean(gaps[:, column]),
            gap_interval=mean_interval(gaps[:, column]),
            gap_by_word=tuple(step[column] for step in by_word),
            changed=None if changed is None else float(changed.mean()),
            changed_interval=None if changed is None else _share_interval(changed),
        )
    return InitialStateEffect(starts, len(rows))


def _other_starts(usual: Tensor, ends: Tensor, random: np.random.Generator) -> dict[str, Tensor]:
    directions = torch.from_numpy(random.normal(size=usual.shape)).to(usual)
    # A cycle in random order, since a file sorted by class would give neighbours of one class.
    order = torch.from_numpy(random.permutation(len(ends))).to(ends.device)
    visited = torch.empty_like(ends).index_copy(0, order, ends[order.roll(1)])
    starts = {
        "zero": torch.zeros_like(usual),
        "uniform": torch.full_like(usual, usual.shape[1] ** -0.5),
        "opposite": -usual,
        "random": directions / directions.norm(dim=1, keepdim=True),
    }
    different = {name: one for name, one in starts.items() if not torch.allclose(one, usual)}
    return different | {"visited": visited}


def _gaps(states: Tensor) -> Tensor:
    """Compare (sentences, starts, n) states with the first start's; NaN where that is zero."""
    size = states[:, :1].norm(dim=-1)
    return (states[:, 1:] - states[:, :1]).norm(dim=-1) / size.where(size > 0, torch.nan)


def _gaps_by_word(
    action: Action, table: Tensor, rows: Sequence[Sentence], states: Tensor
) -> list[list[float]]:
    steps = []
    for step in range(min(_FIRST_WORDS, max(map(len, rows)))):
        going = [row for row, ids in enumerate(rows) if step < len(ids)]
        rows = [rows[row] for row in going]
        states = action(table[[ids[step] for ids in rows]][:, None], states[going])
        steps.append(_gaps(states).nanmean(0).tolist())
    return steps


def _predictions(readout: Callable[[Tensor], Tensor], ends: Tensor) -> np.ndarray:
    flat = ends.flatten(0, 1)
    weights = readout.parameters() if isinstance(readout, torch.nn.Module) else ()
    scores = readout(flat.to(next(iter(weights), flat)))
    if not isinstance(scores, Tensor) or scores.ndim != 2 or len(scores) != len(flat):
        got = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise LiegroupError(
            f"readout must map states {tuple(flat.shape)} to scores ({len(flat)}, classes); "
            f"got {got}"
        )
    # One score is a binary classifier's logit, whose argmax would never change.
    classes = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(1)
    return classes.reshape(ends.shape[:2]).cpu().numpy()


def _share_interval(events: np.ndarray) -> Interval:
    from scipy.stats import binomtest

    low, high = binomtest(int(events.sum()), len(events)).proportion_ci(method="wilson")
    return float(low), float(high)
