"""The adaptive LSTM's loop over packed tokens as two Triton kernels, one for each pass.

A program takes 16 sentences in one direction from their first token to their last, and holds
their state in registers. Three rules make that safe on a GPU:

- A launch reads a buffer or writes it, never both, and writes each entry once. So no thread
  waits for another through global memory, and the results do not depend on timing.
- An offset into a buffer is a 64-bit scalar, plus a 32-bit offset within the 16 rows.
- Only ``WIDTH``, the hidden size rounded up, is fixed when compiling. Every other size and switch
  is an argument, so a small trial runs the same machine code as any later call.

Every float is float32, and every buffer is contiguous. Their shapes are:

    projected, d_projected      (directions, tokens, 4 × hidden)
    matrices                    (directions, WIDTH, 4, WIDTH), padded with zeros
    first and last states       (directions, batch, hidden)
    outputs                     (directions, tokens, hidden)
    remainders, depths          (directions, tokens)
    gates                       (directions, max_depth, tokens, 4 × hidden)
    h_before, c_before          (directions, max_depth, tokens, hidden)
    noise                       (directions, max_depth − 1, tokens, hidden), dropout's factors
    starts                      (length + 1), where each time step's tokens begin

The loops over time are ``while`` loops, because Triton's interpreter cannot run a ``range``
whose end is an argument.
"""

# Triton reads a kernel's annotations as its own types.
# ruff: noqa: ANN001, ANN201, ANN202
# mypy: allow-untyped-defs

import inspect

import triton
import triton.language as tl

ROWS = tl.constexpr(16)
_SLICE = tl.constexpr(32)


def _kernel(function):
    """Compile once for each WIDTH, whatever the arguments' values and alignment."""
    names = set(inspect.signature(function).parameters) - {"matrices", "WIDTH"}
    return triton.jit(function, do_not_specialize=sorted(names))


@triton.jit
def _tanh(x):
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _add_product(total, left, matrices, gate, WIDTH: tl.constexpr):
    """Add ``left`` times one gate's matrix, in slices that fit in shared memory.

    Three products in TF32 come close to one in float32, and still run on the tensor cores.
    """
    inner = tl.arange(0, _SLICE)
    places = tl.broadcast_to(inner[None, :], (ROWS, _SLICE))
    first_slice = matrices + (inner[:, None] * 4 + gate) * WIDTH + tl.arange(0, WIDTH)
    for first in range(0, WIDTH, _SLICE):
        columns = tl.gather(left, places + first, 1)
        right = tl.load(first_slice + first * 4 * WIDTH)
        total = tl.dot(columns, right, total, input_precision="tf32x3")
    return total


