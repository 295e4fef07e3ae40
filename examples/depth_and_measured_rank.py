"""Do deeper language models use more context than wider ones?

Trains LSTM language models at three depths and two widths, and plots the information that each
carries across a gap, beside distilgpt2's and gpt2's.

    python examples/depth_and_measured_rank.py --data ptb_lm

Every model is measured on the same held-out sentences, cut at the same words. Trained models are
kept in --out, beside those sentences as held-out.txt, and a second run reads them back.

docs/findings/rank-and-context.md has the method and the results.
"""

import argparse
from pathlib import Path

import numpy as np

import seprank
from rnnscope import models
from rnnscope.corpora import PlainText, load_text
from rnnscope.report.figures import new_figure, save_figure

DEPTHS, REFERENCES = (1, 2, 3), ("distilbert/distilgpt2", "openai-community/gpt2")

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--data", help="a set's name or a file; by default the built-in corpus")
parser.add_argument("--out", type=Path, default=Path("out/depth"))
parser.add_argument("--widths", type=int, nargs="+", default=(16, 144))
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--size", type=int, default=16, help="sentences in a block")
parser.add_argument("--blocks", type=int, default=32)
parser.add_argument("--reference", nargs="*", default=REFERENCES, help="causal models, or none")
parser.add_argument("--reference-blocks", type=int, default=4, help="these models are slow")
parser.add_argument("--quick", action="store_true", help="tiny models on Python's own help text")
options = parser.parse_args()

if options.quick:
    from pydoc_data.topics import topics

    lines = sorted({line for line in topics["specialnames"].splitlines() if len(line) > 60})
    corpus, epochs, gaps = PlainText(tuple(lines[:160]), name="python-help"), 1, (0, 1)
    vars(options).update(widths=(4, 8), seeds=1, size=8, blocks=2, reference=(), reference_blocks=1)
else:
    corpus, epochs, gaps = load_text(options.data), 6, (0, 1, 2, 4, 8)
split = corpus.split(seed=0)
tokenizer = models.Tokenizer("whitespace" if corpus.tokenised else "tweet")
store = options.out / corpus.checksum[:8]
held_out_texts = split.validation.texts + split.test.texts
held_out = [tokenizer(text) for text in held_out_texts]
# A pretrained model reads the Penn Treebank's placeholders as odd spellings, which swamp the
# estimate. So it is measured on the sentences that have none in the words read.
plain = [words for words in held_out if not {"<unk>", "N"} & {*words[: 8 + gaps[-1]]}]


def trained(width: int, depth: int, seed: int) -> models.Checkpoint:
    folder = store / f"lstm-lm-{width}x{depth}-seed{seed}"
    if not (folder / "checkpoint.json").exists():
        models.train_language_model(
            split.train.texts,
            "lstm-lm",
            validation=split.validation.texts,
            width=width,
            depth=depth,
            tokenizer=tokenizer,
            vocabulary_size=2000,
            epochs=epochs,
            seed=seed,
        ).save(folder)
    return models.Checkpoint.load(folder)


def curve(score: object, sentences: list, blocks: int = options.blocks) -> seprank.ContextUse:
    return seprank.context_use(score, sentences, gaps=gaps, size=options.size, blocks=blocks)


def row(name: str, cells: list) -> None:
    print(f"{name:28}", *(f"{cell!s:26}" for cell in cells), flush=True)


def reference_curve(name: str) -> seprank.ContextUse:
    scorer = seprank.CausalScorer(name)
    # Each word is given as a list of ids, so that this model is cut where the LSTMs are.
    pieces = [
        [scorer.encode(" " * bool(place) + word) for place, word in enumerate(words)]
        for words in plain
    ]
    return curve(scorer, pieces, options.reference_blocks)


