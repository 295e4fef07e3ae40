"""The fast ways to run an adaptive LSTM's cell, and the choice between them and the plain loop.

They are our Triton kernels, and torch's own LSTM, which is oneDNN's on a CPU and cuDNN's on a GPU.
The kernels and cuDNN give only first derivatives, so any other is taken through the plain loop.
"""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..layers import runs_eagerly, without_autocast
from .recurrence import (
    Cell,
    Halting,
    LoopOptions,
    Runner,
    Steps,
    Weights,
    double_cell_gate,
    run_plain,
    run_steps,
)

WIDTHS = (128, 256)
"""The hidden sizes that the kernels are compiled for. Smaller ones are padded to the next."""

_ROWS = 16


def choose_runner(
    loop: LoopOptions, tokens: Tensor, h: Tensor, *, layered: bool, padded: bool
) -> Runner:
    """Return the fastest way that serves these tokens and this state."""
    if not runs_eagerly() or h.dtype != torch.float32 or tokens.numel() == 0:
        return run_plain
    if not _on_gpu(tokens):
        whole = layered and padded and len(loop.batch_sizes) > 1
        fused = whole and tokens.is_cpu and tokens.dtype == torch.float32
        return _run_lstm if fused and not torch.is_autocast_enabled("cpu") else run_plain
    if not torch.backends.cudnn.enabled:
        return run_plain
    if h.shape[-1] > WIDTHS[-1]:
        return _run_cudnn if layered or loop.max_depth == 1 else run_plain
    return _run_kernel if _kernel_works(h.device, _width(h.shape[-1])) else run_plain


def _on_gpu(tokens: Tensor) -> bool:
    return tokens.is_cuda


def _run_lstm(
    loop: LoopOptions, tokens: Tensor, h: Tensor, c: Tensor, weights: Weights, halting: Any = None
) -> Steps:
    """Run each direction as a one-way nn.LSTM would."""
    lstm: Any = torch.lstm
    sizes, results = loop.batch_sizes, []
    for words, own, *state in zip(tokens, weights, h.split(1), c.split(1), strict=True):
        how = {"has_biases": len(own) > 2, "num_layers": 1, "dropout": 0.0, "bidirectional": False}
        if sizes[0] == sizes[-1]:
            by_time = words.unflatten(0, (len(sizes), -1))
            output, *last = lstm(by_time, state, own, train=True, batch_first=False, **how)
            results.append((output.flatten(0, 1), *last))
        else:
            counts = torch.tensor(sizes, device="cpu")
            results.append(lstm(words, counts, state, own, train=True, **how))
    outputs, last_h, last_c = zip(*results, strict=True)
    return _one_step_each(torch.stack(outputs), torch.cat(last_h), torch.cat(last_c))


def _one_step_each(output: Tensor, h: Tensor, c: Tensor) -> Steps:
    ones = output.new_ones((*output.shape[:2], 1))
    return Steps(output, ones, h, c, ones.long())


def _run_cudnn(
    loop: LoopOptions, tokens: Tensor, h: Tensor, c: Tensor, weights: Weights, halting: Any = None
) -> Steps:
    """Run cuDNN in float32. Autocast would give it a float16 state, and a need for loss scaling."""
    # cuDNN wants a cell's weights end to end in one buffer, with room for the biases.
    if len(weights[0]) == 2:
        weights = [[*own, *own[0].new_zeros(2, len(own[0]))] for own in weights]
    shapes = [weight.shape for weight in weights[0]]

    def run(runner: Runner, tokens: Tensor, h: Tensor, c: Tensor, *buffers: Tensor) -> Any:
        parts = [buffer.split([shape.numel() for shape in shapes]) for buffer in buffers]
        views = [list(map(Tensor.view, own, shapes)) for own in parts]
        steps = runner(loop, tokens.contiguous(), h.contiguous(), c.contiguous(), views, None)
        return steps.output, steps.h, steps.c

    with without_autocast(tokens.device):
        buffers = [torch.cat([weight.flatten() for weight in own]).float() for own in weights]
        inputs = (tokens.float(), h, c, *buffers)
        if not _needs_gradient(inputs):
            return _one_step_each(*run(_run_lstm, *inputs))
        ways = partial(run, _run_lstm), partial(run, run_plain)
        return _one_step_each(*_FastOnce.apply(*ways, *inputs))


class _FastOnce(torch.autograd.Function):
    """Takes values and first derivatives from one function, and any others from its equal."""

    @staticmethod
    def forward(ctx: Any, fast: Callable[..., Any], plain: Any, *inputs: Tensor) -> Any:
        with torch.enable_grad():
            leaves = [given.detach().requires_grad_() for given in inputs]
            outputs = fast(*leaves)
        ctx.plain, ctx.count = plain, len(inputs)
        ctx.save_for_backward(*inputs, *leaves, *outputs)
        return tuple(output.detach().clone() for output in outputs)  # The caller may edit these.

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> Any:
        saved, count = ctx.saved_tensors, ctx.count
        if _beyond_first_order(slopes):
            return None, None, *_differentiate(ctx.plain, saved[:count], slopes)
        leaves, outputs = saved[count : 2 * count], saved[2 * count :]
        # The inner graph is freed with the saved tensors, so it lasts as long as the outer one.
        return None, None, *torch.autograd.grad(outputs, leaves, slopes, retain_graph=True)


