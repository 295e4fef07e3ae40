"""certify_module against torch's own values, exact fractions, and ranks known on paper."""

import itertools
import math
from fractions import Fraction

import flint
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import seprank
from rnnscope import models
from seprank.modules.arithmetic import precision
from seprank.modules.block import Block
from seprank.modules.circuit import Problem
from seprank.modules.tracing.export import trace


class Net(nn.Module):
    """``function(self, embedded words, ids)``, with any other parts as attributes."""

    def __init__(self, function, dim=3, width=2, **parts):
        super().__init__()
        self.function, self.embed = function, nn.Embedding(dim, width)
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, ids):
        return self.function(self, self.embed(ids), ids)


def recurrent(layer, dim=3, width=2):
    return Net(lambda net, x, _: net.layer(x)[0][:, -1].sum(-1), dim, width, layer=layer)


def sides(function):
    """A module that is ``function`` of one number from each side of four words."""

    def forward(net, x, _):
        return function(x[:, 0, 0] * x[:, 1, 1] + x[:, 1, 0], x[:, 2, 0] * x[:, 3, 1] + x[:, 3, 0])

    return Net(forward)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def attention(net, x, ids):
    causal = torch.ones(4, 4, dtype=torch.bool).tril()
    padding = (ids == 0) & (torch.arange(4) > 0)
    scores = (net.query(x) @ x.mT / math.sqrt(2)).masked_fill(~causal | padding[:, None], -math.inf)
    by_hand = (scores - scores.amax(-1, keepdim=True)).softmax(-1) @ x
    fused = F.scaled_dot_product_attention(x, x, x, is_causal=True)
    return (by_hand * fused).log_softmax(-1)[..., 0].mean(1)


def activations(net, x, _):
    x = x.cumsum(1)
    parts = [F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.softplus(30 * x), F.elu(x)]
    parts += [F.leaky_relu(x), x.clamp(-0.5, 0.25), x.abs() ** 0.3, x.sin(), x.cos(), x.cosh()]
    parts += [x.expm1(), (x * x).log1p(), x**-2, 2**x, x.max(1, keepdim=True)[0] - x, x.sinh()]
    parts += [F.normalize(x, dim=-1), F.rms_norm(x, [2]), x.var(1, keepdim=True) * x.cumprod(1)]
    parts += [net.norm(net.conv(x.mT)[..., :4]).mT, F.pad(x, (0, 0, 1, -1), value=2.0), 1 - x]
    return (torch.stack(parts).sum((1, 2, 3)) * torch.arange(1, len(parts) + 1)).sum()[None]


def indexing(net, x, ids):
    wrapped = (ids.to(torch.int8) * 100).long() % 3  # 200 overflows to −56.
    pairs = net.table[ids[:, 0], ids[:, 3]] + net.table[:, ids[:, 1] - 3].sum(0)
    last = x.gather(1, ((ids != 0).sum(1) % 4)[:, None, None].expand(-1, 1, 2))[:, 0]
    state = x.clone()
    state[:, 0] *= state[:, 3]
    state[:, [1, 2]] = F.one_hot(wrapped, 3)[:, :2, 1:].double()
    state.view(-1, 8)[:, -1].add_(1)
    same = (ids[:, 0] == ids[:, 2]).double()
    return pairs + last.prod(-1) + same * (state.flip(1) * x).sum((1, 2)) / 3


def transformer():
    layer = nn.TransformerEncoderLayer(4, 2, 3, batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(4).double()
    return Net(lambda net, x, _: net.layer(x, mask)[:, -1, 0], 3, 4, layer=layer)


ZOO = {
    "rnn": lambda: recurrent(nn.RNN(2, 2, 2, nonlinearity="relu", batch_first=True, dropout=0.5)),
    "gru": lambda: recurrent(nn.GRU(2, 2, batch_first=True, bidirectional=True)),
    "lstm": lambda: recurrent(nn.LSTM(2, 2, 2, batch_first=True, proj_size=1)),
    "transformer": transformer,
    "ssm": lambda: recurrent(models.SelectiveSSM(2, 2, modes=2, batch_first=True)),
    "deltanet": lambda: recurrent(models.DeltaNet(2, 2, head_size=2, batch_first=True)),
    "attention": lambda: Net(
        attention, query=nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))
    ),
    "activations": lambda: Net(
        activations, conv=nn.Conv1d(2, 2, 2, padding=1, groups=2), norm=nn.BatchNorm1d(2)
    ),
    "indexing": lambda: Net(indexing, table=nn.Parameter(torch.randn(3, 3))),
}


