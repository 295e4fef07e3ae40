"""§5.1's two language models."""

import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from rnnscope.models import AdaptiveLM, TrainingOptions, mean_loss, pad, seeded

PAIRS = [[0, 2], [1, 3]]


def make(**options):
    with seeded(0):
        return AdaptiveLM(6, embedding_size=8, hidden_size=8, dropout=0, **options)


@given(st.lists(st.integers(0, 5), min_size=2, max_size=5), st.sampled_from(["steps", "layers"]))
def test_a_position_sees_every_word_but_its_own(words, mode):
    variants = [[*words[:t], (word + 1) % 6, *words[t + 1 :]] for t, word in enumerate(words)]
    with torch.no_grad():
        logits = make(mode=mode).double()(*pad([words, *variants, [0] * 7]))[:, : len(words)]
    moved = (logits[1:-1] - logits[0]).abs().amax(-1) > 1e-12
    assert torch.equal(moved, ~torch.eye(len(words), dtype=torch.bool))


def test_padding_changes_no_loss():
    model, sentences = make(), [[1, 2, 3, 4], [5], [], [2, 2]]
    assert mean_loss(model, sentences) == pytest.approx(mean_loss(model, sentences, batch_size=1))


def test_the_backward_model_is_trained_first_and_then_held_fixed():
    model, snapshots = make(), {}
    first = copy.deepcopy(model.state_dict())

    def progress(stage, done, total):
        snapshots[stage.partition(",")[0]] = copy.deepcopy(model.state_dict())

    options = TrainingOptions(epochs=20, learning_rate=0.05, patience=None, device="cpu")
    backward, forward = model.train_in_stages(PAIRS, options, validation=PAIRS, progress=progress)
    assert list(snapshots) == ["backward", "forward"]
    for name in ("encoder.weight_hh_l0", "encoder.halting_weight"):
        assert_close(snapshots["backward"][name], first[name], atol=0, rtol=0)
        assert not torch.equal(snapshots["forward"][name], first[name])
    for name in ("encoder.weight_hh_l0_reverse", "embedding.weight"):
        assert not torch.equal(snapshots["backward"][name], first[name])
        assert_close(snapshots["forward"][name], snapshots["backward"][name], atol=0, rtol=0)
    # Read backwards, the second word is a coin toss; the forward states settle it.
    assert backward.epochs[-1].validation_loss == pytest.approx(math.log(2) / 2, abs=0.05)
    assert forward.epochs[-1].validation_loss < math.log(2) / 4
    assert all(weight.requires_grad for weight in model.parameters())