def _needs_gradient(inputs: Sequence[Tensor | None]) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)


def _beyond_first_order(slopes: Sequence[Tensor]) -> bool:
    """Tell whether this backward pass is itself differentiated, or mapped over a batch."""
    batched = any(map(torch._C._functorch.is_legacy_batchedtensor, slopes))
    return torch.is_grad_enabled() or batched or not runs_eagerly()


def _differentiate(
    plain: Callable[..., Any], inputs: Sequence[Any], slopes: Sequence[Tensor]
) -> list[Tensor | None]:
    """Run ``plain`` again, and return gradients that can themselves be differentiated."""
    again = torch.is_grad_enabled()
    with torch.enable_grad(), without_autocast(slopes[0].device):
        # Without these aliases, an input that was made from another would count twice.
        inputs = [x if x is None else x.view_as(x) for x in inputs]
        wanted = [x for x in inputs if _needs_gradient([x])]
        pairs = [
            pair for pair in zip(plain(*inputs), slopes, strict=False) if pair[0].requires_grad
        ]
        outputs, given = zip(*pairs, strict=True)
        found = iter(
            torch.autograd.grad(outputs, wanted, given, create_graph=again, allow_unused=True)
        )
        return [next(found) if _needs_gradient([x]) else None for x in inputs]


def _run_kernel(
    loop: LoopOptions,
    tokens: Tensor,
    h: Tensor,
    c: Tensor,
    weights: Weights,
    halting: Halting | None,
) -> Steps:
    """Project the tokens in the caller's precision, and run the loop itself in float32."""
    cell, noise = Cell.stack(weights), None
    if halting is None:
        loop = replace(loop, max_depth=1)
    elif loop.dropout:
        ones = h.new_ones(len(h), loop.max_depth - 1, tokens.shape[1], h.shape[-1])
        noise = functional.dropout(ones, loop.dropout)
    given = (cell.project(tokens), h, c, cell.recurrent, *(halting or (None, None)), noise)
    inputs = [x if x is None else x.float() for x in given]
    return Steps(*_Kernel.apply(loop, _needs_gradient(inputs), *inputs))


def _plain_twin(loop: LoopOptions, *inputs: Any) -> Steps:
    """Compute in plain torch what :class:`_Kernel` does."""
    projected, h, c, recurrent, weight, bias, noise = inputs
    halting = None if weight is None else Halting(weight, bias)
    projected, recurrent = double_cell_gate(projected, recurrent)
    return run_steps(loop, projected, h, c, recurrent, halting, noise)


