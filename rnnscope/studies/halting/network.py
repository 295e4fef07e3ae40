"""An adaptive LSTM that reads a whole vector as one token."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rnnscope import models


class Reader(nn.Module):
    """The network with its task. An example is the number of a row of ``vectors``."""

    def __init__(
        self, vectors: np.ndarray, labels: np.ndarray, settings: Mapping[str, Any]
    ) -> None:
        super().__init__()
        self.vectors, self.labels = torch.tensor(vectors).float(), torch.tensor(labels).float()
        self.ponder_weight = settings["training"]["ponder_weight"]
        self.lstm = models.AdaptiveLSTM(
            vectors.shape[1],
            settings["width"],
            max_depth=settings["max_depth"],
            mode="layers" if settings["model"] == "layers" else "steps",
        )
        self.output = nn.Linear(settings["width"], 1)

    def loss(self, examples: Sequence[int]) -> tuple[Tensor, int]:
        """Return the cross-entropy plus the ponder cost, and the number of examples."""
        rows = torch.tensor(examples)
        result = self.lstm.ponder(self.vectors[None, rows])
        logits = self.output(result.output).flatten()
        loss = functional.binary_cross_entropy_with_logits(logits, self.labels[rows])
        return loss + self.ponder_weight * result.cost, len(rows)

    @torch.no_grad()
    def measure(self) -> dict[str, np.ndarray]:
        """Return whether each vector's answer is right, and the depth that it took."""
        result = self.lstm.ponder(self.vectors[None])
        right = (self.output(result.output).flatten() > 0) == self.labels
        return {"accuracy": right.numpy(), "depth": result.depth.flatten().numpy()}
