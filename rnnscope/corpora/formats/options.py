"""What the user has said about a file, and what reading it has shown."""

from dataclasses import dataclass, field

from rnnscope.errors import UserError

SEPARATORS = {"tsv": "\t", "csv": ",", "semicolon": ";", "pipe": "|"}
LAYOUTS = (*SEPARATORS, "space", "jsonl", "lines", "label-last", "fasttext", "trees")
_CHOICES = (LAYOUTS, ("header", "no-header"), ("quoted", "unquoted"), ("skip-bad-rows",))


@dataclass
class Reading:
    """One file being read. A choice that is None is left to be inferred."""

    name: str
    text: str | int | None = None
    label: str | int | None = None
    format: str | None = None
    needs_labels: bool = True
    notes: list[str] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    unit: str = "line"

    def __post_init__(self) -> None:
        words = {word.strip().lower() for word in (self.format or "").split(",")} - {""}
        sheets = sorted(word for word in words if word.startswith("sheet="))
        if unknown := words.difference(*_CHOICES, sheets):
            known = ", ".join(word for choice in _CHOICES for word in choice)
            raise UserError(f"--format takes {known}, sheet=NAME; got {', '.join(sorted(unknown))}")
        picks = [sorted(words.intersection(choice)) for choice in _CHOICES]
        for pick in [*picks, sheets]:
            if len(pick) > 1:
                raise UserError(f"--format cannot be both {pick[0]} and {pick[1]}")
        self.layout = picks[0][0] if picks[0] else None
        self.header = picks[1] == ["header"] if picks[1] else None
        self.quoted = picks[2] == ["quoted"] if picks[2] else None
        self.skips_bad_rows = bool(picks[3])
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
