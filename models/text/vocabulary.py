"""Numbering tokens."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from .._checks import whole
from ..errors import ModelError


class Vocabulary:
    """Tokens and their ids. No id is kept for padding: batches carry their lengths.

    >>> vocabulary = Vocabulary.build([["to", "be", "or", "not", "to", "be"]], min_count=2)
    >>> vocabulary.tokens
    ('<unk>', 'be', 'to')
    >>> vocabulary.encode(["to", "sleep"])
    [2, 0]

    Parameters
    ----------
    tokens
        In the order of their ids.
    unknown
        The token that stands for all others. With None, others are left out of an encoding.
    """

    def __init__(self, tokens: Iterable[str], *, unknown: str | None = None) -> None:
        self.tokens = tuple(tokens)
        self.unknown = unknown
        self._ids: dict[str, int] = {}
        for number, token in enumerate(self.tokens):
            if not isinstance(token, str):
                raise ModelError(f"a token must be a string; got {token!r}")
            if self._ids.setdefault(token, number) != number:
                raise ModelError(f"a vocabulary lists each token once; {token!r} is repeated")
        if unknown is not None and unknown not in self._ids:
            raise ModelError(f"the unknown token must be among the tokens; got {unknown!r}")

    @classmethod
    def build(
        cls,
        sentences: Iterable[Sequence[str]],
        *,
        min_count: int = 1,
        max_size: int | None = None,
        unknown: str | None = "<unk>",
        specials: Sequence[str] = (),
    ) -> Self:
        """Number ``unknown``, ``specials``, then the tokens seen ``min_count`` times or more.

        The commonest come first and ties go in alphabetical order, so the order of the sentences
        does not matter. ``max_size`` counts every id.
        """
        min_count = whole("min_count", min_count)
        counts: Counter[str] = Counter()
        for sentence in sentences:
            counts.update(_tokens(sentence))
        reserved = [] if unknown is None else [unknown]
        reserved += [token for token in specials if token != unknown]
        if max_size is not None:
            max_size = whole("max_size", max_size, least=max(len(reserved), 1))
        common = [t for t, count in counts.items() if count >= min_count and t not in reserved]
        common.sort(key=lambda token: (-counts[token], token))
        return cls([*reserved, *common][:max_size], unknown=unknown)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """Return the ids of a sentence's tokens."""
        if self.unknown is None:
            return [self._ids[token] for token in _tokens(tokens) if token in self._ids]
        other = self._ids[self.unknown]
        return [self._ids.get(token, other) for token in _tokens(tokens)]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Return the tokens that have these ids."""
        numbers = [int(number) for number in ids]
        for number in numbers:
            if not 0 <= number < len(self):
                raise ModelError(f"ids run from 0 to {len(self) - 1}; got {number}")
        return [self.tokens[number] for number in numbers]

    def __getitem__(self, token: str) -> int:
        return self._ids[token]

    def __contains__(self, token: object) -> bool:
        return token in self._ids

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        return (self.tokens, self.unknown) == (other.tokens, other.unknown)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens, unknown={self.unknown!r}>"


def _tokens(sentence: Sequence[str]) -> Sequence[str]:
    if isinstance(sentence, str):
        raise ModelError(f"a sentence must be a list of tokens, not a string; got {sentence!r:.60}")
    return sentence
