"""Measuring a model's separation rank on a sample."""

import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rnnscope_core.model import IdsLike, Model
from rnnscope_core.precision import FLOAT32_EPSILON
from rnnscope_core.results import Block, Progress, Result, Table, silent

from ..errors import SeprankError, check_int
from ..tensor.entries import Array
from .samples import Ids, draw_sample, read_sample, read_sentences
from .scaling import Subsample, growth, jackknife_interval, scale
from .scorers import MASKED, Scorer, SentenceScorer, checked, scorer_of

_KINDS = ("probability", "logit")
_CLEAR_GAP = 100.0
_CLIFF = 1000.0
_NEARLY_FULL = 0.9
_HALF_GRAIN = 2.0**-12
_MUCH_HIDDEN = 0.02
_RESCORED_BATCHES = (1, 2, 5, 11, 29)
# A score's rounding error, in units of ε × its size × √length. Terms of a logit may cancel.
_ROUNDING = {"probability": 0.5, "logit": 2.0}
# Lowest set bits of float64 sums of float32 terms; those of true float64 values are near 2**-52.
_FLOAT32_GRAIN = 2.0**-38
_ENDINGS = {
    "sample": ("saturated", "the rank fills the sample, so the model's own may be far higher"),
    "noise": ("noise", "the singular values fade into the noise, which may hide more of them"),
    "model": ("clear gap", "the model shows no more than this rank on these texts"),
}


@dataclass(frozen=True, eq=False)
class Measurement(Result):
    """What a sample shows of a model's separation rank. Print it for a summary in words.

    Attributes
    ----------
    rank
        The number of singular values above ``noise_floor``. It is a lower bound on the model's
        separation rank: other prefixes, or more precision, may show more.
    saturated
        Whether ``rank`` equals ``limit``, so that it measures the sample and not the model.
    limit
        The highest rank that the sample's distinct prefixes and suffixes could show.
    singular_values
        Of the scaled matrix. For probabilities the first is 1; for logits their squares sum to the
        mean square of the centred logits. Those past ``limit`` are zero whatever the model.
    noise_floor
        Three times the largest singular value of simulated noise of the scores' own size.
    score_noise
        That size: the median standard deviation allowed for the error of one score.
    effective_rank
        exp of the entropy of σ/Σσ, over the singular values σ above the floor. It grows with the
        sample, so compare it only between samples of one size.
    interval
        A 95% interval for the mean effective rank of samples of this size from the same source, if
        their rows are drawn independently. It errs on the wide side.
        None for a sample with a side below 8, and for rank 0.
    growth
        The same measures on an eighth, a quarter and a half of the sample, and on the whole.
    scores
        (prefixes, suffixes), as the model gave them.
    notes
        Whatever casts doubt on this measurement.
    """

    rank: int
    saturated: bool
    limit: int
    singular_values: Array
    noise_floor: float
    score_noise: float
    effective_rank: float
    interval: tuple[float, float] | None
    growth: tuple[Subsample, ...]
    kind: str
    cut: int
    length: int
    scores: Array
    notes: tuple[str, ...]

    _derived = ("gap", "limited_by")
    _omitted = ("scores",)

    @property
    def gap(self) -> float | None:
        """The last value above the floor over the next one; None if either is missing."""
        if self.saturated or not self.rank:
            return None
        last, following = map(float, self.singular_values[self.rank - 1 : self.rank + 1])
        return last / following if following else math.inf

    @property
    def limited_by(self) -> str:
        """What ends the count: ``"sample"``, ``"noise"`` (no clear gap), or ``"model"``."""
        if self.saturated:
            return "sample"
        if self.gap is None:  # Rank 0: logits that only add, unless noise hides everything.
            quiet = _CLEAR_GAP * self.noise_floor <= np.abs(self.scores).mean()
            return "model" if quiet and self.kind == "logit" else "noise"
        return "model" if self.gap >= _CLEAR_GAP else "noise"

    def _blocks(self) -> Iterator[Block]:
        height, width = self.scores.shape
        yield (
            f"Rank {self.rank} on {height} prefixes × {width} suffixes, cut after {self.cut} of "
            f"{self.length} tokens."
        )
        yield from rank_blocks([self])
        yield from (f"note: {note}" for note in self.notes)


