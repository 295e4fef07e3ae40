"""The grid's sensitivities, strata and gaps to frozen vectors, and §4.1 and §4.2's claims."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import itemgetter
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from rnnscope.claims import RETRAINING_NOISE, Finding, Topic, Verdict, agreed, every, level, within
from rnnscope.lazy import stats
from rnnscope.runner.folder import Row, Stored
from rnnscope.text import READINGS
from rnnscope_core.results import Block, Table, plain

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
class Sensitivity:
    """How accuracy depends on the sizes. Each mapping has the keys "m" and "n".

    Attributes
    ----------
    per_doubling
        The accuracy gained when that size doubles, by least squares.
    fisher, ratio, ratio_interval
        The mean of (∂a/∂θ)² / (a (1 − a)) over the grid; n's over m's; and where grids with the
        same effects and noise put that ratio.
    noise, fisher_of_noise
        A network's deviation from the sum of a row's and a column's effect, which stands for the
        luck of one training; and the Fisher information that such noise gives a flat grid.
    """

    per_doubling: dict[str, Estimate]
    fisher: dict[str, float]
    noise: float
    fisher_of_noise: float
    ratio: float
    ratio_interval: tuple[float, float]

    @property
    def ratio_text(self) -> str:
        return "{:.2f} ({:.2f} to {:.2f})".format(self.ratio, *self.ratio_interval)


def sensitivity(accuracy: np.ndarray, sizes: Sequence[int], at: float = CONFIDENCE) -> Sensitivity:
    """Analyse a whole grid, whose rows are m and whose columns are n, with intervals at a level."""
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
    tail = (1 - at) / 2
    low, high = np.quantile(drawn_ratios, (tail, 1 - tail), method="nearest").tolist()
    slopes = {size: slope.at(at) for size, slope in per_doubling(accuracy, sizes).items()}
    fisher = {"m": float(in_m), "n": float(in_n)}
    of_noise = float(np.mean(fisher_information(accuracy.mean() + luck, sizes)))
    return Sensitivity(slopes, fisher, noise, of_noise, ratio, (min(low, ratio), max(high, ratio)))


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


def compare(trained: np.ndarray, untrained: np.ndarray, sizes: Sequence[int]) -> Row:
    """Find the strata in two grids of one test's losses, whose rows are m and columns n.

    ``likeness`` is their rank correlation over the networks, and ``agreeing`` counts the sizes at
    which both pass or both fail.
    """
    ratios = np.divide.outer(sizes, sizes)
    return {
        "trained": _strata(trained, ratios),
        "untrained": _strata(untrained, ratios),
        "likeness": rank_correlation(trained.clip(min=TOLERANCE), untrained.clip(min=TOLERANCE)),
        "agreeing": int(((trained < THRESHOLD) == (untrained < THRESHOLD)).sum()),
    }


def _strata(losses: np.ndarray, ratios: np.ndarray) -> Row:
    """Return the loss's rank correlation with m / n, and how many networks pass.

    ``holds_from`` is the least m / n from which every network passes, if the largest does.
    """
    order = rank_correlation(losses.clip(min=TOLERANCE), ratios)
    passes = losses < THRESHOLD
    beyond = ratios[ratios > ratios[~passes].max(initial=0)]
    return {
        "correlation": order,
        "interval": _rank_interval(order, losses.size),
        "passing": int(passes.sum()),
        "holds_from": float(beyond.min()) if len(beyond) else None,
    }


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


def _compare_vectors(stored: Stored) -> Row | None:
    """Pair each frozen network with the one that learned its vectors, as far as both have run.

    There is a comparison for each n and choice of words. Its ``gap`` is what end-to-end training
    gains, paired by seed and by test text, and ``rising`` counts the trainings that were still
    improving on the validation texts. ``coverage`` holds shares of the training texts.
    """
    if not (jobs := stored.rows):
        return None
    comparisons = []
    for (n, words), group in sorted(group_by(jobs, itemgetter("n", "words")).items()):
        right = {(job["seed"], job["embeddings"]): list(job["right"]) for job in group}
        counts = Counter(job["seed"] for job in group)
        if not (seeds := [seed for seed in counts if counts[seed] > 1]):
            continue
        own, frozen = ([np.array(right[one, kind], int) for one in seeds] for kind in EMBEDDINGS)
        scores = {"end_to_end": own, "frozen": frozen, "gap": list(map(np.subtract, own, frozen))}
        as_folds = partial(intervals.across_folds, folds=_LIKE_FOLDS)
        estimate = as_folds if words == PIECES else intervals.across_seeds
        about = {"n": n, "words": words, "runs": len(seeds), "rising": _still_rising(group)}
        comparisons.append(about | {name: estimate(one) for name, one in scores.items()})
    state = {"complete": stored.is_complete, "learned": any(job["learned"] for job in jobs)}
    return {"m": jobs[0]["m"], "coverage": jobs[0]["coverage"], "comparisons": comparisons, **state}


def _still_rising(jobs: list[Row]) -> int:
    gains = (intervals.late_gain(job["validation"]) for job in jobs if job.get("validation"))
    return sum(gain > intervals.LATE_GAIN for gain in gains)


class Grid(Summary):
    """In each array the rows are m and the columns n, with NaN where a job has not run.

    ``losses`` and ``strata`` are keyed by reading and test; the first holds a pair of arrays,
    trained and untrained. ``sensitivity`` is None, and ``strata`` empty, until the grid is whole.
    A converged run that was cut short gives the grid of the sizes that it finished.
    ``learned`` says whether any network is clearly better than guessing. ``slope_shifts`` holds
    what each other way to train adds to the slopes in m and n, once all its jobs have run.
    """

    _derived = ("sizes", "accuracy", "sensitivity", "slope_shifts", "strata", "pretrained")

    def __init__(self, stored: Stored) -> None:
        super().__init__(stored)
        grid = _whole_part(stored.where(part="grid"))
        self.sizes = tuple(sorted({job.settings["m"] for job in grid.records}))
        self.accuracy = _surface(grid.rows, "accuracy", self.sizes)
        self.learned = any(job["learned"] for job in grid.rows)
        self.pretrained = _compare_vectors(stored.where(part="vectors"))
        self.losses: dict[str, dict[str, np.ndarray]] = {}
        self.strata: dict[str, dict[str, Row]] = {}
        whole = not np.isnan(self.accuracy).any()
        probes = (row for job in grid.rows for row in _rows(job) if row["test"])
        for (reading, test), rows in group_by(probes, itemgetter("reading", "test")).items():
            trained, untrained = (_surface(rows, x, self.sizes) for x in ("loss", "untrained_loss"))
            self.losses.setdefault(reading, {})[test] = np.array([trained, untrained])
            if whole:
                self.strata.setdefault(reading, {})[test] = compare(trained, untrained, self.sizes)
        self.sensitivity = sensitivity(self.accuracy, self.sizes) if whole else None
        ways = [way for way in _WAYS if whole and stored.where(way=way).is_complete]
        self.slope_shifts = {way: self._shift(stored.where(way=way).rows) for way in ways}

    def _shift(self, retrained: list[Row]) -> dict[str, Estimate]:
        """Fit slopes to each retrained network's gain over the grid's network of its size."""
        tried = sorted({job["m"] for job in retrained})
        places = [self.sizes.index(size) for size in tried]
        usual = self.accuracy[np.ix_(places, places)]
        return per_doubling(_surface(retrained, "accuracy", tried) - usual, tried)

    @property
    def results(self) -> list[Row]:
        """A row for each job, reading and test, and one for each job that ran no tests."""
        return [row for job in self.stored.rows for row in _rows(job)]

    def _blocks(self) -> Iterator[Block]:
        if self.losses:
            rows = [
                [m, *("-" if np.isnan(one) else f"{100 * one:.1f}" for one in row)]
                for m, row in zip(self.sizes, self.accuracy, strict=True)
            ]
            yield f"Test accuracy on {self.options['data']}, in per cent"
            yield Table.of_numbers(["m", *(f"n={n}" for n in self.sizes)], rows, left=())
            if not self.learned:
                yield "No network is clearly better than guessing."
        if self.sensitivity:
            yield from _sensitivity_blocks(self.sensitivity)
        else:
            yield "The Fisher information and the strata need every job of the grid."
        for way, shift in self.slope_shifts.items():
            in_m, in_n = (points(shift[size], "+", 2) for size in "mn")
            yield f"Training {_WAYS[way]} moves the slope in m by {in_m} and that in n by {in_n}."
        for reading, tests in self.strata.items():
            yield f"Strata with {READINGS[reading]}, as trained / untrained"
            rows = [[*_strata_row(*one), correlation(one[1]["likeness"])] for one in tests.items()]
            yield Table.of_numbers([*_STRATA_HEADERS, "likeness"], rows)
        if self.strata:
            yield "Loss against m/n, and the likeness of the two networks, are rank correlations."
        if self.pretrained:
            yield from _pretrained_blocks(self.pretrained)


def _whole_part(grid: Stored) -> Stored:
    """Keep the largest whole grid of four sizes or more that the finished jobs start with."""
    jobs = grid.records
    done = next((place for place, job in enumerate(jobs) if job.result is None), len(jobs))
    side = math.isqrt(done)
    first = jobs[: side**2]
    is_square = len({job.settings[size] for job in first for size in "mn"}) == side
    return replace(grid, records=first) if is_square and side >= _MIN_SIDE else grid


def _rows(job: Row) -> list[Row]:
    known = {"embeddings": "end_to_end", "words": "all", **job, "part": job.get("way", job["part"])}
    row = {key: known[key] for key in ("part", "m", "n", "seed", "embeddings", "words", "accuracy")}
    probes = [
        (reading, test, loss, found["untrained"][test])
        for reading, found in job.get("losses", {}).items()
        for test, loss in found["trained"].items()
    ]
    columns = ("reading", "test", "loss", "untrained_loss")
    return [row | dict(zip(columns, probe, strict=True)) for probe in probes or [(None,) * 4]]


def _surface(rows: list[Row], column: str, sizes: Sequence[int]) -> np.ndarray:
    values = {(row["m"], row["n"]): row[column] for row in rows}
    return np.array([[values.get((m, n)) for n in sizes] for m in sizes], dtype=float)


def _sensitivity_blocks(found: Sensitivity) -> Iterator[Block]:
    rows = [
        [size, points(slope, "+", 2), f"{found.fisher[size]:.2e}", f"{PRINTED_FISHER[size]:.2e}"]
        for size, slope in found.per_doubling.items()
    ]
    yield "Sensitivity, ± a 95% interval"
    yield Table.of_numbers(["size", "points a doubling", "Fisher information", "the paper's"], rows)
    yield (
        f"n's information over m's is {found.ratio_text}; the paper has {PRINTED_RATIO}. Noise of "
        f"{100 * found.noise:.2f} points would by itself give each {found.fisher_of_noise:.2e}."
    )


def _strata_row(test: str, found: Row) -> list[str]:
    both = (found["trained"], found["untrained"])
    return [
        test.replace("_", " "),
        " / ".join(correlation(one["correlation"]) for one in both),
        " / ".join(str(one["passing"]) for one in both),
        " / ".join(f"{one['holds_from']:.3g}" if one["holds_from"] else "-" for one in both),
    ]


def _pretrained_blocks(found: Row) -> Iterator[Block]:
    tokens, words, types = (f"{found['coverage'][x]:.1%}" for x in ("tokens", "words", "types"))
    yield (
        f"Accuracy in per cent with frozen vectors of size {found['m']}. They cover {tokens} of "
        f"the training tokens, {words} of the alphabetic ones, and {types} of the types."
    )
    yield _gaps_table(found["comparisons"], CONFIDENCE)
    if any(one["words"] == PIECES for one in found["comparisons"]):
        yield "The row of pieces uses BERT's table instead, which covers every token."


def _gaps_table(comparisons: list[Row], at: float) -> Table:
    rows = []
    for one in comparisons:
        scores = (points(one[name].at(at)) for name in (*EMBEDDINGS, "gap"))
        rows.append([WORDS_IN_WORDS[one["words"]], one["n"], one["runs"], *scores, one["rising"]])
    headers = ["words read", "n", "seeds", "end to end", "frozen", "gap", "still rising"]
    return Table.of_numbers(headers, rows)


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
        notes={
            "Table": "Trained / untrained networks. Loss against m/n is a rank correlation.",
            "Setting": _where(grid),
            "Level": corrected(len(STRATIFIED)),
        },
        readings=readings,
        figures={},
        table=Table.of_numbers(["with", *_STRATA_HEADERS], rows, left=(0, 1)),
    )


def _strata_under(grid: Grid, reading: str) -> Finding:
    def interval(test: Row) -> tuple[float, float]:
        return _rank_interval(test["correlation"], grid.accuracy.size, level(len(STRATIFIED)))

    def judge(tests: list[Row]) -> Verdict:
        if any(one["holds_from"] is None or math.isnan(one["correlation"]) for one in tests):
            return Verdict.NOT_REPRODUCED
        return every(within(interval(one), -math.inf, _WELL_ORDERED) for one in tests)

    found = [grid.strata[reading][test] for test in STRATIFIED]
    trained, untrained = [one["trained"] for one in found], [one["untrained"] for one in found]
    fall = "fall" if all(interval(one)[1] < 0 for one in trained) else "do not all clearly fall"
    ratios = [one["holds_from"] for one in trained if one["holds_from"] is not None]
    if len(ratios) == len(trained):
        passing = f"pass once m is {max(ratios):.3g} times n"
    elif any(one["passing"] for one in trained):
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
    grid is tilted as each other way to train would tilt it, so it waits for those that are planned.
    """
    if grid.sensitivity is None:
        return None
    if not grid.learned:
        return NOTHING_LEARNED
    at, doublings = level(_ACCURACY_COMPARISONS), _doublings(grid.sizes)
    found = sensitivity(grid.accuracy, grid.sizes, at)
    verdicts, columns = [every(_parts(found).values())], {"as planned": _column(found, None)}
    for way, shift in grid.slope_shifts.items():
        tilted = grid.accuracy + shift["m"].mean * doublings[:, None] + shift["n"].mean * doublings
        moved = sensitivity(tilted, grid.sizes, at)
        verdicts.append(every(_parts(moved).values()))
        columns[f"as if {_WAYS[way]}"] = _column(moved, lead_of_n(shift).at(at))
    if any(job.result is None for job in grid.stored.where(part="retrained").records):
        verdicts.append(Verdict.INCONCLUSIVE)
    rows = [[name, *(one[name] for one in columns.values())] for name in columns["as planned"]]
    in_m, in_n = (points(slope, "", 2) for slope in found.per_doubling.values())
    return Finding(
        agreed(verdicts),
        f"Doubling the size m of a word vector adds {in_m} points of accuracy, and doubling the "
        f"size n of the state adds {in_n}.",
        notes={
            "Table": "Every way to train must give the same verdict.",
            "Accuracy": f"It runs from {grid.accuracy.min():.1%} to {grid.accuracy.max():.1%}, and "
            f"was still rising in {_still_rising(grid.stored.where(part='grid').rows)} networks.",
            "Setting": _where(grid),
            "Level": corrected(_ACCURACY_COMPARISONS),
        },
        figures=plain(found) | {"parts": _parts(found)},
        table=Table.of_numbers(["training", *columns], rows),
    )


