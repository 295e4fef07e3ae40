"""One suite over every kind of cell, in float64, with the cell's own forward as the oracle."""

import copy
from dataclasses import dataclass

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations, prune

import liegroup
from liegroup.solver.objective import Objective

M, HIDDEN = 4, 3


class Leaky(nn.Module):
    """A user's own cell, with a bare parameter and dropout."""

    def __init__(self):
        super().__init__()
        self.mix, self.drop = nn.Linear(M + HIDDEN, HIDDEN), nn.Dropout(0.5)
        self.leak = nn.Parameter(torch.rand(HIDDEN))

    def forward(self, x, h):
        return self.leak * h + self.mix(self.drop(torch.cat([x, h], 1))).tanh()


class Doubling(nn.LSTM):
    """A subclass whose own forward must be respected."""

    def forward(self, sequence, state):
        return super().forward(2 * sequence, state)


class Unbatchable(torch.autograd.Function):
    """An old-style function whose backward leaves torch, so that vmap cannot batch it."""

    @staticmethod
    def forward(context, value):
        return 2 * value

    @staticmethod
    def backward(context, gradient):
        return torch.from_numpy(2 * gradient.numpy())


def hooked():
    cell = nn.GRUCell(M, HIDDEN)
    cell.register_forward_hook(lambda module, inputs, output: output / 2)
    return cell


def pruned():
    cell = nn.GRUCell(M, HIDDEN).double()
    return prune.l1_unstructured(cell, "weight_hh", 0.3)


def function(finish=lambda value: value):
    weight = torch.randn(M, HIDDEN, dtype=torch.float64) / 2
    return lambda x, h: finish((x @ weight).sin() + h / 2)


def wrapped_lstm():
    lstm = nn.LSTM(M, HIDDEN).double()
    return lambda x, h: lstm(x[None], (h[None], h[None]))[0][0]


CELLS = {
    "GRU": lambda: nn.GRU(M, HIDDEN),
    "LSTM": lambda: nn.LSTM(M, HIDDEN, batch_first=True),
    "RNN": lambda: nn.RNN(M, HIDDEN),
    "stacked GRU": lambda: nn.GRU(M, HIDDEN, 2, dropout=0.5, bias=False),
    "stacked projected LSTM": lambda: nn.LSTM(M, HIDDEN, 2, proj_size=2),
    "stacked ReLU RNN": lambda: nn.RNN(M, HIDDEN, 3, nonlinearity="relu"),
    "GRUCell": lambda: nn.GRUCell(M, HIDDEN, bias=False),
    "LSTMCell": lambda: nn.LSTMCell(M, HIDDEN),
    "RNNCell": lambda: nn.RNNCell(M, HIDDEN, nonlinearity="relu"),
    "normalised GRU": lambda: parametrizations.weight_norm(nn.GRU(M, HIDDEN), "weight_hh_l0"),
    "subclass": lambda: Doubling(M, HIDDEN, 2),
    "hooked": hooked,
    "pruned": pruned,
    "module": Leaky,
    "function": function,
    "unbatchable": lambda: function(Unbatchable.apply),
    "wrapped LSTM": wrapped_lstm,
}


@dataclass
class Case:
    cell: object
    action: liegroup.Action
    size: int

    def draw(self, seed, *shape):
        generator = torch.Generator().manual_seed(seed)
        words = torch.randn(shape[0], M, generator=generator, dtype=torch.float64)
        return words, torch.randn(*shape, self.size, generator=generator, dtype=torch.float64)


@pytest.fixture(scope="module", params=CELLS)
def case(request):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        cell = CELLS[request.param]()
    if isinstance(cell, nn.Module):
        cell.double()
    action = liegroup.as_action(cell)
    return Case(cell, action, action.state_size or HIDDEN)


def own_forward(cell, words, state):
    """Read one sentence through the cell's own interface, from a flat state to a flat state."""
    if isinstance(cell, nn.RNNBase):
        sequence = words[None] if cell.batch_first else words[:, None]
        if not isinstance(cell, nn.LSTM):
            return cell(sequence, state.reshape(cell.num_layers, 1, -1))[1].flatten()
        parts = state[: -cell.num_layers * HIDDEN], state[-cell.num_layers * HIDDEN :]
        after = cell(sequence, tuple(part.reshape(cell.num_layers, 1, -1) for part in parts))[1]
        return torch.cat([part.flatten() for part in after])
    for word in words:
        if isinstance(cell, nn.LSTMCell):
            state = torch.cat(cell(word, (state[:HIDDEN], state[HIDDEN:])))
        else:
            state = cell(word[None], state[None])[0]
    return state


def test_reading_agrees_with_the_cell_itself(case):
    embeddings, states = case.draw(0, 4, 2)
    sentences = [[2], [0, 1, 3, 3], [], [1, 2]]
    got = case.action.read(embeddings, sentences, states)
    training = getattr(case.cell, "training", None)
    if training:
        case.cell.eval()
    for sentence, before, after in zip(sentences, states, got, strict=True):
        wanted = own_forward(case.cell, embeddings[sentence], before[1]) if sentence else before[1]
        torch.testing.assert_close(after[1], wanted)
    if training:
        case.cell.train()


