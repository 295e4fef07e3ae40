"""The adaptive LSTMs' GPU paths against the plain loop: in Triton's interpreter, and on a GPU."""

import copy
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.rnn import PackedSequence, pack_sequence
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

from rnnscope.models import AdaptiveBiLSTM, AdaptiveLSTM, adaptive, seeded
from rnnscope.models.adaptive import fast

modes = pytest.mark.parametrize("mode", ["steps", "layers"])
WIDE = fast.WIDTHS[-1] + 1
KERNEL_WORKS = fast._kernel_works.__wrapped__
ON_A_GPU = pytest.param("cuda", marks=pytest.mark.cuda)
places = pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.triton), ON_A_GPU], indirect=True
)
pytestmark = pytest.mark.filterwarnings("error:the adaptive LSTM runs", "error:RNN module weights")


@pytest.fixture
def like_a_gpu(monkeypatch):
    """Send float32 on the CPU down the GPU's paths. The plain loop still takes float64."""
    monkeypatch.setattr(fast, "_on_gpu", lambda tokens: True)
    monkeypatch.setattr(fast, "_kernel_works", lambda device, width: True)


@pytest.fixture
def interpreter(like_a_gpu, monkeypatch):
    """Interpret every launch, and fail on an access that would be a fault or a race on a GPU.

    TRITON_INTERPRET is not used, as it would hold for the rest of the process.
    """
    import triton
    from triton.runtime import interpreter

    interpreted = cache(interpreter.InterpretedFunction)
    builder, launch = interpreter.interpreter_builder, SimpleNamespace()

    def watch(kind, position):
        method = getattr(builder, f"create_masked_{kind}")

        def watched(*given):
            if len(addresses := given[0].data[given[position].data.astype(bool)]):
                first, last = int(addresses.min()), int(addresses.max())
                buffers = {start for start, end in launch.spans if start <= first <= last < end}
                assert buffers, f"a {kind} is out of bounds"
                launch.buffers[kind] |= buffers
                launch.written += [addresses] * (kind == "store")
            return method(*given)

        monkeypatch.setattr(builder, f"create_masked_{kind}", watched)

    def run(kernel, *arguments, **options):
        tensors = filter(torch.is_tensor, arguments)
        launch.spans = [(x.data_ptr(), x.data_ptr() + x.nbytes) for x in tensors]
        launch.buffers, launch.written = {"load": set(), "store": set()}, []
        # The interpreter's stand-ins are also needed by Triton's own functions, such as tl.sum.
        patches = interpreter._patch_lang(triton.language.sum.fn)
        try:
            interpreted(kernel.fn).run(*arguments, **options)
        finally:
            patches.restore()
        assert np.diff(np.sort(np.concatenate(launch.written))).all(), "an entry is written twice"
        assert not set.intersection(*launch.buffers.values()), "a buffer is read and written"

    def call(function, *arguments, **options):
        return interpreted(function.fn).rewrite()(*arguments, **options)

    # Outside Triton's debug mode this check reports nothing, and takes half of the time.
    monkeypatch.setattr(builder, "options", replace(builder.options, sanitize_overflow=False))
    watch("load", 1)
    watch("store", 2)
    monkeypatch.setattr(triton.JITFunction, "run", run)
    monkeypatch.setattr(triton.JITFunction, "__call__", call)
    # What a kernel leaves unwritten must not reach a result.
    monkeypatch.setattr(torch.Tensor, "new_empty", poisoned)


def poisoned(like, *shape, **options):
    result = like.new_zeros(*shape, **options)
    return result.fill_(torch.nan if result.is_floating_point() else -1)


@pytest.fixture
def device(request):
    if request.param == "cpu":
        request.getfixturevalue("interpreter")
    return request.param


def varied(hidden=5, kind=AdaptiveBiLSTM, **options):
    """A model whose tokens halt at different depths."""
    model = kind(3, hidden, epsilon=0.1, **options)
    for name, weight in model.named_parameters():
        if name.startswith("halting"):
            weight.detach().mul_(30 if "weight" in name else 0)
    return model


def sentences(lengths):
    return pack_sequence([3 * torch.randn(n, 3) for n in lengths], enforce_sorted=False)


def first_state(model, batch):
    return torch.randn(2, model.num_layers * (1 + model.bidirectional), batch, model.hidden_size)


