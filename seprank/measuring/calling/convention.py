"""How a module wants to be called. Arguments are told by name, and the layout by trying it."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ...errors import SeprankError
from .precision import Narrowing, epsilon_of
from .states import each_part

_FIRST_STATES = ("init_hidden", "initHidden", "init_state", "initial_state", "begin_state")
_OUTPUT_KEYS = ("logits", "log_probs", "output", "outputs", "out")
_NO_STATE = ("len", "mask", "target", "label")
# The order of the output's axes: b is the batch, t the position, and k one position's outputs.
_ORDERS = ("btk", "tbk", "bkt", "bk", "b")
_SENTENCES = 17  # Read as positions by mistake, this many show even a long lag.
_COMPARED = 256


class Layout(NamedTuple):
    time_first: bool
    order: str


class Convention:
    """Calls a module batch first, whatever order it takes and gives.

    The right layout is the one in which a sentence's outputs do not depend on the other sentences
    of its batch. It is found at the first call, so put the module in eval mode before that.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self.layout: Layout | None = None
        needed, optional = _arguments(model)
        self._given = [name for name in needed if _describes_padding(name)]
        self._states = [name for name in needed if name not in self._given]
        self._needs_state = bool(self._states)
        if not self._needs_state:
            self._states = [name for name in optional if not any(n in name for n in _NO_STATE)][:1]

    def __call__(self, inputs: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Return (batch, length, k), (batch, k) or (batch,) outputs, and the state or None."""
        if self.layout is None:
            self.layout = self._probe(inputs)
        outputs, state = self._call(inputs, state, self.layout.time_first)
        return _arranged(outputs, self.layout.order, *inputs.shape[:2]), state

    def _call(self, inputs: Tensor, state: Any, time_first: bool) -> tuple[Tensor, Any]:
        named = {name: _no_padding(name, inputs) for name in self._given}
        if state is None and self._needs_state:
            state = self._first_state(len(inputs))
        if len(self._states) > 1:
            named |= dict(zip(self._states, state or [None] * len(self._states), strict=True))
        elif self._needs_state or state is not None:
            named[self._states[0]] = state
        with eagerly(self.model):
            given = inputs.transpose(0, 1).contiguous() if time_first else inputs
            return _unpacked(self.model(given, **named), self._states)

    def _first_state(self, batch: int) -> Any:
        owner = unwrapped(self.model)
        makers = (getattr(owner, name, None) for name in _FIRST_STATES)
        if (make := next(filter(callable, makers), None)) is None:
            return None
        like = next(owner.parameters(), torch.zeros(()))
        names = list(inspect.signature(make).parameters)
        sized = [batch] * (names[:1] not in ([], ["device"]))
        state = make(*sized, **({"device": like.device} if "device" in names else {}))
        return each_part(state, lambda part: part.to(like) if part.is_floating_point() else part)

    @torch.no_grad()
    def _probe(self, like: Tensor) -> Layout:
        length = max(like.shape[1], 2)
        count = _SENTENCES + 2 * (length == _SENTENCES)
        sentences = trial_inputs(self.model, count + count // 2, length, like)
        leaks: dict[Layout, float] = {}
        failures = []
        for time_first in (False, True):
            try:
                leaks |= self._leaks(sentences, count, time_first)
            except Exception as error:  # A module may fail in any way on the layout it lacks.
                failures.append(error)
            if 0 in leaks.values():
                break
        if leaks and min(leaks.values()) <= 1:
            return min(leaks, key=leaks.__getitem__)
        if leaks:
            raise SeprankError(
                "the model's outputs for one sentence change with the others in its batch, whether "
                "it is given (batch, length) or (length, batch) ids. Is batch_first set as its "
                "forward assumes?"
            )
        if self._needs_state and not isinstance(failures[0], SeprankError):
            raise SeprankError(
                f"the model's forward needs {', '.join(map(repr, self._states))}, and fails with "
                f"None or the result of init_hidden(batch) there: {failures[0]}. Give it a default"
            ) from failures[0]
        raise failures[0]

    def _leaks(self, sentences: Tensor, count: int, time_first: bool) -> dict[Layout, float]:
        """How far outputs move in other company: 0 if by rounding, and above 1 if clearly."""
        batches = sentences[:count], sentences[:count], sentences[-count:].flip(0)
        with Narrowing(epsilon_of(self.model)) as seen:
            outputs = [self._call(batch, None, time_first)[0] for batch in batches]
        length, shift, leaks = sentences.shape[1], len(sentences) - count, {}
        for order in _ORDERS:
            if not _fits(outputs[0].shape, order, count, length):
                continue
            arranged = (_arranged(each, order, count, length) for each in outputs)
            first, again, other = (_compared(each) for each in arranged)
            size = max(float(first.abs().max()), 1e-30)
            leak = float((first[shift:] - other.flip(0)[:-shift]).abs().max())
            # Half precision could pass a weak memory off as rounding, so it tries both layouts.
            epsilon = min(seen.epsilon, torch.finfo(torch.float32).eps)
            rounding = 4 * max(epsilon * size, float((first - again).abs().max()))
            clear = rounding + seen.epsilon**0.5 * size
            leaks[Layout(time_first, order)] = 0.0 if leak <= rounding else leak / clear
        if not leaks:
            raise SeprankError(
                "the model must give outputs of shape (batch, length, k), (batch, k) or (batch,), "
                f"or the same with length first; for a batch of {count} and a length of {length} "
                f"it gave {tuple(outputs[0].shape)}"
            )
        return leaks


def table_sizes(model: nn.Module) -> list[int]:
    """Return the number of rows in each of the model's embeddings."""
    tables = nn.Embedding | nn.EmbeddingBag
    return [part.num_embeddings for part in model.modules() if isinstance(part, tables)]


def trial_inputs(model: nn.Module, count: int, length: int, like: Tensor) -> Tensor:
    """Return seeded random sentences: of vectors if ``like`` holds those, else of low ids."""
    random = torch.Generator().manual_seed(0)
    if like.is_floating_point():
        return torch.randn(count, length, *like.shape[2:], generator=random).to(like)
    stop = min([16, *(table_sizes(model) or [2])])
    first = int(stop > 2)  # Id 0 is often padding.
    return torch.randint(first, stop, (count, length), generator=random).to(like)


def device_of(model: nn.Module) -> torch.device:
    held = chain(model.parameters(), model.buffers())
    return next((each.device for each in held), torch.device("cpu"))


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Turn off dropout and gradients, and leave every module in the mode it was in."""
    modes = {module: module.training for module in model.modules()}
    try:
        model.eval()
        with torch.no_grad():
            yield
    finally:
        for module in modes:
            module.training = modes[module]


def eagerly(model: nn.Module) -> AbstractContextManager[Any]:
    """Run a compiled module uncompiled: compiling for every shape of batch would not pay."""
    compiled = (hasattr(part, "_orig_mod") or part._compiled_call_impl for part in model.modules())
    if torch.compiler.is_compiling() or not any(compiled):
        return nullcontext()
    return torch.compiler.set_stance("force_eager")


def unwrapped(model: Any) -> Any:
    """Return the module inside wrappers that hide its signature."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def _arguments(model: nn.Module) -> tuple[list[str], list[str]]:
    """Name the arguments after the ids: those that are needed, and those that default to None."""
    forward = unwrapped(model).forward
    if hasattr(forward, "schema"):  # TorchScript
        rest = forward.schema.arguments[2:]
        needed = [each.name for each in rest if not each.has_default_value()]
        return needed, [each.name for each in rest[len(needed) :] if each.default_value is None]
    rest = list(inspect.signature(forward).parameters.values())[1:]
    rest = [each for each in rest if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    needed = [each.name for each in rest if each.default is each.empty]
    return needed, [each.name for each in rest if each.default is None]


def _describes_padding(name: str) -> bool:
    # A bare "mask" marks words in some models and padding in others, so it is never guessed.
    return "len" in name or name.endswith(("attention_mask", "key_padding_mask"))


def _no_padding(name: str, inputs: Tensor) -> Tensor:
    batch, length = inputs.shape[:2]
    if name.endswith("attention_mask"):
        return torch.ones(batch, length, dtype=torch.long, device=inputs.device)
    if name.endswith("key_padding_mask"):
        return torch.zeros(batch, length, dtype=torch.bool, device=inputs.device)
    return torch.full((batch,), length)  # Packing wants lengths on the CPU.


def _unpacked(result: Any, names: list[str]) -> tuple[Tensor, Any]:
    """Return the outputs and the state in whatever a model returns."""
    outputs, state = result, None
    keys = [*names[:1], "state", "hidden"]
    if isinstance(result, Mapping):
        outputs = next((result[key] for key in _OUTPUT_KEYS if key in result), result)
        state = next((result[key] for key in keys if key in result), None)
    elif hasattr(result, "logits"):
        outputs = result.logits
        state = next((getattr(result, key) for key in keys if hasattr(result, key)), None)
    elif isinstance(result, tuple | list):
        # A loss may come first, as None or one number.
        parts = [part for part in result if part is not None and getattr(part, "ndim", 1) > 0]
        outputs, *rest = parts or [None]
        state = tuple(rest) if 1 < len(names) <= len(rest) else next(iter(rest), None)
    if not isinstance(outputs, Tensor):
        raise SeprankError(
            "the model must return a tensor, a tuple that begins with one, or a dict or object "
            f"with logits; got {type(outputs).__name__}"
        )
    return outputs, state if names else None


def _fits(shape: tuple[int, ...], order: str, batch: int, length: int) -> bool:
    if order == "bk":
        return shape[:-1] in ((batch,), (batch, 1), (1, batch))
    if order == "b":
        return shape == (batch,)
    if order == "bkt":
        return len(shape) == 3 and shape[::2] == (batch, length)
    return shape[:-1] in ((batch, length) if order == "btk" else (length, batch), (batch * length,))


def _arranged(outputs: Tensor, order: str, batch: int, length: int) -> Tensor:
    """Put the batch first. This restores axes that the model flattened, or squeezed out."""
    if not (1 in (batch, length) or _fits(outputs.shape, order, batch, length)):
        raise SeprankError(
            f"the model's outputs change their layout: for a batch of {batch} and a length of "
            f"{length} they have shape {tuple(outputs.shape)}"
        )
    outputs = outputs.reshape([{"b": batch, "t": length, "k": -1}[axis] for axis in order])
    return outputs.permute([order.index(axis) for axis in "btk" if axis in order])


def _compared(outputs: Tensor) -> Tensor:
    kept = outputs[..., :_COMPARED].cpu()
    kept = (torch.view_as_real(kept) if kept.is_complex() else kept).double()
    return kept.nan_to_num(0, 0, 0).where(kept > -1e8, 0)  # Masks such as -1e9 set no scale.
