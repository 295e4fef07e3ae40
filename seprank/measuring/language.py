"""Scorers round language models, which give the log-probability of a text."""

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnscope_core import hub
from rnnscope_core.borrowing import unwrapped
from rnnscope_core.calling import table_sizes
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.precision import FLOAT32_EPSILON

from .._checks import whole_number
from ..errors import SeprankError
from ..tensor.entries import Array
from .samples import Ids
from .scorers import DEFAULT_MEMORY, Scorer
from .scores import Progress

_WORTH_SHARING = 0.9  # A token is read apart from the rest if that leaves at most this share.
_IN_CACHE = 2**17  # Logits that are normalised at a time.


class LanguageScorer(Scorer):
    """The log-probability that a text begins with some ids, from a model of each next token.

    A pair's terms are the log-probabilities of its prefix and of each token of its suffix.
    """

    def __init__(self, opened: SequenceModel, start: int | None, memory: int) -> None:
        if start is not None:
            self._opening = [whole_number("start", start, least=0)]
        else:
            self._opening = opened.before or _usual_start(opened)
        self.start = self._opening[-1] if self._opening else None
        super().__init__(opened.unframed(len(self._opening)), memory)
        with opened.running():
            self._try()
            self._words, self._last_only = opened.output_size, not opened.every_position
            sizes = table_sizes(self.model) if self._last_only else []
            if opened.role == "classifier" or self._words not in (sizes or range(2, 2**62)):
                raise SeprankError(
                    "the model must give one real number a sentence, or logits of shape (batch, "
                    "length, vocabulary), or (batch, vocabulary) for the last position; it has "
                    f'{self._words} outputs. Measure a classifier with kind="logit"'
                )
            if (read := opened.vocabulary_size) not in (None, self._words):
                self.assumptions.append(
                    f"the model reads {read:,} ids and has {self._words:,} outputs; output i is "
                    "taken for the logit of id i coming next"
                )
            self._stateful &= not self._last_only
            if not self._last_only:
                self._require_causal(opened.examine().rows[:5, :4])
        if self._opening:
            self._check(np.array([self._opening]), 1)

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
        epsilon = min(self.opened.examine().epsilon, FLOAT32_EPSILON)
        slack = 4 * rounding.max() + 30 * epsilon * max(float(logits.abs().max()), 1)
        if leak.quantile(0.5) > slack:
            raise SeprankError(
                "the model is not causal: what it predicts after a token changes with the next one"
            )

    def _check(self, ids: Ids, length: int) -> None:
        if ids.max() >= self._words:
            raise SeprankError(
                f"id {ids.max()} is outside the vocabulary: the model predicts {self._words:,} "
                'ids. If it is a classifier, measure it with kind="logit"'
            )
        longest = self.opened.longest
        if longest is not None and longest < length + len(self._opening) - 1:
            raise SeprankError(f"this model reads {longest} tokens at most; got {length}")

    def _bytes(self, tokens: int, past: int) -> int:
        return super()._bytes(tokens, past) + 2 * tokens * self._words * self._float_size()

    def _started(self, ids: Tensor) -> Tensor:
        return torch.cat([ids.new_tensor(self._opening).expand(len(ids), -1), ids], dim=1)

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        rest, ids = ids.shape[1] - cut, self._started(ids)
        stops = range(1, ids.shape[1])
        if not stops:
            return torch.zeros(len(ids), 1, dtype=torch.float64)
        if self._last_only:
            logits = torch.cat([self._outputs(ids[:, :stop]) for stop in stops], dim=1)
        else:
            logits = self._outputs(ids[:, :-1])
        logs = self._logs(logits, ids[:, 1:])[:, max(len(self._opening) - 1, 0) :]
        before, after = logs.split([logs.shape[1] - rest, rest], dim=1)
        return torch.cat([before.sum(dim=1, keepdim=True), after], dim=1)

    def _encode(self, prefixes: Tensor) -> Any:
        ids = self._started(prefixes)
        logits, state = self._step(ids, None)
        logs = self._logs(logits, ids.roll(-1, dims=1))[:, max(len(self._opening) - 1, 0) : -1]
        following = logits[:, -1].to(self._widened(logits)).log_softmax(dim=-1)
        return logs.sum(dim=1, keepdim=True), following, state

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        so_far, following, state = encoded
        terms = [so_far[rows.cpu()], following[rows, suffixes[:, 0], None].cpu().double()]
        while suffixes.shape[1] > 1:
            # Suffixes that begin alike after one prefix share that token's step.
            keys, shared = (rows * self._words + suffixes[:, 0]).unique(return_inverse=True)
            if len(keys) > _WORTH_SHARING * len(rows):
                logits = self._step(suffixes[:, :-1], state.select(rows))[0]
                return torch.cat([*terms, self._logs(logits, suffixes[:, 1:])], dim=1)
            state = state.select(keys // self._words)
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
        precise = self.score_epsilon < FLOAT32_EPSILON
        return torch.float64 if precise else torch.promote_types(logits.dtype, torch.float32)


class RecurrentScorer(LanguageScorer):
    """Scores text with a language model, from each prefix's saved state if it has one.

    `measure` and `context_use` make one from a bare model. Make it yourself to set these options.

    Parameters
    ----------
    model
        Anything that ``rnnscope.open_model`` takes, if it gives the logits of each next token. They
        may be for the last position only. A model that looks ahead is refused.
    start
        The id that precedes a sentence. By default it is ``model.boundary``; without one, the first
        token is taken as given, which only rescales rows.
    state_axis
        Not needed: the batch axis of each part of the state is found by trying two batch sizes.
    memory
        Bytes that a batch may take, beyond the model's weights.

    Notes
    -----
    One pass over the rest of a sentence serves every gap, and suffixes that begin alike share those
    steps. Six pairs are then scored whole as a check. If they disagree, or if the model has no
    state, all pairs are scored whole.
    """

    def __init__(
        self,
        model: Any,
        *,
        start: int | None = None,
        state_axis: int = 1,
        memory: int = DEFAULT_MEMORY,
    ) -> None:
        self.state_axis = whole_number("state_axis", state_axis, least=0)
        super().__init__(open_model(model), start, memory)


class CausalScorer(LanguageScorer):
    """Scores text with a Hugging Face causal model, from each prefix's cache.

    A model has every pair scored whole if it has no cache, or one that gives other scores.

    Parameters
    ----------
    model
        A loaded model, or a name on the Hub or a folder. These are loaded in float32 on the CPU,
        from safetensors only, and code that comes with a model is never run.
    tokenizer
        By default the one stored with the model.
    start
        The id that precedes a sentence. By default it is what the tokenizer puts there, or else its
        first or last token. The model's configuration is asked only if it has no tokenizer. Without
        any, the first token is taken as given, which only rescales rows.
    memory
        Bytes that a batch may take, beyond the model's weights.
    """

    def __init__(
        self,
        model: Any,
        *,
        tokenizer: Any = None,
        start: int | None = None,
        memory: int = DEFAULT_MEMORY,
    ) -> None:
        if isinstance(model, str | os.PathLike):
            model = hub.load_model("causal model", model)
        super().__init__(open_model(model, tokenizer=tokenizer), start, memory)

    @property
    def tokenizer(self) -> Any:
        """The tokenizer that was given, or else the one stored with the model."""
        if self.opened.tokenizer is None:
            raise SeprankError("no tokenizer is stored with the model; give CausalScorer one")
        return self.opened.tokenizer

    def encode(self, text: str) -> list[int]:
        """Return a text's ids, without those that the tokenizer puts round it."""
        return hub.plain_ids(self.tokenizer, text)


def _usual_start(opened: SequenceModel) -> list[int]:
    model = unwrapped(opened.module)
    from_hub = hub.is_hugging_face(model)
    start = (
        hub.first_token(model, opened.tokenizer) if from_hub else getattr(model, "boundary", None)
    )
    return [] if start is None else [whole_number("start", start, least=0)]
