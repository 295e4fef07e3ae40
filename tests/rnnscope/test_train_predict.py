"""``rnnscope train`` and ``rnnscope predict``, as a user runs them."""

import csv
import io
import itertools
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.colors import to_hex

from rnnscope import models
from rnnscope.corpora import read_labelled
from rnnscope.models.training import trainer
from rnnscope.report.depths import depth_figure
from rnnscope.training import classifiers
from rnnscope.training.dispatch import FAMILIES

SMALL = ("--embedding-size", 8, "--hidden-size", 8, "--epochs", 3, "--device", "cpu")
NO_DROPOUT = ("--dropout", 0, "--word-dropout", 0, "--embedding-dropout", 0)


@pytest.fixture
def reviews(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = itertools.product(["a", "the", "one", "my"], ["fine", "dull"], "vwxyz")
    rows = [f"{start} {word} {end},{word.upper()}\n" for start, word, end in words]
    (tmp_path / "reviews.csv").write_text("text,label\n" + "".join(rows))
    return "reviews.csv"


@pytest.fixture
def fit(cli, reviews):
    def run(*options, out="model", rate=0.05):
        return cli("train", reviews, "--out", out, "--learning-rate", rate, *SMALL, *options)

    return run


def spoil_epoch(patch, number, error):
    original = trainer.Run.train_epoch

    def train_epoch(run, *arguments):
        if len(run.history.epochs) + 1 == number:
            raise error
        return original(run, *arguments)

    patch.setattr(trainer.Run, "train_epoch", train_epoch)


def test_the_command_still_offers_every_released_architecture():
    released = """adaptive-bilstm adaptive-lstm bilstm lstm transformer gru transport
        linear-transport tslm stochastic-tslm lstm-lm gru-lm bilstm-lm geonn"""
    assert set(released.split()) <= {model for family in FAMILIES for model in family.models}


def test_no_two_families_claim_one_model_or_type_one_option_differently():
    for kind in ("models", "stored"):
        names = [name for family in FAMILIES for name in getattr(family, kind)]
        assert len(names) == len(set(names))
    for kinds in (("reading", "options"), ("predicting",)):
        options = {o for family in FAMILIES for kind in kinds for o in getattr(family, kind)}
        names = sorted(name for name, _ in {(option.name, option.kind) for option in options})
        assert names == sorted(set(names))


def test_train_reports_the_saved_models_accuracy_on_held_out_texts(fit, reviews, tmp_path):
    summary = fit(*NO_DROPOUT, "--json").json
    data = models.Checkpoint.load("model").details["data"]
    corpus = read_labelled(reviews)
    test = corpus.split(**{key: data[key] for key in ("seed", "validation", "test")}).test
    assert data["checksum"] == corpus.checksum
    assert summary["rows"] == {"train": 32, "validation": 4, "test": 4}
    assert summary["test_accuracy"] == models.TextClassifier.load("model").score(
        test.texts, test.labels
    )
    assert sorted(path.suffix for path in (tmp_path / "model").iterdir()) == [
        ".json",
        ".safetensors",
    ]
    assert "Test accuracy: 100.0% (95% interval 51.0% to 100.0%)" in fit(*NO_DROPOUT).out


@pytest.mark.parametrize("model", ["gru", "gru-lm"])
def test_no_held_out_text_is_trained_on(fit, reviews, tmp_path, model):
    rows = [f"word{letter}{label},{label}\n" for letter in "abcdefghij" for label in "xy"]
    (tmp_path / reviews).write_text("text,label\n" + "".join(rows))
    summary = fit("--model", model, "--min-count", 1, "--json").json
    known = [token for token in models.Checkpoint.load("model").vocabulary if "word" in token]
    assert len(known) == summary["rows"]["train"] == 16
    assert summary["test_texts_seen"] == 0


def test_test_texts_that_the_files_own_split_repeats_are_counted(fit, reviews, tmp_path):
    rows = (tmp_path / reviews).read_text().splitlines()[1:]
    parts = [f"{row},train" for row in rows[:-2]] + [f"{row},test" for row in rows[-5:]]
    (tmp_path / reviews).write_text("\n".join(["text,label,split", *parts]))
    assert "3 of the 5 test texts are also among the training" in fit("--model", "gru").out


@pytest.mark.parametrize(
    ("right", "count", "interval"), [(0, 5, "0.0% to 43.4%"), (30, 40, "59.8% to 85.8%")]
)
def test_the_interval_is_wilsons(right, count, interval):
    summary = {"test_accuracy": right / count, "rows": {"test": count}, "majority_accuracy": 0.5}
    summary |= {"cut_short": 0, "test_texts_seen": 0}
    assert interval in classifiers.Classifiers().report(summary)[0]


def test_predict_takes_a_text_a_file_or_standard_input(cli, fit, reviews, tmp_path, monkeypatch):
    fit(*NO_DROPOUT)
    (row,) = cli("predict", "model", "a dull \x1b[2J x", "--json").json["predictions"]
    assert (row["label"], row["text"]) == (
        max(row["probabilities"], key=row["probabilities"].get),
        "a dull \x1b[2J x",
    )
    assert sum(row["probabilities"].values()) == pytest.approx(1)
    assert np.shape(row["depths"]) == (len(row["tokens"]), 2)
    assert "\x1b" not in cli("predict", "model", row["text"]).out

    lines = cli("predict", "model", reviews).out.splitlines()
    assert tuple(line.split("\t")[0] for line in lines) == read_labelled(reviews).labels

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"my fine z\nqq\n")))
    outcome = cli("predict", "model", "-", "--figure", "depth.png")
    assert outcome.out.startswith("FINE\t")
    assert "1 of 2 texts hold no word that the model knows" in outcome.err
    assert (tmp_path / "depth.png").read_bytes().startswith(b"\x89PNG")


