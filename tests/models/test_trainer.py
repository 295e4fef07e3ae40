"""The trainer's guarantees, on a small tagger that the package knows nothing about."""

import copy
import dataclasses
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from rnnscope.models import (
    CheckpointError,
    DivergedError,
    ModelError,
    TrainingOptions,
    mean_loss,
    pad,
    seeded,
    train,
)
from rnnscope.models.training import trainer
from rnnscope.models.training.batches import shuffled_batches

OPTIONS = TrainingOptions(epochs=4, batch_size=4, learning_rate=0.1, device="cpu")
SENTENCES = [[(row * 3 + k) % 7 for k in range(1 + row % 4)] for row in range(12)]


class Tagger(nn.Module):
    """Tags each id as odd or even. ``spoil`` changes the loss from training batch ``at`` on."""

    def __init__(self, dropout=0.3, spoil=None, at=0):
        super().__init__()
        with seeded(0):
            self.layers = nn.Sequential(nn.Embedding(7, 4), nn.Dropout(dropout), nn.Linear(4, 2))
        self.spoil, self.at, self.batches, self.dtypes = spoil, at, 0, set()

    def loss(self, examples):
        ids, lengths = pad(examples)
        ids = ids[torch.arange(ids.shape[1]) < lengths[:, None]]
        logits = self.layers(ids)
        loss = functional.cross_entropy(logits, ids % 2)
        self.batches += self.training
        self.dtypes.add(logits.dtype)
        return (self.spoil(loss) if self.spoil and self.batches > self.at else loss), len(ids)


def run(model=None, options=OPTIONS, **arguments):
    model = model or Tagger()
    history = train(model, SENTENCES, options, **{"validation": SENTENCES[:5]} | arguments)
    return history, model.state_dict()


def assert_same(first, second):
    assert first[0] == second[0]
    assert_close(first[1], second[1], atol=0, rtol=0)


def stop_at(stage, batch):
    def progress(*report):
        if report[:2] == (stage, batch):
            raise KeyboardInterrupt

    return progress


def test_it_learns_and_reports_every_batch():
    model, reports = Tagger(dropout=0), []
    history, _ = run(model, progress=lambda *report: reports.append(report))
    assert mean_loss(model, SENTENCES) < mean_loss(Tagger(), SENTENCES) / 3
    assert reports == [(f"epoch {e} of 4", b, 3) for e in (1, 2, 3, 4) for b in (1, 2, 3)]
    assert len(history.epochs) == 4
    assert not model.training


def test_full_batches_follow_adam_with_clipping_and_linear_decay():
    model, expected = Tagger(dropout=0), Tagger(dropout=0)
    run(model, dataclasses.replace(OPTIONS, batch_size=12, clip=0.05), validation=None)
    optimizer = torch.optim.Adam(expected.parameters())
    for rate in (0.1, 0.075, 0.05, 0.025):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        expected.loss(SENTENCES)[0].backward()
        nn.utils.clip_grad_norm_(expected.parameters(), 0.05)
        optimizer.step()
    assert_close(model.state_dict(), expected.state_dict())


def test_the_mean_loss_weighs_tokens_not_batches():
    model = Tagger()
    expected = copy.deepcopy(model).eval().loss(SENTENCES)[0].item()
    assert mean_loss(model, [*SENTENCES, [], []], batch_size=2) == pytest.approx(expected)
    assert model.training


def test_the_seed_alone_fixes_a_run_and_the_callers_is_left_alone():
    with seeded(1):
        before = torch.get_rng_state()
        first = run()
        assert torch.equal(torch.get_rng_state(), before)
    with seeded(2):
        assert_same(run(), first)
    assert run(options=dataclasses.replace(OPTIONS, seed=1))[0] != first[0]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(1, 9))
