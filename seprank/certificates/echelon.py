"""The rank of a matrix modulo a prime, by block elimination at the speed of a matrix product.

The top rows, a *panel*, are brought to reduced echelon form. Their pivot columns are swapped to the
left, and one matrix product clears those columns in all the rows below. What is left is a smaller
matrix, and the rank is the number of pivots. No step rounds.

A panel has 512 rows, as float64 sums that many products exactly. For a whole number |x| ≤ 2⁵³,
``field.reduce`` finds x/p with a relative error of about 2⁻⁵², so what it leaves is at most
p/2 + 2 in magnitude. The largest prime allowed is 2²³ − 15, so every residue has magnitude at most
h = 2²² − 6. An entry minus 512 products, and any part of that sum, is at most 512 h² + h. The
multiple of p that the reduction subtracts is at most h more. As 512 h² + 2h < 2⁵³, float64 holds
each of these numbers exactly, in whatever order BLAS adds. With 513 products it would not.

Between steps the residues are stored in float32, which holds every whole number up to 2²⁴.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rnnscope_core.results import Progress, silent

from ..errors import SeprankError, TooLargeError
from . import field

if TYPE_CHECKING:
    import torch

TERMS = 512
TILE = 1024  # The side of one product: large enough for BLAS to reach its full speed.
_CACHED_ENTRIES = 2**16
_DEVICE_ENTRIES = 2**25
_MIN_ENTRIES = 2**20  # A smaller matrix is done before threads would pay.

Map = Callable[..., Iterator[Any]]
DeviceName: TypeAlias = "str | torch.device | None"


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

    def store(self, values: np.ndarray) -> np.ndarray:
        """Put an array where the work is done."""
        return values

    def fetch(self, values: np.ndarray) -> np.ndarray:
        """Copy stored residues into a float64 array."""
        return values.astype(np.float64)

    def update(self, target: np.ndarray, left: np.ndarray, right: np.ndarray) -> Iterator[float]:
        """Start to take ``left @ right`` from ``target``; the result yields the share that is done.

        The update is finished only when the result has been read to its end.
        """

        def work(tile: tuple[slice, slice]) -> None:
            subtract_product(target[tile], left[tile[0]], right[:, tile[1]], self._prime)

        tiles = list(product(*map(_even_slices, target.shape)))
        return (done / len(tiles) for done, _ in enumerate(self._run(work, tiles), start=1))


class Device:
    """Keeps the matrix on a torch device, and updates it there. Its methods are ``Host``'s."""

    def __init__(self, prime: int, device: "torch.device") -> None:
        self._prime, self._device = prime, device

    def store(self, values: np.ndarray) -> "torch.Tensor":
        import torch

        return torch.from_numpy(values).to(self._device)

    def fetch(self, values: "torch.Tensor") -> np.ndarray:
        return values.cpu().numpy().astype(np.float64)

    def update(self, target: Any, left: Any, right: Any) -> Iterator[float]:
        height = max(1, _DEVICE_ENTRIES // max(TERMS, target.shape[1]))
        for start in range(0, len(target), height):
            rows = slice(start, start + height)
            total = target[rows].double().addmm_(left[rows].double(), right, alpha=-1)
            target[rows] = total.sub_((total * (1 / self._prime)).round_(), alpha=self._prime)
            yield min(1, rows.stop / len(target))


def rank_modulo(
    matrix: np.ndarray,
    prime: int,
    device: "torch.device | None" = None,
    progress: Progress = silent,
) -> int:
    """Return the rank of a matrix of whole numbers modulo a prime below 2²³."""
    residues = np.remainder(matrix, prime, out=np.empty(matrix.shape, np.float32))
    np.subtract(residues, prime, out=residues, where=residues > prime // 2)
    with shared_map(matrix.size) as run:
        return rank_of_residues(residues, prime, run, device, progress)


def rank_of_residues(
    residues: np.ndarray, prime: int, run: Map, device: "torch.device | None", progress: Progress
) -> int:
    """Eliminate a float32 matrix of centred residues in place, and count its pivots."""
    rows, columns = residues.shape

    def report(remaining: float) -> None:
        done = int(100 * (1 - remaining / max(1, _work(rows, columns))))
        progress(f"eliminating a {rows:,} × {columns:,} block", done, 100)

    def reported(shares: Iterator[float], before: int, after: int) -> Iterator[None]:
        for share in shares:
            report(after + (1 - share) * (before - after))
            yield

    host = Host(prime, run)
    worker: Any = host if device is None else Device(prime, device)
    rest = worker.store(residues)
    pending: Iterator[None] = iter(())
    report(_work(rows, columns))
    while min(rest.shape):
        pivots, basis = _reduce_panel(worker.fetch(rest[:TERMS]), prime, host, pending)
        list(pending)
        before, found, below = _work(*rest.shape), len(pivots), rest[TERMS:]
        left, rest = below[:, :found], below[:, found:]
        report(before)
        if found and min(rest.shape):
            right = worker.store(_swap_pivots_left(pivots, basis, below)[:, found:])
            # The next panel goes first, so that it is reduced while other threads update the rest.
            list(worker.update(rest[:TERMS], left[:TERMS], right))
            shares = worker.update(rest[TERMS:], left[TERMS:], right)
            pending = reported(shares, before, _work(*rest.shape))
    report(0)
    return columns - rest.shape[1]


def working_bytes(rows: int, columns: int) -> int:
    """Estimate the peak memory of an elimination: the matrix, panels, swapped columns and tiles."""
    panel = min(rows, TERMS)
    tiles = 4 * min(rows, TILE) * min(columns, TILE)
    swapped = rows * min(columns, TERMS)
    return 4 * rows * columns + 8 * (6 * panel * columns + 10 * panel**2 + swapped + tiles)


def _work(rows: int, columns: int) -> int:
    """Count an elimination's multiplications, up to a constant factor."""
    short, long = sorted((rows, columns))
    return short**2 * (3 * long - short)


def _reduce_panel(
    panel: np.ndarray, prime: int, host: Host, pending: Iterator[None]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pivot columns and the nonzero rows of the panel's reduced echelon form.

    The row operations are found on a narrow window of columns, where an identity matrix records
    them, and are then applied as one product. Rows that vanish in the window go on to the next.
    ``pending`` is work that is ahead of that product in the threads' queue.
    """
    pivots, basis = np.empty(0, np.int64), panel[:0]
    while len(window := np.flatnonzero(panel.any(axis=0))[:TERMS]):
        recorded = np.zeros((len(panel), len(window) + len(panel)))
        recorded[:, : len(window)] = panel[:, window]
        np.fill_diagonal(recorded[:, len(window) :], 1)
        places = _reduce_rows(recorded, prime)
        operations = recorded[np.argsort(places), len(window) :]
        new = window[np.sort(places[places < len(window)])]
        mixed = np.zeros_like(panel)
        mixing = host.update(mixed, -operations, panel)
        list(pending)
        list(mixing)
        leading, panel = mixed[: len(new)], mixed[len(new) :]
        list(host.update(basis, basis[:, new], leading))
        basis = np.vstack([basis, leading]) if len(basis) else leading
        pivots = np.concatenate([pivots, new])
    return pivots, basis


def _reduce_rows(rows: np.ndarray, prime: int) -> np.ndarray:
    """Bring independent rows to reduced echelon form in place, but for their order.

    Their last columns must form a lower triangular matrix. Returns each row's pivot column.
    """
    if len(rows) == 1:
        pivot = (rows[0] != 0).argmax(keepdims=True)
        rows *= pow(int(rows[0, pivot[0]]), -1, prime)
        field.reduce(rows, prime)
        return pivot
    top, bottom = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    used = rows.shape[1] - len(bottom)  # The top rows are zero from here on.
    upper = _reduce_rows(top[:, :used], prime)
    subtract_product(bottom[:, :used], bottom[:, upper], top[:, :used], prime)
    lower = _reduce_rows(bottom, prime)
    subtract_product(top, top[:, lower], bottom, prime)
    return np.concatenate([upper, lower])


def _swap_pivots_left(pivots: np.ndarray, basis: np.ndarray, rest: Any) -> np.ndarray:
    """Swap columns of both matrices, and return the basis with an identity matrix at its left."""
    front = np.arange(len(pivots))
    if np.array_equal(pivots, front):
        return basis
    leaving, coming = np.setdiff1d(front, pivots).tolist(), pivots[pivots >= len(pivots)].tolist()
    for matrix in (basis, rest):
        matrix[:, leaving + coming] = matrix[:, coming + leaving]
    return basis[(basis[:, : len(pivots)] != 0).argmax(axis=0)]


def find_device(name: DeviceName) -> "torch.device | None":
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


def check_room(device: "torch.device | None", shape: tuple[int, ...]) -> None:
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


@contextmanager
def shared_map(entries: int) -> Iterator[Map]:
    """Give a ``map`` for work on a matrix with that many entries.

    NumPy reduces modulo a prime on one thread, however many BLAS has. So each of our threads takes
    whole pieces, product and reduction together, and BLAS keeps to one thread until the block ends.
    """
    threads = 1
    if entries >= _MIN_ENTRIES:
        from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

        blas = ThreadpoolController().select(user_api="blas")
        threads = min((library["num_threads"] for library in blas.info()), default=1)
    if threads == 1:
        yield map
        return
    with blas.limit(limits=1):
        pool = ThreadPoolExecutor(threads)
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
