"""What every classifying network shares, and those that read a last state (Cantrell 2018)."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..architectures import architectures_with, build_layer
from ..checkpoints import storable
from ..errors import ModelError, check_int, fraction, one_of
from ..training import checked_lengths, device_of, evaluating, pack, pad, sorted_batches

Example = tuple[Sequence[int], int] | tuple[Sequence[int], int, float]
"""A text's ids, the number of its class, and perhaps a weight."""

RANDOM_DEVIATION = 0.1
_UNITS_PER_CLASS = 10


class Classifier(nn.Module):
    """A network whose ``forward(ids, lengths)`` gives a row of logits for each padded text."""

    unknown: ClassVar[str | None] = "<unk>"
    """The token that stands for rare words, or None if they are dropped."""
    adaptive = False
    reads_whole = True
    config: dict[str, Any]

    def __init__(
        self,
        vocabulary_size: int,
        classes: int,
        embedding_size: int,
        embedding_dropout: float,
        word_dropout: float,
        dropout: float,
    ) -> None:
        super().__init__()
        check_int("vocabulary_size", vocabulary_size)
        check_int("classes", classes, min=2)
        self.embedding = nn.Embedding(vocabulary_size, check_int("embedding_size", embedding_size))
        nn.init.normal_(self.embedding.weight, std=RANDOM_DEVIATION)
        self.embedding_dropout = nn.Dropout(fraction("embedding_dropout", embedding_dropout))
        self.word_dropout = nn.Dropout1d(fraction("word_dropout", word_dropout))
        self.dropout = nn.Dropout(fraction("dropout", dropout))

    @property
    def architecture(self) -> str:
        """The name of its record. Only the GRU's config leaves that out."""
        return self.config.get("architecture", "gru")

    def loss(self, examples: Sequence[Example]) -> tuple[Tensor, int]:
        """Return the mean cross-entropy of (ids, class) pairs, and their number.

        A third entry multiplies its example's loss. The sum is still divided by the number of
        examples, so that a weight counts the same in any batch.
        """
        device = device_of(self)
        sentences, classes, *weights = zip(*examples, strict=True)
        logits, penalty = self._logits_and_penalty(*pad(sentences, device))
        targets = torch.tensor(classes, device=device)
        if weights:
            losses = functional.cross_entropy(logits, targets, reduction="none")
            loss = (losses * losses.new_tensor(weights[0])).mean()
        else:
            loss = functional.cross_entropy(logits, targets)
        return (loss + penalty if self.training else loss), len(examples)

    def logits(self, sentences: Sequence[Sequence[int]], *, batch_size: int = 128) -> Tensor:
        """Return (sentences, classes) logits for any number of id lists, without dropout."""
        result = self.embedding.weight.new_empty(len(sentences), self.config["classes"])
        with evaluating(self):
            for batch in sorted_batches(list(map(len, sentences)), batch_size, self):
                rows = self(*pad([sentences[index] for index in batch], result.device))
                result[torch.tensor(batch, device=result.device)] = rows.to(result.dtype)
        return result

    def depths(self, sentences: Sequence[Sequence[int]], *, batch_size: int = 128) -> list[Tensor]:
        """Return the (tokens, directions) depths that an adaptive encoder gives each sentence."""
        raise ModelError(f"only an adaptive model has depths; this one is {self.architecture}")

    def _logits_and_penalty(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | float]:
        return self(ids, lengths), 0.0

    def _embed(self, ids: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the word vectors, and the lengths on their device; None means no padding."""
        lengths = checked_lengths(ids, lengths, self.embedding.num_embeddings)
        return self.word_dropout(self.embedding_dropout(self.embedding(ids))), lengths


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
        hidden_size = check_int("hidden_size", hidden_size)
        self.gru = nn.GRU(self.config["embedding_size"], hidden_size, batch_first=True)
        one_of("initial_state", initial_state, ("uniform", "zero"))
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
        one_of("architecture", architecture, architectures_with("classifier", TransportClassifier))
        self.rnn = build_layer(
            architecture, embedding_size, hidden_size, order=order, batch_first=True
        )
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
        unit = functional.rms_norm(states[..., :size], (size,))
        return super().head(unit.to(self.dense.weight.dtype))
