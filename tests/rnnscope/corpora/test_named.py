import csv
import hashlib
import json
import tarfile
from collections import Counter

import pytest

from rnnscope.corpora import load_labelled, load_text, locate, read_labelled
from rnnscope.corpora.named import docstrings
from rnnscope.corpora.named.public import SETS, sources
from rnnscope.errors import UserError


@pytest.fixture
def data(shared, monkeypatch):
    monkeypatch.setenv("RNNSCOPE_DATA", str(shared / "data"))
    return shared / "data"


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.setenv("RNNSCOPE_DATA", str(tmp_path))
    return tmp_path


def test_the_built_in_corpus():
    corpus = load_labelled()
    counts = Counter(corpus.labels)
    assert corpus.classes == docstrings.LIBRARIES
    assert min(counts.values()) > 500
    assert max(counts.values()) == 2500
    assert len(set(corpus.texts)) == len(corpus)
    assert "docstrings" in corpus.description
    assert load_text().texts == corpus.texts


def test_the_built_in_corpus_is_cached_and_rebuilt_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("RNNSCOPE_CACHE", str(tmp_path))
    monkeypatch.setattr(docstrings, "LIBRARIES", ("rich",))
    monkeypatch.setattr(docstrings, "MAX_PER_LIBRARY", 50)
    stages = []
    first = load_labelled(progress=lambda *report: stages.append(report))
    assert stages
    assert load_labelled(progress=lambda *_: pytest.fail("built twice")) == first
    (cached,) = tmp_path.iterdir()
    cached.write_text(cached.read_text()[:100])
    assert load_labelled() == first
    assert len(json.loads(cached.read_text())["sentences"]) == 50


def test_docstring_sentences_leave_out_code_and_fields():
    source = '''
def rank(matrix):
    """Count the :class:`Matrix` rows that are
    independent. It uses elimination, e.g. Gauss's own method.

    Parameters
    ----------
    matrix : array of whole numbers in any shape.
        The rows that are to be counted.

    >>> print(rank(ones))
    This is only what the example prints.
    """
    "This string is not a docstring at all."
'''
    assert list(docstrings.sentences_in(source)) == [
        "Count the Matrix rows that are independent.",
        "It uses elimination, e.g. Gauss's own method.",
        "The rows that are to be counted.",
    ]


def test_tweets_lose_their_links_and_repeats(own):
    (own / "tweets10").mkdir()
    for source in sources("tweets10"):
        (own / "tweets10" / source.file).touch()
    tweets = ["Q&amp;A\nnow https://t.co/a", "Q&A now https://t.co/b", "https://t.co/c", "é htt…"]
    with (own / "tweets10" / "NASA_tweets.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows(["NASA", 1, "noon", repr(one.encode())] for one in tweets)
    corpus = load_labelled("tweets10")
    assert corpus.texts == ("Q&A now", "é")
    assert "links and repeats removed" in corpus.description
    assert "1 that were then empty and 1 repeats" in corpus.notes[0]
    assert "differs from the published file" in corpus.notes[1]


def test_a_sets_folder_can_be_given_by_path(tmp_path):
    (tmp_path / "mr" / "pos").mkdir(parents=True)
    (tmp_path / "mr" / "pos" / "1.txt").write_text("my own")
    assert load_labelled(tmp_path / "mr").texts == ("my own",)
    (tmp_path / "mr" / "rt-polarity.all").write_text("0 published\n")
    assert load_labelled(tmp_path / "mr").texts == ("published",)


def test_imdb_reads_alike_packed_and_unpacked(own):
    root = own / "imdb" / "aclImdb"
    for name in ("train/pos/1_9", "train/neg/2_1", "test/pos/3_8", "train/unsup/4_0"):
        (root / name).parent.mkdir(parents=True)
        (root / f"{name}.txt").write_text(f"review<br />{name}")
    unpacked = load_labelled("imdb")
    assert unpacked.texts == ("review test/pos/3_8", "review train/neg/2_1", "review train/pos/1_9")
    archive = own / "imdb" / "aclImdb_v1.tar.gz"
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(root, "aclImdb")
    assert load_labelled("imdb") == unpacked
    archive.write_bytes(archive.read_bytes()[:150])
    with pytest.raises(UserError, match="damaged or cut short"):
        load_labelled("imdb")


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: load_labelled("tweet10"), "did you mean tweets10"),
        (lambda: load_labelled(""), "empty"),
        (lambda: load_labelled("mr", text="review"), "--text applies to your own files"),
        (lambda: load_labelled("glove"), "holds word vectors"),
        (lambda: load_labelled("imdb"), "never downloaded"),
        (lambda: load_text("ptb_lm"), "never downloaded"),
        (lambda: locate("conll2003"), "never downloaded"),
        (lambda: locate("../mr"), "no public set"),
    ],
)
def test_refusals(attempt, cause):
    with pytest.raises(UserError, match=cause):
        attempt()


