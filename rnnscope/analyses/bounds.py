"""The bounds on the separation rank over a grid of sizes: reading the sizes, rows and a table."""

import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import product
from typing import Any

import seprank
from rnnscope.errors import UserError
from rnnscope.report.tables import csv_text, latex, markdown, markdown_text
from rnnscope_core.results import Progress, Table
from seprank.bounds import MAX_SIZE
from seprank.counts import MAX_DIGITS

Rows = list[dict[str, Any]]

MAX_ROWS = 10_000
_BOUNDS = ("paper_bound", "lower_bound", "upper_bound")
_SIZES = ("width", "depth", "length", "dim", "cut")
_DIGITS_SHOWN = 24
_DIGITS_ON_PAPER = 7
_NUMBER = re.compile(r"(\d+)(?:(?:\.(\d+))?e\+?(\d+)|\^(\d+))?", re.ASCII)
_RANGE = re.compile(r"(\d+)(?:-|\.\.|:)(\d+)(?::(\d+))?", re.ASCII)
_GROUPED = re.compile(r",0\d")


def tabulate(
    axes: Mapping[str, list[int]], inputs: str, *, certify: bool, progress: Progress
) -> tuple[Rows, list[str]]:
    """Return a row for each combination of the sizes, and the remarks that go under them."""
    if (count := math.prod(map(len, axes.values()))) > MAX_ROWS:
        raise UserError(f"a table has at most {MAX_ROWS:,} rows; these sizes give {count:,}")
    sizes = (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
    rows = [_row(size, inputs) for size in sizes]
    remarks = _certify(rows, progress) if certify else []
    return rows, [*remarks, *_footnotes(rows, inputs)]


def _row(size: dict[str, int], inputs: str) -> dict[str, Any]:
    middle = size["length"] // 2
    row: dict[str, Any] = {**size, "cut": size.get("cut", middle), "inputs": inputs}
    values: dict[str, int] = {}
    for name in _BOUNDS:
        row[name] = row[f"{name}_log10"] = None
        if name == "paper_bound" and row["cut"] != middle:
            continue
        arguments = size | ({} if name == "paper_bound" else {"inputs": inputs})
        row[f"{name}_log10"] = getattr(seprank.log10, name)(**arguments)
        try:
            values[name] = getattr(seprank, name)(**arguments)
        except seprank.TooLargeError:  # Past the limit on digits, the logarithm stands alone.
            continue
        row[name] = seprank.format_count(values[name])
    if {"paper_bound", "upper_bound"} <= values.keys():
        row["paper_bound_refuted"] = values["paper_bound"] > values["upper_bound"]
    else:
        paper = row["paper_bound_log10"]
        row["paper_bound_refuted"] = paper is not None and paper > row["upper_bound_log10"]
    return row


def _cell(row: dict[str, Any], name: str, narrow: bool) -> str:
    digits, logarithm = row[name], row[f"{name}_log10"]
    if logarithm is None:
        return "-"
    mark = "* " if name == "paper_bound" and row["paper_bound_refuted"] else ""
    return mark + _count(digits, logarithm, narrow)


def _count(digits: str | None, logarithm: float, narrow: bool) -> str:
    if digits is not None and len(digits) <= (_DIGITS_ON_PAPER if narrow else _DIGITS_SHOWN):
        return f"{int(digits):,}"
    return f"10^{logarithm:.{5 if narrow else 12}g}"


def _certify(rows: Rows, progress: Progress) -> list[str]:
    """Add the highest proved lower bound to each row, and the rank where that settles it."""
    refused = 0
    for done, row in enumerate(rows):
        progress("certifying", done, len(rows))
        proved = row["lower_bound"]
        if proved is not None and proved != row["upper_bound"]:
            try:
                size = {name: row[name] for name in (*_SIZES, "inputs")}
                proved = str(max(seprank.certify(**size).lower, int(proved)))
            except seprank.TooLargeError:
                refused += 1
        exact = proved is not None and proved == row["upper_bound"]
        row |= {"rank_at_least": proved, "rank": proved if exact else None}
    too_large = (
        f"{refused} of the ranks are too large to certify in 4 GiB, so the lower bound is shown."
    )
    return [too_large] if refused else []


def _footnotes(rows: Rows, inputs: str) -> Iterator[str]:
    if any(row["paper_bound_refuted"] for row in rows):
        yield (
            f"* Eq. 23 is false here, on {inputs} inputs: it exceeds the proved upper bound. "
            "The paper's A.4 assumes R = m."
        )
    if any(row["paper_bound_log10"] is None for row in rows):
        yield "- Eq. 23 is stated only for the middle cut."


def table(rows: Rows, *, narrow: bool = False) -> Table:
    """Lay the rows out for a reader, with long values as powers of 10.

    A narrow table fits a paper's page: it has fewer digits, and does not name the inputs.
    """
    upper = "upper (proved)" if narrow else f"upper (proved, {rows[0]['inputs']})"
    headers = [*_SIZES, "paper (Eq. 23)", "lower (proved)", upper]
    cells = [
        [*(row[name] for name in _SIZES), *(_cell(row, name, narrow) for name in _BOUNDS)]
        for row in rows
    ]
    if "rank" in rows[0]:
        headers.append("rank (proved)")
        for row, line in zip(rows, cells, strict=True):
            shown = _count(row["rank_at_least"], row["lower_bound_log10"], narrow)
            line.append(shown if row["rank"] else f"≥ {shown}")
    return Table(headers, cells, right=headers)


def exported(rows: Rows, remarks: list[str], form: str | None) -> str:
    """Return the table as csv, latex or markdown."""
    if form == "csv":
        return csv_text(rows)
    if form == "latex":
        narrow = table(rows, narrow=True)
        rounded = any("^" in str(cell) for line in narrow.rows for cell in line)
        about = f"Bounds on the separation rank, on {rows[0]['inputs']} inputs."
        return latex(narrow, [about + " Exponents are rounded." * rounded, *remarks]) + "\n"
    return "\n\n".join([markdown(table(rows)), *map(markdown_text, remarks)]) + "\n"


def read_number(flag: str, text: str, max_power: int = MAX_DIGITS) -> int:
    """Read a whole number up to 10^max_power, which may be written as a power.

    >>> read_number("--rank", "2e3"), read_number("--rank", "2^10"), read_number("--rank", "1_000")
    (2000, 1024, 1000)
    >>> read_number("--rank", "1.25e3")
    1250
    """
    match = _NUMBER.fullmatch(text.strip().lower().replace("_", ""))
    whole, decimals, tens, power = match.groups("") if match else ("",) * 4
    if not match or (zeros := _integer(tens or "0") - len(decimals)) < 0:
        raise UserError(f"{flag} takes a whole number such as 500, 5e6 or 2^40; got {text!r}")
    base, exponent = _integer(whole + decimals), _integer(power or "1")
    if base == 0:
        return 0**exponent
    if zeros <= max_power and (base == 1 or exponent <= (max_power + 1) / math.log10(base)):
        number = base**exponent * 10**zeros
        if number <= 10**max_power:
            return number
    shown = text if len(text) <= 40 else f"a number of {len(text):,} characters"
    limit = f"{10**max_power:,}" if max_power <= 24 else f"10^{max_power}"
    raise UserError(f"{flag} must be at most {limit}; got {shown}")


def _integer(digits: str) -> int:
    return int(Decimal(digits))  # int() alone refuses more than 4,300 digits.


def read_numbers(flag: str, text: str) -> list[int]:
    """Read a list of numbers and inclusive ranges, which may have a step.

    >>> read_numbers("--width", "1-3,8,20-60:20")
    [1, 2, 3, 8, 20, 40, 60]
    """
    if _GROUPED.search(text):
        raise UserError(
            f"in {flag} a comma separates values, so write 50000, not 50,000; got {text}"
        )
    numbers: list[int] = []
    for part in text.split(","):
        if span := _RANGE.fullmatch(part.strip()):
            first, last, step = map(_integer, span.groups("1"))
            if first > last or not step:
                raise UserError(f"a range in {flag} must rise, by a step of 1 or more; got {part}")
            numbers += range(first, last + 1, step)[: MAX_ROWS + 1]
        else:
            numbers.append(read_number(flag, part, round(math.log10(MAX_SIZE))))
        if len(numbers) > MAX_ROWS:
            raise UserError(f"{flag} takes at most {MAX_ROWS:,} values; got {text}")
    return numbers
