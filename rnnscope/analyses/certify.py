"""A loaded model's separation rank: which words to give it, and which output to read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.loading.sources import is_script
from rnnscope.loading.trimming import trimmed
from rnnscope_core.model import SequenceModel
from seprank.modules.circuit import MAX_DIM, MAX_LENGTH
from seprank.modules.export import trial_inputs

from .words import Words, choose_words, look_up, names_of, some, token_ids

ALL_UP_TO = 8
BY_DEFAULT = 4


class CertifyProblem(NamedTuple):
    """The function of a sentence whose rank is asked for, and how it was chosen.

    ``options`` go to ``certify_module``. ``about`` is for a reader, and ``document`` for JSON.
    """

    module: nn.Module
    options: dict[str, Any]
    about: list[str]
    document: dict[str, Any]


def build_problem(
    model: LoadedModel,
    length: int,
    *,
    inputs: str = "vocabulary",
    dim: int | None = None,
    word: Sequence[str] = (),
    output: str | None = None,
    weights: str | None = None,
) -> CertifyProblem:
    """Choose the words and the output. Each argument is the command's flag of that name."""
    opened = model.open()
    if opened.is_function and weights != "given":
        raise UserError(f"{model.source} must return a torch module, so that its weights are known")
    if any(getattr(part, "adaptive", False) is True for part in opened.module.modules()):
        raise UserError(
            f"{model.source} chooses its depth word by word, so it has no one graph to certify"
        )
    if dim is not None and not 1 <= dim <= MAX_DIM:
        raise UserError(f"--dim of a MODEL must be from 1 to {MAX_DIM:,}; got {dim}")
    if not 2 <= length <= MAX_LENGTH:
        raise UserError(f"--length of a MODEL must be from 2 to {MAX_LENGTH}; got {length}")
    notes = list(opened.notes)
    if inputs == "vocabulary":
        words = _words(model, opened, dim, word, notes)
        dim = len(words.ids)
        examples = torch.tensor(words.ids)[trial_inputs(opened, length, dim, inputs)]
    elif not is_script(model.source) or model.checkpoint is not None:
        raise UserError(
            f"{model.source} reads ids; --inputs continuous takes a FILE.py:FUNCTION whose module "
            "reads (batch, length, dim) vectors"
        )
    elif dim is None or word:
        raise UserError("with --inputs continuous, give --dim for a vector's size, and no --word")
    else:
        words, examples = None, trial_inputs(opened, length, dim, inputs)
    opened.examine(examples)
    count = opened.output_size
    column, described = _output(model, opened, words, output, count)
    if output is None and count > 1:
        notes.append(f"one output of {count:,} is certified; choose another with --output NAME")
    module = trimmed(opened, words.ids, column) if words else opened.one_output(column)
    chosen = (
        f" ({words.description}): {some(words.names)}" if words else f": any vectors of size {dim}"
    )
    about = [f"Model: {model.source}", f"Words{chosen}", f"Output: {described}"]
    document = {
        "source": model.source,
        "word_ids": words and words.ids,
        "word_names": words and words.names,
        "output": described,
        "output_index": column,
        "notes": notes,
    }
    options = {"dim": dim, "inputs": inputs, "subject": model.subject}
    return CertifyProblem(module, options, about, document)


def _words(
    model: LoadedModel,
    opened: SequenceModel,
    count: int | None,
    named: Sequence[str],
    notes: list[str],
) -> Words:
    size = opened.vocabulary_size or max(model.ids.values(), default=-1) + 1
    if named and count:
        raise UserError("give --dim for a count of words or --word for each word, not both")
    if not (named or count or size):
        raise UserError(f"cannot tell how many words {model.source} reads; give --dim M")
    if count and size and count > size:
        raise UserError(f"--dim must be at most {size:,}, which is all the words; got {count:,}")
    if not (named or count):
        count = size if size <= ALL_UP_TO else BY_DEFAULT
        if count < size:
            notes.append(
                f"of {size:,} words only {count} are used. The lower bound holds for the whole "
                "vocabulary too, but the upper bound does not. Choose with --dim M or --word TOKEN"
            )
    words = choose_words(model, opened, model.task, count, named)
    if phrases := [one for one in words.ids if not isinstance(one, int)]:
        raise UserError(f"--word must be one of the model's tokens; got {phrases[0]!r:.60}")
    return words


def _output(
    model: LoadedModel, opened: SequenceModel, words: Words | None, named: str | None, count: int
) -> tuple[int, str]:
    """Return the output that is named, or else the first, with a description."""
    tokens, column = {label: one for one, label in enumerate(model.labels)}, 0
    if predicts := opened.role == "language model":
        tokens, column = dict(token_ids(model, None)), words.ids[0] if words else 0
    if named is not None:
        (column,) = look_up("--output", [named], tokens, count)
    name = some(names_of([column], tokens))
    if predicts:
        return column, f"the logit of {name} coming next"
    return column, f"{name}, of {count:,}, after the last word" if count > 1 else "the only one"
