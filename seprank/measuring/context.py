"""Measuring how much of a sentence's opening a language model still uses after a gap."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from rnnscope_core.model import Model
from rnnscope_core.precision import FLOAT32_EPSILON
from rnnscope_core.results import Block, Progress, Result, Table, silent

from ..errors import SeprankError, check_int
from ..tensor.entries import Array
from .gains import ByGap, gap_records
from .samples import MAX_SAMPLE, Document, Ids, Text, read_gaps, read_opening, read_sentences
from .scaling import values_of_part
from .scorers import MASKED, ClassifierScorer, LanguageScorer, Scorer, checked, scorer_of

MIN_SIZE = 4
_NEAR_CEILING = 0.5
_MANY_REPEATS = 0.1
_FAR_OFF = -10.0  # nats for one sentence
_NUMBERS_IN_A_CALL = 2**20
_ROUNDING = 4  # Scores this many roundings apart are taken to be equal.


@dataclass(frozen=True, eq=False)
class Information(Result):
    """A number of nats, with a 95% interval that covers the luck of the sample.

    ``values`` has a jackknife value for each sentence, and ``information`` is their mean.
    """

    information: float
    interval: tuple[float, float]
    values: Array

    _omitted = ("values",)

    def _blocks(self) -> Iterator[str]:
        low, high = self.interval
        yield f"{self.information:z.3f} ({low:z.3f} to {high:z.3f})"


@dataclass(frozen=True, eq=False)
class GapInformation(Information):
    """The information that a model carries across one gap.

    ``singular_values`` are those of the scaled matrix of p(suffix j | prefix i, gap j), as a mean
    over the blocks. The first is 1, and the rest are 0 if the prefix makes no difference.
    """

    singular_values: Array


@dataclass(frozen=True, eq=False)
class ContextUse(ByGap[GapInformation]):
    """The information that a model carries across each gap: ``result[gap]``. It prints as a table.

    Attributes
    ----------
    prefix, suffix, size, blocks
        The words on each side of a gap, the sentences in a block, and the number of blocks.
    sample
        The places of the sampled sentences among those given, block after block.
    ceiling
        The most that any model could score here: log ``size``, less if prefixes repeat.
    perplexity
        For each word, over all that was read after the prefixes of the sampled sentences.
    notes
        Whatever casts doubt on the estimates.
    """

    prefix: int
    suffix: int
    size: int
    blocks: int
    sample: tuple[int, ...]
    ceiling: float
    perplexity: float
    notes: tuple[str, ...]

    _omitted = ("by_gap", "sample")

    def minus(self, other: "ContextUse") -> dict[int, Information]:
        """Return, for each gap, how much more this model carries than ``other``.

        Both must be measured on the same sentences, with the same options. The difference is
        taken sentence by sentence, so the luck that they share drops out of its interval.
        """
        if not isinstance(other, ContextUse) or self._design() != other._design():
            raise SeprankError(
                "a paired difference needs two results of context_use on the same sentences, "
                "with the same gaps, prefix, suffix, size, blocks and seed"
            )
        differences = {gap: self[gap].values - other[gap].values for gap in self}
        return {
            gap: Information(float(values.mean()), mean_interval(values), values)
            for gap, values in differences.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as lists and numbers."""
        return super().to_dict() | {"gaps": gap_records(self)}

    def _blocks(self) -> Iterator[Block]:
        yield from context_blocks([("yours", self)])
        yield from (f"note: {note}" for note in self.notes)

    def _design(self) -> tuple[object, ...]:
        return tuple(self), self.prefix, self.suffix, self.size, self.sample


def context_blocks(named: Sequence[tuple[str, ContextUse]], unit: str = "words") -> Iterator[Block]:
    """Yield a table with a row for each model on one sample, and the paragraphs that explain it."""
    first = named[0][1]
    yield (
        f"The information carried from a prefix of {first.prefix} {unit}, across a gap, to a "
        f"suffix of {first.suffix}, in nats (1 nat is 1.44 bits), ± its 95% interval:"
    )
    rows = [
        [name, *map(plus_minus, found.values()), f"{found.perplexity:,.1f}"]
        for name, found in named
    ]
    yield Table.of_numbers(["model", *(f"gap {gap}" for gap in first), "perplexity"], rows)
    yield (
        "Above 0 the model tells the true prefix from wrong ones, which need not mean that it "
        "helps. A value near 0 does not show that the prefix is unused. "
        f"The sample has {first.blocks * first.size:,} sentences, compared in blocks of "
        f"{first.size}, so no model can score above a ceiling of {first.ceiling:.2f} nats. "
        f"Perplexity says how hard the model finds the {unit} after the prefix; lower is better."
    )


