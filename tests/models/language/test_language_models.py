import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seprank
from rnnscope import models

BUILDERS = {
    "geonn": lambda: models.GeoNN(12, width=4, embedding_size=5, boundary=1),
    "tslm": lambda: models.TSLM(12, width=4, depth=3, embedding_size=5, boundary=1),
    "stochastic": lambda: models.StochasticTSLM(12, width=4, boundary=1),
    "lstm": lambda: models.RecurrentLM(12, width=4, depth=2, embedding_size=5, boundary=1),
    "gru": lambda: models.RecurrentLM(12, cell="gru", width=4, embedding_size=5, boundary=1),
}


def built(build):
    with models.seeded(0):
        return build().double().eval()


def agreement(count, seed):
    """Sentences whose last word is told by their first, three words earlier."""
    random = np.random.default_rng(seed)
    return [
        f"s{topic} f{random.integers(3)} f{random.integers(3)} v{topic}"
        for topic in random.integers(3, size=count)
    ]


@pytest.mark.parametrize("name", BUILDERS)
def test_the_loss_is_that_of_reading_word_by_word(name):
    model, sentences = built(BUILDERS[name]), [[3, 4, 5, 6], [], [7]]
    total = 0.0
    for sentence in sentences:
        state = None
        for word, following in itertools.pairwise([1, *sentence, 1]):
            logits, state = model(torch.tensor([[word]]), state)
            total -= logits[0, 0].log_softmax(dim=-1)[following].item()
    loss, count = model.loss(sentences)
    assert (loss.item(), count) == (pytest.approx(total / 8), 8)
    assert model.perplexity(sentences) == pytest.approx(math.exp(total / 8))
    with pytest.raises(models.ModelError, match="ids run from 0 to 11"):
        model(torch.tensor([[12]]))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_tslms_logits_are_a_positive_multiple_of_its_circuits_outputs(depth):
    model = built(lambda: models.TSLM(12, width=4, depth=depth, boundary=1))
    ids = torch.tensor([[1, 5, 9, 2, 5]])
    logits = (model(ids)[0][0, -1] - model.words.bias).detach().numpy()
    vectors = model.word_vectors(ids[0, 1:])
    outputs = np.array([seprank.RAC(**model.rac_weights(word))(vectors) for word in range(12)])
    assert outputs @ logits > 0
    np.testing.assert_allclose(outputs / outputs[0], logits / logits[0], rtol=1e-8)
    one_hot = seprank.RAC(**model.rac_weights(7, words=[2, 5, 9]))
    assert one_hot(np.eye(3)[[1, 2, 0, 1]]) == pytest.approx(outputs[7], rel=1e-8, abs=0)


def test_a_deep_tslm_is_stable_on_a_long_text_with_large_weights():
    with models.seeded(0):
        model = models.TSLM(50, width=8, depth=6)
        sentence = torch.randint(50, (400,)).tolist()
    with torch.no_grad():
        for weight in model.parameters():
            weight *= 5
    loss, _ = model.eval().loss([sentence])
    loss.backward()
    assert loss.isfinite()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("half", [3, 200])
def test_a_stochastic_tslms_probabilities_have_the_rank_of_its_width(half):
    sample = np.random.default_rng(0).integers(12, size=(2, 12, half))
    found = seprank.measure(seprank.RecurrentScorer(built(BUILDERS["stochastic"])), *sample)
    assert (found.rank, found.saturated) == (4, False)
    assert half == 3 or found.scores.max() < math.log(1e-300)


def test_a_stochastic_tslm_is_eq_2():
    model, ids = built(BUILDERS["stochastic"]), np.array([[3, 0, 11, 3]])
    train = seprank.rac_to_train(seprank.RAC(**model.rac_weights()), length=4)
    probability = seprank.contract(train, np.eye(12)[ids])
    np.testing.assert_allclose(np.log(probability), seprank.RecurrentScorer(model)(ids))
    assert seprank.contract(train, np.ones((4, 12))) == pytest.approx(1)


