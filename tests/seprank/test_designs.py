"""The search for designs, against trying every width."""

from hypothesis import given
from hypothesis import strategies as st

import seprank


@given(
    st.integers(1, 40),
    st.integers(2, 6),
    st.integers(1, 5),
    st.sampled_from(["vocabulary", "continuous"]),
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
        proved = (w for w in widths if seprank.lower_bound(width=w, **size) >= rank)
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


def test_parameters_count_every_weight():
    cheapest = seprank.design(rank=12, length=4, dim=4, budget=0)[0]
    assert (cheapest.width, cheapest.depth, cheapest.standing) == (3, 2, "not ruled out")
    assert cheapest.parameters == 3 * 4 + 3 * (3 * 3) + 2 * 3 + 3


def test_a_vast_rank_needs_no_certificate():
    designs = seprank.design(rank=10**100, length=200, dim=1000, max_depth=2)
    (proved,) = (one for one in designs if one.standing == "proved")
    assert seprank.multiset(proved.width - 1, 100) < 10**100 <= seprank.multiset(proved.width, 100)
