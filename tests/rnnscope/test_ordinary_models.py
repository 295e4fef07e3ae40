"""The commands' loader gives the outputs and scores of the model that it opens."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import seprank
from liegroup import LiegroupError
from liegroup.discovery.queries import Queries
from rnnscope import models
from rnnscope.analyses.certify import build_problem
from rnnscope.analyses.discover import _last_states
from rnnscope.errors import UserError
from rnnscope.loading import Hints, load_model
from rnnscope.loading.scoring import scorer_of
from seprank.errors import SeprankError

WORDS = 6
# A batch as large as its length would hide a wrong layout from a check of shapes.
PREFIXES, SUFFIXES = np.random.default_rng(0).integers(WORDS, size=(2, 4, 2))
PAIRS = torch.tensor([[*left, *right] for left in PREFIXES for right in SUFFIXES])


class TimeFirst(nn.Module):
    def __init__(self):
        super().__init__()
        with models.seeded(0):
            self.words, self.rnn = nn.Embedding(WORDS, 3), nn.LSTM(3, 4)
            self.head = nn.Linear(4, WORDS)
        self.double()

    def run(self, ids, state=None):
        states, state = self.rnn(self.words(ids), state)
        return self.head(states), state

    def forward(self, ids, hidden=None):
        return self.run(ids, hidden)


class Stateless(TimeFirst):
    def forward(self, ids):
        return self.head(self.rnn(self.words(ids.T))[0]).transpose(0, 1)


class Flattened(TimeFirst):
    def init_hidden(self, size):
        return tuple(self.head.weight.new_zeros(2, 1, size, 4))

    def forward(self, ids, hidden):
        logits, hidden = self.run(ids, (hidden[0], hidden[1]))
        return logits.view(-1, WORDS), hidden


class Packed(TimeFirst):
    def forward(self, ids, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(self.words(ids), lengths, batch_first=True)
        states = nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0], batch_first=True)[0]
        return SimpleNamespace(logits=self.head(states))


def compiled():
    return torch.compile(Flattened())


LOGITS = Stateless()(PAIRS).detach()


def test_a_module_that_mixes_its_batch_is_refused():
    class Mistaken(TimeFirst):
        def forward(self, ids):
            return self.run(ids)[0][:, -1]

    with pytest.raises(SeprankError, match="batch_first"):
        seprank.ClassifierScorer(Mistaken())(PAIRS)
    with pytest.raises(LiegroupError, match="batch_first"):
        Queries(Mistaken(), WORDS)


def test_an_argument_that_cannot_be_guessed_is_named():
    class Masked(Stateless):
        def forward(self, ids, mask):
            return super().forward(ids) * mask[..., None]

    with pytest.raises(SeprankError, match="needs 'mask'"):
        seprank.RecurrentScorer(Masked())


@pytest.fixture
def vocabulary(tmp_path):
    (path := tmp_path / "tokens.txt").write_text("\n".join(f"g{n}" for n in range(WORDS)))
    return path


def scored(model, **options):
    defaults = {"label": None, "precision": None, "device": "cpu", "memory": 2**26}
    return scorer_of(model, **defaults | options)[0]


@pytest.mark.parametrize("name", ["Flattened", "Packed", "compiled", "state dict"])
def test_the_loader_gives_one_function_and_one_scorer(name, tmp_path, vocabulary):
    torch.save(TimeFirst().state_dict(), tmp_path / "lm.pt")
    source = tmp_path / "lm.pt" if name == "state dict" else f"{__file__}:{name}"
    loaded = load_model(source, Hints(vocabulary=vocabulary))
    assert loaded.encode(loaded.tokenize("g5 g0  g3")) == [5, 0, 3]
    function = loaded.open()
    torch.testing.assert_close(function(PAIRS[:4]), LOGITS[:4])
    torch.testing.assert_close(TimeFirst().head(_last_states(function, PAIRS[:4])), LOGITS[:4, -1])
    np.testing.assert_allclose(scored(loaded)(PAIRS), seprank.RecurrentScorer(Stateless())(PAIRS))
    margin = seprank.ClassifierScorer(Stateless(), label=2)(PAIRS)
    np.testing.assert_allclose(scored(loaded, label="2")(PAIRS), margin)
    with pytest.raises(UserError, match="--vocabulary"):
        scored(load_model(source))


class Plain(TimeFirst):
    def init_hidden(self, size):
        return tuple(self.head.weight.new_zeros(2, 1, size, 4))

    def forward(self, ids, hidden):
        states, hidden = self.rnn(self.words(ids), hidden)
        return self.head(states).view(-1, WORDS), hidden


def test_a_module_that_reads_length_first_is_certified():
    problem = build_problem(load_model(f"{__file__}:Plain"), 2, dim=2)
    assert seprank.certify_module(problem.module, **problem.options).rank == 2


@pytest.mark.parametrize(
    ("tokens", "text", "expected"),
    [
        ("<unk> G0 G1", "G1 G0", ["G1", "G0"]),
        ("e r r^2 sr sr^2", "sr^2 r", ["sr^2", "r"]),
        ("9 10 11", "10 9", ["10", "9"]),
        ("<pad> UNK a b", "ab", ["a", "b"]),
        ("the cat , sat", "The cat, sat", ["the", "cat", ",", "sat"]),
    ],
)
def test_a_vocabulary_suggests_how_its_text_is_split(tokens, text, expected, vocabulary):
    vocabulary.write_text("\n".join(tokens.split()))
    loaded = load_model(f"{__file__}:Stateless", Hints(vocabulary=vocabulary))
    assert loaded.tokenize(text) == expected


def test_a_hugging_face_classifier_reads_its_special_tokens(tmp_path):
    transformers = pytest.importorskip("transformers")
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film"]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))
    sizes = {"dim": 8, "hidden_dim": 8, "n_layers": 1, "n_heads": 1, "initializer_range": 0.5}
    config = transformers.DistilBertConfig(vocab_size=8, id2label={0: "no", 1: "yes"}, **sizes)
    with models.seeded(0):
        model = transformers.DistilBertForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    ids = torch.tensor([[5, 7], [6, 7]])
    framed = torch.tensor([[2, 5, 7, 3], [2, 6, 7, 3]])
    logits = model(framed).logits.detach()

    loaded = load_model(tmp_path)
    assert loaded.encode(loaded.tokenize("good film")) == [5, 7]
    torch.testing.assert_close(loaded.open()(ids)[:, 0], logits)
    for scorer in (scored(loaded, label="yes"), seprank.ClassifierScorer(tmp_path, label=1)):
        for given in (ids, framed):
            np.testing.assert_allclose(scorer(given), logits[:, 1] - logits[:, 0], atol=1e-5)
    assert "tokenizer=" in seprank.ClassifierScorer(model).notes[0]


def test_a_mixture_of_experts_runs_in_float64(tmp_path, save_tiny_gpt):
    transformers = pytest.importorskip("transformers")
    save_tiny_gpt(tmp_path, "a b c d e")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "vocab_size": 16}
    config = transformers.MixtralConfig(num_attention_heads=2, num_key_value_heads=1, **sizes)
    with models.seeded(0):
        transformers.MixtralForCausalLM(config).save_pretrained(tmp_path)
    coarse, precise = (
        scored(load_model(tmp_path), precision=each)(PAIRS) for each in ("float32", "float64")
    )
    np.testing.assert_allclose(precise, coarse, rtol=1e-5)


def test_the_command_measures_a_state_dict_as_it_does_the_module(cli, tmp_path, vocabulary):
    torch.save(TimeFirst().state_dict(), tmp_path / "lm.pt")
    words = np.random.default_rng(0).integers(WORDS, size=(40, 4))
    (data := tmp_path / "text.txt").write_text(
        "\n".join("g{} g{} g{} g{}".format(*w) for w in words)
    )
    options = ("--data", data, "--vocabulary", vocabulary, "--size", 4, "--length", 4, "--cut", 2)
    stored, built = (
        cli("measure", source, *options, "--json").json["cuts"][0]["singular_values"]
        for source in (tmp_path / "lm.pt", f"{__file__}:Flattened")
    )
    assert stored[1] > 1e-5
    np.testing.assert_allclose(stored, built, atol=1e-12)


def checkpoint():
    fitted = models.TextClassifier("gru", hidden_size=2, epochs=1, min_count=1)
    fitted.fit(["a b", "b a"] * 5, ["no", "yes"] * 5)
    return models.Checkpoint(fitted.model_)


def test_predict_asks_for_a_classifiers_folder(cli):
    outcome = cli("predict", f"{__file__}:checkpoint", "a b")
    assert (outcome.status, "give that folder" in outcome.err) == (2, True)
