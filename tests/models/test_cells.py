"""The linear cells against their papers' formulas, worked one sentence and one word at a time."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize, softplus
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from rnnscope import models

NAMES = [
    name + suffix
    for name in ("mingru", "ssm", "deltanet", "deltanet-2")
    for suffix in ("", "-negative")
]
SIGNED = NAMES[1::2]


def build(name, depth=2, seed=0, **more):
    small = {"head_size": 3} if "delta" in name else {"modes": 2} if "ssm" in name else {}
    with models.seeded(seed):
        return models.build_layer(name, 3, 5, depth, dtype=torch.float64, **small, **more)


def draw(*shape, seed=1):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def mingru_step(layer, x, h, negative):
    z = layer.gate(x).sigmoid()
    h = (2 * (1 - z) - 1 if negative else 1 - z) * h + z * layer.candidate(x)
    return h, h


def ssm_step(layer, x, h, negative):
    u, delta, b, c = layer.signal(x), softplus(layer.step(x)), layer.write(x), layer.read(x)
    columns = []
    for channel, column in enumerate(h.view(len(b), -1).T):
        a = torch.matrix_exp(delta[channel] * torch.diag(-layer.log_rate[:, channel].exp()))
        a = 2 * a - torch.eye(len(a)) if negative else a
        columns.append(a @ column + delta[channel] * b * u[channel])
    h = torch.stack(columns, 1)
    return c @ h + layer.skip * u, h.flatten()


def deltanet_step(layer, x, h, negative):
    side, heads = layer.side, layer.heads
    keys, values = (one(x).view(-1, side, heads) for one in (layer.key, layer.value))
    betas = layer.strength(x).sigmoid().view(-1, heads) * (2 if negative else 1)
    matrices, answers = [], []
    for head in range(heads):
        s = h.view(side, side, heads)[..., head]
        for k, v, beta in zip(keys[..., head], values[..., head], betas[:, head], strict=True):
            k = normalize(k, dim=0)
            s = (torch.eye(side) - beta * k.outer(k)) @ s + beta * k.outer(v)
        matrices.append(s)
        answers.append(s.T @ normalize(layer.query(x).view(side, heads)[:, head], dim=0))
    return layer.output(torch.stack(answers, 1).flatten()), torch.stack(matrices, 2).flatten()


def oracle(name, stack, sentence, states):
    step = {"mingru": mingru_step, "ssm": ssm_step, "deltanet": deltanet_step}[name.split("-")[0]]
    states, outputs = list(states), []
    for x in sentence:
        for level, layer in enumerate(stack.layers):
            x, states[level] = step(layer, x, states[level], "negative" in name)
        outputs.append(x)
    return torch.stack(outputs), torch.stack(states)


@given(
    name=st.sampled_from(NAMES),
    depth=st.integers(1, 2),
    lengths=st.lists(st.integers(1, 4), min_size=1, max_size=3),
    seed=st.integers(0, 99),
)
def test_a_packed_batch_follows_the_formula(name, depth, lengths, seed):
    stack = build(name, depth, seed)
    sentences = [draw(length, 3, seed=place) for place, length in enumerate(lengths)]
    start = draw(depth, len(lengths), stack.state_size)
    outputs, last = stack(pack_sequence(sentences, enforce_sorted=False), start)
    for place, found in enumerate(unpack_sequence(outputs)):
        expected = oracle(name, stack, sentences[place], start[:, place])
        torch.testing.assert_close((found, last[:, place]), expected)


@pytest.mark.parametrize("name", NAMES)
def test_every_layout_starts_from_zero_and_carries_its_state(name):
    stack, words = build(name), draw(6, 2, 3)
    outputs, last = stack(words)
    alone = oracle(name, stack, words[:, 1], torch.zeros_like(last[:, 1]))
    torch.testing.assert_close((outputs[:, 1], last[:, 1]), alone)
    torch.testing.assert_close(stack(words[:, 1]), alone)
    torch.testing.assert_close(stack(words[4:], stack(words[:4])[1]), (outputs[4:], last))
    torch.testing.assert_close(stack(words[4:, 1], stack(words[:4, 1])[1])[1], last[:, 1])
    flipped = build(name, batch_first=True)(words.transpose(0, 1))
    torch.testing.assert_close(flipped, (outputs.transpose(0, 1), last))


def transitions(stack):
    """The matrix A(x) of 60 large inputs, read from how each moves the unit states."""
    size = stack.state_size
    starts = torch.eye(size + 1, size, dtype=torch.float64)[None]
    moved = [stack(x.expand(1, size + 1, 3), starts)[1][0] for x in 10 * draw(60, 3)]
    return torch.stack([one[:-1] - one[-1] for one in moved])


@pytest.mark.parametrize("name", NAMES[:6])
def test_the_eigenvalues_fill_the_stated_range(name):
    stack = build(name, 1)
    found = torch.linalg.eigvals(transitions(stack))
    least = -1 if "negative" in name else 0
    assert stack.eigenvalues == (least, 1)
    assert found.imag.abs().max() < 1e-9
    assert least - 1e-9 <= found.real.min() < least + 0.05
    assert 0.95 < found.real.max() <= 1 + 1e-9


def test_two_reflections_can_rotate_and_never_stretch():
    matrices = transitions(build("deltanet-2-negative", 1))
    assert torch.linalg.eigvals(matrices).imag.max() > 0.5
    assert torch.linalg.matrix_norm(matrices, 2).max() <= 1 + 1e-9


@pytest.mark.parametrize("name", SIGNED)
def test_the_gradients_match_finite_differences(name):
    stack = build(name)
    weights = dict(stack.named_parameters())

    def run(words, start, *values):
        chosen = dict(zip(weights, values, strict=True))
        return torch.func.functional_call(stack, chosen, (words, start))

    given = draw(3, 2, 3).requires_grad_(), draw(2, 2, stack.state_size).requires_grad_()
    assert torch.autograd.gradcheck(run, (*given, *weights.values()), fast_mode=True)


@pytest.mark.parametrize("name", ["mingru-negative", "ssm-negative", "deltanet-2-negative"])
def test_it_is_exported_and_stored(name, tmp_path):
    stack, words = build(name, 1), draw(2, 2, 3)
    stack.parallel = True  # The graph must hold the loop all the same.
    exported = torch.export.export(stack, (draw(2, 2, 3, seed=5),))
    torch.testing.assert_close(exported.module()(words), stack(words))
    models.Checkpoint(stack.float()).save(tmp_path)
    stored = models.Checkpoint.load(tmp_path).model
    torch.testing.assert_close(stored(words.float()), stack(words.float()))


@pytest.mark.parametrize("name", SIGNED)
def test_it_follows_its_device_and_keeps_its_state_precise_under_autocast(name):
    outputs, last = build(name, device="meta")(draw(4, 2, 3).to("meta"))
    assert outputs.is_meta and last.is_meta
    with torch.autocast("cpu", torch.bfloat16):
        assert build(name).float()(draw(4, 2, 3).float())[1].dtype == torch.float32


def test_a_zero_key_changes_nothing():
    stack = build("deltanet-negative", 1)
    torch.nn.init.zeros_(stack.layers[0].key.bias)
    start, words = draw(1, stack.state_size), (0 * draw(2, 3)).requires_grad_()
    outputs, last = stack(words, start)
    torch.testing.assert_close(last, start)
    assert torch.autograd.grad(outputs.sum(), words)[0].isfinite().all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: models.MinGRU(3, 4, eigenvalues=(0, 2)), "eigenvalues must be"),
        (lambda: models.MinGRU(3, 4, eigenvalues=-1), "eigenvalues must be"),
        (lambda: models.DeltaNet(3, 4, reflections=0), "reflections must be"),
        (lambda: models.SelectiveSSM(3, 4, 0), "num_layers must be"),
        (lambda: models.MinGRU(3, 4)(torch.ones(5, 2)), "the last of size 3"),
        (lambda: models.DeltaNet(3, 4).half()(torch.ones(5, 3)), "input must be torch.float16"),
        (lambda: models.MinGRU(3, 4, device="meta")(draw(5, 3).to("meta")), "got torch.float64"),
        (lambda: models.SelectiveSSM(3, 4)(torch.ones(5, 3), torch.ones(1, 4)), r"\(1, 16\)"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(models.ModelError, match=cause):
        call()