def plus_minus(found: Information, sign: str = "") -> str:
    """Write an estimate with half its interval."""
    return f"{found.information:{sign}z.3f} ±{found.interval[1] - found.information:.3f}"


def context_use(
    score: Model,
    sentences: Iterable[Text],
    *,
    gaps: Iterable[int] = (0, 1, 2, 4, 8),
    prefix: int = 4,
    suffix: int = 4,
    size: int = 32,
    blocks: int | None = 1,
    seed: int = 0,
    progress: Progress | None = None,
) -> ContextUse:
    """Measure the information, in nats, that a language model carries across gaps of some words.

    Each sentence is cut into a prefix, a gap and a suffix. The model reads every prefix of a block
    before each gap, and scores the suffix. It earns information if the true prefix makes the suffix
    likelier than the others do. :doc:`/how-to/measure-rank` gives the formula and its limits.

    >>> steps = np.random.default_rng(0).choice(4, p=[0.7, 0.1, 0.1, 0.1], size=(256, 6))
    >>> def bigram(ids):  # Each word repeats the one before it, 7 times in 10.
    ...     return np.log(np.where(np.diff(ids) == 0, 0.7, 0.1)).sum(axis=1) - np.log(4)
    >>> found = context_use(bigram, steps.cumsum(axis=1) % 4, gaps=(0, 1), suffix=1, blocks=8)
    >>> found[0].interval[0] > 0.2, found[1].information
    (True, 0.0)

    A negative estimate says that the prefix moves the model's predictions, and does more harm than
    good on this text. An untrained or an overconfident model does that.

    Parameters
    ----------
    score
        A language model, bare (see :doc:`/how-to/your-model`) or inside a scorer. Or a function
        from NumPy int64 ids (batch, any length) to the (batch,) log-probabilities that a text
        begins with them.
    sentences
        Held-out text, as lists of ids. Every gap is measured on the same sentences, so those with
        fewer than ``prefix + max(gaps) + suffix`` words are passed over. A word may be a list of
        ids, which lets models with different tokenisers be cut at the same words.
    size
        Sentences in a block. Time grows as its square, and no estimate exceeds its logarithm.
    blocks
        More blocks narrow the interval, and time grows in proportion. None takes all that the
        sentences fill.
    seed
        Fixes the sample.
    progress
        Called as ``progress(stage, done, total)``.

    Notes
    -----
    Sentences are read from their first word, and a note says if most are too short. Repeats stay
    in, as dropping them would change the text's frequencies. A gap that is impossible after some
    prefix is left out for that prefix. A suffix that is impossible after its own prefix alone would
    give −∞, and is refused.

    The interval is Student's, on a jackknife that leaves each sentence out as both prefix and
    suffix.
    """
    gaps = read_gaps(gaps, 0)
    prefix, suffix = check_int("prefix", prefix), check_int("suffix", suffix)
    size = check_int("size", size, min=MIN_SIZE, max=MAX_SAMPLE)
    if isinstance(score, ClassifierScorer):
        raise SeprankError("context_use needs a language model: a classifier predicts no words")
    length = prefix + gaps[-1] + suffix
    sample, chosen, notes = _draw(sentences, length, size, blocks, seed)
    scorer = scorer_of(score, "probability", np.array([one.ids[:length] for one in chosen]))

    values = np.empty((len(gaps), len(chosen)))
    spectra, log_probability, ceiling = np.zeros((len(gaps), size)), 0.0, 0.0
    blocks, undefined, far = len(chosen) // size, False, np.zeros(len(chosen), dtype=bool)
    for start in range(0, len(chosen), size):
        inside, report = slice(start, start + size), _part(progress, start, size, len(chosen))
        scores, own = _block_scores(scorer, chosen[inside], prefix, gaps, suffix, report)
        log_probability += own
        undefined |= bool(np.isnan(scores).any())
        alike = Counter(ids[: bounds[prefix]].tobytes() for ids, bounds in chosen[inside]).values()
        ceiling += sum(count * math.log(size / count) for count in alike) / len(chosen)
        for row, matrix in enumerate(scores):
            ratios = _ratios(matrix, sample[inside])
            values[row, inside] = _pseudo_values(ratios)
            far[inside] |= ratios.diagonal() < _FAR_OFF
            spectra[row] += values_of_part(ratios, "probability", True) / blocks

    by_gap = {
        gap: GapInformation(float(each.mean()), mean_interval(each), each, spectrum)
        for gap, each, spectrum in zip(gaps, values, spectra, strict=True)
    }
    if undefined:
        notes.append("some prefixes cannot be followed by some gaps; those pairs are left out")
    if log_probability == -math.inf:
        notes.append("the model gives some sentences of the sample probability 0")
    with np.errstate(over="ignore"):
        perplexity = float(np.exp(-log_probability / (len(chosen) * (gaps[-1] + suffix))))
    notes += [*_warnings(by_gap, ceiling, int(far.sum())), *scorer.notes]
    return ContextUse(
        by_gap, prefix, suffix, size, blocks, sample, ceiling, perplexity, tuple(notes)
    )


