import itertools
import math

import mpmath
import pytest
import scipy.linalg
import scipy.stats
import sympy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import gradcheck

from liegroup import LiegroupError, so

SIZES = st.integers(1, 9)
SEEDS = st.integers(0, 2**32)
GAPS = st.sampled_from([0, 1e-15, 1e-12, 1e-9, 1e-6, 1e-4, 0.0199, 0.0201, 0.1])
ANGLES = st.one_of(st.floats(-math.pi, math.pi), GAPS, GAPS.map(lambda gap: math.pi - gap))


def rotations(size, count, seed=0):
    return so.haar(size, count, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def skews(size, count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return so.to_skew(torch.randn(count, so.dimension(size), generator=generator).double())


def planted(angles, fixed=0, seed=0):
    """Turn random planes by these angles, without exp."""
    blocks = [[[math.cos(a), -math.sin(a)], [math.sin(a), math.cos(a)]] for a in angles]
    matrix = torch.from_numpy(scipy.linalg.block_diag(*blocks, *[[[1.0]]] * fixed))
    (axes,) = rotations(len(matrix), 1, seed)
    return axes @ matrix @ axes.mT


def close(first, second, tolerance=1e-12):
    torch.testing.assert_close(first, second, rtol=0, atol=tolerance)


def precise(matrix):
    return mpmath.matrix(matrix.tolist())


def rounded(matrix):
    rows = [[float(mpmath.re(entry)) for entry in row] for row in matrix.tolist()]
    return torch.tensor(rows, dtype=torch.float64)


@given(SIZES, SEEDS)
def test_coordinates_are_those_of_the_basis(size, seed):
    x = skews(size, 3, seed)
    coordinates = so.to_coordinates(x)
    assert torch.equal(so.to_skew(coordinates), x)
    assert torch.equal(x, -x.mT)
    close(torch.tensordot(coordinates, so.basis(size, dtype=torch.float64), 1), x)


@given(st.integers(1, 5), SEEDS, st.floats(-4, 1.5))
def test_exp_agrees_with_mpmath(size, seed, power):
    x = skews(size, 1, seed)[0] * 10**power
    with mpmath.workdps(30):
        close(so.exp(x), rounded(mpmath.expm(precise(x))))


@given(SIZES, SEEDS, st.floats(-2, 2), st.floats(-2, 2))
def test_the_group_laws(size, seed, s, t):
    x, y, z = skews(size, 3, seed)
    a, b, c = so.exp(torch.stack([x, y, z]))
    identity = torch.eye(size, dtype=torch.float64)
    close(so.exp(0 * x), identity)
    close(so.exp(-x) @ a, identity)
    close(so.exp(-x), a.mT)
    close(so.exp(s * x) @ so.exp(t * x), so.exp((s + t) * x))
    ab, bc = so.exp(so.log(torch.stack([a @ b, b @ c])))
    close(so.exp(so.log(ab @ c)), so.exp(so.log(a @ bc)), 1e-9)


@given(st.integers(2, 5), SEEDS)
def test_the_bracket_agrees_with_mpmath_and_obeys_jacobi(size, seed):
    x, y, z = skews(size, 3, seed)
    close(so.bracket(x, y), rounded(precise(x) * precise(y) - precise(y) * precise(x)))
    cycle = [so.bracket(a, so.bracket(b, c)) for a, b, c in [(x, y, z), (y, z, x), (z, x, y)]]
    close(sum(cycle), 0 * x)


@given(SIZES, SEEDS)
def test_the_adjoint_action_is_a_representation_that_keeps_brackets(size, seed):
    (a, b), (x, y) = rotations(size, 2, seed), skews(size, 2, seed)
    close(so.exp(so.adjoint(a, x)), a @ so.exp(x) @ a.mT)
    close(so.adjoint(a, so.bracket(x, y)), so.bracket(so.adjoint(a, x), so.adjoint(a, y)))
    close(so.adjoint_matrix(a) @ so.to_coordinates(x), so.to_coordinates(so.adjoint(a, x)))
    close(so.adjoint_matrix(a @ b), so.adjoint_matrix(a) @ so.adjoint_matrix(b))


@settings(max_examples=150)
@given(st.lists(ANGLES, min_size=1, max_size=4), st.integers(1, 3), st.integers(0, 3), SEEDS)
def test_log_is_real_and_shortest_at_any_angles(angles, repeats, fixed, seed):
    rotation = planted(angles * repeats, fixed, seed)
    skew = so.log(rotation)
    assert torch.equal(skew, -skew.mT)
    close(torch.from_numpy(scipy.linalg.expm(skew.numpy())), rotation, 1e-10)
    length = math.hypot(*angles * repeats)
    assert so.to_coordinates(skew).norm().item() == pytest.approx(length, abs=1e-10)


@pytest.mark.parametrize(
    "diagonal", [[-1, -1], [-1, 1, -1], [-1] * 4, [1, -1, -1, 1, -1, -1, 1], [1], [1, 1]]
)
def test_log_of_exact_half_turns(diagonal):
    rotation = torch.tensor(diagonal, dtype=torch.float64).diag().requires_grad_()
    skew = so.log(rotation)
    close(so.exp(skew), rotation)
    (skew * skews(len(diagonal), 1)).sum().backward()
    assert rotation.grad.abs().max() < 100


@pytest.mark.parametrize("size", [3, 8, 65])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-5)])
def test_log_undoes_exp_in_a_batch(size, dtype, tolerance):
    batch = rotations(size, (2, 3000 // size**2 + 2)).to(dtype)
    close(so.exp(so.log(batch)), batch, tolerance)
    close(so.log(batch[1, 1]), so.log(batch)[1, 1], tolerance)


def test_log_keeps_the_digits_of_a_tiny_turn():
    x = skews(5, 4) * 1e-12
    close(so.log(so.exp(x)) * 1e12, x * 1e12, 1e-9)


def test_log_reads_a_rounded_matrix_as_its_nearest_rotation():
    matrix = rotations(4, 1)[0].round(decimals=4)
    close(so.exp(so.log(matrix)), torch.from_numpy(scipy.linalg.polar(matrix.numpy())[0]))


@pytest.mark.parametrize(
    "angles", [[0, 0], [1, 1], [1, -1], [0.3, 2], [math.pi - 1e-3, 1], [3.13, 3.13]]
)
def test_the_gradient_of_log(angles):
    assert gradcheck(so.log, planted(angles, fixed=1).requires_grad_())


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-12])
def test_the_gradient_of_log_undoes_that_of_exp_beside_a_half_turn(gap):
    x = so.log(planted([math.pi - gap, 1], fixed=1)).requires_grad_()
    (weights,) = skews(5, 1)
    (so.log(so.exp(x)) * weights).sum().backward()
    close(x.grad, weights, 1e-9)


