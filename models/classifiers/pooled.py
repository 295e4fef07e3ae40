"""A classifier that pools an encoder's states over the text, and its encoders.

An encoder is built from the classifier's ``config``. ``encoder(words, lengths)`` gives each word's
state and a penalty.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._limits import checked_depth
from ..adaptive.lstm import JOINS, MODES
from ..architectures import ARCHITECTURES, architectures_with, build_layer, resolve
from ..checkpoints import storable
from ..errors import ModelError, check_int, non_negative, one_of
from ..training import device_of, evaluating, pack, pad, sorted_batches, unpack
from .networks import Classifier

_HEADS = 4
_TRANSFORMER_DROPOUT = 0.1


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
        one_of("architecture", architecture, architectures_with("classifier", PooledClassifier))
        check_int("hidden_size", hidden_size)
        checked_depth(depth)
        one_of("mode", mode, MODES)
        one_of("join", join, JOINS)
        non_negative("ponder_weight", ponder_weight)
        one_of("pooling", pooling, ("max", "mean"))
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
            for batch in sorted_batches(list(map(len, sentences)), batch_size, self):
                padded = pad([sentences[index] for index in batch], device_of(self))
                depths = self.encoder.depths(*self._words(*padded))
                for index, row in zip(batch, depths, strict=True):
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


class CausalEncoder(nn.Module):
    """A layer that reads left to right, so that the padding comes too late to matter."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.layer = _layer(config, batch_first=True)
        self.output_size = config["hidden_size"]

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, float]:
        return self.layer(words)[0], 0.0


class PackedEncoder(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.lstm = _layer(config)
        self.output_size = config["hidden_size"] * (2 if self.lstm.bidirectional else 1)

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, float]:
        return unpack(self.lstm(pack(words, lengths))[0], words.shape[1]), 0.0

    def unpadded(self, words: Tensor) -> tuple[Tensor, float]:
        """Encode texts of one length without packing, which torch.export cannot trace."""
        return self.lstm(words.transpose(0, 1))[0].transpose(0, 1), 0.0


class AdaptiveEncoder(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        own = architectures_with("classifier")[config["architecture"]].settings
        self.lstm = _layer(config, **{key: config[key] for key in ("mode", "join") if key in own})
        self.ponder_weight = config["ponder_weight"]
        self.output_size = self.lstm.output_size

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        result = self.lstm.ponder(pack(words, lengths))
        return unpack(result.output, words.shape[1]), self.ponder_weight * result.cost

    def depths(self, words: Tensor, lengths: Tensor) -> Tensor:
        return unpack(self.lstm.ponder(pack(words, lengths)).depth, words.shape[1])


class TransformerEncoder(nn.Module):
    """Pre-norm layers with four heads, over sinusoidal positions (Vaswani et al. 2017)."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        input_size, hidden_size = config["embedding_size"], config["hidden_size"]
        if hidden_size % _HEADS:
            raise ModelError(
                f"a Transformer's hidden_size must divide among {_HEADS} heads; got {hidden_size}"
            )
        self.output_size = hidden_size
        self.entry = nn.Sequential(nn.Linear(input_size, hidden_size), nn.LayerNorm(hidden_size))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                hidden_size,
                _HEADS,
                2 * hidden_size,
                _TRANSFORMER_DROPOUT,
                batch_first=True,
                norm_first=True,
            )
            for _ in range(config["depth"])
        )
        self.norm = nn.LayerNorm(hidden_size)

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, float]:
        times = torch.arange(words.shape[1], device=words.device)
        pairs = torch.arange(0, self.output_size, 2, device=words.device)
        angles = times[:, None] * torch.exp(pairs * (-math.log(10_000) / self.output_size))
        states = self.entry(words)
        states = states + torch.cat([angles.sin(), angles.cos()], dim=-1).to(states.dtype)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=times >= lengths[:, None])
        return self.norm(states), 0.0


def _layer(config: Mapping[str, Any], **more: Any) -> Any:
    sizes = config["embedding_size"], config["hidden_size"], config["depth"]
    return build_layer(config["architecture"], *sizes, **more)
