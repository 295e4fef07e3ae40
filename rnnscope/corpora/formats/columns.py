"""Finding a table's header, and its columns of texts and labels."""

import re
from collections import Counter
from collections.abc import Sequence

from .delimited import Row
from .options import (
    ID_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    Reading,
    excerpt,
    folded,
    is_number,
    look_like_labels,
    look_like_texts,
)

HEADER_WITHIN = 30
SAMPLE_ROWS = 300
_is_numeric = re.compile(r"\s*+[-+]?\d[-+\d.,:/ TZ]*+\s*").fullmatch  # A number, a date or a time.


def named_cells(cells: Sequence[str], reading: Reading) -> int:
    """Count the roles, of text and label, for which the row has a column name."""
    names = {folded(cell) for cell in cells}
    return sum(
        not names.isdisjoint([*known, folded(str(asked))] if _is_name(asked) else known)
        for known, asked in ((TEXT_NAMES, reading.text), (LABEL_NAMES, reading.label))
    )


def find_header(rows: Sequence[Row], reading: Reading) -> Row | None:
    """Return the row that names the columns, if there is one. Titles may stand above it."""
    if reading.header is False:
        return None
    top = rows[:HEADER_WITHIN]
    filled = Counter(_filled(row) for row in rows).most_common(1)[0][0]
    named = [row for row in top if named_cells(row.cells, reading) == 2]
    named = [row for row in named if not _label_recurs(row, rows)]
    if named:
        return next((row for row in named if _filled(row) >= filled), named[0])
    numbered = [cell.strip() for cell in top[0].cells if cell.strip()]
    if len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
        reading.notes.append(
            f"{reading.unit} {top[0].line} numbers the columns, as pandas does, and was taken as "
            "the header; see --format no-header"
        )
        return top[0]
    if not reading.needs_labels and _filled(top[0]) == 1 and named_cells(top[0].cells, reading):
        return top[0]
    first = next((row for row in top if _filled(row) >= min(filled, 2)), top[0])
    if reading.header or _is_name(reading.text) or _is_name(reading.label):
        return first
    # A label or a text may well be "question" or "review", but then the row's label comes again.
    terse = all(len(cell.split()) < 3 for cell in first.cells)
    others = [row for row in rows if (row.cells != first.cells if terse else row is not first)]
    cells = {(at, cell.strip()) for at, cell in enumerate(first.cells) if cell.strip()}
    if any(cells.intersection(enumerate(map(str.strip, row.cells))) for row in others):
        return None
    known = named_cells(first.cells, reading) or "id" in map(folded, first.cells)
    if not known and (reading.needs_labels or not _heads_numbers(first, others)):
        return None
    if reading.needs_labels or not known:
        note_header(first, reading)
    return first


def note_header(header: Row, reading: Reading) -> None:
    """Say which row was taken as the header, where it could have been data."""
    reading.notes.append(
        f"{reading.unit} {header.line} was taken as the header; see --format no-header"
    )


def named_columns(
    names: Sequence[str] | None, width: int, reading: Reading
) -> tuple[int | None, int | None]:
    """Return the positions of the texts and the labels, as far as options and names give them."""
    text = _by_name("text", reading.text, TEXT_NAMES, names, width, reading)
    if not reading.needs_labels:
        return text, None
    label = _by_name("label", reading.label, LABEL_NAMES, names, width, reading, taken=text)
    if text == label and reading.text is not None:
        raise reading.error("--text and --label name the same column")
    return None if text == label else text, label


def choose_columns(
    names: Sequence[str] | None, body: Sequence[Sequence[str]], width: int, reading: Reading
) -> tuple[int, int | None]:
    """Return the positions of the texts and the labels: as asked, by name, or by their values."""
    text, label = named_columns(names, width, reading)
    if text is not None and (label is not None or not reading.needs_labels):
        _note_rivals(names or (), body, text, label, reading)
        return text, label

    whole = [cells for cells in body if len(cells) >= width]
    values = {at: [cells[at].strip() for cells in whole] for at in range(width)}
    free = [
        at
        for at in values
        if at not in (text, label)
        and any(values[at])
        and not (names and folded(names[at]) in (*ID_NAMES, "split"))
    ]
    if text is None:
        text = _text_by_values(free, values, label is None and reading.needs_labels)
    if label is None and reading.needs_labels:
        free = [at for at in free if at != text and look_like_labels(values[at])]
        free = [at for at in free if len(set(values[at])) > 1] or free
        free = [at for at in free if len(free) == 1 or len(set(values[at])) < len(whole)]
        label = free[0] if len(free) == 1 else None
    if text is None or (label is None and reading.needs_labels):
        missing = "text" if text is None else "label"
        flags = "--text and --label" if reading.needs_labels else "--text"
        shown = _listed(names or (whole or body)[0])
        raise reading.error(f"cannot tell which column holds the {missing}s; give {flags}. {shown}")
    roles = {"texts": text, "labels": label}
    places = [
        f"{role} in column {excerpt(names[at]) if names else at + 1}"
        for role, at in roles.items()
        if at is not None
    ]
    reading.notes.append(f"inferred: {', '.join(places)}")
    return text, label


