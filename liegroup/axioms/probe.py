"""Posing one test's problems for one cell, solving them, and scoring the words found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from rnnscope_core.errors import LiegroupError

from ..actions.action import Action, Cell, Embeddings, NestLike
from ..actions.adapt import as_action
from ..actions.extract import extract_cell, is_whole_model
from ..inputs import (
    Sentence,
    Sentences,
    check_int,
    check_non_negative,
    read_choice,
    read_inputs,
    try_out,
)
from ..solver.methods import Options
from ..solver.objective import Objective, WordMap
from ..solver.search import search
from .sampling import MAX_LENGTH, Corpus

READINGS = ("all_states", "per_state")
# A problem of one state is cheap, and its losses have a long tail.
_PROBLEMS = {"all_states": 32, "per_state": 96}
_SEARCH = ("seed", "method", "limit", "max_steps", "restarts")
_RECORDED = ("reading", "problems", "states", "bracket_min_norm", *_SEARCH)
_TWINS = 4
_MAX_NUMBERS = 2**26  # in the states of all problems together


@dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    """Which problems to pose, and how to search. `check_axioms` describes each field."""

    reading: str = "all_states"
    initial_state: NestLike | None = None
    direction: str | None = None
    seed: int = 0
    problems: int | None = None
    states: int = 32
    threshold: float = 0.01
    limit: float | None = None
    bracket_min_norm: float = 0.0
    method: str = "auto"
    max_steps: int | None = None
    restarts: int | None = None


@dataclass(frozen=True)
class Probe:
    """A cell, its words and sentences, and how to question it on the problems in ``rows``."""

    action: Action
    embeddings: Tensor
    initial_state: Tensor
    corpus: Corpus
    problems: int
    given: ProbeOptions
    options: Options
    notes: list[str]
    rows: slice = field(default_factory=lambda: slice(None))

    @classmethod
    def of(
        cls,
        cell: Cell,
        embeddings: Embeddings | None,
        sentences: Sentences | None,
        **keywords: Any,
    ) -> "Probe":
        """Check the caller's inputs, and the `ProbeOptions` among their keywords."""
        given = ProbeOptions(**keywords)
        reading = read_choice("reading", given.reading, READINGS)
        problems = _PROBLEMS[reading] if given.problems is None else given.problems
        problems, states = check_int("problems", problems, 2), check_int("states", given.states, 2)
        min_norm = check_non_negative("bracket_min_norm", given.bracket_min_norm)
        given = replace(given, problems=problems, states=states, bracket_min_norm=min_norm)
        options = Options(**{name: getattr(given, name) for name in ("threshold", *_SEARCH)})
        action, table, rows, start = read_inputs(
            cell, embeddings, sentences, given.initial_state, given.direction
        )
        numbers = problems * states * max(len(start), 16)
        if numbers > _MAX_NUMBERS:
            raise LiegroupError(
                f"problems × states × the state's size must be at most {_MAX_NUMBERS:,}; "
                f"got {numbers:,}"
            )
        corpus, notes = Corpus.of(rows, int(options.seed)), action.notes
        if cut := sum(len(row) > MAX_LENGTH for row in rows):
            notes.append(f"Sentences cut to the first {MAX_LENGTH} words: {cut:,}.")
        if len(corpus.sentences) < max(2 * states, problems):
            notes.append(
                f"With only {len(corpus.sentences)} different sentences, problems share them; the "
                "intervals speak of these sentences, and say little about others."
            )
        return cls(action, table, start, corpus, problems, given, options, notes)

    def twins(self, untrained: Cell | None) -> list["Probe"]:
        """Return the probe of the caller's untrained cell, or of several made here.

        Those made here take the problems in turn, so that no result rests on one draw of weights.
        """
        if untrained is None:
            count = min(_TWINS, self.problems)
            seeds = self.corpus.generator("twins").integers(2**32, size=count).tolist()
            return [
                replace(self._of_twin(twin), rows=slice(first, None, count))
                for first, twin in enumerate(map(self.action.untrained, seeds))
                if twin is not None
            ]
        direction = "backward" if self.action.backward else "forward"
        if is_whole_model(untrained, self.embeddings):
            way = direction if self.action.direction else None
            return [self._of_twin(extract_cell(untrained, direction=way).action)]
        way = direction if getattr(untrained, "bidirectional", False) else None
        start = self.given.initial_state
        twin = as_action(untrained, self.embeddings, initial_state=start, direction=way)
        return [self._of_twin(twin)]

    def _of_twin(self, action: Action) -> "Probe":
        embeddings = self.embeddings.to(action.device, action.dtype)
        start = self.initial_state.to(embeddings)
        try_out(action, embeddings[[0, -1]], start.expand(2, -1))
        return replace(self, action=action, embeddings=embeddings, initial_state=start)

    def record(self) -> dict[str, Any]:
        """Return the fields that every report has."""
        sizes = {"sentences": len(self.corpus.sentences), "words": len(self.corpus.words)}
        return {
            "cell": self.action.description,
            "reading": self.given.reading,
            "threshold": float(self.options.threshold),
            "settings": sizes | {name: getattr(self.given, name) for name in _RECORDED},
            "notes": tuple(self.notes),
        }

    @cached_property
    def word_norms(self) -> Tensor:
        """The norms of the words that occur in the sentences."""
        return vector_norm(self.embeddings[list(self.corpus.words)], dim=-1)

    @cached_property
    def states(self) -> tuple[Tensor, Tensor]:
        """Each problem's states to fit on and to score on, shaped (problems, states, n)."""
        drawn = self.corpus.prefixes(self.problems, self.given.states)
        fit, held_out = (prefixes[self.rows] for prefixes in drawn)
        if self.given.reading == "per_state":
            states = self.states_after([prefixes[:1] for prefixes in fit])
            return states, states
        return self.states_after(fit), self.states_after(held_out)

    @cached_property
    def identity_word(self) -> Tensor:
        """The one word that best leaves many states as they are, under either reading."""
        states = self.states_after(self.corpus.prefixes(1, 4 * self.given.states, "identity")[0])
        return search(self.objective(states, states), self.options).words[0]

    def objective(self, states: Tensor, targets: Tensor, min_norm: float = 0.0) -> Objective:
        """Ask for the words that take these states to their targets."""
        return Objective.of(self.action, self.embeddings.shape[1], states, targets, min_norm)

    def states_after(self, prefixes: Sequence[Sequence[Sentence]]) -> Tensor:
        """Return the states that lists of prefixes lead to from the initial state."""
        flat = [prefix for row in prefixes for prefix in row]
        states = self.read(flat, self.initial_state.expand(len(flat), 1, -1))
        return states.reshape(len(prefixes), len(prefixes[0]), -1)

    def read(self, sentences: Sequence[Sentence], states: Tensor) -> Tensor:
        """Return each row of states after its sentence."""
        moved = self.action.read(self.embeddings, sentences, states)
        if not vector_norm(moved, dim=-1).isfinite().all():
            raise LiegroupError(
                f"states must stay finite; those of this {self.action.description} overflow or "
                "turn NaN while it reads the sentences"
            )
        return moved