def _draw(
    sentences: Iterable[Text], length: int, size: int, blocks: int | None, seed: int
) -> tuple[tuple[int, ...], list[Document], list[str]]:
    """Return the places of the sampled sentences, their first words, and notes on the sample."""
    given = read_sentences(sentences)
    long = [place for place, words in enumerate(given) if len(words) >= length]
    blocks = max(len(long) // size, 1) if blocks is None else check_int("blocks", blocks)
    if len(long) < size * blocks:
        raise SeprankError(
            f"{blocks} × {size} sentences of {length} or more tokens are needed (the prefix, the "
            f"widest gap and the suffix); got {len(long)}. Lower the gaps, the size or the blocks"
        )
    order = np.random.default_rng(check_int("seed", seed, min=0)).permutation(long)
    sample = tuple(order[: size * blocks].tolist())
    chosen = [read_opening(given[place], length) for place in sample]
    notes = []
    if 2 * len(long) < len(given):
        notes.append(
            f"only {len(long):,} of {len(given):,} sentences have {length} words, so the estimates "
            "describe long sentences; narrower gaps admit more"
        )
    distinct = {(ids.tobytes(), bounds.tobytes()) for ids, bounds in chosen}
    if (repeats := 1 - len(distinct) / len(chosen)) > _MANY_REPEATS:
        notes.append(
            f"{repeats:.0%} of the sampled sentences repeat another; if they are copies and not "
            "chance, the intervals are too narrow"
        )
    return sample, chosen, notes


def _warnings(by_gap: dict[int, GapInformation], ceiling: float, far: int) -> list[str]:
    def listed(gaps: list[int]) -> str:
        return f"at gap{'s' * (len(gaps) > 1)} {', '.join(map(str, gaps))}"

    notes = []
    if not ceiling:
        notes.append("the prefixes of a block are all alike, so no model can score above 0")
    elif high := [gap for gap, one in by_gap.items() if one.information > _NEAR_CEILING * ceiling]:
        notes.append(
            f"{listed(high)} the estimate is over half the ceiling of {ceiling:.2f} nats, so the "
            "model may carry much more: raise the size of a block"
        )
    if harmed := [gap for gap, one in by_gap.items() if one.interval[1] < 0]:
        notes.append(
            f"{listed(harmed)} the estimate is negative: the prefix moves the model's predictions, "
            "and does more harm than good on this text"
        )
    if far:
        notes.append(
            f"{far} of the sentences score below {_FAR_OFF:.0f} nats and pull the estimate down: "
            "look in the text for markup, such as <unk>, that the model was not trained on"
        )
    return notes


def _ratios(scores: Array, places: Sequence[int]) -> Array:
    """Return each score less the log of its column's mean probability.

    An undefined score (NaN) is given that mean, and a column with no possible entry is level. So
    neither says anything about which prefix is the true one.
    """
    defined = ~np.isnan(scores)
    known = np.where(defined, scores, -np.inf)
    top = known.max(axis=0)
    telling = defined & np.isfinite(top)
    shifted = np.subtract(known, top, out=np.zeros_like(known), where=telling)
    means = np.exp(shifted).sum(axis=0, where=telling) / np.maximum(telling.sum(axis=0), 1)
    ratios = np.where(telling, shifted - np.log(np.where(means > 0, means, 1)), 0)
    if (impossible := np.flatnonzero(np.isneginf(ratios.diagonal()))).size:
        raise SeprankError(
            f"the model gives sentence {places[impossible[0]]} probability 0 after its own prefix "
            "and not after another, so the estimate is −∞. Smooth the model's probabilities"
        )
    return ratios


def _pseudo_values(ratios: Array) -> Array:
    """Return a jackknife value for each sentence. Their mean is the block's estimate.

    A sentence counts twice: its suffix is scored, and its prefix competes for every other suffix.
    Leaving it out in both roles gives values that can be treated as independent.
    """
    count = len(ratios)
    if not ratios.any():
        return np.zeros(count)
    # Sums over the rows before and after each one, since taking a large term away would cancel.
    nothing = np.full((1, count), -np.inf)
    before = np.logaddexp.accumulate(np.vstack([nothing, ratios[:-1]]))
    after = np.logaddexp.accumulate(np.vstack([nothing, ratios[:0:-1]]))[::-1]
    terms = ratios.diagonal() - np.logaddexp(before, after)
    np.fill_diagonal(terms, 0)
    sums = terms.sum(axis=1)
    return ratios.diagonal().mean() - (sums - sums.mean())


def mean_interval(values: Array) -> tuple[float, float]:
    """Return Student's 95% interval for the mean."""
    half = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)) / math.sqrt(len(values))
    return float(values.mean()) - half, float(values.mean()) + half


