"""Holding a machine against a model: sequences that seek its faults, and a fair score."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from .classes import SHORT, UNASKED, Classes, Sample, Spent
from .machine import Machine, Merged, Words, merge

MAX_ERROR = 0.1
"""A machine holds where it gets at most this share of the model's classes wrong."""
_WORDS_A_TRIAL = 2**13
_WORDS_LISTED, _MAX_LISTED_LENGTH, _TAIL = 2**18 + 2**16, 11, 3
_WORDS_BY_CLASS = 2**16
_ENOUGH, _SCREENED = 32, 2
_TRIED, _CHECKED, _MIN_KEPT = 4000, 40, 0.8


def doubling(first: int, last: int) -> list[int]:
    """Return lengths that double from the first, and end with the last."""
    return sorted({min(first << power, last) for power in range(last.bit_length() + 1)})


def tested_length(machine: Machine, classes: Classes) -> int:
    """Return the length up to which a machine is held against the model."""
    return classes.longest(max(classes.length, 3 * machine.depth))


def varied(
    machine: Machine,
    classes: Classes,
    length: int,
    rng: np.random.Generator,
    share: float = 1 / 8,
    own: Sequence[Words] = (),
) -> Sample:
    """Ask about sequences that reach rare states as well as usual ones.

    They are uniform, lopsided or periodic, or are runs, and half of them first take some edge of
    the machine. An eighth start as one of the user's ``own`` does.
    """
    (states, words), each = machine.transitions.shape, 1 if classes.causal else 2
    count = max(64 if classes.causal else 256, _WORDS_A_TRIAL // length)
    if length <= 32:  # Short trials are cheap enough to take most edges of a large machine.
        count = max(count, min(2 * states * words, 4 * count))
    count = classes.afford(each * count, length, share) // each
    rows, positions = np.arange(count)[:, None], np.arange(length)
    uniform = rng.integers(words, size=(count, length))
    favourites = rng.permutation(max(count, words))[:count, None] % words
    lopsided = np.where(rng.random((count, length)) < rng.random((count, 1)), favourites, uniform)
    periodic = uniform[rows, positions % rng.integers(2, 5, size=(count, 1))]
    cut = rng.integers(length * 3 // 2, size=(count, 1))
    runs = np.where(positions < cut, favourites, uniform[:, :1])
    kinds = rng.choice(4, size=(count, 1), p=(0.4, 0.2, 0.1, 0.3))
    sequences = np.choose(kinds, [uniform, lopsided, periodic, runs])
    edges = np.resize(rng.permutation(states * words), count // 2).tolist()
    heads = [(*machine.access[edge // words], edge % words) for edge in edges]
    for one in rng.integers(max(1, len(own)), size=count // 8 * bool(own)):
        heads.append(own[one][: rng.integers(len(own[one])) + 1])
    for row, head in zip(sequences, heads, strict=False):
        row[:] = np.concatenate([head, row])[:length]
    if classes.causal:
        return classes.ask(sequences, np.array(True))
    # Each position costs a query, so a sequence is read at two neighbours, of a few.
    stops = np.linspace(1 if length <= SHORT else length // 2 + 1, length, 8).astype(int)
    stop = stops[::-1][rows % len(stops)]
    return classes.ask(sequences, (positions < stop) & (positions >= stop - 2))


def listed_wrong(machine: Machine, classes: Classes, rng: np.random.Generator) -> Words | None:
    """Try every sequence of each length while they are few, and return the first that fails."""
    words, lengths = classes.words, []
    for length in range(1, min(_MAX_LISTED_LENGTH, classes.length) + 1):
        count = words**length
        if count * (length + _TAIL) > _WORDS_LISTED or classes.afford(count, length) < count:
            break
        lengths.append(length)
    for length in lengths[-1:] if classes.causal else lengths:
        sequences = np.indices((words,) * length).reshape(length, -1).T
        # A rule that a sequence sets off may show only later, and further words cost little.
        tails = rng.integers(words, size=(len(sequences), _TAIL * classes.causal))
        wanted = classes.causal | (np.arange(length + tails.shape[1]) == length - 1)
        if wrong := classes.ask(np.hstack([sequences, tails]), wanted).first_wrong(machine):
            return wrong
    return None


@dataclass(frozen=True)
class Agreement:
    """How often two sets of classes agree, by length, on how many sequences."""

    shares: dict[int, float]
    counts: dict[int, int]
    words: int

    @classmethod
    def between(cls, sample: Sample, other: np.ndarray, words: int, merged: Merged) -> "Agreement":
        """Compare a sample's classes with others of the same shape."""
        right = ((merge(sample.given, merged) == merge(other, merged)) & sample.asked).sum(0)
        counts = {n: count for n, count in enumerate(sample.asked.sum(0).tolist(), 1) if count}
        return cls({n: float(right[n - 1] / count) for n, count in counts.items()}, counts, words)

    @classmethod
    def of(cls, machine: Machine, sample: Sample, merged: Merged = ()) -> "Agreement":
        """Compare a sample's classes with a machine's."""
        other = machine.outputs[machine.run(sample.sequences)]
        return cls.between(sample, other, machine.transitions.shape[1], merged)

    @property
    def measured(self) -> dict[int, float]:
        """The shares, without lengths that were only screened, on too few sequences for a share."""
        main = doubling(SHORT, max(self.shares, default=1))
        return {
            n: share
            for n, share in self.shares.items()
            if self.counts[n] > _SCREENED or n <= SHORT or n in main
        }

    @property
    def held(self) -> list[int]:
        """The first unbroken run of lengths with enough agreement.

        It may begin after lengths with under 100 sequences, where one error looks like a failure.
        """
        held: list[int] = []
        for length, share in self.shares.items():
            if share >= 1 - MAX_ERROR:
                held.append(length)
            elif length < SHORT and self.words**length < 100 and self._recovers(length):
                held = []
            else:
                break
        return held

    @property
    def lasts_to(self) -> int:
        """The last of those lengths, or 0. Machines are chosen by this."""
        return max(self.held, default=0)

    @property
    def holds_to(self) -> int:
        """The last length before any that fails, or 0. This is what a report gives."""
        return max(takewhile(lambda n: self.shares[n] >= 1 - MAX_ERROR, self.shares), default=0)

    def _recovers(self, length: int) -> bool:
        later = (n for n in self.shares if n > length and (n >= SHORT or self.words**n >= 100))
        return self.shares.get(next(later, 0), 0) >= 1 - MAX_ERROR


def uniform(machine: Machine, classes: Classes, rng: np.random.Generator) -> Sample:
    """Ask about fresh, uniformly random sequences: at every length, where the budget allows."""
    longest = tested_length(machine, classes)
    lengths = np.arange(1, longest + 1)
    if classes.causal:
        counts = np.select([lengths <= 16, lengths <= 64, lengths <= 256], [1024, 512, 256], 64)
        counts = np.minimum(
            counts, [classes.afford(1024, length, 1 / 4) for length in lengths.tolist()]
        )
    else:  # Two sequences show a length that always fails. Any that fails is then read on more.
        counts = np.zeros(longest, int)
        main = sorted({*range(1, min(SHORT, longest) + 1), *doubling(SHORT, longest)})
        if classes.afford(4 * longest, longest, 1 / 4) == 4 * longest:
            counts[:] = _SCREENED
        for length in main:
            wanted = 512 if length <= 32 else 128 if length <= 64 else 2 * _ENOUGH
            counts[length - 1] = classes.afford(wanted, length, 0.6 / len(main))
    if not counts.any():
        raise Spent(classes.shortage())
    sequences = rng.integers(classes.words, size=(counts.max(), longest))
    rows, given = np.arange(counts.max())[:, None], np.full(sequences.shape, UNASKED, np.int32)
    sample = Sample(sequences, given)
    try:
        for stop in doubling(SHORT, longest) if not classes.causal else [longest]:
            given[:] = classes.ask(sequences, (rows < counts) & (lengths <= stop)).given
        for length in lengths[sample.missed(machine).any(axis=0) & (counts < _ENOUGH)].tolist():
            if classes.causal or classes.afford(_ENOUGH, length) < _ENOUGH:
                break
            more = classes.ask(sequences[: 2 * _ENOUGH, :length], lengths[:length] == length)
            given[: 2 * _ENOUGH, length - 1] = more.given[:, -1]
            if more.missed(machine)[:, -1].mean() > MAX_ERROR:
                break
    except Spent:
        if not sample.asked.any():
            raise
    return sample


ByClass = dict[int, dict[int, tuple[float, int]]]
"""For each class of a machine, by length: the agreement, and on how many sequences."""


def by_class(
    machine: Machine, classes: Classes, sample: Sample, rng: np.random.Generator
) -> ByClass:
    """Score the sequences that the machine puts in each class, in bands of doubling length.

    A class that uniform sequences seldom reach is scored on sequences drawn to end in it.
    """
    expected, asked = machine.outputs[machine.run(sample.sequences)], sample.asked
    labels = np.unique(machine.outputs[machine.transitions]).tolist()
    stops = doubling(1, int(np.flatnonzero(asked.any(axis=0)).max()) + 1)
    found: ByClass = {label: {} for label in labels}
    rare = []
    for start, stop in zip([0, *stops], stops, strict=False):
        band = np.s_[:, start:stop]
        for label in labels:
            chosen = (expected[band] == label) & asked[band]
            if count := int(chosen.any(axis=1).sum()):
                found[label][stop] = float((sample.given[band][chosen] == label).mean()), count
            if count < _ENOUGH and chosen.sum() < asked[band].sum() / (4 * len(labels)):
                rare.append((label, stop))
    chances: dict[int, list[np.ndarray]] = {}
    wanted = min(2 * _ENOUGH, _WORDS_BY_CLASS // max(1, sum(stop for _, stop in rare)))
    with suppress(Spent):
        for done, (label, stop) in enumerate(rare):
            count = classes.afford(max(4, wanted), stop, 0.8 / (len(rare) - done))
            reach = chances.setdefault(label, [1.0 * (machine.outputs == label)])
            while len(reach) <= stop:
                ahead = reach[-1][machine.transitions].mean(axis=1)
                reach.append(np.where(ahead > 0, np.maximum(ahead, 1e-300), 0))
            if count and reach[stop][machine.start]:
                drawn = _ending_in(machine, reach[:stop], count, rng)
                given = classes.ask(drawn, np.arange(stop) == stop - 1).given[:, -1]
                found[label][stop] = float((given == label).mean()), count
    return {label: dict(sorted(scores.items())) for label, scores in found.items()}


def _ending_in(
    machine: Machine, reach: list[np.ndarray], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw uniformly among sequences that end in a class, from the chances of reaching it."""
    state, columns = np.full(count, machine.start), []
    for chance in reversed(reach):
        totals = chance[machine.transitions[state]].cumsum(axis=1)
        columns.append((totals > rng.random((count, 1)) * totals[:, -1:]).argmax(axis=1))
        state = machine.transitions[state, columns[-1]]
    return np.stack(columns, axis=1)


def failing_class(scores: ByClass, holds_to: int, words: int) -> tuple[int, int] | None:
    """Return the first length, and its class, whose agreement is too low to be by chance."""
    margin = (0.5 + math.sqrt(2 * math.log(len(scores)))) * math.sqrt(MAX_ERROR * (1 - MAX_ERROR))
    failures = [
        (length, share, label)
        for label, by_length in scores.items()
        for length, (share, count) in by_length.items()
        if length <= holds_to
        and (length >= SHORT or words**length >= 100)
        and 1 - share - MAX_ERROR > margin / math.sqrt(count)
        and count >= 8
    ]
    return min(failures)[::2] if failures else None


def keeps_cycles(machine: Machine, classes: Classes, length: int, rng: np.random.Generator) -> bool:
    """Tell whether the model still goes round the machine's cycles after ``length`` words.

    A fading memory that is cut off can close into a cycle by chance. That would put a subgroup in
    the monoid which the model does not have.
    """
    sequences: list[Words] = []
    most = classes.afford(2 * _CHECKED, length, 1 / 4)
    for number in range(_TRIED):
        phrase = tuple(rng.integers(classes.words, size=1 + number % 12).tolist())
        step = np.arange(len(machine))
        for word in phrase:
            step = machine.transitions[step, word]
        settled = step
        for _ in range(len(machine).bit_length()):
            settled = settled[settled]
        if len(moving := settled[step[settled] != settled]):
            state = int(rng.choice(moving))
            head = machine.access[state] + phrase * (length // len(phrase))
            here = int(machine.run(head)[-1]) if head else state
            ending = _telling_apart(machine, here, int(step[here]))
            pair = (head + ending, head + phrase + ending)
            sequences += [one for one in pair if one and len(pair[1]) <= classes.limit]
        if len(sequences) >= most:
            break
    if not sequences:
        return False
    expected = [machine.class_after(one) for one in sequences]
    return bool((classes.last(sequences) == expected).mean() >= _MIN_KEPT)


def _telling_apart(machine: Machine, first: int, second: int) -> Words:
    """Return a shortest suffix after which two states of a least machine give different classes."""
    suffixes: dict[tuple[int, int], Words] = {(first, second): ()}
    queue = [(first, second)]
    for pair in queue:
        if machine.outputs[pair[0]] != machine.outputs[pair[1]]:
            break
        for word, after in enumerate(map(tuple, machine.transitions[list(pair)].T.tolist())):
            if after not in suffixes:
                suffixes[after] = (*suffixes[pair], word)
                queue.append(after)
    return suffixes[pair]