def _note_rivals(
    names: Sequence[str],
    body: Sequence[Sequence[str]],
    text: int,
    label: int | None,
    reading: Reading,
) -> None:
    """Say which column was chosen by its name, where another could have served."""
    sample = body[:: max(1, len(body) // SAMPLE_ROWS)]
    others = {
        name: [cells[at].strip() for cells in sample if at < len(cells)]
        for at, name in enumerate(names)
        if at not in (text, label) and folded(name) not in (*ID_NAMES, "split")
    }
    for role, at, asked, known, fits in (
        ("text", text, reading.text, TEXT_NAMES, look_like_texts),
        ("label", label, reading.label, LABEL_NAMES, _are_classes),
    ):
        rivals = [name for name, values in others.items() if folded(name) in known or fits(values)]
        if at is not None and asked is None and rivals:
            reading.notes.append(
                f"the {role}s are from column {excerpt(names[at])}, not "
                f"{' or '.join(map(excerpt, rivals[:5]))}; --{role} chooses"
            )


def _are_classes(values: Sequence[str]) -> bool:
    return all(values) and 1 < len(set(values)) <= len(values) / 2 and look_like_labels(values)


def check_first_row(rows: Sequence[tuple[int, str, str]], reading: Reading) -> None:
    """Refuse a file without a known header whose first (line, text, label) may still be one."""
    line, text, label = rows[0]
    counts = Counter(folded(row[2]) for row in rows)
    others_recur = sum(counts[folded(row[2])] > 1 for row in rows[1:]) > 0.8 * (len(rows) - 1)
    telling = (
        len(rows) > 5
        or all(is_number(row[2]) for row in rows[1:])
        or (" " not in text and look_like_texts([row[1] for row in rows[1:]]))
    )
    if label and counts[folded(label)] == 1 and not is_number(label) and others_recur and telling:
        raise reading.error(
            f"no other row has the label {excerpt(label)}, so this may be a header or a title; "
            "give --format header if it is, or --format no-header if it is data",
            line,
        )


def _heads_numbers(first: Row, rows: Sequence[Row]) -> bool:
    """Whether the row holds no number or date, and stands over a column of mostly those."""
    if len(rows) < 2 or _filled(first) < 2 or any(map(_is_numeric, first.cells)):
        return False
    rows = rows[:SAMPLE_ROWS]
    numeric = Counter(at for row in rows for at, cell in enumerate(row.cells) if _is_numeric(cell))
    named = (at for at, name in enumerate(first.cells) if name.strip())
    return any(numeric[at] > 0.7 * len(rows) for at in named)


def _label_recurs(row: Row, rows: Sequence[Row]) -> bool:
    """Whether a word that could name the column of labels is one of its classes instead."""
    places = [at for at, cell in enumerate(row.cells) if folded(cell) in LABEL_NAMES]
    return bool(places) and all(
        any(
            other.cells[at : at + 1] == [row.cells[at]]
            and not any(folded(cell) in TEXT_NAMES for cell in other.cells)
            and _filled(other) >= _filled(row)
            for other in rows
        )
        for at in places
    )


def _by_name(
    role: str,
    asked: str | int | None,
    known: Sequence[str],
    names: Sequence[str] | None,
    width: int,
    reading: Reading,
    taken: int | None = None,
) -> int | None:
    keys = [folded(name) for name in names or ()]
    if asked is None:
        found = [at for at, key in enumerate(keys) if key in known and at != taken]
        found = [at for at in found if keys[at] == known[0]] or found
    else:
        found = [at for at, name in enumerate(names or ()) if name == asked]
        found = found or [at for at, key in enumerate(keys) if key == folded(str(asked))]
        if not _is_name(asked) and (isinstance(asked, int) or not found):
            found = [at for at in range(width) if str(at + 1) == str(asked).strip()]
        if not found:
            shown = _listed(names) if names else f"There is no header; columns are 1 to {width}"
            raise reading.error(f"--{role} {asked} is not a column. {shown}")
    if len(found) > 1:
        raise reading.error(
            f"several columns could hold the {role}s; choose one with --{role}. "
            + _listed(names or ())
        )
    return found[0] if found else None


def _text_by_values(free: list[int], values: dict[int, list[str]], needs_label: bool) -> int | None:
    if len(free) == 1 + needs_label:
        # Numbers aside, the texts are the more varied column, or failing that the longer one.
        return max(
            free,
            key=lambda at: (
                not all(map(is_number, values[at])),
                look_like_texts(values[at]),
                len(set(values[at])),
                sum(map(len, values[at])),
            ),
        )
    wordy = [at for at in free if look_like_texts(values[at])]
    return wordy[0] if len(wordy) == 1 else None


def _is_name(column: str | int | None) -> bool:
    return isinstance(column, str) and not column.strip().isdecimal()


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _listed(cells: Sequence[str]) -> str:
    shown = [f"{at} {excerpt(cell.strip())}" for at, cell in enumerate(cells[:20], 1)]
    return "Columns: " + ", ".join(shown) + (", ..." if len(cells) > 20 else "")
