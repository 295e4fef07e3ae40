"""Angles, distances and averages of word vectors (Cantrell 2018, §4.4 and Figures 13 to 15)."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Result, Table

from ..actions.action import Embeddings
from ..actions.adapt import read_embeddings
from ..inputs import Sentences, check_seed, read_sentences
from ..statistics import Interval, mean, mean_interval

FAMILIES = {
    "random_pairs": "random pairs of words",
    "word_to_average": "words and the average word",
    "cooccurring_pairs": "pairs within a sentence",
    "word_to_sentence": "words and their sentence's average",
    "adjacent_tangents": "adjacent tangents",
    "tangent_to_sentence": "tangents and their sentence's average",
}
AVERAGES = {
    "word": "the average word",
    "sentence": "a sentence's average word",
    "tangent": "a sentence's average tangent",
}
_RANDOM_PAIRS = 20_000
Ids = NDArray[np.int64]
Values = NDArray[np.float64]
_Measures = dict[tuple[str, str], Values]  # by quantity and family, as ("cosine", "random_pairs")


@dataclass(frozen=True, eq=False)
class Distribution(Result):
    """A quantity's values, beside those in shuffled sentences where it depends on sentences.

    ``excess`` is the mean less the shuffled mean: what co-occurrence adds. Values that are not
    defined, such as the angle of a zero tangent, are left out.
    """

    _omitted = ("values", "shuffled")

    values: Values
    count: int
    mean: float
    deviation: float
    shuffled: Values | None = None
    shuffled_mean: float | None = None
    excess: float | None = None
    excess_interval: Interval | None = None

    def _blocks(self) -> list[Block]:
        return [_table("", {"": self})]


@dataclass(frozen=True, eq=False)
class WordGeometry(Result):
    """What :func:`word_geometry` measured.

    Attributes
    ----------
    cosines, distances
        By family of pairs. ``random_pairs`` are two different words of the text, and
        ``cooccurring_pairs`` each word of a sentence with another drawn from it. The others are
        ``word_to_average``, ``word_to_sentence``, ``adjacent_tangents`` (successive ones) and
        ``tangent_to_sentence``, where a sentence stands for its average word or tangent.
    norms
        Of the three averages: ``word``, ``sentence`` and ``tangent``.
    cone
        The cosine between two different words of one sentence. Unlike ``word_to_sentence`` it is
        not raised by a word's own part in the average, nor by repeated words.
    """

    format = "liegroup.word_geometry"

    cosines: Mapping[str, Distribution]
    distances: Mapping[str, Distribution]
    norms: Mapping[str, Distribution]
    cone: Distribution

    def _blocks(self) -> list[Block]:
        angles = {FAMILIES[name]: one for name, one in self.cosines.items()}
        return [
            "The words' geometry, beside sentences whose words were dealt out afresh.",
            _table("cosine of", angles | {"different words within a sentence": self.cone}),
            _table("distance of", {FAMILIES[name]: one for name, one in self.distances.items()}),
            _table("norm of", {AVERAGES[name]: one for name, one in self.norms.items()}),
        ]


def _table(title: str, distributions: Mapping[str, Distribution]) -> Table:
    rows = []
    for name, one in distributions.items():
        control = ["", ""]
        if one.excess_interval is not None:
            low, high = one.excess_interval
            control = [f"{one.shuffled_mean:.3f}", f"{low:+.3f} to {high:+.3f}"]
        rows.append([name, f"{one.mean:.3f}" if one.count else "n/a", *control])
    return Table.of_numbers([title, "mean", "shuffled", "95% interval of the excess"], rows)


def word_geometry(embeddings: Embeddings, sentences: Sentences, *, seed: int = 0) -> WordGeometry:
    """Measure how the word vectors lie, and how much of that is due to the sentences.

    Independent vectors already show the paper's obtuse tangents and its cone:

    >>> random = np.random.default_rng(0)
    >>> found = word_geometry(random.normal(size=(900, 200)), random.integers(900, size=(200, 16)))
    >>> round(found.cosines["adjacent_tangents"].mean, 1)
    -0.5
    >>> round(found.cosines["word_to_sentence"].mean, 2)  # 1 / sqrt(16)
    0.25

    So every quantity is measured again after the words are dealt out afresh among the sentences,
    which keeps their frequencies and the sentences' lengths. A tangent is w[t+1] − w[t]. The
    random pairs and the average word range over the words that occur, each counted once.

    Parameters
    ----------
    embeddings
        The word vectors, (vocabulary, m).
    sentences
        Lists of ids. Those of one word have no pairs and no tangents, and are left out.

    Notes
    -----
    A family's ``excess`` is its real mean less its shuffled mean, with a 95% interval over
    sentences. ``cone`` is the cosine of two different words of a sentence, which is free of both
    effects in the example. Its interval also covers the excess that common phrases would give to
    random vectors. The other intervals take the vectors as given.
    """
    vectors = read_embeddings(embeddings, torch.empty(0, dtype=torch.float64, device="cpu")).numpy()
    real = with_pairs(read_sentences(sentences, len(vectors)))
    random = np.random.default_rng(check_seed(seed))
    across = _across_vocabulary(vectors[np.unique(np.concatenate(real))], random)
    found = {key: _distribution(values) for key, values in across.items()}
    mixed = shuffle_words(real, random)
    measured = [_within_sentence(vectors[ids], random) for ids in real]
    shuffled = [_within_sentence(vectors[ids], random) for ids in mixed]
    for key in measured[0]:
        found[key] = _compare([one[key] for one in measured], [one[key] for one in shuffled])
    return WordGeometry(
        cosines={family: found["cosine", family] for family in FAMILIES},
        distances={family: found["distance", family] for family in FAMILIES},
        norms={average: found["norm", average] for average in AVERAGES},
        cone=_cone(vectors, (real, mixed), found["cosine", "random_pairs"].values, random),
    )


def _across_vocabulary(words: Values, random: np.random.Generator) -> _Measures:
    first = random.integers(len(words), size=_RANDOM_PAIRS)
    second = other_positions(first, len(words), random)
    average = words.mean(0, keepdims=True)
    pairs = {"random_pairs": (words[first], words[second]), "word_to_average": (words, average)}
    return _measure(pairs, word=average)


def _within_sentence(words: Values, random: np.random.Generator) -> _Measures:
    partners = other_positions(np.arange(len(words)), len(words), random)
    average = words.mean(0, keepdims=True)
    tangents = np.diff(words, axis=0)
    # The sum telescopes. Written so, it is exactly zero when a sentence ends as it began.
    average_tangent = (words[-1:] - words[:1]) / len(tangents)
    pairs = {
        "cooccurring_pairs": (words, words[partners]),
        "word_to_sentence": (words, average),
        "adjacent_tangents": (tangents[:-1], tangents[1:]),
        "tangent_to_sentence": (tangents, average_tangent),
    }
    return _measure(pairs, sentence=average, tangent=average_tangent)


def _measure(pairs: Mapping[str, tuple[Values, Values]], **averages: Values) -> _Measures:
    found = {("norm", name): np.linalg.norm(one, axis=-1) for name, one in averages.items()}
    for family, (first, second) in pairs.items():
        found["cosine", family] = cosines(first, second)
        found["distance", family] = np.linalg.norm(first - second, axis=-1)
    return {key: values[np.isfinite(values)] for key, values in found.items()}


def _distribution(values: Values) -> Distribution:
    deviation = float(values.std()) if len(values) else math.nan
    return Distribution(values, len(values), mean(values), deviation)


def _compare(real: Sequence[Values], shuffled: Sequence[Values]) -> Distribution:
    """Take each sentence's values. The interval resamples whole sentences."""
    found, control = _distribution(np.concatenate(real)), np.concatenate(shuffled)
    excess, interval = found.mean - mean(control), None
    if found.count and len(control):
        interval = mean_interval(_shares(real) - _shares(shuffled))
    return replace(
        found,
        shuffled=control,
        shuffled_mean=mean(control),
        excess=excess,
        excess_interval=interval,
    )


