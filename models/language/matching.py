"""Training language models of different sizes to one and the same perplexity."""

import math
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy

from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from .._checks import fraction, positive
from ..training import Progress, TrainingOptions, choose_device, mean_loss, train
from .base import LanguageModel

_FIRST_CHECK = 8
_CLOSE_ENOUGH = math.log(1.002)
_BISECTIONS = 12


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
    return {count: math.exp(loss) for count, loss in losses.items()}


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
