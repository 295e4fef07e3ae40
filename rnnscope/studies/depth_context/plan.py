"""LSTMs of matched sizes, trained on whole documents; other models; and the ablation of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import seprank
from rnnscope import models
from rnnscope.corpora import PlainText, load_text
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope.text import word_splitter
from seprank.measuring.gains import mean_gain

NAME = "depth-context"

SIZES = {"1 × 256": (1, 256), "2 × 156": (2, 156), "3 × 122": (3, 122), "1 × 122": (1, 122)}
"""Depth and width. The first three have as many weights, and the last has the third's width."""
EFFECTS = {
    "depth, at equal weights": ("3 × 122", "1 × 256"),
    "depth, at equal width": ("3 × 122", "1 × 122"),
    "width": ("1 × 256", "1 × 122"),
}
"""Each is the first size's gain less the second's. The first effect is the study's question."""
DECIDING_GAPS = (16, 64)
PRETRAINED = (
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "EleutherAI/pythia-70m",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)

_REVISION = 1
_SEEDS, _VOCABULARY, _MEASURED, _BLOCKS = 3, 5000, 2000, 16
_BOUNDARY = "<eos>"
_MODEL = {"embedding_size": 64, "dropout": 0.1}
# The rate lies between two that were tried on validation text, with another seed.
_TRAINING = {"epochs": 4, "batch_size": 4, "learning_rate": 0.01}
_ABLATION = {"gaps": [2**power for power in range(9)], "layer_groups": 3}
_SAMPLES = {"lstm": 1024, "control": 256, "pretrained": 48}
_MEMORY = 2**31


def plan(scale: str = "quick", *, seed: int = 0, data: str = "imdb") -> Plan:
    """List the LSTMs for each seed, two models that should show no gain, and pretrained ones."""
    text = Data(lambda progress: prepare(load_text(data, progress=progress), seed))

    def job(kind: str, name: str, seconds: float, **own: Any) -> Job:
        ablation = _ABLATION | {"samples": _SAMPLES[kind], "by_layer": kind != "control"}
        settings = {"revision": _REVISION, "kind": kind, "name": name, "ablation": ablation}
        tag = name.rpartition("/")[2].replace(" × ", "x")
        title = f"{tag}-run-{own['run']}" if kind == "lstm" else tag
        return Job(title, settings | own | {"seed": seed}, text, measure, seconds, (kind, tag))

    shapes = {name: {"depth": depth, "width": width} for name, (depth, width) in SIZES.items()}
    jobs = [
        job("lstm", name, 450, model=shape | _MODEL, training=_TRAINING, run=run)
        for run in range(_SEEDS)
        for name, shape in shapes.items()
    ]
    jobs.append(job("control", "untrained", 20, model=shapes["3 × 122"] | _MODEL, run=0))
    jobs.append(job("control", "trigram", 60))
    jobs += [job("pretrained", name, 400) for name in PRETRAINED]
    return Plan(NAME, {"scale": scale, "seed": seed, "data": data}, tuple(jobs))


@dataclass(frozen=True)
class Text:
    """A corpus as documents of ids to train on, and as texts to measure on."""

    vocabulary: "models.Vocabulary"
    tokenizer: "models.Tokenizer"
    train: list[list[int]]
    validation: list[list[int]]
    test: tuple[str, ...]
    checksum: str

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(self.tokenizer(text))


def prepare(corpus: PlainText, seed: int) -> Text:
    """Divide a corpus by its documents, and number the commonest words of the training part."""
    split = corpus.split(seed=seed, validation=0.02, test=0.1)
    tokenizer = models.Tokenizer("whitespace" if corpus.tokenised else "tweet")
    parts = [list(map(tokenizer, part.texts)) for part in (split.train, split.validation)]
    vocabulary = models.Vocabulary.build(parts[0], max_size=_VOCABULARY, specials=(_BOUNDARY,))
    train, validation = (list(map(vocabulary.encode, part)) for part in parts)
    test = split.test.sample(_MEASURED, seed=seed).texts
    return Text(vocabulary, tokenizer, train, validation, test, corpus.checksum)


def measure(text: Text, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Ablate one model's context, counted in words so that all the models compare.

    ``blocks`` has each gap's mean gain on parts of the documents. They are the same for each LSTM.
    """
    model: seprank.CausalScorer | models.NGramLM | models.RecurrentLM
    encode, about = text.encode, {}
    if settings["kind"] == "pretrained":
        model = seprank.CausalScorer(settings["name"], memory=_MEMORY)
        encode = model.encode
    else:
        model = _trigram(text) if settings["name"] == "trigram" else lstm(text, settings)
        about = {"perplexity": model.perplexity(text.validation)}
    documents = list(map(word_splitter(encode), (one.split() for one in text.test)))
    found = seprank.ablate_context(model, documents, **settings["ablation"], seed=settings["seed"])
    blocks = []
    for at in found.values():
        block = np.unique(at.scored.pair, return_inverse=True)[1] % _BLOCKS
        parts = (
            (at.token_gains[block == one], at.scored.pair[block == one]) for one in np.unique(block)
        )
        blocks.append([round(mean_gain(*part).gain, 6) for part in parts])
    kept = {key: value for key, value in found.to_dict().items() if key != "loss_by_position"}
    return about | kept | {"blocks": blocks}


def _trigram(text: Text) -> "models.NGramLM":
    return models.NGramLM(text.train, len(text.vocabulary), boundary=text.vocabulary[_BOUNDARY])


def lstm(text: Text, settings: Mapping[str, Any]) -> "models.RecurrentLM":
    """Build an LSTM, and train it if asked. Its state and gradient run through whole documents."""
    seed = settings["seed"] + settings["run"]
    with models.seeded(seed):
        model = models.RecurrentLM(
            len(text.vocabulary), boundary=text.vocabulary[_BOUNDARY], **settings["model"]
        )
    if "training" in settings:
        model._start_from_unigrams(text.train)
        models.train(model, text.train, models.TrainingOptions(**settings["training"], seed=seed))
    return model