references = {name: reference_curve(name) for name in options.reference if name != "none"}
shapes = [(width, depth) for width in options.widths for depth in DEPTHS]
runs = {shape: [trained(*shape, seed) for seed in range(options.seeds)] for shape in shapes}
(store / "held-out.txt").write_text("\n".join(held_out_texts), encoding="utf-8")
vocabulary = runs[shapes[0]][0].vocabulary
sentences = [vocabulary.encode(words) for words in held_out]
scorers = {shape: [seprank.RecurrentScorer(run.model) for run in runs[shape]] for shape in shapes}
curves = {shape: [curve(each, sentences) for each in scorers[shape]] for shape in shapes}

print(f"{corpus.description}; {options.blocks} blocks of {options.size} sentences")
row("nats (95% interval)", [*(f"gap {gap}" for gap in gaps), "perplexity"])
for (width, depth), seeds in curves.items():
    for seed, found in enumerate(seeds):
        row(f"{width} × {depth}, seed {seed}", [*found.values(), f"{found.perplexity:.1f}"])
narrow, wide = min(options.widths), max(options.widths)
counted = [vocabulary.encode(tokenizer(text)) for text in split.train.texts]
with models.seeded(0):
    network = runs[wide, 1][0].model
    untrained = seprank.RecurrentScorer(type(network)(**network.config))
trigram = models.NGramLM(counted, len(vocabulary), boundary=network.boundary)
controls = {"trigram": curve(trigram, sentences), "untrained": curve(untrained, sentences)}
for name, found in controls.items():
    row(name, [*found.values(), f"{found.perplexity:.1f}"])

print(
    "\nPaired differences. Their intervals cover the sample's luck, and the seeds show training's."
)
contrasts = [((wide, depth), (narrow, depth)) for depth in DEPTHS]
contrasts += [((width, depth), (width, 1)) for width in options.widths for depth in DEPTHS[1:]]
for one, other in contrasts:
    for seed in range(options.seeds):
        name = "{} × {} less {} × {}, seed {}".format(*one, *other, seed)
        row(name, [*curves[one][seed].minus(curves[other][seed]).values()])

print(f"\nOn {options.reference_blocks} blocks of sentences without placeholders:")
lstm_name, lstm = (
    f"LSTM {wide} × 1",
    curve(scorers[wide, 1][0], [*map(vocabulary.encode, plain)], options.reference_blocks),
)
row(lstm_name, [*lstm.values()])
for name, found in references.items():
    row(name, [*found.values()])
    row("  less the LSTM", [*found.minus(lstm).values()])

figure = new_figure(10, 4)
by_gap, beside = figure.subplots(1, 2, sharey=True)
for (width, depth), seeds in curves.items():
    means = [np.mean([found[gap].information for found in seeds]) for gap in gaps]
    style = {"color": f"C{options.widths.index(width)}", "linestyle": ("-", "--", ":")[depth - 1]}
    by_gap.plot(gaps, means, marker=".", label=f"LSTM {width} × {depth}", **style)
for (name, found), colour in zip(controls.items(), ("black", "0.6"), strict=True):
    by_gap.plot(gaps, [each.information for each in found.values()], color=colour, label=name)
for number, (name, found) in enumerate({lstm_name: lstm, **references}.items()):
    colour = f"C{len(options.widths) - 1 + number}"
    beside.plot(gaps, [each.information for each in found.values()], ".-", color=colour, label=name)
    ends = np.transpose([each.interval for each in found.values()])
    beside.fill_between(gaps, *ends, color=colour, alpha=0.15, linewidth=0)
by_gap.set_title(f"Width × depth, the mean over seeds ({options.blocks * options.size} sentences)")
beside.set_title(f"Pretrained models, with 95% intervals ({len(lstm.sample)} sentences)")
by_gap.set_ylabel("information carried (nats)")
for axes in (by_gap, beside):
    axes.set(xlabel="gap (words)", xticks=gaps)
    axes.legend(fontsize="small")
save_figure(figure, options.out / "depth-and-context.png")
print(f"\nDrew {options.out / 'depth-and-context.png'}")
