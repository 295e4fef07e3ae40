"""Vocabulary files as other tools save them, and the ids that a text then gets."""

import json
import re
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch import nn

import seprank
from rnnscope import models
from rnnscope.analyses.sentences import choose_pool, choose_sentences
from rnnscope.corpora import load_labelled, load_text
from rnnscope.errors import UserError
from rnnscope.loading import Hints, load_model
from rnnscope.loading.vocabulary import read_vocabulary

TREEBANK = "<unk> the u.s. 's N economy grew well @-@ known , . do n't a e"
SMALL = ("--size", 4, "--length", 4, "--cut", 2)


def save_network(path, rows):
    with models.seeded(0):
        parts = {"words": nn.Embedding(rows, 3), "rnn": nn.GRU(3, 4), "head": nn.Linear(4, rows)}
    torch.save((network := nn.ModuleDict(parts)).state_dict(), path)
    return network


@pytest.fixture
def read(tmp_path):
    """Return the ids of some lines, and the notes, given tokens or a tokenizer."""

    def ids_of(vocabulary, *lines, **hints):
        path = tmp_path / "vocabulary"
        if isinstance(vocabulary, list):
            path.write_text("\n".join(vocabulary), encoding="utf-8")
        else:
            vocabulary.save(str(path))
        save_network(tmp_path / "model.pt", read_vocabulary(path).rows)
        (tmp_path / "text.txt").write_text("\n".join(lines), encoding="utf-8")
        model = load_model(tmp_path / "model.pt", Hints(vocabulary=path, **hints))
        chosen = choose_sentences(model, str(tmp_path / "text.txt"), count=99, seed=0)
        return sorted(chosen.ids), " ".join(chosen.notes)

    return ids_of


@pytest.mark.parametrize(
    ("tokens", "text", "expected", "reading"),
    [
        (TREEBANK, "the u.s. 's <unk> grew N well @-@ known", None, "whitespace --keep-case"),
        (TREEBANK, "the u.s. grew N well-known", "the u.s. grew N <unk>", "whitespace"),
        (TREEBANK, "The economy's <unk>, don't.", "the economy 's <unk> , do n't .", "treebank"),
        (TREEBANK, "The U.S. grew, well.", "the u.s. grew , well .", "--lowercase"),
        ("<unk> The the cat", "The Cat the cat", "The <unk> the cat", "--keep-case"),
        ("<unk> a cat cat, dog ,", "a dog, a cat", "a <unk> a cat", "whitespace"),
        ("<unk> [SEP] a cat !", "A cat![SEP] a", "a cat ! [SEP] a", "tweet --lowercase"),
        ("[UNK] a cat ! < >", "a cat! <unk> a", "a cat ! [UNK] a", "tweet"),
        ("<unk> it ' s a - b", "it's a-b", "it ' s a - b", "punctuation"),
        ("<unk> it 's don 't ' s", "it's don't", "it 's don 't", "punctuation"),
        ("<unk> a b _", "a _ b <unk>", None, "whitespace"),
        ("<unk> a b < >", "ab<unk>a", "a b <unk> a", "characters"),
        ("<unk> ▁the ▁cat s the", "▁the ▁cat s", None, "whitespace"),
        ("<unk> Ġthe Ġcat s The", "The Ġcat s", None, "whitespace"),
        ("<unk> the cat@@ s", "the cat@@ s", None, "whitespace"),
        ("[UNK] the cat ##s #", "the cat ##s", None, "whitespace"),
    ],
)
def test_text_gets_the_vocabularys_own_tokens(read, tokens, text, expected, reading):
    ids, notes = read(tokens.split(), text)
    assert ids == [[tokens.split().index(token) for token in (expected or text).split()]]
    assert reading in notes


def test_one_reading_holds_for_the_whole_text_unless_flags_name_another(read):
    lines = ["the u.s. grew", "N @-@ N", "well-known"]
    assert read(TREEBANK.split(), *lines)[0] == [[0], [1, 2, 6], [4, 8, 4]]
    assert read(TREEBANK.split(), "the u.s. N", tokenizer="tweet")[0] == [[1, 0, 11, 0, 11, 4]]
    assert read(TREEBANK.split(), "the u.s. N", lowercase=True)[0] == [[1, 2, 0]]


