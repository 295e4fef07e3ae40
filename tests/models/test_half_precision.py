"""Our recurrences in half precision, against the same weights and inputs in float64."""

import copy

import pytest
import torch

from rnnscope import models

SIGNED = {"eigenvalues": (-1, 1)}
LAYERS = {
    "mingru": lambda: models.MinGRU(8, 8, **SIGNED),
    "ssm": lambda: models.SelectiveSSM(8, 8),
    "deltanet": lambda: models.DeltaNet(8, 8, reflections=2, **SIGNED),
    "transport": lambda: models.TransportRNN(8, 8, order=2),
    "linear-transport": lambda: models.TransportRNN(8, 8, connection="linear"),
}
each_precision = pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
each_way = pytest.mark.parametrize("autocast", [False, True])


def error(found, expected):
    return float((found.double() - expected).norm() / expected.norm())


@each_precision
@each_way
@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_a_layer_keeps_its_state_in_float32(name, autocast, half):
    layer, words = LAYERS[name]().to(half), (0.1 * torch.randn(200, 2, 8)).to(half)
    if name == "mingru":  # A gate so nearly shut that half precision rounds 1 − 2z to 1.
        layer.layers[0].gate.bias.fill_(-9)
    expected = copy.deepcopy(layer).double()(words.double())
    layer = layer.float() if autocast else layer
    with torch.autocast("cpu", half, enabled=autocast):
        outputs, state = layer(words)
        stepped = None
        for word in words.split(1):
            stepped = layer(word, stepped)[1]
        from_half = layer(words[:1], state.to(half))[1]
    assert state.dtype == stepped.dtype == from_half.dtype == torch.float32
    assert autocast or outputs.dtype == half
    assert max(map(error, (outputs, state, stepped), (*expected, expected[1]))) < 0.02


@each_precision
@each_way
@pytest.mark.parametrize("kind", [models.TSLM, models.StochasticTSLM])
def test_a_circuit_keeps_its_state_in_float32(kind, autocast, half):
    model = kind(50, width=8, **{"depth": 2} if kind is models.TSLM else {}).to(half).eval()
    if kind is models.StochasticTSLM:  # A word too rare for float16.
        model.emission.data[:, 0] = -20
    ids = torch.randint(50, (2, 40))
    expected = copy.deepcopy(model).double()(ids)
    model = model.float() if autocast else model
    with torch.autocast("cpu", half, enabled=autocast):
        logits, state = model(ids)
        loss, _ = model.loss(ids.tolist())
    assert state.dtype == torch.float32
    assert error(logits.detach(), expected[0].detach()) < 0.02
    assert error(state.detach(), expected[1].detach()) < 0.005
    assert all(one.isfinite().all() for one in torch.autograd.grad(loss, [*model.parameters()]))


@each_precision
def test_the_models_round_a_transport_layer_run_in_half_precision(half):
    ids = torch.randint(20, (2, 6))
    for model in models.TransportClassifier(20, 3), models.GeoNN(20, width=8):
        found = model.to(half).eval()(ids)[0].detach()
        assert found.dtype == half
        assert error(found, model.double()(ids)[0].detach()) < 0.02
    rnn = models.TransportRNN(3, 4, order=2, dtype=half)
    word, state = torch.randn(1, 3, dtype=half), torch.randn(2, 4, dtype=half)
    with torch.autocast("cpu", half):
        moved = rnn.as_cell()(word, state.view(1, 8))
    torch.testing.assert_close(moved.view(2, 4), rnn(word, state)[1])


@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_weights_of_one_half_type_run_under_autocast_to_the_other(name):
    layer, words = LAYERS[name]().half(), (0.1 * torch.randn(5, 2, 8)).half()
    with torch.autocast("cpu", torch.bfloat16):
        found = layer(words)[0]
    assert error(found, layer.double()(words.double())[0]) < 0.02


def test_an_adaptive_lstm_names_the_autocast_that_its_half_weights_need():
    layer, words = models.AdaptiveLSTM(4, 8).half(), torch.randn(5, 2, 4).half()
    cause = "float16 cannot run under the CPU's autocast to torch.bfloat16"
    with torch.autocast("cpu", torch.bfloat16), pytest.raises(models.ModelError, match=cause):
        layer(words)
