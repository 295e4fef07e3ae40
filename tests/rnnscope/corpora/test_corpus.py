from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnscope.corpora import Labelled, PlainText
from rnnscope.errors import UserError


def numbered(count, labels="ab", **options):
    texts = tuple(f"text {number}" for number in range(count))
    return Labelled(texts, tuple(labels[n % len(labels)] for n in range(count)), **options)


def rows(corpus):
    return Counter(zip(corpus.texts, corpus.labels, strict=True))


@given(
    st.lists(st.tuples(st.sampled_from("pqrstuvw"), st.sampled_from("abc"))), st.integers(0, 1000)
)
def test_a_split_keeps_every_row_and_shares_no_text(repeats, seed):
    corpus = Labelled(*zip(*rows(numbered(9, "abc")), *repeats, strict=True))
    split = corpus.split(seed=seed)
    parts = (split.train, split.validation, split.test)
    assert sum(map(rows, parts), Counter()) == rows(corpus)
    assert sum(len(set(part.texts)) for part in parts) == len(set(corpus.texts))
    assert split.train.classes == corpus.classes


def test_a_split_is_stratified_and_seeded():
    corpus = numbered(1000, "aaab")
    split = corpus.split(seed=3, validation=0.2)
    assert Counter(split.validation.labels) == {"a": 150, "b": 50}
    assert Counter(split.test.labels) == {"a": 75, "b": 25}
    assert split == corpus.split(seed=3, validation=0.2)
    assert set(split.test.texts) != set(corpus.split(seed=4).test.texts)


def test_a_published_test_part_is_kept():
    corpus = numbered(100, parts=("train",) * 60 + ("test",) * 40)
    split = corpus.split()
    assert set(split.test.texts) == set(corpus.texts[60:])
    assert (len(split.train), len(split.validation)) == (54, 6)
    assert len(split.test.split(test=0.5).test) == 20


def test_a_sample_is_a_seeded_subset():
    corpus = numbered(50)
    assert rows(corpus.sample(10)) <= rows(corpus)
    assert len(corpus.sample(10)) == 10
    assert corpus.sample(10) == corpus.sample(10) != corpus.sample(10, seed=1)
    assert rows(corpus.sample(99)) == rows(corpus)


def test_the_checksum_follows_the_rows_and_not_the_name():
    assert numbered(4).checksum == numbered(4, name="other").checksum
    assert numbered(4).checksum != numbered(4, "ba").checksum


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: numbered(2).split(), "too few distinct texts"),
        (lambda: PlainText(("same",) * 50).split(), "too few distinct texts"),
        (lambda: numbered(50).split(validation=0.5, test=0.5), "sum to less than 1"),
        (lambda: numbered(50).split(test=float("nan")), "at least 0"),
        (lambda: numbered(5).sample(-1), "fewer than 0"),
        (lambda: Labelled(("a", "b"), ("x",)), "one label"),
    ],
)
def test_refusals(attempt, cause):
    with pytest.raises(UserError, match=cause):
        attempt()
