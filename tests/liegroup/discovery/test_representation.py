"""discover_representation, against planted algebras and on trained and untrained networks."""

import json
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag, expm, logm
from scipy.spatial.transform import Rotation

from liegroup import LiegroupError, discover_representation
from liegroup.discovery.representation.algebra import logarithm
from rnnscope import models


def unit(size, row, column):
    return np.outer(np.eye(size)[row], np.eye(size)[column])


def orthogonal(plus, minus=0):
    size, signs = plus + minus, [1] * plus + [-1] * minus
    pairs = [(i, j) for i in range(size) for j in range(i)]
    return [unit(size, i, j) - signs[i] * signs[j] * unit(size, j, i) for i, j in pairs]


def with_translations(linear, size):
    return [np.pad(one, (0, 1)) for one in linear] + [unit(size + 1, i, size) for i in range(size)]


def direct(first, second):
    left = [block_diag(one, 0 * second[0]) for one in first]
    return left + [block_diag(0 * first[0], one) for one in second]


TURN = orthogonal(2)
NAMED = {
    "so(3)": orthogonal(3),
    "so(2,1)": orthogonal(2, 1),
    "so(4)": orthogonal(4),
    "so(3,1)": orthogonal(3, 1),
    "so(2,2)": orthogonal(2, 2),
    "se(2)": with_translations(TURN, 2),
    "se(1,1)": with_translations(orthogonal(1, 1), 2),
    "se(3)": with_translations(orthogonal(3), 3),
    "se(2,1)": with_translations(orthogonal(2, 1), 3),
    "heisenberg": [unit(3, 0, 1), unit(3, 1, 2), unit(3, 0, 2)],
    "aff(1)": with_translations([np.eye(1)], 1),
    "abelian": direct(TURN, TURN),
}
LOOK_ALIKES = {
    "spiral": with_translations([TURN[0] + 0.2 * np.eye(2)], 2),
    "so(3) + R^3": direct(orthogonal(3), with_translations([], 3)),
    "filiform": with_translations([np.eye(3, k=1)], 3),
    "aff(1) + R": direct(NAMED["aff(1)"], TURN),
}
ALGEBRAS = NAMED | LOOK_ALIKES
seeds = st.integers(0, 2**32)


def fraction(values):
    return values - np.floor(values)  # Many times as fast as % 1.


def linear_model(matrices, start, readout=None, *, offset=0, noise=0, dtype=np.float64):
    matrices = np.asarray(matrices, dtype)

    def model(ids):
        states, key, found = np.tile(start, (len(ids), 1)).astype(dtype), np.ones((len(ids), 1)), []
        errors = 0
        for words in ids.numpy().T:
            states = np.einsum("bij,bj->bi", matrices.take(words, axis=0), states)
            if noise:  # A chaotic function of the sequence so far: repeatable, and of no low rank.
                key = fraction(key * (key + 97.3) * 13.7 + np.sqrt(words[:, None] + 2))
                errors = fraction(key * 1e3 * np.sqrt(np.arange(2, 2 + len(start)))) - 0.5
            found.append(states + 12**0.5 * noise * errors)
        outputs = np.stack(found, axis=1)
        return ((outputs if readout is None else outputs @ readout.T) + offset).astype(dtype)

    return model


def planted(name, seed, *, generators=None, shown=None, inverses=True, offset=0, **options):
    """Return a model and its matrices: random words, in a random and badly scaled basis."""
    random, basis = np.random.default_rng(seed), np.array(ALGEBRAS[name])
    mixing, size = np.linalg.qr(random.normal(size=(len(basis),) * 2))[0], basis.shape[-1]
    steps = 0.35 * np.tensordot(mixing, basis, 1)[:generators]
    matrices = expm(np.concatenate([steps, -steps]) if inverses else steps)
    readout = (random.normal(size=(size, size)) * 10 ** random.uniform(-3, 3, (size, 1)))[:shown]
    start, offset = random.normal(size=size), offset * readout @ random.normal(size=size)
    return linear_model(matrices, start, readout, offset=offset, **options), matrices