class Trial:
    """One test's problems, on its own draw of words unless ``operands`` are given.

    Under per_state nothing is held out, and the objectives ``fit`` and ``held_out`` are one.
    """

    def __init__(self, probe: Probe, test: str, operands: Sequence[Sentence] | None = None) -> None:
        if operands is None:
            operands = probe.corpus.operands(test, probe.problems)[probe.rows]
        self.probe, self.test, self.operands = probe, test, operands
        fit_states, held_out_states = (states[: len(operands)] for states in probe.states)
        per_state = probe.given.reading == "per_state"
        if per_state and test.startswith("composite"):
            fit_states = probe.initial_state.repeat(len(operands), 1, 1)
        self.fit = self._objective(fit_states)
        self.held_out = self.fit if per_state else self._objective(held_out_states)

    @cached_property
    def starts(self) -> Tensor:
        """What each answer would be if words added up, and the last word."""
        embeddings = self.probe.embeddings
        if self.test == "identity":
            return embeddings.new_zeros(len(self.operands), 0, embeddings.shape[1])
        total = torch.stack([embeddings[list(words)].sum(0) for words in self.operands])
        starts = torch.stack([total, embeddings[[words[-1] for words in self.operands]]], 1)
        return -starts if self.test.endswith("inverse") else starts

    @cached_property
    def words(self) -> Tensor:
        """The best word found for each problem, from its states to fit on alone."""
        if self.test == "two_sided_inverse" and self.probe.options.method != "adam":
            return self.solve(self.fit, Trial(self.probe, "inverse", self.operands).words)
        return self.solve(self.fit)

    @cached_property
    def losses(self) -> np.ndarray:
        """The loss of each of those words."""
        return self.score(self.words)

    @property
    def floors(self) -> np.ndarray:
        """The proved floor of each loss; NaN for a problem left out."""
        return as_array(torch.where(self.held_out.posed, self.held_out.floor, torch.nan))

    def solve(self, objective: Objective, *guesses: Tensor) -> Tensor:
        """Search from the test's starts and from any guesses. The paper's Adam takes neither."""
        options = self.probe.options
        starts = torch.cat([self.starts, *(guess[:, None] for guess in guesses)], 1)
        return search(objective, options, None if options.method == "adam" else starts).words

    def score(self, words: Tensor) -> np.ndarray:
        """Return each problem's loss; one word shaped (m,) is tried in all of them."""
        return as_array(self.held_out.score(words.expand(len(self.held_out), -1)))

    def _objective(self, states: Tensor) -> Objective:
        probe = self.probe
        moved = probe.read(self.operands, states)
        if self.test == "two_sided_inverse":
            return self._two_sided(states, moved)
        if self.test.endswith("inverse"):
            return probe.objective(moved, states)
        if self.test != "bracket":
            return probe.objective(states, moved)
        bracket = moved - probe.read([pair[::-1] for pair in self.operands], states)
        # What is left of two words that commute is rounding, and counts as zero.
        noise = 32 * torch.finfo(moved.dtype).eps * vector_norm(moved, dim=-1, keepdim=True)
        bracket = torch.where(vector_norm(bracket, dim=-1, keepdim=True) > noise, bracket, 0)
        return probe.objective(states, bracket, probe.given.bracket_min_norm)

    def _two_sided(self, states: Tensor, moved: Tensor) -> Objective:
        """Ask one x for both R_x R_w h = h and R_w R_x h = h; the loss is the two sides' mean."""
        action = self.probe.action

        def both_sides(words: Tensor, before: Tensor, inverted: Tensor) -> Tensor:
            left, right = action(words, before).chunk(2, 1)
            return torch.cat([left, action(inverted, right)], 1)

        before = torch.cat([moved, states], 1)
        direct = self.probe.objective(before, torch.cat([states, states], 1))
        word_map = WordMap(both_sides, direct.map.size)
        word_map.whitener = direct.map.whitener
        inverted = self.probe.embeddings[torch.tensor(self.operands)]
        return replace(direct, map=word_map, context=(before, inverted), floor=0 * direct.floor)


def as_array(values: Tensor) -> np.ndarray:
    """Return a tensor's values as a float64 array."""
    return values.detach().cpu().double().numpy()
