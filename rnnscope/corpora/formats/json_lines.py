"""JSON Lines, and the array of objects that is often saved in its place."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .columns import choose_columns
from .names import folded
from .options import Reading, excerpt
from .records import Record

_MOST_KEYS = 500
_BETWEEN = re.compile(r"[\s,\x1e]*")


def read_json(text: str, reading: Reading) -> list[Record]:
    """Return one record for each object. Keys match in any letter case."""
    objects = list(_objects(text, reading))
    if not objects:
        return []
    keys = {key: folded(key) for key in dict.fromkeys(k for _, fields in objects for k in fields)}
    names = list(dict.fromkeys(keys.values()))
    if len(names) > _MOST_KEYS:
        raise reading.error(f"the objects have {len(names):,} keys; the limit is {_MOST_KEYS}")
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
        needed = [at for at in (text_at, label_at) if at is not None]
        if bad := [at for at in needed if _scalar(cells[at]) is None]:
            state = "is missing or null" if cells[bad[0]] is None else "is not a single value"
            reading.reject(line, f"{excerpt(names[bad[0]])} {state}")
        else:
            label = "" if label_at is None else words[label_at]
            records.append(Record(line, words[text_at], label, words[parts[0]] if parts else ""))
    return records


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
