"""Transport networks and GeoNN, from ``rnnscope train`` to the probe and to sampling."""

import itertools

import pytest

from rnnscope import models

PROBE = ("--data", "texts.csv", "--reading", "all_states", "--control", "none", "--json")
SMALL = ("--problems", 4, "--states", 4, "--max-steps", 30, "--restarts", 1)


@pytest.fixture
def train(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = itertools.product(["a", "the", "one", "my"], ["fine", "dull"], "vwxyz")
    rows = [f"{start} {word} {end} {word}ly,{word}\n" for start, word, end in words]
    (tmp_path / "texts.csv").write_text("text,label\n" + "".join(rows))
    common = ("--out", "model", "--learning-rate", 0.05, "--test", 0.3, "--min-count", 2)
    return lambda model, *more: cli("train", "texts.csv", "--model", model, *common, *more)


@pytest.mark.parametrize(
    ("model", "order", "holds"),
    [
        ("linear-transport", 1, [True, True]),
        ("linear-transport", 2, [False, False]),
        ("transport", 1, [False, False]),
    ],
)
def test_only_first_order_rotations_are_a_group(cli, train, model, order, holds):
    train(model, "--embedding-size", 3, "--hidden-size", 3, "--order", order, "--epochs", 3)
    outcome = cli("axioms", "model", "--test", "inverse", "--test", "closure", *PROBE, *SMALL)
    assert outcome.json["data"]["held_out"]
    report = outcome.json["axioms"]["all_states"]
    assert report["state_size"] == 3 * order
    assert [test["satisfied"] for test in report["tests"].values()] == holds


def test_a_transport_classifier_predicts_and_reports_divergence(cli, train):
    assert "No checkpoint was written" in train("linear-transport", "--learning-rate", 3e38).err
    assert train("transport", "--order", 3, "--json").json["test_accuracy"] == 1
    assert models.Checkpoint.load("model").model.rnn.order == 3
    assert cli("predict", "model", "my dull x dullly").out.startswith("dull\t")


def test_geonn_trains_and_continues_prompts(cli, train, tmp_path):
    summary = train("geonn", "--width", 8, "--embedding-size", 8, "--batch-size", 4, "--json").json
    assert summary["test_perplexity"] < summary["unigram_perplexity"] / 2
    assert cli("predict", "model", "The fine x", "--temperature", 0).out == "The fine x finely\n"
    assert len(cli("predict", "model", "", "--samples", 3).out.splitlines()) == 3

    (tmp_path / "prompts.txt").write_text("a dull\nmy odd\n")
    outcome = cli("predict", "model", "prompts.txt", "--samples", 2, "--max-words", 1, "--json")
    assert "does not know odd" in outcome.err
    rows = outcome.json["predictions"]
    assert [(row["prompt"], len(row["continuations"])) for row in rows] == [
        ("a dull", 2),
        ("my odd", 2),
    ]
