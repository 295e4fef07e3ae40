"""Each check of the separation-rank paper, on the paper's statement and on a planted one."""

import numpy as np
import pytest
import sympy

import seprank
from rnnscope.ledger import rank_bounds as bounds
from rnnscope.ledger import rank_definitions as definitions
from rnnscope.ledger import rank_growth as growth
from rnnscope.ledger.rank_bounds import Grid
from seprank.table_2 import WIDTHS

CLAIMS = (*definitions.CLAIMS, *bounds.CLAIMS, *growth.CLAIMS)
TINY = Grid(range(2, 4), range(2, 4), range(2, 4), range(4, 5))
LOOSE = Grid(range(2, 3), None, range(3, 4), range(6, 7), "continuous")  # Rank 52, bound 56.
EXPECTED = {
    "confirmed": "svd-factorisation two-layers depth-bound-square depth-bound-continuous",
    "refuted": "probabilistic-rank depth-bound table-2 growth-in-width growth-in-depth lstm-rank",
    "misprint": "matricization-index equal-cut single-layer eq8-exponent halting-rule",
}


@pytest.fixture(scope="module")
def findings(ledger_context):
    return {claim.id: ledger_context.shared(claim.check) for claim in CLAIMS}


def test_the_verdicts(findings):
    expected = {name: verdict for verdict, names in EXPECTED.items() for name in names.split()}
    assert {name: finding.verdict for name, finding in findings.items()} == expected


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("depth-bound", "of 15, and the rank is 12. That network has R = 3, m = 4, L = 4, n = 4"),
        ("depth-bound", "At L = 8, Eq. 8 as printed (15)"),
        ("depth-bound-continuous", "second row's range. Beyond that range it is a conjecture"),
        ("single-layer", "R = 5, m = 2, L = 1, n = 4 the rank is at most 4"),
        ("eq8-exponent", "F = 3/2"),
        ("lstm-rank", "for it the same test says confirmed"),
        ("growth-in-depth", "degree is (R - 1)*(floor(n/2) - 1)"),
    ],
)
def test_the_witnesses(findings, name, words):
    assert words in findings[name].evidence


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("table-2", (2, 14, 455, 105, 105)),
        ("table-2", (3, 14, 8008, 560, 196, 7840)),
        ("table-2", (4, 14, 19000, 2380, 196)),
        ("lstm-rank", ("LSTM", 1, 1, 4, 4, 16)),
        ("lstm-rank", ("LSTM", 2, 1, 4, 4, 16)),
        ("lstm-rank", ("LSTM", 1, 2, 4, 4, 16)),
        ("lstm-rank", ("LSTM", 1, 1, 3, 8, 81, 81, 81)),
        ("lstm-rank", ("minGRU", 1, 1, 4, 4, 2, 2)),
        ("growth-in-depth", ("L layers", "2.0", "13.6", "42.4", "84.5")),
        ("depth-bound-continuous", ("R = 2–5, m = 2–5, L = 2–4, n = 2–7, R > m, continuous", 108)),
    ],
)
def test_the_tables(findings, name, row):
    assert row in [one[: len(row)] for one in findings[name].table.rows]


def too_high(**size):
    return seprank.upper_bound(**size, inputs="continuous") + 1


def leading_term(tensor, rows):
    return seprank.schmidt(tensor, rows).truncate(1)


def true_table():
    return {
        depth: [seprank.paper_bound(width=one, depth=depth, length=4, dim=99) for one in WIDTHS]
        for depth in (1, 2, 3)
    }


@pytest.mark.parametrize(
    ("check", "planted", "verdict"),
    [
        (definitions.svd_factorisation, {"decompose": leading_term}, "refuted"),
        (definitions.probabilistic_rank, {"counts": ((1, 0), (0, 1))}, "confirmed"),
        (definitions.matricization_index, {"printed": lambda left, _: left}, "confirmed"),
        (definitions.matricization_index, {"repaired": lambda left, _: left + 1}, "refuted"),
        (
            definitions.equal_cut,
            {"tensors": {"copied": np.eye(4, dtype=int).reshape(2, 2, 2, 2)}},
            "confirmed",
        ),
        (bounds.single_layer, {"printed": seprank.lower_bound, "grid": TINY}, "confirmed"),
        (bounds.single_layer, {"repaired": too_high}, "refuted"),
        (bounds.two_layers, {"claimed": too_high}, "refuted"),
        (
            bounds.eq8_exponent,
            {"printed": lambda k, depth: seprank.multiset(k, depth - 1)},
            "confirmed",
        ),
        (bounds.eq8_exponent, {"repaired": lambda k, depth: k}, "refuted"),
        (bounds.depth_bound, {"claimed": seprank.lower_bound, "grid": TINY}, "confirmed"),
        (bounds.depth_bound_square, {"claimed": too_high}, "refuted"),
        (bounds.depth_bound_continuous, {"claimed": too_high}, "refuted"),
        (bounds.depth_bound_continuous, {"claimed": lambda **_: 54, "grid": LOOSE}, "inconclusive"),
        (bounds.depth_bound_continuous, {"claimed": lambda **_: 52, "grid": LOOSE}, "inconclusive"),
        (bounds.table_2, {"printed": true_table()}, "confirmed"),
        (
            growth.growth_in_width,
            {"formula": lambda width, depth, length: width * depth},
            "confirmed",
        ),
        (
            growth.growth_in_depth,
            {"formula": lambda width, depth, length: sympy.Integer(width) ** depth},
            "confirmed",
        ),
        (growth.lstm_rank, {"cell": "mingru"}, "confirmed"),
        (growth.halting_rule, {"printed": growth.graves_rule}, "confirmed"),
        (growth.halting_rule, {"repaired": growth.printed_rule}, "refuted"),
    ],
)
def test_each_check_can_come_out_another_way(ledger_context, check, planted, verdict):
    assert check(ledger_context, **planted).verdict == verdict


def test_width_can_beat_depth():
    assert growth.depth_beats_width(lambda width, depth, length: width**length).verdict == "refuted"