def _part(progress: Progress | None, before: int, size: int, total: int) -> Progress:
    """Count some work as ``size`` sentences of the ``total``, after ``before`` others."""
    report = progress or silent
    return lambda _, done, whole: report("context", before + size * done // whole, total)


def _block_scores(
    scorer: Scorer,
    block: Sequence[Document],
    prefix: int,
    gaps: Sequence[int],
    suffix: int,
    progress: Progress,
) -> tuple[Array, float]:
    """Return log p(suffix j | prefix i, gap j) by gap, and that of all after the true prefixes.

    A score is NaN where the model leaves it undefined, as its condition has probability 0.
    """
    lengths = np.array([bounds[prefix] for _, bounds in block])
    # ends[j, k] counts the ids in the first k words after prefix j.
    ends = np.array([bounds[prefix:] - bounds[prefix] for _, bounds in block])
    rests = np.zeros((len(block), ends.max()), dtype=np.int64)
    for row, (ids, _), length in zip(rests, block, lengths, strict=True):
        row[: len(ids) - length] = ids[length:]

    spans = [*((gap, gap + suffix) for gap in gaps), (0, gaps[-1] + suffix)]
    scores, done, largest = np.empty((len(spans), len(block), len(block))), 0, 0.0
    step = max(_NUMBERS_IN_A_CALL // rests.size, 1)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for rows in np.split(alike, range(step, len(alike), step)):
            heads = np.array([block[row].ids[:length] for row in rows])
            report = _part(progress, done, len(rows), len(block))
            scores[:, rows], terms = _span_scores(scorer, heads, rests, ends, spans, report)
            largest = max(largest, np.abs(terms).max(where=np.isfinite(terms), initial=0))
            done += len(rows)
    own = float(np.nan_to_num(scores[-1].diagonal(), nan=-np.inf, neginf=-np.inf).sum())
    rounding = _ROUNDING * min(scorer.score_epsilon, FLOAT32_EPSILON) * largest
    for matrix in scores[:-1]:  # A column that varies by rounding alone must count for exactly 0.
        with np.errstate(invalid="ignore"):
            spread = np.fmax.reduce(matrix) - np.fmin.reduce(matrix)
        matrix[(spread <= rounding) & ~np.isnan(matrix)] = 0
    return scores[:-1], own


def _span_scores(
    scorer: Scorer,
    heads: Ids,
    rests: Ids,
    ends: Ids,
    spans: Sequence[tuple[int, int]],
    progress: Progress,
) -> tuple[Array, Array]:
    """Score some spans of words in each rest, after each head. Also return the sums rounded.

    A language model's tokens are added up. Scores of whole sentences are subtracted.
    """
    if isinstance(scorer, LanguageScorer):
        logs = _unmasked(scorer.continuations(heads, rests, progress=progress))
        places = np.arange(rests.shape[1])
        inside = (
            (ends[:, [first]] <= places) & (places < ends[:, [last]]) for first, last in spans
        )
        found = np.array([logs.sum(axis=2, where=chosen) for chosen in inside])
        return found, found

    stops = sorted({stop for span in spans for stop in span})
    totals = np.empty((len(stops), len(heads), len(rests)))
    for number, stop in enumerate(stops):
        for length in np.unique(ends[:, stop]):
            columns = ends[:, stop] == length
            tails = rests[columns, :length]
            found = scorer.score_pairs(heads, tails) if length else scorer(heads)[:, None]
            totals[number][:, columns] = _unmasked(found)
        progress("scoring", number + 1, len(stops))
    if totals.min() >= 0 and totals.max() > 0:
        raise SeprankError(
            "score must give log-probabilities, and none of these is negative: "
            "take the logarithm of a probability, and negate a loss"
        )
    total = dict(zip(stops, totals, strict=True))
    with np.errstate(invalid="ignore"):
        found = np.array([total[last] - total[first] for first, last in spans])
    if np.isposinf(found).any():
        raise SeprankError("score gave some words probability 0, and then more to a longer text")
    return found, totals


def _unmasked(logs: Array) -> Array:
    return np.where(checked(logs) < -MASKED, -np.inf, logs)