def test_a_softmax_lifts_the_rank_of_the_probabilities_above_the_width():
    model = built(lambda: models.TSLM(12, width=3))
    sample = np.random.default_rng(0).integers(12, size=(2, 12, 3))
    assert seprank.measure(seprank.RecurrentScorer(model), *sample).rank > 3


@pytest.mark.parametrize("depth", [1, 2])
def test_a_trained_tslms_own_weights_are_certified(depth):
    checkpoint = models.train_language_model(agreement(64, 0), width=3, depth=depth, epochs=2)
    rac = seprank.RAC(**checkpoint.model.rac_weights(2, words=[3, 4, 5]))
    certificate = seprank.certify(weights=rac, length=4)
    assert certificate.exact
    assert certificate.rank == seprank.upper_bound(width=3, depth=depth, length=4, dim=3)


@pytest.mark.parametrize("architecture", ["tslm", "stochastic-tslm", "lstm-lm", "gru-lm"])
def test_training_beats_the_bigram_model_and_survives_saving(architecture, tmp_path):
    texts = agreement(320, 0)
    models.train_language_model(
        texts, architecture, validation=agreement(20, 1), width=32, epochs=8, batch_size=16
    ).save(tmp_path)
    checkpoint = models.Checkpoint.load(tmp_path)
    seen, unseen = ([checkpoint.encode(text) for text in t] for t in (texts, agreement(50, 2)))
    bigram = models.NGramLM(seen, len(checkpoint.vocabulary), order=2, boundary=1)
    assert checkpoint.model.perplexity(unseen) < 0.9 * bigram.perplexity(unseen)


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        ([], {}, "no words"),
        ("a a", {}, "list of strings"),
        (["a b"], {}, "2 times"),
        (["a a"], {"architecture": "rnn"}, "architecture"),
        (["a a"], {"architecture": "stochastic-tslm", "depth": 2}, "one layer"),
        (["a a"], {"width": 0}, "width"),
    ],
)
def test_bad_training_input_is_refused(texts, options, cause):
    with pytest.raises(models.ModelError, match=cause):
        models.train_language_model(texts, **options)


def test_a_diverged_run_hands_back_its_last_good_weights():
    with pytest.raises(models.DivergedError) as stop:
        models.train_language_model(agreement(200, 0), learning_rate=1e30)
    assert all(weight.isfinite().all() for weight in stop.value.checkpoint.model.parameters())


def test_a_perplexity_beyond_the_largest_float_is_infinite():
    texts = agreement(40, 0)
    found = models.train_language_model(
        texts, "gru-lm", validation=texts, width=4, epochs=1, learning_rate=1e3
    )
    assert found.details["validation_perplexity"] == np.inf
    assert found.model.perplexity([found.encode(text) for text in texts]) == np.inf


@given(st.integers(0, 10**6), st.integers(1, 4), st.lists(st.integers(0, 14), max_size=4))
def test_ngram_probabilities_sum_to_1_after_any_context(seed, order, context):
    sentences = np.random.default_rng(seed).zipf(1.5, (40, 5)) % 14
    model = models.NGramLM(sentences, 15, order=order)
    shares = [model.probability(word, after=context) for word in range(15)]
    assert min(shares) > 0
    assert sum(shares) == pytest.approx(1)


def test_kneser_ney_on_a_case_worked_out_in_full():
    # Bigrams: 01 and 12 twice, 20 three times, 02 once. Word 2 follows two words, 0 and 1 one each.
    model = models.NGramLM([[1, 2], [1, 2], [2]], 3, order=2)
    unigram = (2 - 1) / 4 + (0.5 + 0.5 + 1) / 4 / 3
    assert model.probability(2, after=[1]) == pytest.approx((2 - 1) / 2 + 1 / 2 * unigram)


def test_a_bigram_model_is_the_tslm_of_its_table():
    model = models.NGramLM(np.random.default_rng(0).integers(5, size=(30, 4)), 5, order=2)
    table = [[model.probability(word, after=[last]) for word in range(5)] for last in range(5)]
    ids = np.array([[1, 4, 4, 0], [2, 3, 1, 1]])
    probabilities = seprank.contract(seprank.ngram_tensor(table, length=4), np.eye(5)[ids])
    np.testing.assert_allclose(np.log(probabilities), model(ids))
