"""The sentences to probe a model on: those that its training held out, where that is known."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rnnscope.corpora import Labelled, PlainText, load_labelled, load_text
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.progress import Progress, silent

LONGEST_SENTENCE = 512
_LEAST_COVERAGE = 0.1


@dataclass(frozen=True)
class Sentences:
    """Lists of ids, where they came from, and the share of their tokens that the model knows."""

    ids: list[list[int]]
    description: str
    held_out: bool
    coverage: float
    notes: tuple[str, ...]


def choose_sentences(
    model: LoadedModel,
    data: str,
    *,
    most: int,
    seed: int,
    progress: Progress = silent,
    **layout: Any,
) -> Sentences:
    """Sample the texts that training held out if ``data`` is what it read, or else all of them.

    ``layout`` holds the options of :func:`load_labelled`.
    """
    trained_on = (model.checkpoint and model.checkpoint.details.get("data")) or {}
    corpus, held_out = _read(data, trained_on, progress=progress, **layout), None
    if corpus.checksum == trained_on.get("checksum"):
        split = corpus.split(**{name: trained_on[name] for name in ("seed", "validation", "test")})
        held_out = split.test or split.validation or None
    pool = corpus if held_out is None else held_out
    whole = [model.tokenize(text) for text in pool.sample(most, seed=seed).texts]
    texts = [tokens[:LONGEST_SENTENCE] for tokens in whole]
    tokens = [token for text in texts for token in text]
    coverage = sum(token in model.ids for token in tokens) / max(len(tokens), 1)
    if coverage < _LEAST_COVERAGE:
        strangers = list(dict.fromkeys(token for token in tokens if token not in model.ids))
        raise UserError(
            f"the vocabulary must hold at least {_LEAST_COVERAGE:.0%} of the tokens; it holds "
            f"{coverage:.1%} of those in {corpus.name}, and lacks {strangers[:5]!r:.200}. Give "
            "text like the model's own with --data, or for a state dict try another --tokenizer"
        )
    ids = [row for row in map(model.encode, texts) if row]
    notes = list(corpus.notes)
    if cut := sum(len(text) > LONGEST_SENTENCE for text in whole):
        notes.append(f"{cut:,} texts were cut to their first {LONGEST_SENTENCE} tokens")
    kind = "texts" if held_out is None else "held-out texts"
    description = f"{len(ids):,} {kind} of {corpus.description}"
    return Sentences(ids, description, held_out is not None, coverage, tuple(notes))


def _read(data: str, trained_on: Mapping[str, Any], **options: Any) -> Labelled | PlainText:
    if "label" in options:
        return load_labelled(data, **options)
    if trained_on:
        with suppress(UserError):  # The probe needs no labels, but the split did.
            corpus = load_labelled(data, **options)
            if corpus.checksum == trained_on.get("checksum"):
                return corpus
    return load_text(data, **options)