class _Kernel(torch.autograd.Function):
    """Allocates what the kernels write, and launches them. kernels.py gives the shapes."""

    @staticmethod
    def forward(ctx: Any, loop: LoopOptions, saving: bool, *inputs: Any) -> Any:
        projected, h, c, recurrent, weight, bias, noise = inputs
        (directions, batch, hidden), tokens, empty = h.shape, projected.shape[1], h.new_empty
        each, steps = (directions, tokens), (directions, loop.max_depth, tokens if saving else 1)
        depths, starts = empty(*each, 1, dtype=torch.int64), _starts(loop.batch_sizes, h.device)
        results = empty(*each, hidden), empty(*each, 1), empty(h.shape), empty(h.shape), depths
        gates, c_before = empty(*steps, 4 * hidden), empty(*steps, hidden)
        h_before = h.new_zeros(*steps, hidden)  # A step that is not taken adds to no gradient.
        ctx.loop, dropping = loop, int(noise is not None)
        ctx.sizes = len(loop.batch_sizes), tokens, batch, hidden, loop.max_depth, dropping
        matrices = _padded(recurrent.unflatten(2, (4, hidden)))
        read = projected, matrices, weight, bias, h, c, noise, starts
        numbers = *ctx.sizes, int(saving), float(loop.epsilon)
        _launch("forward", h, read, (*results, gates, h_before, c_before), numbers)
        ctx.save_for_backward(*inputs, starts, results[1], depths, gates, c_before, h_before)
        ctx.mark_non_differentiable(depths)
        return results

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> Any:
        saved, slopes = ctx.saved_tensors, slopes[:-1]
        inputs, (*kept, h_before) = saved[:7], saved[7:]
        if _beyond_first_order(slopes):
            return None, None, *_differentiate(partial(_plain_twin, ctx.loop), inputs, slopes)
        _, h, _, recurrent, weight, bias, noise = inputs
        (directions, batch, hidden), empty = h.shape, h.new_empty
        programs = directions, -(-batch // _ROWS)
        d_gates = h.new_zeros(*h_before.shape[:-1], 4 * hidden)
        d_halting = empty(*programs, hidden), empty(*programs, 1)
        d_state = empty(h.shape), empty(h.shape)
        matrices = _padded(recurrent.unflatten(2, (4, hidden)).transpose(1, 3))
        read = matrices, weight, bias, noise, *kept, *slopes
        _launch("backward", h, read, (d_gates, *d_halting, *d_state), ctx.sizes)
        with without_autocast(h.device):
            d_recurrent = torch.bmm(d_gates.flatten(1, 2).mT, h_before.flatten(1, 2)).mT
        d_unit = [None if weight is None else part.sum(1, keepdim=True) for part in d_halting]
        d_projected = d_gates[:, 0] if weight is None else d_gates.sum(1)
        return None, None, d_projected, *d_state, d_recurrent, *d_unit, None


def _width(hidden: int) -> int:
    return next(width for width in WIDTHS if width >= hidden)


def _padded(matrices: Tensor) -> Tensor:
    """Pad (directions, hidden, 4, hidden). The copy is aligned, as the kernels assume."""
    extra = _width(matrices.shape[1]) - matrices.shape[1]
    return functional.pad(matrices, (0, extra, 0, 0, 0, extra))


def _starts(sizes: list[int], device: torch.device) -> Tensor:
    """Return where each time step's tokens begin, without making the host wait for the GPU."""
    if sizes[0] == sizes[-1]:
        return torch.arange(0, sum(sizes) + 1, sizes[0], device=device)
    return torch.tensor([0, *accumulate(sizes)], device="cpu").to(device, non_blocking=True)


def _launch(
    name: str, h: Tensor, read: Sequence[Any], written: Sequence[Tensor], numbers: Sequence[float]
) -> None:
    """Launch on the current stream of h's GPU. The kernels never read what stands for a None."""
    from . import kernels

    width, grid = _width(h.shape[-1]), (-(-h.shape[1] // _ROWS), len(h))
    read = [h if x is None else x.contiguous() for x in read]
    options = {"WIDTH": width, "num_warps": width // 16, "num_stages": 3}
    with torch.cuda.device(h.get_device()):
        getattr(kernels, name)[grid](*read, *written, *numbers, **options)


@cache
def _kernel_works(device: torch.device, width: int) -> bool:
    """Try the kernels once for each GPU and width, and warn if they cannot be used."""
    # A new thread is free of the caller's autocast, inference mode, default device and hooks.
    with ThreadPoolExecutor(1) as pool:
        try:
            fault = pool.submit(_try_kernel, device, width).result()
        except torch.OutOfMemoryError:
            raise  # It says nothing of the kernels, so the next call tries again.
        except Exception as error:
            fault = f"it could not be compiled or run ({type(error).__name__}: {error})"
    if fault:
        warnings.warn(
            f"the adaptive LSTM runs its plain loop on {device}, which is slower than its Triton "
            f"kernel, because {fault}",
            RuntimeWarning,
            stacklevel=2,
        )
    return not fault


def _try_kernel(device: torch.device, width: int) -> str | None:
    """Say how the kernels differ from the plain loop on the CPU in float64, if they do.

    The batch is ragged, fills more than one program, has dropout, and halts at every depth.
    """
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return "the kernel needs a GPU of compute capability 8.0 or more"
    loop, hidden = LoopOptions([18, 17, 3], max_depth=3, epsilon=0.1, masked=True), width - 1
    generator, tokens = torch.Generator().manual_seed(0), sum(loop.batch_sizes)
    draw = partial(torch.randn, generator=generator, device="cpu", dtype=torch.float64)
    inputs = [
        draw(2, tokens, 4 * hidden),
        *draw(2, 2, loop.batch_sizes[0], hidden),
        draw(2, hidden, 4 * hidden) * hidden**-0.5,
        draw(2, 1, hidden) * 10 * hidden**-0.5,
        draw(2, 1, 1) / 4,
        (draw(2, 2, tokens, hidden) > -1) * 1.25,
    ]

    def results(run: Callable[..., Any], place: Any, dtype: torch.dtype) -> list[Tensor]:
        *leaves, noise = [x.to(place, dtype) for x in inputs]
        *values, depths = run(*[x.requires_grad_() for x in leaves], noise)
        loss = torch.cat([value.flatten() for value in values]).add(1).sin().sum()
        return [x.detach().cpu() for x in (depths, *values, *torch.autograd.grad(loss, leaves))]

    with torch.autograd.set_multithreading_enabled(False):  # The caller may hold autograd's thread.
        found = results(partial(_Kernel.apply, loop, True), device, torch.float32)
        expected = results(partial(_plain_twin, loop), "cpu", torch.float64)
    names = ["depths", "outputs", "remainders", "last h", "last c"]
    sources = ("inputs", "first h", "first c", "weights", "halting weights", "halting bias")
    names += [f"gradients in the {source}" for source in sources]
    for name, ours, right in zip(names, found, expected, strict=True):
        error = float((ours - right).abs().max() / right.abs().max())
        # The weights' gradient is torch's own product, which the user may have set to TF32.
        if not error <= (5e-3 if name == "gradients in the weights" else 1e-4):
            return f"the kernel's {name} differ from the loop's by {error:.1e} of the largest"
    return None
