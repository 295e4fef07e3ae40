"""The sentences that every model of the study is trained, stopped and measured on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rnnscope import models
from rnnscope.corpora import PlainText
from rnnscope.errors import UserError

from .design import BLOCKS, LONGEST, SHORTEST

_BOUNDARY = "<eos>"
_SENTENCE_ENDS = {".", "!", "?"}
_MAX_LENGTH = 128
_LONGEST_DRAWN = 24


@dataclass(frozen=True)
class Text:
    """A corpus as sentences of ids.

    ``measured`` are the test sentences of a length to measure, and ``example`` is the one to draw.
    ``trigram`` is the validation perplexity of a Kneser–Ney trigram model.
    """

    vocabulary: models.Vocabulary
    boundary: int
    train: list[list[int]]
    validation: list[list[int]]
    test: list[list[int]]
    measured: list[list[int]]
    example: list[int]
    trigram: float
    checksum: str
    notes: tuple[str, ...]


def prepare(corpus: PlainText, vocabulary_size: int, seed: int) -> Text:
    """Divide a corpus by its texts, and cut those into lower-case sentences."""
    split = corpus.split(seed=seed, validation=0.05, test=0.1)
    tokenizer = models.Tokenizer("whitespace" if corpus.tokenised else "tweet")
    parts = [
        list(_sentences(map(tokenizer, part.texts)))
        for part in (split.train, split.validation, split.test)
    ]
    vocabulary = models.Vocabulary.build(
        parts[0], min_count=2, max_size=vocabulary_size, specials=(_BOUNDARY,)
    )
    train, validation, test = ([vocabulary.encode(words) for words in part] for part in parts)
    lengths = Counter(map(len, test))
    measured = [ids for ids in test if SHORTEST <= len(ids) <= LONGEST and lengths[len(ids)] > 1]
    if len(measured) < BLOCKS:
        raise UserError(
            f"{corpus.description} is too small or its sentences too short: its test tenth needs "
            f"{BLOCKS} sentences of {SHORTEST} to {LONGEST} tokens, each as long as some other, "
            f"and has {len(measured)}"
        )
    unknown, boundary = vocabulary["<unk>"], vocabulary[_BOUNDARY]
    example = min(measured, key=lambda ids: (len(ids) > _LONGEST_DRAWN, ids.count(unknown)))
    trigram = models.NGramLM(train, len(vocabulary), boundary=boundary).perplexity(validation)
    return Text(
        vocabulary,
        boundary,
        train,
        validation,
        test,
        measured,
        example,
        trigram,
        corpus.checksum,
        corpus.notes,
    )


def _sentences(texts: Iterable[list[str]]) -> Iterator[list[str]]:
    for tokens in texts:
        start = 0
        for end, token in enumerate(tokens, start=1):
            if token in _SENTENCE_ENDS or end == len(tokens) or end - start == _MAX_LENGTH:
                yield tokens[start:end]
                start = end
