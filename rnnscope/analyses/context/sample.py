"""One sample of sentences that every model reads, cut in the same places."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rnnscope.loading import LoadedModel


@dataclass(frozen=True)
class Shared:
    """The first texts of a list, as ``sentences[model][text]``. ``unit`` is tokens or words."""

    sentences: list[list[list[Any]]]
    unit: str

    def count(self, length: int) -> int:
        """Return how many of the sentences are this long."""
        return sum(len(sentence) >= length for sentence in self.sentences[0])


def shared_sentences(
    models: Sequence[LoadedModel], texts: Sequence[str], count: int, length: int
) -> Shared:
    """Read texts until ``count`` of them have ``length`` units.

    The unit is the token if the models split those texts alike, and else the word.
    """

    def gathered(read: Callable[[str], list[Any] | None], unit: str) -> Shared | None:
        rows, long = [], 0
        for text in texts:
            if long == count:
                break
            if (row := read(text)) is None:
                return None
            rows.append(row)
            long += len(row[0]) >= length
        return Shared([[row[model] for row in rows] for model in range(len(models))], unit)

    def by_token(text: str) -> list[Any] | None:
        tokens = [model.tokenize(text) for model in models]
        kept = [
            [token for token in each if model.encode([token])][:length]
            for model, each in zip(models, tokens, strict=True)
        ]
        if any(each != kept[0] for each in kept):
            return None
        return [model.encode(kept[0]) for model in models]

    def by_word(text: str) -> list[Any]:
        split = [_ids_of_words(model, text.split()[:length]) for model in models]
        return split if all(split) else [[] for _ in models]

    found = gathered(by_token, "tokens") or gathered(by_word, "words")
    assert found is not None
    return found


def _ids_of_words(model: LoadedModel, words: list[str]) -> list[list[int]]:
    """Return each word's ids in context, or nothing if a token spans words or a word is lost."""
    ends = range(1, len(words) + 1)
    openings = [[], *(model.encode(model.tokenize(" ".join(words[:end]))) for end in ends)]
    steps = list(pairwise(openings))
    if any(len(new) <= len(old) or new[: len(old)] != old for old, new in steps):
        return []
    return [new[len(old) :] for old, new in steps]
