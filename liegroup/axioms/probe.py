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

from ..actions import Action, Cell, as_action
from ..actions.extract import extract_cell, is_whole_model
from ..inputs import (
    Sentence,
    check_int,
    check_positive,
    check_sizes,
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
_TWINS = 4
_MAX_NUMBERS = 2**26  # in the states of all problems together


@dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    """Which problems to pose, and how to search. `check_axioms` describes each field."""

    reading: str = "all_states"
    initial_state: Any = None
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
class PosedTest:
    """One test's problems. Under per_state nothing is held out, and both objectives are one."""

    test: str
    operands: Sequence[Sentence]
    fit: Objective
    held_out: Objective
    starts: Tensor

    def score(self, words: Tensor) -> np.ndarray:
        """Return each problem's loss; one word shaped (m,) is tried in all of them."""
        return as_array(self.held_out.score(words.expand(len(self.held_out), -1)))


@dataclass(frozen=True)
class Probe:
    """A cell, its words and sentences, and how to question it on the problems in ``rows``."""

    action: Action
    embeddings: Tensor
    initial_state: Tensor
    corpus: Corpus
    reading: str
    problems: int
    states_each: int
    bracket_min_norm: float
    options: Options
    notes: tuple[str, ...] = ()
    rows: slice = field(default_factory=lambda: slice(None))

    @classmethod
    def of(cls, cell: Cell, embeddings: Any, sentences: Any, given: ProbeOptions) -> "Probe":
        """Check the caller's inputs."""
        reading = read_choice("reading", given.reading, READINGS)
        problems = _PROBLEMS[reading] if given.problems is None else given.problems
        problems, states = check_int("problems", problems, 2), check_int("states", given.states, 2)
        min_norm = check_positive("bracket_min_norm", given.bracket_min_norm, or_zero=True)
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
        return cls(
            action, table, start, corpus, reading, problems, states, min_norm, options, tuple(notes)
        )

    def twins(self, untrained: Cell | None, initial_state: Any = None) -> list["Probe"]:
        """Return the probe of the caller's untrained cell, or of several made here.

        Those made here take the problems in turn, so that no result rests on one draw of weights.
        """
        direction = "backward" if self.action.backward else "forward"
        if untrained is not None and is_whole_model(untrained, self.embeddings):
            found = extract_cell(untrained, direction=direction if self.action.direction else None)
            return [self.of_cell(found.action)]
        if untrained is not None:
            way = direction if getattr(untrained, "bidirectional", False) else None
            twin = as_action(untrained, self.embeddings, initial_state=initial_state, direction=way)
            return [self.of_cell(twin)]
        count = min(_TWINS, self.problems)
        seeds = self.corpus.generator("twins").integers(2**32, size=count).tolist()
        actions = [self.action.untrained(seed) for seed in seeds]
        return [
            replace(self.of_cell(action), rows=slice(first, None, count))
            for first, action in enumerate(actions)
            if action is not None
        ]

    def of_cell(self, action: Action) -> "Probe":
        """Return the same probe of another cell."""
        check_sizes(action, self.embeddings.shape[1], len(self.initial_state))
        embeddings = self.embeddings.to(action.device, action.dtype)
        start = self.initial_state.to(embeddings)
        try_out(action, embeddings[[0, -1]], start.expand(2, -1))
        return replace(self, action=action, embeddings=embeddings, initial_state=start)

    def record(self) -> dict[str, Any]:
        """Return the settings that a report keeps."""
        return {
            "sentences": len(self.corpus.sentences),
            "words": len(self.corpus.words),
            "reading": self.reading,
            "problems": self.problems,
            "states": self.states_each,
            "bracket_min_norm": self.bracket_min_norm,
            **{name: getattr(self.options, name) for name in _SEARCH},
        }

    @cached_property
    def word_norms(self) -> Tensor:
        """The norms of the words that occur in the sentences."""
        return vector_norm(self.embeddings[list(self.corpus.words)], dim=-1)

    @cached_property
    def states(self) -> tuple[Tensor, Tensor]:
        """Each problem's states to fit on and to score on, shaped (problems, states, n)."""
        drawn = self.corpus.prefixes(self.problems, self.states_each)
        fit, held_out = (prefixes[self.rows] for prefixes in drawn)
        if self.reading == "per_state":
            states = self.states_after([prefixes[:1] for prefixes in fit])
            return states, states
        return self.states_after(fit), self.states_after(held_out)

    @cached_property
    def identity_word(self) -> Tensor:
        """The one word that best leaves many states as they are, under either reading."""
        states = self.states_after(self.corpus.prefixes(1, 4 * self.states_each, "identity")[0])
        objective = Objective.of(self.action, self.embeddings.shape[1], states, states)
        return search(objective, self.options).words[0]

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

    def trial(self, test: str, operands: Sequence[Sentence] | None = None) -> PosedTest:
        """Pose a test, on its own draw of words unless they are given."""
        if operands is None:
            operands = self.corpus.operands(test, self.problems)[self.rows]
        fit_states, held_out_states = (states[: len(operands)] for states in self.states)
        per_state = self.reading == "per_state"
        if per_state and test.startswith("composite"):
            fit_states = self.initial_state.repeat(len(operands), 1, 1)
        fit = self._objective(test, operands, fit_states)
        held_out = fit if per_state else self._objective(test, operands, held_out_states)
        return PosedTest(test, operands, fit, held_out, self._starts(test, operands))

    def solve(self, trial: PosedTest) -> Tensor:
        """Return the best word found for each problem, from its states to fit on alone."""
        if self.options.method == "adam":
            return search(trial.fit, self.options).words
        starts = trial.starts
        if trial.test == "two_sided_inverse":
            one_sided = self.solve(self.trial("inverse", trial.operands))
            starts = torch.cat([starts, one_sided[:, None]], 1)
        return search(trial.fit, self.options, starts).words

    def solved(self, test: str) -> tuple[PosedTest, Tensor]:
        """Pose a test, and return it with its best words."""
        trial = self.trial(test)
        return trial, self.solve(trial)

    def losses(self, test: str, operands: Sequence[Sentence] | None = None) -> np.ndarray:
        """Pose a test, solve it, and return each problem's loss."""
        trial = self.trial(test, operands)
        return trial.score(self.solve(trial))

    def _objective(self, test: str, operands: Sequence[Sentence], states: Tensor) -> Objective:
        moved, min_norm = self.read(operands, states), 0.0
        if test == "bracket":
            bracket = moved - self.read([pair[::-1] for pair in operands], states)
            # What is left of two words that commute is rounding, and counts as zero.
            noise = 32 * torch.finfo(moved.dtype).eps * vector_norm(moved, dim=-1, keepdim=True)
            moved = torch.where(vector_norm(bracket, dim=-1, keepdim=True) > noise, bracket, 0)
            min_norm = self.bracket_min_norm
        if test == "two_sided_inverse":
            return self._two_sided(operands, states, moved)
        before, targets = (moved, states) if test.endswith("inverse") else (states, moved)
        size = self.embeddings.shape[1]
        return Objective.of(self.action, size, before, targets, min_norm=min_norm)

    def _two_sided(self, operands: Sequence[Sentence], states: Tensor, moved: Tensor) -> Objective:
        """Ask one x for both R_x R_w h = h and R_w R_x h = h; the loss is the two sides' mean."""

        def both_sides(words: Tensor, before: Tensor, inverted: Tensor) -> Tensor:
            left, right = self.action(words, before).chunk(2, 1)
            return torch.cat([left, self.action(inverted, right)], 1)

        size = self.embeddings.shape[1]
        before, targets = torch.cat([moved, states], 1), torch.cat([states, states], 1)
        direct = Objective.of(self.action, size, before, targets)
        word_map = WordMap(both_sides, size)
        word_map.whitener = direct.map.whitener
        inverted = self.embeddings[torch.tensor(operands)]
        return replace(direct, map=word_map, context=(before, inverted), floor=0 * direct.floor)

    def _starts(self, test: str, operands: Sequence[Sentence]) -> Tensor:
        """Return what the answer would be if words added up, and the last word."""
        if test == "identity":
            return self.embeddings.new_zeros(len(operands), 0, self.embeddings.shape[1])
        total = torch.stack([self.embeddings[list(words)].sum(0) for words in operands])
        last = self.embeddings[[words[-1] for words in operands]]
        return torch.stack([-total, -last] if test.endswith("inverse") else [total, last], 1)


def as_array(values: Tensor) -> np.ndarray:
    """Return a tensor's values as a float64 array."""
    return values.detach().cpu().double().numpy()
