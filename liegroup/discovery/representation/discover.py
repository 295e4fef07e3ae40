"""From a model's numeric outputs to the words' matrices and their Lie algebra."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, Table, listed, percent, silent

from ...inputs import check_int, check_seed
from ..queries import Model, Queries, Text, Word, opening_the_model
from .algebra import (
    Algebra,
    NoAlgebraError,
    generated_algebra,
    has_inverses,
    logarithm,
    word_logarithms,
)
from .fit import (
    CLEAR_GAP,
    FAINT_GAP,
    Fit,
    HankelSpectrum,
    Matricization,
    fit_words,
    held_out_error,
    read_floor,
    read_spectrum,
)

MAX_DIMENSION = 64
MAX_LENGTH = 256
MAX_OUTPUTS = 256
MAX_ERROR = 0.25
NAMING_GAP = 20.0
SHIFTING_GAP = 100.0
CLEAR_TURN = 10.0
FINE_NOISE = 0.25
COARSE_NOISE = 1.5


@dataclass(frozen=True, repr=False, eq=False)
class RepresentationReport(Result):
    """The matrices by which the words act, and the Lie algebra that their logarithms generate.

    What could not be decided is None, and ``verdict`` says why. :doc:`/how-to/discover` defines
    the ``name``, the ``error`` and the ``notes``.

    Attributes
    ----------
    words
        The ids, or the phrases of ids, in the order of ``matrices``.
    prefix, suffix
        The ids put round every sequence.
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
    algebra_dimension, generators, structure_constants
        The Lie algebra's dimension, a basis E of it, and c with [E[i], E[j]] = Σ c[i, j, k] E[k].
    invariants
        What the name rests on: the dimensions of the derived series, the lower central series and
        the centre, the Killing form's counts of (+, −), and whether the algebra is unimodular.
    """

    format = "liegroup.representation"

    verdict: str
    words: tuple[Word, ...]
    singular_values: np.ndarray
    gap: float
    settings: Mapping[str, int]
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
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()

    def _blocks(self) -> list[Block]:
        values = [f"{one:.2g}" for one in self.singular_values[: (self.dimension or 5) + 3]]
        if self.dimension:
            values.insert(self.dimension, "|")
        blocks: list[Block] = [self.verdict, f"Singular values: {' '.join(values)}"]
        if self.error:
            row = ["held-out error", *map(percent, self.error.values())]
            blocks.append(Table.of_numbers(["length", *map(str, self.error)], [row]))
        return [*blocks, *self.notes]


@opening_the_model
def discover_representation(
    model: Model,
    words: int | Iterable[int | Text],
    *,
    prefix: Text = (),
    suffix: Text = (),
    seed: int = 0,
    length: int = 16,
    max_dimension: int = 32,
    max_queries: int = 2_000_000,
    progress: Progress | None = None,
) -> RepresentationReport:
    """Find a matrix for each word from a model's outputs, and name the matrices' Lie algebra.

    Here two words turn a point about two axes, and only its first coordinate is shown.

    >>> from scipy.spatial.transform import Rotation
    >>> turns = Rotation.from_rotvec([[0.4, 0, 0], [0, 0.4, 0]]).as_matrix()
    >>> def model(ids):
    ...     points = np.ones((len(ids), 3, 1))
    ...     for column in ids.numpy().T:
    ...         points = turns[column] @ points
    ...     return points[:, 0]
    >>> found = discover_representation(model, 2)
    >>> found.dimension, found.name
    (3, 'so(3)')

    :doc:`/how-to/discover` lists the names, and :doc:`/mathematics/groups` gives the method.

    Parameters
    ----------
    model, words, prefix, suffix, seed, progress
        As in :func:`discover_automaton`, but the model's outputs are read as numbers.
    length
        The longest sequence that the matrices are fitted on. Keep it within the lengths on which
        the model is accurate. The error is measured to four times this.
    max_dimension
        The largest matrices to fit.
    max_queries
        The most sequences to fit on. A job that needs more is refused before it starts. Scoring
        the fit, and the second look for a faint coordinate, come on top.
    """
    seed, length = check_seed(seed), check_int("length", length, 4, MAX_LENGTH)
    max_dimension = check_int("max_dimension", max_dimension, 1, MAX_DIMENSION)
    max_queries = check_int("max_queries", max_queries)
    queries = Queries(model, words, prefix=prefix, suffix=suffix)
    random = np.random.default_rng(seed)
    check_int("the number of outputs", queries.outputs, 1, MAX_OUTPUTS)
    if (longest := queries.longest(length)) < length:
        raise LiegroupError(
            f"length is {length}, and the model takes at most {longest} words ({queries.refusal})"
        )
    layout, count = Matricization(queries, length, max_dimension, random), queries.count
    if (cost := layout.cost * (count + 1)) > max_queries:
        raise LiegroupError(
            f"{count:,} words need {cost:,} sequences, and max_queries is {max_queries:,}; "
            "give fewer words or raise it"
        )

    table = layout.table()
    spectrum = read_spectrum(table, queries.precision)
    values = spectrum.values[: 2 * max_dimension + 4] / (spectrum.values[0] or 1)
    report = RepresentationReport(
        verdict="",
        words=queries.words,
        prefix=queries.prefix,
        suffix=queries.suffix,
        singular_values=np.r_[[1.0] * spectrum.affine, values],
        gap=spectrum.gap,
        settings={"seed": seed, "length": length, "max_dimension": max_dimension},
    )
    if spectrum.rank is None or spectrum.rank + spectrum.affine > max_dimension:
        return replace(report, verdict=_why_no_dimension(spectrum, table, max_dimension))

    fit, affine = fit_words(layout, table, spectrum, progress or silent)
    error, size = held_out_error(fit, queries, spectrum, length, random), len(fit.start)
    report = replace(
        report,
        dimension=size,
        affine=spectrum.affine,
        matrices=fit.matrices,
        start=fit.start,
        readout=fit.readout,
        noise=float(fit.residuals.max()),
        error=error,
        notes=tuple(_notes(spectrum, error, length, queries.refusal)),
    )
    opening = f"The outputs have dimension {size}, by a gap of {spectrum.gap:.3g}."
    copies = fit.copies(random)
    try:
        _check_fit(spectrum, error[length])
        algebra = generated_algebra(word_logarithms(copies, queries.words, random))
        flat, faint = read_floor(table, spectrum)
        if flat and not faint and max(error) > length:
            longer = Matricization(queries, max(error), max_dimension, random)
            faint = _is_faint_later(longer, spectrum)
        if faint:
            raise NoAlgebraError(
                "A further part of the state stands above the noise, and is too faint to fit. "
                "The algebra could be another with it."
            )
        _check_zeros(algebra, affine, spectrum, random, flat=flat)
    except NoAlgebraError as reason:
        return replace(report, verdict=f"No Lie algebra. {opening} {reason}")
    notes = report.notes
    if algebra.algebra_dimension and not algebra.semisimple:
        notes += (
            "The outputs show only what rises above their noise. A bracket that is far fainter "
            "than that reads as zero, as a small patch of a sphere looks like a plane.",
        )
    if not has_inverses(copies):
        notes += ("Some word has no inverse among the words, so they may form only a semigroup.",)
    return replace(report, **vars(algebra), verdict=f"{_describe(algebra)} {opening}", notes=notes)


def _check_fit(spectrum: HankelSpectrum, error: float) -> None:
    if not error <= MAX_ERROR:
        raise NoAlgebraError(f"The matrices miss fresh outputs by {percent(error)}.")
    if spectrum.gap < NAMING_GAP:
        raise NoAlgebraError(
            f"An algebra needs a gap of {NAMING_GAP:.0f}, because part of the state can hide "
            "under a smaller one."
        )
    if spectrum.later_gap >= FAINT_GAP:
        raise NoAlgebraError(
            f"A second gap, of {spectrum.later_gap:.2g}, hints at a part of the state that is too "
            "faint to fit. The algebra could be another with it."
        )


def _is_faint_later(longer: Matricization, spectrum: HankelSpectrum) -> bool:
    """Look for a faint coordinate on longer sequences, which move it further."""
    try:
        with np.errstate(over="raise"):
            return read_floor(longer.table(), spectrum)[1]
    except (LiegroupError, FloatingPointError):  # It overflows there, and so shows nothing.
        return False


def _check_zeros(
    algebra: Algebra,
    affine: Fit,
    spectrum: HankelSpectrum,
    random: np.random.Generator,
    *,
    flat: bool,
) -> None:
    """Ask for evidence that what was read as zero is not merely small."""

    def changes(share: float) -> bool:
        try:
            other = generated_algebra(logarithm(affine.copies(random, share)))
        except NoAlgebraError:
            return True
        return other.invariants != algebra.invariants or (
            other.algebra_dimension != algebra.algebra_dimension
        )

    # Related errors do not average out, and alone can make a shift as large as the residuals.
    if not spectrum.affine and changes(1) and (flat or changes(COARSE_NOISE)):
        raise NoAlgebraError(
            "The noise hides whether the words also shift the state, and the algebra depends on it."
        )
    # A shift has no size of its own, so only turns and stretches say how large a bracket would be.
    turn = np.abs(np.linalg.eigvals(affine.matrices) - 1).max()
    shifting = turn < CLEAR_TURN * affine.residuals.max()
    if shifting and spectrum.gap < SHIFTING_GAP:
        raise NoAlgebraError(
            "No word turns or stretches the state by much more than the noise. Such words need a "
            f"gap of {SHIFTING_GAP:.0f}, because small turns about a far centre look like shifts."
        )
    # Independent errors average out in the fit, so a value well under the residuals can be real.
    if (shifting or (flat and algebra.abelian)) and changes(FINE_NOISE):
        raise NoAlgebraError(
            "A motion or a bracket is smaller than the noise of one output, and too large to be "
            "called zero. The algebra depends on it."
        )


def _why_no_dimension(spectrum: HankelSpectrum, table: np.ndarray, max_dimension: int) -> str:
    if spectrum.rank is not None:
        return (
            f"No answer: the outputs have dimension {spectrum.rank + spectrum.affine}, "
            f"and max_dimension is {max_dimension}."
        )
    if (table == table[0]).all():
        return "No answer: the outputs do not depend on the words, so there is no gap to find."
    return (
        f"No answer: the singular values have no clear gap. The largest is {spectrum.gap:.2g}, and "
        f"a clear one is {CLEAR_GAP:.0f}. So no small linear representation was found."
    )


def _describe(algebra: Algebra) -> str:
    size = algebra.algebra_dimension
    if not size:
        return "Every word acts as the identity, so the Lie algebra is trivial."
    if algebra.abelian:
        return f"The words' logarithms generate an abelian Lie algebra of dimension {size}."
    kinds = (one for one in ("nilpotent", "solvable", "semisimple") if getattr(algebra, one))
    return (
        f"The words' logarithms generate {algebra.name or 'an unnamed Lie algebra'}, which has "
        f"dimension {size} and is {next(kinds, 'neither solvable nor semisimple')}."
    )


def _notes(
    spectrum: HankelSpectrum, error: dict[int, float], length: int, refusal: str
) -> Iterator[str]:
    if spectrum.affine:
        yield "The last coordinate is a constant, for an offset or for words that translate."
    if spectrum.muted:
        outputs = listed([str(one) for one in spectrum.muted])
        yield f"These outputs vary little and have no gap, so they were read as noise: {outputs}."
    if late := [size for size, one in error.items() if size > length and not one <= MAX_ERROR]:
        yield f"By length {late[0]} the model no longer follows the matrices."
    if max(error) < 4 * length:
        cause = refusal or "its outputs overflow"
        yield f"The fit was scored to {max(error):,} words, as the model takes no more ({cause})."
