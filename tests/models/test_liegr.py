import math
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given
from hypothesis import strategies as st

from liegroup import so
from rnnscope import models
from rnnscope.models import (
    Checkpoint,
    LieGr,
    ModelError,
    cooccurrences,
    count_cooccurrences,
    liegr,
    train_liegr,
)
from rnnscope.models.architectures import architectures_with

TOPICS = [[f"{topic}{letter}" for letter in "abcdefgh"] for topic in ("sea", "sky", "café")]
GROUPS = [((4,), False), ((4, 3), False), ((4, 4, 3), True)]


def topical(count=150):
    random = np.random.default_rng(0)
    return [" ".join(random.choice(TOPICS[row % 3], 6)) for row in range(count)]


def spread(sizes, tower=False, words=12, scale=0.4):
    with models.seeded(0):
        model = LieGr([f"w{row}" for row in range(words)], sizes, tower=tower).double()
        for table in model.cayley:
            torch.nn.init.normal_(table, std=scale)
    return model


@pytest.fixture(scope="module")
def trained():
    return train_liegr(topical(), 4, epochs=3, device="cpu")


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/liegr_quality.py"))


@given(
    st.lists(st.lists(st.sampled_from("abcdefg"), max_size=12), max_size=8),
    st.integers(1, 6),
    st.integers(1, 20),
)
def test_streamed_counts_are_those_of_a_double_loop(sentences, window, chunk):
    sentences = [*sentences, list("abab")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cooccurrences, "_CHUNK", chunk)
        found = count_cooccurrences(map(" ".join, sentences), window=window, min_count=2)
    frequent = {word for word, count in Counter(sum(sentences, [])).items() if count >= 2}  # noqa: RUF017
    assert set(found.vocabulary) == frequent
    expected = np.zeros(found.counts.shape)
    for ids in map(found.vocabulary.encode, sentences):
        for i, j in np.ndindex(len(ids), len(ids)):
            expected[ids[i], ids[j]] += max(window + 1 - abs(i - j), 0) * (i != j)
    assert np.array_equal(found.counts.toarray(), expected)
    assert found.tokens == sum(map(len, sentences))


def test_ppmi_follows_its_formula_and_a_lonely_word_does_no_harm():
    found = count_cooccurrences([*topical(30), "alone"], min_count=1)
    joint = found.counts.toarray() / found.counts.sum()
    p = joint.sum(axis=1)
    with np.errstate(all="ignore"):
        table = np.fmax(np.log(joint / np.outer(p, p**0.75 / (p**0.75).sum())), 0)
    np.testing.assert_allclose(found.ppmi().toarray(), (table + table.T) / 2, atol=1e-6)
    assert train_liegr(found, 3, epochs=1).model.vectors().isfinite().all()


@pytest.mark.parametrize(("sizes", "tower"), GROUPS)
def test_the_sparse_loss_and_its_gradient_are_those_of_all_pairs(sizes, tower):
    table = count_cooccurrences(topical(30), min_count=1).ppmi()
    model = spread(sizes, tower, words=table.shape[0])
    objective = liegr._Objective(model, table, 0.7).double()
    objective.log_gains.data += torch.linspace(0, 1, table.shape[0])[:, None]
    rotations = model(slice(None))
    pairs = zip(rotations, model.through_tower(rotations), strict=True)
    traces = sum(torch.einsum("iab,jab->ij", a, b) for a, b in pairs) / sum(sizes)
    gains = objective.log_gains.exp()
    errors = gains * gains.T * (traces - 0.7) - torch.from_numpy(table.toarray())
    dense, (sparse, _) = errors.square().sum(1).mean(), objective.loss(())
    assert sparse.item() == pytest.approx(dense.item())
    weights = list(objective.parameters())
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights) for loss in (sparse, dense)))


def test_the_explained_share_is_that_of_the_whole_table(monkeypatch):
    objectives, train = [], liegr.train
    monkeypatch.setattr(liegr, "train", lambda *a, **k: objectives.append(a[0]) or train(*a, **k))
    found = count_cooccurrences(topical())
    checkpoint = train_liegr(found, 4, epochs=1, device="cpu")
    (rotations,), gains = checkpoint.model.rotations(), objectives[0].log_gains.detach().exp()
    fitted = gains * gains.T * (torch.einsum("iab,jab->ij", rotations, rotations) / 4 - 0.8)
    table = torch.from_numpy(found.ppmi().toarray())
    share = 1 - (fitted - table).square().sum() / table.square().sum()
    assert checkpoint.details["explained"] == pytest.approx(share.item(), abs=1e-4)


