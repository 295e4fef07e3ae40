"""The scorer round a classifier, which gives one class's logit."""

import os
from typing import Any, cast

from torch import Tensor

from .._checks import whole_number
from ..errors import SeprankError
from .calling import hub
from .calling.convention import eagerly
from .samples import Ids
from .scorers import DEFAULT_MEMORY, Scorer


class ClassifierScorer(Scorer):
    """Scores text by a classifier's logit for one class, less the mean of the other classes'.

    A softmax ignores whatever is added to all the logits, so that part is taken out; for two
    classes this gives the log-odds. A model with a single output is read as it is. Measure it with
    ``kind="logit"``.

    Parameters
    ----------
    model
        A module that gives (batch, classes) or (batch,) logits, called as `RecurrentScorer` calls
        one. Of logits at every position, the last are read. Or a Hugging Face classifier: loaded,
        or a name or folder.
    label
        The number of the class.
    tokenizer
        A Hugging Face classifier's tokenizer, by default the one stored with it. Its special
        tokens, such as [CLS] and [SEP], are put round every sentence that lacks them.
    state_axis, memory
        As for `RecurrentScorer`.
    """

    gives_logits = True
    score_pairs = Scorer.score_pairs

    def __init__(
        self,
        model: Any,
        *,
        label: int = 0,
        state_axis: int = 1,
        memory: int = DEFAULT_MEMORY,
        tokenizer: Any = None,
    ) -> None:
        if isinstance(model, str | os.PathLike):
            model = hub.load_model("classifier", model)
        super().__init__(model, memory)
        self.label = whole_number("label", label, least=0)
        self.state_axis = whole_number("state_axis", state_axis, least=0)
        if tokenizer is None and hub.is_hugging_face(model):
            try:
                tokenizer = hub.stored_tokenizer(model)
            except SeprankError:
                self.assumptions.append(
                    "the model's tokenizer was not found, so no [CLS] or [SEP] was added and the "
                    "scores may not be those of its texts: give tokenizer="
                )
        self.tokenizer = tokenizer
        self._frame = ([], []) if tokenizer is None else hub.frame_of(tokenizer)
        self._tried, self._within_unit = False, True

    @property
    def notes(self) -> list[str]:
        doubt = (
            "every output of the model lies between 0 and 1. If these are probabilities, the rank "
            "counts the curve of the sigmoid: leave it out, and measure the logits"
        )
        return super().notes + [doubt] * (self._tried and self._within_unit)

    def encode(self, text: str) -> list[int]:
        """Return a text's ids under a Hugging Face tokenizer, without special tokens."""
        if self.tokenizer is None:
            raise SeprankError("to encode text, give ClassifierScorer the model's tokenizer")
        return hub.plain_ids(self.tokenizer, text)

    def _check(self, ids: Ids, length: int) -> None:
        super()._check(ids, length)
        if hub.is_hugging_face(self.model):
            longest = hub.longest_text(cast(Any, self.model).config.get_text_config())
            if longest is not None and longest < (whole := length + sum(map(len, self._frame))):
                raise SeprankError(f"this model reads {longest} tokens at most; got {whole}")
        if not self._tried:  # Only now, since a classifier may read texts of some lengths only.
            self._try(length)
            self._tried = True

    def _step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        if any(self._frame):
            before, after = self._frame
            has_opening = before and (ids[:, 0] == before[0]).all()
            has_ending = after and (ids[:, -1] == after[-1]).all()
            ids = hub.framed(ids, [] if has_opening else before, [] if has_ending else after)
        if hub.is_hugging_face(self.model):
            with eagerly(self.model):
                return hub.class_logits(self.model, ids), None
        logits, state = super()._step(ids, state)
        logits = logits[:, -1] if logits.ndim == 3 else logits.reshape(len(ids), -1)
        return logits, None if any(self._frame) else state

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        return self._margin(self._outputs(ids))

    def _encode(self, prefixes: Tensor) -> Any:
        return self._step(prefixes, None)[1]

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        return self._margin(self._step(suffixes, self._select(encoded, rows))[0])

    def _margin(self, logits: Tensor) -> Tensor:
        logits = logits.cpu().double()
        self._within_unit &= bool(logits.min() >= 0 and logits.max() <= 1)
        classes = logits.shape[1]
        if self.label >= classes:
            raise SeprankError(f"label must be below the {classes} classes; got {self.label}")
        own = logits[:, self.label, None]
        return own - (logits.sum(dim=1, keepdim=True) - own) / max(classes - 1, 1)
