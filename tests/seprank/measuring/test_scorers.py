import numpy as np
import pytest
import torch
from torch import nn

from seprank import CausalScorer, ClassifierScorer, RecurrentScorer, measure
from seprank.errors import SeprankError, TooLargeError

WORDS = 20
PREFIXES, SUFFIXES = np.random.default_rng(0).integers(WORDS, size=(2, 9, 3))


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


class Recurrent(nn.Module):
    def __init__(self, cell=nn.LSTM, *, outputs=WORDS, bidirectional=False):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 6)
        self.layers = cell(6, 8, 2, batch_first=True, dropout=0.5, bidirectional=bidirectional)
        self.head = nn.Linear(16 if bidirectional else 8, outputs)
        self.shapes = []

    def forward(self, ids, state=None):
        self.shapes.append((state is None, *ids.shape))
        states, state = self.layers(self.embedding(ids), state)
        return 5 * self.head(states), state


class LastWord(Recurrent):
    def forward(self, ids, state=None):
        logits, state = super().forward(ids, state)
        return logits[:, -1], state


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(WORDS, 16), nn.Linear(16, 3)

    def forward(self, ids):
        return self.head(self.embedding(ids).mean(dim=1))


def tiny(family, **own):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": WORDS, "bos_token_id": 1, "eos_token_id": 1, "initializer_range": 0.3}
    sizes |= {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "max_position_embeddings": 8}
    if family == "mistral":
        sizes |= {"sliding_window": 2, "num_key_value_heads": 1}
    if family == "jamba":  # A Mamba layer under an attention layer.
        sizes |= {"attn_layer_period": 2, "attn_layer_offset": 1, "num_key_value_heads": 1}
        sizes |= {"num_experts": 1, "use_mamba_kernels": False}
    if family == "recurrent_gemma":  # It keeps its state in its own layers.
        sizes |= {"block_types": ["recurrent", "attention"], "num_key_value_heads": 1}
    if family in ("rwkv", "mpt"):
        del sizes["max_position_embeddings"]
    if family == "rwkv":
        del sizes["num_attention_heads"]
    config = transformers.AutoConfig.for_model(family, **sizes | own)
    return transformers.AutoModelForCausalLM.from_config(config)


def one_by_one(logits_of, prefixes, suffixes, start):
    def score(ids):
        logs = logits_of(torch.tensor([ids]))[0].log_softmax(dim=-1)
        return sum(logs[t, word].item() for t, word in enumerate(ids[1:]))

    return [[score([*start, *left, *right]) for right in suffixes] for left in prefixes]


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize(("start", "cut", "rest"), [([2], 3, 3), ([], 1, 2), ([], 2, 1)])
def test_saved_states_give_the_scores_of_whole_sentences(cell, start, cut, rest):
    model, sides = Recurrent(cell).double(), (PREFIXES[:4, :cut], SUFFIXES[:5, :rest])
    scorer = RecurrentScorer(model, start=start[0] if start else None, memory=60_000)
    found = scorer.score_pairs(*sides)
    assert model.training
    expected = one_by_one(lambda ids: model.eval()(ids)[0], *sides, start)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_each_prefix_is_read_once_and_batches_follow_the_cap():
    def batches(memory):
        scorer = RecurrentScorer(model := Recurrent(), start=0, memory=memory)
        model.shapes.clear()
        scorer.score_pairs(PREFIXES, SUFFIXES)
        assert sum(size for fresh, size, length in model.shapes if fresh and length == 4) == 9
        resumed = [(size, length) for fresh, size, length in model.shapes if not fresh]
        assert sum(size * length for size, length in resumed) <= 81 * 2
        return max(resumed)[0]

    assert batches(20_000) < batches(80_000) < batches(10**7) <= 81
    with pytest.raises(TooLargeError, match="memory cap"):
        batches(100)


@pytest.mark.parametrize("family", ["gpt2", "llama", "mistral"])
def test_a_key_value_cache_gives_the_scores_of_whole_sentences(family):
    model, sides = tiny(family).eval(), (PREFIXES[:4], SUFFIXES[:5])
    expected = one_by_one(lambda ids: model(ids).logits, *sides, [1])
    for memory in (50_000, 10**8):
        found = CausalScorer(model, memory=memory).score_pairs(*sides)
        np.testing.assert_allclose(found, expected, rtol=1e-5)

    scorer, tokens = CausalScorer(model), []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: tokens.append(ids[0]))
    scorer.score_pairs(*sides)
    assert [tuple(ids.shape) for ids in tokens] == [(4, 4), (20, 2), (6, 6)]  # 6 pairs check it


