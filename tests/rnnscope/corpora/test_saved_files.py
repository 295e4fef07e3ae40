"""Files as other programs save them: encodings, compression, workbooks, Parquet, R and pandas."""

import bz2
import gzip
import json
import lzma
import sys
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import example, given
from hypothesis import strategies as st

from rnnscope.corpora import read_labelled, read_texts
from rnnscope.corpora.formats import decoding
from rnnscope.errors import UserError

TEXTS = ("a fine, warm film", 'he said "no"', "café déjà vu", "never again")
LABELS = ("1", "0", "1", "0")
COLUMNS = {"text": list(TEXTS), "label": [1, 0, 1, 0]}
SHEET = [("text", "label"), *zip(*COLUMNS.values(), strict=True)]


@pytest.fixture
def read(tmp_path):
    def saved(content, name="data.csv", reader=read_labelled, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(tmp_path / name, **options)

    return saved


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                    sheet.write_row(number, 0, row)
        return tmp_path / "data.xlsx"

    return write


@pytest.fixture
def parquet(tmp_path):
    def write(columns):
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "data.parquet")
        return tmp_path / "data.parquet"

    return write


def rows_of(corpus):
    return corpus.texts, corpus.labels


def said(corpus):
    return "\n".join(corpus.notes)


REVIEWS = {
    "shift_jis": ("この映画はとても面白かった", "退屈で長すぎる作品でした"),
    "big5": ("這部電影非常好看", "劇情無聊而且太長了"),
    "gbk": ("这部电影非常好看", "剧情无聊而且太长了"),
    "euc-kr": ("이 영화는 정말 재미있었다", "지루하고 너무 길었다"),
    "cp1250": ("Świetny film i piękna muzyka", "Nudna fabuła i słabe aktorstwo"),
    "cp1251": ("очень хороший фильм", "скучный и слишком длинный"),
    "cp1252": ("un très bon film à voir", "c’était long et décevant"),
    "cp1253": ("πολύ καλή ταινία", "βαρετή και μεγάλη"),
    "cp1254": ("çok güzel bir film olmuş", "sıkıcı ve gereğinden uzun"),
}


def as_table(texts):
    return "text,label\r\n" + "".join(f"{text},{n % 2}\r\n" for n, text in enumerate(texts))


@pytest.mark.parametrize("encoding", REVIEWS)
def test_thirty_rows_read_as_written_and_a_note_shows_the_encoding(read, encoding):
    texts = REVIEWS[encoding] * 15
    corpus = read(as_table(texts).encode(encoding))
    assert (corpus.texts, "--encoding" in said(corpus)) == (texts, True)
    assert read(as_table(texts).encode(encoding), encoding=encoding).notes == ()
    for unicode in ("utf-8", "utf-16"):
        assert read(as_table(texts).encode(unicode)).checksum == corpus.checksum


@pytest.mark.parametrize("encoding", sorted(REVIEWS.keys() - {"cp1252"}))
@pytest.mark.parametrize("row", [0, 1])
def test_one_row_is_too_little_to_tell_another_code_page(read, encoding, row):
    texts = ("a fine film",) * 40 + (REVIEWS[encoding][row],)
    with pytest.raises(UserError, match=r"line 42: .* is not utf-8.*--encoding"):
        read(as_table(texts).encode(encoding))
    assert read(as_table(texts).encode(encoding), encoding=encoding).texts == texts


@pytest.mark.parametrize("text", ["un café noir", "it’s fine"])
def test_one_accented_row_from_windows(read, text):
    texts = ("a fine film",) * 20 + (text,) + ("a dull film",) * 20
    assert read(as_table(texts).encode("cp1252")).texts == texts


