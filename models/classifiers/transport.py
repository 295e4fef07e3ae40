"""The classifier of Cantrell (2018), with a transport network in its GRU's place."""

import torch
from torch import Tensor
from torch.nn import functional

from .._checks import one_of
from ..architectures import build_layer, having
from ..checkpoints import storable
from ..training.batches import checked_lengths
from .encoders import pack
from .gru import LastStateClassifier


@storable
class TransportClassifier(LastStateClassifier):
    """Word vectors, a :class:`TransportRNN`, and :class:`GRUClassifier`'s layers on the last h.

    >>> TransportClassifier(100, 10, order=3)(torch.tensor([[5, 6, 7]])).shape
    torch.Size([1, 10])

    Above order 1, h grows with the text's length, so it is first scaled to a mean square of 1.
    """

    def __init__(
        self,
        vocabulary_size: int,
        classes: int,
        *,
        architecture: str = "transport",
        embedding_size: int = 64,
        hidden_size: int = 32,
        order: int = 2,
        embedding_dropout: float = 0.0,
        word_dropout: float = 0.0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            vocabulary_size, classes, embedding_size, embedding_dropout, word_dropout, dropout
        )
        one_of("architecture", architecture, having("classifier", TransportClassifier))
        self.rnn = build_layer(
            architecture, embedding_size, hidden_size, order=order, batch_first=True
        )
        self.config |= {
            "architecture": architecture,
            "hidden_size": self.rnn.hidden_size,
            "order": self.rnn.order,
        }
        self._add_head()

    def forward(self, ids: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return (batch, classes) logits."""
        if lengths is None and torch.compiler.is_exporting():  # It cannot trace packing.
            return self.head(self.rnn(self._embed(ids, None)[0])[1][0])
        lengths = checked_lengths(ids, lengths, self.embedding.num_embeddings)
        if self.training and (self.config["embedding_dropout"] or self.config["word_dropout"]):
            _, state = self.rnn(pack(self._embed(ids, lengths)[0], lengths.clamp(min=1)))
        else:
            _, state = self.rnn.read(self.embedding, pack(ids, lengths.clamp(min=1)))
        return self.head(torch.where(lengths[:, None] > 0, state[0], self.rnn.initial_state[0]))

    def head(self, states: Tensor) -> Tensor:
        """Return the logits of h, or of flat states that begin with it."""
        size = self.rnn.hidden_size
        return super().head(functional.rms_norm(states[..., :size], (size,)))
