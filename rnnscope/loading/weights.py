"""Finding the recurrent layer and the embeddings in a state dict that we did not write."""

import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from rnnscope.errors import UserError
from rnnscope.models import seeded

Weights = Mapping[str, Tensor]

_TORCH_ENDINGS = (".pt", ".pth", ".bin", ".ckpt")
_RECURRENT = re.compile(
    r"(?:(?P<path>.*)\.)?(?P<part>(?:weight|bias)_(?:ih|hh|hr))"
    r"(?:_l(?P<layer>\d+))?(?P<reverse>_reverse)?"
)
# An optimiser's state dict keeps each parameter's moments under "state" and its number.
_OPTIMISER_STATE = re.compile(r"(?:^|\.)state\.\d+\.")
_KINDS = {1: "RNN", 3: "GRU", 4: "LSTM"}
_TOP_LEVEL = "."
_MOST_LISTED = 12
_DEEPEST_NESTING = 8


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a file's tensors without running any of its code. Nested dicts give dotted names."""
    ending = path.suffix.lower()
    if ending != ".safetensors" and ending not in _TORCH_ENDINGS:
        raise UserError(
            f"a state dict's name must end in .safetensors, {', '.join(_TORCH_ENDINGS)}; got {path}"
        )
    path.open("rb").close()  # The readers below would report a missing file as a damaged one.
    try:
        if ending == ".safetensors":
            stored = safetensors.torch.load_file(path)
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(
            f"{path} is damaged or holds more than tensors, and other objects are never unpickled; "
            "save the weights alone, with torch.save(model.state_dict(), path)"
        ) from None
    except Exception as error:  # What torch raises on a damaged file depends on the damage.
        reason = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise UserError(f"{path} cannot be read as a state dict: {reason}") from None
    weights = dict(_tensors(stored, ()))
    if not weights:
        raise UserError(f"a state dict maps names to tensors; {path} holds no such entry")
    return weights


