"""Any loaded model as one function, from ids to outputs."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from liegroup.discovery.layout import outputs_in
from rnnscope.errors import UserError
from rnnscope.models import Tracker, TrackingTask
from seprank.measuring.calling import hub
from seprank.measuring.calling.convention import Convention

from .scripts import users_code


class Function(nn.Module):
    """A model that maps ids (batch, length) to (batch, length, k), or to (batch, k) at the end.

    Attributes
    ----------
    model
        The module or function inside.
    words
        How many ids it reads, or None if that cannot be told.
    task
        What it was trained to track, if it is one of our trackers.
    labels
        The names of its outputs, where they are known.
    notes
        What was assumed in making it.
    convention
        How a user's module is called, which may be length first or with more arguments.
    """

    def __init__(
        self,
        model: Callable[[Tensor], Any],
        words: int | None,
        *,
        task: TrackingTask | None = None,
        labels: Sequence[str] | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.model, self.words, self.task = model, words, task
        self.labels, self.notes = labels, list(notes)
        self.convention: Convention | None = None

    def forward(self, ids: Tensor) -> Tensor:
        return outputs_in(self._run(ids))

    @torch.no_grad()
    def last_states(self, ids: Tensor) -> Tensor | None:
        """Return the hidden state after each sequence, as (batch, width), if there is one to take.

        It comes from the model's method ``states``, or else is what its last linear layer reads.
        """
        if callable(states := getattr(self.model, "states", None)):
            with users_code("the model's method states"):
                found = [states(ids)]
        else:
            found = self._linear_inputs(ids)
        layout = self.convention and self.convention.layout
        if found and layout and layout.time_first and getattr(found[-1], "ndim", 0) == 3:
            found = [found[-1].transpose(0, 1)]
        if not (found and isinstance(last := found[-1], Tensor) and last.is_floating_point()):
            return None
        last = last[:, -1] if last.ndim == 3 and last.shape[1] >= ids.shape[1] else last
        return last if last.ndim == 2 and len(last) == len(ids) else None

    def _run(self, ids: Tensor) -> Any:
        with users_code(f"the model, given ids shaped {tuple(ids.shape)},"):
            return self.convention(ids)[0] if self.convention else self.model(ids)

    def _linear_inputs(self, ids: Tensor) -> list[Any]:
        read: list[Any] = []

        def keep(_: nn.Module, inputs: Sequence[Any]) -> None:
            read[:] = inputs[:1]

        layers = (part for part in self.modules() if isinstance(part, nn.Linear))
        hooks = [layer.register_forward_pre_hook(keep) for layer in layers]
        try:
            self(ids)
        finally:
            for hook in hooks:
                hook.remove()
        return read


class NextWord(Function):
    """A language model, whose output i is the logit of id i coming next.

    It reads the id ``start`` first, and at most ``longest`` ids in all.
    """

    def __init__(
        self, model: nn.Module, words: int, start: int | None, longest: int | None = None
    ) -> None:
        super().__init__(model, words)
        self.start, self.longest = start, longest

    def forward(self, ids: Tensor) -> Tensor:
        length = ids.shape[1]
        if self.start is not None:
            ids = nn.functional.pad(ids, (1, 0), value=self.start)
        if self.longest and 0 < self.longest < ids.shape[1]:
            raise UserError(f"this model reads {self.longest} tokens at most; got {ids.shape[1]}")
        return super().forward(ids)[:, -length:]


def function_of(model: Any, labels: Sequence[Any] | None = None) -> Function:
    """Wrap one of our models, or a user's own module or function."""
    if isinstance(model, Tracker | TrackingTask):
        task = model.task if isinstance(model, Tracker) else model
        return Function(model, task.words, task=task, labels=task.output_names)
    if _predicts_words(model):
        return NextWord(model, model.vocabulary_size, model.boundary)
    parts = model.modules() if isinstance(model, nn.Module) else ()
    sizes = {part.num_embeddings for part in parts if isinstance(part, nn.Embedding)}
    names = None if labels is None else [str(label) for label in labels]
    return Function(model, sizes.pop() if len(sizes) == 1 else None, labels=names)


def function_of_users(model: Any) -> Function:
    """Wrap what a user's file returns. A module of theirs is called as it wants to be."""
    function = function_of(model)
    if isinstance(model, nn.Module) and type(function) is Function and function.task is None:
        function.convention = Convention(model)
    return function


def function_of_stored(model: nn.Module, source: str, labels: Sequence[Any] | None) -> Function:
    """Wrap the model of a checkpoint, if it is of a kind that reads ids."""
    classifies = hasattr(model, "architecture") and hasattr(model, "logits")
    if not (isinstance(model, Tracker) or classifies or _predicts_words(model)):
        raise UserError(
            f"{source} holds a {type(model).__name__}, which is no tracker, classifier or language "
            "model; wrap it in a function of ids, and name that as FILE.py:FUNCTION"
        )
    return function_of(model, labels)


def function_of_hub(model: Any, tokenizer: Any, labels: Sequence[str]) -> Function:
    """Wrap a Hugging Face causal model, or a classifier with these labels."""
    config = model.config.get_text_config()
    if labels:
        return Function(_Framed(model, tokenizer), config.vocab_size, labels=labels)
    return NextWord(model, config.vocab_size, hub.first_token(config), hub.longest_text(config))


class _Framed(nn.Module):
    """A Hugging Face classifier, which reads each text between its special tokens."""

    def __init__(self, classifier: nn.Module, tokenizer: Any) -> None:
        super().__init__()
        self.classifier, self.frame = classifier, hub.frame_of(tokenizer)

    def forward(self, ids: Tensor) -> Tensor:
        return hub.class_logits(self.classifier, hub.framed(ids, *self.frame))


def _predicts_words(model: Any) -> bool:
    """Whether it is one of our language models."""
    return all(hasattr(model, name) for name in ("boundary", "vocabulary_size", "perplexity"))