def test_the_tower_is_equation_5_10():
    model = spread((5, 3, 3), tower=True)
    first, second, third = (rotation.numpy() for rotation in model.rotations("w3"))
    middle = scipy.linalg.expm(third @ scipy.linalg.logm(second) @ third.T)
    lifted = scipy.linalg.block_diag(middle, np.eye(2))
    bottom = scipy.linalg.expm(lifted @ scipy.linalg.logm(first) @ lifted.T)
    for action, expected in zip(model.actions("w3"), [bottom, middle, third], strict=True):
        np.testing.assert_allclose(action, expected, atol=1e-12)
    assert not np.allclose(bottom, first, atol=0.01)
    torch.testing.assert_close(spread((5, 3)).actions(), spread((5, 3)).rotations())


@pytest.mark.parametrize(("sizes", "tower"), GROUPS)
def test_words_stay_on_the_group_and_gather_by_topic(sizes, tower, monkeypatch):
    errors, forward = [], LieGr.forward

    def watched(model, ids):
        rotations = forward(model, ids)
        for matrix in (*rotations, *model.through_tower(rotations)):
            errors.append((matrix.mT @ matrix - torch.eye(matrix.shape[-1])).abs().max().item())
            errors.append((matrix.det() - 1).abs().max().item())
        return rotations

    monkeypatch.setattr(LieGr, "forward", watched)
    model = train_liegr(topical(), sizes, tower=tower, epochs=3, device="cpu").model
    assert len(errors) > 3 * liegr.STEPS and max(errors) < 1e-5
    for topic in TOPICS:
        assert {word for word, _ in model.nearest(topic[0], 7)} == set(topic[1:])


def test_lie_vectors_give_the_rotations_back():
    model = spread((4, 3), scale=3)
    for part, rotations in zip(model.vectors().split([6, 3], 1), model.rotations(), strict=True):
        torch.testing.assert_close(so.exp(so.to_skew(part)), rotations)


def test_each_way_finds_the_analogy_planted_for_it():
    model = spread((4,), words=7, scale=0.25)
    a, b, c = (scipy.linalg.logm(rotation) for rotation in model.rotations()[0][:3].numpy())
    expm = scipy.linalg.expm
    first = b - a - (b @ a - a @ b) / 2
    planted = [
        expm(b - a + c),
        expm(b) @ expm(-a) @ expm(c),
        expm(first + c + (first @ c - c @ first) / 2),
    ]
    skews = [np.linalg.solve(q + np.eye(4), q - np.eye(4)) for q in planted]
    model.cayley[0].data[3:6] = so.to_coordinates(torch.tensor(np.array(skews)))
    question = [("w0", "w1", "w2")]
    for method, word in [("addition", "w3"), ("product", "w4"), ("bch", "w5")]:
        assert model.analogies(question, method) == [[(word, pytest.approx(1, abs=1e-9))]]
    assert model.analogies(question, "bch", order=12)[0][0][0] == "w4"
    (everything,) = model.analogies(question, count=99)
    assert {word for word, _ in everything} == {"w3", "w4", "w5", "w6"}
    assert model.analogies([]) == []


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.txt.gz"])
def test_gensim_loads_the_export(trained, tmp_path, name):
    from gensim.models import KeyedVectors

    model = trained.model
    model.export(tmp_path / name)
    loaded = KeyedVectors.load_word2vec_format(tmp_path / name)
    assert loaded.index_to_key == list(model.vocabulary)
    assert np.array_equal(loaded.vectors, model.vectors().numpy())
    theirs = [
        (word, pytest.approx(c, abs=1e-5)) for word, c in loaded.most_similar("caféa", topn=3)
    ]
    assert model.nearest("caféa", 3) == theirs


@pytest.mark.parametrize("architecture", architectures_with("classifier"))
def test_the_export_seeds_every_classifier(trained, tmp_path, architecture):
    trained.model.export(tmp_path / "vectors.txt")
    classifier = models.TextClassifier(
        architecture, embeddings=tmp_path / "vectors.txt", freeze_embeddings=True, epochs=1
    ).fit(topical(9), [0, 1, 2] * 3)
    ids = classifier.vocabulary_.encode(list(trained.vocabulary))
    vectors = trained.model.vectors()
    centred = vectors - vectors.mean(0)
    expected = 0.4 * centred / centred.square().mean().sqrt()
    torch.testing.assert_close(classifier.model_.embedding.weight[ids].cpu(), expected)


def test_a_checkpoint_gives_the_same_words(tmp_path):
    model = spread((4, 3), tower=True)
    Checkpoint(model).save(tmp_path)
    torch.testing.assert_close(
        Checkpoint.load(tmp_path).model.actions(["w1"]), model.actions(["w1"])
    )


