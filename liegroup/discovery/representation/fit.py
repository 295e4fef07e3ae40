"""A matrix for each word by least squares, with its noise and its error on fresh sequences."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rnnscope_core.errors import UnusableModelError

from ..queries import Queries
from .matricization import Matricization
from .spectrum import Spectrum

_COPIES = 12
_HELD_OUT = 128


@dataclass(frozen=True)
class Fit:
    """The output after words u, v is ``readout @ matrices[v] @ matrices[u] @ start``.

    ``residuals`` (words, d) is the root mean square of what each matrix misses in each coordinate.
    """

    matrices: np.ndarray
    start: np.ndarray
    readout: np.ndarray
    residuals: np.ndarray

    def copies(self, random: np.random.Generator) -> np.ndarray:
        """Return the matrices, then copies of them with noise as large as the residuals.

        A network's errors are not independent, so they are not assumed to average out.
        """
        noise = random.normal(size=(_COPIES + 1, *self.matrices.shape)) / np.sqrt(len(self.start))
        noise[0] = 0
        return self.matrices + noise * self.residuals[..., None]

    def predict(self, sequences: np.ndarray) -> np.ndarray:
        """Return the output after each sequence of (batch, length)."""
        return (_products(self.matrices, sequences, self.start[:, None]))[..., 0] @ self.readout.T


def fit_words(
    layout: Matricization, table: np.ndarray, spectrum: Spectrum, moved: Iterable[np.ndarray]
) -> Fit:
    """Solve X(prefix w) = X(prefix) Aᵀ for each word's table in ``moved``."""
    states = spectrum.states(table)
    inverse, found, residuals = np.linalg.pinv(states), [], []
    for after in map(spectrum.states, moved):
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
    fit: Fit, queries: Queries, spectrum: Spectrum, length: int, random: np.random.Generator
) -> dict[int, float]:
    """Return the relative error on fresh sequences, to four times ``length`` if the model allows.

    The outputs are centred and scaled as in the table, so that an offset flatters nothing.
    """
    lengths = {2**power for power in range(length.bit_length())} | {length, 2 * length, 4 * length}
    errors, mean = {}, spectrum.mean.mean(axis=0)
    for size in sorted(lengths):
        try:
            size = queries.longest(size)
            sequences = random.integers(len(queries.ids), size=(_HELD_OUT, size))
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
