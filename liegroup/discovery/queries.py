"""Asking a model for its outputs, which is all that discovery needs of it."""

import numbers
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import LiegroupError
from ..precision import without_tf32
from .layout import TRIAL_SHAPE, batch_first, outputs_in

Model = Callable[[Tensor], Any]
"""Takes ids (batch, length). Gives (batch, length, k), or (batch, k) for the last position.

A module may also put the length first, flatten its outputs, or need lengths or a first state.
"""

MOST_WORDS = 10_000
_WORDS_A_CALL = 2**14
_NUMBERS_A_CALL = 2**22


class Queries:
    """A model's outputs on sequences of word numbers, where number i stands for ``ids[i]``.

    Each call runs without gradients and with dropout off, and leaves the model as it was.
    ``asked`` counts the sequences given to the model, and ``read`` their words.
    """

    def __init__(self, model: Model, words: int | Iterable[int]) -> None:
        if not callable(model):
            raise LiegroupError(f"the model must be a module or a function; got {model!r:.60}")
        self.model, self.ids, self.asked, self.read = model, _read_words(words), 0, 0
        owner = getattr(model, "__self__", model)
        self._modules = list(owner.modules()) if isinstance(owner, nn.Module) else []
        self._compiled = any(hasattr(module, "_orig_mod") for module in self._modules)
        held = (
            one
            for module in self._modules[:1]
            for one in chain(module.parameters(), module.buffers())
        )
        self._device = next((one.device for one in held), torch.device("cpu"))
        self._ask: Model = model
        if isinstance(model, nn.Module):
            trial = np.random.default_rng(0).choice(self.ids, size=(2, *TRIAL_SHAPE))
            with self._evaluating():
                self._ask = batch_first(model, *torch.as_tensor(trial, device=self._device))
        first = self._call(np.arange(6).reshape(3, 2) % len(self.ids))
        self.outputs: int = first.shape[-1]
        self.precision: float = torch.finfo(
            first.dtype if first.is_floating_point() else torch.float64
        ).eps
        self._gives_every_position = first.ndim == 3

    def last(self, sequences: np.ndarray) -> np.ndarray:
        """Return the output after each sequence of (batch, length), as (batch, k)."""
        return self._gather(sequences, every=False)

    def every(self, sequences: np.ndarray) -> np.ndarray:
        """Return the output after each prefix of each sequence, as (batch, length, k)."""
        if self.is_causal:
            return self._gather(sequences, every=True)
        stops = range(1, sequences.shape[1] + 1)
        return np.stack([self.last(sequences[:, :stop]) for stop in stops], axis=1)

    @cached_property
    def is_causal(self) -> bool:
        """Whether one call gives every prefix's output, so that :meth:`every` is cheap."""
        if not self._gives_every_position:
            return False
        sequences = np.random.default_rng(0).integers(len(self.ids), size=(8, 6))
        whole = self._gather(sequences, every=True)
        slack = max(100 * self.precision, 1e-9) * np.abs(whole).max()
        gaps = (self.last(sequences[:, :stop]) - whole[:, stop - 1] for stop in (1, 2, 4))
        return all(np.abs(gap).max() <= slack for gap in gaps)

    def _gather(self, sequences: np.ndarray, *, every: bool) -> np.ndarray:
        count, length = sequences.shape
        found = np.empty((count, length, self.outputs) if every else (count, self.outputs))
        step = max(1, min(_WORDS_A_CALL, _NUMBERS_A_CALL // self.outputs) // length)
        for start in range(0, count, step):
            output = self._call(sequences[start : start + step])
            if output.shape[-1] != self.outputs:
                raise LiegroupError(
                    f"the model gave {self.outputs} outputs at length 2 and {output.shape[-1]} at "
                    f"length {length}; it must give (batch, length, k) or (batch, k). "
                    "For one number at each position, return outputs[..., None]"
                )
            kept = output if every or output.ndim == 2 else output[:, -1]
            found[start : start + step] = kept.cpu().double().numpy()
        return found

    def _call(self, sequences: np.ndarray) -> Tensor:
        ids = torch.as_tensor(self.ids[sequences], device=self._device)
        self.asked, self.read = self.asked + len(ids), self.read + ids.numel()
        with self._evaluating():
            output = outputs_in(self._ask(ids))
        if output.ndim not in (2, 3) or output.shape[:-1] != ids.shape[: output.ndim - 1]:
            raise LiegroupError(
                "the model must give (batch, length, k) or (batch, k); "
                f"for ids shaped {tuple(ids.shape)} it gave {tuple(output.shape)}"
            )
        return torch.view_as_real(output).flatten(-2) if output.is_complex() else output

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        training = [module for module in self._modules if module.training]
        try:
            for module in training:
                module.training = False
            # Compiling a module again for every length would cost more than it saves.
            eager = torch.compiler.set_stance("force_eager") if self._compiled else nullcontext()
            with eager, torch.no_grad(), without_tf32():
                yield
        finally:
            for module in training:
                module.training = True


def _read_words(words: Any) -> np.ndarray:
    words = words.tolist() if hasattr(words, "tolist") else words
    ids = range(words) if _is_whole(words) else list(words) if isinstance(words, Iterable) else []
    if len(ids) > MOST_WORDS:
        raise LiegroupError(f"discovery takes at most {MOST_WORDS:,} words; got {len(ids):,}")
    if not (ids and all(_is_whole(one) and one >= 0 for one in ids) and len(set(ids)) == len(ids)):
        raise LiegroupError(
            f"words must be how many there are, or a list of distinct ids; got {words!r:.60}"
        )
    return np.array(ids, dtype=np.int64)


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
