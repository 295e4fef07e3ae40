"""Count how often discover_representation is right, silent or wrong on noisy planted models.

    python benchmarks/algebra_reliability.py [FIRST_SEED [COUNT [ANSWERS.json]]]

A seed fixes a model and its discovery. An answer is wrong if its name or its dimension is. The
file, if one is named, gets each seed's outcome, so that two versions can be compared.

docs/how-to/discover.md has the counts.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import block_diag, expm

from liegroup import discover_representation

Basis = list[np.ndarray]


def unit(size: int, row: int, column: int) -> np.ndarray:
    return np.outer(np.eye(size)[row], np.eye(size)[column])


def orthogonal(plus: int, minus: int = 0) -> Basis:
    size, signs = plus + minus, [1] * plus + [-1] * minus
    pairs = [(i, j) for i in range(size) for j in range(i)]
    return [unit(size, i, j) - signs[i] * signs[j] * unit(size, j, i) for i, j in pairs]


def with_translations(linear: Basis, size: int) -> Basis:
    return [np.pad(one, (0, 1)) for one in linear] + [unit(size + 1, i, size) for i in range(size)]


def direct(first: Basis, second: Basis) -> Basis:
    left = [block_diag(one, 0 * second[0]) for one in first]
    return left + [block_diag(0 * first[0], one) for one in second]


TURN, AFFINE = orthogonal(2), with_translations([np.eye(1)], 1)
# What is planted, the name that it should get, and its basis.
ALGEBRAS: list[tuple[str, str | None, Basis]] = [
    *((f"so({n})", f"so({n})", orthogonal(n)) for n in (3, 4)),
    *((f"so({p},{q})", f"so({p},{q})", orthogonal(p, q)) for p, q in ((2, 1), (3, 1), (2, 2))),
    *((f"se({n})", f"se({n})", with_translations(orthogonal(n), n)) for n in (2, 3)),
    *((f"se({p},1)", f"se({p},1)", with_translations(orthogonal(p, 1), p + 1)) for p in (1, 2)),
    ("heisenberg", "heisenberg", [unit(3, 0, 1), unit(3, 1, 2), unit(3, 0, 2)]),
    ("aff(1)", "aff(1)", AFFINE),
    ("two turns", "abelian", direct(TURN, TURN)),
    ("two shifts", "abelian", with_translations([], 2)),
    ("spiral", None, with_translations([TURN[0] + 0.2 * np.eye(2)], 2)),
    ("filiform", None, with_translations([np.eye(3, k=1)], 3)),
    ("aff(1) + R", None, direct(AFFINE, TURN)),
]


def noisy_model(
    matrices: np.ndarray, start: np.ndarray, readout: np.ndarray, errors: np.ndarray
) -> Callable[[torch.Tensor], np.ndarray]:
    """Return a linear model. A hash of the ids so far chooses a row of ``errors`` to add."""
    stacked = matrices.reshape(-1, len(start)).T.copy()

    def model(ids: torch.Tensor) -> np.ndarray:
        count, length = ids.shape
        states, key = np.tile(start, (count, 1)), np.ones(count, np.uint64)
        found, first = np.empty((length, count, len(readout))), np.arange(count) * len(matrices)
        for place, words in enumerate(ids.numpy().T):
            states = (states @ stacked).reshape(-1, len(start)).take(first + words, axis=0)
            key = (key + words.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(29)
            found[place] = states @ readout.T + errors.take((key >> 48).astype(int), axis=0)
        return found.swapaxes(0, 1)

    return model


def planted(seed: int) -> tuple[Callable[[torch.Tensor], np.ndarray], int, dict[str, float]]:
    """Return a model of algebra ``seed`` modulo 16, its number of words, and how it was drawn."""
    random, basis = np.random.default_rng(seed), np.array(ALGEBRAS[seed % len(ALGEBRAS)][2])
    size = basis.shape[-1]

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    def rotation(side: int) -> np.ndarray:
        return np.linalg.qr(random.normal(size=(side, side)))[0]

    step = between(0.003, 0.1) if random.random() < 1 / 3 else between(0.1, 0.7)
    noise = between(1e-5, 1e-3) if random.random() < 1 / 4 else between(1e-3, 0.05)
    # One output shows all of the algebra, unless that only shifts: then it shows one shift.
    single = random.random() < 1 / 4 and (basis[:, None] @ basis).any()
    condition, shown = between(1, 100), 1 if single else size
    # Three random elements generate any of these algebras.
    steps = step * np.tensordot(rotation(len(basis))[:3], basis, 1)
    matrices, start = expm(np.concatenate([steps, -steps])), random.normal(size=size)
    readout = (rotation(size) * np.geomspace(1, 1 / condition, size) @ rotation(size))[:shown]
    # The noise is a share of the outputs' spread. Two times in three it comes after the read-out.
    errors = random.standard_normal((2**16, size))
    errors = errors[:, :shown] if random.random() < 2 / 3 else errors @ readout.T
    ids = torch.from_numpy(random.integers(len(matrices), size=(256, 8)))
    spread = noisy_model(matrices, start, readout, 0 * errors)(ids)[:, -1].var(axis=0).mean() ** 0.5
    model = noisy_model(matrices, start, readout, errors * (noise * spread / errors.std()))
    return model, len(matrices), {"step": step, "noise": noise, "condition": condition, "k": shown}


def main() -> None:
    torch.set_num_threads(1)
    first, count = (*map(int, sys.argv[1:3]), *(100_000, 1024)[len(sys.argv[1:3]) :])
    outcomes, began = {}, time.process_time()
    for seed in range(first, first + count):
        (label, name, basis), (model, words, drawn) = ALGEBRAS[seed % len(ALGEBRAS)], planted(seed)
        found = discover_representation(model, words, seed=seed)
        if found.algebra_dimension is None:
            outcomes[seed] = "silent"
        elif (found.name, found.algebra_dimension) == (name, len(basis)):
            outcomes[seed] = "right"
        else:
            outcomes[seed] = "wrong"
            print(f"seed {seed}, {label}, {drawn}: {found.verdict}", flush=True)
    for place, (label, *_) in enumerate(ALGEBRAS):
        own = (one for seed, one in outcomes.items() if seed % len(ALGEBRAS) == place)
        print(f"{label}: {dict(sorted(Counter(own).items()))}")
    print(f"All: {dict(Counter(outcomes.values()))}, in {time.process_time() - began:.0f} s")
    if sys.argv[3:]:
        Path(sys.argv[3]).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