def test_the_other_gradients():
    x, y = (skew.requires_grad_() for skew in skews(3, 2))
    a, b = (rotation.requires_grad_() for rotation in rotations(3, 2))
    assert gradcheck(lambda x: so.exp(so.to_skew(so.to_coordinates(x))), x)
    assert gradcheck(lambda x, y: so.bch(x, y, order=4), (x, y))
    assert gradcheck(lambda a, x: (so.adjoint(a, x), so.adjoint_matrix(a)), (a, x))
    assert gradcheck(so.distance, (a, b))
    assert torch.autograd.grad(so.distance(a, a), a)[0].isfinite().all()


@given(SIZES, SEEDS)
def test_distance_is_a_metric_that_rotations_keep(size, seed):
    a, b, c = rotations(size, 3, seed)
    angles = torch.linalg.eigvals(a.mT @ b).angle()
    close(so.distance(a, b), angles.norm() / math.sqrt(2), 1e-10)
    for other in [(b, a), (c @ a, c @ b), (a @ c, b @ c)]:
        close(so.distance(*other), so.distance(a, b), 1e-10)
    assert so.distance(a, a) < 1e-14
    assert so.distance(a, c) <= so.distance(a, b) + so.distance(b, c) + 1e-10


def test_haar_samples_are_uniform():
    angles = so.distance(torch.eye(3, dtype=torch.float64), rotations(3, 4000)).numpy()
    law = scipy.stats.kstest(
        angles, lambda angle: (angle - torch.tensor(angle).sin().numpy()) / math.pi
    )
    assert law.pvalue > 0.01
    ours = rotations(6, 2000)
    theirs = scipy.stats.special_ortho_group.rvs(6, 2000, random_state=0)
    close(torch.linalg.det(ours), torch.ones(2000).double())
    assert ours.mean(0).abs().max() < 0.04
    assert scipy.stats.ks_2samp(torch.einsum("bii", ours), theirs.trace(0, 1, 2)).pvalue > 0.01


