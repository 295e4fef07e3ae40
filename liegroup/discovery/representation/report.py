"""The report of `discover_representation`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rnnscope_core.results import Block, Result, Table, percent


@dataclass(frozen=True, repr=False, eq=False)
class RepresentationReport(Result):
    """The matrices by which the words act, and the Lie algebra that their logarithms generate.

    What could not be decided is None, and ``verdict`` says why.

    Attributes
    ----------
    verdict, notes
        The answer and its caveats, in words.
    words
        The ids, in the order of ``matrices``.
    singular_values
        The matricization's, over the largest. An affine constant counts as one more, of size 1.
    gap
        The ratio of the singular values on each side of ``dimension``. Without a dimension, the
        largest such ratio.
    dimension, affine
        The size d of the matrices, and whether the last coordinate is the constant 1.
    matrices, start, readout
        The output after words u, v is ``readout @ matrices[v] @ matrices[u] @ start``. The basis
        is arbitrary, so compare traces or eigenvalues and not entries.
    noise
        The largest residual of a word's fit, in standard deviations of the state's coordinates.
    error
        The relative error of the matrices' outputs on fresh sequences, by length.
    algebra_dimension, name
        Those of the Lie algebra. An algebra may have a dimension and no name.
    generators, structure_constants
        A basis E of the algebra, and c with [E[i], E[j]] = Σ c[i, j, k] E[k].
    invariants
        What the name rests on: the dimensions of the derived series, the lower central series and
        the centre, the Killing form's counts of (+, −), and whether the algebra is unimodular.
    """

    format = "liegroup.representation"

    verdict: str
    words: tuple[int, ...]
    singular_values: np.ndarray
    gap: float
    settings: Mapping[str, Any]
    dimension: int | None = None
    affine: bool | None = None
    matrices: np.ndarray | None = None
    start: np.ndarray | None = None
    readout: np.ndarray | None = None
    noise: float | None = None
    error: Mapping[int, float] = field(default_factory=dict)
    algebra_dimension: int | None = None
    name: str | None = None
    generators: np.ndarray | None = None
    structure_constants: np.ndarray | None = None
    abelian: bool | None = None
    nilpotent: bool | None = None
    solvable: bool | None = None
    semisimple: bool | None = None
    invariants: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def _blocks(self) -> list[Block]:
        values = [f"{one:.2g}" for one in self.singular_values[: (self.dimension or 5) + 3]]
        if self.dimension:
            values.insert(self.dimension, "|")
        blocks: list[Block] = [self.verdict, f"Singular values: {' '.join(values)}"]
        if self.error:
            row = ["held-out error", *map(percent, self.error.values())]
            blocks.append(Table.of_numbers(["length", *map(str, self.error)], [row]))
        return [*blocks, *self.notes]
