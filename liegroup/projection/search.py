"""Scanning the latent dimension p."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..actions import Cell
from ..axioms.probe import STATES, Probe, Settings, Trial, as_array
from ..axioms.results import Estimate
from ..axioms.sampling import TESTS
from ..errors import LiegroupError
from ..inputs import Progress, read_choice, read_choices, read_count
from ..precision import probing
from ..solver import Options
from ..statistics import mean
from .fit import effective_rank, fit_projection, random_projection
from .report import ProjectedResult, ProjectionReport, has_collapsed, verdict_on_projection


class _Score(NamedTuple):
    """One repeat of one test at one p."""

    fitted: float
    random: float
    idle: float
    rank: float
    unprojected: float


@probing()
def search_projection(
    cell: Cell,
    embeddings: Any = None,
    sentences: Iterable[Iterable[int]] | None = None,
    *,
    dimensions: Iterable[int] | None = None,
    fit_on: str = "composite_inverse",
    orthonormal: bool = True,
    repeats: int = 3,
    reading: str = "all_states",
    initial_state: Any = None,
    direction: str | None = None,
    seed: int = 0,
    tests: Iterable[str] = TESTS,
    problems: int | None = None,
    states: int = STATES,
    threshold: float = 0.01,
    limit: float | None = None,
    bracket_min_norm: float = 0.0,
    method: str = "auto",
    max_steps: int | None = None,
    restarts: int | None = None,
    progress: Progress | None = None,
) -> ProjectionReport:
    """Look for p combinations of the state's units in which the axioms hold.

    The loss is ‖(R_x h − t) P‖ / ‖t P‖ (Cantrell 2018, Eq. 3.2 and §4.3). Each repeat splits the
    sentences and the vocabulary in two. On one half P is fitted to one test, and a second P to the
    bracket; on the other they are frozen and every test is solved anew, beside a random P.

    Parameters not listed here are those of `check_axioms`.

    Parameters
    ----------
    dimensions
        The values of p, each from 1 to n. By default the paper's 20, 40, … n − 20, or for n under
        80 a quarter, a half and three quarters of n.
    fit_on
        The test that P is fitted to.
    orthonormal
        False gives the paper's free P. It tends to collapse on to a direction or two, whatever p
        is, so the report gives its effective rank.
    repeats
        Independent splits, draws and starts of P. The paper takes 10.

    Notes
    -----
    P and the words are improved in turn. Only the words that the inverse, closure and bracket draw
    are split, so a word can still occur in the sentences of both halves. Intervals are over
    repeats. No floor holds under a P, so nothing here is "unreachable".

    The effective rank of P is the exponential of the entropy of its squared singular values. The
    report sets ``collapsed`` when that is under p/2.
    """
    read_choice("fit_on", fit_on, TESTS)
    settings = Settings.of(reading, problems, states, bracket_min_norm)
    options = Options(method, threshold, None, limit, max_steps, restarts, seed=seed)
    probe = Probe.of(cell, embeddings, sentences, initial_state, settings, options, direction)
    (report,) = _search(probe, dimensions, tests, fit_on, [bool(orthonormal)], repeats, progress)
    return report


@probing()
def compare_projections(
    cell: Cell,
    embeddings: Any = None,
    sentences: Iterable[Iterable[int]] | None = None,
    *,
    dimensions: Iterable[int] | None = None,
    repeats: int = 3,
    reading: str = "all_states",
    initial_state: Any = None,
    direction: str | None = None,
    seed: int = 0,
    tests: Iterable[str] = TESTS,
    problems: int | None = None,
    states: int = STATES,
    progress: Progress | None = None,
) -> dict[str, ProjectionReport]:
    """Return `search_projection`'s reports for an "orthonormal" and a "free" P.

    What the two searches have in common, which is the losses with no P and with a random one, is
    computed once.
    """
    settings = Settings.of(reading, problems, states)
    probe = Probe.of(
        cell, embeddings, sentences, initial_state, settings, Options(seed=seed), direction
    )
    found = _search(probe, dimensions, tests, "composite_inverse", [True, False], repeats, progress)
    return dict(zip(("orthonormal", "free"), found, strict=True))


def _search(
    probe: Probe,
    dimensions: Iterable[int] | None,
    tests: Iterable[str],
    fit_on: str,
    kinds: Sequence[bool],
    repeats: int,
    progress: Progress | None,
) -> Iterator[ProjectionReport]:
    """Give a report for each of ``kinds``, which say whether P is orthonormal."""
    tests = read_choices("tests", tests, TESTS)
    if not tests:
        raise LiegroupError("tests must name at least one test; got none")
    repeats, threshold = read_count("repeats", repeats), probe.options.threshold
    sizes = _read_dimensions(dimensions, len(probe.initial_state))

    scores: dict[tuple[bool, int, str], list[_Score]] = defaultdict(list)
    done, total = 0, repeats * len(sizes) * len(tests) * len(kinds)
    for repeat in range(repeats):
        for key, score in _repeat(probe, repeat, sizes, tests, fit_on, kinds):
            scores[key].append(score)
            done += 1
            if progress:
                progress("projection", done, total)
    unprojected = {
        test: mean([score.unprojected for score in scores[kinds[0], sizes[0], test]])
        for test in tests
    }
    for orthonormal in kinds:
        results = {
            size: {test: _summarise(scores[orthonormal, size, test], threshold) for test in tests}
            for size in sizes
        }
        yield ProjectionReport(
            cell=probe.action.description,
            reading=probe.settings.reading,
            threshold=float(threshold),
            fit_on=fit_on,
            orthonormal=orthonormal,
            repeats=repeats,
            verdict=verdict_on_projection(results, unprojected, threshold),
            collapsed=has_collapsed(results),
            results=results,
            unprojected=unprojected,
            settings=probe.record(),
            notes=probe.notes,
        )


def _repeat(
    probe: Probe,
    repeat: int,
    sizes: Sequence[int],
    tests: Sequence[str],
    fit_on: str,
    kinds: Sequence[bool],
) -> Iterator[tuple[tuple[bool, int, str], _Score]]:
    fitting, scoring = (replace(probe, corpus=half) for half in probe.corpus.halves(repeat))
    teacher = {test: "bracket" if test == "bracket" else fit_on for test in tests}
    lessons = {test: _solved(fitting, test) for test in dict.fromkeys(teacher.values())}
    exams = {test: _solved(scoring, test) for test in tests}

    def projected_loss(trial: Trial, words: Tensor, projection: Tensor) -> float:
        starts = torch.cat([trial.starts, words[:, None]], 1)
        fit, held_out = trial.fit.projected(projection), trial.held_out.projected(projection)
        trial = replace(trial, fit=fit, held_out=held_out, starts=starts)
        return mean(trial.score(scoring.solve(trial)))

    for size in sizes:
        generator = fitting.corpus.generator(f"projection {size}")
        start = random_projection(generator, probe.initial_state, size)
        fitted = {
            (orthonormal, test): fit_projection(
                *lesson, start, probe.options, orthonormal=orthonormal
            )
            for orthonormal in kinds
            for test, lesson in lessons.items()
        }
        for test, (trial, words) in exams.items():
            random = projected_loss(trial, words, start)
            for orthonormal in kinds:
                projection = fitted[orthonormal, teacher[test]]
                score = _Score(
                    fitted=projected_loss(trial, words, projection),
                    random=random,
                    idle=_idle_loss(trial, projection),
                    rank=effective_rank(projection),
                    unprojected=mean(trial.score(words)),
                )
                yield (orthonormal, size, test), score


def _idle_loss(trial: Trial, projection: Tensor) -> float:
    """Return the loss of leaving every state as it is."""
    problems = trial.held_out.projected(projection)
    losses = problems.total(problems.misses(problems.context[0]).norm(dim=-1))
    return mean(as_array(losses[problems.posed]))


def _solved(probe: Probe, test: str) -> tuple[Trial, Tensor]:
    trial = probe.trial(test)
    return trial, probe.solve(trial)


def _summarise(scores: Sequence[_Score], threshold: float) -> ProjectedResult:
    losses, random_losses, idle_losses, ranks, _ = np.array(scores).T
    fitted, random = Estimate.of(losses, threshold), Estimate.of(random_losses, threshold)
    return ProjectedResult(
        loss=fitted.loss,
        interval=fitted.interval,
        satisfied=fitted.satisfied,
        random_loss=random.loss,
        random_interval=random.interval,
        random_satisfied=random.satisfied,
        do_nothing_loss=mean(idle_losses),
        effective_rank=mean(ranks),
        losses=tuple(losses.tolist()),
    )


def _read_dimensions(dimensions: Iterable[int] | None, state_size: int) -> list[int]:
    if dimensions is None:
        if state_size >= 80:
            return list(range(20, state_size - 19, 20))
        return sorted({max(1, state_size * quarters // 4) for quarters in (1, 2, 3)})
    if not isinstance(dimensions, Iterable):
        raise LiegroupError(f"dimensions must be a list of whole numbers; got {dimensions!r}")
    sizes = sorted({read_count("each of dimensions", size) for size in dimensions})
    if not sizes or sizes[-1] > state_size:
        raise LiegroupError(
            f"dimensions must be one or more sizes up to the state's, {state_size}; got {sizes}"
        )
    return sizes
