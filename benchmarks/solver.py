"""Time liegroup.solve against 5,000 batched Adam steps through nn.GRUCell, on the seven tests.

The GRUs are trained on tweets10, unless checkpoints are given. Times are CPU time on one thread.
"To reach" is the whole of a call to solve with just enough steps to match Adam's mean loss, for
which each problem counts with the best word that it met. "Early" is Adam stopped at that same loss,
with its learning rate raised or lowered about threefold for as long as that makes it quicker.

    python benchmarks/solver.py [--sizes 64x32 280x220] [--readings ...] [--checkpoints DIR DIR]

It takes about 30 minutes. Adam starts from zero at a rate of 0.01, and "to reach" sets min_gain=0.
The problems come from held-out tweets, with 32 states each under all_states.

These are the results of one run, on an otherwise idle 2-core virtual machine (AMD EPYC). Its speed
drifts: the same 5,000 Adam steps took from 7.9 to 18.8 s, so a ratio can be out by a factor of two.
"Adam" is Adam's mean loss, and "end" is that of solve at its defaults. The two ratios are those of
Adam's and early Adam's time to "reach".

(m, n) = (64, 32), per_state, 256 problems::

  test                 Adam  Adam s  early s (rate)  reach ms  vs Adam  vs early     end  end ms
  identity           0.030%     8.1      0.04 (0.3)        29     276×      1.5×  0.004%      43
  inverse            0.842%     9.2     8.16 (0.03)        22     420×    371.4×  0.004%      34
  closure            0.083%     6.7    3.11 (0.003)        32     206×     96.4×  0.004%      34
  bracket            6.258%     8.4    8.22 (0.003)        15     568×    559.3×  0.336%      45
  sentence_closure   0.064%     7.9    2.82 (0.003)        18     438×    157.0×  0.004%      31
  composite_closure  1.082%     8.8    3.47 (0.003)         8    1052×    415.6×  0.005%      21
  composite_inverse  7.602%     6.5     6.54 (0.01)        31     212×    211.7×  0.002%      43

(m, n) = (64, 32), all_states, 32 problems::

  test                   Adam  Adam s  early s (rate)  reach ms  vs Adam  vs early      end  end ms
  identity             0.002%    17.7        0.03 (3)        35     502×      1.0×   0.006%      28
  inverse             31.213%    18.8    11.81 (0.03)       114     165×    103.7×  31.446%     108
  closure              9.010%    16.8     8.63 (0.03)       128     132×     67.5×   9.005%     110
  bracket            125.767%    16.1    16.11 (0.01)        18     893×    893.0×  73.630%      58
  sentence_closure     6.190%     7.9     7.88 (0.01)       175      45×     45.1×   6.197%      97
  composite_closure   16.938%    17.5     9.43 (0.03)        33     531×    286.7×  15.733%      94
  composite_inverse   68.034%    11.1    11.12 (0.01)        87     127×    127.3×  67.933%      95

(m, n) = (280, 220), per_state, 64 problems::

  test                  Adam  Adam s  early s (rate)  reach ms  vs Adam  vs early     end  end ms
  identity            0.078%    20.8        0.05 (1)       211      98×      0.2×  0.004%     363
  inverse             0.714%    16.5   16.61 (0.003)       212      78×     78.4×  0.004%     450
  closure             0.219%    23.2   11.98 (0.003)       304      77×     39.5×  0.004%     349
  bracket             9.888%    19.0    18.70 (0.03)       192      99×     97.6×  0.262%     527
  sentence_closure    0.225%    23.9   10.72 (0.003)       307      78×     34.9×  0.004%     431
  composite_closure   0.378%    22.4   17.39 (0.003)       309      73×     56.3×  0.004%     604
  composite_inverse  29.915%    19.2    19.19 (0.01)       117     164×    163.8×  0.003%     467

(m, n) = (280, 220), all_states, 8 problems::

  test                  Adam  Adam s  early s (rate)  reach ms  vs Adam  vs early      end  end ms
  identity            0.002%    43.2        0.05 (3)       122     354×      0.4×   0.006%     100
  inverse            34.329%    46.0     19.70 (0.1)       465      99×     42.3×  34.302%     461
  closure            10.607%    47.0    47.03 (0.01)       402     117×    117.1×  10.607%     317
  bracket            95.635%    40.5    40.48 (0.01)       216     188×    187.7×  72.232%     478
  sentence_closure    9.799%    35.0    34.98 (0.01)       416      84×     84.2×   9.800%     278
  composite_closure  24.131%    43.7    31.44 (0.03)       352     124×     89.2×  24.138%     315
  composite_inverse  73.366%    37.0    36.98 (0.01)       371     100×     99.7×  72.866%     552

The lowest ratio against Adam is on sentence_closure at (64, 32) under all_states. There the solver
at its defaults ends just above Adam's mean loss, and needs a longer search to match it. With a
slightly different GRU it may never do so. The identity only needs gates pushed shut, which Adam
does quickly at a high rate.
"""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import liegroup
from liegroup.axioms.probe import READINGS, Probe, Settings
from liegroup.solver import Options
from rnnscope import models
from rnnscope.corpora import load_labelled

