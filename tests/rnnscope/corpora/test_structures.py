"""The readers of trees, word senses and coreference."""

import zipfile
from itertools import accumulate

import nltk
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnscope.corpora import load_annotated
from rnnscope.corpora.annotated import Conll2012, Senseval, Treebank
from rnnscope.corpora.formats import decoding
from rnnscope.errors import UserError

treebank, senseval, conll2012 = Treebank(), Senseval(), Conll2012()
TREE = """*x* A banner *x*
( (S
    (NP-SBJ-1 (NNP Ann) )
    (VP=2 (VBD tried)
      (S (NP-SBJ (-NONE- *-1) )
        (VP (TO to) (ADVP|PRT (-LRB- -LRB-) ))))
    (. .) ))
"""
SENSE = """<corpus>
<lexelt item="bank.n">
<instance id="b.1">
<answer instance="b.1" senseid="shore"/>
<context>
A <head>bank</head>of sand.
</context>
</instance>
</lexelt>
</corpus>
"""
UNANSWERED = SENSE.replace('<answer instance="b.1" senseid="shore"/>', "")
STORY = """#begin document (d); part 001
d\t1\t0\tHer\t_\t(1|(2)
d\t1\t1\tdog\t_\t1)
d\t1\t2\tran\t_\t

d\t1\t0\tShe\t_\t(2)
#end document
"""
SAMPLES = {treebank: TREE, senseval: SENSE, conll2012: STORY}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("structures") / "mine"

    def read_text(reader, text):
        path.write_text(text, encoding="utf-8")
        return reader.read(path, None)

    return read_text


def test_traces_function_tags_and_the_outer_bracket_are_dropped(read):
    corpus = read(treebank, TREE + "(ROOT (S (-NONE- *)))")
    brackets = ((0, 5, "S"), (0, 1, "NP"), (1, 4, "VP"), (2, 4, "S"), (2, 4, "VP"), (3, 4, "ADVP"))
    tags = ("NNP", "VBD", "TO", "-LRB-", ".")
    assert corpus.examples == ((("Ann", "tried", "to", "-LRB-", "."), (tags, brackets)),)
    assert corpus.notes == ("trees that hold only traces were left out (line 8)",)


words = st.text("aé#&<'\"*_-", min_size=1, max_size=3)
labels = st.sampled_from(["S", "NP", "VP"])
leaves = st.builds(lambda word: nltk.Tree("NN", [word]), words)
trees = st.recursive(
    leaves, lambda inner: st.builds(nltk.Tree, labels, st.lists(inner, min_size=1, max_size=3))
)


@given(trees)
def test_trees_agree_with_nltk_and_come_back_as_written(read, tree):
    examples = read(treebank, tree.pformat(margin=20)).examples
    ((sentence, (_, brackets)),) = examples
    phrases = [(one.label(), one.leaves()) for one in tree.subtrees(lambda one: one.height() > 2)]
    assert [(label, list(sentence[a:b])) for a, b, label in brackets] == phrases
    written = treebank.write(examples)
    assert nltk.Tree.fromstring(written) == nltk.Tree("TOP", [tree])
    assert read(treebank, written).examples == examples


def test_nesting_is_read_to_its_limit_without_recursion(read):
    def nested(depth):
        return "(S\n" * (depth - 1) + "(NN a)" + ")" * (depth - 1)

    examples = read(treebank, nested(1000)).examples
    assert treebank.write(examples).count("(S") == 999
    for depth in (1001, 100_000):
        with pytest.raises(UserError, match=r"line 1001: .* limit of 1,000"):
            read(treebank, nested(depth))


def test_many_files_are_split_by_file_and_a_few_by_sentence(tmp_path):
    with zipfile.ZipFile(tmp_path / "bank.zip", "w") as archive:
        archive.writestr("README", "not a tree")
        for number in range(20):
            archive.writestr(f"00/{number}.mrg", f"(S (NN a{number})) (S (NN b{number}))")
    parts = treebank.read(tmp_path, None).split()
    assert len({words[0][1:] for words, _ in parts.test.examples}) == len(parts.test) / 2
    (tmp_path / "one.mrg").write_text("(S (NN a)) (S (NN b))")
    assert treebank.read(tmp_path, None).texts == ("a", "b")


@pytest.mark.parametrize("name", ["{}.mrg", "{}/a.mrg"])
def test_a_folder_and_its_archive_keep_a_named_split(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "bank.zip", "w") as archive:
        for part in ("dev", "test", "train"):
            archive.writestr(name.format(part), f"(S (NN {part}))")
        archive.extractall(tmp_path / "test")
    for path in ("bank.zip", "test"):
        assert treebank.read(tmp_path / path, None).parts == ("validation", "test", "train")