def test_every_set_is_pinned_or_left_to_the_user():
    for name, entry in SETS.items():
        assert bool(sources(name)) != bool(entry.own_copy)


def test_the_pins_match_the_real_files(data):
    for name in SETS:
        for source in sources(name):
            content = (data / name / source.file).read_bytes()
            assert (len(content), hashlib.sha256(content).hexdigest()) == (
                source.size,
                source.sha256,
            )


@pytest.mark.parametrize(
    ("name", "rows", "classes", "one_class", "facts"),
    [
        ("mr", 10662, 2, ("0", 5331), {"repeated_rows": 0}),
        (
            "sst2",
            9613,
            2,
            ("0", 4650),
            {"splits": {"train": 6920, "validation": 872, "test": 1821}},
        ),
        ("sst2_phrases", 67349, 2, ("0", 29780), {"conflicting_texts": 5}),
        (
            "cr",
            3775,
            2,
            ("0", 1368),
            {"empty_texts": 4, "repeated_rows": 9, "conflicting_texts": 1},
        ),
        ("subj", 10000, 2, ("0", 5000), {"repeated_rows": 0}),
        ("mpqa", 10606, 2, ("1", 3312), {"empty_texts": 3, "repeated_rows": 2365}),
        ("trec", 5952, 6, ("2", 95), {"repeats_across_splits": {"train and test": 10}}),
        ("stackoverflow", 20000, 20, ("haskell", 1000), {"repeated_rows": 15}),
        ("search_snippets", 12295, 8, ("5", 369), {"repeated_rows": 187}),
        ("imdb", 10000, 2, ("pos", 5000), {"repeats_across_splits": {"test and train": 4}}),
    ],
)
def test_published_counts(data, cli, name, rows, classes, one_class, facts):
    found = cli("data", "inspect", name, "--json").json
    assert (found["rows"], len(found["labels"])) == (rows, classes)
    assert one_class in found["labels"].items()
    assert {fact: found[fact] for fact in facts} == facts


@pytest.mark.parametrize(("name", "rows"), [("tweets10", "30,000"), ("health_tweets", "34,479")])
def test_real_tweets_are_all_accounted_for(data, name, rows):
    corpus = load_labelled(name)
    assert f"the {rows} tweets" in corpus.notes[0]
    assert len(corpus.classes) == 10
    assert not any("://" in text for text in corpus.texts)


@pytest.mark.parametrize(
    ("file", "options", "rows", "classes"),
    [
        ("mr/rt-polarity.all", {"encoding": "cp1252"}, 10662, 2),
        ("subj/subj.all", {"encoding": "cp1252"}, 10000, 2),
        ("cr/custrev.all", {}, 3775, 2),
        ("mpqa/mpqa.all", {}, 10606, 2),
        ("sst2/stsa.binary.train", {}, 6920, 2),
        ("sst2_phrases/train.tsv", {}, 67349, 2),
        ("trec/TREC.train", {"encoding": "cp1252"}, 5452, 50),
        ("trec/TREC.test", {}, 500, 42),
        ("trec/TREC.test.all", {}, 500, 6),
        ("gap/gap-test.tsv", {"label": "A-coref"}, 2000, 2),
        ("tweets10/NASA_tweets.csv", {"text": 4, "label": 1}, 3000, 1),
    ],
)
def test_real_files_read_as_a_users_own(data, file, options, rows, classes):
    corpus = read_labelled(data / file, **options)
    assert (len(corpus), len(corpus.classes)) == (rows, classes)


def test_language_model_text(data):
    treebank = load_text("ptb_lm")
    assert len(treebank) == 3370 + 3761
    assert sum(len(text.split()) for text in treebank.texts) == 70390 + 78669
    wiki = load_text("wikitext2")
    assert wiki.tokenised
    assert len(wiki) + 1326 == 3760 + 4358 - 1299 - 1467
    assert "1,326 headings" in wiki.notes[0]
    with pytest.raises(UserError, match="has no labels"):
        load_labelled("wikitext2")
