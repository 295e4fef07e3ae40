"""``rnnscope train`` and ``predict`` with the tagging, entity and sentiment models."""

import pytest

from rnnscope import models
from rnnscope.training.dispatch import FAMILIES

QUICK = ("--width", 8, "--epochs", 6, "--batch-size", 4, "--learning-rate", 0.03)
ROW = "{}\t{}\t_\t{}" + "\t_" * 6 + "\n"


def test_every_task_model_has_a_family():
    for task, kind in models.TASKS.items():
        assert any(task in one.models and kind.__name__ in one.stored for one in FAMILIES)


def test_tagging(cli, tmp_path):
    rows = [(f"n{n}", "NUM", "fish", "NOUN") for n in range(15)]
    rows += [(f"We{n}", "PRON", "fish", "VERB") for n in range(15)]
    data, out = tmp_path / "mine.conllu", tmp_path / "model"
    data.write_text(
        "".join(ROW.format(1, a, b) + ROW.format(2, c, d) + "\n" for a, b, c, d in rows)
    )
    summary = cli("train", data, "--model", "pos", "--out", out, *QUICK, "--json").json
    assert summary["test"]["accuracy"] == 1 > summary["baseline"]["test"]["accuracy"]
    expected = ROW.format(1, "We3", "PRON") + ROW.format(2, "fish", "VERB") + "\n"
    assert cli("predict", out, "We3 fish").out == expected
    data.write_text(ROW.format(1, "We3", "_") + ROW.format(2, "fish", "_"))
    assert cli("predict", out, data).out == expected
    assert "no such file" in cli("predict", out, tmp_path / "absent.conllu").err
    (row,) = cli("predict", out, "We don't.", "--json").json["predictions"]
    assert row["words"] == ["We", "do", "n't", "."]


def test_entities_with_a_language_model(cli, tmp_path):
    data, out = tmp_path / "mine.txt", tmp_path / "model"
    data.write_text("".join(f"in O\nNew I-LOC\nX{n} I-LOC\n\n" for n in range(30)))
    command = ("train", data, "--model", "ner", "--out", out, *QUICK)
    command += ("--language-model", tmp_path / "lm")
    refused = cli(*command)
    assert (refused.status, "--language-model: there is no" in refused.err) == (2, True)
    source = models.train_language_model(["in new york"] * 2, "bilstm-lm", width=4, epochs=1)
    source.save(tmp_path / "lm")
    assert "Test span F1: 100.0%" in cli(*command).out
    assert cli("predict", out, "in New X99").out == "in O\nNew B-LOC\nX99 I-LOC\n\n"
    data.write_text("in\nNew\nX99\n\nin\nNew\nX7\n")
    assert cli("predict", out, data).out.count("B-LOC\nX") == 2


def test_sentiment_with_the_adaptive_encoder(cli, tmp_path):
    data, out = tmp_path / "reviews.csv", tmp_path / "model"
    data.write_text("text,label\n" + "".join(f"fine {n},pos\ndull {n},neg\n" for n in range(12)))
    options = (*QUICK, "--encoder", "adaptive-bilstm", "--depth", 2, "--word-dropout", 0)
    summary = cli("train", data, "--model", "sentiment", "--out", out, *options, "--json").json
    assert (summary["test"], summary["baseline"]["test"]) == ({"accuracy": 1}, {"accuracy": 0.5})
    assert cli("predict", out, "Dull 3").out == "neg\tDull 3\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [((), "mine.conllu, line 2: "), (("--max-length", 9), "--max-length does not apply")],
)
def test_mistakes(cli, tmp_path, options, message):
    (data := tmp_path / "mine.conllu").write_text(ROW.format(1, "a", "DET") + "2 cat NOUN\n")
    outcome = cli("train", data, "--model", "pos", "--out", tmp_path / "model", *options)
    assert (outcome.status, message in outcome.err) == (2, True)
