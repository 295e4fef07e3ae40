"""What scorers round torch models share: each prefix is read once, under a memory cap."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import whole_number
from ..errors import SeprankError, TooLargeError
from ..tensor.entries import Array
from .backends import without_tf32
from .calling.convention import Convention, device_of, evaluating, table_sizes, trial_inputs
from .calling.precision import Narrowing, epsilon_of
from .calling.states import batch_axes, parts_of, select_rows
from .samples import Ids, read_ids
from .scores import Progress

DEFAULT_MEMORY = 2**29
_MAX_BATCH = 4096
# A batch that passes both of these falls out of a CPU's caches, and is slower.
_CPU_TOKENS = 384
_CPU_BYTES = 2**22
_TELLING_ROWS = 3  # Fewer rows of logits could sum to 1 by chance.
_ACTIVATIONS = 16  # Numbers alive at once for each token, as a multiple of the model's width.
_CHECKED_PAIRS = 6

Batches = Iterator[tuple[int, Tensor]]


class Scorer:
    """A torch model as a scoring function. It runs in eval mode, and is left as it was.

    A subclass scores a sentence as a row of terms that add up to its score.
    """

    gives_logits = False

    def __init__(self, model: nn.Module, memory: int) -> None:
        if not isinstance(model, nn.Module):
            raise SeprankError(f"model must be a torch module; got {type(model).__name__}")
        self.model = model
        self.memory = whole_number("memory", memory)
        self.assumptions: list[str] = []
        self._stateful = False  # until the model is seen to hand back a state
        self._state_bytes = 0
        self._axes: list[int | None] = []
        self._narrowest = 0.0

    @property
    def score_epsilon(self) -> float:
        """The spacing of the coarsest floats among the model's weights."""
        return epsilon_of(self.model)

    @property
    def notes(self) -> list[str]:
        """Whatever casts doubt on the scores so far."""
        return list(self.assumptions)

    def __call__(self, ids: Any) -> Array:
        """Score whole sentences, given as (batch, length) ids."""
        ids = read_ids("ids", ids)
        scores = np.empty(len(ids))
        with self._evaluating():
            self._check(ids, ids.shape[1])
            size = self._batch_size(self.memory, ids.shape[1], 0)
            for at in range(0, len(ids), size):
                scores[at : at + size] = _total(self._whole(self._tensor(ids[at : at + size]), 1))
        return scores

    def score_pairs(self, prefixes: Any, suffixes: Any, progress: Progress | None = None) -> Array:
        """Return the (prefixes, suffixes) matrix of scores."""
        return self._pairs(prefixes, suffixes, _total, progress)

    def hidden_noise(self, ids: Any) -> float:
        """Return the deviation of scores from steps that run in coarser floats than the weights."""
        if self._narrowest <= self.score_epsilon:
            return 0.0
        scores = self(ids)
        with Narrowing(self.score_epsilon, dither=True):
            return float(np.sqrt(np.mean((self(ids) - scores) ** 2)))

    def _pairs(
        self, prefixes: Any, suffixes: Any, keep: Callable[[Tensor], Array], progress: Any
    ) -> Array:
        """Return what ``keep`` makes of each pair's terms, from saved states if they serve."""
        sample = read_ids("prefixes", prefixes), read_ids("suffixes", suffixes)
        count, cut = len(sample[0]) * len(sample[1]), sample[0].shape[1]

        def filled(batches: Batches) -> Array:
            # One array, made once: small results kept between large batches fragment the heap.
            found = np.empty(0)
            for at, terms in batches:
                kept = keep(terms)
                found = found if at else np.empty((count, *kept.shape[1:]))
                found[at : at + len(kept)] = kept
                if progress:
                    progress("scoring", at + len(kept), count)
            return found

        with self._evaluating():
            for ids in sample:
                self._check(ids, cut + sample[1].shape[1])
            if self._stateful:
                try:
                    found = filled(self._from_states(*sample))
                    checked = np.random.default_rng(0).integers(count, size=_CHECKED_PAIRS)
                    whole = [keep(terms) for _, terms in self._from_starts(*sample, checked)]
                    self._stateful = self._agree(found[checked], np.concatenate(whole))
                except (TooLargeError, MemoryError):
                    raise
                except Exception:  # If the fault is not the state's, whole pairs meet it too.
                    self._stateful = False
            if not self._stateful:
                found = filled(self._from_starts(*sample, range(count)))
        return found.reshape(len(sample[0]), len(sample[1]), *found.shape[1:])

    def _from_starts(self, prefixes: Ids, suffixes: Ids, pairs: Any) -> Batches:
        size = self._batch_size(self.memory, prefixes.shape[1] + suffixes.shape[1], 0)
        for at in range(0, len(pairs), size):
            rows, columns = np.divmod(pairs[at : at + size], len(suffixes))
            ids = self._tensor(np.hstack([prefixes[rows], suffixes[columns]]))
            yield at, self._whole(ids, prefixes.shape[1])

    def _from_states(self, prefixes: Ids, suffixes: Ids) -> Batches:
        cut, rest = prefixes.shape[1], suffixes.shape[1]
        # A batch of prefixes stays in memory beside each batch of their continuations.
        held = self._batch_size(self.memory // 4, cut + 1, 0)
        size = self._batch_size(self.memory - self.memory // 4, rest, cut + 1)
        endings, done = self._tensor(suffixes), 0
        for batch in self._tensor(prefixes).split(held):
            encoded, count = self._encode(batch), len(batch) * len(endings)
            for at in range(0, count, size):
                pairs = torch.arange(at, min(at + size, count), device=batch.device)
                rows, columns = pairs // len(endings), pairs % len(endings)
                yield done + at, self._continue(encoded, rows, endings[columns])
            done += count

    def _agree(self, found: Array, whole: Array) -> bool:
        share = min(100 * max(self._narrowest, self.score_epsilon), 0.01)
        usual = np.median(np.abs(np.where(np.isfinite(whole), whole, 0)))
        slack = share * max(usual, 0 if self.gives_logits else 1)
        return bool(np.allclose(found, whole, rtol=share, atol=slack))

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        raise NotImplementedError

    def _encode(self, prefixes: Tensor) -> Any:
        raise NotImplementedError

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        raise NotImplementedError

    @cached_property
    def _convention(self) -> Convention:
        return Convention(self.model)

    def _outputs(self, ids: Tensor) -> Tensor:
        return self._step(ids, None)[0]

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        return self._convention(ids, state)

    def _select(self, state: Any, rows: Tensor) -> Any:
        return select_rows(state, self._axes, rows)

    def _size_of(self, state: Any) -> int:
        return sum(part.nbytes for part in parts_of(state))

    def _try(self, length: int) -> tuple[Tensor, Tensor]:
        """Find the model's precision and its state. Return some trial ids and their outputs."""
        ids = trial_inputs(self.model, 5, length, self._tensor([0]))
        with Narrowing(self.score_epsilon) as seen:
            outputs = self._outputs(ids)
        self._narrowest = seen.epsilon
        self._refuse_probabilities(outputs)
        with suppress(Exception):  # Without a state to go on from, pairs are scored whole.
            if (state := self._step(ids[:2], None)[1]) is not None:
                self._axes = batch_axes(state, self._step(ids[:3], None)[1])
                self._stateful, self._state_bytes = True, self._size_of(state) // 2
        return ids, outputs

    def _bytes(self, tokens: int, past: int) -> int:
        """Estimate the memory of one sentence's ``tokens``, read after ``past`` others."""
        width = max((min(w.shape) for w in self.model.parameters() if w.dim() == 2), default=1)
        return tokens * width * _ACTIVATIONS * self._float_size() + 2 * self._state_bytes

    def _float_size(self) -> int:
        return max([4, *(weight.element_size() for weight in self.model.parameters())])

    def _batch_size(self, memory: int, tokens: int, past: int) -> int:
        each = self._bytes(tokens, past)
        if each > memory:
            raise TooLargeError(
                f"the memory cap of {self.memory:,} bytes is too low for one sentence; "
                f"allow at least {each * self.memory // max(memory, 1) + 4:,}"
            )
        on_cpu = device_of(self.model).type == "cpu"
        quick = max(_CPU_TOKENS // tokens, _CPU_BYTES // each, 1) if on_cpu else _MAX_BATCH
        return min(memory // each, quick, _MAX_BATCH)

    def _vocabulary_size(self) -> int | None:
        return max(table_sizes(self.model), default=None)

    def _check(self, ids: Ids, length: int) -> None:
        size = self._vocabulary_size()
        if size is not None and ids.max() >= size:
            raise SeprankError(f"id {ids.max()} is outside the vocabulary, which has {size:,} ids")

    def _refuse_probabilities(self, logits: Tensor) -> None:
        """A second softmax would flatten them, and the rank would be wrong without a sign."""
        rows = logits.reshape(-1, logits.shape[-1])
        if len(rows) < _TELLING_ROWS or rows.shape[1] < 2 or rows.min() < 0:
            return
        if (rows.cpu().double().sum(dim=1) - 1).abs().max() <= max(4 * self.score_epsilon, 1e-5):
            raise SeprankError(
                "the model must give logits or log-probabilities; got probabilities that sum to 1. "
                "Leave out its last softmax, or take their logarithm"
            )

    def _tensor(self, ids: Any) -> Tensor:
        return torch.as_tensor(np.array(ids), device=device_of(self.model))

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        try:
            with evaluating(self.model), without_tf32():
                yield
        except (SeprankError, torch.OutOfMemoryError):
            raise
        except (RuntimeError, ValueError, TypeError, IndexError, AssertionError) as error:
            types = sorted({str(weight.dtype)[6:] for weight in self.model.parameters()})
            raise SeprankError(
                f"the model{' in ' * bool(types)}{' and '.join(types)} failed with "
                f"{type(error).__name__}: {error}"
            ) from error


def _total(terms: Tensor) -> Array:
    return terms.sum(dim=1).numpy()
