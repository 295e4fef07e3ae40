"""Batches of examples of like length, so that little work goes into padding."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from ..errors import ModelError

# Sorting within pools, not over the whole set, gives an example new batch mates every epoch.
_BATCHES_IN_A_POOL = 50
LONG = 512


def pad(
    sentences: Sequence[Sequence[int]], device: torch.device | str = "cpu"
) -> tuple[Tensor, Tensor]:
    """Return ids as (batch, longest), filled with zeros and at least one wide, and the lengths.

    >>> pad([[4, 5, 6], [7]])
    (tensor([[4, 5, 6],
            [7, 0, 0]]), tensor([3, 1]))
    """
    lengths = np.array([len(sentence) for sentence in sentences], dtype=np.int64)
    ids = np.zeros((len(lengths), lengths.max(initial=1)), dtype=np.int64)
    for row, sentence in zip(ids, sentences, strict=True):
        row[: len(sentence)] = sentence
    return torch.from_numpy(ids).to(device), torch.from_numpy(lengths).to(device)


def pack(words: Tensor, lengths: Tensor) -> PackedSequence:
    return pack_padded_sequence(words, lengths.cpu(), batch_first=True, enforce_sorted=False)


def unpack(packed: PackedSequence, length: int) -> Tensor:
    return pad_packed_sequence(packed, batch_first=True, total_length=length)[0]


def checked_lengths(ids: Tensor, lengths: Tensor | None, vocabulary_size: int) -> Tensor:
    """Check a padded batch, and return its lengths on its device. None means no padding."""
    if ids.dim() != 2 or ids.shape[1] == 0 or ids.is_floating_point():
        raise ModelError(
            f"ids must be integers of shape (batch, length ≥ 1); got {ids.dtype} "
            f"of shape {tuple(ids.shape)}"
        )
    # While torch.export traces a model, the ids have no values.
    if not torch.compiler.is_exporting() and ((ids < 0) | (ids >= vocabulary_size)).any():
        raise ModelError(
            f"ids run from 0 to {vocabulary_size - 1}; got {int(ids.min())} to {int(ids.max())}"
        )
    if lengths is None:
        return ids.new_full(ids.shape[:1], ids.shape[1])
    lengths = torch.as_tensor(lengths, device=ids.device)
    if lengths.shape != ids.shape[:1] or ((lengths < 0) | (lengths > ids.shape[1])).any():
        raise ModelError(
            f"each of the {len(ids)} rows needs a length from 0 to {ids.shape[1]}; "
            f"got {lengths.tolist()!r:.60}"
        )
    return lengths


def sorted_batches(lengths: Sequence[int], batch_size: int, model: nn.Module) -> list[list[int]]:
    """Return the examples' positions in batches for a model, from the shortest to the longest."""
    batches = _chunks(sorted(range(len(lengths)), key=lengths.__getitem__), batch_size)
    return split_long(batches, lengths, model)


def shuffled_batches(
    lengths: Sequence[int], batch_size: int, random: np.random.Generator
) -> list[list[int]]:
    """Return the examples' positions in batches of like length, in random order."""
    pools = _chunks(random.permutation(len(lengths)).tolist(), batch_size * _BATCHES_IN_A_POOL)
    batches = [
        batch
        for pool in pools
        for batch in _chunks(sorted(pool, key=lengths.__getitem__), batch_size)
    ]
    return [batches[index] for index in random.permutation(len(batches))]


def split_long(
    batches: list[list[int]], lengths: Sequence[int], model: nn.Module
) -> list[list[int]]:
    """Split the batches of long texts, for a model that reads every text whole.

    Attention costs the square of the length, so no batch costs more than one of ``LONG`` tokens.
    """
    if not getattr(model, "reads_whole", False):
        return batches
    size = max(map(len, batches), default=1)
    longest = (max(LONG, *(lengths[row] for row in batch)) for batch in batches)
    rows = (max(size * LONG**2 // length**2, 1) for length in longest)
    return [
        part for batch, most in zip(batches, rows, strict=True) for part in _chunks(batch, most)
    ]


def _chunks(items: list[int], size: int) -> list[list[int]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
