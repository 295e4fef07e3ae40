"""Score LieGr beside random vectors and PPMI-SVD of the same size, on the same text.

    python benchmarks/liegr_quality.py --data imdb wikitext2 --results liegr.json --figure liegr.png

It prints word similarity, analogies and a classifier's accuracy. Measurements are kept in
--results as they are made, so a stopped run goes on from there.

docs/findings/proposed-models.md has the method and the results.
"""

import argparse
import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy.sparse.linalg import svds
from scipy.stats import rankdata

from rnnscope import models
from rnnscope.corpora import load_labelled, load_text, locate
from rnnscope.files import write_atomically
from rnnscope.models.vectors import write_rows
from rnnscope.report.figures import new_figure, save_figure
from rnnscope.studies.intervals import Estimate, across_seeds

SIZE = 45
GROUPS = {"SO(10)": ((10,), False), "SO(6)³": ((6, 6, 6), False), "SO(6)³ tower": ((6, 6, 6), True)}
BASELINES = ("random", "PPMI-SVD")
PAIRS = {"WordSim-353": "wordsim353.tsv", "SimLex-999": "simlex999.txt"}
TASKS = {
    "SST-2 frozen": ("sst2", True),
    "TREC frozen": ("trec", True),
    "SST-2 tuned": ("sst2", False),
}
WAYS = ("addition", "B A⁻¹ C", "C A⁻¹ B", "BCH 2", "BCH 4")


def read_rows(file: str, words: int, vocabulary: models.Vocabulary) -> tuple[list[list[str]], int]:
    """Return the rows of a test whose words are all known, and how many rows it has."""
    lines = (locate("word_eval") / file).read_text(encoding="utf-8").lower().splitlines()
    rows = [line.split() for line in lines if line.strip() and line[0] not in "#:"]
    return [row for row in rows if all(word in vocabulary for word in row[:words])], len(rows)


