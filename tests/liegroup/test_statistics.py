"""Held-out states, matched pairs, and intervals that cover what they claim to."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from liegroup.axioms.results import Control, MeanLoss, outcome
from liegroup.axioms.sampling import Corpus, matched_pairs
from liegroup.statistics import mean_interval

# Three ids, so that sentences often begin alike.
corpora = st.lists(
    st.lists(st.integers(0, 2), min_size=2, max_size=5).map(tuple),
    min_size=8,
    max_size=30,
    unique=True,
)


def test_held_out_states_come_from_other_sentences_even_when_those_repeat():
    sentences = [(first, 100, 101, 102) for first in range(10)] * 3
    for fit, held_out in zip(*Corpus.of(sentences, 0).prefixes(20, 16), strict=True):
        assert len(fit) == len(held_out) == 16
        assert not {one[0] for one in fit if one} & {one[0] for one in held_out if one}


@given(corpora, st.integers(2, 20))
def test_only_the_initial_state_is_both_fitted_and_held_out(sentences, states):
    real = {one[:end] for one in sentences for end in range(len(one) + 1)}
    for fit, held_out in zip(*Corpus.of(sentences, 0).prefixes(3, states), strict=True):
        assert set(fit) & set(held_out) <= {()}
        assert set(fit + held_out) <= real


@given(corpora)
def test_a_sentence_serves_one_problem_at_most(sentences):
    drawn = Corpus.of(sentences * 2, 0).operands("composite_closure", 100)
    assert sorted(drawn) == sorted(sentences)


def test_matched_pairs_keep_every_frequency_and_no_sentence():
    sentences = [tuple(range(first, first + 5)) for first in range(0, 100, 5)]
    pairs = Corpus.of(sentences, 0).operands("sentence_closure", 12)
    apart = matched_pairs(pairs)
    assert all(first < second and first // 5 == second // 5 for first, second in pairs)
    assert all(first // 5 != second // 5 for first, second in apart)
    for place in (0, 1):
        assert Counter(pair[place] for pair in pairs) == Counter(pair[place] for pair in apart)


@given(st.lists(st.lists(st.integers(0, 9), min_size=2).map(tuple), min_size=8, unique=True))
def test_the_halves_of_a_corpus_share_nothing(sentences):
    assume(len(set().union(*sentences)) >= 4)
    first, second = Corpus.of(sentences, 0).halves(0)
    assert sorted([*first.sentences, *second.sentences]) == sorted(sentences)
    assert not set(first.words) & set(second.words)


def test_the_interval_covers_the_mean_of_skewed_losses():
    samples = np.random.default_rng(0).exponential(size=(300, 32))
    intervals = np.array([mean_interval(sample) for sample in samples])
    assert 0.92 <= np.mean((intervals[:, 0] < 1) & (intervals[:, 1] > 1)) <= 0.99


def test_the_interval_of_few_or_equal_values():
    assert mean_interval([0.25] * 9 + [np.nan]) == (0.25, 0.25)
    assert np.isnan(mean_interval([0.25])).all()


def test_an_untrained_model_seldom_beats_its_twins():
    # Each network has a level of its own, which many problems would tell from any other's.
    generator = np.random.default_rng(0)
    one_twin, four_twins = [], []
    for _ in range(60):
        levels = generator.normal(0.3, 0.03, 5)
        model, noise = generator.normal(0, 0.005, (2, 32))
        model += levels[4]
        one_twin.append(Control.rival(levels[0] + noise, model, 0.01).as_well)
        four_twins.append(Control.rival(np.tile(levels[:4], 8) + noise, model, 0.01, 4).as_well)
    assert one_twin.count(False) > 15
    assert four_twins.count(False) <= 4
    assert not Control.rival(np.tile(levels[:4], 8), np.full(32, 0.005), 0.01, 4).as_well


def test_a_control_that_always_fails_is_worse_however_uneven_it_is():
    control = Control.rival(np.array([0.2, 0.3, 0.25, 9.0] * 2), np.full(8, 1e-4), 0.01, 4)
    assert control.margin_interval[0] < 0
    assert control.as_well is False


@pytest.mark.parametrize(
    ("losses", "floors", "expected"),
    [
        ([0.001, 0.002] * 5, [0] * 10, "holds"),
        ([0] * 9 + [0.08], [0] * 10, "borderline"),
        ([0.3, 0.4] * 5, [0] * 9 + [0.3], "fails"),
        ([0.3, 0.4] * 5, [0.2, 0.3] * 5, "unreachable"),
        ([np.nan] * 10, [np.nan] * 10, "not_measured"),
    ],
)
def test_outcomes(losses, floors, expected):
    assert outcome(MeanLoss.of(np.array(losses), 0.01), np.array(floors), 0.01) == expected
