"""The three coreference metrics, as the CoNLL-2012 reference scorer defines them.

See Pradhan et al. 2014, "Scoring coreference partitions of predicted mentions".
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from ...errors import ModelError

Entities = Sequence[Collection[Hashable]]
"""Each entity is its mentions."""

_NAMES = ("MUC", "B-cubed", "CEAF-e", "mention")


def entity_counts(gold: Entities, predicted: Entities) -> list[float]:
    """Return, for each metric in turn, recall's numerator and denominator, then precision's."""
    from scipy.optimize import linear_sum_assignment

    true, guessed = _owners(gold), _owners(predicted)
    shared = np.zeros((len(gold), len(predicted)))
    for pair, count in Counter((true[m], guessed[m]) for m in true.keys() & guessed).items():
        shared[pair] = count
    sizes = np.array([len(entity) for entity in gold], float)[:, None]
    others = np.array([len(entity) for entity in predicted], float)
    links = shared.sum() - np.count_nonzero(shared)
    alike = 2 * shared / (sizes + others)
    aligned = alike[linear_sum_assignment(alike, maximize=True)].sum()
    counts = [
        (links, len(true) - len(gold), links, len(guessed) - len(predicted)),
        ((shared**2 / sizes).sum(), len(true), (shared**2 / others).sum(), len(guessed)),
        (aligned, len(gold), aligned, len(predicted)),
        (shared.sum(), len(true), shared.sum(), len(guessed)),
    ]
    return [float(count) for four in counts for count in four]


def entity_metrics(counts: Sequence[float]) -> dict[str, float]:
    """Return each metric's F1 from summed counts. CoNLL F1 is the mean of the first three."""
    scores = {}
    for name, (found, true, right, guessed) in zip(
        _NAMES, np.reshape(counts, (-1, 4)), strict=True
    ):
        scores[f"{name} F1"] = float(2 / (true / found + guessed / right)) if found else 0.0
    return {"CoNLL F1": sum(list(scores.values())[:3]) / 3, **scores}


def _owners(entities: Entities) -> dict[Hashable, int]:
    owners: dict[Hashable, int] = {}
    for number, entity in enumerate(entities):
        if not entity:
            raise ModelError(f"every entity needs a mention; entity {number} has none")
        for mention in entity:
            if mention in owners:
                raise ModelError(f"a mention belongs to one entity, once; {mention} is repeated")
            owners[mention] = number
    return owners
