"""Trying a model before any result rests on it: its layout, and whether it is a function at all.

The right layout is the one in which a sequence's outputs do not depend on the rest of its batch.
Every refusal of a model that is random, keeps state, mixes its rows or overflows is made here.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .borrowing import device_of
from .calling import Caller, Layout, framed, table_sizes, users_code
from .copies import plain_copy
from .errors import ModelFailedError, UnusableModelError
from .precision import FLOAT32_EPSILON, PrecisionWatcher, distance, epsilon_of, tolerance

_ROWS, _LENGTH, _ENOUGH = 26, 4, 4
_BATCH = 17  # Read as positions by mistake, this many sequences show even a long lag.
_ORDERS = ("btk", "tbk", "bkt", "bt", "tb", "bk", "b")


class Trial(NamedTuple):
    """A layout, its outputs on the first ``rows``, and the spacing of the coarsest floats used.

    ``leak`` is how far outputs move in other company: 0 if by rounding, and above 1 if clearly.
    """

    layout: Layout
    rows: Tensor
    outputs: Tensor
    epsilon: float
    leak: float
    unclear: bool = False  # Whether another order of axes fits as well.

    def agree(self, found: Tensor, wanted: Tensor) -> bool:
        """Whether two ways of computing some outputs differ by no more than rounding."""
        return distance(found, wanted) <= tolerance(self.epsilon)


def examine(
    caller: Caller,
    stated: str | None,
    examples: ArrayLike | None,
    frame: tuple[list[int], list[int]],
    changed: Callable[[], list[str]],
) -> Trial:
    """Return the model's layout, as shown on some examples, or refuse the model.

    ``changed`` names the attributes of the model that have changed since it was borrowed.
    """
    stock = caller.from_hub and type(caller.inner).__module__.startswith("transformers.")
    stated = stated or ("batch_first" if stock else None)
    rows, is_array = _rows(caller, examples), isinstance(examples, np.ndarray)
    rows = framed(rows[:, [0, 1, -1]] if stock else rows, *frame)
    ways = product(
        (False, True),
        (is_array, not is_array) if caller.is_function else (False,),
        (False, True) if stated is None else (stated == "time_first",),
        (0,) if caller.initial_state is None else (1, 0),
    )
    layouts = [Layout(first, numpy, alone, axis) for alone, numpy, first, axis in ways]
    try:
        trial = _best(caller, layouts, rows, changed)
    except ModelFailedError:
        guessed = examples is None or np.shape(examples)[0] < _ENOUGH
        if not guessed or caller.from_hub or any(frame) or rows.max() < 2:
            raise
        # The ids were guessed from its embeddings, but those may hold positions.
        trial = _best(caller, layouts, rows := rows % 2, changed)
    if trial.unclear and not stated:
        raise UnusableModelError(
            "the model reads one length only, and an axis of its outputs has that size too, so "
            "positions cannot be told from classes. If they are (batch, k) or (batch, length, k), "
            'say so with open_model(model, layout="batch_first")'
        )
    _refuse_two_starts(caller, trial)
    if not (stated or caller.is_function) and (trial.outputs == trial.outputs[:1]).all():
        # Weights of zero hide the layout, which any other weights would show.
        shaken, random = plain_copy(caller.module), torch.Generator().manual_seed(0)
        for weight in filter(torch.is_floating_point, shaken.parameters()):
            weight.add_(torch.rand(weight.shape, generator=random, device="cpu").to(weight) / 2)
        trial = trial._replace(layout=_best(caller.rebound(shaken), layouts, rows, list).layout)
    return trial


def _refuse_two_starts(caller: Caller, trial: Trial) -> None:
    """A model that starts by itself may also have a method that gives another first state."""
    if caller.needs_state or caller.initial_state is not None or not caller.states:
        return
    ids = trial.rows[: len(trial.outputs)]
    with suppress(ModelFailedError, _ShapeError), users_code(ids):
        if (state := caller.first_state(len(ids), 0)) is not None:
            outputs = arranged(caller(trial.layout, ids, state)[0], trial.layout, *ids.shape[:2])
            if not trial.agree(outputs, trial.outputs):
                raise UnusableModelError(
                    "the model has two first states: its forward starts otherwise than its method "
                    "init_hidden. Choose with open_model(model, initial_state=model.init_hidden), "
                    "or with initial_state=lambda batch: None"
                )


def _rows(caller: Caller, examples: ArrayLike | None) -> Tensor:
    """Return the sequences to try: the examples if there are enough, and else random low ids."""
    random, sizes = np.random.default_rng(0), table_sizes(caller.module)
    given = None if examples is None else torch.as_tensor(examples)
    if given is None or (sizes and len(given) < _ENOUGH):
        stop, length = min([16, *(sizes or [2])]), _LENGTH if given is None else given.shape[1]
        first = stop // 2 if stop > 8 else int(stop > 2)  # The lowest are often special tokens.
        given = torch.from_numpy(random.integers(first, stop, (_ROWS, length)))
    rows = given[np.resize(random.permutation(len(given)), _ROWS)]
    rows = rows if rows.shape[1] > 1 else torch.cat([rows, rows.roll(1, 0)], dim=1)
    return rows if caller.is_function else rows.to(device_of(caller.module))


def _best(
    caller: Caller, layouts: Iterable[Layout], rows: Tensor, changed: Callable[[], list[str]]
) -> Trial:
    trials: list[Trial] = []
    failures = []
    for layout in layouts:
        if trials and (layout.numpy, layout.alone) != trials[0].layout[1:3]:
            break  # These are only for a model that runs in no other way.
        try:
            trials += _try(caller, layout, rows, changed)
        except (ModelFailedError, _ShapeError) as error:
            failures.append(error)
        if not layout.alone and any(trial.leak == 0 for trial in trials):
            break
    if not trials:
        if caller.needs_state and caller.initial_state is None and failures[0].__cause__:
            raise UnusableModelError(
                f"the model needs {', '.join(map(repr, caller.states))}, and fails with None or "
                "the result of init_hidden(batch) there. Give it a default, or give open_model "
                f"the initial_state. As it is, {failures[0]}"
            ) from failures[0]
        raise failures[0]
    best = min(trials, key=lambda trial: trial.leak)
    if best.leak > 1:
        raise UnusableModelError(
            "the model mixes the rows of a batch: its outputs for one sequence change with the "
            "others. Is batch_first set as its forward assumes? Does it normalise over the batch?"
        )
    rivals = [one.outputs for one in trials if one.layout.time_first != best.layout.time_first]
    if best.layout.alone and not all(best.agree(one, best.outputs) for one in rivals):
        if isinstance(failures[0], _ShapeError):
            raise failures[0]
        raise UnusableModelError(
            "the model takes one sequence at a time, and gives other outputs for (1, length) than "
            "for (length, 1). Say which it takes, with open_model(model, layout=...)"
        )
    if not _peaks(best.outputs).isfinite().all(1).any() and best.layout.order != "b":
        raise _overflow(best.outputs)
    return best


def arranged(outputs: Tensor, layout: Layout, batch: int, length: int) -> Tensor:
    """Return (batch, length or 1, k). This restores axes that were flattened or squeezed out."""
    order = layout.order
    whole = outputs.numel() % (batch * (length if "t" in order else 1)) == 0
    if not ((1 in (batch, length) and whole) or _fits(outputs.shape, order, batch, length)):
        raise _ShapeError(
            f"the model's outputs change their layout: for a batch of {batch} and a length of "
            f"{length} they have shape {tuple(outputs.shape)}"
        )
    outputs = outputs.reshape([{"b": batch, "t": length, "k": -1}[axis] for axis in order])
    outputs = outputs.permute([order.index(axis) for axis in "btk" if axis in order])
    return outputs.reshape(batch, length if "t" in order else 1, -1)


def refuse_infinite(outputs: Tensor, layout: Layout) -> None:
    """Allow −∞ only beside finite outputs, as a mask, or as a whole sequence's log-probability."""
    peaks = _peaks(outputs)
    if (peaks.isposinf() if layout.order == "b" else peaks.isinf()).any():
        raise _overflow(outputs)


