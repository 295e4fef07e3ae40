"""Measuring how far back a language model looks, by taking its far context away."""

import math
import time
import zlib
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from numbers import Real

import numpy as np

from rnnscope_core.model import Model
from rnnscope_core.results import Progress, silent

from ..errors import SeprankError, check_int
from ..tensor.entries import Array
from .gains import ContextAblation, GapGain, Scored
from .reading import MAX_LOSS, Reader
from .samples import Text, read_documents, read_gaps
from .windows import Window, Windows, usual_far

_TARGETS, _LAYER_GROUPS = 32, 6
_WORK = 4e12  # Floating-point operations for a model by default: 80 s or so of one core.
_MIN_SAMPLES, _USUAL_SAMPLES, _MAX_SAMPLES = 16, 1024, 2**16
_FITTED_ON = 300  # targets at least
_CLEARLY = 3.0  # nats in all, which chance gives to a wrong temperature once in 100 times
_SHARE_OF_TIME = 0.7  # The rest is for the temperature and the loss by position.
_MIN_GAIN, _MIN_GAIN_OF_A_GUESS = 0.001, 0.05  # Random weights can earn less by chance.
_POSITIONS, _PROBED = 2**12, 2**13
_GROUP = 64  # Pairs of windows between two looks at the clock.

Added = Mapping[str | range, Array]


