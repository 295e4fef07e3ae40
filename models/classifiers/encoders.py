"""Encoders behind one call: ``encoder(words, lengths)`` gives each word's state and a penalty."""

import math

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from ..adaptive import AdaptiveBiLSTM, AdaptiveLSTM
from ..errors import ModelError

_HEADS = 4
_TRANSFORMER_DROPOUT = 0.1


class PlainEncoder(nn.Module):
    def __init__(self, input_size: int, hidden_size: int, depth: int, bidirectional: bool) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_size, hidden_size, depth, bidirectional=bidirectional)
        self.output_size = hidden_size * (2 if bidirectional else 1)

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, float]:
        return unpack(self.lstm(pack(words, lengths))[0], words.shape[1]), 0.0


class AdaptiveEncoder(nn.Module):
    def __init__(self, lstm: AdaptiveLSTM | AdaptiveBiLSTM, ponder_weight: float) -> None:
        super().__init__()
        self.lstm = lstm
        self.ponder_weight = ponder_weight
        self.output_size = lstm.output_size

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        result = self.lstm.ponder(pack(words, lengths))
        return unpack(result.output, words.shape[1]), self.ponder_weight * result.cost

    def depths(self, words: Tensor, lengths: Tensor) -> Tensor:
        return unpack(self.lstm.ponder(pack(words, lengths)).depth, words.shape[1])


class TransformerEncoder(nn.Module):
    """Pre-norm layers with four heads, over sinusoidal positions (Vaswani et al. 2017)."""

    def __init__(self, input_size: int, hidden_size: int, depth: int) -> None:
        super().__init__()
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
            for _ in range(depth)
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


def pack(words: Tensor, lengths: Tensor) -> PackedSequence:
    return pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)


def unpack(packed: PackedSequence, length: int) -> Tensor:
    return pad_packed_sequence(packed, batch_first=True, total_length=length)[0]
