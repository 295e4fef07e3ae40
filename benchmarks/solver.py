"""Time liegroup.solve against 5,000 batched Adam steps through nn.GRUCell, on the seven tests.

    python benchmarks/solver.py [--sizes 64x32 280x220] [--readings ...] [--checkpoints DIR DIR]

The GRUs are trained on tweets10, unless checkpoints are given.

docs/reference/performance.md has the method and the results.
"""

import argparse
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

import liegroup
from liegroup.axioms.probe import READINGS, Probe, Trial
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
    probe = Probe.of(*inputs, reading=reading, problems=size.problems[reading])
    print(f"\n{name}, {reading}, {probe.problems} problems")
    print(
        f"{'':18}{'Adam':>16}{'early Adam':>16}{'solve, to reach':>30}{'solve, to the end':>28}\n"
        f"{'':18}{'loss':>9}{'s':>7}{'rate':>9}{'s':>7}{'ms':>10}{'v. Adam':>10}{'v. early':>10}"
        f"{'loss':>11}{'ms':>8}{'v. Adam':>9}"
    )
    ratios, ends = [], []
    for test in tests:
        fit = Trial(probe, test).fit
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