def rank_blocks(found: Sequence[Measurement]) -> Iterator[Block]:
    """Yield a table with a row for each cut, and the paragraph that explains it."""
    headers = ["cut", "rank", "limit", "ended by", "noise floor", "effective rank", "95% interval"]
    rows = [
        [
            each.cut,
            each.rank,
            each.limit,
            _ENDINGS[each.limited_by][0],
            f"{each.noise_floor:.1e}",
            f"{each.effective_rank:.2f}",
            "{:.2f} to {:.2f}".format(*each.interval) if each.interval else "none",
            " ".join(f"{value:.2g}" for value in each.singular_values[:5]),
        ]
        for each in found
    ]
    yield Table.of_numbers([*headers, "largest singular values"], rows, left=(3, 7))
    reasons = dict.fromkeys(_ENDINGS[each.limited_by] for each in found)
    endings = (f"“{name.capitalize()}” means that {meaning}." for name, meaning in reasons)
    yield " ".join(["Limit is the highest rank that this sample could show.", *endings])


def measure(
    score: Model,
    prefixes: IdsLike,
    suffixes: IdsLike,
    *,
    kind: str = "probability",
    noise: float = 0.0,
    batch_size: int = 256,
    seed: int = 0,
    progress: Progress | None = None,
) -> Measurement:
    """Measure the rank of the matrix that scores every prefix followed by every suffix.

    >>> random = np.random.default_rng(0)
    >>> topics = np.log(random.dirichlet(np.ones(20), size=3))
    >>> def score(ids):  # Three topics, each drawing its words independently.
    ...     return np.logaddexp.reduce(topics[:, ids].sum(axis=-1))
    >>> found = measure(score, *random.integers(20, size=(2, 16, 4)))
    >>> found.rank, found.saturated
    (3, False)

    Parameters
    ----------
    score
        A language model or a classifier, bare (see :doc:`/how-to/your-model`) or inside a
        `RecurrentScorer`, `CausalScorer` or `ClassifierScorer`. Or a function from NumPy int64 ids
        (batch, length) to (batch,) log-probabilities or logits.
    prefixes, suffixes
        2-D arrays of ids, from different sentences. `draw_sample` makes them.
    kind
        ``"probability"`` takes the rank of exp(score), after scaling rows and columns to equal sums
        (Sinkhorn), which keeps the rank. ``"logit"`` takes the rank of the score less its row and
        column means, which is 0 if the two sides only add.
    noise
        The standard deviation of any error in the scores beyond what is found by scoring some
        pairs again and from their precision. Give it for scores that were rounded to a few digits.
    batch_size
        Sentences in each call of a plain function. A scorer makes batches under its memory cap.
    seed
        Fixes the resampling and the simulated noise.
    progress
        Called as ``progress(stage, done, total)``.

    Notes
    -----
    :doc:`/how-to/measure-rank` gives the method. The scales are taken out in log space, so
    probabilities far below 1e-300 are fine. A log-probability of −inf, or a mask such as −1e9, is
    probability 0. With float32 scores near −1,000 the noise floor is about 1e-3, and fainter
    components are missed.

    Work in float32 that arrives as float64 is recognised by its last bits, or by its shelf in the
    spectrum. If a float64 model does some steps in float32, as Llama's norms do, those steps are
    perturbed in their last bit, and the effect counts as error too.

    An error that repeats from call to call and is larger than rounding cannot be measured. A score
    cut to four decimals is an example. It usually draws a note, and ``noise`` declares it.

    The interval comes from a jackknife over prefixes and over suffixes. It covers the luck of the
    sample, and not that of training.
    """
    if kind not in _KINDS:
        raise SeprankError(f'kind must be "probability" or "logit"; got {kind!r}')
    if not (isinstance(noise, numbers.Real) and 0 <= noise < math.inf):
        raise SeprankError(f"noise must be a finite number of at least 0; got {noise!r}")
    batch_size = check_int("batch_size", batch_size)
    random = np.random.default_rng(check_int("seed", seed, min=0))
    prefixes, suffixes = read_sample("prefixes", prefixes), read_sample("suffixes", suffixes)
    scorer = scorer_of(score, kind, _examples(prefixes, suffixes), batch_size)
    progress = progress or silent

    left, rows = np.unique(prefixes, axis=0, return_inverse=True)
    right, columns = np.unique(suffixes, axis=0, return_inverse=True)
    with scorer.opened.running():
        distinct = _score(scorer, left, right, kind, batch_size, random, progress)
    cells = np.ix_(rows.ravel(), columns.ravel())
    scores, errors = distinct.values[cells], np.maximum(distinct.errors[cells], noise)
    possible = np.isfinite(distinct.values)
    limit = int(min(possible.any(axis=0).sum(), possible.any(axis=1).sum())) - (kind == "logit")

    scaled = scale(scores, errors, kind, random)
    notes = []
    if distinct.float32_errors is not None and scaled.rank >= _NEARLY_FULL * limit:
        coarse_errors = np.maximum(distinct.float32_errors[cells], noise)
        coarse = scale(scores, coarse_errors, kind, random)
        if _cliff(scaled.singular_values[: scaled.rank], at=coarse.rank):
            scaled, errors = coarse, coarse_errors
            notes.append("the spectrum ends in a shelf like float32's rounding, taken to be noise")
    rank = min(scaled.rank, limit)
    notes += _warnings(scaled.singular_values[:rank], distinct, scorer, kind, limit)
    if not scaled.balanced:
        notes.append("the scaling did not settle: the rank holds, but the effective rank is rough")
    found = Measurement(
        rank=rank,
        saturated=rank == limit,
        limit=limit,
        singular_values=scaled.singular_values,
        noise_floor=scaled.floor,
        score_noise=float(np.median(errors)),
        effective_rank=scaled.effective_rank,
        interval=jackknife_interval(scaled, kind, random, progress),
        growth=growth(scaled, scores, errors, kind, random),
        kind=kind,
        cut=prefixes.shape[1],
        length=prefixes.shape[1] + suffixes.shape[1],
        scores=scores,
        notes=tuple(notes),
    )
    hidden, total = found.singular_values[rank:].sum(), found.singular_values.sum()
    if found.limited_by == "noise" and hidden > _MUCH_HIDDEN * total:
        notes.append(
            f"{hidden / total:.0%} of the spectrum lies under the noise floor, so the effective "
            "rank and its interval may be far too low: score at a higher precision"
        )
    return replace(found, notes=tuple(notes))