def refuse_misnamed(outputs: Tensor, kind: str | None) -> None:
    """Check the kind of output that the user stated."""
    if kind in ("probabilities", "log_probabilities"):
        chances = outputs.double() if kind == "probabilities" else outputs.double().exp()
        if chances.min() < 0 or chances.max() > 1.01:
            raise UnusableModelError(
                f'outputs="{kind}" does not fit the model, which gives numbers from '
                f"{outputs.min():.3g} to {outputs.max():.3g}"
            )


class _ShapeError(UnusableModelError):
    """The outputs fit no layout."""


def _try(
    caller: Caller, layout: Layout, rows: Tensor, changed: Callable[[], list[str]]
) -> list[Trial]:
    """Return a trial for each order of axes that the outputs fit."""

    def call(ids: Tensor) -> Tensor:
        with users_code(ids):
            return caller(layout, ids)[0].detach().clone()

    length = rows.shape[1]
    count = _BATCH + (length in (_BATCH, _BATCH + 2))  # No batch may pass for the length.
    batches = rows[:count], rows[:count], rows[-count - 2 :].flip(0), rows[:count]
    with PrecisionWatcher(epsilon_of(caller.module.parameters())) as seen:
        found = [call(batch) for batch in batches]
    epsilon = max(seen.epsilon, epsilon_of(found))
    noise = max(distance(found[at], found[0]) for at in (1, 3))
    # Faint noise in a function's sentence scores is measured, and raises the noise floor.
    faint = FLOAT32_EPSILON**0.5 * (caller.is_function and found[0].ndim == 1)
    if noise > max(100 * FLOAT32_EPSILON, 2 * epsilon, faint):
        raise _unrepeatable(changed())
    shapes = [(one.shape, len(ids), length) for one, ids in zip(found, batches, strict=True)]
    for other in (torch.cat([rows, rows], 1)[:count, : length + 1], rows[:count, 1:]):
        with suppress(ModelFailedError):  # Another length tells positions from outputs.
            if len(shapes) == len(batches) and length in found[0].shape[1:] and other.shape[1] > 1:
                shapes.append((call(other).shape, count, other.shape[1]))
    trials, shared = [], 2 * count + 2 - len(rows)
    for order in _ORDERS:
        sizes = {_size(shape, order, batch, steps) for shape, batch, steps in shapes}
        if len(sizes) > 1 or None in sizes:
            continue
        way = layout._replace(order=order)
        first, second = (arranged(found[at], way, len(batches[at]), length) for at in (0, 2))
        leak = distance(second.flip(0)[:shared], first[-shared:])
        # Half precision could pass a weak memory off as rounding, so it tries every layout.
        rounding = 4 * max(min(epsilon, FLOAT32_EPSILON), noise)
        clear = rounding + max(epsilon, FLOAT32_EPSILON) ** 0.5
        trials.append(Trial(way, rows, first, epsilon, (leak > rounding) * leak / clear))
    if not trials:
        raise _ShapeError(
            "the model must give outputs of shape (batch, length, k), (batch, length), (batch, k) "
            f"or (batch,), or the same with length first; for a batch of {count} and a length of "
            f"{length} it gave {tuple(found[0].shape)}"
        )
    tied = [trial for trial in trials if trial.leak <= 1]
    if len(tied) > 1 and len(shapes) == len(batches) and length in found[0].shape[1:]:
        # Along the axis of positions, a change of the last id shows only at the end.
        moved = call(torch.cat([rows[:count, :-1], rows[1 : count + 1, -1:]], dim=1))
        causal = [
            trial
            for trial in tied
            if "t" in trial.layout.order
            and torch.equal(
                arranged(moved, trial.layout, count, length)[:, :-1], trial.outputs[:, :-1]
            )
        ]
        usual = next((trial for trial in tied if "k" in trial.layout.order), tied[0])
        return causal or [usual._replace(unclear=True)]
    return trials


