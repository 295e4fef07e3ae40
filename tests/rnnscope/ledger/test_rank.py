"""Each check of the separation-rank paper, on the paper's statement and on a planted one."""

import numpy as np
import pytest
import sympy

import seprank
from rnnscope.ledger.rank import CLAIMS, bounds, definitions, growth, halting, lstm, table
from rnnscope.ledger.rank.sweep import Grid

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
        ("depth-bound-continuous", "and R > m, on continuous inputs. Beyond that range it is a"),
        ("single-layer", "R = 5, m = 2, L = 1, n = 4 the rank is at most 4"),
        ("eq8-exponent", "F = 3/2"),
        ("table-2", "105, 560, 2380 for a large m and 105, 196, 196"),
        ("table-2", "8008 > 7840"),
        ("lstm-rank", "the LSTM's ranks are at least 16, 16, 16"),
        ("lstm-rank", "at most 2 at the first size; for it the same test says confirmed"),
        ("growth-in-depth", "degree is (R - 1)*(floor(n/2) - 1)"),
        ("growth-in-depth", "2.0, 13.6, 42.4, 84.5"),
    ],
)
def test_the_witnesses(findings, name, words):
    assert words in findings[name].evidence


def too_high(**size):
    return seprank.upper_bound(**size, inputs="continuous") + 1


def leading_term(tensor, rows):
    return seprank.schmidt(tensor, rows).truncate(1)


def true_table():
    return {
        depth: [
            seprank.paper_bound(width=one, depth=depth, length=4, dim=99) for one in table.WIDTHS
        ]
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
            {"tensors": [np.eye(4, dtype=int).reshape(2, 2, 2, 2)]},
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
        (table.table_2, {"printed": true_table()}, "confirmed"),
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
        (lstm.lstm_rank, {"cell": "mingru"}, "confirmed"),
        (halting.halting_rule, {"printed": halting.graves_rule}, "confirmed"),
        (halting.halting_rule, {"repaired": halting.printed_rule}, "refuted"),
    ],
)
def test_each_check_can_come_out_another_way(ledger_context, check, planted, verdict):
    assert check(ledger_context, **planted).verdict == verdict


def test_width_can_beat_depth():
    assert growth.depth_beats_width(lambda width, depth, length: width**length).verdict == "refuted"
