"""How well does a tensor-space language model predict text, beside n-grams and an LSTM?

    python examples/tslm_perplexity.py --data ptb_lm

Trained models are kept in --out, and a second run reads them back.

docs/findings/rank-and-context.md has the method and the results.
"""

import argparse
import statistics
from pathlib import Path

from rnnscope import models
from rnnscope.corpora import PlainText, load_text

NETWORKS = [("stochastic-tslm", 1), ("tslm", 1), ("tslm", 2), ("tslm", 3), ("lstm-lm", 1)]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", help="a set's name or a file; by default the built-in corpus")
parser.add_argument("--out", type=Path, default=Path("out/perplexity"))
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--quick", action="store_true", help="a few lines of Python's own help text")
options = parser.parse_args()

if options.quick:
    from pydoc_data.topics import topics

    lines = sorted({line for line in topics["specialnames"].splitlines() if len(line) > 60})
    corpus = PlainText(tuple(lines[:200]), name="python-help")
    width, epochs, seeds = 8, 1, 1
else:
    corpus, width, epochs, seeds = load_text(options.data), 64, 8, options.seeds
split = corpus.split(seed=0)


def trained(architecture: str, depth: int, seed: int) -> models.Checkpoint:
    folder = options.out / corpus.checksum[:8] / f"{architecture}-{width}x{depth}-seed{seed}"
    if not (folder / "checkpoint.json").exists():
        models.train_language_model(
            split.train.texts,
            architecture,
            validation=split.validation.texts,
            width=width,
            depth=depth,
            tokenizer=models.Tokenizer("whitespace" if corpus.tokenised else "tweet"),
            vocabulary_size=2000,
            epochs=epochs,
            seed=seed,
        ).save(folder)
    return models.Checkpoint.load(folder)


runs = {network: [trained(*network, seed) for seed in range(seeds)] for network in NETWORKS}
reader = runs[NETWORKS[0]][0]  # Every run built the same vocabulary from the same texts.
seen, unseen = ([reader.encode(text) for text in part.texts] for part in (split.train, split.test))

print(f"{corpus.description}: {len(seen):,} sentences to train, {len(unseen):,} to test")
print(f"{'model':<28}{'weights':>9}  test perplexity, mean (lowest to highest) over seeds")
for order in (1, 2, 3, 5):
    counts = models.NGramLM(
        seen, len(reader.vocabulary), order=order, boundary=reader.model.boundary
    )
    print(f"{f'{order}-gram, Kneser-Ney':<37}  {counts.perplexity(unseen):.1f}")
for (architecture, depth), checkpoints in runs.items():
    found = [checkpoint.model.perplexity(unseen) for checkpoint in checkpoints]
    weights = sum(weight.numel() for weight in checkpoints[0].model.parameters())
    print(
        f"{f'{architecture}, depth {depth}':<28}{weights:>9,}  "
        f"{statistics.mean(found):.1f} ({min(found):.1f} to {max(found):.1f})"
    )
