"""The step that takes nearly all of an elimination's time: subtracting a product, exactly.

Why ``TERMS`` products can be summed in float64. Let x be a whole number with |x| ≤ 2⁵³. Then
``field.reduce`` finds x/p with a relative error of about 2⁻⁵², so what it leaves is at most
p/2 + 2 in magnitude. The largest prime allowed is 2²³ − 15, so every residue has magnitude at most
h = 2²² − 6. An entry minus 512 products, and any part of that sum, is at most 512 h² + h. The
multiple of p that the reduction subtracts is at most h more. As 512 h² + 2h < 2⁵³, float64 holds
each of these numbers exactly, in whatever order BLAS adds. With 513 products it would not.

Between steps the residues are stored in float32, which holds every whole number up to 2²⁴.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from ..errors import SeprankError, TooLargeError
from . import field
from .threads import Map

TERMS = 512
TILE = 1024  # The side of one product: large enough for BLAS to reach its full speed.
_CACHED_ENTRIES = 2**16
_DEVICE_ENTRIES = 2**25


def subtract_product(target: np.ndarray, left: np.ndarray, right: np.ndarray, prime: int) -> None:
    """Take ``left @ right``, of at most ``TERMS`` terms, from ``target`` modulo the prime."""
    products = left.astype(np.float64, copy=False) @ right
    height = max(1, _CACHED_ENTRIES // target.shape[1])
    for start in range(0, len(target), height):
        part, total = target[start : start + height], products[start : start + height]
        part[:] = field.reduce(np.subtract(part, total, out=total), prime)


class Host:
    """Keeps the matrix in NumPy, and updates it tile by tile."""

    def __init__(self, prime: int, run: Map) -> None:
        self._prime, self._run = prime, run

    def store(self, values: np.ndarray) -> Any:
        """Put an array where the work is done."""
        return values

    def fetch(self, values: Any) -> np.ndarray:
        """Copy stored residues into a float64 array."""
        return values.astype(np.float64)

    def update(self, target: Any, left: Any, right: Any) -> Iterator[float]:
        """Start to take ``left @ right`` from ``target``; the result yields the share that is done.

        The update is finished only when the result has been read to its end.
        """

        def work(tile: tuple[slice, slice]) -> None:
            subtract_product(target[tile], left[tile[0]], right[:, tile[1]], self._prime)

        tiles = list(product(*map(_even_slices, target.shape)))
        return (done / len(tiles) for done, _ in enumerate(self._run(work, tiles), start=1))


class Device:
    """Keeps the matrix on a torch device, and updates it there. Its methods are ``Host``'s."""

    def __init__(self, prime: int, device: Any) -> None:
        self._prime, self._device = prime, device

    def store(self, values: np.ndarray) -> Any:
        """Put an array where the work is done."""
        import torch

        return torch.from_numpy(values).to(self._device)

    def fetch(self, values: Any) -> np.ndarray:
        """Copy stored residues into a float64 array."""
        return values.cpu().numpy().astype(np.float64)

    def update(self, target: Any, left: Any, right: Any) -> Iterator[float]:
        """Take ``left @ right`` from ``target``, yielding the share that is done."""
        height = max(1, _DEVICE_ENTRIES // max(TERMS, target.shape[1]))
        for start in range(0, len(target), height):
            rows = slice(start, start + height)
            total = target[rows].double().addmm_(left[rows].double(), right, alpha=-1)
            target[rows] = total.sub_((total * (1 / self._prime)).round_(), alpha=self._prime)
            yield min(1, rows.stop / len(target))


def find_device(name: Any) -> Any:
    """Return the torch device that is asked for, or None where NumPy is to do the work."""
    if name is None or name == "cpu":
        return None

    import torch

    if name == "auto":
        return torch.device("cuda") if torch.cuda.is_available() else None
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise SeprankError(f"device must be auto, cpu, cuda or cuda:N; got {name!r}")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SeprankError(f"torch finds no device {str(device)!r} here; use auto or cpu")
    return device


def check_room(device: Any, shape: tuple[int, ...]) -> None:
    """Refuse a matrix that the GPU's free memory cannot hold beside the work on it."""
    if device is None or device.type != "cuda":
        return

    import torch

    entries = shape[0] * shape[1]
    needed = 4 * entries + 24 * min(entries, _DEVICE_ENTRIES) + 16 * TERMS * max(shape)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if needed > (free := torch.cuda.mem_get_info(device)[0] + cached):
        raise TooLargeError(
            f"the proof needs about {needed / 2**30:,.2f} GiB on {device}, which has "
            f"{free / 2**30:,.2f} GiB free; give a smaller budget, or use the cpu"
        )


def _even_slices(length: int) -> list[slice]:
    count = -(-length // TILE)
    return [slice(length * one // count, length * (one + 1) // count) for one in range(count)]