def _column(found: Sensitivity, change: Estimate | None) -> dict[str, str]:
    slopes = found.per_doubling
    measured = [change] if change else list(slopes.values())
    unclear = [shortfall(one) for one in measured if abs(one.mean) < one.margin]
    return {
        **{f"slope in {size}": points(slopes[size], "+", 2) for size in slopes},
        "lead of n": points(lead_of_n(slopes), "+", 2),
        "change in the lead": points(change, "+", 2),
        "networks needed to rule out chance": ", ".join(unclear) or "-",
        **{f"information of {size}": f"{found.fisher[size]:.1e}" for size in slopes},
        "either, by chance alone": f"{found.fisher_of_noise:.1e}",
        "information, n over m": found.ratio_text,
        "verdict": every(_parts(found).values()).replace("_", " "),
    }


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
    count, planned = grid.accuracy.size, len(grid.stored.where(part="grid").records)
    return (
        f"The grid has {count} GRUs{f' of the {planned} planned' if planned > count else ''}, "
        f"trained on {grid.options['data']}, with word vectors of size m and states of size "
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
    """End to end must gain more than the paper's retraining did, even on the covered words."""
    if (found := grid.pretrained) is None or not found["complete"]:
        return None
    if not found["learned"]:
        return NOTHING_LEARNED
    judged = [one for one in found["comparisons"] if one["words"] == PIECES] or found["comparisons"]
    gaps = [one["gap"].at(level(len(judged))) for one in judged]
    verdicts = [within(gap.interval, RETRAINING_NOISE, math.inf) for gap in gaps]
    notes = {
        "Table": "A row of pieces, which cover every token, decides alone. A row that is still "
        "rising cannot confirm the claim.",
        "Setting": f"The frozen vectors have size {found['m']}. Those of "
        f"{grid.options['embeddings']} cover {found['coverage']['tokens']:.0%} of the tokens of "
        f"{grid.options['data']}.",
        "Level": corrected(len(judged)),
    }
    if every(verdicts) == Verdict.INCONCLUSIVE:
        hardest = min(gaps, key=lambda gap: abs(gap.mean - RETRAINING_NOISE) - gap.margin)
        notes["To settle it"] = f"It would take {shortfall(hardest, RETRAINING_NOISE)} the data."
    if any(one["rising"] for one in judged):
        verdicts.append(Verdict.INCONCLUSIVE)
    ends = dict.fromkeys(f"{100 * end(gap.mean for gap in gaps):.1f}" for end in (min, max))
    return Finding(
        every(verdicts),
        f"Learned word vectors gain {' to '.join(ends)} points of accuracy over frozen ones, "
        f"and retraining alone moved the paper's by {100 * RETRAINING_NOISE:.1f}.",
        notes=notes,
        figures=plain(found),
        table=_gaps_table(found["comparisons"], level(len(judged))),
    )
