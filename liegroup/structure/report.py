"""The report of `find_structure`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rnnscope_core.results import Block, Result, Table, percent, span

from ..axioms.report import READING_TITLES
from ..axioms.results import Estimate
from .uniqueness import Uniqueness


@dataclass(frozen=True, repr=False, eq=False)
class StructureReport(Result):
    """The strongest structure that the evidence supports, and that evidence.

    Attributes
    ----------
    name
        "group", "monoid", "co-occurring closure" or "none".
    reason
        Why, in words.
    untrained_name
        The name that the untrained twin earns; None if there is no twin.
    evidence
        For each property: ``.loss``, ``.interval`` and ``.satisfied``.
    untrained_evidence
        The same for the twin; empty if there is none.
    uniqueness
        For "identity", "inverse" and "product".
    """

    format = "liegroup.structure"

    cell: str
    reading: str
    threshold: float
    name: str
    reason: str
    untrained_name: str | None
    evidence: Mapping[str, Estimate]
    untrained_evidence: Mapping[str, Estimate]
    uniqueness: Mapping[str, Uniqueness]
    settings: Mapping[str, Any]
    notes: tuple[str, ...]

    def _blocks(self) -> list[Block]:
        header = ["property", "loss", "95% interval", f"under {100 * self.threshold:.3g}%"]
        rows = [
            [name, percent(one.loss), span(one.interval), "yes" if one.satisfied else "no"]
            for name, one in self.evidence.items()
        ]
        if self.evidence["closure"].interval[1] >= self.threshold:
            rows[list(self.evidence).index("associativity")][-1] = "not judged"
        if self.untrained_evidence:
            header.append("untrained")
            for row in rows:
                row.append(percent(self.untrained_evidence[row[0]].loss))
        return [
            f"{self.cell}. {READING_TITLES[self.reading]} ({self.reading}).",
            f"Strongest structure: {self.name}. {self.reason}",
            Table.of_numbers(header, rows),
            *(f"{name}: {one.verdict}" for name, one in self.uniqueness.items()),
            *self.notes,
        ]
