"""The geodesic language model that §5.2 of Cantrell (2018) proposes."""

from typing import Any, NamedTuple

from torch import Tensor

from .._checks import whole
from ..checkpoints import storable
from ..transport import TransportRNN
from .base import LanguageModel


class Geodesic(NamedTuple):
    """A path in word space: (batch, length, embedding_size) points and velocities."""

    points: Tensor
    velocities: Tensor


@storable
class GeoNN(LanguageModel):
    """A language model whose sentences follow D²h = 0, the equation of a geodesic.

    >>> import torch
    >>> model = GeoNN(50, width=8, embedding_size=4)
    >>> model.geodesic(torch.tensor([[0, 7, 9]])).points.shape
    torch.Size([1, 3, 4])

    Each word carries the velocity v = Dh along, v ← R_w v, and the point moves by it,
    h ← R_w h + v. The connection R_w is a GRU's step. A linear map P places the point among the
    word vectors e, and the next word has the logit e · P h + b, so the nearer words are likelier.

    Parameters
    ----------
    width
        The size of the point, and of the velocity.
    dropout
        Applied to the word vectors and to the points.
    boundary
        The id that begins and ends a sentence.

    Notes
    -----
    Cantrell (2018) asks for a nonlinear connection, hence the GRU. The paper puts h in the words'
    Lie algebra but names no group, so here h is a plain vector and no bracket is imposed.

    Up to the bias, the softmax is a Gaussian in a word's distance from P h. The same word vectors
    read and predict. A sentence starts from h = 0 and a learned v, and then reads the boundary.

    It is trained by cross-entropy, with the defaults of ``gru-lm``. So the two models differ only
    in the order and in the learned v.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        width: int = 64,
        embedding_size: int = 64,
        dropout: float = 0.2,
        boundary: int = 0,
    ) -> None:
        super().__init__(vocabulary_size, boundary)
        self.config["width"] = whole("width", width)
        embedding_size, width = self._add_words(embedding_size, dropout)
        self.rnn = TransportRNN(embedding_size, width, order=2, batch_first=True)

    def geodesic(self, ids: Tensor) -> Geodesic:
        """Return P h and P v after each of (batch, length) ids, which begin with ``boundary``."""
        derivatives = self.rnn.derivatives(self.words.embedding(self._checked(ids)))
        return Geodesic(*self.words.projection(derivatives).unbind(-2))

    def _encode(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        points, state = self.rnn(self.dropout(self.words.embedding(ids)), state)
        return self.dropout(points), state