def measure_cuts(
    score: Model,
    sentences: Iterable[Sequence[int]],
    *,
    size: int,
    length: int,
    cuts: Iterable[int] | None = None,
    kind: str = "probability",
    noise: float = 0.0,
    seed: int = 0,
    progress: Progress | None = None,
) -> tuple[Measurement, ...]:
    """Draw one sample of sentences, and `measure` it at each of ``cuts`` (by default, all).

    The sentences are the same at every cut. But a side of a token or two repeats often, which
    lowers ``limit`` and the effective rank whatever the model. See `draw_sample` for ``size`` and
    ``length``.
    """
    if cuts is not None and not np.iterable(cuts):
        raise SeprankError(f"cuts must list the cuts, as (2, 4) or [3]; got {cuts!r}")
    sentences = read_sentences(sentences)
    cuts = range(1, check_int("length", length, min=2)) if cuts is None else list(cuts)
    if not cuts:
        raise SeprankError("cuts must not be empty")
    samples = [draw_sample(sentences, size=size, length=length, cut=c, seed=seed) for c in cuts]
    scorer = scorer_of(score, kind, _examples(*samples[0]))

    def at(cut: int) -> Progress:
        return lambda stage, done, total: (progress or silent)(f"cut {cut}, {stage}", done, total)

    return tuple(
        measure(scorer, *sample, kind=kind, noise=noise, seed=seed, progress=at(cut))
        for cut, sample in zip(cuts, samples, strict=True)
    )


def _examples(prefixes: Ids, suffixes: Ids) -> Ids:
    """Return sentences in which every prefix and every suffix occurs."""
    places = np.arange(max(len(prefixes), len(suffixes)))
    return np.hstack([prefixes[places % len(prefixes)], suffixes[places % len(suffixes)]])


class _Scores(NamedTuple):
    """The score of every pair, and a standard deviation for the error of each.

    ``float32_errors`` is what the errors would be if a function of unknown precision had worked in
    float32. ``rescoring`` is the deviation between calls, and ``grain`` the usual size of a score's
    last non-zero bit, relative to the score.
    """

    values: Array
    errors: Array
    float32_errors: Array | None
    rescoring: float
    grain: float


