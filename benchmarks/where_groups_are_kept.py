"""Train small networks on groups, and find where each keeps its group.

    python benchmarks/where_groups_are_kept.py FOLDER [--quick | --stored]

FOLDER keeps each network's weights and measurements, so a second run goes on where the first
stopped. It also gets the results and their picture. The script needs the extra ``hf``.
docs/findings/where-groups-are-kept.md has the method and the results.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

import liegroup
from rnnscope import models, open_model
from rnnscope.report.figures import save_figure
from rnnscope.studies import kept_groups
from rnnscope_core.files import write_atomically
from rnnscope_core.results import as_text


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
QUICK = (Recipe("S3", "gru", 32, 16, 400, 8), Recipe("C3", "transformer", 8, 8, 2, 8))
SEEDS, LEARNED, SEQUENCES = (0, 1, 2), 0.9, 1024
SITES = {
    "transformer": {"layer 1's output": "transformer.h.0", "layer 2's output": "transformer.h.1"},
    "mamba": {
        "layer 1's output": "backbone.layers.0",
        "layer 2's output": "backbone.layers.1",
        "layer 1's convolution": "state.layers.0.conv_states.0",
        "layer 1's recurrence": "state.layers.0.recurrent_states.0",
        "layer 2's convolution": "state.layers.1.conv_states.0",
        "layer 2's recurrence": "state.layers.1.recurrent_states.0",
        "whole state": "whole state",
    },
} | {cell: {"whole state": "whole state"} for cell in CELLS}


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
    with models.seeded(seed):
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


@cache
def group_of(task: str) -> Any:
    """Return the task's own machine. All networks share it, so their irreps have the same names."""
    truth = models.tracking_task(task)
    return liegroup.discover_automaton(truth, truth.words)


def measure(recipe: Recipe, network: nn.Module, seed: int) -> dict[str, Any]:
    """Score a network on fresh sequences, and look for its task's state inside it."""
    opened, sites = open_model(network), SITES[recipe.model]
    ids, targets = models.tracking_task(recipe.task).sample(SEQUENCES, recipe.length)
    with opened.running():
        accuracy = (opened(ids).argmax(-1) == targets).double().mean(0).tolist()
    # This keeps the swaps to lengths at which the network is right, and that it was trained on.
    agreement = dict(enumerate([*accuracy, 0.0], start=1))
    report = replace(group_of(recipe.task), agreement=agreement)
    found = liegroup.localize(network, report, sites=sites.values(), seed=seed)
    record = {
        "learned": min(accuracy[: recipe.judged]) >= LEARNED,
        "accuracy": min(accuracy[: recipe.judged]),
        "final_accuracy": accuracy[-1],
        "swapped_by": found.length,
        "chance": found.chance,
        "sites": {label: site_record(found.sites[name]) for label, name in sites.items()},
    }
    if recipe.model in CELLS and recipe.task == "S3":
        record["inverse"] = inverse_losses(opened, report.machine, found.best.basis)
    return record


def site_record(site: Any) -> dict[str, Any]:
    def figures(one: Any, *names: str) -> dict[str, list[float | None]]:
        """Give each as its value, the ends of its interval, and its value without training."""
        return {x: [getattr(one, x), *one.intervals[x], one.untrained.get(x)] for x in names}

    return {
        "role": site.role,
        "size": len(site.basis),
        "dimension": site.basis.shape[1],
        **figures(site, "explained", "swap_now", "swap_later", "swap_control"),
        "irreps": {
            one.label: {"dimension": one.dimension, **figures(one, "share", "ablated", "alone")}
            for one in site.irreps
        },
    }


def inverse_losses(opened: Any, machine: Any, basis: np.ndarray) -> dict[str, float]:
    """Return the mean of |h' − h| / |h|, where h' is h after a word and then its true inverse.

    The words are those that move the state, and h is the state after 8 random words.
    """
    moves, rng = machine.transitions, np.random.default_rng(0)
    after = moves[machine.start]
    inverse = (moves[after] == machine.start).argmax(axis=1)
    words = rng.choice(np.flatnonzero(after != machine.start), SEQUENCES)
    ids = torch.tensor(np.c_[rng.integers(len(after), size=(SEQUENCES, 8)), words, inverse[words]])
    parts = [opened.read(ids, name) for name, one in opened.sites.items() if one.kind == "state"]
    states = torch.cat(parts, -1).double().numpy()

    def loss(values: np.ndarray, at: int) -> float:
        start = values[:, -3]
        return np.mean(
            np.linalg.norm(values[:, at] - start, axis=1) / np.linalg.norm(start, axis=1)
        )

    inside = states @ basis
    return {
        "whole": loss(states, -1),
        "subspace": loss(inside, -1) if basis.size else np.nan,
        "not_undone": loss(inside, -2) if basis.size else np.nan,
    }


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: rounded(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    if isinstance(value, float):
        return None if np.isnan(value) else round(value, 4)
    return value


def run(folder: Path, recipe: Recipe, seed: int) -> str:
    """Return one network's line of the results."""
    path = folder / f"{'_'.join(map(str, (*recipe, seed)))}.json"
    if not path.exists():
        network, seconds = trained(recipe, seed, path.with_suffix(".pt"))
        record = {
            **recipe._asdict(),
            "seed": seed,
            "seconds": seconds,
            **measure(recipe, network, seed),
        }
        write_atomically(path, json.dumps(rounded(record), separators=(",", ":"), allow_nan=False))
        print(f"{recipe.task}, {recipe.model}, seed {seed}: {record['accuracy']:.0%}", flush=True)
    return path.read_text("utf-8")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--quick", action="store_true", help="try two tiny networks")
    mode.add_argument("--stored", action="store_true", help="show the results that ship")
    options, path = parser.parse_args(arguments), kept_groups.STORED
    options.folder.mkdir(parents=True, exist_ok=True)
    if not options.stored:
        recipes, seeds = (QUICK, SEEDS[:1]) if options.quick else (RECIPES, SEEDS)
        lines = [run(options.folder, recipe, seed) for recipe in recipes for seed in seeds]
        path = options.folder / path.name
        write_atomically(path, "[\n" + ",\n".join(lines) + "\n]\n")
    networks = kept_groups.load(path)
    save_figure(kept_groups.draw(networks), options.folder / f"{path.stem}.png")
    print(*map(as_text, kept_groups.tables(networks)), sep="\n\n")


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
