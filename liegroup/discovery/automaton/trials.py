"""Holding a machine against the model: searching for disagreements, and scoring by length."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from .classes import Classes, Stopped
from .machine import Machine, Words, prefixes

_WORDS_A_TRIAL = 2**14
_WORDS_A_SCORE = 2**16
_MOST_LISTED = 2**11


@dataclass(frozen=True)
class Trial:
    """How a machine fared on varied sequences.

    ``error`` is the share of classes that it got wrong, and ``baseline`` the same for always
    giving the commonest class. ``lasting`` is the share of errors that another follows at once.
    ``wrong`` is the shortest sequence that it got wrong.
    """

    error: float
    baseline: float
    lasting: float
    wrong: Words | None


def try_machine(machine: Machine, classes: Classes, length: int, rng: np.random.Generator) -> Trial:
    """Compare the two on sequences of this length that reach rare states as well as usual ones."""
    count = max(64, _WORDS_A_TRIAL // length)
    sequences = _varied(machine, count, length, rng)
    if classes.queries.is_causal or length <= 16:
        parts = [(sequences, length)]
    else:  # Each position costs a call, so each part of the sequences is read at a few.
        stops = np.linspace(length // 2 + 1, length, 8).astype(int)
        parts = [(sequences[part::8, :stop], 4) for part, stop in enumerate(stops)]
    given = [classes.ending(part, kept) for part, kept in parts]
    misses, wrong = [], None
    for (part, kept), seen in zip(parts, given, strict=True):
        misses.append(machine.outputs[machine.run(part)[:, -kept:]] != seen)
        if wrong is None and misses[-1].any():
            column = int(misses[-1].any(0).argmax())
            row = misses[-1][:, column].argmax()
            wrong = tuple(part[row, : part.shape[1] - kept + column + 1].tolist())
    missed = np.vstack(misses)
    lasting = (missed[:, 1:] & missed[:, :-1]).sum() / max(1, missed[:, :-1].sum())
    return Trial(float(missed.mean()), 1 - _commonest(np.vstack(given)), float(lasting), wrong)


def shortest_listed(machine: Machine, classes: Classes) -> Words | None:
    """Try every sequence of each length while they are few, and return the first that fails."""
    for length in range(1, 9):
        if classes.words**length > _MOST_LISTED and length > 1:
            break
        sequences = np.array(list(product(range(classes.words), repeat=length)))
        missed = machine.outputs[machine.run(sequences)[:, -1]] != classes.ending(sequences, 1).T[0]
        if missed.any():
            return tuple(sequences[missed.argmax()].tolist())
    return None


@dataclass(frozen=True)
class Score:
    """A machine's agreement by length, and the shortest sequence that it got wrong."""

    agreement: dict[int, float]
    baseline: dict[int, float]
    sequences: dict[int, int]
    wrong: Words | None


def score(machine: Machine, classes: Classes, longest: int, rng: np.random.Generator) -> Score:
    """Compare the last class on fresh, uniformly random sequences, doubling their length."""
    agreement, baseline, counts, wrong = {}, {}, {}, None
    lengths = sorted({min(2**power, longest) for power in range(longest.bit_length() + 1)})
    spare = (classes.max_queries - classes.queries.asked) // len(lengths)
    if spare < 16:
        raise Stopped(f"scoring needs more than max_queries={classes.max_queries:,} sequences")
    for length in lengths:
        counts[length] = min(spare, 1024, max(128, _WORDS_A_SCORE // length))
        sequences = rng.integers(classes.words, size=(counts[length], length))
        given = classes.ending(sequences, 1)[:, 0]
        right = machine.outputs[machine.run(sequences)[:, -1]] == given
        agreement[length], baseline[length] = float(right.mean()), _commonest(given)
        if wrong is None and not right.all():
            wrong = tuple(sequences[right.argmin()].tolist())
    return Score(agreement, baseline, counts, wrong)


def _commonest(given: np.ndarray) -> float:
    return float(np.unique(given, return_counts=True)[1].max() / given.size)


def _varied(machine: Machine, count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Draw uniform, lopsided and periodic sequences, and runs. Half first go to some state."""
    states, words = machine.transitions.shape
    if length <= 32:  # Short trials are cheap enough to take most edges of a large machine.
        count = max(count, min(2 * states * words, 4 * count))
    rows, positions = np.arange(count)[:, None], np.arange(length)
    uniform = rng.integers(words, size=(count, length))
    favourites = rng.permutation(max(count, words))[:count, None] % words
    lopsided = np.where(rng.random((count, length)) < rng.random((count, 1)), favourites, uniform)
    periodic = uniform[rows, positions % rng.integers(2, 5, size=(count, 1))]
    cut = rng.integers(length * 3 // 2, size=(count, 1))
    runs = np.where(positions < cut, favourites, uniform[:, :1])
    kinds = rng.choice(4, size=(count, 1), p=(0.4, 0.2, 0.1, 0.3))
    sequences = np.choose(kinds, [uniform, lopsided, periodic, runs])
    access = [found[0] for found in prefixes(machine.transitions).values()]
    for row, edge in zip(range(count // 2), np.resize(rng.permutation(states * words), count)):  # noqa: B905
        head = (*access[edge // words], edge % words)[:length]
        sequences[row, len(head) :] = sequences[row, : length - len(head)].copy()
        sequences[row, : len(head)] = head
    return sequences
