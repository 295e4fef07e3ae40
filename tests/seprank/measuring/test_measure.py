import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from seprank import RAC, draw_sample, measure, measure_cuts
from seprank.errors import SeprankError, TooLargeError

WORDS = 30


def topic_mixture(random, count, dtype=np.float64):
    logs = np.log(random.dirichlet(np.ones(WORDS), count)).astype(dtype)
    return lambda ids: np.logaddexp.reduce(logs[:, ids].sum(axis=-1))


def hidden_markov(random, count, dtype=np.float64):
    moves = ((random.dirichlet(np.ones(count), count) + np.eye(count)) / 2).astype(dtype)
    emissions = random.dirichlet(np.ones(WORDS), count).astype(dtype)

    def score(ids):
        state, total = np.full((len(ids), count), 1 / count, dtype), 0
        for words in ids.T:
            state = (state @ moves) * emissions[:, words].T
            total += np.log(state.sum(axis=1))
            state /= state.sum(axis=1, keepdims=True)
        return total

    return score


def sample(random, size=16, half=4):
    return random.integers(WORDS, size=(2, size, half))


def lookup(matrix):
    """Measure a given matrix of scores, through prefixes and suffixes of one id."""
    sides = (np.arange(side)[:, None] for side in matrix.shape)
    return (lambda ids: matrix[ids[:, 0], ids[:, 1]]), *sides


@settings(max_examples=24)
@given(
    st.sampled_from([topic_mixture, hidden_markov]),
    st.integers(1, 6),
    st.sampled_from([np.float64, np.float32]),
    st.integers(0, 10**6),
)
def test_a_planted_rank_is_found(family, count, dtype, seed):
    random = np.random.default_rng(seed)
    found = measure(family(random, count, dtype), *sample(random))
    assert (found.rank, found.saturated) == (count, False)
    assert 1 <= found.effective_rank <= count


def test_a_one_layer_circuit_has_the_rank_of_its_width():
    random = np.random.default_rng(0)
    rac = RAC([random.random((5, 5))], [random.random((5, WORDS))], [np.ones(5)], np.ones(5))
    found = measure(lambda ids: np.log(rac(np.eye(WORDS)[ids])), *sample(random))
    assert (found.rank, found.limited_by) == (5, "model")


def test_a_hidden_markov_model_whose_probabilities_underflow():
    random = np.random.default_rng(1)
    found = measure(hidden_markov(random, 4), *sample(random, size=12, half=150))
    assert found.scores.max() < math.log(1e-300)
    assert found.rank == 4


def test_a_mixture_whose_probabilities_underflow_and_differ_vastly():
    random = np.random.default_rng(2)
    topics = random.dirichlet(np.ones(WORDS), 4)
    sentences = [random.choice(WORDS, 400, p=topics[index % 4]) for index in range(48)]
    found = measure(
        lambda ids: np.logaddexp.reduce(np.log(topics)[:, ids].sum(axis=-1)),
        *draw_sample(sentences, size=24, length=400),
    )
    assert found.scores.max() < math.log(1e-300)
    assert found.rank == 4


def test_the_scales_of_rows_and_columns_change_nothing():
    random = np.random.default_rng(3)
    logs = random.normal(size=(10, 12))
    plain = measure(*lookup(logs))
    shifted = measure(*lookup(logs + random.normal(0, 900, (10, 1)) + random.normal(0, 900, 12)))
    np.testing.assert_allclose(shifted.singular_values, plain.singular_values, atol=1e-7)
    assert (plain.rank, plain.saturated, plain.limited_by, plain.gap) == (10, True, "sample", None)
    assert [part.rank for part in plain.growth] == [2, 5, 10]