def results(model, words, state=None, order=1):
    """Return the depths, every other result, and the gradients in all that went in."""
    weight = model.weight_hh_l0
    words = words.to(weight.device, weight.dtype)
    data = words.data.detach().requires_grad_()
    state = [] if state is None else [part.to(weight).detach().requires_grad_() for part in state]
    given = PackedSequence(data, *words[1:]) if isinstance(words, PackedSequence) else data
    result = model.ponder(given, state or None)
    values = [part[0] if isinstance(part, tuple) else part for part in vars(result).values()]
    depth, values = values.pop(2), [*values, result.state[1]]
    leaves, last = [data, *state, *model.parameters()], values
    for left in reversed(range(order)):
        loss = sum((value + 1).sin().sum() for value in last)
        last = torch.autograd.grad(loss, leaves, create_graph=left > 0, materialize_grads=True)
    return [value.detach().cpu().double() for value in (depth, *values, *last)]


def assert_near(found, expected, tolerance=1e-4):
    for ours, right in zip(found, expected, strict=True):
        assert_close(ours, right, rtol=0, atol=tolerance * max(float(right.abs().max()), 1))


def compare(model, device, *inputs, tolerance=1e-4, **options):
    """Hold the model to the plain loop in float64, and return the depths."""
    expected = results(copy.deepcopy(model).double(), *inputs, **options)
    assert_near(results(model.to(device), *inputs, **options), expected, tolerance)
    return expected[0]


@places
@modes
def test_every_depth_on_a_ragged_batch_of_two_programs(device, mode):
    model, words = varied(mode=mode), sentences([1, 2, 1, *[2] * 13, 1, 1, 2])
    depths = compare(model, device, words, first_state(model, 19))
    assert depths.unique().tolist() == list(range(1, model.max_depth + 1))


@places
def test_any_shape_of_model_and_batch(device):
    @settings(max_examples=3 if device == "cpu" else 60)
    @example([2], 128, "steps", 2, 1, False, True)
    @example([1], 129, "steps", 4, 1, False, False)
    @example([1, 1], 256, "layers", 1, 2, True, True)
    @given(
        st.lists(st.integers(1, 2 if device == "cpu" else 9), min_size=1, max_size=40),
        st.integers(1, fast.WIDTHS[-1]),
        st.sampled_from(["steps", "layers"]),
        st.integers(1, 3),
        st.integers(1, 1 if device == "cpu" else 2),
        st.booleans(),
        st.booleans(),
    )
    def check(lengths, hidden, mode, max_depth, num_layers, bidirectional, bias):
        options = {"num_layers": num_layers, "bidirectional": bidirectional, "bias": bias}
        with seeded(hidden):
            model = varied(hidden, AdaptiveLSTM, mode=mode, max_depth=max_depth, **options)
            compare(model, device, sentences(lengths), first_state(model, len(lengths)))

    check()


@places
def test_dropout_has_the_same_factors_in_both_passes(device, monkeypatch):
    model, words = varied(kind=AdaptiveLSTM, dropout=0.5).to(device), sentences([2, 1, 2])
    with seeded(0, device):
        found = results(model, words)
    assert not torch.allclose(found[1], results(model.eval(), words)[1])
    monkeypatch.setattr(fast._Kernel, "apply", lambda loop, _, *x: fast._plain_twin(loop, *x))
    with seeded(0, device):
        assert_near(found, results(model.train(), words))


@places
@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_precision_stays_close(device, half, autocast):
    model, words = AdaptiveLSTM(3, 5), torch.randn(2, 2, 3)
    expected = results(copy.deepcopy(model).double(), words)
    model.to(device, torch.float32 if autocast else half)
    with torch.autocast(device, half, enabled=autocast):
        assert_near(results(model, words), expected, 10 * torch.finfo(half).eps)


@places
def test_without_gradients_a_nan_stays_in_its_own_sentence(device):
    model, words = varied(kind=AdaptiveLSTM), torch.randn(2, 2, 3)
    expected = copy.deepcopy(model).double()(words.double())[0][:, 0].float()
    words[0, 1] = torch.nan
    with torch.inference_mode():
        output = model.to(device)(words.to(device))[0].cpu()
    assert_close(output[:, 0], expected)
    assert output[:, 1].isnan().all()


@places
@pytest.mark.parametrize(("mode", "hidden"), [("steps", 5), ("layers", 5), ("layers", WIDE)])
def test_second_derivatives_are_right(device, mode, hidden):
    model = varied(hidden, AdaptiveLSTM, mode=mode, max_depth=2)
    tolerance = 1e-2 if hidden == WIDE and device == "cuda" else 1e-4  # cuDNN rounds to TF32.
    compare(model, device, sentences([1, 2]), first_state(model, 2), order=2, tolerance=tolerance)