def spearman(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b = (rankdata(values, axis=-1) - (values.shape[-1] + 1) / 2 for values in (first, second))
    return (a * b).sum(-1) / np.sqrt((a * a).sum(-1) * (b * b).sum(-1))


def add_unit_vectors(unit: np.ndarray, questions: np.ndarray) -> np.ndarray:
    answers = []
    for batch in np.array_split(questions, 20):
        cosines = (unit[batch[:, 1]] - unit[batch[:, 0]] + unit[batch[:, 2]]) @ unit.T
        np.put_along_axis(cosines, batch, -np.inf, axis=1)
        answers.append(cosines.argmax(axis=1))
    return np.concatenate(answers)


def score_words(
    vocabulary: models.Vocabulary, table: np.ndarray, model: models.LieGr | None
) -> dict:
    """Return each pair's cosine and rating, and the word given and wanted for each analogy."""
    unit = table / np.linalg.norm(table, axis=1, keepdims=True).clip(min=1e-30)
    found = {}
    for name, file in PAIRS.items():
        rows, total = read_rows(file, 2, vocabulary)
        cosines = [float(np.dot(*unit[vocabulary.encode(row[:2])])) for row in rows]
        found[name] = {"cosines": cosines, "ratings": [float(r[2]) for r in rows], "total": total}
    rows, total = read_rows("questions-words.txt", 4, vocabulary)
    ids = np.array([vocabulary.encode(row) for row in rows], dtype=int).reshape(-1, 4)
    found["analogies"] = {
        "asked": ids[:, :3].tolist(),
        "wanted": ids[:, 3].tolist(),
        "total": total,
    }
    if model is None:
        return found | {"addition": add_unit_vectors(unit, ids[:, :3]).tolist()}
    questions = [row[:3] for row in rows]
    answers = [
        model.analogies(questions),
        model.analogies(questions, "product"),
        model.analogies([(a, c, b) for a, b, c in questions], "product"),
        model.analogies(questions, "bch", order=2),
        model.analogies(questions, "bch", order=4),
    ]
    for way, given in zip(WAYS, answers, strict=True):
        found[way] = [vocabulary[best[0][0]] for best in given]
    return found


def classify(vectors: Path, data: str, frozen: bool, seed: int) -> list[int]:
    """Return, for each test text, whether a small BiLSTM that starts from the vectors is right."""
    split = load_labelled(data).split()
    classifier = models.TextClassifier(
        "bilstm", hidden_size=32, embeddings=vectors, freeze_embeddings=frozen, seed=seed
    ).set_params(epochs=5, learning_rate=0.01, device="cpu")
    validation = (split.validation.texts, split.validation.labels)
    classifier.fit(split.train.texts, split.train.labels, validation=validation)
    return (
        (classifier.predict(split.test.texts) == np.array(split.test.labels)).astype(int).tolist()
    )


def measure(data: list[str], seeds: int, path: Path) -> dict:
    results = {"version": 1, "data": data, "runs": {}}
    if path.exists():
        results = json.loads(path.read_bytes())
        if (results.get("version"), results.get("data")) != (1, data):
            raise SystemExit(f"{path} holds other results; choose another --results")

    @cache
    def counts() -> models.Cooccurrences:
        texts = (text.replace("<unk>", " ") for name in data for text in load_text(name).texts)
        return models.count_cooccurrences(texts)

    @cache
    def factorised() -> np.ndarray:
        axes, values, _ = svds(counts().ppmi(), SIZE, random_state=0)
        return axes * np.sqrt(values)

    for seed in range(seeds):
        for name in (*BASELINES, *GROUPS):
            runs = results["runs"].setdefault(name, [])
            if len(runs) > seed:
                continue
            vocabulary, model = counts().vocabulary, None
            if name in GROUPS:
                sizes, tower = GROUPS[name]
                model = models.train_liegr(
                    counts(), sizes, tower=tower, seed=seed, device="cpu"
                ).model
                table = model.vectors().numpy()
            elif name == "random":
                table = np.random.default_rng(seed).standard_normal((len(vocabulary), SIZE))
            else:
                table = factorised()
            run = score_words(vocabulary, table, model)
            with tempfile.TemporaryDirectory() as folder:
                write_rows(file := Path(folder, "vectors.txt"), vocabulary.tokens, table)
                runs.append(run | {task: classify(file, *how, seed) for task, how in TASKS.items()})
            results |= {"tokens": counts().tokens, "words": len(vocabulary)}
            write_atomically(path, json.dumps(results).encode())
            print(f"measured {name}, seed {seed}", flush=True)
    return results | {"runs": {name: runs[:seeds] for name, runs in results["runs"].items()}}


def items(runs: list[dict], test: str) -> np.ndarray:
    """Return (seeds, items) of cosines, or of right and wrong answers."""
    if test in PAIRS:
        return np.array([run[test]["cosines"] for run in runs])
    if test in WAYS:
        return np.array([np.equal(run[test], run["analogies"]["wanted"]) for run in runs], float)
    return np.array([run[test] for run in runs], float)


def scores(runs: list[dict], test: str) -> np.ndarray:
    """Return each seed's Spearman ρ or accuracy, times 100."""
    if test in PAIRS:
        return 100 * spearman(items(runs, test), np.array(runs[0][test]["ratings"]))
    return 100 * items(runs, test).mean(axis=1)


def across_word_pairs(table: np.ndarray, questions: np.ndarray) -> tuple[float, float]:
    """Return a 95% interval from (seeds, questions) scores of analogies, which are dependent.

    Thousands of questions (a, b, c, d) are made from a few hundred pairs (a, b) and (c, d). The
    variance is Fafchamps and Gubert's (2007) for dyads, and at least that of independent questions.
    """
    _, pairs = np.unique(questions.reshape(-1, 2), axis=0, return_inverse=True)
    errors, seeds = table.mean(axis=0) - table.mean(), table.mean(axis=1)
    sums, own = np.bincount(pairs.ravel(), errors.repeat(2)), errors @ errors
    variance = max(sums @ sums - own, own) / len(errors) ** 2
    parts = [(variance, len(sums) - 1), (seeds.var(ddof=1) / len(seeds), len(seeds) - 1)]
    half = np.hypot(*(Estimate(0, *part).interval[1] for part in parts))
    return table.mean() - half, table.mean() + half


def gain(runs: list[dict], others: list[dict], test: str, other_test: str | None = None) -> str:
    """Give a paired difference and its 95% interval, over both the seeds and the test's items."""
    ours, theirs = items(runs, test), items(others, other_test or test)
    if test in PAIRS:
        random, ratings = np.random.default_rng(0), np.array(runs[0][test]["ratings"])
        draws = []
        for _ in range(2000):
            seeds, pairs = (random.integers(count, size=count) for count in ours.shape)
            first, second = (spearman(x[seeds][:, pairs], ratings[pairs]) for x in (ours, theirs))
            draws.append(np.mean(first - second))
        low, high = np.quantile(draws, [0.025, 0.975])
    elif test in WAYS:
        questions = np.column_stack([runs[0]["analogies"][key] for key in ("asked", "wanted")])
        low, high = across_word_pairs(ours - theirs, questions)
    else:
        low, high = across_seeds(ours - theirs).interval
    mean = np.mean(scores(runs, test) - scores(others, other_test or test))
    return f"{mean:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def show(results: dict) -> None:
    runs = results["runs"]
    first = runs["random"][0]
    print(
        f"\n{results['tokens']:,} tokens, {results['words']:,} words, {len(runs['random'])} seeds"
    )
    for test, key in [*((name, "ratings") for name in PAIRS), ("analogies", "wanted")]:
        print(f"{test} covered: {len(first[test][key]):,} of {first[test]['total']:,}")
    for tests in ([*PAIRS, *TASKS], WAYS):
        print("\nmean ± deviation over seeds | " + " | ".join(tests))
        for name, own in runs.items():
            values = [scores(own, test) for test in tests if test in own[0]]
            print(name, *(f"{v.mean():.1f} ± {v.std(ddof=1):.1f}" for v in values), sep=" | ")
    print("\ndifference (95% interval) | " + " | ".join([*PAIRS, *TASKS, "addition"]))
    rivals = [(name, other) for other in BASELINES for name in GROUPS]
    for name, other in [*rivals, ("SO(6)³ tower", "SO(6)³")]:
        gains = [gain(runs[name], runs[other], test) for test in (*PAIRS, *TASKS, "addition")]
        print(f"{name} − {other}", *gains, sep=" | ")
    print(
        "\nminus addition (95% interval), and the share of like answers | " + " | ".join(WAYS[1:])
    )
    for name in GROUPS:
        own = runs[name]
        alike = {way: np.mean([np.equal(run[way], run["addition"]) for run in own]) for way in WAYS}
        cells = [f"{gain(own, own, way, 'addition')}, {alike[way]:.0%}" for way in WAYS[1:]]
        print(name, *cells, sep=" | ")


def draw(results: dict, path: Path) -> None:
    runs = results["runs"]
    figure = new_figure(10, 5)
    panels = figure.subplots(2, 3, sharey=True).flat
    for axes, test in zip(panels, [*PAIRS, "analogies", *TASKS], strict=True):
        ways = ["addition", "B A⁻¹ C", "BCH 2"] if test == "analogies" else [test]
        for number, way in enumerate(ways):
            shift = 0.25 * (number - (len(ways) - 1) / 2)
            points = [
                (value, row + shift)
                for row, own in enumerate(runs.values())
                if way in own[0]
                for value in scores(own, way)
            ]
            axes.scatter(
                *zip(*points, strict=True), s=22, alpha=0.7, marker="os^"[number], label=way
            )
        axes.set(title=test, xlabel="Spearman ρ × 100" if test in PAIRS else "accuracy (%)")
        axes.set_yticks(range(len(runs)), list(runs))
        axes.set_ylim(len(runs) - 0.4, -0.6)
        axes.grid(axis="x", alpha=0.3)
        if len(ways) > 1:
            axes.legend(loc="lower left", fontsize="small")
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=["imdb", "wikitext2"], help="sets or files")
    parser.add_argument("--seeds", type=int, default=3, choices=range(2, 21), metavar="N")
    parser.add_argument("--results", type=Path, default=Path("liegr.json"))
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    results = measure(arguments.data, arguments.seeds, arguments.results)
    show(results)
    if arguments.figure:
        draw(results, arguments.figure)


if __name__ == "__main__":
    main()