@pytest.mark.parametrize("name", ZOO)
def test_the_circuit_gives_torchs_values(name):
    module = ZOO[name]().double()
    block = Block(trace(module, Problem.checked(4, 3, 2, "vocabulary", "given")), 9, 0, 0, None, 99)
    with precision(99):
        found = block.entries(lambda *_: None).astype(float)
    words = np.array(block.inputs())
    ids = [[*words[:2, row], *words[2:, column]] for row in range(9) for column in range(9)]
    assert len(set(map(tuple, ids))) == 81
    expected = [module.eval()(torch.tensor([each])).item() for each in ids]
    np.testing.assert_allclose(found.ravel(), expected, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a + b) ** 2 - a * a - b * b,
        lambda a, b: (a - b) ** 3 * (a * b + 1),
        lambda a, b: (a * a - b * b) / (a + b),
        lambda a, b: 1 / (a * a + b * b + 1),
    ],
)
def test_a_rational_rank_is_that_of_exact_fractions(function):
    module = sides(function)
    table = [[Fraction(entry) for entry in row] for row in module.embed.weight.tolist()]
    numbers = [u[0] * v[1] + v[0] for u, v in itertools.product(table, repeat=2)]
    entries = [flint.fmpq(*function(a, b).as_integer_ratio()) for a in numbers for b in numbers]
    found = seprank.certify_module(module, length=4, dim=3, weights="given")
    assert found.arithmetic == "modular"
    assert found.lower == flint.fmpq_mat(9, 9, entries).rank() <= found.upper


@pytest.mark.parametrize(
    ("function", "rank"),
    [
        (lambda a, b: (a + b).exp(), 1),
        (lambda a, b: (a + b).tanh() * (1 + a.tanh() * b.tanh()) + (a + b).sin(), 4),
        (lambda a, b: torch.stack([a * b, a, b]).softmax(0).sum(0), 1),
        (lambda a, b: (a + b).relu() - (-a - b).relu(), 2),
        (lambda a, b: F.softplus(a * b / 4 + 100), 2),  # Past its threshold it is linear.
        (lambda a, b: torch.where((a + b).exp() > a.exp() * b.exp(), (a * b).exp(), a), 1),
        (lambda a, b: (a * b).sigmoid() + (-a * b).sigmoid() - 1, 0),
        (lambda a, b: (a * 0.1 - a * torch.tensor(0.1)) * b + (a + b).exp(), 1),
    ],
)
def test_cancellation_never_raises_the_rank(function, rank):
    found = seprank.certify_module(sides(function), length=4, dim=3)
    assert found.lower == rank
    assert found.stopped == "stalled" and found.rank is None
    assert "does not prove that it is no higher" in str(found)


def test_one_lstm_unit_has_the_full_rank_and_nothing_is_disturbed(capfd):
    module = recurrent(nn.LSTM(1, 1, batch_first=True), dim=4, width=1)
    before = {name: value.clone() for name, value in module.state_dict().items()}
    random, bits, stages = torch.get_rng_state(), flint.ctx.prec, set()
    found = seprank.certify_module(module, length=6, dim=4, progress=lambda s, *_: stages.add(s))
    assert (
        str(found) == "rank = 64 for generic weights at length 6, dim 4, cut 3, vocabulary inputs"
    )
    assert "eliminating a 64 × 64 block" in stages
    assert module.training and flint.ctx.prec == bits and torch.equal(random, torch.get_rng_state())
    assert all(torch.equal(value, before[name]) for name, value in module.state_dict().items())
    assert torch.backends.mkldnn.enabled and capfd.readouterr() == ("", "")


class Vectors(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)[0][:, -1].sum(-1)


@pytest.mark.parametrize(
    ("layer", "rank"),
    [
        (lambda: models.MinGRU(2, 3, batch_first=True), 3 + 1),
        (lambda: models.SelectiveSSM(2, 2, modes=3, batch_first=True), 2 * 3 + 1),
    ],
)
def test_a_layer_that_is_affine_in_its_state_has_the_states_size_plus_one(layer, rank):
    assert (
        seprank.certify_module(Vectors(layer()), length=4, dim=2, inputs="continuous").rank == rank
    )


def test_an_upper_bound_that_is_not_met_is_not_called_exact():
    # The state S has 4 numbers, but a linear readout w sees only the 2 numbers of S w.
    module = Vectors(models.DeltaNet(2, 2, head_size=2, batch_first=True))
    found = seprank.certify_module(module, length=4, dim=2, inputs="continuous")
    assert (found.lower, found.upper, found.rank) == (2 + 1, 4 + 1, None)


