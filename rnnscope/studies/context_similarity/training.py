"""One job of the study: measure a model, train it to the common perplexity, measure it again."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .design import BLOCKS

if TYPE_CHECKING:
    from .cosines import Array
    from .text import Text


def train_and_measure(text: "Text", settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the perplexities, the profiles by block of test sentences, and the example's map."""
    from rnnscope import models

    from .cosines import profiles, unit_vectors

    seed = settings["seed"] + settings["run"]
    with models.seeded(seed):
        model = models.BidirectionalLM(
            len(text.vocabulary), boundary=text.boundary, **settings["model"]
        )
    untrained = profiles(model.eval(), text.measured)
    target = settings["perplexity"] or text.trigram
    options = models.TrainingOptions(**settings["training"], seed=seed)
    checks = models.train_to_perplexity(
        model, text.train, target, options, validation=text.validation
    )
    (example,) = unit_vectors(model, [text.example])
    return {
        "target": round(target, 3),
        "checks": [[updates, round(perplexity, 3)] for updates, perplexity in checks.items()],
        "test_perplexity": round(model.perplexity(text.test), 3),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "sentences": len(text.measured),
        "trained": _by_block(profiles(model, text.measured)),
        "untrained": _by_block(untrained),
        "words": text.vocabulary.decode(text.example),
        "map": (example @ example.T).round(2).tolist(),
    }


def _by_block(tables: Mapping[str, "Array"]) -> dict[str, list[list[float]]]:
    """Average over runs of sentences, since those of one paragraph are not independent."""
    return {
        pairs: [block.mean(axis=0).round(4).tolist() for block in np.array_split(table, BLOCKS)]
        for pairs, table in tables.items()
    }
