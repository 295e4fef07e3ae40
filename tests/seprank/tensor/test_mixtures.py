from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st

from seprank import mixture, mixture_bounds
from seprank.errors import SeprankError, TooLargeError

SQUARE = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1]])


def planted(components, seed, height=7, width=8):
    random = np.random.default_rng(seed)
    return random.integers(1, 9, (height, components)) @ random.integers(1, 9, (components, width))


def assert_distributions(found):
    for part in (found.weights[None], found.left, found.right):
        assert part.min() >= 0
        np.testing.assert_allclose(part.reshape(len(part), -1).sum(axis=1).astype(float), 1)


@pytest.mark.parametrize("unit", [Fraction(1, 8), 0.125, np.float32(0.125)])
def test_the_least_mixture_can_exceed_the_rank(unit):
    bounds = mixture_bounds((SQUARE * unit).reshape(2, 2, 2, 2), (0, 1))
    assert (bounds.rank, bounds.lower, bounds.upper, bounds.exact) == (3, 4, 4, True)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 4), st.floats(0.3, 1))
def test_both_witnesses_hold_and_the_lower_bound_is_under_a_planted_size(seed, size, density):
    random = np.random.default_rng(seed)
    left, right = (random.integers(1, 4, s) * (random.random(s) < density) for s in [(5, size)] * 2)
    left[0, 0] = right[0, 0] = 1
    matrix = left @ right.T
    bounds = mixture_bounds(matrix, (0,), seed=seed)
    assert bounds.rank <= bounds.lower <= min(size, bounds.upper)
    assert (bounds.mixture.to_tensor() == matrix).all()
    assert all(isinstance(entry, Fraction) for entry in bounds.mixture.left.flat)
    assert len(bounds.mixture.weights) == bounds.upper
    assert_distributions(bounds.mixture)
    assert all(matrix[cell] > 0 for cell in bounds.fooling_set)
    for (row, column), (other_row, other_column) in combinations(bounds.fooling_set, 2):
        assert matrix[row, other_column] * matrix[other_row, column] == 0


@pytest.mark.parametrize("dtype", [int, np.float64, np.float32])
@pytest.mark.parametrize("components", [1, 2, 3, 4])
def test_the_bounds_meet_on_a_planted_mixture(components, dtype):
    matrix = planted(components, seed=components).astype(dtype)
    bounds = mixture_bounds(matrix, (0,))
    assert bounds.lower == bounds.upper == components
    np.testing.assert_allclose(bounds.mixture.to_tensor().astype(float), matrix, rtol=1e-5)


def test_the_bounds_stay_apart_when_no_witness_closes_them():
    # The slack matrix of a regular hexagon has rank 3 and non-negative rank 5.
    hexagon = np.array([np.roll([0, 0, 1, 2, 2, 1], shift) for shift in range(6)])
    bounds = mixture_bounds(hexagon, (0,))
    assert bounds.rank == 3
    assert 4 <= bounds.lower <= 5 <= bounds.upper
    assert not bounds.exact


def test_a_fit_finds_a_planted_mixture_on_any_axes():
    tensor = planted(3, seed=0, height=6, width=4).reshape(2, 3, 4).transpose(0, 2, 1)
    found = mixture(tensor, (0, 2), components=3)
    assert (found.left.shape, found.right.shape) == ((3, 2, 3), (3, 4))
    assert found.error < 1e-9
    assert_distributions(found)
    np.testing.assert_allclose(found.to_tensor(), tensor, rtol=1e-7)


def test_too_few_components_leave_the_error_that_is_reported():
    found = mixture(SQUARE / 8, (0,), components=3)
    assert found.error == pytest.approx(np.abs(found.to_tensor() - SQUARE / 8).sum() / 2)
    assert found.error > 0.05


def test_a_fit_leaves_tensorlys_backend_alone():
    with tensorly.backend_context("pytorch"):
        assert mixture(planted(2, seed=1), (0,), components=2).error < 1e-9
        assert tensorly.get_backend() == "pytorch"


def test_refusals():
    with pytest.raises(SeprankError, match="negative"):
        mixture([[1, -1]], (0,), components=1)
    with pytest.raises(SeprankError, match="only zeros"):
        mixture_bounds(np.zeros((2, 2)), (0,))
    with pytest.raises(SeprankError, match="components"):
        mixture(SQUARE, (0,), components=0)
    with pytest.raises(TooLargeError):
        mixture_bounds(np.ones((2, 300)), (0,))