def test_the_figure_colours_each_word_by_its_depths(recwarn):
    figure = depth_figure([(["$x^$", "猫"], np.array([[1, 3], [2, 2]]))], 3, ["$caption^$"])
    figure.savefig(io.BytesIO())
    (axes,) = figure.axes
    key = {to_hex(h.get_facecolor()): h.get_label() for h in axes.get_legend().legend_handles}
    assert [key[to_hex(bar.get_facecolor())] for bar in axes.patches] == ["1", "3", "2", "2"]
    assert [text.get_text() for text in axes.texts] == ["$caption^$", "$x^$", "\\u732b"]
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


@pytest.mark.parametrize("model", ["gru", "gru-lm"])
def test_the_same_command_resumes_a_killed_run(fit, tmp_path, monkeypatch, model):
    expected = fit("--model", model, "--json", out="whole").json
    with monkeypatch.context() as patch:
        spoil_epoch(patch, 3, KeyboardInterrupt())
        assert fit("--model", model).status != 0
    assert "--overwrite" in fit("--model", model, "--seed", 1).err
    spoil_epoch(monkeypatch, 1, AssertionError("the first epoch was run again"))
    assert fit("--model", model, "--json").json == expected | {"out": "model"}
    assert [p.name for p in tmp_path.glob("model/w*")] == [
        p.name for p in tmp_path.glob("whole/w*")
    ]


