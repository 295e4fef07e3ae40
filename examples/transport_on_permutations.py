"""Which networks learn the running product of permutations of five things, and keep it up?

    python examples/transport_on_permutations.py

Each reads up to 8 random permutations in training, and up to 512 in the test. Trained models and
a figure are kept in --out, and a second run reads the models back.

docs/findings/proposed-models.md has the method and the results.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rnnscope import models
from rnnscope.report.figures import new_figure, save_figure

PERMUTATIONS = list(itertools.permutations(range(5)))
PRODUCT = np.array(
    [[PERMUTATIONS.index(tuple(a[k] for k in b)) for b in PERMUTATIONS] for a in PERMUTATIONS]
)
# Name: the connection (None for nn.GRU), the order, the state's size and the first learning rate.
NETWORKS = {
    **{f"linear, order {order}": ("linear", order, 8, 0.03) for order in (1, 2, 3)},
    **{f"GRU's, order {order}": ("gru", order, 8, 0.03) for order in (1, 2, 3)},
    "nn.GRU, 8 units": (None, 1, 8, 0.03),
    "nn.GRU, 128 units": (None, 1, 128, 0.01),
}
WORD_SIZE, BATCH = 32, 128

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--out", type=Path, default=Path("out/permutations"))
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--quick", action="store_true", help="too few steps to learn anything")
options = parser.parse_args()

# A stage is a length, a number of batches and a share of the rate. Short products come first.
stages, places, tests = [(3, 1000, 1), (8, 400, 1 / 3)], [2, 4, 8, 32, 128, 512], 500
if options.quick:
    stages, places, tests, options.seeds = [(3, 2, 1)], [2, 8], 10, 1
    options.out /= "quick"


@models.storable
class Multiplier(nn.Module):
    """Word vectors, a recurrent network, and a linear layer from its scaled state to a product."""

    def __init__(self, connection: str | None, order: int, size: int) -> None:
        super().__init__()
        self.words = nn.Embedding(len(PERMUTATIONS), WORD_SIZE)
        nn.init.normal_(self.words.weight, std=0.1)
        self.rnn = (
            models.TransportRNN(WORD_SIZE, size, order=order, connection=connection)
            if connection
            else nn.GRU(WORD_SIZE, size)
        )
        self.output = nn.Sequential(
            nn.RMSNorm(size, elementwise_affine=False), nn.Linear(size, len(PERMUTATIONS))
        )

    def states(self, ids: Tensor) -> Tensor:
        if isinstance(self.rnn, nn.GRU):
            return self.rnn(self.words(ids))[0]
        return self.rnn.read(self.words, ids)[0]

    def loss(self, examples: list[np.ndarray]) -> tuple[Tensor, int]:
        ids, products = torch.tensor(np.array(examples)).permute(1, 2, 0)
        logits = self.output(self.states(ids))
        return nn.functional.cross_entropy(logits.flatten(0, 1), products.flatten()), ids.numel()


def sequences(count: int, length: int, seed: list[int]) -> np.ndarray:
    """Return (count, 2, length): random permutations, and the product of all so far."""
    ids = np.random.default_rng(seed).integers(len(PERMUTATIONS), size=(length, count))
    products = list(itertools.accumulate(ids, lambda so_far, new: PRODUCT[new, so_far]))
    return np.array([ids, products]).transpose(2, 0, 1)


def trained(connection: str | None, order: int, size: int, rate: float, seed: int) -> Multiplier:
    folder = options.out / f"{connection or 'plain'}-order{order}-size{size}-seed{seed}"
    if not (folder / "checkpoint.json").exists():
        with models.seeded(seed):
            model = Multiplier(connection, order, size)
        for length, batches, share in stages:
            plan = models.TrainingOptions(
                epochs=1, batch_size=BATCH, learning_rate=rate * share, device="cpu", seed=seed
            )
            models.train(model, sequences(batches * BATCH, length, [seed, length]), plan)
        models.Checkpoint(model).save(folder)
    return models.Checkpoint.load(folder).model


@torch.no_grad()
def accuracy(model: Multiplier) -> np.ndarray:
    guesses = [model.output(states).argmax(dim=-1) for states in model.states(test_ids)]
    return 100 * (torch.stack(guesses) == test_products).double().mean(dim=1).numpy()


test_ids, test_products = torch.tensor(sequences(tests, places[-1], [0, 0, 1])).permute(1, 2, 0)
figure = new_figure(8, 4)
axes = figure.subplots()
print(f"Accuracy in per cent after {places} permutations: mean (range) over seeds; chance is 0.8")
for colour, (name, network) in enumerate(NETWORKS.items()):
    runs = [trained(*network, seed) for seed in range(options.seeds)]
    found = np.array([accuracy(run) for run in runs])
    weights = sum(weight.numel() for weight in runs[0].rnn.parameters())
    cells = (found[:, place - 1] for place in places)
    row = "  ".join(f"{one.mean():3.0f} ({one.min():3.0f} to {one.max():3.0f})" for one in cells)
    print(f"{name:<18}{weights:>7,} weights  {row}", flush=True)
    for seed, line in enumerate(found):
        axes.plot(range(1, len(line) + 1), line, f"C{colour}", lw=1, label=None if seed else name)
axes.axvspan(1, stages[-1][0], color="0.92", label="lengths in training")
axes.set_xscale("log", base=2)
axes.xaxis.set_major_formatter("{x:.0f}")
axes.set(xlabel="permutations read", ylabel="accuracy (%)", title="The running product in S₅")
figure.legend(loc="outside right upper", title="One line a seed")
save_figure(figure, options.out / "permutations.png")