def test_an_unknown_declared_encoding_is_the_files_fault(tmp_path):
    (path := tmp_path / "a.xml").write_text(f'<?xml version="1.0" encoding="odd"?>{SENSE}')
    with pytest.raises(UserError, match=r"a\.xml, line 1: the declared encoding odd"):
        senseval.read(path, None)
    assert senseval.read(path, "ascii")


def test_plain_text_marks_one_target():
    with pytest.raises(UserError, match="only one"):
        senseval.from_words(["<head>", "a", "</head>"] * 2)


def test_a_bad_archive_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "bank.zip", "w") as archive:
        archive.writestr("a/b.mrg", "\n(S (NN a)")
    with pytest.raises(UserError, match=r"bank.zip/a/b.mrg, line 2"):
        treebank.read(path, None)
    path.write_bytes(path.read_bytes().replace(b"NN", b"VB"))
    with pytest.raises(UserError, match="cannot be unpacked"):
        treebank.read(path, None)
    monkeypatch.setattr(decoding, "MAX_BYTES", 5)
    with pytest.raises(UserError, match="over the limit of 1 GiB"):
        treebank.read(path, None)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match="cut short"):
        treebank.read(path, None)


@st.composite
def instances(draw):
    context = draw(st.lists(words, min_size=1, max_size=4).map(tuple))
    target = draw(st.integers(0, len(context) - 1))
    senses = draw(st.lists(words, min_size=1, max_size=2, unique=True).map(tuple))
    return (context, target, draw(words), draw(words)), senses


@given(st.lists(instances(), min_size=1, max_size=3).map(tuple))
def test_senses_come_back_as_written(read, examples):
    assert read(senseval, senseval.write(examples)).examples == examples


def test_a_key_gives_several_answers_and_entities_need_no_dtd(tmp_path):
    start = '<?xml version="1.0" encoding="iso-8859-2"?>\n<!DOCTYPE corpus SYSTEM "our.dtd" '
    text = UNANSWERED.replace("A ", "[p] &bquo;ř caf&eacute; &us; &secret; ")
    (path := tmp_path / "a.xml").write_bytes(
        f'{start}[<!ENTITY us "we">]>{text}'.encode("iso-8859-2")
    )
    (tmp_path / "our.dtd").write_text('<!ENTITY secret "opened">')
    (key := tmp_path / "answers.key").write_text("bank b.1\t shore U shore !! hard\n\n")
    corpus = senseval.read(path, None)
    context = ('"', "ř", "café", "we", "secret", "bank", "of", "sand", ".")
    assert corpus.examples == (((context, 5, "bank.n", "b.1"), ("shore", "U")),)
    assert "unknown entities were read as their names (line 7)" in corpus.notes
    for lines, message in [
        ("bank b.2 x", r"a.xml, line 4: .* no line in answers.key"),
        ("bank b.1 x\nbar b.1 y", "no line in"),
        ("bank b.1 x\nbank b.2", r"answers.key, line 2"),
    ]:
        key.write_text(lines)
        with pytest.raises(UserError, match=message):
            senseval.read(path, None)
    assert senseval.read(path, None, needs_labels=False).examples[0][1] == ()


@pytest.mark.parametrize(
    "declaration",
    ['e SYSTEM "mine"', '% e "x"', 'e "&a;&a;"', 'e "&#38;a;"', f'e "{"x" * 33}"', 'e "<b/>"'],
)
def test_an_entity_is_never_a_file_nor_large(read, declaration):
    start = f'<!DOCTYPE corpus [<!ENTITY a "ha">\n<!ENTITY {declaration}>]>'
    with pytest.raises(UserError, match="line 2: an entity may stand only for plain text"):
        read(senseval, start + SENSE.replace("sand", "&e;"))


@pytest.mark.parametrize(
    "text",
    [
        STORY,
        STORY.replace("_\t\n", "_\n"),
        STORY.replace("_\t\n", "_\t-\n").replace("\t", "   "),
        STORY.replace(")\n", ")\t\t\n"),
    ],
)
def test_coreference_with_tabs_or_spaces(read, text):
    sentences, mentions = (("Her", "dog", "ran"), ("She",)), ((0, 2), (0, 1), (3, 4))
    entities = (((0, 2),), ((0, 1), (3, 4)))
    assert read(conll2012, text).examples == (((sentences, mentions, "d", "001"), entities),)


def test_a_mention_marked_twice_is_kept_once_and_noted(read):
    corpus = read(conll2012, STORY.replace("\t(2)", "\t(2)|(1)"))
    assert corpus.examples == read(conll2012, STORY).examples
    assert corpus.notes == ("mentions marked twice were kept once (line 6)",)


