"""check_axioms says yes and no on planted cells, and its controls do what they claim."""

import json
import math

import numpy as np
import pytest
import torch
from torch import nn

import liegroup
from liegroup.axioms.check import rotations

SMALL = {"problems": 8, "states": 8}


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def gru(words, units):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.GRU(words, units)


def shift(x, h):
    return h + x


def holding(report):
    assert all(result.outcome in ("holds", "fails") for result in report.values())
    return {name for name, result in report.items() if result.satisfied}


def test_a_true_group_passes_all_but_the_bracket(random_sentences):
    report = liegroup.check_axioms(
        rotations(4), normal(24, 6), random_sentences, controls=[], **SMALL
    )
    assert holding(report) == set(liegroup.TESTS) - {"bracket"}
    assert report.verdict.startswith("Input vectors exist that pass")


def test_words_that_only_decay_are_not_said_to_form_a_group(random_sentences):
    words = 0.2 + normal(24, 3).abs()
    options = {"tests": ["identity", "inverse", "closure"], "controls": ["nearest_word"]}
    inputs = (lambda x, h: h * torch.exp(-x), words, random_sentences)
    report = liegroup.check_axioms(*inputs, initial_state=[1.0] * 3, **options, **SMALL)
    assert holding(report) == set(options["tests"])
    assert "do not show that one real word undoes another" in report.verdict
    assert "need not be words" in report.verdict and "discover" in report.verdict


def test_a_cell_that_erases_fails_only_the_inverses(affine, random_sentences):
    words = normal(24, 6)
    words[range(24), np.arange(24) % 3] = 0
    report = liegroup.check_axioms(affine(3), words, random_sentences, controls=[], **SMALL)
    assert holding(report) == set(liegroup.TESTS) - {"inverse", "composite_inverse"}
    assert "whole state, as far as the search shows: inverse fails." in report.verdict


def test_a_search_that_fails_a_true_group_settles_nothing(random_sentences):
    inputs = (rotations(4), normal(24, 6), random_sentences)
    report = liegroup.check_axioms(*inputs, tests=["closure"], max_steps=1, restarts=0, **SMALL)
    assert report["closure"].outcome == "fails"
    assert report.verdict.startswith("Whether the group axioms hold is open")


def test_only_a_floor_proves_that_there_is_no_group(random_sentences):
    inputs = (nn.RNNCell(4, 2), normal(24, 4), random_sentences)
    report = liegroup.check_axioms(
        *inputs, initial_state=[3.0, 3.0], tests=["identity"], controls=[], states=8
    )
    assert "state: identity fails; a floor proves it of identity." in report.verdict


def test_words_that_barely_move_the_state_are_not_credited_with_a_group(random_sentences):
    cell = gru(12, 4)
    cell.bias_ih_l0.data[4:8] += 8  # shuts the update gates
    inputs = (cell, normal(24, 12), random_sentences)
    options = {"tests": ["identity", "inverse", "closure"], "controls": ["untrained", "do_nothing"]}
    report = liegroup.check_axioms(*inputs, **options, **SMALL)
    assert report["inverse"].controls["untrained"].as_well is False
    assert "doing nothing passes too" in report.verdict
    assert "twin does worse" not in report.verdict


def test_a_unit_that_is_erased_for_good_fails_the_inverse(random_sentences):
    def cell(x, h):
        return (h + x) * torch.tensor([1.0, 1.0, 0.0])

    inputs, tests = (cell, normal(24, 3), random_sentences), ["inverse", "closure"]
    report = liegroup.check_axioms(*inputs, initial_state=torch.ones(3), tests=tests, controls=[])
    assert holding(report) == {"closure"}


@pytest.mark.parametrize(("generators", "closed"), [([0, 1], False), ([0, 1, 3], True)])
def test_part_of_the_algebra_is_closed_only_as_a_subalgebra(
    partial_rotations, random_sentences, generators, closed
):
    report = liegroup.check_axioms(
        partial_rotations(4, generators),
        normal(24, len(generators)),
        random_sentences,
        tests=["identity", "inverse", "closure"],
        controls=[],
        **SMALL,
    )
    assert holding(report) == {"identity", "inverse"} | ({"closure"} if closed else set())


@pytest.fixture(scope="module")
def reports(random_sentences):
    return {
        reading: liegroup.check_axioms(
            gru(12, 4),
            normal(24, 12),
            random_sentences,
            reading=reading,
            vocabulary=[f"<b>$\x1b[{one}" for one in range(24)],
            max_steps=30,
            **SMALL,
        )
        for reading in ("all_states", "per_state")
    }


def test_an_untrained_gru_passes_per_state_only_and_its_twin_does_as_well(reports):
    for test in ("inverse", "closure", "composite_inverse"):
        assert not reports["all_states"][test].satisfied
        result = reports["per_state"][test]
        assert (result.outcome, result.share, result.statuses["solved"]) == ("holds", 1, 8)
        assert "The untrained twin (<0.01%) does as well" in result.verdict
    assert "no effect of training" in reports["per_state"].verdict


