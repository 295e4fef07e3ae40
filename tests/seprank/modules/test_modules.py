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
from torch.nn.utils import parametrizations, prune, rnn

import seprank
from rnnscope import models
from seprank.modules.block import Block, precision
from seprank.modules.circuit import Problem
from seprank.modules.export import trace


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


def pools_and_norms(net, x, ids):
    x = x.mT
    parts = [F.avg_pool1d(x, 3, 2, 1), F.avg_pool1d(x, 3, 2, 1, True, False), F.lp_pool1d(x, 2, 2)]
    parts += [F.max_pool1d(x, 2, 1, 1, 2), F.max_pool1d(x, 3, ceil_mode=True), x.logcumsumexp(2)]
    parts += [F.adaptive_avg_pool1d(x, 1), F.adaptive_avg_pool1d(x, 3), F.adaptive_max_pool1d(x, 3)]
    parts += [F.avg_pool2d(x, 2, divisor_override=3), F.adaptive_max_pool2d(x, (3, 1))]
    parts += [F.group_norm(x, 2, *net.affine), F.instance_norm(x, None, None, *net.affine)]
    square = (x[0].triu(-1) + 9 * torch.eye(4)).flip(0)  # Its first pivot is zero.
    table, starts = net.embed.weight, torch.tensor([0, 1, 1])
    parts += [F.embedding_bag(ids, table, padding_idx=-1), F.embedding_bag(ids, table, mode="max")]
    parts += [F.embedding_bag(ids[0], table, starts, mode="sum", per_sample_weights=x[0, 0])]
    parts += [(x @ x.mT / 4).tril().matrix_exp(), torch.linalg.solve(square, x[0])]
    return torch.cat([part.flatten() for part in parts]).cumsum(0).sum()[None]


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
    "attention": lambda: Net(attention, query=parametrizations.weight_norm(nn.Linear(2, 2))),
    "activations": lambda: Net(
        activations, conv=nn.Conv1d(2, 2, 2, padding=1, groups=2), norm=nn.BatchNorm1d(2)
    ),
    "pools and norms": lambda: Net(pools_and_norms, 3, 4, affine=nn.Parameter(torch.randn(2, 4))),
    "indexing": lambda: Net(indexing, table=nn.Parameter(torch.randn(3, 3))),
}


@pytest.mark.parametrize("name", ZOO)
def test_the_circuit_gives_torchs_values(name):
    module = ZOO[name]().double()
    circuit = trace(module.eval(), Problem.checked(4, 3, 2, "vocabulary", "given"))
    block = Block(circuit, 9, 0, 0, None, 99)
    with precision(99):
        found = block.entries(lambda *_: None).astype(float)
    words = np.array(block.inputs())
    ids = [[*words[:2, row], *words[2:, column]] for row in range(9) for column in range(9)]
    assert len(set(map(tuple, ids))) == 81
    expected = [module(torch.tensor([each])).item() for each in ids]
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


def test_a_layer_that_reads_the_batch_as_its_sequence_is_refused():
    def one_unit(batch_first):
        lstm = nn.LSTM(1, 1, batch_first=batch_first)
        return Net(lambda net, x, _: net.lstm(x)[0][:, -1, 0], dim=4, width=1, lstm=lstm)

    assert seprank.certify_module(one_unit(True), length=4, dim=4).rank == 16
    with pytest.raises(seprank.SeprankError, match="batch_first"):
        seprank.certify_module(one_unit(False), length=4, dim=4)


def test_one_of_several_outputs_is_chosen():
    module = sides(lambda a, b: torch.stack([a * b, a + b], 1))
    assert [seprank.certify_module(module, length=4, dim=3, output=n).rank for n in (0, 1)] == [
        1,
        2,
    ]
    with pytest.raises(seprank.SeprankError, match="below the model's 2 outputs"):
        seprank.certify_module(module, length=4, dim=3, output=2)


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
        (lambda a, b: a * b + torch.rand_like(a), "is random"),
        (lambda a, b: (a * b).floor(), "aten.floor"),
        (lambda a, b: (a * b).long() * a, "aten._to_copy.* rounds"),
        (lambda a, b: a * torch.stack([a, b]).max(0)[1], "aten.max.* first result"),
        (lambda a, b: a if a.abs().sum() > 0 else b, "Python branch.* at test_modules.py"),
        (lambda a, b: a.data * b, r"\(1, 4\): it reads a tensor .* such as \.data"),
        (lambda a, b: a @ torch.ones(5), "RuntimeError at line .* inconsistent tensor size"),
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
        ({"dim": 4}, "id 3 outside its vocabulary"),
        ({"cut": 4}, "cut must be below"),
        ({"length": 10**6}, "length must be at most"),
        ({"weights": "trained"}, "weights must be"),
        ({"inputs": "words"}, "inputs must be"),
        ({"subject": 3}, "subject must be"),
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


