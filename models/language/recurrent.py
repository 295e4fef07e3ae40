"""The language model over any recurrent cell."""

from typing import Any

from torch import Tensor

from .._checks import one_of, whole
from .._limits import checked_depth
from ..architectures import build_layer, having
from ..checkpoints import storable
from .base import LanguageModel


@storable
class RecurrentLM(LanguageModel):
    """A stack of recurrent layers between tied word vectors.

    Parameters
    ----------
    cell
        ``"lstm"``, ``"gru"``, or a cell that was added to ``ARCHITECTURES``.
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
        self.config["cell"] = one_of("cell", cell, having("language_model", RecurrentLM))
        self.config |= {"width": whole("width", width), "depth": checked_depth(depth)}
        embedding_size, width = self._add_words(embedding_size, dropout)
        self.layers = build_layer(
            cell, embedding_size, width, self.config["depth"], batch_first=True
        )

    def _encode(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        states, state = self.layers(self.dropout(self.words.embedding(ids)), state)
        return self.dropout(states), state
