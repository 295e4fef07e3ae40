"""Fitting the invariants of words' rotations to their co-occurrence."""

import dataclasses
import hashlib
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from .._checks import fraction
from ..checkpoints import Checkpoint
from ..errors import ModelError
from ..training import Progress, TrainingOptions, choose_device, seeded, train
from .counts import Cooccurrences, count_cooccurrences
from .model import LieGr, check_group

if TYPE_CHECKING:
    from scipy.sparse import csr_array

STEPS = 20


def train_liegr(
    texts: Iterable[str] | Cooccurrences,
    sizes: int | Sequence[int] = 10,
    *,
    tower: bool = False,
    unrelated: float = 0.8,
    epochs: int = 6,
    learning_rate: float = 0.03,
    device: str = "auto",
    seed: int = 0,
    folder: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **counting: Any,
) -> Checkpoint:
    """Learn a :class:`LieGr` from any text, and return it as a checkpoint's ``model``.

    Over all pairs of words, those that never meet included, it fits

        PPMI(i, j) ≈ g_i g_j (Σ tr(A_iᵀ B_j) / Σ N − unrelated)

    by least squares. The sums run over the factors, A and B are the model's ``rotations`` and
    ``actions``, and each word's gain g is dropped after training.

    Parameters
    ----------
    texts
        Strings, read once, or counts to share between several models.
    sizes, tower
        As in :class:`LieGr`.
    unrelated
        The invariant of two words that never meet. At 0 the words spread over the whole group;
        towards 1 they crowd near one point, where the group is flat.
    epochs
        Each is 20 steps of Adam on the whole table.
    folder
        The run is saved here after every epoch, and the same call takes it up again. The
        checkpoint itself is not written: call its ``save``.
    **counting
        ``window``, ``min_count``, ``vocabulary_size`` and ``tokenizer``, as in
        :func:`count_cooccurrences`.

    Returns
    -------
    Checkpoint
        Its ``details["explained"]`` is the share of the table's sum of squares that is fitted.

    Notes
    -----
    §5.3 of Cantrell (2018) proposes the scheme but gives no loss. It asks for invariants of the
    words' relative action, and the trace is the simplest.

    PPMI is positive pointwise mutual information. It is made symmetric, and takes the neighbours'
    frequencies to the power 0.75. It suits because it is zero for most pairs, and because its SVD
    is a like-for-like baseline. By default it covers at most 20,000 words, each seen 5 times,
    within a window of 5. The positive gains are needed because all rotations have one norm, and
    the rows of PPMI do not.

    The loss compares a word's A with its neighbour's B. With B on both sides, a tower would only
    be other coordinates on the same product, and could fit nothing new.

    Without a tower, one rotation applied to every word would keep the loss but change the Lie
    vectors. Training starts all words near the identity.

    ``unrelated``, the learning rate and the number of steps were chosen by how many of a word's
    ten nearest neighbours agree with GloVe's. That used the 6,000 commonest words of part of the
    text of ``benchmarks/liegr_quality.py``, and none of its tests. With one seed, the share was 5%
    at ``unrelated=0``, 13% at 0.5 and 15% at 0.8. A learning rate of 0.2 made the fit collapse.
    """
    sizes, unrelated = check_group(sizes, tower), fraction("unrelated", unrelated)
    choose_device(device)
    options = TrainingOptions(
        epochs=epochs,
        batch_size=1,
        learning_rate=learning_rate,
        clip=None,
        patience=None,
        device=device,
        mixed_precision=False,
        seed=seed,
    )
    if not isinstance(texts, Cooccurrences):
        texts = count_cooccurrences(texts, progress=progress, **counting)
    elif counting:
        raise ModelError(f"the pairs are already counted, so {', '.join(counting)} cannot be set")
    table = texts.ppmi()
    if not table.nnz:
        raise ModelError("no two words meet more often than by chance, so there is nothing to fit")
    with seeded(seed):
        model = LieGr(texts.vocabulary, sizes, tower=tower)
    objective = _Objective(model, table, unrelated)
    checksum = hashlib.sha256(table.data.tobytes() + table.indices.tobytes()).hexdigest()
    history = train(
        objective,
        range(STEPS),
        options,
        length=lambda step: 1,
        folder=folder,
        settings={"co-occurrences": checksum, "unrelated": unrelated},
        progress=progress,
    )
    with torch.no_grad():
        explained = 1 - objective.loss(())[0].item() / objective.total
    details = {
        "architecture": "liegr",
        "training": dataclasses.asdict(options) | {"unrelated": unrelated, "window": texts.window},
        "history": [dataclasses.asdict(epoch) for epoch in history.epochs],
        "tokens": texts.tokens,
        "pairs": texts.counts.nnz,
        "explained": explained,
    }
    return Checkpoint(model, texts.vocabulary, texts.tokenizer, details=details)


class _Objective(nn.Module):
    """‖M − F Gᵀ‖² for a symmetric sparse M, without forming any dense table of pairs."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    def __init__(self, model: LieGr, table: "csr_array", unrelated: float) -> None:
        super().__init__()
        self.model, self.config, self.unrelated = model, model.config, unrelated
        squares = table.power(2).sum(axis=1, dtype=np.float64)
        self.total = float(squares.mean())
        self.log_gains = nn.Parameter(torch.full((len(squares), 1), -0.5))
        parts = {"columns": table.indices, "starts": table.indptr[:-1], "values": table.data}
        for name, part in parts.items():
            self.register_buffer(name, torch.from_numpy(part), persistent=False)

    def loss(self, steps: Sequence[int]) -> tuple[Tensor, int]:
        """Return a word's mean sum of squared errors. Every step sees the whole table."""
        rotations = self.model(slice(None))
        words = neighbours = self._features(rotations)
        if self.model.tower:
            neighbours = self._features(self.model.through_tower(rotations))
        # The last feature is subtracted.
        signs = words.new_ones(words.shape[1])
        signs[-1] = -1
        # ⟨F, M G⟩ is linear in each side, so holding the other fixed gives its gradient.
        agreement = (words * self._times_table(neighbours)).sum(0) @ signs
        gram = other_gram = words.T @ words
        if self.model.tower:
            agreement = (agreement + (neighbours * self._times_table(words)).sum(0) @ signs) / 2
            other_gram = neighbours.T @ neighbours
        agreement = 2 * agreement - agreement.detach()
        energy = signs @ (gram * other_gram) @ signs
        return self.total + (energy - 2 * agreement) / len(words), 1

    def _features(self, rotations: Sequence[Tensor]) -> Tensor:
        size = sum(self.model.sizes)
        constant = torch.full_like(self.log_gains, (self.unrelated * size) ** 0.5)
        entries = torch.cat([*(factor.flatten(1) for factor in rotations), constant], dim=1)
        return entries * (self.log_gains.exp() / size**0.5)

    def _times_table(self, features: Tensor) -> Tensor:
        weights = self.values.to(features.dtype)
        return nn.functional.embedding_bag(
            self.columns, features.detach(), self.starts, mode="sum", per_sample_weights=weights
        )
