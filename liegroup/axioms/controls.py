"""The controls: what else would score as well, and what no word could beat."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from rnnscope_core.results import percent

from .. import so
from ..actions import Action
from ..actions.calls import CalledAction
from ..actions.recurrent import GRU, RecurrentAction
from ..solver.objective import word_map
from ..solver.search import search
from ..solver.starts import shortest_positive
from .probe import PosedTest, Probe, as_array
from .results import Control
from .sampling import matched_pairs

RIVALS = ("untrained", "do_nothing", "last_word", "nearest_word", "matched_pairs")
CONTEXT = ("limited", "free_gates", "floor", "true_group")
CONTROLS = (*RIVALS, *CONTEXT, "saturation")
"""The names of the controls that `check_axioms` can run beside each test."""
_GROUP_SIZE = 4
_GROUP_PROBLEMS = 8


class Controls:
    """Runs the chosen controls on each trial. A method returns None where it does not apply."""

    def __init__(self, probe: Probe, twins: Sequence[Probe], names: Collection[str]) -> None:
        self._probe, self._twins = probe, twins
        self._names = [name for name in (*RIVALS, *CONTEXT) if name in names]
        self._group = _true_group(probe)

    def __call__(self, trial: PosedTest, words: Tensor, losses: np.ndarray) -> dict[str, Control]:
        """Return the controls for a trial, given the words found and their losses."""
        threshold, controls = self._probe.options.threshold, {}
        for name in self._names:
            scores = getattr(self, f"_{name}")(trial, words)
            if scores is None:
                continue
            if name in RIVALS:
                twins = len(self._twins) if name == "untrained" else 1
                controls[name] = Control.rival(scores, losses, threshold, twins)
            else:
                controls[name] = Control.of(scores, threshold)
        return controls

    def _untrained(self, trial: PosedTest, words: Tensor) -> np.ndarray | None:
        losses = np.empty(len(trial.operands))
        for twin in self._twins:
            losses[twin.rows] = twin.losses(trial.test, trial.operands[twin.rows])
        return losses if self._twins else None

    def _do_nothing(self, trial: PosedTest, words: Tensor) -> np.ndarray | None:
        return None if trial.test == "identity" else trial.score(self._probe.identity_word)

    def _last_word(self, trial: PosedTest, words: Tensor) -> np.ndarray | None:
        if not trial.test.endswith(("closure", "bracket")):
            return None
        return trial.score(self._probe.embeddings[[ids[-1] for ids in trial.operands]])

    def _nearest_word(self, trial: PosedTest, words: Tensor) -> np.ndarray:
        return trial.score(self._probe.embeddings[nearest_words(self._probe, words, 1)[1][:, 0]])

    def _matched_pairs(self, trial: PosedTest, words: Tensor) -> np.ndarray | None:
        if trial.test != "sentence_closure":
            return None
        return self._probe.losses(trial.test, matched_pairs(trial.operands))

    def _limited(self, trial: PosedTest, words: Tensor) -> np.ndarray | None:
        options, longest = self._probe.options, float(self._probe.word_norms.max())
        if options.limit is not None or not longest:
            return None
        rows = (words.norm(dim=1) > longest).nonzero()[:, 0]
        words = words.clone()
        if len(rows):
            method = "adam" if options.method == "adam" else "auto"
            near = options.threshold / 10
            options = replace(options, limit=longest, method=method, restarts=0, tolerance=near)
            starts = torch.cat([words[:, None], trial.starts], 1)[rows]
            words[rows] = search(trial.fit.take(rows), options, starts).words
        return trial.score(words)

    def _free_gates(self, trial: PosedTest, words: Tensor) -> np.ndarray | None:
        action = self._probe.action
        if not isinstance(action, RecurrentAction) or trial.test == "two_sided_inverse":
            return None
        free = word_map(action, action.input_size, free=True)
        options = replace(self._probe.options, limit=None, restarts=0)
        gates = search(replace(trial.fit, map=free), options, action.gates(words)[:, None]).words
        return as_array(replace(trial.held_out, map=free).score(gates))

    def _floor(self, trial: PosedTest, words: Tensor) -> np.ndarray | None:
        probe = self._probe
        if probe.action.reach(probe.initial_state) is None or trial.test == "two_sided_inverse":
            return None
        return floors(trial)

    def _true_group(self, trial: PosedTest, words: Tensor) -> np.ndarray:
        return self._group.losses(trial.test, trial.operands[self._group.rows])


def floors(trial: PosedTest) -> np.ndarray:
    """Return the proved floor of each problem's score; NaN for a problem left out."""
    return as_array(torch.where(trial.held_out.posed, trial.held_out.floor, torch.nan))