def test_the_spectrum_of_a_matrix_that_is_balanced_already():
    matrix = np.full((8, 8), 0.05) + 0.6 * np.eye(8)
    found = measure(*lookup(np.log(matrix)))
    np.testing.assert_allclose(found.singular_values, [1] + [0.6] * 7)
    shares = np.array([1] + [0.6] * 7) / 5.2
    assert found.effective_rank == pytest.approx(math.exp(-shares @ np.log(shares)))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda terms: terms.sum(axis=0).astype(np.float64),
        lambda terms: terms.astype(np.float64).sum(axis=0),
        lambda terms: torch.tensor(terms.sum(axis=0)),
        lambda terms: terms.sum(axis=0).tolist(),
        lambda terms: np.log(np.exp(terms).astype(np.float64)).sum(axis=0) - math.pi,
    ],
)
def test_float32_rounding_is_not_counted_however_it_arrives(disguise):
    random = np.random.default_rng(4)
    score = topic_mixture(random, 3)

    def rounded(ids):
        logs = [0, *(score(ids[:, : t + 1]) for t in range(ids.shape[1]))]
        return disguise(np.float32([after - before for before, after in itertools.pairwise(logs)]))

    assert measure(rounded, *sample(random)).rank == 3


@pytest.mark.parametrize("deviation", [1e-9, 1e-3])
def test_random_noise_is_measured_and_not_counted(deviation):
    random = np.random.default_rng(5)
    score = topic_mixture(random, 3)
    found = measure(lambda ids: score(ids) + random.normal(0, deviation, len(ids)), *sample(random))
    assert found.rank == 3
    assert deviation / 2 < found.score_noise < deviation * 2


def test_rounded_scores_draw_a_note_until_their_noise_is_given():
    random = np.random.default_rng(6)
    score, sides = topic_mixture(random, 3), sample(random)
    assert "after value 3" in str(measure(lambda ids: score(ids).round(4), *sides))
    assert measure(lambda ids: score(ids).round(4), *sides, noise=1e-4).rank == 3
    assert "float16" in str(measure(lambda ids: np.float32(np.float16(score(ids))), *sides))


def test_faint_terms_of_a_precise_model_are_counted():
    random = np.random.default_rng(10)
    matrix = 1 + 1e-8 * random.random((16, 4)) @ random.random((4, 16))
    assert measure(*lookup(np.log(matrix) - math.pi)).rank == 5


@pytest.mark.parametrize("impossible", [-np.inf, -1e9, np.finfo(float).min])
def test_a_masking_constant_stands_for_probability_0(impossible):
    same = np.equal.outer(np.arange(9) % 3, np.arange(9) % 3)
    assert measure(*lookup(np.where(same, -5.0, impossible))).rank == 3


def test_scores_that_are_all_noise_are_refused():
    random = np.random.default_rng(11)
    with pytest.raises(SeprankError, match="is random"):
        measure(lambda ids: random.normal(size=len(ids)), *sample(random), kind="logit")


def test_a_spectrum_that_fades_into_the_noise_is_not_called_the_models_rank():
    points = np.linspace(-1, 1, 40)
    found = measure(*lookup(4 * np.outer(points, points).astype(np.float32)))
    assert found.rank < 20  # exp(4xy) has infinite rank.
    assert (found.saturated, found.limited_by) == (False, "noise")


def test_repeats_do_not_hide_saturation():
    score, rows, columns = lookup(np.random.default_rng(7).normal(size=(4, 12)))
    found = measure(score, np.tile(rows, (3, 1)), columns)
    assert (found.rank, found.limit, found.saturated) == (4, 4, True)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.floats(0.15, 0.9))
def test_impossible_sentences_keep_the_rank(seed, density):
    random = np.random.default_rng(seed)
    matrix = random.integers(1, 4, (6, 7)) * (random.random((6, 7)) < density)
    matrix[0, 0] = 1
    with np.errstate(divide="ignore"):
        logs = np.log(matrix)
    assert measure(*lookup(logs - 5)).rank == np.linalg.matrix_rank(matrix)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rank", [0, 1, 4, 12])
def test_logits_are_centred(rank, dtype):
    random = np.random.default_rng(rank)
    logits = random.normal(size=(12, rank)) @ random.normal(size=(rank, 14))
    logits += random.normal(size=(12, 1)) + random.normal(size=14)
    found = measure(*lookup(logits.astype(dtype)), kind="logit")
    assert (found.rank, found.saturated) == (min(rank, 11), rank == 12)
    assert (found.effective_rank == 0) == (rank == 0)


def test_the_interval_covers_the_mean_without_being_wide():
    random = np.random.default_rng(8)
    score = hidden_markov(random, 8)
    found = [measure(score, *sample(random, size=12, half=2)) for _ in range(40)]
    estimates = np.array([each.effective_rank for each in found])
    low, high = np.array([each.interval for each in found]).T
    assert np.mean((low <= estimates.mean()) & (estimates.mean() <= high)) >= 0.85
    assert np.mean(high - low) < 2 * 3.92 * estimates.std()


