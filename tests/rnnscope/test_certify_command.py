"""``rnnscope certify MODEL``: each kind of model, and the choice of words and output."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from rnnscope import models
from rnnscope.analyses.certify import build_problem
from rnnscope.loading import load_model

SCRIPT = """
import torch
from torch import nn

class Planted(nn.Module):
    '''Output 0 is a sum, of rank 2, and output 1 a product. Its own weights give rank 1 to both.'''

    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(20, 1, _weight=torch.ones(20, 1))

    def forward(self, ids):
        values = self.words(ids)[..., 0]
        return torch.stack([values.sum(1), values[:, 0] * values[:, -1]], 1)

class Square(nn.Module):
    def forward(self, vectors):
        return vectors.sum((1, 2)) ** 2

def plain():
    return lambda ids: ids.sum(1)
"""
WORDS = ["<s>", "the", "cat", "sat"]


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SCRIPT)


@pytest.mark.parametrize(
    ("flags", "rank"),
    [
        ("mine.py:Planted --output 1", 1),
        ("mine.py:Planted --weights given", 1),
        ("mine.py:Planted --word 7", 1),
        ("mine.py:Planted --budget 1", 1),
        ("mine.py:Planted --dim 3 --cut 1", 2),
        ("mine.py:Square --inputs continuous --dim 2", 3),
    ],
)
def test_planted_ranks(cli, flags, rank):
    assert cli("certify", *flags.split(), "--length", 4, "--json").json["lower"] == rank


def test_the_defaults_are_stated_and_the_file_rechecks_without_the_model(cli):
    outcome = cli("certify", "mine.py:Planted", "--length", 2, "--out", "proof.json")
    assert "of 20 words only 4 are used" in outcome.err
    assert "one output of 2" in outcome.err
    assert "Output: '0', of 2, after the last word" in outcome.out
    Path("mine.py").unlink()
    stored = json.loads(Path("proof.json").read_text())
    assert cli("certify", "--check", "proof.json", "--json").json == stored
    assert (stored["lower"], stored["dim"]) == (2, 4)
    Path("proof.json").write_text(json.dumps(stored | {"lower": 3}))
    assert cli("certify", "--check", "proof.json").status == 2


def classifier(architecture):
    sizes = {"embedding_size": 2, "hidden_size": 2}
    if architecture == "gru":
        return models.GRUClassifier(4, 2, **sizes)
    if architecture == "transport":
        return models.TransportClassifier(4, 2, **sizes)
    return models.PooledClassifier(4, 2, architecture=architecture, depth=1, **sizes)


def save(model):
    with models.seeded(0):
        built = classifier(model) if isinstance(model, str) else model()
    models.Checkpoint(built, models.Vocabulary(WORDS)).save("net")
    return built.eval()


@pytest.mark.filterwarnings("ignore:The tensor attributes")
@pytest.mark.parametrize("architecture", ["gru", "bilstm", "transport"])
def test_a_classifiers_graph_computes_its_logits(cli, architecture):
    model, ids = save(architecture), torch.tensor([[0, 1, 1], [1, 0, 1]])
    module = build_problem(load_model("net"), 3, word=["sat", "the"], output="1").module
    padded = model(torch.tensor([[3, 1, 1, 0], [1, 3, 1, 0]]), torch.tensor([3, 3]))
    torch.testing.assert_close(torch.export.export(module, (ids,)).module()(ids), padded[:, 1])
    found = cli("certify", "net", "--length", 2, "--dim", 2, "--weights", "given", "--json").json
    assert (found["lower"], found["exact"]) == (2, True)


def test_a_language_models_logit_is_affine_in_a_mingrus_state(cli):
    save(lambda: models.RecurrentLM(4, cell="mingru", width=2, embedding_size=2))
    found = cli("certify", "net", "--length", 4, "--output", "cat", "--json").json
    assert (found["lower"], found["exact"]) == (3, True)
    assert found["model"]["output"] == "the logit of 'cat' coming next"
    assert found["model"]["word_names"] == WORDS


@pytest.mark.parametrize("kind", ["RecurrentLM", "BidirectionalLM", "TSLM", "GeoNN"])
@pytest.mark.parametrize("output", [0, 7, 8])
def test_a_large_vocabulary_is_trimmed_without_changing_the_logit(kind, output):
    with models.seeded(0):
        model = getattr(models, kind)(500, width=2, embedding_size=3).eval()
        nn.init.normal_(model.words.bias)
    models.Checkpoint(model).save("net")
    module = build_problem(load_model("net"), 2, word=["7", "300"], output=str(output)).module
    assert sum(weight.numel() for weight in module.parameters()) < 500
    logits, _ = model(torch.tensor([[0, 300, 7]]))
    torch.testing.assert_close(module(torch.tensor([[1, 0]])), logits[:, -1, output])


def test_a_hugging_face_model(cli, save_tiny_gpt):
    save_tiny_gpt("gpt", "the cat sat")
    found = cli("certify", "gpt", "--length", 2, "--dim", 2, "--weights", "given", "--json").json
    assert (found["lower"], found["exact"]) == (2, True)


def test_a_tracker(cli):
    with models.seeded(0):
        models.Tracker("flip-flop", "gru", width=2).checkpoint().save("net")
    assert "'keep', 'set0', 'set1'" in cli("certify", "net", "--length", 2).out


def test_all_of_a_state_dicts_weights_are_generic(cli):
    parts = {"words": nn.Embedding(3, 2), "rnn": nn.GRU(2, 1), "out": nn.Linear(1, 2)}
    zeros = {key: 0 * one for key, one in nn.ModuleDict(parts).state_dict().items()}
    save_file(zeros, "net.safetensors")
    for weights, rank in (("given", 0), ("generic", 3)):
        outcome = cli("certify", "net.safetensors", "--length", 2, "--weights", weights, "--json")
        assert outcome.json["lower"] == rank


def test_a_state_dict_is_trimmed_without_changing_its_output():
    parts = {"words": nn.Embedding(30, 2), "rnn": nn.GRU(2, 1), "out": nn.Linear(1, 5)}
    save_file(nn.ModuleDict(parts).state_dict(), "net.safetensors")
    module = build_problem(load_model("net.safetensors"), 2, word=["9", "4"], output="3").module
    states, _ = parts["rnn"](parts["words"](torch.tensor([4, 9])))
    torch.testing.assert_close(module(torch.tensor([[1, 0]]))[0], parts["out"](states)[-1, 3])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mine.py:Planted", "give --length"),
        ("mine.py:Planted --length 4 --width 2", "its own width"),
        ("mine.py:Planted --check proof.json", "leave out mine.py:Planted"),
        ("--length 4 --weights given", "--weights is for a MODEL"),
        ("mine.py:Planted --length 4 --dim 21", "at most 20"),
        ("mine.py:Planted --length 4 --dim 0", "from 1 to"),
        ("mine.py:Planted --length 4 --dim 2 --word 1", "not both"),
        ("mine.py:Planted --length 4 --output 2", "below 2"),
        ("mine.py:Planted --length 9999999999", "from 2 to"),
        ("mine.py:Planted --length 4 --memory 1", "leave out --device and --memory"),
        ("mine.py:Square --length 4", "give --dim"),
        ("mine.py:Square --length 4 --inputs continuous", "give --dim"),
        ("mine.py:plain --length 4", "must return a torch module"),
        ("net --length 4", "chooses its depth"),
    ],
)
def test_mistakes(cli, line, message):
    save("adaptive-lstm")
    outcome = cli("certify", *line.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
