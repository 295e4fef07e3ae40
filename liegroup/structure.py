"""The questions that Cantrell (2018, §6) leaves open, and the structure that the answers name."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from rnnscope_core.results import Block, Progress, Result, Table, listed, percent, silent, span

from .actions.action import Cell, Embeddings
from .axioms.probe import Probe, ProbeOptions, Trial, as_array
from .axioms.results import BARELY_MOVES, READING_TITLES, SCOPE, MeanLoss
from .inputs import Sentences, keywords_of
from .precision import probing
from .solver.search import search
from .statistics import mean

_EXAMINED = 8
_STARTS = 6
_FLAT = 0.1  # of the threshold: what a step of one word's length may change in a flat direction
_APART = 0.25  # of a word's length: how far two solutions must lie to count as two
# The strongest first, each with the properties that it needs.
_STRUCTURES = {
    "group": ("identity", "closure", "associativity", "inverse", "two_sided_inverse"),
    "monoid": ("identity", "closure", "associativity"),
    "co-occurring closure": ("identity", "sentence_closure", "composite_closure"),
}
_PROPERTIES = (*_STRUCTURES["group"], "sentence_closure", "composite_closure")
_UNIQUE = {"identity": "identity", "inverse": "inverse", "closure": "product"}


@dataclass(frozen=True)
class Uniqueness:
    """Evidence on whether a solution is the only one, over some problems that have one.

    ``unique`` is False if most have a second solution or a null direction, and else True, which is
    no proof. It is None if no problem was solved. ``null_dimension`` and ``spread`` are medians,
    the spread in units of real words' median norm. :doc:`/mathematics/axioms` defines both.
    """

    unique: bool | None
    verdict: str
    problems: int = 0
    null_dimension: float = math.nan
    spread: float = math.nan


def uniqueness(trial: Trial) -> Uniqueness:
    """Look for other solutions beside those found: near them by the Jacobian, far by restarts."""
    threshold = trial.probe.options.threshold
    rows = (trial.held_out.score(trial.words) < threshold).nonzero()[:_EXAMINED, 0]
    if not len(rows):
        return Uniqueness(None, "No solution was found, so the question does not arise.")
    length = float(trial.probe.word_norms.median()) or 1.0
    nulls = np.array([_nulls(trial, row, _FLAT * threshold / length) for row in rows[:, None]])
    spreads = _spreads(trial, rows, length) / length
    null, spread = float(np.median(nulls)), float(np.median(spreads))
    several = bool(np.mean((nulls > 0) | (spreads > _APART)) > 0.5)
    flat = f"{null:g} of {trial.words.shape[1]} directions leave the states unchanged"
    apart = f"restarts find solutions {spread:.3g} word lengths apart"
    if not several:
        verdict = "Unique, as far as restarts and the Jacobian show."
    elif not null:
        verdict = f"Locally unique only: no direction is null, but {apart}."
    else:
        verdict = f"Not unique: {flat}, and {apart}."
    return Uniqueness(not several, verdict, len(rows), null, spread)


def _nulls(trial: Trial, row: Tensor, min_slope: float) -> int:
    """Count the directions in which one problem's word can move with hardly any effect."""
    problem = trial.fit.take(row).prepared()
    # Scaled so that |J v| is the root mean square, over states, of the relative change.
    scale = problem.weights * (problem.weights > 0).sum().sqrt()
    jacobian = problem.map.jacobian(trial.words[row], problem.context) * scale[..., None, None]
    slopes = torch.linalg.svdvals(jacobian.flatten(0, 2).nan_to_num(0, 0, 0))
    return problem.map.size - int((slopes > min_slope).sum())


def _spreads(trial: Trial, solved: Tensor, length: float) -> np.ndarray:
    """Return the distance from each solved problem's word to the farthest other solution found."""
    rows, options = solved.repeat(_STARTS), replace(trial.probe.options, restarts=0)
    words = trial.words[rows]
    noise = trial.probe.corpus.generator("uniqueness").normal(size=words.shape)
    steps = torch.nn.functional.normalize(words.new_tensor(noise), dim=1)
    reach = torch.logspace(0, 1, _STARTS).repeat_interleave(len(solved))[:, None].to(words)
    starts = words + length * reach * steps
    others = search(trial.fit.take(rows), options, starts[:, None], own_starts=False).words
    passes = trial.held_out.take(rows).score(others) < options.threshold
    distances = torch.where(passes, vector_norm(others - words, dim=1), 0)
    return distances.reshape(_STARTS, -1).amax(0).cpu().numpy()


@dataclass(frozen=True, eq=False)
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
    evidence: Mapping[str, MeanLoss]
    untrained_evidence: Mapping[str, MeanLoss]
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
            f"Strongest structure: {self.name}. {self.reason}",
            f"{self.cell}. {READING_TITLES[self.reading]} ({self.reading}).",
            Table.of_numbers(header, rows),
            *(f"{name}: {one.verdict}" for name, one in self.uniqueness.items()),
            *self.notes,
        ]


