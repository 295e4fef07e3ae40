"""Reading a state dict that we did not write, and finding its recurrent layer."""

import pickle
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor, nn

from rnnscope.errors import UserError
from rnnscope.models import seeded

Weights = Mapping[str, Tensor]

RECURRENT = re.compile(
    r"(?:(?P<path>.*)\.)?(?P<part>(?:weight|bias)_(?:ih|hh|hr))"
    r"(?:_l(?P<layer>\d+))?(?P<reverse>_reverse)?"
)
# An optimiser's state dict keeps each parameter's moments under "state" and its number.
_OPTIMISER_STATE = re.compile(r"(?:^|\.)state\.\d+\.")
_PARAMETER = re.compile(r"\b(weight|bias)(_|$)")
_TRAINING = re.compile(r"optim|sched|scaler|rng|callbacks|loss|acc|ppl|metric|score|history")
_SKIPPED = ["argparse.Namespace", "pathlib.PosixPath", "numpy.dtype", "numpy.ndarray"]
_SKIPPED += [f"numpy.{a}core.multiarray.{b}" for a in ("", "_") for b in ("scalar", "_reconstruct")]
_KINDS = {1: "RNN", 3: "GRU", 4: "LSTM"}
_TOP_LEVEL = "."
_MAX_LISTED = 12
_DEEPEST_NESTING = 8


class _Skipped:
    """Stands for a script's settings and NumPy's values, so that none of their code runs."""

    def __init__(self, *_: object) -> None: ...
    def __setstate__(self, _: object) -> None: ...


def read_saved(path: Path, instead: str) -> Any:
    """Read tensors and plain containers, whatever the file's name, and run none of its code."""
    with path.open("rb") as stream:
        try:
            if stream.peek(9)[8:9] != b"{":
                with torch.serialization.safe_globals([(_Skipped, name) for name in _SKIPPED]):
                    return torch.load(stream, map_location="cpu", weights_only=True)
            with safetensors.safe_open(path, "pt") as file:
                # save_model stores tied weights once, and their other names in the metadata.
                weights = {name: file.get_tensor(name) for name in list(file.keys())}
                ties = (file.metadata() or {}).items()
            return {name: weights[kept] for name, kept in ties if kept in weights} | weights
        except pickle.UnpicklingError:
            raise UserError(
                f"{path} is damaged or holds more than tensors, lists and dicts, and other objects "
                f"are never unpickled; save {instead}"
            ) from None
        except Exception as error:  # What torch raises on a damaged file depends on the damage.
            reason = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
            raise UserError(f"{path} cannot be read: {reason}; save {instead}") from None


def read_weights(path: Path) -> dict[str, Tensor]:
    """Read a file's tensors, without the records of training. Nested dicts give dotted names."""
    stored = read_saved(path, "the weights alone, with torch.save(model.state_dict(), path)")
    if not (weights := dict(_tensors(stored, ()))):
        raise UserError(f"a state dict maps names to tensors; {path} holds no such entry")
    return weights


def _tensors(stored: object, names: tuple[str, ...]) -> Iterator[tuple[str, Tensor]]:
    """A module's own state dict is kept whole. Beside it, a lone number is taken for a score."""
    items = stored.items() if isinstance(stored, Mapping) and len(names) < _DEEPEST_NESTING else ()
    own = any(isinstance(one, Tensor) and _PARAMETER.search(str(key)) for key, one in items)
    for key, value in items:
        name = ".".join((*names, str(key)))
        if not isinstance(value, Tensor):
            yield from _tensors(value, (*names, str(key)))
        elif value.is_floating_point() and not _OPTIMISER_STATE.search(name):
            score = value.numel() == 1 and not re.search("scale|temp|gain", name)
            if own or not (score or _TRAINING.search(name)):
                yield name, value.detach()


def one_set(weights: Weights, module: str) -> Weights:
    """Keep the set of weights around a module, if the others are versions of it, as an EMA is."""
    for depth in range(module.count(".") + 1):
        outer = module.rsplit(".", depth)[0]
        names = tuple(key.removeprefix(outer) for key in weights if key.startswith(f"{outer}."))
        rest = [key for key in weights if not key.startswith(f"{outer}.")]
        copies = {key for key in rest if f".{key}".endswith(names)}
        if len(copies) >= len(names) and all(weights[key].ndim < 2 for key in {*rest} - copies):
            return {key: tensor for key, tensor in weights.items() if key not in copies}
    return weights


def list_tensors(weights: Weights, names: Iterable[str] | None = None) -> str:
    """List tensors with their shapes, for a message."""
    names = weights if names is None else names
    shown = [f"{name} {tuple(weights[name].shape)}" for name in names]
    more = len(shown) - _MAX_LISTED
    return ", ".join(shown[:_MAX_LISTED]) + (f", and {more} more" if more > 0 else "")


class Recurrent:
    """The tensors of one recurrent module, under the names that ``nn.RNNBase`` gives them."""

    def __init__(self, name: str, parts: Weights) -> None:
        self.name, self.parts = name, parts
        self.input_size = parts["weight_ih_l0"].shape[1]
        self.hidden_size = parts.get("weight_hr_l0", parts["weight_hh_l0"]).shape[1]
        self.projected_size = len(parts.get("weight_hr_l0", ()))
        gates, rest = divmod(len(parts["weight_hh_l0"]), self.hidden_size)
        self.kind = None if rest else _KINDS.get(gates)
        self.layers = sum(bool(re.fullmatch(r"weight_ih_l\d+", part)) for part in parts)
        self.bidirectional = "weight_ih_l0_reverse" in parts

    def __str__(self) -> str:
        kind = ("bidirectional " if self.bidirectional else "") + (self.kind or "unknown cell")
        return f"{self.name} ({self.layers}-layer {kind}, {self.input_size} -> {self.hidden_size})"

    def build(self, nonlinearity: str | None) -> nn.RNNBase:
        """Return the torch module, in float32 unless the weights are float64."""
        if self.kind is None:
            raise UserError(
                "weight_hh must have 1 (RNN), 3 (GRU) or 4 (LSTM) rows for each hidden unit; "
                f"{self.name} has {list_tensors(self.parts)}"
            )
        options: dict[str, Any] = {"bias": "bias_ih_l0" in self.parts}
        options["bidirectional"] = self.bidirectional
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
            listing = list_tensors(self.parts)
            raise UserError(f"{listing} do not make up a torch.nn.{self.kind}") from None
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
    if name is None and len(found) > 1:
        raise UserError(f"found {len(found)} recurrent modules: {listing}; choose with --rnn NAME")
    name = next(iter(found)) if name is None else name
    if name not in found:
        raise UserError(f"--rnn must be one of {listing}; got {name!r}")
    return found[name]


def _recurrent_modules(weights: Weights) -> dict[str, Recurrent]:
    groups: dict[str, dict[str, Tensor]] = {}
    for name, tensor in weights.items():
        if match := RECURRENT.fullmatch(name):
            part = f"{match['part']}_l{match['layer'] or 0}{match['reverse'] or ''}"
            groups.setdefault(match["path"] or _TOP_LEVEL, {})[part] = tensor
    return {
        name: Recurrent(name, parts)
        for name, parts in groups.items()
        if {"weight_ih_l0", "weight_hh_l0"} <= parts.keys()
        and all(one.ndim == 2 and one.numel() for part, one in parts.items() if "weight" in part)
    }
