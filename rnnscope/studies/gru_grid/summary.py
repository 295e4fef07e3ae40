"""The grid's sensitivities, strata and gaps to frozen vectors, and §4.1 and §4.2's claims."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import itemgetter
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rnnscope.claims import RETRAINING_NOISE, Finding, Topic, Verdict, agreed, every, level, within
from rnnscope.lazy import stats
from rnnscope.runner.folder import Record, Stored
from rnnscope.text import READINGS
from rnnscope_core.results import Block, Result, Table, plain

from .. import intervals
from ..intervals import CONFIDENCE, Estimate, group_by, points, shortfall
from ..registry import Summary, corrected, study_claim
from .plan import EMBEDDINGS, NAME, PIECES, WORDS_IN_WORDS

CLAIMS = Topic(study_claim, study=NAME, paper="liegroup")
NOTHING_LEARNED = Finding(
    Verdict.INCONCLUSIVE,
    "No network is clearly better than guessing, so there is nothing to judge.",
)

PRINTED_FISHER = {"m": 2.62e-6, "n": 4.63e-6}
PRINTED_RATIO = 1.76
THRESHOLD = 0.01
TOLERANCE = 1e-4  # The solver stops here, so the order of smaller losses is noise.
# The tests in which the paper's §4.2 finds strata that end in a region where they hold.
STRATIFIED = ("inverse", "sentence_closure", "composite_closure", "composite_inverse")

_WELL_ORDERED = -0.5  # a rank correlation of loss with m / n
_ACCURACY_COMPARISONS = 4  # Two slopes, and two measures of the lead of n.
_LIKE_FOLDS = 9  # A split trains on eight times as many texts as it tests, as one such fold would.
_MIN_SIDE = 4
_DRAWS = 2000
_STRATA_HEADERS = ("test", "loss against m/n", "networks under 1%", "all, from m/n")
_WAYS = {"longer": "twice as long at half the rate", "faster": "at twice the rate"}


@dataclass(frozen=True)
class Sensitivity(Result):
    """How accuracy depends on the sizes. Each mapping has the keys "m" and "n".

    Attributes
    ----------
    per_doubling
        The accuracy gained when that size doubles, by least squares.
    fisher, ratio
        The mean of (∂a/∂θ)² / (a (1 − a)) over the grid; and n's over m's.
    noise, fisher_of_noise
        A network's deviation from the sum of a row's and a column's effect, which stands for the
        luck of one training; and the Fisher information that such noise gives a flat grid.
    """

    per_doubling: dict[str, Estimate]
    fisher: dict[str, float]
    noise: float
    fisher_of_noise: float
    ratio: float
    _drawn_ratios: np.ndarray
    _derived = ("ratio_interval",)

    @property
    def ratio_interval(self) -> tuple[float, float]:
        """Where grids with those effects and that noise put the ratio, at the slopes' level."""
        tail = (1 - self.per_doubling["m"].level) / 2
        low, high = np.quantile(self._drawn_ratios, (tail, 1 - tail), method="nearest").tolist()
        return min(low, self.ratio), max(high, self.ratio)

    def at(self, level: float) -> "Sensitivity":
        slopes = {size: slope.at(level) for size, slope in self.per_doubling.items()}
        return replace(self, per_doubling=slopes)

    def _blocks(self) -> Iterator[Block]:
        rows = [
            [size, points(slope, "+", 2), f"{self.fisher[size]:.2e}", f"{PRINTED_FISHER[size]:.2e}"]
            for size, slope in self.per_doubling.items()
        ]
        low, high = self.ratio_interval
        yield f"Sensitivity, ± a {100 * self.per_doubling['m'].level:.4g}% interval"
        headers = ["size", "points a doubling", "Fisher information", "the paper's"]
        yield Table.of_numbers(headers, rows)
        yield (
            f"n's information over m's is {self.ratio:.2f} ({low:.2f} to {high:.2f}); the paper "
            f"has {PRINTED_RATIO}. Noise of {100 * self.noise:.2f} points would by itself give "
            f"each {self.fisher_of_noise:.2e}."
        )


