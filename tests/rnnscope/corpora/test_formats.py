import codecs
import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rnnscope.corpora import read_labelled, read_texts
from rnnscope.errors import UserError

ROWS = [
    ("a fine, warm film", "pos"),
    ('he said "no"; I left', "neg"),
    ("café … déjà vu", "pos"),
    ("dull | slow", "neg"),
    ("5 stars from me", "pos"),
    ("never again", "neg"),
]
reusing_tmp_path = settings(suppress_health_check=list(HealthCheck))


def table(rows=ROWS, header=("text", "label"), **dialect):
    stream = io.StringIO()
    writer = csv.writer(stream, **{"lineterminator": "\n", **dialect})
    writer.writerows([header, *rows] if header else rows)
    return stream.getvalue()


def lines(pattern, rows=ROWS):
    return "".join(pattern.format(text=text, label=label) + "\n" for text, label in rows)


def objects(text="text", label="label"):
    return [{text: one, label: other} for one, other in ROWS]


@pytest.fixture
def save(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def pairs(path, **options):
    corpus = read_labelled(path, **options)
    return list(zip(corpus.texts, corpus.labels, strict=True))


SWAPPED = [row[::-1] for row in ROWS]
SAME_ROWS = {
    "plain.csv": table(),
    "bom.csv": table().encode("utf-8-sig"),
    "utf16.txt": table(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf16-be.csv": codecs.BOM_UTF16_BE + table().encode("utf-16-be"),
    "utf16-unmarked.csv": table().encode("utf-16-le"),
    "utf32.csv": table().encode("utf-32"),
    "semicolons.csv": table(delimiter=";"),
    "declared.csv": "sep=;\r\n" + table(delimiter=";"),
    "pipes.txt": table(delimiter="|"),
    "tabs.csv": table(delimiter="\t"),
    "commas.tsv": table(),
    "crlf.csv": table(lineterminator="\r\n"),
    "cr.csv": table(lineterminator="\r"),
    "blank-rows.csv": "\n,\n" + table(lineterminator="\n \n,\n"),
    "no-last-newline.csv": table().rstrip(),
    "all-quoted.csv": table(quoting=csv.QUOTE_ALL),
    "all-quoted.tsv": table(quoting=csv.QUOTE_ALL, delimiter="\t"),
    "padded.csv": lines(' {label} , "{text}" ', [("text", "label")])
    + lines(' {label} , "{text}" ', [(t.replace('"', '""'), c) for t, c in ROWS]),
    "titles.csv": "Reviews\nExported on 3 May, by hand\n\n" + table(),
    "padded-titles.csv": "Reviews;\n;\n" + table(delimiter=";"),
    "title-is-a-name.csv": "Sentiment\n" + table(),
    "upper-case.csv": table(header=(" TEXT", "Label ")),
    "synonyms.csv": table(header=("Review_Text", "Sentiment")),
    "one-known-name.csv": table(header=("Satz", "label")),
    "swapped.csv": table(SWAPPED, ("label", "text")),
    "index.csv": table([(n, *row) for n, row in enumerate(ROWS)], ("", "text", "label")),
    "more-columns.csv": table([(*row, "x y", "") for row in ROWS], ("text", "label", "title", "z")),
    "trailing-separators.csv": table(lineterminator=",,\n"),
    "joined.csv": table(ROWS[:3]) + "\ufeff" + table(ROWS[3:]),
    "header-sorted-down.csv": table(ROWS[:2], None) + table(ROWS[2:]),
    "no-header.csv": table(header=None),
    "no-header-swapped.txt": table(SWAPPED, None, delimiter=";"),
    "no-header-with-ids.csv": table([(n, *row) for n, row in enumerate(SWAPPED)], None),
    "raw.tsv": lines("{label}\t{text}"),
    "raw-text-first.txt": lines("{text}\t{label}"),
    "label-first.txt": lines("{label} {text} "),
    "label-first-header.txt": "My reviews\nLabel Text\n" + lines("{label}  {text}"),
    "fasttext.txt": lines("__label__{label} {text}"),
    "fasttext-label-last.txt": lines("{text} __label__{label}"),
    "fasttext-cells.csv": table([(f"__label__{label}", text) for text, label in ROWS], None),
    "pandas-numbers.csv": table(header=("0", "1")),
    "pandas-numbers-and-index.csv": table([(n, *row) for n, row in enumerate(ROWS)], ("", 0, 1)),
    "objects.jsonl": "\n\n".join(map(json.dumps, objects())),
    "objects.txt": "\r\n".join(json.dumps(o, ensure_ascii=False) for o in objects("Text", "CLASS")),
    "array.json": json.dumps(objects(), indent=2),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_of_saving_gives_the_same_rows(save, name):
    assert pairs(save(SAME_ROWS[name], name)) == ROWS


texts = st.text(' ab",;|\t\n\x85\u2028é', max_size=12).map(str.strip)
random_rows = st.lists(st.tuples(texts, st.sampled_from(["pos", "neg", "so so"])), min_size=1)
random_rows = random_rows.filter(lambda rows: any(text for text, _ in rows))


@reusing_tmp_path
@given(random_rows, st.sampled_from(",;|\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_reads_what_the_csv_module_writes(save, rows, delimiter, quoting):
    path = save(table(rows, delimiter=delimiter, quoting=quoting))
    assert pairs(path, format="quoted") == rows
    # A text with both a tab and a line break can look just like rows with unpaired quotes.
    if delimiter != "\t" or not any({"\t", "\n"} <= set(text) for text, _ in rows):
        assert pairs(path) == rows


@reusing_tmp_path
@given(st.lists(st.text('ab" ', min_size=1, max_size=6), min_size=1), st.sampled_from("\t,"))
def test_stray_quotes_never_merge_rows_silently(save, words, separator):
    words = [*words, "last"]
    path = save(f"label{separator}text\n" + "".join(f"pos{separator}{word}\n" for word in words))
    try:
        assert len(read_labelled(path)) == len(words)
    except UserError as error:
        assert separator == ","
        assert "--format unquoted" in str(error)
    assert read_labelled(path, format="unquoted").texts == tuple(map(str.strip, words))


@reusing_tmp_path
@given(
    st.lists(st.sampled_from([*'",;\t\n {}[]:1a', "text", "label", "__label__", "\0"])).map(
        "".join
    ),
    st.sampled_from(["a.csv", "a.tsv", "a.txt", "a.jsonl"]),
    st.sampled_from([None, "header", "unquoted", "skip-bad-rows", "csv,no-header"]),
    st.sampled_from([read_labelled, read_texts]),
)
def test_any_content_gives_rows_or_a_message(save, content, name, format, read):
    try:
        assert len(read(save(content, name), format=format)) > 0
    except UserError as error:
        assert name in str(error)


words = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6)
sentences = st.lists(words, min_size=1, max_size=4).map(" ".join)


@reusing_tmp_path
@given(
    st.lists(st.tuples(sentences, st.sampled_from(["pos", "é", "7"])), min_size=1, max_size=8),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_each_layout_of_lines_gives_back_what_was_written(save, rows, encoding, ending):
    written = {
        "lines": lines("{label} {text}", rows),
        "label-last": lines("{text} {label}", rows),
        "fasttext": lines("__label__{label} {text}", rows),
        "jsonl": "\n".join(
            json.dumps({"text": text, "label": label}, ensure_ascii=False) for text, label in rows
        ),
    }
    for layout, content in written.items():
        path = save(content.replace("\n", ending).encode(encoding), "data.txt")
        assert pairs(path, format=f"{layout},no-header") == rows
        if layout in ("fasttext", "jsonl"):
            assert pairs(path) == rows


@reusing_tmp_path
@given(
    st.sampled_from(sorted(SAME_ROWS)), st.integers(0, 400), st.binary(max_size=4), st.booleans()
)
def test_damaged_bytes_give_rows_or_a_message(save, name, at, noise, cut_short):
    whole = save(SAME_ROWS[name], name).read_bytes()
    at %= len(whole)
    try:
        corpus = read_labelled(save(whole[:at] + noise + whole[at + 1 :] * (not cut_short), name))
    except UserError as error:
        assert name in str(error)
    else:
        assert len(corpus.texts) == len(corpus.labels) > 0
        assert all(corpus.labels)


OPENINGS = [(f"{('the', 'it', 'this')[n % 3]} one {n}", ("pos", "neg")[n % 2]) for n in range(60)]


@pytest.mark.parametrize("rows", [ROWS, OPENINGS])
def test_first_words_are_not_labels_by_default(save, rows):
    with pytest.raises(UserError, match=r"no labels were found.*--format lines$"):
        read_labelled(save(lines("{text}", rows), "data.txt"))
    path = save(lines("{text} {label}", rows), "data.txt")
    with pytest.raises(UserError, match=r"'pos', 'neg'.*--format label-last"):
        read_labelled(path)
    assert pairs(path, format="label-last") == rows


@pytest.mark.parametrize("labels", ["pos neg neutral", "1 2 3 4 5", "A B C A B C", "ham spam"])
def test_a_tiny_file_of_label_first_lines_is_read(save, labels):
    rows = [("some words", label) for label in labels.split()]
    assert pairs(save(lines("{label} {text}", rows), "data.txt")) == rows


def test_a_row_that_resembles_a_header_costs_no_other_row(save):
    rows = [("who won it", "intent"), *ROWS[:2], ("question", "intent"), *ROWS[2:]]
    assert pairs(save(table(rows, None))) == rows
    rows[0] = ("who won it", "quiz")
    corpus = read_labelled(save(table(rows, None)))
    assert len(corpus) == len(rows) - 1
    assert "line 4 was taken as the header; see --format no-header" in corpus.notes


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (table([*ROWS, ("x", "pos\u200b")]), "the labels 'pos' and 'pos\\u200b' are kept apart"),
        ("Well, it was fine\nNo, never again\nGood, not great\n", "no two rows share a label"),
    ],
)
def test_doubtful_labels_are_noted(save, content, note):
    assert note in " ".join(read_labelled(save(content)).notes)


def test_byte_0x85_does_not_end_a_line(save):
    path = save(b"caf\xe9 \x85 ok\n", "one.txt")
    with pytest.raises(UserError, match="--encoding"):  # Two bytes could as well be Greek.
        read_texts(path)
    assert read_texts(path, encoding="cp1252").texts == ("café … ok",)
    assert read_texts(path, encoding="latin-1").texts == ("café \x85 ok",)


@pytest.mark.parametrize("pattern", ["{text}\t{label}", "{label}\t{text}"])
@pytest.mark.parametrize("header", [[], [("text", "label")]])
def test_unpaired_quotes_in_a_tsv_swallow_nothing(save, pattern, header):
    rows = [('"so good', "1"), ("plain one", "0"), ('ends so"', "1"), ('"a b" c', "0")]
    assert pairs(save(lines(pattern, header + rows), "data.tsv")) == rows


def test_quoted_line_breaks_are_kept_and_noted(save):
    rows = [("Hello\nWell, bye", "pos"), ("one\n\ntwo", "neg"), *ROWS]
    corpus = read_labelled(save(table(rows).replace("\n", "\r\n")))
    assert list(zip(corpus.texts, corpus.labels, strict=True)) == rows
    assert corpus.notes == ("rows that span lines (2, at lines 2, 4)",)


def test_a_quote_that_joins_rows_is_settled_by_a_flag(save):
    path = save('label,text\npos,"good\nneg,a 12"\nneg,bad\n')
    with pytest.raises(UserError, match=r"line 2.*--format unquoted.*--format quoted"):
        read_labelled(path)
    assert read_labelled(path, format="unquoted").texts == ('"good', 'a 12"', "bad")
    assert read_labelled(path, format="quoted").texts == ("good\nneg,a 12", "bad")


@pytest.mark.parametrize("pattern", ["{text},{label}", "{label},{text}"])
def test_unquoted_separators_are_settled_by_a_flag(save, pattern):
    path = save(lines(pattern, [("text", "label"), *ROWS]))
    with pytest.raises(UserError, match=r"line 2.*3 cells.*--format unquoted"):
        read_labelled(path)
    assert pairs(path, format="unquoted") == ROWS


def test_an_unknown_header_is_settled_by_a_flag(save):
    path = save(table(header=("Was meinst du?", "Urteil")))
    with pytest.raises(UserError, match=r"'Urteil'.*--format header"):
        read_labelled(path)
    assert pairs(path, format="header") == ROWS
    assert pairs(path, label="URTEIL") == ROWS
    assert pairs(path, format="no-header") == [("Was meinst du?", "Urteil"), *ROWS]


def test_a_class_named_like_a_column_is_not_a_header(save):
    rows = [("why is it so", "question"), ("it is so", "answer")] * 2
    assert pairs(save(table(rows, None))) == rows


def test_a_text_that_is_a_columns_name_is_not_a_header(save):
    rows = [("review", "pos"), *ROWS]
    assert pairs(save(table(rows, None))) == rows


@pytest.mark.parametrize("missing", ["NA", "NaN", "NULL", "\\N"])
def test_a_label_that_may_mean_missing_is_noted(save, missing):
    corpus = read_labelled(save(table([*ROWS, ("this", missing), ("that", missing)])))
    assert len(corpus) == 8
    assert "may mean a missing value" in corpus.notes[0]


def test_columns_are_chosen_by_name_or_number(save):
    path = save("question,sentence,label\nq one,s one,1\nq two,s two,0\n")
    with pytest.raises(UserError, match=r"--text.*1 'question', 2 'sentence'"):
        read_labelled(path)
    for text in ("SENTENCE", "2", 2):
        assert pairs(path, text=text) == [("s one", "1"), ("s two", "0")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", table() + "no verdict,\n", "line 8: the text 'no verdict' has no label"),
        ("a.csv", table() + "Total\n", "line 8: 'Total' has 1 cell where the table has 2"),
        ("a.txt", lines("__label__{label} {text}") + "bare\n", "line 7: .* has no label"),
        (
            "a.txt",
            lines("__label__{label} {text}") + "__label__a __label__b c",
            "line 7: .*2 labels",
        ),
        ("a.jsonl", SAME_ROWS["objects.txt"] + '\n{"text": "cut', "line 7: this is not JSON"),
        ("a.jsonl", SAME_ROWS["objects.txt"] + '\n{"text": "a"}', "line 7: 'class' is missing"),
        ("a.jsonl", SAME_ROWS["objects.txt"] + '\n{"text": "", "class": [1, 2]}', "single value"),
        ("a.jsonl", SAME_ROWS["objects.txt"] + "\n7", "line 7: this is not an object"),
    ],
)
def test_a_bad_row_is_dropped_only_on_request(save, name, content, cause):
    path = save(content, name)
    with pytest.raises(UserError, match=f"{cause}.*--format skip-bad-rows"):
        read_labelled(path)
    assert pairs(path, format="skip-bad-rows") == ROWS
    assert any("dropped" in note for note in read_labelled(path, format="skip-bad-rows").notes)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "empty"),
        ("text,label\n", {}, "no rows"),
        ("text,label\n,pos\n", {}, "every text is empty"),
        ("Satz;Note\ngut;1\nmies;0\ntoll;1\nlahm;0\n", {}, "--format header"),
        ('text,label\n"a \\"b\\", c",pos\n', {}, 'inside quotes as ""'),
        (b"PK\x03\x04rest", {}, "Excel workbook"),
        (b"\x1f\x8b\x08", {}, "gzip"),
        (b"text,label\na\0b,c\n", {}, "NUL"),
        ("".join(f"word{n} and more\n" for n in range(30)), {}, "no labels were found"),
        ("0 a b\n1 c d\n" * 9 + "broken half\n", {}, "line 19: the other labels are numbers"),
        (table(), {"text": "body"}, "--text body is not a column. Columns: 1 'text'"),
        (table(), {"label": 3}, "--label 3 is not a column"),
        (table(), {"text": 2, "label": 2}, "same column"),
        (table(), {"format": "xml"}, "--format takes"),
        (table(), {"format": "csv,tsv"}, "both csv and tsv"),
        (table(), {"encoding": "klingon"}, "not a known text encoding"),
        (table(), {"encoding": "ascii"}, "is not ascii"),
    ],
)
def test_refusals_name_their_cause(save, content, options, cause):
    with pytest.raises(UserError, match=cause):
        read_labelled(save(content, "data.txt"), **options)


