"""The sentences to probe a model on: those that its training held out, where that is known."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from rnnscope.corpora import Labelled, PlainText, load_labelled, load_text
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel

LONGEST_SENTENCE = 512
_MIN_COVERAGE = 0.1
_MIN_COVERAGE_OF_A_GUESS = 0.5
_TRIED_TEXTS, _TRIED_CHARACTERS = 1000, 2000


@dataclass(frozen=True)
class Pool:
    """A corpus, and the ``rows`` of it to draw from. ``seen`` says that a model trained on all."""

    corpus: Labelled | PlainText
    rows: Labelled | PlainText
    notes: tuple[str, ...]
    seen: bool = False

    @property
    def held_out(self) -> bool:
        return self.rows is not self.corpus

    @property
    def description(self) -> str:
        return f"{len(self.rows):,} held-out texts of " * self.held_out + self.corpus.description


@dataclass(frozen=True)
class Sentences:
    """Lists of ids, where they came from, and the share of their tokens that the model knows."""

    ids: list[list[int]]
    description: str
    held_out: bool
    coverage: float
    notes: tuple[str, ...]


def choose_sentences(
    model: LoadedModel, data: str, *, count: int, seed: int, **layout: Any
) -> Sentences:
    """Sample the texts that training held out if ``data`` is what it read, or else all of them.

    ``layout`` holds the options of :func:`load_labelled`.
    """
    pool = choose_pool([model], data, **layout)
    model, notes = fit_reading(model, pool.corpus)
    whole = [model.tokenize(text) for text in pool.rows.sample(count, seed=seed).texts]
    texts = [tokens[:LONGEST_SENTENCE] for tokens in whole]
    ids = [row for row in map(model.encode, texts) if row]
    if cut := sum(len(text) > LONGEST_SENTENCE for text in whole):
        notes.append(f"{cut:,} texts were cut to their first {LONGEST_SENTENCE} tokens")
    description = f"{len(ids):,} {'held-out ' * pool.held_out}texts of {pool.corpus.description}"
    coverage = 1 - _unknown(model, texts)[0]
    return Sentences(ids, description, pool.held_out, coverage, (*pool.notes, *notes))


def choose_pool(models: Sequence[LoadedModel], data: str | None, **options: Any) -> Pool:
    """Read ``data``, and keep the rows that every model that trained on it held out."""
    records = [(one.checkpoint and one.checkpoint.details.get("data")) or {} for one in models]
    corpora = {one.checksum: one for one in _readings(data, any(records), **options)}
    matched = [record for record in records if record.get("checksum") in corpora]
    corpus = corpora[matched[0]["checksum"]] if matched else next(iter(corpora.values()))
    notes = corpus.notes + tuple(
        f"{model.source} was trained on other rows or columns of a {corpus.name}, so its held-out "
        "rows are unknown and it may have seen these; give the --text and --label of its training"
        for model, record in zip(models, records, strict=True)
        if record.get("name") == corpus.name and record not in matched
    )
    rows = corpus
    for record in matched:
        shares = {name: record.get(name, 0) for name in ("seed", "validation", "test")}
        split = corpora[record["checksum"]].split(**shares)
        held_out = split.test or split.validation
        unseen = set(held_out.texts) - set(split.train.texts)
        rows = held_out if rows is corpus else rows
        rows = rows.select([row for row, text in enumerate(rows.texts) if text in unseen])
    if matched and not rows:
        return Pool(corpus, corpus, (*notes, f"training held out no text of {corpus.name}"), True)
    return Pool(corpus, rows, notes)


def _readings(data: str | None, trained: bool, **options: Any) -> Iterator[Labelled | PlainText]:
    """A probe needs no labels, but the split of a classifier's rows did."""
    if "label" in options:
        yield load_labelled(data, **options)
        del options["label"]
        with suppress(UserError):
            yield load_text(data, **options)
        return
    labelled = []
    if trained:
        with suppress(UserError):
            labelled = [load_labelled(data, **options)]
    with suppress(*[UserError] * len(labelled)):
        yield load_text(data, **options)
    yield from labelled


def fit_reading(model: LoadedModel, corpus: Labelled | PlainText) -> tuple[LoadedModel, list[str]]:
    """Settle how the model reads this corpus, with a note on it. Refuse if it knows too little."""
    texts = [text[:_TRIED_CHARACTERS] for text in corpus.sample(_TRIED_TEXTS).texts]
    notes, least = [], _MIN_COVERAGE
    if model.choose_reading:
        tokenize, name, guessed = model.choose_reading(texts)
        model, notes = replace(model, tokenize=tokenize), [f"text is read {name}"]
        least = _MIN_COVERAGE_OF_A_GUESS if guessed else least
    share, strangers = _unknown(model, [model.tokenize(text) for text in texts])
    if 1 - share < least:
        advice = f", or name its --tokenizer: the {notes[0]}" if notes else ""
        raise UserError(
            f"the vocabulary of {model.source} must hold at least {least:.0%} of the tokens; it "
            f"holds {1 - share:.1%} of those in {corpus.name}, and lacks {strangers[:5]!r:.200}. "
            f"Give text like the model's own with --data{advice}"
        )
    return model, notes


def _unknown(model: LoadedModel, texts: Sequence[Sequence[str]]) -> tuple[float, list[str]]:
    """Return the share of tokens that the model does not know, and each of them once."""
    tokens = [token for text in texts for token in text]
    strangers = [token for token in tokens if model.ids.get(token) in (None, model.unknown)]
    return len(strangers) / len(tokens) if tokens else 1.0, list(dict.fromkeys(strangers))
