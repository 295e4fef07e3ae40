"""Certificates against ranks over the rationals of tensors built in full."""

import csv
import random
from fractions import Fraction
from itertools import product

import flint
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import seprank
from seprank import RAC, SeprankError, TooLargeError
from seprank.certificates import field

KINDS = st.sampled_from(["vocabulary", "continuous"])
PRIME = next(field.primes())
# A denominator that rules out PRIME. PRIME itself is 6 modulo the next prime, and so often unlucky.
AWKWARD = 7919 * PRIME


@st.composite
def sizes(draw, widest, deepest, longest):
    length = draw(st.integers(2, longest))
    return {
        "width": draw(st.integers(1, widest)),
        "dim": draw(st.integers(1, widest)),
        "depth": draw(st.integers(1, deepest)),
        "length": length,
        "cut": draw(st.integers(1, length - 1)),
    }


def network(entry, width, depth, dim, **_):
    def matrix(rows, columns):
        return [[entry() for _ in range(columns)] for _ in range(rows)]

    return {
        "recurrent": [matrix(width, width) for _ in range(depth)],
        "input": [matrix(width, width if layer else dim) for layer in range(depth)],
        "initial": matrix(depth, width),
        "output": matrix(1, width)[0],
    }


def output(weights, words):
    """The recurrence in plain Python numbers."""

    def dot(row, vector):
        return sum(
            Fraction(a) * b if isinstance(a, float) else a * b
            for a, b in zip(row, vector, strict=True)
        )

    states = [
        [Fraction(one) if isinstance(one, float) else one for one in h] for h in weights["initial"]
    ]
    for below in words:
        for layer, pair in enumerate(zip(weights["recurrent"], weights["input"], strict=True)):
            rows = zip(*pair, strict=True)
            states[layer] = below = [dot(w, states[layer]) * dot(u, below) for w, u in rows]
    return dot(weights["output"], states[-1])


def rational_rank(weights, prefixes, suffixes):
    rows = [[Fraction(output(weights, [*a, *b])) for b in suffixes] for a in prefixes]
    return flint.fmpq_mat(
        [[flint.fmpq(*one.as_integer_ratio()) for one in row] for row in rows]
    ).rank()


def vocabulary_rank(weights, dim, length, cut, **_):
    words = np.eye(dim, dtype=int).tolist()
    sides = (list(product(words, repeat=count)) for count in (cut, length - cut))
    return rational_rank(weights, *sides)


@settings(max_examples=150)
@given(sizes(4, 4, 7), KINDS, st.integers(0, 1000))
def test_lower_certified_upper(size, inputs, seed):
    upper = seprank.upper_bound(**size, inputs=inputs)
    budget = None if upper <= 200 else max(200, seprank.lower_bound(**size))
    proof = seprank.certify(**size, inputs=inputs, seed=seed, budget=budget)
    assert seprank.lower_bound(**size) <= proof.lower <= proof.upper == upper
    assert proof.rank == (upper if proof.lower == upper else None)


@given(sizes(3, 3, 5), st.integers(0, 1000))
def test_generic_rank_on_a_vocabulary_equals_the_rank_over_q(size, seed):
    draws = random.Random(seed)
    weights = network(lambda: draws.randint(-(10**6), 10**6), **size)
    rank = vocabulary_rank(weights, **size)
    assert seprank.certify(**size, seed=seed).lower == rank <= seprank.upper_bound(**size)


@settings(max_examples=25)
@given(sizes(2, 3, 4), st.integers(0, 1000))
def test_generic_rank_on_continuous_inputs_equals_the_rank_over_q(size, seed):
    draws = random.Random(seed)

    def entry():
        return draws.randint(-(10**4), 10**4)

    upper = seprank.upper_bound(**size, inputs="continuous")
    prefixes, suffixes = (
        [[[entry() for _ in range(size["dim"])] for _ in range(count)] for _ in range(upper + 2)]
        for count in (size["cut"], size["length"] - size["cut"])
    )
    rank = rational_rank(network(entry, **size), prefixes, suffixes)
    assert seprank.certify(**size, inputs="continuous", seed=seed).lower == rank <= upper


@given(sizes(3, 2, 4), st.integers(0, 1000), st.sampled_from(["sparse", "float", "fraction"]))
def test_given_weights_have_their_rank_over_q(size, seed, kind):
    draws = random.Random(seed)
    entry = {
        "sparse": lambda: draws.choice([0, 1, 1, -1, 2]),
        "float": lambda: draws.gauss(0, 1) * 2.0 ** draws.randint(-40, 40),
        "fraction": lambda: Fraction(draws.randint(-3, 3), draws.choice([1, 3, AWKWARD])),
    }[kind]
    weights = network(entry, **size)
    proof = seprank.certify(weights=RAC(**weights), length=size["length"], cut=size["cut"])
    assert proof.lower == vocabulary_rank(weights, **size)


