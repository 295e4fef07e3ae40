"""Weights as training scripts and safetensors save them."""

import argparse
import random

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.loading import Hints, load_model

IDS = torch.tensor([[0, 4, 2, 1], [3, 3, 0, 2]])


class Net(nn.Module):
    def __init__(self, head="head", tied=False, bias=True, seed=0):
        super().__init__()
        with models.seeded(seed):
            self.embedding, self.rnn = nn.Embedding(5, 4), nn.GRU(4, 4, batch_first=True)
            self.add_module(head, nn.Linear(4, 5, bias=bias))
        self.name = head
        if tied:
            getattr(self, head).weight = self.embedding.weight

    def forward(self, ids):
        return getattr(self, self.name)(self.rnn(self.embedding(ids))[0])


@pytest.fixture
def outputs(tmp_path):
    def of(stored, name="model.pt", **hints):
        torch.save(stored, tmp_path / name)
        return load_model(tmp_path / name, Hints(**hints)).open()(IDS)

    return of


def records(net):
    optimiser = torch.optim.Adam(net.parameters())
    net(IDS).sum().backward()
    optimiser.step()
    return {
        "loss": torch.tensor(1.5),
        "bleu": torch.tensor([0.3]),
        "val_losses": torch.rand(5),
        "best": np.float64(2.0),
        "args": argparse.Namespace(lr=0.1),
        "opt": optimiser.state_dict(),
        "optimizer_states": [optimiser.state_dict()],
        "scaler": {"scale": torch.tensor(65536.0)},
        "rng": [torch.get_rng_state(), random.getstate(), np.random.RandomState(0).get_state()],
        "callbacks": {"Checkpoint{'monitor': 'f1'}": {"best_model_score": torch.tensor(0.5)}},
    }


@pytest.mark.parametrize(
    ("name", "key", "prefix"),
    [
        ("best.pth.tar", "state_dict", "module."),
        ("model.pt.3", "model_state_dict", "_orig_mod."),
        ("checkpoint", "model", ""),
        ("LAST.CKPT", "best_score_model", "model."),
    ],
)
def test_a_training_checkpoint_gives_its_models_outputs(outputs, name, key, prefix):
    net = Net()
    stored = records(net) | {key: net.state_dict(prefix=prefix)}
    torch.testing.assert_close(outputs(stored, name), net(IDS))


def test_a_model_may_be_saved_in_parts(outputs):
    net = Net()
    stored = records(net) | {name: part.state_dict() for name, part in net.named_children()}
    torch.testing.assert_close(outputs(stored), net(IDS))
    with pytest.raises(UserError, match="holds temperature"):
        outputs(stored | {"temperature": torch.tensor(2.0)})


@pytest.mark.parametrize("name", ["alpha", "loss_norm", "rnn.gain"])
@pytest.mark.parametrize("rnn", [None, "model.rnn"])
def test_an_unknown_tensor_of_the_model_is_not_dropped(outputs, name, rnn):
    with pytest.raises(UserError, match=f"holds model.{name}"):
        outputs({"model": Net().state_dict() | {name: torch.tensor(2.0)}}, rnn=rnn)


def test_one_flag_chooses_between_a_model_and_its_average(outputs):
    net, average = Net(), Net(seed=1)
    stored = {"model": net.state_dict(), "ema": average.state_dict(prefix="module.")}
    with pytest.raises(UserError, match=r"model\.rnn.*ema\.module\.rnn.*--rnn"):
        outputs(stored)
    torch.testing.assert_close(outputs(stored, rnn="model.rnn"), net(IDS))
    torch.testing.assert_close(outputs(stored, rnn="ema.module.rnn"), average(IDS))


def test_a_second_layer_is_not_taken_for_a_version_of_the_first(outputs):
    net = Net()
    with pytest.raises(UserError, match=r"holds top\.weight_ih"):
        outputs(net.state_dict() | net.rnn.state_dict(prefix="top."), rnn="rnn")


@pytest.mark.parametrize("head", ["decoder", "head"])
@pytest.mark.parametrize("bias", [True, False])
def test_tied_weights_from_save_model_give_the_true_outputs(tmp_path, head, bias):
    net, path = Net(head, tied=True, bias=bias), tmp_path / "weights"
    safetensors.torch.save_model(net, str(path), metadata={"format": "pt"})
    for hints in (Hints(), Hints(readout="embedding")):
        torch.testing.assert_close(load_model(path, hints).open()(IDS), net(IDS))


@pytest.mark.parametrize("bias", ["head.bias", "output_bias", "b"])
def test_the_advised_flag_keeps_a_tied_read_outs_bias(outputs, bias):
    net = Net(tied=True)
    stored = {key: one for key, one in net.state_dict().items() if "head" not in key}
    stored[bias] = net.head.bias
    with pytest.raises(UserError, match=r"--readout embedding\.weight"):
        outputs(stored)
    torch.testing.assert_close(outputs(stored, readout="embedding.weight"), net(IDS))
    with pytest.raises(UserError, match="may be the bias"):
        outputs(stored | {"other_bias": torch.ones(5)}, readout="embedding.weight")