def test_sympy_gives_every_coefficient_of_the_series():
    order = 5
    letters = sympy.symbols("x y", commutative=False)
    words = [w for n in range(order + 1) for w in itertools.product(letters, repeat=n)]
    rows = {sympy.Mul(*word): row for row, word in enumerate(words)}

    def cut(polynomial):
        terms = sympy.expand(polynomial).as_coefficients_dict().items()
        return sympy.Add(*(value * word for word, value in terms if word in rows))

    x, y = (sum(v**n / sympy.factorial(n) for n in range(order + 1)) for v in letters)
    excess, power, series = cut(x * y - 1), 1, 0
    for n in range(1, order + 1):
        power = cut(power * excess)
        series += power * sympy.Rational((-1) ** (n + 1), n)
    expected = torch.zeros(len(words), dtype=torch.float64)
    for word, value in cut(series).as_coefficients_dict().items():
        expected[rows[word]] = float(value)

    # Matrices that put a letter before a word obey no relation, so each word keeps its coefficient.
    prefixes = torch.zeros(2, len(words), len(words), dtype=torch.float64)
    for row, word in enumerate(words[1:], start=1):
        prefixes[letters.index(word[0]), row, words.index(word[1:])] = 1
    for degree in range(1, order + 1):
        kept = torch.tensor([len(word) <= degree for word in words])
        close(so.bch(*prefixes, order=degree)[:, 0], expected * kept, 1e-15)


@settings(max_examples=5)
@given(st.integers(3, 4), SEEDS)
def test_the_error_of_the_series_has_the_next_order(size, seed):
    x, y = (skew / skew.norm() for skew in skews(size, 2, seed))
    errors = []
    for step in (0.2, 0.1):
        with mpmath.workdps(25):
            product = mpmath.expm(precise(step * x)) * mpmath.expm(precise(step * y))
            exact = rounded(mpmath.logm(product))
        errors.append([(so.bch(step * x, step * y, order=n) - exact).norm() for n in range(1, 7)])
    slopes = (torch.tensor(errors[0]) / torch.tensor(errors[1])).log2()
    assert slopes.tolist() == pytest.approx([2, 3, 4, 5, 6, 7], abs=0.3)
    close(so.bch(step * x, step * y, order=20), exact, 1e-15)


def test_batches_broadcast_and_may_be_empty():
    a = rotations(3, 4)
    assert so.distance(a[:, None], a).shape == (4, 4)
    assert so.bch(skews(3, 4)[:, None], skews(3, 2), order=3).shape == (4, 2, 3, 3)
    assert so.exp(so.log(a[:0])).shape == (0, 3, 3)


@pytest.mark.cuda
def test_log_stays_on_the_device():
    rotation = planted([math.pi, 1]).cuda().requires_grad_()
    close(so.exp(so.log(rotation)), rotation, 1e-10)
    so.log(rotation)[0, 1].backward()
    assert rotation.grad.isfinite().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: so.log(torch.tensor([1.0, -1.0]).diag()), "reflection"),
        (lambda: so.log(2 * torch.eye(2)), "orthogonal"),
        (lambda: so.log(torch.full((2, 2), math.inf)), "finite"),
        (lambda: so.log(torch.eye(2).numpy()), "torch tensor, got ndarray"),
        (lambda: so.log(torch.eye(2).long()), "got torch.int64"),
        (lambda: so.log(torch.ones(2, 3)), r"\(\.\.\., N, N\)"),
        (lambda: so.exp(torch.full((2, 2), math.nan)), "finite, got NaN"),
        (lambda: so.exp(torch.eye(2)), "skew-symmetric"),
        (lambda: so.to_skew(torch.ones(4)), "1, 3, 6"),
        (lambda: so.distance(-torch.eye(3), -torch.eye(3)), "first .* reflection"),
        (lambda: so.bracket(torch.eye(2), torch.eye(3)), "share N"),
        (lambda: so.bracket(skews(2, 2), skews(2, 3)), "broadcast"),
        (lambda: so.bch(*skews(2, 2), order=0), "order must be at least 1"),
        (lambda: so.bch(*skews(2, 2), order=10**6), "order must be at most 20"),
        (lambda: so.haar(0), "at least 1"),
        (lambda: so.haar(3, (2, -1)), "shape must be at least 0"),
        (lambda: so.haar(3, dtype=torch.long), "dtype must be"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(LiegroupError, match=message):
        call()
