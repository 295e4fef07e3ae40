"""Phrases, prompts and chosen answers reach the model as the ids that they stand for."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from liegroup import LiegroupError
from liegroup.discovery.queries import Queries
from rnnscope import open_model

IDS = st.lists(st.integers(0, 6), max_size=3)


class Wide(nn.Module):
    """Large enough that sharing its steps pays. ``late`` makes its state fail on long input."""

    read = 0

    def __init__(self, late=False):
        super().__init__()
        self.words, self.rnn = nn.Embedding(7, 4), nn.GRU(4, 5, batch_first=True)
        self.unused, self.late = nn.Parameter(torch.zeros(10**6)), late
        self.double()

    def forward(self, ids, state=None):
        Wide.read += ids.numel()
        outputs, state = self.rnn(self.words(ids), state)
        return outputs + self.late * (torch.arange(ids.shape[1]) > 7)[:, None], state


@settings(max_examples=15)
@given(st.lists(IDS.filter(bool).map(tuple), min_size=1, max_size=4, unique=True), IDS, IDS)
def test_each_output_is_the_models_own_on_the_joined_ids(phrases, prefix, suffix):
    model = Wide()
    queries = Queries(model, phrases, prefix=prefix, suffix=suffix, classes=[3, 0])
    sequences = np.random.default_rng(0).integers(len(phrases), size=(60, 4))
    found = queries.every(sequences)
    np.testing.assert_allclose(queries.last(sequences), found[:, -1])
    for row, stop in np.ndindex(6, 4):
        ids = [*prefix, *sum((phrases[word] for word in sequences[row, : stop + 1]), ()), *suffix]
        wanted = model(torch.tensor([ids]))[0][0, -1, [3, 0]].detach()
        np.testing.assert_allclose(found[row, stop], wanted)


@pytest.mark.parametrize("late", [False, True])
def test_common_openings_are_read_once_if_the_state_serves(late):
    model, sequences = Wide(late), np.random.default_rng(0).integers(2, size=(64, 3))
    queries = Queries(model, 2, prefix=[5] * 6, suffix=[6, 6])
    assert queries.model.resumes
    Wide.read, ids = 0, torch.tensor([[5] * 6 + [*row, 6, 6] for row in sequences.tolist()])
    found = queries.last(sequences)
    assert (Wide.read < 60) == (not late)
    np.testing.assert_allclose(found, model(ids)[0][:, -1].detach())


def test_strings_become_the_tokenizers_ids(tmp_path, save_tiny_gpt):
    save_tiny_gpt(tmp_path, "a coin flip stay heads tails is")
    model = open_model(tmp_path)
    number = model.tokenizer.convert_tokens_to_ids
    queries = Queries(model, ["flip", "a stay"], prefix="a coin", suffix="is", classes=["tails"])
    ids = number(["a", "coin", "a", "stay", "flip", "is"])
    wanted = model.module(torch.tensor([ids])).logits[0, -1, number("tails")].item()
    assert queries.last(np.array([[1, 0]])).item() == pytest.approx(wanted, abs=1e-5)
    assert not {*Queries(model, 3).words} & {*model.tokenizer.all_special_ids}
    with pytest.raises(LiegroupError, match="or one token; 'a coin' is"):
        Queries(model, 2, classes=["a coin"])
    model.tokenizer.unk_token = model.tokenizer.convert_ids_to_tokens(
        model.tokenizer("toss").input_ids[0]
    )
    with pytest.raises(LiegroupError, match="does not know all of 'toss'"):
        Queries(model, ["toss", "flip"])
    with pytest.raises(LiegroupError, match="has no tokenizer"):
        Queries(Wide(), ["flip"])
