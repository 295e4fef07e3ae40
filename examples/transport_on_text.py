"""Does a higher order of transport classify texts better than a GRU of like size?

    python examples/transport_on_text.py --data tweets10

Trained models are kept in --out, and a second run reads them back.

docs/findings/proposed-models.md has the method and the results.
"""

import argparse
from pathlib import Path

import numpy as np

from rnnscope import models
from rnnscope.corpora import Labelled, load_labelled
from rnnscope.studies.intervals import across_seeds

# A rotation of 8 units has about as many weights as a GRU of 8, and 28 coordinates for 32 to span.
SIZES = {(32, 8): ("transport", "linear-transport"), (64, 32): ("transport",)}

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", help="a set's name or a file; by default the built-in corpus")
parser.add_argument("--out", type=Path, default=Path("out/transport-on-text"))
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--quick", action="store_true", help="a few made-up texts")
options = parser.parse_args()

if options.quick:
    texts = tuple(f"{word} film {number}" for number in range(6) for word in ("fine", "dull"))
    corpus, orders = Labelled(texts, ("good", "bad") * 6), (2,)
    options.seeds = options.epochs = 1
else:
    corpus, orders = load_labelled(options.data), (1, 2, 3)
split = corpus.split(seed=0)


def trained(
    architecture: str, order: int | None, m: int, n: int, seed: int
) -> models.TextClassifier:
    name = f"{architecture}{order or ''}-{m}x{n}-epochs{options.epochs}-seed{seed}"
    folder = options.out / corpus.checksum[:8] / name
    if not (folder / "checkpoint.json").exists():
        models.TextClassifier(
            architecture,
            order=order,
            embedding_size=m,
            hidden_size=n,
            min_count=1 if options.quick else None,
            epochs=options.epochs,
            learning_rate=0.01,
            seed=seed,
        ).fit(
            split.train.texts,
            split.train.labels,
            validation=(split.validation.texts, split.validation.labels),
        ).save(folder)
    return models.TextClassifier.load(folder)


print(f"{corpus.description}: {len(split.train):,} texts to train, {len(split.test):,} to test")
print("m, n; network; its recurrent weights; test accuracy, mean (range) over seeds;")
print("gain over the GRU, with a 95% interval over seeds and test texts; best epochs")
for (m, n), architectures in SIZES.items():
    for architecture, order in [("gru", None), *((a, o) for a in architectures for o in orders)]:
        runs = [trained(architecture, order, m, n, seed) for seed in range(options.seeds)]
        right = 100 * np.array([run.predict(split.test.texts) == split.test.labels for run in runs])
        scores = right.mean(axis=1)
        if architecture == "gru":
            baseline, cell, gain = right, runs[0].model_.gru, ""
        else:
            cell, estimate = runs[0].model_.rnn, across_seeds(right - baseline)
            gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(estimate.mean, *estimate.interval)
        print(
            f"{m:3}, {n:<3} {architecture + ' ' + str(order or ''):<19}"
            f"{sum(weight.numel() for weight in cell.parameters()):>6,}  "
            f"{scores.mean():.1f} ({scores.min():.1f} to {scores.max():.1f})  {gain:<22}"
            f"{[run.history_.best_epoch for run in runs]}",
            flush=True,
        )
