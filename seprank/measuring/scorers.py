"""Scorers round torch models, which encode each prefix once and keep under a memory cap."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import whole_number
from ..errors import SeprankError, TooLargeError
from ..tensor.entries import Array
from .samples import Ids, read_ids
from .scores import Progress, whole_pairs

DEFAULT_MEMORY = 2**29
_MAX_BATCH = 4096
_CPU_TOKENS = 384  # Larger batches fall out of a CPU's caches, and are slower.
_ACTIVATIONS = 16  # Numbers alive at once for each token, as a multiple of the model's width.


class Scorer:
    """A torch model as a scoring function. It runs in eval mode, and is left as it was."""

    def __init__(self, model: nn.Module, memory: int) -> None:
        if not isinstance(model, nn.Module):
            raise SeprankError(f"model must be a torch module; got {type(model).__name__}")
        self.model = model
        self.memory = whole_number("memory", memory)

    @property
    def score_epsilon(self) -> float:
        """The spacing of the coarsest floats that the model computes with."""
        types = {weight.dtype for weight in self.model.parameters() if weight.is_floating_point()}
        return max(torch.finfo(dtype).eps for dtype in types or {torch.float32})

    def __call__(self, ids: Any) -> Array:
        """Score whole sentences, given as (batch, length) ids."""
        ids = read_ids("ids", ids)
        with self._evaluating():
            self._check(ids, ids.shape[1])
            batches = self._tensor(ids).split(self._batch_size(self.memory, ids.shape[1], 0))
            return torch.cat([self._whole(batch) for batch in batches]).numpy()

    def score_pairs(self, prefixes: Any, suffixes: Any, progress: Progress | None = None) -> Array:
        """Return the (prefixes, suffixes) matrix of scores."""
        prefixes, suffixes = read_ids("prefixes", prefixes), read_ids("suffixes", suffixes)
        progress = progress or (lambda stage, done, total: None)
        cut, rest = prefixes.shape[1], suffixes.shape[1]
        with self._evaluating():
            for ids in (prefixes, suffixes):
                self._check(ids, cut + rest)
            if not self._has_state():
                size = self._batch_size(self.memory, cut + rest, 0)
                return whole_pairs(self, prefixes, suffixes, size, progress)
            # A batch of prefixes stays in memory beside each batch of their continuations.
            held = self._batch_size(self.memory // 4, cut + 1, 0)
            size = self._batch_size(self.memory - self.memory // 4, rest, cut + 1)
            endings, scores, done = self._tensor(suffixes), [], 0
            for batch in self._tensor(prefixes).split(held):
                encoded = self._encode(batch)
                for pairs in torch.arange(len(batch) * len(endings), device=batch.device).split(
                    size
                ):
                    rows, columns = pairs // len(endings), pairs % len(endings)
                    scores.append(self._continue(encoded, rows, endings[columns]))
                    done += len(pairs)
                    progress("scoring", done, len(prefixes) * len(suffixes))
            return torch.cat(scores).reshape(len(prefixes), len(suffixes)).numpy()

    def _whole(self, ids: Tensor) -> Tensor:
        raise NotImplementedError

    def _encode(self, prefixes: Tensor) -> Any:
        raise NotImplementedError

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        raise NotImplementedError

    def _has_state(self) -> bool:
        return True

    def _bytes(self, tokens: int, past: int) -> int:
        """Estimate the memory of one sentence's ``tokens``, read after ``past`` others."""
        width = max((min(w.shape) for w in self.model.parameters() if w.dim() == 2), default=1)
        return tokens * width * _ACTIVATIONS * self._float_size()

    def _float_size(self) -> int:
        return max([4, *(weight.element_size() for weight in self.model.parameters())])

    def _batch_size(self, memory: int, tokens: int, past: int) -> int:
        each = self._bytes(tokens, past)
        if each > memory:
            raise TooLargeError(
                f"the memory cap of {self.memory:,} bytes is too low for one sentence; "
                f"allow at least {each * self.memory // max(memory, 1) + 4:,}"
            )
        on_cpu = self._tensor([0]).device.type == "cpu"
        return min(memory // each, max(_CPU_TOKENS // tokens, 1) if on_cpu else _MAX_BATCH)

    def _vocabulary_size(self) -> int | None:
        tables = (module for module in self.model.modules() if isinstance(module, nn.Embedding))
        return next((table.num_embeddings for table in tables), None)

    def _check(self, ids: Ids, length: int) -> None:
        size = self._vocabulary_size()
        if size is not None and ids.max() >= size:
            raise SeprankError(f"id {ids.max()} is outside the vocabulary, which has {size:,} ids")

    def _tensor(self, ids: Any) -> Tensor:
        device = next((weight.device for weight in self.model.parameters()), None)
        return torch.as_tensor(np.array(ids), device=device)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        modes = {module: module.training for module in self.model.modules()}
        try:
            self.model.eval()
            with torch.no_grad():
                yield
        finally:
            for module in modes:
                module.training = modes[module]


class LanguageScorer(Scorer):
    """The log-probability that a text begins with some ids, from a model of each next token."""

    def __init__(self, model: nn.Module, start: int | None, memory: int) -> None:
        super().__init__(model, memory)
        self.start = None if start is None else whole_number("start", start, least=0)
        with self._evaluating():
            logits, state = self._step(self._tensor([[0, 0], [0, 1], [0, 1]]), None)
        if not isinstance(logits, Tensor) or logits.dim() != 3 or logits.shape[:2] != (3, 2):
            raise SeprankError(
                "a language model must give logits of shape (batch, length, vocabulary); "
                f"for ids of shape (3, 2) got {getattr(logits, 'shape', type(logits).__name__)}"
            )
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

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def _select(self, state: Any, rows: Tensor) -> Any:
        raise NotImplementedError

    def _size_of(self, state: Any) -> int:
        raise NotImplementedError

    def _has_state(self) -> bool:
        return self._stateful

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
        if isinstance(model, nn.Module):
            try:
                inspect.signature(model.forward).bind(None, None)
            except TypeError as error:
                raise SeprankError(
                    f"model(ids, state) must be a valid call: {error}. A model with no state can "
                    "be measured through a plain function"
                ) from None
            except ValueError:  # A traced module shows no signature.
                pass
        super().__init__(
            model, getattr(model, "boundary", None) if start is None else start, memory
        )

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        result = self.model(ids, state)
        if not isinstance(result, tuple) or len(result) != 2:
            raise SeprankError(
                f"model(ids, state) must return (logits, state); got {type(result).__name__}"
            )
        _check_state(result[1], self.state_axis, len(ids))
        return result

    def _select(self, state: Any, rows: Tensor) -> Any:
        return _each(state, lambda part: part.index_select(self.state_axis, rows))

    def _size_of(self, state: Any) -> int:
        sizes: list[int] = []
        _each(state, lambda part: sizes.append(part.nbytes))
        return sum(sizes)


class ClassifierScorer(Scorer):
    """Scores text by a classifier's logit for one class, less the mean of the other classes'.

    A softmax ignores whatever is added to all the logits, so that part is taken out; for two
    classes this gives the log-odds. A model with a single output is read as it is. Measure it with
    ``kind="logit"``.

    Parameters
    ----------
    model
        ``model(ids)`` returns (batch, classes) or (batch,) logits. If it returns (logits, state)
        and goes on from ``model(ids, state)``, each prefix is encoded once.
    label
        The number of the class.
    state_axis, memory
        As for `RecurrentScorer`.
    """

    gives_logits = True

    def __init__(
        self, model: nn.Module, *, label: int = 0, state_axis: int = 1, memory: int = DEFAULT_MEMORY
    ) -> None:
        super().__init__(model, memory)
        self.label = whole_number("label", label, least=0)
        self.state_axis = whole_number("state_axis", state_axis, least=0)
        self._stateful: bool | None = None

    def score_pairs(self, prefixes: Any, suffixes: Any, progress: Progress | None = None) -> Array:
        sentence = np.hstack(
            [read_ids("prefixes", prefixes)[:1], read_ids("suffixes", suffixes)[:1]]
        )
        self(sentence)  # Shows whether the model hands back a state.
        return super().score_pairs(prefixes, suffixes, progress)

    def _has_state(self) -> bool:
        return bool(self._stateful)

    def _whole(self, ids: Tensor) -> Tensor:
        return self._margin(self.model(ids), len(ids))

    def _encode(self, prefixes: Tensor) -> Any:
        state = self.model(prefixes)[1]
        _check_state(state, self.state_axis, len(prefixes))
        return state

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        state = _each(encoded, lambda part: part.index_select(self.state_axis, rows))
        return self._margin(self.model(suffixes, state), len(suffixes))

    def _margin(self, result: Any, count: int) -> Tensor:
        self._stateful = isinstance(result, tuple) and len(result) == 2
        logits = result[0] if self._stateful else getattr(result, "logits", result)
        if not isinstance(logits, Tensor) or logits.dim() not in (1, 2) or len(logits) != count:
            raise SeprankError(
                f"a classifier must give logits of shape ({count}, classes) or ({count},); "
                f"got {getattr(logits, 'shape', type(logits).__name__)}"
            )
        logits = logits.cpu().double().reshape(count, -1)
        classes = logits.shape[1]
        if self.label >= classes:
            raise SeprankError(f"label must be below the {classes} classes; got {self.label}")
        own = logits[:, self.label]
        return own - (logits.sum(dim=1) - own) / max(classes - 1, 1)


def _each(state: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(state, tuple | list):
        parts = [_each(part, change) for part in state]
        return getattr(state, "_make", type(state))(parts)
    if isinstance(state, dict):
        return {name: _each(part, change) for name, part in state.items()}
    return change(state) if isinstance(state, Tensor) else state


def _check_state(state: Any, axis: int, batch: int) -> None:
    def check(part: Tensor) -> None:
        if part.dim() <= axis or part.shape[axis] != batch:
            raise SeprankError(
                f"state_axis={axis} must be the state's batch axis; for a batch of {batch} got a "
                f"state of shape {tuple(part.shape)}"
            )

    _each(state, check)
