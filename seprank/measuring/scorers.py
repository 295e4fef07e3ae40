"""What scorers round torch models share: each prefix is encoded once, under a memory cap."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import whole_number
from ..errors import SeprankError, TooLargeError
from ..tensor.entries import Array
from .backends import without_tf32
from .samples import Ids, read_ids
from .scores import Progress, whole_pairs

DEFAULT_MEMORY = 2**29
_MAX_BATCH = 4096
_CPU_TOKENS = 384  # Larger batches fall out of a CPU's caches, and are slower.
_TELLING_ROWS = 3  # Fewer rows of logits could sum to 1 by chance.
_ACTIVATIONS = 16  # Numbers alive at once for each token, as a multiple of the model's width.


class Scorer:
    """A torch model as a scoring function. It runs in eval mode, and is left as it was."""

    def __init__(self, model: nn.Module, memory: int) -> None:
        if not isinstance(model, nn.Module):
            raise SeprankError(f"model must be a torch module; got {type(model).__name__}")
        self.model = model
        self.memory = whole_number("memory", memory)
        self._stateful = False  # until the model is seen to hand back a state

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
            if not self._stateful:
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

    def _require_call(self, arguments: tuple[str, ...], way_out: str) -> None:
        try:
            inspect.signature(self.model.forward).bind(*arguments)
        except TypeError as error:
            call = f"model({', '.join(arguments)})"
            raise SeprankError(f"{call} must be a valid call: {error}. {way_out}") from None
        except ValueError:  # A traced module shows no signature.
            pass

    def _refuse_probabilities(self, logits: Tensor) -> None:
        """A second softmax would flatten them, and the rank would be wrong without a sign."""
        rows = logits.flatten(0, -2)
        if len(rows) < _TELLING_ROWS or rows.shape[1] < 2 or rows.min() < 0:
            return
        if (rows.cpu().double().sum(dim=1) - 1).abs().max() <= max(4 * self.score_epsilon, 1e-5):
            raise SeprankError(
                "the model must give logits or log-probabilities; got probabilities that sum to 1. "
                "Leave out its last softmax, or take their logarithm"
            )

    def _tensor(self, ids: Any) -> Tensor:
        device = next((weight.device for weight in self.model.parameters()), None)
        return torch.as_tensor(np.array(ids), device=device)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        modes = {module: module.training for module in self.model.modules()}
        try:
            self.model.eval()
            with torch.no_grad(), without_tf32():
                yield
        finally:
            for module in modes:
                module.training = modes[module]
