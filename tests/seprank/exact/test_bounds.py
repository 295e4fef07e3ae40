"""The bounds as integers, logarithms and expressions, against the formulas written out plainly."""

import sys
from itertools import combinations_with_replacement
from math import comb, perm, prod

import mpmath
import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import seprank
from seprank import SeprankError, TooLargeError, log10, symbolic
from seprank.bounds import Size, lower_terms

KINDS = st.sampled_from(["vocabulary", "continuous"])
LETTERS = {"width": symbolic.R, "depth": symbolic.L, "length": symbolic.n, "dim": symbolic.m}
WITNESS = {"width": 3, "depth": 4, "length": 4, "dim": 4}


@st.composite
def sizes(draw, most=6, longest=10):
    size = {name: draw(st.integers(1, most)) for name in ("width", "depth", "dim")}
    length = draw(st.integers(2, longest))
    return size | {"length": length, "cut": draw(st.integers(1, length - 1))}


def multi(kinds, count):
    return comb(kinds + count - 1, count)


def plain_upper(width, depth, length, dim, cut, inputs):
    spaces = [multi(min(dim, width), multi(length - t, depth - 1)) for t in range(length)]
    if inputs == "vocabulary":
        spaces = [min(space, dim) for space in spaces]
    states = prod(multi(width, multi(length - cut, above)) for above in range(depth))
    return min(prod(spaces[:cut]), prod(spaces[cut:]), states)


def plain_lower(width, depth, length, dim, cut, inputs):
    seen, right, shorter = min(width, dim), length - cut, min(cut, length - cut)
    terms = [min(width, dim**shorter)]
    if depth >= 2:
        terms.append(multi(seen, shorter))
    if depth >= 4:
        terms.append(perm(seen, min(seen, shorter)))
    if depth >= 2 and inputs == "continuous":
        terms.append(multi(seen, multi(right, depth - 1)))
        for j in range(2, min(depth - 1, shorter) + 1):
            terms.append(prod(multi(seen, multi(right - i, depth - 1 - j)) for i in range(j)))
    return max(terms)


def calls(size, inputs):
    middle = size | {"cut": None}
    proved = size | {"inputs": inputs}
    return {"paper_bound": middle, "lower_bound": proved, "upper_bound": proved}


@given(st.integers(1, 7), st.integers(0, 7))
def test_multiset_counts_what_can_be_listed(kinds, count):
    listed = list(combinations_with_replacement(range(kinds), count))
    assert seprank.multiset(kinds, count) == len(listed)


@given(sizes(most=30, longest=40), KINDS)
@example({"width": 2, "depth": 30, "length": 40, "dim": 2, "cut": 39}, "continuous")
def test_bounds_equal_their_formulas(size, inputs):
    assert seprank.upper_bound(**size, inputs=inputs) == plain_upper(**size, inputs=inputs)
    assert seprank.lower_bound(**size, inputs=inputs) == plain_lower(**size, inputs=inputs)
    left = size["length"] // 2
    paper = min(multi(size["width"], multi(left, size["depth"] - 1)), size["dim"] ** left)
    assert seprank.paper_bound(**size | {"cut": left}) == paper


@given(sizes(most=30, longest=40), KINDS)
def test_logarithm_equals_exact(size, inputs):
    for name, arguments in calls(size, inputs).items():
        with mpmath.workdps(40):
            expected = float(mpmath.log10(getattr(seprank, name)(**arguments)))
        assert getattr(log10, name)(**arguments) == pytest.approx(expected, rel=1e-14, abs=0)


@given(st.integers(2, 2000), st.integers(1, 120).map(lambda power: 3**power), st.booleans())
def test_logarithm_of_a_lopsided_multiset(few, many, swap):
    kinds, count = (many, few) if swap else (few, many)
    with mpmath.workdps(40):
        expected = float(mpmath.log10(multi(kinds, count)))
    assert log10.multiset(kinds, count) == pytest.approx(expected, rel=1e-14)


