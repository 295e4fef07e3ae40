"""The six tasks and a made-up one, the trainings on them, and one training's work."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from rnnscope import models
from rnnscope.corpora import Annotated, Split, documents, load_annotated, load_labelled
from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope_core.results import Progress

Examples = Split[Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options of a model's ``build`` and ``fit``, and the part of the data to use.

    ``seconds`` is a rough time on one core: of a run at depth 2 and width 64 for a grid, and of
    the run itself for an aim.
    """

    model: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)
    cut: Callable[[Examples], Examples] | None = None
    seconds: float = 30.0


@dataclass(frozen=True)
class TaskData:
    """A task's examples in three parts, with what was noted in reading them."""

    examples: Examples
    notes: tuple[str, ...] = ()

    @property
    def checksum(self) -> str:
        """The SHA-256 of the three parts."""
        parts = json.dumps([self.examples.train, self.examples.validation, self.examples.test])
        return hashlib.sha256(parts.encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A task's data and recipes. ``aim`` is a score to reach, beyond beating the baseline.

    ``model`` names the task model to use, if that is not ``task``. The training of ``converged``
    lists the ``learning_rates`` to choose from.
    """

    task: str
    title: str
    load: Callable[[Progress], TaskData]
    quick: Recipe
    full: Recipe
    converged: Recipe
    aim: float | None = None
    model: str | None = None


def _annotated(
    name: str, task: str, split: Callable[[Annotated], Split[Annotated]], progress: Progress
) -> TaskData:
    corpus = load_annotated(name, task, progress=progress)
    parts = split(corpus)
    examples = (part.examples for part in (parts.train, parts.validation, parts.test))
    return TaskData(Split(*examples), corpus.notes)


def first(train: int, validation: int, test: int | None = None) -> Callable[[Examples], Examples]:
    """Return a cut that keeps so many examples of each part, which a split has shuffled."""
    return lambda parts: Split(
        parts.train[:train], parts.validation[:validation], parts.test[:test]
    )


def _full(*, depth: int, width: int, seconds: float, **training: float) -> Recipe:
    return Recipe(model={"depth": depth, "width": width}, training=training, seconds=seconds)


def _tuned(*, batch_size: int, rates: list[float], **rest: Any) -> Recipe:
    return Recipe(training={"batch_size": batch_size, "learning_rates": rates}, **rest)


_LONGEST = 25
_QUICK_TAGGER = Recipe(
    model={"embedding_size": 48, "character_size": 48, "dropout": 0.05, "word_dropout": 0.05},
    training={"epochs": 12, "batch_size": 24, "learning_rate": 8e-3},
    seconds=35,
)


def _as_published(corpus: Annotated) -> Split[Annotated]:
    """Keep the published test part in its order, so that a block of it holds whole documents."""
    rows = [row for row, part in enumerate(corpus.parts) if part == "test"]
    parts = corpus.split(seed=0)
    return replace(parts, test=corpus.select(rows)) if rows else parts


def _by_article(corpus: Annotated) -> Split[Annotated]:
    """Keep each test article's trees side by side, since the intervals leave out blocks of them."""
    parts = corpus.split(seed=0)
    rows = sorted(range(len(parts.test)), key=parts.test.texts.__getitem__)
    return replace(parts, test=parts.test.select(rows))


def _short_sentences(parts: Examples) -> Examples:
    train, validation = (
        [example for example in part if len(example[0]) <= _LONGEST]
        for part in (parts.train, parts.validation)
    )
    return Split(train[:480], validation[:100], parts.test)


POS = Setup(
    task="pos",
    title="POS tagging",
    load=partial(_annotated, "ud_lines", "pos", _as_published),
    aim=0.93,
    quick=replace(_QUICK_TAGGER, cut=first(1500, 400)),
    full=_full(depth=1, width=96, epochs=15, batch_size=32, learning_rate=8e-3, seconds=65),
    converged=_tuned(batch_size=32, rates=[2e-3, 4e-3, 8e-3], seconds=60),
)
NER = Setup(
    task="ner",
    title="Named entities",
    load=partial(_annotated, "conll2003", "ner", _as_published),
    aim=0.80,
    quick=replace(_QUICK_TAGGER, cut=first(1500, 600)),
    full=_full(depth=1, width=96, epochs=12, batch_size=32, learning_rate=6e-3, seconds=200),
    converged=_tuned(cut=first(3000, 700), batch_size=32, rates=[3e-3, 9e-3], seconds=40),
)
CONSTITUENCY = Setup(
    task="constituency",
    title="Constituency parsing",
    load=partial(_annotated, "ptb_sample", "constituency", _by_article),
    aim=0.70,
    quick=Recipe(
        cut=_short_sentences,
        model={"embedding_size": 48, "character_size": 32, "span_size": 64, "dropout": 0.15},
        training={"epochs": 27, "batch_size": 16, "learning_rate": 8e-3},
        seconds=35,
    ),
    full=_full(depth=2, width=96, epochs=16, batch_size=16, learning_rate=4e-3, seconds=170),
    converged=_tuned(cut=first(1000, 250), batch_size=16, rates=[2e-3, 6e-3], seconds=45),
)


_PASSAGE_WORDS = 220
_MAX_WORDS = 150


def _reviews(progress: Progress) -> TaskData:
    corpus = load_labelled("imdb", progress=progress)
    parts = corpus.split(seed=0)
    examples = map(documents, (parts.train, parts.validation, parts.test))
    return TaskData(Split(*examples), corpus.notes)


def _short_reviews(parts: Examples, train: int | None = None, test: int | None = None) -> Examples:
    """Keep whole reviews, since one that is cut short may lose its verdict."""
    learning, testing = (
        [review for review in part if len(review[0]) <= _MAX_WORDS]
        for part in ([*parts.validation, *parts.train], parts.test)
    )
    return Split(learning[300:][:train], learning[:300], testing[:test])


def _passages(example: Any) -> Iterator[Any]:
    """Cut a document into runs of whole sentences, each a document with the mentions it holds."""
    (sentences, _, name, _), entities = example
    opening = start = stop = 0
    for last, words in enumerate(sentences, start=1):
        stop += len(words)
        if stop - start >= _PASSAGE_WORDS:
            held = (
                tuple((a - start, b - start) for a, b in entity if start <= a and b <= stop)
                for entity in entities
            )
            inside = tuple(filter(None, held))
            mentions = tuple(span for entity in inside for span in entity)
            yield (sentences[opening:last], mentions, name, str(opening)), inside
            opening, start = last, stop


def _short_documents(parts: Examples) -> Examples:
    def taken(part: Sequence[Any], count: int) -> list[Any]:
        # A novel's first lines are often headings, so the passages start with the second.
        return [one for example in part for one in islice(_passages(example), 1, 1 + count)]

    return Split(taken(parts.train, 1), taken(parts.validation, 2), taken(parts.test, 5))


WORD_SENSE = Setup(
    task="word-sense",
    title="Word sense",
    load=partial(_annotated, "senseval_4words", "word-sense", lambda corpus: corpus.split(seed=0)),
    quick=Recipe(
        cut=first(1500, 400),
        model={"embedding_size": 48, "window": 12, "dropout": 0.15, "word_dropout": 0.1},
        training={"epochs": 15, "batch_size": 32, "learning_rate": 8e-3},
        seconds=30,
    ),
    full=_full(depth=1, width=96, epochs=8, batch_size=32, learning_rate=5e-3, seconds=130),
    converged=_tuned(
        cut=first(4500, 800), model={"window": 12}, batch_size=64, rates=[3e-3, 9e-3], seconds=40
    ),
)
SENTIMENT = Setup(
    task="sentiment",
    title="Sentiment",
    load=_reviews,
    aim=0.82,
    quick=Recipe(
        cut=partial(_short_reviews, train=1000, test=1500),
        model={"embedding_size": 32, "dropout": 0.05, "word_dropout": 0.05},
        training={"epochs": 9, "batch_size": 25, "learning_rate": 8e-3},
        seconds=35,
    ),
    full=_full(depth=1, width=64, epochs=6, batch_size=32, learning_rate=5e-3, seconds=150),
    converged=_tuned(cut=_short_reviews, batch_size=32, rates=[3e-3, 9e-3], seconds=35),
)
COREFERENCE = Setup(
    task="coreference",
    title="Coreference, mentions given",
    # Twenty novels to test on make each of the intervals' blocks one novel.
    load=partial(_annotated, "litbank", "coreference", lambda data: data.split(seed=0, test=0.2)),
    quick=Recipe(
        cut=_short_documents,
        model={"embedding_size": 32, "character_size": 16, "span_size": 32, "min_count": 8},
        training={"epochs": 12, "batch_size": 1, "learning_rate": 4e-3},
        seconds=35,
    ),
    full=_full(depth=1, width=96, epochs=12, batch_size=1, learning_rate=4e-3, seconds=220),
    converged=_tuned(cut=first(20, 6), batch_size=1, rates=[2e-3, 6e-3], seconds=45),
)


RANGES = (2, 6, 18)

_LENGTH, _LETTERS = 40, "abcdefgh"
_SIZES = (2000, 300, 1000)


def synthetic_rule(distance: int, random: np.random.Generator) -> np.ndarray:
    """Draw a value for each letter at each lag up to ``distance``. Every lag weighs the same."""
    values = random.normal(size=(distance + 1, len(_LETTERS)))
    return (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)


def synthetic_examples(
    values: np.ndarray, count: int, random: np.random.Generator
) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """Draw texts of random letters, each tagged by the sign of its own and earlier letters' values.

    Every place has a tag and every lag counts, so the network learns by degrees. With one label
    for a text, it can sit on a plateau that looks like convergence.
    """
    symbols = random.integers(len(_LETTERS), size=(count, _LENGTH))
    sums = np.zeros(symbols.shape)
    for lag, at_lag in enumerate(values):
        sums[:, lag:] += at_lag[symbols[:, : _LENGTH - lag]]
    letters, tags = np.array(list(_LETTERS))[symbols], np.where(sums > 0, "+", "-")
    return list(zip(map(tuple, letters.tolist()), map(tuple, tags.tolist()), strict=True))


def _synthetic_data(distance: int, progress: Progress) -> TaskData:
    random = np.random.default_rng(distance)
    values = synthetic_rule(distance, random)
    return TaskData(Split(*(synthetic_examples(values, size, random) for size in _SIZES)))


_PLAIN = {"embedding_size": 16, "character_size": 0, "dropout": 0.0, "word_dropout": 0.0}
_RECIPE = Recipe(
    model={"depth": 1, "width": 32, **_PLAIN},
    training={"epochs": 20, "batch_size": 32, "learning_rate": 2e-2},
    seconds=10,
)
_TUNING = {"batch_size": 32, "learning_rates": [5e-3, 1e-2, 2e-2]}
# Range 2 is soon learned without an error. Ties count as progress, so patience would not end it.
_CAPS = {2: {"epochs": 10}}
SYNTHETIC = tuple(
    Setup(
        task=f"range-{distance}",
        model="pos",
        title=f"Made up, range {distance}",
        load=partial(_synthetic_data, distance),
        quick=_RECIPE,
        full=_RECIPE,
        converged=Recipe(model=_PLAIN, training=_TUNING | _CAPS.get(distance, {}), seconds=35),
    )
    for distance in RANGES
)


SETUPS = (POS, NER, CONSTITUENCY, WORD_SENSE, SENTIMENT, COREFERENCE)
ALL_SETUPS = (*SETUPS, *SYNTHETIC)
TITLES = {setup.task: setup.title for setup in ALL_SETUPS}


NAME = "depth-width"
ENCODERS = ("bilstm", "adaptive-bilstm")

_REVISION = 1
_SIZES_AT = {
    "quick": list(product((1, 2, 3), (32, 64, 128))),
    "paper": list(product((1, 2, 3), (100, 125, 150, 175, 200, 225, 250, 300))),
    # The effects compare the ends of each axis, so this scale spends its time on those.
    "converged": list(product((3, 1), (128, 32))),
}
_SEEDS = {"quick": 2, "paper": 3, "converged": 3}
# Every job gets the same updates. The rate stays up, since a falling one flattens any curve.
_EQUAL_TRAINING = {"patience": None, "decay": False}
# At the converged scale a run goes on until its validation score stops rising.
_UNTIL_LEVEL = {"epochs": 60, "patience": 5, "decay": False, "mixed_precision": False}


def plan(scale: str = "quick", *, seed: int = 0, encoder: str = ENCODERS[0]) -> Plan:
    """List each task's run on its full data, and then the grids, one seed after another."""
    if encoder not in ENCODERS:
        raise UserError(f"--encoder must be {' or '.join(ENCODERS)}; got {encoder}")
    setups = ALL_SETUPS if scale == "converged" else SETUPS
    jobs = [job for setup in setups for job in _jobs(setup, scale, seed, encoder)]
    jobs.sort(key=lambda job: (job.settings["kind"] == "grid", job.settings["seed"]))
    return Plan(NAME, {"scale": scale, "seed": seed, "encoder": encoder}, tuple(jobs))


def _jobs(setup: Setup, scale: str, seed: int, encoder: str) -> Iterator[Job]:
    whole = Data(setup.load)

    def settings(kind: str, recipe: Recipe, run: int, **size: int) -> dict[str, Any]:
        return {
            "revision": _REVISION,
            "task": setup.task,
            **({"task_model": setup.model} if setup.model else {}),
            "kind": kind,
            "seed": seed + run,
            "model": {**recipe.model, **size, "encoder": encoder},
            "training": {**recipe.training, **(_EQUAL_TRAINING if size else {})},
        }

    full, tags = _cut(whole, setup.full), (setup.task, "full", "run0")
    on_all = settings("full", setup.full, 0)
    yield Job(f"{setup.task}-full", on_all, full, train_and_test, setup.full.seconds, tags)
    recipe = {"quick": setup.quick, "paper": setup.full, "converged": setup.converged}[scale]
    data = full if recipe.cut is setup.full.cut else _cut(whole, recipe)
    timed = (recipe.model["depth"], recipe.model["width"]) if scale == "paper" else (2, 64)
    for run, (depth, width) in product(range(_SEEDS[scale]), _SIZES_AT[scale]):
        name, tags = f"{setup.task}-depth{depth}-width{width}", (setup.task, "grid", f"run{run}")
        chosen = settings("grid", recipe, run, depth=depth, width=width)
        seconds = recipe.seconds * _work(depth, width) / _work(*timed)
        if scale != "converged":
            yield Job(f"{name}-{run}", chosen, data, train_and_test, seconds, tags)
        elif run == 0:
            # One job holds all of a size's seeds, since they share the rate that the first picks.
            chosen |= {"seeds": _SEEDS[scale], "training": {**_UNTIL_LEVEL, **recipe.training}}
            seconds *= len(recipe.training["learning_rates"]) + _SEEDS[scale] - 1
            yield Job(name, chosen, data, tune_and_repeat, seconds, tags)


def _cut(whole: Data, recipe: Recipe) -> Data:
    if (cut := recipe.cut) is None:
        return whole
    return Data(lambda progress: replace(whole.value, examples=cut(whole.value.examples)))


def _work(depth: int, width: int) -> float:
    """Multiplications for a word: the layers', and a rough share for all the rest."""
    return 8 * width * (128 + width) + (depth - 1) * 24 * width**2 + 150_000


_BLOCKS = 20
_DIGITS = 5


class _Trained(NamedTuple):
    model: "models.TaskModel"
    history: "models.History"
    training: Mapping[str, Any]

    @property
    def curve(self) -> list[float]:
        return [round(epoch.score or 0.0, 4) for epoch in self.history.epochs]


_READ = {"sentiment": {"max_length": 512}}  # The study reads so many words of a review.


def train_and_test(data: TaskData, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the learning curve, and the test scores of the epoch that validation picks."""
    return _test(data, settings, _train(data, settings, settings["training"], settings["seed"]))


def tune_and_repeat(data: TaskData, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Pick a rate on the first seed's validation scores, and return a run at it for each seed."""
    first, *others = range(settings["seed"], settings["seed"] + settings["seeds"])
    common = dict(settings["training"])
    rates = common.pop("learning_rates")
    tried = [_train(data, settings, common | {"learning_rate": rate}, first) for rate in rates]
    best = max(tried, key=lambda one: max(one.curve))
    runs = [best, *(_train(data, settings, best.training, seed) for seed in others)]
    curves = [{"rate": one.training["learning_rate"], "validation": one.curve} for one in tried]
    return {"rates": curves, "runs": [_test(data, settings, run) for run in runs]}


def _train(
    data: TaskData, settings: Mapping[str, Any], training: Mapping[str, Any], seed: int
) -> _Trained:
    parts = data.examples
    kind = models.TASKS[settings.get("task_model", settings["task"])]
    model = kind.build(parts.train, seed=seed, **settings["model"], **_READ.get(kind.task, {}))
    history = model.fit(parts.train, validation=parts.validation, seed=seed, **training)
    return _Trained(model, history, training)


def _test(data: TaskData, settings: Mapping[str, Any], trained: _Trained) -> dict[str, Any]:
    """``without`` holds the score with each block of the test examples left out in turn.

    That gives the test set's sampling error for any metric, be it a mean or an F1.
    """
    parts, (model, history, training), kind = data.examples, trained, type(trained.model)
    inputs, gold = zip(*parts.test, strict=True)

    def scores(answers: list[Any]) -> dict[str, Any]:
        tallies = kind.tallies(gold, answers)
        total = tallies.sum(axis=0)
        blocks = np.array_split(tallies, min(_BLOCKS, len(tallies)))
        without = [kind.metrics((total - block.sum(axis=0)).tolist()) for block in blocks]
        return {
            "metrics": {k: round(v, _DIGITS) for k, v in kind.metrics(total.tolist()).items()},
            "without": [round(metrics[kind.metric], _DIGITS) for metrics in without],
        }

    batch_size = training.get("batch_size", kind.training_options.batch_size)
    return {
        "metric": kind.metric,
        "model": scores(model.predict(inputs)),
        "baseline": {"name": kind.baseline_name, **scores(kind.baseline(parts.train, inputs))},
        "further": model.evaluate_further(parts.test) if settings["kind"] == "full" else {},
        "validation": trained.curve,
        "loss": [round(epoch.loss, 4) for epoch in history.epochs],
        "learning_rate": training.get("learning_rate"),
        "best_epoch": history.best_epoch,
        "updates": len(history.epochs) * math.ceil(len(parts.train) / batch_size),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "examples": [len(parts.train), len(parts.validation), len(parts.test)],
        "words": sum(len(kind.words(given)) for given, _ in parts.train),
    }