def test_an_epoch_holds_each_example_once(lengths, size):
    batches = shuffled_batches(lengths, size, np.random.default_rng(0))
    assert sorted(row for batch in batches for row in batch) == list(range(len(lengths)))
    assert len(batches) == math.ceil(len(lengths) / size)


def test_batches_need_little_padding():
    lengths = np.random.default_rng(0).integers(1, 60, size=5000)
    batches = shuffled_batches(lengths, 32, np.random.default_rng(0))
    assert sum(len(batch) * lengths[batch].max() for batch in batches) < 1.05 * lengths.sum()


def test_early_stopping_keeps_the_best_epoch_even_across_a_resume(tmp_path):
    scores, seen = iter([0.1, 0.9, 0.5, 0.4, 1.0]), []

    def score(model, examples):
        seen.append(copy.deepcopy(model.state_dict()))
        return next(scores)

    arguments = {"options": dataclasses.replace(OPTIONS, epochs=9, patience=2), "score": score}
    with pytest.raises(KeyboardInterrupt):
        run(**arguments, folder=tmp_path, progress=stop_at("epoch 4 of 9", 1))
    history, weights = run(**arguments, folder=tmp_path)
    assert (len(history.epochs), history.best_epoch) == (4, 2)
    assert_close(weights, seen[1], atol=0, rtol=0)


@pytest.mark.parametrize(("epoch", "batch"), [(1, 2), (2, 1), (3, 3), (4, 3)])
def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, epoch, batch):
    with pytest.raises(KeyboardInterrupt):
        run(folder=tmp_path, progress=stop_at(f"epoch {epoch} of 4", batch))
    model = Tagger()
    assert_same(run(model, folder=tmp_path), run())
    assert model.batches == 3 * (5 - epoch)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_process_killed_while_it_saves_resumes_to_the_same_result(tmp_path):
    script = (
        "import os, runpy, sys\n"
        "saves = iter([False, False, True])\n"
        "os.fsync = lambda fd: next(saves) and (os.ftruncate(fd, 99), os.kill(os.getpid(), 9))\n"
        "runpy.run_path(sys.argv[1])['run'](folder=sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", script, __file__, tmp_path]).returncode == -9
    model = Tagger()
    assert_same(run(model, folder=tmp_path), run())
    assert model.batches == 6
    assert [path.name for path in tmp_path.iterdir()] == ["resume.safetensors"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"options": dataclasses.replace(OPTIONS, seed=1, epochs=5)}, "different epochs, seed"),
        ({"validation": SENTENCES[1:6]}, "different validation data"),
        ({"settings": {"source": "b"}}, "different source"),
    ],
)
def test_another_run_is_not_resumed(tmp_path, change, message):
    run(folder=tmp_path)
    with pytest.raises(CheckpointError, match=message):
        run(folder=tmp_path, **change)


def test_a_run_from_a_newer_release_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "_VERSION", trainer._VERSION + 1)
        run(folder=tmp_path)
    with pytest.raises(CheckpointError, match=r"newer .* upgrade"):
        run(folder=tmp_path)


def test_a_run_saved_without_a_checksum_still_resumes(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures/resume-1/resume.safetensors", tmp_path)
    model = Tagger()
    assert_close(run(model, folder=tmp_path)[1], run()[1], atol=1e-4, rtol=0)
    assert model.batches == 6


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: content[:-5],
        lambda content: content[:-200] + bytes(100) + content[-100:],
        lambda content: content.replace(b'"kept/', b'"wept/', 1),
    ],
    ids=["cut short", "zeros in the weights", "a letter in the header"],
)
def test_a_damaged_run_is_refused(tmp_path, spoil):
    run(folder=tmp_path)
    path = Path(tmp_path, "resume.safetensors")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(CheckpointError, match=r"resume\.safetensors is truncated or damaged"):
        run(folder=tmp_path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda loss: loss * torch.nan, "the loss is NaN"),
        (lambda loss: loss + torch.inf, "the loss is infinite"),
        (lambda loss: loss + (loss * 0).sqrt(), "the gradient's norm is NaN"),
    ],
)
def test_divergence_stops_the_run_with_the_last_good_weights(spoil, message):
    options = dataclasses.replace(OPTIONS, decay=False)
    model = Tagger(spoil=spoil, at=7)
    with pytest.raises(DivergedError, match=f"epoch 3: {message}.*weights of epoch 2") as caught:
        run(model, options)
    expected = run(options=dataclasses.replace(options, epochs=2))
    assert_same((caught.value.history, model.state_dict()), expected)


