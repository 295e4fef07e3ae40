"""A whole study as one compact JSON file, with a line for each job.

Two shorthands keep it small. ``{"$shared": i}`` stands for entry i of the list ``shared``, and
``{"$bits": n, "base64": ...}`` for a string of n zeros and ones, packed eight to a byte.

The bits are those of a big-endian integer. ``--resume`` takes only the jobs whose settings and
data match.
"""

import base64
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rnnscope.errors import UserError
from rnnscope.files import read_bounded, write_atomically

VERSION = 1

_FORMAT = "rnnscope-study"
_BITS = re.compile("[01]{64,}")
_WORTH_SHARING = 24
_FINISHED = {"data_sha256": str, "versions": dict, "seconds": int | float, "result": dict}
_compact = partial(json.dumps, separators=(",", ":"), allow_nan=False)


def write_export(
    path: Path, study: str, options: Mapping[str, Any], jobs: Sequence[Mapping[str, Any]]
) -> None:
    """Write the jobs: each has a name and settings, and what its own file holds if it has run."""
    counts = Counter(text for job in jobs for text in _parts(job))
    shared: dict[str, int] = {}

    def shorten(value: Any) -> Any:
        text = _compact(value)
        if counts[text] > 1 and len(text) > _WORTH_SHARING:
            return {"$shared": shared.setdefault(_compact(_pack(value)), len(shared))}
        if isinstance(value, dict):
            return {key: shorten(item) for key, item in value.items()}
        return _pack(value)

    lines = [_compact(shorten(job)) for job in jobs]
    head = _compact({"format": _FORMAT, "version": VERSION, "study": study, "options": options})
    lists = [",\n".join(entries) for entries in (shared, lines)]
    write_atomically(
        path, f'{head[:-1]},\n"shared":[\n{lists[0]}\n],\n"cells":[\n{lists[1]}\n]}}\n'
    )


def read_export(path: Path, study: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the options and the jobs that :func:`write_export` was given."""
    try:
        document = json.loads(read_bounded(path))
        if document["format"] != _FORMAT:
            raise UserError(f"{path} is not an exported study")
        if document["version"] > VERSION:
            raise UserError(f"{path} was written by a newer rnnscope; upgrade to read it")
        if document["study"] != study:
            raise UserError(f"{path} holds the study {document['study']}, not {study}")
        shared = [_expand(value, []) for value in document["shared"]]
        jobs = [_expand(job, shared) for job in document["cells"]]
        if isinstance(document["options"], dict) and all(map(_is_whole, jobs)):
            return document["options"], jobs
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise UserError(f"{path} is damaged, or is not an exported study")


def _is_whole(job: dict[str, Any]) -> bool:
    kinds = {"name": str, "settings": dict} | (_FINISHED if "result" in job else {})
    return all(isinstance(job[key], kind) for key, kind in kinds.items())


def _parts(value: Any) -> list[str]:
    inner = value.values() if isinstance(value, dict) else ()
    return [_compact(value), *(part for item in inner for part in _parts(item))]


def _pack(value: Any) -> Any:
    if not (isinstance(value, str) and _BITS.fullmatch(value)):
        return value
    packed = int(value, 2).to_bytes((len(value) + 7) // 8)
    return {"$bits": len(value), "base64": base64.b64encode(packed).decode()}


def _expand(value: Any, shared: list[Any]) -> Any:
    if not isinstance(value, dict):
        return value
    if "$shared" in value:
        return shared[value["$shared"]]
    if "$bits" in value:
        packed = base64.b64decode(value["base64"], validate=True)
        if len(packed) != (value["$bits"] + 7) // 8:
            raise ValueError("the bits are cut short")
        return f"{int.from_bytes(packed):0{value['$bits']}b}"
    return {key: _expand(item, shared) for key, item in value.items()}
