"""Time one part of rnnscope on a GPU, against a baseline in the same run.

Each figure is a line of JSON. Times are wall-clock seconds, with the GPU's queue emptied on both
sides, and the inputs are random. ``benchmarks/gpu.py`` runs every part.

    python benchmarks/gpu_timings.py PART [--device cpu]

``--device cpu`` is a rehearsal at tiny sizes. Its figures mean nothing.
"""

import argparse
import copy
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnnscope import models


def timed(call: Callable[[], Any], device: str, rounds: int = 1) -> tuple[float, Any]:
    """Return the least time over the rounds, and the last result."""
    wait, times = torch.get_device_module(device).synchronize, []
    for _ in range(rounds):
        wait(device)
        start = time.perf_counter()
        result = call()
        wait(device)
        times.append(time.perf_counter() - start)
    return min(times), result


def report(
    case: str,
    seconds: float,
    baseline: str,
    against: float,
    target: float | None = None,
    **more: Any,
) -> None:
    """Print a figure. ``target`` is the least ratio that we aim for."""
    figure = {"case": case, "seconds": seconds, "baseline": baseline, "baseline_seconds": against}
    aim = {} if target is None else {"target": target, "met": against / seconds >= target}
    print(json.dumps({**figure, "ratio": against / seconds, **aim, **more}), flush=True)


def both_passes(module: Any, words: Tensor) -> tuple[float, Tensor]:
    def run() -> Tensor:
        output = module(words)[0]
        output.square().sum().backward()
        return output.detach()

    seconds, output = timed(run, str(words.device), rounds=6)
    return seconds, output.cpu()


def difference(case: str, found: Tensor, expected: Tensor, most: float) -> float:
    """Return the largest difference as a share of the largest entry, or stop if it is too big."""
    error = float((found - expected).abs().max() / expected.abs().max())
    if not error <= most:
        raise SystemExit(f"{case}: the outputs differ from the baseline's by {error:.1e}")
    return error


def adaptive(device: str, tiny: bool) -> None:
    """The first size has the target. The last is too wide for the kernel."""
    shapes = [(3, 2, 4)] if tiny else [(21, 64, 128), (21, 256, 256), (21, 64, 512)]
    for shape in shapes:
        words, size = torch.randn(shape, requires_grad=True), shape[-1]
        moved = words.detach().to(device).requires_grad_()
        stacked, _ = both_passes(nn.LSTM(size, size, 3, bidirectional=True).to(device), moved)
        for mode in ("steps", "layers"):
            case, model = f"{mode}, {shape}", models.AdaptiveBiLSTM(size, size, mode=mode)
            on_cpu, expected = both_passes(model, words)
            seconds, output = both_passes(model.to(device), moved)
            torch.backends.cudnn.enabled = False
            plain, _ = both_passes(model, moved)
            torch.backends.cudnn.enabled = True
            error = difference(case, output, expected, 1e-2 if size > 256 else 1e-4)
            target = 0.5 if shape == shapes[0] else None
            report(case, seconds, "three-layer bidirectional nn.LSTM", stacked, target)
            report(case, seconds, "the plain loop", plain)
            report(case, seconds, "the CPU", on_cpu, largest_difference=error)


def cells(device: str, tiny: bool) -> None:
    shape = (32, 2, 32) if tiny else (512, 16, 64)
    words = torch.randn(shape, device=device, requires_grad=True)
    for kind in (models.MinGRU, models.SelectiveSSM, partial(models.DeltaNet, head_size=32)):
        layer = kind(shape[-1], shape[-1], eigenvalues=(-1, 1), device=device)
        case, (seconds, output) = f"{type(layer).__name__}, {shape}", both_passes(layer, words)
        layer.parallel = False
        loop, expected = both_passes(layer, words)
        error = difference(case, output, expected, 1e-3)
        report(case, seconds, "its loop", loop, 10, largest_difference=error)


def compiled(device: str, tiny: bool) -> None:
    """The time loop is unrolled, so the sentences are short to keep compiling quick."""
    shape, backend = ((2, 2, 4), "aot_eager") if tiny else ((6, 64, 128), "inductor")
    model = models.AdaptiveBiLSTM(shape[-1], shape[-1], device=device)
    words = torch.randn(shape, device=device, requires_grad=True)
    eager, expected = both_passes(model, words)  # On CUDA, this is the kernel.
    whole = torch.compile(model, fullgraph=True, backend=backend)
    total, (seconds, output) = timed(partial(both_passes, whole, words), device)
    more = {"largest_difference": float((output - expected).abs().max()), "with_compiling": total}
    report(f"steps, {shape}, {backend}", seconds, "not compiled", eager, **more)


