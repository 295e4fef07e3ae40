"""Time check_axioms at its defaults on several cells, with every control and with none.

    python benchmarks/probe.py

docs/reference/performance.md has the method and the results.
"""

import time

import torch
from torch import nn

import liegroup

VOCABULARY = 5000


def seconds(*inputs: object, **options: object) -> float:
    began = time.process_time()
    liegroup.check_axioms(*inputs, **options)
    return time.process_time() - began


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    sentences = [torch.randint(VOCABULARY, (5 + row % 25,)).tolist() for row in range(2000)]
    cells = [nn.GRU(64, 32), nn.RNN(64, 64), nn.LSTM(64, 64), nn.LSTM(64, 64, 2), nn.GRU(280, 220)]
    seconds(cells[0], torch.randn(VOCABULARY, 64), sentences, tests=["identity"])  # the imports
    print(f"{'cell':28}{'reading':12}{'no controls':>12}{'all controls':>14}{'ratio':>7}")
    for cell in cells:
        inputs = (cell, torch.randn(VOCABULARY, cell.input_size), sentences)
        for reading in ("all_states", "per_state"):
            bare = seconds(*inputs, reading=reading, controls=[])
            full = seconds(*inputs, reading=reading)
            print(
                f"{cell!s:28}{reading:12}{bare:10.1f} s{full:12.1f} s{full / bare:6.1f}×",
                flush=True,
            )


if __name__ == "__main__":
    main()