def discover_planted(name, seed, **options):
    model, matrices = planted(name, seed, **options)
    return discover_representation(model, len(matrices), length=12)


def discover_matrices(matrices, start=(0.3, 0.5, 0.8), **options):
    return discover_representation(linear_model(matrices, start, **options), len(matrices))


def turns(*vectors):
    return Rotation.from_rotvec(vectors).as_matrix()


@pytest.mark.parametrize("name", ALGEBRAS)
@settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
@given(seed=seeds, shown=st.sampled_from([None, 1]), offset=st.sampled_from([0, 30]))
def test_planted_algebras_get_their_name_and_look_alikes_none(name, seed, shown, offset):
    found = discover_planted(name, seed, shown=shown, offset=offset)
    assert found.name == (name if name in NAMED else None), found.verdict
    # One coordinate shows only one of three translations that nothing turns.
    hidden = 2 if shown and name == "so(3) + R^3" else 0
    assert found.algebra_dimension == len(ALGEBRAS[name]) - hidden, found.verdict
    assert found.error[12] < 1e-6


@pytest.mark.parametrize("name", ["so(3)", "so(2,1)", "se(2)", "heisenberg", "so(4)", "se(3)"])
def test_two_words_are_enough_in_float32(name):
    found = discover_planted(name, 0, generators=2, inverses=False, dtype=np.float32)
    assert found.name == name
    assert any("no inverse" in note for note in found.notes)


@settings(max_examples=30, phases=[Phase.explicit, Phase.generate])
@given(st.sampled_from(list(ALGEBRAS)), seeds, st.floats(-5, -1))
@example("se(1,1)", 343, -1.85)
@example("aff(1)", 0, -1.0)
def test_noise_may_take_a_name_away_but_never_changes_it(name, seed, exponent):
    found = discover_planted(name, seed, noise=10**exponent)
    assert found.name in (name, None), found.verdict
    assert found.algebra_dimension in (len(ALGEBRAS[name]), None), found.verdict
    if exponent < -4:
        assert found.algebra_dimension == len(ALGEBRAS[name]), found.verdict


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("abelian", (True, True, True, False)),
        ("heisenberg", (False, True, True, False)),
        ("se(2)", (False, False, True, False)),
        ("se(3)", (False, False, False, False)),
        ("so(2,1)", (False, False, False, True)),
    ],
)
def test_properties_and_structure_constants(name, flags):
    found = discover_planted(name, 1)
    assert (found.abelian, found.nilpotent, found.solvable, found.semisimple) == flags
    products = found.generators[:, None] @ found.generators
    wanted = np.tensordot(found.structure_constants, found.generators, 1)
    np.testing.assert_allclose(products - products.swapaxes(0, 1), wanted, atol=1e-8)


@pytest.mark.parametrize("offset", [0, 1000])
def test_the_matrices_are_the_planted_ones_in_another_basis(offset):
    model, matrices = planted("so(3)", 2, offset=offset)
    found = discover_representation(lambda ids: model(ids)[:, -1], [4, 0, 2])
    assert (found.dimension, found.affine) == ((4, True) if offset else (3, False))
    assert found.words == (4, 0, 2)
    u, v, w = found.matrices
    wanted = np.trace(matrices[2] @ matrices[0] @ matrices[4]) + found.affine
    assert np.trace(w @ v @ u) == pytest.approx(wanted)
    output = model(torch.tensor([[4, 0, 2]]))[0, -1]
    np.testing.assert_allclose(found.readout @ w @ v @ u @ found.start, output, rtol=1e-7)


@given(seeds)
def test_the_logarithm_agrees_with_scipy(seed):
    matrix = expm(np.random.default_rng(seed).uniform(-0.5, 0.5, (3, 3)))
    np.testing.assert_allclose(logarithm(matrix), logm(matrix), atol=1e-12)


