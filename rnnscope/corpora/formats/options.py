"""What all layouts share: the user's options, the names of columns, and records with checks."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rnnscope.errors import UserError

SEPARATORS = {"tsv": "\t", "csv": ",", "semicolon": ";", "pipe": "|"}
LAYOUTS = (*SEPARATORS, "space", "jsonl", "lines", "label-last", "fasttext", "trees")
_CHOICES = (LAYOUTS, ("header", "no-header"), ("quoted", "unquoted"))
_SWITCHES = ("skip-bad-rows", "whole-labels")
PART_NAMES = {"train": "train", "training": "train", "test": "test"}
PART_NAMES |= dict.fromkeys(("dev", "val", "valid", "validation"), "validation")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?")
_LIKE_MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-"}
_SYNTAX = re.compile(r"""^(?:b?["']|[(\[{]|</?[A-Za-z])|["',;:|]$|__label__|\t""")


@dataclass
class FileReader:
    """One file being read. A choice that is None is left to be inferred."""

    name: str
    text: str | int | None = None
    label: str | int | None = None
    format: str | None = None
    word_column: int | None = None
    tag_column: int | None = None
    needs_labels: bool = True
    notes: list[str] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    unit: str = "line"

    def __post_init__(self) -> None:
        words = {word.strip().lower() for word in (self.format or "").split(",")} - {""}
        sheets = sorted(word for word in words if word.startswith("sheet="))
        if unknown := words.difference(*_CHOICES, _SWITCHES, sheets):
            known = ", ".join(word for choice in (*_CHOICES, _SWITCHES) for word in choice)
            raise UserError(f"--format takes {known}, sheet=NAME; got {', '.join(sorted(unknown))}")
        picks = [sorted(words.intersection(choice)) for choice in _CHOICES]
        for pick in [*picks, sheets]:
            if len(pick) > 1:
                raise UserError(f"--format cannot be both {pick[0]} and {pick[1]}")
        self.layout = picks[0][0] if picks[0] else None
        self.header = picks[1] == ["header"] if picks[1] else None
        self.quoted = picks[2] == ["quoted"] if picks[2] else None
        self.skips_bad_rows = "skip-bad-rows" in words
        self.whole_labels = "whole-labels" in words
        self.sheet = sheets[0].removeprefix("sheet=") if sheets else None

    def error(self, cause: str, line: int | None = None) -> UserError:
        """Return an error that names the file and the line."""
        return UserError(f"{self.name}{f', {self.unit} {line}' if line else ''}: {cause}")

    def reject(self, line: int, cause: str, cure: str = "mend it") -> None:
        """Stop at a bad row, unless the user has asked for such rows to be left out."""
        if not self.skips_bad_rows:
            raise self.error(f"{cause}; {cure}, or drop it with --format skip-bad-rows", line)
        self.skipped.append(line)

    def remark(self, what: str, lines: list[int]) -> None:
        """Note that something holds of these lines, if there are any."""
        if lines:
            shown = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
            several = f"{len(lines):,}, at {self.unit}s {shown}"
            where = f"{self.unit} {shown}" if len(lines) == 1 else several
            self.notes.append(f"{what} ({where})")


def excerpt(text: str) -> str:
    """Quote the start of a user's text for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: Sequence[str]) -> str:
    """Quote the first few names for a message."""
    return ", ".join(map(excerpt, names[:5])) + (f" and {len(names) - 5:,} more" * (len(names) > 5))


def folded(name: str) -> str:
    """Return a name as it is compared: whatever its case, spacing or underscores.

    >>> folded(" Review_Text ")
    'review text'
    """
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split())


def is_number(value: str) -> bool:
    """Whether a cell is a plain decimal number."""
    return bool(_NUMBER.fullmatch(value))


class Record(NamedTuple):
    """A text, with its label and the part of a split that the file puts it in, if any."""

    line: int
    text: str
    label: str = ""
    part: str = ""


def without_hidden(records: list[Record], reader: FileReader) -> list[Record]:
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
                reader.notes.append(f"{said}; if that hides the true labels, remove those rows")
        elif placeholder or count > 1:
            records = [record for record in records if parts[record.part] != part]
            reader.notes.append(
                f"the {part} labels are hidden: {said}. Those rows ({count:,}) were left out, and "
                f"a {part} part is cut from the training rows instead"
            )
    return records


def with_labels(records: Sequence[Record], reader: FileReader) -> list[Record]:
    """Reject records without one label, and note labels that look like slips. None is merged."""
    kept = []
    marked = all(record.label.startswith("__label__") for record in records if record.label)
    labels = {record.label.removeprefix("__label__" * marked) for record in records}
    combined = set() if reader.whole_labels else _combined(labels)
    for record in records:
        if not (label := record.label.removeprefix("__label__" * marked)):
            reader.reject(record.line, f"the text {excerpt(record.text)} has no label", "add one")
        elif label in combined:
            cure = "keep one, give --format whole-labels if it is a class of its own"
            reader.reject(record.line, f"{excerpt(label)} looks like several labels", cure)
        else:
            kept.append(record._replace(label=unicodedata.normalize("NFC", label)))
    counts = Counter(record.label for record in kept)
    spellings = defaultdict(list)
    for label in sorted(counts):
        spellings[_sense(label)].append(label)
    for alike in [group for group in spellings.values() if len(group) > 1][:5]:
        reader.notes.append(f"the labels {' and '.join(map(excerpt, alike))} are kept apart")
    for label in sorted(label for label in counts if label.lower() in _LIKE_MISSING):
        reader.notes.append(
            f"the label {excerpt(label)} may mean a missing value, but was kept as a class "
            f"({counts[label]:,} of the rows)"
        )
    if odd := [label for label in sorted(counts) if _is_syntax(label)]:
        reader.notes.append(
            f"labels that look like leftover syntax were kept as written: {listed(odd)}; "
            "see --format"
        )
    if list(map(_sense, counts)) == [-1]:
        reader.notes.append("every label is -1, which usually means that the labels are hidden")
    if len(kept) > 2 * len(counts):
        alone = [record.line for record in kept if counts[record.label] == 1 and record.line]
        reader.remark("rows with a label that no other row has", alone)
    elif len(kept) == len(counts) > 2:
        reader.notes.append("no two rows share a label, so these may not be labels; see --label")
    return kept


def parts_of(records: Sequence[Record], reader: FileReader) -> tuple[str, ...]:
    """Return each record's part, if the file divides them all into training and held-out rows."""
    given = {record.part for record in records}
    if len(given) < 2:
        return ()
    if not (parts := _split(given)):
        reader.notes.append("the split column was ignored: it must say train, validation or test")
        return ()
    reader.notes.append(f"the data's own split is kept: {', '.join(sorted(set(parts.values())))}")
    trained = {record.label for record in records if parts[record.part] == "train"}
    for part in ("validation", "test"):
        if unseen := {one.label for one in records if parts[one.part] == part} - trained:
            reader.notes.append(
                f"labels in the {part} part that no training row has, so that no model can get "
                f"them right: {listed(sorted(unseen))}"
            )
    return tuple(parts[record.part] for record in records)


def _split(names: set[str]) -> dict[str, str]:
    """Return the part that each name means, or nothing if one is unknown or none means train."""
    parts = {name: PART_NAMES.get(folded(name), "") for name in names}
    return parts if "train" in parts.values() and "" not in parts.values() else {}


def _is_syntax(label: str) -> bool:
    unpaired = any(label.count(left) != label.count(right) for left, right in ("()", "[]", "{}"))
    return label.lower() not in _LIKE_MISSING and (unpaired or bool(_SYNTAX.search(label)))


def _combined(labels: set[str]) -> set[str]:
    """Return the labels that join several others, such as ``1,2`` beside ``1`` and ``2``."""
    pieces = {label: _pieces(label, "[,;|]") for label in labels}
    whole = {piece for found in pieces.values() if len(found) == 1 for piece in found}
    uses = Counter(piece for found in pieces.values() for piece in found)
    # A decimal comma makes two pieces too, so numbers must also stand alone.
    known = whole | {piece for piece in uses if uses[piece] > 1 and not is_number(piece)}
    return {
        label
        for label, found in pieces.items()
        if (len(found) > 1 and found & known)
        or (len(words := _pieces(label, r"[\s/+&,;|]")) > 1 and words <= whole)
    }


def _pieces(label: str, separator: str) -> set[str]:
    return {piece.strip(" '\"[]()") for piece in re.split(separator, label)} - {""}


def _sense(label: str) -> float | str:
    """Return a label without the differences that a slip of the hand would make."""
    name = "".join(filter(str.isprintable, folded(label))).rstrip(".").replace("−", "-")
    return float(name.replace(",", ".")) if is_number(name) else name
