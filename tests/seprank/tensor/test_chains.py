import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import tensorly
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorly.cp_tensor import CPTensor
from tensorly.decomposition import tensor_train, tucker
from tensorly.tt_tensor import TTTensor, pad_tt_rank

from seprank import cut_spectra, matricize, rank_profile, schmidt, separation_rank, spectrum
from seprank.errors import SeprankError, TooLargeError


@st.composite
def chains(draw):
    shape = draw(st.lists(st.integers(1, 3), min_size=2, max_size=5))
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    dtype = draw(st.sampled_from([int, np.float64, np.float32]))
    rows = draw(st.permutations(range(len(shape))))[: draw(st.integers(0, len(shape)))]

    def entries(*size):
        return random.integers(-2, 3, size).astype(dtype)

    if draw(st.booleans()):
        rank = draw(st.integers(1, 5))
        return CPTensor((entries(rank), [entries(size, rank) for size in shape])), rows
    bond = [1, *random.integers(1, 5, len(shape) - 1), 1]
    return TTTensor([entries(bond[t], size, bond[t + 1]) for t, size in enumerate(shape)]), rows


def assert_same_spectrum(found, expected):
    assert found.rank == expected.rank
    np.testing.assert_allclose(
        found.singular_values[: found.rank], expected.singular_values[: found.rank], rtol=1e-9
    )


@given(chains())
def test_a_chain_agrees_with_tensorlys_dense_form(case):
    chain, rows = case
    dense = chain.to_tensor().astype(int)
    assert (matricize(chain, rows) == matricize(dense, rows)).all()
    assert separation_rank(chain, rows) == separation_rank(dense, rows)
    assert_same_spectrum(spectrum(chain, rows), spectrum(dense, rows))
    assert rank_profile(chain) == rank_profile(dense)
    for found, expected in zip(cut_spectra(chain), cut_spectra(dense), strict=True):
        assert_same_spectrum(found, expected)


def test_room_in_the_bonds_is_not_rank():
    train = tensor_train(np.ones((2, 2, 2, 2)), rank=10)
    assert rank_profile(train) == (1, 1, 1)
    assert rank_profile(TTTensor(pad_tt_rank(train.factors, n_padding=8))) == (1, 1, 1)


def test_terms_that_cancel_leave_rank_0():
    column = np.random.default_rng(0).random((3, 1))
    factors = [column * [1, 3], column * [1, 1 / 3], column * [0.7, -0.7]]
    assert rank_profile(CPTensor((None, factors))) == (0, 0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("left_over", [0, 1])
def test_the_noise_of_a_cancellation_is_counted_at_no_cut(dtype, left_over):
    """Two terms cancel across the first bond, and a far smaller third may remain."""
    random = np.random.default_rng(0)
    word, ending = random.random(3), random.random((3, 4))
    head = np.stack([3 * word, -word, left_over * 1e-3 * random.random(3)], axis=1)[None]
    second = np.stack([ending / 3, ending, np.outer(random.random(3), random.random(4))])
    cores = [head, second, random.normal(size=(4, 3, 4)), random.normal(size=(4, 3, 1))]
    train = TTTensor([core.astype(dtype) for core in cores])
    assert rank_profile(train) == (left_over, left_over, 3 * left_over)
    assert separation_rank(train, (0, 1)) == left_over
    assert separation_rank(train, (0, 2)) == 3 * left_over
    assert schmidt(train, (0, 1)).rank == spectrum(train, (0, 1), digits=20).rank == left_over


def test_exact_cores_give_a_rank_that_floats_lose():
    nearly = np.array([[1, 1], [1, 1 + Fraction(1, 10**30)]])
    assert rank_profile(CPTensor((np.array([1, 1]), [nearly] * 40))) == (2,) * 39
    assert rank_profile(TTTensor([nearly[None], nearly[:, :, None]])) == (2,)


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_a_long_train_neither_overflows_nor_underflows(scale):
    copy = np.zeros((3, 3, 3))
    copy[range(3), range(3), range(3)] = scale
    ends = np.eye(3)[None] * [1, 2, 4], np.eye(3)[:, :, None]
    for found in cut_spectra(TTTensor([ends[0], *[copy] * 298, ends[1]])):
        logs = np.log10(found.singular_values) + found.log10_scale
        np.testing.assert_allclose(logs, np.log10([4, 2, 1]) + 298 * math.log10(scale), atol=1e-9)


def test_a_term_that_one_side_starves_and_the_other_feeds_is_kept():
    def diagonal(first, second):
        return np.einsum("ab,aw->awb", np.diag([first, second]), np.eye(2))

    cores = [diagonal(1e50, 1e-50)] * 20 + [diagonal(1e-50, 1e50)] * 20
    train = TTTensor([np.eye(2)[None], *cores, np.eye(2)[:, :, None]])
    for found in cut_spectra(train):
        np.testing.assert_allclose(found.singular_values, [1, 1])


def test_the_cores_are_not_copied():
    random = np.random.default_rng(0)
    cores = [random.normal(size=(8, 100, 8)) for _ in range(200)]
    train = TTTensor([cores[0][:1], *cores, cores[0][:, :, :1]])
    rank_profile(TTTensor([np.ones((1, 2, 1))] * 2))  # Loads LAPACK, which is not to be counted.
    tracemalloc.start()
    assert set(rank_profile(train)) == {8}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(core.nbytes for core in cores) / 4


def test_torch_cores_under_either_backend():
    with tensorly.backend_context("pytorch"):
        train = tensor_train(torch.eye(4).reshape(2, 2, 2, 2), rank=4)
        assert rank_profile(train) == (2, 4, 2)
    assert rank_profile(train) == (2, 4, 2)


def test_refusals():
    long = TTTensor([np.ones((1, 5, 1))] * 60)
    assert separation_rank(long, range(30, 60)) == 1
    with pytest.raises(TooLargeError, match="too large"):
        separation_rank(long, range(0, 60, 2))
    with pytest.raises(TooLargeError, match="too large"):
        matricize(long, (0,))
    with pytest.raises(SeprankError, match="NaN"):
        rank_profile(TTTensor([np.full((1, 2, 1), np.nan)] * 2))
    with pytest.raises(SeprankError, match="to_tensor"):
        separation_rank(tucker(np.eye(3), rank=[2, 2]), (0,))
