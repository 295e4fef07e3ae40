"""Reading and editing what a model computes on the way: layers' outputs, and recurrent states.

Axes are told by running two shapes of batch. A state is reached by reading one id at a time, and
is listed only if that gives the outputs of a plain pass.
"""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from .errors import UnusableModelError
from .states import Nest, map_parts, named_parts

if TYPE_CHECKING:
    from .model import SequenceModel

Change = Callable[[Tensor, int], Tensor]
Hook = Callable[[nn.Module, tuple[Any, ...], dict[str, Any], Any], Any]

_STATE_NAMES = {"h", "hx", "h0", "h_0", "h_prev", "hidden", "state", "states", "s", "carry"}


class Site(NamedTuple):
    """A place in a model. Its values at one position have ``shape``, and are handed over flat.

    ``kind`` is "output" for what the module at ``path`` returns, and "state" for what is carried
    to the next position. A site that is not at ``every_position`` has values for the last only.
    """

    kind: str
    path: str
    shape: tuple[int, ...]
    every_position: bool
    part: str
    batch_axis: int
    time_axis: int | None = None


_Edits = dict[str, tuple[Site, Callable[[Tensor], Tensor]]]  # By the part of a layer's result.


class Visit(NamedTuple):
    """One call of a recurrent part: the vectors and the state that it got, and what it returned."""

    vectors: Tensor
    state: Nest | None
    result: Nest | None


def recurrent_parts(module: nn.Module) -> list[str]:
    """Name the outermost parts that are torch's recurrent layers or cells, or take a state."""
    found = [name for name, part in module.named_modules() if name and _is_recurrent(part)]
    return [name for name in found if not any(name.startswith(f"{outer}.") for outer in found)]


def find_sites(model: "SequenceModel") -> dict[str, Site]:
    """Return the sites in the order in which they are computed, with whole states last."""
    rows = model.examine().rows
    short, long = rows[:3], torch.cat([rows, rows], dim=1)[:5, : rows.shape[1] + 1]
    try:
        seen = [_results(model, short), _results(model, long)]
    except UnusableModelError:  # It reads no longer input.
        seen = [_results(model, short := short[:, 1:]), _results(model, long := rows[:5])]
    lengths, sites, states = (short.shape[1], long.shape[1]), {}, {}
    recurrent = [] if model._caller.from_hub else recurrent_parts(model.inner)
    for path, results in seen[0].items():
        others = seen[1].get(path, [])
        stepped = (len(results), len(others)) == lengths
        if not (stepped or len(results) == len(others) == 1):
            continue
        found = list(_sites_in(path, results[0], others[0], lengths, stepped))
        for site in found if stepped else found[:1]:
            kind = "state" if stepped and path in recurrent else "output"
            name = path if site.part in ("state", "state.0") else f"{path}:{site.part}"
            sites[name] = site._replace(kind=kind)
        if path in recurrent and found and (axis := found[0].time_axis) is not None:
            pair = [each[0][-1] for each in (results, others)]
            for site in _sites_in(path, pair[0], pair[1], lengths, True):
                states[f"{path}:{site.part}"] = site._replace(kind="state", time_axis=axis)
    states = {name: site for name, site in states.items() if _is_faithful(model, {name: site})}
    if not (states or any(site.kind == "state" for site in sites.values())) and model.resumes:
        first, second = (model._resume(long[:, :length], None)[1].parts for length in (1, 2))
        for name, part in first.items():
            if part.is_floating_point() and part.shape == second[name].shape:
                states[name] = Site("state", "", tuple(part.shape[1:]), True, name, 0)
        states = states if _is_faithful(model, states) else {}
    return sites | states


