"""Checkpoints of format version 1, which every later release must open. Never rewrite them."""

import json
from pathlib import Path

import pytest

from rnnscope import models

FOLDER = Path(__file__).parents[1] / "fixtures" / "checkpoints-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED["probabilities"])
def test_a_stored_classifier_predicts_as_it_did(name):
    classifier = models.TextClassifier.load(FOLDER / name)
    assert classifier.classes_.tolist() == ["bad", "good"]
    found = classifier.predict_proba(EXPECTED["texts"])[:, 1]
    assert found.tolist() == pytest.approx(EXPECTED["probabilities"][name], abs=1e-5)


@pytest.mark.parametrize("name", EXPECTED["losses"])
def test_a_stored_language_model_scores_as_it_did(name):
    checkpoint = models.Checkpoint.load(FOLDER / name)
    loss, _ = checkpoint.model.loss([checkpoint.encode(text) for text in EXPECTED["texts"]])
    assert loss.item() == pytest.approx(EXPECTED["losses"][name], abs=1e-5)
