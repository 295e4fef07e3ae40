"""A whole network from a state dict: an embedding, a recurrent layer and a linear read-out."""

from typing import Any

import torch
from torch import Tensor, nn

from liegroup.actions import as_action
from rnnscope.errors import UserError

from .cells import choose_start, find_words
from .functions import Function
from .records import Hints
from .vocabulary import VocabularyFile
from .weights import Recurrent, Weights, bias_of, list_tensors, outside

_OTHERWISE = "build the model in a function, and name that as FILE.py:FUNCTION"


class Network(nn.Module):
    """Looks up each id, runs the recurrent layer from ``start``, and reads out each state."""

    def __init__(
        self, words: Tensor, rnn: nn.RNNBase, start: Tensor, weight: Tensor, bias: Tensor | None
    ) -> None:
        super().__init__()
        self.rnn = rnn
        self.words, self.weight = nn.Parameter(words.to(start)), nn.Parameter(weight.to(start))
        self.bias = None if bias is None else nn.Parameter(bias.to(start))
        parts = start.split(rnn.num_layers * (rnn.proj_size or rnn.hidden_size))
        self.start = [parts[0], torch.cat(parts[1:])] if rnn.mode == "LSTM" else [start]

    def states(self, ids: Tensor) -> Tensor:
        return self._read(ids, None)[0]

    def forward(self, ids: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        states, state = self._read(ids, state)
        return nn.functional.linear(states, self.weight, self.bias), state

    def reset_parameters(self) -> None:
        """Draw the words and the read-out afresh, as ``nn.Embedding`` and ``nn.Linear`` do."""
        nn.init.normal_(self.words)
        reach = self.weight.shape[1] ** -0.5
        for part in (self.weight, self.bias):
            if part is not None:
                nn.init.uniform_(part, -reach, reach)

    def _read(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        if state is None:
            parts = (one.to(self.words).view(self.rnn.num_layers, 1, -1) for one in self.start)
            start = [part.repeat(1, len(ids), 1) for part in parts]
            state = tuple(start) if len(start) > 1 else start[0]
        states, state = self.rnn(self.words[ids.T], state)
        return states.transpose(0, 1), state


def function_of_weights(
    weights: Weights, recurrent: Recurrent, listed: VocabularyFile | None, hints: Hints
) -> Function:
    """Rebuild the network, and say what was assumed: weights do not record how they are used."""
    if recurrent.bidirectional:
        raise UserError(
            f"a state dict does not record how the directions of {recurrent} are joined; "
            f"{_OTHERWISE}"
        )
    others = outside(weights)
    table, readout = _find_ends(others, recurrent, listed, hints)
    bias = bias_of(weights, readout)
    unused = [key for key in others if key not in (table, readout, bias)]
    unused = [key for key in unused if key not in (hints.initial_state or "").split(",")]
    if hints.rnn is not None:  # Then other recurrent modules may lie before or after it.
        unused += [key for key in weights if key not in others and "weight_ih" in key]
        unused = [key for key in unused if key.rpartition(".")[0] != recurrent.name.strip(".")]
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
        f"{hints.initial_state or 'zero'}, and that {readout} reads out its state linearly"
    ]
    if unused:
        notes.append(f"left out {list_tensors(weights, unused)}")
    network = Network(weights[table], rnn, start, weights[readout], weights.get(bias or ""))
    return Function(network.eval(), len(weights[table]), notes=notes)


def _find_ends(
    others: Weights, recurrent: Recurrent, listed: VocabularyFile | None, hints: Hints
) -> tuple[str, str]:
    """Name the word vectors and the read-out. Where their widths agree, a bias tells them apart."""
    size = recurrent.projected_size or recurrent.hidden_size
    fitting = [key for key, tensor in others.items() if tensor.shape[1:] == (size,)]
    marked = [key for key in fitting if bias_of(others, key)]
    if hints.readout is not None:
        marked = [key for key in fitting if key in (hints.readout, f"{hints.readout}.weight")]
        if not marked:
            raise UserError(
                f"--readout must name a matrix of {size} columns; got {hints.readout!r}. Of a size "
                f"to fit: {list_tensors(others, fitting) or 'none'}"
            )
    tables = {key: tensor for key, tensor in others.items() if key not in marked}
    apart = any(tensor.shape[1:] == (recurrent.input_size,) for tensor in tables.values())
    table = find_words(
        tables if apart and not hints.embedding else others, recurrent, listed, hints
    )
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
