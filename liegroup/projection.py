"""The search of Cantrell (2018, §4.3) for a projection of the state in which the axioms hold."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.linalg import vector_norm

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, Table, listed, percent, silent

from .actions.action import Cell, Embeddings
from .axioms.probe import Probe, ProbeOptions, Trial, as_array
from .axioms.results import READING_TITLES, MeanLoss
from .axioms.sampling import TESTS, read_tests
from .inputs import Sentences, check_int, keywords_of, read_choice
from .precision import probing
from .solver.search import search
from .statistics import Interval, mean

_ROUNDS = 8
_STEPS = 40
_MIN_GAIN = 0.03  # the share of the loss that a round must gain for another to follow


@dataclass(frozen=True)
class ProjectedResult:
    """One test at one latent dimension, on problems that P was not fitted on.

    Attributes
    ----------
    loss, interval, satisfied
        The mean over repeats, its 95% interval (NaN for one repeat), and whether the mean is under
        the threshold.
    random_loss, random_interval, random_satisfied
        The same under a random orthonormal P.
    do_nothing_loss
        Of leaving every state as it is, under the fitted P.
    effective_rank
        Of the P that this test used, as a mean over repeats.
    losses
        The mean loss of each repeat.
    """

    loss: float
    interval: Interval
    satisfied: bool
    random_loss: float
    random_interval: Interval
    random_satisfied: bool
    do_nothing_loss: float
    effective_rank: float
    losses: tuple[float, ...]


Results = Mapping[int, Mapping[str, ProjectedResult]]


@dataclass(frozen=True, eq=False)
class ProjectionReport(Result, Mapping[int, Mapping[str, ProjectedResult]]):
    """``report[p][test]`` is a `ProjectedResult`.

    Attributes
    ----------
    unprojected
        Each test's mean loss on the same problems with no P.
    collapsed
        Whether some fitted P has an effective rank under half its p.
    verdict
        What P adds, in words.
    """

    format = "liegroup.projection"

    cell: str
    reading: str
    threshold: float
    fit_on: str
    orthonormal: bool
    repeats: int
    verdict: str
    collapsed: bool
    results: Results
    unprojected: Mapping[str, float]
    settings: Mapping[str, Any]
    notes: tuple[str, ...]

    def __getitem__(self, dimension: int) -> Mapping[str, ProjectedResult]:
        return self.results[dimension]

    def __iter__(self) -> Iterator[int]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    @property
    def dimensions(self) -> tuple[int, ...]:
        """The latent dimensions p that were tried."""
        return tuple(self.results)

    def _blocks(self) -> list[Block]:
        kind = "An orthonormal" if self.orthonormal else "A free"
        own = ", and the bracket has its own" if "bracket" in self.unprojected else ""
        blocks: list[Block] = [
            self.verdict,
            f"{self.cell}. {READING_TITLES[self.reading]} ({self.reading}). {kind} P is "
            f"fitted on {self.fit_on}{own}. Losses are on held-out problems, as fitted "
            f"P / random P. Repeats: {self.repeats}.",
        ]
        for first in range(0, len(self), 4):
            dimensions = self.dimensions[first : first + 4]
            rows = [
                [test, percent(loss), *(_pair(self[one][test]) for one in dimensions)]
                for test, loss in self.unprojected.items()
            ]
            if not self.orthonormal:
                ranks = [f"{_min_rank(self[one]):.1f}" for one in dimensions]
                rows.append(["least effective rank", "", *ranks])
            blocks.append(
                Table.of_numbers(["test", "no P", *(f"p = {one}" for one in dimensions)], rows)
            )
        return [*blocks, *self.notes]


def _has_collapsed(results: Results) -> bool:
    """Whether some fitted P uses under half of its dimensions."""
    return any(_min_rank(row) < dimension / 2 for dimension, row in results.items())


def _verdict_on_projection(
    results: Results, unprojected: Mapping[str, float], threshold: float
) -> str:
    """Sort the tests by what they need in order to pass."""
    groups: dict[str, list[str]] = {
        "Satisfied with no P": [],
        "Satisfied even under a random P": [],
        "Satisfied under a fitted P only": [],
        "Satisfied under a fitted P that words barely move, so that doing nothing passes too": [],
        "Satisfied at no p": [],
    }
    plainly, by_chance, by_fitting, by_idling, never = groups.values()
    for test, loss in unprojected.items():
        if loss < threshold:
            plainly.append(test)
            continue
        random = [one for one, row in results.items() if row[test].random_satisfied]
        fitted = [one for one, row in results.items() if row[test].satisfied and one not in random]
        # The identity's target is the state itself, so doing nothing always meets it.
        idle = [
            one
            for one in fitted
            if test != "identity" and results[one][test].do_nothing_loss < threshold
        ]
        earned = [one for one in fitted if one not in idle]
        for group, dimensions in ((by_chance, random), (by_fitting, earned), (by_idling, idle)):
            if dimensions:
                group.append(f"{test} (p = {', '.join(map(str, dimensions))})")
        if not (random or fitted or math.isnan(loss)):
            never.append(test)
    sentences = [f"{label}: {listed(tests)}." for label, tests in groups.items() if tests]
    if _has_collapsed(results):
        dimension = min(results, key=lambda one: _min_rank(results[one]) / one)
        sentences.append(
            f"The free P collapses, to an effective rank of {_min_rank(results[dimension]):.1f} "
            f"at p = {dimension}, so its losses speak of that many directions and not of p."
        )
    return " ".join(sentences)


def _min_rank(row: Mapping[str, ProjectedResult]) -> float:
    return min(result.effective_rank for result in row.values())


def _pair(result: ProjectedResult) -> str:
    return f"{percent(result.loss)} / {percent(result.random_loss)}"


@keywords_of(ProbeOptions)
@probing()
def search_projection(
    cell: Cell,
    embeddings: Embeddings | None = None,
    sentences: Sentences | None = None,
    *,
    dimensions: Iterable[int] | None = None,
    fit_on: str = "composite_inverse",
    orthonormal: bool = True,
    repeats: int = 3,
    tests: Iterable[str] = TESTS,
    progress: Progress | None = None,
    **options: Any,
) -> ProjectionReport:
    """Look for p combinations of the state's units in which the axioms hold.

    The loss is ‖(R_x h − t) P‖ / ‖t P‖ (Cantrell 2018, Eq. 3.2 and §4.3). Each repeat splits the
    sentences and the vocabulary in two. On one half P is fitted to one test, and a second P to the
    bracket; on the other they are frozen and every test is solved anew, beside a random P.

    :doc:`/mathematics/axioms` gives the method. Other parameters are those of `check_axioms`.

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
    """
    read_choice("fit_on", fit_on, TESTS)
    probe = Probe.of(cell, embeddings, sentences, **options)
    tests, repeats = read_tests(tests, TESTS), check_int("repeats", repeats)
    sizes, orthonormal = _read_dimensions(dimensions, len(probe.initial_state)), bool(orthonormal)
    teacher = {test: "bracket" if test == "bracket" else fit_on for test in tests}
    progress, total = progress or silent, repeats * len(sizes) * len(tests)
    plain, scores = defaultdict(list), defaultdict(list)
    for repeat in range(repeats):
        fitting, scoring = (replace(probe, corpus=half) for half in probe.corpus.halves(repeat))
        lessons = {test: Trial(fitting, test) for test in set(teacher.values())}
        exams = {test: Trial(scoring, test) for test in tests}
        for size in sizes:
            start = _random_projection(fitting, size)
            fitted = {test: _fit(lesson, start, orthonormal) for test, lesson in lessons.items()}
            for test, exam in exams.items():
                scores[size, test].append(_score(exam, fitted[teacher[test]], start))
                progress("projection", sum(map(len, scores.values())), total)
        for test, exam in exams.items():
            plain[test].append(mean(exam.losses))
    threshold = float(probe.options.threshold)
    unprojected = {test: mean(losses) for test, losses in plain.items()}
    results = {p: {test: _summarise(scores[p, test], threshold) for test in tests} for p in sizes}
    return ProjectionReport(
        fit_on=fit_on,
        orthonormal=orthonormal,
        repeats=repeats,
        verdict=_verdict_on_projection(results, unprojected, threshold),
        collapsed=_has_collapsed(results),
        results=results,
        unprojected=unprojected,
        **probe.record(),
    )


def compare_projections(*inputs: Any, **options: Any) -> dict[str, ProjectionReport]:
    """Run `search_projection` on these arguments, for an "orthonormal" and for a "free" P."""
    return {
        kind: search_projection(*inputs, orthonormal=kind == "orthonormal", **options)
        for kind in ("orthonormal", "free")
    }


def _score(trial: Trial, fitted: Tensor, random: Tensor) -> list[float]:
    """Return the losses under both P, that of doing nothing under the fitted P, and its rank."""
    losses = []
    for projection in (fitted, random):
        words = trial.solve(trial.fit.projected(projection), trial.words)
        losses.append(mean(as_array(trial.held_out.projected(projection).score(words))))
    problems = trial.held_out.projected(fitted)
    idle = problems.total(problems.misses(problems.context[0]).norm(dim=-1))[problems.posed]
    return [*losses, mean(as_array(idle)), effective_rank(fitted)]


def _summarise(scores: Sequence[list[float]], threshold: float) -> ProjectedResult:
    losses, random_losses, idle_losses, ranks = np.array(scores).T
    fitted, random = MeanLoss.of(losses, threshold), MeanLoss.of(random_losses, threshold)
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
    sizes = sorted({check_int("each of dimensions", size) for size in dimensions})
    if not sizes or sizes[-1] > state_size:
        raise LiegroupError(
            f"dimensions must be one or more sizes up to the state's, {state_size}; got {sizes}"
        )
    return sizes


def _random_projection(probe: Probe, dimension: int) -> Tensor:
    """Return orthonormal columns that span a uniformly drawn subspace of the state's space."""
    state, generator = probe.initial_state, probe.corpus.generator(f"projection {dimension}")
    return torch.linalg.qr(state.new_tensor(generator.normal(size=(len(state), dimension)))).Q


