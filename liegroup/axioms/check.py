"""Running the seven tests, and their report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, Table, percent, silent, span

from ..actions import Cell
from ..inputs import keywords_of, read_choices
from ..precision import probing
from ..solver.search import Status, statuses
from ..statistics import mean
from .controls import (
    CONTEXT,
    CONTROLS,
    RIVALS,
    Controls,
    Saturation,
    floors,
    nearest_words,
    saturation,
)
from .probe import PosedTest, Probe, ProbeOptions, as_array
from .results import (
    SCOPE,
    AxiomResult,
    Control,
    Example,
    MeanLoss,
    Neighbour,
    outcome,
    verdict_on_group,
    verdict_on_test,
)
from .sampling import ALL_TESTS, TESTS, read_tests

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
_EXAMPLES = 5
_NEIGHBOURS = 3


@dataclass(frozen=True, eq=False)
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
            self.verdict,
            f"{self.cell}, with word vectors of size m = {self.input_size} and states of size "
            f"n = {self.state_size}. {READING_TITLES[self.reading]} ({self.reading})."
            + (f" |x| is limited to {limit:.3g}." if limit else ""),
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
            blocks.append(str(self.saturation))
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


@keywords_of(ProbeOptions)
@probing()
def check_axioms(
    cell: Cell,
    embeddings: Any = None,
    sentences: Iterable[Iterable[int]] | None = None,
    *,
    untrained: Cell | None = None,
    tests: Iterable[str] = TESTS,
    controls: Iterable[str] = CONTROLS,
    vocabulary: Sequence[str] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> AxiomReport:
    """Test the group axioms on a cell's whole state, with input vectors that need not be words.

    This is the paper's test. A network that tracks a group usually fails it, since its state holds
    more than it uses. `discover_automaton` and `discover_representation` name the group instead.

    >>> words = torch.tensor([[1.0, 0.0], [0.0, 1.0], [2.0, -1.0]])
    >>> sentences = [[0, 1, 2], [1, 0], [2, 2, 1], [1, 1, 0], [0, 0]]
    >>> report = check_axioms(
    ...     lambda x, h: h + x, words, sentences, initial_state=[1.0, 1.0], controls=[]
    ... )
    >>> report["inverse"].satisfied, report["closure"].outcome
    (True, 'holds')

    Each test searches for a word x with R_x h = t and scores ‖R_x h − t‖ / ‖t‖, which is Eq. 3.1 of
    Cantrell (2018), "The emergent algebraic structure of RNNs and embeddings in NLP".
    :doc:`/mathematics/axioms` gives the tests, their controls and how problems are drawn.

    Parameters
    ----------
    cell
        Anything that `as_action` takes, or a whole model (see :doc:`/how-to/your-model`). A whole
        model needs no embeddings: ``check_axioms(model, sentences)`` takes its recurrent part, with
        its own words and start. A start of zero is replaced by the default. It is left as it was.
    embeddings
        Shaped (vocabulary, m), or a module such as nn.Embedding, whose outputs are the words.
    sentences
        Lists of word ids, without padding. Repeats count once, and each is read to its 256th word.
    reading
        "all_states" fits one x to many states and scores it on states from other sentences, which
        is the axiom. "per_state" fits one x to one state, the initial one in the composite tests.
    initial_state
        A flat state, or one as the module takes it; 1/√n in each of the n places by default.
        Required if the cell does not tell n. It may be a matrix, a nest of tuples, or complex.
    direction
        "forward" or "backward", for a bidirectional module. Backward reads sentences from the end.
    untrained
        The twin to compare with, which reads the same embeddings. For a torch module, four are
        made by drawing fresh weights, and they share the problems between them.
    seed
        For the problems, the twin and the restarts.
    tests
        Some of `TESTS`, and "two_sided_inverse" for one x that undoes w from either side.
    controls
        Some of `CONTROLS`. Each runs on the tests and cells to which it applies.
    problems, states
        Problems for each test: by default 32 under all_states and 96 under per_state. Under
        all_states each is fitted on ``states`` states, and scored on as many others.
    threshold
        A test is satisfied when its mean loss is under this fraction.
    limit
        The largest ‖x‖ allowed.
    bracket_min_norm
        Brackets with a smaller norm are left out and counted; the paper's §4.2 uses 1e-3.
    method, max_steps, restarts
        As for `solve`; "adam" is the paper's 5,000 gradient steps.
    vocabulary
        The text of each id, to name the nearest real words.
    progress
        Called as ``progress(stage, done, total)``.
    """
    tests = read_tests(tests, ALL_TESTS)
    controls = read_choices("controls", controls, CONTROLS)
    probe = Probe.of(cell, embeddings, sentences, ProbeOptions(**options))
    names = _read_vocabulary(vocabulary, len(probe.embeddings))
    twins = probe.twins(untrained, options.get("initial_state")) if "untrained" in controls else []
    notes = list(probe.notes)
    if not twins and "untrained" in controls:
        notes.append(
            "The cell has no weights to redraw, so pass untrained= to compare with a twin."
        )

    progress, stage = progress or silent, f"axioms, {probe.reading}"
    run_controls, results = Controls(probe, twins, controls), {}
    for done, test in enumerate(tests):
        progress(stage, done, len(tests))
        results[test] = _run(probe, probe.trial(test), run_controls, names)
    progress(stage, len(tests), len(tests))
    return AxiomReport(
        cell=probe.action.description,
        input_size=probe.embeddings.shape[1],
        state_size=len(probe.initial_state),
        reading=probe.reading,
        threshold=float(probe.options.threshold),
        verdict=f"{verdict_on_group(results, probe.reading)} {SCOPE}",
        tests=results,
        median_word_norm=float(probe.word_norms.median()),
        max_word_norm=float(probe.word_norms.max()),
        saturation=saturation(probe) if "saturation" in controls else None,
        settings=probe.record(),
        notes=tuple(notes),
    )


def _run(
    probe: Probe, trial: PosedTest, run_controls: Controls, names: Sequence[str]
) -> AxiomResult:
    threshold = probe.options.threshold
    words = probe.solve(trial)
    losses, floor = trial.score(words), floors(trial)
    scored = ~np.isnan(losses)
    estimate = MeanLoss.of(losses, threshold)
    ending = outcome(estimate, floor, threshold)
    controls = run_controls(trial, words, losses)
    fit_loss = mean(as_array(trial.fit.score(words)))
    ends = statuses(torch.tensor(losses), torch.tensor(floor), threshold)
    norms = as_array(words.norm(dim=1))[scored]
    norm = float(np.median(norms)) if len(norms) else np.nan
    return AxiomResult(
        name=trial.test,
        loss=estimate.loss,
        interval=estimate.interval,
        satisfied=estimate.satisfied,
        outcome=ending,
        verdict=verdict_on_test(ending, estimate, fit_loss, controls, threshold),
        share=mean(losses[scored] < threshold),
        fit_loss=fit_loss,
        problems=int(scored.sum()),
        left_out=int((trial.held_out.weights == 0).sum()),
        statuses={status.value: ends.count(status) for status in Status},
        word_norm=norm,
        norm_ratio=float(norm / probe.word_norms.median()),
        controls=controls,
        examples=tuple(
            _example(probe, trial.operands[row], words[row], float(losses[row]), names)
            for row in scored.nonzero()[0][:_EXAMPLES].tolist()
        ),
        losses=tuple(losses.tolist()),
    )


def _example(
    probe: Probe, operands: Sequence[int], word: Tensor, loss: float, names: Sequence[str]
) -> Example:
    cosines, ids = nearest_words(probe, word[None], _NEIGHBOURS)
    nearest = tuple(
        Neighbour(one, names[one], cosine, float((probe.embeddings[one] - word).norm()))
        for one, cosine in zip(ids[0].tolist(), cosines[0].tolist(), strict=True)
    )
    return Example(tuple(names[one] for one in operands), loss, float(word.norm()), nearest)


def _read_vocabulary(vocabulary: Any, size: int) -> list[str]:
    if vocabulary is None:
        return [f"#{one}" for one in range(size)]
    if isinstance(vocabulary, str) or not isinstance(vocabulary, Sequence | np.ndarray):
        raise LiegroupError(
            f"vocabulary must be a list with the text of each id; got a {type(vocabulary).__name__}"
        )
    if len(vocabulary) != size:
        raise LiegroupError(
            f"vocabulary must name each of the {size} rows of the embeddings; got {len(vocabulary)}"
        )
    return [str(word) for word in vocabulary]
