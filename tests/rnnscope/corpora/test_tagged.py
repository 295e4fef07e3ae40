"""CoNLL-U and CoNLL-2003 files."""

import conllu
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnscope.corpora import load_annotated, load_labelled
from rnnscope.corpora.loading import format_for, format_of
from rnnscope.errors import UserError


def word(place, form, tag):
    return f"{place}\t{form}\t_\t{tag}" + "\t_" * 6 + "\n"


CONLLU = "".join(
    [
        "# text = Don't go\n",
        word("1-2", "Don't", "_"),
        word(1, "Do", "AUX"),
        word(2, "n't", "PART"),
        word("2.1", "you", "PRON"),
        word(3, "go", "VERB"),
        "\n",
        word(1, "10 000", "NUM"),
        word(2, "_", "SYM"),
    ]
)
SCHEMES = {
    "IOB1": "I-PER I-PER B-PER I-LOC O I-ORG I-ORG I-ORG",
    "BIO": "B-PER I-PER B-PER B-LOC O B-ORG I-ORG I-ORG",
    "BIOES": "B-PER E-PER S-PER S-LOC O B-ORG I-ORG E-ORG",
    "BILOU": "B-PER L-PER U-PER U-LOC O B-ORG I-ORG L-ORG",
    "BMES": "B-PER E-PER S-PER S-LOC O B-ORG M-ORG E-ORG",
    "BMEWO": "B-PER E-PER W-PER W-LOC O B-ORG M-ORG E-ORG",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tagged") / "mine.txt"

    def run(text, task, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return load_annotated(path, task).examples

    run.path = path
    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ranges_and_empty_nodes_are_not_words(read, encoding):
    assert read(CONLLU.replace("\n", "\r\n"), "pos", encoding) == (
        (("Do", "n't", "go"), ("AUX", "PART", "VERB")),
        (("10 000", "_"), ("NUM", "SYM")),
    )
    assert format_of(str(read.path)).task == "pos"


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_scheme_gives_the_same_entities(read, scheme):
    lines = [
        f"{form} NN {tag}\n" for form, tag in zip("#bcdefgh", SCHEMES[scheme].split(), strict=True)
    ]
    text = "-DOCSTART- -X- -X- O\n\n# id = 1\n" + "".join(lines)
    entities = (0, 2, "PER"), (2, 3, "PER"), (3, 4, "LOC"), (5, 8, "ORG")
    assert read(text, "ner") == ((tuple("#bcdefgh"), entities),)
    assert format_of(str(read.path)).task == "ner"


@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from(["", "A", "B-C"])), min_size=1))
def test_written_entities_read_back(read, pieces):
    entities, length = [], 0
    for size, label in pieces:
        entities += [(length, length + size, label)] if label else []
        length += size
    examples = ((("w",) * length, tuple(entities)),) * 2
    assert read(format_for("ner").write(examples), "ner") == examples


@pytest.mark.parametrize("start", [0, 1])
def test_a_column_that_numbers_the_words_is_not_the_words(read, start):
    text = f"{start}\tin\tO\n{start + 1}\tRome\tB-LOC\n\n{start}\tHi\tO\n"
    assert read(text, "ner") == ((("in", "Rome"), ((1, 2, "LOC"),)), (("Hi",), ()))
    for numbers in ("1 O\n2 O\n", "1 CD O\n2 CD O\n\nHi UH O\n"):
        assert read(numbers, "ner")[0][0] == ("1", "2")