def run_edited(
    model: "SequenceModel",
    ids: Tensor,
    changes: Mapping[str, Change],
    text: range,
    sites: Mapping[str, Site] | None = None,
) -> Tensor:
    """Return the outputs with ``changes`` made at the places ``text``, which count from 0."""
    sites = model.sites if sites is None else sites
    places = {name: count() for name in changes}

    def visit(name: str, values: Tensor) -> Tensor:
        """Change one position's values, which have the batch first."""
        place = next(places[name]) if sites[name].every_position else text[-1]
        if place not in text:
            return values
        flat = values.reshape(len(values), -1)
        changed = changes[name](flat.clone(), place - text[0])
        if not isinstance(changed, Tensor) or changed.shape != flat.shape:
            raise UnusableModelError(f"a change of {name} must keep its shape, {tuple(flat.shape)}")
        return changed.to(values).reshape(values.shape)

    stepped, outputs = defaultdict[str, _Edits](dict), defaultdict[str, _Edits](dict)
    for name in changes:
        site = sites[name]
        whole = site.kind == "state" and (site.time_axis is not None or not site.path)
        (stepped if whole else outputs)[site.path][site.part] = site, partial(visit, name)
    hooks = [(path, partial(_step_layer, parts)) for path, parts in stepped.items() if path]
    hooks += [(path, partial(_edit_result, parts)) for path, parts in outputs.items()]
    if "" in stepped and hooks and model.steps_by_row:
        raise UnusableModelError("this model's states cannot be edited together with its layers")
    with _hooked(model.inner, hooks):
        if "" not in stepped:
            return model._call(ids, None, False)[0]
        found, state = [], None
        for column in ids.split(1, dim=1):
            output, state = model._resume(column, state)
            parts = state.parts
            state = state.with_parts({at: edit(parts[at]) for at, (_, edit) in stepped[""].items()})
            found.append(output)
        return torch.cat(found, dim=1) if model.every_position else found[-1]


def watch(model: "SequenceModel", path: str, ids: Tensor, *, finish: bool) -> list[Visit]:
    """Return each call of one part. Unless ``finish``, stop once it has been given every id."""
    visits: list[Visit] = []

    def enter(_: nn.Module, args: Any, named: Any) -> None:
        given, state = [*args, *named.values(), None][:2]
        given = _unpacked(given)
        state = map_parts(state, lambda _, part: copy.deepcopy(part))
        visits.append(Visit(given.reshape(-1, given.shape[-1]).clone(), state, None))
        if not finish and sum(len(visit.vectors) for visit in visits) >= ids.numel():
            raise _Seen

    def leave(*given: Any) -> None:
        visits[-1] = visits[-1]._replace(result=given[-1])

    part = model.inner.get_submodule(path)
    hook = part.register_forward_pre_hook(enter, prepend=True, with_kwargs=True)
    with hook, _hooked(model.inner, [(path, leave)]), suppress(_Seen):
        model._call(ids.to(model.device), None, False)
    return visits


class _Seen(BaseException):
    """Stops a model early. It is no Exception, which would be reported as the model's failure."""


def _edit_result(parts: _Edits, *call: object) -> Any:
    """Edit a layer's result, which is the last of the arguments that a hook gets."""

    def edit(name: str, values: Tensor) -> Tensor:
        if name not in parts:
            return values
        site, visit = parts[name]
        if site.time_axis is None or site.kind == "state":
            changed = visit(values.movedim(site.batch_axis, 0))
            return changed.movedim(0, site.batch_axis).contiguous()
        axes = site.time_axis, site.batch_axis
        changed = torch.stack([visit(one) for one in values.movedim(axes, (0, 1))])
        return changed.movedim((0, 1), axes).contiguous()

    return _repacked(map_parts(_unpacked(call[-1]), edit), call[-1])


