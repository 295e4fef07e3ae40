"""The geometry against brute force and against planted arrangements of words."""

import itertools
import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine as cosine_distance
from scipy.stats import linregress, spearmanr

from liegroup import LiegroupError, action_similarity, initial_state_effect, word_geometry
from liegroup.geometry.words import shuffle_words

texts = st.lists(st.lists(st.integers(0, 5), max_size=6), max_size=5).map(
    lambda more: [[0, 1], [2, 3, 4], *more]
)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def independent_sentences(vocabulary, count=300, length=10, seed=1):
    return np.random.default_rng(seed).integers(vocabulary, size=(count, length)).tolist()


def angles_and_distances(pairs):
    angles = [
        1 - cosine_distance(a, b) for a, b in pairs if min(map(np.linalg.norm, (a, b))) > 1e-9
    ]
    return angles, [math.dist(a, b) for a, b in pairs]


@given(texts)
def test_the_exhaustive_families_equal_brute_force(sentences):
    table = noise(7, 3)
    found = word_geometry(table, sentences)
    rows = [table[ids] for ids in sentences if len(ids) > 1]
    tangents = [[b - a for a, b in itertools.pairwise(row)] for row in rows]
    used = table[sorted({word for ids in sentences if len(ids) > 1 for word in ids})]
    families = {
        "word_to_average": [(word, used.mean(0)) for word in used],
        "word_to_sentence": [(word, row.mean(0)) for row in rows for word in row],
        "adjacent_tangents": [pair for row in tangents for pair in itertools.pairwise(row)],
        "tangent_to_sentence": [(one, np.mean(row, 0)) for row in tangents for one in row],
    }
    for name, pairs in families.items():
        angles, distances = angles_and_distances(pairs)
        assert found.cosines[name].values == pytest.approx(angles, abs=1e-9)
        assert found.distances[name].values == pytest.approx(distances, abs=1e-9)
    norms = {
        "word": [used.mean(0)],
        "sentence": [row.mean(0) for row in rows],
        "tangent": [np.mean(row, 0) for row in tangents],
    }
    for name, averages in norms.items():
        assert found.norms[name].values == pytest.approx(np.linalg.norm(averages, axis=1))


def test_the_sampled_families_have_the_mean_of_all_their_pairs():
    table, sentences = noise(8, 3), [[0, 1, 2], [3, 4, 4, 5]] * 500
    found = word_geometry(table, sentences)
    any_two = angles_and_distances(list(itertools.combinations(table[:6], 2)))
    assert found.cosines["random_pairs"].mean == pytest.approx(np.mean(any_two[0]), abs=0.02)
    assert found.distances["random_pairs"].mean == pytest.approx(np.mean(any_two[1]), abs=0.02)
    within = [
        np.mean(angles_and_distances(list(itertools.combinations(table[ids], 2)))[0])
        for ids in sentences[:2]
    ]
    expected = np.average(within, weights=[3, 4])
    assert found.cosines["cooccurring_pairs"].mean == pytest.approx(expected, abs=0.03)
    assert found.cosines["cooccurring_pairs"].values.max() == pytest.approx(1)
    assert found.cone.values.max() < 0.999


@given(texts, st.integers(0, 99))
def test_shuffling_keeps_the_lengths_and_the_frequencies(sentences, seed):
    rows = [np.array(ids) for ids in sentences if ids]
    shuffled = shuffle_words(rows, np.random.default_rng(seed))
    assert list(map(len, shuffled)) == list(map(len, rows))
    assert sorted(np.concatenate(shuffled)) == sorted(np.concatenate(rows))


def test_a_planted_cone_stands_out_from_the_shuffled_sentences():
    table = noise(1000, 100) + np.repeat(noise(10, 100, seed=5), 100, axis=0) / 2
    sentences = [
        [100 * (row % 10) + word for word in ids]
        for row, ids in enumerate(independent_sentences(100))
    ]
    cone = word_geometry(table, sentences).cone
    assert cone.mean == pytest.approx(0.2, abs=0.02)
    assert cone.shuffled_mean == pytest.approx(0.02, abs=0.02)
    assert 0.15 < cone.excess_interval[0] < cone.excess < cone.excess_interval[1]


