"""Exporting a module that packs its batch. One sequence of full length needs no packing."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

NOT_FULL = (
    "pack_padded_sequence can be followed only if every sequence has the full length; "
    "these lengths are shorter, or depend on the words"
)
_LAYERS = (torch.rnn_tanh, torch.rnn_relu, torch.gru, torch.lstm)


class Unpacked(TorchFunctionMode):
    """Replaces each step on a packed sequence by the same step on a plain one.

    The graph asserts that the length is full, with the message ``NOT_FULL``.
    """

    def __init__(self) -> None:
        super().__init__()
        self._sizes: list[Tensor] = []  # The batch sizes of each packed sequence, all 1.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch._pack_padded_sequence:
            padded, lengths, batch_first = args
            if padded.shape[0 if batch_first else 1] != 1:
                raise ValueError("pack_padded_sequence must be given one row for each sequence")
            data = padded.flatten(0, 1)
            torch._assert_async(lengths == len(data), NOT_FULL)
            self._sizes.append(torch.ones(len(data), dtype=torch.int64))
            return data, self._sizes[-1]
        if func is torch.sort and args and args[0].shape == (1,):  # Of the lengths.
            return torch.return_types.sort((args[0], torch.zeros(1, dtype=torch.int64)))
        if any(one is sizes for one in args[:2] for sizes in self._sizes):
            if func is Tensor.__getitem__ and isinstance(args[1], int):
                return 1
            if func in _LAYERS:
                outputs, *states = func(args[0][:, None], *args[2:], False)
                return outputs[:, 0], *states
            if func is torch._pad_packed_sequence:
                data, _, batch_first, value, total = args
                filler = data.new_full((max(0, total - len(data)), *data.shape[1:]), value)
                padded = torch.cat([data, filler]).unsqueeze(0 if batch_first else 1)
                return padded, torch.full((1,), len(data))
        return func(*args, **(kwargs or {}))
