"""A new cell is a module and one record, from which everything else learns of it."""

import subprocess
import sys

import pytest
import torch
from torch import nn

import liegroup
from rnnscope import models
from rnnscope.models.architectures import architectures_with

TEXTS = [f"{a} {word} {b}" for a in "abcd" for word in ("fine", "dull") for b in "vwxyz"]
LABELS = [text.split()[1] for text in TEXTS]


class Leaky(nn.Module):
    """h ← leak h + tanh(W x) in each layer. It reads no packed sequence and has no as_cell."""

    def __init__(self, input_size, hidden_size, num_layers=1, batch_first=False, leak=0.9):
        super().__init__()
        assert batch_first
        sizes = [input_size] + [hidden_size] * (num_layers - 1)
        self.maps = nn.ModuleList(nn.Linear(size, hidden_size) for size in sizes)
        self.leak = leak

    def forward(self, inputs, state=None):
        last = []
        for level, layer in enumerate(self.maps):
            h, states = 0 if state is None else state[level], []
            for drive in layer(inputs).tanh().unbind(1):
                states.append(h := self.leak * h + drive)
            inputs = torch.stack(states, 1)
            last.append(h)
        return inputs, torch.stack(last)


@pytest.fixture(autouse=True)
def record(monkeypatch):
    monkeypatch.setitem(models.ARCHITECTURES, "leaky", models.Architecture(Leaky, {"leak": 0.5}))


def test_the_bare_layer_takes_the_records_arguments_unless_given_others():
    assert models.build_layer("leaky", 3, 4, batch_first=True).leak == 0.5
    layer = models.build_layer("leaky", 3, 4, depth=2, batch_first=True, leak=0.1)
    assert (layer.leak, len(layer.maps)) == (0.1, 2)


@pytest.mark.parametrize("name", architectures_with("layer"))
def test_every_layer_gives_an_output_at_every_position(name):
    outputs, _ = models.build_layer(name, 3, 4, batch_first=True)(torch.ones(2, 5, 3))
    assert outputs.shape == (2, 5, 8 if "bi" in name else 4)


@pytest.mark.parametrize(
    ("name", "depth", "cause"),
    [("transformer", 1, "must be one of"), ("transport", 2, "one layer")],
)
def test_a_layer_that_does_not_exist_is_refused(name, depth, cause):
    with pytest.raises(models.ModelError, match=cause):
        models.build_layer(name, 3, 4, depth)


def test_the_estimator_learns_with_it_and_padding_changes_nothing():
    classifier = models.TextClassifier("leaky", epochs=4, learning_rate=0.03).fit(TEXTS, LABELS)
    assert classifier.score(TEXTS, LABELS) == 1
    together = classifier.predict_proba(["dull", "a fine v w x"])
    assert together[0] == pytest.approx(classifier.predict_proba(["dull"])[0], abs=1e-6)


def test_its_step_is_the_layers_own():
    layer, words = Leaky(3, 4, 2, batch_first=True), torch.randn(6, 3)
    action = liegroup.as_action(layer, words)
    read = action.read(words, [[0, 1, 2], [3, 4, 5]], torch.zeros(2, 1, 8))
    torch.testing.assert_close(read.view(2, 2, 4), layer(words.view(2, 3, 3))[1].transpose(0, 1))


@pytest.mark.parametrize("name", ["leaky", "leaky-lm"])
def test_the_commands_train_apply_and_probe_it(cli, tmp_path, name):
    data, out = tmp_path / "reviews.csv", tmp_path / "model"
    rows = (f"{text},{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
    data.write_text("text,label\n" + "".join(rows))
    sizes = ("--embedding-size", 4, "--width", 3, "--depth", 2, "--epochs", 1)
    assert cli("train", data, "--model", name, "--out", out, *sizes, "--json").json["model"] == name
    assert any(isinstance(part, Leaky) for part in models.Checkpoint.load(out).model.modules())
    assert len(cli("predict", out, "a fine", "--json").json["predictions"]) == 1
    probed = cli("axioms", out, "--data", data, "--test", "identity", "--problems", 2)
    assert (probed.status, "Leaky" in probed.out) == (0, True), probed.err


def test_the_help_offers_it_without_loading_torch():
    code = """import sys
from rnnscope.models import ARCHITECTURES, Architecture
ARCHITECTURES["leaky"] = Architecture("not_imported:Leaky")
from rnnscope.cli import main
for words in ["--help"], ["train", "--help"]:
    try:
        main(words)
    except SystemExit:
        assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert {"leaky.", "leaky-lm."} <= set(done.stdout.split())
