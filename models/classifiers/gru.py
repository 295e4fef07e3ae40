"""The classifier of Cantrell (2018), §3.2 and Figure 1."""

import torch
from torch import Tensor, nn

from .._checks import one_of, whole
from ..checkpoints import storable
from .base import Classifier

_UNITS_PER_CLASS = 10


class LastStateClassifier(Classifier):
    """The paper's layers from a last state to the logits: ten tanh units for each class."""

    unknown = None

    def _add_head(self) -> None:
        hidden_size, classes = self.config["hidden_size"], self.config["classes"]
        self.dense = nn.Linear(hidden_size, classes * _UNITS_PER_CLASS)
        bound = _UNITS_PER_CLASS**-0.5
        self.energy_weight = nn.Parameter(
            torch.empty(classes, _UNITS_PER_CLASS).uniform_(-bound, bound)
        )
        self.energy_bias = nn.Parameter(torch.zeros(classes))

    def head(self, states: Tensor) -> Tensor:
        """Return the (..., classes) logits of (..., n) states."""
        units = self.dense(self.dropout(states)).tanh().unflatten(-1, self.energy_weight.shape)
        return (units * self.energy_weight).sum(-1) + self.energy_bias


@storable
class GRUClassifier(LastStateClassifier):
    """Word vectors, a GRU, ten dense units for each class, and a linear layer to the logits.

    >>> model = GRUClassifier(100, 10, embedding_size=8, hidden_size=4)
    >>> model(torch.tensor([[5, 6, 7], [8, 0, 0]]), torch.tensor([3, 1])).shape
    torch.Size([2, 10])

    The GRU starts from (1/√n, …, 1/√n), or from 0 with ``initial_state="zero"``, and only its last
    state is read. A class's logit combines its own ten units and no others. The paper leaves their
    nonlinearity unnamed; here it is tanh. It mentions no dropout, so by default there is none.

    This is Figure 1 of Cantrell (2018). The paper names no optimiser or case folding either.
    ``TextClassifier("gru")`` uses Adam and lower case, starts the word vectors at a deviation of
    0.1, and drops tokens seen under five times. So no row of ``embedding`` stands for padding or
    for unknown tokens.

    Attributes
    ----------
    embedding : nn.Embedding
        The words, of size m.
    gru : nn.GRU
        One layer of size n, batch first.
    initial_state : Tensor
        Of shape (n,).
    """

    initial_state: Tensor

    def __init__(
        self,
        vocabulary_size: int,
        classes: int,
        *,
        embedding_size: int = 64,
        hidden_size: int = 32,
        initial_state: str = "uniform",
        embedding_dropout: float = 0.0,
        word_dropout: float = 0.0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            vocabulary_size, classes, embedding_size, embedding_dropout, word_dropout, dropout
        )
        self.config["hidden_size"] = hidden_size = whole("hidden_size", hidden_size)
        self.gru = nn.GRU(self.config["embedding_size"], hidden_size, batch_first=True)
        self.config["initial_state"] = one_of("initial_state", initial_state, ("uniform", "zero"))
        level = hidden_size**-0.5 if initial_state == "uniform" else 0.0
        self.register_buffer("initial_state", torch.full((hidden_size,), level))
        self._add_head()

    def forward(
        self, ids: Tensor, lengths: Tensor | None = None, initial_state: Tensor | None = None
    ) -> Tensor:
        """Return (batch, classes) logits, from another ``initial_state`` if one is given."""
        words, lengths = self._embed(ids, lengths)
        start = self.initial_state if initial_state is None else initial_state
        start = start.expand(len(ids), self.gru.hidden_size)
        states, _ = self.gru(words, start[None].contiguous())
        last = states[torch.arange(len(ids), device=ids.device), lengths - 1]
        return self.head(torch.where(lengths[:, None] > 0, last, start))
