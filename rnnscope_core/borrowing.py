"""Running the caller's own module in evaluation mode, and giving it back exactly as it was."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from .states import named_parts

_CONTAINERS = (dict, list, set)


@contextmanager
def borrowed(module: nn.Module) -> Iterator[Callable[[], list[str]]]:
    """Run a block in evaluation mode and without gradients. Then undo whatever it changed.

    A module may change itself in ``eval()``, as LoRA layers do, or in ``forward``. So its
    attributes, its tensors and torch's random state are all put back. That takes one spare copy of
    the weights, in main memory. The block is handed a function that names the attributes changed.
    """
    parts = dict(module.named_modules())
    modes = {part: part.training for part in parts.values()}
    attributes = {name: dict(vars(part)) for name, part in parts.items()}
    held = [value for each in attributes.values() for value in _within(each.values())]
    contents: list[tuple[Any, Any]] = [(vars(parts[name]), attributes[name]) for name in parts]
    contents += [(one, copy.copy(one)) for one in held if isinstance(one, _CONTAINERS)]
    tensors = {*module.parameters(), *module.buffers(), *filter(_is_leaf, held)}
    numbers = [(one, one.data, one.data.to("cpu", copy=True)) for one in filter(_is_leaf, tensors)]

    def changed() -> list[str]:
        return [
            f"{name}.{key}".lstrip(".")
            for name, part in parts.items()
            for key, value in vars(part).items()
            if key != "training" and key[0] != "_" and attributes[name].get(key) is not value
        ]

    gpus = {one.device for one in tensors if one.is_cuda}
    try:
        with torch.random.fork_rng(gpus), torch.no_grad(), uncompiled_code():
            if any(modes.values()):
                module.eval()
            yield changed
    finally:
        with torch.no_grad():
            for part, mode in modes.items():
                if part.training != mode:
                    part.train(mode)  # Its own code may undo what it keeps in other objects.
        for container, content in contents:
            if _identities(container) != _identities(content) and not _is_log(container, content):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(content)
        for tensor, memory, saved in numbers:
            if not torch.equal(memory.cpu(), saved):
                memory.copy_(saved)
            if not tensor.is_set_to(memory):
                tensor.data = memory


@contextmanager
def uncompiled_code() -> Iterator[None]:
    """Run compiled code uncompiled, since compiling for every shape of batch would not pay."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # Otherwise nothing is compiled, and it loads slowly.
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def unwrapped(model: Any) -> Any:
    """Return the module inside ``torch.compile`` or ``DataParallel``, which hide its signature."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def device_of(module: nn.Module) -> torch.device:
    held = chain(module.parameters(), module.buffers())
    return next((each.device for each in held), torch.device("cpu"))


def _within(values: Iterable[object], depth: int = 3) -> Iterator[Any]:
    """Yield the tensors and containers among some values, and those inside them."""
    for value in values:
        if isinstance(value, (Tensor, *_CONTAINERS)):
            yield value
        if depth and isinstance(value, dict | list | tuple):
            yield from _within(value.values() if isinstance(value, dict) else value, depth - 1)


def _is_leaf(value: object) -> bool:
    """Whether it is a dense tensor that holds numbers of its own."""
    if not isinstance(value, Tensor) or value.is_meta or value.is_quantized:
        return False
    return value.is_leaf and value.layout == torch.strided


def _is_log(container: Any, before: Any) -> bool:
    """Whether it is a list that only gained plain values, which its owner will want to read."""
    if not isinstance(container, list) or _identities(container[: len(before)]) != _identities(
        before
    ):
        return False
    return not any(isinstance(one, Tensor) for one in named_parts(container).values())


def _identities(container: Iterable[object]) -> list[int]:
    values = container.values() if isinstance(container, dict) else ()
    return list(map(id, chain(container, values)))
