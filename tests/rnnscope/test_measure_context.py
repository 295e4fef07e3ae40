"""The contrastive information of `rnnscope measure`."""

import json

import numpy as np
import pytest

import seprank
from rnnscope import models
from rnnscope.analyses.measure import shared_sentences, trigram
from rnnscope.errors import UserError
from rnnscope.loading import load_model
from rnnscope.report.measurements import context_figure

SMALL = ("--size", 8, "--length", 4, "--cut", 2, "--prefix", 2, "--suffix", 1)


def sentences(count, seed):
    """Each word repeats the one three places before it."""
    words = np.random.default_rng(seed).integers(8, size=(count, 3))
    return [" ".join(f"w{word}" for word in [*row, *row]) for row in words]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("context"), sentences(256, 0)
    (folder / "text.txt").write_text("\n".join(sentences(128, 1)))
    options = {"width": 32, "embedding_size": 8, "dropout": 0.0, "learning_rate": 0.02}
    for name, epochs in (("early", 1), ("$late_{", 25)):
        models.train_language_model(texts, "lstm-lm", epochs=epochs, **options).save(folder / name)
    spaces = models.Tokenizer("whitespace")
    models.train_language_model(texts, width=2, epochs=1, tokenizer=spaces).save(folder / "spaces")
    return folder


@pytest.fixture
def run(cli, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda *words: cli("measure", "--data", "text.txt", *SMALL, *words)


def test_checkpoints_are_compared_on_one_sample_beside_the_baselines(run, tmp_path):
    outcome = run("early", "$late_{", "--out", tmp_path, "--plot", tmp_path / "both.svg")
    report = json.loads((tmp_path / "report.json").read_text())
    early, late, ngram, untrained = report["context"]["curves"]
    assert [each["gap"] for each in late["gaps"]] == [0, 1, 2]
    assert "gap of 4 or more" in outcome.err
    assert late["gaps"][2]["interval"][0] > 0.5 and late["perplexity"] < early["perplexity"]
    assert (ngram["role"], ngram["gaps"][2]["information"]) == ("n-gram", 0)
    assert abs(untrained["gaps"][2]["information"]) < 0.05
    (difference,) = report["context"]["differences"]
    gain = late["gaps"][2]["information"] - early["gaps"][2]["information"]
    assert difference["gaps"][2]["information"] == pytest.approx(gain)
    assert (report["model"], report["other_models"][0]["model"]) == ("early", "$late_{")
    assert outcome.out.index("Contrastive") < outcome.out.index("Effective rank")
    assert "$late_{" in (tmp_path / "both.svg").read_text()
    assert "minus that of early" in (tmp_path / "report.html").read_text()


def test_the_untrained_twin_forgets_and_the_model_does_not(run):
    late, _, untrained = run("$late_{", "--gaps", 2, "--json").json["context"]["curves"]
    assert abs(untrained["gaps"][0]["information"]) < 0.05 < late["gaps"][0]["information"]


def test_models_with_different_tokenisers_are_cut_at_the_same_words(run, folder):
    loaded = [load_model(folder / name) for name in ("early", "spaces")]
    shared = shared_sentences(loaded, ["w1, w2 w3"], 1, 2)
    apart = [loaded[0].encode(word) for word in (["w1", ","], ["w2"])]
    assert shared.sentences == [[apart], [[loaded[1].encode([word]) for word in ("w1,", "w2")]]]
    (folder / "commas.txt").write_text("\n".join(sentences(32, 1)).replace("w1", "w1,"))
    context = run("early", "spaces", "--data", "commas.txt", "--json").json["context"]
    assert (context["unit"], len(context["differences"])) == ("words", 1)


def test_the_trigram_never_reads_the_sample_and_scores_as_its_logits_do(folder):
    model, texts = load_model(folder / "early"), sentences(40, 2)
    ids = [model.encode(text.split()) for text in texts]
    ngram, count = trigram(model, texts * 2, [each[:4] for each in ids[:10]])
    assert count == 2 * sum(text not in texts[:10] for text in texts)
    by_token, whole = (
        seprank.context_use(score, ids, gaps=(0, 1, 2), prefix=2, suffix=2, size=8)
        for score in (ngram.logits, ngram)
    )
    assert np.abs([each.values for each in by_token.minus(whole).values()]).max() < 1e-9
    assert len(context_figure({"by_token": by_token, "whole": whole}).axes) == 3
    with pytest.raises(UserError, match="map names"):
        context_figure(by_token)


def test_a_curve_that_does_not_fit_is_a_note_unless_it_was_asked_for(run):
    outcome = run("early", "--prefix", 6, "--json")
    assert outcome.json["context"] is None and outcome.json["cuts"]
    assert "no context curve" in outcome.err
    assert run("early", "--gaps", "none", "--json").json["context"] is None
    for words, cause in (("--gaps", 9), "12 or more"), (("--gaps", "-1"), "--gaps"):
        outcome = run("early", *words)
        assert (outcome.status, cause in outcome.err) == (2, True)
