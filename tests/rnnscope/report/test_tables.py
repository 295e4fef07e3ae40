"""Bound tables as Markdown, LaTeX and CSV."""

import csv
import io
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rnnscope.report.tables import csv_text, latex, markdown
from rnnscope_core.results import Table

SIZES = ("bounds", "--width", 3, "--depth", "1,4", "--length", 4, "--dim", 4)
HUGE = ("bounds", "--width", 1024, "--depth", "1-4", "--length", "20,2048", "--dim", 1024)


@given(st.text(st.sampled_from("ab1 _*|<>[]()`$~&#;\\\n!")))
def test_a_markdown_parser_reads_each_cell_as_its_text(text):
    tokens = MarkdownIt().enable("table").parse(markdown(Table(["a", "b"], [[text, "end"]])))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert all(part.type == "text" for cell in cells for part in cell)
    read = ["".join(part.content for part in cell) for cell in cells]
    assert read == ["a", "b", " ".join(text.split()), "end"]


def test_latex_escapes_its_special_signs():
    assert r"\$\textbackslash{}frac \& a\_b \\" in latex(Table(["x"], [[r"$\frac & a_b"]]))


def test_latex_shows_its_notes_and_shortens_long_values(cli):
    assert r"{\footnotesize * Eq. 23 is false here" in cli(*SIZES, "--format", "latex").out
    table = cli(*HUGE, "--format", "latex").out
    assert r"1024 & 2 & 20 & 1024 & 10 & $10^{23.562}$ & $10^{23.562}$ & $10^{26.573}$ \\" in table
    assert "Exponents are rounded" in table
    assert r"$10^{7.5405 \times 10^{6}}$" in latex(Table(["x"], [["10^7.5405e+06"]]))


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex, with booktabs")
def test_latex_compiles_and_fits_a_page(cli, tmp_path):
    options = [(*SIZES, "--certify", "--cut", "1,2"), HUGE, (*HUGE, "--inputs", "continuous")]
    tables = "\n\\noindent".join(cli(*one, "--format", "latex").out for one in options)
    opening = r"\documentclass{article}\usepackage{booktabs}\textwidth=5.5in\begin{document}"
    (tmp_path / "paper.tex").write_text(rf"{opening}\noindent{tables}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "Overfull" not in run.stdout, run.stdout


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