@keywords_of(ProbeOptions, without=["bracket_min_norm"])
@probing()
def find_structure(
    cell: Cell,
    embeddings: Embeddings | None = None,
    sentences: Sentences | None = None,
    *,
    untrained: Cell | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> StructureReport:
    """Ask what Cantrell (2018, §6) leaves open, and name the strongest structure that holds.

    >>> import torch
    >>> words = torch.tensor([[1.0, 0.0], [0.0, 1.0], [2.0, -1.0]])
    >>> sentences = [[0, 1, 2], [1, 0], [2, 2, 1], [1, 1, 0], [0, 0]]
    >>> report = find_structure(lambda x, h: h + x, words, sentences, initial_state=[1.0, 1.0])
    >>> report.name, report.uniqueness["inverse"].unique
    ('group', True)

    :doc:`/mathematics/axioms` says what each name needs, and how uniqueness is examined.
    The parameters are those of `check_axioms`, and the same seed draws the same problems.
    """
    probe = Probe.of(cell, embeddings, sentences, **options)
    twins, threshold, progress = probe.twins(untrained), probe.options.threshold, progress or silent
    evidence, twin_evidence, unique = {}, {}, {}
    for done, name in enumerate(_PROPERTIES):
        progress("structure", done, len(_PROPERTIES))
        if name in _UNIQUE:
            trial = Trial(probe, name)
            losses, unique[_UNIQUE[name]] = trial.losses, uniqueness(trial)
        else:
            losses = _losses(probe, name)
        evidence[name] = MeanLoss.of(losses, threshold)
        if twins:
            pooled = np.concatenate([_losses(twin, name) for twin in twins])
            twin_evidence[name] = MeanLoss.of(pooled, threshold)
    progress("structure", len(_PROPERTIES), len(_PROPERTIES))
    twin_name = _strongest(twin_evidence, threshold) if twins else None
    strongest = _strongest(evidence, threshold)
    return StructureReport(
        name=strongest,
        reason=" ".join(_reasons(probe, evidence, strongest, twin_name)),
        untrained_name=twin_name,
        evidence=evidence,
        untrained_evidence=twin_evidence,
        uniqueness=unique,
        **probe.record(),
    )


def _losses(probe: Probe, name: str) -> np.ndarray:
    return associativity(probe) if name == "associativity" else Trial(probe, name).losses


def _strongest(evidence: Mapping[str, MeanLoss], threshold: float) -> str:
    for name, needs in _STRUCTURES.items():
        if all(evidence[need].interval[1] < threshold for need in needs):
            return name
    return "none"


def _reasons(
    probe: Probe, evidence: Mapping[str, MeanLoss], strongest: str, twin_name: str | None
) -> Iterator[str]:
    threshold = probe.options.threshold
    closed = evidence["closure"].interval[1] < threshold
    judged = [name for name in evidence if closed or name != "associativity"]
    held = [name for name in judged if evidence[name].interval[1] < threshold]
    failed = [name for name in judged if evidence[name].interval[0] >= threshold]
    unsettled = [name for name in judged if name not in held + failed]
    for label, names in (("Holding", held), ("Failing", failed), ("Unsettled", unsettled)):
        if names:
            yield f"{label}: {listed(names)}."
    if not closed:
        yield "Associativity is not judged, since without closure there is no product."
    if strongest != "none":
        if probe.given.reading == "per_state":
            yield "Each state had a word of its own, so this is weaker than the name says."
        if twin_name is not None:
            ranks = [*_STRUCTURES, "none"]
            weaker = ranks.index(twin_name) > ranks.index(strongest)
            yield f"The untrained twin {'shows less' if weaker else 'does as well'} ({twin_name})."
        idle = (Trial(probe, test).score(probe.identity_word) for test in ("inverse", "closure"))
        if all(mean(losses) < threshold for losses in idle):
            yield BARELY_MOVES
    elif "associativity" in held:
        yield "Without an identity that is a semigroup."
    yield SCOPE


def associativity(probe: Probe) -> np.ndarray:
    """Return |R_a h − R_b h| / |R_{w3} R_{w2} R_{w1} h| for a = w3·(w2·w1) and b = (w3·w2)·w1."""
    action = probe.action
    triples = probe.corpus.operands("associativity", probe.problems)[probe.rows]
    first, second, third = probe.embeddings[torch.tensor(triples)].unbind(1)
    fit, held_out = probe.states

    def product(earlier: Tensor, later: Tensor, states: Tensor) -> Tensor:
        targets = action(later[:, None], action(earlier[:, None], states))
        starts = torch.stack([earlier + later, later], 1)
        return search(probe.objective(states, targets), probe.options, starts).words

    left = product(product(first, second, fit), third, fit)
    # w3·w2 is fitted on the states where it will act, as per_state needs.
    right = product(first, product(second, third, action(first[:, None], fit)), fit)
    whole = probe.objective(held_out, probe.read(triples, held_out))
    return as_array(replace(whole, targets=action(right[:, None], held_out)).score(left))