STEPS, RATE = 5000, 0.01
HIGHER_RATES, LOWER_RATES = (0.03, 0.1, 0.3, 1.0, 3.0), (0.003, 0.001)
STEP_COUNTS = (0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 22, 27, 36, 48, 64, 128, 256)
TO_THE_END_TARGET = 15


@dataclass(frozen=True)
class Size:
    words: int
    units: int
    training_rate: float
    problems: dict[str, int]
    target: int


SIZES = {
    "64x32": Size(64, 32, 0.01, {"per_state": 256, "all_states": 32}, 100),
    "280x220": Size(280, 220, 0.003, {"per_state": 64, "all_states": 8}, 20),
}


def adam(
    cell: nn.GRUCell, states: Tensor, targets: Tensor, rate: float, steps: int, goal: float = 0
) -> tuple[float, float, int]:
    """Return the mean of each problem's lowest loss, the seconds and the steps taken."""
    count, each, _ = states.shape
    words = torch.zeros(count, cell.input_size, requires_grad=True)
    optimiser = torch.optim.Adam([words], lr=rate)
    states, targets = states.flatten(0, 1), targets.flatten(0, 1)
    norms, lowest = targets.norm(dim=1), torch.full((count,), math.inf)
    taken, began = 0, time.process_time()
    while taken < steps and lowest.mean() > goal:
        moved = cell(words[:, None].expand(-1, each, -1).flatten(0, 1), states)
        loss = ((moved - targets).norm(dim=1) / norms).reshape(count, each).mean(1)
        optimiser.zero_grad()
        loss.sum().backward()
        optimiser.step()
        lowest, taken = torch.minimum(lowest, loss.detach()), taken + 1
    return float(lowest.mean()), time.process_time() - began, taken


def early_adam(
    cell: nn.GRUCell, states: Tensor, targets: Tensor, goal: float, full_run: float
) -> tuple[float, float]:
    """Return the seconds and the learning rate of Adam's quickest run to the goal."""
    best, steps = (full_run, RATE), STEPS
    for rates in (HIGHER_RATES, LOWER_RATES):
        for rate in rates:
            loss, seconds, taken = adam(cell, states, targets, rate, steps, goal)
            if loss > goal:
                break
            best, steps = (seconds, rate), taken
        if steps < STEPS:
            break
    return best


