"""Time AdaptiveBiLSTM, forward plus backward, against a textbook loop and against nn.LSTM.

    python benchmarks/adaptive_lstm.py [--batches 6] [--rounds 3] [--only steps|layers]

docs/reference/performance.md has the method and the results.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from rnnscope.corpora import load_labelled
from rnnscope.models import AdaptiveBiLSTM

BATCH, SIZE, DEPTH = 64, 128, 3
TARGETS = {"shuffled": 2.5, "sorted": 1.8}
PACKED_TARGET, PADDED_TARGET = 0.9, 1.0
# Halting units (bias, scale of the weights): as initialised, varying by token, and never early.
HALTING = {"fresh": (1.0, 1.0), "varied": (0.0, 10.0), "deepest": (-1.0, 1.0)}

Batch = tuple[Tensor, Tensor]


class TextbookDirection(nn.Module):
    """Graves's algorithm on a padded batch: a cell call per step, until every row has halted."""

    def __init__(self, model: AdaptiveBiLSTM, suffix: str) -> None:
        super().__init__()
        weights = model.state_dict()
        self.cell, self.halting = nn.LSTMCell(SIZE, SIZE), nn.Linear(SIZE, 1)
        self.cell.load_state_dict(
            {name: weights[f"{name}_l0{suffix}"] for name in self.cell.state_dict()}
        )
        self.halting.load_state_dict(
            {name: weights[f"halting_{name}{suffix}"] for name in ("weight", "bias")}
        )
        self.epsilon, self.backwards = model.epsilon, bool(suffix)

    def forward(self, words: Tensor, lengths: Tensor) -> Tensor:
        h = c = words.new_zeros(len(lengths), SIZE)
        times = list(enumerate(words.unbind()))
        outputs = {}
        for t, word in reversed(times) if self.backwards else times:
            real = running = (t < lengths)[:, None]
            step_h, step_c, mixed_h, mixed_c, spent = h, c, 0.0, 0.0, h.new_zeros(len(h), 1)
            for step in range(DEPTH):
                step_h, step_c = self.cell(word, (step_h, step_c))
                p = self.halting(step_h).sigmoid()
                halts = (spent + p >= 1 - self.epsilon) | (step == DEPTH - 1)
                weight = torch.where(halts, 1 - spent, p) * running
                mixed_h, mixed_c = mixed_h + weight * step_h, mixed_c + weight * step_c
                spent, running = spent + p, running & ~halts
                if not running.any():
                    break
            h, c = torch.where(real, mixed_h, h), torch.where(real, mixed_c, c)
            outputs[t] = mixed_h
        return torch.stack([outputs[t] for t in range(len(words))])


def make_batches(lengths: np.ndarray, count: int, order: str) -> list[Batch]:
    """Take batches evenly spaced through an epoch."""
    lengths = (
        np.sort(lengths) if order == "sorted" else np.random.default_rng(0).permutation(lengths)
    )
    starts = ((np.arange(count) + 0.5) / count * (len(lengths) - BATCH)).astype(int)
    chosen = [torch.from_numpy(lengths[start : start + BATCH]) for start in starts]
    return [(torch.randn(int(n.max()), BATCH, SIZE, requires_grad=True), n) for n in chosen]


def pack(words: Tensor, lengths: Tensor) -> PackedSequence:
    return pack_padded_sequence(words, lengths, enforce_sorted=False)


def packed_call(module: nn.Module) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda words, lengths: module(pack(words, lengths))[0].data


def race(calls: list[Callable[..., Tensor]], batches: list[Batch], rounds: int) -> np.ndarray:
    """Return each call's mean milliseconds a batch."""
    upstream = torch.randn(max(len(words) for words, _ in batches) * BATCH * 2 * SIZE)
    seconds = np.empty((rounds, len(batches), len(calls)))
    for place in np.ndindex(seconds.shape):
        start = time.process_time()
        output = calls[place[2]](*batches[place[1]])
        output.backward(upstream[: output.numel()].view(output.shape))
        seconds[place] = time.process_time() - start
    return 1000 * seconds.min(axis=0).mean(axis=0)


def report(case: str, baseline: str, times: np.ndarray, target: float | None) -> None:
    ratio = times[1] / times[0]
    verdict = "" if target is None else f"target {target}: {'met' if ratio >= target else 'MISSED'}"
    print(
        f"{case:42} {times[0]:4.0f} ms  {baseline:17} {times[1]:4.0f} ms  {ratio:5.2f}x  {verdict}"
    )


def time_steps(batches: list[Batch], order: str, halting: str, rounds: int) -> None:
    model = AdaptiveBiLSTM(SIZE, SIZE, max_depth=DEPTH)
    bias, scale = HALTING[halting]
    for suffix in ("", "_reverse"):
        model.get_parameter("halting_bias" + suffix).detach().fill_(bias)
        model.get_parameter("halting_weight" + suffix).detach().mul_(scale)
    directions = [TextbookDirection(model, suffix) for suffix in ("", "_reverse")]

    def ours(words: Tensor, lengths: Tensor) -> Tensor:
        return pad_packed_sequence(model(pack(words, lengths))[0])[0]

    def textbook(words: Tensor, lengths: Tensor) -> Tensor:
        return torch.cat([direction(words, lengths) for direction in directions], dim=-1)

    with torch.no_grad():
        torch.testing.assert_close(ours(*batches[0]), textbook(*batches[0]), atol=2e-3, rtol=0)
        depth = model.ponder(pack(*batches[0])).depth.data.float().mean()
    times = race([ours, packed_call(model), textbook], batches, rounds)
    case = f"steps, {order}, {halting} (depth {depth:.2f})"
    report(case, "textbook loop", times[[0, 2]], TARGETS[order])
    report("  with our output left packed", "textbook loop", times[[1, 2]], None)


def time_layers(batches: list[Batch], order: str, rounds: int) -> None:
    model = AdaptiveBiLSTM(SIZE, SIZE, max_depth=DEPTH, mode="layers")
    stacked = nn.LSTM(SIZE, SIZE, DEPTH, bidirectional=True)
    # A bidirectional stack's upper layers read both directions; two plain stacks match our work.
    pair = [packed_call(nn.LSTM(SIZE, SIZE, DEPTH)) for _ in range(2)]
    calls = [
        packed_call(model),
        packed_call(stacked),
        lambda *batch: torch.cat([call(*batch) for call in pair], dim=-1),
        lambda words, _: model(words)[0],
        lambda words, _: stacked(words)[0],
    ]
    times = race(calls, batches, rounds)
    report(f"layers, {order}, packed", "nn.LSTM", times[[0, 1]], PACKED_TARGET)
    report(f"layers, {order}, packed", "2 one-way nn.LSTM", times[[0, 2]], None)
    report(f"layers, {order}, padded", "nn.LSTM", times[[3, 4]], PADDED_TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--batches", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=("steps", "layers"))
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    lengths = np.array([len(text.split()) for text in load_labelled("mr").texts])
    print(f"torch {torch.__version__}, one thread")
    for order in TARGETS:
        batches = make_batches(lengths, options.batches, order)
        for halting in HALTING if options.only != "layers" else ():
            time_steps(batches, order, halting, options.rounds)
        if options.only != "steps":
            time_layers(batches, order, options.rounds)
    if options.only != "steps":
        batches = make_batches(np.full(BATCH, 21), options.batches, "sorted")
        time_layers(batches, "all of length 21", options.rounds)


if __name__ == "__main__":
    main()
