"""Scoring windows with a language model: each far context is read once, under a memory cap."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rnnscope_core import hub
from rnnscope_core.errors import UnusableModelError
from rnnscope_core.model import Model, SequenceModel, open_model
from rnnscope_core.precision import FLOAT32_EPSILON, tolerance
from rnnscope_core.states import State

from ..errors import MemoryCapError, SeprankError
from ..tensor.entries import Array
from .layers import Layers, find_layers, with_memory
from .samples import Document, Ids
from .scorers import LanguageScorer, RecurrentScorer, Scorer
from .windows import Window

MAX_LOSS = 30.0
UNLIMITED = 2**40
_CHUNKS = (256, 128, 64, 32, 16)
_IN_CACHE = 2**19  # Logits that are normalised at a time.
_ROUNDING = 25  # Losses this many roundings apart are taken to be equal.
_SCALES = 2.0 ** np.arange(-12, 6.1, 0.5)  # The inverse temperatures that are tried.
_SHARPER = 2.0 ** np.array([0, 0.5, 1, 1.5, 2, 3])
_SKILL, _SKILL_ON_ONE = 0.1, 1.2  # nats by which a model beats word counts: on average, or once
_LEVEL = 0.02  # nats in all. A temperature that saves less is not used.
_CHECKED = 96  # Tokens on each side of the cut, where a saved state is checked.


class Context(NamedTuple):
    """What comes before the rest of some windows: a state, and ids that it has not yet read."""

    state: State | None
    unread: Tensor


class Batch(NamedTuple):
    """Pairs of windows as rows, with the far contexts cut to one length and the rests padded.

    ``bounds`` gives where each target begins and ends in the rest, as (rows, gaps, targets + 1).
    ``wanted`` lists all the places to score.
    """

    windows: Sequence[Window]
    far: Tensor
    rest: Tensor
    bounds: Ids
    wanted: Tensor


class Reader:
    """A language model with its documents. ``limit`` is the most tokens that it reads at once."""

    def __init__(
        self, model: Model, documents: Sequence[Document], window: int | None, probed: int
    ) -> None:
        """A module's limit is looked for up to ``probed``, the longest text that will be read."""
        self.documents = documents
        longest = max((one.ids for one in documents), key=len)
        every = np.concatenate([one.ids for one in documents])
        starts = np.random.default_rng(0).integers(len(every), size=(32, 1))
        self.scorer = _scorer(model, every[(starts + np.arange(8)) % len(every)])
        self.scorer._check(every, 1)
        self.model: SequenceModel = self.scorer.opened
        self.notes: list[str] = self.scorer.notes
        self._start_tokens = len(self.scorer._opening)
        self.stateful = self.model.every_position and self.model.resumes
        self._dtype = self.scorer._widened(self.scorer._logits(self.model.examine().outputs))
        self.scale, self.skilled, self.capped = 1.0, False, False
        self.layers = Layers([], in_state=True)
        self.bands: dict[range, str] = {}
        self.tokens_a_word = len(every) / sum(one.length for one in documents)
        stated = self.model.longest and self.model.longest - self._start_tokens
        self.limit = min(window or UNLIMITED, stated or UNLIMITED)
        text = self.scorer._tensor(longest[None])
        with self.model.running():
            self._check_state(text[:, : min(2 * _CHECKED, self.limit)])
            if self.limit == UNLIMITED and not hub.is_hugging_face(self.model.inner):
                self._find_limit(text[:, : self.tokens(probed)])

    def split_layers(self, groups: int) -> None:
        """Choose what to swap: each group of layers alone, and with all those above it."""
        with self.model.running():
            self.layers = find_layers(self.model, self.stateful)
        self.stateful &= self.layers.in_state
        self.bands = self.layers.bands(groups)

    def tokens(self, words: int) -> int:
        """Return how many tokens so many words take, on average."""
        return int(words * self.tokens_a_word)

    def fitting(self, length: int) -> int:
        """Return the longest window, up to ``length`` tokens, of which a pair fits the memory."""
        while length > _CHUNKS[-1] and 2 * self._bytes(length) > self.scorer.memory:
            length = length * 7 // 8
        return length

    def require_memory(self, words: int) -> None:
        """Refuse a window whose pair does not fit."""
        if (needed := 2 * self._bytes(self.tokens(words))) > self.scorer.memory:
            raise MemoryCapError(needed)

    def work(self, window: Window, targets: int) -> float:
        """Estimate the floating-point operations for a pair of windows."""
        body, head = self._weights
        far, rest = window.far, window.rest
        scored = len({min(gap + at, rest) for gap in window.gaps for at in range(targets)})
        with_far = 2 + window.shuffled + len(self.bands)
        read = (with_far + 1) * rest + far * (1 + window.shuffled if self.stateful else with_far)
        scored = (with_far + 1) * scored if self.model.skips_outputs else read
        repeats = 1 if self.model.every_position else scored / (with_far + 1)
        return 4 * self.tokens_a_word * (repeats * read * (body + 10**4) + scored * head)

    @cached_property
    def _weights(self) -> tuple[float, float]:
        """How many weights read each token, and how many give its logits."""
        outputs, weights = self.model.output_size, list(self.model.module.parameters())
        tables = [weight.numel() for weight in weights if outputs in weight.shape]
        # A function hides its weights, so its size is guessed from that of its vocabulary.
        head = max(tables, default=outputs * min(outputs / 64, 768))
        return sum(map(torch.numel, weights)) - sum(tables) if weights else head, head

    def holds(self, window: Window) -> bool:
        """Whether a window that is counted in words leaves room for far context, in tokens."""
        bounds = [self.documents[number].bounds for number in window.documents]
        rests = (one[window.start :][: window.rest + 1] for one in bounds)
        return all(one[0] and 1 < one[-1] - one[0] < self.limit for one in rests)

    def batches(self, windows: Sequence[Window], targets: int) -> Iterator[Batch]:
        """Gather windows that have the same gaps by the length of their far context."""
        places = np.add.outer(windows[0].gaps, np.arange(targets + 1))
        alike: dict[int, list[tuple[Window, list[Ids], list[Ids], list[Ids]]]] = {}
        for window in windows:
            start, pair = window.start, [self.documents[number] for number in window.documents]
            bounds = [at[np.minimum(start + places, len(at) - 1)] - at[start] for _, at in pair]
            far = [ids[at[start - window.far] : at[start]] for ids, at in pair]
            rest = [
                ids[at[start] :][: one.max()] for (ids, at), one in zip(pair, bounds, strict=True)
            ]
            length = min(*map(len, far), self.limit - max(map(len, rest)))
            kept = [ids[len(ids) - length :] for ids in far]
            alike.setdefault(length, []).append((window, kept, rest, bounds))
        for length, rows in alike.items():
            size = self._rows(length + max(len(rest) for row in rows for rest in row[2])) // 2
            for at in range(0, len(rows), size):
                chosen, *columns = zip(*rows[at : at + size], strict=True)
                far, rest, bounds = ([one for pair in column for one in pair] for column in columns)
                spans = {(gap[0], gap[-1]) for row in bounds for gap in row}
                wanted = sorted({at for span in spans for at in range(*span)} - {0})
                padded = pad_sequence(list(map(self.scorer._tensor, rest)), batch_first=True)
                far_ids, scored = self.scorer._tensor(far), self.scorer._tensor(wanted)
                yield Batch(chosen, far_ids, padded, np.array(bounds), scored)

    def ablate(self, batch: Batch, seed: int) -> dict[str | range, Array]:
        """Return each target's loss in full, and what each ablation adds to it.

        The axes are rows, gaps, targets and temperatures. Only the cut has more than one of those.
        """
        _, far, rest, bounds, wanted = batch
        partners = torch.arange(len(far), device=far.device) ^ 1
        context = self._after(far, rest.shape[1])
        sharper = np.minimum(self.scale * _SHARPER, np.inf if self.skilled else 1)
        losses: dict[str | range, Tensor] = {
            "loss": self._read(context, rest, wanted),
            "swap": self._read(context, rest[partners], wanted)[partners.cpu()],
            "cut": self._read(self._unread(far[:, :0]), rest, wanted, partial(_losses, sharper)),
        }
        losses.update(zip(self.bands, self._by_layer(context, batch, partners), strict=False))
        if batch.windows[0].shuffled:
            del context
            order = np.random.default_rng([seed, far.shape[1]]).permutation(far.shape[1])
            losses["shuffle"] = self._read(self._after(far[:, order], rest.shape[1]), rest, wanted)

        self.capped |= any(bool((one[..., 0] >= MAX_LOSS).any()) for one in losses.values())
        full, found = losses["loss"].numpy(), {}
        rounding = _ROUNDING * min(self.model.examine().epsilon, FLOAT32_EPSILON) * (1 + full)
        ends = np.arange(len(rest))[:, None, None], np.searchsorted(wanted.cpu().numpy(), bounds)
        for name, each in losses.items():
            added = each.numpy() if name == "loss" else each.numpy() - full
            sums = np.pad(added * (np.abs(added[..., :1]) > rounding), ((0, 0), (1, 0), (0, 0)))
            found[name] = _without_nan(np.diff(sums.cumsum(axis=1)[ends], axis=2))
        return found

    def fit_temperature(self, windows: Sequence[Window], targets: int) -> None:
        """Scale the logits so that these windows' targets are likeliest.

        One more target counts as the second likeliest token, as in Platt scaling. Otherwise a model
        that makes no mistake here would be made certain, and any later one would cost without end.

        The logits of a model that does not beat the word counts are never sharpened. Random weights
        can suit a text faintly by chance, and sharpening would make a gain of that.
        """

        def curves(logits: Tensor, ids: Tensor) -> Tensor:
            both = torch.stack([ids, logits.topk(2)[1][:, 1]], dim=1)
            return _losses(_SCALES, logits, both).unflatten(1, (2, -1))

        counts = np.bincount(np.concatenate([one.ids for one in self.documents]))
        found, plain = [], []
        for window in windows:
            _, far, rest, bounds, wanted = next(self.batches([window], targets))
            real = wanted.cpu().numpy() < bounds[:, -1, -1:]
            context = self._after(far, rest.shape[1])
            found += list(self._read(context, rest, wanted, curves).numpy()[real])
            plain += list(-np.log(counts[rest[:, wanted].cpu()][real] / counts.sum()))
        if not found:
            return
        own, second = np.moveaxis(_without_nan(np.array(found)), 1, 0)
        unsharpened = own[:, own.sum(axis=0)[_SCALES <= 1].argmin()]
        best = (np.minimum(plain, np.log(self.model.output_size)) - unsharpened).max()
        self.skilled = bool(np.mean(plain - unsharpened) > _SKILL or best > _SKILL_ON_ONE)
        powers = np.arange(np.log2(_SCALES[0]), np.log2(_SCALES[-1]) * self.skilled + 1e-9, 1 / 256)
        losses = CubicSpline(np.log2(_SCALES), own.sum(axis=0) + second.mean(axis=0))(powers)
        if losses.min() < losses[np.abs(powers).argmin()] - _LEVEL:
            self.scale = float(2 ** powers[losses.argmin()])
        if not self.skilled:
            self.notes.append("the model hardly predicts this text better than its word counts do")

    def loss_by_position(self, numbers: Sequence[int], words: int) -> Array:
        """Return the mean loss of each word of some documents, at the model's own temperature."""
        model, limit = self.model, self.limit
        if model.longest and limit + 1 >= model.longest and hub.extrapolates(model.inner):
            model, limit = model.unframed(self._start_tokens), 2 * limit
            model.longest = None
        rows, first, own = [], 1 - min(self._start_tokens, 1), partial(_losses, np.ones(1))
        for ids, bounds in (self.documents[number] for number in numbers):
            length = self.fitting(min(limit, self.tokens(words), len(ids)))
            while length > 2 and self._bytes(length, every=True) > self.scorer.memory:
                length = length * 7 // 8
            text = self.scorer._tensor(ids[None, :length])
            context = self._unread(text[:, :0])
            wanted = torch.arange(first, length, device=text.device)
            losses = self._read(context, text, wanted, own, model)[0, :, 0].numpy()
            sums = np.cumsum([0, *[0] * first, *losses])
            rows.append(np.diff(sums[bounds[bounds <= length]]))
        table = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
        for row, losses in zip(table, rows, strict=True):
            row[: len(losses)] = losses
        found = np.nansum(table, axis=0) / np.isfinite(table).sum(axis=0)
        found[:first] = np.nan
        return found

    def _unread(self, far: Tensor) -> Context:
        return Context(None, self.scorer._started(far))

    def _after(self, far: Tensor, rest: int) -> Context:
        if not (size := self._chunk(far.shape[1] + rest, len(far))):
            return self._unread(far)
        state, ids = self._unread(far)
        for chunk in ids.split(size, dim=1):
            state = self.model.outputs_at(chunk, ids.new_zeros(1), state, keep=True)[1]
        return Context(state, ids[:, :0])

    def _read(
        self,
        context: Context,
        rest: Tensor,
        wanted: Tensor,
        score: Callable[[Tensor, Tensor], Tensor] | None = None,
        model: SequenceModel | None = None,
    ) -> Tensor:
        """Return the losses of the tokens at the places ``wanted`` in the rest."""
        score = score or partial(_losses, np.array([self.scale]))
        (state, unread), model, found = context, model or self.model, []
        ids, at = torch.cat([unread, rest[:, :-1]], dim=1), wanted + unread.shape[1] - 1
        size = self._chunk(ids.shape[1] + (state.length if state else 0), len(ids))
        keep, size = bool(size or state), size or ids.shape[1]
        for start in range(0, ids.shape[1], size):
            inside = (start <= at) & (at < start + size)
            places = at[inside] - start if inside.any() else at.new_zeros(1)
            logits, state = model.outputs_at(ids[:, start : start + size], places, state, keep=keep)
            if inside.any():
                targets = rest[:, wanted[inside]]
                found.append(self._scored(logits, targets, score))
            del logits
        return torch.cat(found, dim=1)

    def _scored(self, logits: Tensor, targets: Tensor, score: Callable[..., Tensor]) -> Tensor:
        step, found = max(_IN_CACHE // logits.shape[-1], 1), []
        flat = logits.flatten(0, 1).split(step), targets.flatten().split(step)
        for part, its_targets in zip(*flat, strict=True):
            part = self.scorer._logits(part).to(self._dtype)
            found.append(score(part - part.amax(1, keepdim=True), its_targets).clamp(max=MAX_LOSS))
        return torch.cat(found).unflatten(0, targets.shape).cpu().double()

    def _by_layer(self, context: Context, batch: Batch, partners: Tensor) -> Iterator[Tensor]:
        """Yield the losses with each band of layers swapped."""
        (state, unread), (_, far, rest, _, wanted) = context, batch
        memory = state.parts if state else self.layers.memory(self.model, unread)
        for band in self.bands:
            values = self.layers.swapped(memory, band, partners)
            if state:
                yield self._read(Context(state.with_parts(values), unread), rest, wanted)
            else:
                model = with_memory(self.model, values, far.shape[1] - 1)
                yield self._read(context, rest, wanted, model=model)

    def _chunk(self, length: int, rows: int) -> int:
        """Return how many tokens to read at a time, or 0 to read whole."""
        quicker_whole = self.model.steps_by_id and not self.bands
        if not self.stateful or (quicker_whole and self._fits(rows, length, 0, length)):
            return 0
        return next((size for size in _CHUNKS if self._fits(rows, size, length, size)), _CHUNKS[-1])

    def _fits(self, rows: int, tokens: int, past: int, scored: int) -> bool:
        return rows * self.scorer._bytes(tokens, past, scored) <= self.scorer.memory

    def _bytes(self, length: int, every: bool = False) -> int:
        """Estimate the least memory that one window takes."""
        if self.stateful:
            return self.scorer._bytes(_CHUNKS[-1], length)
        few = not every and (self.model.skips_outputs or not self.model.every_position)
        return self.scorer._bytes(length, 0, min(length, _CHUNKS[0]) if few else length)

    def _rows(self, length: int) -> int:
        """Return how many windows to read at once. On a CPU, large batches are slower."""
        each = self.scorer._bytes(_CHUNKS[1], length) if self.stateful else self._bytes(length)
        room = min(self.scorer.memory, 2**26 if self.model.device.type == "cpu" else UNLIMITED)
        return max(room // (each + 64 * length), 2)  # The ids are held several times over.

    def _check_state(self, ids: Tensor) -> None:
        """Read whole from now on, if a saved state gives other losses on this text."""
        far, rest = ids[:, : ids.shape[1] // 2], ids[:, ids.shape[1] // 2 :]
        if self.stateful and rest.shape[1] > 1:
            wanted = torch.arange(1, min(rest.shape[1], _CHUNKS[-1]), device=ids.device)
            trial = self.model.examine()  # Large logits, as Pythia's are, round coarsely.
            size = max(float(trial.outputs.amax(dim=-1).abs().max()), 10)
            slack = min(tolerance(trial.epsilon) * size, 0.2)
            rest, whole = rest[:, : _CHUNKS[-1]], self._unread(far)
            try:
                state = self.model.outputs_at(whole.unread, ids.new_zeros(1), keep=True)[1]
                resumed = self._read(Context(state, far[:, :0]), rest, wanted)
                self.stateful = False
                self.stateful = bool(
                    (resumed - self._read(whole, rest, wanted)).abs().max() < slack
                )
            except UnusableModelError:  # It may be too long, which `_find_limit` will see.
                self.stateful = True

    def _find_limit(self, ids: Tensor) -> None:
        """A module may have a table of positions, and says so only by failing past its end."""

        def reads(length: int) -> bool:
            try:
                self._read(self._unread(ids[:, :0]), ids[:, :length], ids.new_tensor([length - 1]))
            except UnusableModelError:
                return False
            return True

        low, high = 2, self.fitting(ids.shape[1])
        if high <= low or reads(high):
            return
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if reads(middle) else (low, middle)
        self.limit = low
        self.notes.append(f"the model cannot read {high:,} tokens at once, so windows are shorter")


def _losses(scales: Array, logits: Tensor, targets: Tensor) -> Tensor:
    """Return the targets' losses at each inverse temperature. Each row's largest logit is 0."""
    # Far lower logits add nothing to a sum, and are slow to raise.
    sums = [(logits * one).clamp_(min=-2 * MAX_LOSS).exp_().sum(dim=1) for one in scales.tolist()]
    picked = logits.gather(1, targets.reshape(len(logits), -1))[..., None]
    return (torch.stack(sums, dim=1).log()[:, None] - picked * picked.new_tensor(scales)).flatten(1)


def _without_nan(losses: Array) -> Array:
    """Refuse NaN, which would later pass for a place beyond a document's end."""
    if np.isnan(losses).any():
        raise SeprankError(
            "the model gives NaN on some of the text, so no result could rest on it. If it "
            "overflows only on long inputs, give a smaller window"
        )
    return losses


def _scorer(model: Model, examples: Ids) -> LanguageScorer:
    if isinstance(model, LanguageScorer):
        return model
    if hasattr(model, "order") and callable(logits := getattr(model, "logits", None)):
        model = logits  # An n-gram model.
    if not isinstance(model, Scorer):
        opened = open_model(model)
        if opened.examine(torch.from_numpy(examples)).layout.order != "b":
            return RecurrentScorer(opened)
    raise SeprankError(
        "ablate_context needs a language model that gives the logits of each next token; this one "
        "gives a class or one score for a whole text"
    )
