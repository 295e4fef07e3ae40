"""What ``discover_automaton`` found."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from rnnscope_core.results import Block, Result, Table, percent

from ..finite import Monoid
from .machine import Machine

_RELATIONS = {
    "same": "The model has the task's whole algebra.",
    "quotient": "The model has a quotient of the task's algebra: it merges some of its elements.",
    "other": "The model's algebra is neither the task's nor a quotient of it.",
    "unknown": "The monoids are too large to compare with each other within max_order.",
}
_MOST_SHOWN = 40


@dataclass(frozen=True)
class Disagreement:
    """A sequence of ids, with the model's class after it and the machine's."""

    sequence: tuple[int, ...]
    model: int
    machine: int

    def __len__(self) -> int:
        return len(self.sequence)

    def __str__(self) -> str:
        ids = " ".join(map(str, self.sequence[:_MOST_SHOWN])) + " ..." * (len(self) > _MOST_SHOWN)
        given = f"class {self.model}" if self.model >= 0 else "NaN"
        return f"After the ids {ids}, the model gives {given} and the machine class {self.machine}."


@dataclass(frozen=True, repr=False, eq=False)
class AutomatonReport(Result):
    """A model's least machine and its algebra. Without a machine, most fields are None or empty.

    Attributes
    ----------
    kind
        "group", "monoid", or "none" when no small machine fits.
    verdict
        The result in plain words, or the reason that there is none.
    words
        The ids used. The machine's word number i is ``words[i]``.
    queries
        How many sequences the model was given.
    machine, states
        The least Moore machine, and how many states it has.
    order, name, abelian, solvable, aperiodic, largest_subgroup, invariants
        The monoid that the words generate; see :class:`liegroup.discovery.finite.Monoid`.
    learning_length
        The length of the longest sequences that the machine was fitted to.
    agreement
        By length, the share of fresh random sequences that end in the machine's class.
    baseline
        By length, the share of those that end in the commonest class.
    sequences
        By length, how many were drawn.
    holds_to
        The length up to which the agreement stays at 90% or more.
    disagreement
        The shortest sequence found on which the machine and the model differ.
    relation
        With ``truth``: "same", "quotient", "other", or "unknown" past ``max_order``.
    notes
        Whatever else bears on the result.
    """

    format: ClassVar[str] = "liegroup.automaton"

    kind: Literal["group", "monoid", "none"]
    verdict: str
    words: tuple[int, ...]
    queries: int
    machine: Machine | None = None
    states: int | None = None
    order: int | None = None
    name: str | None = None
    abelian: bool | None = None
    solvable: bool | None = None
    aperiodic: bool | None = None
    largest_subgroup: Monoid | None = None
    invariants: dict[str, Any] = field(default_factory=dict)
    learning_length: int | None = None
    agreement: dict[int, float] = field(default_factory=dict)
    baseline: dict[int, float] = field(default_factory=dict)
    sequences: dict[int, int] = field(default_factory=dict)
    holds_to: int | None = None
    disagreement: Disagreement | None = None
    relation: str | None = None
    notes: tuple[str, ...] = ()

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = [self.verdict]
        if self.relation:
            blocks.append(_RELATIONS[self.relation])
        if self.agreement:
            rows = [
                [f"{n:,}", percent(share), percent(self.baseline[n]), f"{self.sequences[n]:,}"]
                for n, share in self.agreement.items()
            ]
            blocks.append(
                Table.of_numbers(["length", "agreement", "commonest class", "sequences"], rows, ())
            )
        if self.disagreement:
            blocks.append(str(self.disagreement))
        return [*blocks, *self.notes]
