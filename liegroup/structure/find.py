"""Naming the strongest algebraic structure that the words show."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rnnscope_core.results import listed

from ..actions import Cell
from ..axioms.probe import STATES, Probe, Settings
from ..axioms.results import Estimate
from ..axioms.verdicts import BARELY_MOVES, SCOPE
from ..inputs import Progress
from ..precision import probing
from ..solver import Options
from ..statistics import mean
from .associativity import associativity
from .report import StructureReport
from .uniqueness import uniqueness

# The strongest first, each with the properties that it needs.
_STRUCTURES = {
    "group": ("identity", "closure", "associativity", "inverse", "two_sided_inverse"),
    "monoid": ("identity", "closure", "associativity"),
    "co-occurring closure": ("identity", "sentence_closure", "composite_closure"),
}
_PROPERTIES = (*_STRUCTURES["group"], "sentence_closure", "composite_closure")
_UNIQUE = {"identity": "identity", "inverse": "inverse", "closure": "product"}


@probing()
def find_structure(
    cell: Cell,
    embeddings: Any = None,
    sentences: Iterable[Iterable[int]] | None = None,
    *,
    reading: str = "all_states",
    initial_state: Any = None,
    direction: str | None = None,
    untrained: Cell | None = None,
    seed: int = 0,
    problems: int | None = None,
    states: int = STATES,
    threshold: float = 0.01,
    limit: float | None = None,
    method: str = "auto",
    max_steps: int | None = None,
    restarts: int | None = None,
    progress: Progress | None = None,
) -> StructureReport:
    """Ask what Cantrell (2018, §6) leaves open, and name the strongest structure that holds.

    >>> import torch
    >>> words = torch.tensor([[1.0, 0.0], [0.0, 1.0], [2.0, -1.0]])
    >>> sentences = [[0, 1, 2], [1, 0], [2, 2, 1], [1, 1, 0], [0, 0]]
    >>> report = find_structure(lambda x, h: h + x, words, sentences, initial_state=[1.0, 1.0])
    >>> report.name, report.uniqueness["inverse"].unique
    ('group', True)

    A monoid needs identity, closure and associativity, and a group a two-sided inverse as well.
    "co-occurring closure" needs identity, and closure for pairs within a sentence and for whole
    sentences. A property counts only if the whole interval of its loss is under the threshold.
    Uniqueness is reported but not required: it concerns how elements are written as words, and
    several words may act alike.

    The parameters are those of `check_axioms`, and the same seed draws the same problems.

    Notes
    -----
    **Associativity.** Maps always compose associatively, but the product w2·w1 is a word found by a
    search. The test fits w3·(w2·w1) and (w3·w2)·w1. It scores the distance between the states that
    they give, over the norm of the state after all three words. Without closure there is no
    product, so this loss is shown but not judged.

    **Uniqueness** of the identity, the inverse and the product is examined on up to eight solved
    problems. ``null_dimension`` counts the directions in which a step of one real word's length
    moves the states by under a tenth of the threshold. ``spread`` is the distance to the farthest
    other solution that six restarts find. Either can show a second solution. Neither can prove that
    there is none.
    """
    settings = Settings.of(reading, problems, states)
    options = Options(method, threshold, None, limit, max_steps, restarts, seed=seed)
    probe = Probe.of(cell, embeddings, sentences, initial_state, settings, options, direction)
    twins = probe.twins(untrained, initial_state)
    evidence, twin_evidence, unique = {}, {}, {}
    for done, name in enumerate(_PROPERTIES):
        if progress:
            progress("structure", done, len(_PROPERTIES))
        if name in _UNIQUE:
            trial = probe.trial(name)
            words = probe.solve(trial)
            losses, unique[_UNIQUE[name]] = trial.score(words), uniqueness(probe, trial, words)
        else:
            losses = _losses(probe, name)
        evidence[name] = Estimate.of(losses, threshold)
        if twins:
            pooled = np.concatenate([_losses(twin, name) for twin in twins])
            twin_evidence[name] = Estimate.of(pooled, threshold)
    if progress:
        progress("structure", len(_PROPERTIES), len(_PROPERTIES))
    twin_name = _strongest(twin_evidence, threshold) if twins else None
    strongest = _strongest(evidence, threshold)
    reason = _reason(evidence, threshold, reading, twin_name)
    if strongest != "none" and _barely_moves(probe):
        reason = f"{reason} {BARELY_MOVES}"
    return StructureReport(
        cell=probe.action.description,
        reading=reading,
        threshold=float(threshold),
        name=strongest,
        reason=f"{reason} {SCOPE}",
        untrained_name=twin_name,
        evidence=evidence,
        untrained_evidence=twin_evidence,
        uniqueness=unique,
        settings=probe.record(),
        notes=probe.notes,
    )


def _losses(probe: Probe, name: str) -> np.ndarray:
    return associativity(probe) if name == "associativity" else probe.losses(name)


def _barely_moves(probe: Probe) -> bool:
    losses = (probe.trial(test).score(probe.identity_word) for test in ("inverse", "closure"))
    return all(mean(one) < probe.options.threshold for one in losses)


def _strongest(evidence: Mapping[str, Estimate], threshold: float) -> str:
    for name, needs in _STRUCTURES.items():
        if all(evidence[need].interval[1] < threshold for need in needs):
            return name
    return "none"


def _reason(
    evidence: Mapping[str, Estimate], threshold: float, reading: str, twin_name: str | None
) -> str:
    closed = evidence["closure"].interval[1] < threshold
    judged = [name for name in evidence if closed or name != "associativity"]
    held = [name for name in judged if evidence[name].interval[1] < threshold]
    failed = [name for name in judged if evidence[name].interval[0] >= threshold]
    unsettled = [name for name in judged if name not in held + failed]
    sentences = [
        f"{label}: {listed(names)}."
        for label, names in (("Holding", held), ("Failing", failed), ("Unsettled", unsettled))
        if names
    ]
    if not closed:
        sentences.append("Associativity is not judged, since without closure there is no product.")
    name = _strongest(evidence, threshold)
    if name == "none" and {"closure", "associativity"} <= set(held):
        sentences.append("Without an identity that is a semigroup.")
    if name != "none" and reading == "per_state":
        sentences.append("Each state had a word of its own, so this is weaker than the name says.")
    if name != "none" and twin_name is not None:
        ranks = [*_STRUCTURES, "none"]
        if ranks.index(twin_name) <= ranks.index(name):
            sentences.append(f"The untrained twin does as well ({twin_name}).")
        else:
            sentences.append(f"The untrained twin shows less ({twin_name}).")
    return " ".join(sentences)
