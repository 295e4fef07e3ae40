"""Tokenizers and vocabularies."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import TweetTokenizer

from rnnscope.models import ModelError, Tokenizer, Vocabulary


@pytest.mark.parametrize("lowercase", [True, False])
def test_a_tweet_splits_as_nltk_splits_it(lowercase):
    tweet = "RT @NASA: We're GO for #Launch :D &amp; more... https://t.co/aB3 🚀\n1,000 km"
    assert Tokenizer(lowercase=lowercase)(tweet) == TweetTokenizer(not lowercase).tokenize(tweet)


def test_a_long_number_is_one_token():
    assert Tokenizer()("id 48103284512 ok") == ["id", "48103284512", "ok"]


def test_a_link_before_a_row_of_marks_is_kept():
    assert Tokenizer()("http://t.co/abc" + "!" * 57) == ["http://t.co/abc", "!", "!", "!"]


@pytest.mark.parametrize("run", ["http://t.co/" + "!?" * 500, "7" * 20_000, "a." * 2_000])
def test_a_run_that_would_backtrack_loses_no_character(run):
    assert "".join(Tokenizer()(run)) == run


def test_a_lone_surrogate_is_replaced():
    assert Tokenizer("whitespace")("A \udc80") == ["a", "\ufffd"]


@given(st.lists(st.lists(st.sampled_from([*"abcde", "<unk>"]))), st.integers(1, 3))
def test_a_vocabulary_keeps_exactly_the_common_tokens(sentences, min_count):
    counts = Counter(token for sentence in sentences for token in sentence)
    common = {token for token in counts if counts[token] >= min_count}
    replacing = Vocabulary.build(sentences, min_count=min_count)
    dropping = Vocabulary.build(sentences, min_count=min_count, unknown=None)
    assert replacing == Vocabulary.build(reversed(sentences), min_count=min_count)
    for tokens in sentences:
        assert dropping.decode(dropping.encode(tokens)) == [t for t in tokens if t in common]
        assert replacing.decode(replacing.encode(tokens)) == [
            token if token in common else "<unk>" for token in tokens
        ]


def test_the_size_limit_counts_special_tokens():
    vocabulary = Vocabulary.build([list("abbccc")], max_size=4, specials=["<eos>"])
    assert vocabulary.tokens == ("<unk>", "<eos>", "c", "b")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Tokenizer()(None), "must be a string"),
        (lambda: Tokenizer("letters"), "tweet, words, whitespace"),
        (lambda: Vocabulary(["a", "a"]), "'a' is repeated"),
        (lambda: Vocabulary(["a"], unknown="?"), "among the tokens"),
        (lambda: Vocabulary.build(["not split"]), "list of tokens"),
        (lambda: Vocabulary(["a"]).decode([-1]), "got -1"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ModelError, match=message):
        call()
