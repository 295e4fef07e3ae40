"""Which models are trained, and with what settings."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from rnnscope.corpora import load_text
from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope_core.results import Progress

from .design import NAME, PRINTED
from .training import train_and_measure

if TYPE_CHECKING:
    from .text import Text

# Raise this when a change of code makes stored results stale although no setting has changed.
_REVISION = 1
_SCALES: dict[str, dict[str, Any]] = {
    "quick": {
        "seeds": 3,
        "narrowest": 32,
        "vocabulary_size": 2000,
        "model": {"embedding_size": 32, "dropout": 0.0},
        "training": {"epochs": 4, "batch_size": 16, "learning_rate": 0.01, "decay": False},
        "seconds": 55,
    },
    "paper": {
        "seeds": 5,
        "narrowest": 256,
        "vocabulary_size": 10_000,
        "model": {"embedding_size": 256, "dropout": 0.2},
        "training": {"epochs": 20, "batch_size": 32, "learning_rate": 0.002, "decay": False},
        "seconds": 1500,
    },
}


def plan(
    scale: str = "quick", *, seed: int = 0, data: str = "wikitext2", perplexity: float | None = None
) -> Plan:
    """List Figure 3's five models for each seed; at the quick scale they are an eighth as wide.

    All are stopped at ``perplexity``, by default that of a Kneser–Ney trigram model.
    """
    if perplexity is not None and not 1 < perplexity < math.inf:
        raise UserError(f"--perplexity must be a finite number above 1; got {perplexity}")
    chosen = _SCALES[scale]
    text = Data(partial(_load, data, chosen["vocabulary_size"], seed))
    jobs = []
    for run in range(chosen["seeds"]):
        for depth, factor in PRINTED:
            width = factor * chosen["narrowest"]
            settings = {
                "revision": _REVISION,
                "model": {"depth": depth, "width": width, **chosen["model"]},
                "training": chosen["training"],
                "vocabulary_size": chosen["vocabulary_size"],
                "perplexity": perplexity,
                "seed": seed,
                "run": run,
            }
            tags = (f"depth-{depth}", f"width-{width}", f"run-{run}")
            jobs.append(
                Job("-".join(tags), settings, text, train_and_measure, chosen["seconds"], tags)
            )
    options = {"scale": scale, "seed": seed, "data": data, "perplexity": perplexity}
    return Plan(NAME, options, tuple(jobs))


def _load(data: str, vocabulary_size: int, seed: int, progress: Progress) -> "Text":
    from .text import prepare

    return prepare(load_text(data, progress=progress), vocabulary_size, seed)
