"""The context that models use on a sample of some text, and the separation rank that they show."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np

import seprank
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.loading.scoring import scorer_of
from rnnscope.models import NGramLM
from rnnscope.outputs import shown
from rnnscope.report.ablation import Ablations
from rnnscope.report.measurements import Comparison, Curve, MeasuredModels, Ranks
from rnnscope.text import word_splitter
from rnnscope_core.model import Model
from rnnscope_core.results import Progress
from seprank.errors import MemoryCapError
from seprank.measuring.ablation import ablate_models
from seprank.measuring.context import MIN_SIZE
from seprank.measuring.samples import Text
from seprank.measuring.scorers import LanguageScorer, Scorer

from .sentences import Pool, fit_reading

_MANY_UNKNOWN = 0.3
_CHARACTERS, _MIN_TEXTS = 3_000_000, 64
_GAPS = (0, 1, 2, 4, 8)
_BLOCKS = 8
_LARGE = 10_000_000  # A model with more weights than this gets one block by default.
_MAX_TEXTS = 20_000
_MAX_TOKENS = 64  # of each text


def measure_models(
    models: Sequence[LoadedModel],
    pool: Pool,
    *,
    ablation: dict[str, Any],
    with_ranks: bool,
    design: dict[str, Any] | None,
    insist: bool,
    scoring: dict[str, Any],
    seed: int,
    progress: Progress,
    **sample: Any,
) -> MeasuredModels:
    """Ablate language models' context. ``with_ranks``, measure ranks and information instead.

    ``ablation``, ``design``, ``scoring`` and ``sample`` hold the options of ``ablate``,
    ``compare``, ``scorer_of`` and ``measure_cuts``. Any option of the ablation brings it back.
    Information that cannot be measured is an error with ``insist``, else a note.
    """
    if pool.seen:
        raise UserError(
            f"every text of {pool.corpus.name} was trained on, or is not held out by every model; "
            "give other text with --data"
        )
    texts, every = (one.sample(len(one), seed=seed).texts for one in (pool.rows, pool.corpus))
    scored, language, notes = [], [], []
    for model in models:
        scorer, architecture = scorer_of(model, **scoring)
        model, reading = fit_reading(model, pool.corpus)
        names = {"model": model.source, "architecture": architecture, "data": pool.description}
        names |= {"subject": model.subject} if model.subject else {}
        scored.append((model, scorer, {**names, "seed": seed, "notes": [*pool.notes, *reading]}))
        if not scorer.gives_logits:
            language.append((model, scorer))
        elif design:
            notes.append(f"no context curve for {model.source}: a classifier predicts no words")
    ablates = bool(ablation) or not with_ranks
    if unfit := [model for model, scorer, _ in scored if not isinstance(scorer, LanguageScorer)]:
        cause = (
            f"{unfit[0].source} gives no logits of the next token, so its context cannot be ablated"
        )
        if ablation:
            raise UserError(cause)
        notes, ablates, with_ranks = [cause] * ablates + notes, False, True
    together = _LanguageModels(language, texts, seed, progress)

    def context() -> Comparison | None:
        try:
            if with_ranks and design and language:
                return together.compare(every, **design)
        except (UserError, seprank.SeprankError) as error:
            if insist:
                raise
            notes.append(f"no context curve: {error}")
        return None

    try:  # Whichever part may refuse goes first, so that no long work is lost.
        comparison = context() if insist else None
        ranks = [
            _ranks(*one, texts, seed=seed, progress=progress, **sample)
            if with_ranks
            else Ranks([], one[2])
            for one in scored
        ]
        gains = together.ablate(pool.corpus.texts, **ablation) if ablates else None
    except MemoryCapError as error:
        mebibytes, otherwise = math.ceil(error.needed / 2**20), ", or a smaller --window" * ablates
        advice = f"give --memory {mebibytes} or more{otherwise}"
        raise UserError(f"the cap on memory is too low; {advice}") from None
    except (UserError, seprank.SeprankError) as error:
        if not pool.held_out:
            raise
        raise UserError(f"{error} (only the {len(texts):,} held-out texts are used)") from None
    name = shown(models[0].source) if len(models) == 1 else f"{len(models)} models"
    kinds = ", ".join(dict.fromkeys(each.about["architecture"] for each in ranks))
    heading = f"{name} ({kinds}) on {pool.description}"
    comparison = comparison if insist else context()
    return MeasuredModels(ranks, heading, comparison, notes + together.notes, gains)


def _ranks(
    model: LoadedModel, scorer: Scorer, about: dict[str, Any], texts: Sequence[str], **sample: Any
) -> Ranks:
    length = sample["length"]
    sentences = _openings(model, texts, 2 * sample["size"], length)
    sample["kind"] = sample.get("kind") or ("logit" if scorer.gives_logits else "probability")
    found = seprank.measure_cuts(scorer, sentences, **sample)
    unknown = sum(ids.count(model.unknown) for ids in sentences) / (len(sentences) * length)
    if unknown > _MANY_UNKNOWN:
        about["notes"].append(f"{unknown:.0%} of the sample's tokens are unknown to the model")
    return Ranks(found, about)


def _openings(
    model: LoadedModel, texts: Iterable[str], count: int, length: int
) -> list[tuple[int, ...]]:
    """Return the first ``length`` ids of texts that have them, until ``count`` differ."""
    found: dict[tuple[int, ...], None] = {}
    for text in texts:
        if len(found) == count:
            break
        if len(ids := model.read(text)) >= length:
            found[tuple(ids[:length])] = None
    return list(found)


class _LanguageModels:
    """Models with their scorers, and the shuffled ``texts`` that they are all measured on."""

    def __init__(
        self,
        scored: Sequence[tuple[LoadedModel, Scorer]],
        texts: Sequence[str],
        seed: int,
        progress: Progress,
    ) -> None:
        self.loaded = [model for model, _ in scored]
        self.scorers = [scorer for _, scorer in scored]
        self.texts, self.seed, self.progress = texts, seed, progress
        self.notes: list[str] = []
        self.share_vocabulary = all(model.ids == self.loaded[0].ids for model in self.loaded)

    def ablate(self, every_text: Sequence[str], **options: Any) -> Ablations:
        """Ablate far context in the first texts, up to three million characters of them."""
        fitting = sum(total <= _CHARACTERS for total in accumulate(map(len, self.texts)))
        texts, notes = self.texts[: max(fitting, _MIN_TEXTS)], self.notes
        shared = shared_sentences(self.loaded, texts, len(texts), None)
        if shared.unit == "words":
            notes.append(
                "the models split text differently, so gaps and losses are counted in words"
            )
            if lost := len(texts) - shared.reaching(1):
                notes.append(f"{lost:,} of {len(texts):,} texts could not be cut at the same words")
        if not (self.share_vocabulary or all(one.opened.tokenizer for one in self.scorers)):
            notes.append(
                "the vocabularies differ, and a model gains little on a word that it lacks"
            )
        pairs = list(zip(self.scorers, shared.sentences, strict=True))
        results = ablate_models(pairs, **options, seed=self.seed, progress=self.progress)
        names = [model.subject or shown(model.source) for model in self.loaded]
        named = [replace(one, subject=name) for name, one in zip(names, results, strict=True)]
        tokens = {number: token for token, number in self.loaded[0].ids.items()}
        tokenizer = self.scorers[0].opened.tokenizer

        @cache
        def piece(number: int) -> str:
            return tokenizer.decode([number]) if tokenizer else f" {tokens[number]}"

        @cache
        def spelled(document: int) -> list[str]:
            if shared.unit == "words":
                return [f" {word}" for word in texts[document].split()]
            return list(map(piece, shared.sentences[0][document]))

        places = {text: place for place, text in reversed(list(enumerate(every_text)))}
        return Ablations(named, spelled, [places[text] for text in texts])

    def compare(
        self,
        every_text: Sequence[str],
        *,
        block_size: int,
        prefix: int,
        suffix: int,
        baselines: bool,
        gaps: Sequence[int] | None = None,
        blocks: int | None = None,
    ) -> Comparison:
        """Measure the contrastive information.

        Gaps and blocks that are None are fitted to the text and the models. The trigram model is
        fitted on the rest of ``every_text``.
        """
        if block_size < MIN_SIZE:
            raise UserError(f"a block needs a size of at least {MIN_SIZE}; got {block_size}")
        sides, wanted, notes = prefix + suffix, sorted(gaps or _GAPS), []
        most = blocks or self._default_blocks(block_size)
        shared = shared_sentences(self.loaded, self.texts, block_size * most, sides + wanted[-1])
        needed = 0 if gaps else block_size * (blocks or 1)
        gaps = [gap for gap in wanted if shared.reaching(sides + gap) >= needed] or wanted[:1]
        if gaps != wanted:
            notes.append(
                f"too few sentences are long enough for a gap of {wanted[len(gaps)]} or more"
            )
        blocks = blocks or max(min(most, shared.reaching(sides + gaps[-1]) // block_size), 1)

        def curve(name: str, role: str, score: Model, sentences: Sequence[Text]) -> Curve:
            found = seprank.context_use(
                score,
                sentences,
                gaps=gaps,
                prefix=prefix,
                suffix=suffix,
                size=block_size,
                blocks=blocks,
                seed=self.seed,
                progress=lambda stage, done, total: self.progress(f"{name}, {stage}", done, total),
            )
            return Curve(name, role, found)

        curves = [
            curve(model.subject or model.source, "model", scorer, own)
            for model, scorer, own in zip(self.loaded, self.scorers, shared.sentences, strict=True)
        ]
        if not self.share_vocabulary:
            notes.append("the models' vocabularies differ, so their perplexities do not compare")
        if baselines:
            first, length = shared.sentences[0], sides + gaps[-1]
            sample = [first[place][:length] for place in curves[0].found.sample]
            ngram, count = trigram(self.loaded[0], every_text, sample)
            if ngram is None:
                notes.append("no trigram baseline: the sample leaves no text to fit it on")
            else:
                curves.append(curve(f"trigram, on {count:,} other texts", "n-gram", ngram, first))
            fresh = copy.copy(self.scorers[0])
            if (untrained := fresh.opened.untrained(self.seed)) is None:
                notes.append("no untrained baseline: a function has no weights to draw again")
            else:
                fresh.opened = untrained
                curves.append(curve("untrained", "untrained", fresh, first))
        return Comparison(curves, shared.unit, notes)

    def _default_blocks(self, size: int) -> int:
        """Leave half of the texts for the trigram model."""
        large = any(scorer.opened.weight_count > _LARGE for scorer in self.scorers)
        return 1 if large else max(min(_BLOCKS, len(self.texts) // 2 // size), 1)


class SharedSentences(NamedTuple):
    """The first texts of a list, as ``sentences[model][text]``. ``unit`` is tokens or words."""

    sentences: list[list[Text]]
    unit: str

    def reaching(self, length: int) -> int:
        """Return how many of the sentences are this long."""
        return sum(len(sentence) >= length for sentence in self.sentences[0])


def shared_sentences(
    models: Sequence[LoadedModel], texts: Sequence[str], count: int, length: int | None
) -> SharedSentences:
    """Read texts until ``count`` of them have ``length`` units. With None, they are read whole.

    The unit is the token if the models split those texts alike, and else the word.
    """

    def gathered(read: Callable[[str], list[Text] | None], unit: str) -> SharedSentences | None:
        rows, long = [], 0
        for text in texts:
            if long == count:
                break
            if (row := read(text)) is None:
                return None
            rows.append(row)
            long += len(row[0]) >= (length or 0)
        return SharedSentences([[row[model] for row in rows] for model in range(len(models))], unit)

    def by_token(text: str) -> list[Text] | None:
        kept = [
            [token for token in model.tokenize(text) if model.encode([token])][:length]
            for model in models
        ]
        if any(each != kept[0] for each in kept):
            return None
        return [model.encode(kept[0]) for model in models]

    def by_word(text: str) -> list[Text]:
        split = [each(text.split()[:length]) for each in splitters]
        return [words if words and all(split) else [] for words in split]

    splitters = [word_splitter(model.read) for model in models]
    found = gathered(by_token, "tokens") or gathered(by_word, "words")
    assert found is not None
    return found


def trigram(
    model: LoadedModel, texts: Iterable[str], sample: Sequence[Text]
) -> tuple[NGramLM | None, int]:
    """Fit a trigram model on the model's tokens. Return it, and how many texts it read.

    A text that opens as a sentence of the sample does is left out, and so are the sample's own.
    """
    held_out = {tuple(np.hstack(sentence).tolist()) for sentence in sample}
    lengths = {len(ids) for ids in held_out}
    encoded = (model.read(text) for text in texts)
    others = (ids for ids in encoded if not any(tuple(ids[:end]) in held_out for end in lengths))
    fitted = [ids[:_MAX_TOKENS] for ids in islice(filter(None, others), _MAX_TEXTS)]
    if not fitted:
        return None, 0
    boundary = max(model.ids.values()) + 1
    return NGramLM(fitted, boundary + 1, boundary=boundary), len(fitted)
