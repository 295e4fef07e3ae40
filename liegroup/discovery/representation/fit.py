"""The matrix H[prefix, (suffix, output)] of a model's outputs, its rank, and each word's matrix."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rnnscope_core.errors import LiegroupError, UnusableModelError
from rnnscope_core.results import Progress

from ..queries import Queries

_PREFIXES = 256
_CHAINS = 16
_MAX_STOPS = 16
CLEAR_GAP = 10.0
FAINT_GAP = 2.5
_FAINT = 0.05
_FLOOR = 0, 8, 24
_FLAT = 1.5
_SPIKE = 1.15
_COPIES = 12
_HELD_OUT = 128


class Matricization:
    """Random prefixes and suffixes, such that a prefix, a word and a suffix fit in ``length``.

    The suffixes are the beginnings of a few chains, so that one call of a causal model gives many.
    None is repeated, because equal rows or columns would look like a low rank.
    """

    def __init__(
        self, queries: Queries, length: int, max_dimension: int, random: np.random.Generator
    ) -> None:
        self._queries, self.words, half = queries, queries.count, length // 2
        count = math.ceil(max(_PREFIXES, 8 * max_dimension) / half)
        self.prefixes = [
            np.unique(random.integers(self.words, size=(count, size)), axis=0)
            for size in range(1, half + 1)
        ]
        longest = length - half - 1
        self._stops = np.unique(np.linspace(0, longest, _MAX_STOPS).round().astype(int))
        chains = random.integers(self.words, size=(max(_CHAINS, max_dimension // 2), longest))
        self._chains = np.unique(chains, axis=0)
        self._distinct = [
            np.unique(self._chains[:, :stop], axis=0, return_index=True)[1] if stop else [0]
            for stop in self._stops
        ]
        self.rows, self.suffixes = sum(map(len, self.prefixes)), sum(map(len, self._distinct))

    @property
    def cost(self) -> int:
        """How many sequences the model reads for one :meth:`table`."""
        return self.rows * (len(self._chains) if self._queries.is_causal else self.suffixes)

    def table(self, word: int | None = None) -> np.ndarray:
        """Return (prefixes, suffixes, k), with ``word`` between them. Suffix 0 is empty."""
        blocks = []
        for prefixes in self.prefixes:
            if word is not None:
                prefixes = np.hstack([prefixes, np.full((len(prefixes), 1), word)])
            blocks.append(self._block(prefixes))
        table = np.concatenate(blocks)
        if not np.isfinite(table).all():
            raise LiegroupError(
                "the model gave NaN or infinite outputs, so no matrices can be fitted to them"
            )
        return table

    def _block(self, prefixes: np.ndarray) -> np.ndarray:
        (count, size), chains = prefixes.shape, self._chains
        joined = np.hstack([prefixes.repeat(len(chains), axis=0), np.tile(chains, (count, 1))])
        pairs = list(zip(self._stops, self._distinct, strict=True))
        if self._queries.is_causal:
            outputs = self._queries.every(joined).reshape(count, len(chains), joined.shape[1], -1)
            return np.hstack([outputs[:, kept, size + stop - 1] for stop, kept in pairs])
        grid = joined.reshape(count, len(chains), -1)
        asked = (grid[:, kept, : size + stop].reshape(-1, size + stop) for stop, kept in pairs)
        shape = count, -1, self._queries.outputs
        return np.hstack([self._queries.last(one).reshape(shape) for one in asked])


@dataclass(frozen=True)
class HankelSpectrum:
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


def read_spectrum(table: np.ndarray, precision: float) -> HankelSpectrum:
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
) -> HankelSpectrum:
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
        return HankelSpectrum(mean, scale, values, directions[:0], None, gap, False, precision)
    rank, centre = int(clear[-1]) + 1, centre * np.sqrt(len(table))
    directions = directions[:rank]
    inside = directions @ centre
    noise = max(float(np.linalg.norm(values[rank:])), rounding)
    # An error in the directions moves the mean further, the further it lies from the origin.
    slack = noise * np.sqrt(1 + np.square(inside / values[:rank]).sum())
    affine = bool(np.linalg.norm(centre - inside @ directions) > slack)
    gap, later = float(gaps[rank - 1]), float(gaps[rank:].max(initial=1))
    return HankelSpectrum(
        mean, scale, values, directions, rank, gap, affine, precision, later, muted
    )


def read_floor(table: np.ndarray, spectrum: HankelSpectrum) -> tuple[bool, bool]:
    """Say whether what the rank leaves of a table is flat, and whether something stands above it.

    Errors that are independent between sequences give a flat run of singular values, against which
    a very faint coordinate shows. A network's errors are related, and give a steady slope.
    """
    rank = len(spectrum.directions)
    if min(table.shape[:2]) < 1.5 * (rank + _FLOOR[-1]):
        return False, False
    rows = ((table - table.mean(axis=0)) / spectrum.scale).reshape(len(table), -1)
    _, values, left = np.linalg.svd(np.linalg.qr(rows.T, "r"), full_matrices=False)
    if values[rank] <= max(spectrum.precision, 1e-14) * np.linalg.norm(table / spectrum.scale):
        return False, False
    # Unmix the outputs so that their noise is equal and unrelated. A quiet one then shows more.
    noise = (rows - left[:rank].T @ (left[:rank] @ rows)).reshape(-1, table.shape[2])
    variances, axes = np.linalg.eigh(noise.T @ noise)
    unmixed = rows.reshape(noise.shape) @ axes / np.sqrt(variances.clip(1e-8 * variances[-1]))
    values = np.linalg.svd(unmixed.reshape(rows.shape).T, compute_uv=False)
    first, middle, last = values[rank:][list(_FLOOR)]
    flat = bool(middle < _FLAT * last)
    return flat, flat and bool(first / middle > _SPIKE * middle / last)


@dataclass(frozen=True)
class Fit:
    """The output after words u, v is ``readout @ matrices[v] @ matrices[u] @ start``.

    ``residuals`` (words, d) is the root mean square of what each matrix misses in each coordinate.
    """

    matrices: np.ndarray
    start: np.ndarray
    readout: np.ndarray
    residuals: np.ndarray

    def copies(self, random: np.random.Generator, share: float = 1.0) -> np.ndarray:
        """Return the matrices, then copies of them with noise of ``share`` times the residuals.

        A network's errors are not independent, so they are not assumed to average out.
        """
        noise = random.normal(size=(_COPIES + 1, *self.matrices.shape)) / np.sqrt(len(self.start))
        noise[0] = 0
        return self.matrices + share * noise * self.residuals[..., None]

    def predict(self, sequences: np.ndarray) -> np.ndarray:
        """Return the output after each sequence of (batch, length)."""
        return (_products(self.matrices, sequences, self.start[:, None]))[..., 0] @ self.readout.T


def fit_words(
    layout: Matricization, table: np.ndarray, spectrum: HankelSpectrum, progress: Progress
) -> tuple[Fit, Fit]:
    """Solve X(prefix w) = X(prefix) Aᵀ for each word w.

    The second fit has the constant coordinate, whether or not the spectrum showed one.
    """
    affine, moved, affine_moved = replace(spectrum, affine=True), [], []
    for word in range(layout.words):
        after = layout.table(word)
        moved.append(spectrum.states(after))
        affine_moved.append(affine.states(after))
        progress("matrices", word + 1, layout.words)
    return _fit(layout, table, spectrum, moved), _fit(layout, table, affine, affine_moved)


def _fit(
    layout: Matricization, table: np.ndarray, spectrum: HankelSpectrum, moved: list[np.ndarray]
) -> Fit:
    states = spectrum.states(table)
    inverse, found, residuals = np.linalg.pinv(states), [], []
    for after in moved:
        found.append((inverse @ after).T)
        residuals.append(np.sqrt(np.square(after - states @ found[-1].T).mean(axis=0)))
    matrices, size = np.stack(found), states.shape[1]
    # The model is never given the empty sequence, so its state comes from the shortest prefixes.
    first = np.concatenate([_products(matrices, one, np.eye(size)) for one in layout.prefixes[:2]])
    start = np.linalg.lstsq(first.reshape(-1, size), states[: len(first)].ravel())[0]
    floor = max(4 * spectrum.precision, 1e-13) * np.abs(matrices).max()
    floor = max(floor, 1e-13 * np.linalg.cond(states))
    return Fit(matrices, start, (inverse @ table[:, 0]).T, np.maximum(residuals, floor))


def held_out_error(
    fit: Fit, queries: Queries, spectrum: HankelSpectrum, length: int, random: np.random.Generator
) -> dict[int, float]:
    """Return the relative error on fresh sequences, to four times ``length`` if the model allows.

    The outputs are centred and scaled as in the table, so that an offset flatters nothing.
    """
    lengths = {2**power for power in range(length.bit_length())} | {length, 2 * length, 4 * length}
    errors, mean = {}, spectrum.mean.mean(axis=0)
    for size in sorted(lengths):
        try:
            size = queries.longest(size)
            sequences = random.integers(queries.count, size=(_HELD_OUT, size))
            wanted = queries.last(sequences)
        except UnusableModelError:  # It overflows, which past the fitted length spoils no fit.
            if size <= length:
                raise
            break
        with np.errstate(all="ignore"):
            missed = np.linalg.norm((fit.predict(sequences) - wanted) / spectrum.scale)
            errors[size] = float(missed / np.linalg.norm((wanted - mean) / spectrum.scale))
    return errors


def _products(matrices: np.ndarray, sequences: np.ndarray, first: np.ndarray) -> np.ndarray:
    for words in sequences.T:
        first = matrices[words] @ first
    return first
