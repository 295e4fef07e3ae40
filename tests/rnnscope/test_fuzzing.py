"""A damaged file is read or refused by name. The corpora's own tests fuzz the other readers."""

import gzip
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seprank
from rnnscope import models
from rnnscope.analyses.bounds import read_numbers
from rnnscope.corpora import load_annotated, read_texts
from rnnscope.errors import UserError
from rnnscope.loading.vocabulary import read_vocabulary
from rnnscope.models.vectors import read_rows, write_rows
from rnnscope.runner.folder import read_export

FIXTURES = Path(__file__).parents[1] / "fixtures"
NOISE = st.binary(max_size=3) | st.sampled_from(
    [b" ", b"\t", b"\n", b"\n\n", b"-", b".", b'"', b"[", b"#", b"0", b"1e99", b"9" * 5000, b"null"]
)
ROW = np.float32([0.5, -1]).tobytes()
WORD = b"%b\tgo\t_\tVERB" + b"\t_" * 6 + b"\n"


def vectors(path):
    return list(read_rows(path))


READERS = {
    "a.conllu": (
        lambda path: load_annotated(path, "pos"),
        b"# text = go\n" + b"".join(WORD % place for place in (b"1-2", b"1", b"2", b"2.1")),
    ),
    "a.bio": (
        lambda path: load_annotated(path, "ner"),
        b"-DOCSTART- O\n\nAnn B-PER\nLee E-PER\nran O\n\nRome S-LOC\n",
    ),
    "texts.txt": (read_texts, "one text\r\n\r\ncafé\n".encode("utf-16")),
    "glove.txt": (vectors, b"the 0.5 -1\nof 2 3e-2\n"),
    "word2vec.txt": (vectors, b"2 2\nthe 0.5 -1\nof 2 3e-2\n"),
    "word2vec.bin": (vectors, b"2 2\nthe " + ROW + b"\nof " + ROW),
    "glove.txt.gz": (vectors, gzip.compress(b"the 0.5 -1\nof 2 3e-2\n", mtime=0)),
    "vocabulary.txt": (read_vocabulary, b"<unk> 0\nthe 1\nof 2\n"),
    "vocabulary.json": (read_vocabulary, b'{"0": "<unk>", "1": "the"}'),
    "table-1.json": (
        lambda path: read_export(path, "table-1"),
        (FIXTURES / "study-1/export/table-1.json").read_bytes(),
    ),
    "proof.json": (seprank.recheck, (FIXTURES / "certificate-1-weights.json").read_bytes()),
}


@st.composite
def damaged(draw, content):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(NOISE) + content[start + draw(st.integers(0, 4)) :]
    return content


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


@pytest.mark.parametrize("name", READERS)
def test_the_undamaged_file_is_read(folder, name):
    read, content = READERS[name]
    (folder / name).write_bytes(content)
    assert read(folder / name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", READERS)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(folder, name, data):
    read, content = READERS[name]
    (folder / name).write_bytes(data.draw(damaged(content)))
    try:
        read(folder / name)
    except (UserError, models.ModelError) as error:
        assert name in str(error)
    except seprank.SeprankError:
        assert name == "proof.json"


@given(data=st.data())
def test_a_damaged_checkpoint_gives_its_own_weights_or_is_refused(folder, data):
    with models.seeded(0):
        model = models.LieGr(["a", "b"], sizes=3)
    models.Checkpoint(model, model.vocabulary, models.Tokenizer()).save(folder / "model")
    path = folder / "model" / "checkpoint.json"
    path.write_bytes(data.draw(damaged(path.read_bytes())))
    with suppress(models.CheckpointError):
        assert models.Checkpoint.load(path).model.cayley[0].equal(model.cayley[0])


@given(
    st.dictionaries(
        st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda t: t.split() == [t]),
        st.tuples(*[st.floats(width=32, allow_nan=False, allow_infinity=False)] * 2),
        min_size=1,
    )
)
def test_written_vectors_read_back(folder, rows):
    write_rows(folder / "written.txt", list(rows), np.float32(list(rows.values())))
    assert {word: tuple(row.tolist()) for word, row in read_rows(folder / "written.txt")} == rows


@given(st.text(), st.booleans())
def test_any_text_splits_into_tokens_that_are_not_blank(text, lowercase):
    assert all(token.strip() for token in models.Tokenizer(lowercase=lowercase)(text))


@given(st.text("0123456789-:.,e^_ ²", max_size=10))
def test_sizes_are_read_or_refused(text):
    try:
        numbers = read_numbers("--width", text)
    except UserError as error:
        assert "--width" in str(error)
    else:
        assert len(numbers) > text.count(",")
        if re.fullmatch("[0-9,]+", text):
            assert numbers == [int(part) for part in text.split(",")]
