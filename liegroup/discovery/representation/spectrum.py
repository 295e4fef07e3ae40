"""The rank of the matricization, and coordinates for its rows."""

from dataclasses import dataclass

import numpy as np

CLEAR_GAP = 10.0
FAINT_GAP = 2.5
_FAINT = 0.05


@dataclass(frozen=True)
class Spectrum:
    """The singular value decomposition of a table, after centring and scaling its columns.

    ``rank`` is the place of the last clear gap, or None. Then ``gap`` is the largest there is.
    ``later_gap`` is the largest after it.
    ``affine`` says that the mean row lies outside the span of the centred rows.
    """

    mean: np.ndarray
    scale: np.ndarray
    values: np.ndarray
    directions: np.ndarray
    rank: int | None
    gap: float
    affine: bool
    precision: float
    later_gap: float = 1.0
    muted: tuple[int, ...] = ()

    def states(self, table: np.ndarray) -> np.ndarray:
        """Return each row's coordinates, which have unit variance on the first table."""
        rows = ((table - self.mean) / self.scale).reshape(len(table), -1)
        found = rows @ self.directions.T / self.values[: self.rank]
        if self.affine:
            return np.hstack([found, np.ones((len(table), 1))])
        return found + self.directions @ (self.mean / self.scale).ravel() / self.values[: self.rank]


def read_spectrum(table: np.ndarray, precision: float) -> Spectrum:
    """Decompose a table (prefixes, suffixes, k) with every output at the same scale.

    That scale would blow up an output that should be constant and holds only noise. So if there is
    no gap, faint outputs that have no gap of their own are left faint.
    """
    spread = np.sqrt(table.var(axis=0).mean(axis=0))
    scale = np.maximum(spread, 1000 * precision * np.abs(table).mean(axis=(0, 1)))
    scale[scale == 0] = 1
    found = _decompose(table, scale, precision)
    if found.rank is not None:
        return found
    muted = [
        int(one)
        for one in np.flatnonzero((spread > 0) & (spread < _FAINT * spread.max()))
        if _decompose(table[..., [one]], scale[[one]], precision).rank is None
    ]
    if not muted:
        return found
    scale = scale.copy()
    scale[muted] = spread.max()
    second = _decompose(table, scale, precision, tuple(muted))
    return found if second.rank is None else second


def _decompose(
    table: np.ndarray, scale: np.ndarray, precision: float, muted: tuple[int, ...] = ()
) -> Spectrum:
    rows = (table / scale).reshape(len(table), -1) / np.sqrt(len(table))
    centre = rows.mean(axis=0)
    _, values, directions = np.linalg.svd(rows - centre, full_matrices=False)
    # Below the rounding error, and near the table's own size, a gap says nothing of the model.
    rounding = max(precision, 1e-14) * float(np.linalg.norm(rows))
    kept = np.maximum(values[: min(table.shape[:2]) // 2 + 1], max(rounding, 1e-300))
    gaps = kept[:-1] / kept[1:]
    clear = np.flatnonzero(gaps >= CLEAR_GAP)
    mean = table.mean(axis=0)
    if not len(clear):
        gap = float(gaps.max(initial=1))
        return Spectrum(mean, scale, values, directions[:0], None, gap, False, precision)
    rank, centre = int(clear[-1]) + 1, centre * np.sqrt(len(table))
    directions = directions[:rank]
    inside = directions @ centre
    noise = max(float(np.linalg.norm(values[rank:])), rounding)
    # An error in the directions moves the mean further, the further it lies from the origin.
    slack = noise * np.sqrt(1 + np.square(inside / values[:rank]).sum())
    affine = bool(np.linalg.norm(centre - inside @ directions) > slack)
    gap, later = float(gaps[rank - 1]), float(gaps[rank:].max(initial=1))
    return Spectrum(mean, scale, values, directions, rank, gap, affine, precision, later, muted)
