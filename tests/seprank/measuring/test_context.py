import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax, logsumexp

import seprank
from rnnscope import models

WORDS = 3
KEEP = np.full((WORDS, WORDS), 0.1) + 0.7 * np.eye(WORDS)


def lagged(moves, lag):
    """Each word depends on the one ``lag`` before it, and the first ones are uniform."""
    with np.errstate(divide="ignore"):
        logs = np.log(moves)

    def score(ids):
        first = min(lag, ids.shape[1]) * math.log(len(moves))
        return logs[ids[:, :-lag], ids[:, lag:]].sum(axis=1) - first

    return score


def text_of(moves, lag, count, length=10, seed=0):
    random = np.random.default_rng(seed)
    ids = random.integers(len(moves), size=(count, length))
    for at in range(lag, length):
        ids[:, at] = (moves[ids[:, at - lag]].cumsum(axis=1) < random.random((count, 1))).sum(
            axis=1
        )
    return ids


def test_a_planted_lag_gives_the_exact_mutual_information_and_then_nothing():
    exact = math.log(WORDS) + KEEP[0] @ np.log(KEEP[0])
    options = {"gaps": range(5), "prefix": 3, "suffix": 1, "size": 64, "blocks": None}
    found = seprank.context_use(lagged(KEEP, 3), text_of(KEEP, 3, 1536), **options)
    for gap in (0, 1, 2):
        assert found[gap].information == pytest.approx(exact, abs=0.06)
        assert (found[gap].singular_values > 1e-9).sum() == WORDS
    for gap in (3, 4):
        assert (found[gap].information, found[gap].interval) == (0, (0, 0))
        assert found[gap].singular_values[1] < 1e-12
    assert found.blocks == 24
    assert found.perplexity == pytest.approx(WORDS / math.exp(exact), rel=0.03)


@pytest.mark.parametrize("mask", [-np.inf, -1e9])
def test_a_bigram_with_impossible_pairs_gets_nothing_from_gap_1(mask):
    moves = (np.eye(6) + np.roll(np.eye(6), 1, axis=1)) / 2
    found = seprank.context_use(
        lambda ids: np.maximum(lagged(moves, 1)(ids), mask), text_of(moves, 1, 256, 16), blocks=8
    )
    assert found[0].information == pytest.approx(math.log(3), abs=0.15)
    assert [found[gap].information for gap in (1, 2, 4, 8)] == [0] * 4
    assert "left out" in str(found)


def test_sharp_or_random_logits_gain_nothing():
    text, options = text_of(KEEP, 1, 512), {"gaps": [0], "suffix": 1, "blocks": None}
    noise = np.random.default_rng(0).normal(size=KEEP.shape)
    true, sharp, random = (
        seprank.context_use(lagged(np.exp(log_softmax(logits, axis=1)), 1), text, **options)
        for logits in (np.log(KEEP), 3 * np.log(KEEP), 3 * (noise - np.diag(noise.diagonal())))
    )
    assert sharp.minus(true)[0].interval[1] < 0
    assert random[0].interval[1] < 0 < true[0].interval[0]
    assert "more harm than good" in random.notes[-1]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 2), st.integers(1, 2), st.integers(4, 7))
def test_words_of_several_ids_match_the_definition_and_its_jackknife(seed, gap, suffix, size):
    random = np.random.default_rng(seed)
    logs = log_softmax(5 * random.normal(size=(7, 5)), axis=1)

    def score(ids):  # Each id depends on the sum of all before it.
        return logs[(ids.cumsum(axis=1) - ids) % 7, ids].sum(axis=1)

    def total(*parts):
        return score(np.array([[id_ for part in parts for word in part for id_ in word]]))[0]

    def estimate(block):
        middle, end = 2 + gap, 2 + gap + suffix
        scores = np.array(
            [[total(i[:2], j[2:end]) - total(i[:2], j[2:middle]) for j in block] for i in block]
        )
        return np.mean(scores.diagonal() - logsumexp(scores, axis=0)) + math.log(len(block))

    text = [
        [random.integers(5, size=n).tolist() for n in row]
        for row in random.integers(1, 3, (size, 6))
    ]
    found = seprank.context_use(score, text, gaps=[gap], prefix=2, suffix=suffix, size=size)
    block = [text[place] for place in found.sample]
    assert found[gap].information == pytest.approx(estimate(block), abs=1e-9)
    without = np.array([estimate(block[:at] + block[at + 1 :]) for at in range(size)])
    deviations = found[gap].values - found[gap].information
    assert deviations == pytest.approx((size - 1) * (without.mean() - without), abs=1e-8)


