import pytest

from rnnscope import models


def test_a_tracker_trains_and_answers_after_each_word(cli, tmp_path):
    train = ("train", "parity", "--model", "tracker", "--cell", "mingru-negative", "--width", 8)
    shown = cli(*train, "--length", 12, "--out", tmp_path / "net", "--json").json
    assert shown["test"] == [{"length": length, "score": 1} for length in (12, 24, 48)]
    assert models.Checkpoint.load(tmp_path / "net").model.config["cell"] == "mingru-negative"
    rows = cli("predict", tmp_path / "net", "1 0 1 1", "--json").json["predictions"]
    assert [row["answer"] for row in rows] == [row["truth"] for row in rows] == list("1101")
    refused = cli("predict", tmp_path / "net", "1 2")
    assert refused.status == 2
    assert "no word '2'; give some of these, with spaces between: 0 1" in refused.err


def test_a_numeric_task_gives_errors_and_numbers(cli, tmp_path):
    trained = cli("train", "torus", "--model", "tracker", "--steps", 2, "--out", tmp_path)
    assert "Test relative error by length" in trained.out
    assert cli("predict", tmp_path, "a+").out.split()[-4:] == ["0.921", "0.389", "1.000", "0.000"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["reviews.csv"], "such as parity, sum-5"),
        (["S3", "--cell", "mamba"], "deltanet-2-negative"),
        (["S3", "--epochs", 3], "--epochs does not apply to tracker"),
    ],
)
def test_a_mistake_lists_the_choices(cli, tmp_path, words, cause):
    outcome = cli("train", *words, "--model", "tracker", "--out", tmp_path / "net")
    assert outcome.status == 2
    assert cause in outcome.err