def _score(
    scorer: Scorer,
    prefixes: Ids,
    suffixes: Ids,
    kind: str,
    batch_size: int,
    random: np.random.Generator,
    progress: Progress,
) -> _Scores:
    """Score every prefix with every suffix, and a few pairs again, whole and in other batches."""
    values = checked(scorer.score_pairs(prefixes, suffixes, progress), kind)
    if kind == "probability":
        values[values < values.max() - MASKED] = -np.inf
    finite = np.isfinite(values)
    if not finite.any():
        raise SeprankError("every score is -inf: the model gives the whole sample probability 0")

    cells, differences = np.flatnonzero(finite), []
    for size in _RESCORED_BATCHES:
        chosen = cells[random.integers(len(cells), size=min(size, batch_size))]
        rows, columns = np.divmod(chosen, len(suffixes))
        sentences = np.hstack([prefixes[rows], suffixes[columns]])
        differences.append(checked(scorer(sentences), kind) - values[rows, columns])
    rescoring = _root_mean_square(np.concatenate(differences)) / math.sqrt(2)
    if not math.isfinite(rescoring):
        raise SeprankError("a pair's score was finite once, and -inf when it was scored again")

    noise, grain = max(rescoring, scorer.hidden_noise(sentences)), _grain(values[finite])
    epsilon = max(scorer.score_epsilon, FLOAT32_EPSILON if grain > _FLOAT32_GRAIN else 0.0)
    sizes = np.where(finite, np.abs(values), 0)
    usual = _root_mean_square(sizes) if kind == "logit" else max(np.median(sizes[finite]), 1)
    relative = _ROUNDING[kind] * epsilon * math.sqrt(sentences.shape[1])
    opaque = isinstance(scorer, SentenceScorer)
    if not opaque and rescoring > max(0.01, 100 * relative * usual):
        raise SeprankError(
            f"scores change by about {rescoring:.2g} when sentences are scored again, so the model "
            "is random, or it keeps a state between calls, or its state does not carry the prefix"
        )
    rounding = relative * np.maximum(sizes, usual)
    doubtful = opaque and epsilon < FLOAT32_EPSILON
    coarse = np.maximum(rounding * (FLOAT32_EPSILON / epsilon), rescoring) if doubtful else None
    return _Scores(values, np.maximum(rounding, noise), coarse, rescoring, grain)


def _grain(values: Array) -> float:
    """This tells float32 results, and sums of them, that arrive as float64."""
    mantissas = np.ldexp(np.frexp(values[values != 0])[0], 53).astype(np.int64)
    return float(np.median(mantissas & -mantissas)) * 2.0**-53 if len(mantissas) else 0.0


def _root_mean_square(values: Array) -> float:
    largest = float(np.abs(values).max())
    if not 0 < largest < math.inf:
        return largest
    return largest * math.sqrt(np.mean((values / largest) ** 2))


def _cliff(counted: Array, *, at: int) -> bool:
    """Whether the values fall steeply after the first ``at``, with three or more still to come."""
    return 0 < at <= len(counted) - 3 and bool(counted[at - 1] > _CLIFF * counted[at])


def _warnings(counted: Array, scores: _Scores, scorer: Scorer, kind: str, limit: int) -> list[str]:
    notes, values = scorer.notes, scores.values[np.isfinite(scores.values)]
    if kind == "probability" and values.min() >= 0 and 0 < values.max() <= 1:
        notes.append("every score lies between 0 and 1, but they are read as log-probabilities")
    elif kind == "probability" and values.min() > 0:
        notes.append("every score is positive, unlike a log-probability: negate any loss")
    elif kind == "logit" and values.min() >= 0 and 0 < values.max() <= 1 and not notes:
        notes.append("every score lies between 0 and 1: if these are probabilities, give logits")
    if scores.rescoring > 1e-3 * max(1.0, float(np.median(np.abs(values)))):
        notes.append(f"scores change by about {scores.rescoring:.1g} from one call to the next")
    remedy = "if the scores were rounded, the rank may count noise: give its size as noise="
    cliffs = [at for at in range(len(counted)) if _cliff(counted, at=at)]
    if cliffs:
        notes.append(f"the spectrum falls steeply after value {cliffs[0]}; {remedy}")
    elif scores.grain > _HALF_GRAIN and len(counted) >= _NEARLY_FULL * limit and (values % 1).any():
        notes.append(f"the scores have no more digits than float16 holds; {remedy}")
    return notes
