import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
import tensorly
import torch
from hypothesis import given
from hypothesis import strategies as st

from seprank import (
    cut_spectra,
    matricize,
    rank_profile,
    schmidt,
    separation_rank,
    spectrum,
    unmatricize,
)
from seprank.errors import SeprankError, TooLargeError

HILBERT = np.array([[Fraction(1, i + j + 1) for j in range(12)] for i in range(12)])


@st.composite
def tensors(draw):
    shape = tuple(draw(st.lists(st.integers(1, 3), min_size=1, max_size=5)))
    rows = tuple(draw(st.permutations(range(len(shape))))[: draw(st.integers(0, len(shape)))])
    return np.random.default_rng(draw(st.integers(0, 10**6))).integers(-1, 2, shape), rows


def test_matricization_is_row_major():
    assert matricize(np.arange(8).reshape(2, 2, 2), (0,)).tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]


@given(tensors())
def test_every_entry_goes_where_definition_1_puts_it_and_comes_back(case):
    tensor, rows = case
    matrix = matricize(tensor, rows)
    for index in itertools.product(*map(range, tensor.shape)):
        place = [0, 0]
        for axis in (*rows, *(a for a in range(tensor.ndim) if a not in rows)):
            side = int(axis not in rows)
            place[side] = place[side] * tensor.shape[axis] + index[axis]
        assert matrix[tuple(place)] == tensor[index]
    assert (unmatricize(matrix, rows, tensor.shape) == tensor).all()


def test_a_torch_tensor_keeps_its_type_and_gradient():
    tensor = torch.arange(24.0).reshape(2, 3, 4).requires_grad_()
    matrix = matricize(tensor, (2, 0))
    assert matrix.requires_grad
    assert torch.equal(unmatricize(matrix, (2, 0), tensor.shape), tensor)
    assert separation_rank(tensor, (2, 0)) == 2


@given(tensors())
def test_the_rank_is_sympys_in_every_number_type(case):
    tensor, rows = case
    expected = sympy.Matrix(matricize(tensor, rows)).rank()
    thirds = tensor * Fraction(1, 3)
    for form in (tensor, tensor.tolist(), thirds, tensor / 3, torch.tensor(tensor) / 3):
        assert separation_rank(form, rows) == spectrum(form, rows).rank == expected


def test_the_hilbert_matrix_has_full_rank_only_in_exact_entries():
    assert separation_rank(HILBERT, (0,)) == 12
    assert separation_rank(sympy.Matrix(HILBERT), (0,)) == 12
    assert separation_rank(sympy.Array(HILBERT.tolist()), (0,)) == 12
    rounded = spectrum(HILBERT.astype(float), (0,))
    assert (rounded.rank, rounded.exact) == (11, False)
    assert rounded.gap < 1000


def test_precise_values_multiply_to_the_determinant():
    precision = mpmath.mp.prec
    found = spectrum(HILBERT, (0,), digits=60)
    assert mpmath.mp.prec == precision
    determinant = sympy.Matrix(HILBERT).det()
    with mpmath.workdps(80):
        assert abs(mpmath.fprod(found.singular_values) * determinant.q / determinant.p - 1) < 1e-58
    plain = spectrum(HILBERT, (0,))
    np.testing.assert_allclose(plain.singular_values, found.singular_values.astype(float), 1e-12)
    assert found.entropy == pytest.approx(plain.entropy)


def test_more_digits_do_not_turn_rounding_into_rank():
    outer = np.outer([0.1, 0.7, 0.3], [0.3, 0.9, 1.1])
    assert spectrum(outer, (0,), digits=40).rank == 1
    assert spectrum(outer, (0,), digits=40, tolerance=0).rank > 1


def test_mpmath_entries_are_read_at_their_own_precision():
    with mpmath.workdps(50):
        assert spectrum(mpmath.hilbert(14), (0,), digits=30).rank == 14


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_the_tolerance_follows_the_dtype(dtype):
    left, right = torch.rand(2, 300, generator=torch.Generator().manual_seed(0)).to(dtype)
    outer = torch.outer(left, right)
    assert separation_rank(outer, (0,)) == 1
    assert separation_rank(torch.eye(300, dtype=dtype), (0,)) == 300
    if dtype != torch.bfloat16:
        assert separation_rank(outer.numpy(), (0,)) == 1


