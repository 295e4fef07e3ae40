"""What far context is worth to some loaded models, on one sample of a text's documents."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import Any

from rnnscope.loading import LoadedModel
from rnnscope.outputs import shown
from rnnscope.report.ablation import Ablations
from rnnscope_core.results import Progress
from seprank.measuring.ablation import ablate_models

from .context import shared_sentences

_CHARACTERS, _FEWEST_TEXTS = 3_000_000, 64


def ablate(
    scored: Sequence[tuple[LoadedModel, Any]],
    texts: Sequence[str],
    every_text: Sequence[str],
    *,
    seed: int,
    progress: Progress,
    **options: Any,
) -> tuple[Ablations, list[str]]:
    """Ablate the context of language models, each given with its scorer. Return notes too.

    Whole texts are taken from the start of the shuffled ``texts``, up to three million characters.
    """
    loaded, scorers = zip(*scored, strict=True)
    fitting = sum(total <= _CHARACTERS for total in accumulate(map(len, texts)))
    texts = texts[: max(fitting, _FEWEST_TEXTS)]
    shared, notes = shared_sentences(loaded, texts, len(texts), None), []
    if shared.unit == "words":
        notes.append("the models split text differently, so gaps and losses are counted in words")
        if lost := len(texts) - shared.count(1):
            notes.append(f"{lost:,} of {len(texts):,} texts could not be cut at the same words")
    differ = any(one.ids != loaded[0].ids for one in loaded)
    if differ and any(not scorer.opened.tokenizer for scorer in scorers):
        notes.append("the vocabularies differ, and a model gains little on a word that it lacks")
    pairs = list(zip(scorers, shared.sentences, strict=True))
    results = ablate_models(pairs, **options, seed=seed, progress=progress)
    names = [model.subject or shown(model.source) for model in loaded]
    named = [(name, replace(one, subject=name)) for name, one in zip(names, results, strict=True)]
    tokens, tokenizer = (
        {at: token for token, at in loaded[0].ids.items()},
        scorers[0].opened.tokenizer,
    )

    @cache
    def piece(number: int) -> str:
        return tokenizer.decode([number]) if tokenizer else f" {tokens[number]}"

    @cache
    def spelled(document: int) -> list[str]:
        if shared.unit == "words":
            return [f" {word}" for word in texts[document].split()]
        return list(map(piece, shared.sentences[0][document]))

    places = {text: place for place, text in reversed(list(enumerate(every_text)))}
    return Ablations(named, spelled, [places[text] for text in texts]), notes
