"""Drawing each problem's words, and the prefixes whose states it is fitted and scored on.

Nothing here depends on the cell, so a model and its controls meet the same problems. Every problem
draws afresh from the whole corpus, which makes the problems the independent units of an interval.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from rnnscope_core.errors import LiegroupError

from ..inputs import Sentence, read_choices

TESTS = (
    "identity",
    "inverse",
    "closure",
    "bracket",
    "sentence_closure",
    "composite_closure",
    "composite_inverse",
)
"""The names of the seven tests that `check_axioms` can run."""
ALL_TESTS = (*TESTS, "two_sided_inverse")
MAX_LENGTH = 256
_MIN_SENTENCES = 4


@dataclass(frozen=True)
class Corpus:
    """Distinct sentences, the words from which arbitrary ones are drawn, and a seed."""

    sentences: Sequence[Sentence]
    words: Sequence[int]
    seed: tuple[int, ...]
    _drawn: dict[tuple[int, int, str], list[tuple[list[Sentence], list[Sentence]]]] = field(
        default_factory=dict
    )

    @classmethod
    def of(cls, sentences: Sequence[Sentence], seed: int) -> "Corpus":
        """Cut long sentences short, and drop repeats so that none is both fitted and held out."""
        distinct = list(dict.fromkeys(sentence[:MAX_LENGTH] for sentence in sentences))
        return cls(distinct, sorted(set().union(*distinct)), (seed,)).checked(1)

    def checked(self, parts: int) -> "Corpus":
        """Refuse a corpus that is too small to be used in that many parts."""
        count = sum(len(sentence) > 1 for sentence in self.sentences)
        if count < _MIN_SENTENCES * parts or len(self.words) < 2 * parts:
            raise LiegroupError(
                f"this needs at least {_MIN_SENTENCES * parts} different sentences of two words or "
                f"more, over at least {2 * parts} different words; "
                f"got {count} over {len(self.words)}"
            )
        return self

    def generator(self, purpose: str) -> np.random.Generator:
        """Return a stream for one purpose, so that leaving out one test changes no other."""
        return np.random.default_rng([*self.seed, zlib.crc32(purpose.encode())])

    def halves(self, repeat: int) -> tuple["Corpus", "Corpus"]:
        """Split into two corpora that share no sentence and no arbitrary word."""
        generator = self.checked(2).generator(f"halves {repeat}")
        shuffled = [self.sentences[row] for row in generator.permutation(len(self.sentences))]
        shuffled.sort(key=lambda sentence: len(sentence) == 1)
        words = generator.permutation(self.words).tolist()
        first, second = (
            Corpus(shuffled[half::2], words[half::2], (*self.seed, repeat, half + 1))
            for half in (0, 1)
        )
        return first, second

    def prefixes(
        self, problems: int, states: int, purpose: str = "states"
    ) -> tuple[list[list[Sentence]], list[list[Sentence]]]:
        """Return each problem's prefixes to fit on, and as many from other sentences to score on.

        Sentences can begin alike, so a prefix that a problem fits on is barred from its score. The
        empty one is not, since the initial state is every sentence's own. It has to be drawn: what
        a cell erases for good is missing from all the later states.
        """
        key = (problems, states, purpose)
        if key not in self._drawn:
            generator = self.generator(purpose)
            self._drawn[key] = [self._prefixes_of_one(generator, states) for _ in range(problems)]
        drawn = self._drawn[key]
        return [fit for fit, _ in drawn], [held_out for _, held_out in drawn]

    def _prefixes_of_one(
        self, generator: np.random.Generator, states: int
    ) -> tuple[list[Sentence], list[Sentence]]:
        count = min(len(self.sentences), 2 * states)
        for _ in range(100):
            rows = generator.choice(len(self.sentences), count, replace=False)
            chosen = [self.sentences[row] for row in rows]
            fitted = islice(cycle(chosen[::2]), states)
            fit = [one[: generator.integers(len(one) + 1)] for one in fitted]
            seen: dict[int, set[Sentence]] = {}
            for prefix in filter(None, fit):
                seen.setdefault(prefix[0], set()).add(prefix)
            others = [(one, ends) for one in chosen[1::2] if (ends := _unseen_ends(one, seen))]
            if others:
                return fit, [
                    one[: ends[generator.integers(len(ends))]]
                    if generator.integers(len(one) + 1)
                    else ()
                    for one, ends in islice(cycle(others), states)
                ]
        raise LiegroupError(
            "held-out states need sentences that differ; these all begin one another"
        )

    def operands(self, test: str, problems: int) -> list[Sentence]:
        """Return each problem's words, in the order in which they are read."""
        stream = {"two_sided_inverse": "inverse", "bracket": "closure"}.get(test, test)
        generator = self.generator(stream)
        if test == "identity":
            return [()] * problems
        if stream == "inverse":
            return [(int(word),) for word in generator.choice(self.words, problems)]
        if stream in ("closure", "associativity"):
            size = 2 if stream == "closure" else 3
            words, repeats = np.asarray(self.words), len(self.words) < size
            return [tuple(generator.choice(words, size, repeats).tolist()) for _ in range(problems)]
        # A sentence serves one problem at most: a second use would be no independent unit.
        shuffled = (self.sentences[row] for row in generator.permutation(len(self.sentences)))
        sentences = list(islice((one for one in shuffled if len(one) > 1), problems))
        if test != "sentence_closure":
            return sentences
        return [
            tuple(one[place] for place in sorted(generator.choice(len(one), 2, replace=False)))
            for one in sentences
        ]


def matched_pairs(pairs: Sequence[Sentence]) -> list[Sentence]:
    """Give each pair the first word of its neighbour, which comes from another sentence.

    Every word keeps its frequency and its place, so only the co-occurrence is lost.

    >>> matched_pairs([(1, 2), (3, 4), (5, 6)])
    [(5, 2), (1, 4), (3, 6)]
    """
    return [(pairs[row - 1][0], pair[1]) for row, pair in enumerate(pairs)]


def _unseen_ends(sentence: Sentence, seen: dict[int, set[Sentence]]) -> list[int]:
    barred = {len(one) for one in seen.get(sentence[0], ()) if sentence[: len(one)] == one}
    return [end for end in range(1, len(sentence) + 1) if end not in barred]


def read_tests(tests: Iterable[str], choices: Sequence[str]) -> tuple[str, ...]:
    """Return the tests that the caller chose."""
    if not (chosen := read_choices("tests", tests, choices)):
        raise LiegroupError("tests must name at least one test; got none")
    return chosen
