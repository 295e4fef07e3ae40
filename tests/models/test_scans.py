"""The linear cells' parallel forms against their loops, and resets against separate documents."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.rnn import pack_sequence, unpack_sequence
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from rnnscope import models

CELLS = {
    "mingru": (models.MinGRU, {}),
    "ssm": (models.SelectiveSSM, {"modes": 2}),
    "deltanet": (models.DeltaNet, {"head_size": 3}),
    "deltanet-3": (models.DeltaNet, {"head_size": 2, "reflections": 3}),
}
each_cell = pytest.mark.parametrize("name", CELLS)


def build(name, parallel, depth=1, **more):
    kind, options = CELLS[name]
    with models.seeded(0):
        stack = kind(3, 4, depth, **{"eigenvalues": (-1, 1), **options, **more}).double()
    stack.parallel = parallel
    return stack


def draw(*shape, seed=1):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def with_gradients(stack, words, start, resets=None):
    given = words.clone().requires_grad_(), start.clone().requires_grad_()
    results = stack(*given, resets=resets)
    weights = [draw(*one.shape).to(one) for one in results]
    return results, torch.autograd.grad(results, (*given, *stack.parameters()), weights)


class Calls(TorchDispatchMode):
    """Counts the operators that compute something."""

    count, products = 0, frozenset()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.count += not op.is_view and "_unsafe_view" not in op.__name__
        if "bmm" in op.__name__:
            self.products |= {args[0].dtype}
        return op(*args, **(kwargs or {}))


@given(
    name=st.sampled_from(list(CELLS)),
    least=st.sampled_from([0, -1]),
    time=st.integers(1, 50),
    batch=st.integers(0, 3),
    threshold=st.sampled_from([None, 0.0, 1.5]),
)
def test_the_parallel_form_gives_the_loops_outputs_and_gradients(
    name, least, time, batch, threshold
):
    stacks = [build(name, parallel, eigenvalues=(least, 1)) for parallel in (True, False)]
    words, start = 3 * draw(time, batch, 3), draw(1, batch, stacks[0].state_size)
    resets = None if threshold is None else draw(time, batch, seed=2) > threshold
    found, expected = (with_gradients(stack, words, start, resets) for stack in stacks)
    assert_close(found, expected, atol=1e-10, rtol=1e-10)


@each_cell
def test_a_long_run_of_one_word_stays_accurate_in_float32(name):
    """Equal keys at full strength are the worst case: each step's rounding reaches its chunk."""
    each = CELLS[name][1].get("reflections", 1)
    words = 30 * draw(1, 4, 3).expand(300, -1, -1)
    with torch.no_grad():
        expected, found = build(name, False)(words)[0], build(name, True).float()(words.float())[0]
    assert (found - expected).norm() < (300 * each) * (16 * each) * 2**-24 * expected.norm()


def test_chunks_are_not_multiplied_in_tf32():
    stack, words = build("deltanet", True).float(), draw(20, 2, 3).float()
    expected = stack(words)
    flags = torch.backends.mkldnn.matmul
    before, flags.fp32_precision = flags.fp32_precision, "tf32"
    try:
        with Calls() as calls:
            assert_close(stack(words), expected)
    finally:
        flags.fp32_precision = before
    assert calls.products == {torch.float64}


@pytest.mark.parametrize("parallel", [False, True])
@each_cell
def test_each_document_is_read_as_if_alone_in_every_layout(name, parallel):
    stack, alone = build(name, parallel, 2), build(name, False, 2)
    rows, start = [draw(20, 3), draw(37, 3, seed=2)], draw(2, 2, stack.state_size)
    marks = [torch.arange(20) % 9 == 0, torch.arange(37) % 17 == 3]
    packed, resets = (pack_sequence(one, enforce_sorted=False) for one in (rows, marks))
    outputs, last = stack(packed, start, resets=resets)
    outputs = unpack_sequence(outputs)
    first = [alone(part) for part in rows[0].split(9)]
    second = [alone(rows[1][:3], start[:, 1]), *map(alone, rows[1][3:].split(17))]
    for row, parts in enumerate([first, second]):
        expected = torch.cat([output for output, _ in parts]), parts[-1][1]
        assert_close((outputs[row], last[:, row]), expected)
        assert_close(stack(rows[row], start[:, row], resets=marks[row]), expected)
    words, resets, expected = (torch.stack([a, b[:20]]) for a, b in (rows, marks, outputs))
    assert_close(
        build(name, parallel, 2, batch_first=True)(words, start, resets=resets)[0], expected
    )
    assert_close(stack(words.transpose(0, 1), start, resets=resets.T)[0], expected.transpose(0, 1))


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, 1e100])
@pytest.mark.parametrize("parallel", [False, True])
@each_cell
def test_nothing_reaches_another_document_or_an_earlier_word(name, parallel, poison):
    stack, words = build(name, parallel), draw(21, 2, 3)
    start, resets = draw(1, 2, stack.state_size), torch.zeros(21, 2, dtype=torch.bool)
    resets[[5, 9], 0] = resets[0, 1] = True
    (outputs, last), (slopes, *_) = with_gradients(stack, words, start, resets)
    words[7, 0, 0] = start[0, 1, 0] = poison
    (found, found_last), (found_slopes, *_) = with_gradients(stack, words, start, resets)
    assert not torch.allclose(found[7:9, 0], outputs[7:9, 0])
    found, found_slopes = found.detach().clone(), found_slopes.clone()
    found[7:9, 0], found_slopes[5:9, 0] = outputs[7:9, 0], slopes[5:9, 0]
    assert_close((found, found_last, found_slopes), (outputs, last, slopes))