def test_the_interval_covers_the_mean_estimate():
    options = {"gaps": [0], "prefix": 1, "suffix": 1, "size": 16, "blocks": 4}
    texts = text_of(KEEP, 1, 150 * 64, 2).reshape(150, 64, 2)
    found = [seprank.context_use(lagged(KEEP, 1), text, **options)[0] for text in texts]
    mean = np.mean([each.information for each in found])
    assert 0.88 < np.mean([each.interval[0] < mean < each.interval[1] for each in found]) < 0.99


def test_a_scorer_agrees_with_whole_sentences():
    texts = [" ".join(map(str, row)) for row in text_of(KEEP, 2, 8)]
    network = models.train_language_model(texts, "lstm-lm", width=4, epochs=1).model.double()
    with torch.no_grad():
        for weight in network.parameters():
            weight.mul_(5)
    scorer, random = seprank.RecurrentScorer(network), np.random.default_rng(0)
    text = [
        [random.integers(5, size=n).tolist() for n in row] for row in random.integers(1, 3, (8, 9))
    ]
    cached, whole = (
        seprank.context_use(score, text, gaps=(0, 1), size=8) for score in (scorer, scorer.__call__)
    )
    assert np.abs(cached[1].values).max() > 1e-4
    assert np.abs([each.values for each in cached.minus(whole).values()]).max() < 1e-10
    assert cached.perplexity == pytest.approx(whole.perplexity)


def test_notes_on_the_ceiling_on_copies_and_on_short_sentences():
    moves = 0.999 * np.eye(50) + 0.001 / 50
    options = {"gaps": [0], "prefix": 1, "suffix": 1, "size": 8}
    text = [[word, word] for word in range(8)]
    found = seprank.context_use(lagged(moves, 1), text + [[0]] * 9, **options)
    assert (found[0].information, found.ceiling) == pytest.approx([math.log(8)] * 2, abs=1e-3)
    assert "only 8 of 17" in found.notes[0] and "half the ceiling" in found.notes[1]
    found = seprank.context_use(lagged(moves, 1), text[:2] * 4, **options)
    assert found.ceiling == pytest.approx(math.log(2))
    assert "75% of the sampled sentences repeat" in found.notes[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gaps": []}, "gaps must list"),
        ({"gaps": 2}, "gaps must list"),
        ({"gaps": [-1]}, "a gap must be at least 0"),
        ({"gaps": [3]}, "11 or more tokens"),
        ({"blocks": 3}, "3 × 8 sentences"),
        ({"size": 3}, "size must be at least 4"),
        ({"sentences": ["some words as a text"] * 8}, "list of ids"),
        ({"sentences": [["word"] * 10] * 8}, "integer ids"),
        ({"sentences": [[[]] * 10] * 8}, "empty"),
        ({"score": lambda ids: np.full(len(ids), np.nan)}, "NaN"),
        ({"score": lambda ids: np.exp(lagged(KEEP, 1)(ids))}, "logarithm"),
        ({"score": lagged(np.eye(WORDS), 1), "suffix": 1}, "Smooth"),
    ],
)
def test_mistakes_are_named(change, cause):
    usual = {"score": lagged(KEEP, 1), "sentences": text_of(KEEP, 1, 16), "gaps": [0], "size": 8}
    if cause == "Smooth":
        usual["sentences"] = [[0, 0, 0, 0, 1], [1, 1, 1, 1, 0]] * 4
    with pytest.raises(seprank.SeprankError, match=cause):
        seprank.context_use(**usual | change)


def test_a_few_sentences_that_sink_the_estimate_draw_a_note():
    moves, text = np.eye(WORDS) + 1e-9, [[0, 0], [1, 1], [2, 2], [2, 0]]
    found = seprank.context_use(lagged(moves, 1), text, gaps=[0], prefix=1, suffix=1, size=4)
    assert found.notes[-1].startswith("1 of the sentences score below -10")


def test_a_difference_needs_one_sample():
    one, other = (
        seprank.context_use(lagged(KEEP, 1), text_of(KEEP, 1, 16), gaps=[0], size=8, seed=seed)
        for seed in (0, 1)
    )
    with pytest.raises(seprank.SeprankError, match="same sentences"):
        one.minus(other)
