"""Time the scoring of every prefix with every suffix from saved states, against whole sentences.

The baseline is the plain loop: batches of whole pairs, with no cache, at the better of two batch
sizes. Times are processor seconds, the best of the rounds.

    python benchmarks/measuring.py [--model distilbert/distilgpt2] [--rounds 3]
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

import seprank
from rnnscope import models

TARGET = 1.7
BATCHES = (16, 64)


@torch.no_grad()
def whole(logits_of: Callable[[Tensor], Tensor], start: int, batch: int, *sample: Any) -> Any:
    prefixes, suffixes = sample
    pairs = torch.tensor([[start, *left, *right] for left in prefixes for right in suffixes])
    scores = [
        logits_of(ids[:, :-1]).log_softmax(-1).gather(-1, ids[:, 1:, None]).double().sum((1, 2))
        for ids in pairs.split(batch)
    ]
    return torch.cat(scores).reshape(len(prefixes), -1).numpy()


def compare(name: str, scorer: Any, logits_of: Any, size: int, half: int, rounds: int) -> None:
    sample = np.random.default_rng(0).integers(2000, size=(2, size, half)).tolist()
    plain = [functools.partial(whole, logits_of, scorer.start, batch) for batch in BATCHES]
    sides = [scorer.score_pairs, *plain]
    seconds, values = np.empty((rounds, len(sides))), []
    for index in np.ndindex(seconds.shape):
        start = time.process_time()
        values.append(sides[index[1]](*sample))
        seconds[index] = time.process_time() - start
    cached, full = seconds[:, 0].min(), seconds[:, 1:].min()
    print(
        f"{name}, {size} x {size}, halves of {half}: {cached:.2f} s, whole {full:.2f} s: "
        f"{full / cached:.1f}x (target {TARGET}); "
        f"scores differ by {np.abs(values[0] / values[1] - 1).max():.0e} of their size",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a causal model, or none")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with models.seeded(0):
        lstm = models.RecurrentLM(10_000, width=256, depth=2).eval()
    for half in (4, 16):
        scorer = seprank.RecurrentScorer(lstm)
        compare("LSTM", scorer, lambda ids: lstm(ids)[0], 32, half, options.rounds)
    if options.model != "none":
        causal = seprank.CausalScorer(options.model)
        uncached = functools.partial(causal.model, use_cache=False)
        for half in (4, 8):
            compare(options.model, causal, lambda i: uncached(i).logits, 16, half, options.rounds)
