"""Each of the four structures is named on a cell that has it."""

import json

import numpy as np
import pytest
import torch

import liegroup
from liegroup.axioms.check import rotations

SMALL = {"problems": 8, "states": 6}


def normal(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def failing(report):
    return {name for name, estimate in report.evidence.items() if not estimate.satisfied}


def test_rotations_are_a_group_whose_words_repeat_with_each_turn(random_sentences):
    report = liegroup.find_structure(rotations(3), normal(24, 3), random_sentences, **SMALL)
    assert (report.name, failing(report), report.untrained_name) == ("group", set(), None)
    for found in report.uniqueness.values():
        assert (found.unique, found.null_dimension) == (False, 0)
        assert found.verdict.startswith("Locally unique only")


def test_affine_maps_that_erase_are_a_monoid(affine, random_sentences):
    words = normal(24, 6)
    words[range(24), np.arange(24) % 3] = 0
    report = liegroup.find_structure(affine(3), words, random_sentences, **SMALL)
    assert (report.name, failing(report)) == ("monoid", {"inverse", "two_sided_inverse"})
    assert report.uniqueness["identity"].unique is True
    assert report.uniqueness["inverse"].unique is None


@pytest.mark.parametrize(("apart", "name"), [(True, "co-occurring closure"), (False, "none")])
def test_two_subgroups_close_only_while_sentences_keep_them_apart(partial_rotations, apart, name):
    words = torch.zeros(24, 2)
    words[:12, 0], words[12:, 1] = torch.linspace(0.5, 1, 24).chunk(2)
    generator = np.random.default_rng(0)
    axes = generator.integers(2, size=(40, 1 if apart else 3))
    sentences = 12 * axes + generator.integers(12, size=(40, 3))
    report = liegroup.find_structure(
        partial_rotations(3, [0, 1]), words, sentences, restarts=0, **SMALL
    )
    assert report.name == name
    assert "closure" in failing(report)
    assert "two_sided_inverse" not in failing(report)


def test_a_product_that_fits_badly_need_not_associate(partial_rotations, random_sentences):
    report = liegroup.find_structure(
        partial_rotations(3, [0, 1]), normal(24, 2), random_sentences, restarts=0, **SMALL
    )
    assert report.evidence["associativity"].loss > 0.05
    assert "Failing: closure" in report.reason and "associativity" not in report.reason
    assert "Associativity is not judged" in report.reason


def test_an_inverse_on_one_side_only(affine, random_sentences):
    # For one state, x = (0, h) leads back from anywhere, but nothing makes w give h.
    words = normal(24, 4) * torch.tensor([0, 0, 1, 1])
    report = liegroup.find_structure(
        affine(2), words, random_sentences, reading="per_state", **SMALL
    )
    assert (report.name, failing(report)) == ("monoid", {"two_sided_inverse"})
    assert "weaker than the name says" in report.reason


def test_unused_directions_are_the_null_space_and_the_twin_is_named(random_sentences):
    def cell(x, h):
        return h + x[:, :2]

    inputs = (cell, normal(24, 5), random_sentences)
    report = liegroup.find_structure(*inputs, initial_state=[1.0, 2.0], untrained=cell, **SMALL)
    for found in report.uniqueness.values():
        assert (found.unique, found.null_dimension) == (False, 3)
        assert found.spread > 1
    assert "The untrained twin does as well (group)" in str(report).replace("\n", " ")
    assert "two_sided_inverse" in report._repr_html_()
    document = json.loads(report.to_json())
    assert (document["format"], document["untrained_name"]) == ("liegroup.structure", "group")


@pytest.mark.parametrize(("scale", "idle"), [(1e-4, True), (1, False)])
def test_a_group_of_words_that_barely_move_the_state_is_called_so(random_sentences, scale, idle):
    inputs = (torch.add, scale * normal(24, 2), random_sentences)
    report = liegroup.find_structure(*inputs, initial_state=[1.0, 2.0], **SMALL)
    assert (report.name, "doing nothing passes too" in report.reason) == ("group", idle)
