"""``rnnscope discover``: each kind of model, the choice of words, and the page."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import liegroup
from rnnscope import models
from rnnscope.report import discovery

QUICK = ("--max-states", 4, "--max-queries", 3000)
SCRIPT = """
import torch
from rnnscope import models

print("importing")

def s3():
    return models.tracking_task("S3")

def sign():
    return models.tracking_task("S3-sign")

def turns():
    return models.tracking_task("rotations")

def thirds():
    def model(ids):
        print("called")
        return torch.eye(3)[ids.cumsum(1) % 3]
    return model

def one_logit():
    return lambda ids: (ids.cumsum(1) % 2 - 0.5)[..., None]

def counter():
    return lambda ids: torch.eye(2)[((2 * ids - 1).cumsum(1) > 0).long()]

def noise():
    return lambda ids: (ids * torch.arange(ids.shape[1]).sqrt()).cumsum(1).square().sin()[..., None]

def needs_more():
    return lambda ids, mask: ids * mask
"""


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SCRIPT)


def written(tmp_path):
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    return page, {path.stem for path in (tmp_path / "out").glob("*.png")}


def test_a_trained_tracker_is_compared_with_its_own_task(cli, tmp_path):
    models.train_tracker("flip-flop", width=8).checkpoint().save("net")
    outcome = cli("discover", "net", "--out", "out", "--max-states", 4)
    assert outcome.out.startswith("On random sequences, the model follows an aperiodic monoid of")
    assert outcome.out.split("monoid of ")[1].startswith("order 3,")
    stored = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (stored["task"], stored["report"]["relation"]) == ("flip-flop", "same")
    assert stored["word_names"] == ["keep", "set0", "set1"]
    page, figures = written(tmp_path)
    assert figures == {"states", "agreement"}
    assert page.count(stored["verdict"][:60]) == 1
    assert page.index(stored["verdict"][:60]) < page.index("We give the model")
    assert "hidden states after" in page
    assert "100% of the points lie nearest their own" in page


@pytest.mark.parametrize(
    ("arguments", "name", "relation"),
    [
        (("mine.py:s3",), "S3", "same"),
        (("mine.py:s3", "--word", "(012)"), "C3", "same"),
        (("mine.py:sign", "--task", "S3"), "C2", "quotient"),
        (("mine.py:sign", "--task", "mine.py:s3"), "C2", "quotient"),
        (("mine.py:thirds", "--words", 2), "C3", None),
        (("mine.py:thirds", "--task", "parity"), "C3", "other"),
        (("mine.py:one_logit", "--word", 1, "--word", 4), "C2", None),
    ],
)
def test_the_words_and_the_task_reach_the_search(cli, arguments, name, relation):
    report = cli("discover", *arguments, "--json").json["report"]
    assert (report["name"], report["relation"]) == (name, relation)


def test_a_numeric_task_is_read_as_numbers_unless_told_otherwise(cli, tmp_path):
    found = cli("discover", "mine.py:turns", "--json", "--out", "out").json
    assert (found["outputs"], found["report"]["name"]) == ("numbers", "so(3)")
    assert written(tmp_path)[1] == {"spectrum", "error", "brackets"}
    found = cli("discover", "mine.py:turns", "--outputs", "classes", "--json", *QUICK).json
    assert (found["outputs"], found["report"]["relation"]) == ("classes", None)


@pytest.mark.parametrize(
    ("arguments", "figure", "advice"),
    [
        (("mine.py:counter", *QUICK), "states", "gives no hidden state to show"),
        (("mine.py:noise", "--outputs", "numbers"), "spectrum", "No matrices were found"),
    ],
)
def test_no_answer_still_has_a_page(cli, tmp_path, arguments, figure, advice):
    report = cli("discover", *arguments, "--words", 2, "--json", "--out", "out").json["report"]
    assert report["name"] is None
    page, figures = written(tmp_path)
    assert figure in figures
    assert advice in page


def test_a_state_dict_with_awkward_tokens(cli, tmp_path):
    """The state is the last word but 0, which keeps it."""
    tokens = [r"$\frac$", "<script>", "_\x1b[31m"]
    weights = {
        "words.weight": torch.tensor([[0.0], [-20.0], [20.0]]),
        "rnn.weight_ih_l0": torch.ones(1, 1),
        "rnn.weight_hh_l0": torch.full((1, 1), 10.0),
        "head.weight": torch.tensor([[-1.0], [1.0]]),
        "head.bias": torch.tensor([0.5, 0.0]),
    }
    save_file(weights, "rnn.safetensors")
    (tmp_path / "tokens.json").write_text(json.dumps(tokens))
    hints = "--vocabulary", "tokens.json", "--nonlinearity", "tanh"
    outcome = cli("discover", "rnn.safetensors", *hints, "--out", "out")
    assert outcome.out.startswith(
        "For the network rebuilt from rnn.safetensors, the words generate an aperiodic monoid of "
        "order 3"
    )
    assert "assumed that each word is looked up in words.weight" in outcome.err
    page = written(tmp_path)[0]
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "\x1b" not in page + outcome.out + outcome.err


def test_a_large_vocabulary_gives_its_most_frequent_words(cli):
    texts = [f"the the the cat cat w{n} w{n + 1}" for n in range(140)]
    models.train_language_model(texts, "tslm", width=2, epochs=1, min_count=1).save("lm")
    outcome = cli("discover", "lm", "--json", *QUICK)
    assert outcome.json["word_names"][:2] == ["the", "cat"]
    assert outcome.json["output_names"] == outcome.json["word_names"]
    assert "only 8 are used, the most frequent in training" in outcome.err
    chosen = "--words", 2, "--output", "w7", "--output", "w9"
    assert cli("discover", "lm", "--json", *chosen, *QUICK).json["output_names"] == ["w7", "w9"]


def test_a_classifier_keeps_its_labels(cli):
    with models.seeded(0):
        network = models.GRUClassifier(3, 2, embedding_size=2, hidden_size=2)
    network.requires_grad_(False)
    for weight in network.parameters():
        weight.zero_()
    models.Checkpoint(network, models.Vocabulary("abc"), None, ["no", "yes"], {}).save("net")
    found = cli("discover", "net", "--json").json
    assert (found["output_names"], found["report"]["states"]) == (["no", "yes"], 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("mine.py:thirds",), "give --words N"),
        (("mine.py:thirds", "--word", "a"), "--word must be a number"),
        (("mine.py:s3", "--words", 7), "at most 6"),
        (("mine.py:s3", "--word", "(9)"), "such as 'e'"),
        (("mine.py:s3", "--word", "e", "--words", 2), "not both"),
        (("mine.py:s3", "--output", "z"), "--answer must be one of"),
        (("mine.py:s3", "--task", "S4"), "has 24 words; the model has 6"),
        (("mine.py:s3", "--task", "chess"), "a task has a name such as"),
        (("mine.py:s3", "--max-dimension", 3), "no option for outputs read as classes"),
        (("mine.py:s3", "--initial-state", "zero"), "for a foreign state dict"),
        (("mine.py:needs_more", "--words", 2), "needs 'mask'"),
    ],
)
def test_mistakes(cli, arguments, cause):
    outcome = cli("discover", *arguments, "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err


def test_checkpoints_and_words_keep_their_names_in_the_figures():
    model = models.train_tracker("parity", steps=1)
    found = liegroup.localize(model, liegroup.discover_automaton(models.tracking_task("parity"), 2))
    names = [rf"experiments/a-long-name/$\x$-{step}" for step in (100, 200)]
    pictures = (
        discovery.draw_training({name: {"C2": 8} for name in names}, "length"),
        discovery.draw_shares(dict.fromkeys(names, found)),
        discovery.draw_swap(found, np.array([[1, 1], [0, 0]]), [r"$\x$", "_b"]),
    )
    assert all(picture.address for picture in pictures)
    *by_checkpoint, plane = (picture.figure.axes[0] for picture in pictures)
    for axes in by_checkpoint:
        assert [one.get_text()[-3:] for one in axes.get_xticklabels()] == ["100", "200"]
    assert [one.get_text() for one in plane.get_legend().get_texts()] == [r"$\x$", "_b"]


def test_a_localized_lie_algebra_is_drawn():
    task = models.tracking_task("rotations")
    report = liegroup.discover_representation(task, task.words)
    found = liegroup.localize(models.train_tracker("rotations", steps=1), report)
    assert (
        "coloured by the state's first coordinate" in discovery.draw_swap(found, None, []).caption
    )
