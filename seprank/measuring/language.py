"""Scorers round language models, which give the log-probability of a text."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import whole_number
from ..errors import SeprankError
from ..tensor.entries import Array
from .calling.convention import table_sizes
from .scorers import DEFAULT_MEMORY, Scorer
from .scores import Progress

_TRIAL_LENGTH = 4
_WORTH_SHARING = 0.9  # A token is read apart from the rest if that leaves at most this share.
_IN_CACHE = 2**17  # Logits that are normalised at a time.


class LanguageScorer(Scorer):
    """The log-probability that a text begins with some ids, from a model of each next token.

    A pair's terms are the log-probabilities of its prefix and of each token of its suffix.
    """

    def __init__(self, model: nn.Module, start: int | None, memory: int) -> None:
        super().__init__(model, memory)
        self.start = None if start is None else whole_number("start", start, least=0)
        with self._evaluating():
            ids, logits = self._try(_TRIAL_LENGTH)
            self._words = logits.shape[-1]
            self._last_only = logits.ndim == 2 and self._words in table_sizes(model)
            if self._last_only:
                self._stateful = False
            elif logits.ndim == 3:
                self._require_causal(ids)
            else:
                raise SeprankError(
                    "a language model must give logits of shape (batch, length, vocabulary), or "
                    f"(batch, vocabulary) for the last position; for ids of shape "
                    f"{tuple(ids.shape)} got {tuple(logits.shape)}"
                )
        if self.start is not None:
            self._check(np.array([[self.start]]), 1)

    def continuations(
        self, prefixes: Any, suffixes: Any, *, progress: Progress | None = None
    ) -> Array:
        """Return the log-probability of each token of each suffix, after each prefix.

        The shape is (prefixes, suffixes, suffix length).
        """
        return self._pairs(prefixes, suffixes, lambda terms: terms[:, 1:].numpy(), progress)

    def _require_causal(self, ids: Tensor) -> None:
        """Sentences that open alike must be predicted alike, as closely as equal sentences are."""
        half = ids.shape[1] // 2
        equal = ids[:1].repeat(len(ids), 1)
        alike = torch.cat([equal[:, :half], ids[:, half:]], dim=1)
        logits = self._outputs(torch.cat([equal, alike[1:]]))[:, :half]
        logits = logits.cpu().double().log_softmax(dim=-1)
        logits = logits.where(logits > -1e8, 0)
        rounding, leak = (logits[1:] - logits[0]).abs().amax(dim=(1, 2)).chunk(2)
        # Equal rows of one batch are rounded alike, so half precision earns no more slack.
        epsilon = min(self._narrowest, torch.finfo(torch.float32).eps)
        slack = 4 * rounding.max() + 30 * epsilon * max(float(logits.abs().max()), 1)
        if leak.quantile(0.5) > slack:
            raise SeprankError(
                "the model is not causal: what it predicts after a token changes with the next one"
            )

    def _vocabulary_size(self) -> int | None:
        return self._words

    def _bytes(self, tokens: int, past: int) -> int:
        return super()._bytes(tokens, past) + 2 * tokens * self._words * self._float_size()

    def _started(self, ids: Tensor) -> Tensor:
        return ids if self.start is None else nn.functional.pad(ids, (1, 0), value=self.start)

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        rest, ids = ids.shape[1] - cut, self._started(ids)
        stops = range(1, ids.shape[1])
        if not stops:
            return torch.zeros(len(ids), 1, dtype=torch.float64)
        if self._last_only:
            logits = torch.stack([self._outputs(ids[:, :stop]) for stop in stops], dim=1)
        else:
            logits = self._outputs(ids[:, :-1])
        before, after = self._logs(logits, ids[:, 1:]).split([len(stops) - rest, rest], dim=1)
        return torch.cat([before.sum(dim=1, keepdim=True), after], dim=1)

    def _encode(self, prefixes: Tensor) -> Any:
        ids = self._started(prefixes)
        logits, state = self._step(ids, None)
        logs = self._logs(logits, ids.roll(-1, dims=1))[:, :-1]
        following = logits[:, -1].to(self._widened(logits)).log_softmax(dim=-1)
        return logs.sum(dim=1, keepdim=True), following, state

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        so_far, following, state = encoded
        terms = [so_far[rows.cpu()], following[rows, suffixes[:, 0], None].cpu().double()]
        while suffixes.shape[1] > 1:
            # Suffixes that begin alike after one prefix share that token's step.
            keys, shared = (rows * self._words + suffixes[:, 0]).unique(return_inverse=True)
            if len(keys) > _WORTH_SHARING * len(rows):
                logits = self._step(suffixes[:, :-1], self._select(state, rows))[0]
                return torch.cat([*terms, self._logs(logits, suffixes[:, 1:])], dim=1)
            state = self._select(state, keys // self._words)
            logits, state = self._step(keys[:, None] % self._words, state)
            rows, suffixes = shared, suffixes[:, 1:]
            terms.append(self._logs(logits, suffixes[:, :1], rows))
        return torch.cat(terms, dim=1)

    def _logs(self, logits: Tensor, targets: Tensor, rows: Tensor | None = None) -> Tensor:
        """Return the log-probabilities of ``targets``, each row under its row of the logits."""
        rows = torch.arange(len(logits), device=logits.device) if rows is None else rows
        places = torch.arange(logits.shape[1], device=logits.device)
        picked = logits[rows[:, None], places, targets].cpu().double()
        flat, dtype = logits.flatten(0, 1), self._widened(logits)
        step = max(_IN_CACHE // self._words, 1) if flat.is_cpu else len(flat)
        # The likeliest token's logit, less its log-probability, is the normaliser.
        peaks = flat.new_empty(2, len(flat), dtype=dtype)
        for at in range(0, len(flat), step):
            part = flat[at : at + step]
            peaks[0, at : at + step] = part.amax(dim=1)
            peaks[1, at : at + step] = part.log_softmax(dim=1, dtype=dtype).amax(dim=1)
        top, its_log = peaks.view(2, *logits.shape[:2])[:, rows].cpu().double()
        return picked - top + its_log

    def _widened(self, logits: Tensor) -> torch.dtype:
        precise = self.score_epsilon < torch.finfo(torch.float32).eps
        return torch.float64 if precise else torch.promote_types(logits.dtype, torch.float32)


class RecurrentScorer(LanguageScorer):
    """Scores text with a torch language model, from each prefix's saved state if it has one.

    Parameters
    ----------
    model
        A module that takes ids and gives the logits of each next token, batch first or length
        first. It may take and return a state, as ``model(ids, state) -> (logits, state)`` does.
        The notes below list the other forms.
    start
        The id that precedes a sentence. By default it is ``model.boundary``; without one, the first
        token is taken as given, which only rescales rows.
    state_axis
        Not needed: the batch axis of each part of the state is found by trying two batch sizes.
    memory
        Bytes that a batch may take, beyond the model's weights.

    Notes
    -----
    The module must give logits or log-probabilities. The output of a softmax is refused, and that
    of a sigmoid draws a note. Otherwise it has these freedoms:

    - It may take ids as (batch, length) or (length, batch).
    - It may need a state. That starts from ``init_hidden(batch)``, or from None if there is no such
      method.
    - It may need other arguments. ``lengths``, ``attention_mask`` and ``key_padding_mask`` say that
      nothing is padded, and any other gets None.
    - Its logits may have batch, length and vocabulary in any usual order. They may be flattened to
      two axes, or be for the last position only.
    - It may return a tensor, ``(logits, state)``, or a dict or object with ``logits``.
    - It may be wrapped by TorchScript, or by ``torch.compile``, and then it runs uncompiled.

    The layout is found by trial. It is the one in which a sentence's outputs do not change with the
    other sentences of its batch. A module with no such layout is refused, and so is one that looks
    ahead.

    One pass over the rest of a sentence serves every gap, and suffixes that begin alike share those
    steps. Six pairs are then scored whole as a check. If they disagree, or if the model has no
    state, all pairs are scored whole.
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
