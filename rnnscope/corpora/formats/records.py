"""What every layout is read into, and the checks on it that they share."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .names import PART_NAMES, folded, is_number
from .options import Reading, excerpt

_LIKE_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-"}


class Record(NamedTuple):
    """A text, with its label and the part of a split that the file puts it in, if any."""

    line: int
    text: str
    label: str = ""
    part: str = ""


def with_labels(records: Sequence[Record], reading: Reading) -> list[Record]:
    """Reject records without a label, and note labels that look like slips. None is merged."""
    kept = []
    marked = all(record.label.startswith("__label__") for record in records if record.label)
    for record in records:
        if label := record.label.removeprefix("__label__" * marked):
            kept.append(record._replace(label=unicodedata.normalize("NFC", label)))
        else:
            reading.reject(record.line, f"the text {excerpt(record.text)} has no label", "add one")
    counts = Counter(record.label for record in kept)
    spellings = defaultdict(list)
    for label in sorted(counts):
        spellings[_sense(label)].append(label)
    for alike in [group for group in spellings.values() if len(group) > 1][:5]:
        reading.notes.append(f"the labels {' and '.join(map(excerpt, alike))} are kept apart")
    for label in sorted(label for label in counts if label.lower() in _LIKE_MISSING):
        reading.notes.append(
            f"the label {excerpt(label)} may mean a missing value, but was kept as a class "
            f"({counts[label]:,} of the rows)"
        )
    if len(kept) > 2 * len(counts):
        alone = [record.line for record in kept if counts[record.label] == 1 and record.line]
        reading.remark("rows with a label that no other row has", alone)
    elif len(kept) == len(counts) > 2:
        reading.notes.append("no two rows share a label, so these may not be labels; see --label")
    return kept


def parts_of(records: Sequence[Record], reading: Reading) -> tuple[str, ...]:
    """Return each record's part, if the file divides them all into training and held-out rows."""
    given = {record.part for record in records}
    parts = {name: PART_NAMES.get(folded(name), "") for name in given}
    if len(given) < 2:
        return ()
    if "" in parts.values() or "train" not in parts.values():
        reading.notes.append("the split column was ignored: it must say train, validation or test")
        return ()
    reading.notes.append(f"the data's own split is kept: {', '.join(sorted(set(parts.values())))}")
    return tuple(parts[record.part] for record in records)


def _sense(label: str) -> float | str:
    """Return a label without the differences that a slip of the hand would make."""
    name = "".join(filter(str.isprintable, folded(label))).rstrip(".")
    return float(name.replace(",", ".")) if is_number(name) else name