def test_an_oversized_file_is_refused_unread(save):
    path = save("")
    with path.open("wb") as sparse:
        sparse.truncate(2**30 + 1)
    with pytest.raises(UserError, match="1 GiB"):
        read_labelled(path)


def test_empty_texts_and_near_labels_are_kept_and_noted(save):
    corpus = read_labelled(save("label,text\nPos,\npos,a\n1,NA\n1.0,null\npos,b\n"))
    assert corpus.texts == ("", "a", "NA", "null", "b")
    assert set(corpus.notes) == {
        "rows with an empty text, which were kept (line 2)",
        "the labels 'Pos' and 'pos' are kept apart",
        "the labels '1' and '1.0' are kept apart",
    }


def test_json_values_become_text_as_written(save):
    content = '{"text": 1e3, "label": 0}\n{"TEXT": "cut \\ud83d", "label": true}'
    assert pairs(save(content, "a.jsonl")) == [("1e3", "0"), ("cut \ufffd", "true")]


def test_a_split_column_is_respected(save):
    parts = ["train"] * 4 + ["Dev", "test"]
    rows = [(*row, part) for row, part in zip(ROWS, parts, strict=True)]
    split = read_labelled(save(table(rows, ("text", "label", "Split")))).split()
    assert (split.validation.texts, split.test.texts) == ((ROWS[4][0],), (ROWS[5][0],))


