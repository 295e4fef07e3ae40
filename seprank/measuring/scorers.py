"""Scoring text with an opened model: each prefix is read once, under a memory cap."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnnscope_core import hub
from rnnscope_core.calling import framed, table_sizes
from rnnscope_core.errors import UnusableModelError
from rnnscope_core.model import IdsLike, Model, SequenceModel, open_model
from rnnscope_core.precision import FLOAT32_EPSILON, PrecisionWatcher, epsilon_of
from rnnscope_core.results import Progress, silent
from rnnscope_core.states import State

from ..errors import MemoryCapError, SeprankError, check_int
from ..tensor.entries import FLOAT64_EPSILON, Array
from .samples import Ids, read_ids

MASKED = 1e8  # A log-probability this far below the rest is a stand-in for -inf, as -1e9 often is.
DEFAULT_MEMORY = 2**29
_MAX_BATCH = 4096
# A batch that passes both of these falls out of a CPU's caches, and is slower.
_CPU_TOKENS = 384
_CPU_BYTES = 2**22
_TELLING_ROWS = 3  # Fewer rows of logits could sum to 1 by chance.
_ACTIVATIONS = 16  # Numbers alive at once for each token, as a multiple of the model's width.
_HEADS = ("num_attention_heads", "num_heads", "n_head", "n_heads", "nhead")
_CHECKED_PAIRS = 6
_WORTH_SHARING = 0.9  # A token is read apart from the rest if that leaves at most this share.
_IN_CACHE = 2**17  # Logits that are normalised at a time.

Batches = Iterator[tuple[int, Tensor]]
Continuation = Callable[[Tensor, Tensor], Tensor]
"""From the numbers of some prefixes that were read, and a suffix for each, to the pairs' terms."""