@places
@pytest.mark.parametrize("hidden", [2, WIDE])
def test_transforms_and_recomputing_give_the_same_derivatives(device, hidden):
    model, words = AdaptiveLSTM(3, hidden, max_depth=1), torch.randn(1, 1, 3)

    def twice(words):
        """The second call's state was made from the same weights and words."""
        return model(words, model(words)[1])[0][0, 0, :2]

    model.double()
    expected = torch.autograd.functional.jacobian(twice, words.double()).float().to(device)
    model.to(device, torch.float32)
    words = words.to(device).requires_grad_()
    close = {"atol": 1e-3 if hidden == WIDE and device == "cuda" else 1e-6, "rtol": 0}
    assert_close(torch.func.jacrev(twice)(words), expected, **close)
    assert_close(torch.func.jacfwd(twice)(words), expected, **close)
    mapped = torch.autograd.functional.jacobian(twice, words, vectorize=True)
    assert_close(mapped, expected, **close)
    output = checkpoint(twice, words, use_reentrant=False)[0]
    for options in ({"retain_graph": True}, {}, {"create_graph": True}):
        output = twice(words)[0] if "create_graph" in options else output
        assert_close(torch.autograd.grad(output, words, **options)[0], expected[0], **close)


def test_tracing_and_turning_off_cudnn_take_the_plain_loop(like_a_gpu, monkeypatch):
    monkeypatch.setattr(fast, "_launch", None)
    model, (words, others) = varied(mode="layers", max_depth=2), torch.randn(2, 1, 2, 3)
    exported = torch.export.export(model, (words,)).module()
    traced = make_fx(model)(words)
    monkeypatch.setattr(torch.backends.cudnn, "enabled", False)
    assert_close([exported(others), traced(others)], [model(others)] * 2)


@pytest.mark.parametrize("place", ["cpu", ON_A_GPU])
@pytest.mark.parametrize(("bias", "lengths"), [(True, [2, 3, 1]), (False, [2, 2])])
def test_wide_layers_go_to_torchs_lstm_in_float32(place, bias, lengths, request, monkeypatch):
    if place == "cpu":
        request.getfixturevalue("like_a_gpu")
    lstm, calls = torch.lstm, []

    def watched(words, *rest, **options):
        weights = rest[-1]
        ends = [weight.data_ptr() + weight.nbytes for weight in weights]
        assert ends[:3] == [weight.data_ptr() for weight in weights[1:]], "cuDNN would copy them"
        calls.append(lstm(words, *rest, **options))
        return calls[-1]

    monkeypatch.setattr(torch, "lstm", watched)
    model, words = AdaptiveBiLSTM(3, WIDE, bias=bias, mode="layers").eval(), sentences(lengths)
    state = first_state(model, len(lengths))
    compare(model, place, words, state, tolerance=1e-4 if place == "cpu" else 1e-2)
    with torch.autocast(place, torch.float16), torch.no_grad():
        model(words.to(place))
    assert [c.dtype for _, _, c in calls] == [torch.float32] * 12


def test_a_wide_output_can_be_edited_in_place(like_a_gpu):
    model, words = AdaptiveLSTM(3, WIDE, max_depth=1), torch.randn(2, 1, 3, requires_grad=True)
    found = torch.autograd.grad(model(words)[0].mul_(2).sum(), words)
    assert_near(found, torch.autograd.grad(2 * model.double()(words.double())[0].sum(), words))


@places
@pytest.mark.parametrize("width", fast.WIDTHS)
def test_the_first_use_passes_and_leaves_no_trace(device, width):
    generators = [torch, torch.cuda] if device == "cuda" else [torch]
    before, place = [each.get_rng_state() for each in generators], torch.ones(1).to(device).device
    with torch.inference_mode(), torch.autocast(device), torch.device("meta"):
        assert KERNEL_WORKS(place, width)
    assert_close([each.get_rng_state() for each in generators], before)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no Triton", r"could not be compiled or run \(ModuleNotFoundError.*triton"),
        ("values", "outputs differ from the loop's by 1.0e-03"),
        ("gradients", "gradients in the inputs differ from the loop's by nan"),
    ],
)
def test_a_faulty_kernel_gives_one_warning_and_the_plain_loop(fault, reason, monkeypatch):
    def wrong(loop, saving, *inputs):
        steps = fast._plain_twin(loop, *inputs)
        if fault == "values":
            return steps._replace(output=steps.output * 1.001)
        inputs[0].register_hook(lambda slope: slope * torch.nan)
        return steps

    model, words = varied(), sentences([2, 1])
    expected = results(model, words)
    monkeypatch.setattr(fast, "_on_gpu", lambda tokens: True)
    monkeypatch.setattr(fast, "_kernel_works", cache(KERNEL_WORKS))
    if fault == "no Triton":
        monkeypatch.setitem(sys.modules, "triton", None)
        monkeypatch.delitem(sys.modules, f"{adaptive.__name__}.kernels", raising=False)
        monkeypatch.delattr(adaptive, "kernels", raising=False)
    else:
        monkeypatch.setattr(fast._Kernel, "apply", wrong)
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        assert_close([results(model, words), results(model, words)], [expected] * 2, rtol=0, atol=0)
    assert len(caught) == 1


