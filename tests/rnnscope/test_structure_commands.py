"""``rnnscope train`` and ``predict`` for trees, senses and coreference, and their study's data."""

from rnnscope.corpora import Split
from rnnscope.corpora.annotated import Conll2012, Senseval, conll2012, treebank
from rnnscope.models.tasks import constituency, coreference
from rnnscope.studies.depth_width.plan import COREFERENCE

QUICK = ("--width", 8, "--epochs", 5, "--batch-size", 4, "--learning-rate", 0.03, "--dropout", 0)


def test_the_readers_have_the_models_limits():
    assert treebank.MAX_WORDS == constituency.MAX_WORDS
    assert conll2012.MAX_WORDS == coreference.MAX_WORDS


def test_parsing(cli, tmp_path):
    data, out = tmp_path / "mine.mrg", tmp_path / "model"
    tree = "(TOP (S (NP (DT the) (NN n{})) (VP (VBD ran))))\n"
    data.write_text("".join(map(tree.format, range(20))))
    summary = cli("train", data, "--model", "constituency", "--out", out, *QUICK, "--json").json
    assert summary["test"]["labelled F1"] == 1 > summary["baseline"]["test"]["labelled F1"]
    assert cli("predict", out, "the n99 ran").out == tree.format(99)
    assert cli("predict", out, data).out == data.read_text()
    (row,) = cli("predict", out, 'Mr. Li (of the U.S.) said "no".', "--json").json["predictions"]
    assert " ".join(row["words"]) == "Mr. Li -LRB- of the U.S. -RRB- said `` no '' ."
    refused = cli("predict", out, "a " * 401)
    assert (refused.status, "1 to 400 words" in refused.err) == (2, True)


def test_word_senses(cli, tmp_path):
    data, out = tmp_path / "mine.xml", tmp_path / "model"
    examples = [
        (((f"n{n}", word, "banks"), 2, "bank.n", f"{word}{n}"), (sense,))
        for n in range(15)
        for word, sense in (("river", "shore"), ("rich", "firm"))
    ]
    data.write_text(Senseval().write(examples))
    command = ("train", data, "--model", "word-sense", "--out", out, "--window", 1, *QUICK)
    assert "Test accuracy: 100.0%" in cli(*command).out
    assert 'senseid="shore"' in cli("predict", out, "river <head>Banks</head>!").out
    data.write_text(Senseval().write([(given, ()) for given, _ in examples]))
    assert cli("predict", out, data).out == Senseval().write(examples)
    refused, unknown = (cli("predict", out, text) for text in ("banks", "<head>river</head>"))
    assert (refused.status, "mark the word" in refused.err) == (2, True)
    assert "1 of 1 targets were not met in training" in unknown.err


def test_coreference(cli, tmp_path):
    data, out = tmp_path / "mine.conll", tmp_path / "model"
    sentences, entities = [["Ann", "met", "Bo", "."], ["She", "left"]], [[(0, 1), (4, 5)], [(2, 3)]]
    examples = [((sentences, None, f"text-{n}", "0"), entities) for n in range(1, 21)]
    data.write_text(Conll2012().write(examples))
    report = cli("train", data, "--model", "coreference", "--out", out, *QUICK).out
    assert "Test CoNLL F1: 100.0%" in report
    assert "With mentions found by the model instead of given: 100.0%" in report
    assert cli("predict", out, "Ann met Bo. She left").out == Conll2012().write(examples[:1])
    plain = Conll2012().from_words(["Mr", ".", "Li", "!", "Go"])
    assert plain[:2] == ((("Mr.", "Li", "!"), ("Go",)), None)
    for marked, count in ((entities, 1), ([], 0)):
        data.write_text(Conll2012().write([(examples[0][0], marked)]))
        outcome = cli("predict", out, data)
        assert outcome.out == Conll2012().write(examples[:1])
        assert f"mentions are given in {count} of 1 documents" in outcome.err


def test_the_quick_cut_keeps_each_mention_on_its_words():
    sentences = [[f"w{100 * line + at}" for at in range(100)] for line in range(10)]
    entities = [[(0, 2), (310, 312), (590, 600), (600, 601)], [(400, 401)], [(599, 602)]]
    novel = [((sentences, None, "novel", "0"), entities)]
    parts = COREFERENCE.quick.cut(Split(novel, novel, novel))
    assert [len(part) for part in (parts.train, parts.validation, parts.test)] == [1, 2, 2]
    (((kept, mentions, *_), inside),) = parts.train
    assert (kept, inside) == (sentences[3:6], (((10, 12), (290, 300)), ((100, 101),)))
    assert sorted(mentions) == [(10, 12), (100, 101), (290, 300)]
