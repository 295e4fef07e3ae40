"""What `rnnscope measure` does by default: it ablates far context."""

import csv
import json

import numpy as np
import pytest

import seprank
from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.report.measurements import context_figure

WORDS = ["<b>", "=1+1", "c", "d"]


def documents(count, seed):
    """Each document keeps to two of the words, at random."""
    random = np.random.default_rng(seed)
    chosen = (random.choice(random.permutation(WORDS)[:2], 24) for _ in range(count))
    return list(map(" ".join, chosen))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("ablation"), documents(256, 0)
    (folder / "text.txt").write_text("\n".join(documents(60, 1)))
    options = {"width": 8, "embedding_size": 8, "dropout": 0.0, "learning_rate": 0.03}
    options |= {"tokenizer": models.Tokenizer("whitespace")}
    models.train_language_model(texts, "lstm-lm", depth=2, epochs=12, **options).save(folder / "lm")
    options |= {"tokenizer": models.Tokenizer("words"), "epochs": 1, "learning_rate": 1e-4}
    models.train_language_model(texts, "gru-lm", **options).save(folder / "pieces")
    return folder


@pytest.fixture
def run(cli, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda *words: cli("measure", "--data", "text.txt", *words)


def test_the_default_is_a_verdict_with_a_figure_a_shaded_text_and_a_table(run, folder, tmp_path):
    outcome = run("lm", "--out", tmp_path, "--plot", tmp_path / "context.svg")
    assert outcome.out.startswith("On this text, lm uses at least")
    report = json.loads((tmp_path / "report.json").read_text())
    (found,) = report["ablation"]["models"]
    assert found["reach"] >= 1 and report["context"] is None and "cuts" not in report
    page = (tmp_path / "report.html").read_text()
    assert 'class="shaded"' in page and "&lt;b&gt;" in page and page.count("<img") == 1
    with open(tmp_path / "tokens.csv") as lines:
        rows = [row for row in csv.DictReader(lines) if row["gap"] == "1"]
    gains = [float(row["gain"]) for row in rows]
    assert np.mean(gains) == pytest.approx(found["gaps"][0]["gain"], abs=0.02)
    texts = (folder / "text.txt").read_text().splitlines()
    for row in rows:
        word = texts[int(row["document"])].split()[int(row["position"])]
        assert row["text"] == "'" * word.startswith("=") + f" {word}"


def test_models_with_other_tokenizers_are_compared_in_words_and_by_layer(run, tmp_path):
    options = "--by-layer", "--ablate", "1,4", "--samples", 60, "--plot", tmp_path / "both.png"
    found = run("lm", "pieces", *options, "--json").json["ablation"]
    words, pieces = found["models"]
    assert (words["unit"], len(words["gaps"][0]["layers"])) == ("words", 3)
    difference = found["differences"][0]["gaps"][0]
    assert difference["gain"] == pytest.approx(pieces["gaps"][0]["gain"] - words["gaps"][0]["gain"])
    assert difference["interval"][1] < 0


def test_a_folder_holds_a_document_in_each_file(cli, folder, tmp_path):
    for number, text in enumerate((folder / "text.txt").read_text().splitlines()):
        (tmp_path / f"{number:02}.txt").write_text(text.replace(" ", "\n", 5))
    options = "--samples", 16, "--json"
    files, lines = (
        cli("measure", folder / "lm", "--data", data, *options).json["ablation"]["models"][0]
        for data in (tmp_path, folder / "text.txt")
    )
    assert files["gaps"] == lines["gaps"]


def test_a_flag_of_the_other_measures_asks_for_them(run):
    small = "--size", 4, "--length", 4, "--gaps", "none", "--json"
    assert run("lm", *small).json["ablation"] is None
    both = run("lm", *small, "--samples", 8).json
    assert both["cuts"] and both["ablation"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [(("--ablate", "0,2"), "--ablate must be numbers from 1"), (("--seconds", 0), "seconds must")],
)
def test_bad_options_are_refused(run, words, cause):
    outcome = run("lm", *words)
    assert outcome.status == 2 and cause in outcome.err


def test_a_refusal_names_the_memory_flag_in_mebibytes(run, monkeypatch):
    monkeypatch.setattr("seprank.measuring.scorers._ACTIVATIONS", 1000)
    outcome = run("lm", "--memory", 1, "--samples", 8)
    assert outcome.status == 2 and "give --memory 2 or more" in outcome.err
    assert run("lm", "--memory", 2, "--samples", 8).status == 0


def test_the_figure_takes_results_of_one_kind(folder):
    stored = models.Checkpoint.load(folder / "lm")
    found = seprank.ablate_context(stored.model, list(map(stored.encode, documents(9, 2))))
    gains, positions = context_figure({"$mine_{": found}).axes
    assert gains.get_xscale() == "log"
    assert "times" not in str(positions.get_xticklabels(minor=True))
    with pytest.raises(UserError, match="results must map"):
        context_figure({"mine": found, "other": 1})