def training(device: str, tiny: bool) -> None:
    """Train one epoch on whether a text's first word is even, after a whole one to warm up."""
    random = np.random.default_rng(0)
    texts = [
        random.integers(50, size=3 if tiny else 5 + n % 30) for n in range(8 if tiny else 1280)
    ]
    examples = [(text.tolist(), int(text[0] % 2)) for text in texts]

    def epoch(network: nn.Module, place: str, mixed: bool) -> tuple[float, float]:
        options = models.TrainingOptions(epochs=1, device=place, mixed_precision=mixed)
        fresh = [copy.deepcopy(network).to(place) for _ in range(3)]
        models.train(fresh.pop(), examples, options)
        seconds, history = timed(lambda: models.train(fresh.pop(), examples, options), place, 2)
        return seconds, history.epochs[0].loss

    for name in ("adaptive-bilstm", "bilstm", "transformer"):
        estimator = models.TextClassifier(name, epochs=1, device="cpu")
        network = estimator.fit([" ".join(map(str, range(50)))] * 2, [0, 1]).model_
        on_cpu, expected = epoch(network, "cpu", False)
        seconds, loss = epoch(network, device, False)
        target = 2 if name == "adaptive-bilstm" else None
        losses = {"loss": loss, "baseline_loss": expected}
        report(f"{name}, float32", seconds, "the CPU", on_cpu, target, **losses)
        if not (tiny and name == "bilstm"):  # Few CPUs have oneDNN's LSTM in bfloat16.
            mixed, mixed_loss = epoch(network, device, True)
            losses = {"loss": mixed_loss, "baseline_loss": loss}
            report(f"{name}, mixed precision", mixed, "float32", seconds, **losses)


def probe(device: str, tiny: bool) -> None:
    import liegroup

    words, count = (24, 40) if tiny else (5000, 2000)
    sentences = [torch.randint(words, (5 + row % 25,)).tolist() for row in range(count)]
    for cell in [nn.GRU(4, 3)] if tiny else [nn.GRU(64, 32), nn.GRU(280, 220)]:
        inputs = torch.randn(words, cell.input_size), sentences
        runs = []
        for place in ("cpu", device):
            check = partial(liegroup.check_axioms, cell.to(place), *inputs, controls=[])
            check(tests=["identity"])
            seconds, results = timed(check, place)
            runs.append((seconds, {name: float(one.loss) for name, one in results.items()}))
        (on_cpu, expected), (seconds, losses) = runs
        report(str(cell), seconds, "the CPU", on_cpu, losses=losses, baseline_losses=expected)


def elimination(device: str, tiny: bool) -> None:
    from seprank.certificates.echelon import rank_modulo

    prime, random = 8_388_593, np.random.default_rng(0)
    for side in [300] if tiny else [2000, 8000]:
        matrix = random.integers(prime, size=(side, side), dtype=np.int32)
        matrix[-10:] = matrix[:10]
        on_cpu, expected = timed(partial(rank_modulo, matrix, prime), "cpu")
        on_device = partial(rank_modulo, matrix, prime, device=torch.device(device))
        seconds, rank = timed(on_device, device, rounds=2)
        if not rank == expected == side - 10:
            raise SystemExit(f"rank {side - 10} read as {expected} by NumPy and {rank} on {device}")
        report(f"side {side}", seconds, "NumPy", on_cpu, rank=rank)


def machine(device: str, tiny: bool) -> None:
    name = "a rehearsal on the CPU" if tiny else torch.cuda.get_device_name(device)
    versions = {"torch": torch.__version__, "cudnn": torch.backends.cudnn.version()}
    print(json.dumps({"device": name, "threads": torch.get_num_threads(), **versions}))


def main() -> None:
    functions = machine, adaptive, cells, compiled, training, probe, elimination
    parts = {function.__name__: function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("torch finds no GPU here; --device cpu rehearses without one")
    torch.manual_seed(0)
    warnings.filterwarnings("error", "the adaptive LSTM runs its plain loop")
    parts[options.part](options.device, options.device == "cpu")


if __name__ == "__main__":
    main()
