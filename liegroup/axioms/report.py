"""The report of `check_axioms`, and how it is laid out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from rnnscope_core.results import Block, Result, Table, percent, span

from .controls import CONTEXT, RIVALS
from .results import AxiomResult, Control, Example
from .saturation import Saturation
from .verdicts import verdict_on_saturation

READING_TITLES = {
    "all_states": "One word must serve all states, the initial one included, and is scored on "
    "other sentences",
    "per_state": "Each state may have a word of its own",
}
_JOBS = {
    "identity": "leave the state as it is",
    "inverse": "undo a word",
    "two_sided_inverse": "undo a word from either side",
    "closure": "act like two words in a row",
    "bracket": "act like the difference between the two orders of two words",
    "sentence_closure": "act like two words of one sentence",
    "composite_closure": "act like a whole sentence",
    "composite_inverse": "undo a whole sentence",
}
_CONTROLS = {
    "untrained": "is the twin, the same cell with fresh weights",
    "do_nothing": "takes the best identity word for x",
    "last_word": "takes the last word read",
    "nearest_word": "takes the real word nearest to x",
    "matched_pairs": "pairs the same words across sentences",
    "limited": "keeps x no longer than the longest real word",
    "free_gates": "sets the gates directly, as if word vectors had any size",
    "floor": "is a proved lower bound on the loss",
    "true_group": "runs the test on a group of rotations",
}


@dataclass(frozen=True, repr=False, eq=False)
class AxiomReport(Result, Mapping[str, AxiomResult]):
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
            f"{self.cell}, with word vectors of size m = {self.input_size} and states of size "
            f"n = {self.state_size}. {READING_TITLES[self.reading]} ({self.reading})."
            + (f" |x| is limited to {limit:.3g}." if limit else ""),
            self.verdict,
            self._results(),
            "Each test searches for a word vector x, on many problems, and the loss is how far x "
            "misses on average. A problem is left out if its target is too near zero. |x| is the "
            "median length found, as a multiple of real words' median length of "
            f"{self.median_word_norm:.3g} (the longest has {self.max_word_norm:.3g}).",
            *self._controls(
                RIVALS,
                "These rivals solve the same problems. A * marks one that the model does not "
                "clearly beat.",
            ),
            *self._controls(CONTEXT, "These controls show what limits the search."),
            *(f"{name}, where x must {_JOBS[name]}: {one.verdict}" for name, one in self.items()),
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
            blocks.append(Table.of_numbers(header, examples, left=(0, 1, 2)))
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
        return Table.of_numbers(header, rows, left=(0, 6))

    def _controls(self, names: tuple[str, ...], title: str) -> list[Block]:
        run = [name for name in names if any(name in result.controls for result in self.values())]
        rows = [
            [result.name, *(_control_cell(result.controls.get(name)) for name in run)]
            for result in self.values()
        ]
        key = [f"“{name}” {_CONTROLS[name]}." for name in run]
        return [" ".join([title, *key]), Table.of_numbers(["test", *run], rows)] if run else []


def _control_cell(control: Control | None) -> str:
    if control is None:
        return ""
    return ("*" if control.as_well else "") + percent(control.loss)


def _example_cells(example: Example) -> list[str]:
    def short(text: str, width: int) -> str:
        return text if len(text) <= width else text[: width - 1] + "…"

    nearest = ", ".join(f"{short(one.word, 12)} ({one.cosine:.2f})" for one in example.nearest[:2])
    return [short(" ".join(example.words), 28), nearest]
