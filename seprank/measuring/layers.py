"""Telling a model's layers apart, and giving some of them the memory of another text."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from torch import Tensor, nn

from rnnscope_core import hub
from rnnscope_core.model import SequenceModel
from rnnscope_core.states import State

from ..errors import SeprankError

_COUNTS = ("num_layers", "n_layers", "nlayers", "n_layer", "depth")

Piece = tuple[str, int | None, int]
"""A tensor's name, its axis of layers after the batch if it has one, and a layer's place there."""


@dataclass(frozen=True)
class Layers:
    """The pieces of memory of each layer, from the bottom up.

    They are parts of the model's own state if ``in_state``, and else sites inside it. Where layers
    cannot be told apart, each tensor of the state stands alone, and has one of the ``names``.
    """

    pieces: list[list[Piece]]
    in_state: bool
    names: Sequence[str] = ()

    def bands(self, groups: int) -> dict[range, str]:
        """Name what to swap: each group of layers alone, and then with all those above it."""
        count = len(self.pieces)
        parts = np.array_split(range(count), min(groups, count))
        alone = [range(part[0], part[-1] + 1) for part in parts]
        upward = [range(band.start, count) for band in (alone[:1] if self.names else alone[:-1])]
        names = self.names or [str(number + 1) for number in range(count)]
        return {
            band: names[band.start] + f"–{names[band[-1]]}" * (len(band) > 1)
            for band in (*alone, *upward)
        }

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
    if state and hub.is_hugging_face(model.inner) and (cached := _in_cache(model, state)):
        return Layers(cached, True)
    sites = {name: site for name, site in model.sites.items() if site.kind == "state" and site.path}
    for name, site in sites.items():
        for piece in _pieces(name, site.shape, model.inner.get_submodule(site.path)):
            found[site.path, piece[2]].append(piece)
    layers = list(found.values())
    if state is None:
        if not layers:
            raise SeprankError(
                "to swap by layer takes a model that hands back its state or cache, or one that "
                "holds recurrent layers such as nn.LSTM; this one shows neither"
            )
        return Layers(layers, False)

    parts = state.parts
    if layers:  # Its own state is quicker to go on from, if each layer's values are found in it.
        values = Layers(layers, False).memory(model, ids)
        matched = [[_in_state(state, _selected(values, one)) for one in layer] for layer in layers]
        if not all(map(all, matched)):
            return Layers(layers, False)
        return Layers([list(chain(*layer)) for layer in matched], True)
    stacked = [_pieces(name, part.shape[1:], model.inner) for name, part in parts.items()]
    if len({len(pieces) for pieces in stacked}) == 1 and stacked[0][1:]:
        return Layers(list(map(list, zip(*stacked, strict=True))), True)
    return Layers([[(name, None, 0)] for name in parts], True, list(parts))


def _in_cache(model: SequenceModel, state: State) -> list[list[Piece]]:
    count = model.inner.config.get_text_config().num_hidden_layers
    found: dict[int, list[Piece]] = defaultdict(list)
    for name, part in state.parts.items():
        if numbered := re.search(r"^state\..*?[a-z]\.(\d+)", name):
            found[int(numbered[1])].append((name, None, 0))
        elif count in part.shape[1:]:  # The layers come before the batch, or last.
            for layer in range(count):
                found[layer].append((name, 1 if state.axes[name] else -1, layer))
    return [found[layer] for layer in range(count)] if found else []


def _in_state(state: State, values: Tensor) -> list[Piece]:
    """Return the pieces of a state that hold these values."""
    parts, found = state.parts, []
    for name, part in parts.items():
        rows = range(part.shape[1]) if state.axes[name] else ()
        for piece in ((name, None, 0), *((name, 1, row) for row in rows)):
            own = _selected(parts, piece).flatten().to(values)
            if len(own) == values.numel() and own.dist(values.flatten()) <= 0.02 * values.norm():
                found.append(piece)
    return found


def _pieces(name: str, shape: Sequence[int], owner: nn.Module) -> list[Piece]:
    """Split a tensor along its first axis after the batch, if its owner has so many layers."""
    counts = [getattr(part, key, None) for part in owner.modules() for key in _COUNTS]
    if shape and shape[1:] and shape[0] in counts:
        return [(name, 1, layer) for layer in range(shape[0])]
    return [(name, None, 0)]


def _selected(memory: Mapping[str, Tensor], piece: Piece) -> Tensor:
    name, axis, place = piece
    return memory[name] if axis is None else memory[name].select(axis, place)