class Scorer:
    """An opened model as a scoring function.

    A subclass scores a sentence as a row of terms that add up to its score.
    """

    gives_logits = False

    def __init__(self, opened: SequenceModel, memory: int) -> None:
        self.opened, self.model = opened, opened.module
        self.memory = check_int("memory", memory)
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

    def __call__(self, ids: IdsLike) -> Array:
        """Score whole sentences, given as (batch, length) ids."""
        ids = read_ids("ids", ids)
        scores = np.empty(len(ids))
        with self.opened.running():
            self._check(ids, ids.shape[1])
            size = self._batch_size(self.memory, ids.shape[1], 0)
            for at in range(0, len(ids), size):
                scores[at : at + size] = _total(self._whole(self._tensor(ids[at : at + size]), 1))
        return scores

    def score_pairs(
        self, prefixes: IdsLike, suffixes: IdsLike, progress: Progress | None = None
    ) -> Array:
        """Return the (prefixes, suffixes) matrix of scores."""
        return self._pairs(prefixes, suffixes, _total, progress or silent)

    def hidden_noise(self, ids: IdsLike) -> float:
        """Return the deviation of scores from steps that run in coarser floats than the weights."""
        if self.opened.examine().epsilon <= self.score_epsilon:
            return 0.0
        scores = self(ids)
        with PrecisionWatcher(self.score_epsilon, dither=True):
            return float(np.sqrt(np.mean((self(ids) - scores) ** 2)))

    def _pairs(
        self,
        prefixes: IdsLike,
        suffixes: IdsLike,
        keep: Callable[[Tensor], Array],
        progress: Progress,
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
                except UnusableModelError:  # Whole pairs meet any fault that is not the state's.
                    self._stateful = False
            if not self._stateful:
                found = filled(self._from_starts(*sample, range(count)))
        return found.reshape(len(sample[0]), len(sample[1]), *found.shape[1:])

    def _from_starts(self, prefixes: Ids, suffixes: Ids, pairs: Ids | range) -> Batches:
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
            continued, count = self._after(batch), len(batch) * len(endings)
            for at in range(0, count, size):
                pairs = torch.arange(at, min(at + size, count), device=batch.device)
                rows, columns = pairs // len(endings), pairs % len(endings)
                yield done + at, continued(rows, endings[columns])
            done += count

    def _agree(self, found: Array, whole: Array) -> bool:
        share = min(100 * self.opened.examine().epsilon, 0.01)
        usual = np.median(np.abs(np.where(np.isfinite(whole), whole, 0)))
        slack = share * max(usual, 0 if self.gives_logits else 1)
        return bool(np.allclose(found, whole, rtol=share, atol=slack))

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        raise NotImplementedError

    def _after(self, prefixes: Tensor) -> Continuation:
        raise NotImplementedError

    def _outputs(self, ids: Tensor) -> Tensor:
        return self._logits(self.opened(ids))

    def _step(self, ids: Tensor, state: State | None) -> tuple[Tensor, State]:
        outputs, state = self.opened.run(ids, state)
        return self._logits(outputs), state

    def _logits(self, outputs: Tensor) -> Tensor:
        if self.opened.outputs == "probabilities":
            return outputs.log() if outputs.shape[-1] > 1 else outputs.logit()
        if self.opened.outputs == "log_probabilities" and outputs.shape[-1] == 1:
            return outputs - torch.log(-outputs.expm1())
        return outputs if outputs.is_floating_point() else outputs.double()

    def _try(self, examples: Ids | None = None) -> None:
        """Check the model's outputs, and find the size of its state."""
        trial = self.opened.examine(examples)
        if self.opened.outputs is None:
            self._refuse_probabilities(trial.outputs)
        if self.opened.resumes:
            states = (self.opened.run(trial.rows[:2, :stop])[1] for stop in (1, 2))
            first, second = (sum(one.nbytes for one in s.parts.values()) // 2 for s in states)
            self._state_bytes, self._cache_bytes = first, second - first
            self._stateful = not (self.opened.steps_by_row or self.opened.steps_by_id)

    def _bytes(self, tokens: int, past: int) -> int:
        """Estimate the memory of one sentence's ``tokens``, read after ``past`` others."""
        width, heads = self._shape
        floats = tokens * (width + 2 * heads * (tokens + past))
        state = self._state_bytes + (tokens + past) * self._cache_bytes
        return floats * self._float_size + 3 * state

    @cached_property
    def _shape(self) -> tuple[int, int]:
        """The numbers that a token takes apart from attention, and the heads of attention."""
        width = max((min(w.shape) for w in self.model.parameters() if w.dim() == 2), default=1)
        config = getattr(self.model, "config", None)
        heads = (
            getattr(part, name, 0) for part in (config, *self.model.modules()) for name in _HEADS
        )
        modes = getattr(config, "state_size", 0)
        return width * (_ACTIVATIONS + 10 * modes), max(n for n in heads if isinstance(n, int))

    @cached_property
    def _float_size(self) -> int:
        return max([4, *(weight.element_size() for weight in self.model.parameters())])

    def _batch_size(self, memory: int, tokens: int, past: int) -> int:
        each = self._bytes(tokens, past)
        if each > memory:
            raise MemoryCapError(each * self.memory // max(memory, 1) + 4)
        on_cpu = self.opened.device.type == "cpu"
        quick = max(_CPU_TOKENS // tokens, _CPU_BYTES // each, 1) if on_cpu else _MAX_BATCH
        return min(memory // each, quick, _MAX_BATCH)

    def _check(self, ids: Ids, length: int) -> None:
        """Refuse ids that the model cannot read in sentences of this length."""

    def _tables_ignore_ids(self, ids: Tensor) -> bool:
        """Whether its embeddings give the same for any ids, as a table of positions does."""
        seen: list[Tensor] = []

        def keep(table: nn.Module, given: object, vectors: Tensor) -> None:
            seen.append(vectors.clone())

        self.opened.examine(ids)  # Or the hooks would see its trials too.
        with ExitStack() as hooks:
            for part in self.model.modules():
                if isinstance(part, nn.Embedding | nn.EmbeddingBag):
                    hooks.enter_context(part.register_forward_hook(keep))
            for half in ids.chunk(2):
                self.opened(half)
        return bool(seen) and all(map(torch.equal, seen, seen[len(seen) // 2 :]))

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

    def _tensor(self, ids: IdsLike | Sequence[Ids] | Sequence[int]) -> Tensor:
        return torch.as_tensor(np.array(ids), device=self.opened.device)


def _total(terms: Tensor) -> Array:
    return terms.sum(dim=1).numpy()


class LanguageScorer(Scorer):
    """The log-probability that a text begins with some ids, from a model of each next token.

    A pair's terms are the log-probabilities of its prefix and of each token of its suffix.
    """

    def __init__(self, opened: SequenceModel, start: int | None, memory: int) -> None:
        if start is not None:
            self._opening = [check_int("start", start, min=0)]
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
            # The examples may all open with one prompt, so their ids are dealt out afresh.
            rows, read = opened.examine().rows, opened.vocabulary_size
            known, shape = rows.unique(), rows[:16, :4].shape
            places = np.random.default_rng(0).integers(len(known), size=shape)
            places[1:5] -= places[1:5] == places[0]  # These must differ from the first everywhere.
            varied = known[self._tensor(places)]
            if read not in (None, self._words) and not self._tables_ignore_ids(varied):
                self.assumptions.append(
                    f"the model reads {read:,} ids and has {self._words:,} outputs; output i is "
                    "taken for the logit of id i coming next"
                )
            self._stateful &= not self._last_only
            if not self._last_only:
                self._require_causal(varied[:5])
        if self._opening:
            self._check(np.array([self._opening]), 1)

    def continuations(
        self, prefixes: IdsLike, suffixes: IdsLike, *, progress: Progress | None = None
    ) -> Array:
        """Return the log-probability of each token of each suffix, after each prefix.

        The shape is (prefixes, suffixes, suffix length).
        """
        return self._pairs(
            prefixes, suffixes, lambda terms: terms[:, 1:].numpy(), progress or silent
        )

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

    def _bytes(self, tokens: int, past: int, scored: int | None = None) -> int:
        logits = 2 * (tokens if scored is None else scored) * self._words
        return super()._bytes(tokens, past) + logits * self._float_size

    def _started(self, ids: Tensor) -> Tensor:
        return framed(ids, self._opening, [])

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

    def _after(self, prefixes: Tensor) -> Continuation:
        ids = self._started(prefixes)
        logits, state = self._step(ids, None)
        logs = self._logs(logits, ids.roll(-1, dims=1))[:, max(len(self._opening) - 1, 0) : -1]
        following = logits[:, -1].to(self._widened(logits)).log_softmax(dim=-1)
        return partial(self._continue, logs.sum(dim=1, keepdim=True), following, state)

    def _continue(
        self, so_far: Tensor, following: Tensor, state: State, rows: Tensor, suffixes: Tensor
    ) -> Tensor:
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
    memory
        Bytes that a batch may take, beyond the model's weights.

    Notes
    -----
    One pass over the rest of a sentence serves every gap, and suffixes that begin alike share those
    steps. Six pairs are then scored whole as a check. If they disagree, or if the model has no
    state, all pairs are scored whole.
    """

    def __init__(
        self, model: Model, *, start: int | None = None, memory: int = DEFAULT_MEMORY
    ) -> None:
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
        As for `RecurrentScorer`.
    """

    def __init__(
        self,
        model: Model,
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
    if hub.is_hugging_face(opened.inner):
        start = hub.first_token(opened.inner, opened.tokenizer)
    else:
        start = getattr(opened.inner, "boundary", None)
    return [] if start is None else [check_int("start", start, min=0)]


class ClassifierScorer(Scorer):
    """Scores text by a classifier's logit for one class, less the mean of the other classes'.

    A softmax ignores whatever is added to all the logits, so that part is taken out; for two
    classes this gives the log-odds. A model with a single output is read as it is. Measure it with
    ``kind="logit"``.

    Parameters
    ----------
    model
        Anything that ``rnnscope.open_model`` takes. Of logits at every position, the last are read.
    label
        The number of the class.
    tokenizer
        A Hugging Face classifier's tokenizer, by default the one stored with it. Its special
        tokens, such as [CLS] and [SEP], are put round every sentence that lacks them.
    memory
        As for `RecurrentScorer`.
    """

    gives_logits = True

    def __init__(
        self, model: Model, *, label: int = 0, memory: int = DEFAULT_MEMORY, tokenizer: Any = None
    ) -> None:
        if isinstance(model, str | os.PathLike):
            model = hub.load_model("classifier", model)
        opened = open_model(model, tokenizer=tokenizer)
        self._frame = opened.before, opened.after
        super().__init__(opened.unframed(len(opened.before)), memory)
        self.label = check_int("label", label, min=0)
        self.tokenizer = opened.tokenizer
        self._tried, self._within_unit = False, opened.outputs is None

    @property
    def notes(self) -> list[str]:
        warning = (
            "every output of the model lies between 0 and 1. If these are probabilities, the rank "
            "counts the curve of the sigmoid: leave it out, and measure the logits"
        )
        return super().notes + [warning] * (self._tried and self._within_unit)

    def encode(self, text: str) -> list[int]:
        """Return a text's ids under a Hugging Face tokenizer, without those put round it."""
        if self.tokenizer is None:
            raise SeprankError("to encode text, give ClassifierScorer the model's tokenizer")
        return hub.plain_ids(self.tokenizer, text)

    def _check(self, ids: Ids, length: int) -> None:
        if ids.max() >= (size := max(table_sizes(self.model), default=np.inf)):
            known = np.random.default_rng(0).integers(int(size), size=(16, length))
            if not self._tables_ignore_ids(self._tensor(known)):
                raise SeprankError(
                    f"id {ids.max()} is outside the vocabulary, which has {size:,} ids"
                )
        if not self._tried:  # Only now, since a classifier may read texts of some lengths only.
            self._try(np.tile(ids, length)[:, :length])
            self._tried, self._stateful = True, self._stateful and not any(self._frame)

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        before, after = (ids.new_tensor(side).expand(len(ids), -1) for side in self._frame)
        opening = [] if torch.equal(ids[:, : before.shape[1]], before) else [before]
        ending = [] if torch.equal(ids[:, ids.shape[1] - after.shape[1] :], after) else [after]
        logits = self._outputs(torch.cat([*opening, ids, *ending], dim=1))
        return self._margin(logits[:, : -after.shape[1] or None] if logits.shape[1] > 1 else logits)

    def _after(self, prefixes: Tensor) -> Continuation:
        state = self._step(prefixes, None)[1]
        return lambda rows, suffixes: self._margin(self._step(suffixes, state.select(rows))[0])

    def _margin(self, logits: Tensor) -> Tensor:
        logits = logits[:, -1].cpu().double()
        self._within_unit &= bool(logits.min() >= 0 and logits.max() <= 1)
        classes = logits.shape[1]
        if self.label >= classes:
            raise SeprankError(f"label must be below the {classes} classes; got {self.label}")
        own = logits[:, self.label, None]
        return own - (logits.sum(dim=1, keepdim=True) - own) / max(classes - 1, 1)


class SentenceScorer(Scorer):
    """A model that gives each sentence one number, which is its score.

    Nothing is known of its inner precision or its memory, so it gets batches of a fixed size.
    """

    def __init__(self, opened: SequenceModel, kind: str, batch_size: int) -> None:
        super().__init__(opened, DEFAULT_MEMORY)
        self._kind, self._batch, self._epsilon = kind, batch_size, FLOAT64_EPSILON

    @property
    def score_epsilon(self) -> float:
        """The spacing of the coarsest floats that it has given so far."""
        return self._epsilon

    def hidden_noise(self, ids: IdsLike) -> float:
        return 0.0

    def _batch_size(self, memory: int, tokens: int, past: int) -> int:
        return self._batch

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        scores = self.opened(ids)[:, 0]
        if scores.is_complex():
            raise SeprankError("score must return one real number a sentence; got complex ones")
        if self.opened.outputs == "probabilities":
            scores = scores.log() if self._kind == "probability" else scores.logit()
        self._epsilon = max(self._epsilon, epsilon_of([scores]))
        return torch.from_numpy(checked(scores.cpu().double().numpy(), self._kind))


def scorer_of(score: Model, kind: str, examples: Ids, batch_size: int = 256) -> Scorer:
    """Return the scorer that suits a model. The model is tried on the ``examples``."""
    if isinstance(score, Scorer):
        if kind == "probability" and score.gives_logits:
            raise SeprankError('a classifier gives logits, so measure it with kind="logit"')
        return score
    opened = open_model(score)
    trial = opened.examine(examples)
    if trial.layout.order == "b" and (kind == "probability" or opened.is_function):
        if not opened.is_function and opened.outputs is None and trial.outputs.max() > 0:
            raise SeprankError(
                "the model gives one number a sentence, and some are positive, so they are no "
                'log-probabilities. Measure a classifier with kind="logit"'
            )
        return SentenceScorer(opened, kind, batch_size)
    if kind == "probability" or opened.role == "language model":
        return RecurrentScorer(opened)
    scorer = ClassifierScorer(opened)
    if opened.output_size > 1:
        scorer.assumptions.append(
            f"the score is the logit of class 0 of {opened.output_size:,}, after the last word; "
            "ClassifierScorer takes another label"
        )
    return scorer


def checked(scores: Array, kind: str = "probability") -> Array:
    """Return the scores, or refuse them."""
    allowed = np.isfinite(scores) | (np.isneginf(scores) & (kind == "probability"))
    if not allowed.all():
        raise SeprankError(
            "scores must not be NaN or infinite, but for the log-probability -inf; "
            f"got {scores[~allowed][0]}"
        )
    return scores