def test_a_sample_never_pairs_a_prefix_with_its_own_suffix():
    sentences = [[index] * (3 + index % 4) for index in range(40)] * 2
    prefixes, suffixes = draw_sample(sentences, size=10, length=5, cut=2)
    assert (prefixes.shape, suffixes.shape) == ((10, 2), (10, 3))
    assert len({*prefixes[:, 0], *suffixes[:, 0]}) == 20
    with pytest.raises(SeprankError, match="needs 22 sentences"):
        draw_sample(sentences, size=11, length=5)


def test_the_rank_follows_the_cut():
    random = np.random.default_rng(9)
    pair, stages = topic_mixture(random, 3), set()
    found = measure_cuts(
        lambda ids: pair(ids[:, :2]) + pair(ids[:, 2:]),
        random.integers(WORDS, size=(40, 4)),
        size=12,
        length=4,
        progress=lambda stage, done, total: stages.add(stage),
    )
    assert [(each.cut, each.rank) for each in found] == [(1, 3), (2, 1), (3, 3)]
    assert "cut 2, scoring" in stages


def test_probabilities_given_for_their_logarithms_draw_a_note():
    assert "log-probabilities" in str(measure(*lookup(np.eye(3) / 3)))


def test_losses_given_for_log_probabilities_draw_a_note():
    random = np.random.default_rng(0)
    score, sides = topic_mixture(random, 3), sample(random)
    assert "negate" in str(measure(lambda ids: -score(ids), *sides))
    assert measure(score, *sides).notes == ()


def test_the_interval_stays_within_what_centred_logits_can_show():
    logits = np.eye(8) + np.random.default_rng(0).normal(0, 0.2, (8, 8))
    assert measure(*lookup(logits), kind="logit").interval[1] == 7


@pytest.mark.parametrize(
    ("sentences", "cuts", "cause"),
    [
        ([1, 2], None, "list of ids"),
        (["a b", "c d"], None, "list of ids"),
        ([[1, 2]], 1, "cuts"),
        (None, None, "lists of ids"),
        ([[[1], [2]]], None, "flat list"),
    ],
)
def test_bad_sentences_and_cuts_are_refused_by_name(sentences, cuts, cause):
    with pytest.raises(SeprankError, match=cause):
        measure_cuts(flat, sentences, size=1, length=2, cuts=cuts)


def flat(ids):
    return np.zeros(len(ids))


@pytest.mark.parametrize(
    ("score", "prefixes", "options", "cause"),
    [
        (flat, [[1, 2], [3]], {}, "ragged"),
        (flat, [], {}, "empty"),
        (flat, [[]], {}, "empty"),
        (flat, [1, 2], {}, "shape"),
        (flat, [[0.5]], {}, "integer"),
        (flat, [[-1]], {}, "vocabulary"),
        (lambda ids: np.zeros(3)[ids].sum(axis=1), [[7]], {}, "vocabulary"),
        (lambda ids: flat(ids) + np.nan, [[1]], {}, "NaN"),
        (lambda ids: flat(ids) + np.inf, [[1]], {}, "infinite"),
        (lambda ids: flat(ids) - np.inf, [[1]], {}, "probability 0"),
        (lambda ids: flat(ids) - np.inf, [[1]], {"kind": "logit"}, "infinite"),
        (lambda ids: np.zeros(ids.shape), [[1]], {}, "one real number"),
        (lambda ids: None, [[1]], {}, "a tensor or an array"),
        (torch.nn.Identity(), [[1]], {}, "one real number"),
        (flat, [[1]], {"kind": "odds"}, "kind"),
        (flat, [[1]], {"noise": -1}, "noise"),
    ],
)
def test_bad_input_is_refused_by_name(score, prefixes, options, cause):
    with pytest.raises(SeprankError, match=cause):
        measure(score, prefixes, [[1], [2]], **options)


def test_a_huge_sample_is_refused_before_any_scoring():
    with pytest.raises(TooLargeError):
        measure(pytest.fail, np.zeros((10**5, 1), int), [[1]])
