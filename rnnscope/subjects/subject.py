"""A model in the form that the probe takes, and the sentences to probe it on."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from liegroup.actions import Action
from rnnscope.corpora import Labelled, PlainText, load_labelled, load_text
from rnnscope.errors import UserError
from rnnscope.progress import Progress, silent

LONGEST_SENTENCE = 512
_LEAST_COVERAGE = 0.1


@dataclass(frozen=True)
class Subject:
    """A cell with its words, and the way that it reads text.

    ``ids`` maps tokens to rows of the embeddings; other tokens become ``unknown``, or are dropped
    if that is None. ``trained_on`` is what ``rnnscope train`` recorded of its data and split.
    """

    action: Action
    embeddings: Tensor
    initial_state: Tensor
    tokenize: Callable[[str], list[str]]
    ids: Mapping[str, int] = field(repr=False)
    unknown: int | None = None
    backward: bool = False
    readout: Callable[[Tensor], Tensor] | None = None
    trained_on: Mapping[str, Any] | None = None
    notes: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        sizes = f"m = {self.action.input_size}, n = {self.action.state_size}"
        return f"{self.action.description} ({sizes}, {len(self.ids):,} words)"

    @property
    def vocabulary(self) -> list[str]:
        """A name for each row of the embeddings."""
        names = {number: token for token, number in self.ids.items()}
        return [names.get(row, f"(row {row})") for row in range(len(self.embeddings))]

    def encode(self, tokens: Sequence[str]) -> list[int]:
        """Return the ids in the order that the cell reads them."""
        found = (self.ids.get(token, self.unknown) for token in tokens)
        ids = [number for number in found if number is not None]
        return ids[::-1] if self.backward else ids


@dataclass(frozen=True)
class Sentences:
    """Lists of ids, where they came from, and the share of their tokens that the model knows."""

    ids: list[list[int]]
    description: str
    held_out: bool
    coverage: float
    notes: tuple[str, ...]


def choose_sentences(
    subject: Subject,
    data: str | None,
    *,
    most: int,
    seed: int,
    progress: Progress = silent,
    **reading: str | None,
) -> Sentences:
    """Sample the texts that training held out if ``data`` is what it read, or else all of them.

    ``reading`` holds the options of :func:`load_labelled`.
    """
    corpus, held_out = _read(data, subject.trained_on, progress, reading)
    pool = corpus if held_out is None else held_out
    whole = [subject.tokenize(text) for text in pool.sample(most, seed=seed).texts]
    texts = [tokens[:LONGEST_SENTENCE] for tokens in whole]
    tokens = [token for text in texts for token in text]
    coverage = sum(token in subject.ids for token in tokens) / max(len(tokens), 1)
    if coverage < _LEAST_COVERAGE:
        strangers = list(dict.fromkeys(token for token in tokens if token not in subject.ids))
        raise UserError(
            f"the vocabulary must hold at least {_LEAST_COVERAGE:.0%} of the tokens; it holds "
            f"{coverage:.1%} of those in {corpus.name}, and lacks {strangers[:5]!r:.200}. Give "
            "text like the model's own with --data, or for a state dict try another --tokenizer"
        )
    ids = [row for row in map(subject.encode, texts) if row]
    notes = list(corpus.notes)
    if cut := sum(len(text) > LONGEST_SENTENCE for text in whole):
        notes.append(f"{cut:,} texts were cut to their first {LONGEST_SENTENCE} tokens")
    kind = "texts" if held_out is None else "held-out texts"
    description = f"{len(ids):,} {kind} of {corpus.description}"
    return Sentences(ids, description, held_out is not None, coverage, tuple(notes))


def _read(
    data: str | None,
    trained_on: Mapping[str, Any] | None,
    progress: Progress,
    reading: dict[str, Any],
) -> tuple[Labelled | PlainText, Labelled | PlainText | None]:
    """Return the corpus, and its held-out part if the model was trained on the rest."""
    corpus: Labelled | PlainText
    if reading.get("label") is not None:
        corpus = load_labelled(data, progress=progress, **reading)
        return corpus, _held_out(corpus, trained_on)
    if trained_on:
        with suppress(UserError):  # The probe needs no labels, but the split did.
            corpus = load_labelled(data, progress=progress, **reading)
            if corpus.checksum == trained_on.get("checksum"):
                return corpus, _held_out(corpus, trained_on)
    options = {name: value for name, value in reading.items() if name != "label"}
    corpus = load_text(data, progress=progress, **options)
    return corpus, _held_out(corpus, trained_on)


def _held_out(
    corpus: Labelled | PlainText, trained_on: Mapping[str, Any] | None
) -> Labelled | PlainText | None:
    if not trained_on or corpus.checksum != trained_on.get("checksum"):
        return None
    split = corpus.split(**{name: trained_on[name] for name in ("seed", "validation", "test")})
    return split.test or split.validation or None
