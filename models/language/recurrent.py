"""LSTM and GRU language models."""

from typing import Any

from torch import Tensor, nn

from .._checks import fraction, one_of, whole
from .._limits import checked_depth
from ..checkpoints import storable
from .base import LanguageModel, WordTable

_CELLS = {"lstm": nn.LSTM, "gru": nn.GRU}


@storable
class RecurrentLM(LanguageModel):
    """A stack of LSTM or GRU layers between tied word vectors.

    Parameters
    ----------
    cell
        ``"lstm"`` or ``"gru"``.
    width, depth
        R, the size of a layer's state, and L, the number of layers.
    dropout
        Applied to the word vectors and to the top layer's states.
    boundary
        The id that begins and ends a sentence.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        cell: str = "lstm",
        width: int = 64,
        depth: int = 1,
        embedding_size: int = 64,
        dropout: float = 0.2,
        boundary: int = 0,
    ) -> None:
        super().__init__(vocabulary_size, boundary)
        width, depth = whole("width", width), checked_depth(depth)
        embedding_size = whole("embedding_size", embedding_size)
        self.config |= {
            "cell": one_of("cell", cell, _CELLS),
            "width": width,
            "depth": depth,
            "embedding_size": embedding_size,
            "dropout": fraction("dropout", dropout),
        }
        self.words = WordTable(self.vocabulary_size, embedding_size, width)
        self.layers = _CELLS[cell](embedding_size, width, depth, batch_first=True)
        self.dropout = nn.Dropout(dropout)

    def _encode(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        states, state = self.layers(self.dropout(self.words.embedding(ids)), state)
        return self.dropout(states), state
