"""How much the initial state matters; Cantrell (2018, §3.2) found the network insensitive to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnscope_core.results import Block, Result, Table, percent, span

from ..actions import Action, Cell
from ..errors import LiegroupError
from ..inputs import Sentence, read_inputs, read_seed
from ..precision import probing
from ..statistics import Interval, mean, mean_interval

_FIRST_WORDS = 30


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


@dataclass(frozen=True, repr=False)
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
    embeddings: Any = None,
    sentences: Sequence[Sequence[int]] | None = None,
    *,
    initial_state: Any = None,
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
    random = np.random.default_rng(read_seed(seed))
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
