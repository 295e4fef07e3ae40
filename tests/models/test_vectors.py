"""Pretrained vectors: their files, their reduction, and their way into a classifier."""

import gzip
import shutil

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA

from rnnscope.models import ModelError, TextClassifier, Vocabulary, seeded, vectors
from rnnscope.models.vectors import WordVectors, read_vectors

WORDS = ["the", "at\u00a0home\u00a0", "1984", "café"]
TABLE = np.array([[0.5, -1, 2], [0, 1e-3, 3], [4, 5, 6], [-7, 8, 9]], dtype=np.float32)
LINES = [f"{word} {' '.join(map(str, row))}" for word, row in zip(WORDS, TABLE, strict=True)]
GLOVE = "\n".join(LINES).encode()
BINARY = [word.encode() + b" " + row.tobytes() for word, row in zip(WORDS, TABLE, strict=True)]


def read(tmp_path, content, **options):
    (tmp_path / "vectors").write_bytes(content)
    return read_vectors(tmp_path / "vectors", **options)


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        b"4 3\n" + GLOVE + b"\n\n",
        b"\xef\xbb\xbf4 3\r\n" + GLOVE.replace(b"\n", b" \r\n"),
        GLOVE.replace(b" ", b"\t"),
        gzip.compress(GLOVE),
        b"4 3\n" + b"\n".join(BINARY) + b"\n",
        gzip.compress(b"4 3\n" + b"".join(BINARY)),
    ],
    ids=["glove", "word2vec", "windows", "tabs", "gzip", "binary", "gzipped binary"],
)
def test_every_form_gives_the_same_table(tmp_path, content):
    found = read(tmp_path, content)
    assert list(found.vocabulary) == WORDS
    np.testing.assert_array_equal(found.table, TABLE)


def test_a_token_may_hold_plain_spaces(tmp_path):
    assert list(read(tmp_path, b"a 1 2\n. . . 3 4\n").vocabulary) == ["a", ". . ."]


def word2vec(tokens, table, end):
    """Return a text file, or a binary one whose rows have that end."""
    rows = [
        f"{token} ".encode()
        + (" ".join(map(str, row)).encode() + b"\n" if end is None else row.tobytes() + end)
        for token, row in zip(tokens, table, strict=True)
    ]
    return b"%d %d\n" % table.shape + b"".join(rows)


