import functools
import itertools
from fractions import Fraction

import numpy as np
import pytest
import tensorly
from hypothesis import given
from hypothesis import strategies as st
from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor

from seprank import RAC, contract, ngram_tensor, rac_to_train, rank_profile, train_to_rac
from seprank.errors import SeprankError, TooLargeError

seeds, sizes, lengths = st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 5)


def drawer(seed, exact):
    random = np.random.default_rng(seed)
    return lambda *shape: random.integers(-3, 4, shape) if exact else random.normal(size=shape)


def circuit(draw, width, dim, depth=1):
    inputs = [draw(width, dim), *draw(depth - 1, width, width)]
    return RAC(draw(depth, width, width), inputs, draw(depth, width), draw(width))


def assert_same(found, expected, exact):
    if exact:
        assert np.array_equal(found, expected)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10)


@given(seeds, sizes, lengths, st.booleans())
def test_contraction_is_the_inner_product_with_the_outer_product(seed, dim, length, exact):
    draw = drawer(seed, exact)
    words, form = draw(length, dim), CPTensor((draw(2), [draw(dim, 2) for _ in range(length)]))
    dense = form.to_tensor()
    expected = (dense * functools.reduce(np.multiply.outer, words)).sum()
    assert_same(contract(dense, words), expected, exact)
    assert_same(contract(form, [[words] * 2] * 3), np.full((3, 2), expected), exact)


@given(seeds, sizes, sizes, st.integers(1, 4))
def test_an_ngram_model_is_the_one_hot_case(seed, order, dim, length):
    counts = np.random.default_rng(seed).integers(1, 9, (dim,) * order) * Fraction(1)
    table = counts / counts.sum(axis=-1, keepdims=True)
    train, total = ngram_tensor(table, length=length, start=dim - 1), 0
    for sentence in itertools.product(range(dim), repeat=length):
        padded = (dim - 1,) * (order - 1) + sentence
        expected = np.prod([table[padded[t : t + order]] for t in range(length)])
        assert contract(train, np.eye(dim, dtype=int)[list(sentence)]) == expected
        total += expected
    assert total == 1
    assert max(rank_profile(train), default=1) <= dim ** (order - 1)


@given(seeds, sizes, sizes, lengths, st.booleans())
def test_a_circuit_and_its_train_agree_both_ways(seed, width, dim, length, exact):
    draw = drawer(seed, exact)
    rac, words = circuit(draw, width, dim), draw(6, length, dim)
    train = rac_to_train(rac, length=length)
    assert_same(contract(train, words), rac(words), exact)
    back = train_to_rac(train)
    assert_same(back(words), rac(words), exact)
    assert back.width == width or length < 3


@given(seeds, sizes, st.integers(1, 3), st.booleans())
def test_any_train_is_some_circuit(seed, dim, length, exact):
    draw = drawer(seed, exact)
    bond = [1, *np.random.default_rng(seed).integers(1, 4, length - 1), 1]
    train = TTTensor([draw(bond[t], dim, bond[t + 1]) for t in range(length)])
    rac = train_to_rac(train)
    sentences = np.eye(dim, dtype=int)[list(itertools.product(range(dim), repeat=length))]
    assert_same(rac(sentences), train.to_tensor().ravel(), exact)
    assert rac.width <= 1 + dim * sum(bond[1:])


@given(seeds, st.integers(2, 3), st.integers(1, 4), st.booleans())
def test_a_deep_circuit_has_a_train_on_one_hot_words(seed, depth, length, exact):
    rac = circuit(drawer(seed, exact), 2, 3, depth)
    sentences = np.eye(3, dtype=int)[list(itertools.product(range(3), repeat=length))]
    train = rac_to_train(rac, length=length, one_hot=True)
    assert_same(contract(train, sentences), rac(sentences), exact)


def test_one_layer_has_the_rank_of_its_width_up_to_the_words_on_a_side():
    rac = circuit(drawer(0, exact=False), width=5, dim=2)
    with tensorly.backend_context("pytorch"):
        assert rank_profile(rac_to_train(rac, length=7)) == (2, 4, 5, 5, 4, 2)
        assert tensorly.get_backend() == "pytorch"


def test_refusals():
    deep = circuit(drawer(0, exact=True), 2, 3, depth=2)
    with pytest.raises(SeprankError, match="one_hot"):
        rac_to_train(deep, length=4)
    with pytest.raises(TooLargeError, match="too large"):
        rac_to_train(deep, length=30, one_hot=True)
    with pytest.raises(SeprankError, match="shape"):
        contract(np.ones((2, 2)), np.ones((3, 2)))
    with pytest.raises(SeprankError, match="float64's range"):
        contract(ngram_tensor([0.5, 0.5], length=2000), np.eye(2)[[0] * 2000])
    with pytest.raises(SeprankError, match="one size"):
        train_to_rac(TTTensor([np.ones((1, 2, 1)), np.ones((1, 3, 1))]))
    with pytest.raises(SeprankError, match="start"):
        ngram_tensor(np.eye(2), length=3, start=2)
