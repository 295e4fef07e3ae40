"""The paper's GRU, and TextClassifier over every architecture."""

import itertools
import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from torch.testing import assert_close

from rnnscope.models import DivergedError, GRUClassifier, ModelError, TextClassifier, pad, seeded
from rnnscope.models.classifiers.inputs import held_out

ROWS = list(itertools.product(["", "a", "a very"], ["film", "plot", "cast"], ["fine", "dull"])) * 2
TEXTS = [f"{start} {word} {noun}" for start, noun, word in ROWS]
LABELS = [word.upper() for *_, word in ROWS]
SMALL = {"embedding_size": 8, "hidden_size": 8, "epochs": 4, "learning_rate": 0.05, "device": "cpu"}
VARIANTS = {
    "gru": {"architecture": "gru"},
    "lstm": {"architecture": "lstm", "depth": 2, "dropout": 0},
    "bilstm": {"architecture": "bilstm", "pooling": "mean"},
    "transformer": {"architecture": "transformer", "depth": 1, "dropout": 0},
    "adaptive-lstm": {"architecture": "adaptive-lstm", "mode": "layers", "depth": 2},
    "adaptive-bilstm": {},
    "scheduled": {"join": "product", "pretraining_epochs": 1},
}


@pytest.fixture(scope="module", params=VARIANTS)
def fitted(request):
    return TextClassifier(**SMALL, **VARIANTS[request.param]).fit(TEXTS, LABELS)


def test_the_gru_is_figure_one():
    with seeded(0):
        model = GRUClassifier(500, 3, embedding_size=20, hidden_size=4)
    cell = torch.nn.GRUCell(20, 4)
    cell.load_state_dict({name[:-3]: value for name, value in model.gru.state_dict().items()})
    sentences, expected = [[7, 8, 9], [3], []], []
    for sentence in sentences:
        state = torch.full((4,), 0.5)
        for word in sentence:
            state = cell(model.embedding.weight[word], state)
        units = model.dense(state).tanh().split(10)
        expected.append(
            torch.stack([u @ w for u, w in zip(units, model.energy_weight, strict=True)])
        )
    assert_close(model(*pad(sentences)), torch.stack(expected) + model.energy_bias)
    assert model.embedding.weight.std().item() == pytest.approx(0.1, rel=0.05)


def test_the_gru_disregards_tokens_seen_under_five_times():
    fitted = TextClassifier("gru", **SMALL).fit(["five"] * 5 + ["four"] * 4, [0] * 5 + [1] * 4)
    assert fitted.vocabulary_.tokens == ("five",)
    assert fitted.encode(["four FIVE four"]) == [[0]]


def test_it_learns(fitted):
    assert fitted.classes_.tolist() == ["DULL", "FINE"]
    assert fitted.predict(["very dull plot", "a fine new cast"]).tolist() == ["DULL", "FINE"]


def test_batch_mates_change_nothing(fitted):
    texts = ["a very fine film , a very dull plot", "", "dull", "unheard of"]
    together = fitted.predict_proba(texts)
    np.testing.assert_allclose(together, [fitted.predict_proba([t])[0] for t in texts], atol=1e-6)
    np.testing.assert_allclose(together.sum(axis=1), 1)
    assert fitted.predict_proba([]).shape == (0, 2)
    assert fitted.predict([]).shape == (0,)


