"""Angles, distances and averages of word vectors (Cantrell 2018, §4.4 and Figures 13 to 15)."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Result, Table

from ..actions.adapt import word_vectors
from ..inputs import check_seed, read_sentences, read_tensor
from ..statistics import mean, mean_interval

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


@dataclass(frozen=True, eq=False)
class Distribution:
    """A quantity's values, beside those in shuffled sentences where it depends on sentences.

    ``excess_interval`` is the 95% interval of ``excess``, resampling whole sentences. Values that
    are not defined, such as the angle of a zero tangent, are left out.
    """

    values: Values = field(repr=False)
    shuffled: Values | None = field(default=None, repr=False)
    excess_interval: tuple[float, float] | None = None

    @property
    def mean(self) -> float:
        return mean(self.values)

    @property
    def shuffled_mean(self) -> float | None:
        return None if self.shuffled is None else mean(self.shuffled)

    @property
    def excess(self) -> float | None:
        """The mean less the shuffled mean: what co-occurrence adds."""
        return None if self.shuffled is None else self.mean - mean(self.shuffled)

    def to_dict(self) -> dict[str, Any]:
        return {
            "count": len(self.values),
            "mean": self.mean,
            "deviation": float(self.values.std()) if len(self.values) else math.nan,
            "shuffled_mean": self.shuffled_mean,
            "excess": self.excess,
            "excess_interval": self.excess_interval,
        }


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
        def table(title: str, rows: Mapping[str, Distribution]) -> Table:
            header = [title, "mean", "shuffled", "95% interval of the excess"]
            return Table.of_numbers(header, [[name, *_cells(one)] for name, one in rows.items()])

        angles = {FAMILIES[name]: one for name, one in self.cosines.items()}
        return [
            "The words' geometry, beside sentences whose words were dealt out afresh.",
            table("cosine of", angles | {"different words within a sentence": self.cone}),
            table("distance of", {FAMILIES[name]: one for name, one in self.distances.items()}),
            table("norm of", {AVERAGES[name]: one for name, one in self.norms.items()}),
        ]


def word_geometry(
    embeddings: Any, sentences: Sequence[Sequence[int]], *, seed: int = 0
) -> WordGeometry:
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

    ``rnnscope.report.geometry`` draws this result, and those of `action_similarity` and
    `initial_state_effect`.
    """
    embeddings = word_vectors(embeddings)
    double = torch.empty(0, dtype=torch.float64, device="cpu")
    vectors = read_tensor("embeddings", embeddings, "(vocabulary, m)", (2,), double).numpy()
    real = with_pairs(read_sentences(sentences, len(vectors)))
    words = np.unique(np.concatenate(real))
    random = np.random.default_rng(check_seed(seed))
    found = {
        key: Distribution(values[np.isfinite(values)])
        for key, values in _across_vocabulary(vectors[words], random)
    }
    mixed = shuffle_words(real, random)
    measured, shuffled = (_by_sentence(vectors, text, random) for text in (real, mixed))
    found |= {key: _compare(measured[key], shuffled[key]) for key in measured}
    return WordGeometry(
        cosines={family: found["cosine", family] for family in FAMILIES},
        distances={family: found["distance", family] for family in FAMILIES},
        norms={average: found["norm", average] for average in AVERAGES},
        cone=_cone(vectors, (real, mixed), found["cosine", "random_pairs"].values, random),
    )


_Key = tuple[str, str]


def _across_vocabulary(words: Values, random: np.random.Generator) -> Iterator[tuple[_Key, Values]]:
    first = random.integers(len(words), size=_RANDOM_PAIRS)
    second = other_positions(first, len(words), random)
    average = words.mean(0, keepdims=True)
    yield from _between("random_pairs", words[first], words[second])
    yield from _between("word_to_average", words, average)
    yield ("norm", "word"), np.linalg.norm(average, axis=-1)


def _within_sentence(
    vectors: Values, ids: Ids, random: np.random.Generator
) -> Iterator[tuple[_Key, Values]]:
    words = vectors[ids]
    partners = other_positions(np.arange(len(ids)), len(ids), random)
    average = words.mean(0, keepdims=True)
    tangents = np.diff(words, axis=0)
    # The sum telescopes. Written so, it is exactly zero when a sentence ends as it began.
    average_tangent = (words[-1:] - words[:1]) / len(tangents)
    yield from _between("cooccurring_pairs", words, words[partners])
    yield from _between("word_to_sentence", words, average)
    yield from _between("adjacent_tangents", tangents[:-1], tangents[1:])
    yield from _between("tangent_to_sentence", tangents, average_tangent)
    yield ("norm", "sentence"), np.linalg.norm(average, axis=-1)
    yield ("norm", "tangent"), np.linalg.norm(average_tangent, axis=-1)


def _between(family: str, first: Values, second: Values) -> Iterator[tuple[_Key, Values]]:
    yield ("cosine", family), cosines(first, second)
    yield ("distance", family), np.linalg.norm(first - second, axis=-1)


def _by_sentence(
    vectors: Values, sentences: Sequence[Ids], random: np.random.Generator
) -> dict[_Key, list[Values]]:
    measured = defaultdict(list)
    for ids in sentences:
        for key, values in _within_sentence(vectors, ids, random):
            measured[key].append(values[np.isfinite(values)])
    return measured


def _compare(real: Sequence[Values], shuffled: Sequence[Values]) -> Distribution:
    values, control = np.concatenate(real), np.concatenate(shuffled)
    if not (len(values) and len(control)):
        return Distribution(values, control)
    return Distribution(values, control, mean_interval(_shares(real) - _shares(shuffled)))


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


def _cells(one: Distribution) -> list[str]:
    if one.excess_interval is None:
        return [f"{one.mean:.3f}" if len(one.values) else "n/a", "", ""]
    low, high = one.excess_interval
    return [f"{one.mean:.3f}", f"{one.shuffled_mean:.3f}", f"{low:+.3f} to {high:+.3f}"]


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
