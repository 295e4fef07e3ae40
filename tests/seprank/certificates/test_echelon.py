"""Block elimination against FLINT, Python's integers and planted ranks."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest.mock import patch

import flint
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import seprank
from rnnscope_core.results import silent
from seprank import SeprankError
from seprank.certificates import echelon, field
from seprank.certificates.echelon import rank_modulo

PRIME = next(field.primes())
LARGEST = 2**22 - 6  # No reduction leaves more.
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICES = [
    pytest.param(None, id="numpy"),
    pytest.param(torch.device("cpu"), id="torch"),
    pytest.param(torch.device("cuda"), id="cuda", marks=NEEDS_CUDA),
]


def flint_rank(matrix, prime):
    return flint.nmod_mat(*matrix.shape, matrix.ravel().tolist(), prime).rank()


def planted(rows, columns, rank, seed=0):
    """Shuffle a product of two triangular factors, which has exactly that rank."""
    draws = np.random.default_rng(seed)
    left, right = (
        np.tril(draws.integers(-PRIME // 2 + 1, PRIME // 2, (side, rank)), -1) + np.eye(side, rank)
        for side in (rows, columns)
    )
    return field.product(draws.permutation(left), draws.permutation(right).T, PRIME)


@st.composite
def awkward_matrices(draw):
    prime = draw(st.sampled_from([2, 3, 101, 1_048_573, PRIME]))
    rows, columns = draw(st.integers(1, 30)), draw(st.integers(1, 30))
    draws = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(st.sampled_from(["low rank", "sparse", "largest"]))
    if kind == "low rank":
        rank = draw(st.integers(0, min(rows, columns)))
        matrix = draws.integers(0, prime, (rows, rank)) @ draws.integers(0, prime, (rank, columns))
    elif kind == "sparse":
        matrix = draws.integers(0, prime, (rows, columns)) * (draws.random((rows, columns)) < 0.1)
    else:
        matrix = draws.choice([-1, 1], (rows, columns)) * (prime // 2)
    for lines in (matrix, matrix.T):
        lines[: draw(st.integers(0, len(lines) // 2))] = lines[-1] * draw(st.integers(0, 1))
    return matrix, prime


@pytest.mark.parametrize("device", DEVICES)
@settings(max_examples=120)
@given(awkward_matrices(), st.integers(1, 9))
def test_the_rank_is_flints_over_many_small_panels(device, case, panel):
    matrix, prime = case
    with (
        patch.object(echelon, "TERMS", panel),
        patch.multiple(echelon, TILE=11, _CACHED_ENTRIES=40, _DEVICE_ENTRIES=7 * echelon.TERMS),
    ):
        assert rank_modulo(matrix, prime, device=device) == flint_rank(matrix, prime)


@given(awkward_matrices(), st.integers(1, 5))
def test_the_rank_is_flints_when_threads_share_the_tiles(case, panel):
    matrix, prime = case
    residues = field.reduce(matrix.astype(float), prime).astype(np.float32)
    with (
        patch.object(echelon, "TERMS", panel),
        patch.object(echelon, "TILE", 7),
        ThreadPoolExecutor(3) as pool,
    ):
        found = echelon.rank_of_residues(residues, prime, pool.map, None, silent)
    assert found == flint_rank(matrix, prime)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(700, 560, 530), (560, 1100, 513)], ids=str)
def test_a_planted_rank_is_found_with_whole_panels(device, shape):
    assert rank_modulo(planted(*shape), PRIME, device=device) == shape[2]


def test_the_panel_is_the_longest_whose_sums_float64_holds():
    assert PRIME / 2 + 2 < LARGEST + 1
    assert echelon.TERMS * LARGEST**2 + 2 * LARGEST < 2**53 < (echelon.TERMS + 1) * LARGEST**2


@given(st.integers(2**29, (2**53 - 2**23) // PRIME - 1), st.sampled_from([-1, 1]))
def test_a_reduction_is_exact_and_small_where_rounding_is_closest(multiple, sign):
    numbers = sign * (multiple * PRIME + np.r_[-3:4, PRIME // 2 - 3 : PRIME // 2 + 5])
    reduced = field.reduce(numbers.astype(float), PRIME).astype(np.int64)
    assert abs(reduced).max() <= LARGEST
    assert not ((reduced - numbers) % PRIME).any()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sign", [-1, 1])
def test_an_update_is_exact_at_the_bound_and_not_past_it(device, sign):
    def is_exact(terms):
        draws = np.random.default_rng(0)
        shapes = (8, 8), (8, terms), (terms, 8)
        target, left, right = (LARGEST - draws.integers(0, 2, shape) for shape in shapes)
        target, left = -sign * target, sign * left
        worker = echelon.Host(PRIME, map) if device is None else echelon.Device(PRIME, device)
        found, narrow = (worker.store(one.astype(np.float32)) for one in (target, left))
        list(worker.update(found, narrow, worker.store(right.astype(float))))
        return not ((worker.fetch(found).astype(np.int64) - target + left @ right) % PRIME).any()

    assert is_exact(echelon.TERMS)
    assert not is_exact(echelon.TERMS + 1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_whole_panel_of_the_largest_residues_cancels_exactly(device):
    draws, terms = np.random.default_rng(0), echelon.TERMS
    left, right = (PRIME // 2 - draws.integers(0, 2, shape) for shape in ((9, terms), (terms, 9)))
    matrix = np.block([[np.eye(terms, dtype=int), right], [left, left @ right]])
    assert rank_modulo(matrix, PRIME, device=device) == terms
    matrix[-1, -1] += 1
    assert rank_modulo(matrix, PRIME, device=device) == terms + 1


def test_threads_give_the_same_proof_and_are_left_as_they_were():
    def proof(threads):
        with threadpool_limits(threads):
            before = threadpool_info()
            found = seprank.certify(width=14, dim=14, depth=2, length=4, inputs="continuous")
            assert threadpool_info() == before
        return found.to_dict()

    assert proof(2) == proof(1)


def test_progress_moves_during_elimination():
    seen = []
    rank_modulo(planted(1600, 700, 600), PRIME, progress=lambda *report: seen.append(report))
    assert {(stage, total) for stage, _, total in seen} == {
        ("eliminating a 1,600 × 700 block", 100)
    }
    counts = [done for _, done, _ in seen]
    assert (counts[0], counts[-1]) == (0, 100)
    assert len(set(counts)) > 3
    assert all(a <= b for a, b in pairwise(counts))


def test_the_memory_estimate_covers_a_matrix_that_needs_pivoting():
    matrix = planted(700, 1500, 600).astype(np.float32)
    matrix[:, :600] = np.repeat(matrix[:, :200], 3, axis=1)
    tracemalloc.start()
    try:
        echelon.rank_of_residues(matrix, PRIME, map, None, silent)
        peak = matrix.nbytes + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < echelon.working_bytes(*matrix.shape) < 4 * peak


@pytest.mark.parametrize(
    ("matrix", "rank"),
    [
        (np.zeros((0, 3)), 0),
        (np.zeros((3, 0)), 0),
        (np.array([[PRIME * 2.0**200]]), 0),
        (np.array([[2**64 - 1 - (2**64 - 1) % PRIME]], dtype=np.uint64), 0),
        (np.array([[1, -1], [-1, 1]]), 1),
        (np.eye(3, dtype=bool), 3),
        (np.broadcast_to(np.float32(1), (3, 3)), 1),
    ],
)
def test_whole_numbers_of_any_type_and_size_are_taken(matrix, rank):
    assert rank_modulo(matrix, PRIME) == rank


@pytest.mark.parametrize("device", [*DEVICES[1:], "auto"])
def test_a_certificate_is_the_same_on_every_device(device, tmp_path):
    size = {"width": 7, "dim": 7, "depth": 3, "length": 4, "inputs": "continuous"}
    proof = seprank.certify(**size, device=device)
    assert proof.rank > echelon.TERMS
    assert proof.to_dict() == seprank.certify(**size).to_dict()
    proof.save(tmp_path / "proof.json")
    assert seprank.recheck(tmp_path / "proof.json", device=device).rank == proof.rank


@pytest.mark.parametrize(
    ("device", "message"), [("gpu", "must be"), ("mps", "must be"), ("cuda:99", "finds no")]
)
def test_a_device_that_cannot_do_it_is_refused(device, message):
    with pytest.raises(SeprankError, match=message):
        seprank.certify(width=2, dim=2, depth=1, length=2, device=device)


def test_the_cpu_needs_no_torch():
    program = (
        "import seprank, sys\n"
        "for device in (None, 'cpu'):\n"
        "    seprank.certify(width=2, dim=2, depth=2, length=4, device=device)\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