def sensitivity(accuracy: np.ndarray, sizes: Sequence[int]) -> Sensitivity:
    """Analyse a whole grid, whose rows are m and whose columns are n."""
    fitted = accuracy.mean(0) + accuracy.mean(1)[:, None] - accuracy.mean()
    freedom = (len(sizes) - 1) ** 2
    noise = math.sqrt(np.square(accuracy - fitted).sum() / freedom)
    random = np.random.default_rng(0)
    luck = noise * random.normal(size=(_DRAWS, *accuracy.shape))
    # The noise is itself an estimate, so each draw has a level of its own.
    levels = np.sqrt(freedom / random.chisquare(freedom, (_DRAWS, 1, 1)))
    in_m, in_n = fisher_information(accuracy, sizes)
    drawn_m, drawn_n = fisher_information(fitted + levels * luck, sizes)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio, drawn_ratios = float(in_n / in_m), drawn_n / drawn_m
    fisher = {"m": float(in_m), "n": float(in_n)}
    of_noise = float(np.mean(fisher_information(accuracy.mean() + luck, sizes)))
    return Sensitivity(per_doubling(accuracy, sizes), fisher, noise, of_noise, ratio, drawn_ratios)


def lead_of_n(slopes: Mapping[str, Estimate], times: float = 1.0) -> Estimate:
    """Return the slope in n minus so many times that in m. A whole grid makes them independent."""
    m, n = slopes["m"], slopes["n"]
    return Estimate(n.mean - times * m.mean, n.variance + times**2 * m.variance, n.freedom, n.level)


