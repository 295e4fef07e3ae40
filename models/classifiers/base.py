"""What every classifying network shares: word vectors, their dropout, and the loss."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._checks import fraction, whole
from ..errors import ModelError
from ..training import device_of, evaluating, pad, sorted_batches
from ..training.batches import checked_lengths, lightened

Example = tuple[Sequence[int], int] | tuple[Sequence[int], int, float]
"""A text's ids, the number of its class, and perhaps a weight."""

RANDOM_DEVIATION = 0.1


class Classifier(nn.Module):
    """A network whose ``forward(ids, lengths)`` gives a row of logits for each padded text."""

    unknown: ClassVar[str | None] = "<unk>"
    """The token that stands for rare words, or None if they are dropped."""
    adaptive = False
    reads_whole = True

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
        self.config: dict[str, Any] = {
            "vocabulary_size": whole("vocabulary_size", vocabulary_size),
            "classes": whole("classes", classes, least=2),
            "embedding_size": whole("embedding_size", embedding_size),
            "embedding_dropout": fraction("embedding_dropout", embedding_dropout),
            "word_dropout": fraction("word_dropout", word_dropout),
            "dropout": fraction("dropout", dropout),
        }
        self.embedding = nn.Embedding(vocabulary_size, embedding_size)
        nn.init.normal_(self.embedding.weight, std=RANDOM_DEVIATION)
        self.embedding_dropout = nn.Dropout(embedding_dropout)
        self.word_dropout = nn.Dropout1d(word_dropout)
        self.dropout = nn.Dropout(dropout)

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
            for batch in self._batches(sentences, batch_size):
                rows = self(*pad([sentences[index] for index in batch], result.device))
                result[torch.tensor(batch, device=result.device)] = rows.to(result.dtype)
        return result

    def depths(self, sentences: Sequence[Sequence[int]], *, batch_size: int = 128) -> list[Tensor]:
        """Return the (tokens, directions) depths that an adaptive encoder gives each sentence."""
        raise ModelError(f"only an adaptive model has depths; this one is {self.architecture}")

    def _batches(self, sentences: Sequence[Sequence[int]], size: int) -> list[list[int]]:
        lengths = [len(ids) for ids in sentences]
        return lightened(sorted_batches(lengths, size), lengths, self)

    def _logits_and_penalty(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | float]:
        return self(ids, lengths), 0.0

    def _embed(self, ids: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the word vectors, and the lengths on their device; None means no padding."""
        lengths = checked_lengths(ids, lengths, self.embedding.num_embeddings)
        return self.word_dropout(self.embedding_dropout(self.embedding(ids))), lengths
