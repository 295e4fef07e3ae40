"""No command writes over an input or a user's file, and no report holds an absolute path."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rnnscope import models

SHIPPED = Path(__file__).parents[3] / "docs" / "results"
SMALL = "--problems 2 --states 2 --max-steps 1 --test identity --control none --reading all_states"
SAMPLE = "--size 4 --length 4 --cut 2 --gaps none"
# Each command, with the file that it writes.
WRITERS = [
    ("bounds --width 2 --depth 1 --length 2 --dim 2 --out t.csv", "t.csv"),
    ("certify --width 1 --depth 1 --length 2 --dim 2 --out p.json", "p.json"),
    ("predict gru good --out t.csv", "t.csv"),
    ("predict adaptive good --figure f.png", "f.png"),
    ("verify --only eq8-exponent --out r", "r/claims.md"),
    ("discover gru --words 2 --max-queries 500 --out r", "r/states.png"),
    (f"axioms gru --data reviews.csv {SMALL} --out r", "r/report.txt"),
    (f"measure gru --data reviews.csv {SAMPLE} --out r", "r/report.html"),
    (f"measure gru --data reviews.csv {SAMPLE} --plot f.png", "f.png"),
    ("train reviews.csv --model liegr --epochs 1 --out r", "r/vectors.txt"),
]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    words = np.random.default_rng(0).choice(["good", "bad", "a", "film", "so"], size=(60, 6))
    texts = [" ".join(row) for row in words]
    labels = ["good" in text for text in texts]
    rows = "".join(f"{text},{label}\n" for text, label in zip(texts, labels, strict=True))
    (folder / "reviews.csv").write_text("text,label\n" + rows)
    for name, kind in (("gru", "gru"), ("adaptive", "adaptive-lstm")):
        fitted = models.TextClassifier(kind, embedding_size=3, hidden_size=2, epochs=1)
        fitted.fit(texts, labels).save(folder / name)
    parts = {"words": nn.Embedding(5, 3), "rnn": nn.GRU(3, 2), "out": nn.Linear(2, 5)}
    torch.save(nn.ModuleDict(parts).state_dict(), folder / "m.pt")
    (folder / "vocab.txt").write_text("good\nbad\na\nfilm\nso")
    return folder


@pytest.fixture
def work(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(prepared, tmp_path / "work"))
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("command", "name"), WRITERS)
def test_a_users_file_needs_overwrite_and_our_own_does_not(cli, work, command, name):
    (path := work / name).parent.mkdir(exist_ok=True)
    path.write_text("mine")
    before, refusal = contents(work), cli(*command.split())
    assert (refusal.status, refusal.out, "--overwrite" in refusal.err) == (2, "", True)
    assert contents(work) == before
    assert cli(*command.split(), "--overwrite").status == 0
    assert path.read_bytes() != b"mine"
    assert cli(*command.split()).status == 0
    path.write_bytes(path.read_bytes() + b"my own remark")
    assert cli(*command.split()).status == 2


@pytest.mark.parametrize(
    "command",
    [
        "certify m.pt --length 2 --out m.pt",
        "certify m.pt --length 2 --out link",
        "certify m.pt --length 2 --vocabulary vocab.txt --out ./gru/../vocab.txt",
        "certify gru --length 2 --out gru/checkpoint.json",
        "certify mine.py:build --length 2 --out mine.py",
        "predict gru good --out gru/checkpoint.json",
        "predict gru reviews.csv --out reviews.csv",
        "measure gru --data r/report.json --out r",
        "train r/vectors.txt --model liegr --out r",
    ],
)
def test_an_input_is_never_written_over(cli, work, command):
    (work / "link").symlink_to("m.pt")
    (work / "r").mkdir()
    for name in ("mine.py", "r/report.json", "r/vectors.txt"):
        (work / name).write_text("mine")
    before, refusal = contents(work), cli(*command.split(), "--overwrite")
    assert (refusal.status, "would overwrite the input" in refusal.err) == (2, True)
    assert contents(work) == before


def test_a_study_leaves_a_users_folder_of_its_name_alone(cli, work):
    (work / "halting").mkdir()
    (work / "halting" / "results.csv").write_text("mine")
    before, refusal = contents(work), cli("study", "halting", "--out", ".")
    assert (refusal.status, "--overwrite" in refusal.err, contents(work)) == (2, True, before)


def test_a_report_replaces_our_earlier_one_whole(cli, work):
    assert cli(*WRITERS[6][0].split()).status == 0
    (work / "r" / "notes.txt").write_text("mine")
    assert (work / "r" / "losses.png").exists()
    assert cli(*WRITERS[7][0].split()).status == 0
    left = {path.name for path in (work / "r").iterdir()}
    assert left == {"report.html", "report.json", "report.txt", "notes.txt"}


@pytest.mark.parametrize(
    "command",
    [
        "discover {0}/m.pt --vocabulary={0}/vocab.txt --max-queries 500 --out {0}/r",
        f"axioms {{0}}/gru --data {{0}}/reviews.csv {SMALL} --out {{0}}/r",
        f"measure {{0}}/gru {{0}}/copy/gru --data {{0}}/reviews.csv {SAMPLE} --out {{0}}/r",
        "verify --only table-1 --studies {0}/copy --data {0}/reviews.csv --out {0}/r",
        "certify {0}/gru --length 2 --dim 2 --json --out {0}/r/proof.json",
    ],
)
def test_a_report_holds_no_absolute_path(cli, work, command):
    shutil.copytree(work / "gru", work / "copy" / "gru")
    outcome = cli(*command.format(work).split())
    written = [outcome.out.encode(), *contents(work / "r").values()]
    assert outcome.status == 0 and len(written) > 1
    assert not any(work.parent.name.encode() in content for content in written)


def test_a_long_text_is_read_whole_unless_a_length_is_set(cli, work):
    texts, labels = ["so so good", "so so bad"] * 30, ["yes", "no"] * 30
    options = {"embedding_size": 4, "hidden_size": 8, "epochs": 8, "learning_rate": 0.05}
    fitted = models.TextClassifier("gru", **options).fit(texts, labels)
    long = ["so " * 600 + word for word in ("good", "bad")]
    assert fitted.predict(long).tolist() == ["yes", "no"]
    fitted.set_params(max_length=512).save("cut")
    (work / "long.txt").write_text("\n".join([long[0], texts[0]]))
    assert cli("predict", "cut", "long.txt", "--out", "t.csv").status == 0
    with open("t.csv") as table:
        assert [row["cut_short"] for row in csv.DictReader(table)] == ["True", "False"]

    stored = fitted.to_checkpoint()
    del stored.details["length_chosen"]  # As in a checkpoint that holds 512 by default.
    stored.save("earlier")
    assert models.TextClassifier.load("earlier").predict(long).tolist() == ["yes", "no"]


def test_the_transformer_trains_on_long_texts_and_refuses_what_it_cannot_read():
    texts, labels = ["so good", "so bad"] * 8 + ["so " * 1100], [0, 1] * 8 + [0]
    sizes = {"embedding_size": 4, "hidden_size": 4, "depth": 1, "epochs": 1}
    fitted, rows = models.TextClassifier("transformer", **sizes).fit(texts, labels), []
    fitted.model_.register_forward_pre_hook(lambda _, given: rows.append(given[0].shape))
    assert len(fitted.predict(texts)) == 17
    assert max(count * length**2 for count, length in rows) <= 17 * 512**2
    assert max(length for _, length in rows) == 1100
    with pytest.raises(models.ModelError, match="at most 4,096 tokens; a text has 4,097"):
        fitted.predict(["so " * 4097])


def test_a_studys_edited_table_is_kept(cli, work):
    command = "study", "halting", "--out", ".", "--summary", "--resume", SHIPPED / "halting.json"
    assert cli(*command).status == 0
    (table := work / "halting" / "results.csv").write_text("mine")
    assert (cli(*command).status, table.read_text()) == (2, "mine")


def test_another_model_in_a_folder_takes_the_earlier_ones_vectors_away(cli, work):
    for model, left in (("liegr", True), ("gru", False)):
        options = "--model", model, "--epochs", 1, "--out", "r", "--overwrite"
        assert cli("train", "reviews.csv", *options).status == 0
        assert (work / "r" / "vectors.txt").exists() == left
