"""Stacks of adaptive layers, the masked path that a GPU takes, and the CPU's fused one."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close

from rnnscope.models import AdaptiveBiLSTM, AdaptiveLSTM, Checkpoint, ModelError, seeded

modes = pytest.mark.parametrize("mode", ["steps", "layers"])
forms = pytest.mark.parametrize("packed", [False, True], ids=["padded", "packed"])


@pytest.fixture(autouse=True)
def same_numbers():
    with seeded(0):
        yield


def varied(*arguments, **options):
    """A model whose tokens halt at different depths."""
    model = AdaptiveBiLSTM(3, 4, *arguments, epsilon=0.1, **options)
    for name, weight in model.named_parameters():
        if name.startswith("halting"):
            weight.detach().mul_(30 if "weight" in name else 0)
    return model


def given(words, packed):
    return pack_padded_sequence(words, [2, 4, 3], enforce_sorted=False) if packed else words


def results(model, words, packed=False, state=(), call=None):
    """Return the output, the last state, and the gradients of everything that went in."""
    output, last = (model if call is None else call)(given(words, packed), state or None)
    values = [output.data if packed else output, *last]
    weights = [weight for _, weight in sorted(model.named_parameters())]
    loss = sum((value + 1).sin().sum() for value in values)
    return [*values, *torch.autograd.grad(loss, [words, *state, *weights], materialize_grads=True)]


def drawn(*shape, **options):
    return torch.randn(*shape, **options).requires_grad_()


@modes
@forms
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", ["one way", "bidirectional", "AdaptiveBiLSTM"])
def test_a_stack_of_depth_one_is_a_stacked_lstm(mode, packed, bias, kind):
    both = kind != "one way"
    lstm = nn.LSTM(3, 4, 3, bias, False, 0.0, both)
    if kind == "AdaptiveBiLSTM":
        model = AdaptiveBiLSTM(3, 4, 3, bias, max_depth=1, mode=mode)
    else:
        model = AdaptiveLSTM(3, 4, 3, bias, False, 0.0, both, max_depth=1, mode=mode)
        assert list(model.state_dict()) == list(lstm.state_dict())
    model.load_state_dict(lstm.state_dict())
    words, state = drawn(4, 3, 3), (drawn(3 + 3 * both, 3, 4), drawn(3 + 3 * both, 3, 4))
    assert_close(results(model, words, packed, state), results(lstm, words, packed, state))


@modes
def test_a_stack_is_one_adaptive_layer_after_another(mode):
    stack, words = varied(2, mode=mode, join="product"), torch.randn(4, 3, 3)
    cells = stack.num_layers // 2
    layers = [
        AdaptiveBiLSTM(size, 4, mode=mode, epsilon=0.1, join=join)
        for size, join in ((3, "concat"), (8, "product"))
    ]
    for level, layer in enumerate(layers):
        for name, weight in layer.state_dict().items():
            kind, _, rest = name.partition("_l")
            if rest:
                weight.copy_(
                    stack.get_parameter(f"{kind}_l{level * cells + int(rest[0])}{rest[1:]}")
                )
            else:
                weight.copy_(stack.get_parameter(name)[level].detach())
    whole, low = stack.ponder(words), layers[0].ponder(words)
    high = layers[1].ponder(low.output)
    assert_close((whole.output, whole.cost), (high.output, (low.cost + high.cost) / 2))
    assert_close(whole.state[1], torch.cat([low.state[1], high.state[1]]))
    assert_close(whole.depth, torch.cat([low.depth, high.depth], dim=-1))


def test_dropout_acts_between_the_layers_of_a_stack():
    words = torch.randn(4, 3, 3)
    for layers in (1, 2):
        model = AdaptiveLSTM(3, 4, layers, dropout=0.5, max_depth=1)
        assert torch.equal(model(words)[0], model.eval()(words)[0]) == (layers == 1)


def test_the_seeded_weights_of_a_bilstm_are_drawn_in_the_released_order():
    with seeded(1):
        model = AdaptiveBiLSTM(3, 4)
    names = ["weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0", "halting_weight"]
    with seeded(1):
        for name in (name + end for name in names for end in ("", "_reverse")):
            weight = model.get_parameter(name)
            assert torch.equal(weight, torch.empty_like(weight).uniform_(-0.5, 0.5))


def test_a_checkpoint_keeps_the_stack(tmp_path):
    model, words = AdaptiveLSTM(3, 4, 2, False, bidirectional=True, mode="layers"), drawn(2, 3)
    Checkpoint(model).save(tmp_path)
    assert_close(Checkpoint.load(tmp_path).model(words), model(words))
    with pytest.raises(ModelError, match="num_layers must be at least 1"):
        AdaptiveLSTM(3, 4, 0)


@pytest.mark.parametrize("bias", [True, False])
def test_the_fused_kernel_agrees_with_the_loop(bias):
    model, words = varied(2, bias, mode="layers").eval(), drawn(4, 3, 3)
    state = drawn(12, 3, 4), drawn(12, 3, 4)

    def second_order(words):
        (slope,) = torch.autograd.grad(model(words)[0].square().sum(), words, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), words)

    def first(words):
        return model(words)[0][-1, 0]

    found = results(model, words, state=state), second_order(words)
    jacobian = torch.autograd.functional.jacobian(first, words)
    assert_close(torch.func.jacrev(first)(words), jacobian)
    assert_close(torch.autograd.functional.jacobian(first, words, vectorize=True), jacobian)
    model, words, state = model.double(), words.double(), tuple(one.double() for one in state)
    expected = results(model, words, state=state), second_order(words)
    assert_close(found, expected, check_dtype=False, atol=1e-4, rtol=1e-3)


@forms
def test_the_masked_path_gives_the_same_outputs_and_gradients(packed, monkeypatch):
    model, words = varied(2, max_depth=4).double(), drawn(4, 3, 3, dtype=torch.float64)
    expected, depth = results(model, words, packed), model.ponder(given(words, packed)).depth
    assert len(depth.data.unique()) > 2
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    monkeypatch.setattr(torch.Tensor, "nonzero", pytest.fail)
    assert_close(results(model, words, packed), expected, atol=1e-12, rtol=0)
    assert_close(model.ponder(given(words, packed)).depth, depth)


@modes
def test_off_the_cpu_no_value_is_read(mode):
    """A meta tensor has no values, so whatever would wait for a GPU raises here."""
    model = AdaptiveBiLSTM(3, 4, mode=mode, device="meta")
    for packed in (False, True):
        result = model.ponder(given(torch.zeros(4, 3, 3), packed).to("meta"))
        result.cost.backward()
        assert result.state[0].is_meta


@modes
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_torch_compile_takes_it_whole(mode, device):
    model, words = varied(mode=mode).to(device), torch.randn(2, 3, 3).to(device).requires_grad_()
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert_close(results(model, words, call=compiled), results(model, words), atol=1e-4, rtol=1e-4)


@modes
@forms
@pytest.mark.cuda
def test_a_gpu_never_makes_the_host_wait(mode, packed):
    model, words = varied(2, mode=mode).cuda(), given(torch.randn(4, 3, 3), packed).to("cuda")
    expected = model.ponder(words).cost
    torch.cuda.set_sync_debug_mode("error")
    try:
        cost = model.ponder(words).cost
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_close(cost, expected)