def _fit(trial: Trial, start: Tensor, orthonormal: bool) -> Tensor:
    """Improve P with the words fixed, then the words with P fixed, and so on in turn.

    P is fitted to the words' misses on held-out states where there are any, since those are what it
    will be scored on.
    """
    words, options = trial.words, replace(trial.probe.options, restarts=0)
    counted = trial.held_out.weights > 0
    if not counted.any():
        return start
    scored, projection, earlier = trial.held_out.prepared(), start, math.inf
    for done in range(_ROUNDS):
        if done:
            words = search(trial.fit.projected(projection), options, words[:, None]).words
        misses = scored.misses(scored.map.outputs(words, scored.context))[counted]
        projection, loss = _descend(misses, scored.targets[counted], projection, orthonormal)
        if loss < options.threshold / 100 or loss > (1 - _MIN_GAIN) * earlier:
            break
        earlier = loss
    return projection


def effective_rank(projection: Tensor) -> float:
    """Return exp of the entropy of P's squared singular values: p if orthonormal, 1 if collapsed.

    >>> round(effective_rank(torch.eye(4)[:, :3]), 6), round(effective_rank(torch.ones(4, 3)), 6)
    (3.0, 1.0)
    """
    power = torch.linalg.svdvals(projection.cpu().double()).square()
    return float(torch.special.entr(power / power.sum()).sum().exp())


def _descend(
    misses: Tensor, targets: Tensor, start: Tensor, orthonormal: bool
) -> tuple[Tensor, float]:
    """Minimise the mean of |miss P| / |target P|; return P and that mean."""
    tiny = torch.finfo(start.dtype).tiny

    def shape(raw: Tensor) -> Tensor:
        return torch.linalg.qr(raw).Q if orthonormal else raw / raw.norm()

    def log_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        raw = start.new_tensor(flat).reshape(start.shape).requires_grad_()
        with torch.enable_grad():
            projection = shape(raw)
            norms = [vector_norm(part @ projection, dim=-1) for part in (misses, targets)]
            value = ((norms[0] / (norms[1] + tiny)).mean() + tiny).log()
        (gradient,) = torch.autograd.grad(value, raw)
        return float(value.detach()), gradient.nan_to_num(0, 0, 0).cpu().double().numpy().ravel()

    flat = start.cpu().double().numpy().ravel()
    found = minimize(log_loss, flat, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    return shape(start.new_tensor(found.x).reshape(start.shape)), math.exp(found.fun)
