"""Train small networks on groups, and find where each keeps its group.

    python benchmarks/where_groups_are_kept.py FOLDER [--quick]

FOLDER keeps each network's weights and figures, so a second run goes on where the first stopped.
docs/findings/where-groups-are-kept.md has the results.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from rnnscope import models
from rnnscope.models.training import seeded


class Recipe(NamedTuple):
    task: str
    model: str
    width: int
    length: int
    steps: int
    judged: int  # It has learned if it is right in LEARNED of the cases at each length up to this.


CELLS = ("gru", "lstm", "deltanet-2-negative")
# The sizes come from the costs in short trials with seed 100. They were fixed before the runs.
RECIPES = (
    *(Recipe("S3", cell, 32, 40, 600, 16) for cell in CELLS),
    Recipe("C3", "transformer", 32, 8, 1000, 8),
    Recipe("C3", "mamba", 32, 8, 1000, 8),
    *(Recipe("A5-generators", cell, 64, 24, 2000, 16) for cell in CELLS),
    Recipe("S3", "transformer", 32, 8, 2000, 8),
)
SEEDS, LEARNED, SEQUENCES = (0, 1, 2), 0.9, 1024


def build(recipe: Recipe, seed: int) -> nn.Module:
    """Return the untrained network. The transformer and the Mamba have two layers."""
    task = models.tracking_task(recipe.task)
    if recipe.model in CELLS:
        return models.Tracker(task, recipe.model, width=recipe.width)
    import transformers

    shared = {"vocab_size": task.words, "hidden_size": recipe.width, "num_hidden_layers": 2}
    shared |= {"tie_word_embeddings": False, "bos_token_id": None, "eos_token_id": None}
    if recipe.model == "mamba":
        config = transformers.MambaConfig(state_size=4, pad_token_id=None, **shared)
    else:
        dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
        config = transformers.GPT2Config(n_head=4, n_positions=recipe.length, **dropout, **shared)
    with seeded(seed):
        return transformers.AutoModelForCausalLM.from_config(config)


def train(recipe: Recipe, seed: int) -> nn.Module:
    task, model, width, length, steps, _ = recipe
    if model in CELLS:
        return models.train_tracker(task, model, width=width, length=length, steps=steps, seed=seed)
    network, sample = build(recipe, seed), models.tracking_task(task).sample
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.003 * min(1, (step + 1) / 50, 2 * (1 - step / steps))
        ids, targets = sample(64, length, 2**40 * (seed + 1) + step)
        nn.functional.cross_entropy(network(ids, use_cache=False).logits.mT, targets).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return network


def trained(recipe: Recipe, seed: int, path: Path) -> tuple[nn.Module, float]:
    """Return the network and its training's processor seconds. Train only if ``path`` is new."""
    if not path.exists():
        start = time.process_time()
        weights = train(recipe, seed).state_dict()
        torch.save((weights, time.process_time() - start), path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    network, (weights, seconds) = build(recipe, seed), torch.load(path)
    network.load_state_dict(weights)
    return network.eval(), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    for recipe in RECIPES:
        for seed in SEEDS:
            name = "_".join(map(str, (*recipe, seed)))
            print(name, trained(recipe, seed, folder / f"{name}.pt")[1], flush=True)


if __name__ == "__main__":
    main()
