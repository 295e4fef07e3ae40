"""GeoNN's path, and sampling from a prompt."""

from collections import Counter

import pytest
import torch
from scipy.stats import chisquare
from torch import nn

from rnnscope import models

SENTENCES = [f"s{topic} f{filler} v{topic}" for topic in range(3) for filler in range(2)] * 16


@pytest.fixture(scope="module")
def trained():
    return models.train_language_model(
        SENTENCES,
        "geonn",
        width=12,
        embedding_size=8,
        dropout=0,
        epochs=8,
        batch_size=8,
        learning_rate=0.05,
    )


def untrained(architecture=models.GeoNN):
    with models.seeded(0):
        model = architecture(4, width=3)
        for weight in model.parameters():
            nn.init.normal_(weight, std=0.3)
    vocabulary = models.Vocabulary(["<eos>", "<unk>", "a", "b"], unknown="<unk>")
    return models.Checkpoint(model, vocabulary, models.Tokenizer("whitespace"))


def test_the_path_is_a_geodesic_and_words_near_it_are_likelier():
    with models.seeded(0):
        model = models.GeoNN(9, width=4, embedding_size=4).double().eval()
    nn.init.eye_(model.words.projection.weight)
    move = nn.GRU(4, 4, dtype=torch.float64)
    move.load_state_dict(model.rnn.state_dict(), strict=False)
    ids, table = torch.tensor([[0, 3, 8, 3, 5]]), model.words.embedding.weight
    points, velocities = (part[0] for part in model.geodesic(ids))
    words = table[ids[:, 1:]]
    torch.testing.assert_close(velocities[1:], move(words, velocities[None, :-1])[0][0])
    torch.testing.assert_close(points[1:], move(words, points[None, :-1])[0][0] + velocities[:-1])
    nearness = (table.square().sum(1) - torch.cdist(points, table).square()) / 2
    torch.testing.assert_close(model(ids)[0][0].softmax(-1), nearness.softmax(-1))


def test_it_learns_an_agreement_that_the_unigram_model_cannot(trained):
    ids = [trained.encode(text) for text in SENTENCES]
    unigram = models.NGramLM(ids, len(trained.vocabulary), order=1, boundary=trained.model.boundary)
    best = 6 ** (1 / 4)  # Six sentences, each of three words and an end.
    assert best < trained.model.perplexity(ids) < 1.15 * best < unigram.perplexity(ids) / 4
    for topic in range(3):
        assert models.generate(trained, f"S{topic} f1", temperature=0) == [[f"v{topic}"]]


@pytest.mark.parametrize(
    "architecture",
    [models.GeoNN, models.RecurrentLM, models.TSLM, models.StochasticTSLM, models.BidirectionalLM],
)
@pytest.mark.parametrize("temperature", [1, 1.5])
def test_samples_follow_the_models_distribution(architecture, temperature):
    checkpoint = untrained(architecture)
    options = {"samples": 1000, "max_words": 2, "allow_unknown": True, "temperature": temperature}
    counts = Counter(map(tuple, models.generate(checkpoint, "b a", **options)))
    assert checkpoint.model.training

    model, tokens = checkpoint.model.double().eval(), checkpoint.vocabulary.tokens
    logits = model(torch.tensor([[0, 3, 2, first] for first in range(4)]))[0].detach()
    shares = (logits / temperature).softmax(-1)
    expected = {(): shares[0, 2, 0]}
    for first in range(1, 4):
        for second in range(4):
            words = (tokens[first], tokens[second]) if second else (tokens[first],)
            expected[words] = shares[0, 2, first] * shares[first, 3, second]
    found = [counts[words] for words in expected]
    assert chisquare(found, [1000 * float(share) for share in expected.values()]).pvalue > 0.001


def test_the_options_of_sampling():
    checkpoint, before = untrained(), torch.get_rng_state()
    drawn = models.generate(checkpoint, samples=50, max_words=3)
    assert {word for words in drawn for word in words} == {"a", "b"}
    assert {len(words) for words in drawn} == {0, 1, 2, 3}
    assert drawn == models.generate(checkpoint, samples=50, max_words=3)
    assert drawn != models.generate(checkpoint, samples=50, max_words=3, seed=1)
    assert torch.equal(before, torch.get_rng_state())
    greedy = models.generate(checkpoint, "a", temperature=0, samples=9)
    assert greedy == models.generate(checkpoint, "a", top_k=1, samples=9)
    assert greedy == models.generate(checkpoint, "a", temperature=1e-300, samples=9)


def test_top_k_draws_among_the_likeliest_words_alone():
    checkpoint = untrained()
    likeliest = checkpoint.model.eval()(torch.tensor([[0, 2]]))[0][0, -1].topk(2).indices
    options = {"samples": 200, "max_words": 1, "allow_unknown": True, "temperature": 100}
    drawn = models.generate(checkpoint, "a", top_k=2, **options)
    found = {checkpoint.vocabulary[words[0]] if words else 0 for words in drawn}
    assert found == set(likeliest.tolist())


def test_mistakes_are_named():
    for options, message in [
        ({"prompt": ["a"]}, "one string"),
        ({"samples": 10**6}, "at most 1,000"),
        ({"temperature": -1}, "temperature must be"),
        ({"top_k": 0}, "top_k must be"),
    ]:
        with pytest.raises(models.ModelError, match=message):
            models.generate(untrained(), **options)
    with pytest.raises(models.ModelError, match="needs a language model"):
        models.generate(models.Checkpoint(models.TransportRNN(2, 2)))
    with pytest.raises(models.ModelError, match="one layer"):
        models.train_language_model(SENTENCES, "geonn", depth=2)
