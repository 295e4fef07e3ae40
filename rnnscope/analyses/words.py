"""The words that a command gives a model, and the outputs that it reads back."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from liegroup.discovery.queries import MAX_WORDS
from rnnscope.corpora.formats.decoding import read_text
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.models import TrackingTask
from rnnscope_core.model import SequenceModel

ALL_UP_TO = 128
BY_DEFAULT = 8
_MAX_NAMED = 12


class Words(NamedTuple):
    """Ids or phrases with their names. ``description`` says how they were chosen."""

    ids: list[Any]
    names: list[str]
    description: str
    notes: list[str]


def token_ids(model: LoadedModel, task: TrackingTask | None) -> Mapping[str, int]:
    """Return the model's own tokens, or else those of its task."""
    return model.ids or {name: one for one, name in enumerate(task.word_names if task else ())}


def choose_words(
    model: LoadedModel,
    opened: SequenceModel,
    task: TrackingTask | None,
    count: int | None,
    named: Sequence[str],
    prompt: Iterable[Any] = (),
) -> Words:
    """Take the words that are named, or ``count`` words, or all unless they are very many.

    Special tokens, and the ids of a ``prompt``, are words only if they are named.
    """
    tokens, notes = token_ids(model, task), list[str]()
    sizes = [one for one in (opened.vocabulary_size, task and task.words) if one]
    size = min(sizes, default=max(tokens.values(), default=-1) + 1) or None
    if named and count:
        raise UserError("give --words for a count or --word for each word, not both")
    special = set(opened.tokenizer.all_special_ids if opened.tokenizer else ())
    special |= {one for side in prompt if isinstance(side, list) for one in side}
    if named:
        names = list(dict.fromkeys(named))
        phrases = [ids_of("--word", name, opened, tokens, size) for name in names]
        words = [one[0] if isinstance(one, list) and len(one) == 1 else one for one in phrases]
        return Words(words, names, "as named", notes)
    if size is None:
        if count is None:
            raise UserError(
                f"cannot tell how many words {model.source} reads; give --words N, or --task NAME"
            )
        ids, description = list(range(min(count, MAX_WORDS + 1))), "the first ids"
    elif count is not None and count > size:
        raise UserError(f"--words must be at most {size:,}, which is all of them; got {count:,}")
    elif count == size or (count is None and (task or size <= ALL_UP_TO)):
        ids, description = [one for one in range(size) if one not in special], "all"
    else:
        ids, description = _ranked(model, opened, size)
        ids = [one for one in ids if one not in special][: count or BY_DEFAULT]
        if count is None:
            notes.append(
                f"of {size:,} words only {len(ids)} are used, {description}, so the answer is "
                "about these alone; choose others with --words N or --word TOKEN"
            )
    return Words(ids, names_of(ids, tokens), description, notes)


def ids_of(
    flag: str, text: str, opened: SequenceModel, tokens: Mapping[str, int], size: int | None
) -> list[int] | str:
    """Return the ids of a token or of several. A text for a tokenizer is left to that."""
    if opened.tokenizer is not None and text not in tokens:
        return text
    names = [text] if text in tokens else text.split()
    return [look_up(flag, [name], tokens, size)[0] for name in names]


def read_sequences(path: Path, names: Sequence[str]) -> list[list[int]]:
    """Read a sequence of word numbers from each line. Spaces or commas may part the words."""
    numbers = {name.strip(): number for number, name in enumerate(names)}
    longest_first = sorted(filter(None, numbers), key=len, reverse=True)
    ending = "" if max(map(len, numbers)) == 1 else r"(?![^\s,])"
    word = re.compile(f"({'|'.join(map(re.escape, longest_first))}){ending}|[^\\s,]+")
    sequences = []
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        found = list(word.finditer(line))
        if stray := next((one[0] for one in found if not one[1]), None):
            raise UserError(
                f"{path}, line {number}: {stray!r:.40} is none of the words {some(names)}"
            )
        sequences += [[numbers[one[1]] for one in found]] if found else []
    return sequences


def names_of(ids: Sequence[int], tokens: Mapping[str, int]) -> list[str]:
    """Return each id's token, or its number where it has none."""
    names = {number: token for token, number in tokens.items()}
    return [names.get(one, f"(id {one})" if tokens else str(one)) for one in ids]


def some(names: Sequence[str]) -> str:
    """List the first few names, quoted."""
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(f"{name!r:.40}" for name in names[:_MAX_NAMED]) + more


def look_up(
    flag: str, named: Sequence[str], tokens: Mapping[str, int], size: int | None
) -> list[int]:
    """Return the ids of tokens. Where there are no tokens, the names are the ids themselves."""
    for name in named:
        if tokens and name not in tokens:
            some = ", ".join(map(repr, list(tokens)[:6]))
            raise UserError(f"{flag} must be one of the model's, such as {some}; got {name!r:.60}")
        if not (tokens or (name.isdecimal() and len(name) < 10)):
            raise UserError(f"{flag} must be a number, as the model names none; got {name!r:.60}")
    ids = list(dict.fromkeys(tokens[name] if tokens else int(name) for name in named))
    if size is not None and max(ids) >= size:
        raise UserError(f"{flag} must have a number below {size:,}; got {max(ids):,}")
    return ids


def _ranked(model: LoadedModel, opened: SequenceModel, size: int) -> tuple[list[int], str]:
    """Put the most useful words first, and say in what sense."""
    if opened.role == "language model" and model.checkpoint is None:
        contexts = torch.randint(size, (32, 4), generator=torch.Generator().manual_seed(0))
        order = opened(contexts).softmax(-1).mean((0, 1)).argsort(descending=True).tolist()
        description = "those that the model predicts most often"
    else:
        order = sorted(one for one in model.ids.values() if one < size) or list(range(size))
        counted = model.checkpoint is not None and model.checkpoint.tokenizer is not None
        description = "the most frequent in training" if counted else "the first in the vocabulary"
    special = {model.unknown, *opened.before}
    return sorted(order, key=special.__contains__), description
