"""Time one part of rnnscope on a GPU, against a baseline in the same run.

Each figure is a line of JSON. Times are wall-clock seconds, with the GPU's queue emptied on both
sides, and the inputs are random. ``benchmarks/gpu.py`` runs every part.

    python benchmarks/gpu_timings.py adaptive|compiled|training|probe|elimination [--device cpu]

``--device cpu`` is a rehearsal at tiny sizes. Its figures mean nothing.
"""

import argparse
import copy
import json
import time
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


def report(case: str, seconds: float, baseline: str, against: float, **more: Any) -> None:
    figure = {"case": case, "seconds": seconds, "baseline": baseline, "baseline_seconds": against}
    print(json.dumps({**figure, "ratio": against / seconds, **more}), flush=True)


def both_passes(module: Any, words: Tensor) -> tuple[float, Tensor]:
    def run() -> Tensor:
        output = module(words)[0]
        output.square().sum().backward()
        return output.detach()

    seconds, output = timed(run, str(words.device), rounds=5)
    return seconds, output.cpu()


def adaptive(device: str, tiny: bool) -> None:
    for shape in [(3, 2, 4)] if tiny else [(21, 64, 128), (21, 256, 256)]:
        words, size = torch.randn(shape, requires_grad=True), shape[-1]
        moved = words.detach().to(device).requires_grad_()
        stacked, _ = both_passes(nn.LSTM(size, size, 3, bidirectional=True).to(device), moved)
        for mode in ("steps", "layers"):
            model = models.AdaptiveBiLSTM(size, size, mode=mode)
            on_cpu, expected = both_passes(model, words)
            seconds, output = both_passes(model.to(device), moved)
            case, error = f"{mode}, {shape}", float((output - expected).abs().max())
            report(case, seconds, "the CPU", on_cpu, largest_difference=error)
            report(case, seconds, "three-layer bidirectional nn.LSTM", stacked)


def compiled(device: str, tiny: bool) -> None:
    """The time loop is unrolled, so the sentences are short to keep compiling quick."""
    shape, backend = ((2, 2, 4), "aot_eager") if tiny else ((6, 64, 128), "inductor")
    model = models.AdaptiveBiLSTM(shape[-1], shape[-1], device=device)
    words = torch.randn(shape, device=device, requires_grad=True)
    eager, expected = both_passes(model, words)
    whole = torch.compile(model, fullgraph=True, backend=backend)
    total, (seconds, output) = timed(partial(both_passes, whole, words), device)
    more = {"largest_difference": float((output - expected).abs().max()), "with_compiling": total}
    report(f"steps, {shape}, {backend}", seconds, "not compiled", eager, **more)


def training(device: str, tiny: bool) -> None:
    """Train one epoch on whether a text's first word is even."""
    random = np.random.default_rng(0)
    texts = [
        random.integers(50, size=3 if tiny else 5 + n % 30) for n in range(8 if tiny else 1280)
    ]
    examples = [(text.tolist(), int(text[0] % 2)) for text in texts]

    def epoch(network: nn.Module, place: str, mixed: bool) -> tuple[float, float]:
        options = models.TrainingOptions(epochs=1, device=place, mixed_precision=mixed)
        models.train(copy.deepcopy(network), examples[:2], options)
        network = copy.deepcopy(network)
        seconds, history = timed(partial(models.train, network, examples, options), place)
        return seconds, history.epochs[0].loss

    for name in ("adaptive-bilstm", "bilstm", "transformer"):
        estimator = models.TextClassifier(name, epochs=1, device="cpu")
        network = estimator.fit([" ".join(map(str, range(50)))] * 2, [0, 1]).model_
        on_cpu, expected = epoch(network, "cpu", False)
        # Few CPUs have oneDNN's LSTM in bfloat16, so the rehearsal keeps it to float32.
        for mixed in (False,) if tiny and name == "bilstm" else (False, True):
            seconds, loss = epoch(network, device, mixed)
            case = f"{name}, {'mixed precision' if mixed else 'float32'}"
            report(case, seconds, "the CPU", on_cpu, loss=loss, baseline_loss=expected)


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
    parts = {f.__name__: f for f in (machine, adaptive, compiled, training, probe, elimination)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("torch finds no GPU here; --device cpu rehearses without one")
    torch.manual_seed(0)
    parts[options.part](options.device, options.device == "cpu")


if __name__ == "__main__":
    main()