def brute_force(module, length=4, dim=3, *, train=False):
    """The rank of the whole table in float64, after a few steps of training if asked."""
    ids = torch.tensor(list(itertools.product(range(dim), repeat=length)))
    module.double()
    for _ in range(3 * train):
        optimiser = torch.optim.SGD(module.train().parameters(), 0.1)
        optimiser.zero_grad()
        (module(ids) * torch.randn(len(ids))).mean().backward()
        optimiser.step()
    with torch.no_grad():
        values = torch.linalg.svdvals(module.eval()(ids).reshape(dim ** (length // 2), -1))
    rank = int((values > 1e-10 * values[0]).sum())
    assert rank == (values > 1e-14 * values[0]).sum(), "the gap must be clear"
    return rank


def bilinear(layer, width=4):
    """On two words of five, its rank is the layer's."""
    return Net(lambda net, x, _: (net.layer(x[:, 0]) * x[:, 1]).sum(-1), 5, width, layer=layer)


class LoRA(nn.Linear):
    """A frozen matrix of rank 1, and an adapter of rank 2 that ``eval()`` merges into it."""

    def __init__(self, merging=True):
        super().__init__(4, 4, bias=False)
        self.weight = nn.Parameter(torch.ones(4, 4), requires_grad=False)
        self.a, self.b = nn.Parameter(torch.eye(2, 4)), nn.Parameter(torch.zeros(4, 2))
        self.merging, self.merged = merging, False

    def train(self, mode=True):
        if self.merging and self.merged == mode:
            self.weight.data += (-1 if mode else 1) * (self.b @ self.a).detach()
            self.merged = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.merged else x @ (self.b @ self.a).T)


@pytest.mark.parametrize("training", [True, False])
def test_a_merging_adapter_counts_with_given_weights_and_is_refused_with_generic(training):
    with pytest.raises(seprank.SeprankError, match=r"frozen parameter layer\.weight.*LoRA"):
        seprank.certify_module(bilinear(LoRA()).train(training), length=2, dim=5)
    module = bilinear(LoRA())
    module.layer.b.data[:2] = torch.eye(2)
    before = module.train(training).layer.weight.clone()
    found = seprank.certify_module(module, length=2, dim=5, weights="given")
    assert module.layer.merged != training and torch.equal(module.layer.weight, before)
    assert found.lower == brute_force(module, 2, 5) == 3 and found.held == ()


def test_an_adapter_that_is_not_merged_or_has_a_free_base_has_its_generic_rank():
    module = bilinear(LoRA(merging=False))
    found = seprank.certify_module(module, length=2, dim=5)
    assert found.lower == brute_force(module, 2, 5, train=True) == 3
    assert found.held == ("frozen parameter layer.weight",)
    module = bilinear(LoRA()).requires_grad_()
    assert seprank.certify_module(module, length=2, dim=5).rank == 4
    assert torch.equal(module.layer.weight, torch.ones(4, 4)) and not module.layer.b.any()


@pytest.mark.parametrize(
    ("other", "rank"),
    [
        (lambda net, ids: F.embedding(ids, net.embed.weight[:], padding_idx=-3).sum((1, 2)), 2),
        (lambda net, ids: F.embedding_bag(ids, net.embed.weight, padding_idx=0).sum(1), 2),
        (lambda net, ids: net.embed.weight[1:].sum(), 2),
        (lambda net, ids: net.embed.weight.T[:, 0].sum(), 3),
        (lambda net, ids: F.embedding(ids, net.embed.weight, padding_idx=-1).sum((1, 2)), 3),
        (lambda net, ids: F.embedding_bag(ids, net.embed.weight).sum(1), 3),
        (lambda net, ids: net.twin(ids).sum((1, 2)), 3),
    ],
)
def test_a_padding_row_is_a_weight_unless_padded_lookups_are_its_only_use(other, rank):
    # The other use is of a second output, which trains the row though it is not certified.
    module = Net(lambda net, x, ids: ((x[:, 0] * x[:, 1]).sum(-1), other(net, ids))[0], 3, 3)
    module.embed, module.twin = nn.Embedding(3, 3, padding_idx=0), nn.Embedding(3, 3)
    module.twin.weight.data = module.embed.weight.data
    found = seprank.certify_module(module, length=2, dim=3)
    assert found.lower == rank
    assert found.held == (("padding row 0 of embed.weight",) if rank == 2 else ())


def test_a_padding_row_tied_to_the_output_layer_has_the_rank_that_training_gives():
    def first_logit(net, x, _):
        return net.head(net.layer(4 * x)[0][:, -1])[:, 0]

    module = Net(first_logit, layer=nn.GRU(2, 2, batch_first=True), head=nn.Linear(2, 3, False))
    module.embed = nn.Embedding(3, 2, padding_idx=0)
    module.head.weight = module.embed.weight
    found = seprank.certify_module(module, length=4, dim=3)
    assert found.rank == brute_force(module, train=True) == 9


def test_the_sentence_and_the_file_name_the_subject_and_what_is_held(tmp_path):
    def normed(net, x, _):
        return net.norm(x[:, 0] * x[:, 1] * net.scale * closed * torch.tensor([1.0, 2])).sum(-1)

    closed = torch.ones(2)
    module = Net(normed, 5, norm=nn.BatchNorm1d(2, affine=False), scale=torch.ones(2))
    module.register_buffer("unused", torch.ones(1))
    found = seprank.certify_module(module, length=2, dim=5, subject="the copy of m\x1b[2J\n.pt")
    assert str(found) == (
        r"rank = 2 for the copy of m\x1b[2J\n.pt, with generic weights at length 2, dim 5, cut 1, "
        "vocabulary inputs, holding fixed an unnamed tensor of shape (2,), "
        "buffer norm.running_mean, buffer norm.running_var, tensor scale"
    )
    found.save(tmp_path / "proof.json")
    assert seprank.recheck(tmp_path / "proof.json") == found


def cached(net, x, _):
    return (x[:, 0] * x[:, 1] * (1 + net.cache)).sum(-1)


class Caching(Net):
    def train(self, mode=True):
        self.cache = 2 * self.gate.detach()
        return super().train(mode)


def two_faced(net, x, _):
    plain = (x[:, 0] * x[:, 1])[:, 0]
    return plain if torch.compiler.is_exporting() else plain + net.gate * x.prod(1)[:, 1]


@pytest.mark.parametrize(
    ("module", "weights"),
    [
        (lambda: Net(two_faced, gate=1e-3), "its own"),
        (lambda: Net(two_faced, gate=1).bfloat16(), "its own"),
        (lambda: Net(two_faced, gate=nn.Parameter(torch.zeros(1))), "random"),
        (lambda: Caching(cached, gate=nn.Parameter(torch.ones(2))), "random"),
    ],
)
def test_a_graph_that_is_not_the_modules_forward_pass_is_refused(module, weights):
    with pytest.raises(seprank.SeprankError, match=f"own forward pass: at {weights} weights"):
        seprank.certify_module(module(), length=2, dim=3)


def test_rounding_and_inference_mode_are_no_mismatch():
    with torch.inference_mode():
        module = sides(lambda a, b: (a * b + 500) - 500 + (a + b).tanh()).half()
    assert seprank.certify_module(module, length=4, dim=3).rank == 9


def orthogonal(kind, rows):
    return lambda: parametrizations.orthogonal(nn.Linear(4, rows, False), orthogonal_map=kind)


def pruned():
    layer = nn.Linear(4, 4, False)
    return prune.custom_from_mask(layer, "weight", torch.ones(4, 4).triu(2))


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
@pytest.mark.parametrize(
    ("layers", "rank"),
    [
        ([pruned], 2),
        ([lambda: nn.utils.weight_norm(nn.Linear(4, 4, False)), orthogonal("cayley", 3)], 3),
        ([lambda: nn.utils.spectral_norm(nn.Linear(4, 4, False)), orthogonal("matrix_exp", 3)], 3),
        (
            [
                lambda: parametrizations.spectral_norm(nn.Linear(4, 4, False)),
                orthogonal("householder", 2),
            ],
            2,
        ),
    ],
)
def test_constrained_layers_have_the_rank_that_training_gives(layers, rank):
    layers = [layer() for layer in layers]
    module = bilinear(nn.Sequential(*layers, nn.ZeroPad1d((0, 4 - layers[-1].out_features))))
    found = seprank.certify_module(module, length=2, dim=5)
    assert found.lower == brute_force(module, 2, 5, train=True) == rank


@pytest.mark.parametrize(
    "layer",
    [
        nn.AvgPool1d(3, 1),
        nn.AdaptiveMaxPool1d(3),
        nn.GroupNorm(1, 2),
        lambda x: x.logcumsumexp(2)[..., 1::2],
    ],
)
def test_pools_and_norms_have_the_rank_of_their_table(layer):
    module = Net(lambda net, x, _: net.layer(x.mT).prod(-1).sum(-1), layer=layer)
    found = seprank.certify_module(module, length=4, dim=3, weights="given")
    assert found.lower == brute_force(module) < 9


def packing(layer, lengths, **options):
    def forward(net, x, ids):
        packed = rnn.pack_padded_sequence(x, lengths(ids), batch_first=True, **options)
        outputs, lengths_again = rnn.pad_packed_sequence(net.layer(packed)[0], total_length=5)
        return outputs[1:].prod(-1).sum(0) * lengths_again

    return Net(forward, 2, layer=layer)


def test_a_packed_batch_is_certified_if_its_lengths_are_full_and_named_if_not():
    for module in (
        packing(nn.GRU(2, 1), lambda ids: [ids.shape[1]] * len(ids)),
        packing(
            nn.LSTM(2, 1, bidirectional=True),
            lambda ids: (ids >= 0).sum(1).cpu(),
            enforce_sorted=False,
        ),
    ):
        assert seprank.certify_module(module, length=4, dim=2).rank == brute_force(module, 4, 2)
    for lengths in (lambda ids: (ids > 0).sum(1), lambda ids: [3]):
        with pytest.raises(
            seprank.SeprankError, match=r"pack_padded_sequence can be .* full length"
        ):
            seprank.certify_module(packing(nn.GRU(2, 1), lengths), length=4, dim=2)