@_kernel
def forward(
    projected, matrices, halting_weight, halting_bias, first_h, first_c, noise, starts,
    outputs, remainders, last_h, last_c, depths, gates, h_before, c_before,
    length, tokens, batch, hidden, max_depth, dropping, saving, epsilon, WIDTH: tl.constexpr,
):  # fmt: skip
    """Run the loop. If ``saving``, keep each step's gates and the state that it began from."""
    direction, first_row = tl.program_id(1).to(tl.int64), tl.program_id(0).to(tl.int64) * ROWS
    rows, units = tl.arange(0, ROWS), tl.arange(0, WIDTH)
    tile, gate_tile = rows[:, None] * hidden + units, rows[:, None] * 4 * hidden + units
    real = units < hidden
    matrices += direction * 4 * WIDTH * WIDTH
    weight = tl.load(halting_weight + direction * hidden + units, real & (max_depth > 1), 0.0)
    bias = tl.load(halting_bias + direction, max_depth > 1, 0.0)
    state, in_batch = (direction * batch + first_row) * hidden, (rows < batch - first_row)[:, None]
    mixed_h = tl.load(first_h + state + tile, in_batch & real, 0.0)
    mixed_c = tl.load(first_c + state + tile, in_batch & real, 0.0)
    time = 0
    while time < length:
        token = tl.load(starts + time) + first_row
        present = rows < tl.load(starts + time + 1) - token
        place = direction * tokens + token
        h, c = mixed_h, mixed_c
        # A sentence that has ended keeps its last state.
        mixed_h, mixed_c = tl.where(present[:, None], 0.0, h), tl.where(present[:, None], 0.0, c)
        remainder, depth = tl.full((ROWS,), 1.0, tl.float32), tl.zeros((ROWS,), tl.int32)
        running, step = present, 0
        while tl.max(running.to(tl.int32)) > 0:
            live = running[:, None] & real
            if (dropping != 0) & (step > 0):
                factors = ((direction * (max_depth - 1) + step - 1) * tokens + token) * hidden
                h *= tl.load(noise + factors + tile, live, 0.0)
            saved, kept = (direction * max_depth + step) * tokens + token, live & (saving != 0)
            tl.store(h_before + saved * hidden + tile, h, kept)
            tl.store(c_before + saved * hidden + tile, c, kept)
            input, forget, cell, output = h, h, h, h  # Each gate in turn pushes one of these out.
            for gate in range(4):
                total = tl.load(projected + (place * 4 + gate) * hidden + gate_tile, live, 0.0)
                total = _add_product(total, h, matrices, gate, WIDTH)
                value = tl.where(gate == 2, _tanh(total), tl.sigmoid(total))
                tl.store(gates + (saved * 4 + gate) * hidden + gate_tile, value, kept)
                input, forget, cell, output = forget, cell, output, value
            c = forget * c + input * cell
            h = tl.where(live, output * _tanh(c), 0.0)
            probability = tl.sigmoid(tl.sum(h * weight, 1) + bias)
            step += 1
            goes_on = running & (remainder - probability > epsilon) & (step < max_depth)
            share = tl.where(goes_on, probability, remainder)[:, None]
            mixed_h = tl.where(live, mixed_h + share * h, mixed_h)
            mixed_c = tl.where(live, mixed_c + share * c, mixed_c)
            remainder = tl.where(goes_on, remainder - probability, remainder)
            depth += running.to(tl.int32)
            running = goes_on
        tl.store(outputs + place * hidden + tile, mixed_h, present[:, None] & real)
        tl.store(remainders + place + rows, remainder, present)
        tl.store(depths + place + rows, depth, present)
        time += 1
    tl.store(last_h + state + tile, mixed_h, in_batch & real)
    tl.store(last_c + state + tile, mixed_c, in_batch & real)