@settings(max_examples=4)
@given(seed=st.integers(0, 2**16), each=st.sampled_from([1, 3]), project=st.booleans())
def test_derivatives_agree_with_finite_differences(case, seed, each, project):
    words, states = case.draw(seed, 2, each)
    targets = case.draw(seed + 1, 2, each)[1]
    projection = case.draw(seed + 2, 2)[1].T if project else None
    problems = Objective.of(case.action, M, states, targets).prepared()
    problems = problems.projected(projection) if project else problems

    def moved(words):
        return case.action(words[:, None], states).detach()

    def loss(words):
        pair = [moved(words) - targets, targets]
        miss, whole = (part @ projection if project else part for part in pair)
        return (miss.norm(dim=-1) / whole.norm(dim=-1)).mean(1)

    def slopes(function):
        steps = 1e-6 * torch.eye(M, dtype=torch.float64)
        return torch.stack([function(words + e) - function(words - e) for e in steps], -1) / 2e-6

    value, gradient = problems.loss_and_gradient(words)
    torch.testing.assert_close(value, loss(words))
    torch.testing.assert_close(gradient, slopes(loss), atol=1e-6, rtol=1e-5)
    jacobian = problems.map.jacobian(words, problems.context)
    torch.testing.assert_close(jacobian, slopes(moved), atol=1e-6, rtol=1e-5)


@settings(max_examples=6)
@given(seed=st.integers(0, 2**16), scale=st.sampled_from([0.1, 1, 1000]))
def test_no_word_leaves_the_box_behind_the_floor(case, seed, scale):
    words, states = case.draw(seed, 200)
    box = case.action.reach(3 * states)
    assert (box is not None) == (type(case.action).__name__ == "RecurrentAction")
    if box:
        moved = case.action(scale * words, 3 * states)
        assert ((box[0] - 1e-12 <= moved) & (moved <= box[1] + 1e-12)).all()


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
@pytest.mark.parametrize("each", [1, 8])
def test_the_solver_finds_a_planted_word(case, method, each):
    words, states = case.draw(3, 3, each)
    targets = case.action(words[:, None] / 2, states).detach()
    solution = liegroup.solve(case.cell, states, targets, input_size=M, method=method, restarts=8)
    assert solution.words.dtype == torch.float64
    misses = (case.action(solution.words[:, None], states).detach() - targets).norm(dim=-1)
    norms = targets.norm(dim=-1)
    expected = torch.where(norms > 0, misses / norms, torch.nan).nanmean(1)
    torch.testing.assert_close(solution.loss, expected, equal_nan=True)
    assert {"solved"} <= set(solution.status) <= {"solved", "left_out"}


def test_the_probe_leaves_the_model_and_the_random_state_alone(case, random_sentences):
    is_module = isinstance(case.cell, nn.Module)
    before = copy.deepcopy(case.cell.state_dict()) if is_module else {}
    random_state = torch.get_rng_state()
    report = liegroup.check_axioms(
        case.cell,
        case.draw(0, 24)[0],
        random_sentences,
        initial_state=torch.full((case.size,), 0.3),
        tests=["closure"],
        controls=["untrained", "last_word", "free_gates", "floor"],
        problems=4,
        states=4,
        max_steps=4,
        restarts=0,
    )
    assert report["closure"].loss > 0
    assert ("untrained" in report["closure"].controls) == is_module
    assert torch.equal(torch.get_rng_state(), random_state)
    if is_module:
        torch.testing.assert_close(case.cell.state_dict(), before, atol=0, rtol=0)
        assert case.cell.training
        assert all(one.requires_grad and one.grad is None for one in case.cell.parameters())


def test_a_twin_has_other_weights_that_follow_the_seed(case):
    twin = case.action.untrained(0)
    if not isinstance(case.cell, nn.Module):
        assert twin is None
        return
    inputs = case.draw(0, 20)
    assert torch.equal(twin(*inputs), case.action.untrained(0)(*inputs))
    assert not torch.allclose(twin(*inputs), case.action.untrained(1)(*inputs))
    assert not torch.allclose(twin(*inputs), case.action(*inputs))


@pytest.mark.parametrize(("value", "rule"), [(torch.nan, "finite"), (1j, "real")])
def test_an_action_is_not_made_from_embeddings_that_the_tests_would_refuse(value, rule):
    with pytest.raises(liegroup.LiegroupError, match=f"embeddings must be {rule}"):
        liegroup.as_action(Leaky(), torch.full((2, M), value))


def test_later_training_does_not_reach_an_action():
    cell = nn.GRUCell(M, HIDDEN)
    action, inputs = liegroup.as_action(cell), (torch.ones(1, M), torch.ones(1, HIDDEN))
    before = action(*inputs)
    nn.init.zeros_(cell.weight_ih)
    assert torch.equal(action(*inputs), before)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_is_probed_and_left_as_it_was():
    cell, inputs = torch.jit.script(Leaky()), (torch.ones(1, M), torch.ones(1, HIDDEN))
    action = liegroup.as_action(cell)
    assert cell.training and all(one.requires_grad for one in cell.parameters())
    assert not torch.allclose(action.untrained(0)(*inputs), action(*inputs))
    torch.testing.assert_close(action(*inputs), cell.eval()(*inputs))


def test_half_precision_is_probed_in_float32_and_left_as_it_was():
    cell = nn.GRU(M, HIDDEN).bfloat16()
    states = torch.full((1, 1, HIDDEN), 0.5, dtype=torch.bfloat16)
    solution = liegroup.solve(cell, states, states)
    assert (solution.words.dtype, solution.status) == (torch.float32, ("solved",))
    assert cell.weight_ih_l0.dtype == torch.bfloat16


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_autograd_mode_does_not_matter(mode):
    with mode():
        cell, states = nn.LSTM(M, HIDDEN, 2), torch.ones(2, 3, 4 * HIDDEN)
        targets = liegroup.as_action(cell)(torch.ones(M), states)
        assert set(liegroup.solve(cell, states, targets).status) == {"solved"}


@pytest.mark.cuda
def test_the_probe_follows_the_cells_device(random_sentences):
    report = liegroup.check_axioms(nn.GRU(8, 3).cuda(), torch.randn(24, 8), random_sentences)
    assert report["identity"].satisfied