def test_a_saved_or_pickled_estimator_is_the_same(fitted, tmp_path):
    fitted.save(tmp_path)
    for other in (TextClassifier.load(tmp_path, device="cpu"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(other.predict_proba(TEXTS), fitted.predict_proba(TEXTS))
        assert (other.get_params(), other.history_) == (fitted.get_params(), fitted.history_)


def test_a_killed_fit_resumes_to_the_same_result(fitted, tmp_path):
    def progress(stage, done, total):
        if stage == "epoch 3 of 4":
            raise KeyboardInterrupt

    before, stages = torch.get_rng_state(), set()
    with pytest.raises(KeyboardInterrupt):
        clone(fitted).fit(TEXTS, LABELS, folder=tmp_path, progress=progress)
    again = clone(fitted).fit(TEXTS, LABELS, folder=tmp_path, progress=lambda s, *_: stages.add(s))
    assert stages == {"epoch 3 of 4", "epoch 4 of 4"}
    np.testing.assert_array_equal(again.predict_proba(TEXTS), fitted.predict_proba(TEXTS))
    assert torch.equal(torch.get_rng_state(), before)


def test_no_tensor_is_made_off_the_models_device(fitted, tmp_path):
    """With "meta" as the default device, a tensor that does not follow the model's has no data."""
    with torch.device("meta"):
        again = clone(fitted).set_params(epochs=1)
        again.fit(TEXTS[:12], LABELS[:12], validation=(TEXTS[:2], LABELS[:2]), folder=tmp_path)
        again.save(tmp_path)
        found = TextClassifier.load(tmp_path, device="cpu").predict_proba(TEXTS)
    np.testing.assert_allclose(found, again.predict_proba(TEXTS), atol=1e-6)


def test_it_works_inside_scikit_learn():
    classifier = TextClassifier("lstm", **SMALL)
    pipeline = make_pipeline(FunctionTransformer(np.char.strip), classifier)
    numbers = [3 if label == "FINE" else -1 for label in LABELS]
    assert is_classifier(pipeline)
    assert cross_val_score(pipeline, TEXTS, numbers, cv=2, scoring="roc_auc").min() > 0.9
    with pytest.raises(NotFittedError):
        classifier.predict(TEXTS)


def test_validation_texts_never_enter_the_vocabulary():
    validation = (["novel fine", "novel dull"] * 3, ["FINE", "DULL"] * 3)
    fitted = TextClassifier("lstm", **SMALL).fit(TEXTS, LABELS, validation=validation)
    assert "novel" not in fitted.vocabulary_
    assert fitted.history_.epochs[fitted.history_.best_epoch - 1].score == fitted.score(*validation)


def test_each_class_gives_its_share_to_validation_and_keeps_a_text():
    targets = np.repeat([0, 1, 2], [100, 30, 1])
    assert np.bincount(targets[held_out(targets, 0.6, 0)], minlength=3).tolist() == [60, 18, 0]
    assert not held_out(targets, 0.05, 0).any()


def test_a_price_on_pondering_lowers_the_depth():
    def depths(weight):
        options = SMALL | {"learning_rate": 0.3}
        fitted = TextClassifier(**options, ponder_weight=weight).fit(TEXTS, LABELS)
        return fitted.depths(["a FINE new film", ""])

    free, (priced, empty) = depths(0)[0], depths(10)
    assert priced.tokens == ["a", "fine", "new", "film"]
    assert (priced.depths.shape, empty.depths.shape) == ((4, 2), (0, 2))
    assert priced.depths.mean() < free.depths.mean()


def test_a_diverged_fit_leaves_a_usable_estimator():
    classifier = TextClassifier("lstm", **SMALL | {"learning_rate": 3e38})
    with pytest.raises(DivergedError, match="keeps its first weights"):
        classifier.fit(TEXTS, LABELS)
    assert np.isfinite(classifier.predict_proba(TEXTS)).all()


@pytest.mark.parametrize(
    ("options", "texts", "labels", "message"),
    [
        ({"architecture": "cnn"}, TEXTS, LABELS, "must be one of adaptive-bilstm"),
        ({"architecture": "gru", "depth": 2}, TEXTS, LABELS, "depth applies to"),
        ({"architecture": "transformer", "hidden_size": 6}, TEXTS, LABELS, "4 heads"),
        ({"dropout": 1}, TEXTS, LABELS, "dropout must be"),
        ({"hidden_size": 10**10}, TEXTS, LABELS, "at most 1,000,000,000 weights"),
        ({}, {"a", "b"}, [0, 1], "got one set"),
        ({}, ["a", "b"], {0: "x", 1: "y"}, "labels must be a list"),
        ({}, "one text", [0], "list of strings"),
        ({}, ["a", float("nan")], [0, 1], "text 1 is nan"),
        ({}, np.array([["a", "b"]]), [0], "one column"),
        ({}, ["a", "b"], [0], "2 texts and 1 labels"),
        ({}, ["a", "b"], ["x", None], "label 1 is None"),
        ({}, ["a", "b"], [0, 0.5], "label 1 is 0.5"),
        ({}, ["a", "b"], [1, 1], "two classes"),
        ({}, [], [], "two classes"),
        ({}, ["", " "], [0, 1], "no token occurs"),
    ],
)
def test_mistakes_are_named(options, texts, labels, message):
    with pytest.raises(ModelError, match=message):
        TextClassifier(**options).fit(texts, labels)


@pytest.mark.cuda
def test_a_gpu_fit_learns_and_loads_on_the_cpu(fitted, tmp_path):
    # An epoch is one update here, and four leave some networks short on the CPU too.
    on_gpu = clone(fitted).set_params(device="auto", epochs=16).fit(TEXTS, LABELS, folder=tmp_path)
    assert on_gpu.model_.embedding.weight.is_cuda
    assert on_gpu.score(TEXTS, LABELS) > 0.9
    on_gpu.save(tmp_path)
    on_cpu = TextClassifier.load(tmp_path, device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(TEXTS), on_gpu.predict_proba(TEXTS), atol=1e-2)


@pytest.mark.parametrize(
    ("options", "tokens"),
    [
        ({}, ["fine", "-", "film", ":D"]),
        ({"tokenizer": "tweet"}, ["fine-film", ":D"]),
        ({"architecture": "gru"}, ["fine-film", ":D"]),
    ],
)
def test_the_tokenizer_is_chosen_and_stored(tmp_path, options, tokens):
    TextClassifier(**SMALL | {"epochs": 1}, **options).fit(TEXTS, LABELS).save(tmp_path)
    assert TextClassifier.load(tmp_path).tokenizer_("Fine-film :D") == tokens


def test_a_shortlist_gives_the_rarer_words_one_class():
    from rnnscope.models import AdaptiveLM

    model = AdaptiveLM(9, embedding_size=4, hidden_size=4, shortlist=3).eval()
    logits = model(torch.tensor([[2, 3, 8]]))[0]
    expected = -logits.log_softmax(-1)[range(3), [2, 3, 3]].mean()
    assert logits.shape == (3, 4)
    assert model.loss([[2, 3, 8]])[0].item() == pytest.approx(expected.item())
