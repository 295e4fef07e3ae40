"""The word vectors, as an embedding module returns them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rnnscope_core.borrowing import device_of
from rnnscope_core.calling import users_code
from rnnscope_core.copies import frozen_copy

from ...errors import LiegroupError
from ...precision import probing

_IDS_A_CALL = 4096


@probing()
def word_vectors(embeddings: Any) -> Any:
    """Return what a copy of a module gives for each id. Anything else is returned as it is."""
    if not isinstance(embeddings, nn.Module):
        return embeddings
    module, name = frozen_copy(embeddings), type(embeddings).__name__
    table: Any = next((part for part in module.modules() if hasattr(part, "num_embeddings")), None)
    if table is None:
        raise LiegroupError(
            f"embeddings must be a matrix, or a module that holds an nn.Embedding; got a {name}"
        )
    with users_code("the embedding"):
        return look_up(lambda ids: module(ids.to(device_of(module))), table.num_embeddings)


def look_up(embed: Callable[[Tensor], Tensor], count: int) -> Tensor:
    """Return the vector of each id below ``count``, refusing vectors that vary within a text."""

    def rows(ids: Tensor) -> Tensor:
        vectors = embed(ids)
        return vectors.reshape(ids.numel(), vectors.shape[-1])

    table = torch.cat([rows(ids[:, None]) for ids in torch.arange(count).split(_IDS_A_CALL)])
    # Symmetric, so that it does not matter which axis is the batch.
    texts = (count - 1 - torch.arange(3) - torch.arange(3)[:, None]) % count
    wanted = table[texts.flatten()]
    if (rows(texts) - wanted).abs().max() > 1e-4 * wanted.abs().max():
        raise LiegroupError(
            "each word must have one vector; here it changes with the word's place or neighbours"
        )
    return table
