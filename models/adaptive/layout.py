"""Every form of input that nn.LSTM takes, as one packed form, and back."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from ..errors import ModelError


class Layout:
    """A batch as ``tokens`` of shape (tokens, features): time first, longest sentence first.

    ``batch_sizes[t]`` counts the sentences that reach time t, so no padding is ever computed.
    """

    def __init__(self, given: Tensor | PackedSequence, input_size: int, batch_first: bool) -> None:
        self._packed = given if isinstance(given, PackedSequence) else None
        self._batch_first = batch_first
        data = given.data if isinstance(given, PackedSequence) else given
        if not isinstance(data, Tensor):
            raise ModelError(f"input must be a tensor or PackedSequence; got {type(data).__name__}")
        if data.dim() not in ((2,) if self._packed else (2, 3)) or data.shape[-1] != input_size:
            raise ModelError(
                f"input must have 2 or 3 axes, the last of size {input_size}; "
                f"got shape {tuple(data.shape)}"
            )
        self.unbatched = not self._packed and data.dim() == 2
        self.batch_sizes: list[int]
        if self._packed:
            self.tokens, self.batch_sizes = data, self._packed.batch_sizes.tolist()
            return
        if self.unbatched:
            data = data[:, None]
        elif batch_first:
            data = data.transpose(0, 1)
        if len(data) == 0:
            raise ModelError("input must hold at least one time step; got none")
        self.tokens, self.batch_sizes = data.flatten(0, 1), [data.shape[1]] * len(data)

    def mirror(self) -> Tensor:
        """Return the order of tokens that reverses every sentence. It is its own inverse."""
        if not self._packed:
            order = torch.arange(len(self.tokens), device=self.tokens.device)
            return order.view(len(self.batch_sizes), self.batch_sizes[0]).flip(0).flatten()
        sizes = np.array(self.batch_sizes)
        starts = np.cumsum(sizes) - sizes
        time = np.repeat(np.arange(len(sizes)), sizes)
        row = np.arange(len(time)) - starts[time]
        lengths = np.bincount(row)
        order = torch.from_numpy(starts[lengths[row] - 1 - time] + row)
        return order.to(self.tokens.device, non_blocking=self.tokens.is_cuda)

    def restore(self, values: Tensor) -> Tensor | PackedSequence:
        """Give (tokens, features) values the form that the input had."""
        if self._packed:
            return PackedSequence(values, *self._packed[1:])
        if self.unbatched:
            return values
        values = values.unflatten(0, (len(self.batch_sizes), self.batch_sizes[0]))
        return values.transpose(0, 1) if self._batch_first else values

    def sort_state(self, state: Tensor) -> Tensor:
        """Put the caller's state in packed order, as (cells × directions, batch, hidden)."""
        if self._packed and self._packed.sorted_indices is not None:
            return state.index_select(1, self._packed.sorted_indices)
        return state[:, None] if self.unbatched else state

    def restore_state(self, state: Tensor) -> Tensor:
        if self._packed and self._packed.unsorted_indices is not None:
            return state.index_select(1, self._packed.unsorted_indices)
        return state[:, 0] if self.unbatched else state