@pytest.mark.triton
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("width", fast.WIDTHS)
def test_each_width_compiles_once_within_any_gpus_memory(
    capability, width, like_a_gpu, monkeypatch, tmp_path
):
    """Real calls go through Triton's launcher, which is stopped after it has compiled."""
    import triton
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    run, compiled = triton.JITFunction.run, set()

    def compile_only(*arguments, **options):
        compiled.add(run(*arguments, **options | {"warmup": True}))

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.jit, "driver", SimpleNamespace(active=driver))
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    results(varied(width, dropout=0.5), torch.randn(16, 16, 3))
    results(varied(width - 1, AdaptiveLSTM, mode="layers").bfloat16(), sentences([1]))
    assert sorted(kernel.name for kernel in compiled) == ["backward", "forward"]
    for kernel in compiled:
        assert f".target sm_{capability}" in kernel.asm["ptx"] and kernel.asm["cubin"]
        # sm_80 has 163 KiB and sm_90 has 227. The smallest since, such as sm_86, have 99.
        assert kernel.metadata.shared <= 99 * 1024


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.calls[str(operator)] += not operator.is_view
        return operator(*arguments, **options or {})


@pytest.mark.triton
@pytest.mark.parametrize(("mode", "most", "launches"), [("steps", 100, 2), ("layers", 250, 6)])
@pytest.mark.parametrize("packed", [False, True])
def test_operator_calls_do_not_grow_with_length(
    mode, most, launches, packed, like_a_gpu, monkeypatch
):
    """Both passes are counted, with allocations and launches. A view is not a call."""
    import triton

    monkeypatch.setattr(triton.JITFunction, "run", lambda *_, **__: count.calls.update(["launch"]))
    totals = []
    for length in (4, 512):
        model = AdaptiveBiLSTM(3, 5, mode=mode, dropout=0.1)
        words = sentences([2, length]) if packed else torch.randn(length, 2, 3)
        (words[0] if packed else words).requires_grad_()
        with Operators() as count:
            output = model(words)[0]
            (output[0] if packed else output).sum().backward()
        assert count.calls["launch"] == launches
        totals.append(count.calls.total())
    assert totals[0] == totals[1] <= most, count.calls


@modes
@pytest.mark.cuda
@pytest.mark.parametrize("hidden", [100, 256])
def test_a_full_gpu_repeats_itself_on_any_stream_and_device(mode, hidden):
    """A race would show as a difference between runs, or from the plain loop."""
    model, words = AdaptiveBiLSTM(3, hidden, mode=mode), sentences([*range(1, 9)] * 160)
    compare(model, "cuda", words)
    expected = results(model, words)
    for _ in range(5):
        with torch.cuda.stream(torch.cuda.Stream()):
            assert_close(results(model, words)[:5], expected[:5], rtol=0, atol=0)
    assert_near(results(model.to(f"cuda:{torch.cuda.device_count() - 1}"), words), expected)


@pytest.mark.cuda
def test_offsets_past_32_bits():
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of GPU memory")
    model, words = AdaptiveBiLSTM(3, 128, max_depth=8).cuda(), torch.randn(64, 4800, 3).cuda()
    model.halting_bias_reverse.detach().fill_(-3)  # Tokens then reach the buffers' far end.
    found = []
    for batch in (words, words[:, -16:].clone()):  # The first has 2.5 × 10⁹ gates to keep.
        output = model(batch.requires_grad_())[0][:, -16:]
        found.append([output.detach(), torch.autograd.grad(output.sum(), batch)[0][:, -16:]])
    assert_near(*found)
