"""What every recurrent language model shares: its interface, and the loss."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._checks import fraction, whole
from ..errors import ModelError
from ..training import device_of, mean_loss, pad
from ..training.batches import checked_lengths


class LanguageModel(nn.Module):
    """A network that reads words and predicts each next one.

    A sentence is read after the id ``boundary``, and ends by predicting it. States have the batch
    on axis 1, as those of torch's recurrent modules do. A subclass predicts through its table
    ``words``, unless it gives its own `_logits` and `_word_bias`.
    """

    words: "WordTable"

    def __init__(self, vocabulary_size: int, boundary: int) -> None:
        super().__init__()
        self.vocabulary_size = whole("vocabulary_size", vocabulary_size, least=2)
        self.boundary = whole("boundary", boundary, least=0)
        if self.boundary >= self.vocabulary_size:
            raise ModelError(f"boundary must be an id below {vocabulary_size}; got {boundary}")
        self.config: dict[str, Any] = {
            "vocabulary_size": self.vocabulary_size,
            "boundary": self.boundary,
        }

    def forward(self, ids: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Return (batch, length, vocabulary) logits of the word after each id, and the state."""
        features, state = self._encode(self._checked(ids), state)
        return self._logits(features), state

    def loss(self, examples: Sequence[Sequence[int]]) -> tuple[Tensor, int]:
        """Return the mean negative log-probability of the words and ends of some sentences."""
        bounded = [[self.boundary, *sentence, self.boundary] for sentence in examples]
        ids, lengths = pad(bounded, device_of(self))
        features, _ = self._encode(self._checked(ids)[:, :-1], None)
        real = torch.arange(1, ids.shape[1], device=ids.device) < lengths[:, None]
        targets = ids[:, 1:][real]
        return self._mean_loss(features[real], targets), len(targets)

    def perplexity(self, sentences: Sequence[Sequence[int]]) -> float:
        """Return the perplexity of the words and ends of some sentences, without dropout."""
        return math.exp(mean_loss(self, sentences))

    def _add_words(self, embedding_size: int, dropout: float) -> tuple[int, int]:
        """Add ``words`` and ``dropout`` for the config's width. Return a word's size and that."""
        size, width = whole("embedding_size", embedding_size), self.config["width"]
        self.config |= {"embedding_size": size, "dropout": fraction("dropout", dropout)}
        self.words = WordTable(self.vocabulary_size, size, width)
        self.dropout = nn.Dropout(dropout)
        return size, width

    def _start_from_unigrams(self, sentences: Sequence[Sequence[int]]) -> None:
        """Add the words' log-frequencies to the biases, which training would take long to learn."""
        ids = torch.tensor([word for sentence in sentences for word in (*sentence, self.boundary)])
        logs = torch.bincount(ids, minlength=self.vocabulary_size).clamp(min=1).log()
        with torch.no_grad():
            self._word_bias().add_((logs - logs.mean()).to(device_of(self)))

    def _word_bias(self) -> Tensor:
        return self.words.bias

    def _encode(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def _logits(self, features: Tensor) -> Tensor:
        return self.words.logits(features)

    def _mean_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self._logits(features), targets)

    def _checked(self, ids: Tensor) -> Tensor:
        checked_lengths(ids, None, self.vocabulary_size)
        if len(ids) == 0:
            raise ModelError(f"ids must hold one row or more; got shape {tuple(ids.shape)}")
        return ids


class WordTable(nn.Module):
    """Word vectors that serve both to read a word and to predict it (Press and Wolf, 2017)."""

    def __init__(self, vocabulary_size: int, embedding_size: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.projection = nn.Linear(width, embedding_size, bias=False)
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(self.projection(states), self.embedding.weight, self.bias)
