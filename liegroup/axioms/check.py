"""Running the seven tests, and their controls: what else would score as well, or could at best."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Progress, silent

from .. import so
from ..actions.action import Action, Cell, Embeddings
from ..actions.calls import CalledAction
from ..actions.recurrent import RecurrentAction
from ..inputs import Sentences, keywords_of, read_choices
from ..precision import probing
from ..solver.objective import word_map
from ..solver.search import Status, search, statuses
from ..solver.starts import shortest_positive
from ..statistics import mean
from . import results
from .probe import Probe, ProbeOptions, Trial, as_array
from .results import AxiomReport, AxiomResult, Control, Example, MeanLoss, Neighbour, Saturation
from .sampling import ALL_TESTS, TESTS, matched_pairs, read_tests

CONTROLS = (*results.RIVALS, *results.CONTEXT, "saturation")
"""The names of the controls that `check_axioms` can run beside each test."""
_EXAMPLES = 5
_NEIGHBOURS = 3
_GROUP_SIZE = 4
_GROUP_PROBLEMS = 8


@keywords_of(ProbeOptions)
@probing()
def check_axioms(
    cell: Cell,
    embeddings: Embeddings | None = None,
    sentences: Sentences | None = None,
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
    probe = Probe.of(cell, embeddings, sentences, **options)
    names = _read_vocabulary(vocabulary, len(probe.embeddings))
    twins = probe.twins(untrained) if "untrained" in controls else []
    if not twins and "untrained" in controls:
        probe.notes.append(
            "The cell has no weights to redraw, so pass untrained= to compare with a twin."
        )

    reading, progress = probe.given.reading, progress or silent
    stage, group, found = f"axioms, {reading}", _true_group(probe), {}
    for done, test in enumerate(tests):
        progress(stage, done, len(tests))
        trial = Trial(probe, test)
        found[test] = _result(trial, _controls(controls, trial, twins, group), names)
    progress(stage, len(tests), len(tests))
    return AxiomReport(
        input_size=probe.embeddings.shape[1],
        state_size=len(probe.initial_state),
        verdict=f"{results.verdict_on_group(found, reading)} {results.SCOPE}",
        tests=found,
        median_word_norm=float(probe.word_norms.median()),
        max_word_norm=float(probe.word_norms.max()),
        saturation=_saturation(probe) if "saturation" in controls else None,
        **probe.record(),
    )


def _result(trial: Trial, controls: dict[str, Control], names: Sequence[str]) -> AxiomResult:
    probe, words, losses = trial.probe, trial.words, trial.losses
    threshold = probe.options.threshold
    scored = ~np.isnan(losses)
    estimate = MeanLoss.of(losses, threshold)
    outcome = results.outcome(estimate, trial.floors, threshold)
    fit_loss = mean(as_array(trial.fit.score(words)))
    ends = statuses(torch.tensor(losses), torch.tensor(trial.floors), threshold)
    norms = as_array(words.norm(dim=1))[scored]
    norm = float(np.median(norms)) if len(norms) else np.nan
    shown = scored.nonzero()[0][:_EXAMPLES].tolist()
    return AxiomResult(
        name=trial.test,
        loss=estimate.loss,
        interval=estimate.interval,
        satisfied=estimate.satisfied,
        outcome=outcome,
        verdict=results.verdict_on_test(outcome, estimate, fit_loss, controls, threshold),
        share=mean(losses[scored] < threshold),
        fit_loss=fit_loss,
        problems=int(scored.sum()),
        left_out=int((trial.held_out.weights == 0).sum()),
        statuses={status.value: ends.count(status) for status in Status},
        word_norm=norm,
        norm_ratio=float(norm / probe.word_norms.median()),
        controls=controls,
        examples=tuple(_example(trial, row, names) for row in shown),
        losses=tuple(losses.tolist()),
    )


def _example(trial: Trial, row: int, names: Sequence[str]) -> Example:
    word, operands = trial.words[row], tuple(names[one] for one in trial.operands[row])
    cosines, ids = _nearest_words(trial.probe, word[None], _NEIGHBOURS)
    nearest = tuple(
        Neighbour(one, names[one], cosine, float((trial.probe.embeddings[one] - word).norm()))
        for one, cosine in zip(ids[0].tolist(), cosines[0].tolist(), strict=True)
    )
    return Example(operands, float(trial.losses[row]), float(word.norm()), nearest)


def _nearest_words(probe: Probe, words: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the cosines and ids of the real words nearest in angle, among those that occur."""
    ids = torch.tensor(probe.corpus.words, device=words.device)
    cosines = normalize(words, dim=-1) @ normalize(probe.embeddings[ids], dim=-1).T
    best = cosines.topk(min(count, len(ids)))
    return best.values, ids[best.indices]


def _read_vocabulary(vocabulary: Sequence[str] | None, size: int) -> list[str]:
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


