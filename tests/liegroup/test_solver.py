"""The solver's statuses, floor, limit, chunks and methods."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from torch import nn

import liegroup
from liegroup.solver.starts import shortest_positive


def seeded(seed, make, *arguments):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return make(*arguments)


def uniform(seed, *shape):
    return 2 * seeded(seed, torch.rand, *shape) - 1


def shift(x, h):
    return h + x


def test_the_four_statuses_are_told_apart():
    cell = seeded(0, nn.GRUCell, 1, 4)
    states = uniform(1, 1, 1, 4).repeat(4, 1, 1)
    reached = cell(torch.ones(1, 1), states[0]).detach()
    # One number cannot steer four units to -h, but no floor says so.
    targets = torch.stack([reached, torch.full((1, 4), 2.0), -states[0], torch.zeros(1, 4)])
    solution = liegroup.solve(cell, states, targets)
    assert solution.status == ("solved", "unreachable", "stalled", "left_out")
    assert solution.floor.tolist() == pytest.approx([0, 0.5, 0, 0], abs=1e-5)
    assert solution.left_out == 1
    assert math.isnan(solution.loss[3])


def test_a_floor_under_the_threshold_proves_nothing():
    cell = seeded(0, nn.GRUCell, 1, 4)
    targets = torch.tensor([[[1.001, -1.001, 1.001, 0.0]]])
    solution = liegroup.solve(cell, torch.zeros(1, 1, 4), targets)
    assert 0 < solution.floor < 0.01 < solution.loss
    assert solution.status == ("stalled",)


def test_a_projection_voids_the_floor():
    cell = seeded(0, nn.GRUCell, 6, 2)
    problem = (cell, torch.zeros(1, 1, 2), torch.tensor([[[0.5, 5.0]]]))
    assert liegroup.solve(*problem).status == ("unreachable",)
    projected = liegroup.solve(*problem, projection=[[1.0], [0.0]])
    assert (projected.status, float(projected.floor)) == (("solved",), 0)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**16), units=st.integers(1, 6))
def test_a_gru_with_wide_words_gets_down_to_its_floor(seed, units):
    cell = seeded(seed, nn.GRUCell, 4 * units, units)
    states, targets = uniform(seed + 1, 6, 1, units), 1.5 * uniform(seed + 2, 6, 1, units)
    solution = liegroup.solve(cell, states, targets)
    outside = (targets - targets.clamp(-1, 1)).norm(dim=-1) / targets.norm(dim=-1)
    torch.testing.assert_close(solution.floor, outside[:, 0], atol=1e-5, rtol=0)
    assert (solution.floor <= solution.loss).all()
    assert (solution.loss <= 1.02 * solution.floor + 2e-3).all()


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_the_loss_is_a_mean_of_norms_and_not_of_squares(method):
    # With equal weights, the mean distance is least at the median, 1; least squares would give 4.
    targets = torch.ones(1, 3, 1, dtype=torch.float64)
    states = targets - torch.tensor([[[0.0], [1.0], [11.0]]])
    solution = liegroup.solve(shift, states, targets, input_size=1, method=method, min_gain=0)
    assert float(solution.words) == pytest.approx(1, abs=0.02)
    assert float(solution.loss) == pytest.approx(11 / 3, abs=0.01)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**16), limit=st.floats(0.1, 4))
def test_a_limit_gives_the_nearest_word_in_the_ball(seed, limit):
    states, wanted = uniform(seed, 4, 1, 3), 2 * uniform(seed + 1, 4, 3)
    targets = states + wanted[:, None]
    solution = liegroup.solve(shift, states, targets, input_size=3, limit=limit)
    best = (wanted.norm(dim=1) - limit).clamp(min=0) / targets.norm(dim=-1)[:, 0]
    assert (solution.words.norm(dim=1) <= limit * (1 + 1e-5)).all()
    torch.testing.assert_close(solution.loss, best, atol=1e-3, rtol=1e-3)


def test_the_papers_search_is_adam_from_zero():
    cell, states = seeded(0, nn.GRUCell, 5, 3), uniform(1, 2, 4, 3)
    words = torch.zeros(2, 5, requires_grad=True)
    optimiser = torch.optim.Adam([words], lr=0.02)
    for _ in range(20):
        moved = cell(words.repeat_interleave(4, 0), states.flatten(0, 1)).reshape(2, 4, 3)
        optimiser.zero_grad()
        ((moved - states).norm(dim=-1) / states.norm(dim=-1)).mean(1).sum().backward()
        optimiser.step()
    options = {"method": "adam", "max_steps": 20, "learning_rate": 0.02}
    torch.testing.assert_close(
        liegroup.solve(cell, states, states, **options).words, words.detach()
    )
    limited = liegroup.solve(cell, states, states, limit=0.1, **options)
    assert limited.words.norm(dim=1).tolist() == pytest.approx([0.1, 0.1])


def test_chunks_under_a_memory_cap_change_nothing():
    cell = seeded(0, nn.LSTMCell, 5, 3).double()
    problem = (cell, uniform(1, 12, 1, 6), uniform(2, 12, 1, 6))
    calls = []
    chunked = liegroup.solve(*problem, memory=20_000, progress=lambda *call: calls.append(call))
    assert len(calls) > 2
    assert calls[-1] == ("solving", 12, 12)
    torch.testing.assert_close(chunked.loss, liegroup.solve(*problem).loss, atol=1e-6, rtol=0)
    with pytest.raises(liegroup.LiegroupError, match="must fit in memory"):
        liegroup.solve(*problem, memory=100)


def test_small_targets_are_left_out_and_counted():
    targets = torch.tensor([[[1.0], [1e-4], [0.0]]])
    problem = (shift, torch.zeros(1, 3, 1), targets)
    assert liegroup.solve(*problem, input_size=1).left_out == 1
    solution = liegroup.solve(*problem, input_size=1, min_norm=1e-3)
    assert (solution.left_out, solution.status) == (2, ("solved",))


def test_restarts_and_initial_words_leave_a_point_with_no_gradient():
    problem = (lambda x, h: h + x**2, torch.ones(1, 1, 1), torch.full((1, 1, 1), 5.0))
    assert liegroup.solve(*problem, input_size=1, restarts=0).status == ("stalled",)
    assert liegroup.solve(*problem, input_size=1).status == ("solved",)
    started = liegroup.solve(*problem, initial_words=[[-1.5]], restarts=0)
    assert float(started.words) == pytest.approx(-2, abs=1e-2)


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_a_step_into_nan_is_refused(method):
    problem = (lambda x, h: h * (1 + x).sqrt(), torch.ones(1, 1, 1), torch.full((1, 1, 1), 0.1))
    assert liegroup.solve(*problem, input_size=1, method=method).status == ("solved",)


def test_an_identity_that_only_saturation_gives_is_found():
    # Least squares cannot shut 30 gates with 20 numbers, but a linear program can.
    cell, states = seeded(1, nn.GRUCell, 20, 30), uniform(2, 1, 16, 30)
    assert shortest_positive(cell.weight_ih.detach().double().numpy()[30:60]) is not None
    assert liegroup.solve(cell, states, states).status == ("solved",)


@given(seed=st.integers(0, 2**16), rows=st.integers(1, 9), columns=st.integers(1, 4))
def test_the_shutting_direction_agrees_with_a_linear_program(seed, rows, columns):
    matrix = np.random.default_rng(seed).normal(size=(rows, columns))
    program = linprog(np.zeros(columns), -matrix, -np.ones(rows), bounds=(None, None))
    word = shortest_positive(matrix)
    assert (word is not None) == program.success
    if program.success:
        assert (matrix @ word).min() == pytest.approx(1)
        assert np.linalg.norm(word) <= np.linalg.norm(program.x) * (1 + 1e-6)


ONES = torch.ones(2, 1, 3)
LINEAR, GRU = seeded(0, nn.Linear, 2, 3), seeded(0, nn.GRU, 2, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell": nn.GRU(2, 3, bidirectional=True)}, "bidirectional"),
        ({"cell": nn.GRU}, "callable cell"),
        ({"cell": nn.LSTM(2, 3)}, "states of size 6; got 3"),
        ({"cell": shift}, "input_size is required"),
        ({"cell": shift, "input_size": 2}, r"x shaped \(2, 2\)"),
        ({"cell": lambda x, h: (h, h, h), "input_size": 2}, "one tensor shaped like h"),
        ({"cell": lambda x, h: h + x.detach(), "input_size": 3}, "differentiable"),
        ({"cell": lambda x, h: x + torch.rand_like(h), "input_size": 3}, "same state each time"),
        ({"cell": lambda x, h: LINEAR(x.detach()) + h, "input_size": 2}, "differentiable"),
        ({"cell": lambda x, h: GRU(x, h[:1])[0], "input_size": 2}, "independently"),
        ({"cell": lambda x, h: GRU(x[None, None], h), "input_size": 2}, "ValueError at .*: GRU"),
        ({"cell": nn.LazyLinear(3)}, "lazy module"),
        ({"restarts": 10**11}, "restarts must be at most 1,000"),
        ({"input_size": 5}, "words of size 2; got 5"),
        ({"states": ONES[0]}, r"\(problems, states each, n\); got \(1, 3\)"),
        ({"targets": ONES[:1]}, "shaped like states"),
        ({"targets": ONES * math.nan}, "targets must be finite"),
        ({"targets": "far"}, "array of numbers"),
        ({"initial_words": torch.ones(3, 2)}, "initial_words"),
        ({"projection": torch.ones(2, 2)}, "n = 3"),
        ({"method": "newton"}, "method must be one of"),
        ({"method": "lm", "limit": 1}, "limit"),
        ({"limit": 0}, "limit"),
        ({"restarts": True}, "restarts"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused_by_name(change, message):
    arguments = {"cell": nn.GRUCell(2, 3), "states": ONES, "targets": ONES} | change
    with pytest.raises(liegroup.LiegroupError, match=message):
        liegroup.solve(**arguments)
