"""Tables as Markdown, LaTeX and CSV, in which text stays text."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from rnnscope_core.results import Block, Table, printable

_LATEX = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "≥": r"$\geq$",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}
_NOTE_WIDTH = 76  # Characters. A longer line would widen the table's last column.


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    """Write rows under all their keys. A text that a spreadsheet would run gets a leading quote.

    >>> rows = [{"word": "=1+1", "gain": -0.5}, {"word": "a, b"}, {"word": "-1"}]
    >>> print(csv_text(rows), end="")
    word,gain
    '=1+1,-0.5
    "a, b",
    -1,
    """
    headers = list(dict.fromkeys(key for row in rows for key in row))
    return csv_line(headers) + "".join(csv_line(map(row.get, headers)) for row in rows)


def csv_line(values: Iterable[object]) -> str:
    """Write one row of :func:`csv_text`, with its line end."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(_inert, values))
    return text.getvalue()


def _inert(value: object) -> object:
    if not isinstance(value, str) or re.fullmatch(r"[-+]\d+(\.\d+)?", value):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def markdown_text(text: object) -> str:
    r"""Escape what Markdown would read as markup, on one line.

    >>> print(markdown_text("|S₁| < 2*3 in per_state"))
    \|S₁\| \< 2\*3 in per_state
    """
    return re.sub(
        r"[\\`*|<\[$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(text).split())
    )


def markdown(block: Block) -> str:
    """Write a paragraph, or a pipe table."""
    if isinstance(block, str):
        return markdown_text(block)
    rule = ["--:" if header in block.right else "---" for header in block.headers]
    head, *rows = ([*map(markdown_text, row)] for row in (block.headers, *block.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *rows))


def latex(table: Table, notes: Sequence[str] = ()) -> str:
    r"""Write a ``tabular`` for the package booktabs, with the notes in small type under it.

    ``10^x`` is set as a power. A header's part in brackets goes on a second line, to save width.

    >>> print(latex(Table(["5% (proved)"], [["10^42.5"]], right=["5% (proved)"])))
    \begin{tabular}{r}
    \toprule
    5\% \\
    (proved) \\
    \midrule
    $10^{42.5}$ \\
    \bottomrule
    \end{tabular}
    """
    columns = "".join("r" if header in table.right else "l" for header in table.headers)
    halves = (re.split(r" (?=\()", header, maxsplit=1) for header in table.headers)
    head, rows = (
        [" & ".join(map(_latex_text, row)).strip() + r" \\" for row in part]
        for part in (zip_longest(*halves, fillvalue=""), table.rows)
    )
    foot = [
        rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {_latex_text(line)}}} \\"
        for note in notes
        for line in textwrap.wrap(note, _NOTE_WIDTH)
    ]
    body = [r"\toprule", *head, r"\midrule", *rows, r"\bottomrule", *foot]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])


def _latex_text(cell: object) -> str:
    def replace(found: re.Match[str]) -> str:
        if not found[1]:
            return _LATEX.get(found[0], found[0])
        scale = rf" \times 10^{{{int(found[2])}}}" if found[2] else ""
        return f"$10^{{{found[1]}{scale}}}$"

    return re.sub(r"\b10\^(\d+(?:\.\d+)?)(?:e\+(\d+))?|.", replace, str(cell))
