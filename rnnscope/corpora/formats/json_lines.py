"""JSON Lines, an array of objects, and a single object that holds a table or its parts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from .columns import choose_columns, named_cells
from .options import PART_NAMES, FileReader, Record, excerpt, folded, is_number, listed

Cell = str | tuple[()] | None
_Object = dict[str, Any]

_MAX_KEYS = 500
_SEVERAL = ()  # Stands for a list or an object, so that its values need not be kept.
_BETWEEN = re.compile(r"[\s,\x1e]*")


def read_json(text: str, reader: FileReader) -> list[Record]:
    """Return one record for each object, or for each row of a lone object that is a table.

    Keys match in any letter case.
    """
    found = _objects(text, reader)
    first = list(islice(found, 2))
    objects: Iterable[tuple[int, _Object]] = chain(first, found)
    if len(first) == 1 and (
        table := _part_rows(first[0][1], reader) or _table_rows(first[0][1], reader)
    ):
        reader.unit = "row"
        objects = enumerate(table, 1)
    places: dict[str, int] = {}
    rows = []
    for line, fields in objects:
        cells: dict[int, Cell] = {}
        for key, value in fields.items():
            at = places.setdefault(folded(key), len(places))
            if cells.get(at) is not None:
                raise reader.error(f"the key {excerpt(key)} comes twice, in two spellings", line)
            cells[at] = as_cell(value)
        rows.append((line, cells))
    if not rows:
        return []
    _check_keys(len(places), reader)
    body = [[cells.get(at) or "" for at in places.values()] for _, cells in rows]
    text_at, label_at = choose_columns(list(places), body, len(places), reader)
    return read_cells(rows, list(places), text_at, label_at, reader)


def read_cells(
    rows: Iterable[tuple[int, dict[int, Cell]]],
    names: Sequence[str],
    text_at: int,
    label_at: int | None,
    reader: FileReader,
) -> list[Record]:
    """Return one record for each numbered row, which maps columns to results of ``as_cell``."""
    part_at = next((at for at, name in enumerate(names) if name == "split" and at != label_at), -1)
    records = []
    for line, cells in rows:
        text, part = cells.get(text_at), cells.get(part_at) or ""
        label = "" if label_at is None else cells.get(label_at)
        if part and label is None:  # It may be withheld, which only all the rows can show.
            label = ""
        if isinstance(text, str) and isinstance(label, str):
            records.append(Record(line, text, label, part))
            continue
        at = label_at if isinstance(text, str) and label_at is not None else text_at
        state = "is missing or null" if cells.get(at) is None else "is not a single value"
        reader.reject(line, f"{excerpt(names[at])} {state}")
    return records


def _part_rows(table: _Object, reader: FileReader) -> list[_Object]:
    """Return the rows under keys such as ``train`` and ``oos_test``, each with its part."""
    parts = {key: PART_NAMES.get(folded(key).rpartition(" ")[2]) for key in table}
    rows = []
    for key, part in parts.items():
        held = table[key] if part else []
        held = _table_rows(held, reader) if isinstance(held, dict) else held
        if not (isinstance(held, list) and all(isinstance(row, list | dict) for row in held)):
            return []
        for row in held:
            fields = row if isinstance(row, dict) else {str(at): v for at, v in enumerate(row, 1)}
            rows.append(fields | {"split": part})
    if rows and (others := [key for key, part in parts.items() if not part]):
        reader.notes.append(f"keys that name no part of a split were skipped: {listed(others)}")
    return rows


def _table_rows(table: _Object, reader: FileReader) -> list[_Object]:
    """Return the rows of a table in a layout of ``DataFrame.to_json``; none if it is no table."""
    data, names = table.get("data"), table.get("columns")
    if isinstance(data, list) and all(isinstance(row, dict) for row in data):
        return data
    if isinstance(data, list) and isinstance(names, list):
        if not all(isinstance(row, list) and len(row) == len(names) for row in data):
            raise reader.error('each row of "data" needs one value for each of the "columns"')
        return [dict(zip(map(str, names), row, strict=True)) for row in data]
    if all(isinstance(one, list) for one in table.values()):
        if len({len(one) for one in table.values()}) > 1:
            raise reader.error("the object's lists differ in length, so they are not columns")
        table = {name: dict(enumerate(one)) for name, one in table.items()}
    elif not all(isinstance(one, dict) for one in table.values()):
        return []
    index = list(dict.fromkeys(key for one in table.values() for key in one))
    outer, inner = (
        (named_cells(keys, reader), not all(map(is_number, keys)))
        for keys in (list(table), list(map(str, index)))
    )
    if inner > outer:
        reader.notes.append("inferred: each key of the JSON object is a row")
        return list(table.values())
    _check_keys(len(table), reader)
    reader.notes.append("inferred: each key of the JSON object is a column")
    return [{name: column.get(key) for name, column in table.items()} for key in index]


def _check_keys(count: int, reader: FileReader) -> None:
    if count > _MAX_KEYS:
        raise reader.error(f"the objects have {count:,} keys; the limit is {_MAX_KEYS}")


class _Uncounted(str):
    """A JSONDecodeError counts the lines above it: quadratic time, over many bad rows."""

    def count(self, *_: object) -> int:
        return 0


def _objects(text: str, reader: FileReader) -> Iterator[tuple[int, _Object]]:
    """Yield each object with its line. Numbers stay as written, since they may be labels."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
    )
    text = text.rstrip()
    if re.match(r"\s*\[\s*[{\]]", text):
        if not text.endswith("]"):
            raise reader.error("the JSON array is never closed; the file may be cut short")
        text = text.replace("[", " ", 1)[:-1]
    source = _Uncounted(text) if reader.skips_bad_rows else text
    line, counted, position = 1, 0, 0
    while (gap := _BETWEEN.match(text, position)) and (position := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(source, position)
        except (json.JSONDecodeError, RecursionError) as error:
            reader.reject(line, f"this is not JSON ({getattr(error, 'msg', 'nested too deeply')})")
            position = text.find("\n", position) + 1 or len(text)
            continue
        if isinstance(value, dict):
            yield line, value
        else:
            reader.reject(line, 'this is not an object like {"text": ..., "label": ...}')


def as_cell(value: object) -> Cell:
    """Return a value as text; None if it is null, and an empty tuple if it holds several."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return None if value is None else _SEVERAL
    # Half of an escaped surrogate pair, left by cutting a tweet short, could not be written out.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
