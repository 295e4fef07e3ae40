"""The scorer round a classifier, which gives one class's logit."""

import os
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnscope_core import hub
from rnnscope_core.calling import table_sizes
from rnnscope_core.model import open_model

from .._checks import whole_number
from ..errors import SeprankError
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
        Anything that ``rnnscope.open_model`` takes. Of logits at every position, the last are read.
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
        opened = open_model(model, tokenizer=tokenizer)
        self._frame = opened.before, opened.after
        super().__init__(opened.unframed(len(opened.before)), memory)
        self.label = whole_number("label", label, least=0)
        self.state_axis = whole_number("state_axis", state_axis, least=0)
        self.tokenizer = opened.tokenizer
        self._tried, self._within_unit = False, opened.outputs is None

    @property
    def notes(self) -> list[str]:
        doubt = (
            "every output of the model lies between 0 and 1. If these are probabilities, the rank "
            "counts the curve of the sigmoid: leave it out, and measure the logits"
        )
        return super().notes + [doubt] * (self._tried and self._within_unit)

    def encode(self, text: str) -> list[int]:
        """Return a text's ids under a Hugging Face tokenizer, without those put round it."""
        if self.tokenizer is None:
            raise SeprankError("to encode text, give ClassifierScorer the model's tokenizer")
        return hub.plain_ids(self.tokenizer, text)

    def _check(self, ids: Ids, length: int) -> None:
        if ids.max() >= (size := max(table_sizes(self.model), default=np.inf)):
            raise SeprankError(f"id {ids.max()} is outside the vocabulary, which has {size:,} ids")
        if not self._tried:  # Only now, since a classifier may read texts of some lengths only.
            self._try(np.tile(ids, length)[:, :length])
            self._tried, self._stateful = True, self._stateful and not any(self._frame)

    def _whole(self, ids: Tensor, cut: int) -> Tensor:
        before, after = (ids.new_tensor(side).expand(len(ids), -1) for side in self._frame)
        opening = [] if torch.equal(ids[:, : before.shape[1]], before) else [before]
        ending = [] if torch.equal(ids[:, ids.shape[1] - after.shape[1] :], after) else [after]
        logits = self._outputs(torch.cat([*opening, ids, *ending], dim=1))
        return self._margin(logits[:, : -after.shape[1] or None] if logits.shape[1] > 1 else logits)

    def _encode(self, prefixes: Tensor) -> Any:
        return self._step(prefixes, None)[1]

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        return self._margin(self._step(suffixes, encoded.select(rows))[0])

    def _margin(self, logits: Tensor) -> Tensor:
        logits = logits[:, -1].cpu().double()
        self._within_unit &= bool(logits.min() >= 0 and logits.max() <= 1)
        classes = logits.shape[1]
        if self.label >= classes:
            raise SeprankError(f"label must be below the {classes} classes; got {self.label}")
        own = logits[:, self.label, None]
        return own - (logits.sum(dim=1, keepdim=True) - own) / max(classes - 1, 1)