@pytest.mark.parametrize(
    "matrix",
    [
        [[2**63, 2**63 + 1], [-1, -1]],
        [[10**400, 10**400 + 1], [1, 1]],
        np.array([[2**62, 2**62 + 1], [1, 1]]),
        np.array([[True, False], [True, True]]),
        np.eye(2) * 1.7e308,
        np.eye(2) * 1e-310,
    ],
)
def test_extreme_entries_keep_their_rank(matrix):
    found = spectrum(matrix, (0,))
    assert found.rank == separation_rank(matrix, (0,)) == 2
    assert np.isfinite(found.singular_values).all()


@pytest.mark.parametrize("dtype", [int, float])
def test_the_zero_tensor(dtype):
    zero = np.zeros((2, 3, 2), dtype)
    found = spectrum(zero, (1,))
    assert (found.rank, found.entropy, found.gap) == (0, 0, math.inf)
    assert spectrum(zero, (1,), digits=20).rank == 0
    assert (schmidt(zero, (1,)).to_tensor() == zero).all()


def test_the_gap_and_a_chosen_tolerance():
    found = spectrum(np.diag([4.0, 2.0, 1e-3]), (0,), tolerance=0.01)
    assert (found.rank, found.gap) == (2, pytest.approx(2000))
    assert found.entropy == pytest.approx(-(0.8 * math.log(0.8) + 0.2 * math.log(0.2)))


def test_tensorlys_backend_neither_matters_nor_changes():
    with tensorly.backend_context("pytorch"):
        assert separation_rank(np.ones((2, 2, 2)), (0,)) == 1
        assert tensorly.get_backend() == "pytorch"


def test_two_independent_pairs_have_rank_1_in_the_middle():
    pairs = np.multiply.outer(np.eye(4), np.eye(4))
    assert rank_profile(pairs) == (4, 1, 4)
    entropies = [cut.entropy for cut in cut_spectra(pairs)]
    assert entropies == pytest.approx([math.log(4), 0, math.log(4)])


@given(tensors(), st.integers(0, 4))
def test_schmidt_terms_rebuild_the_tensor_and_know_their_error(case, kept):
    tensor, rows = case
    terms = schmidt(tensor, rows)
    assert terms.rank == separation_rank(tensor, rows)
    np.testing.assert_allclose(terms.to_tensor(), tensor, atol=1e-12)
    for side in (terms.left, terms.right):
        flat = side.reshape(terms.rank, math.prod(side.shape[1:]))
        np.testing.assert_allclose(flat @ flat.T, np.eye(terms.rank), atol=1e-12)
    best = terms.truncate(kept)
    distance = np.linalg.norm(best.to_tensor() - tensor)
    assert best.error == pytest.approx(distance, abs=1e-12)
    assert best.relative_error * np.linalg.norm(tensor) == pytest.approx(distance, abs=1e-12)


@pytest.mark.parametrize(
    ("tensor", "rows", "cause"),
    [
        (np.ones((2, 2)), (0, 0), "repeated"),
        (np.ones((2, 2)), (2,), "out of range"),
        (np.ones((2, 2)), (-1,), "out of range"),
        (np.ones((2, 2)), (0.0,), "integer"),
        (np.ones((2, 2)), 1, "list the axes"),
        (np.array([[1, np.nan]]), (0,), "NaN"),
        (torch.tensor([[1, math.inf]]), (0,), "infinity"),
        ([[Fraction(1), math.nan]], (0,), "NaN"),
        ([[1, 2], [3]], (0,), "ragged"),
        (np.ones((0, 2)), (0,), "empty"),
        (np.ones((2, 2), complex), (0,), "real"),
        ([["a"]], (0,), "real"),
        (sympy.Matrix([[sympy.Symbol("x")]]), (0,), "real"),
        (np.ma.masked_equal([[1, 2]], 1), (0,), "masked"),
    ],
)
def test_bad_input_is_refused_by_name(tensor, rows, cause):
    with pytest.raises(SeprankError, match=cause):
        separation_rank(tensor, rows)


def test_limits_and_mismatches_are_refused():
    with pytest.raises(TooLargeError, match="too large"):
        spectrum(np.broadcast_to(1.0, (10,) * 12), (0,))
    with pytest.raises(TooLargeError, match="shorter side"):
        spectrum(np.eye(300), (0,), digits=30)
    with pytest.raises(SeprankError, match="matricizes to"):
        unmatricize(np.ones((3, 2)), (0,), (2, 3))
    with pytest.raises(SeprankError, match="size of each axis"):
        unmatricize(np.ones((2, 2)), (0,), 4)
    with pytest.raises(SeprankError, match="tolerance"):
        spectrum(np.eye(2), (0,), tolerance=math.nan)
