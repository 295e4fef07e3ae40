"""Encoders behind one call: ``encoder(words, lengths)`` gives each word's state and a penalty.

Each is built from the ``config`` of a pooled classifier.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from ..architectures import build_layer, having
from ..errors import ModelError

_HEADS = 4
_TRANSFORMER_DROPOUT = 0.1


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
        own = having("classifier")[config["architecture"]].settings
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


def pack(words: Tensor, lengths: Tensor) -> PackedSequence:
    return pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)


def unpack(packed: PackedSequence, length: int) -> Tensor:
    return pad_packed_sequence(packed, batch_first=True, total_length=length)[0]
