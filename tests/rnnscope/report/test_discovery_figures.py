"""The state diagram shows the machine's own moves, and the plane cannot invent clusters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from liegroup.discovery.automaton.machine import prefixes
from rnnscope import models
from rnnscope.report.discovery import separate
from rnnscope.report.machines import choose_words, place_states


@pytest.mark.parametrize("name", ["S3", "Q8", "C40", "D20", "A5"])
def test_two_words_at_most_draw_a_group_without_overlaps(name):
    transitions = models.tracking_task(name).transitions
    chosen = transitions[:, choose_words(transitions)]
    assert chosen.shape[1] == (1 if name == "C40" else 2)
    assert len(prefixes(chosen)) == len(transitions)
    assert pdist(place_states(chosen)).min() > 0.14


def test_a_monoid_shows_a_word_that_merges_states():
    task = models.tracking_task("arithmetic-5")
    assert [task.word_names[word] for word in choose_words(task.transitions)] == ["+1", "*0"]


@settings(max_examples=25)
@given(st.integers(1, 20), st.integers(1, 6), st.integers(0, 100))
def test_any_machine_is_placed_and_its_paths_lead_where_they_say(states, words, seed):
    transitions = np.random.default_rng(seed).integers(states, size=(states, words))
    for state, (path,) in prefixes(transitions).items():
        reached = 0
        for word in path:
            reached = transitions[reached, word]
        assert reached == state
    points = place_states(transitions[:, choose_words(transitions)])
    assert points.shape == (states, 2)
    assert (pdist(points) > 0.1).all()


def test_the_plane_parts_planted_groups_and_not_random_ones():
    random = np.random.default_rng(0)
    groups, noise = random.integers(4, size=800), random.normal(size=(800, 60))
    assert separate(noise, groups)[1] < 0.33
    planted = noise * np.r_[[0.1] * 4, [5] * 56] + np.eye(4, 60)[groups]
    points, right = separate(planted, groups)
    assert right > 0.99
    centres = np.stack([points[groups[1::2] == one].mean(0) for one in range(4)])
    assert pdist(centres).min() > 3 * (points - centres[groups[1::2]]).std()