def test_the_interval_covers_zero_as_often_as_it_should_when_there_is_no_cone():
    table = noise(40, 6) + 0.5
    intervals = [
        word_geometry(table, independent_sentences(40, 7, 12, seed), seed=seed).cone.excess_interval
        for seed in range(40)
    ]
    assert sum(low < 0 < high for low, high in intervals) >= 35


def test_common_phrases_do_not_make_a_cone_of_random_vectors():
    phrases = [[2 * phrase, 2 * phrase + 1] for phrase in range(5)] * 8
    intervals = [
        word_geometry(noise(10, 6, seed=seed), phrases, seed=seed).cone.excess_interval
        for seed in range(20)
    ]
    assert sum(low < 0 < high for low, high in intervals) >= 17


def test_sentences_of_two_words_have_no_adjacent_tangents():
    found = word_geometry(noise(4, 3), [[0, 1], [2, 3], [1], []])
    assert math.isnan(found.cosines["adjacent_tangents"].mean)
    assert found.cosines["adjacent_tangents"].excess_interval is None
    assert found.to_dict()["cosines"]["adjacent_tangents"]["count"] == 0


@pytest.mark.parametrize(
    ("table", "sentences", "message"),
    [
        (noise(3, 2), [[0], [1], [2, 2]], "2 different words"),
        (noise(3, 2), [[0, 1], [1, 3]], "sentence 1 holds 3"),
        (noise(3), [[0, 1], [1, 2]], "shaped"),
        (np.full((3, 2), np.nan), [[0, 1], [1, 2]], "finite"),
    ],
)
def test_bad_input_is_refused(table, sentences, message):
    with pytest.raises(LiegroupError, match=message):
        word_geometry(table, sentences)


def test_each_pair_is_measured_on_a_state_that_the_gru_visits():
    gru = torch.nn.GRU(3, 4).double()
    table, sentences = torch.tensor(noise(6, 3)), [[0, 1, 2], [3, 4, 5]]
    start = torch.full((1, 4), 0.5, dtype=torch.float64)
    expected = []
    with torch.no_grad():
        for ids in sentences:
            states = torch.cat([start, gru(table[ids], start)[0]])
            for place, other in itertools.permutations(range(3), 2):
                state, a, b = states[place][None], table[ids[place]], table[ids[other]]
                gap = gru(a[None], state)[0] - gru(b[None], state)[0]
                cosine = 1 - cosine_distance(a, b)
                expected.append([gap.norm() / state.norm(), cosine, math.dist(a, b), place == 0])
    sample = action_similarity(gru, table, sentences, pairs=200).cooccurring
    measured = np.stack([sample.difference, sample.cosine, sample.distance, sample.initial], 1)
    errors = np.abs(measured[:, None] - np.array(expected)).max(-1)
    assert errors.min(0).max() < 1e-9 and errors.min(1).max() < 1e-9
    assert sample.by_distance == pytest.approx(spearmanr(sample.difference, sample.distance)[0])
    assert sample.by_cosine == pytest.approx(-spearmanr(sample.difference, sample.cosine)[0])


@pytest.mark.parametrize("sees_length", [True, False])
def test_the_better_predictor_is_the_one_that_the_cell_reads(sees_length):
    def cell(x, h):
        return h + (x if sees_length else x / x.norm(dim=-1, keepdim=True))

    found = action_similarity(
        cell, noise(60, 3), independent_sentences(60), initial_state=[1e5, 0, 0], pairs=300
    )
    for sample in (found.random, found.cooccurring, found.shuffled):
        low, high = sample.advantage_interval
        assert low > 0 if sees_length else high < 0
    if sees_length:
        assert found.random.slope == pytest.approx(1e-5, rel=1e-3)
        assert found.random.linear_fit == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("initial", [True, False])
