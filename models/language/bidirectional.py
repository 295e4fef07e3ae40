"""A bidirectional language model, whose states are contextual word vectors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._checks import whole
from .._limits import checked_depth
from ..checkpoints import storable
from ..training import device_of, pad
from ..training.batches import checked_lengths
from .base import LanguageModel


@storable
class BidirectionalLM(LanguageModel):
    """Two LSTM stacks over one table of word vectors, as in ELMo (Peters et al., 2018).

    One predicts each word from those before it, and the other from those after it. They meet at
    no layer, since a stack that read both directions would see the word it has to predict. The
    loss and the perplexity average the two; ``forward`` is the left-to-right half alone. So the
    perplexity is the geometric mean of the two directions'. Unlike ELMo, the model reads whole
    words, not characters, and does not project its states between layers.

    >>> model = BidirectionalLM(50, width=8, depth=2)
    >>> model.states(*pad([[4, 5, 6], [7]])).shape
    torch.Size([2, 2, 3, 16])

    Parameters
    ----------
    width, depth
        R, the size of a layer's state in one direction, and L, the number of layers.
    dropout
        Applied to the word vectors, and to the top layer's states before they predict.
    residual
        Add each layer's input to its output, from the second layer on, as ELMo does.
    boundary
        The id that begins and ends a sentence.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        width: int = 64,
        depth: int = 1,
        embedding_size: int = 64,
        dropout: float = 0.2,
        residual: bool = True,
        boundary: int = 0,
    ) -> None:
        super().__init__(vocabulary_size, boundary)
        self.config |= {"width": whole("width", width), "depth": checked_depth(depth)}
        embedding_size, width = self._add_words(embedding_size, dropout)
        self.config["residual"] = self.residual = bool(residual)
        self.output_size = 2 * width
        inputs = [embedding_size] + [width] * (depth - 1)
        self.rightward, self.leftward = (
            nn.ModuleList(nn.LSTM(size, width, batch_first=True) for size in inputs)
            for _ in range(2)
        )

    def states(self, ids: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return every layer's vector for every word, as (depth, batch, length, 2 × width).

        ``ids`` holds padded sentences without their boundaries. A word's vector is the two
        stacks' states just after each has read it. Padding gets zeros.
        """
        lengths = checked_lengths(ids, lengths, self.vocabulary_size)
        places = torch.arange(ids.shape[1], device=ids.device)
        real = places < lengths[:, None]
        mirror = torch.where(real, lengths[:, None] - 1 - places, places)
        start = ids.new_full((len(ids), 1), self.boundary)
        rightward, leftward = (
            torch.stack(self._read(stack, torch.cat([start, words], dim=1))[0])[:, :, 1:]
            for stack, words in ((self.rightward, ids), (self.leftward, ids.gather(1, mirror)))
        )
        leftward = leftward.take_along_dim(mirror[None, :, :, None], dim=2)
        return torch.cat([rightward, leftward], dim=-1) * real[..., None]

    def loss(self, examples: Sequence[Sequence[int]]) -> tuple[Tensor, int]:
        """Return the two directions' mean loss, and how many words and ends each predicts."""
        rightward, count = super().loss(examples)
        mirrored = [[self.boundary, *reversed(sentence), self.boundary] for sentence in examples]
        ids, lengths = pad(mirrored, device_of(self))
        outputs, _ = self._read(self.leftward, ids[:, :-1])
        real = torch.arange(1, ids.shape[1], device=ids.device) < lengths[:, None]
        leftward = self._mean_loss(self.dropout(outputs[-1][real]), ids[:, 1:][real])
        return (rightward + leftward) / 2, count

    def _read(
        self, stack: nn.ModuleList, ids: Tensor, state: Any = None
    ) -> tuple[list[Tensor], tuple[Tensor, Tensor]]:
        """Return each layer's outputs, and the last (h, c) with a row for each layer."""
        below = self.dropout(self.words.embedding(ids))
        outputs, ends = [], []
        for level, layer in enumerate(stack):
            start = None if state is None else tuple(part[level : level + 1] for part in state)
            output, end = layer(below, start)
            below = below + output if self.residual and level else output
            outputs.append(below)
            ends.append(end)
        hidden, cell = map(torch.cat, zip(*ends, strict=True))
        return outputs, (hidden, cell)

    def _encode(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        outputs, state = self._read(self.rightward, ids, state)
        return self.dropout(outputs[-1]), state
