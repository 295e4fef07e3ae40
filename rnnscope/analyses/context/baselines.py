"""Models that are known to carry nothing across a wide gap: a trigram, and an untrained twin."""

import copy
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rnnscope import models
from rnnscope.loading import LoadedModel

_MOST_TEXTS = 20_000
_MOST_TOKENS = 64  # of each text


def trigram(
    model: LoadedModel, texts: Iterable[str], sample: Sequence[Sequence[Any]]
) -> tuple[Any, int]:
    """Fit a trigram model on the model's tokens. Return its scorer, and how many texts it read.

    A text that opens as a sentence of the sample does is left out, and so are the sample's own.
    """
    held_out = {tuple(np.hstack(sentence).tolist()) for sentence in sample}
    lengths = {len(ids) for ids in held_out}
    encoded = (model.encode(model.tokenize(text)) for text in texts)
    others = (ids for ids in encoded if not any(tuple(ids[:end]) in held_out for end in lengths))
    fitted = [ids[:_MOST_TOKENS] for ids in islice(filter(None, others), _MOST_TEXTS)]
    if not fitted:
        return None, 0
    boundary = max(model.ids.values()) + 1
    return _NGramScorer(models.NGramLM(fitted, boundary + 1, boundary=boundary)), len(fitted)


class _NGramScorer:
    """Scores again for each prefix only the first tokens of a suffix, which alone can see it."""

    def __init__(self, ngram: models.NGramLM) -> None:
        self.ngram = ngram

    def __call__(self, ids: Any) -> NDArray[np.float64]:
        return self.ngram(ids)

    def continuations(self, prefixes: Any, suffixes: Any, progress: Any) -> NDArray[np.float64]:
        def logs(prefix: list[int], count: int) -> NDArray[np.float64]:
            chance, places = self.ngram.probability, range(min(count, suffixes.shape[1]))
            rows = suffixes.tolist()
            return np.log([[chance(r[at], after=prefix + r[:at]) for at in places] for r in rows])

        heads, reach = prefixes.tolist(), self.ngram.order - 1
        found = np.tile(logs(heads[0], suffixes.shape[1]), (len(heads), 1, 1))
        found[:, :, :reach] = [logs(head, reach) for head in heads]
        return found


def untrained(scorer: Any, seed: int) -> Any:
    """Return a copy of the scorer with fresh weights, or None if its model has no weights."""
    twin = copy.copy(scorer)
    twin.opened = scorer.opened.untrained(seed)
    return twin if twin.opened else None