def test_a_sparse_network_is_searched_until_its_rank_shows():
    same_word_throughout = RAC([np.eye(6)], [np.eye(6)], [np.ones(6)], np.ones(6))
    assert seprank.certify(weights=same_word_throughout, length=6).rank == 6


def test_floats_are_not_rounded():
    def rank(nudge):
        weights = RAC([torch.eye(2)], [[[1.0, 1.0], [1.0, 1.0 + nudge]]], [[1, 1]], [1, 1])
        return seprank.certify(weights=weights, length=2).lower

    assert (rank(0.0), rank(2.0**-52)) == (1, 2)


def test_continuous_words_reach_coordinates_past_the_first():
    weights = network(random.Random(0).random, width=2, depth=2, dim=5)
    weights["input"][0] = [[0, 0, 1, 0, 2], [0, 0, 3, 0, 1]]
    assert seprank.certify(weights=RAC(**weights), length=4, inputs="continuous").rank == 6


@given(sizes(3, 3, 4), st.integers(0, 1000))
def test_a_rac_computes_the_recurrence(size, seed):
    draws = random.Random(seed)
    weights = network(lambda: Fraction(draws.randint(-9, 9), 4), **size)
    words = np.random.default_rng(seed).integers(-9, 9, (2, size["length"], size["dim"]))
    assert RAC(**weights)(words).tolist() == [output(weights, one) for one in words.tolist()]


@pytest.mark.parametrize("terms", [1, 256, 257, 2000])
def test_products_stay_exact_at_the_largest_residues(terms):
    draws = np.random.default_rng(terms)
    left, right = (PRIME // 2 - draws.integers(0, 9, shape) for shape in ((3, terms), (terms, 2)))
    found = field.canonical(field.product(left.astype(float), right.astype(float), PRIME), PRIME)
    assert (found == left.astype(object) @ right.astype(object) % PRIME).all()


def test_every_reference_row(shared):
    with open(shared / "reference" / "ranks.csv", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert len(rows) == 80
    for row in rows:
        inputs = row.pop("inputs")
        del row["lower_bound"]  # A floor without the depth theorems; see test_theorems.py.
        size = {name: int(row.pop(name)) for name in ("width", "dim", "depth", "length")}
        assert {name: int(value) for name, value in row.items()} == {
            "paper_bound": seprank.paper_bound(**size),
            "certified": seprank.certify(**size, inputs=inputs).lower,
            "upper_bound": seprank.upper_bound(**size, inputs=inputs),
        }


@pytest.mark.parametrize(
    ("width", "depth", "length", "inputs", "rank"),
    [(6, 2, 8, "vocabulary", 756), (8, 3, 4, "continuous", 960), (14, 2, 4, "continuous", 1470)],
)
def test_larger_cases(width, depth, length, inputs, rank):
    proof = seprank.certify(width=width, dim=width, depth=depth, length=length, inputs=inputs)
    assert proof.rank == rank


def test_a_tensor_far_too_large_to_build():
    assert seprank.certify(width=2, depth=2, length=60, dim=50_000).rank == 62


def test_a_small_budget_gives_a_weaker_bound():
    proof = seprank.certify(width=64, depth=3, length=20, dim=1000, budget=50)
    assert (proof.lower, proof.exact, proof.rank) == (50, False, None)
    assert str(proof).startswith("50 ≤ rank ≤ ")


def test_too_much_work_is_refused_before_it_starts():
    def started(*_):
        pytest.fail("the work started")

    with pytest.raises(TooLargeError, match=r"4\.00 GiB; give a budget below"):
        seprank.certify(width=64, depth=3, length=20, dim=1000, progress=started)
    with pytest.raises(TooLargeError, match="memory limit"):
        seprank.certify(width=3, depth=4, length=4, dim=4, memory_limit=1000, progress=started)
    with pytest.raises(TooLargeError, match="the network itself"):
        seprank.certify(width=4096, depth=24, length=4, dim=9, budget=10, progress=started)
    with pytest.raises(TooLargeError, match="length × depth"):
        seprank.certify(width=2, depth=1, length=10**9, dim=2, progress=started)


def test_numpys_global_stream_is_left_alone():
    before = str(np.random.get_state())  # noqa: NPY002
    seprank.certify(width=3, depth=2, length=4, dim=3)
    assert str(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"output": [1.0, float("nan")]}, "output"),
        ({"output": np.array([1.0, np.inf])}, "finite"),
        ({"output": [1, 2j]}, "output"),
        ({"initial": [[1, 2, 3]]}, r"initial\[0\] must have shape \(2,\)"),
        ({"recurrent": [[[1, 2], [3]]]}, "regular array"),
        ({"input": []}, "each layer"),
    ],
)
def test_bad_weights_are_refused(change, message):
    with pytest.raises(SeprankError, match=message):
        RAC(**network(lambda: 1, width=2, depth=1, dim=2) | change)


def test_sizes_must_match_given_weights():
    weights = RAC(**network(lambda: 1, width=2, depth=1, dim=2))
    with pytest.raises(SeprankError, match="width must match"):
        seprank.certify(weights=weights, width=3, length=2)