@st.composite
def documents(draw):
    sentences = draw(st.lists(st.lists(words, min_size=1, max_size=4), min_size=1, max_size=2))
    *_, length = accumulate(map(len, sentences))
    spans = st.sampled_from([(a, b) for b in range(length + 1) for a in range(b)])
    owners = draw(st.dictionaries(spans, st.integers(0, 2)))
    entities = {}
    for a, b in sorted(owners):
        entity = entities.setdefault(owners[a, b], [])
        # Brackets cannot say that two mentions of one entity cross.
        entity += [] if any(c < a < d < b for c, d in entity) else [(a, b)]
    return (sentences, None, "a b", "0"), list(entities.values())


@given(documents())
def test_entities_come_back_as_written(read, example):
    (((sentences, *_), entities),) = read(conll2012, conll2012.write([example])).examples
    assert list(map(list, sentences)) == example[0][0]
    assert sorted(map(sorted, entities)) == sorted(example[1])


@pytest.mark.parametrize(
    ("reader", "old", "new", "message"),
    [
        (treebank, "(. .) ))", "(. .) )", "line 2: .* never closed"),
        (treebank, "(. .) ))", "(. .) )\n( (S (NN a)))", "line 8: .* at line 2 short of a"),
        (treebank, "(. .) ))", "(. .) )))", "line 7: .* outside every tree"),
        (treebank, "Ann", "Ann Lee", "line 3: each word needs"),
        (treebank, "tried)", "tried", "line 5: .* must close at its word"),
        (treebank, "(TO to)", "(TO)", "line 6: .* is empty"),
        (treebank, "(TO to)", "(TO to)" * 397, "line 2: a tree may have 400 words"),
        (senseval, "sand", "R&D", "line 6: this is not well-formed"),
        (senseval, "</corpus>", "", "line 11: this is not well-formed"),
        (senseval, "<head>bank</head>", "", "line 3: .* has no <head>"),
        (senseval, ">bank<", "> <", "line 6: the <head> holds no word"),
        (senseval, ' item="bank.n"', "", "line 2: <lexelt> needs the attribute item"),
        (senseval, "<context>", "<head/><context>", "line 5: <head> belongs inside <context>"),
        (senseval, 'senseid="shore"', "", "line 3: .* has no <answer>"),
        (conll2012, "\t1)", "\t-", "line 2: a mention opens here and never closes"),
        (conll2012, "\t1)", "\t3)", "line 3: .* not open"),
        (conll2012, "\t1)", "\t1", "line 3: the last column"),
        (conll2012, "d\t1\t2\tran", "ran", "line 4: a line needs"),
        (conll2012, "#end document", "", "line 1: .* has no #end"),
        (conll2012, "\n\n", "\n#begin document (e)\n", "line 5: .* has no #end"),
        (conll2012, "#begin", "# ", "line 2: expected #begin"),
        pytest.param(conll2012, "\n\n", "\nd 1 0 a -" * 50_000, "line 50002: .* 50,000", id="long"),
    ],
)
def test_a_malformed_file_gets_its_line(read, reader, old, new, message):
    with pytest.raises(UserError, match=f"mine, {message}"):
        read(reader, SAMPLES[reader].replace(old, new))


@pytest.mark.parametrize("reader", SAMPLES, ids=lambda reader: reader.task)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(read, reader, data):
    text = SAMPLES[reader]
    start, copied = (data.draw(st.integers(0, len(text))) for _ in range(2))
    new = data.draw(st.text("()<>/|&#\t\n 1²a", max_size=3) | st.just(text[copied:][:20]))
    try:
        examples = read(reader, text[:start] + new + text[start + data.draw(st.integers(0, 9)) :])
    except UserError as error:
        assert "mine, line " in str(error) or "no examples" in str(error)
    else:
        assert read(reader, reader.write(examples.examples)).examples == examples.examples


@pytest.mark.parametrize("reader", SAMPLES, ids=lambda reader: reader.task)
def test_inspect_tells_the_format_from_the_content(cli, tmp_path, reader):
    (path := tmp_path / "mine.txt").write_text(SAMPLES[reader])
    found = cli("data", "inspect", path, "--json").json
    tokens, label = {treebank: (5, "NP"), senseval: (5, "shore"), conll2012: (4, "chain")}[reader]
    assert (found["rows"], found["tokens"], found["labels"][label]) == (1, tokens, 1)


@pytest.mark.parametrize(
    ("name", "reader", "rows", "counts"),
    [
        ("ptb_sample", treebank, 3914, {"tokens": 100_676 - 6592}),
        # Of the key's 427 lines with several answers, 21 only repeat one.
        ("senseval2_lexsample", senseval, 4328, {"instances_with_several_answers": 406}),
        ("litbank", conll2012, 100, {"tokens": 210_532, "sentences": 8562, "mentions": 29_103}),
    ],
)
def test_the_public_sets(shared, name, reader, rows, counts):
    corpus = load_annotated(shared / "data" / name, reader.task)
    assert len(corpus) == rows
    assert reader.count(corpus.examples).items() >= counts.items()
