"""TextClassifier's class and sample weights."""

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight

from rnnscope.models import GRUClassifier, ModelError, TextClassifier, seeded

# One text with both labels, so the best probability is the label's share of the weight.
TEXTS, LABELS = ["a film"] * 8, [0] * 6 + [1] * 2


def small(**options):
    sizes = {"embedding_size": 2, "hidden_size": 2, "min_count": 1, "epochs": 2}
    return TextClassifier("gru", **sizes | {"device": "cpu"} | options)


def chance(fitted):
    return fitted.predict_proba(["a film"])[0, 1]


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "share"),
    [
        (None, None, 0.25),
        ("balanced", None, 0.5),
        ("balanced", [1] * 6 + [9, 2], 0.5),
        ({1: 3}, [1] * 6 + [5, 1], 0.75),
    ],
)
def test_a_label_gets_its_share_of_the_weight(class_weight, sample_weight, share):
    model = small(class_weight=class_weight, epochs=40, learning_rate=0.05)
    assert chance(model.fit(TEXTS, LABELS, sample_weight)) == pytest.approx(share, abs=0.04)


def test_balanced_is_scikit_learns():
    expected = small().fit(TEXTS, LABELS, sample_weight=compute_sample_weight("balanced", LABELS))
    found = small(class_weight="balanced").fit(TEXTS, LABELS)
    assert chance(found) == pytest.approx(chance(expected), abs=1e-6)


def test_equal_weights_change_nothing_and_zero_leaves_a_text_out():
    found = small().fit([*TEXTS, "other words"], [*LABELS, 1], sample_weight=[7] * 8 + [0])
    assert chance(found) == chance(small().fit(TEXTS, LABELS))
    assert "other" not in set(found.vocabulary_)


def test_a_whole_weight_is_a_repeated_example():
    with seeded(0):
        network = GRUClassifier(3, 2).eval()
    weighted, _ = network.loss([([1, 2], 0, 1.5), ([0], 1, 0.5)])
    torch.testing.assert_close(weighted, network.loss([([1, 2], 0)] * 3 + [([0], 1)])[0])


def test_validation_is_weighted_too():
    fitted = small(class_weight="balanced").fit(TEXTS, LABELS, validation=(TEXTS, LABELS))
    assert fitted.history_.epochs[0].score == pytest.approx(0.5)


def test_class_weights_survive_cloning_and_saving(tmp_path):
    clone(small(class_weight={np.int64(1): 3, 0: 1, 2: 5})).fit(TEXTS, LABELS).save(tmp_path)
    assert TextClassifier.load(tmp_path).class_weight == {0: 1, 1: 3, 2: 5}


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        ("even", None, '"balanced" or a dictionary'),
        ({"1": 2}, None, "names '1'"),
        ({1: -1}, None, r"class_weight\[1\] must be"),
        ({1: 0}, None, "two classes or more"),
        (None, [1, 2], "8 texts and shape"),
        (None, [np.nan] + [1] * 7, "finite"),
        (None, [-1] + [1] * 7, "0 or more"),
        (None, [0] * 8, "is zero"),
        (None, "heavy", "list of numbers"),
    ],
)
def test_mistakes_are_named(class_weight, sample_weight, message):
    with pytest.raises(ModelError, match=message):
        small(class_weight=class_weight).fit(TEXTS, LABELS, sample_weight=sample_weight)
