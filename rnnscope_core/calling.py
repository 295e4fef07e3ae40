"""One call of a model: the arguments that it needs, and the outputs in whatever it returns."""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from . import hub
from .borrowing import device_of, unwrapped
from .errors import LiegroupError, ModelFailedError, UnusableModelError
from .states import FirstState, Nest, map_parts

_FIRST_STATES = ("init_hidden", "initHidden", "init_state", "initial_state", "begin_state")
_OUTPUT_KEYS = ("logits", "log_probs", "output", "outputs", "out")
_NO_STATE = ("len", "mask", "target", "label")
_CACHES = ("cache", "past_key_values", "cache_params", "state")
_HUB_OPTIONS = ("use_cache", "logits_to_keep")
_LIBRARIES = {"torch", "numpy", "transformers", "rnnscope_core", "rnnscope", "contextlib"}


class Layout(NamedTuple):
    """One way to call a model.

    ``order`` names the axes of its outputs: b is the batch, t the position, and k one position's
    outputs. ``alone`` is for a model that takes one sequence at a time. ``state_axis`` is the batch
    axis of a first state that the user gave.
    """

    time_first: bool
    numpy: bool = False
    alone: bool = False
    state_axis: int = 0
    order: str = ""


class Caller:
    """Calls a module, a method or a function. Its arguments are told by their names."""

    def __init__(self, target: Callable[..., object], initial_state: FirstState | None) -> None:
        self.target, self.initial_state = target, initial_state
        owner = getattr(target, "__self__", target)
        self.is_function = not isinstance(owner, nn.Module)
        self.module = owner if isinstance(owner, nn.Module) else nn.Module()
        self.inner = unwrapped(self.module)
        self.from_hub = owner is target and hub.is_hugging_face(self.inner)
        needed, self.optional = _arguments(unwrapped(target))
        self.padding = [name for name in needed if _describes_padding(name)]
        self.states = [name for name in needed if name not in self.padding]
        self.needs_state = bool(self.states)
        if self.from_hub and not self.needs_state:
            self.states = [name for name in _CACHES if name in self.optional][:1]
        elif not self.needs_state:
            self.states = [one for one in self.optional if not any(n in one for n in _NO_STATE)][:1]
        self.skips_outputs = self.from_hub and "logits_to_keep" in self.optional
        self._loss_first = not self.states
        if initial_state is not None and not self.states:
            raise UnusableModelError("initial_state is given, but the model takes no state")

    def __call__(
        self,
        layout: Layout,
        ids: Tensor,
        state: Nest | None = None,
        past: int | None = None,
        at: Tensor | None = None,
    ) -> tuple[Tensor, Nest | None]:
        """Return the outputs as the model shapes them, and its state if it gives one.

        ``past`` counts the ids that the state has read. It is None if no state is wanted back.
        A model that `skips_outputs` gives only those at the positions ``at``.
        """
        if layout.alone and len(ids) > 1:
            rows = [self(layout, row)[0].squeeze() for row in ids.split(1)]
            return torch.stack(rows), None
        named: dict[str, object] = {name: _no_padding(name, ids) for name in self.padding}
        if state is None and (self.needs_state or self.initial_state is not None):
            state = self.first_state(len(ids), layout.state_axis)
        if len(self.states) > 1:
            named |= zip(self.states, state, strict=True) if state else dict.fromkeys(self.states)
        elif self.needs_state or state is not None:
            named[self.states[0]] = state
        if self.from_hub:
            named |= self._hub_options(ids, past)
        if at is not None and self.skips_outputs:
            named["logits_to_keep"] = at
        given = (ids.transpose(0, 1) if layout.time_first else ids).clone(
            memory_format=torch.contiguous_format  # A copy, as the model may write in it.
        )
        result = self.target(given.numpy() if layout.numpy else given, **named)
        if isinstance(result, tuple) or (isinstance(result, list) and any(map(_axes, result))):
            result = tuple(part for part in result if part is not None)
            # A lone number is a loss. In a batch of one it may be a score, so others decide.
            self._loss_first = not _axes(result[0]) if len(ids) > 1 else self._loss_first
            result = (
                result[1:] if self._loss_first and result[1:] and not _axes(result[0]) else result
            )
        return _unpacked(result, self.states)

    def rebound(self, module: nn.Module) -> "Caller":
        """Return the caller of a copy of the module."""
        target = module if self.target is self.module else getattr(module, self.target.__name__)
        return Caller(target, self.initial_state)

    def _hub_options(self, ids: Tensor, past: int | None) -> dict[str, object]:
        # RecurrentGemma may keep a state in its layers, which only asking for a new cache clears.
        options: dict[str, object] = {
            "use_cache": past is not None or hasattr(self.inner, "_setup_cache")
        }
        if hub.has_attention(self.inner):
            options["attention_mask"] = ids.new_ones(len(ids), (past or 0) + ids.shape[1])
        elif past:  # Mamba in transformers 4 asks for a place, which must lie past its convolution.
            place = past + getattr(self.inner.config, "conv_kernel", 0)
            options["cache_position"] = place + torch.arange(ids.shape[1], device=ids.device)
        return {name: value for name, value in options.items() if name in self.optional}

    def first_state(self, batch: int, axis: int) -> Nest | None:
        makers = (getattr(self.inner, name, None) for name in _FIRST_STATES)
        make = next(filter(callable, [self.initial_state, *makers]), None)
        device = device_of(self.module)
        if self.initial_state is not None and make is not self.initial_state:
            state = map_parts(self.initial_state, lambda _, part: _spread(part, batch, axis))
        elif make is not None:
            names = list(inspect.signature(make).parameters)
            sized = [batch] if names and names[0] != "device" else []
            state = make(*sized, **({"device": device} if "device" in names else {}))
        else:
            return None
        weights = (one for one in self.module.parameters() if one.is_floating_point())
        dtype = next((one.dtype for one in weights), None)

        def placed(_: str, part: object) -> object:
            if not isinstance(part, Tensor):
                return part
            return part.to(device, dtype if part.is_floating_point() else None)

        return map_parts(state, placed)