def _controls(
    chosen: Sequence[str], trial: Trial, twins: Sequence[Probe], group: Probe
) -> dict[str, Control]:
    """Run those of the chosen controls that apply to the test and the cell."""
    threshold, controls = trial.probe.options.threshold, {}
    for name in CONTROLS:
        if name not in chosen or (losses := _control_losses(name, trial, twins, group)) is None:
            continue
        if name in results.RIVALS:
            turns = len(twins) if name == "untrained" else 1
            controls[name] = Control.rival(losses, trial.losses, threshold, turns)
        else:
            controls[name] = Control.of(losses, threshold)
    return controls


def _control_losses(
    name: str, trial: Trial, twins: Sequence[Probe], group: Probe
) -> np.ndarray | None:
    """Return a control's loss on each problem, or None where it does not apply."""
    probe, test, operands = trial.probe, trial.test, trial.operands
    one_sided = test != "two_sided_inverse"
    match name:
        case "untrained" if twins:
            losses = np.empty(len(operands))
            for twin in twins:
                losses[twin.rows] = Trial(twin, test, operands[twin.rows]).losses
            return losses
        case "do_nothing" if test != "identity":
            return trial.score(probe.identity_word)
        case "last_word" if test.endswith(("closure", "bracket")):
            return trial.score(probe.embeddings[[ids[-1] for ids in operands]])
        case "nearest_word":
            return trial.score(probe.embeddings[_nearest_words(probe, trial.words, 1)[1][:, 0]])
        case "matched_pairs" if test == "sentence_closure":
            return Trial(probe, test, matched_pairs(operands)).losses
        case "limited" if probe.options.limit is None and probe.word_norms.any():
            return trial.score(_shortened(trial, float(probe.word_norms.max())))
        case "free_gates" if one_sided and isinstance(probe.action, RecurrentAction):
            free = word_map(probe.action, probe.action.input_size, free=True)
            options = replace(probe.options, limit=None, restarts=0)
            starts = probe.action.gates(trial.words)[:, None]
            gates = search(replace(trial.fit, map=free), options, starts).words
            return as_array(replace(trial.held_out, map=free).score(gates))
        case "floor" if one_sided and probe.action.reach(probe.initial_state) is not None:
            return trial.floors
        case "true_group":
            return Trial(group, test, operands[group.rows]).losses
    return None


def _shortened(trial: Trial, limit: float) -> Tensor:
    """Search again, within the limit, for each word that is longer."""
    options, words = trial.probe.options, trial.words.clone()
    rows = (words.norm(dim=1) > limit).nonzero()[:, 0]
    if len(rows):
        method = "adam" if options.method == "adam" else "auto"
        near = options.threshold / 10
        options = replace(options, limit=limit, method=method, restarts=0, tolerance=near)
        starts = torch.cat([words[:, None], trial.starts], 1)[rows]
        words[rows] = search(trial.fit.take(rows), options, starts).words
    return words


def _saturation(probe: Probe) -> Saturation | None:
    """Build the identity without a search; None unless the cell is a single GRU layer.

    Any x with W_z x > 0 shuts every update gate as it grows.
    """
    action = probe.action
    if not isinstance(action, RecurrentAction) or action.kind != "GRU" or not action.unitwise:
        return None
    direction = shortest_positive(as_array(action.weight.chunk(3)[1]))
    if direction is None:
        return Saturation(feasible=False)
    trial, word = Trial(probe, "identity"), torch.tensor(direction).to(probe.embeddings)
    for _ in range(41):  # the least gate input runs from 1 to 1,024
        loss, norm = float(np.nanmean(trial.score(word))), word.norm()
        if loss < probe.options.threshold:
            break
        word = word * 2**0.25
    return Saturation(True, loss, float(norm), float(norm / probe.word_norms.median()))


def _true_group(probe: Probe) -> Probe:
    """Return the probe with a rotation for each word, to show that these settings can say yes."""
    shape, dtype = (len(probe.embeddings), so.dimension(_GROUP_SIZE)), probe.embeddings.dtype
    angles = probe.corpus.generator("true group").normal(0, 0.5, shape)
    return replace(
        probe,
        action=rotations(_GROUP_SIZE),
        embeddings=torch.tensor(angles, dtype=dtype),
        initial_state=torch.full((_GROUP_SIZE,), _GROUP_SIZE**-0.5, dtype=dtype),
        rows=slice(_GROUP_PROBLEMS),
        options=replace(probe.options, limit=None, restarts=1),
    )


def rotations(size: int) -> Action:
    """Return the group SO(size): h ↦ exp(Σ x_μ Γ_μ) h, where the Γ_μ are the basis of so(size).

    >>> quarter_turn = torch.tensor([torch.pi / 2])
    >>> rotations(2)(quarter_turn, torch.tensor([1.0, 0.0])).round().abs()
    tensor([0., 1.])
    """
    basis = so.basis(size)

    def turn(words: Tensor, states: Tensor) -> Tensor:
        skew = torch.tensordot(words, basis.to(words), 1)
        # so.exp would refuse a trial word that is not finite; the solver needs NaN, to back off.
        return (torch.linalg.matrix_exp(skew) @ states[..., None])[..., 0]

    action = CalledAction(turn)
    action.description = f"SO({size})"
    action.input_size, action.state_size = len(basis), size
    return action
