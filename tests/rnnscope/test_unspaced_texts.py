"""Texts without spaces between their words, and the warning about unknown words."""

import random
import warnings

import pytest

from rnnscope import models
from rnnscope.models.text import UnknownWordsWarning


def reviews(count=300):
    """One character, anywhere in the text, decides the label."""
    draw = random.Random(0)
    for number in range(count):
        characters = [*draw.choices("这部电影的故事演员音乐我们觉得真是", k=7), "好差"[number % 2]]
        draw.shuffle(characters)
        yield "".join(characters) + "。", ("good", "bad")[number % 2]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("这部DVD很好 :D", "这 部 dvd 很 好 :D"),
        ("とても面白い", "と て も 面 白 い"),
        ("อาหารอรอย", "อ า ห า ร อ ร อ ย"),
        ("这部 电影 很 好", "这部 电影 很 好"),
        ("정말 좋은 영화", "정말 좋은 영화"),
        ("a long review of the film, whose own title is 英雄", None),
    ],
)
def test_only_texts_without_spaces_are_cut_into_characters(text, tokens):
    expected = tokens.split() if tokens else models.Tokenizer()(text)
    assert models.Tokenizer.for_texts([text])(text) == expected


@pytest.mark.parametrize("kind", ["tweet", "words", "whitespace"])
def test_the_kinds_in_older_checkpoints_leave_such_text_whole(kind):
    assert models.Tokenizer(kind)("电影很好") == ["电影很好"]


@pytest.mark.parametrize("options", [("--epochs", 3), ("--model", "sentiment", "--width", 16)])
def test_chinese_reviews_are_learned(cli, tmp_path, options):
    data, out = tmp_path / "reviews.csv", tmp_path / "model"
    data.write_text("\n".join(["text,label", *map(",".join, reviews())]), encoding="utf-8")
    outcome = cli("train", data, "--out", out, *options)
    assert "Test accuracy: 100.0%" in outcome.out
    assert "each such character is a token" in outcome.out
    assert "warning" not in outcome.err
    assert cli("predict", out, "我们觉得这电影好。").out.startswith("good")
    assert cli("predict", out, "我们觉得这电影差。").out.startswith("bad")


def test_the_command_warns_in_one_line(cli, tmp_path):
    data = tmp_path / "reviews.csv"
    data.write_text("\n".join(["text,label", *map(",".join, reviews(40))]), encoding="utf-8")
    options = ("--model", "lstm", "--tokenizer", "words", "--epochs", 1)
    outcome = cli("train", data, "--out", tmp_path / "model", *options)
    assert "warning: 100% of the words in the training texts are unknown" in outcome.err


def tag(texts):
    examples = [(text.split(), ["X"] * len(text.split())) for text in texts]
    models.POSTagger.build(examples, width=2).fit(examples, epochs=1)


@pytest.mark.parametrize(
    "train",
    [
        lambda texts: models.TextClassifier("lstm", epochs=1).fit(texts, [0, 1] * 5),
        lambda texts: models.train_language_model(
            texts, "bilstm-lm", width=2, min_count=2, epochs=1
        ),
        lambda texts: models.train_liegr(texts, sizes=[2], min_count=2, epochs=1),
        tag,
    ],
    ids=["classifier", "language model", "liegr", "tagger"],
)
def test_every_training_warns_if_nearly_all_words_are_unknown(train):
    with pytest.warns(UnknownWordsWarning, match="90% of the words"):
        train(["a b " + " ".join(f"w{row}x{n}" for n in range(18)) for row in range(10)])
    with warnings.catch_warnings(action="error", category=UnknownWordsWarning):
        train([f"a b c d w{row}" for row in range(10)])