def ablate_context(
    model: Model,
    documents: Iterable[Text],
    *,
    gaps: Iterable[int] | None = None,
    targets: int = _TARGETS,
    samples: int | None = None,
    by_layer: bool = False,
    layer_groups: int = _LAYER_GROUPS,
    window: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> ContextAblation:
    """Measure what far context is worth to a language model, in nats a token, at each gap.

    A window of a document is far context, a gap, and targets. The targets are scored in full, with
    the far context cut off, and with another document's in its place (after Khandelwal et al.,
    2018). The gain is the smaller of the two rises in the loss.

    >>> import torch
    >>> text = np.tile(np.random.default_rng(0).integers(8, size=(64, 6)), 8)
    >>> def copier(ids):  # It bets on the token six places before the next one.
    ...     return 4.0 * torch.eye(8)[torch.nn.functional.pad(ids, (5, 0))[:, :-5]]
    >>> ablate_context(copier, text, gaps=(2, 5, 6), targets=1).reach
    5

    :doc:`/how-to/measure-context` gives the method and its limits.

    Parameters
    ----------
    model
        A language model, bare (see :doc:`/how-to/your-model`) or inside a scorer. Or a function
        from torch ids (batch, length) to next-token logits (batch, length, vocabulary).
    documents
        Held-out texts, as lists of ids. An interval needs 8 of them, and a repeated one counts
        once. If each word is a list of ids, then gaps, targets and losses are counted in words.
    gaps
        By default the powers of two, as far as the text, the model and the memory allow.
    targets
        Tokens scored after each gap. The last one sees ``gap + targets - 1`` tokens. Short
        documents get fewer.
    samples
        How many windows to score. By default up to 1,024, and fewer for a large model. A wide gap
        that fits in few of them gets more of its own.
    by_layer
        Also swap only some layers' state or cache.
    layer_groups
        A model with more layers than this has them swapped in so many groups.
    window
        The most tokens to read at once. By default, far context is kept up to 1,024 tokens or four
        times the widest gap, within the model's own limit.
    seconds
        Score as many windows as fit in about this time.
    seed
        Fixes the windows.
    progress
        Called as ``progress(stage, done, total)``. The stage forecasts the time that is left.
    """
    options = gaps, targets, samples, by_layer, layer_groups, window, seconds, seed
    return ablate_models([(model, documents)], *options, progress or silent)[0]


def ablate_models(
    models: Sequence[tuple[Model, Iterable[Text]]],
    gaps: Iterable[int] | None = None,
    targets: int = _TARGETS,
    samples: int | None = None,
    by_layer: bool = False,
    layer_groups: int = _LAYER_GROUPS,
    window: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> list[ContextAblation]:
    """Do `ablate_context` on the same windows for several models, each with its ids of one text."""
    began = time.monotonic()
    gaps = gaps if gaps is None else read_gaps(gaps, 1)
    targets, seed = check_int("targets", targets), check_int("seed", seed, min=0)
    samples = samples if samples is None else check_int("samples", samples)
    window = window if window is None else check_int("window", window, min=4)
    layer_groups = check_int("layer_groups", layer_groups)
    if seconds is not None and not (isinstance(seconds, Real) and 0 < seconds < math.inf):
        raise SeprankError(f"seconds must be a finite number above 0; got {seconds!r}")
    texts, units = zip(*(read_documents(documents) for _, documents in models), strict=True)
    probed = usual_far(gaps[-1]) + gaps[-1] + targets if gaps else _PROBED
    readers = [
        Reader(one[0], text, window, probed) for one, text in zip(models, texts, strict=True)
    ]

    with ExitStack() as stack:
        for reader in readers:
            stack.enter_context(reader.model.running())
        plan, notes = _plan(readers, gaps, targets, window, seed)
        if not (samples or seconds):  # Before the layers are split, so that they change no gain.
            samples = min(_affordable([one], plan, _WORK, _USUAL_SAMPLES) for one in readers)
        for reader in readers:
            if by_layer:
                reader.split_layers(layer_groups)
            reader.require_memory(plan.longest)
        deadline = began + (seconds or math.inf)
        if not samples:
            work = _speed(readers, plan) * _SHARE_OF_TIME * (deadline - time.monotonic())
            samples = _affordable(readers, plan, work, _MAX_SAMPLES)
        windows = _held(readers, plan.draw(samples))

        aside = _held(readers, plan.aside(max(_FITTED_ON, samples * plan.targets // 8)))
        for done, reader in enumerate(readers):
            progress("fitting the temperature", done, len(readers))
            reader.fit_temperature(aside, plan.targets)
        found = _score(readers, plan, windows, seed, deadline, progress)

        progress("finding the loss by position", 0, 1)
        widest = sorted(windows, key=lambda one: -one.gaps[-1])
        numbers = list(dict.fromkeys(at for one in widest for at in one.documents))
        count = min(max(samples // 8, 4), 256) if time.monotonic() < deadline else 1
        maximum = max(min(_POSITIONS, probed), plan.longest)
        positions = [one.loss_by_position(numbers[:count], maximum) for one in readers]

    if len(found[0]) < len(windows):
        notes.append(f"time ran out after {2 * len(found[0]):,} of {2 * len(windows):,} windows")
    notes += plan.notes(targets, samples)
    ids = b"".join(one.ids.tobytes() for one in texts[0]) if units[0] == "tokens" else b""
    design: dict[str, object] = {
        "documents": (zlib.crc32(ids), plan.lengths.tobytes(), plan.pairs.size)
    }
    design |= {"window": plan.longest, "gaps": plan.gaps, "targets": plan.targets, "seed": seed}
    results = []
    for reader, scored, by_position in zip(readers, found, positions, strict=True):
        by_gap = {gap: _at_gap(scored, gap, plan, reader.bands) for gap in plan.gaps_for(samples)}
        result = ContextAblation(
            by_gap=by_gap,
            unit=units[0],
            targets=plan.targets,
            samples=samples,
            temperature=1 / reader.scale,
            least_gain=_MIN_GAIN if reader.skilled else _MIN_GAIN_OF_A_GUESS,
            loss_by_position=by_position,
            subject=reader.model.subject or "the model",
            notes=(*notes, *reader.notes, *_warnings(by_gap, reader)),
            _design=design,
        )
        results.append(result)
    return results


def _plan(
    readers: Sequence[Reader],
    gaps: Sequence[int] | None,
    targets: int,
    window: int | None,
    seed: int,
) -> tuple[Windows, list[str]]:
    """Lay out windows that every model can read. Default gaps also give way to the memory cap."""
    within = partial(Windows, readers[0].documents, gaps, targets, fills=bool(window), seed=seed)
    limits = [int(one.limit / one.tokens_a_word) for one in readers]
    plan, notes = within(min(limits)), []
    if plan.longest == plan.limit < max(limits):
        notes.append(f"one model reads {plan.limit:,} at most, which limits the windows of all")
    needs = ((one, one.tokens(plan.longest)) for one in readers)
    fits = [
        one.fitting(need) / one.tokens_a_word for one, need in needs if one.fitting(need) < need
    ]
    if gaps or not fits or (limit := int(min(fits))) < 4 * plan.targets:
        return plan, notes
    return within(limit), [f"the cap on memory keeps windows to a length of {limit:,}"]


def _held(readers: Sequence[Reader], windows: Sequence[Window]) -> list[Window]:
    return [one for one in windows if all(reader.holds(one) for reader in readers)]


def _work(readers: Sequence[Reader], plan: Windows, windows: Sequence[Window]) -> float:
    return sum(reader.work(one, plan.targets) for reader in readers for one in windows)


def _affordable(readers: Sequence[Reader], plan: Windows, work: float, maximum: int) -> int:
    """Return the most samples that this work pays for."""
    maximum = min(maximum, max(len(plan), _USUAL_SAMPLES))
    choices = [2 * round(count / 2) for count in np.geomspace(_MIN_SAMPLES, maximum, 49)]
    paid = bisect(choices, work, key=lambda count: _work(readers, plan, plan.draw(count)))
    return choices[max(paid - 1, 0)]


def _speed(readers: Sequence[Reader], plan: Windows) -> float:
    """Return the operations a second, timed on the cheapest of the first windows."""
    began, done = time.monotonic(), 0.0
    windows = _held(readers, plan.draw(_MIN_SAMPLES))
    for window in sorted(windows, key=lambda one: _work(readers, plan, [one])):
        _score(readers, plan, [window], 0, math.inf, silent)
        done += _work(readers, plan, [window])
        if time.monotonic() > began + 0.5:
            break
    return done / max(time.monotonic() - began, 1e-9)


def _score(
    readers: Sequence[Reader],
    plan: Windows,
    windows: Sequence[Window],
    seed: int,
    deadline: float,
    progress: Progress,
) -> list[dict[Window, Added]]:
    """Score groups of like windows in random order, so that stopping early leaves a fair sample.

    Those that only wide gaps need come last, since a verdict starts from the narrow ones.
    """
    alike = defaultdict(list)
    for window in windows:
        alike[window.far, window.gaps, window.shuffled].append(window)
    groups = [one[at : at + _GROUP] for one in alike.values() for at in range(0, len(one), _GROUP)]
    found: list[dict[Window, Added]] = [{} for _ in readers]
    began, total, done = time.monotonic(), _work(readers, plan, windows), 0.0
    progress("ablating", 0, 2 * len(windows))
    order = np.random.default_rng(seed).permutation(len(groups))
    for number in sorted(order, key=lambda at: groups[at][0].gaps[0]):
        for reader, scored in zip(readers, found, strict=True):
            for batch in reader.batches(groups[number], plan.targets):
                added = reader.ablate(batch, seed)
                for at, window in enumerate(batch.windows):
                    scored[window] = {name: added[name][2 * at : 2 * at + 2] for name in added}
        done += _work(readers, plan, groups[number])
        left = (time.monotonic() - began) * (total - done) / done
        progress(f"ablating, about {left:,.0f} s left", 2 * len(found[0]), 2 * len(windows))
        if time.monotonic() > deadline:
            break
    return found


def _at_gap(
    scored: Mapping[Window, Added], gap: int, plan: Windows, bands: Mapping[range, str]
) -> GapGain:
    windows = sorted(window for window in scored if gap in window.gaps)
    pairs = np.array([one.documents for one in windows], dtype=np.int64).reshape(-1, 2)
    documents = pairs.reshape(-1, 1).repeat(plan.targets, axis=1)
    starts = np.array([one.start for one in windows], dtype=np.int64).repeat(2)
    positions, added = starts[:, None] + gap + np.arange(plan.targets), {}
    names: list[str | range] = ["loss", "cut", "swap", "shuffle", *bands]
    for name in names:
        missing = np.full((2, plan.targets, 1), np.nan)
        rows = [
            scored[one][name][:, one.gaps.index(gap)] if name in scored[one] else missing
            for one in windows
        ]
        values = _at_best_temperature(np.concatenate(rows or [missing[:0]]))
        added[name] = np.where(positions < plan.lengths[documents], values, np.nan)
    far = next((one.far for one in windows if one.far < one.start), None)
    return GapGain.of(Scored(pairs[:, 0].repeat(2), documents, positions, added), bands, far)


def _at_best_temperature(added: Array) -> Array:
    """Choose among (windows, targets, temperatures): the first, unless another is clearly better.

    A harmful bet on far context raises the fitted temperature. Without that context the model then
    seems too unsure, and the cut would show a gain. So the cut may sharpen its logits, first for
    all its targets, and then for those at each distance.
    """
    sums = added.sum(axis=0)
    pooled = sums.sum(axis=0)
    if pooled[0] < 1:  # There is no gain to explain.
        return added[..., 0]
    usual = pooled.argmin() if pooled[0] - pooled.min() > _CLEARLY else 0
    chosen = np.where(sums[:, usual] - sums.min(axis=1) > _CLEARLY, sums.argmin(axis=1), usual)
    return added[:, np.arange(len(sums)), chosen]


def _warnings(by_gap: Mapping[int, GapGain], reader: Reader) -> list[str]:
    notes = []
    if reader.capped:
        notes.append(f"some losses passed {MAX_LOSS:.0f} nats, and count as that much")
    every = range(len(reader.layers.pieces))
    added = next(iter(by_gap.values())).scored.added
    if reader.bands and not np.allclose(added[every], added["swap"], 0.01, 0.01, equal_nan=True):
        notes.append(
            "swapping every layer is not the whole swap, so the model also keeps context outside "
            "its recurrent layers"
        )
    return notes
