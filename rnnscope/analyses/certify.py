"""A loaded model's separation rank: which words to give it, and which output to read."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.loading import LoadedModel
from rnnscope.loading.networks import Network
from rnnscope.loading.sources import is_script
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.precision import distance, tolerance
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
    **search: int | str,
) -> CertifyProblem:
    """Choose the words and the output. Each argument is the command's flag of that name."""
    opened = model.open()
    if opened.is_function and search.get("weights") != "given":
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
        examples = torch.tensor(words.ids)[trial_inputs(opened.module, length, dim, inputs)]
    elif not is_script(model.source) or model.checkpoint is not None:
        raise UserError(
            f"{model.source} reads ids; --inputs continuous takes a FILE.py:FUNCTION whose module "
            "reads (batch, length, dim) vectors"
        )
    elif dim is None or word:
        raise UserError("with --inputs continuous, give --dim for a vector's size, and no --word")
    else:
        words, examples = None, trial_inputs(opened.module, length, dim, inputs)
    opened.examine(examples)
    count = opened.output_size
    column, described = _output(model, opened, words, output, count)
    if output is None and count > 1:
        notes.append(f"one output of {count:,} is certified; choose another with --output NAME")
    module = _trimmed(opened, words.ids, column) if words else opened.one_output(column)
    listed = words and f"Words ({words.description}): {some(words.names)}"
    chosen = listed or f"Words: any vectors of size {dim}"
    about = [f"Model: {model.source}", chosen, f"Output: {described}"]
    document = {
        "source": model.source,
        "word_ids": words and words.ids,
        "word_names": words and words.names,
        "output": described,
        "output_index": column,
        "notes": notes,
    }
    options = {**search, "length": length, "dim": dim, "inputs": inputs, "subject": model.subject}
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


def _trimmed(model: SequenceModel, ids: Sequence[int], output: int) -> nn.Module:
    """Return one output as a module of the words ``ids``, from as few weights as give the same.

    Somebody else's code may use a table in any way, so such a model is kept whole.
    """
    whole, ours = model.one_output(output, ids), type(model.source).__module__
    if not (isinstance(model.source, Network) or ours.startswith(f"{models.__name__}.")):
        return whole
    small: Any = copy.deepcopy(model.source)
    if isinstance(small, Network):
        small.words = _table(small.words, ids)
        for name, weight in list(small.readout.named_parameters()):
            setattr(small.readout, name, _rows(weight, [output]))
        output = 0
    elif model.role == "language model" and hasattr(small, "words"):
        # One table reads and predicts, so a word in two roles keeps one row.
        kept = list(dict.fromkeys([*ids, small.boundary, output]))
        small.words.embedding = _table(small.words.embedding, kept)
        small.words.bias = _rows(small.words.bias, kept)
        small.boundary, output = kept.index(small.boundary), kept.index(output)
    elif isinstance(getattr(small, "embedding", None), nn.Embedding):
        small.embedding = _table(small.embedding, ids)
    else:
        return whole
    trial = model.examine()
    with model.running(), (opened := open_model(small)).running():
        part, rows = opened.one_output(output), trial.rows % len(ids)
        same = distance(part(rows), whole(rows)) <= tolerance(trial.epsilon)
    return part if same else whole


def _rows(weight: Tensor, rows: Sequence[int]) -> nn.Parameter:
    return nn.Parameter(weight.detach()[list(rows)])


def _table(table: nn.Embedding, rows: Sequence[int]) -> nn.Embedding:
    return nn.Embedding.from_pretrained(_rows(table.weight, rows), freeze=False)
