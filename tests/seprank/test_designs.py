"""The search for designs, against trying every width."""

from hypothesis import given
from hypothesis import strategies as st

import seprank

KINDS = st.sampled_from(["vocabulary", "continuous"])


@given(
    st.integers(1, 40),
    st.integers(2, 6),
    st.integers(1, 5),
    KINDS,
)
def test_designs_match_a_plain_search(rank, length, dim, inputs):
    designs = seprank.design(rank=rank, length=length, dim=dim, inputs=inputs, max_depth=3)
    assert [one.parameters for one in designs] == sorted(one.parameters for one in designs)
    for depth in (1, 2, 3):
        size, widths = {"depth": depth, "length": length, "dim": dim}, range(1, 45)
        found = {one.standing: one.width for one in designs if one.depth == depth}
        possible = (
            w for w in widths if seprank.upper_bound(width=w, **size, inputs=inputs) >= rank
        )
        proved = (w for w in widths if seprank.lower_bound(width=w, **size, inputs=inputs) >= rank)
        assert min(found.values(), default=None) == next(possible, None)
        assert found.get("proved") == next(proved, None)
        for standing, width in found.items():
            proof = seprank.certify(width=width, **size, inputs=inputs, budget=rank, seed=1)
            assert (proof.lower >= rank) == (standing != "not ruled out")


def test_a_loose_upper_bound_is_not_called_certified():
    designs = seprank.design(rank=54, length=6, dim=3, inputs="continuous", max_depth=3)
    assert {(one.width, one.standing) for one in designs if one.depth == 3} == {
        (2, "not ruled out"),
        (3, "certified"),
    }


@given(st.integers(1, 10**9), st.integers(1, 9), st.integers(1, 9), st.integers(1, 12), KINDS)
def test_a_proved_width_is_the_least_at_any_cut(rank, cut, right, dim, inputs):
    size = {"length": cut + right, "cut": cut, "dim": dim, "inputs": inputs}
    designs = seprank.design(rank=rank, **size, max_depth=5, budget=0)
    proved = {one.depth: one.width for one in designs if one.standing == "proved"}
    for depth in range(1, 6):
        width = proved.get(depth, 10**18)
        assert (seprank.lower_bound(width=width, depth=depth, **size) >= rank) == (depth in proved)
        assert width == 1 or seprank.lower_bound(width=width - 1, depth=depth, **size) < rank


def test_a_rank_that_just_equals_a_vast_bound_is_proved():
    size = {"length": 241, "cut": 1, "dim": 200, "inputs": "continuous"}
    rank = seprank.lower_bound(width=100, depth=14, **size)
    designs = seprank.design(rank=rank, max_depth=14, **size)
    assert [(one.width, one.standing) for one in designs if one.depth == 14] == [(100, "proved")]


def test_parameters_count_every_weight():
    cheapest = seprank.design(rank=12, length=4, dim=4, budget=0)[0]
    assert (cheapest.width, cheapest.depth, cheapest.standing) == (3, 2, "not ruled out")
    assert cheapest.parameters == 3 * 4 + 3 * (3 * 3) + 2 * 3 + 3


def test_a_vast_rank_needs_no_certificate():
    designs = seprank.design(rank=10**100, length=200, dim=1000, max_depth=2)
    (proved,) = (one for one in designs if one.standing == "proved")
    assert seprank.multiset(proved.width - 1, 100) < 10**100 <= seprank.multiset(proved.width, 100)