@given(sizes(), KINDS)
def test_symbolic_equals_integer_on_numbers(size, inputs):
    for name, arguments in calls(size, inputs).items():
        assert getattr(symbolic, name)(**arguments) == getattr(seprank, name)(**arguments)


@settings(max_examples=8, phases=[Phase.explicit, Phase.generate])
@given(sizes(most=4, longest=6), KINDS, st.sets(st.sampled_from(sorted(LETTERS)), min_size=1))
@example(WITNESS | {"cut": None}, "vocabulary", set(LETTERS))
@example(WITNESS | {"cut": None}, "continuous", set(LETTERS))
@example(WITNESS | {"length": 7, "cut": 5}, "continuous", {"length"})
def test_symbolic_equals_integer_after_substitution(size, inputs, unknown):
    values = {LETTERS[name]: size[name] for name in unknown}
    for name, arguments in calls(size, inputs).items():
        known = {key: value for key, value in arguments.items() if key not in unknown}
        expression = getattr(symbolic, name)(**known)
        assert expression.subs(values).doit() == getattr(seprank, name)(**arguments)


@pytest.mark.parametrize(("width", "depth", "length"), [(1, 1, 2), (3, 1, 6), (2, 3, 7), (4, 4, 6)])
def test_degrees_match_finite_differences(width, depth, length):
    def degree(values):
        values = np.array(values, dtype=object)
        return next(order for order in range(len(values)) if not np.diff(values, order + 1).any())

    left, points = length // 2, range(1, 20)
    in_width = degree([multi(one, multi(left, depth - 1)) for one in points])
    in_depth = degree([multi(width, multi(left, one - 1)) for one in points])
    assert symbolic.degree_in_width(depth=depth, length=length) == in_width
    assert symbolic.degree_in_depth(width=width, length=length) == in_depth
    values = {symbolic.R: width, symbolic.L: depth, symbolic.n: length}
    assert symbolic.degree_in_width().subs(values) == in_width
    assert symbolic.degree_in_depth().subs(values) == in_depth


@given(sizes(most=12), KINDS, st.sampled_from(["width", "depth", "length", "dim"]))
def test_no_bound_falls_as_the_network_grows(size, inputs, grown):
    larger = calls(size | {grown: size[grown] + 1}, inputs)
    for name, arguments in calls(size, inputs).items():
        assert getattr(seprank, name)(**arguments) <= getattr(seprank, name)(**larger[name])


@given(sizes(most=50, longest=30))
def test_bounds_are_ordered_and_meet_at_one_layer(size):
    continuous = seprank.upper_bound(**size, inputs="continuous")
    assert seprank.lower_bound(**size) <= seprank.upper_bound(**size) <= continuous
    assert seprank.lower_bound(**size) <= seprank.lower_bound(**size, inputs="continuous")
    assert seprank.lower_bound(**size, inputs="continuous") <= continuous
    shallow = size | {"depth": 1, "cut": None}
    assert seprank.lower_bound(**shallow) == seprank.paper_bound(**shallow)
    assert seprank.lower_bound(**shallow) == seprank.upper_bound(**shallow, inputs="continuous")


def test_numpy_integers_do_not_overflow():
    size = {"width": 2, "depth": 60, "length": 200, "dim": 3}
    value = seprank.paper_bound(**{name: np.int64(one) for name, one in size.items()})
    assert type(value) is int
    assert value == multi(100, 59) + 1 > 2**64


@pytest.mark.parametrize("module", [seprank, log10, symbolic])
@pytest.mark.parametrize("name", ["width", "depth", "length", "dim", "cut"])
@pytest.mark.parametrize("value", [2.0, True, np.True_, 0, -1, "2"])
def test_bad_sizes_are_refused_by_name(module, name, value):
    with pytest.raises(SeprankError, match=name):
        module.upper_bound(**WITNESS | {name: value})


