"""The report of `check_axioms`, and how it is laid out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..display import Block, Report, Table, percent, span
from .controls import CONTEXT, RIVALS
from .results import AxiomResult, Control, Example
from .saturation import Saturation
from .verdicts import verdict_on_saturation

READING_TITLES = {
    "all_states": "one word for all states, scored on other sentences, initial state included",
    "per_state": "one word for each state",
}


@dataclass(frozen=True, repr=False, eq=False)
class AxiomReport(Report, Mapping[str, AxiomResult]):
    """A mapping from each test's name to its `AxiomResult`.

    It prints as a table, shows in a notebook, and serialises with `to_dict` and `to_json`.

    Attributes
    ----------
    verdict
        Whether the group axioms hold, and what they were tested on.
    median_word_norm, max_word_norm
        Of the real words that occur in the sentences.
    saturation
        A single GRU layer's identity by saturation, or None.
    settings
        The options of the run.
    notes
        What was cut or could not be run.
    """

    format = "liegroup.axioms"

    cell: str
    input_size: int
    state_size: int
    reading: str
    threshold: float
    verdict: str
    tests: Mapping[str, AxiomResult]
    median_word_norm: float
    max_word_norm: float
    saturation: Saturation | None
    settings: Mapping[str, Any]
    notes: tuple[str, ...]

    def __getitem__(self, test: str) -> AxiomResult:
        return self.tests[test]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tests)

    def __len__(self) -> int:
        return len(self.tests)

    def _blocks(self) -> list[Block]:
        limit = self.settings["limit"]
        blocks: list[Block] = [
            f"{self.cell}, m = {self.input_size}, n = {self.state_size}. "
            f"Reading {self.reading}: {READING_TITLES[self.reading]}."
            + (f" |x| is limited to {limit:.3g}." if limit else ""),
            self.verdict,
            self._results(),
            f"|x| is the median found, in real words' median norm of {self.median_word_norm:.3g} "
            f"(the longest has {self.max_word_norm:.3g}).",
            *self._controls(
                RIVALS, "Rivals on the same problems (* where the model is not clearly better):"
            ),
            *self._controls(CONTEXT, "Context:"),
            *(f"{result.name}: {result.verdict}" for result in self.values()),
        ]
        if self.saturation:
            blocks.append(verdict_on_saturation(self.saturation))
        examples = [
            [result.name, *_example_cells(result.examples[0])]
            for result in self.values()
            if result.examples
        ]
        if examples:
            header = ["first problem of", "words", "real words nearest to x (cosine)"]
            blocks.append(Table(header, examples, left=(0, 1, 2)))
        return [*blocks, *self.notes]

    def _results(self) -> Table:
        under = f"under {100 * self.threshold:.3g}%"
        header = ["test", "loss", "95% interval", under, "left out", "|x|", "outcome"]
        rows = [
            [
                result.name,
                percent(result.loss),
                span(result.interval),
                f"{result.statuses['solved']} of {result.problems}",
                str(result.left_out),
                f"{result.norm_ratio:.3g}×" if result.problems else "n/a",
                result.outcome.replace("_", " "),
            ]
            for result in self.values()
        ]
        return Table(header, rows, left=(0, 6))

    def _controls(self, names: tuple[str, ...], title: str) -> list[Block]:
        run = [name for name in names if any(name in result.controls for result in self.values())]
        rows = [
            [result.name, *(_control_cell(result.controls.get(name)) for name in run)]
            for result in self.values()
        ]
        return [title, Table(["test", *run], rows)] if run else []


def _control_cell(control: Control | None) -> str:
    if control is None:
        return ""
    return ("*" if control.as_well else "") + percent(control.loss)


def _example_cells(example: Example) -> list[str]:
    def short(text: str, width: int) -> str:
        return text if len(text) <= width else text[: width - 1] + "…"

    nearest = ", ".join(f"{short(one.word, 12)} ({one.cosine:.2f})" for one in example.nearest[:2])
    return [short(" ".join(example.words), 28), nearest]