def timed(work: Callable[[], liegroup.Solution], rounds: int) -> tuple[float, float]:
    """Return the mean loss, and the median seconds."""
    times = []
    for _ in range(rounds):
        began = time.process_time()
        loss = float(work().loss.mean())
        times.append(time.process_time() - began)
    return loss, sorted(times)[rounds // 2]


def time_to_reach(cell: nn.GRUCell, states: Tensor, targets: Tensor, goal: float) -> float:
    tolerance = min(1e-4, goal / 2)
    for restarts, counts in ((0, STEP_COUNTS), (1, STEP_COUNTS[6:])):
        for steps in counts:

            def work(steps: int = steps, restarts: int = restarts) -> liegroup.Solution:
                return liegroup.solve(
                    cell,
                    states,
                    targets,
                    max_steps=steps,
                    restarts=restarts,
                    tolerance=tolerance,
                    min_gain=0,
                )

            if timed(work, 1)[0] <= goal:
                return timed(work, 3)[1]
    return math.inf


def load(size: Size, checkpoint: str | None) -> tuple[nn.GRUCell, Tensor, list[list[int]]]:
    split = load_labelled("tweets10").split(seed=0)
    if checkpoint:
        saved = models.Checkpoint.load(checkpoint)
        model, sentences = saved.model, [saved.encode(text) for text in split.test.texts]
    else:
        fitted = models.TextClassifier(
            "gru",
            embedding_size=size.words,
            hidden_size=size.units,
            epochs=3,
            learning_rate=size.training_rate,
            device="cpu",
        ).fit(
            split.train.texts,
            split.train.labels,
            validation=(split.validation.texts, split.validation.labels),
        )
        model, sentences = fitted.model_, fitted.encode(split.test.texts)
    cell = nn.GRUCell(size.words, size.units).requires_grad_(False)
    weights = model.gru.state_dict()
    cell.load_state_dict({name.removesuffix("_l0"): weight for name, weight in weights.items()})
    return cell, model.embedding.weight.detach(), sentences


def compare(name: str, reading: str, inputs: tuple, tests: list[str]) -> None:
    size, cell = SIZES[name], inputs[0]
    settings = Settings.of(reading, size.problems[reading], 32)
    probe = Probe.of(*inputs, None, settings, Options())
    print(f"\n{name}, {reading}, {settings.problems} problems")
    print(
        f"{'':18}{'Adam':>16}{'early Adam':>16}{'solve, to reach':>30}{'solve, to the end':>28}\n"
        f"{'':18}{'loss':>9}{'s':>7}{'rate':>9}{'s':>7}{'ms':>10}{'v. Adam':>10}{'v. early':>10}"
        f"{'loss':>11}{'ms':>8}{'v. Adam':>9}"
    )
    ratios, ends = [], []
    for test in tests:
        fit = probe.trial(test).fit
        kept = (fit.weights > 0).all(1)
        problems = (cell, fit.context[0][kept], fit.targets[kept])
        goal, slow, _ = adam(*problems, RATE, STEPS)
        early, rate = early_adam(*problems, goal, slow)
        reach = time_to_reach(*problems, goal)
        loss, end = timed(lambda problems=problems: liegroup.solve(*problems), 3)
        ratios.append(slow / reach)
        ends.append(slow / end if loss < goal else 0)
        print(
            f"{test:18}{goal:9.3%}{slow:7.1f}{rate:9g}{early:7.2f}{1000 * reach:10.0f}"
            f"{slow / reach:9.0f}×{early / reach:9.1f}×"
            f"{loss:11.3%}{1000 * end:8.0f}{slow / end:8.0f}×",
            flush=True,
        )
    print(f"to reach: {judged(min(ratios), size.target)}")
    if (name, reading) == ("64x32", "per_state"):
        print(f"to the end, with a lower loss: {judged(min(ends), TO_THE_END_TARGET)}")


def judged(least: float, target: int) -> str:
    outcome = "met" if least >= target else "MISSED"
    return f"at least {least:.0f}×; the target of {target}× is {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--readings", nargs="+", choices=READINGS, default=READINGS[::-1])
    parser.add_argument("--tests", nargs="+", choices=liegroup.TESTS, default=liegroup.TESTS)
    parser.add_argument("--checkpoints", nargs="+", help="one folder for each size")
    arguments = parser.parse_args()
    checkpoints = arguments.checkpoints or [None] * len(arguments.sizes)
    if len(checkpoints) != len(arguments.sizes):
        parser.error("give one checkpoint for each size")
    torch.set_num_threads(1)
    for name, checkpoint in zip(arguments.sizes, checkpoints, strict=True):
        inputs = load(SIZES[name], checkpoint)
        for reading in arguments.readings:
            compare(name, reading, inputs, arguments.tests)


if __name__ == "__main__":
    main()
