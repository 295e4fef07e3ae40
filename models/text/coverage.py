"""Telling the user when a model is about to train on words that it cannot tell apart."""

import warnings
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain

_NEARLY_ALL = 0.8
_LEAST_WORDS = 20


class UnknownWordsWarning(UserWarning):
    """Nearly all the words of the texts are outside the model's vocabulary."""


def warn_of_unknown_words(
    vocabulary: Container[str],
    training: Iterable[Sequence[str]],
    validation: Iterable[Sequence[str]] = (),
) -> None:
    """Warn if the vocabulary lacks nearly all the words of either part."""
    for part, sentences in (("training", training), ("validation", validation)):
        if warn_of_counts(vocabulary, Counter(chain.from_iterable(sentences)), part):
            return


def warn_of_counts(vocabulary: Container[str], counts: Mapping[str, int], part: str) -> bool:
    """Do so from each token's count, and return whether it warned. Punctuation does not count."""
    words = {token: count for token, count in counts.items() if any(map(str.isalnum, token))}
    total = sum(words.values())
    unknown = sum(count for word, count in words.items() if word not in vocabulary)
    if total < _LEAST_WORDS or unknown < _NEARLY_ALL * total:
        return False
    warnings.warn(
        f"{unknown / total:.0%} of the words in the {part} texts are unknown to the model, so it "
        "can learn little from them. Check that spaces separate the words; or give more text, a "
        "lower min_count or a larger vocabulary",
        UnknownWordsWarning,
        stacklevel=2,
    )
    return True