def nearest_words(probe: Probe, words: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the cosines and ids of the real words nearest in angle, among those that occur."""
    ids = torch.tensor(probe.corpus.words, device=words.device)
    cosines = normalize(words, dim=-1) @ normalize(probe.embeddings[ids], dim=-1).T
    best = cosines.topk(min(count, len(ids)))
    return best.values, ids[best.indices]


def _true_group(probe: Probe) -> Probe:
    """Return the probe with a rotation for each word, to show that these settings can say yes."""
    action = rotations(_GROUP_SIZE)
    angles = probe.corpus.generator("true group").normal(
        0, 0.5, (len(probe.embeddings), _GROUP_SIZE * (_GROUP_SIZE - 1) // 2)
    )
    return replace(
        probe,
        action=action,
        embeddings=torch.tensor(angles, dtype=probe.embeddings.dtype),
        initial_state=torch.full((_GROUP_SIZE,), _GROUP_SIZE**-0.5, dtype=probe.embeddings.dtype),
        rows=slice(_GROUP_PROBLEMS),
        options=replace(probe.options, limit=None, restarts=1),
    )


@dataclass(frozen=True)
class Saturation:
    """Whether an identity comes from the shape of the cell alone, trained or not.

    Attributes
    ----------
    feasible
        Whether some x has W_z x > 0. If none has, that proves nothing about the identity.
    loss, norm, norm_ratio
        The identity's loss at the shortest multiple of that x which satisfies it (the longest
        tried, if none does), its |x|, and that over the median real word's. NaN if not feasible.
    """

    feasible: bool
    loss: float = math.nan
    norm: float = math.nan
    norm_ratio: float = math.nan

    def __str__(self) -> str:
        if not self.feasible:
            return (
                "Saturation: no word pushes every update gate shut, which proves nothing either "
                "way."
            )
        return (
            "Saturation: a word that only shuts the update gates, built with no search, has an "
            f"identity loss of {percent(self.loss)} at {self.norm_ratio:.3g} times a real "
            "word's norm."
        )


def saturation(probe: Probe) -> Saturation | None:
    """Build the identity without a search; None unless the cell is a single GRU layer.

    Any x with W_z x > 0 shuts every update gate as it grows.
    """
    action = probe.action
    if not isinstance(action, RecurrentAction) or action.unit is not GRU or not action.unitwise:
        return None
    direction = shortest_positive(as_array(action.weight.chunk(3)[1]))
    if direction is None:
        return Saturation(feasible=False)
    trial, word = probe.trial("identity"), torch.tensor(direction).to(probe.embeddings)
    for _ in range(41):  # the least gate input runs from 1 to 1,024
        loss, norm = float(np.nanmean(trial.score(word))), word.norm()
        if loss < probe.options.threshold:
            break
        word = word * 2**0.25
    return Saturation(True, loss, float(norm), float(norm / probe.word_norms.median()))


def rotations(size: int, generators: Sequence[int] | None = None) -> Action:
    """Return h ↦ exp(Σ x_μ Γ_μ) h, where the Γ_μ are the standard basis of so(size).

    With all size (size − 1) / 2 generators the words form the group SO(size). ``generators``
    picks some of them by index, and a set that is no subalgebra is not closed.

    >>> quarter_turn = torch.tensor([torch.pi / 2])
    >>> rotations(2)(quarter_turn, torch.tensor([1.0, 0.0])).round().abs()
    tensor([0., 1.])
    """
    basis = so.basis(size)[slice(None) if generators is None else list(generators)]

    def turn(words: Tensor, states: Tensor) -> Tensor:
        skew = torch.tensordot(words, basis.to(words), 1)
        # so.exp would refuse a trial word that is not finite; the solver needs NaN, to back off.
        return (torch.linalg.matrix_exp(skew) @ states[..., None])[..., 0]

    whole = len(basis) == so.dimension(size)
    action = CalledAction(turn)
    action.description = f"SO({size})" if whole else f"part of SO({size})"
    action.input_size, action.state_size = len(basis), size
    return action
