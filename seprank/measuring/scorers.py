"""What scorers round torch models share: each prefix is read once, under a memory cap."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnscope_core.errors import UnusableModelError
from rnnscope_core.model import SequenceModel
from rnnscope_core.precision import Narrowing, epsilon_of

from .._checks import whole_number
from ..errors import SeprankError, TooLargeError
from ..tensor.entries import Array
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
    """An opened model as a scoring function.

    A subclass scores a sentence as a row of terms that add up to its score.
    """

    gives_logits = False

    def __init__(self, opened: SequenceModel, memory: int) -> None:
        self.opened, self.model = opened, opened.module
        self.memory = whole_number("memory", memory)
        self.assumptions = list(opened.notes)
        self._stateful = False  # until the model is seen to hand back a state
        self._state_bytes = self._cache_bytes = 0  # for a sentence, and for each of its tokens

    @property
    def score_epsilon(self) -> float:
        """The spacing of the coarsest floats among the model's weights, or else its outputs."""
        return epsilon_of(list(self.model.parameters()) or [self.opened.examine().outputs])

    @property
    def notes(self) -> list[str]:
        """Whatever casts doubt on the scores so far."""
        return list(self.assumptions)

    def __call__(self, ids: Any) -> Array:
        """Score whole sentences, given as (batch, length) ids."""
        ids = read_ids("ids", ids)
        scores = np.empty(len(ids))
        with self.opened.running():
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
        if self.opened.examine().epsilon <= self.score_epsilon:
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

        with self.opened.running():
            for ids in sample:
                self._check(ids, cut + sample[1].shape[1])
            if self._stateful:
                try:
                    found = filled(self._from_states(*sample))
                    checked = np.random.default_rng(0).integers(count, size=_CHECKED_PAIRS)
                    whole = [keep(terms) for _, terms in self._from_starts(*sample, checked)]
                    self._stateful = self._agree(found[checked], np.concatenate(whole))
                except (
                    UnusableModelError
                ):  # If the fault is not the state's, whole pairs meet it too.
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
        share = min(100 * self.opened.examine().epsilon, 0.01)
        usual = np.median(np.abs(np.where(np.isfinite(whole), whole, 0)))
        slack = share * max(usual, 0 if self.gives_logits else 1)
        return bool(np.allclose(found, whole, rtol=share, atol=slack))

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        raise NotImplementedError

    def _encode(self, prefixes: Tensor) -> Any:
        raise NotImplementedError

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        raise NotImplementedError

    def _outputs(self, ids: Tensor) -> Tensor:
        return self._logits(self.opened(ids))

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        outputs, state = self.opened.run(ids, state)
        return self._logits(outputs), state

    def _logits(self, outputs: Tensor) -> Tensor:
        if self.opened.outputs == "probabilities":
            return outputs.log() if outputs.shape[-1] > 1 else outputs.logit()
        if self.opened.outputs == "log_probabilities" and outputs.shape[-1] == 1:
            return outputs - torch.log(-outputs.expm1())
        return outputs if outputs.is_floating_point() else outputs.double()

    def _try(self, examples: Any = None) -> None:
        """Check the model's outputs, and find the size of its state."""
        trial = self.opened.examine(examples)
        if self.opened.outputs is None:
            self._refuse_probabilities(trial.outputs)
        if self.opened.resumes and not self.opened.steps_by_row:
            states = (self.opened.run(trial.rows[:2, :stop])[1] for stop in (1, 2))
            first, second = (sum(one.nbytes for one in s.parts.values()) // 2 for s in states)
            self._stateful, self._state_bytes, self._cache_bytes = True, first, second - first

    def _bytes(self, tokens: int, past: int) -> int:
        """Estimate the memory of one sentence's ``tokens``, read after ``past`` others."""
        width = max((min(w.shape) for w in self.model.parameters() if w.dim() == 2), default=1)
        heads = getattr(getattr(self.model, "config", None), "num_attention_heads", 0)
        floats = tokens * (width * _ACTIVATIONS + 2 * heads * (tokens + past))
        state = self._state_bytes + (tokens + past) * self._cache_bytes
        return floats * self._float_size() + 3 * state

    def _float_size(self) -> int:
        return max([4, *(weight.element_size() for weight in self.model.parameters())])

    def _batch_size(self, memory: int, tokens: int, past: int) -> int:
        each = self._bytes(tokens, past)
        if each > memory:
            raise TooLargeError(
                f"the memory cap of {self.memory:,} bytes is too low for one sentence; "
                f"allow at least {each * self.memory // max(memory, 1) + 4:,}"
            )
        on_cpu = self.opened.device.type == "cpu"
        quick = max(_CPU_TOKENS // tokens, _CPU_BYTES // each, 1) if on_cpu else _MAX_BATCH
        return min(memory // each, quick, _MAX_BATCH)

    def _check(self, ids: Ids, length: int) -> None:
        raise NotImplementedError

    def _refuse_probabilities(self, logits: Tensor) -> None:
        """A second softmax would flatten them, and the rank would be wrong without a sign."""
        rows = logits.reshape(-1, logits.shape[-1])
        if len(rows) < _TELLING_ROWS or rows.shape[1] < 2 or rows.min() < 0:
            return
        if (rows.cpu().double().sum(dim=1) - 1).abs().max() <= max(4 * self.score_epsilon, 1e-5):
            raise SeprankError(
                "the model must give logits or log-probabilities; got probabilities that sum to 1. "
                'Leave out its last softmax, or give open_model(model, outputs="probabilities")'
            )

    def _tensor(self, ids: Any) -> Tensor:
        return torch.as_tensor(np.array(ids), device=self.opened.device)


def _total(terms: Tensor) -> Array:
    return terms.sum(dim=1).numpy()