def _step_layer(parts: _Edits, layer: Any, args: Any, named: Any, result: Any) -> Any:
    """Run a recurrent layer again, one position at a time, and edit its state after each."""
    values = [*args, *named.values(), None]
    given, state = values[:2]
    if named.get("resets") is not None or any(one is not None for one in values[2:]):
        raise UnusableModelError("a layer that takes more than its input and state is not stepped")
    packed, outputs = isinstance(given, PackedSequence), []
    site, _ = next(iter(parts.values()))
    axis = int(layer.batch_first) if packed else site.time_axis or 0
    for step in _unpacked(given).transpose(0, axis * packed).split(1, axis):
        output, state = layer.forward(step, state)
        state = _edit_result(parts, state)
        if type(layer).forward in (nn.RNN.forward, nn.GRU.forward, nn.LSTM.forward):
            output = next(iter(named_parts(state).values()))[-1].unsqueeze(axis)  # It is h itself.
        outputs.append(output)
    return _repacked((torch.cat(outputs, axis).transpose(0, axis * packed), state), result)


def _unpacked(result: object) -> Any:
    """Make a packed batch (length, batch, n), also where it comes first in a tuple."""
    if isinstance(result, PackedSequence):
        return pad_packed_sequence(result)[0]
    return (_unpacked(result[0]), *result[1:]) if type(result) is tuple and result else result


def _repacked(values: Any, like: object) -> Any:
    if isinstance(like, PackedSequence):
        rows = slice(None) if like.sorted_indices is None else like.sorted_indices
        return like._replace(data=values[:, rows].flatten(0, 1))
    return (_repacked(values[0], like[0]), *values[1:]) if type(like) is tuple and like else values


@contextmanager
def _hooked(module: nn.Module, hooks: Sequence[tuple[str, Hook]]) -> Iterator[None]:
    with ExitStack() as stack:
        for path, hook in hooks:
            part = module.get_submodule(path)
            stack.enter_context(part.register_forward_hook(hook, with_kwargs=True))
        yield


def _results(model: "SequenceModel", ids: Tensor) -> dict[str, list[Any]]:
    """Return what each part of the model returns, call by call."""
    seen = defaultdict(list)

    def keep(path: str, *given: object) -> None:
        if not hasattr(given[-1], "to_tuple"):  # Hugging Face's records repeat a layer's output.
            seen[path].append(_unpacked(given[-1]))

    parts = model.inner.named_modules()
    paths = [path for path, part in parts if path and not isinstance(part, torch.jit.ScriptModule)]
    with _hooked(model.inner, [(path, partial(keep, path)) for path in paths]):
        model._call(ids, None, False)
    return seen


def _sites_in(
    path: str, result: object, other: object, lengths: tuple[int, int], stepped: bool
) -> Iterator[Site]:
    """Yield the tensors of a result that differ from the other's only in batch and length."""
    others = named_parts(other)
    for name, values in named_parts(result).items():
        if not (isinstance(values, Tensor) and values.is_floating_point()):
            continue
        sizes = list(zip(values.shape, getattr(others.get(name), "shape", ()), strict=False))
        batch, time = (
            [at for at, one in enumerate(sizes) if one == pair] for pair in ((3, 5), lengths)
        )
        shape = tuple(size for size, wider in sizes if size == wider)
        explained = len(shape) + len(batch) + len(time) == values.ndim
        if explained and len(batch) == 1 and len(time) <= 1 - stepped:
            yield Site("output", path, shape, stepped or bool(time), name, batch[0], *time)


def _is_faithful(model: "SequenceModel", sites: Mapping[str, Site]) -> bool:
    ids, unchanged = model.examine().rows[:3], dict.fromkeys(sites, lambda values, _: values)
    with suppress(UnusableModelError):
        found = run_edited(model, ids, unchanged, range(ids.shape[1]), sites)
        return model.examine().agree(found, model._call(ids, None, False)[0])
    return False


def _is_recurrent(part: nn.Module) -> bool:
    if any(isinstance(inner, nn.Embedding) for inner in part.modules()):
        return False
    with suppress(ValueError, AttributeError):  # TorchScript shows no signature.
        names = list(inspect.signature(part.forward).parameters)
        return len(names) > 1 and names[1].lower() in _STATE_NAMES
    return False
