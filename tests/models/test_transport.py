"""TransportRNN against nn.GRU, scipy's exponential and the definition of D."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import expm
from torch import nn
from torch.nn.utils.rnn import pack_sequence, pad_packed_sequence

import liegroup
from rnnscope import models

CONNECTIONS = ["gru", "linear"]
seeds, sizes = st.integers(0, 2**16), st.integers(2, 5)


def built(seed=0, hidden=4, length=7, **options):
    """Return a network in float64, and (length, 2, 3) words."""
    with models.seeded(seed):
        rnn = models.TransportRNN(3, hidden, dtype=torch.float64, **options)
        return rnn, torch.randn(length, 2, 3, dtype=torch.float64)


def oracle(rnn):
    """Return R(word, state) for one word, sharing no code with the network."""
    weights = {k.removesuffix("_l0"): v for k, v in rnn.state_dict().items() if k != "start"}
    if rnn.connection == "gru":
        cell = nn.GRUCell(3, rnn.hidden_size, dtype=torch.float64)
        cell.load_state_dict(weights)
        return cell

    def turn(word, state):
        upper = np.zeros((rnn.hidden_size, rnn.hidden_size))
        upper[np.triu_indices(rnn.hidden_size, 1)] = (weights["weight_ih"] @ word).numpy()
        return torch.tensor(expm(upper.T - upper)) @ state

    return turn


@pytest.mark.parametrize("form", ["time first", "batch first", "unbatched", "packed"])
@pytest.mark.parametrize("with_state", [False, True])
def test_order_one_is_nn_gru_in_values_and_gradients(form, with_state):
    rnn, words = built(batch_first=form == "batch first")
    gru = nn.GRU(3, 4, batch_first=rnn.batch_first, dtype=torch.float64)
    gru.load_state_dict(rnn.state_dict())
    given = {
        "time first": words,
        "batch first": words.transpose(0, 1),
        "unbatched": words[:, 0],
        "packed": pack_sequence([words[:3, 0], words[:, 1], words[:5, 0]], enforce_sorted=False),
    }[form]
    hx = gru(given)[1].detach() if with_state else None
    found = []
    for module in (rnn, gru):
        output, state = module(given, hx)
        output = pad_packed_sequence(output)[0] if form == "packed" else output
        loss = output.sin().sum() + state.cos().sum()
        found.append((output, state, torch.autograd.grad(loss, list(module.parameters()))))
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("connection", CONNECTIONS)
@settings(max_examples=15)
@given(seeds, sizes, st.integers(1, 4))
def test_the_nth_derivative_vanishes_and_no_lower_one_does(connection, seed, hidden, order):
    rnn, words = built(seed, hidden, order=order, connection=connection)
    move, words = oracle(rnn), words[:, 0]
    path = torch.cat([rnn.initial_state[:1], rnn(words)[0]])
    for row in range(order):
        assert path.abs().max() > 1e-4
        torch.testing.assert_close(path[1:], rnn.derivatives(words)[: len(path) - 1, row])
        path = torch.stack([path[t + 1] - move(words[t], path[t]) for t in range(len(path) - 1)])
    assert path.abs().max() < 1e-10


@given(seeds, sizes)
def test_the_linear_form_keeps_the_norm_at_order_one(seed, hidden):
    rnn, words = built(seed, hidden, length=30, connection="linear")
    norms = rnn(5 * words)[0].norm(dim=-1)
    torch.testing.assert_close(norms, rnn.initial_state.norm().expand_as(norms))


def test_words_that_do_nothing_give_newtons_polynomial():
    rnn, words = built(order=3, connection="linear")
    binomials = torch.tensor([[math.comb(t, j) for j in range(3)] for t in range(1, 8)])
    torch.testing.assert_close(rnn(0 * words[:, 0])[0], binomials.double() @ rnn.initial_state)


@pytest.mark.parametrize("connection", CONNECTIONS)
@pytest.mark.parametrize("order", [1, 2, 3, 8])
def test_a_thousand_steps_stay_finite_and_within_the_polynomial_bound(connection, order):
    rnn, words = built(length=1000, order=order, connection=connection)
    rnn, words = rnn.float(), words.float()
    words[:, 1] = 0  # The worst case: a word that forgets nothing, here and under the bias below.
    if connection == "gru":
        rnn.bias_ih_l0.data[4:6] = 30
    output, _ = rnn(words)
    nn.functional.rms_norm(output[-1], (4,)).sum().backward()
    assert all(weight.grad.isfinite().all() for weight in rnn.parameters())
    start = max(1, rnn.initial_state.norm(dim=1).max().item())
    assert output.abs().max() <= 1.001 * start * sum(math.comb(1000, j) for j in range(order))


@pytest.mark.parametrize("connection", CONNECTIONS)
def test_every_way_of_reading_agrees(connection):
    rnn, words = built(order=3, connection=connection)
    output, state = rnn(words)
    assert state.shape == (3, 2, 4)
    torch.testing.assert_close(rnn(words[4:], rnn(words[:4])[1]), (output[4:], state))

    ragged = pack_sequence([words[:4, 0], words[:, 1]], enforce_sorted=False)
    torch.testing.assert_close(rnn(ragged)[1], torch.stack([rnn(words[:4, 0])[1], state[:, 1]], 1))

    table = nn.Embedding.from_pretrained(words[:, 0], freeze=False)
    ids = torch.tensor([[6, 2], [2, 2], [0, 6]])
    both = [rnn.read(table, ids), rnn(table(ids))]
    torch.testing.assert_close(*both)
    torch.testing.assert_close(*(torch.autograd.grad(one.sum(), table.weight) for one, _ in both))
    with pytest.raises(models.ModelError, match="input_size 3; got 5"):
        rnn.read(nn.Embedding(7, 5), ids)

    action, flat = liegroup.as_action(rnn), rnn.initial_state.flatten()
    assert (action.input_size, action.state_size) == (3, 12)
    for word in words[:, 0]:
        flat = action(word, flat)
    torch.testing.assert_close(flat, state[:, 0].flatten())


@pytest.mark.parametrize(("hidden", "closed"), [(3, True), (4, False)])
def test_words_are_closed_only_if_they_span_the_algebra(hidden, closed):
    rnn, words = built(hidden=hidden, connection="linear")
    nn.init.eye_(rnn.weight_ih_l0)
    sentences = np.random.default_rng(0).integers(7, size=(20, 4)).tolist()
    quick = {"problems": 4, "states": 4, "max_steps": 30, "restarts": 1, "controls": []}
    report = liegroup.check_axioms(
        rnn, words[:, 0], sentences, tests=["inverse", "closure"], **quick
    )
    assert (report["inverse"].satisfied, report["closure"].satisfied) == (True, closed)


@pytest.mark.parametrize("connection", CONNECTIONS)
def test_gradients_agree_with_finite_differences_and_reach_every_start(connection):
    rnn, words = built(hidden=3, length=3, order=3, connection=connection)
    assert torch.autograd.gradcheck(rnn, words.requires_grad_(), fast_mode=True)
    rnn(words)[0].sum().backward()
    assert rnn.start.grad.all()


@pytest.mark.parametrize("connection", CONNECTIONS)
def test_it_follows_its_device_keeps_its_precision_and_passes_nan_on(connection, tmp_path):
    rnn, words = built(order=2, connection=connection)
    rnn, words = rnn.float(), words.bfloat16()
    expected = rnn(words.float())
    with torch.device("meta"), torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(rnn(words), expected)
    models.Checkpoint(rnn).save(tmp_path)
    torch.testing.assert_close(models.Checkpoint.load(tmp_path).model(words.float()), expected)
    words[0, 0] = torch.nan
    assert rnn.bfloat16()(words)[0][-1].isnan().all(-1).tolist() == [True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: built(order=0), "order must be at least 1"),
        (lambda: built(order=9), "at most 8"),
        (lambda: built(connection="lstm"), "one of gru, linear"),
        (lambda: built(hidden=1, connection="linear"), "from 2 to 256"),
        (lambda: built(hidden=10**5, connection="linear"), "from 2 to 256"),
        (lambda: built()[0](torch.zeros(5, 2, 3)), "like the weights"),
        (lambda: built()[0](torch.zeros(5, 2, 4)), "last of size 3"),
        (lambda: built(order=2)[0](built()[1], torch.zeros(1, 2, 4)), r"shape \(2, 2, 4\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(models.ModelError, match=message):
        call()


@pytest.mark.parametrize("architecture", ["transport", "linear-transport"])
@pytest.mark.parametrize("word_dropout", [0, 0.05])
def test_the_classifier_learns_word_order(architecture, word_dropout):
    texts, labels = ["dog bites man", "man bites dog"] * 32, ["dull", "news"] * 32
    classifier = models.TextClassifier(
        architecture, order=2, word_dropout=word_dropout, epochs=3, learning_rate=0.02
    ).fit(texts, labels)
    assert classifier.predict(texts[:2]).tolist() == labels[:2]
    ragged = ["man", "", "dog bites man bites dog"]
    alone = np.concatenate([classifier.predict_proba([text]) for text in ragged])
    np.testing.assert_allclose(classifier.predict_proba(ragged), alone, atol=1e-5)


def test_the_classifier_reads_the_direction_of_h_and_not_its_size():
    with models.seeded(0):
        model = models.TransportClassifier(9, 3, embedding_size=3, hidden_size=4, order=3).eval()
    ids = torch.tensor([[2, 5, 8, 3]])
    last = model.rnn(model.embedding(ids))[0][:, -1]
    torch.testing.assert_close(model(ids), model.head(1000 * last))