def test_written_tags_read_back(read):
    examples = read(CONLLU, "pos")
    assert read(format_for("pos").write(examples), "pos") == examples


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("pos", CONLLU.replace("go\t_\t", "go\t"), "line 6: CoNLL-U has 10 columns"),
        ("pos", CONLLU.replace("3\tgo", "x\tgo"), "line 6: 'x' is not an ID"),
        ("pos", CONLLU.replace("\n\n", "\n"), "line 7: this is word 4 .* blank line"),
        ("pos", CONLLU.replace("VERB", "_"), "line 6: 'go' has no tag"),
        ("pos", CONLLU.replace("VERB", ""), "line 6: a column is empty"),
        ("pos", "# nothing\n", "no examples"),
        ("ner", "a N O\n\nb O\n", "line 3: the first word has 3 columns"),
        ("ner", "a O\nb PER\n", "line 2: a line must have"),
        ("ner", "O\nO\n", "line 1: a line must have"),
        ("ner", "a B-X\nb O\n\nc S-X\n", "line 2: in BIOES tags, O cannot follow B-X"),
        ("ner", "a B-X\nb E-Y\n", "line 2: in BIOES tags, E-Y cannot follow B-X"),
        ("ner", "a B-X\nb M-X\n", "line 2: in BIOES tags, M-X cannot end"),
        ("ner", "a O\nNew Quay B-X\n", "line 2: .* put tabs between"),
        ("ner", "a S-X\nb B-X\n", "line 2: in BIOES tags, B-X cannot end"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(read, task, text, message):
    with pytest.raises(UserError, match=f"mine.txt.*{message}"):
        read(text, task)


def test_a_folder_keeps_the_split_that_its_files_name(tmp_path, cli):
    for name, count in {"eng.train": 3, "eng.testa": 2, "eng.testb": 1, "README": 9}.items():
        (tmp_path / name).write_text("".join(f"w{n} I-X\nis O\n\n" for n in range(count)))
    found = cli("data", "inspect", tmp_path, "--json").json
    assert (found["rows"], found["tokens"], found["labels"]) == (6, 12, {"X": 6})
    assert found["splits"] == {"train": 3, "validation": 2, "test": 1}
    assert found["repeats_across_splits"]["validation and train"] == 2
    assert "sentences: 6, tokens: 12" in cli("data", "inspect", tmp_path).out
    (tmp_path / "more.conll").write_text("w O\n")
    pooled = load_annotated(tmp_path, "ner")
    assert pooled.parts == ()
    assert "more.conll" in pooled.notes[0]


@pytest.mark.parametrize("text", ["1 fine film\n0 dull\n", "text\tlabel\nyes\tO\nno\tX\nok\tO\n"])
def test_labelled_texts_are_not_taken_for_tagged_ones(tmp_path, text):
    (tmp_path / "texts").write_text(text)
    assert format_of(str(tmp_path / "texts")) is None


def test_a_set_for_another_task_is_refused():
    with pytest.raises(UserError, match="not for pos, which reads ud_lines"):
        load_annotated("conll2003", "pos")


def test_the_path_of_an_imdb_folder_leaves_its_unlabelled_reviews_out(tmp_path):
    for name in ("train/pos", "train/neg", "train/unsup", "test/pos"):
        (tmp_path / "aclImdb" / name).mkdir(parents=True)
        (tmp_path / "aclImdb" / name / "1_1.txt").write_text(name)
    assert load_labelled(tmp_path / "aclImdb").labels == ("pos", "neg", "pos")


def test_real_files_give_their_published_counts(shared, cli):
    found = cli("data", "inspect", shared / "data/conll2003/eng.testb", "--json").json
    assert (found["rows"], found["tokens"]) == (3453, 46435)
    assert found["labels"] == {"LOC": 1668, "MISC": 702, "ORG": 1661, "PER": 1617}
    path = shared / "data/ud_lines/en_lines-ud-test.conllu"
    sentences = conllu.parse(path.read_text(encoding="utf-8"), fields=["id", "form", "_", "upos"])
    expected = [[(t["form"], t["upos"]) for t in s if isinstance(t["id"], int)] for s in sentences]
    examples = load_annotated(path, "pos").examples
    assert [list(zip(*example, strict=True)) for example in examples] == expected
    assert sum(map(len, expected)) == 19984
