"""Time the scoring in the default job of ``rnnscope measure``, and find its peak memory.

    python benchmarks/measuring.py [speed] [memory] [--model distilbert/distilgpt2] [--data TEXT]

The memory is read from /proc, so that part needs Linux.

docs/reference/performance.md has the method and the results.
"""

import argparse
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

import seprank
from rnnscope import models
from rnnscope.corpora import load_text

TARGET = 4
SIZE, SIDE, GAPS, LENGTH, CUTS = 32, 4, (0, 1, 2, 4, 8), 8, (2, 4, 6)
TIMED_PREFIXES = 2
BATCH = 32
CAP = 512  # MiB
# The sample's size, the words of the vocabulary, and the tokens of a suffix.
MEMORY_CASES = ((512, 2000, 4), (2048, 100, 2))


def timed(work: Any, *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = work(*arguments, **options)
    return time.process_time() - start, result


@torch.no_grad()
def whole(scorer: Any, prefixes: Any, suffixes: Any) -> Any:
    """Return the log-probability of each token of each pair."""
    pairs = torch.tensor([[scorer.start, *left, *right] for left in prefixes for right in suffixes])
    logs = []
    for ids in pairs.split(BATCH):
        logits = scorer.model(ids[:, :-1], use_cache=False).logits
        logs.append(logits.log_softmax(-1).gather(-1, ids[:, 1:, None]))
    return torch.cat(logs).double().reshape(len(prefixes), len(suffixes), -1).numpy()


def speed(name: str, data: str | None) -> None:
    scorer, corpus = seprank.CausalScorer(name), load_text(data)
    sentences = [scorer.encode(text) for text in corpus.sample(min(len(corpus), 500)).texts]
    spent: Counter[str] = Counter()

    def clock(sign: int) -> Any:
        return lambda *_: spent.update(head=sign * time.process_time())

    def baseline(prefixes: Any, suffixes: Any) -> tuple[float, Any]:
        seconds, logs = timed(whole, scorer, prefixes[:TIMED_PREFIXES], suffixes)
        return seconds * SIZE / TIMED_PREFIXES, logs

    longest = 2 * SIDE + GAPS[-1]
    long = np.array([ids[:longest] for ids in sentences if len(ids) >= longest][:SIZE])
    each_gap = [baseline(long[:, :SIDE], long[:, SIDE : 2 * SIDE + gap])[0] for gap in GAPS]
    head = scorer.model.get_output_embeddings()
    hooks = head.register_forward_pre_hook(clock(-1)), head.register_forward_hook(clock(1))
    curve = timed(seprank.context_use, scorer, long, gaps=GAPS, size=SIZE)[0]
    for hook in hooks:
        hook.remove()

    ranks, whole_ranks, error = 0.0, 0.0, 0.0
    for cut in CUTS:
        sample = seprank.draw_sample(sentences, size=SIZE, length=LENGTH, cut=cut)
        seconds, found = timed(seprank.measure, scorer, *sample)
        plain, logs = baseline(*sample)
        ranks, whole_ranks = ranks + seconds, whole_ranks + plain
        error = max(error, np.abs(found.scores[:TIMED_PREFIXES] / logs.sum(axis=2) - 1).max())

    # The command draws the curve twice: for the model, and for its untrained twin.
    job = 2 * curve + ranks
    for part, ours, plain in (
        ("one context curve", curve, sum(each_gap)),
        ("ranks at three cuts", ranks, whole_ranks),
        (f"the whole job (target {TARGET})", job, 2 * sum(each_gap) + whole_ranks),
        ("the same, if one whole pass served every gap", job, 2 * each_gap[-1] + whole_ranks),
    ):
        print(f"{name}, {part}: {ours:.1f} s, whole {plain:.1f} s: {plain / ours:.1f}x")
    print(f"The output layer takes {spent['head'] / curve:.0%} of the curve's time.")
    print(f"Scores differ by {error:.0e} of their size.", flush=True)


def resident(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def memory(size: int, words: int, rest: int) -> None:
    with models.seeded(0):
        model = models.RecurrentLM(words, width=8, depth=1).double()
    scorer = seprank.RecurrentScorer(model, memory=CAP * 2**20)
    random, peaks = np.random.default_rng(0), {}
    prefixes = random.integers(words, size=(size, SIDE))
    suffixes = np.unique(random.integers(words, size=(2 * size, rest)), axis=0)[:size]

    def watch(stage: str, done: int, total: int) -> None:
        if done == total or stage == "resampling":
            peaks[stage] = resident("VmHWM") - before
        if stage == "resampling" and done == 2:  # The other resamples are of the same size.
            raise StopIteration

    Path("/proc/self/clear_refs").write_text("5")  # Starts this process's peak afresh.
    before = resident("VmRSS")
    with suppress(StopIteration):
        seprank.measure(scorer, prefixes, suffixes, progress=watch)
    print(
        f"LSTM of width 8, {words:,} words, {size} x {size}: the peak grows by "
        f"{peaks['scoring']:.0f} MiB in scoring, and {peaks['resampling']:.0f} MiB with the "
        f"spectra: {peaks['resampling'] / CAP:.2f} of the cap",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["memory", "speed"], help="memory, speed")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a causal model")
    parser.add_argument("--data", help="a file of sentences or a set's name; else built in")
    options = parser.parse_args()
    if "memory" in options.parts:
        for case in MEMORY_CASES:
            memory(*case)
    if "speed" in options.parts:
        speed(options.model, options.data)