@pytest.mark.parametrize("module", [seprank, log10, symbolic])
def test_cuts_and_inputs_are_checked(module):
    with pytest.raises(SeprankError, match="middle cut"):
        module.paper_bound(**WITNESS, cut=1)
    with pytest.raises(SeprankError, match="at most 3"):
        module.lower_bound(**WITNESS, cut=4)
    with pytest.raises(SeprankError, match="'one-hot'"):
        module.upper_bound(**WITNESS, inputs="one-hot")
    with pytest.raises(SeprankError, match="'one-hot'"):
        module.lower_bound(**WITNESS, inputs="one-hot")


def test_a_count_that_defeats_float_lgamma():
    assert seprank.multiset(3, 10**18) == 500000000000000001500000000000000001
    assert log10.multiset(3, 10**18) * np.log(10) == pytest.approx(82.20, abs=0.005)


def test_a_value_past_pythons_digit_limit_prints():
    size, limit = (
        {"width": 1024, "depth": 4, "length": 4000, "dim": 300},
        sys.get_int_max_str_digits(),
    )
    assert seprank.paper_bound(**size) == 300**2000
    assert log10.paper_bound(**size) == pytest.approx(4954.24, abs=0.005)
    assert seprank.format_count(300**2000) == str(3**2000) + "0" * 4000
    assert sys.get_int_max_str_digits() == limit


def test_a_vast_value_points_to_its_logarithm():
    size = {"width": 4096, "depth": 24, "length": 2048, "dim": 50_000}
    assert seprank.upper_bound(**size) == 50_000**1023 * 4096
    with pytest.raises(TooLargeError, match=r"100,000 digits.*seprank\.log10\.upper_bound"):
        seprank.upper_bound(**size, inputs="continuous")
    with mpmath.workdps(120):
        counts = (mpmath.binomial(4095 + multi(1024, above), 4095) for above in range(24))
        expected = float(mpmath.fsum(map(mpmath.log10, counts)))
    assert log10.upper_bound(**size, inputs="continuous") == pytest.approx(expected, rel=1e-14)
    assert mpmath.mp.dps == 15


def test_the_digit_limit_is_exact():
    size = {"width": 10**6, "depth": 5, "dim": 10}
    assert seprank.paper_bound(**size, length=2 * 99_999) == 10**99_999
    with pytest.raises(TooLargeError):
        seprank.paper_bound(**size, length=2 * 100_000)


def test_terms_that_lose_are_never_built():
    vast = {"depth": 10**18, "length": 10**18}
    assert seprank.paper_bound(width=1, dim=2, **vast) == 1
    assert seprank.upper_bound(width=10**18, dim=1, **vast) == 1
    assert seprank.upper_bound(width=2, depth=2, length=10**18, dim=2) == 10**18 + 2
    assert seprank.lower_bound(width=10**18, dim=1, **vast, inputs="continuous") == 1
    assert seprank.lower_bound(width=2, dim=2, **vast) == 10**18 // 2 + 1
    for bound in (log10.lower_bound, log10.upper_bound):
        with pytest.raises(TooLargeError, match="factors"):
            bound(width=2, dim=2, **vast, inputs="continuous")


@settings(max_examples=25)
@given(st.integers(2, 9), st.integers(10, 40), st.integers(9, 30), st.integers(9, 30))
@example(2, 30, 9, 10**17)
@example(3, 400, 12, 300)
def test_narrowing_by_floats_finds_the_best_product(width, depth, cut, right):
    size = {"width": width, "dim": width, "depth": depth, "length": cut + right, "cut": cut}
    best = plain_lower(**size, inputs="continuous")
    assert seprank.lower_bound(**size, inputs="continuous") == best
    goals = (best // 2, best, best + 1, 2 * best)
    reached = [lower_terms(Size(**size), "continuous", goal).reaches(goal) for goal in goals]
    assert reached == [True, True, False, False]


def test_logarithm_of_many_arrangements():
    with mpmath.workdps(40):
        expected = float(mpmath.log10(perm(4096, 1024)))
    found = log10.lower_bound(width=4096, depth=24, length=2048, dim=50_000)
    assert found == pytest.approx(expected, rel=1e-14)
