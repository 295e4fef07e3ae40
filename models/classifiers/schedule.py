"""Starting an Adaptive-BiLSTM classifier from §5.1's two language models."""

import os
from collections.abc import Sequence
from typing import Any

import torch

from ..adaptive import AdaptiveLM
from ..training import Progress, TrainingOptions, seeded

_SHARED = ("embedding_size", "hidden_size", "mode", "ponder_weight")


def pretrain(
    network: Any,
    sentences: Sequence[Sequence[int]],
    options: TrainingOptions,
    shortlist: int | None,
    folder: str | os.PathLike[str] | None,
    progress: Progress | None,
) -> None:
    """Train the network's own embedding and encoder as an AdaptiveLM."""
    config = network.config
    with seeded(options.seed), torch.device("cpu"):
        model = AdaptiveLM(
            config["vocabulary_size"],
            max_depth=config["depth"],
            shortlist=shortlist,
            **{name: config[name] for name in _SHARED},
        )
    model.embedding = network.embedding
    model.train_in_stages(sentences, options, folder=folder, progress=progress)
    network.encoder.lstm.load_state_dict(model.encoder.state_dict())
