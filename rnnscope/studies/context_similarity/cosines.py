"""The cosine between two words' vectors, by their distance."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from rnnscope import models

from .design import BANDS, DISTANCES

Array = NDArray[np.float64]


def unit_vectors(model: models.BidirectionalLM, sentences: Sequence[Sequence[int]]) -> Array:
    """Return the top layer's vectors for sentences of one length, scaled to length 1."""
    with torch.no_grad():
        states = model.states(*models.pad(sentences, model.words.bias.device))[-1]
    return torch.nn.functional.normalize(states.cpu().double(), dim=-1).numpy()


def profiles(model: models.BidirectionalLM, sentences: Sequence[Sequence[int]]) -> dict[str, Array]:
    """Return each sentence's mean cosine at each of ``DISTANCES``, then in each of ``BANDS``.

    ``"same"`` pairs its words with each other. ``"other"`` pairs the same two places, but takes
    the second word from each other sentence of that length, so that position alone counts alike.
    """
    spans = [*([distance] for distance in DISTANCES), *BANDS.values()]
    found = {pairs: np.empty((len(sentences), len(spans))) for pairs in ("same", "other")}
    by_length = defaultdict(list)
    for row, sentence in enumerate(sentences):
        by_length[len(sentence)].append(row)
    for length, rows in by_length.items():
        vectors = unit_vectors(model, [sentences[row] for row in rows])
        others = (vectors.sum(axis=0) - vectors) / (len(rows) - 1)
        distances = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
        for pairs, partners in (("same", vectors), ("other", others)):
            cosines = vectors @ partners.transpose(0, 2, 1)
            means = [cosines[:, np.isin(distances, span)].mean(axis=1) for span in spans]
            found[pairs][rows] = np.transpose(means)
    return found