def test_a_budget_stops_the_search_where_there_is_no_upper_bound():
    module = Vectors(nn.RNN(1, 1, batch_first=True))
    found = seprank.certify_module(module, length=2, dim=1, inputs="continuous", budget=20)
    assert (found.lower, found.upper, found.stopped, found.exact) == (20, None, "budget", False)
    with pytest.raises(seprank.TooLargeError, match="lower budget"):
        seprank.certify_module(module, length=2, dim=1, inputs="continuous", budget=10**6)


def test_only_free_numbers_are_drawn():
    def rank(module, **options):
        return seprank.certify_module(module, length=2, dim=4, **options).lower

    def dot(net, x, _):
        return (net.scale * x[:, 0] * x[:, 1]).sum(-1)

    module = Net(dot, 4, 4, scale=nn.Parameter(torch.tensor([1.0, 2, 0, 0])))
    assert (rank(module), rank(module, weights="given")) == (4, 2)
    module.embed.padding_idx = 0
    module.embed.weight.data[0] = 0
    assert rank(module) == 3
    module.scale.requires_grad_(False)
    assert rank(module) == 2

    tied = Net(lambda net, x, ids: ((x - net.twin(ids))[:, 0] * x[:, 1]).sum(-1), 4, 2)
    tied.twin = nn.Embedding(4, 2)
    tied.twin.weight.data = tied.embed.weight.data
    assert rank(tied) == 0


def test_mixing_the_batch_adds_nothing():
    module = sides(lambda a, b: a * b + (a * b - (a * b).mean(0)) ** 2)
    assert seprank.certify_module(module, length=4, dim=3).lower == 1


@pytest.mark.parametrize("kink", [torch.relu, lambda x: (x * x).sqrt()])
def test_a_kink_limits_the_claim_to_nearby_weights(kink):
    found = seprank.certify_module(sides(lambda a, b: kink(a + b)), length=4, dim=3)
    assert found.scope == "local" and "the random weights tried and all near them" in str(found)


def test_a_zero_divisor_in_an_unused_branch_is_harmless():
    def guarded(net, x, ids):
        return torch.where(ids[:, 0] > 0, x[:, 1, 0] / (x[:, 0, 0] * ids[:, 0]), x[:, 1, 1])

    assert seprank.certify_module(Net(guarded), length=2, dim=3).lower == 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: a * b + torch.rand_like(a), "aten.rand.* random"),
        (lambda a, b: (a * b).floor(), "aten.floor"),
        (lambda a, b: (a * b).long() * a, "aten._to_copy.* rounds"),
        (lambda a, b: a * torch.stack([a, b]).max(0)[1], "aten.max.* first result"),
        (lambda a, b: a if a.sum() > 0 else b, "Python branch"),
        (lambda a, b: torch.stack([a, b], 1), r"one number for each sequence.*\(1, 2\)"),
        (lambda a, b: a * b - math.inf, "infinite"),
        (lambda a, b: (-1 - (a * b) ** 2).sqrt(), "undefined"),
        (lambda a, b: 1 / ((a + b) ** 2 - a * a - b * b - 2 * a * b), "divides by zero"),
    ],
)
def test_what_has_no_exact_value_is_refused(function, message):
    with pytest.raises(seprank.SeprankError, match=message):
        seprank.certify_module(sides(function), length=4, dim=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 4}, "index 3 among 3"),
        ({"cut": 4}, "cut must be below"),
        ({"length": 10**6}, "length must be at most"),
        ({"weights": "trained"}, "weights must be"),
        ({"inputs": "words"}, "inputs must be"),
        ({"budget": 0}, "budget must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(seprank.SeprankError, match=message):
        seprank.certify_module(sides(torch.mul), **{"length": 4, "dim": 3} | options)


class Aliases(nn.Module):
    """Each term is a weight less the same weight reached in another way, so the output is 0."""

    def __init__(self):
        super().__init__()
        self.embed, self.layer = nn.Embedding(3, 2), nn.Linear(1, 1, bias=False)
        self.closure = lambda x: self.layer(x)
        self.register_buffer("buffer", self.layer.weight.detach())
        self.frozen = nn.Parameter(self.layer.weight.data, requires_grad=False)
        self.attribute = self.layer.weight.detach()

    def forward(self, ids):
        x = self.embed(ids)
        z = x.sum((1, 2))[:, None] ** 4
        others = self.closure(z) + z * (self.buffer + self.frozen + self.attribute)
        attention = nn.functional.scaled_dot_product_attention(x, x, x, scale=0.5)
        by_hand = (x @ x.mT * 0.5).softmax(-1) @ x
        return (others - 4 * self.layer(z))[:, 0] + (attention - by_hand)[:, -1, 0]


def test_a_weight_is_one_weight_however_it_is_reached_and_attention_rounds_nothing():
    assert seprank.certify_module(Aliases(), length=4, dim=3).lower == 0