GOLDEN = (1 + 5**0.5) / 2
FIFTHS = 2 * np.pi / 5 * np.array([[0, 1, GOLDEN], [1, GOLDEN, 0]]) / np.hypot(1, GOLDEN)


@pytest.mark.parametrize("noise", [0, 0.003])
@pytest.mark.parametrize(
    ("matrices", "reason"),
    [
        (turns(*FIFTHS), "finite group"),
        (turns([0, 0, 2 * np.pi / 7], [0, 0, -2 * np.pi / 7]), "finite group"),
        (turns([2.5, 0, 0], [0, 0.3, 0]), "several logarithms"),
        (0.8 * turns([0.4, 0, 0], [0, 0.4, 0]), "only decays"),
        ([np.exp(-0.1) * np.eye(3), np.exp(-0.25) * np.eye(3)], "no sequence of words undoes"),
        ([*turns([0.4, 0, 0], [0, 0.4, 0]), np.diag([1, 1, 0])], "erases"),
    ],
)
def test_what_is_no_lie_group_gets_its_matrices_and_a_reason(matrices, reason, noise):
    found = discover_matrices(matrices, noise=noise)
    assert reason in found.verdict
    assert found.dimension and found.name is None and found.algebra_dimension is None


def test_an_output_that_is_only_noise_does_not_hide_the_others():
    matrices = [block_diag(one, np.eye(3)) for one in turns([0.4, 0, 0], [0, 0.4, 0])]
    found = discover_matrices(matrices, (0.3, 0.5, 0.8, 0, 0, 1), noise=0.003)
    assert found.name == "so(3)"
    assert any("read as noise: 3, 4 and 5" in note for note in found.notes)


def test_a_faint_part_of_the_state_is_not_passed_over():
    matrices = [
        block_diag(unit(2, 0, 1) + np.eye(2), one) for one in turns([0.4, 0, 0], [0, 0.4, 0])
    ]
    matrices = [*matrices, *np.linalg.inv(matrices)]
    readout = np.array([[1, 0, 0.03, 0, 0]])
    found = discover_matrices(matrices, (0, 1, 0.3, 0.5, 0.8), readout=readout, noise=0.005)
    assert found.name is None and "second gap" in found.verdict


def with_noise(model, noise):
    """Add noise after the read-out, where it covers the outputs' faint directions."""

    def noisy(ids):
        outputs = model(ids)
        size = outputs.shape[-1]
        still = [np.eye(size)] * (int(ids.max()) + 1)
        return outputs + linear_model(still, np.zeros(size), noise=noise)(ids)

    return noisy


def stepping(name, step, start, readout, noise):
    steps = step * np.array(ALGEBRAS[name][:3])
    matrices = expm(np.concatenate([steps, -steps]))
    return with_noise(linear_model(matrices, start, np.array(readout)), noise), len(matrices)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "step", "start", "readout", "noise"),
    [
        ("heisenberg", 0.3, (0, 0, 1), [[0.1, 1, 0]], 0.01),
        ("so(3)", 0.003, (0.3, 0.5, 0.8), np.eye(3), 1e-4),
        ("so(3)", 0.003, (0, 0, 1), np.eye(3), 1e-4),
        ("se(2)", 0.01, (1, 0, 1), np.eye(3), 1e-3),
        ("se(2)", 0.1, (3, 1, 0.1), [[1, 0, 0]], 0.01),
        ("aff(1)", 0.1, (1, 0.1), [[1, 1], [1, 1.05]], 0.01),
    ],
)
def test_a_small_bracket_is_not_called_zero(name, step, start, readout, noise, seed):
    found = discover_representation(*stepping(name, step, start, readout, noise), seed=seed)
    right = name, len(ALGEBRAS[name])
    assert (found.name, found.algebra_dimension) in (right, (None, None)), found.verdict


