"""What every layout is read into, and the checks on it that they share."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from .names import PART_NAMES, folded, is_number
from .options import Reading, excerpt

_LIKE_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-"}
_SYNTAX = re.compile(r"""^(?:b?["']|[(\[{]|</?[A-Za-z])|["',;:|]$|__label__|\t""")


class Record(NamedTuple):
    """A text, with its label and the part of a split that the file puts it in, if any."""

    line: int
    text: str
    label: str = ""
    part: str = ""


def without_hidden(records: list[Record], reading: Reading) -> list[Record]:
    """Leave out a held-out part whose labels are all one placeholder, such as -1 or nothing."""
    if not (parts := _split({record.part for record in records})):
        return records
    labels = defaultdict[str, Counter[str]](Counter)
    for record in records:
        labels[parts[record.part]][record.label] += 1
    for part in ("validation", "test"):
        if len(labels[part]) != 1:
            continue
        ((label, count),) = labels[part].items()
        placeholder = _sense(label) in (-1, "") or label.lower() in _LIKE_MISSING
        said = f"every {part} row has " + (f"the label {excerpt(label)}" if label else "no label")
        if label and label in labels["train"]:
            if placeholder or count >= 10:
                reading.notes.append(f"{said}; if that hides the true labels, remove those rows")
        elif placeholder or count > 1:
            records = [record for record in records if parts[record.part] != part]
            reading.notes.append(
                f"the {part} labels are hidden: {said}. Those rows ({count:,}) were left out, and "
                f"a {part} part is cut from the training rows instead"
            )
    return records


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
    if odd := [label for label in sorted(counts) if _is_syntax(label)]:
        reading.notes.append(
            f"labels that look like leftover syntax were kept as written: {_some(odd)}; "
            "see --format"
        )
    if list(map(_sense, counts)) == [-1]:
        reading.notes.append("every label is -1, which usually means that the labels are hidden")
    if len(kept) > 2 * len(counts):
        alone = [record.line for record in kept if counts[record.label] == 1 and record.line]
        reading.remark("rows with a label that no other row has", alone)
    elif len(kept) == len(counts) > 2:
        reading.notes.append("no two rows share a label, so these may not be labels; see --label")
    return kept


def parts_of(records: Sequence[Record], reading: Reading) -> tuple[str, ...]:
    """Return each record's part, if the file divides them all into training and held-out rows."""
    given = {record.part for record in records}
    if len(given) < 2:
        return ()
    if not (parts := _split(given)):
        reading.notes.append("the split column was ignored: it must say train, validation or test")
        return ()
    reading.notes.append(f"the data's own split is kept: {', '.join(sorted(set(parts.values())))}")
    trained = {record.label for record in records if parts[record.part] == "train"}
    for part in ("validation", "test"):
        if unseen := {one.label for one in records if parts[one.part] == part} - trained:
            reading.notes.append(
                f"labels in the {part} part that no training row has, so that no model can get "
                f"them right: {_some(sorted(unseen))}"
            )
    return tuple(parts[record.part] for record in records)


def _split(names: set[str]) -> dict[str, str]:
    """Return the part that each name means, or nothing if one is unknown or none means train."""
    parts = {name: PART_NAMES.get(folded(name), "") for name in names}
    return parts if "train" in parts.values() and "" not in parts.values() else {}


def _is_syntax(label: str) -> bool:
    unpaired = any(label.count(left) != label.count(right) for left, right in ("()", "[]", "{}"))
    return label.lower() not in _LIKE_MISSING and (unpaired or bool(_SYNTAX.search(label)))


def _some(labels: Sequence[str]) -> str:
    return ", ".join(map(excerpt, labels[:5])) + (", ..." if len(labels) > 5 else "")


def _sense(label: str) -> float | str:
    """Return a label without the differences that a slip of the hand would make."""
    name = "".join(filter(str.isprintable, folded(label))).rstrip(".").replace("−", "-")
    return float(name.replace(",", ".")) if is_number(name) else name
