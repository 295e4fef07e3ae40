"""A classifier that pools an encoder's states over the text."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .._checks import non_negative, one_of, whole
from .._limits import checked_depth
from ..adaptive.lstm import JOINS, MODES
from ..architectures import ARCHITECTURES, having, resolve
from ..checkpoints import storable
from ..training import device_of, evaluating, pad
from .base import Classifier


@storable
class PooledClassifier(Classifier):
    """Word vectors, an encoder, the maximum or mean of its states, and a linear layer."""

    def __init__(
        self,
        vocabulary_size: int,
        classes: int,
        *,
        architecture: str,
        embedding_size: int,
        hidden_size: int,
        depth: int,
        mode: str = "steps",
        join: str = "concat",
        ponder_weight: float = 0.0,
        pooling: str = "max",
        embedding_dropout: float = 0.0,
        word_dropout: float = 0.0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            vocabulary_size, classes, embedding_size, embedding_dropout, word_dropout, dropout
        )
        offered = having("classifier", PooledClassifier)
        self.config |= {
            "architecture": one_of("architecture", architecture, offered),
            "hidden_size": whole("hidden_size", hidden_size),
            "depth": checked_depth(depth),
            "mode": one_of("mode", mode, MODES),
            "join": one_of("join", join, JOINS),
            "ponder_weight": non_negative("ponder_weight", ponder_weight),
            "pooling": one_of("pooling", pooling, ("max", "mean")),
        }
        self.encoder = resolve(ARCHITECTURES[architecture].encoder)(self.config)
        self.adaptive = hasattr(self.encoder, "depths")
        self.output = nn.Linear(self.encoder.output_size, classes)

    def forward(self, ids: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return (batch, classes) logits."""
        return self._logits_and_penalty(ids, lengths)[0]

    def depths(self, sentences: Sequence[Sequence[int]], *, batch_size: int = 128) -> list[Tensor]:
        if not self.adaptive:
            return super().depths(sentences)
        found = {}
        with evaluating(self):
            for batch in self._batches(sentences, batch_size):
                padded = pad([sentences[index] for index in batch], device_of(self))
                for index, row in zip(
                    batch, self.encoder.depths(*self._words(*padded)), strict=True
                ):
                    found[index] = row[: len(sentences[index])]
        return [found[index] for index in range(len(sentences))]

    def _words(self, ids: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor]:
        """Embed the ids, reading an empty text as one zero vector."""
        words, lengths = self._embed(ids, lengths)
        return words * (lengths > 0)[:, None, None], lengths.clamp(min=1)

    def _logits_and_penalty(
        self, ids: Tensor, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor | float]:
        unpadded = getattr(self.encoder, "unpadded", None) if lengths is None else None
        words, lengths = self._words(ids, lengths)
        states, penalty = unpadded(words) if unpadded else self.encoder(words, lengths)
        padding = (torch.arange(ids.shape[1], device=ids.device) >= lengths[:, None])[..., None]
        if self.config["pooling"] == "max":
            pooled = states.masked_fill(padding, -torch.inf).max(dim=1).values
        else:
            pooled = states.masked_fill(padding, 0).sum(dim=1) / lengths[:, None]
        return self.output(self.dropout(pooled)), penalty