def test_a_reading_that_does_not_fit_must_be_asked_for(read):
    with pytest.raises(UserError, match=r"at least 50%.*25\.0%.*'le'.*--tokenizer"):
        read(TREEBANK.split(), "le chat a faim")
    assert read(TREEBANK.split(), "le chat a faim", tokenizer="whitespace")[0] == [[0, 0, 14, 0]]


@pytest.mark.parametrize("piece", ["▁cat", "Ġcat", "cat@@", "cat</w>"])
def test_pieces_without_their_rules_are_refused_on_plain_text(read, piece):
    with pytest.raises(UserError, match=r"pieces of words.*tokenizer\.json"):
        read(["<unk>", "the", "s", piece], "the cats")


@pytest.mark.parametrize("kind", ["ByteLevelBPE", "SentencePieceBPE", "BertWordPiece"])
def test_pieces_are_cut_as_their_tokenizer_cuts_them(read, kind):
    tokenizer = getattr(pytest.importorskip("tokenizers"), f"{kind}Tokenizer")()
    tokenizer.train_from_iterator(["The cats sat, on the café's mats."] * 3, show_progress=False)
    lines = ["The mat's cats, on  Café.", "that sat on the cat"]
    expected = sorted(tokenizer.encode(line, add_special_tokens=False).ids for line in lines)
    assert read(tokenizer, *lines)[0] == expected
    if kind == "BertWordPiece":
        ids = tokenizer.get_vocab()
        assert read(sorted(ids, key=ids.get), *lines)[0] == expected


def test_measure_gives_the_networks_own_perplexity_or_refuses(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokens = TREEBANK.split()
    network = save_network("model.pt", len(tokens))
    ids = torch.tensor(np.random.default_rng(0).integers(len(tokens), size=(8, 4)))
    (tmp_path / "v.txt").write_text("\n".join(tokens))
    (tmp_path / "t.txt").write_text("\n".join(" ".join(tokens[at] for at in row) for row in ids))
    logits = network["head"](network["rnn"](network["words"](ids.T))[0])
    loss = nn.functional.cross_entropy(logits[1:-1].flatten(0, 1), ids.T[2:].flatten())
    command = "measure", "model.pt", "--vocab", "v.txt", "--data", "t.txt", *SMALL
    design = "--prefix", 2, "--suffix", 2, "--gaps", 0, "--block-size", 8, "--no-baselines"
    outcome = cli(*command, *design, "--json")
    assert outcome.json["context"]["curves"][0]["perplexity"] == pytest.approx(loss.exp().item())
    assert "--tokenizer whitespace --keep-case" in outcome.err
    (tmp_path / "t.txt").write_text("\n".join(f"un chat noir a{row}" for row in range(9)))
    outcome = cli(*command)
    assert outcome.status == 2 and "must hold at least 50%" in outcome.err


ORDER = ["b", "a", "c"]
IDS = {"a": 1, "b": 0, "c": 2}


@pytest.mark.parametrize(
    ("name", "content", "tokens"),
    [
        ("vocab.txt", '[PAD]\n"\n{\n##s\n', ["[PAD]", '"', "{", "##s"]),
        ("m.vocab", "<unk>\t0\n<s>\t0\n▁a\t-2.5\n7\t-3e-05\n", ["<unk>", "<s>", "▁a", "7"]),
        ("m.vocab", "b\t0\na\t-0\nc\t-1\n", ORDER),
        ("dict.txt", "b 6\na 4\nc 3\n", ["<s>", "<pad>", "</s>", "<unk>", *ORDER]),
        ("dict.en.txt", "b 9\na 4\nc 0\n", ["<s>", "<pad>", "</s>", "<unk>", *ORDER]),
        ("dict.txt", "b 9\na 4\nc 4\n", ORDER),
        ("counts.txt", "b 3\na 2\nc 1\n", ORDER),
        ("v.tsv", "a\t1\nb\t0\nc\t2\n", ORDER),
        ("v.tsv", "1\ta\n0\tb\n2\t7\n", ["b", "a", "7"]),
        ("V.JSON", json.dumps({"stoi": IDS, "itos": ORDER, "size": 3}), ORDER),
        ("vocab", json.dumps({"word2count": dict.fromkeys(IDS, 7), "word2idx": IDS}), ORDER),
        ("v.PT", ORDER, ORDER),
        ("v.pth", {"vocab": {"word2index": {"c": 2}, "index2word": dict(enumerate(ORDER))}}, ORDER),
    ],
)
def test_a_file_opens_as_its_tool_saves_it(tmp_path, name, content, tokens):
    path = tmp_path / name
    path.write_bytes(content.encode()) if isinstance(content, str) else torch.save(content, path)
    save_network(tmp_path / "model.pt", len(tokens))
    model = load_model(tmp_path / "model.pt", Hints(vocabulary=path))
    assert model.ids == {token: row for row, token in enumerate(tokens)}
    assert model.open().vocabulary_size == len(tokens)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("b 6\na 4\nc 3\n", "do not settle"),
        ("b 3\na 90\nc 7\n", "do not settle"),
        ("a 6\nb 5\nc 4\nd 3\ne 2\nf 1\ng 0\n", "do not settle"),
        ("0\t10\n1\t11\n", "either column"),
        ("token\tid\na\t0\nb\t1\n", "one number; got 'token"),
        ("0\ta\t9\n1\tb\t8\n", "one number"),
        (json.dumps({"a": 5, "b": 1, "c": 1}), "look like counts"),
        (json.dumps({"stoi": IDS, "itos": ["a", "b", "c"]}), "disagree"),
        (nn.Identity(), "never unpickled"),
    ],
)
def test_a_file_that_does_not_settle_the_ids_is_refused(tmp_path, content, cause):
    path = tmp_path / "vocabulary"
    path.write_text(content) if isinstance(content, str) else torch.save(content, path)
    with pytest.raises(UserError, match=cause):
        read_vocabulary(path, heights={7})