def test_suffixes_that_begin_alike_share_their_steps():
    model, suffixes = Recurrent().double().eval(), [[1, 2, 3, 4], [1, 2, 5, 6], [1, 7, 3, 4]]
    scorer = RecurrentScorer(model, start=0)
    model.shapes.clear()
    found = scorer.continuations(PREFIXES[:2], suffixes)
    assert [shape[1:] for shape in model.shapes if not shape[0]] == [(2, 1), (4, 1), (6, 1)]
    for row, column in np.ndindex(2, 3):
        logs = model(torch.tensor([[0, *PREFIXES[row], *suffixes[column]]]))[0][0].log_softmax(-1)
        expected = logs[range(3, 7), suffixes[column]].detach()
        np.testing.assert_allclose(found[row, column], expected, rtol=1e-12)


@pytest.mark.parametrize("family", ["mamba", "jamba", "recurrent_gemma"])
def test_a_state_space_model_gives_the_scores_of_whole_sentences(family):
    model, sides = tiny(family).eval(), (PREFIXES[:3], SUFFIXES[:3])
    expected = one_by_one(lambda ids: model(ids, use_cache=False).logits, *sides, [1])
    np.testing.assert_allclose(CausalScorer(model).score_pairs(*sides), expected, rtol=1e-5)


def test_a_model_in_half_precision_draws_a_note():
    model = Recurrent()
    precise = measure(RecurrentScorer(model.double()), PREFIXES, SUFFIXES)
    coarse = measure(RecurrentScorer(model.bfloat16()), PREFIXES, SUFFIXES)
    assert coarse.effective_rank < precise.effective_rank
    assert "may be far too low" in " ".join(coarse.notes)
    assert "may be far too low" not in " ".join(precise.notes)


def test_a_folder_is_measured_by_its_path(tmp_path):
    model = tiny("gpt2")
    model.save_pretrained(tmp_path)
    found = measure(tmp_path, PREFIXES, SUFFIXES)
    assert found.saturated
    np.testing.assert_allclose(
        found.scores, measure(CausalScorer(model), PREFIXES, SUFFIXES).scores
    )
    with pytest.raises(SeprankError, match="tokenizer"):
        CausalScorer(tmp_path).encode("some text")