@each_cell
def test_no_nan_reaches_another_documents_second_derivatives(name):
    def derivatives(stack, words, own, resets=None):
        loss = stack(words.requires_grad_(), resets=resets)[0][own].square().sum()
        (first,) = torch.autograd.grad(loss, words, create_graph=True)
        return first[own], torch.autograd.grad(first[own].square().sum(), words)[0][own]

    words, own = draw(7, 3), slice(2, 5)
    expected = derivatives(build(name, False), words[own].clone(), slice(None))
    for place in (0, 1, 5):
        given = words.index_fill(0, torch.tensor(place), torch.nan)
        assert_close(derivatives(build(name, True), given, own, torch.arange(7) % 3 == 2), expected)
        last = derivatives(build(name, True), given[:5].clone(), own, torch.arange(5) == 2)
        assert_close(last, expected)


@each_cell
def test_second_derivatives_transforms_and_tracers_give_the_loops_answers(name):
    words, resets = draw(5, 1, 3), torch.arange(5)[:, None] == 3

    def answers(stack):
        def run(words):
            return stack(words, resets=resets)[0]

        return [
            torch.autograd.functional.hvp(lambda x: run(x).square().sum(), words, words),
            torch.autograd.functional.jacobian(run, words, vectorize=True),
            torch.func.jacrev(run)(words),
            torch.func.jvp(run, (words,), (words,)),
            torch.vmap(run)(draw(2, 5, 1, 3)),
            make_fx(run)(2 * words)(words),
        ]

    assert_close(answers(build(name, True)), answers(build(name, False)))


@pytest.mark.triton
@pytest.mark.parametrize("reset", [False, True])
@pytest.mark.parametrize("device", ["cpu", "meta"])  # The second takes a GPU's choices.
@pytest.mark.parametrize(("name", "most"), [*zip(CELLS, [250, 250, 800, 800], strict=True)])
def test_a_training_step_on_512_words_makes_few_operator_calls(name, most, device, reset):
    stack, words = build(name, None).to(device), draw(512, 2, 3).to(device).requires_grad_()
    resets = words[..., 0] > 2 if reset else None
    with Calls() as calls:
        outputs, last = stack(words, resets=resets)
        (outputs.sum() + last.sum()).backward()
    assert calls.count <= most
    stack.parallel = False
    with Calls() as calls:
        stack(words[:64])
    assert calls.count > 2 * 64


@pytest.mark.cuda
@each_cell
def test_a_gpu_gives_the_cpus_outputs_and_gradients(name):
    stack = build(name, False, 2)
    given = draw(150, 3, 3), draw(2, 3, stack.state_size), draw(150, 3) > 2
    found = with_gradients(build(name, None, 2).cuda(), *(one.cuda() for one in given))
    assert_close(found, with_gradients(stack, *given), check_device=False)


def packed(*lengths, dtype=torch.bool, shape=()):
    rows = [torch.zeros(length, *shape, dtype=dtype) for length in lengths]
    return pack_sequence(rows, enforce_sorted=False)


@pytest.mark.parametrize(
    ("words", "resets", "cause"),
    [
        (draw(5, 2, 3), torch.zeros(5, 2), "got torch.float32"),
        (draw(5, 2, 3), draw(2, 5) > 0, r"of shape \(5, 2\) on cpu, an entry a word"),
        (draw(5, 3), [True] * 5, "must be a tensor; got a list"),
        (packed(3, 1, dtype=torch.float64, shape=[3]), draw(4) > 0, "must be a PackedSequence"),
        (packed(3, 1, dtype=torch.float64, shape=[3]), packed(2, 2), "other lengths"),
        (packed(3, 1, dtype=torch.float64, shape=[3]), packed(1, 3), "another order"),
    ],
)
def test_a_wrong_mask_is_named(words, resets, cause):
    with pytest.raises(models.ModelError, match=cause):
        build("mingru", None)(words, resets=resets)