def test_a_folder_takes_one_run_at_a_time_and_a_killed_one_frees_it(fit, tmp_path):
    holding = (
        "from pathlib import Path; from rnnscope.training.dispatch import reserved\n"
        "with reserved(Path('model')): input('held\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holding], **pipes) as other:
        assert other.stdout.readline().strip() == b"held"
        for options in ((), ("--overwrite",)):
            refused = fit("--model", "gru", *options)
            assert (refused.status, "another run is training into" in refused.err) == (2, True)
        other.kill()
    assert fit("--model", "gru").status == 0
    assert len(list((tmp_path / "model").iterdir())) == 2


def test_the_folder_is_held_until_the_model_is_saved(fit, monkeypatch):
    seconds, save = [], models.Checkpoint.save

    def save_after_a_second_run(checkpoint, folder):
        monkeypatch.setattr(models.Checkpoint, "save", save)
        seconds.append(fit("--model", "lstm", "--overwrite"))
        save(checkpoint, folder)

    monkeypatch.setattr(models.Checkpoint, "save", save_after_a_second_run)
    assert fit("--model", "gru").status == 0
    assert "another run is training" in seconds[0].err


@pytest.mark.parametrize("ending", ["txt", "csv", "json"])
def test_predictions_are_made_in_batches_and_not_kept(cli, tmp_path, monkeypatch, ending):
    words, labels = [f"w{n}" for n in range(60)], [f"c{n}" for n in range(300)]
    with models.seeded(0):
        network = models.GRUClassifier(60, 300, embedding_size=4, hidden_size=4).double()
    reading = models.Vocabulary(words), models.Tokenizer("whitespace")
    models.Checkpoint(network, *reading, labels).save(tmp_path / "model")
    texts, out = tmp_path / "texts.txt", tmp_path / f"out.{ending}"
    monkeypatch.setattr(classifiers, "_PROBABILITIES_AT_ONCE", 2000)

    def peak(count):
        texts.write_text("\n".join(words[:count]))
        tracemalloc.start()
        try:
            assert cli("predict", tmp_path / "model", texts, "--out", out).status == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    texts.write_text("w0\nw1")
    cli("predict", tmp_path / "model", texts, "--out", out)  # Its imports are not to be counted.
    assert -peak(15) + peak(60) < 45 * 300 * 8  # Less than the further probabilities alone.
    read = {
        "txt": lambda lines: [line.split("\t")[0] for line in lines],
        "csv": lambda lines: [row["label"] for row in csv.DictReader(lines)],
        "json": lambda lines: [row["label"] for row in json.loads("".join(lines))["predictions"]],
    }
    expected = [labels[best] for best in network.logits([[n] for n in range(60)]).argmax(1)]
    assert read[ending](out.read_text().splitlines()) == expected
    monkeypatch.setattr("rnnscope.models.classifiers.estimator._LOGITS_AT_ONCE", 2000)
    assert models.TextClassifier.load(tmp_path / "model").predict(words).tolist() == expected


def test_a_prediction_that_is_stopped_leaves_the_earlier_file(cli, fit, reviews, monkeypatch):
    fit("--model", "gru")
    cli("predict", "model", reviews, "--out", "labels.txt")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    monkeypatch.setattr(classifiers, "_line", Mock(side_effect=["one", KeyboardInterrupt]))
    assert cli("predict", "model", reviews, "--out", "labels.txt").status == 130
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


def test_texts_cut_short_are_counted(cli, fit):
    assert "40 texts were read only as far as token 2" in fit("--max-length", 2).out
    assert "1 of 1 texts were read only as far as token 2" in cli("predict", "model", "a b c").err


def test_another_model_is_replaced_only_on_request(fit):
    fit("--model", "gru")
    refused = fit("--model", "lstm")
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    assert models.TextClassifier.load("model").architecture == "gru"
    assert fit("--model", "lstm", "--overwrite").status == 0
    assert models.TextClassifier.load("model").architecture == "lstm"


@pytest.mark.parametrize("killed", [0, 2])
def test_a_killed_run_survives_a_command_with_other_pretraining(fit, tmp_path, monkeypatch, killed):
    with monkeypatch.context() as patch:
        spoil_epoch(patch, 2, KeyboardInterrupt())
        fit("--pretraining-epochs", killed)
    before = sorted((tmp_path / "model").rglob("*"))
    refused = fit("--pretraining-epochs", 2 - killed)
    assert (refused.status, "--overwrite" in refused.err) == (2, True)
    assert sorted((tmp_path / "model").rglob("*")) == before
    assert fit("--pretraining-epochs", killed).status == 0


def test_a_diverged_run_saves_its_good_epochs_and_can_be_tried_again(fit, monkeypatch):
    assert "No checkpoint was written" in fit("--model", "lstm", rate=3e38).err
    with monkeypatch.context() as patch:
        spoil_epoch(patch, 2, trainer._NotFinite("the loss is NaN"))
        outcome = fit("--model", "lstm")
    assert (outcome.status, "the loss is NaN" in outcome.err) == (2, True)
    assert len(models.TextClassifier.load("model").history_.epochs) == 1
    for other in (("--model", "gru"), ("--model", "lstm", "--test", 0.2)):
        assert "holds another model" in fit(*other).err
    assert fit("--model", "lstm", rate=0.01).status == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--model", "cnn"), "--model must be one of"),
        (("--model", "tslm", "--pooling", "max"), "--pooling does not apply to tslm"),
        (("--vocabulary-size", 9), "--vocabulary-size does not apply"),
        (("--model", "gru", "--depth", 2), "depth applies to"),
        (("--batch-size", 0), "batch_size must be"),
        (("--hidden-size", 10**6), "at most 1,000,000,000 weights"),
        (("--test", 0.95), "sum to less than 1"),
        (("--embeddings", "glove.txt"), "no file or folder glove.txt"),
        (("--out", "reviews.csv"), "is a file"),
    ],
)
def test_mistakes_in_training_are_named(fit, tmp_path, options, message):
    outcome = fit(*options)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert not (tmp_path / "model").exists()


