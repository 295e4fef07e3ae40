"""The adaptive LSTMs against a plain loop, against nn.LSTM, and against numerical gradients."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import (
    pack_padded_sequence,
    pack_sequence,
    pad_sequence,
    unpack_sequence,
)
from torch.testing import assert_close

from rnnscope.models import AdaptiveBiLSTM, AdaptiveLSTM, ModelError, halting_weights, seeded

INPUT, HIDDEN = 3, 4
modes = pytest.mark.parametrize("mode", ["steps", "layers"])
kinds = pytest.mark.parametrize("kind", [AdaptiveLSTM, AdaptiveBiLSTM])


def make(kind=AdaptiveBiLSTM, seed=0, **options):
    """A float64 model whose halting units are sharp enough for depths to vary."""
    with seeded(seed):
        model = kind(INPUT, HIDDEN, dtype=torch.float64, **options)
    for name, weight in model.named_parameters():
        if name.startswith("halting"):
            weight.detach().mul_(40 if "weight" in name else 0)
    return model


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def sentences(lengths, seed=0):
    return [normal(n, INPUT, seed=seed + row).requires_grad_() for row, n in enumerate(lengths)]


def graves(probabilities, epsilon):
    weights = []
    for step, p in enumerate(probabilities, start=1):
        if sum(weights) + p >= 1 - epsilon or step == len(probabilities):
            return [*weights, 1 - sum(weights)]
        weights.append(p)


def plain_direction(model, suffix, words, h, c):
    """One sentence, one token and one step at a time. h and c are lists with an entry a cell."""

    def weight(name):
        return model.get_parameter(name + suffix)

    def cell(layer, x, h, c):
        gates = weight(f"weight_ih_l{layer}") @ x + weight(f"bias_ih_l{layer}")
        i, f, g, o = (
            gates + weight(f"weight_hh_l{layer}") @ h + weight(f"bias_hh_l{layer}")
        ).chunk(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    outputs, depths, costs = [], [], []
    for x in words:
        states = [cell(0, x, h[0], c[0])]
        for level in range(1, model.max_depth):
            steps = model.mode == "steps"
            given = (0, x, *states[-1]) if steps else (level, states[-1][0], h[level], c[level])
            states.append(cell(*given))
        v, b = weight("halting_weight")[0], weight("halting_bias")[0]
        p = [(v @ s + b).sigmoid() for s, _ in states]
        weights = graves(p, model.epsilon)
        mixed = [sum(w * s[k] for w, s in zip(weights, states, strict=False)) for k in (0, 1)]
        h, c = ([mixed[0]], [mixed[1]]) if model.mode == "steps" else zip(*states, strict=True)
        outputs.append(mixed[0])
        depths.append(len(weights))
        costs.append(len(weights) + weights[-1])
    return torch.stack(outputs), torch.stack(list(h)), torch.stack(list(c)), depths, costs


def plain(model, words, h, c):
    ahead = plain_direction(model, "", words, h[0::2], c[0::2])
    behind = plain_direction(model, "_reverse", words.flip(0), h[1::2], c[1::2])
    pair = [ahead[0], behind[0].flip(0)]
    output = torch.cat(pair, -1) if model.join == "concat" else pair[0] * pair[1]
    h, c = (torch.stack([ahead[k], behind[k]], 1).flatten(0, 1) for k in (1, 2))
    return output, h, c, torch.tensor([ahead[3], behind[3][::-1]]).T, sum(ahead[4] + behind[4])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=6), st.sampled_from([0, 0.001, 0.2]))
def test_halting_weights_follow_the_rule(probabilities, epsilon):
    expected = graves(probabilities, epsilon)
    expected += [0] * (len(probabilities) - len(expected))
    found = halting_weights(torch.tensor(probabilities, dtype=torch.float64), epsilon=epsilon)
    assert found.tolist() == pytest.approx(expected, abs=1e-12)


def test_the_worked_example_of_halting():
    weights = halting_weights(torch.tensor([[0.995] * 5, [0.3] * 5]), epsilon=0.01)
    assert (weights > 0).sum(-1).tolist() == [1, 4]
    assert (weights @ torch.arange(1.0, 6.0)).tolist() == pytest.approx([1, 2.2])


@pytest.mark.parametrize("bad", [[0.5, 1.5], [-0.1], [float("nan"), 0.5], [], 0.5])
def test_what_is_no_list_of_probabilities_is_refused(bad):
    with pytest.raises(ModelError, match="probabilities must"):
        halting_weights(torch.tensor(bad))


@modes
@pytest.mark.parametrize(("p", "depth", "cost"), [(0.3, 4, 4.1), (0.995, 1, 2.0)])
def test_the_ponder_cost_is_depth_plus_remainder(mode, p, depth, cost):
    model = make(AdaptiveLSTM, mode=mode, max_depth=5, epsilon=0.01)
    model.halting_weight.detach().zero_()
    model.halting_bias.detach().copy_(torch.tensor(p).logit())
    result = model.ponder(normal(2, INPUT))
    assert result.depth.tolist() == [[depth], [depth]]
    assert result.cost.item() == pytest.approx(cost)


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=3),
    st.sampled_from(["steps", "layers"]),
    st.sampled_from(["concat", "product"]),
    st.integers(2, 4),
    st.integers(0, 99),
)
def test_a_batch_equals_a_plain_loop_over_each_sentence(lengths, mode, join, max_depth, seed):
    model = make(seed=seed, mode=mode, join=join, max_depth=max_depth, epsilon=0.1)
    words = sentences(lengths, seed)
    h, c = (
        normal(2 * model.num_layers, len(words), HIDDEN, seed=k).requires_grad_() for k in (1, 2)
    )
    result = model.ponder(pack_sequence(words, enforce_sorted=False), (h, c))
    outputs, last_h, last_c, depths, costs = zip(
        *(plain(model, row, h[:, k], c[:, k]) for k, row in enumerate(words)), strict=True
    )
    found = [*unpack_sequence(result.output), *result.state, result.cost]
    cost = torch.as_tensor(sum(costs), dtype=torch.float64) / (2 * sum(lengths))
    expected = [*outputs, torch.stack(last_h, 1), torch.stack(last_c, 1), cost]
    assert_close(found, expected, atol=1e-12, rtol=0)
    assert_close(unpack_sequence(result.depth), list(depths))

    def gradients(values):
        loss = sum((value + 1).sin().sum() for value in values)
        return torch.autograd.grad(
            loss, [*words, h, c, *model.parameters()], materialize_grads=True
        )

    assert_close(gradients(found), gradients(expected), atol=1e-10, rtol=0)


@modes
def test_gradients_of_first_and_second_order_match_differences(mode):
    model = make(mode=mode, epsilon=0.1)
    names = [name for name, _ in model.named_parameters()]
    words, lengths = (4 * normal(3, 3, INPUT)).requires_grad_(), [2, 3, 1]
    packed = pack_padded_sequence(words, lengths, enforce_sorted=False)
    assert len(model.ponder(packed).depth.data.unique()) > 1

    def run(words, *weights):
        packed = pack_padded_sequence(words, lengths, enforce_sorted=False)
        weights = dict(zip(names, weights, strict=True))
        output, state = torch.func.functional_call(model, weights, (packed,))
        return output.data, *state

    with seeded(0):
        inputs = (words, *model.parameters())
        assert torch.autograd.gradcheck(run, inputs, fast_mode=True, check_batched_grad=True)
        assert torch.autograd.gradgradcheck(run, inputs, fast_mode=True)


@modes
def test_torch_func_gives_the_same_jacobian(mode):
    model, words = make(mode=mode), normal(2, INPUT)

    def run(words):
        return model(words)[0]

    expected = torch.autograd.functional.jacobian(run, words)
    assert_close(torch.func.jacrev(run)(words), expected)


@modes
@kinds
@pytest.mark.parametrize("form", ["time first", "batch first", "unbatched", "packed", "sorted"])
def test_depth_one_is_an_lstm(kind, mode, form):
    batch_first, both = form == "batch first", kind is AdaptiveBiLSTM
    model = make(kind, mode=mode, max_depth=1, batch_first=batch_first)
    lstm = nn.LSTM(INPUT, HIDDEN, batch_first=batch_first, bidirectional=both).double()
    lstm.load_state_dict(model.state_dict())
    words = {
        "time first": normal(5, 3, INPUT),
        "batch first": normal(3, 5, INPUT),
        "unbatched": normal(5, INPUT),
        "packed": pack_sequence(sentences([2, 5, 3]), enforce_sorted=False),
        "sorted": pack_sequence(sentences([5, 3, 3])),
    }[form]
    shape = (1 + both, HIDDEN) if form == "unbatched" else (1 + both, 3, HIDDEN)
    for hx in (None, (normal(*shape, seed=1), normal(*shape, seed=2))):
        assert_close(model(words, hx), lstm(words, hx), atol=1e-12, rtol=0)


@modes
def test_padding_changes_no_output_gradient_or_cost(mode):
    model, (words,) = make(mode=mode), sentences([2])
    padded = torch.cat([words, torch.full((3, INPUT), torch.nan)])[:, None]
    alone, packed = model.ponder(words), model.ponder(pack_padded_sequence(padded, [2]))
    assert_close((packed.output.data, packed.cost), (alone.output, alone.cost))
    weights = [words, *model.parameters()]
    assert_close(
        torch.autograd.grad(packed.output.data.sum() + packed.cost, weights),
        torch.autograd.grad(alone.output.sum() + alone.cost, weights),
    )


@modes
def test_the_usual_loop_that_initialises_an_lstm_works(mode):
    model = make(mode=mode)
    with seeded(0), torch.no_grad():
        for name, weight in model.named_parameters():
            if "weight" in name:
                nn.init.orthogonal_(weight)
            else:
                weight[len(weight) // 4 : len(weight) // 2] = 1
    assert model.halting_weight.norm().item() == pytest.approx(1)
    assert model(normal(2, INPUT))[0].isfinite().all()


@modes
def test_a_state_carries_a_sentence_on(mode):
    model, words = make(AdaptiveLSTM, mode=mode), normal(6, 2, INPUT)
    first, state = model(words[:2])
    assert_close(torch.cat([first, model(words[2:], state)[0]]), model(words)[0])


@modes
def test_dropout_acts_in_training_only(mode):
    model, words = make(mode=mode, dropout=0.5), normal(4, 2, INPUT)
    expected = make(mode=mode)(words)[0]
    with seeded(0):
        output = model(words)[0]
    output.sum().backward()
    assert not torch.allclose(output, expected)
    assert all(weight.grad.abs().sum() > 0 for weight in model.parameters())
    assert_close(model.eval()(words)[0], expected)


@modes
@pytest.mark.parametrize("precision", ["autocast", torch.bfloat16, torch.float16])
def test_reduced_precision_stays_close(mode, precision):
    with seeded(0):
        model, words = AdaptiveBiLSTM(INPUT, HIDDEN, mode=mode), torch.randn(5, 2, INPUT)
    expected = model(words)[0]
    if precision == "autocast":
        with torch.autocast("cpu", torch.bfloat16):
            result = model.ponder(words.bfloat16())
    else:
        result = model.to(precision).ponder(words.to(precision))
        assert result.output.dtype == result.state[1].dtype == precision
    (result.output.sum() + result.cost).backward()
    assert_close(result.output.float(), expected, atol=0.02, rtol=0)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@modes
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_a_half_precision_model_keeps_its_state_in_float32(mode, half):
    """The cell adds 1/16 at each step to a memory of 256, which either half would round away."""
    model = AdaptiveLSTM(1, 1, mode=mode, max_depth=2, dtype=half)
    for name, weight in model.state_dict().items():
        weight.fill_(20 if name == "halting_bias" else 0)
        if name.startswith("bias_ih"):
            weight.copy_(torch.tensor([20, 20, 1 / 16, 0]))
    first = torch.full((model.num_layers, 1), 256, dtype=half)
    _, (_, memory) = model(torch.zeros(64, 1, dtype=half), (first, first))
    assert (memory == 260).all()


@modes
def test_no_tensor_is_made_off_the_inputs_device(mode):
    model, words = make(mode=mode), pack_sequence(sentences([2, 4, 3]), enforce_sorted=False)
    expected = model(words)
    with torch.device("meta"):
        result = model.ponder(words)
        (result.output.data.sum() + result.cost).backward()
    assert_close((result.output, result.state), expected)


@modes
@pytest.mark.cuda
def test_a_gpu_gives_the_same_outputs_and_gradients(mode):
    words = pack_sequence([row.detach() for row in sentences([2, 4, 3])], enforce_sorted=False)
    results = []
    for device in ("cpu", "cuda"):
        model = make(mode=mode).to(device)
        result = model.ponder(words.to(device))
        grads = torch.autograd.grad(result.output.data.sum() + result.cost, [*model.parameters()])
        results.append([result.output.data, *result.state, *grads])
    assert_close(*results, check_device=False)


@modes
def test_an_empty_batch_gives_empty_results(mode):
    result = make(mode=mode).ponder(normal(3, 0, INPUT))
    (result.output.sum() + result.cost).backward()
    assert result.output.shape == (3, 0, 2 * HIDDEN)
    assert result.cost == 0


@modes
def test_a_nan_stays_in_its_own_sentence(mode):
    model, words = make(mode=mode), pad_sequence(sentences([3, 3])).detach()
    expected = model(words)[0][:, 0]
    words[1, 1] = torch.nan
    output = model(words)[0]
    assert_close(output[:, 0], expected)
    assert output[1, 1].isnan().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AdaptiveLSTM(3, 0), "hidden_size"),
        (lambda: AdaptiveLSTM(3, 4, max_depth=2.0), "max_depth"),
        (lambda: AdaptiveLSTM(3, 4, mode="deep"), "steps, layers"),
        (lambda: AdaptiveLSTM(3, 4, epsilon=1), "epsilon"),
        (lambda: AdaptiveBiLSTM(3, 4, join="sum"), "concat, product"),
        (lambda: make()(normal(2, 5)), r"size 3; got shape \(2, 5\)"),
        (lambda: make()(normal(0, 1, 3)), "one time step"),
        (lambda: make()(normal(2, 3).float()), "got torch.float32"),
        (lambda: make()(normal(2, 1, 3), normal(2, 1, 4)), "one tensor"),
        (lambda: make()(normal(2, 1, 3), 0), "hx must be a pair"),
        (lambda: make()(normal(2, 3), [normal(2, 4).to("meta")] * 2), "hx must be on cpu"),
        (lambda: make()(normal(2, 1, 3), (normal(1, 1, 4),) * 2), r"shape \(2, 1, 4\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ModelError, match=message):
        call()


def test_a_sum_that_just_reaches_the_threshold_halts():
    weights = halting_weights(torch.tensor([0.5, 0.25, 0.125]), epsilon=0.25)
    assert weights.tolist() == [0.5, 0.5, 0.0]


@pytest.mark.parametrize("max_depth", [2, 3, 6])
def test_every_layer_is_trained_from_the_first_update(max_depth):
    model = AdaptiveLSTM(INPUT, 16, max_depth=max_depth, mode="layers")
    result = model.ponder(normal(5, 2, INPUT).float())
    result.output.sum().backward()
    assert (result.depth == max_depth).all()
    assert all(weight.grad.abs().sum() > 0 for weight in model.parameters())
