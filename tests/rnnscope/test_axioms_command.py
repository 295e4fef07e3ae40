"""``rnnscope axioms``, from the files on disk to the report and its figures."""

import json

import numpy as np
import pytest
import safetensors.torch
from torch import nn

import liegroup
from rnnscope import models
from rnnscope.report.axioms import draw_cosines

TOKENS = ["$a$", "\x1b[31m", *(f"word{letter}" for letter in "abcdefghij")]
QUICK = ("--problems", 3, "--states", 3, "--restarts", 0, "--max-steps", 8)
ONE_TEST = ("--test", "inverse", "--control", "none", "--reading", "all_states", *QUICK)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("axioms")
    rows = np.random.default_rng(0).choice(TOKENS, size=(60, 5))
    (folder / "text.txt").write_text("\n".join(" ".join(row) for row in rows))
    (folder / "vocab.txt").write_text("\n".join(TOKENS))
    with models.seeded(0):
        gru = models.GRUClassifier(len(TOKENS), 2, embedding_size=8, hidden_size=4)
        foreign = nn.ModuleDict({"words": nn.Embedding(len(TOKENS), 3), "rnn": nn.LSTM(3, 2)})
    reading = models.Vocabulary(TOKENS), models.Tokenizer("whitespace")
    models.Checkpoint(gru, *reading, ["a", "b"]).save(folder / "gru")
    safetensors.torch.save_file(foreign.state_dict(), folder / "lstm.safetensors")
    return folder


@pytest.fixture
def axioms(cli, files):
    return lambda *more: cli("axioms", files / "gru", "--data", files / "text.txt", *more)


def test_the_default_is_the_seven_tests_under_both_readings(axioms):
    document = axioms("--control", "untrained", *QUICK, "--json").json
    assert list(document["axioms"]) == ["all_states", "per_state"]
    assert not {"structure", "projection", "geometry"} & set(document)
    assert document["data"]["sentences"] == 60 and not document["data"]["held_out"]
    for reading, report in document["axioms"].items():
        assert report["reading"] == reading and list(report["tests"]) == list(liegroup.TESTS)
        assert list(report["tests"]["inverse"]["controls"]) == ["untrained"]
    shared, own = (report["tests"]["inverse"]["loss"] for report in document["axioms"].values())
    assert own < 0.01 < shared


def test_the_options_reach_the_solver(axioms, files):
    chosen = ("--method", "lbfgs", "--threshold", 0.2, "--bracket-min-norm", 0.001, "--seed", 7)
    report = axioms(*ONE_TEST, *chosen, "--limit", 0.5, "--json").json["axioms"]["all_states"]
    expected = {"method": "lbfgs", "bracket_min_norm": 0.001, "seed": 7, "max_steps": 8}
    assert report["settings"].items() >= (expected | {"problems": 3, "restarts": 0}).items()
    assert report["threshold"] == 0.2 and report["tests"]["inverse"]["word_norm"] < 0.501
    report = axioms(*ONE_TEST, "--limit", "words", "--json").json["axioms"]["all_states"]
    assert report["settings"]["limit"] == pytest.approx(report["max_word_norm"])


def test_a_foreign_lstm_is_probed_and_what_was_assumed_is_said(cli, files):
    given = ("axioms", files / "lstm.safetensors", "--data", files / "text.txt", *ONE_TEST)
    refused = cli(*given)
    assert refused.status == 2 and "--vocabulary" in refused.err and "1-layer LSTM" in refused.err
    done = cli(*given, "--vocabulary", files / "vocab.txt", "--tokenizer", "whitespace")
    assert done.status == 0 and "LSTM (m = 3, n = 4, 12 words)" in done.out
    assert "words.weight" in done.err and "--initial-state" in done.err


def test_everything_is_written_with_its_figures(axioms, tmp_path, plain_layout):
    search = ("--dimension", 2, "--dimension", 3, "--repeats", 1, "--fit-on", "inverse")
    done = axioms(*ONE_TEST, "--all", *search, "--out", tmp_path, "--figure-format", "svg")
    assert done.status == 0, done.err
    assert (tmp_path / "report.txt").read_text(encoding="utf-8") == done.out
    assert "\x1b" not in done.out
    assert done.out.index("The strict reading") < done.out.index("95% interval")
    document = json.loads((tmp_path / "report.json").read_text(), parse_constant=pytest.fail)
    assert list(document["projection"]["all_states"]["results"]) == ["2", "3"]
    assert document["structure"]["all_states"]["name"] == "none"
    assert document["geometry"]["initial_state"]["starts"]["zero"]["changed"] is not None
    figures = ["losses", "projection-all-states", "norms", "cosines", "distances", "similarity"]
    assert {path.stem for path in tmp_path.glob("*.svg")} == {*figures, "initial-state"}


def test_the_tests_can_be_skipped(axioms):
    done = axioms("--skip-tests", "--geometry", "--limit", 1, "--json")
    assert "axioms" not in done.json
    assert list(done.json["geometry"]) == ["words", "actions", "initial_state"]
    assert "--limit" in done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--skip-tests"], "--geometry"),
        (["--limit", "long"], "--limit must be a number"),
        (["--limit", "-1"], "limit"),
        (["--test", "unity"], "composite_inverse"),
        (["--control", "twin"], "untrained"),
        (["--dimension", 9], "the state's size 4"),
        (["--fit-on", "unity"], "composite_inverse"),
        (["--reading", "some"], "per_state"),
        (["--sentences", 2], "sentences"),
    ],
)
def test_a_mistake_exits_with_2(axioms, options, message):
    done = axioms(*options)
    assert done.status == 2 and message in done.err and not done.out


def test_a_missing_model_exits_with_2(cli, files):
    done = cli("axioms", files / "absent", "--data", files / "text.txt")
    assert done.status == 2 and "absent" in done.err


def test_the_histograms_show_each_family_and_its_shuffled_twin():
    random = np.random.default_rng(0)
    found = liegroup.word_geometry(random.normal(size=(50, 40)), random.integers(50, size=(40, 6)))
    steps = [
        patch for patch in draw_cosines(found).figure.axes[0].patches if hasattr(patch, "get_data")
    ]
    means = []
    for heights, edges, _ in (step.get_data() for step in steps):
        means.append(np.average((edges[1:] + edges[:-1]) / 2, weights=heights))
    pairs, tangents = found.cosines["cooccurring_pairs"], found.cosines["adjacent_tangents"]
    expected = [found.cosines["random_pairs"].mean, pairs.mean, pairs.shuffled_mean]
    assert means == pytest.approx([*expected, tangents.mean, tangents.shuffled_mean], abs=0.005)