@pytest.mark.parametrize("byte", [b"\xe9", b"\xc3", b"\x92"])
@pytest.mark.parametrize("line", [2, 101, 201])
@pytest.mark.parametrize("mark", ["utf-8", "utf-8-sig"])
def test_one_stray_byte_in_utf8_is_refused_with_its_line(read, byte, line, mark):
    lines = as_table(REVIEWS["cp1252"] * 100).encode(mark).split(b"\n")
    lines[line - 1] = byte + lines[line - 1]
    with pytest.raises(UserError, match=f"line {line}: .* at its start .*--encoding"):
        read(b"\n".join(lines))


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")))
@example("BM,text\nBM,x\n")
@example("a +ZeVnLIqe- b ~{<:Ky2;S{#,~} \x1b$Bab\x1b(B")
@example('<meta charset="iso-8859-1"> café')
@example('<meta charset="utf-16"> cafe')
def test_utf8_is_read_as_utf8_without_a_note(text):
    assert decoding.decode(text.encode(), "a") == text


def test_an_accent_far_into_a_file_is_seen():
    text = "plain words\n" * 50_000 + "un très bon café\n"
    assert decoding.decode(text.encode(), "a") == text


@pytest.mark.parametrize(("ending", "packing"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(read, monkeypatch, ending, packing):
    packed = packing.compress(b"id,text\n" + b"7,some words\n" * 200)
    assert read(packed, f"a.csv.{ending}", read_texts).texts == ("some words",) * 200
    with pytest.raises(UserError, match="damaged"):
        read(packed[:-9])
    monkeypatch.setattr(decoding, "MAX_BYTES", 1000)
    assert len(packed) < 1000
    with pytest.raises(UserError, match="over the limit"):
        read(packed)


def test_a_workbook_with_titles_gaps_and_numeric_labels(workbook):
    path = workbook(Reviews=[(), ("Guest reviews",), (), *SHEET[:3], (), *SHEET[3:]])
    corpus = read_labelled(path)
    assert rows_of(corpus) == (TEXTS, LABELS)
    assert corpus.notes == ("title rows above the header were skipped (row 2)",)
    assert read_texts(path).texts == TEXTS


def test_the_sheet_that_was_read_is_named_and_can_be_chosen(workbook):
    other = [SHEET[0], ("two\nlines", 2.5), ("x", True)]
    path = workbook(Cover=[("words",)] * 9, Empty=[], Train=SHEET, Test=other)
    corpus = read_labelled(path)
    assert rows_of(corpus) == (TEXTS, LABELS)
    assert "only the sheet 'Train' was read" in said(corpus)
    for sheet in ("Test", "4"):
        chosen = read_labelled(path, format=f"sheet={sheet}")
        assert rows_of(chosen) == (("two\nlines", "x"), ("2.5", "true"))
    with pytest.raises(UserError, match=r"no sheet 'dev'\. Sheets: 1 'Cover'"):
        read_labelled(path, format="sheet=dev")


def test_a_remark_beside_a_sheets_table_stays_out_of_the_text(workbook):
    rows = [row[::-1] for row in SHEET]
    corpus = read_labelled(workbook(Reviews=[*rows[:4], (*rows[4], "check this")]))
    assert rows_of(corpus) == (TEXTS, LABELS)
    assert "were left out (row 5)" in said(corpus)


def test_a_stray_cell_far_from_the_table_is_refused(workbook):
    path = workbook(Reviews=dict(enumerate(SHEET)) | {999_999: [None] * 701 + ["x"]})
    with pytest.raises(UserError, match="cell ZZ1000000"):
        read_labelled(path)


@pytest.mark.parametrize("labels", [[1, 0, 1, 0], [1.0, 0.0, 1.0, 0.0], LABELS])
def test_parquet(parquet, labels):
    labels = pyarrow.array(labels).dictionary_encode()
    path = parquet({"__index_level_0__": range(4), "text": TEXTS, "label": labels})
    assert rows_of(read_labelled(path)) == (TEXTS, LABELS)


def test_parquet_names_a_bad_row_and_its_extra(parquet, monkeypatch):
    path = parquet(COLUMNS | {"label": [1, float("nan"), 0, None]})
    with pytest.raises(UserError, match="row 2: 'label' is missing"):
        read_labelled(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"rnnscope\[parquet\]"):
        read_labelled(path)


def test_a_repeated_value_counts_each_time_towards_the_limit(workbook, parquet, monkeypatch):
    texts = ["long " * 1000] * 40
    paths = [
        workbook(Reviews=[SHEET[0], *((text, 1) for text in texts)]),
        parquet({"text": texts, "label": [1] * 40}),
    ]
    monkeypatch.setattr(decoding, "MAX_BYTES", 100_000)
    for path in paths:
        assert path.stat().st_size < 100_000
        with pytest.raises(UserError, match="over the limit"):
            read_labelled(path)


def test_a_workbook_or_parquet_file_cut_short(read, workbook, parquet):
    for path in (workbook(Reviews=SHEET), parquet(COLUMNS)):
        with pytest.raises(UserError, match=r"damaged|cannot be read"):
            read(path.read_bytes()[:-40])


OBJECTS = [dict(zip(SHEET[0], row, strict=True)) for row in SHEET[1:]]


@pytest.mark.parametrize(
    "table",
    [
        {name: dict(zip([7, 10, 2, 3], one, strict=True)) for name, one in COLUMNS.items()},
        {name: dict(zip("abcd", one, strict=True)) for name, one in COLUMNS.items()},
        dict(enumerate(OBJECTS)),
        {"columns": SHEET[0], "index": [0, 1, 2, 3], "data": SHEET[1:]},
        {"schema": {}, "data": OBJECTS},
        COLUMNS,
    ],
)
def test_json_as_pandas_writes_it(read, table):
    assert rows_of(read(json.dumps(table), "a.json")) == (TEXTS, LABELS)


@pytest.mark.parametrize(
    "content",
    [
        "(3 (2 scene) (3 (2 runs) (2 long)))\n(1 (2 8\xa01/2) (2 ,))\n(4 superb)\n",
        "(3 (2 scene)\n  (3 (2 runs)\n    (2 long)))\n\n( (1 (2 8\xa01/2) (2 ,)))\n(4 superb)",
    ],
)
def test_trees_give_the_roots_label_and_the_leaves(read, content):
    corpus = read(content, "a.txt")
    assert rows_of(corpus) == (("scene runs long", "8\xa01/2 ,", "superb"), ("3", "1", "4"))
    assert "trees" in said(corpus)
    assert "leftover syntax" in said(read(content, "a.txt", format="lines,no-header"))


@pytest.mark.parametrize("tree", ["(1 (2 a) (2 b)", "(1 (2 a)) (2 b)", "(1 lost (2 b))"])
def test_a_broken_tree_is_named(read, tree):
    with pytest.raises(UserError, match=r"line 2: .* not one whole tree"):
        read(f"(1 (2 a) (2 b))\n{tree}\n(0 (2 c) (2 d))\n(0 (2 e))\n", "a.txt")


def test_brackets_without_leaves_stay_text(read):
    assert read("( ( ) )\n(()())\n", "a.txt", read_texts).texts == ("( ( ) )", "(()())")


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("names", [("text", "label"), ("Satz", "Urteil")])
@pytest.mark.parametrize("quote", ['""', '\\"'])
def test_a_header_one_cell_short_as_r_writes_it(read, separator, names, quote):
    rows = [[f'"{name}"' for name in names]] + [
        [f'"{n}"', '"' + text.replace('"', quote) + '"', label]
        for n, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True), 1)
    ]
    corpus = read("\n".join(map(separator.join, rows)), "a.txt")
    assert rows_of(corpus) == (TEXTS, LABELS)
    assert "one cell short" in said(corpus)


