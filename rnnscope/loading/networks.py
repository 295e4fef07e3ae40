"""Rebuilding a cell, or a whole network with its words and read-out, from a state dict."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from liegroup.actions import Action, as_action
from rnnscope.errors import UserError
from rnnscope_core.model import SequenceModel, open_model

from .records import Cell, Hints
from .vocabulary import listed_by
from .weights import RECURRENT, Weights, find_recurrent, list_tensors, one_set, read_weights

_OTHERWISE = "build the model in a function, and name that as FILE.py:FUNCTION"
_LIKE_BIAS = re.compile(r"bias|(\b|_)b(\b|_)")
_State = Tensor | tuple[Tensor, ...]


class Network(nn.Module):
    """Looks up each id, runs the recurrent layer from ``start``, and reads out each state."""

    first_state: Tensor

    def __init__(
        self, words: Tensor, rnn: nn.RNNBase, start: Tensor, weight: Tensor, bias: Tensor | None
    ) -> None:
        super().__init__()
        self.words, self.rnn = nn.Embedding.from_pretrained(words.to(start), freeze=False), rnn
        self.readout = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
        self.readout.weight = nn.Parameter(weight.to(start))
        if bias is not None:
            self.readout.bias = nn.Parameter(bias.flatten().to(start))
        self.register_buffer("first_state", start)

    def forward(self, ids: Tensor, state: _State | None = None) -> tuple[Tensor, _State | None]:
        words = self.words(ids.T)
        if state is None:
            layers = self.rnn.num_layers
            size = self.rnn.proj_size or self.rnn.hidden_size
            parts = self.first_state.tensor_split([layers * size])
            h, *c = (part.view(layers, 1, -1).repeat(1, len(ids), 1) for part in parts if len(part))
            state = (h, *c) if c else h
        states, state = self.rnn(words, state)
        return self.readout(states.transpose(0, 1)), state


class StateDict:
    """A file's recurrent layer, the ``others`` of its tensors, and the vocabulary, if given."""

    def __init__(self, path: Path, hints: Hints) -> None:
        stored = read_weights(path)
        self.recurrent = find_recurrent(stored, hints.rnn)
        self.weights = one_set(stored, self.recurrent.name)
        self.others = {
            key: one for key, one in self.weights.items() if not RECURRENT.fullmatch(key)
        }
        self.hints, self.listed = hints, listed_by(hints, self.weights)
        self.subject = f"the network rebuilt from {path.name}"

    def find_cell(self, sentences: Sequence[Sequence[int]] = ()) -> Cell:
        """Rebuild the cell, with its word vectors. There is no code to compare it with."""
        recurrent, hints, table = self.recurrent, self.hints, self._words(self.weights)
        action = as_action(recurrent.build(hints.nonlinearity), direction=hints.direction)
        notes = [f"took the cell from {recurrent} and the words from {table}"]
        inside = [key for key in self.others if key.startswith(f"{recurrent.name}.")]
        if extra := [key for key in inside if key != table]:
            notes.append(
                f"{recurrent.name} also holds {self._list(extra)}. If these take part in a step, "
                f"it is no plain {recurrent.kind}: probe it with liegroup.check_axioms"
            )
        start = choose_start(action, self.weights, hints.initial_state, notes)
        return Cell(action, self.weights[table].to(action.dtype), start, notes)

    def open(self) -> SequenceModel:
        """Rebuild the network, and say what was assumed: weights do not record their use."""
        weights, recurrent, first = self.weights, self.recurrent, self.hints.initial_state or "zero"
        if recurrent.bidirectional:
            raise UserError(f"how the directions of {recurrent} join is not recorded; {_OTHERWISE}")
        table, readout = self._ends()
        bias = self._bias(readout) or self._loose_bias(readout)
        used = table, readout, bias, *first.split(",")
        unused = [key for key in self.others if key not in used]
        layers = (key for key in weights if key not in self.others and "weight_ih" in key)
        unused += [key for key in layers if key.rpartition(".")[0] != recurrent.name.strip(".")]
        if unused and self.hints.readout is None:
            raise UserError(
                f"beside {table}, {recurrent} and {readout}, the file holds {self._list(unused)}, "
                "whose use it does not record. If the outputs do not depend on these, give "
                f"--readout {readout}. A learned start is named by --initial-state. Otherwise "
                f"{_OTHERWISE}"
            )
        rnn = recurrent.build(self.hints.nonlinearity)
        start = choose_start(as_action(rnn), weights, first, [])
        model = open_model(Network(weights[table], rnn, start, weights[readout], weights.get(bias)))
        model.subject = self.subject
        model.notes.append(
            f"assumed that each word is looked up in {table} and read by {recurrent} from the "
            f"start {first}, and that {readout} reads out its state linearly, "
            + (f"adding {bias}" if bias else "with no bias")
        )
        if unused:
            model.notes.append(f"left out {self._list(unused)}")
        return model

    def _ends(self) -> tuple[str, str]:
        """Name the word vectors and the read-out. If both could be either, a bias tells."""
        others, recurrent, asked = self.others, self.recurrent, self.hints.readout
        size = recurrent.projected_size or recurrent.hidden_size
        fitting = [key for key in others if others[key].shape[1:] == (size,)]
        marked = list(filter(self._bias, fitting))
        if asked is not None:
            if not (named := _named(asked, fitting)):
                raise UserError(
                    f"--readout must name a matrix of {size} columns; got {asked!r}. Of a size "
                    f"to fit: {self._list(fitting) or 'none'}"
                )
            tied = [key for key in marked if torch.equal(others[key], others[named[0]])]
            marked = named if named[0] in marked else tied or named
        rest = {key: tensor for key, tensor in others.items() if key not in marked}
        apart = any(tensor.shape[1:] == (recurrent.input_size,) for tensor in rest.values())
        table = self._words(rest if apart and not self.hints.embedding else others)
        readouts = marked or [key for key in fitting if key != table]
        if not readouts:
            raise UserError(
                f"the file has no read-out, so its model has no outputs: no matrix takes the "
                f"{size} numbers of {recurrent} as its input. If one is tied to the words, give "
                f"--readout {table}. Otherwise {_OTHERWISE}"
            )
        if len(readouts) > 1:
            raise UserError(
                f"found {len(readouts)} matrices that could be the read-out: "
                f"{self._list(readouts)}; choose one with --readout NAME. If they are applied in "
                f"turn, {_OTHERWISE}"
            )
        return table, readouts[0]

    def _words(self, among: Weights) -> str:
        """Name the table that fits the cell, and the vocabulary if there is one."""
        width, asked = self.recurrent.input_size, self.hints.embedding
        rows = self.listed.rows if self.listed else 1
        matrices = [key for key in among if key in self.others and among[key].numel()]
        tables = [key for key in matrices if among[key].shape[1:] == (width,)]
        if not tables:
            raise UserError(
                f"no table of word vectors has the {width} columns that the recurrent layer "
                f"reads; the file holds {self._list(among)}"
            )
        if not (named := tables if asked is None else _named(asked, tables)):
            raise UserError(f"--embedding must be one of {self._list(tables)}; got {asked!r}")
        if not (fitting := [key for key in named if len(among[key]) >= rows]):
            cause = f"the vocabulary needs a table of {rows} rows; found {self._list(named)}"
            raise UserError(cause)
        if any(not torch.equal(among[key], among[fitting[0]]) for key in fitting[1:]):
            raise UserError(
                f"found {len(fitting)} tables that could be the word vectors: "
                f"{self._list(fitting)}; choose one with --embedding NAME"
            )
        table = next((key for key in fitting if not self._bias(key)), fitting[0])
        if self._bias(table) and asked is None:
            raise UserError(
                f"only {self._list(fitting)} could be the word vectors, and its bias marks it as "
                f"an output layer; the file holds {self._list(among)}. If it is tied to the "
                f"words, give --embedding {fitting[0]}; if they pass through another layer first, "
                "call liegroup.check_axioms from Python"
            )
        if (spare := len(among[table]) - rows) and self.listed and not self.listed.numbered:
            raise UserError(
                f"{self.hints.vocabulary} lists {rows} tokens, but {self._list([table])} has "
                f"{spare} more rows; give the first token's row with --first-id {spare} if the "
                "special tokens come first, or --first-id 0 if they come last"
            )
        return table

    def _bias(self, key: str) -> str:
        """Name the bias that belongs to a weight. The name is empty if there is none."""
        bias = f"{key.removesuffix('weight')}bias"
        return bias if key.endswith("weight") and bias in self.others else ""

    def _loose_bias(self, readout: str) -> str:
        """Name the bias of a read-out whose matrix is stored under another name, as if tied."""
        taken, rows = set(map(self._bias, self.others)), len(self.others[readout])
        fitting = [key for key, one in self.others.items() if one.numel() == rows]
        found = [key for key in fitting if _LIKE_BIAS.search(key) and key not in taken]
        if len(found) > 1 or (found and self.hints.readout is None):
            advice = f"if so, give --readout {readout}. Otherwise " * (len(found) == 1)
            cause = f"{' or '.join(found)} may be the bias of {readout}"
            raise UserError(f"{cause}; {advice}{_OTHERWISE}")
        return found[0] if found else ""

    def _list(self, names: Iterable[str]) -> str:
        return list_tensors(self.weights, names)


def _named(asked: str, keys: list[str]) -> list[str]:
    return [key for key in keys if key in (asked, f"{asked}.weight")][:1]


def choose_start(action: Action, weights: Weights, choice: str | None, notes: list[str]) -> Tensor:
    """Return the state that ``--initial-state`` names."""
    size = action.state_size or 0
    if choice is None:
        notes.append(
            "reading starts from the paper's 1/√n, since no loss is relative to a zero state; "
            "--initial-state takes zero, or the name of a learned start"
        )
    if choice in (None, "uniform", "zero"):
        return torch.full((size,), 0.0 if choice == "zero" else size**-0.5, dtype=action.dtype)
    names = str(choice).split(",")
    if not {*names} <= weights.keys() or size != sum(weights[name].numel() for name in names):
        small = [name for name, tensor in weights.items() if tensor.numel() in (size, size / 2)]
        raise UserError(
            f"--initial-state must be uniform, zero, or tensors of {size} numbers in all (h,c for "
            f"an LSTM); got {choice!r}. Of a size to fit: {list_tensors(weights, small) or 'none'}"
        )
    return torch.cat([weights[name].flatten() for name in names]).to(action.dtype)
