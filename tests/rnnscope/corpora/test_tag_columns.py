"""Which columns and tags an annotated reader takes, and what it says about them."""

import pytest

from rnnscope.corpora import load_annotated
from rnnscope.corpora.loading import format_for, format_of
from rnnscope.errors import UserError

NESTED = "1 Die O O\n2 neue O O\n3 Uni B-ORG O\n4 Ulm I-ORG B-LOC\n"
ROW = "1\t{}\t_\t{}\t{}" + "\t_" * 5 + "\n"


@pytest.fixture
def read(tmp_path):
    def run(text, task="ner", **columns):
        run.path.write_text(text, encoding="utf-8")
        return load_annotated(run.path, task, **columns)

    run.path = tmp_path / "mine.txt"
    return run


@pytest.mark.parametrize(
    ("text", "words", "entities", "said"),
    [
        (NESTED, "Die|neue|Uni|Ulm", [(2, 4, "ORG")], "column 3, of the columns 3 and 4"),
        ("Uni\tB-ORG\tO\nUlm\tI-ORG\tO\n", "Uni|Ulm", [(0, 2, "ORG")], "from column 2, of"),
        ("Uni O B-ORG\nUlm B-LOC I-ORG\n", "Uni|Ulm", [(0, 2, "ORG")], "from column 3, of"),
        ("the B-NP O\nEU I-NP B-ORG\n", "the|EU", [(1, 2, "ORG")], "from column 3, of"),
        ("1\tin\tO\t-\n2\tUlm\tB-LOC\tann\n", "in|Ulm", [(1, 2, "LOC")], "from column 3;"),
        ("s1 in O\ns1 Ulm B-LOC\n", "s1|s1", [(1, 2, "LOC")], "column 1; --word-column"),
        ("New Quay\tB-LOC\n", "New Quay", [(0, 1, "LOC")], "'New Quay' is one word"),
        ("in\tO\nNew Quay\tB-LOC\n \tO\n", "in|New Quay| ", [(1, 2, "LOC")], ""),
        ("in O\nUlm\tB-LOC\n", "in|Ulm", [(1, 2, "LOC")], ""),
        ("a B-X\nb O\nc I-X\n", "a|b|c", [(0, 1, "X"), (2, 3, "X")], "beginning one (line 3)"),
        ("a I-X\nb B-X\n", "a|b", [(0, 1, "X"), (1, 2, "X")], ""),
        ("a B-LOC|B-ORG\n", "a", [(0, 1, "LOC|B-ORG")], "leftover syntax"),
        ("a B-I-LOC\n", "a", [(0, 1, "I-LOC")], "leftover syntax"),
    ],
)
def test_a_layout_is_read_and_each_choice_is_said(read, text, words, entities, said):
    corpus = read(text)
    assert corpus.examples == ((tuple(words.split("|")), tuple(entities)),)
    assert said in " ".join(corpus.notes)
    assert bool(corpus.notes) == bool(said)
    assert format_of(str(read.path)).task == "ner"
    assert read(format_for("ner").write(corpus.examples)).examples == corpus.examples


def test_columns_can_be_chosen(read, cli):
    corpus = read(NESTED, word_column=2, tag_column=4)
    assert (corpus.examples[0][1], corpus.notes) == (((3, 4, "LOC"),), ())
    assert cli("data", "inspect", read.path, "--tag-column", 4, "--json").json["labels"] == {
        "LOC": 1
    }
    assert read("B-LOC Ulm\n", tag_column=1).examples == ((("Ulm",), ((0, 1, "LOC"),)),)


@pytest.mark.parametrize(
    ("task", "columns", "message"),
    [
        ("ner", {"tag_column": 5}, "from 1 to 4"),
        ("ner", {"word_column": 0}, "from 1 to 4"),
        ("ner", {"tag_column": 2}, "a tag such as O"),
        ("ner", {"word_column": 3, "tag_column": 3}, "must differ"),
        ("pos", {"tag_column": 3}, "4 .UPOS. or 5"),
        ("pos", {"word_column": 2}, "applies only to CoNLL-2003"),
    ],
)
def test_a_wrong_column_is_refused(read, task, columns, message):
    with pytest.raises(UserError, match=message):
        read(NESTED, task, **columns)


def test_conllu_offers_its_other_tags(read):
    text = ROW.format("(", "PUNCT", "(")
    assert "--tag-column 5" in read(text, "pos").notes[0]
    corpus = read(text, "pos", tag_column=5)
    assert (corpus.examples[0][1], corpus.notes) == (("(",), ())
    with pytest.raises(UserError, match=r"no tag in UPOS.*--tag-column 5"):
        read(ROW.format("a", "_", "DT"), "pos")


@pytest.mark.parametrize("word", ["10\u00a0000", "\u00a0", "a\u202f", "a  b", "\u3000"])
def test_a_conllu_word_keeps_its_spaces(read, word):
    examples = read(ROW.format(word, "X", "_"), "pos").examples
    assert examples == (((word,), ("X",)),)
    assert read(format_for("pos").write(examples), "pos").examples == examples


def test_a_folder_notes_unread_files_and_tags_that_only_its_test_part_has(tmp_path):
    for name, tag in {"train": "LOC", "test": "loc", "devel": "LOC"}.items():
        (tmp_path / f"{name}.txt").write_text(f"a N B-{tag}\nb N B-PER\n")
    words, unread, unseen = load_annotated(tmp_path, "ner").notes
    assert words.startswith("the words were read from column 1")
    assert unread.startswith("'devel.txt' went unread")
    assert unseen.endswith("so no model can give them: 'loc'")


def test_train_and_predict_take_the_columns(cli, tmp_path):
    data, out = tmp_path / "mine.txt", tmp_path / "model"
    data.write_text("".join(f"s\tNew Quay\tB-T{n}\tO\ns\tw{n}\tO\tO\n\n" for n in range(10)))
    options = ("--model", "ner", "--width", 2, "--epochs", 1, "--word-column", 2)
    outcome = cli("train", data, "--out", out, *options)
    assert "the tags were read from column 3" in outcome.err
    assert "occur in the test part but not in training" in outcome.err
    assert cli("predict", out, data, "--word-column", 2).out.startswith("New Quay\t")
