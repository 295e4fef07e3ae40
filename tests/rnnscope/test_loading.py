"""Opening foreign state dicts, their vocabularies, our checkpoints and Hugging Face models."""

import json

import pytest
import safetensors.torch
import torch
from torch import nn

import seprank
from rnnscope import models
from rnnscope.analyses.sentences import choose_sentences
from rnnscope.corpora import load_labelled
from rnnscope.errors import UserError
from rnnscope.loading import Hints, load_model
from rnnscope.loading.vocabulary import read_vocabulary
from rnnscope_core.errors import InputError

TOKENS = ["the", "cat", "sat", "on", "mat", "dog"]


def named(**modules):
    return nn.ModuleDict(modules).state_dict()


@pytest.fixture
def opened(tmp_path):
    def open_saved(stored, name="model.pt", tokens=TOKENS, **hints):
        path, vocabulary = tmp_path / name, tmp_path / "vocabulary.txt"
        save = safetensors.torch.save_file if path.suffix == ".safetensors" else torch.save
        save(stored, path)
        vocabulary.write_text("\n".join(tokens), encoding="utf-8")
        loaded = load_model(path, Hints(**{"vocabulary": vocabulary, **hints}))
        loaded.find_cell()
        return loaded

    return open_saved


def last_state(loaded, text):
    cell, ids = loaded.find_cell(), loaded.encode(loaded.tokenize(text))
    ids = ids[::-1] if cell.action.backward else ids
    return cell.action.read(cell.embeddings, [ids], cell.initial_state[None, None])[0, 0]


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("name", ["model.pt", "model.safetensors"])
@pytest.mark.parametrize(
    ("make", "hints"),
    [
        (lambda: nn.GRU(3, 4), {}),
        (lambda: nn.GRU(3, 4, 2, bias=False).double(), {}),
        (lambda: nn.LSTM(3, 4, 2), {}),
        (lambda: nn.LSTM(3, 4, proj_size=2), {}),
        (lambda: nn.RNN(3, 4), {"nonlinearity": "tanh"}),
        (lambda: nn.RNN(3, 4, 2, nonlinearity="relu"), {"nonlinearity": "relu"}),
    ],
)
def test_a_state_dict_computes_what_its_module_did(opened, name, make, hints):
    module = make()
    words = nn.Embedding(6, 3, dtype=module.weight_ih_l0.dtype)
    before = torch.get_rng_state()
    loaded = opened(named(words=words, rnn=module), name, initial_state="zero", **hints)
    assert torch.equal(before, torch.get_rng_state())
    state = module(words.weight[[0, 1, 2]])[1]
    expected = torch.cat([part.flatten() for part in (state if type(state) is tuple else [state])])
    torch.testing.assert_close(last_state(loaded, "The cat quietly sat"), expected)


def test_a_cell_with_a_learned_start_is_found_inside_a_training_snapshot(opened):
    cell, words, h, c = nn.LSTMCell(3, 4), nn.Embedding(6, 3), torch.rand(1, 4), torch.rand(1, 4)
    stored = {
        "epoch": 3,
        "model": {**named(words=words, cell=cell), "h": h, "c": c, "tied.weight": words.weight},
        "optimizer": {"state": {0: {"exp_avg": torch.rand(6, 3)}}},
    }
    loaded = opened(stored, initial_state="model.h,model.c")
    expected = torch.cat(cell(words.weight[[5]], (h, c)), 1)[0]
    torch.testing.assert_close(last_state(loaded, "dog"), expected)


def test_an_output_layer_is_never_taken_for_the_words_unasked(opened):
    stored, table = named(rnn=nn.GRU(3, 3), out=nn.Linear(3, 6)), torch.rand(6, 3)
    with pytest.raises(UserError, match=r"found 2 tables.*out\.weight.*table"):
        opened(stored | {"table": table})
    with pytest.raises(UserError, match=r"output layer.*narrow\.weight \(6, 2\)"):
        opened(stored | {"narrow.weight": table[:, :2]})
    assert torch.equal(opened(stored, embedding="out").find_cell().embeddings, stored["out.weight"])


def test_half_precision_is_widened(opened):
    loaded = opened(named(words=nn.Embedding(6, 3).half(), rnn=nn.GRU(3, 4).bfloat16()))
    assert last_state(loaded, "cat").dtype == torch.float32


@pytest.mark.parametrize(("direction", "row"), [("forward", 0), ("backward", 1)])
def test_one_direction_of_a_stack_is_its_first_layer(opened, direction, row):
    module, words = nn.GRU(3, 4, 2, bidirectional=True), nn.Embedding(6, 3)
    loaded = opened(named(words=words, rnn=module), direction=direction, initial_state="zero")
    torch.testing.assert_close(last_state(loaded, "the cat sat"), module(words.weight[:3])[1][row])
    assert any("first layer" in note for note in loaded.find_cell().action.notes)