@_kernel
def backward(
    matrices, halting_weight, halting_bias, noise, starts, remainders, depths, gates, c_before,
    d_outputs, d_remainders, d_last_h, d_last_c, d_gates, d_weights, d_biases, d_first_h, d_first_c,
    length, tokens, batch, hidden, max_depth, dropping, WIDTH: tl.constexpr,
):  # fmt: skip
    """Run the loop in reverse, with the matrices transposed. ``d_x`` is the gradient in x.

    A token's state is p₁S₁ + … + p_{N−1}S_{N−1} + R S_N, with R = 1 − p₁ − … − p_{N−1}. So the
    gradient in p_l is that in the weight of S_l, less that in R. Each program writes its own
    row of ``d_weights`` and ``d_biases``, the halting unit's gradients.
    """
    direction, first_row = tl.program_id(1).to(tl.int64), tl.program_id(0).to(tl.int64) * ROWS
    rows, units = tl.arange(0, ROWS), tl.arange(0, WIDTH)
    tile, gate_tile = rows[:, None] * hidden + units, rows[:, None] * 4 * hidden + units
    real = units < hidden
    matrices += direction * 4 * WIDTH * WIDTH
    weight = tl.load(halting_weight + direction * hidden + units, real & (max_depth > 1), 0.0)
    bias = tl.load(halting_bias + direction, max_depth > 1, 0.0)
    state, in_batch = (direction * batch + first_row) * hidden, (rows < batch - first_row)[:, None]
    d_mixed_h = tl.load(d_last_h + state + tile, in_batch & real, 0.0)
    d_mixed_c = tl.load(d_last_c + state + tile, in_batch & real, 0.0)
    d_weight, d_bias = tl.zeros((WIDTH,), tl.float32), tl.zeros((ROWS,), tl.float32)
    time = length - 1
    while time >= 0:
        token = tl.load(starts + time) + first_row
        present = rows < tl.load(starts + time + 1) - token
        place = direction * tokens + token
        d_mixed_h += tl.load(d_outputs + place * hidden + tile, present[:, None] & real, 0.0)
        remainder = tl.load(remainders + place + rows, present, 0.0)
        d_remainder = tl.load(d_remainders + place + rows, present, 0.0)
        depth = tl.load(depths + place + rows, present, 0).to(tl.int32)
        d_h, d_c = tl.zeros((ROWS, WIDTH), tl.float32), tl.zeros((ROWS, WIDTH), tl.float32)
        step = tl.max(depth) - 1
        while step >= 0:
            live, goes_on = (step < depth)[:, None] & real, step + 1 < depth
            saved = (direction * max_depth + step) * tokens + token
            source = gates + saved * 4 * hidden
            input = tl.load(source + gate_tile, live, 0.0)
            forget = tl.load(source + hidden + gate_tile, live, 0.0)
            cell = tl.load(source + 2 * hidden + gate_tile, live, 0.0)
            output = tl.load(source + 3 * hidden + gate_tile, live, 0.0)
            old_c = tl.load(c_before + saved * hidden + tile, live, 0.0)
            c = forget * old_c + input * cell
            squashed = _tanh(c)
            h = output * squashed
            probability = tl.sigmoid(tl.sum(h * weight, 1) + bias)
            d_share = tl.sum(d_mixed_h * h + d_mixed_c * c, 1)
            d_remainder += tl.where(step + 1 == depth, d_share, 0.0)
            slope = probability * (1 - probability)
            d_logit = tl.where(goes_on, (d_share - d_remainder) * slope, 0.0)
            d_weight += tl.sum(d_logit[:, None] * h, 0)
            d_bias += d_logit
            share = tl.where(goes_on, probability, remainder)[:, None]
            d_h += tl.where(live, share * d_mixed_h + d_logit[:, None] * weight, 0.0)
            d_c += tl.where(live, share * d_mixed_c + d_h * output * (1 - squashed * squashed), 0.0)
            # The gradients in the four gates' sums form a queue, with the input gate's in front.
            d_gate = d_c * cell * input * (1 - input)
            d_forget = d_c * old_c * forget * (1 - forget)
            d_cell = d_c * input * (1 - cell * cell)
            d_output = d_h * squashed * output * (1 - output)
            d_h, d_c = tl.zeros((ROWS, WIDTH), tl.float32), d_c * forget
            for gate in range(4):
                tl.store(d_gates + (saved * 4 + gate) * hidden + gate_tile, d_gate, live)
                d_h = _add_product(d_h, d_gate, matrices, gate, WIDTH)
                d_gate, d_forget, d_cell = d_forget, d_cell, d_output
            if (dropping != 0) & (step > 0):
                factors = ((direction * (max_depth - 1) + step - 1) * tokens + token) * hidden
                d_h *= tl.load(noise + factors + tile, live, 0.0)
            step -= 1
        d_mixed_h = tl.where(present[:, None], d_h, d_mixed_h)
        d_mixed_c = tl.where(present[:, None], d_c, d_mixed_c)
        time -= 1
    tl.store(d_first_h + state + tile, d_mixed_h, in_batch & real)
    tl.store(d_first_c + state + tile, d_mixed_c, in_batch & real)
    program = direction * tl.num_programs(0) + tl.program_id(0)
    tl.store(d_weights + program * hidden + units, d_weight, real)
    tl.store(d_biases + program, tl.sum(d_bias))
