"""The projection search finds a planted subspace, and reports a free P's collapse."""

import json

import pytest
import torch

import liegroup

GENERATOR = torch.Generator().manual_seed(0)
BASIS = torch.linalg.qr(torch.randn(6, 6, generator=GENERATOR)).Q
WORDS = torch.randn(24, 3, generator=GENERATOR) / 3
START = BASIS.sum(0) * 2


def hidden_group(x, h):
    """Translations of three mixed coordinates, beside three that forget their past."""
    group, rest = (h @ BASIS.T).chunk(2, 1)
    return torch.cat([group + x, 2 * (3 * rest + x.roll(1, 1)).sin()], 1) @ BASIS


def scan(sentences, **options):
    options = {"initial_state": START, "problems": 8, "states": 6, "restarts": 0} | options
    return liegroup.search_projection(hidden_group, WORDS, sentences, **options)


@pytest.fixture(scope="module")
def report(random_sentences):
    tests = ["inverse", "closure", "bracket"]
    return scan(random_sentences, dimensions=[5, 3], tests=tests, repeats=2, max_steps=20)


def test_a_p_fitted_on_one_test_passes_the_others_at_the_planted_size(report):
    assert report.dimensions == (3, 5)
    for test in ("inverse", "closure"):
        assert report.unprojected[test] > 0.1
        assert report[3][test].satisfied
        assert report[3][test].random_loss > 0.1
        assert not report[5][test].satisfied
        assert report[3][test].loss < report[5][test].loss
        assert len(set(report[3][test].losses)) == 2
    assert "under a fitted P only: inverse (p = 3) and closure (p = 3)" in report.verdict


def test_an_orthonormal_p_keeps_its_rank(report):
    assert not report.collapsed
    assert report[5]["inverse"].effective_rank == pytest.approx(5, abs=1e-3)


def test_the_bracket_has_a_p_of_its_own(report):
    # In the group's subspace the bracket is zero, and a loss relative to it would be vast.
    assert report[3]["bracket"].loss < min(report[3]["bracket"].random_loss, 3)


def test_a_free_p_collapses_and_so_passes_where_it_should_not(random_sentences):
    report = scan(random_sentences, dimensions=[6], tests=["inverse"], orthonormal=False, repeats=1)
    assert report[6]["inverse"].satisfied
    assert report[6]["inverse"].effective_rank < 3
    assert report.collapsed
    assert "collapses" in report.verdict
    assert "least effective rank" in str(report)


def test_a_random_p_is_enough_when_each_state_has_its_own_word(random_sentences):
    options = {"reading": "per_state", "tests": ["inverse"], "repeats": 1, "restarts": 3}
    report = scan(random_sentences, dimensions=[1], **options)
    assert report.verdict == "Satisfied even under a random P: inverse (p = 1)."


def test_a_p_that_finds_idle_units_is_not_credited_with_a_group(random_sentences, report):
    def cell(x, h):
        return torch.cat([h[:, :2], (3 * h[:, 2:] + x).sin()], 1)

    options = {"dimensions": [2], "tests": ["inverse"], "repeats": 1, "problems": 8, "states": 6}
    idle = liegroup.search_projection(
        cell, WORDS, random_sentences, initial_state=torch.ones(5), restarts=0, **options
    )
    assert idle.verdict.endswith("doing nothing passes too: inverse (p = 2).")
    assert idle[2]["inverse"].do_nothing_loss < 0.01 < report[3]["inverse"].do_nothing_loss


def test_comparing_both_kinds_gives_what_two_searches_give(random_sentences):
    inputs = torch.nn.GRUCell(3, 4), WORDS, random_sentences
    options = {"dimensions": [3], "tests": ["inverse"], "repeats": 1, "problems": 3, "states": 3}
    both = liegroup.compare_projections(*inputs, **options)
    for kind, report in both.items():
        alone = liegroup.search_projection(*inputs, orthonormal=kind == "orthonormal", **options)
        assert report.to_dict() == alone.to_dict()
    assert both["free"][3]["inverse"].loss != both["orthonormal"][3]["inverse"].loss


def test_the_report_serialises(report):
    document = json.loads(report.to_json())
    assert (document["format"], document["version"]) == ("liegroup.projection", 1)
    assert document["results"]["3"]["closure"]["loss"] == report[3]["closure"].loss
    assert "p = 5" in report._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dimensions": [7]}, "up to the state's, 6"),
        ({"dimensions": []}, "one or more"),
        ({"dimensions": 3}, "list of whole numbers"),
        ({"fit_on": "all"}, "fit_on"),
        ({"repeats": 0}, "repeats"),
    ],
)
def test_bad_input_is_refused_by_name(random_sentences, options, message):
    with pytest.raises(liegroup.LiegroupError, match=message):
        scan(random_sentences, **options)