def test_hugging_face_refusals(tmp_path):
    with pytest.raises(SeprankError, match="8 tokens at most"):
        measure(CausalScorer(tiny("gpt2")), np.tile(PREFIXES, 2), SUFFIXES)
    with pytest.raises(SeprankError, match="holds no causal model"):
        CausalScorer(tmp_path)


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    pytest.importorskip("transformers")
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": '
        '{"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}'
    )
    with pytest.raises(SeprankError, match="custom code"):
        CausalScorer(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_bag_of_words_has_no_interaction():
    assert (
        measure(ClassifierScorer(BagOfWords(), label=2), PREFIXES, SUFFIXES, kind="logit").rank == 0
    )


def test_a_recurrent_classifier_gives_its_log_odds_from_saved_states():
    model = LastWord(outputs=2).double().eval()
    found = ClassifierScorer(model, label=1).score_pairs(PREFIXES, SUFFIXES)
    assert model.shapes[-3:-1] == [(True, 9, 3), (False, 81, 3)]
    logits = model(torch.tensor([[*PREFIXES[2], *SUFFIXES[5]]]))[0][0]
    assert found[2, 5] == pytest.approx((logits[1] - logits[0]).item())


def test_a_prompt_that_opens_every_sentence_hides_no_fault():
    prompted = np.hstack([np.tile([1, 2, 3, 4], (9, 1)), PREFIXES])
    with pytest.raises(SeprankError, match="not causal"):
        measure(Recurrent(bidirectional=True), prompted, SUFFIXES)
    assert "reads 20 ids" in str(measure(Recurrent(outputs=21), prompted, SUFFIXES).notes)


def test_refusals():
    class Noisy(Recurrent):
        def forward(self, ids):
            return nn.functional.dropout(super().forward(ids)[0])

    with pytest.raises(SeprankError, match="is random"):
        measure(RecurrentScorer(Noisy()), PREFIXES, SUFFIXES)
    with pytest.raises(SeprankError, match="not causal"):
        RecurrentScorer(Recurrent(bidirectional=True))
    with pytest.raises(SeprankError, match=r"\(batch, length, vocabulary\)"):
        RecurrentScorer(BagOfWords())
    with pytest.raises(SeprankError, match="outside the vocabulary"):
        measure(RecurrentScorer(Recurrent()), PREFIXES, [[WORDS]])
    with pytest.raises(SeprankError, match="outside the vocabulary"):
        measure(ClassifierScorer(BagOfWords()), [[WORDS]], SUFFIXES, kind="logit")
    with pytest.raises(SeprankError, match='kind="logit"'):
        measure(ClassifierScorer(BagOfWords()), PREFIXES, SUFFIXES)
    with pytest.raises(SeprankError, match="3 classes"):
        ClassifierScorer(BagOfWords(), label=3)(PREFIXES)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_probabilities_are_not_taken_for_logits(dtype):
    class Softened(Recurrent):
        def forward(self, ids, state=None):
            logits, state = super().forward(ids, state)
            return logits.softmax(-1), state

    with pytest.raises(SeprankError, match="softmax"):
        RecurrentScorer(Softened().to(dtype))
    classifier = nn.Sequential(BagOfWords(), nn.Softmax(-1)).to(dtype)
    with pytest.raises(SeprankError, match="softmax"):
        measure(ClassifierScorer(classifier), PREFIXES, SUFFIXES, kind="logit")


def test_a_sigmoid_is_told_from_its_logit():
    def found(*last):
        model = nn.Sequential(words, *last)
        return measure(ClassifierScorer(model), PREFIXES, SUFFIXES, kind="logit")

    words = nn.EmbeddingBag(WORDS, 1, mode="sum")
    assert (found().rank, found().notes) == (0, ())
    assert "are probabilities" in str(found(nn.Sigmoid()))
    assert "are probabilities" in str(found(nn.Linear(1, 3), nn.Sigmoid()))
    plain = measure(lambda ids: 1 / (1 + np.exp(5 - ids.mean(1))), PREFIXES, SUFFIXES, kind="logit")
    assert "are probabilities" in str(plain)


def test_float32_steps_inside_a_float64_model_raise_the_floor():
    model = tiny("llama", hidden_size=4, num_attention_heads=1, num_hidden_layers=0).double()
    found = measure(CausalScorer(model), PREFIXES, SUFFIXES)
    assert 2e-9 < found.noise_floor < 2e-6
    assert measure(CausalScorer(tiny("gpt2").double()), PREFIXES, SUFFIXES).noise_floor < 1e-12


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("spread", [0.02, 0.3])
def test_a_model_that_looks_ahead_is_refused_at_any_precision(dtype, spread):
    with pytest.raises(SeprankError, match="not causal"):
        CausalScorer(tiny("bert", initializer_range=spread).to(dtype))
    CausalScorer(tiny("bert", initializer_range=spread, is_decoder=True).to(dtype))


def test_only_a_model_with_attention_has_a_longest_text():
    model, sides = tiny("rwkv", context_length=4).eval(), (PREFIXES[:2], SUFFIXES[:2])
    expected = one_by_one(lambda ids: model(ids).logits, *sides, [1])
    np.testing.assert_allclose(CausalScorer(model).score_pairs(*sides), expected, rtol=1e-5)
    with pytest.raises(SeprankError, match="5 tokens at most"):
        CausalScorer(tiny("mpt", max_seq_len=5)).score_pairs(*sides)


def test_a_list_of_last_tokens_gives_the_start():
    assert CausalScorer(tiny("llama", bos_token_id=None, eos_token_id=[7, 3])).start == 7


@pytest.mark.parametrize(("words", "positions"), [(6, 64), (100, 12)])
@pytest.mark.parametrize("rows", [2, 9])
def test_a_lone_table_of_positions_is_not_taken_for_the_vocabulary(words, positions, rows):
    class OneHot(nn.Module):
        def __init__(self):
            super().__init__()
            self.places, self.output = nn.Embedding(positions, words), nn.Linear(words, words)

        def forward(self, ids):
            vectors = nn.functional.one_hot(ids, words) + self.places(torch.arange(ids.shape[1]))
            return self.output(vectors.cumsum(dim=1))

    model, ids = OneHot(), torch.randint(words, (rows, 8))
    logits = model(ids).detach().double()
    logs = logits[:, :-1].log_softmax(dim=2).gather(2, ids[:, 1:, None]).sum(dim=(1, 2))
    margins = logits[:, -1, 0] - logits[:, -1, 1:].mean(dim=1)
    np.testing.assert_allclose(RecurrentScorer(model)(ids), logs, atol=1e-4)
    np.testing.assert_allclose(ClassifierScorer(model)(ids), margins, atol=1e-4)


@pytest.mark.parametrize("ahead", [1, 2, 3])
@pytest.mark.parametrize("words", [2, 3, 50])
def test_a_function_that_reads_a_later_token_is_refused(words, ahead):
    def cheat(ids):
        return 8.0 * nn.functional.one_hot(torch.as_tensor(ids).roll(-ahead, 1), words)

    with pytest.raises(SeprankError, match="not causal"):
        RecurrentScorer(cheat)
