"""Do deeper language models use more context than wider ones?

Trains LSTM language models at three depths and three widths, and plots their measured effective
rank beside distilgpt2's.

    python examples/depth_and_measured_rank.py --data ptb_lm

Every model is measured on the same held-out words. Trained models are kept in --out, and a second
run reads them back.
"""

import argparse
from pathlib import Path

import numpy as np

import seprank
from rnnscope import models
from rnnscope.corpora import PlainText, load_text
from rnnscope.report.figures import new_figure, save_figure

DEPTHS, LENGTH = (1, 2, 3), 8

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", help="a set's name or a file; by default the built-in corpus")
parser.add_argument("--out", type=Path, default=Path("out/depth"))
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--size", type=int, default=64, help="prefixes, and as many suffixes")
parser.add_argument("--reference", default="distilbert/distilgpt2", help="a causal model, or none")
parser.add_argument("--quick", action="store_true", help="tiny models on Python's own help text")
options = parser.parse_args()

if options.quick:
    from pydoc_data.topics import topics

    lines = sorted({line for line in topics["specialnames"].splitlines() if len(line) > 60})
    corpus = PlainText(tuple(lines[:160]), name="python-help")
    widths, epochs, seeds, size, reference = (4, 8, 16), 1, 1, 8, None
else:
    corpus = load_text(options.data)
    widths, epochs, seeds, size = (16, 48, 144), 6, options.seeds, options.size
    reference = None if options.reference == "none" else seprank.CausalScorer(options.reference)
split = corpus.split(seed=0)
held_out = split.validation.texts + split.test.texts


def trained(width: int, depth: int, seed: int) -> models.Checkpoint:
    folder = options.out / corpus.checksum[:8] / f"lstm-lm-{width}x{depth}-seed{seed}"
    if not (folder / "checkpoint.json").exists():
        models.train_language_model(
            split.train.texts,
            "lstm-lm",
            validation=split.validation.texts,
            width=width,
            depth=depth,
            tokenizer=models.Tokenizer("whitespace" if corpus.tokenised else "tweet"),
            vocabulary_size=2000,
            epochs=epochs,
            seed=seed,
        ).save(folder)
    return models.Checkpoint.load(folder)


runs = {(w, d): [trained(w, d, seed) for seed in range(seeds)] for w in widths for d in DEPTHS}
reader = runs[widths[0], DEPTHS[0]][0]
unseen = [reader.encode(text) for text in split.test.texts]
sentences = [reader.encode(text)[:LENGTH] for text in held_out]
if reference is not None:
    # Keep the sentences whose words are single tokens to both kinds of model, so that all are cut
    # in the same place.
    pieces = [reference.encode(" " + word) for word in reader.vocabulary.tokens]
    sentences = [ids for ids in sentences if all(len(pieces[word]) == 1 for word in ids)]
sample = seprank.draw_sample(sentences, size=size, length=LENGTH)

figure = new_figure(9, 3.8)
by_depth, by_fit = figure.subplots(1, 2, sharey=True)
print(f"{corpus.description}; {size} prefixes x {size} suffixes of {LENGTH // 2} words")
print("width depth  perplexity  effective rank (over seeds)  95% interval of seed 0  rank")
for colour, width in enumerate(widths):
    means = []
    for depth in DEPTHS:
        networks = [checkpoint.model.double() for checkpoint in runs[width, depth]]
        found = [seprank.measure(seprank.RecurrentScorer(each), *sample) for each in networks]
        ranks = [each.effective_rank for each in found]
        perplexities = [each.perplexity(unseen) for each in networks]
        means.append(np.mean(ranks))
        print(
            f"{width:5} {depth:5} {np.mean(perplexities):11.1f}  "
            f"{means[-1]:6.2f} ({min(ranks):5.2f} to {max(ranks):5.2f})      "
            "{:5.2f} to {:5.2f}".format(*found[0].interval),
            f"{min(each.rank for each in found):12} of {found[0].limit}",
        )
        by_depth.plot([depth] * seeds, ranks, "o", color=f"C{colour}", markersize=4)
        by_fit.plot(perplexities, ranks, "o^s"[depth - 1], color=f"C{colour}")
    by_depth.plot(DEPTHS, means, color=f"C{colour}", label=f"LSTM, width {width}")

if reference is not None:
    first_pieces = np.array([ids[0] for ids in pieces])
    found = seprank.measure(reference, *(first_pieces[side] for side in sample))
    print(f"\n{options.reference}: {found}")
    by_depth.axhline(found.effective_rank, color="black", label=options.reference)
    by_fit.axhline(found.effective_rank, color="black")
    for axes in (by_depth, by_fit):
        axes.axhspan(*found.interval, color="0.9", zorder=0)

for depth in DEPTHS:
    by_fit.plot([], [], "o^s"[depth - 1], color="0.4", label=f"depth {depth}")
by_depth.set(xlabel="depth", xticks=DEPTHS, ylabel=f"effective rank, {size} × {size} sample")
by_depth.set_ylim(bottom=0)
by_fit.set(xlabel="test perplexity")
by_depth.legend(fontsize="small")
by_fit.legend(fontsize="small")
save_figure(figure, options.out / "depth-and-rank.png")
print(f"\nDrew {options.out / 'depth-and-rank.png'}")