def test_row_names_without_quotes_but_not_texts_that_all_hold_a_comma(read):
    corpus = read("label\ttext\nr1\tpos\tfine film\nr2\tneg\tdull\n")
    assert rows_of(corpus) == (("fine film", "dull"), ("pos", "neg"))
    with pytest.raises(UserError, match="--format unquoted"):
        read("text,label\nwell, fine,pos\nno, dull,neg\n")


def with_test_labels(*labels, classes=("0", "1")):
    train = [(f"text {n}", classes[n % 2], "train") for n in range(20)]
    return train + [(f"other {n}", label, "test") for n, label in enumerate(labels)]


def as_csv(rows):
    return "text,label,split\n" + "\n".join(map(",".join, rows))


@pytest.mark.parametrize("hidden", ["-1", "-1.0", "", "?", "unknown"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_hidden_test_labels_are_never_scored(read, hidden, name):
    rows = with_test_labels(*[hidden] * 3)
    objects = [{"text": text, "label": label or None, "split": part} for text, label, part in rows]
    corpus = read(as_csv(rows) if name == "a.csv" else json.dumps(objects), name)
    assert "the test labels are hidden" in said(corpus)
    assert len(corpus) == 20
    assert corpus.split().test.classes == ("0", "1")


def test_test_labels_that_are_doubtful_are_kept_and_noted(read):
    corpus = read(as_csv(with_test_labels("0", "2", "2")))
    assert "no training row has, so that no model can get them right: '2'" in said(corpus)
    corpus = read(as_csv(with_test_labels("-1", "-1", classes=("-1", "1"))))
    assert corpus.split().test.labels == ("-1", "-1")
    assert "every test row has the label '-1'" in said(corpus)
    assert len(read(as_csv(with_test_labels("-1", "1", classes=("-1", "1")))).notes) == 1


@pytest.mark.parametrize("pattern", ["{label},{text}", "{text},{label}"])
def test_a_few_rows_spill_into_unnamed_columns(read, pattern):
    texts = ("see you soon", "win", "call me", "one, two,three", "bye", "free")
    labels = ("ham", "spam") * 3
    rows = [pattern.format(label="v1", text="v2")]
    rows += [pattern.format(text=a, label=b) for a, b in zip(texts, labels, strict=True)]
    content = "\n".join(row + "," * (4 - row.count(",")) for row in rows)
    corpus = read(content, label="v1", text="v2")
    assert rows_of(corpus) == (texts, labels)
    assert corpus.notes == (
        "cells that spill into unnamed columns were joined to the text (line 5)",
    )


def test_a_full_unnamed_column_is_no_part_of_the_text(read):
    corpus = read("label,text,\nham,see you,7\nspam,win,8\n")
    assert corpus.texts == ("see you", "win")
    assert "left out" in said(corpus)


def test_a_choice_between_columns_is_stated_unless_it_was_asked_for(read):
    content = "id,title,abstract,label,stars\n" + "".join(
        f"{n},title {n},many words {n},{n % 2},{n % 3}\n" for n in range(8)
    )
    assert read(content).notes == (
        "the texts are from column 'title', not 'abstract'; --text chooses",
        "the labels are from column 'label', not 'stars'; --label chooses",
    )
    assert read(content, text="title", label="label").notes == ()


def test_a_choice_between_layouts_is_stated(read):
    content = "".join(f"{n % 2}\tsome words {n}\n" for n in range(8))
    assert "read as lines, but --format tsv fits" in said(read(content, "a.txt", read_texts))
    assert read(content, "a.txt", read_texts, format="lines").notes == ()


@pytest.mark.parametrize("label", ["['pos']", "b'pos'", "pos:", "(3", "<pos>", "__label__pos"])
def test_a_label_that_looks_like_syntax_is_noted(read, label):
    content = "text\tlabel\na\t{0}\nb\t{0}\nc\tSci/Tech (new)\nd\t<=50K\n"
    assert f"as written: {label!r};" in said(read(content.format(label)))
    assert "syntax" not in said(read(content.format("pos")))


def test_a_hidden_sheet_is_read_only_on_request(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        old, new = book.add_worksheet("Old"), book.add_worksheet("New")
        for sheet, rows in ((old, SHEET + SHEET[1:] * 3), (new, SHEET)):
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        new.activate()
        old.hide()
    corpus = read_labelled(path)
    assert rows_of(corpus) == (TEXTS, LABELS)
    assert "1 'New', 2 'Old' (hidden)" in said(corpus)
    assert len(read_labelled(path, format="sheet=Old")) == 16


def test_a_merged_label_holds_for_each_row_beside_it(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("B2:C2", "Reviews")
        sheet.write_column("B3", ["text", *(f"text {n}" for n in range(7))])
        sheet.write("C3", "label")
        sheet.merge_range("C4:C9", "pos")
        sheet.merge_range("C10:C12", "neg")
    assert read_labelled(path).labels == ("pos",) * 6 + ("neg",)


def test_numbers_are_read_as_their_program_shows_them(tmp_path, parquet):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([SHEET[0], ("a", 0.3), ("b",)]):
            sheet.write_row(number, 0, row)
        sheet.write_formula("B3", "=0.1+0.2", None, 0.1 + 0.2)
        sheet.write_column("C2", [1e18, -1e9], book.add_format({"num_format": "yyyy-mm-dd"}))
    assert read_labelled(path).labels == ("0.3", "0.3")
    for kind in ("float32", "float64"):
        path = parquet({"text": ["a", "b"], "label": pyarrow.array([0.3, 0.1 + 0.2], kind)})
        assert read_labelled(path).labels == ("0.3", "0.3")


@pytest.mark.parametrize("names", [("text", "label"), ("Satz", "Urteil")])
def test_unused_parquet_columns_are_not_converted(parquet, monkeypatch, names):
    times = pyarrow.array([2**62 + 1] * 4, "timestamp[ns]")
    unused = {"when": times, "vector": [[0.5] * 10_000] * 4}
    path = parquet(dict(zip(names, COLUMNS.values(), strict=True)) | unused)
    monkeypatch.setattr(decoding, "MAX_BYTES", 100_000)
    assert rows_of(read_labelled(path)) == (TEXTS, LABELS)


def test_a_parquet_value_that_python_cannot_hold_is_our_error(parquet):
    path = parquet(COLUMNS | {"label": pyarrow.array([2**62] * 4, "timestamp[us]")})
    with pytest.raises(UserError, match="cannot be read"):
        read_labelled(path)


def test_a_duration_that_python_cannot_hold_is_our_error(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        book.add_worksheet().write("A1", 1e18, book.add_format({"num_format": "[h]:mm"}))
    with pytest.raises(UserError, match="damaged"):
        read_labelled(path)


def test_unused_json_lists_are_not_kept(read):
    content = "\n".join(json.dumps(row | {"vector": [0.25] * 384}) for row in OBJECTS * 50)
    tracemalloc.start()
    corpus = read(content, "a.jsonl")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert corpus.texts == TEXTS * 50
    assert peak < 8 * len(content)  # The numbers would take ten times their text.


@pytest.mark.parametrize(("rows", "length"), [(2000, 2**20), (5_000_000, 1)])
def test_repeated_parquet_values_are_refused_before_they_are_expanded(tmp_path, rows, length):
    zeros = pyarrow.repeat(pyarrow.scalar(0, "int8"), rows)
    texts = pyarrow.DictionaryArray.from_arrays(zeros, ["x" * length])
    table = pyarrow.table({"text": texts, "label": zeros})
    pyarrow.parquet.write_table(
        table, path := tmp_path / "a.parquet", store_schema=False, dictionary_pagesize_limit=2**22
    )
    before = pyarrow.default_memory_pool().total_bytes_allocated()
    with pytest.raises(UserError, match="over the limit"):
        read_labelled(path)
    assert pyarrow.default_memory_pool().total_bytes_allocated() - before < 2**27


@pytest.mark.parametrize(
    "options",
    [
        {"row_group_size": 700},
        {"use_dictionary": False},
        {"use_dictionary": False, "column_encoding": {"Text": "DELTA_BYTE_ARRAY"}},
    ],
)
def test_parquet_however_it_is_stored(tmp_path, options):
    texts, parts = tuple(f"text {n}" for n in range(5000)), ("train",) * 4000 + ("test",) * 1000
    columns = {"Text": texts, "label": [["a"], ["b"]] * 2500, "split": parts}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet", **options)
    corpus = read_labelled(tmp_path / "a.parquet")
    assert (*rows_of(corpus), corpus.parts) == (texts, ("a", "b") * 2500, parts)


@pytest.mark.parametrize("label", ["1,2", "1, 2", "1;2", "1|2", "1 2", "1/2", "[1, 2]", "1,7"])
def test_several_labels_in_one_cell_are_no_class(read, label):
    content = "text\tlabel\n" + "".join(f"text {n}\t{n % 6}\n" for n in range(12)) + f"x\t{label}"
    with pytest.raises(UserError, match=r"line 14: .* several labels.*whole-labels"):
        read(content)
    assert read(content, format="skip-bad-rows").classes == tuple("012345")
    assert read(content, format="whole-labels").labels[-1] == label


@pytest.mark.parametrize(
    "labels", [("1,0", "1,5", "2,0"), ("good", "very good"), ("Sci/Tech", "Arts, Culture", "Tech")]
)
def test_one_label_may_hold_a_separator(read, labels):
    content = "text\tlabel\n" + "".join(f"some text\t{label}\n" for label in labels * 2)
    assert read(content).labels == labels * 2


@pytest.mark.parametrize("text", ["Sales rose to EUR {} mn .", "Profit , it said , was {} ."])
def test_a_label_after_an_at_sign(read, text):
    texts, labels = tuple(map(text.format, range(30))), ("positive", "neutral", "negative") * 10
    content = "\n".join(map("@".join, zip(texts, labels, strict=True)))
    assert rows_of(read(content, "a.txt")) == (texts, labels)
    with pytest.raises(UserError, match=r"line 31: .* has no label"):
        read(content + "\nno verdict here", "a.txt")


@pytest.mark.parametrize("ending", ["", " @united", ".#positive"])
def test_first_words_that_recur_are_labels_only_if_the_file_says_so(read, ending):
    words = ("Sales", "Profit", "Orders") * 10
    content = "".join(f"{word} rose by {n}{ending}\n" for n, word in enumerate(words))
    with pytest.raises(UserError, match=r"no labels were found.*--format lines"):
        read(content, "a.txt")
    assert read(content, "a.txt", format="lines").labels == words
    assert read("label text\n" + content, "a.txt").labels == words


@pytest.mark.parametrize("rows", [SHEET[1:], OBJECTS, COLUMNS])
def test_json_with_the_rows_of_each_part(read, rows):
    content = json.dumps({"train": rows, "val": rows, "oos_test": rows, "version": 2})
    corpus = read(content, "a.json")
    assert rows_of(corpus) == (TEXTS * 3, LABELS * 3)
    assert corpus.parts == ("train",) * 4 + ("validation",) * 4 + ("test",) * 4
    assert "were skipped: 'version'" in said(corpus)


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1252", ("La qualità è ottima", "Non ci tornerò più", "Un caffè in città", "Ok")),
        ("cp1252", ("Schöne Grüße", "Ich weiß… es ist für später", "Übel", "Das Mädchen läuft")),
        ("mac_roman", ("Le café était froid", "Très bon film", "Je suis déçu", "À éviter")),
        ("iso8859-2", ("Świetna książka", "Nie polecam, słaba jakość", "Są lepsze", "Tak")),
        ("cp866", ("очень хороший фильм", "скучный и слишком длинный")),
    ],
)
@pytest.mark.parametrize("copies", [5, 50])
def test_a_code_page_is_read_rightly_or_refused(read, encoding, texts, copies):
    content = as_table(f'"{text}"' for text in texts * copies).encode(encoding)
    try:
        assert read(content).texts == texts * copies
    except UserError as refusal:
        assert "--encoding" in str(refusal)


def test_lines_that_begin_and_end_with_a_label_are_refused(read):
    rows = (f"{('pos', 'neg')[n % 2]}\tto {n}@{('home', 'work')[n % 3 > 0]}" for n in range(40))
    with pytest.raises(UserError, match="--format tsv or label-last"):
        read("\n".join(rows), "mail.tsv")
