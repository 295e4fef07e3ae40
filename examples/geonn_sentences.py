"""How well does GeoNN predict and write sentences, beside a GRU and the unigram model?

    python examples/geonn_sentences.py --data ptb_lm --prompt "the company said"

Trained models and a figure are kept in --out, and a second run reads the models back.

docs/findings/proposed-models.md has the method and the results.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from rnnscope import models
from rnnscope.corpora import PlainText, load_text
from rnnscope.report.figures import new_figure, save_figure

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", help="a set's name or a file; by default the built-in corpus")
parser.add_argument("--prompt", default="the")
parser.add_argument("--out", type=Path, default=Path("out/geonn"))
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--quick", action="store_true", help="a few made-up sentences")
options = parser.parse_args()

if options.quick:
    corpus = PlainText(tuple(f"the {a} sees the {b}" for a in "abcde" for b in "abcde"))
    width, epochs, seeds = 8, 2, 1
else:
    corpus, width, epochs, seeds = load_text(options.data), 64, 8, options.seeds
split = corpus.split(seed=0)


def trained(architecture: str, seed: int) -> models.Checkpoint:
    folder = options.out / corpus.checksum[:8] / f"{architecture}-{width}-seed{seed}"
    if not (folder / "checkpoint.json").exists():
        models.train_language_model(
            split.train.texts,
            architecture,
            validation=split.validation.texts,
            width=width,
            tokenizer=models.Tokenizer("whitespace" if corpus.tokenised else "tweet"),
            vocabulary_size=2000,
            epochs=epochs,
            seed=seed,
        ).save(folder)
    return models.Checkpoint.load(folder)


runs = {name: [trained(name, seed) for seed in range(seeds)] for name in ("geonn", "gru-lm")}
geonn = runs["geonn"][0]  # Every run built the same vocabulary from the same texts.
seen, unseen = ([geonn.encode(text) for text in part.texts] for part in (split.train, split.test))
unigram = models.NGramLM(seen, len(geonn.vocabulary), order=1, boundary=geonn.model.boundary)

print(f"{corpus.description}: {len(seen):,} sentences to train, {len(unseen):,} to test")
print(f"{'model':<9}{'weights':>8}  test perplexity, mean (range) over seeds")
print(f"{'unigram':<17}  {unigram.perplexity(unseen):.1f}")
for name, checkpoints in runs.items():
    found = [checkpoint.model.perplexity(unseen) for checkpoint in checkpoints]
    weights = sum(weight.numel() for weight in checkpoints[0].model.parameters())
    print(f"{name:<9}{weights:>8,}  {np.mean(found):.1f} ({min(found):.1f} to {max(found):.1f})")

print("\nGeoNN continues the prompt:")
for words in models.generate(geonn, options.prompt, samples=4, max_words=25, temperature=0.8):
    print(" ", options.prompt, *words)

figure = new_figure(10, 4)
curves, path = figure.subplots(1, 2)
for colour, (name, checkpoints) in enumerate(runs.items()):
    for seed, checkpoint in enumerate(checkpoints):
        losses = [epoch["validation_loss"] for epoch in checkpoint.details["history"]]
        label = None if seed else name
        curves.plot(range(1, len(losses) + 1), np.exp(losses), f"C{colour}", label=label)
curves.set(xlabel="epoch", ylabel="validation perplexity", title="One line a seed")
curves.legend()

(ending,) = models.generate(geonn, options.prompt, max_words=8, temperature=0)
words = ["(start)", *geonn.tokenizer(options.prompt), *ending]
ids = torch.tensor([[geonn.model.boundary, *geonn.vocabulary.encode(words[1:])]])
points = geonn.model.geodesic(ids).points[0].detach().numpy()
left, spread, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
plane, share = (left * spread)[:, :2], (spread[:2] ** 2).sum() / (spread**2).sum()
path.plot(*plane.T, "o-", alpha=0.5)
for number, (word, point) in enumerate(zip(words, plane, strict=True)):
    offset, side = ((5, 5), "left") if number % 4 != 2 else ((0, -14), "center")
    path.annotate(word, point, offset, textcoords="offset points", ha=side, parse_math=False)
path.margins(0.12)
path.set(title="GeoNN's point after each word", xlabel=f"principal plane ({share:.0%} of variance)")
save_figure(figure, options.out / "geonn.png")