def test_the_slope_and_its_r_squared_belong_to_one_line(initial):
    def cell(x, h):
        return (h + x).tanh()

    sentences = independent_sentences(60)
    pairs = action_similarity(
        cell, noise(60, 3), sentences, initial_state=[1, 0, 0], pairs=300
    ).random
    chosen = pairs.initial == initial
    line = linregress(pairs.distance[chosen], pairs.difference[chosen])
    assert (pairs.initial_slope if initial else pairs.slope) == pytest.approx(line.slope)
    fit = pairs.initial_linear_fit if initial else pairs.linear_fit
    assert fit == pytest.approx(line.rvalue**2)


def test_zero_states_and_repeated_words_are_left_out():
    found = action_similarity(
        torch.add, noise(3, 2), [[0, 1, 1], [2, 1, 0]], initial_state=[0, 0], pairs=100
    )
    assert 0 < len(found.cooccurring.difference) < 100
    assert not found.cooccurring.initial.any()
    assert found.cooccurring.distance.min() > 0


@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.RNN])
def test_the_gap_equals_two_runs_of_the_module(kind):
    module, table = kind(3, 4).double(), torch.tensor(noise(6, 3))
    sentences = [[0, 1, 2, 3], [4], [5, 0]]
    start = torch.full((1, 4), 0.5, dtype=torch.float64)
    with torch.no_grad():
        runs = [(module(table[ids], start)[0], module(table[ids], -start)[0]) for ids in sentences]
    gaps = [((other - usual).norm(dim=1) / usual.norm(dim=1)).tolist() for usual, other in runs]
    found = initial_state_effect(module, table, sentences).starts["opposite"]
    assert found.gap == pytest.approx(np.mean([row[-1] for row in gaps]))
    by_word = [np.mean([row[step] for row in gaps if step < len(row)]) for step in range(4)]
    assert found.gap_by_word == pytest.approx(by_word)
    assert found.changed is None


@pytest.mark.parametrize("readout", [lambda h: h[:, :1], lambda h: torch.cat([h, -h], 1)])
@pytest.mark.parametrize(("kept", "changed"), [(0, 0), (1, 1)])
def test_predictions_change_only_if_the_start_is_remembered(readout, kept, changed):
    found = initial_state_effect(
        lambda x, h: kept * h + x / 1000,
        noise(20, 1),
        independent_sentences(20, 50),
        initial_state=[2.0],
        readout=readout,
    ).starts["opposite"]
    assert found.changed == changed
    low, high = found.changed_interval
    assert low <= changed <= high and 0 < high - low < 0.1


def test_the_usual_start_is_not_compared_with_itself():
    inputs = torch.nn.LSTM(2, 3), noise(4, 2), [[0, 1], [2, 3]]
    assert list(initial_state_effect(*inputs).starts) == ["zero", "opposite", "random", "visited"]
    from_zero = initial_state_effect(*inputs, initial_state=torch.zeros(6))
    assert list(from_zero.starts) == ["uniform", "random", "visited"]


def test_a_readout_of_the_wrong_shape_is_refused():
    with pytest.raises(LiegroupError, match="readout must map"):
        initial_state_effect(torch.nn.GRU(2, 3), noise(4, 2), [[0]], readout=lambda h: h.sum(1))


def test_a_seed_fixes_the_results_and_the_global_seeds_are_left_alone():
    inputs = torch.nn.GRU(3, 4), noise(9, 3), independent_sentences(9, 6)

    def measure(seed):
        found = [
            word_geometry(*inputs[1:], seed=seed),
            action_similarity(*inputs, pairs=30, seed=seed),
            initial_state_effect(*inputs, seed=seed),
        ]
        return [json.dumps(one.to_dict()) for one in found]

    before = torch.get_rng_state()
    first = measure(0)
    assert first == measure(0)
    assert all(a != b for a, b in zip(first, measure(1), strict=True))
    assert torch.equal(before, torch.get_rng_state())
