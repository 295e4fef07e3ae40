import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnscope import models

SENTENCES = st.lists(st.lists(st.integers(2, 11), max_size=6), min_size=1, max_size=3)


def built(**options):
    with models.seeded(0):
        model = models.BidirectionalLM(
            12, width=4, depth=3, embedding_size=5, boundary=1, **options
        )
    return model.double().eval()


def read(model, stack, words):
    """Each layer's state after the boundary and the words, which are all that the stack gets."""
    below, ends = model.words.embedding(torch.tensor([[1, *words]])), []
    for level, layer in enumerate(stack):
        below = layer(below)[0] + (below if level and model.residual else 0)
        ends.append(below[0, -1])
    return torch.stack(ends)


@settings(max_examples=12)
@given(SENTENCES, st.booleans())
def test_a_words_vector_joins_what_each_stack_has_read_up_to_it(sentences, residual):
    model = built(residual=residual)
    states = model.states(*models.pad(sentences))
    for row, words in enumerate(sentences):
        assert not states[:, row, len(words) :].any()
        for place in range(len(words)):
            before = read(model, model.rightward, words[: place + 1])
            after = read(model, model.leftward, words[place:][::-1])
            torch.testing.assert_close(states[:, row, place], torch.cat([before, after], dim=1))


@settings(max_examples=12)
@given(SENTENCES)
def test_no_position_sees_the_word_that_it_predicts(sentences):
    model, losses = built(), []
    for sentence in sentences:
        for stack, words in ((model.rightward, sentence), (model.leftward, sentence[::-1])):
            for place, word in enumerate([*words, 1]):
                logits = model.words.logits(read(model, stack, words[:place])[-1])
                losses.append(-logits.log_softmax(dim=0)[word].item())
    loss, count = model.loss(sentences)
    assert (loss.item(), 2 * count) == (pytest.approx(np.mean(losses)), len(losses))
    assert model.perplexity(sentences) == pytest.approx(math.exp(np.mean(losses)))


def test_calling_the_model_reads_left_to_right_and_can_be_continued():
    model, ids = built(), torch.tensor([[1, 5, 9, 2]])
    last, _ = model(ids[:, 2:], model(ids[:, :2])[1])
    expected = model.words.logits(read(model, model.rightward, [5, 9, 2])[-1])
    torch.testing.assert_close(last[0, -1], expected)


def test_bad_ids_and_lengths_are_refused():
    with pytest.raises(models.ModelError, match="ids run from 0 to 11"):
        built().states(torch.tensor([[12]]))
    with pytest.raises(models.ModelError, match="length from 0 to 1"):
        built().states(torch.tensor([[3]]), torch.tensor([2]))


def test_the_command_trains_one_that_learns_the_pattern_and_not_the_noise(cli, tmp_path):
    random = np.random.default_rng(0)
    lines = [f"open w{one} and w{other} shut" for one, other in random.integers(20, size=(400, 2))]
    (tmp_path / "text.txt").write_text("\n".join(lines))
    flags = ["--model", "bilstm-lm", "--width", 8, "--depth", 2, "--epochs", 6]
    assert cli("train", tmp_path / "text.txt", *flags, "--out", tmp_path / "lm").status == 0
    checkpoint = models.Checkpoint.load(tmp_path / "lm")
    every = [f"open w{one} and w{other} shut" for one in range(20) for other in range(20)]
    floor = 20 ** (2 / 6)
    assert floor < checkpoint.model.perplexity(list(map(checkpoint.encode, every))) < 1.5 * floor