@pytest.fixture
def trained(tmp_path):
    """A table of texts, and a way to store a model with a record of training on it."""
    words = np.random.default_rng(0).integers(9, size=(100, 6))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    rows = [f"{text},{'ab'[at % 2]},{'xyz'[at % 3]}" for at, text in enumerate(texts)]
    (path := tmp_path / "data.csv").write_text("\n".join(["text,label,topic", *rows]))

    def store(name, corpus, **shares):
        shares = {"seed": 0, "validation": 0.0, "test": 0.5} | shares
        details = {"data": {"name": corpus.name, "checksum": corpus.checksum, **shares}}
        model = models.GRUClassifier(9, 2, embedding_size=3, hidden_size=4)
        tokens = models.Vocabulary([f"w{word}" for word in range(9)])
        models.Checkpoint(model, tokens, models.Tokenizer(), ["a", "b"], details).save(
            tmp_path / name
        )
        return tmp_path / name, set(corpus.split(**shares).test.texts)

    return str(path), store


def test_several_models_share_the_rows_that_all_held_out(cli, trained):
    data, store = trained
    first, plain = store("first", load_text(data))
    second, labelled = store("second", load_labelled(data), seed=1)
    pool = choose_pool([load_model(first), load_model(second)], data)
    assert set(pool.rows.texts) == plain & labelled != plain
    outcome = cli("measure", first, second, "--data", data, *SMALL)
    assert f"on {len(plain & labelled)} held-out texts of data.csv" in outcome.out
    outcome = cli("measure", store("all", load_text(data), test=0.0)[0], "--data", data, *SMALL)
    assert outcome.status == 2 and "was trained on" in outcome.err


def test_measure_reads_only_held_out_rows_of_the_column_that_training_read(
    cli, trained, monkeypatch
):
    data, store = trained
    folder, held_out = store("model", load_labelled(data, label="topic"))
    assert "may have seen these" in cli("measure", folder, "--data", data, *SMALL).err
    monkeypatch.setattr(seprank, "measure_cuts", spy := Mock(wraps=seprank.measure_cuts))
    assert cli("measure", folder, "--data", data, *SMALL, "--label", "topic").status == 0
    seen = spy.call_args.args[1]
    openings = {tuple(map(int, re.findall(r"\d", text)[:4])) for text in held_out}
    assert len(seen) == 8 and set(seen) <= openings
