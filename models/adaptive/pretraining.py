"""The bidirectional language model of the separation-rank paper's §5.1, and its schedule."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..checkpoints import storable
from ..errors import check_int, fraction, non_negative
from ..training import (
    History,
    Progress,
    TrainingOptions,
    checked_lengths,
    device_of,
    pack,
    pad,
    train,
    unpack,
)
from .lstm import AdaptiveBiLSTM

Sentences = Sequence[Sequence[int]]


@storable
class AdaptiveLM(nn.Module):
    """Predict each word from the product of the states on either side of it.

    >>> model = AdaptiveLM(10, embedding_size=4, hidden_size=4)
    >>> backward, forward = model.train_in_stages([[1, 2, 3], [4, 5]], TrainingOptions(epochs=1))
    >>> model(torch.tensor([[1, 2, 3]])).shape
    torch.Size([1, 3, 10])

    Word t is predicted from the forward state after word t − 1 and the backward state after word
    t + 1, so neither has read it. As both sides are given, the loss is a pseudo-likelihood, and
    its exponential cannot be compared with a left-to-right model's perplexity.

    The product is layer-normalised, because two small states multiply to a very small one.

    With ``shortlist=k`` it reads every word, but predicts only the first k ids and one class for
    all the rest. A vocabulary numbers its commonest words first, and the softmax is the slow part.

    Attributes
    ----------
    embedding : nn.Embedding
    encoder : AdaptiveBiLSTM
        Its state dict loads into any AdaptiveBiLSTM of the same sizes and mode.
    """

    config: dict[str, Any]

    def __init__(
        self,
        vocabulary_size: int,
        *,
        embedding_size: int = 128,
        hidden_size: int = 64,
        max_depth: int = 3,
        mode: str = "steps",
        ponder_weight: float = 0.001,
        dropout: float = 0.2,
        shortlist: int | None = None,
    ) -> None:
        super().__init__()
        self.encoder = AdaptiveBiLSTM(embedding_size, hidden_size, max_depth=max_depth, mode=mode)
        self.ponder_weight = non_negative("ponder_weight", ponder_weight)
        self.config["ponder_weight"] = ponder_weight  # Saved runs hold it as it was given.
        classes = check_int("vocabulary_size", vocabulary_size, min=2)
        if shortlist is None:
            del self.config["shortlist"]
        else:
            classes = min(classes, check_int("shortlist", shortlist) + 1)
        self.embedding = nn.Embedding(vocabulary_size, embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.dropout = nn.Dropout(fraction("dropout", dropout))
        # The states of an empty context, before the first word and after the last.
        self.edge = nn.Parameter(torch.ones(hidden_size))
        self.edge_reverse = nn.Parameter(torch.ones(hidden_size))
        self.norm = nn.LayerNorm(hidden_size)
        self.output = nn.Linear(hidden_size, classes)
        self._backward_only = False

    def forward(self, ids: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return (batch, length, classes) logits for the word at each position."""
        lengths = checked_lengths(ids, lengths, self.embedding.num_embeddings)
        return self.output(self._contexts(ids, lengths)[0])

    def loss(self, examples: Sentences) -> tuple[Tensor, int]:
        """Return the mean cross-entropy of the sentences' words, and their number."""
        ids, lengths = pad(examples, device_of(self))
        checked_lengths(ids, lengths, self.embedding.num_embeddings)
        contexts, costs = self._contexts(ids, lengths)
        real = torch.arange(ids.shape[1], device=ids.device) < lengths[:, None]
        targets = ids[real].clamp(max=self.output.out_features - 1)
        loss = functional.cross_entropy(self.output(contexts[real]), targets)
        if self.training:
            loss = loss + self.ponder_weight * costs[real][:, int(self._backward_only)].mean()
        return loss, int(lengths.sum())

    def train_in_stages(
        self,
        sentences: Sentences,
        options: TrainingOptions | None = None,
        *,
        validation: Sentences | None = None,
        folder: str | os.PathLike[str] | None = None,
        progress: Progress | None = None,
    ) -> tuple[History, History]:
        """Train the backward language model, then the forward one against its fixed states.

        The embeddings belong to the first stage. Each stage takes its arguments as ``train`` does,
        and gives a history.
        """
        trainable = [(n, weight) for n, weight in self.named_parameters() if weight.requires_grad]

        def run(stage: str) -> History:
            self._backward_only = stage == "backward"
            for name, weight in trainable:
                weight.requires_grad_(_stage_of(name) in (stage, "both"))
            return train(
                self,
                sentences,
                options,
                validation=validation,
                folder=None if folder is None else Path(folder) / stage,
                progress=progress and (lambda text, *count: progress(f"{stage}, {text}", *count)),
            )

        try:
            return run("backward"), run("forward")
        finally:
            self._backward_only = False
            for _, weight in trainable:
                weight.requires_grad_()

    def _contexts(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Return each position's context, and its ponder cost in each direction."""
        words = self.dropout(self.embedding(ids))
        result = self.encoder.ponder(pack(words, lengths.clamp(min=1)))
        parts = result.output, result.depth, result.remainder
        states, depth, remainder = (unpack(part, ids.shape[1]) for part in parts)
        ahead, behind = states.chunk(2, dim=-1)
        times = torch.arange(ids.shape[1], device=ids.device)[:, None]
        context = torch.where(
            times < lengths[:, None, None] - 1, behind.roll(-1, 1), self.edge_reverse
        )
        if not self._backward_only:
            context = context * torch.where(times > 0, ahead.roll(1, 1), self.edge)
        return self.dropout(self.norm(context)), depth + remainder


def _stage_of(name: str) -> str:
    if name.startswith("embedding") or name.endswith("_reverse"):
        return "backward"
    return "both" if name.startswith(("norm", "output")) else "forward"
