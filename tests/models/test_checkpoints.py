"""Checkpoints: what goes in comes out, and damage is named."""

import json
import os

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rnnscope.models import (
    TASKS,
    AdaptiveBiLSTM,
    Checkpoint,
    CheckpointError,
    GRUClassifier,
    Tokenizer,
    Vocabulary,
    storable,
)


@storable
class TiedPair(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.config = {"size": size}
        self.first, self.second = nn.Linear(size, size), nn.Linear(size, size)
        self.second.weight = self.first.weight


@storable
class Stacked(nn.Module):
    def __init__(self, size, depth=2, *, scale: float = 1, **linear):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(size, size, **linear) for _ in range(depth)))


@pytest.fixture
def saved(tmp_path):
    checkpoint = Checkpoint(
        GRUClassifier(np.int64(3), 2, embedding_size=2, hidden_size=2).double(),
        Vocabulary(["a", "line\nbreak", "É"]),
        Tokenizer("whitespace", lowercase=False),
        ["no", "yes"],
        {"accuracy": np.float32(0.5), "loss": np.nan, "curve": np.arange(2)},
    )
    checkpoint.save(tmp_path)
    return checkpoint


def test_everything_comes_back(saved, tmp_path):
    before = torch.get_rng_state()
    loaded = Checkpoint.load(tmp_path)
    assert torch.equal(torch.get_rng_state(), before)
    assert_close(loaded.model.state_dict(), saved.model.state_dict(), atol=0, rtol=0)
    assert (loaded.vocabulary, loaded.labels) == (saved.vocabulary, saved.labels)
    assert loaded.details == {"accuracy": 0.5, "loss": None, "curve": [0, 1]}
    assert loaded.encode("É A a") == [2, 0]
    assert not loaded.model.training


def test_a_bare_module_comes_back(tmp_path):
    model, words = AdaptiveBiLSTM(2, 3, mode="layers", join="product"), torch.ones(4, 2)
    Checkpoint(model).save(tmp_path)
    assert_close(Checkpoint.load(tmp_path / "checkpoint.json").model(words), model(words))


def test_a_users_model_needs_no_config_of_its_own(tmp_path):
    model = Stacked(np.int64(3), bias=False)
    assert json.dumps(model.config) == '{"size": 3, "depth": 2, "scale": 1.0, "bias": false}'
    Checkpoint(model).save(tmp_path)
    assert_close(Checkpoint.load(tmp_path).model.state_dict(), model.state_dict())


def test_a_config_keeps_the_form_by_which_saved_runs_know_it():
    assert json.dumps(GRUClassifier(3, 2, dropout=0).config) == (
        '{"vocabulary_size": 3, "classes": 2, "embedding_size": 64, "embedding_dropout": 0.0, '
        '"word_dropout": 0.0, "dropout": 0.0, "hidden_size": 32, "initial_state": "uniform"}'
    )


def test_saving_clears_only_its_own_abandoned_drafts(saved, tmp_path):
    for name in (".rnnscope-0.part", ".0.part"):
        (tmp_path / name).touch()
    saved.save(tmp_path)
    assert [path.name for path in tmp_path.glob(".*.part")] == [".0.part"]


def test_a_users_model_keeps_its_tied_weights(tmp_path):
    model = TiedPair(2)
    Checkpoint(model).save(tmp_path)
    loaded = Checkpoint.load(tmp_path).model
    assert loaded.first.weight is loaded.second.weight
    assert_close(loaded.state_dict(), model.state_dict())


@pytest.mark.parametrize("writes", [0, 1])
def test_a_failed_save_leaves_the_old_checkpoint_whole(saved, tmp_path, monkeypatch, writes):
    left = iter(range(writes))

    def fsync(file):
        if next(left, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        Checkpoint(TiedPair(2)).save(tmp_path)
    assert_close(Checkpoint.load(tmp_path).model.state_dict(), saved.model.state_dict())
    (tmp_path / "mine.safetensors").touch()
    Checkpoint(TiedPair(3)).save(tmp_path)
    assert len(list(tmp_path.glob("weights-*"))) == 1
    assert (tmp_path / "mine.safetensors").exists()


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
@pytest.mark.parametrize("kept", [0, -9])
def test_a_truncated_file_is_named(saved, tmp_path, pattern, kept):
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(CheckpointError, match=f"{path.name} is truncated or damaged"):
        Checkpoint.load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2, newer .* upgrade"),
        ({"format": "other"}, "not an rnnscope checkpoint"),
        ({"model": "Elsewhere"}, "'Elsewhere', which is none of"),
        ({"config": {"vocabulary_size": 4, "classes": 2}}, "does not describe its weights"),
        ({"weights": {"file": "../other.safetensors"}}, "its weights are"),
        ({"weights": {"file": f"weights-{'0' * 16}.safetensors"}}, "weights are missing"),
        ({"labels": 5}, "labels are not a list"),
        ({"labels": [1, {}]}, "all strings or all numbers"),
        ({"labels": [1, "1"]}, "all strings or all numbers"),
        ({"labels": [["a"], ["b"]]}, "all strings or all numbers"),
        ({"labels": ["a", "a"]}, "damaged: its labels must differ; 'a' is repeated"),
        ({"labels": [1, 1.0]}, "1 is repeated"),
        ({"weights": {}}, "lacks 'file'"),
    ],
)
def test_a_wrong_description_is_refused(saved, tmp_path, change, message):
    path = tmp_path / "checkpoint.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(CheckpointError, match=message):
        Checkpoint.load(tmp_path)


def test_zeros_in_the_weights_are_noticed(saved, tmp_path):
    (path,) = tmp_path.glob("*.safetensors")
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    with pytest.raises(CheckpointError, match=f"{path.name} .* checksum does not match"):
        Checkpoint.load(tmp_path)


@pytest.mark.parametrize("labels", [[1, {}], ["a", "a"]])
def test_a_task_models_labels_are_checked_but_a_users_own_are_free(tmp_path, labels):
    TASKS["sentiment"].build([(["x"], "a"), (["y"], "b")]).save(tmp_path)
    document = json.loads((path := tmp_path / "checkpoint.json").read_text())
    document["config"]["labels"] = labels
    path.write_text(json.dumps(document))
    with pytest.raises(CheckpointError, match="damaged: its labels must"):
        Checkpoint.load(tmp_path)
    with pytest.raises(CheckpointError, match="cannot be saved: its labels must"):
        Checkpoint(GRUClassifier(3, 2), labels=labels).save(tmp_path)
    Checkpoint(TiedPair(1), labels=labels).save(tmp_path)
    assert Checkpoint.load(tmp_path).labels == labels


def test_what_cannot_be_stored_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(CheckpointError, match="@storable"):
        Checkpoint(nn.Linear(1, 1)).save(tmp_path)
    misdescribed = TiedPair(1)
    misdescribed.config = {"width": 1}
    with pytest.raises(CheckpointError, match="cannot be built again from its config"):
        Checkpoint(misdescribed).save(tmp_path)
    with pytest.raises(CheckpointError, match="only what JSON can"):
        Checkpoint(TiedPair(1), details={"callback": len}).save(tmp_path)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(CheckpointError, match="a checkpoint is a folder with"):
        Checkpoint.load(tmp_path)
