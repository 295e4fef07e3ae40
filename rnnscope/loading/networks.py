"""Rebuilding a cell, or a whole network with its words and read-out, from a state dict."""

import re
from typing import Any

import torch
from torch import Tensor, nn

from liegroup.actions import Action, as_action
from rnnscope.errors import UserError
from rnnscope_core.model import SequenceModel, open_model

from .records import Cell, Hints
from .vocabulary import VocabularyFile
from .weights import RECURRENT, Recurrent, Weights, bias_of, find_embeddings, list_tensors

_OTHERWISE = "build the model in a function, and name that as FILE.py:FUNCTION"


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

    def forward(self, ids: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        words = self.words(ids.T)
        if state is None:
            layers = self.rnn.num_layers
            size = self.rnn.proj_size or self.rnn.hidden_size
            parts = self.first_state.tensor_split([layers * size])
            h, *c = (part.view(layers, 1, -1).repeat(1, len(ids), 1) for part in parts if len(part))
            state = (h, *c) if c else h
        states, state = self.rnn(words, state)
        return self.readout(states.transpose(0, 1)), state


def rebuilt_model(
    weights: Weights, recurrent: Recurrent, listed: VocabularyFile | None, hints: Hints
) -> SequenceModel:
    """Rebuild the network, and say what was assumed: weights do not record how they are used."""
    if recurrent.bidirectional:
        raise UserError(f"how the directions of {recurrent} join is not recorded; {_OTHERWISE}")
    others = {key: tensor for key, tensor in weights.items() if not RECURRENT.fullmatch(key)}
    table, readout = _find_ends(others, recurrent, listed, hints)
    bias = bias_of(weights, readout) or _loose_bias(others, readout, hints)
    used = table, readout, bias, *(hints.initial_state or "").split(",")
    unused = [key for key in others if key not in used]
    layers = (key for key in weights if key not in others and "weight_ih" in key)
    unused += [key for key in layers if key.rpartition(".")[0] != recurrent.name.strip(".")]
    if unused and hints.readout is None:
        raise UserError(
            f"beside {table}, {recurrent} and {readout}, the file holds "
            f"{list_tensors(weights, unused)}, whose use it does not record. If the outputs do not "
            f"depend on these, give --readout {readout}. A learned start is named by "
            f"--initial-state. Otherwise {_OTHERWISE}"
        )
    rnn = recurrent.build(hints.nonlinearity)
    start = choose_start(as_action(rnn), weights, hints.initial_state or "zero", [])
    notes = [
        f"assumed that each word is looked up in {table} and read by {recurrent} from the start "
        f"{hints.initial_state or 'zero'}, and that {readout} reads out its state linearly, "
        + (f"adding {bias}" if bias else "with no bias")
    ]
    if unused:
        notes.append(f"left out {list_tensors(weights, unused)}")
    network = Network(weights[table], rnn, start, weights[readout], weights.get(bias or ""))
    model = open_model(network)
    model.notes += notes
    return model


def _loose_bias(others: Weights, readout: str, hints: Hints) -> str | None:
    """Name the bias of a read-out whose matrix is stored under another name, as a tied one is."""
    taken, rows = {bias_of(others, key) for key in others}, len(others[readout])
    fitting = [key for key, one in others.items() if one.numel() == rows]
    found = [key for key in fitting if re.search(r"bias|(\b|_)b(\b|_)", key) and key not in taken]
    if len(found) > 1 or (found and hints.readout is None):
        advice = f"if so, give --readout {readout}. Otherwise " * (len(found) == 1)
        raise UserError(f"{' or '.join(found)} may be the bias of {readout}; {advice}{_OTHERWISE}")
    return found[0] if found else None


def _find_ends(
    others: Weights, recurrent: Recurrent, listed: VocabularyFile | None, hints: Hints
) -> tuple[str, str]:
    """Name the word vectors and the read-out. Where their widths agree, a bias tells them apart."""
    size = recurrent.projected_size or recurrent.hidden_size
    fitting = [key for key, tensor in others.items() if tensor.shape[1:] == (size,)]
    marked = [key for key in fitting if bias_of(others, key)]
    if hints.readout is not None:
        named = [key for key in fitting if key in (hints.readout, f"{hints.readout}.weight")][:1]
        if not named:
            raise UserError(
                f"--readout must name a matrix of {size} columns; got {hints.readout!r}. Of a size "
                f"to fit: {list_tensors(others, fitting) or 'none'}"
            )
        tied = [key for key in marked if torch.equal(others[key], others[named[0]])]
        marked = named if named[0] in marked else tied or named
    tables: Weights = {key: tensor for key, tensor in others.items() if key not in marked}
    apart = any(tensor.shape[1:] == (recurrent.input_size,) for tensor in tables.values())
    tables = tables if apart and not hints.embedding else others
    table = find_words(tables, recurrent, listed, hints)
    readouts = marked or [key for key in fitting if key != table]
    if not readouts:
        raise UserError(
            f"the file has no read-out, so its model has no outputs: no matrix takes the {size} "
            f"numbers of {recurrent} as its input. If one is tied to the words, give --readout "
            f"{table}. Otherwise {_OTHERWISE}"
        )
    if len(readouts) > 1:
        raise UserError(
            f"found {len(readouts)} matrices that could be the read-out: "
            f"{list_tensors(others, readouts)}; choose one with --readout NAME. If they are "
            f"applied in turn, {_OTHERWISE}"
        )
    return table, readouts[0]


def cell_of_weights(
    weights: Weights, recurrent: Recurrent, listed: VocabularyFile, hints: Hints, _: Any = ()
) -> Cell:
    """Rebuild the cell, with its word vectors."""
    name = find_words(weights, recurrent, listed, hints)
    action = as_action(recurrent.build(hints.nonlinearity), direction=hints.direction)
    notes = [f"took the cell from {recurrent} and the words from {name}"]
    if extra := [key for key in recurrent.neighbours(weights) if key != name]:
        notes.append(
            f"{recurrent.name} also holds {list_tensors(weights, extra)}. If these take part in "
            f"a step, it is no plain {recurrent.kind}: probe it with liegroup.check_axioms"
        )
    start = choose_start(action, weights, hints.initial_state, notes)
    return Cell(action, weights[name].to(action.dtype), start, notes)


def find_words(
    weights: Weights, recurrent: Recurrent, listed: VocabularyFile | None, hints: Hints
) -> str:
    """Name the table that fits the cell, and the vocabulary if there is one."""
    rows = listed.rows if listed else 1
    name = find_embeddings(weights, hints.embedding, width=recurrent.input_size, rows=rows)
    spare = len(weights[name]) - rows
    if spare and listed and not listed.numbered:
        raise UserError(
            f"{hints.vocabulary} lists {rows} tokens, but {list_tensors(weights, [name])} "
            f"has {spare} more rows; give the first token's row with --first-id {spare} if the "
            "special tokens come first, or --first-id 0 if they come last"
        )
    return name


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