def _cone(
    vectors: Values,
    texts: tuple[Sequence[Ids], Sequence[Ids]],
    unrelated: Values,
    random: np.random.Generator,
) -> Distribution:
    """Compare the real and the shuffled text, given the cosines of unrelated words.

    A common phrase adds its pair's cosine many times over, whatever that happens to be. So even
    random vectors give an excess, of variance Var(cosine) × Σ (change in a pair's share)².
    """
    changes: defaultdict[frozenset[int], float] = defaultdict(float)
    sides = []
    for sign, text in zip((1, -1), texts, strict=True):
        pairs = [_different_pairs(ids, random) for ids in text]
        angles = [cosines(vectors[one[:, 0]], vectors[one[:, 1]]) for one in pairs]
        sides.append([values[np.isfinite(values)] for values in angles])
        listed = np.concatenate(pairs).tolist()
        for pair in listed:
            changes[frozenset(pair)] += sign / len(listed)
    cone = _compare(*sides)
    if cone.excess is None or cone.excess_interval is None:
        return cone
    chance = 1.96 * float(unrelated.std()) * math.hypot(*changes.values())
    low, high = cone.excess_interval
    wider = min(low, cone.excess - chance), max(high, cone.excess + chance)
    return replace(cone, excess_interval=wider)


def _different_pairs(ids: Ids, random: np.random.Generator) -> Ids:
    partners = ids[other_positions(np.arange(len(ids)), len(ids), random)]
    return np.stack([ids, partners], 1)[ids != partners]


def _shares(groups: Sequence[Values]) -> Values:
    """Give each sentence a number; their mean is the pooled mean, and varies as that does."""
    sums = np.array([values.sum() for values in groups])
    counts = np.array([len(values) for values in groups])
    pooled = sums.sum() / counts.sum()
    return pooled + (sums - pooled * counts) / counts.mean()


def with_pairs(sentences: Sequence[Sequence[int]]) -> list[Ids]:
    """Keep the sentences of two words or more."""
    varied = sum(len(set(ids)) > 1 for ids in sentences)
    if varied < 2:
        raise LiegroupError(
            f"the geometry needs at least 2 sentences with 2 different words each; got {varied}"
        )
    return [np.array(ids) for ids in sentences if len(ids) > 1]


def shuffle_words(sentences: Sequence[Ids], random: np.random.Generator) -> list[Ids]:
    """Deal all the words out again, keeping each word's frequency and each sentence's length."""
    ends = np.cumsum([len(ids) for ids in sentences])
    return np.split(random.permutation(np.concatenate(sentences)), ends[:-1])


def other_positions(positions: Ids, count: int, random: np.random.Generator) -> Ids:
    """For each of ``positions``, draw uniformly another one below ``count``."""
    return (positions + random.integers(1, count, size=len(positions))) % count


def cosines(first: Values, second: Values) -> Values:
    """Eq. 3.4 with the norms that it lacks in print, row by row; NaN where a vector is zero."""
    lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    with np.errstate(invalid="ignore"):
        return np.clip((first * second).sum(-1) / lengths, -1, 1)
