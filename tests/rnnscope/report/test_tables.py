"""Bound tables as Markdown, LaTeX and CSV."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rnnscope.report.tables import TextTable, csv_text, latex, markdown

SIZES = ("bounds", "--width", 3, "--depth", "1,4", "--length", 4, "--dim", 4)


@given(st.text(st.sampled_from("ab1 _*|<>[]()`$~&#;\\\n!")))
def test_a_markdown_parser_reads_each_cell_as_its_text(text):
    tokens = MarkdownIt().enable("table").parse(markdown(TextTable(["a", "b"], [[text, "end"]])))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert all(part.type == "text" for cell in cells for part in cell)
    read = ["".join(part.content for part in cell) for cell in cells]
    assert read == ["a", "b", " ".join(text.split()), "end"]


def test_latex_escapes_its_special_signs():
    assert r"\$\textbackslash{}frac \& a\_b \\" in latex(TextTable(["x"], [[r"$\frac & a_b"]]))


@given(st.text(st.sampled_from('a,"\n =+-@')))
def test_csv_keeps_text_and_never_starts_a_formula(text):
    ((read, number),) = list(csv.reader(io.StringIO(csv_text([{"a": text, "b": -1}]))))[1:]
    assert (read.removeprefix("'"), number) == (text, "-1")
    assert not read.lstrip().startswith(tuple("=+-@"))


def test_a_table_of_ranks_is_saved_by_its_ending(cli, tmp_path):
    for name in ("ranks.md", "ranks.tex", "ranks.CSV"):
        assert cli(*SIZES, "--certify", "--out", tmp_path / name).status == 0
    assert r"| 3 | 4 | 4 | 4 | 2 | \* 15 | 6 | 12 | 12 |" in (tmp_path / "ranks.md").read_text()
    assert r"3 & 4 & 4 & 4 & 2 & * 15 & 6 & 12 & 12 \\" in (tmp_path / "ranks.tex").read_text()
    rows = list(csv.DictReader((tmp_path / "ranks.CSV").read_text().splitlines()))
    assert [(row["paper_bound"], row["rank"]) for row in rows] == [("3", "3"), ("15", "12")]
    assert cli(*SIZES, "--certify", "--format", "latex").out == (tmp_path / "ranks.tex").read_text()


def test_a_rank_too_large_to_certify_is_only_bounded(cli):
    outcome = cli(*SIZES, "--length", 60, "--certify", "--json")
    assert [(row["rank"], row["rank_at_least"]) for row in outcome.json] == [
        ("3", "3"),
        (None, "496"),
    ]


@pytest.mark.parametrize("options", [("--out", "ranks.doc"), ("--format", "csv", "--json")])
def test_an_unclear_format_is_refused(cli, options):
    outcome = cli(*SIZES, *options)
    assert (outcome.status, outcome.out) == (2, "") and "--format" in outcome.err
