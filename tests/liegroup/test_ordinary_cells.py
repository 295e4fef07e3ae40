"""Cells as people write them: any state, any direction, with hooks, compiled."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

import liegroup
from liegroup import so
from liegroup.inputs import read_inputs
from rnnscope import models

QUICK = {"controls": [], "problems": 3, "states": 8}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def outcomes(report):
    return [result.outcome for result in report.tests.values()]


def turn_matrix(x, h):
    return torch.linalg.matrix_exp(so.to_skew(x)) @ h


def turn_phases(x, h):
    return h * torch.exp(1j * x)


def shift_nest(x, state):
    a, (b, named) = state
    return a + x[:, :1], (b + x[:, 1:2, None], {"c": named["c"] + x[:, 2]})


def shift_with_output(x, h):
    return x.sum(1), h + x


def shift_time_first(sequence, h):
    for x in sequence:
        h = h + x
    return sequence.cumsum(0).flatten(), h


GROUPS = {
    "matrix": (turn_matrix, torch.eye(3)),
    "matrix in a batch of one": (turn_matrix, torch.eye(3)[None]),
    "complex": (turn_phases, torch.ones(3, dtype=torch.complex64)),
    "nest": (shift_nest, (torch.ones(1), (torch.ones(1, 1), {"c": torch.tensor(2.0)}))),
    "output and state": (shift_with_output, torch.ones(3)),
    "sequence": (shift_time_first, torch.ones(3)),
}


@pytest.mark.parametrize("name", GROUPS)
def test_a_group_is_found_whatever_the_form_of_its_state(name, random_sentences):
    cell, start = GROUPS[name]
    inputs = cell, torch.randn(24, 3) / 3, random_sentences
    report = liegroup.check_axioms(*inputs, initial_state=start, tests=["inverse"], **QUICK)
    assert outcomes(report) == ["holds"]
    assert report.state_size == {turn_matrix: 9, turn_phases: 6}.get(cell, 3)


def test_a_complex_state_that_loses_its_phase_has_no_inverse(random_sentences):
    inputs = lambda x, h: turn_phases(x, h.abs()), torch.randn(24, 3), random_sentences
    report = liegroup.check_axioms(*inputs, initial_state=[1j] * 3, tests=["inverse"], **QUICK)
    assert outcomes(report) == ["fails"]
    with pytest.raises(liegroup.LiegroupError, match="complex initial_state"):
        liegroup.check_axioms(*inputs, initial_state=[1.0] * 3)


def test_the_solver_takes_states_in_the_cells_own_form():
    words, states = torch.randn(2, 3) / 3, torch.randn(2, 4, 3, 3)
    found = liegroup.solve(turn_matrix, states, turn_matrix(words[:, None], states), input_size=3)
    torch.testing.assert_close(found.words, words, atol=1e-3, rtol=0)


LAYERS = {
    "AdaptiveLSTM": lambda: models.AdaptiveLSTM(3, 2),
    "AdaptiveLSTM of layers": lambda: models.AdaptiveLSTM(3, 2, mode="layers", batch_first=True),
    "MinGRU": lambda: models.MinGRU(3, 2, 2),
    "SelectiveSSM": lambda: models.SelectiveSSM(3, 2, batch_first=True),
    "DeltaNet": lambda: models.DeltaNet(3, 2, head_size=2),
    "Tracker": lambda: models.Tracker("S3", "deltanet", width=3),
}


@pytest.mark.parametrize("name", LAYERS)
def test_our_own_layers_are_read_as_they_read_themselves(name, random_sentences):
    model, words = LAYERS[name](), torch.randn(24, 3)
    layer, action = getattr(model, "layer", model), liegroup.as_action(model)
    state = layer(words[:5].unsqueeze(1 - layer.batch_first))[1]
    flat = torch.cat([part.flatten() for part in state])
    read = action.read(words, [range(5)], torch.zeros(1, 1, action.state_size))
    torch.testing.assert_close(read[0, 0], flat)
    options = QUICK | {"controls": ["untrained"], "problems": 2, "max_steps": 2, "restarts": 0}
    report = liegroup.check_axioms(
        model, words, random_sentences, initial_state=state, tests=["closure"], **options
    )
    assert 0 < report["closure"].loss != report["closure"].controls["untrained"].loss


class Doubling(nn.LSTM):
    def forward(self, sequence, state=None):
        return super().forward(2 * sequence, state)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize(
    ("build", "depth"),
    [
        (lambda: nn.LSTM(3, 2, 2, bidirectional=True), 1),
        (lambda: Doubling(3, 2, 2, bidirectional=True), 1),
        (lambda: models.AdaptiveBiLSTM(3, 2, mode="layers"), 3),
    ],
)
def test_each_direction_ends_where_the_module_does(build, depth, direction):
    module, words = build(), torch.randn(5, 3)
    start = tuple(torch.randn_like(part) for part in module(words[:, None])[1])
    action, table, rows, first = read_inputs(module, words, [range(5)], start, direction)
    ends = module(words[:, None], start)[1]
    wanted = torch.cat([part[direction == "backward" :: 2][:depth].flatten() for part in ends])
    torch.testing.assert_close(action.read(table, rows, first[None, None])[0, 0], wanted)
    assert bool(action.notes) == (depth == 1)


def test_a_layer_that_does_not_go_word_by_word_is_refused():
    gru = nn.GRU(3, 2)
    gru.register_forward_pre_hook(lambda _, given: (given[0].cumsum(0), given[1]))
    with pytest.raises(liegroup.LiegroupError, match="one word at a time"):
        liegroup.as_action(gru)
    with pytest.raises(liegroup.LiegroupError, match="needs a bidirectional"):
        liegroup.as_action(nn.GRU(3, 2), direction="backward")


class Passing(nn.GRU):
    def forward(self, sequence, state=None):
        return super().forward(sequence, state)


def subclassed(gru):
    twin = Passing(gru.input_size, gru.hidden_size)
    twin.load_state_dict(gru.state_dict())
    return twin


def watched(gru):
    gru.register_forward_hook(lambda *_: None)
    return gru


def written_out(gru):
    """The same function, with no torch unit in sight."""

    def cell(x, h):
        r, z, c = (x @ gru.weight_ih_l0.T + gru.bias_ih_l0).chunk(3, 1)
        hr, hz, hc = (h @ gru.weight_hh_l0.T + gru.bias_hh_l0).chunk(3, 1)
        return torch.lerp((c + (r + hr).sigmoid() * hc).tanh(), h, (z + hz).sigmoid())

    return cell


COPIES = {
    "pruned": lambda gru: prune.identity(gru, "weight_hh_l0"),
    "parametrised": lambda gru: parametrizations.weight_norm(gru, "weight_ih_l0"),
    "normalised": lambda gru: nn.utils.weight_norm(gru, "weight_ih_l0"),
    "hooked": watched,
    "subclassed": subclassed,
    "compiled": lambda gru: torch.compile(gru, backend="eager"),
    "written out": written_out,
}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:.*torch.jit")
@pytest.mark.parametrize("name", COPIES)
def test_the_same_function_gets_the_same_verdict(name, random_sentences):
    gru, words = nn.GRU(16, 16), torch.randn(24, 16)
    options = {"tests": ["identity"], "initial_state": torch.full((16,), 0.25), **QUICK}
    for cell in (gru, COPIES[name](copy.deepcopy(gru))):
        report = liegroup.check_axioms(cell, words, random_sentences, **options)
        assert report["identity"].loss < 5e-4
    assert (report.cell == "GRU") == (name != "written out")


def test_a_hook_that_matters_only_for_long_words_counts(random_sentences):
    gru = nn.GRU(16, 16)
    gru.register_forward_pre_hook(lambda _, given: (given[0].clamp(-6, 6), given[1]))
    inputs = gru, torch.randn(24, 16), random_sentences
    assert outcomes(liegroup.check_axioms(*inputs, tests=["identity"], **QUICK)) == ["fails"]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_compiled_code_is_probed_without_compiling(random_sentences):
    cell = torch.compile(models.MinGRU(3, 2), backend=lambda *_: pytest.fail("compiled"))
    inputs = cell, torch.randn(24, 3), random_sentences
    report = liegroup.check_axioms(*inputs, tests=["identity"], problems=2, states=4)
    assert (report.cell, outcomes(report)) == ("MinGRU", ["holds"])


class Scaled(nn.Embedding):
    def forward(self, ids):
        return 0.1 * super().forward(ids)


class Positional(nn.Embedding):
    def forward(self, ids):
        return super().forward(ids) + torch.arange(ids.shape[1])[:, None]


@pytest.mark.parametrize("build", [lambda: nn.Embedding(24, 5, max_norm=1), lambda: Scaled(24, 5)])
def test_the_words_are_what_the_embedding_returns(build, random_sentences):
    embedding = build()
    before, wanted = embedding.weight.clone(), copy.deepcopy(embedding)(torch.arange(24))
    assert torch.equal(read_inputs(nn.GRU(5, 2), embedding, random_sentences)[1], wanted)
    found, known = (liegroup.word_geometry(one, random_sentences) for one in (embedding, wanted))
    assert found.to_json() == known.to_json()
    assert torch.equal(embedding.weight, before)


def test_words_that_change_with_their_place_are_refused(random_sentences):
    with pytest.raises(liegroup.LiegroupError, match="one vector"):
        liegroup.check_axioms(nn.GRU(5, 2), Positional(24, 5), random_sentences)


def test_the_callers_autocast_changes_no_result(random_sentences):
    inputs = nn.GRU(6, 3), torch.randn(24, 6), random_sentences
    wanted = liegroup.check_axioms(*inputs, tests=["inverse"], **QUICK)
    with torch.autocast("cpu"):
        found = liegroup.check_axioms(*inputs, tests=["inverse"], **QUICK)
    assert found["inverse"].losses == wanted["inverse"].losses


def test_rotations_are_the_same_inside_autocast_and_under_transforms():
    first, second = so.haar(4, (2, 5))
    first[0] = so.exp(so.basis(4)[0] * (math.pi - 1e-3))
    logs, distances = so.log(first), so.distance(first, second)
    with torch.autocast("cpu"):
        assert torch.equal(so.log(first), logs)
        assert torch.equal(so.distance(first, second), distances)
        torch.testing.assert_close(so.exp(logs), first)
    torch.testing.assert_close(torch.vmap(so.log, 2)(first.movedim(0, 2)), logs)
    torch.testing.assert_close(torch.vmap(so.distance)(first, second), distances)
    for function in (so.log, lambda one: so.distance(one, first[1])):
        wanted = torch.stack([torch.autograd.functional.jacobian(function, one) for one in second])
        torch.testing.assert_close(torch.vmap(torch.func.jacrev(function))(second), wanted)
    with pytest.raises(liegroup.LiegroupError, match="orthogonal"):
        torch.vmap(so.log)(2 * first)
    with pytest.raises(RuntimeError, match="twice"):
        torch.func.jacrev(torch.func.jacrev(so.log))(second[0])
