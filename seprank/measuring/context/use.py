"""Measuring how much of a sentence's opening a language model still uses after a gap."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..._checks import whole_number
from ...errors import SeprankError
from ...tensor.entries import Array
from ..measurement import _scorer
from ..samples import MAX_SAMPLE, _count, _start, read_ids
from ..scaling import values_of_part
from ..scores import Progress
from .estimate import log_ratios, mean_interval, pseudo_values
from .pairs import PairScorer, Words
from .results import ContextUse, GapInformation

LEAST_SIZE = 4
_NEAR_CEILING = 0.5
_MANY_REPEATS = 0.1
_FAR_OFF = -10.0  # nats for one sentence


def context_use(
    score: Any,
    sentences: Iterable[Sequence[Any]],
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
    likelier than the others do. This is the InfoNCE bound (van den Oord et al., 2018), whose mean
    cannot exceed the mutual information between the prefix and what follows it in the text.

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
    Let F[i, j] be log p(suffix j | prefix i, gap j) in a block. The estimate is the mean over j of
    F[j, j] − log meanᵢ exp F[i, j]. It counts the prefix's effect with the gap held fixed. It grows
    with ``size``, so compare results at one size.

    Sentences are read from their first word, and a note says if most are too short. Repeats stay
    in, as dropping them would change the text's frequencies. A gap that is impossible after some
    prefix is left out for that prefix. A suffix that is impossible after its own prefix alone would
    give −∞, and is refused.

    The interval is Student's, on a jackknife that leaves each sentence out as both prefix and
    suffix.
    """
    if isinstance(gaps, str) or not np.iterable(gaps) or not (gaps := list(gaps)):
        raise SeprankError(f"gaps must list one gap or more, as (0, 2) or [4]; got {gaps!r}")
    gaps = sorted({whole_number("a gap", gap, least=0) for gap in gaps})
    prefix, suffix = whole_number("prefix", prefix), whole_number("suffix", suffix)
    size = whole_number("size", size, least=LEAST_SIZE, most=MAX_SAMPLE)
    if getattr(score, "gives_logits", False):
        raise SeprankError("context_use needs a language model: a classifier predicts no words")
    sample, chosen, notes = _draw(sentences, prefix + gaps[-1] + suffix, size, blocks, seed)
    ids = np.array([list(chain(*words))[: len(words)] for words in chosen])
    score = _scorer(score, "probability", ids[:, :prefix], ids[:, prefix:])
    scorer = PairScorer(score, gaps, prefix, suffix)

    values = np.empty((len(gaps), len(chosen)))
    spectra, log_probability, ceiling = np.zeros((len(gaps), size)), 0.0, 0.0
    blocks, undefined, far = len(chosen) // size, False, np.zeros(len(chosen), dtype=bool)
    for start in range(0, len(chosen), size):

        def report(stage: str, done: int, total: int, before: int = start) -> None:
            if progress is not None:
                progress("context", before + done, len(chosen))

        block = chosen[start : start + size]
        scores, own = scorer(block, report)
        log_probability += own
        undefined |= bool(np.isnan(scores).any())
        alike = Counter(tuple(chain(*words[:prefix])) for words in block).values()
        ceiling += sum(count * math.log(size / count) for count in alike) / len(chosen)
        for row, matrix in enumerate(scores):
            ratios = _ratios(matrix, sample[start : start + size])
            values[row, start : start + size] = pseudo_values(ratios)
            far[start : start + size] |= ratios.diagonal() < _FAR_OFF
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
    notes += [*_doubts(by_gap, ceiling, int(far.sum())), *getattr(scorer.score, "notes", ())]
    return ContextUse(
        by_gap, prefix, suffix, size, blocks, sample, ceiling, perplexity, tuple(notes)
    )


def _draw(
    sentences: Iterable[Sequence[Any]], length: int, size: int, blocks: int | None, seed: int
) -> tuple[tuple[int, ...], list[Words], list[str]]:
    """Return the places of the sampled sentences, their first words, and notes on the sample.

    Repeats stay in: the estimate is about the text's own frequencies, which dropping them changes.
    """
    if isinstance(sentences, str) or not np.iterable(sentences):
        raise SeprankError(f"sentences must be lists of ids; got {sentences!r:.60}")
    given = list(sentences)
    long = [place for place, words in enumerate(given) if _count(words) >= length]
    blocks = max(len(long) // size, 1) if blocks is None else whole_number("blocks", blocks)
    if len(long) < size * blocks:
        raise SeprankError(
            f"{blocks} × {size} sentences of {length} or more tokens are needed (the prefix, the "
            f"widest gap and the suffix); got {len(long)}. Lower the gaps, the size or the blocks"
        )
    order = np.random.default_rng(whole_number("seed", seed, least=0)).permutation(long)
    sample = tuple(order[: size * blocks].tolist())
    chosen: list[Words] = [_words(given[place], length) for place in sample]
    notes = []
    if 2 * len(long) < len(given):
        notes.append(
            f"only {len(long):,} of {len(given):,} sentences have {length} words, so the estimates "
            "describe long sentences; narrower gaps admit more"
        )
    if (repeats := 1 - len(set(chosen)) / len(chosen)) > _MANY_REPEATS:
        notes.append(
            f"{repeats:.0%} of the sampled sentences repeat another; if they are copies and not "
            "chance, the intervals are too narrow"
        )
    return sample, chosen, notes


def _words(sentence: Sequence[Any], length: int) -> tuple[tuple[int, ...], ...]:
    listed = (
        word if isinstance(word, list | tuple) else [word] for word in _start(sentence, length)
    )
    words = tuple(map(tuple, listed))
    if not all(words):
        raise SeprankError("each word of a sentence must have one id or more; got an empty one")
    ids = iter(read_ids("sentences", [list(chain(*words))])[0].tolist())
    return tuple(tuple(next(ids) for _ in word) for word in words)


def _ratios(scores: Array, places: Sequence[int]) -> Array:
    ratios = log_ratios(scores)
    if (impossible := np.flatnonzero(np.isneginf(ratios.diagonal()))).size:
        raise SeprankError(
            f"the model gives sentence {places[impossible[0]]} probability 0 after its own prefix "
            "and not after another, so the estimate is −∞. Smooth the model's probabilities"
        )
    return ratios


def _doubts(by_gap: dict[int, GapInformation], ceiling: float, far: int) -> list[str]:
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
