"""Training a language model: from raw texts to a checkpoint, or to a chosen perplexity."""

import dataclasses
import inspect
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy

from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from .._limits import build_within_limit
from ..architectures import architectures_with, language_models, resolve
from ..checkpoints import Checkpoint
from ..errors import DivergedError, ModelError, check_int, fraction, one_of, positive
from ..text import Tokenizer, Vocabulary, warn_of_unknown_words
from ..training import History, Progress, TrainingOptions, choose_device, mean_loss, seeded, train
from .networks import LanguageModel, perplexity_of

BOUNDARY = "<eos>"
_MAX_LENGTH = 256
_FIRST_CHECK = 8
_CLOSE_ENOUGH = math.log(1.002)
_BISECTIONS = 12


def train_language_model(
    texts: Sequence[str],
    architecture: str = "tslm",
    *,
    validation: Sequence[str] | None = None,
    width: int = 64,
    depth: int = 1,
    embedding_size: int | None = None,
    dropout: float | None = None,
    tokenizer: Tokenizer | None = None,
    vocabulary_size: int = 10_000,
    min_count: int = 2,
    epochs: int = 8,
    batch_size: int = 32,
    learning_rate: float | None = None,
    device: str = "auto",
    seed: int = 0,
    folder: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Checkpoint:
    """Train a language model on sentences, and return it with its vocabulary and tokenizer.

    Parameters
    ----------
    texts
        One sentence each. A text of over 256 tokens is read as several.
    architecture
        A name in ``ARCHITECTURES`` whose record has a language model, such as ``"tslm"``. One
        that is also a classifier's takes an ending: ``"lstm-lm"``.
    validation
        Texts that pick the best epoch and stop the run early.
    embedding_size, dropout, learning_rate
        By default, the architecture's own.
    vocabulary_size, min_count
        Rarer words are read as ``<unk>``. Perplexities compare only on one vocabulary.
    folder
        As in :func:`train`. The checkpoint itself is not written: call its ``save``.

    Returns
    -------
    Checkpoint
        Its ``details`` give the architecture, the best epoch and the validation perplexity.
    """
    names = language_models()
    name = names[one_of("architecture", architecture, names)]
    recipe = architectures_with("language_model")[name]
    options = TrainingOptions(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=recipe.settings["learning_rate"] if learning_rate is None else learning_rate,
        weight_decay=recipe.settings["weight_decay"],
        device=device,
        seed=seed,
    )
    optional = {"embedding_size": embedding_size, "dropout": dropout}
    sizes = {key: value for key, value in optional.items() if value is not None}
    takes = inspect.signature(resolve(recipe.network)).parameters
    if "depth" in takes:
        sizes["depth"] = depth
    elif depth != 1:
        raise ModelError(f"{architecture} has one layer; got a depth of {depth}")
    if ignored := [key for key in sizes if key not in takes]:
        raise ModelError(f"{architecture} has no {' and no '.join(ignored)} to set")

    tokenizer = tokenizer or Tokenizer.for_texts(texts if isinstance(texts, Sequence) else ())
    sentences = _sentences("training", texts, tokenizer)
    vocabulary = Vocabulary.build(
        sentences,
        min_count=min_count,
        max_size=check_int("vocabulary_size", vocabulary_size, min=3),
        specials=(BOUNDARY,),
    )
    if len(vocabulary) < 3:
        raise ModelError(f"no word of the training texts occurs {min_count} times or more")
    examples = [vocabulary.encode(sentence) for sentence in sentences]
    checking = [] if validation is None else _sentences("validation", validation, tokenizer)
    held_out = None if validation is None else [vocabulary.encode(s) for s in checking]
    warn_of_unknown_words(vocabulary, sentences, checking)

    sizes |= {"width": width, "boundary": vocabulary[BOUNDARY]}
    with seeded(seed):
        model = build_within_limit(lambda: recipe.build(name, len(vocabulary), **sizes))
    model._start_from_unigrams(examples)

    def checkpoint(history: History) -> Checkpoint:
        loss = history.epochs[history.best_epoch - 1].validation_loss if history.epochs else None
        details = {
            "architecture": architecture,
            "training": dataclasses.asdict(options),
            "history": history.to_dict()["epochs"],
            "best_epoch": history.best_epoch,
            "validation_perplexity": None if loss is None else perplexity_of(loss),
        }
        return Checkpoint(model, vocabulary, tokenizer, details=details)

    try:
        return checkpoint(
            train(model, examples, options, validation=held_out, folder=folder, progress=progress)
        )
    except DivergedError as error:
        error.checkpoint = checkpoint(error.history)
        raise


def _sentences(role: str, texts: Sequence[str], tokenizer: Tokenizer) -> list[list[str]]:
    if isinstance(texts, str):
        raise ModelError(f"the {role} texts must be a list of strings, not one string")
    sentences = [
        tokens[start : start + _MAX_LENGTH]
        for tokens in map(tokenizer, texts)
        for start in range(0, len(tokens), _MAX_LENGTH)
    ]
    if not sentences:
        raise ModelError(f"the {role} texts hold no words")
    return sentences


class _Reached(Exception):
    pass


def train_to_perplexity(
    model: LanguageModel,
    sentences: Sequence[Sequence[int]],
    target: float,
    options: TrainingOptions,
    *,
    validation: Sequence[Sequence[int]],
    averaging: float = 0.98,
    progress: Progress | None = None,
) -> dict[int, float]:
    """Train a new model in place until its validation perplexity has fallen to ``target``.

    What is checked, and kept, is a moving average of the weights with the decay ``averaging``.
    Its perplexity falls smoothly, so the run can stop between two batches, close to the target.
    If it has gone past, the weights are moved back towards those of the check before.

    Returns
    -------
    dict
        The perplexity at each check, by the number of updates. The last is the model's own:
        compare it with the target, which ``options.epochs`` may not have sufficed to reach.
    """
    goal = math.log(positive("the target perplexity", target))
    model._start_from_unigrams(sentences)
    average = AveragedModel(
        model,
        choose_device(options.device),
        multi_avg_fn=get_ema_multi_avg_fn(fraction("averaging", averaging)),
    )
    losses = {0: mean_loss(average.module, validation)}
    updates, due, above = 0, _FIRST_CHECK, deepcopy(average.module.state_dict())

    def after_batch(stage: str, done: int, total: int) -> None:
        nonlocal updates, due, above
        average.update_parameters(model)
        updates += 1
        if progress:
            progress(stage, done, total)
        if updates == due:
            losses[updates] = mean_loss(average.module, validation)
            if losses[updates] <= goal + _CLOSE_ENOUGH:
                raise _Reached
            above = deepcopy(average.module.state_dict())
            due += min(_updates_to_go(losses, goal), updates, total)

    if losses[0] > goal + _CLOSE_ENOUGH:
        with suppress(_Reached):
            train(model, sentences, options, progress=after_batch)
    if updates not in losses:
        losses[updates] = mean_loss(average.module, validation)
    if updates and losses[updates] < goal - _CLOSE_ENOUGH:
        losses[updates] = _step_back(average.module, above, goal, validation)
    model.eval().load_state_dict(average.module.state_dict())
    return {count: perplexity_of(loss) for count, loss in losses.items()}


def _step_back(
    model: nn.Module, above: dict[str, Tensor], goal: float, validation: Sequence[Sequence[int]]
) -> float:
    """Bisect the line to weights whose loss is above the goal, and return the loss found."""
    below = deepcopy(model.state_dict())
    for _ in range(_BISECTIONS):
        middle = {name: (above[name] + below[name]) / 2 for name in below}
        model.load_state_dict(middle)
        loss = mean_loss(model, validation)
        if abs(loss - goal) <= _CLOSE_ENOUGH:
            break
        above, below = (middle, below) if loss > goal else (above, middle)
    return loss


def _updates_to_go(losses: dict[int, float], goal: float) -> int:
    """Extend the line through the last two checks. Learning slows, so this seldom overshoots."""
    (earlier, higher), (now, loss) = list(losses.items())[-2:]
    if loss >= higher:
        return now - earlier
    return math.ceil((loss - goal) * (now - earlier) / (higher - loss))
