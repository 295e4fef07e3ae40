"""Scorers round language models, which give the log-probability of a text."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import whole_number
from ..errors import SeprankError
from ..tensor.entries import Array
from .samples import read_ids
from .scorers import DEFAULT_MEMORY, Scorer
from .scores import Progress
from .states import check_state, each_part, select_rows


class LanguageScorer(Scorer):
    """The log-probability that a text begins with some ids, from a model of each next token."""

    def __init__(self, model: nn.Module, start: int | None, memory: int) -> None:
        super().__init__(model, memory)
        self.start = None if start is None else whole_number("start", start, least=0)
        self._check_call()
        with self._evaluating():
            logits, state = self._step(self._tensor([[0, 0], [0, 1], [0, 1]]), None)
        if not isinstance(logits, Tensor) or logits.dim() != 3 or logits.shape[:2] != (3, 2):
            raise SeprankError(
                "a language model must give logits of shape (batch, length, vocabulary); "
                f"for ids of shape (3, 2) got {getattr(logits, 'shape', type(logits).__name__)}"
            )
        self._refuse_probabilities(logits)
        self._outputs, self._stateful = logits.shape[2], state is not None
        self._state_bytes = self._size_of(state) // 3
        first = logits[:, 0].float().log_softmax(dim=-1).nan_to_num(neginf=0)
        rounding = self.score_epsilon * max(float(first.abs().max()), 1)
        if (first[0] - first[1]).abs().max() > 1000 * rounding:
            raise SeprankError(
                "the model is not causal: what it predicts after a token changes with the next one"
            )
        if self.start is not None:
            self._check(np.array([[self.start]]), 1)

    def continuations(
        self, prefixes: Any, suffixes: Any, *, progress: Progress | None = None
    ) -> Array:
        """Return the log-probability of each token of each suffix, after each prefix.

        The shape is (prefixes, suffixes, suffix length).
        """
        prefixes, suffixes = read_ids("prefixes", prefixes), read_ids("suffixes", suffixes)
        cut, rest = prefixes.shape[1], suffixes.shape[1]
        found = np.empty((len(prefixes), len(suffixes), rest))
        with self._evaluating():
            for ids in (prefixes, suffixes):
                self._check(ids, cut + rest)
            size = self._batch_size(self.memory // 2, rest if self._stateful else cut + rest, cut)
            for row, prefix in enumerate(self._started(self._tensor(prefixes)).split(1)):
                logits, state = self._step(prefix, None)
                found[row, :, 0] = _log_probabilities(logits[0, -1]).cpu().numpy()[suffixes[:, 0]]
                for at in range(0, len(suffixes) * (rest > 1), size):
                    ids = self._tensor(suffixes[at : at + size])
                    rows = ids.new_zeros(len(ids))
                    if self._stateful:
                        logits = self._step(ids[:, :-1], self._select(state, rows))[0]
                    else:
                        logits = self._step(torch.cat([prefix[rows], ids[:, :-1]], 1), None)[0]
                    logs = _log_probabilities(logits[:, 1 - rest :]).gather(-1, ids[:, 1:, None])
                    found[row, at : at + size, 1:] = logs[..., 0].cpu().numpy()
                if progress:
                    progress("scoring", (row + 1) * len(suffixes), len(prefixes) * len(suffixes))
        return found

    def _check_call(self) -> None:
        pass

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def _select(self, state: Any, rows: Tensor) -> Any:
        raise NotImplementedError

    def _size_of(self, state: Any) -> int:
        raise NotImplementedError

    def _vocabulary_size(self) -> int | None:
        return self._outputs

    def _bytes(self, tokens: int, past: int) -> int:
        logits = 2 * tokens * self._outputs * self._float_size()
        return super()._bytes(tokens, past) + logits + 2 * self._state_bytes

    def _started(self, ids: Tensor) -> Tensor:
        return ids if self.start is None else nn.functional.pad(ids, (1, 0), value=self.start)

    def _whole(self, ids: Tensor) -> Tensor:
        ids = self._started(ids)
        if ids.shape[1] == 1:
            return torch.zeros(len(ids), dtype=torch.float64)
        return _summed(_log_probabilities(self._step(ids[:, :-1], None)[0]), ids[:, 1:])

    def _encode(self, prefixes: Tensor) -> Any:
        ids = self._started(prefixes)
        logits, state = self._step(ids, None)
        logs = _log_probabilities(logits)
        return _summed(logs[:, :-1], ids[:, 1:]), logs[:, -1].clone(), state

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        so_far, following, state = encoded
        total = so_far[rows.cpu()] + following[rows, suffixes[:, 0]].cpu().double()
        if suffixes.shape[1] == 1:
            return total
        logits = self._step(suffixes[:, :-1], self._select(state, rows))[0]
        return total + _summed(_log_probabilities(logits), suffixes[:, 1:])


def _log_probabilities(logits: Tensor) -> Tensor:
    return logits.log_softmax(dim=-1, dtype=torch.promote_types(logits.dtype, torch.float32))


def _summed(logs: Tensor, targets: Tensor) -> Tensor:
    return logs.gather(-1, targets[..., None]).cpu().double().sum(dim=(1, 2))


class RecurrentScorer(LanguageScorer):
    """Scores text with a recurrent language model, from each prefix's saved state.

    Parameters
    ----------
    model
        ``model(ids, state)`` takes (batch, length) ids and a state or None, and returns (batch,
        length, vocabulary) logits of each next token and the new state: a tensor, or tuples of
        them.
    start
        The id that precedes a sentence. By default it is ``model.boundary``; without one, the first
        token is taken as given, which only rescales rows.
    state_axis
        The state's batch axis: 1 for ``nn.LSTM`` and ``nn.GRU``, 0 for their cells.
    memory
        Bytes that a batch may take, beyond the model's weights.
    """

    def __init__(
        self,
        model: nn.Module,
        *,
        start: int | None = None,
        state_axis: int = 1,
        memory: int = DEFAULT_MEMORY,
    ) -> None:
        self.state_axis = whole_number("state_axis", state_axis, least=0)
        super().__init__(
            model, getattr(model, "boundary", None) if start is None else start, memory
        )

    def _check_call(self) -> None:
        way_out = "A model with no state can be measured through a plain function"
        self._require_call(("ids", "state"), way_out)

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        result = self.model(ids, state)
        if not isinstance(result, tuple) or len(result) != 2:
            raise SeprankError(
                f"model(ids, state) must return (logits, state); got {type(result).__name__}"
            )
        check_state(result[1], self.state_axis, len(ids))
        return result

    def _select(self, state: Any, rows: Tensor) -> Any:
        return select_rows(state, self.state_axis, rows)

    def _size_of(self, state: Any) -> int:
        sizes: list[int] = []
        each_part(state, lambda part: sizes.append(part.nbytes))
        return sum(sizes)