@pytest.mark.parametrize(("noise", "name"), [(0, "abelian"), (1e-3, "abelian"), (0.1, None)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shifts_need_a_wider_gap(noise, name, dtype):
    steps = np.array(with_translations([], 2))
    matrices = expm(np.concatenate([steps, -steps]))
    found = discover_matrices(matrices, noise=noise * 0.8, dtype=dtype, readout=np.eye(3)[:2])
    assert found.name == name, found.verdict
    assert name or "look like shifts" in found.verdict


def test_phrases_between_a_prefix_and_a_suffix():
    matrices = turns([0.2, 0, 0], [0, 0.2, 0], [0, 0, 2], [1, 1, 0])
    model = linear_model(matrices, (0.3, 0.5, 0.8))
    found = discover_representation(model, [[0, 0], [1]], prefix=[2], suffix=[3], length=8)
    assert (found.name, found.words) == ("so(3)", ((0, 0), (1,)))
    output = found.readout @ found.matrices[1] @ found.matrices[0] @ found.start
    np.testing.assert_allclose(output, model(torch.tensor([[2, 0, 0, 1, 3]]))[0, -1])


def test_a_trained_gru_is_named_and_left_as_it_was():
    model = models.train_tracker("torus", width=48, length=16, steps=700, words_per_step=512)
    model.train()
    before = np.random.get_state()[1].copy(), torch.get_rng_state()  # noqa: NPY002
    found = discover_representation(model, 4, length=12)
    assert (found.dimension, found.name, found.algebra_dimension) == (4, "abelian", 2), (
        found.verdict
    )
    assert found.error[8] < 0.1 < found.error[48]
    assert model.training and all(one.grad_fn is None for one in model.parameters())
    assert (np.random.get_state()[1] == before[0]).all()  # noqa: NPY002
    assert torch.equal(torch.get_rng_state(), before[1])
    assert found.to_json() == discover_representation(model, 4, length=12).to_json()
    assert json.loads(found.to_json())["name"] == "abelian" and "abelian" in str(found)


@pytest.mark.parametrize(
    ("task", "wanted"), [("rotations", (3, "so(3)", 3)), ("planar-path", (4, "se(2)", 3))]
)
def test_the_exact_tasks(task, wanted):
    truth = models.tracking_task(task)
    found = discover_representation(truth, truth.words)
    assert (found.dimension, found.name, found.algebra_dimension) == wanted


def test_untrained_networks_get_no_algebra():
    cells = "gru", "lstm", "mingru", "ssm", "deltanet-negative"
    for seed, (cell, width) in enumerate(product(cells, (1, 2, 4, 16))):
        torch.manual_seed(seed)
        found = discover_representation(models.Tracker("torus", cell, width=width), 4, length=10)
        assert not found.algebra_dimension and found.name is None, (cell, width, found.verdict)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (linear_model([np.eye(3)] * 3, np.ones(3), noise=1), "no clear gap"),
        (lambda ids: torch.ones(len(ids), 2), "do not depend"),
    ],
)
def test_no_gap_means_no_answer(model, reason):
    found = discover_representation(model, 3)
    assert found.dimension is None and found.matrices is None and reason in str(found)
    assert json.loads(found.to_json())["dimension"] is None


def test_limits_and_bad_input():
    model = models.tracking_task("torus")
    assert "max_dimension is 3" in discover_representation(model, 4, max_dimension=3).verdict
    for options, message in [
        ({"max_queries": 100}, "max_queries is 100"),
        ({"length": 3}, "length must be"),
        ({"length": 10**9}, "length must be at most 256"),
        ({"max_dimension": 65}, "max_dimension must be at most 64"),
        ({"seed": -1}, "seed"),
    ]:
        with pytest.raises(LiegroupError, match=message):
            discover_representation(model, 4, **options)
    with pytest.raises(LiegroupError, match="NaN"):
        discover_representation(lambda ids: model(ids).log(), 4)
    with pytest.raises(LiegroupError, match="number of outputs"):
        discover_representation(lambda ids: torch.ones(len(ids), 1000), 4)
