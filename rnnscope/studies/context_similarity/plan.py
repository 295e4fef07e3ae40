"""The sentences, the models that are trained on them, and the cosines that a job measures."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from rnnscope import models
from rnnscope.corpora import PlainText, load_text
from rnnscope.errors import UserError
from rnnscope.lazy import torch
from rnnscope.runner.jobs import Data, Job, Plan

from ..intervals import group_by

NAME = "context-similarity"

# Every measured sentence has a pair at every distance, so all of a curve is about the same ones.
SHORTEST, LONGEST = 16, 40
DISTANCES = range(1, SHORTEST)
BANDS = {"near": range(1, 4), "far": range(10, LONGEST), "all": range(1, LONGEST)}
BLOCKS = 10
# A model is matched if its validation perplexity is within this share of the target.
TOLERANCE = 0.01

# Figure 3's models, as (depth, width over the narrowest), each with Table 3's average similarity.
PRINTED = {(1, 1): 0.25, (2, 1): 0.39, (3, 1): 0.48, (1, 2): 0.36, (1, 4): 0.38}
# Each effect is the first model's similarity less the second's.
EFFECTS = {
    "width": ((1, 4), (1, 1)),
    "depth": ((3, 1), (1, 1)),
    "depth over width": ((3, 1), (1, 4)),
}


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
    size = chosen["vocabulary_size"]
    text = Data(lambda progress: prepare(load_text(data, progress=progress), size, seed))
    jobs = []
    for run, (depth, factor) in product(range(chosen["seeds"]), PRINTED):
        width = factor * chosen["narrowest"]
        settings = {
            "revision": _REVISION,
            "model": {"depth": depth, "width": width, **chosen["model"]},
            "training": chosen["training"],
            "vocabulary_size": size,
            "perplexity": perplexity,
            "seed": seed,
            "run": run,
        }
        tags = (f"depth-{depth}", f"width-{width}", f"run-{run}")
        jobs.append(Job("-".join(tags), settings, text, train_and_measure, chosen["seconds"], tags))
    options = {"scale": scale, "seed": seed, "data": data, "perplexity": perplexity}
    return Plan(NAME, options, tuple(jobs))


_BOUNDARY = "<eos>"
_SENTENCE_ENDS = {".", "!", "?"}
_MAX_LENGTH = 128
_LONGEST_DRAWN = 24


@dataclass(frozen=True)
class Text:
    """A corpus as sentences of ids.

    ``measured`` are the test sentences of a length to measure, and ``example`` is the one to draw.
    ``trigram`` is the validation perplexity of a Kneser–Ney trigram model.
    """

    vocabulary: "models.Vocabulary"
    boundary: int
    train: list[list[int]]
    validation: list[list[int]]
    test: list[list[int]]
    measured: list[list[int]]
    example: list[int]
    trigram: float
    checksum: str
    notes: tuple[str, ...]


def prepare(corpus: PlainText, vocabulary_size: int, seed: int) -> Text:
    """Divide a corpus by its texts, and cut those into lower-case sentences."""
    split = corpus.split(seed=seed, validation=0.05, test=0.1)
    tokenizer = models.Tokenizer("whitespace" if corpus.tokenised else "tweet")
    parts = [
        list(_sentences(map(tokenizer, part.texts)))
        for part in (split.train, split.validation, split.test)
    ]
    vocabulary = models.Vocabulary.build(
        parts[0], min_count=2, max_size=vocabulary_size, specials=(_BOUNDARY,)
    )
    train, validation, test = ([vocabulary.encode(words) for words in part] for part in parts)
    lengths = Counter(map(len, test))
    measured = [ids for ids in test if SHORTEST <= len(ids) <= LONGEST and lengths[len(ids)] > 1]
    if len(measured) < BLOCKS:
        raise UserError(
            f"{corpus.description} is too small or its sentences too short: its test tenth needs "
            f"{BLOCKS} sentences of {SHORTEST} to {LONGEST} tokens, each as long as some other, "
            f"and has {len(measured)}"
        )
    unknown, boundary = vocabulary["<unk>"], vocabulary[_BOUNDARY]
    example = min(measured, key=lambda ids: (len(ids) > _LONGEST_DRAWN, ids.count(unknown)))
    trigram = models.NGramLM(train, len(vocabulary), boundary=boundary).perplexity(validation)
    ids = train, validation, test, measured, example
    return Text(vocabulary, boundary, *ids, trigram, corpus.checksum, corpus.notes)


def _sentences(texts: Iterable[list[str]]) -> Iterator[list[str]]:
    for tokens in texts:
        start = 0
        for end, token in enumerate(tokens, start=1):
            if token in _SENTENCE_ENDS or end == len(tokens) or end - start == _MAX_LENGTH:
                yield tokens[start:end]
                start = end


def train_and_measure(text: Text, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the perplexities, the profiles by block of test sentences, and the example's map."""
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


def _by_block(tables: Mapping[str, np.ndarray]) -> dict[str, list[list[float]]]:
    """Average over runs of sentences, since those of one paragraph are not independent."""
    return {
        pairs: [block.mean(axis=0).round(4).tolist() for block in np.array_split(table, BLOCKS)]
        for pairs, table in tables.items()
    }


def unit_vectors(model: "models.BidirectionalLM", sentences: Sequence[Sequence[int]]) -> np.ndarray:
    """Return the top layer's vectors for sentences of one length, scaled to length 1."""
    with torch.no_grad():
        states = model.states(*models.pad(sentences, model.words.bias.device))[-1]
    return torch.nn.functional.normalize(states.cpu().double(), dim=-1).numpy()


def profiles(
    model: "models.BidirectionalLM", sentences: Sequence[Sequence[int]]
) -> dict[str, np.ndarray]:
    """Return each sentence's mean cosine at each of ``DISTANCES``, then in each of ``BANDS``.

    ``"same"`` pairs its words with each other. ``"other"`` pairs the same two places, but takes
    the second word from each other sentence of that length, so that position alone counts alike.
    """
    spans = [*([distance] for distance in DISTANCES), *BANDS.values()]
    found = {pairs: np.empty((len(sentences), len(spans))) for pairs in ("same", "other")}
    for length, rows in group_by(range(len(sentences)), lambda row: len(sentences[row])).items():
        vectors = unit_vectors(model, [sentences[row] for row in rows])
        others = (vectors.sum(axis=0) - vectors) / (len(rows) - 1)
        distances = np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
        for pairs, partners in (("same", vectors), ("other", others)):
            cosines = vectors @ partners.transpose(0, 2, 1)
            means = [cosines[:, np.isin(distances, span)].mean(axis=1) for span in spans]
            found[pairs][rows] = np.transpose(means)
    return found