def _tensors(stored: Any, names: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
    if isinstance(stored, Tensor) and names and stored.is_floating_point():
        yield ".".join(names), stored.detach()
    elif isinstance(stored, Mapping) and len(names) < _DEEPEST_NESTING:
        for name, value in stored.items():
            yield from _tensors(value, (*names, str(name)))


def list_tensors(weights: Weights, names: Iterable[str] | None = None) -> str:
    """List tensors with their shapes, for a message."""
    chosen = list(weights if names is None else names)
    shown = [f"{name} {tuple(weights[name].shape)}" for name in chosen[:_MOST_LISTED]]
    if len(chosen) > _MOST_LISTED:
        shown.append(f"and {len(chosen) - _MOST_LISTED} more")
    return ", ".join(shown)


@dataclass(frozen=True)
class Recurrent:
    """The tensors of one recurrent module, under the names that ``nn.RNNBase`` gives them."""

    name: str
    parts: Weights

    @property
    def input_size(self) -> int:
        return self.parts["weight_ih_l0"].shape[1]

    @property
    def projected_size(self) -> int:
        return len(self.parts.get("weight_hr_l0", ()))

    @property
    def hidden_size(self) -> int:
        return self.parts.get("weight_hr_l0", self.parts["weight_hh_l0"]).shape[1]

    @property
    def kind(self) -> str | None:
        gates, rest = divmod(len(self.parts["weight_hh_l0"]), self.hidden_size)
        return None if rest else _KINDS.get(gates)

    @property
    def layers(self) -> int:
        return sum(bool(re.fullmatch(r"weight_ih_l\d+", part)) for part in self.parts)

    @property
    def bidirectional(self) -> bool:
        return "weight_ih_l0_reverse" in self.parts

    def __str__(self) -> str:
        kind = ("bidirectional " if self.bidirectional else "") + (self.kind or "unknown cell")
        return f"{self.name} ({self.layers}-layer {kind}, {self.input_size} -> {self.hidden_size})"

    def neighbours(self, weights: Weights) -> list[str]:
        """Name the other tensors inside this module, which torch's own would not have."""
        inside = [key for key in weights if key.startswith(f"{self.name}.")]
        return [key for key in inside if not _RECURRENT.fullmatch(key)]

    def one_direction(self, direction: str | None) -> "Recurrent":
        """Keep what reads the words one way; higher layers of a bidirectional stack see both."""
        if not self.bidirectional:
            if direction == "backward":
                raise UserError(f"--direction backward needs a bidirectional layer; got {self}")
            return self
        if direction is None:
            raise UserError(
                f"{self} holds two actions; choose one with --direction forward or "
                "--direction backward"
            )
        ending = "_l0_reverse" if direction == "backward" else "_l0"
        kept = {part: value for part, value in self.parts.items() if part.endswith(ending)}
        return Recurrent(self.name, {part.removesuffix("_reverse"): kept[part] for part in kept})

    def build(self, nonlinearity: str | None) -> nn.RNNBase:
        """Return the torch module, in float32 unless the weights are float64."""
        if self.kind is None:
            raise UserError(
                "weight_hh must have 1 (RNN), 3 (GRU) or 4 (LSTM) rows for each hidden unit; "
                f"{self.name} has {list_tensors(self.parts)}"
            )
        options: dict[str, Any] = {"bias": "bias_ih_l0" in self.parts}
        if self.kind == "RNN":
            if nonlinearity is None:
                raise UserError(
                    f"a state dict does not record the nonlinearity of {self}; give "
                    "--nonlinearity tanh (torch's default) or --nonlinearity relu"
                )
            options["nonlinearity"] = nonlinearity
        elif nonlinearity is not None:
            raise UserError(f"--nonlinearity is for a plain RNN; got {self}")
        if self.kind == "LSTM":
            options["proj_size"] = self.projected_size
        options["dtype"] = torch.promote_types(self.parts["weight_ih_l0"].dtype, torch.float32)
        try:
            with seeded(0):
                sizes = self.input_size, self.hidden_size, self.layers
                module = getattr(nn, self.kind)(*sizes, **options)
            module.load_state_dict(self.parts)
        except (RuntimeError, ValueError):
            raise UserError(
                f"the tensors of {self} do not make up a torch.nn.{self.kind}: "
                f"{list_tensors(self.parts)}"
            ) from None
        return module


def find_recurrent(weights: Weights, name: str | None) -> Recurrent:
    """Return the only recurrent module among the weights, or the one that is named."""
    found = _recurrent_modules(weights)
    listing = ", ".join(map(str, found.values()))
    if not found:
        raise UserError(
            "no torch GRU, LSTM or RNN was found (their tensors are named weight_ih and "
            f"weight_hh); the file holds {list_tensors(weights)}. For a cell of your own, call "
            "liegroup.check_axioms from Python"
        )
    if name is None:
        if len(found) > 1:
            raise UserError(
                f"found {len(found)} recurrent modules: {listing}; choose one with --rnn NAME"
            )
        return next(iter(found.values()))
    if name not in found:
        raise UserError(f"--rnn must be one of {listing}; got {name!r}")
    return found[name]


def _recurrent_modules(weights: Weights) -> dict[str, Recurrent]:
    groups: dict[str, dict[str, Tensor]] = {}
    for name, tensor in weights.items():
        if match := _RECURRENT.fullmatch(name):
            part = f"{match['part']}_l{match['layer'] or 0}{match['reverse'] or ''}"
            groups.setdefault(match["path"] or _TOP_LEVEL, {})[part] = tensor
    return {
        name: Recurrent(name, parts)
        for name, parts in groups.items()
        if {"weight_ih_l0", "weight_hh_l0"} <= parts.keys()
        and all(_is_matrix(parts[part]) for part in parts if part.startswith("weight"))
    }


def _is_matrix(tensor: Tensor) -> bool:
    return tensor.ndim == 2 and tensor.numel() > 0


def find_embeddings(weights: Weights, name: str | None, *, width: int, rows: int) -> str:
    """Name the table of word vectors that has ``width`` columns and at least ``rows`` rows."""
    tables = [
        key
        for key, tensor in weights.items()
        if _is_matrix(tensor) and tensor.shape[1] == width and not _RECURRENT.fullmatch(key)
    ]
    if not tables:
        raise UserError(
            f"no table of word vectors has the {width} columns that the recurrent layer reads; "
            f"the file holds {list_tensors(weights)}"
        )
    if name is not None:
        named = [key for key in tables if key in (name, f"{name}.weight")]
        if not named:
            raise UserError(
                f"--embedding must be one of {list_tensors(weights, tables)}; got {name!r}"
            )
        tables = named[:1]
    fitting = [key for key in tables if len(weights[key]) >= rows]
    if not fitting:
        raise UserError(
            f"the vocabulary needs a table of {rows} rows; found {list_tensors(weights, tables)}"
        )
    # An optimiser's moments have the shape of the table, and a tied decoder is the table.
    fitting = [key for key in fitting if not _OPTIMISER_STATE.search(key)] or fitting
    if any(not torch.equal(weights[key], weights[fitting[0]]) for key in fitting[1:]):
        raise UserError(
            f"found {len(fitting)} tables that could be the word vectors: "
            f"{list_tensors(weights, fitting)}; choose one with --embedding NAME"
        )
    plain = [key for key in fitting if not bias_of(weights, key)]
    if not plain and name is None:
        raise UserError(
            f"only {list_tensors(weights, fitting)} could be the word vectors, and its bias marks "
            f"it as an output layer; the file holds {list_tensors(weights)}. If it is tied to the "
            f"words, give --embedding {fitting[0]}; if they pass through another layer first, call "
            "liegroup.check_axioms from Python"
        )
    return (plain or fitting)[0]


def bias_of(weights: Weights, key: str) -> str | None:
    """Name the bias that belongs to a weight, if there is one."""
    bias = f"{key.removesuffix('weight')}bias"
    return bias if key.endswith("weight") and bias in weights else None


def outside(weights: Weights) -> Weights:
    """Keep the tensors that belong to no recurrent module and to no optimiser."""
    return {
        key: tensor
        for key, tensor in weights.items()
        if not (_RECURRENT.fullmatch(key) or _OPTIMISER_STATE.search(key))
    }