def test_a_text_that_looks_like_a_missing_file_gets_a_note(cli, fit):
    fit("--model", "gru")
    for source in ("my reviews.csv", "data/reviews", "reviews.xlsx"):
        assert f"there is no file {source}" in cli("predict", "model", source).err
    for source in ("fine and/or dull", "https://example.com/a.csv"):
        assert "no file" not in cli("predict", "model", source).err


def test_mistakes_in_predicting_are_named(cli, fit):
    fit("--model", "gru")
    fit("--model", "gru-lm", out="language")
    for arguments, message in [
        (("nowhere", "a text"), "no checkpoint at nowhere"),
        (("model", "reveiws.csv"), "no such file"),
        (("model", " "), "empty"),
        (("model", "a text", "--figure", "depth.png"), "only an adaptive model"),
        (("model", "a text", "--figure", "depth.jpg"), "must end in"),
        (("language", "a text", "--figure", "depth.png"), "--figure does not apply"),
        (("model", "a text", "--samples", 2), "--samples does not apply"),
    ]:
        outcome = cli("predict", *arguments)
        assert (outcome.status, outcome.out) == (2, "")
        assert message in outcome.err


def test_predictions_are_saved_by_the_files_ending(cli, fit, tmp_path):
    fit()
    given = tmp_path / "new.csv"
    given.write_text('text\n"a fine,\nv"\n=dull(x)\n')
    for name in ("labels.csv", "labels.json", "labels.txt"):
        outcome = cli("predict", "model", given, "--out", name)
        assert (outcome.status, outcome.out) == (0, "")
    document = cli("predict", "model", given, "--json").json
    assert (tmp_path / "labels.json").read_text() == json.dumps(document, indent=2) + "\n"
    assert (tmp_path / "labels.txt").read_text() == cli("predict", "model", given).out
    rows = list(csv.DictReader(io.StringIO((tmp_path / "labels.csv").read_text())))
    assert [row["text"] for row in rows] == ["a fine,\nv", "'=dull(x)"]
    for row, expected in zip(rows, document["predictions"], strict=True):
        assert row["label"] == expected["label"]
        assert float(row["p(DULL)"]) == expected["probabilities"]["DULL"]

    before = given.read_text()
    assert "would overwrite" in cli("predict", "model", given, "--out", "./new.csv").err
    assert given.read_text() == before
