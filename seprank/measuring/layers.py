"""Telling a model's layers apart, and giving some of them the memory of another text."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from rnnscope_core import hub
from rnnscope_core.model import SequenceModel

from ..errors import SeprankError

Piece = tuple[str, int | None, int]
"""A tensor's name, its axis of layers after the batch if it has one, and a layer's place there."""


@dataclass(frozen=True)
class Layers:
    """The pieces of memory of each layer, from the bottom up.

    They are parts of the model's own state if ``in_state``, and else sites inside it.
    """

    pieces: list[list[Piece]]
    in_state: bool
    notes: tuple[str, ...] = ()

    def memory(self, model: SequenceModel, ids: Tensor) -> dict[str, Tensor]:
        """Return the values of the layers' sites after some ids."""
        names = {piece[0] for layer in self.pieces for piece in layer}
        return {
            name: model.read(ids, name)[:, -1].unflatten(1, model.sites[name].shape or (1,))
            for name in names
        }

    def swapped(
        self, memory: Mapping[str, Tensor], chosen: Sequence[int], partners: Tensor
    ) -> dict[str, Tensor]:
        """Return a memory in which each row has its partner's values in the chosen layers."""
        swapped = {name: values.clone() for name, values in memory.items()}
        for piece in (piece for layer in chosen for piece in self.pieces[layer]):
            _selected(swapped, piece).copy_(_selected(memory, piece)[partners])
        return swapped


def with_memory(model: SequenceModel, memory: Mapping[str, Tensor], at: int) -> SequenceModel:
    """Return a model whose sites take these values after the position ``at``."""

    def change(name: str, values: Tensor, position: int) -> Tensor:
        return memory[name].flatten(1) if position == at else values

    return model.edited({name: partial(change, name) for name in memory})


def find_layers(model: SequenceModel, resumes: bool) -> Layers:
    """Find the layers by the names in a Hugging Face cache, or by a module's recurrent parts."""
    ids = model.examine().rows[:3]
    state = model.run(ids)[1] if resumes else None
    found: dict[object, list[Piece]] = defaultdict(list)
    if state and hub.is_hugging_face(model.inner):
        count = model.inner.config.get_text_config().num_hidden_layers
        for name, part in state.parts.items():
            if named := re.search(r"^state\..*?[a-z]\.(\d+)", name):
                found[int(named[1])].append((name, None, 0))
            elif count in part.shape[1:]:  # The layers come before the batch, or last.
                for layer in range(count):
                    found[layer].append((name, 1 if state.axes[name] else -1, layer))
        if found:
            return Layers([found[layer] for layer in range(count)], True)

    sites = {name: site for name, site in model.sites.items() if site.kind == "state" and site.path}
    for name, site in sites.items():
        for piece in _pieces(name, site.shape, site.batch_axis):
            found[site.path, piece[2]].append(piece)
    layers = list(found.values())
    if state is None:
        if not layers:
            raise SeprankError(
                "by_layer needs a model that hands back its state or cache, or one that holds "
                "recurrent layers such as nn.LSTM; this one shows neither"
            )
        return Layers(layers, False)

    own = [
        piece
        for name, part in state.parts.items()
        for piece in _pieces(name, part.shape[1:], state.axes[name])
    ]
    if layers:  # Its own state is quicker to go on from, if each layer's values are found in it.
        parts, values = state.parts, Layers(layers, False).memory(model, ids)
        matched = [
            [
                [one for one in own if _alike(_selected(parts, one), _selected(values, piece))]
                for piece in layer
            ]
            for layer in layers
        ]
        if any(len(ones) != 1 for layer in matched for ones in layer):
            return Layers(layers, False)
        return Layers([[ones[0] for ones in layer] for layer in matched], True)

    stacked = all(axis for _, axis, _ in own)
    for piece in own:
        found[piece[2] if stacked else ".".join(piece[0].split(".")[:2])].append(piece)
    parts_named = "the rows of its state" if stacked else ", ".join(map(str, found))
    note = f"the model has no recurrent submodule, so {parts_named} stand for its layers"
    return Layers(list(found.values()), True, (note,))


def _pieces(name: str, shape: Sequence[int], batch_axis: int) -> list[Piece]:
    """An axis before the batch counts layers, as in the state of torch's recurrent layers."""
    return [(name, 1, layer) for layer in range(shape[0])] if batch_axis else [(name, None, 0)]


def _selected(memory: Mapping[str, Tensor], piece: Piece) -> Tensor:
    name, axis, place = piece
    return memory[name] if axis is None else memory[name].select(axis, place)


def _alike(first: Tensor, second: Tensor) -> bool:
    if first.numel() != second.numel():
        return False
    return bool((first.flatten() - second.flatten()).norm() <= 0.02 * second.norm())