@pytest.mark.parametrize("end", [None, b"", b"\n"])
@pytest.mark.parametrize("token", [" ", "", "\t", "\u3000", "new york", "a b c", "new abc"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_token_of_spaces_shifts_no_other_vector(tmp_path, token, end, place):
    tokens = ["cat", "dog"]
    tokens.insert(place, token)
    table = np.random.default_rng(place).normal(size=(3, 20)).astype("<f4")
    found = read(tmp_path, word2vec(tokens, table, end))
    assert list(found.vocabulary) == tokens
    np.testing.assert_array_equal(found.table, table)


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize(
    "first", [b"7\n:?abc?abc?", b"1.0 2.0 3.0\n", b"abc?abc?a 1\n", b" ab?a b?ab ?"]
)
def test_a_binary_vector_may_be_printable(tmp_path, first, end):
    table = np.stack([np.frombuffer(first, "<f4"), *TABLE[:2]])
    found = read(tmp_path, word2vec(["cat", "dog", "eel"], table, end))
    assert list(found.vocabulary) == ["cat", "dog", "eel"]
    np.testing.assert_array_equal(found.table, table)


def test_folding_case_prefers_the_lower_case_vector(tmp_path):
    found = read(tmp_path, b"The 1 1\nthe 2 2\nParis 3 3\nPARIS 4 4\n", lowercase=True)
    assert dict(zip(found.vocabulary, found.table[:, 0], strict=True)) == {"the": 2, "paris": 3}


def test_past_the_common_words_only_wanted_ones_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "COMMON_WORDS", 1)
    assert list(read(tmp_path, GLOVE, wanted={"café"}).vocabulary) == ["the", "café"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no vectors"),
        (b"just some prose\n", "line 1"),
        (b"a 1 2\nb 1\n", "line 2"),
        (b"a 1 2\nb 1 2 3\n", "line 2"),
        (b"a 1 2\nb 1 x\n", "line 2"),
        (b"a 1 2\nb 1 nan\n", "line 2: a vector must be finite"),
        (b"5 3\n" + GLOVE, "promises 5 vectors, and 4 follow"),
        (b"4 3\n" + b"".join(BINARY)[:-2], "truncated"),
        (gzip.compress(GLOVE)[:-9], "truncated"),
        (b"PK\x03\x04", "zip archive"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_refused(tmp_path, content, message):
    with pytest.raises(ModelError, match=message):
        read(tmp_path, content)


def test_reduction_is_pca_at_the_stated_deviation():
    table = (np.random.default_rng(0).normal(size=(50, 5)) * [1, 5, 2, 4, 3] + 7).astype("float32")
    found = WordVectors(Vocabulary(map(str, range(50))), table).fitted(3, 0.4).table
    expected = PCA(3).fit_transform(table)
    np.testing.assert_allclose(found, expected * 0.4 / expected.std(), atol=1e-4)


@pytest.mark.parametrize("architecture", ["gru", "lstm"])
def test_a_word_unseen_in_training_keeps_its_vector(tmp_path, architecture):
    path = tmp_path / "glove.txt"
    path.write_text("good 1 0\nfine 1 0\nbad -1 0\npoor -1 0\nfilm 0 1\n")
    options = {"embeddings": path, "freeze_embeddings": True, "learning_rate": 0.03}
    fitted = TextClassifier(architecture, epochs=8, **options)
    fitted.fit(["good film", "bad film"] * 12, [1, 0] * 12).save(tmp_path / "model")
    path.unlink()
    loaded = TextClassifier.load(tmp_path / "model")
    assert loaded.predict(["fine film", "poor film"]).tolist() == [1, 0]
    np.testing.assert_allclose(*loaded.predict_proba(["fine film", "good film"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embeddings": "missing.txt"}, "no file or folder missing.txt"),
        ({"embeddings": "glove.txt", "embedding_size": 4}, "at most the vectors' 3"),
        ({"embeddings": "glove.txt"}, "none of the words"),
    ],
)
def test_vectors_that_cannot_serve_are_refused(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "glove.txt").write_bytes(GLOVE)
    with pytest.raises(ModelError, match=message):
        TextClassifier(**options).fit(["x", "y"], [0, 1])


def test_a_hugging_face_table_comes_with_its_tokenizer(tmp_path, capfd):
    transformers = pytest.importorskip("transformers")
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "##ly", "film"]
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1}
    with seeded(0):
        bert = transformers.BertModel(
            transformers.BertConfig(vocab_size=9, num_hidden_layers=1, **sizes)
        )
    source = tmp_path / "bert"
    bert.save_pretrained(source)
    (source / "vocab.txt").write_text("\n".join(pieces))
    capfd.readouterr()
    fitted = TextClassifier("lstm", embeddings=source, freeze_embeddings=True, epochs=1)
    fitted.fit(["Good", "badly"], [1, 0]).save(tmp_path / "model")
    assert capfd.readouterr() == ("", "")
    shutil.rmtree(source)

    loaded = TextClassifier.load(tmp_path / "model", device="cpu")
    (ids,) = loaded.encode(["Goodly FILM zzz"])
    assert loaded.vocabulary_.decode(ids) == ["good", "##ly", "film", "[UNK]"]
    table = bert.get_input_embeddings().weight
    table = table - table.mean(0)
    expected = table[[5, 7, 8, 1]] * 0.4 / table.std(correction=0)
    torch.testing.assert_close(loaded.model_.embedding.weight[ids], expected)
    source.mkdir()
    with pytest.raises(ModelError, match="neither a file of vectors nor"):
        fitted.fit(["Good", "badly"], [1, 0])