def test_each_control_runs_where_it_applies(reports):
    everywhere = {"untrained", "nearest_word", "limited", "free_gates", "floor", "true_group"}
    extra = {test: set(one.controls) - everywhere for test, one in reports["all_states"].items()}
    assert all(everywhere <= set(one.controls) for one in reports["all_states"].values())
    assert extra["identity"] == set()
    assert extra["composite_inverse"] == {"do_nothing"}
    assert extra["closure"] == {"do_nothing", "last_word"}
    assert extra["sentence_closure"] == {"do_nothing", "last_word", "matched_pairs"}


@pytest.mark.parametrize("reading", ["all_states", "per_state"])
def test_the_true_group_and_saturation_say_yes(reports, reading):
    report = reports[reading]
    assert [t for t in report if not report[t].controls["true_group"].satisfied] == ["bracket"]
    assert report.saturation.feasible
    assert report.saturation.loss < 0.01
    assert report.saturation.norm_ratio > 1


def test_free_gates_reach_what_a_narrow_word_cannot(random_sentences):
    result = liegroup.check_axioms(
        gru(2, 8), normal(24, 2), random_sentences, reading="per_state", tests=["inverse"], **SMALL
    )["inverse"]
    assert result.outcome == "fails"
    assert result.controls["free_gates"].loss < 1e-3
    assert "Free gates, which stand for any m, pass" in result.verdict


def test_losses_of_the_simple_controls_by_hand():
    # Every word adds 1 to a state of 1, so per_state's composite target is 1 + the length.
    sentences = [[0, 1, 0], [1, 1, 0], [0, 0, 1], [1, 0, 1]]
    report = liegroup.check_axioms(
        shift,
        torch.ones(2, 1),
        sentences,
        initial_state=[1.0],
        reading="per_state",
        tests=["composite_closure"],
    )
    result = report["composite_closure"]
    assert (result.problems, result.word_norm) == (4, pytest.approx(3))
    losses = {name: control.loss for name, control in result.controls.items()}
    expected = {"do_nothing": 3 / 4, "last_word": 2 / 4, "nearest_word": 2 / 4, "limited": 2 / 4}
    assert losses == pytest.approx(expected | {"true_group": 0}, abs=1e-3)
    assert "real word's length reach only 50%" in result.verdict
    assert any("untrained=" in note for note in report.notes)


def test_the_nearest_word_is_the_planted_inverse(random_sentences):
    words = torch.cat([normal(12, 3), -normal(12, 3)])
    report = liegroup.check_axioms(
        shift, words, random_sentences, initial_state=torch.ones(3), tests=["inverse"], **SMALL
    )
    for example in report["inverse"].examples:
        assert example.nearest[0].id == (int(example.words[0][1:]) + 12) % 24
        assert example.nearest[0].distance < 1e-2
    assert report["inverse"].controls["nearest_word"].as_well


def test_a_model_can_beat_its_twin(random_sentences):
    report = liegroup.check_axioms(
        shift,
        normal(24, 3),
        random_sentences,
        initial_state=torch.ones(3),
        untrained=lambda x, h: h / 2 + x,
        tests=["identity", "inverse", "closure"],
        controls=["untrained"],
        **SMALL,
    )
    twin = report["inverse"].controls["untrained"]
    assert twin.as_well is False
    assert 0 < twin.margin_interval[0] < twin.margin
    assert "The untrained twin does worse on identity, inverse and closure." in report.verdict


def test_matched_pairs_show_closure_that_needs_co_occurrence(partial_rotations):
    # Each sentence turns about one axis only, so its own pairs close and pairs across do not.
    words = torch.zeros(24, 2)
    words[:12, 0], words[12:, 1] = torch.linspace(0.5, 1.5, 24).chunk(2)
    generator = np.random.default_rng(0)
    sentences = [12 * (row % 2) + generator.integers(12, size=3) for row in range(40)]
    result = liegroup.check_axioms(
        partial_rotations(3, [0, 1]),
        words,
        sentences,
        tests=["sentence_closure"],
        controls=["matched_pairs"],
        states=6,
    )["sentence_closure"]
    assert result.outcome == "holds"
    assert result.controls["matched_pairs"].as_well is False


def test_a_word_that_only_memorises_its_states_fails_on_held_out_ones(random_sentences):
    def cell(x, h):  # a polynomial of 8 free terms can pass through any 3 points
        bent = (h * torch.arange(1.0, 9.0)).cos()
        return (x * bent).sum(1, keepdim=True)

    result = liegroup.check_axioms(
        cell,
        normal(24, 8),
        random_sentences,
        initial_state=[1.0],
        tests=["closure"],
        controls=[],
        problems=8,
        states=3,
    )["closure"]
    assert result.fit_loss < 0.01 < 0.3 < result.loss
    assert "fit their own states" in result.verdict


def test_a_floor_makes_a_failure_provable(random_sentences):
    # From a state of 3 a tanh cell falls into (-1, 1), and can never climb back.
    result = liegroup.check_axioms(
        nn.RNNCell(4, 2),
        normal(24, 4),
        random_sentences,
        initial_state=[3.0, 3.0],
        reading="per_state",
        tests=["composite_inverse"],
        controls=["floor"],
        **SMALL,
    )["composite_inverse"]
    assert (result.outcome, result.statuses["unreachable"]) == ("unreachable", 8)
    assert result.controls["floor"].loss == pytest.approx(2 / 3, abs=1e-5)