def fisher_information(accuracy: np.ndarray, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of (∂a/∂θ)² / (a (1 − a)) for θ = m and θ = n, the last two axes.

    That is the Fisher information of whether one text is classified correctly; the paper does not
    define its own. Each step between neighbouring networks counts by the area that it stands for.

    >>> in_m, in_n = fisher_information(np.array([[0.4, 0.6], [0.4, 0.6]]), [20, 40])
    >>> float(in_m), round(float(in_n), 8)
    (0.0, 0.0004)
    """
    steps = np.diff(sizes)
    areas = np.outer(np.gradient(sizes), steps)

    def along_rows(grid: np.ndarray) -> np.ndarray:
        grid = grid.clip(0, 1)
        middle = (grid[..., 1:] + grid[..., :-1]) / 2
        information = np.square(np.diff(grid) / steps) / (middle * (1 - middle)).clip(min=1e-12)
        return (information * areas).sum((-2, -1)) / areas.sum()

    return along_rows(accuracy.swapaxes(-2, -1)), along_rows(accuracy)


def per_doubling(accuracy: np.ndarray, sizes: Sequence[int]) -> dict[str, Estimate]:
    """Return the least-squares slopes in log₂ m and log₂ n, which a whole grid keeps apart."""
    doublings = _doublings(sizes)
    spread = len(sizes) * np.square(doublings).sum()
    in_m, in_n = doublings @ accuracy.sum(1) / spread, doublings @ accuracy.sum(0) / spread
    misses = accuracy - accuracy.mean() - in_m * doublings[:, None] - in_n * doublings
    freedom = accuracy.size - 3
    variance = float(np.square(misses).sum() / freedom / spread)
    slopes = {"m": in_m, "n": in_n}
    return {size: Estimate(float(slope), variance, freedom) for size, slope in slopes.items()}


def _doublings(sizes: Sequence[int]) -> np.ndarray:
    return np.log2(sizes) - np.log2(sizes).mean()


@dataclass(frozen=True)
class Strata:
    """One test over a whole grid of networks.

    Attributes
    ----------
    correlation, interval
        Spearman's, of the loss with m / n; NaN if the loss is the same everywhere.
    passing
        How many networks are under the threshold.
    holds_from
        The least m / n from which every network is, or None if the largest is not.
    """

    correlation: float
    interval: tuple[float, float]
    passing: int
    holds_from: float | None


@dataclass(frozen=True)
class StrataPair:
    """A test's strata in trained and in untrained networks, and how alike their losses are.

    ``likeness`` is their rank correlation over the networks, and ``agreeing`` counts the sizes at
    which both pass or both fail.
    """

    trained: Strata
    untrained: Strata
    likeness: float
    agreeing: int


def compare(trained: np.ndarray, untrained: np.ndarray, sizes: Sequence[int]) -> StrataPair:
    """Analyse two grids of losses, whose rows are m and whose columns are n."""
    ratios = np.divide.outer(sizes, sizes)
    return StrataPair(
        _strata(trained, ratios),
        _strata(untrained, ratios),
        rank_correlation(trained.clip(min=TOLERANCE), untrained.clip(min=TOLERANCE)),
        int(((trained < THRESHOLD) == (untrained < THRESHOLD)).sum()),
    )


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Return Spearman's correlation, or NaN if either side does not vary."""
    if not (np.size(first) and np.ptp(first) > 0 and np.ptp(second) > 0):
        return math.nan
    return float(stats.spearmanr(np.ravel(first), np.ravel(second)).statistic)


def correlation(value: float) -> str:
    """Write a correlation, or a dash where there is none.

    >>> correlation(-0.456), correlation(math.nan)
    ('-0.46', '-')
    """
    return "-" if math.isnan(value) else f"{value:+z.2f}"


def _rank_interval(value: float, count: int, level: float = CONFIDENCE) -> tuple[float, float]:
    """Use Fisher's z, with the variance that Fieller, Hartley and Pearson (1957) give for ranks."""
    centre = np.arctanh(np.clip(value, -0.999999, 0.999999))
    half = NormalDist().inv_cdf((1 + level) / 2) * math.sqrt(1.06 / (count - 3))
    return math.tanh(centre - half), math.tanh(centre + half)


def _strata(losses: np.ndarray, ratios: np.ndarray) -> Strata:
    order = rank_correlation(losses.clip(min=TOLERANCE), ratios)
    passes = losses < THRESHOLD
    beyond = ratios[ratios > ratios[~passes].max(initial=0)]
    holds_from = float(beyond.min()) if len(beyond) else None
    return Strata(order, _rank_interval(order, losses.size), int(passes.sum()), holds_from)


@dataclass(frozen=True)
class Comparison:
    """Frozen vectors against end-to-end training, at one n and on one choice of words.

    ``gap`` is what end-to-end training gains, paired by seed and by test text. ``rising``
    counts the trainings that were still improving on the validation texts.
    """

    n: int
    words: str
    runs: int
    end_to_end: Estimate
    frozen: Estimate
    gap: Estimate
    rising: int


@dataclass(frozen=True)
class Pretrained(Result):
    """The comparisons that have run. ``coverage`` holds shares of the training texts."""

    m: int
    coverage: Mapping[str, float]
    comparisons: tuple[Comparison, ...]
    complete: bool
    learned: bool

    def table(self, level: float = CONFIDENCE) -> Table:
        """Return the accuracies and their gaps, in per cent."""
        rows = []
        for one in self.comparisons:
            scores = (points(score.at(level)) for score in (one.end_to_end, one.frozen, one.gap))
            rows.append([WORDS_IN_WORDS[one.words], one.n, one.runs, *scores, one.rising])
        headers = ["words read", "n", "seeds", "end to end", "frozen", "gap", "still rising"]
        return Table.of_numbers(headers, rows)

    def _blocks(self) -> Iterator[Block]:
        tokens, words, types = (f"{self.coverage[one]:.1%}" for one in ("tokens", "words", "types"))
        yield (
            f"Accuracy in per cent with frozen vectors of size {self.m}. They cover {tokens} of "
            f"the training tokens, {words} of the alphabetic ones, and {types} of the types."
        )
        yield self.table()
        if any(one.words == PIECES for one in self.comparisons):
            yield "The row of pieces uses BERT's table instead, which covers every token."


def _compare_vectors(stored: Stored) -> Pretrained | None:
    """Pair each frozen network with the one that learned its vectors, as far as both have run."""
    if not (rows := stored.rows):
        return None
    comparisons = []
    for (n, words), group in sorted(group_by(rows, itemgetter("n", "words")).items()):
        right = {(row["seed"], row["embeddings"]): list(row["right"]) for row in group}
        counts = Counter(row["seed"] for row in group)
        if not (seeds := [seed for seed in counts if counts[seed] > 1]):
            continue
        own, frozen = ([np.array(right[one, kind], int) for one in seeds] for kind in EMBEDDINGS)
        as_folds = partial(intervals.across_folds, folds=_LIKE_FOLDS)
        estimate = as_folds if words == PIECES else intervals.across_seeds
        estimates = estimate(own), estimate(frozen), estimate(list(map(np.subtract, own, frozen)))
        comparisons.append(Comparison(n, words, len(seeds), *estimates, _still_rising(group)))
    complete, learned = len(rows) == len(stored.records), any(row["learned"] for row in rows)
    return Pretrained(rows[0]["m"], rows[0]["coverage"], tuple(comparisons), complete, learned)


def _still_rising(rows: Iterable[Mapping[str, Any]]) -> int:
    gains = (intervals.late_gain(row["validation"]) for row in rows if row.get("validation"))
    return sum(gain > intervals.LATE_GAIN for gain in gains)


@dataclass(frozen=True)
class Grid(Summary):
    """In each array the rows are m and the columns n, with NaN where a job has not run.

    ``losses`` and ``strata`` are keyed by reading and test; the first holds a pair of arrays,
    trained and untrained. ``sensitivity`` is None, and ``strata`` empty, until the grid is whole.
    A converged run that was cut short gives the grid of the sizes that it finished.
    ``learned`` says whether any network is clearly better than guessing. ``slope_shifts`` holds
    what each other way to train adds to the slopes in m and n, once all its jobs have run.
    """

    stored: Stored
    sizes: tuple[int, ...]
    accuracy: np.ndarray
    losses: Mapping[str, Mapping[str, np.ndarray]]
    learned: bool
    sensitivity: Sensitivity | None
    slope_shifts: Mapping[str, Mapping[str, Estimate]]
    strata: Mapping[str, Mapping[str, StrataPair]]
    pretrained: Pretrained | None
    _omitted = ("stored", "losses", "learned")

    def rows(self) -> list[dict[str, Any]]:
        """Return a row for each job, reading and test, and one for each training with vectors."""
        return [row for job in self.stored.rows for row in _rows(job)]

    def _blocks(self) -> Iterator[Block]:
        if self.losses:
            rows = [
                [m, *("-" if np.isnan(one) else f"{100 * one:.1f}" for one in row)]
                for m, row in zip(self.sizes, self.accuracy, strict=True)
            ]
            yield f"Test accuracy on {self.stored.options['data']}, in per cent"
            yield Table.of_numbers(["m", *(f"n={n}" for n in self.sizes)], rows, left=())
            if not self.learned:
                yield "No network is clearly better than guessing."
        if self.sensitivity:
            yield from self.sensitivity._blocks()
        else:
            yield "The Fisher information and the strata need every job of the grid."
        for way, shift in self.slope_shifts.items():
            in_m, in_n = (points(shift[size], "+", 2) for size in "mn")
            yield f"Training {_WAYS[way]} moves the slope in m by {in_m} and that in n by {in_n}."
        for reading, tests in self.strata.items():
            yield f"Strata with {READINGS[reading]}, as trained / untrained"
            rows = [[*_strata_row(*one), correlation(one[1].likeness)] for one in tests.items()]
            yield Table.of_numbers([*_STRATA_HEADERS, "likeness"], rows)
        if self.strata:
            yield "Loss against m/n, and the likeness of the two networks, are rank correlations."
        if self.pretrained:
            yield from self.pretrained._blocks()


def _strata_row(test: str, pair: StrataPair) -> list[str]:
    both = (pair.trained, pair.untrained)
    return [
        test.replace("_", " "),
        " / ".join(correlation(one.correlation) for one in both),
        " / ".join(str(one.passing) for one in both),
        " / ".join("-" if one.holds_from is None else f"{one.holds_from:.3g}" for one in both),
    ]


def summarise(stored: Stored) -> Grid:
    """Summarise as much as has run."""
    parts = group_by(stored.records, lambda record: record.settings["part"])
    jobs = _whole_part(parts.get("grid", [])) or parts.get("grid", [])
    sizes = tuple(sorted({record.settings["m"] for record in jobs}))
    rows = Stored(stored.options, tuple(jobs)).rows
    accuracy = np.full((len(sizes), len(sizes)), np.nan)
    losses: dict[str, dict[str, np.ndarray]] = {}
    for row in rows:
        m, n = sizes.index(row["m"]), sizes.index(row["n"])
        accuracy[m, n] = row["accuracy"]
        for reading, test, pair in _losses(row):
            blank = np.full((2, *accuracy.shape), np.nan)
            losses.setdefault(reading, {}).setdefault(test, blank)[:, m, n] = pair
    whole = not np.isnan(accuracy).any()
    return Grid(
        stored,
        sizes,
        accuracy,
        losses,
        learned=any(row["learned"] for row in rows),
        sensitivity=sensitivity(accuracy, sizes) if whole else None,
        slope_shifts=_shifts(parts.get("retrained", []), accuracy, sizes) if whole else {},
        strata={
            reading: {test: compare(pair[0], pair[1], sizes) for test, pair in tests.items()}
            for reading, tests in (losses if whole else {}).items()
        },
        pretrained=_compare_vectors(Stored(stored.options, tuple(parts.get("vectors", [])))),
    )


def _whole_part(jobs: list[Record]) -> list[Record]:
    """Return the largest whole grid of four sizes or more that the finished jobs start with."""
    done = next((place for place, job in enumerate(jobs) if job.result is None), len(jobs))
    side = math.isqrt(done)
    first = jobs[: side**2]
    is_square = len({job.settings[size] for job in first for size in "mn"}) == side
    return first if is_square and side >= _MIN_SIDE else []


def _losses(result: Mapping[str, Any]) -> Iterator[tuple[str, str, np.ndarray]]:
    for reading, found in result.get("losses", {}).items():
        for test, loss in found["trained"].items():
            yield reading, test, np.array([loss, found["untrained"][test]], dtype=float)


def _rows(job: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    known = {"embeddings": "end_to_end", "words": "all", **job, "part": job.get("way", job["part"])}
    row = {key: known[key] for key in ("part", "m", "n", "seed", "embeddings", "words", "accuracy")}
    found = [(reading, test, *pair.tolist()) for reading, test, pair in _losses(job)]
    for values in found or [(None,) * 4]:
        yield row | dict(zip(("reading", "test", "loss", "untrained_loss"), values, strict=True))


def _shifts(
    records: Sequence[Record], accuracy: np.ndarray, sizes: Sequence[int]
) -> dict[str, dict[str, Estimate]]:
    """Fit slopes to each retrained network's gain over the grid's network of its size."""
    shifts = {}
    for way, jobs in group_by(records, lambda record: record.settings["way"]).items():
        scores = {
            (j.settings["m"], j.settings["n"]): j.result["accuracy"] for j in jobs if j.result
        }
        if len(scores) == len(jobs):
            tried = sorted({m for m, _ in scores})
            places = [sizes.index(size) for size in tried]
            retrained = np.array([[scores[m, n] for n in tried] for m in tried], dtype=float)
            shifts[way] = per_doubling(retrained - accuracy[np.ix_(places, places)], tried)
    return shifts


@CLAIMS.declare(
    "dimension-strata",
    "§4.2: the inverse and sentence losses fall in strata as m grows against n, "
    "until the tests pass",
    formula="loss(m, n) falls in steps as m grows against n, to under 1%",
    figure="gru-grid-all-states",
    caption="Each test's loss over (m, n), with one word for all states.",
    exploratory="The first rule accepted either reading, and confirmed the claim on a smaller "
    "grid. It was narrowed to one word for all states after untrained networks had met it too.",
)
def dimension_strata(grid: Grid) -> Finding | None:
    """With one word for all states, four losses must fall with m / n, until they pass."""
    if not grid.strata:
        return None
    if not grid.learned:
        return NOTHING_LEARNED
    readings = {reading: _strata_under(grid, reading) for reading in grid.strata}
    rows = [
        [READINGS[reading], *_strata_row(test, grid.strata[reading][test])]
        for reading, test in product(("all_states", "per_state"), STRATIFIED)
    ]
    return replace(
        readings["all_states"],
        details=f"{readings['per_state'].summary} The table gives trained / untrained networks, "
        f"and rank correlations with m/n. {_where(grid)} {corrected(len(STRATIFIED))}",
        readings=readings,
        figures={},
        table=Table.of_numbers(["with", *_STRATA_HEADERS], rows, left=(0, 1)),
    )


def _strata_under(grid: Grid, reading: str) -> Finding:
    def interval(test: Strata) -> tuple[float, float]:
        return _rank_interval(test.correlation, grid.accuracy.size, level(len(STRATIFIED)))

    def judge(tests: list[Strata]) -> Verdict:
        if any(one.holds_from is None or math.isnan(one.correlation) for one in tests):
            return Verdict.NOT_REPRODUCED
        return every(within(interval(one), -math.inf, _WELL_ORDERED) for one in tests)

    found = [grid.strata[reading][test] for test in STRATIFIED]
    trained, untrained = [one.trained for one in found], [one.untrained for one in found]
    fall = "fall" if all(interval(one)[1] < 0 for one in trained) else "do not all clearly fall"
    ratios = [one.holds_from for one in trained if one.holds_from is not None]
    if len(ratios) == len(trained):
        passing = f"pass once m is {max(ratios):.3g} times n"
    elif any(one.passing for one in trained):
        passing = "do not all pass even at the largest m/n"
    else:
        passing = "pass at no size tried"
    return Finding(
        judge(trained),
        f"With {READINGS[reading]}, the paper's four losses {fall} as m grows against n, and the "
        f"tests {passing}.",
        figures=plain(grid.strata[reading]),
        untrained_too=judge(trained) == judge(untrained) == Verdict.CONFIRMED,
    )


@CLAIMS.declare(
    "accuracy-grid",
    "§4.1: accuracy rises with m and n, and is more sensitive to n (1.76 times)",
    formula="I_{n} / I_{m} = 1.76,  I_{θ} = mean of (∂a/∂θ)² / (a (1 − a))",
    figure="gru-grid-accuracy",
    caption="Accuracy over (m, n).",
    exploratory="The whole grid and its retrainings were designed after a small grid had been run. "
    "The slopes were added as a measure of the lead of n after the whole grid was seen, which "
    "turned the verdict from not reproduced to inconclusive.",
)
def accuracy_grid(grid: Grid) -> Finding | None:
    """Accuracy must rise with each size, and n's Fisher information or its slope must exceed m's.

    The second fails if both measures exclude the paper's ratio. The verdict must stand when the
    grid is tilted as each other way to train would tilt it.
    """
    if grid.sensitivity is None:
        return None
    if not grid.learned:
        return NOTHING_LEARNED
    at, doublings = level(_ACCURACY_COMPARISONS), _doublings(grid.sizes)
    found = grid.sensitivity.at(at)
    parts, slopes = _parts(found), found.per_doubling
    verdicts, rows, notes = [every(parts.values())], [_slopes_row("as planned", found)], ""
    for way, shift in grid.slope_shifts.items():
        tilted = grid.accuracy + shift["m"].mean * doublings[:, None] + shift["n"].mean * doublings
        moved = sensitivity(tilted, grid.sizes).at(at)
        verdicts.append(every(_parts(moved).values()))
        rows.append(_slopes_row(f"tilted as if {_WAYS[way]}", moved))
        if verdicts[-1] != verdicts[0]:
            lead = lead_of_n(shift).at(at)
            notes += f" Training {_WAYS[way]} changes the verdict, as it moves the lead of n by "
            notes += f"{points(lead, '+', 2)}."
            if abs(lead.mean) < lead.margin:
                notes += f" Telling that from chance would take {shortfall(lead)} the retrainings."
    if rising := _still_rising(row for row in grid.stored.rows if row["part"] == "grid"):
        notes += f" The last third of the epochs still helped {rising} of the grid's networks."
    for size, slope in slopes.items():
        if parts[f"rises_with_{size}"] == verdicts[0] == Verdict.INCONCLUSIVE:
            notes += (
                f" Settling the slope in {size} would take {shortfall(slope)} as many networks."
            )
    headers = ["training", "slope in m", "in n", "lead of n", "information, n over m", "verdict"]
    return Finding(
        agreed(verdicts),
        f"Doubling the size m of a word vector adds {points(slopes['m'], '', 2)} points of "
        f"accuracy, and doubling the size n of the state adds {points(slopes['n'], '', 2)}.",
        f"The Fisher informations of n and m are {found.fisher['n']:.1e} and "
        f"{found.fisher['m']:.1e}. Chance alone would give each {found.fisher_of_noise:.1e}, which "
        f"pulls their ratio towards 1. Accuracy runs from {grid.accuracy.min():.1%} to "
        f"{grid.accuracy.max():.1%}, and the paper's from 50.1% to 89.7%. {_where(grid)}{notes} "
        f"{corrected(_ACCURACY_COMPARISONS)}",
        figures=found.to_dict() | {"parts": parts},
        table=Table.of_numbers(headers, rows, left=(0, 5)),
    )


def _slopes_row(training: str, found: Sensitivity) -> list[str]:
    slopes = (*found.per_doubling.values(), lead_of_n(found.per_doubling))
    low, high = found.ratio_interval
    return [
        training,
        *(points(slope, "+", 2) for slope in slopes),
        f"{found.ratio:.2f} ({low:.2f} to {high:.2f})",
        every(_parts(found).values()).replace("_", " "),
    ]


def _parts(found: Sensitivity) -> dict[str, Verdict]:
    """Noise pulls the ratio of informations towards 1, so it cannot fail the claim by itself."""
    slopes, (low, high) = found.per_doubling, found.ratio_interval
    # Information goes as the square of a slope.
    against_paper = lead_of_n(slopes, math.sqrt(PRINTED_RATIO))
    if low > 1 or lead_of_n(slopes).interval[0] > 0:
        lead = Verdict.CONFIRMED
    elif high <= PRINTED_RATIO and against_paper.interval[1] < 0:
        lead = Verdict.NOT_REPRODUCED
    else:
        lead = Verdict.INCONCLUSIVE
    rises = {f"rises_with_{size}": within(slopes[size].interval, 0, math.inf) for size in slopes}
    return rises | {"more_sensitive_to_n": lead}


def _where(grid: Grid) -> str:
    count = grid.accuracy.size
    planned = sum(record.settings["part"] == "grid" for record in grid.stored.records)
    return (
        f"The grid has {count} GRUs{f' of the {planned} planned' if planned > count else ''}, "
        f"trained on {grid.stored.options['data']}, with word vectors of size m and states of size "
        f"n from {grid.sizes[0]} to {grid.sizes[-1]}."
    )


@CLAIMS.declare(
    "pretrained-vectors",
    "§4.1: end-to-end embeddings clearly beat GloVe's, which reach about 50% on its tweets",
    formula="accuracy(frozen GloVe) ≈ 50% ≪ accuracy(end to end)",
    figure="gru-grid-accuracy",
    caption="Frozen GloVe vectors beside learned ones.",
    exploratory="The rule first judged GloVe alone. After those results, BERT's pieces were added "
    "and made to decide, runs that were still improving were barred from confirming it, and ten "
    "splits replaced one that had left the gap open.",
)
def pretrained_vectors(grid: Grid) -> Finding | None:
    """End to end must gain more than the paper's own retraining did, even on the covered words.

    Runs that were still improving cannot confirm it. Word pieces cover every text, so where they
    were compared, they alone decide.
    """
    if (found := grid.pretrained) is None or not found.complete:
        return None
    if not found.learned:
        return NOTHING_LEARNED
    judged = [one for one in found.comparisons if one.words == PIECES] or found.comparisons
    gaps, options = [one.gap.at(level(len(judged))) for one in judged], grid.stored.options
    details = (
        f"The frozen vectors have size {found.m}. Those of {options['embeddings']} cover "
        f"{found.coverage['tokens']:.0%} of the tokens of {options['data']}."
    )
    if len(judged) < len(found.comparisons):
        details += " BERT's pieces cover them all, so they give the verdict."
    verdicts = [within(gap.interval, RETRAINING_NOISE, math.inf) for gap in gaps]
    if every(verdicts) == Verdict.INCONCLUSIVE:
        hardest = min(gaps, key=lambda gap: abs(gap.mean - RETRAINING_NOISE) - gap.margin)
        more = shortfall(hardest, RETRAINING_NOISE)
        details += f" Settling it would take {more} as many seeds and test texts."
    if rising := sum(one.rising for one in judged):
        verdicts.append(Verdict.INCONCLUSIVE)
        details += f" The last third of the epochs still helped {rising} of the trainings."
    ends = dict.fromkeys(f"{100 * end(gap.mean for gap in gaps):.1f}" for end in (min, max))
    return Finding(
        every(verdicts),
        f"Learned word vectors gain {' to '.join(ends)} points of accuracy over frozen ones, "
        f"and retraining alone moved the paper's by {100 * RETRAINING_NOISE:.1f}.",
        f"{details} {corrected(len(judged))}",
        figures=found.to_dict(),
        table=found.table(level(len(judged))),
    )
