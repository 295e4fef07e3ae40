"""Each witness of docs/mathematics/proofs.md reaches its bound, and none exceeds a certificate."""

import csv
from itertools import product
from math import perm, prod

import flint
import numpy as np
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import seprank
from seprank import multiset

PRIME = 2**31 - 1
SIDES = st.integers(1, 4)


def witness(first, depth, j):
    """Layers 1 to j keep the units apart, layer j + 1 sums them, and the rest read that sum."""
    width = len(first)
    identity = np.eye(width, dtype=int)
    summing = np.outer(identity[0], np.ones(width, dtype=int))
    return seprank.RAC(
        recurrent=[identity] * depth,
        input=[first] + [summing if layer == j else identity for layer in range(1, depth)],
        initial=np.ones((depth, width), dtype=int),
        output=identity[0],
    )


def outputs(network, words):
    """The recurrence modulo the prime. Weights are small, so no sum overflows."""
    states = [state.astype(np.int64) for state in network.initial]
    for below in np.moveaxis(words, -2, 0):
        for layer, state in enumerate(states):
            before = state @ network.recurrent[layer].T.astype(np.int64) % PRIME
            fed = below @ network.input[layer].T.astype(np.int64) % PRIME
            below = states[layer] = before * fed % PRIME
    return states[-1] @ network.output.astype(np.int64) % PRIME


def rank(network, lefts, rights):
    pairs = [np.repeat(lefts, len(rights), axis=0), np.tile(rights, (len(lefts), 1, 1))]
    sentences = np.concatenate(pairs, axis=1)
    table = outputs(network, sentences).reshape(len(lefts), -1)
    return flint.nmod_mat(table.tolist(), PRIME).rank()


def continuous_rank(width, depth, left, right, j, rows):
    draw = np.random.default_rng(0).integers
    sides = (draw(1, PRIME, (rows, words, width)) for words in (left, right))
    return rank(witness(np.eye(width, dtype=int), depth, j), *sides)


def test_the_oracle_runs_the_same_network_as_rac():
    network = witness(np.array([[2, 1], [1, 2]]), depth=4, j=2)
    words = np.random.default_rng(0).integers(1, 9, (5, 4, 2))
    assert outputs(network, words).tolist() == [y % PRIME for y in network(words)]


@settings(max_examples=30)
@given(st.integers(1, 4), st.integers(2, 5), SIDES, SIDES)
def test_the_witness_of_a_has_exactly_its_rank(width, depth, left, right):
    bound = multiset(width, multiset(right, depth - 1))
    assume(bound <= 100)
    words = np.ones((2, bound + 3, max(left, right), width), dtype=np.int64)
    words[:, :, 0] = np.random.default_rng(0).integers(1, PRIME, (2, bound + 3, width))
    network = witness(np.eye(width, dtype=int), depth, 1)
    assert rank(network, words[0, :, :left][:, ::-1], words[1, :, :right]) == bound


@settings(max_examples=30)
@given(st.integers(1, 3), st.integers(1, 4), st.integers(0, 2), SIDES, SIDES)
@example(3, 4, 0, 4, 4)
@example(2, 3, 1, 3, 4)
def test_the_witness_of_a_prime_reaches_its_bound(width, j, above, left, right):
    j = min(j, left, right)
    bound = prod(multiset(width, multiset(right - i, above)) for i in range(j))
    assume(bound <= 100)
    assert continuous_rank(width, j + 1 + above, left, right, j, bound + 3) >= bound


@settings(max_examples=30)
@given(st.integers(1, 5), st.integers(4, 7), SIDES, SIDES)
@example(5, 4, 3, 3)
def test_the_witness_of_b_reaches_its_bound(width, depth, left, right):
    assume(width ** (left + right) <= 16_000)
    one_hot = np.eye(width, dtype=np.int64)
    sides = (one_hot[np.array([*product(range(width), repeat=n)])] for n in (left, right))
    network = witness(1 + 6 * one_hot, depth, depth - 1)  # q = 7 has the largest order possible.
    assert rank(network, *sides) >= perm(width, min(left, right, width))


@settings(max_examples=60)
@given(SIDES, SIDES, st.integers(1, 6), SIDES, SIDES, st.sampled_from(["vocabulary", "continuous"]))
@example(5, 5, 4, 3, 3, "vocabulary")
@example(2, 2, 5, 3, 3, "continuous")
def test_lower_certified_upper(width, dim, depth, left, right, inputs):
    size = {"width": width, "dim": dim, "depth": depth, "length": left + right, "cut": left}
    lower = seprank.lower_bound(**size, inputs=inputs)
    assume(lower <= 250)
    proof = seprank.certify(**size, inputs=inputs, budget=lower + 5)
    assert lower <= proof.lower <= seprank.upper_bound(**size, inputs=inputs)


def test_no_reference_rank_is_exceeded(shared):
    with open(shared / "reference" / "ranks.csv", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert rows
    for row in rows:
        size = {name: int(row[name]) for name in ("width", "dim", "depth", "length")}
        lower = seprank.lower_bound(**size, inputs=row["inputs"])
        assert int(row["lower_bound"]) <= lower <= int(row["certified"])


def test_the_one_layer_witness_has_exactly_its_rank():
    for dim, left, right in product(range(1, 6), range(1, 6), range(1, 6)):
        if dim ** (left + right) > 1024:
            continue
        lefts, rights = (
            np.eye(dim, dtype=int)[list(product(range(dim), repeat=side))] for side in (left, right)
        )
        for width in range(1, dim ** min(left, right) + 1):
            words = np.arange(width) % dim
            dealt = np.argsort(words, kind="stable")
            network = seprank.RAC(
                recurrent=[np.eye(width, dtype=int)[dealt]],
                input=[np.eye(dim, dtype=int)[words]],
                initial=np.ones((1, width), dtype=int),
                output=np.ones(width, dtype=int),
            )
            assert rank(network, lefts, rights) == width
