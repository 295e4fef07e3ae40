"""Finding a table's header, and its columns of texts and labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .options import FileReader, Record, excerpt, folded, is_number

HEADER_WITHIN = 30
SAMPLE_ROWS = 300
# The first of each wins over the others when a file has several.
_TEXT_NAMES = (
    *("text", "texts", "sentence", "sentences", "review", "review text", "tweet", "tweet text"),
    *("content", "body", "message", "comment", "comment text", "document", "phrase", "question"),
    *("utterance", "headline", "title", "description", "input"),
)
_LABEL_NAMES = (
    *("label", "labels", "class", "category", "target", "sentiment", "polarity", "topic"),
    *("intent", "emotion", "tag", "gold label", "rating", "y"),
)
_KNOWN = {"text": _TEXT_NAMES, "label": _LABEL_NAMES}
_NEITHER = ("", "id", "idx", "index", "unnamed: 0", "index level 0", "split")
_Body = Sequence[Sequence[str]]
_is_numeric = re.compile(r"\s*+[-+]?\d[-+\d.,:/ TZ]*+\s*").fullmatch  # A number, a date or a time.


@dataclass(frozen=True)
class Row:
    """A row from its first line, with counts of its cells that are quoted or hold stray quotes."""

    line: int
    cells: list[str]
    source: str
    quoted: int = 0
    stray: int = 0


def look_like_labels(values: Sequence[str]) -> bool:
    """Whether the values repeat as classes do, and not as words, texts or identifiers."""
    counts = Counter(values)
    alone = sum(count == 1 for count in counts.values())
    allowed = max(6, len(values) / 2 if len(values) < 100 else len(values) / 20)
    return alone <= allowed and len(counts) <= 1000


def look_like_texts(values: Sequence[str]) -> bool:
    """Whether most values are several words."""
    wordy = sum(len(value.split(None, 1)) > 1 and any(map(str.isalpha, value)) for value in values)
    return wordy > len(values) / 2


def named_cells(cells: Sequence[str], reader: FileReader) -> int:
    """Count the roles, of text and label, for which the row has a column name."""
    names = {folded(cell) for cell in cells}
    return sum(
        not names.isdisjoint([*known, folded(str(asked))] if _is_name(asked) else known)
        for known, asked in ((_TEXT_NAMES, reader.text), (_LABEL_NAMES, reader.label))
    )


def find_header(rows: Sequence[Row], reader: FileReader) -> Row | None:
    """Return the row that names the columns, if there is one. Titles may stand above it."""
    if reader.header is False:
        return None
    top = rows[:HEADER_WITHIN]
    filled = Counter(_filled(row) for row in rows).most_common(1)[0][0]
    named = [row for row in top if named_cells(row.cells, reader) == 2]
    named = [row for row in named if not _label_recurs(row, rows)]
    if named:
        return next((row for row in named if _filled(row) >= filled), named[0])
    numbered = [cell.strip() for cell in top[0].cells if cell.strip()]
    if len(numbered) > 1 and numbered == list(map(str, range(len(numbered)))):
        reader.notes.append(
            f"{reader.unit} {top[0].line} numbers the columns, as pandas does, and was taken as "
            "the header; see --format no-header"
        )
        return top[0]
    if not reader.needs_labels and _filled(top[0]) == 1 and named_cells(top[0].cells, reader):
        return top[0]
    first = next((row for row in top if _filled(row) >= min(filled, 2)), top[0])
    if reader.header or _is_name(reader.text) or _is_name(reader.label):
        return first
    # A label or a text may well be "question" or "review", but then the row's label comes again.
    terse = all(len(cell.split()) < 3 for cell in first.cells)
    others = [row for row in rows if (row.cells != first.cells if terse else row is not first)]
    cells = {(at, cell.strip()) for at, cell in enumerate(first.cells) if cell.strip()}
    if any(cells.intersection(enumerate(map(str.strip, row.cells))) for row in others):
        return None
    known = named_cells(first.cells, reader) or "id" in map(folded, first.cells)
    if not known and (reader.needs_labels or not _heads_numbers(first, others)):
        return None
    if reader.needs_labels or not known:
        note_header(first, reader)
    return first


def note_header(header: Row, reader: FileReader) -> None:
    """Say which row was taken as the header, where it could have been data."""
    reader.notes.append(
        f"{reader.unit} {header.line} was taken as the header; see --format no-header"
    )


def named_columns(
    names: Sequence[str], width: int, reader: FileReader
) -> tuple[int | None, int | None]:
    """Return the positions of the texts and the labels, as far as options and names give them."""
    text = _by_name("text", names, width, reader)
    if not reader.needs_labels:
        return text, None
    label = _by_name("label", names, width, reader, taken=text)
    if text == label and reader.text is not None:
        raise reader.error("--text and --label name the same column")
    return None if text == label else text, label


def choose_columns(
    names: Sequence[str], body: _Body, width: int, reader: FileReader
) -> tuple[int, int | None]:
    """Return the positions of the texts and the labels: as asked, by name, or by their values."""
    text, label = named_columns(names, width, reader)
    if text is not None and (label is not None or not reader.needs_labels):
        _note_rivals(names, body, text, label, reader)
        return text, label

    whole = [cells for cells in body if len(cells) >= width]
    values = {at: [cells[at].strip() for cells in whole] for at in range(width)}
    free = [
        at
        for at in values
        if at not in (text, label)
        and any(values[at])
        and not (names and folded(names[at]) in _NEITHER)
    ]
    if text is None:
        text = _text_by_values(free, values, label is None and reader.needs_labels)
    if label is None and reader.needs_labels:
        free = [at for at in free if at != text and look_like_labels(values[at])]
        free = [at for at in free if len(set(values[at])) > 1] or free
        free = [at for at in free if len(free) == 1 or len(set(values[at])) < len(whole)]
        label = free[0] if len(free) == 1 else None
    if text is None or (label is None and reader.needs_labels):
        missing = "text" if text is None else "label"
        flags = "--text and --label" if reader.needs_labels else "--text"
        shown = _listed(names or (whole or body)[0])
        raise reader.error(f"cannot tell which column holds the {missing}s; give {flags}. {shown}")
    roles = {"texts": text, "labels": label}
    places = [
        f"{role} in column {excerpt(names[at]) if names else at + 1}"
        for role, at in roles.items()
        if at is not None
    ]
    reader.notes.append(f"inferred: {', '.join(places)}")
    return text, label


def _note_rivals(
    names: Sequence[str], body: _Body, text: int, label: int | None, reader: FileReader
) -> None:
    """Say which column was chosen by its name, where another could have served."""
    sample = body[:: max(1, len(body) // SAMPLE_ROWS)]
    others = {
        name: [cells[at].strip() for cells in sample if at < len(cells)]
        for at, name in enumerate(names)
        if at not in (text, label) and folded(name) not in _NEITHER
    }
    for role, at, fits in (("text", text, look_like_texts), ("label", label, _are_classes)):
        rivals = [name for name in others if folded(name) in _KNOWN[role] or fits(others[name])]
        if at is not None and getattr(reader, role) is None and rivals:
            reader.notes.append(
                f"the {role}s are from column {excerpt(names[at])}, not "
                f"{' or '.join(map(excerpt, rivals[:5]))}; --{role} chooses"
            )


def _are_classes(values: Sequence[str]) -> bool:
    return all(values) and 1 < len(set(values)) <= len(values) / 2 and look_like_labels(values)


def check_first_row(records: Sequence[Record], reader: FileReader) -> None:
    """Refuse a file without a known header whose first row may still be one."""
    (line, text, label, _), *others = records
    counts = Counter(folded(one.label) for one in records)
    others_recur = sum(counts[folded(one.label)] > 1 for one in others) > 0.8 * len(others)
    telling = (
        len(records) > 5
        or all(is_number(one.label) for one in others)
        or (" " not in text and look_like_texts([one.text for one in others]))
    )
    if label and counts[folded(label)] == 1 and not is_number(label) and others_recur and telling:
        raise reader.error(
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
    places = [at for at, cell in enumerate(row.cells) if folded(cell) in _LABEL_NAMES]
    return bool(places) and all(
        any(
            other.cells[at : at + 1] == [row.cells[at]]
            and not any(folded(cell) in _TEXT_NAMES for cell in other.cells)
            and _filled(other) >= _filled(row)
            for other in rows
        )
        for at in places
    )


def _by_name(
    role: str, names: Sequence[str], width: int, reader: FileReader, taken: int | None = None
) -> int | None:
    keys, known, asked = [folded(name) for name in names], _KNOWN[role], getattr(reader, role)
    if asked is None:
        found = [at for at, key in enumerate(keys) if key in known and at != taken]
        found = [at for at in found if keys[at] == known[0]] or found
    else:
        found = [at for at, name in enumerate(names) if name == asked]
        found = found or [at for at, key in enumerate(keys) if key == folded(str(asked))]
        if not _is_name(asked) and (isinstance(asked, int) or not found):
            found = [at for at in range(width) if str(at + 1) == str(asked).strip()]
        if not found:
            shown = _listed(names) if names else f"There is no header; columns are 1 to {width}"
            raise reader.error(f"--{role} {asked} is not a column. {shown}")
    if len(found) > 1:
        cause = f"several columns could hold the {role}s; choose one with --{role}"
        raise reader.error(f"{cause}. {_listed(names)}")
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
