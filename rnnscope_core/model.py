"""Opening a user's model, so that every instrument calls it in one checked way."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from . import hub
from .borrowing import borrowed, device_of, unwrapped
from .calling import Caller, framed, table_sizes, users_code
from .copies import untrained_copy
from .errors import ModelFailedError, UnusableModelError
from .precision import without_tf32
from .sharing import last_outputs
from .sites import Change, Site, Visit, find_sites, run_edited, watch
from .states import FirstState, State, batch_axes
from .trials import Trial, arranged, examine, refuse_infinite, refuse_misnamed

Model = Callable[..., object] | str | os.PathLike[str]
"""What `open_model` takes: a module, a function, or a Hugging Face name or folder."""
IdsLike = Tensor | np.ndarray | Sequence[Sequence[int]]

WRAPPED = "wrapped_model"  # The path of the user's module inside `one_output`.
_LAYOUTS = ("batch_first", "time_first")
_OUTPUTS = ("logits", "log_probabilities", "probabilities")
_OUR_LANGUAGE_MODEL = ("boundary", "vocabulary_size", "perplexity")  # What each of them has.
_TRIAL_LENGTH = 5
_TOKENS_A_CALL, _NUMBERS_A_CALL, _LARGE = 2**14, 2**23, 10**7
# Mamba heeds its cache only on one id at a time, and RWKV reads one id rightly only for one row.
_STEPS = ("any", "one id", "one row")


def open_model(
    model: Model,
    *,
    layout: Literal["batch_first", "time_first"] | None = None,
    outputs: Literal["logits", "log_probabilities", "probabilities"] | None = None,
    initial_state: FirstState | None = None,
    tokenizer: Any = None,
) -> "SequenceModel":
    """Open a torch module, a Hugging Face model or a function of ids, for any instrument.

    >>> model = open_model(nn.Sequential(nn.Embedding(5, 8), nn.GRU(8, 3)))
    >>> model([[1, 2, 3, 4], [4, 3, 2, 1]]).shape, model.layout
    (torch.Size([2, 4, 3]), 'time_first')

    Every instrument also takes the bare model. Open it yourself to state what would be found by
    trial, or to read and edit its sites. :doc:`/how-to/your-model` lists what is accepted.

    Parameters
    ----------
    model
        Or the name or folder of a Hugging Face model. An opened model is returned as it is.
    layout
        Whether it takes ids as (batch, length) or as (length, batch).
    outputs
        What its numbers are. Without this they are taken for logits, and refused if they look like
        probabilities.
    initial_state
        The state that it starts from: in its own form for one sequence, or as a function of the
        batch size.
    tokenizer
        A Hugging Face model's tokenizer, by default the one stored with it.

    Returns
    -------
    SequenceModel
        Call it on ids (batch, length) for outputs (batch, length, k), or (batch, 1, k) if it gives
        only the last. It also has these:

        - ``run(ids, state)`` reads on from a state, and ``chunks(ids, size)`` reads a long input.
        - ``sites`` lists the places inside it, for ``read(ids, site)`` and ``edited(changes)``.
        - ``untrained(seed)`` is a copy with fresh weights.

    Raises
    ------
    UnusableModelError
        At its first use, if the model is random, keeps state between calls, mixes the rows of a
        batch or gives infinite outputs. It is a ``SeprankError`` and a ``LiegroupError``.
    """
    stated = layout, outputs, initial_state, tokenizer
    if isinstance(model, SequenceModel):
        if any(one is not None for one in stated):
            raise UnusableModelError("this model is open already; give options with the bare one")
        return model
    for name, value, choices in (("layout", layout, _LAYOUTS), ("outputs", outputs, _OUTPUTS)):
        if value is not None and value not in choices:
            raise UnusableModelError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    if isinstance(model, str | os.PathLike):
        source = os.fspath(model)
        model = hub.load_model(
            "classifier" if hub.is_classifier(source) else "causal model", source
        )
    if isinstance(model, type) or not callable(model):
        raise UnusableModelError(f"the model must be a module or a function; got {model!r:.60}")
    return SequenceModel(Caller(model, initial_state), layout, outputs, tokenizer)


@dataclass
class _Known:
    """What trials have shown of a model. Its views, such as an edited one, share this."""

    frame: tuple[list[int], list[int]]
    trial: Trial | None = None
    changed: Callable[[], list[str]] | None = None  # Set while the module is borrowed.
    axes: dict[str, int] | None = None  # Empty if the model's own state is not to be used.
    steps: str = _STEPS[0]
    shared_to: int = 0  # The length up to which shared steps were compared with a plain pass.
    sites: dict[str, Site] | None = None


class SequenceModel:
    """A model as one function of ids (batch, length), whatever way it was written.

    `open_model` makes one. It holds the caller's own module, so it follows later training. Calls
    run in evaluation mode and without gradients, and leave the module exactly as it was.

    Attributes
    ----------
    module, inner, is_function
        The torch module, and the same without a wrapper. For a plain function they are empty.
    before, after
        The ids that are put round every sequence, as the model's tokenizer puts [CLS] and [SEP].
    role
        "language model" or "classifier" where the model says so, and else None.
    longest
        The most tokens that it reads, where it says so.
    subject
        What a verdict is about, if that is not the user's own model.
    notes
        What was assumed.
    """

    def __init__(
        self, caller: Caller, layout: str | None, outputs: str | None, tokenizer: Any
    ) -> None:
        self._caller, self._stated = caller, layout
        self._edits: dict[str, Change] = {}
        self._columns: list[int] = []
        self._hidden = 0  # Leading ids that are not counted as positions.
        self.module, self.outputs, self.tokenizer = caller.module, outputs, tokenizer
        self.is_function, self.inner = caller.is_function, caller.inner
        self.before: list[int] = []
        self.after: list[int] = []
        self.notes: list[str] = []
        self.role: str | None = None
        self.longest: int | None = None
        self.subject: str | None = None
        if any(map(nn.parameter.is_lazy, (*self.module.parameters(), *self.module.buffers()))):
            raise UnusableModelError("the model has lazy parameters; run it once first")
        if self.device.type == "meta":
            raise UnusableModelError("the model is on the meta device, so it holds no numbers")
        sizes = set(table_sizes(self.module))
        self.vocabulary_size: int | None = sizes.pop() if len(sizes) == 1 else None
        if caller.from_hub:
            self._describe_hub_model()
        elif all(hasattr(self.inner, name) for name in _OUR_LANGUAGE_MODEL):
            self.role, self.before = "language model", [self.inner.boundary]
            self.vocabulary_size = self.inner.vocabulary_size
        if self.tokenizer is not None:
            self.before, after = hub.frame_of(self.tokenizer)
            self.after = [] if self.role == "language model" else after
        self._known = _Known((self.before, self.after))

    def _describe_hub_model(self) -> None:
        self.vocabulary_size = getattr(self.inner.config.get_text_config(), "vocab_size", None)
        self.longest = hub.longest_text(self.inner)
        generates = getattr(self.inner, "can_generate", bool)()
        self.role = "language model" if generates else None
        self.role = "classifier" if hub.is_classifier(self.inner) else self.role
        if self.tokenizer is None:
            self.tokenizer = hub.stored_tokenizer(self.inner)
        if self.tokenizer is None and self.role == "classifier":
            self.notes.append(
                "the model's tokenizer was not found, so no [CLS] or [SEP] was added and the "
                "scores may not be those of its texts: give tokenizer="
            )

    def __call__(self, ids: IdsLike) -> Tensor:
        """Return (batch, length, k) outputs, or (batch, 1, k) if it gives only the last."""
        ids = self._tensor(ids)
        with self.running():
            whole = self._framed(ids)
            if not self._edits:
                return self._trimmed(self._call(whole, None, False)[0], ids)
            text = range(len(self.before) + self._hidden, whole.shape[1] - len(self.after))
            return self._trimmed(run_edited(self, whole, self._edits, text), ids)

    def run(self, ids: IdsLike, state: State | None = None) -> tuple[Tensor, State]:
        """Read on from a state, or from the start. Return the outputs and the new state.

        The model's own state or cache is used if it `resumes`. Otherwise the state holds the ids so
        far, and they are read again.
        """
        ids = self._tensor(ids)
        with self.running():
            if not self.resumes:
                whole = ids if state is None else torch.cat([state.parts["state"], ids], dim=1)
                return self(whole)[:, -ids.shape[1] :], State(whole, {"state": 0}, whole.shape[1])
            outputs, state = self._resume(ids if state else self._framed(ids), state)
        return outputs[:, -ids.shape[1] :], state

    def outputs_at(
        self, ids: Tensor, at: Tensor, state: State | None = None, *, keep: bool = False
    ) -> tuple[Tensor, State | None]:
        """Return the outputs after the positions ``at`` of ids that have their frame.

        A model that `skips_outputs` computes no others. One that `resumes` reads on from ``state``
        if ``keep``, and hands back the new state.
        """
        with self.running():
            if not self.every_position:
                return torch.cat([self(ids[:, : end + 1]) for end in at.tolist()], dim=1), None
            if self._edits:
                return self(ids)[:, at], None
            return self._resume(ids, state, at) if keep else self._call(ids, None, False, at)

    def last(self, ids: IdsLike) -> Tensor:
        """Return the outputs after each whole sequence, as (batch, k), in batches that fit memory.

        Sequences that begin alike share those steps, where the model `resumes` and that pays.
        """
        ids = self._tensor(ids)
        with self.running():
            if self._edits or self.after:
                parts = ids.split(self.batch_size(ids.shape[1]))
                return torch.cat([self(part)[:, -1] for part in parts])
            return last_outputs(self, self._framed(ids))

    def batch_size(self, length: int, *, last: bool = False) -> int:
        """Return how many sequences of this length to read at once."""
        outputs = self.examine().outputs.shape[-1]
        outputs *= 1 if (last and self.skips_outputs) or not self.every_position else length
        tokens = _TOKENS_A_CALL // (4 if self.weight_count > _LARGE else 1)
        return max(min(tokens // length, _NUMBERS_A_CALL // outputs), 1)

    @cached_property
    def weight_count(self) -> int:
        """How many numbers its weights hold."""
        return sum(weight.numel() for weight in self.module.parameters())

    def chunks(self, ids: IdsLike, size: int = 256) -> Iterator[Tensor]:
        """Yield the outputs for a long input, ``size`` positions at a time.

        The second chunk of the first sequence is compared with a plain pass. If they differ, each
        chunk is read from the start.
        """
        ids, state = self._tensor(ids), None
        if size < 1:
            raise UnusableModelError(f"size must be at least 1; got {size}")
        with self.running():
            if self.resumes and not self._resumes_on(ids[:1, : 2 * size], size):
                self._known.axes = {}
            if self.every_position and not self.resumes:
                first, longer = self(ids[:1, :size]), self(ids[:1, : 2 * size])[:, :size]
                if not self.examine().agree(first, longer):
                    raise UnusableModelError("the model looks ahead, so it cannot read in chunks")
        for chunk in ids.split(size, dim=1):
            outputs, state = self.run(chunk, state)
            yield outputs

    @property
    def sites(self) -> dict[str, Site]:
        """Where values can be read and edited: layers' outputs by their paths, and states."""
        if self._known.sites is None:
            with self.running():
                self._known.sites = find_sites(self)
        return self._known.sites

    def read(self, ids: IdsLike, site: str) -> Tensor:
        """Return a site's values after each id, (batch, length, n), or after the last."""
        seen: dict[int, Tensor] = {}

        def keep(values: Tensor, position: int) -> Tensor:
            seen[position] = values.clone()
            return values

        ids = self._tensor(ids)
        self.edited({site: keep})(ids)
        return torch.stack(list(seen.values()), dim=1)

    def edited(self, changes: Mapping[str, Change]) -> "SequenceModel":
        """Return the model with some sites changed, for measuring and discovery.

        ``change(values, position)`` gets a site's (batch, n) values, and returns new ones.
        """
        model = copy.copy(self)
        model._edits = dict(self._edits)
        for name, change in changes.items():
            if name not in self.sites:
                listed = ", ".join(list(self.sites)[:20]) or "it has none"
                raise UnusableModelError(f"{name!r} is no site of the model: {listed}")
            model._edits[name] = _chained(self._edits.get(name), change)
        return model

    def untrained(self, seed: int = 0) -> "SequenceModel | None":
        """Return a copy with fresh weights and the same constraints, or None without weights."""
        if not list(self.module.parameters()):
            return None
        twin = copy.copy(self)
        twin.module = untrained_copy(self.module, seed).to(self.device)
        twin._caller, twin.inner = self._caller.rebound(twin.module), unwrapped(twin.module)
        twin._known = _Known(self._known.frame, self._known.trial)
        return twin

    def watch(self, path: str, ids: Tensor, *, finish: bool = True) -> list[Visit]:
        """Return what one recurrent part gets and gives, call by call, on ids without a frame."""
        self._refuse_edits()
        with self.running():
            self.examine()
            return watch(self, path, ids, finish=finish)

    def selecting(self, columns: Sequence[int]) -> "SequenceModel":
        """Return the model with only some of its outputs."""
        model = copy.copy(self)
        model._columns = [(self._columns or range(self.output_size))[one] for one in columns]
        return model

    def unframed(self, hidden: int = 0) -> "SequenceModel":
        """Return the model for a caller that puts ``hidden`` ids before each sequence itself."""
        model = copy.copy(self)
        model.before, model.after, model._hidden = [], [], hidden
        return model

    def one_output(self, output: int, tokens: Sequence[int] | None = None) -> nn.Module:
        """Return one output at the last position, as a module. Input i stands for ``tokens[i]``."""
        self._refuse_edits()
        if type(self.inner) is torch.jit.RecursiveScriptModule:
            raise UnusableModelError("torch.export cannot follow torch.jit.script; give the module")
        if not 0 <= output < self.output_size:
            raise UnusableModelError(
                f"output must be below the model's {self.output_size:,} outputs; got {output}"
            )
        return _OneOutput(self, self._columns[output] if self._columns else output, tokens)

    @property
    def source(self) -> Any:
        """The module or function that was opened, without a wrapper such as ``torch.compile``'s."""
        return unwrapped(self._caller.target)

    @property
    def device(self) -> torch.device:
        """Where its weights are, and so where ids are sent."""
        return device_of(self.module)

    @property
    def layout(self) -> str:
        """How the model itself takes ids: "batch_first" or "time_first"."""
        return _LAYOUTS[self.examine().layout.time_first]

    @property
    def output_size(self) -> int:
        """How many outputs it gives at one position."""
        return len(self._columns) or self.examine().outputs.shape[-1]

    @property
    def every_position(self) -> bool:
        """Whether it gives outputs after every id, and not only after the last."""
        return "t" in self.examine().layout.order

    @property
    def resumes(self) -> bool:
        """Whether reading on from its own state or cache gives what a plain pass gives."""
        if self._edits or self.after:
            return False
        if self._known.axes is None:
            self._known.axes, ids = {}, self.examine().rows[:3].repeat(1, 3)[:, :_TRIAL_LENGTH]
            with self.running(), suppress(UnusableModelError, LookupError, RuntimeError):
                states = (self._call(ids[:count], None, True)[1].value for count in (2, 3))
                self._known.axes = batch_axes(*states)
                for steps in _STEPS if self._known.axes else ():
                    self._known.steps = steps
                    if self._resumes_on(ids, 2):
                        return True
            self._known.axes = {}
        return bool(self._known.axes)

    @property
    def skips_outputs(self) -> bool:
        """Whether it can be asked for the outputs of some positions alone."""
        return self._caller.skips_outputs

    @property
    def steps_by_id(self) -> bool:
        """Whether it heeds its state only when it is given one id at a time, which is slow."""
        return self._known.steps == "one id"

    @property
    def steps_by_row(self) -> bool:
        """Whether it reads one more id rightly only for one sequence at a time, which is slow."""
        return self._known.steps == "one row"

    @contextmanager
    def running(self) -> Iterator[Callable[[], list[str]]]:
        """Keep the model in evaluation mode for a block of many calls, and restore it after."""
        if self._known.changed is not None:
            yield self._known.changed
            return
        try:
            with borrowed(self.module) as self._known.changed, without_tf32():
                yield self._known.changed
        finally:
            self._known.changed = None

    def examine(self, examples: IdsLike | None = None) -> Trial:
        """Find the layout and check the model, once, on sequences like those that it will read.

        A function gets NumPy ids first if the examples are an array, and else torch ids.
        """
        if self._known.trial is None:
            with self.running() as changed:
                trial = examine(self._caller, self._stated, examples, self._known.frame, changed)
            refuse_misnamed(trial.outputs, self.outputs)
            self._known.trial = trial
        return self._known.trial

    def _refuse_edits(self) -> None:
        if self._edits:
            raise UnusableModelError(
                "proofs and axioms are about a model's own code, without edits"
            )

    def _tensor(self, ids: IdsLike) -> Tensor:
        given = ids if isinstance(ids, Tensor) else torch.from_numpy(np.array(ids))
        if given.ndim != 2 + given.is_floating_point() or not given.numel():
            raise UnusableModelError(
                f"ids must be whole and (batch, length); got {given.dtype} {tuple(given.shape)}"
            )
        self.examine(ids if isinstance(ids, np.ndarray) else given)
        return given if self.is_function else given.to(self.device)

    def _framed(self, ids: Tensor) -> Tensor:
        return framed(ids, self.before, self.after)

    def _trimmed(self, outputs: Tensor, ids: Tensor) -> Tensor:
        start = len(self.before)
        return outputs[:, start : start + ids.shape[1]] if self.every_position else outputs

    def _call(
        self, ids: Tensor, state: State | None, keep: bool, at: Tensor | None = None
    ) -> tuple[Tensor, State]:
        """Every result comes from here: one call of the model, on ids that have their frame."""
        past, layout = state.length if state else 0, self.examine().layout
        if self.longest is not None and (length := past + ids.shape[1]) > self.longest:
            raise ModelFailedError(f"this model reads {self.longest} tokens at most; got {length}")
        value = state.with_parts({}).value if state else None  # A model may write in its cache.
        with users_code(ids):
            outputs, value = self._caller(layout, ids, value, past if keep else None, at)
        given = ids.shape[1] if at is None or not self.skips_outputs else len(at)
        outputs = arranged(outputs.detach(), layout, len(ids), given)
        outputs = outputs if at is None or self.skips_outputs else outputs[:, at]
        refuse_infinite(outputs, layout)
        outputs = outputs[..., self._columns] if self._columns else outputs
        if outputs.shape[-1] != self.output_size:
            raise UnusableModelError(
                f"the model gave {self.output_size} outputs a position, and {outputs.shape[-1]} at "
                f"length {ids.shape[1]}; their number must not change"
            )
        return outputs, State(value, self._known.axes or {}, past + ids.shape[1])

    def _resume(
        self, ids: Tensor, state: State | None, at: Tensor | None = None
    ) -> tuple[Tensor, State]:
        if self.steps_by_row and ids.shape[1] == 1 < len(ids):
            rows = torch.arange(len(ids)).split(1)
            calls = [self._call(ids[row], state and state.select(row), True) for row in rows]
            parts = [after.parts for _, after in calls]
            joined = {name: torch.cat([each[name] for each in parts]) for name in parts[0]}
            return torch.cat([outputs for outputs, _ in calls]), calls[0][1].with_parts(joined)
        if state is None or not self.steps_by_id:
            return self._call(ids, state, True, at)
        outputs = []
        for column in ids.split(1, dim=1):
            found, state = self._call(column, state, True)
            outputs.append(found)
        found = torch.cat(outputs, 1) if self.every_position else found
        return found if at is None else found[:, at], state

    def _resumes_on(self, ids: Tensor, cut: int) -> bool:
        """Compare a plain pass with reading on after ``cut`` ids, in a batch of other rows."""
        if ids.shape[1] <= cut:
            return True
        rows = torch.arange(len(ids) + 1, device=ids.device).flip(0) % len(ids)
        try:
            wanted = self._call(ids[rows], None, False)[0][:, cut - ids.shape[1] :]
            state = self._resume(ids[:, :cut], None)[1].select(rows)
            found, state = self._resume(ids[rows, cut : cut + 1], state)
            if ids.shape[1] > cut + 1:
                found = self._resume(ids[rows, cut + 1 :], state)[0]
        except UnusableModelError:
            return False
        return self.examine().agree(found, wanted[:, -found.shape[1] :])


class _OneOutput(nn.Module):
    """Holds a model as a child, and calls it with no check that an export could not follow."""

    tokens: Tensor | None

    def __init__(self, model: SequenceModel, output: int, tokens: Sequence[int] | None) -> None:
        super().__init__()
        self.add_module(WRAPPED, model.module)
        self.model, self.output = model, output
        listed = None if tokens is None else torch.tensor(tokens, device=model.device)
        self.register_buffer("tokens", listed)

    def forward(self, inputs: Tensor) -> Tensor:
        model, layout = self.model, self.model.examine().layout
        ids = model._framed(inputs if self.tokens is None else self.tokens[inputs])
        outputs = arranged(model._caller(layout, ids)[0], layout, *ids.shape[:2])
        return model._trimmed(outputs, inputs)[:, -1, self.output]


def _chained(first: Change | None, second: Change) -> Change:
    return second if first is None else lambda values, at: second(first(values, at), at)