def test_a_stopped_run_resumes_to_the_same_words(trained, tmp_path):
    def stop(stage, done, total):
        if stage.startswith("epoch 3"):
            raise KeyboardInterrupt

    options = {"epochs": 3, "device": "cpu", "folder": tmp_path}
    state = torch.get_rng_state()
    with pytest.raises(KeyboardInterrupt):
        train_liegr(topical(), 4, progress=stop, **options)
    with pytest.raises(models.CheckpointError, match="co-occurrences"):
        train_liegr(topical(), 4, window=2, **options)
    stages = set()
    resumed = train_liegr(topical(), 4, progress=lambda stage, *_: stages.add(stage), **options)
    assert stages == {"counting pairs", "epoch 3 of 3"}
    assert torch.equal(resumed.model.vectors(), trained.model.vectors())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: train_liegr("one string"), "iterable of strings"),
        (lambda: train_liegr([]), "fewer than two words"),
        (lambda: train_liegr(["a", "b"] * 5), "no pairs"),
        (lambda: train_liegr(topical(), 1), "at least 2"),
        (lambda: train_liegr(topical(), 10**5), "entries in all"),
        (lambda: train_liegr(topical(), (3, 4), tower=True), "none above"),
        (lambda: train_liegr(topical(), 4, tower=True), "two sizes or more"),
        (lambda: train_liegr(topical(), window=10**6), "at most 100"),
        (lambda: train_liegr(topical(), unrelated=math.nan), "unrelated"),
        (lambda: train_liegr(topical(), 3, learning_rate=1e6), "learning rate below"),
        (lambda: train_liegr(count_cooccurrences(topical()), window=2), "already counted"),
        (lambda: train_liegr(topical(), 3, learning_rate=1e12), "try a learning rate below"),
        (lambda: spread((3,)).vectors(["w0", "moon"]), "'moon' is not among the 12 words"),
        (lambda: spread((3,)).nearest(["w0"]), "one string"),
        (lambda: spread((3,)).analogies(["w0", "w1", "w2"]), r"list of \(a, b, c\)"),
        (lambda: spread((3,)).analogies([], "division"), "addition, product, bch"),
        (lambda: spread((3,)).analogies([], "product", order=3), "alone"),
        (lambda: LieGr("word"), "not one string"),
        (lambda: LieGr(["new york"]).export("unwritten.txt"), "without spaces"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ModelError, match=message):
        call()


def test_the_commands_train_export_and_answer(cli, tmp_path):
    (text := tmp_path / "text.txt").write_text("\n".join(topical()), encoding="utf-8")
    rows = [f"{row % 3},{line}" for row, line in enumerate(topical())]
    (labelled := tmp_path / "rows.csv").write_text("\n".join(["label,text", *rows]), "utf-8")
    out = tmp_path / "words"
    train = ["train", text, "--model", "liegr", "--out", out, "--epochs", 3, "--tower", "--sizes"]
    summary = cli(*train, "4,3", "--json").json
    assert (summary["group"], summary["tokens"]) == ("SO(4) × SO(3)", 900)
    assert (out / "vectors.txt").read_text(encoding="utf-8").startswith("24 9\n")
    assert "--embeddings" in cli(*train, "4,3").out
    (row,) = cli("predict", out, "Seaa", "--json").json["predictions"]
    assert row["nearest"][0]["word"] in TOPICS[0]
    assert "skya: sky" in cli("predict", out, "seaa seab skya", "--analogy", "product").out
    for arguments, message in [
        ([*train, "six", "--overwrite"], "whole numbers"),
        (["train", labelled, "--embeddings", out, "--out", tmp_path / "next"], "vectors.txt"),
        (["predict", out, "moon"], "not among"),
        (["predict", out, "seaa seab"], "three words"),
    ]:
        refusal = cli(*arguments)
        assert refusal.status == 2 and message in refusal.err


def test_intervals_on_analogies_cover_though_questions_share_their_pairs(script):
    random = np.random.default_rng(0)
    first, second = np.nonzero(np.kron(np.eye(4), np.ones((12, 12))) - np.eye(48))
    questions = np.column_stack([first, first + 48, second, second + 48])
    covered = []
    for ease in random.normal(size=(1000, 48)):
        table = 0.3 * ease[first] + ease[second] + random.normal(size=(3, len(first)))
        low, high = script["across_word_pairs"](table, questions)
        covered.append(low < 0 < high)
    assert 0.9 < np.mean(covered) < 0.995


def test_the_evaluation_scores_as_gensim_does(script, shared, monkeypatch):
    from gensim.models import KeyedVectors

    from rnnscope.models.vectors import read_vectors

    monkeypatch.setenv("RNNSCOPE_DATA", str(shared / "data"))
    glove = read_vectors(shared / "data/glove/glove.6B.50d-relativized.txt")
    words, table = glove.vocabulary.tokens[:3000], glove.table[:3000]
    runs = [script["score_words"](models.Vocabulary(words), table, None)]
    oracle = KeyedVectors(50)
    oracle.add_vectors(words, table)
    _, rank, missing = oracle.evaluate_word_pairs(shared / "data/word_eval/wordsim353.tsv")
    assert script["scores"](runs, "WordSim-353") == pytest.approx([100 * rank[0]], abs=0.01)
    assert len(runs[0]["WordSim-353"]["ratings"]) == round(3.53 * (100 - missing))
    accuracy, _ = oracle.evaluate_word_analogies(shared / "data/word_eval/questions-words.txt")
    assert script["scores"](runs, "addition") == pytest.approx([100 * accuracy])
