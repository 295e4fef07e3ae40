"""What ``predict`` shows or saves, made piece by piece so that it never has to fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from rnnscope.report.tables import csv_line
from rnnscope_core.results import strict_json

Row = TypeVar("Row")


@dataclass(frozen=True)
class Streamed(Generic[Row]):
    """Rows that are computed afresh whenever they are read, and are not kept."""

    make: Callable[[], Iterable[Row]]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.make())


class Answer(NamedTuple):
    """A prediction: lines for people, the document for ``--json``, and any rows for a CSV file.

    The lines, the table and the document's ``predictions`` may each be :class:`Streamed`.
    """

    lines: Iterable[str]
    document: Mapping[str, Any]
    table: Iterable[Mapping[str, object]] | None = None

    def json_lines(self) -> Iterator[str]:
        """Give the document a prediction at a time. Each piece lacks its last line end."""
        head = {key: value for key, value in self.document.items() if key != "predictions"}
        held, comma = strict_json(head | {"predictions": []}).removesuffix("]\n}"), ""
        for row in self.document["predictions"]:
            yield held + comma
            held, comma = "    " + strict_json(row).replace("\n", "\n    "), ","
        yield f"{held}\n  ]\n}}"

    def csv_lines(self) -> Iterator[str]:
        """Give the table's header, then its rows, which all have the same keys."""
        for number, row in enumerate(self.table or ()):
            if number == 0:
                yield csv_line(row)
            yield csv_line(row.values())