@pytest.mark.parametrize(
    ("extra", "found", "flag", "hints"),
    [
        (
            {"other": nn.LSTM(3, 2)},
            ["rnn (1-layer GRU", "other (1-layer LSTM"],
            "--rnn",
            {"rnn": "other"},
        ),
        (
            {"out": nn.Linear(3, 6)},
            ["words.weight (6, 3)", "out.weight"],
            "--embedding",
            {"embedding": "words"},
        ),
        ({"rnn": nn.RNN(3, 4)}, ["1-layer RNN"], "--nonlinearity", {"nonlinearity": "relu"}),
        (
            {"rnn": nn.GRU(3, 4, bidirectional=True)},
            ["bidirectional GRU"],
            "--direction",
            {"direction": "forward"},
        ),
        ({"words": nn.Embedding(8, 3)}, ["6 tokens", "(8, 3)"], "--first-id 2", {"first_id": 2}),
    ],
)
def test_an_ambiguity_lists_what_was_found_and_the_flag_settles_it(
    opened, extra, found, flag, hints
):
    stored = named(**{"words": nn.Embedding(6, 3), "rnn": nn.GRU(3, 4), **extra})
    with pytest.raises(InputError, match=flag) as refusal:
        opened(stored)
    assert all(part in str(refusal.value) for part in found)
    loaded = opened(stored, **hints)
    assert torch.equal(loaded.find_cell().embeddings, stored["words.weight"])
    assert loaded.ids["the"] == hints.get("first_id", 0)


@pytest.mark.parametrize(
    ("change", "hints", "message"),
    [
        ({}, {"vocabulary": None}, "--vocabulary FILE"),
        ({}, {"rnn": "decoder"}, "--rnn must be one of rnn"),
        ({}, {"embedding": "rnn.weight_ih_l0"}, "--embedding must be one of words.weight"),
        ({}, {"nonlinearity": "relu"}, "for a plain RNN"),
        ({}, {"direction": "backward"}, "needs a bidirectional"),
        ({}, {"unknown": "?"}, "--unknown must be a token"),
        ({}, {"initial_state": "words.weight"}, "tensors of 4 numbers"),
        ({"rnn.weight_hh_l0": None}, {}, "no torch GRU, LSTM or RNN"),
        ({"rnn.weight_hh_l0": torch.ones(8, 4)}, {}, "rows for each hidden unit"),
        ({"rnn.bias_hh_l0": torch.ones(5)}, {}, "do not make up a torch.nn.GRU"),
        ({"words.weight": torch.ones(6, 2)}, {}, "has the 3 columns"),
        ({"words.weight": torch.ones(5, 3)}, {}, "a table of 6 rows"),
    ],
)
def test_a_mistake_is_named(opened, change, hints, message):
    with pytest.raises(InputError, match=message):
        opened(named(words=nn.Embedding(6, 3), rnn=nn.GRU(3, 4)) | change, **hints)


def test_tensors_that_a_plain_cell_would_not_have_are_pointed_out(opened):
    stored = named(words=nn.Embedding(6, 3), rnn=nn.GRU(3, 4)) | {"rnn.gain": torch.ones(4)}
    assert any("rnn.gain" in note for note in opened(stored).find_cell().notes)


def test_a_pickled_model_is_refused(opened):
    with pytest.raises(UserError, match="never unpickled"):
        opened(nn.GRU(3, 4))


@pytest.mark.parametrize("name", ["model.pt", "model.safetensors", "model.onnx"])
@pytest.mark.parametrize("content", [b"", b"hello there", b"PK\x03\x04 cut short"])
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        load_model(tmp_path / name, Hints())


@pytest.mark.parametrize(
    ("tokens", "hints", "text", "ids"),
    [
        (["<unk>", "the", "cat", "!"], {}, "The odd cat!", [1, 0, 2, 3]),
        (["<unk>", "the", "cat", "!"], {"unknown": ""}, "The odd cat!", [1, 2, 3]),
        (["<unk>", "the", "cat", "!"], {"tokenizer": "whitespace"}, "the cat!", [1, 0]),
        (["The", "the", "cat", "!"], {}, "The the", [0, 1]),
        (["The", "the", "cat", "!"], {"lowercase": True}, "The the", [1, 1]),
        (["a", " ", "b", "c"], {}, "Ab c", [0, 2, 1, 3]),
    ],
)
def test_text_is_read_as_the_vocabulary_suggests(opened, tokens, hints, text, ids):
    loaded = opened(named(words=nn.Embedding(4, 3), rnn=nn.GRU(3, 2)), tokens=tokens, **hints)
    assert loaded.encode(loaded.tokenize(text)) == ids


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("v.txt", "\ufeffa\r\nb\x85c\r\n", {"a": 0, "b\x85c": 1}),
        ("v.txt", "a\t2\nb\t1\nc\t3\n", {"a": 2, "b": 1, "c": 3}),
        ("v.txt", "a 90\nb 7\nc 7\n", {"a": 0, "b": 1, "c": 2}),
        ("v.txt", "7\nroute 66\n", {"7": 0, "route 66": 1}),
        ("v.json", json.dumps(["a", "b"]), {"a": 0, "b": 1}),
        ("v.json", json.dumps({"a": 3, "b": 1}), {"a": 3, "b": 1}),
        ("v.json", json.dumps({"3": "a", "1": "b"}), {"a": 3, "b": 1}),
    ],
)
def test_vocabulary_formats(tmp_path, name, content, ids):
    (tmp_path / name).write_bytes(content.encode())
    assert read_vocabulary(tmp_path / name).ids == ids


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.txt", b"", "no token"),
        ("v.txt", b"a\nb\na", "'a' 2 times"),
        ("v.txt", b"caf\xe9", "UTF-8"),
        ("v.json", b"{", "not valid JSON"),
        ("v.json", b'{"a": -1}', "none of these"),
    ],
)
def test_a_bad_vocabulary_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_vocabulary(tmp_path / name)


