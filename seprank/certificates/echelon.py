"""The rank of a matrix modulo a prime, by block elimination at the speed of a matrix product.

The top rows, a *panel*, are brought to reduced echelon form. Their pivot columns are swapped to the
left, and one matrix product clears those columns in all the rows below. What is left is a smaller
matrix, and the rank is the number of pivots. ``updates`` shows why no step rounds.

A panel has 512 rows. The tests compare ranks with FLINT's, and check that sums of 512 products are
exact while sums of 513 are not.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rnnscope_core.results import Progress as Progress

from .._checks import whole_number
from ..errors import SeprankError
from . import field
from .threads import Map, shared_map
from .updates import TERMS, TILE, Device, Host, check_room, find_device, subtract_product


def rank_modulo(
    matrix: np.ndarray, prime: int, *, device: Any = None, progress: Progress | None = None
) -> int:
    """Return the rank of a matrix of whole numbers modulo a prime below 2²³.

    A float32 matrix may be overwritten; any other takes four more bytes for each entry.
    ``device`` is as for ``certify``. ``progress(stage, done, 100)`` gets percentages of the work.
    """
    import flint

    prime = whole_number("prime", prime, most=field.PRIME_LIMIT)
    if not flint.fmpz(prime).is_prime():
        raise SeprankError(f"prime must be a prime number; got {prime}")
    if matrix.ndim != 2:
        raise SeprankError(f"matrix must have two axes; got shape {matrix.shape}")
    device = find_device(device)
    check_room(device, matrix.shape)
    with shared_map(matrix.size) as run:
        return rank_of_residues(_residues(matrix, prime), prime, run, device, progress)


def rank_of_residues(
    residues: np.ndarray, prime: int, run: Map, device: Any, progress: Progress | None
) -> int:
    """Eliminate a float32 matrix of centred residues in place, and count its pivots."""
    rows, columns = residues.shape

    def report(remaining: float) -> None:
        if progress:
            done = int(100 * (1 - remaining / max(1, _work(rows, columns))))
            progress(f"eliminating a {rows:,} × {columns:,} block", done, 100)

    def reported(shares: Iterator[float], before: int, after: int) -> Iterator[None]:
        for share in shares:
            report(after + (1 - share) * (before - after))
            yield

    host = Host(prime, run)
    worker = host if device is None else Device(prime, device)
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


def _residues(matrix: np.ndarray, prime: int) -> np.ndarray:
    reusable = matrix.dtype == np.float32 and matrix.flags.c_contiguous and matrix.flags.writeable
    residues = matrix if reusable else np.empty(matrix.shape, np.float32)
    height = max(1, 2**16 // max(1, matrix.shape[1]))
    wide = {"f": np.float64, "i": np.int64, "u": np.uint64}.get(matrix.dtype.kind, object)
    for start in range(0, len(matrix), height):
        strip = matrix[start : start + height].astype(wide)
        with np.errstate(invalid="ignore"):
            if (strip % 1 != 0).any():
                raise SeprankError("matrix must hold whole numbers")
        residues[start : start + height] = field.reduce((strip % prime).astype(np.float64), prime)
    return residues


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
