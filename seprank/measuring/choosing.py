"""Choosing how a model scores a sentence, from what it gives and what is asked."""

from typing import Any

import numpy as np
from torch import Tensor

from rnnscope_core.model import SequenceModel, open_model

from ..errors import SeprankError
from .classifier import ClassifierScorer
from .language import RecurrentScorer
from .samples import Ids
from .scorers import Scorer


def scorer_of(score: Any, kind: str, examples: Ids) -> Any:
    """Return a function that gives each sentence a score. It is tried on the ``examples``."""
    if isinstance(score, Scorer | _OwnScores):
        if kind == "probability" and getattr(score, "gives_logits", False):
            raise SeprankError('a classifier gives logits, so measure it with kind="logit"')
        return score
    opened = open_model(score)
    trial = opened.examine(examples)
    if hasattr(score, "continuations"):
        return score
    if trial.layout.order == "b" and (kind == "probability" or opened.is_function):
        if not opened.is_function and opened.outputs is None and trial.outputs.max() > 0:
            raise SeprankError(
                "the model gives one number a sentence, and some are positive, so they are no "
                'log-probabilities. Measure a classifier with kind="logit"'
            )
        return _OwnScores(opened, kind)
    if kind == "probability" or opened.role == "language model":
        return RecurrentScorer(opened)
    scorer = ClassifierScorer(opened)
    if opened.output_size > 1:
        scorer.assumptions.append(
            f"the score is the logit of class 0 of {opened.output_size:,}, after the last word; "
            "ClassifierScorer takes another label"
        )
    return scorer


class _OwnScores:
    """A model that gives each sentence one number, which is its score."""

    def __init__(self, opened: SequenceModel, kind: str) -> None:
        self.opened, self.model, self.kind = opened, opened.module, kind
        self.notes = self.assumptions = list(opened.notes)

    def __call__(self, ids: np.ndarray) -> Tensor:
        scores = self.opened(ids).flatten()
        if self.opened.outputs != "probabilities":
            return scores
        return scores.log() if self.kind == "probability" else scores.logit()