def test_mixed_precision_trains_in_bfloat16_and_validates_in_float32():
    plain, mixed = Tagger(), Tagger()
    expected = run(plain)[0].epochs[-1].validation_loss
    found = run(mixed, dataclasses.replace(OPTIONS, mixed_precision=True))[0].epochs[-1]
    assert (plain.dtypes, mixed.dtypes) == ({torch.float32}, {torch.bfloat16, torch.float32})
    assert found.validation_loss == pytest.approx(expected, abs=0.02)


def test_a_cudnn_rnn_trains_in_float16_on_any_gpu(monkeypatch):
    gpu, recurrent = torch.device("cuda"), nn.Sequential(nn.GRU(1, 1, device="meta"))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    assert trainer.half_precision(gpu, recurrent) == torch.float16
    assert trainer.half_precision(gpu, Tagger()) == torch.bfloat16
    assert trainer.half_precision(torch.device("cpu"), recurrent) == torch.bfloat16


def test_scaling_rescues_a_gradient_that_float16_would_lose(monkeypatch):
    monkeypatch.setattr(trainer, "half_precision", lambda device, model: torch.float16)
    model, before = Tagger(spoil=lambda loss: 1e-8 * loss), Tagger().layers[2].weight
    with torch.autocast("cpu", torch.float16):
        loss, _ = model.loss(SENTENCES)
    assert not torch.autograd.grad(loss, model.layers[2].weight)[0].any()
    run(model, dataclasses.replace(OPTIONS, mixed_precision=True, epochs=1))
    assert not torch.equal(model.layers[2].weight, before)


def test_scaling_does_not_hide_a_gradient_that_is_never_finite(monkeypatch):
    monkeypatch.setattr(trainer, "half_precision", lambda device, model: torch.float16)
    options = dataclasses.replace(OPTIONS, mixed_precision=True, batch_size=1)
    with pytest.raises(DivergedError, match="the gradient's norm is"):
        run(Tagger(spoil=lambda loss: (0 * loss).sqrt()), options)


def test_float16_scales_the_loss_and_resumes_with_its_scale(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "half_precision", lambda device, model: torch.float16)
    options = dataclasses.replace(OPTIONS, mixed_precision=True)

    def overflowing():
        return Tagger(spoil=lambda loss: 30 * loss)

    with pytest.raises(KeyboardInterrupt):
        run(overflowing(), options, folder=tmp_path, progress=stop_at("epoch 3 of 4", 2))
    history, weights = run(overflowing(), options, folder=tmp_path)
    assert_same((history, weights), run(overflowing(), options))
    assert history.epochs[-1].validation_loss < history.epochs[0].validation_loss


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TrainingOptions(epochs=0), "epochs"),
        (lambda: TrainingOptions(learning_rate=float("nan")), "learning_rate"),
        (lambda: train(Tagger(), []), "no training examples"),
        (lambda: train(Tagger(), [[]]), "nothing to predict"),
        (lambda: train(nn.Linear(1, 1), SENTENCES), "Linear has none"),
        (lambda: train(Tagger(), SENTENCES, score=max), "needs validation"),
        (lambda: train(Tagger(), SENTENCES, TrainingOptions(device="gpu")), "got 'gpu'"),
        (lambda: train(Tagger(), SENTENCES, TrainingOptions(device="cuda:99")), "no device"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ModelError, match=message):
        call()
