"""The shared encoder, against torch's own bidirectional LSTM."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

from rnnscope import models
from rnnscope.models.tasks import Encoder

WORDS = ["<unk>", "a", "cat", "sat"]
SPELT = st.sampled_from(["a", "Cat", "sat", "é", "", "antidisestablishmentarianism"])
SENTENCES = st.lists(st.lists(SPELT, min_size=1, max_size=6), min_size=1, max_size=4)


def encoder(**options):
    with models.seeded(0):
        return Encoder(WORDS, "Cast", width=3, embedding_size=4, **options).double().eval()


@settings(max_examples=15)
@given(SENTENCES, st.integers(1, 3))
def test_it_is_torchs_stacked_bilstm(sentences, depth):
    ours = encoder(depth=depth, residual=False)
    theirs = nn.LSTM(4, 3, depth, bidirectional=True).double()
    theirs.load_state_dict(
        {
            name.replace("l0", f"l{number}{suffix}"): weight
            for number, layer in enumerate(ours.layers)
            for suffix, half in (("", layer.ahead), ("_reverse", layer.behind))
            for name, weight in half.state_dict().items()
        }
    )
    ids = [[WORDS.index(w.lower()) if w.lower() in WORDS else 0 for w in s] for s in sentences]
    packed = pack_sequence([ours.embedding(torch.tensor(row)) for row in ids], enforce_sorted=False)
    expected = pad_packed_sequence(theirs(packed)[0], batch_first=True)
    torch.testing.assert_close(ours(sentences), expected)


@pytest.mark.parametrize("kind", ["bilstm", "adaptive-bilstm"])
@settings(max_examples=10)
@given(SENTENCES)
def test_a_sentence_does_not_depend_on_its_batch(kind, sentences):
    ours = encoder(encoder=kind, depth=2, character_size=5)
    for row, words in zip(ours(sentences)[0], sentences, strict=True):
        torch.testing.assert_close(row[: len(words)], ours([words])[0][0])
        assert not row[len(words) :].any()


def test_a_silent_upper_layer_hands_on_the_one_below():
    deep, shallow = encoder(depth=2), encoder()
    for weight in deep.layers[1].parameters():
        weight.detach().zero_()
    torch.testing.assert_close(deep([WORDS]), shallow([WORDS]))


def test_the_adaptive_encoder_has_steps_to_choose_from_by_default():
    assert encoder(encoder="adaptive-bilstm").layers[0].lstm.max_depth == 3


def test_only_spelling_tells_unknown_words_apart():
    for size in (0, 5):
        one, other = encoder(character_size=size)([["tast"], ["Cass"]])[0]
        assert torch.equal(one, other) == (size == 0)


@pytest.mark.parametrize("sentence", ["a cat", []])
def test_a_sentence_is_a_list_of_words(sentence):
    with pytest.raises(models.ModelError, match="list of one word or more"):
        encoder()([sentence])