@contextmanager
def users_code(what: str | Tensor) -> Iterator[None]:
    """Report a failure as the user's, with its line. ``what`` is their code, or a model's input."""
    try:
        yield
    except (LiegroupError, MemoryError, torch.OutOfMemoryError):
        raise
    except (Exception, SystemExit) as error:
        if "can't allocate memory" in str(error):
            raise
        theirs = [
            f" at line {line} of {Path(frame.f_code.co_filename).name}"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
        ]
        cause = f"{type(error).__name__}{''.join(theirs[-1:])}: {error}"
        if isinstance(what, Tensor):
            if isinstance(error, IndexError):
                cause += f". Is id {what.max()} outside its vocabulary, or the input too long?"
            what = f"the model, given inputs shaped {tuple(what.shape)},"
        raise ModelFailedError(f"{what} raised {cause}") from error


def framed(ids: Tensor, before: list[int], after: list[int]) -> Tensor:
    """Put special tokens round each sequence."""
    if not (before or after):
        return ids
    opening, ending = (ids.new_tensor(side).expand(len(ids), -1) for side in (before, after))
    return torch.cat([opening, ids, ending], dim=1)


def table_sizes(module: nn.Module) -> list[int]:
    """Return the number of rows in each of a module's embeddings."""
    tables = nn.Embedding | nn.EmbeddingBag
    return [part.num_embeddings for part in module.modules() if isinstance(part, tables)]


def _arguments(target: Callable[..., object]) -> tuple[list[str], list[str]]:
    """Name the arguments after the ids: those that are needed, and those that default to None."""
    forward = target.forward if isinstance(target, nn.Module) else target
    if hasattr(forward, "schema"):  # TorchScript
        rest = forward.schema.arguments[2:]
        needed = [each.name for each in rest if not each.has_default_value()]
        return needed, [each.name for each in rest[len(needed) :] if each.default_value is None]
    try:
        rest = list(inspect.signature(forward).parameters.values())[1:]
    except ValueError:  # A built-in function may show no signature.
        return [], []
    rest = [each for each in rest if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    needed = [each.name for each in rest if each.default is each.empty]
    return needed, [one.name for one in rest if one.default is None or one.name in _HUB_OPTIONS]


def _describes_padding(name: str) -> bool:
    # A bare "mask" marks words in some models and padding in others, so it is never guessed.
    return "len" in name or name.endswith(("attention_mask", "key_padding_mask"))


def _no_padding(name: str, ids: Tensor) -> Tensor:
    batch, length = ids.shape[:2]
    if name.endswith("attention_mask"):
        return torch.ones(batch, length, dtype=torch.long, device=ids.device)
    if name.endswith("key_padding_mask"):
        return torch.zeros(batch, length, dtype=torch.bool, device=ids.device)
    return torch.tensor([length] * batch, device="cpu")  # Packing wants lengths on the CPU.


def _spread(part: Any, batch: int, axis: int) -> Tensor:
    """Repeat one sequence's state along an axis of size 1, which is added if it is not there."""
    part = torch.as_tensor(part).detach()
    part = part[None] if part.ndim <= axis else part
    part = part if part.shape[axis : axis + 1] == (1,) and part.ndim > 1 else part.unsqueeze(axis)
    return part.repeat_interleave(batch, axis)


def _axes(part: object) -> int:
    return getattr(part, "ndim", 0)


def _unpacked(result: object, names: list[str]) -> tuple[Tensor, Nest | None]:
    """Return the outputs and the state in whatever a model returns."""
    outputs, state = result, None
    keys = [*names[:1], "state", "hidden"]
    if isinstance(result, Mapping):
        outputs = next((result[key] for key in _OUTPUT_KEYS if key in result), result)
        state = next((result[key] for key in keys if key in result), None)
    elif hasattr(result, "logits"):
        outputs = result.logits
        state = next((getattr(result, key) for key in keys if hasattr(result, key)), None)
    elif isinstance(result, tuple):
        outputs, *rest = result
        state = tuple(rest) if 1 < len(names) <= len(rest) else next(iter(rest), None)
    if not isinstance(outputs, Tensor):
        array = np.array(None if isinstance(outputs, Mapping) else outputs)
        if array.dtype.kind not in "biufc":
            raise UnusableModelError(
                "the model must return a tensor or an array, a tuple that begins with one, or a "
                f"dict or object with logits; got {type(outputs).__name__}"
            )
        outputs = torch.from_numpy(array)
    return outputs, state if names else None