def test_targets_of_zero_norm_are_counted_and_give_no_verdict(random_sentences):
    report = liegroup.check_axioms(
        shift,
        normal(24, 3),
        random_sentences,
        initial_state=torch.zeros(3),
        reading="per_state",
        tests=["bracket", "composite_inverse"],
        untrained=shift,
        **SMALL,
    )
    for result in report.values():
        assert (result.outcome, result.satisfied) == ("not_measured", False)
        assert (result.problems, result.left_out) == (0, 8)
        assert math.isnan(result.loss)
    assert json.loads(report.to_json())["tests"]["bracket"]["loss"] is None
    assert "not measured" in str(report)


def test_the_bracket_can_leave_out_small_targets(random_sentences):
    def left_out(least):
        return liegroup.check_axioms(
            rotations(3),
            0.02 * normal(24, 3),
            random_sentences,
            tests=["bracket"],
            controls=[],
            bracket_min_norm=least,
            max_steps=1,
            **SMALL,
        )["bracket"].left_out

    assert left_out(0) < 4 < left_out(1e-3) < 64


def test_a_limit_binds_every_word(random_sentences):
    report = liegroup.check_axioms(
        gru(12, 4), normal(24, 12), random_sentences, tests=["identity"], limit=0.5, **SMALL
    )
    assert report["identity"].outcome == "fails"
    assert report["identity"].word_norm <= 0.5001


def test_a_seed_fixes_a_test_whatever_else_is_run(random_sentences):
    def losses(**options):
        inputs = (gru(3, 3), normal(24, 3), random_sentences)
        return liegroup.check_axioms(*inputs, controls=[], **SMALL, **options)["closure"].losses

    assert losses(tests=["closure"]) == losses(tests=["inverse", "closure"])
    assert losses(tests=["closure"]) != losses(tests=["closure"], seed=1)


def test_the_report_prints_shows_and_serialises(reports):
    report = reports["all_states"]
    text, page = str(report), report._repr_html_()
    assert all(test in text and test in page for test in liegroup.TESTS)
    assert max(map(len, text.splitlines())) <= 100
    assert "\x1b" not in text + page
    assert "<b>" in text
    assert "<b>" not in page
    document = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert document == report.to_dict()
    assert (document["format"], document["version"]) == ("liegroup.axioms", 1)
    assert document["tests"]["inverse"]["loss"] == report["inverse"].loss


def test_inputs_may_come_as_the_user_holds_them(random_sentences):
    state = (torch.ones(2, 1, 3), torch.zeros(2, 1, 3))
    calls = []
    report = liegroup.check_axioms(
        nn.LSTM(4, 3, 2),
        nn.Embedding(24, 4),
        [torch.tensor(one, dtype=torch.long) for one in [*random_sentences, [], [1] * 300]],
        initial_state=state,
        tests=["identity"],
        controls=[],
        problems=np.int64(2),
        states=2,
        max_steps=1,
        progress=lambda *call: calls.append(call[1:]),
    )
    assert (report.state_size, calls) == (12, [(0, 1), (1, 1)])
    assert "cut to the first 256 words" in report.notes[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell": shift}, "initial_state is required"),
        ({"initial_state": torch.ones(5)}, "states of size 3; got 5"),
        ({"embeddings": torch.ones(24, 2)}, "words of size 3; got 2"),
        ({"embeddings": torch.full((24, 3), math.inf)}, "embeddings must be finite"),
        ({"sentences": [[0, 24]]}, "sentence 0 holds 24"),
        ({"sentences": [[0, 1], [-1]]}, "sentence 1 holds -1"),
        ({"sentences": ["a cat"]}, "lists of word ids"),
        ({"sentences": [[0.5]]}, "lists of word ids"),
        ({"sentences": [[], []]}, "at least one word"),
        ({"sentences": [[0, 1]] * 50}, "4 different sentences"),
        ({"reading": "some"}, "reading must be one of"),
        ({"tests": "inverse"}, "list of names"),
        ({"tests": []}, "at least one test"),
        ({"controls": ["twin"]}, "got 'twin'"),
        ({"problems": 1}, "problems"),
        ({"problems": 10**9}, "at most"),
        ({"threshold": math.nan}, "threshold"),
        ({"vocabulary": ["a"]}, "each of the 24 rows"),
        ({"untrained": nn.GRU(3, 4)}, "states of size 4; got 3"),
        ({"cell": lambda x, h: 1e30 * h + x, "initial_state": torch.ones(3)}, "stay finite"),
    ],
)
def test_bad_input_is_refused_by_name(random_sentences, change, message):
    arguments = {"cell": nn.GRU(3, 3), "embeddings": normal(24, 3), "sentences": random_sentences}
    with pytest.raises(liegroup.LiegroupError, match=message):
        liegroup.check_axioms(**arguments | change)
