"""The scorer round a classifier, which gives one class's logit."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from .._checks import whole_number
from ..errors import SeprankError
from ..tensor.entries import Array
from .samples import read_ids
from .scorers import DEFAULT_MEMORY, Scorer
from .scores import Progress
from .states import check_state, select_rows


class ClassifierScorer(Scorer):
    """Scores text by a classifier's logit for one class, less the mean of the other classes'.

    A softmax ignores whatever is added to all the logits, so that part is taken out; for two
    classes this gives the log-odds. A model with a single output is read as it is. Measure it with
    ``kind="logit"``.

    Parameters
    ----------
    model
        ``model(ids)`` returns (batch, classes) or (batch,) logits. If it returns (logits, state)
        and goes on from ``model(ids, state)``, each prefix is encoded once.
    label
        The number of the class.
    state_axis, memory
        As for `RecurrentScorer`.
    """

    gives_logits = True

    def __init__(
        self, model: nn.Module, *, label: int = 0, state_axis: int = 1, memory: int = DEFAULT_MEMORY
    ) -> None:
        super().__init__(model, memory)
        self._require_call(("ids",), "Wrap it in a module or a function that supplies the rest")
        self.label = whole_number("label", label, least=0)
        self.state_axis = whole_number("state_axis", state_axis, least=0)

    def score_pairs(self, prefixes: Any, suffixes: Any, progress: Progress | None = None) -> Array:
        sentence = np.hstack(
            [read_ids("prefixes", prefixes)[:1], read_ids("suffixes", suffixes)[:1]]
        )
        self(sentence)  # Shows whether the model hands back a state.
        return super().score_pairs(prefixes, suffixes, progress)

    def _whole(self, ids: Tensor) -> Tensor:
        return self._margin(self.model(ids), len(ids))

    def _encode(self, prefixes: Tensor) -> Any:
        state = self.model(prefixes)[1]
        check_state(state, self.state_axis, len(prefixes))
        return state

    def _continue(self, encoded: Any, rows: Tensor, suffixes: Tensor) -> Tensor:
        state = select_rows(encoded, self.state_axis, rows)
        return self._margin(self.model(suffixes, state), len(suffixes))

    def _margin(self, result: Any, count: int) -> Tensor:
        self._stateful = isinstance(result, tuple) and len(result) == 2
        logits = result[0] if self._stateful else getattr(result, "logits", result)
        if not isinstance(logits, Tensor) or logits.dim() not in (1, 2) or len(logits) != count:
            raise SeprankError(
                f"a classifier must give logits of shape ({count}, classes) or ({count},); "
                f"got {getattr(logits, 'shape', type(logits).__name__)}"
            )
        logits = logits.cpu().double().reshape(count, -1)
        self._refuse_probabilities(logits)
        classes = logits.shape[1]
        if self.label >= classes:
            raise SeprankError(f"label must be below the {classes} classes; got {self.label}")
        own = logits[:, self.label]
        return own - (logits.sum(dim=1) - own) / max(classes - 1, 1)
