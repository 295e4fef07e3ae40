"""From strings to ids: splitting a text into tokens, and numbering them."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from typing import Self

from .errors import ModelError, check_int, one_of

_SURROGATE = re.compile("[\ud800-\udfff]")
# TweetTokenizer's patterns backtrack on long runs without a space, so it sees them in parts.
_RUN = re.compile(r"\S{1,200}")
_WORD_OR_MARK = re.compile(r"\w+(?:['’]\w+)*|\S")
# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_SCRIPTS = (
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_UNSPACED = re.compile(_SCRIPTS)
_GAP = re.compile(rf"{_SCRIPTS}\s+(?={_SCRIPTS})")
_MIN_UNSPACED_SHARE = 0.05
# Text that was already cut into words has a gap after every two to five characters.
_MAX_GAPS = 0.15
_NEARLY_ALL = 0.8
_MIN_WORDS = 20


@dataclass(frozen=True)
class Tokenizer:
    """A rule for splitting texts, which a checkpoint can store.

    >>> Tokenizer()("Call 48103284512, @NASA :D")
    ['call', '48103284512', ',', '@nasa', ':D']
    >>> Tokenizer("words")("Can't use LINQ-to-SQL")
    ["can't", 'use', 'linq', '-', 'to', '-', 'sql']

    The tweet rule lets no token span a space or exceed 200 characters.

    Parameters
    ----------
    kind
        ``"tweet"`` is NLTK's TweetTokenizer, without its rule for telephone numbers, which cuts
        long numbers in two. ``"words"`` also cuts its tokens at the punctuation between words.
        ``"unspaced"`` is ``"tweet"``, with a token for each character of Chinese, Japanese, Thai
        and other scripts that put no spaces between words. ``"whitespace"`` suits text that is
        already tokenised. ``"pieces"`` is a Hugging Face tokenizer.
    lowercase
        Fold case. Emoticons keep theirs, and pieces follow their own definition.
    definition
        For ``"pieces"``, the text of a ``tokenizer.json``.
    """

    kind: str = "tweet"
    lowercase: bool = True
    definition: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        kinds = ("tweet", "words", "whitespace", "unspaced", "pieces")
        one_of("a tokenizer's kind", self.kind, kinds)
        if (self.kind == "pieces") != (self.definition is not None):
            raise ModelError('a tokenizer has a definition exactly when its kind is "pieces"')

    @classmethod
    def for_texts(cls, texts: Iterable[str], kind: str = "tweet", lowercase: bool = True) -> Self:
        """Return a tokenizer of that kind, or ``"unspaced"`` if the texts' words lack spaces.

        That is so if over 5% of their characters are Chinese, Japanese, Thai, Lao, Tibetan,
        Burmese or Khmer. Texts that were already cut into words with spaces keep those words.
        Classifiers, language models, LieGr and the sentiment model all choose in this way.

        >>> Tokenizer.for_texts(["这部DVD很好"])("很好 OK")
        ['很', '好', 'ok']
        >>> Tokenizer.for_texts(["这部 电影 很 好"]).kind
        'tweet'
        """
        length = unspaced = gaps = 0
        for text in texts:
            if isinstance(text, str):  # Anything else is refused when it is split.
                length += len(text)
                if not text.isascii():
                    unspaced += _UNSPACED.subn("", text)[1]
                    gaps += _GAP.subn("", text)[1]
        is_unspaced = unspaced > _MIN_UNSPACED_SHARE * length and gaps < _MAX_GAPS * unspaced
        return cls("unspaced" if is_unspaced else kind, lowercase)

    def __call__(self, text: str) -> list[str]:
        if not isinstance(text, str):
            raise ModelError(f"a text must be a string; got {text!r:.60}")
        text = _SURROGATE.sub("\ufffd", text)
        if self.definition is not None:
            return _piece_splitter(self.definition)(text)
        if self.kind == "whitespace":
            return (text.lower() if self.lowercase else text).split()
        if self.kind == "unspaced":
            text = _UNSPACED.sub(r" \g<0> ", text)
        tokens = [token for run in _RUN.findall(text) for token in _split_run(run, self.lowercase)]
        if self.kind == "words":
            return [part for token in tokens for part in _parts(token)]
        return tokens


def _parts(token: str) -> list[str]:
    """Cut a token that holds several words. Emoticons, handles and hashtags stay whole."""
    parts = _WORD_OR_MARK.findall(token)
    return parts if sum(part[0].isalnum() for part in parts) > 1 else [token]


@lru_cache(maxsize=1 << 17)
def _split_run(run: str, lowercase: bool) -> tuple[str, ...]:
    from nltk.tokenize import TweetTokenizer

    splitter = TweetTokenizer(preserve_case=not lowercase, match_phone_numbers=False)
    return tuple(splitter.tokenize(run))


@lru_cache(maxsize=4)
def _piece_splitter(definition: str) -> Callable[[str], list[str]]:
    try:
        import tokenizers
    except ImportError:
        raise ModelError(
            "this model splits text with a Hugging Face tokenizer: pip install 'rnnscope[hf]'"
        ) from None
    try:
        splitter = tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # The library raises nothing narrower.
        raise ModelError(f"the tokenizer's definition cannot be read: {error}") from None
    splitter.no_padding()
    splitter.no_truncation()
    return lambda text: splitter.encode(text, add_special_tokens=False).tokens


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
        min_count = check_int("min_count", min_count)
        counts: Counter[str] = Counter()
        for sentence in sentences:
            counts.update(_tokens(sentence))
        reserved = [] if unknown is None else [unknown]
        reserved += [token for token in specials if token != unknown]
        if max_size is not None:
            max_size = check_int("max_size", max_size, min=max(len(reserved), 1))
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
    if total < _MIN_WORDS or unknown < _NEARLY_ALL * total:
        return False
    warnings.warn(
        f"{unknown / total:.0%} of the words in the {part} texts are unknown to the model, so it "
        "can learn little from them. Check that spaces separate the words; or give more text, a "
        "lower min_count or a larger vocabulary",
        UnknownWordsWarning,
        stacklevel=2,
    )
    return True
