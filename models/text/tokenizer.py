"""Splitting a text into tokens."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from .._checks import one_of
from ..errors import ModelError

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
_LEAST_UNSPACED_SHARE = 0.05
# Text that was already cut into words has a gap after every two to five characters.
_MOST_GAPS = 0.15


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
        is_unspaced = unspaced > _LEAST_UNSPACED_SHARE * length and gaps < _MOST_GAPS * unspaced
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