def test_a_folder_for_each_class(save, tmp_path):
    for number, (text, label) in enumerate(ROWS):
        encoding = ("utf-8", "utf-16", "utf-8-sig")[number % 3]
        save(f"{text}\r\n".encode(encoding), f"{label}/{number}.txt")
    for clutter in ("pos/.DS_Store", "neg/Thumbs.db", ".git/config", "README"):
        save(b"\0", clutter)
    assert sorted(pairs(tmp_path)) == sorted(ROWS)
    assert "README" in read_labelled(tmp_path).notes[0]
    save("Schöne Grüße".encode("cp1252"), "pos/9.txt")
    assert "as cp1252, as in 'Schöne Grüße'" in " ".join(read_labelled(tmp_path).notes)
    with pytest.raises(UserError, match="one subfolder for each class"):
        read_labelled(tmp_path / "pos")


def test_class_folders_inside_train_and_test(save, tmp_path):
    for number, (text, label) in enumerate(ROWS):
        save(text, f"{'train' if number < 4 else 'test'}/{label}/{number}.txt")
    assert set(read_labelled(tmp_path).split().test.texts) == {ROWS[4][0], ROWS[5][0]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", lines("{text}\n")),
        ("a.csv", table()),
        ("a.csv", table(header=None)),
        ("a.csv", table([row[:1] for row in ROWS], ("Text",))),
        ("a.csv", table([row[:1] for row in ROWS], None)),
        ("a.tsv", table([(n, row[0]) for n, row in enumerate(ROWS)], ("id", "x"), delimiter="\t")),
        ("a.jsonl", SAME_ROWS["objects.jsonl"]),
        ("a.txt", SAME_ROWS["fasttext.txt"]),
    ],
)
def test_texts_alone(save, name, content):
    assert read_texts(save(content, name)).texts == tuple(text for text, _ in ROWS)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("other", ["{}", "0{}.02.2024", "2024-02-0{} 10:30"])
@pytest.mark.parametrize("headed", [True, False])
def test_texts_beside_numbers_or_dates_under_unknown_names(save, delimiter, other, headed):
    rows = [(text, other.format(number)) for number, (text, _) in enumerate(ROWS, 1)]
    content = table(rows, headed and ("Was sagen Sie dazu?", "Nr."), delimiter=delimiter)
    corpus = read_texts(save(content))
    assert corpus.texts == tuple(text for text, _ in ROWS)
    assert ("--format no-header" if headed else "--format header") in " ".join(corpus.notes)


def test_commas_in_a_lone_column_point_to_the_options_that_read_it(save):
    path = save('plain\nfine, warm\nslow\n"a, b"\n')
    with pytest.raises(UserError, match=r"--format lines .* --format semicolon"):
        read_texts(path)
    assert read_texts(path, format="semicolon").texts == ("plain", "fine, warm", "slow", "a, b")