@pytest.fixture
def corpus(tmp_path):
    rows = [f"{a} {b} {c},{a == 'the'}" for a in TOKENS for b in TOKENS for c in TOKENS]
    (tmp_path / "data.csv").write_text("\n".join(["text,label", *rows]))
    return str(tmp_path / "data.csv")


def save_checkpoint(folder, model, **details):
    vocabulary = models.Vocabulary(TOKENS)
    models.Checkpoint(model, vocabulary, models.Tokenizer(), ["a", "b"], details).save(folder)
    return folder


def test_our_gru_is_probed_on_the_texts_that_its_training_held_out(tmp_path, corpus):
    model, data = models.GRUClassifier(6, 2, embedding_size=3, hidden_size=4), load_labelled(corpus)
    shares = {"seed": 5, "validation": 0.1, "test": 0.2}
    folder = save_checkpoint(tmp_path / "gru", model, data={"checksum": data.checksum, **shares})
    loaded = load_model(folder, Hints())
    torch.testing.assert_close(
        loaded.find_cell().readout(last_state(loaded, "cat sat")), model.logits([[1, 2]])[0]
    )
    chosen = choose_sentences(loaded, corpus, count=1000, seed=0)
    texts = [" ".join(TOKENS[word] for word in ids) for ids in chosen.ids]
    assert chosen.held_out and sorted(texts) == sorted(data.split(**shares).test.texts)

    (tmp_path / "other.txt").write_text("the cat sat\nthe bird flew\n" + "dog " * 600)
    other = choose_sentences(loaded, str(tmp_path / "other.txt"), count=1000, seed=0)
    assert not other.held_out and sorted(map(len, other.ids)) == [1, 3, 512]
    assert other.coverage == 516 / 518 and any("cut" in note for note in other.notes)

    (tmp_path / "french.txt").write_text("le chat\nun chien\n")
    with pytest.raises(UserError, match=r"holds 0\.0%"):
        choose_sentences(loaded, str(tmp_path / "french.txt"), count=1000, seed=0)
    with pytest.raises(UserError, match="--rnn is for a foreign state dict"):
        load_model(folder / "checkpoint.json", Hints(rnn="gru"))


@pytest.mark.parametrize("architecture", ["lstm", "bilstm", "adaptive-lstm", "transformer"])
def test_our_other_classifiers_are_opened_only_if_they_have_a_cell(tmp_path, architecture):
    texts, labels = ["the cat", "the dog"] * 4, ["a", "b"] * 4
    sizes = {"embedding_size": 3, "hidden_size": 4, "epochs": 1}
    models.TextClassifier(architecture, **sizes).fit(texts, labels).save(tmp_path)
    if architecture != "transformer":
        assert load_model(tmp_path, Hints(direction="forward")).find_cell().action.state_size == 8
    else:
        with pytest.raises(InputError, match="none was found inside"):
            load_model(tmp_path).find_cell()


def test_a_hugging_face_model_reads_text_as_its_tokenizer_does(tmp_path, save_tiny_gpt):
    save_tiny_gpt(tmp_path, " ".join(TOKENS))
    loaded, text = load_model(tmp_path), "the cat sat on a mat"
    ids = loaded.encode(loaded.tokenize(text))
    assert ids == seprank.CausalScorer(tmp_path).encode(text)
    assert loaded.module(torch.tensor([ids])).logits.shape[:2] == (1, len(ids))
    with pytest.raises(InputError, match=r"plain GRU or LSTM.*GPT2LMHeadModel"):
        loaded.find_cell()


@pytest.mark.parametrize(
    ("command", "file", "source", "cause"),
    [
        (("axioms", "--data", "mr"), "config.json", ".", "Hugging Face model: the command probes"),
        (("predict", "hello"), "config.json", ".", "Hugging Face model: rnnscope predict"),
        (("predict", "hello"), "model.pt", "model.pt", "state dict: rnnscope predict"),
    ],
)
def test_a_kind_that_a_command_cannot_use_is_refused_unread(
    cli, tmp_path, command, file, source, cause
):
    (tmp_path / file).write_bytes(b"")
    outcome = cli(command[0], tmp_path / source, *command[1:])
    assert outcome.status == 2 and cause in outcome.err
