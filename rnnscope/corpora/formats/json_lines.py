"""JSON Lines, an array of objects, and the single object that pandas saves a table as."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .columns import choose_columns, named_cells
from .names import folded, is_number
from .options import Reading, excerpt
from .records import Record

_MOST_KEYS = 500
_BETWEEN = re.compile(r"[\s,\x1e]*")


def read_json(text: str, reading: Reading) -> list[Record]:
    """Return one record for each object, or for each row of a lone object that is a table."""
    objects = list(_objects(text, reading))
    if len(objects) == 1 and (rows := _table_rows(objects[0][1], reading)):
        reading.unit = "row"
        objects = list(enumerate(rows, 1))
    return read_objects(objects, reading)


def read_objects(objects: list[tuple[int, dict[str, Any]]], reading: Reading) -> list[Record]:
    """Return one record for each numbered object. Keys match in any letter case."""
    if not objects:
        return []
    keys = {key: folded(key) for key in dict.fromkeys(k for _, fields in objects for k in fields)}
    names = list(dict.fromkeys(keys.values()))
    _check_keys(len(names), reading)
    places = {key: names.index(name) for key, name in keys.items()}
    body = []
    for line, fields in objects:
        cells: list[Any] = [None] * len(names)
        for key, value in fields.items():
            if cells[places[key]] is not None:
                raise reading.error(f"the key {excerpt(key)} comes twice, in two spellings", line)
            cells[places[key]] = value
        body.append(cells)
    plain = [[_scalar(value) or "" for value in cells] for cells in body]
    text_at, label_at = choose_columns(names, plain, len(names), reading)
    parts = [at for at, name in enumerate(names) if name == "split" and at != label_at]

    records = []
    for (line, _), cells, words in zip(objects, body, plain, strict=True):
        part = words[parts[0]] if parts else ""
        # A test row's label may be withheld, which shows only once all the rows are known.
        withheld = part and label_at is not None and cells[label_at] is None
        needed = [text_at] if label_at is None or withheld else [text_at, label_at]
        if bad := [at for at in needed if _scalar(cells[at]) is None]:
            state = "is missing or null" if cells[bad[0]] is None else "is not a single value"
            reading.reject(line, f"{excerpt(names[bad[0]])} {state}")
        else:
            label = "" if label_at is None else words[label_at]
            records.append(Record(line, words[text_at], label, part))
    return records


def _table_rows(table: dict[str, Any], reading: Reading) -> list[dict[str, Any]]:
    """Return the rows of a table in a layout of ``DataFrame.to_json``; none if it is no table."""
    data, names = table.get("data"), table.get("columns")
    if isinstance(data, list) and all(isinstance(row, dict) for row in data):
        return data
    if isinstance(data, list) and isinstance(names, list):
        if not all(isinstance(row, list) and len(row) == len(names) for row in data):
            raise reading.error('each row of "data" needs one value for each of the "columns"')
        return [dict(zip(map(str, names), row, strict=True)) for row in data]
    if all(isinstance(one, list) for one in table.values()):
        if len({len(one) for one in table.values()}) > 1:
            raise reading.error("the object's lists differ in length, so they are not columns")
        table = {name: dict(enumerate(one)) for name, one in table.items()}
    elif not all(isinstance(one, dict) for one in table.values()):
        return []
    index = list(dict.fromkeys(key for one in table.values() for key in one))
    outer, inner = (
        (named_cells(keys, reading), not all(map(is_number, keys)))
        for keys in (list(table), list(map(str, index)))
    )
    if inner > outer:
        reading.notes.append("inferred: each key of the JSON object is a row")
        return list(table.values())
    _check_keys(len(table), reading)
    reading.notes.append("inferred: each key of the JSON object is a column")
    return [{name: column.get(key) for name, column in table.items()} for key in index]


def _check_keys(count: int, reading: Reading) -> None:
    if count > _MOST_KEYS:
        raise reading.error(f"the objects have {count:,} keys; the limit is {_MOST_KEYS}")


class _Uncounted(str):
    """A JSONDecodeError counts the lines above it: quadratic time, over many bad rows."""

    def count(self, *_: Any) -> int:
        return 0


def _objects(text: str, reading: Reading) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object with its line. Numbers stay as written, since they may be labels."""
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
    )
    text = text.rstrip()
    if re.match(r"\s*\[\s*[{\]]", text):
        if not text.endswith("]"):
            raise reading.error("the JSON array is never closed; the file may be cut short")
        text = text.replace("[", " ", 1)[:-1]
    source = _Uncounted(text) if reading.skips_bad_rows else text
    line, counted, position = 1, 0, 0
    while (gap := _BETWEEN.match(text, position)) and (position := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(source, position)
        except (json.JSONDecodeError, RecursionError) as error:
            reading.reject(line, f"this is not JSON ({getattr(error, 'msg', 'nested too deeply')})")
            position = text.find("\n", position) + 1 or len(text)
            continue
        if isinstance(value, dict):
            yield line, value
        else:
            reading.reject(line, 'this is not an object like {"text": ..., "label": ...}')


def _scalar(value: Any) -> str | None:
    """Return a value as text, or None if it is null or holds several."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return None
    # Half of an escaped surrogate pair, left by cutting a tweet short, could not be written out.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