def _fits(shape: tuple[int, ...], order: str, batch: int, length: int) -> bool:
    leading = (length, batch) if order.startswith("t") else (batch, length)
    if order == "b":
        return shape == (batch,)
    if order == "bk":
        return shape[:-1] in ((batch,), (batch, 1), (1, batch))
    if order == "bkt":
        return len(shape) == 3 and shape[::2] == (batch, length)
    return (shape[:-1] if "k" in order else shape) in (leading, (batch * length,))


def _size(shape: tuple[int, ...], order: str, batch: int, length: int) -> int | None:
    """Return how many outputs one position has, or None if the shape is not of this order."""
    size = math.prod(shape) // (batch * length if "t" in order else batch)
    return size if size and _fits(shape, order, batch, length) else None


def _peaks(outputs: Tensor) -> Tensor:
    return (outputs.abs() if outputs.is_complex() else outputs).amax(-1)


def _overflow(outputs: Tensor) -> UnusableModelError:
    what = "NaN" if outputs.isnan().any() else "infinite outputs"
    return UnusableModelError(f"the model gives {what}, so no result could rest on it")


def _unrepeatable(changed: list[str]) -> UnusableModelError:
    seen = "it gives other outputs when the same ids are read again"
    if changed:
        return UnusableModelError(
            f"the model keeps state between calls: {seen}, and its attribute {changed[0]} "
            "changes. Let forward start afresh, or take the state as an argument"
        )
    return UnusableModelError(
        f"the model is random, or keeps state between calls: {seen}. Does it add noise, or use "
        "dropout that eval() does not turn off?"
    )
