"""From a model of pairs (a, b) to its table of answers, and from the table to a named group."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

import numpy as np

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, percent, silent

from ..inputs import check_seed
from . import export
from .automaton.machine import Machine
from .finite import describe
from .finite.description import in_words
from .finite.nearest import Fit, associative_triples, exact_fit, near_fits, repeats
from .queries import Model, Queries, opening_the_model

MAX_ELEMENTS = 1024
_MAX_WRONG = 0.35
_MAX_CHANCE = 1e-6
_NUMBERS_AT_ONCE = 2**22
_ISOTOPIC = "once its rows and its columns are each relabelled"


@dataclass(frozen=True, repr=False, eq=False)
class OperationReport(Result):
    """A model's table, and what kind of operation it is. Element i stands for ``elements[i]``.

    Attributes
    ----------
    kind
        "group" for a group's table, perhaps with wrong entries or relabelled answers. "quasigroup"
        for another table with each answer once in each row and column, such as subtraction's.
        "semigroup" for any other associative table, and "monoid" if it has an identity. Or "none".
    verdict
        The result in plain words, or the reason that there is none.
    elements, prefix, suffix, classes
        The ids used, and the outputs that were asked for.
    table
        ``table[a, b]`` is the element that the model answers, or -1 for an answer that is none.
    associativity
        The share of all triples in which the table gives (ab)c = a(bc).
    name, order
        The group's name, if the kind is "group" and the name is proved; and the number of elements.
    isotopic_to
        For a quasigroup that is a group's table with rows and columns relabelled, the group's name.
    differing
        How many entries of the table would have to change for ``kind`` to hold as it was found.
    group, left, right
        The nearest group's own table, and the relabellings: the model's answer should be
        ``group[left[a], right[b]]``. They are equal for a group, and change nothing unless its
        answers are relabelled. All are None if no group was found.
    invariants
        Those of the group or monoid; see :doc:`/reference/groups`.
    notes
        Whatever else bears on the result.
    """

    format: ClassVar[str] = "liegroup.operation"
    _derived: ClassVar[tuple[str, ...]] = ("exact",)

    kind: Literal["group", "quasigroup", "monoid", "semigroup", "none"]
    verdict: str
    table: np.ndarray
    associativity: float
    elements: tuple[Any, ...] = ()
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    classes: tuple[int, ...] | None = None
    name: str | None = None
    order: int | None = None
    isotopic_to: str | None = None
    differing: int | None = None
    group: np.ndarray | None = None
    left: np.ndarray | None = None
    right: np.ndarray | None = None
    invariants: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def exact(self) -> bool:
        """Whether every entry of the table agrees with what was found."""
        return self.differing == 0

    @property
    def nearest(self) -> np.ndarray | None:
        """The table with its wrong entries put right, if a group was found."""
        if self.group is None or self.left is None or self.right is None:
            return None
        return self.group[np.ix_(self.left, self.right)]

    def to_dot(self, names: Any = None) -> str:
        """Write the machine that multiplies its words in ``group``, or in the monoid, as DOT."""
        table = self._product()
        machine = Machine(table, np.arange(len(table)), _identities(table)[0])
        return export.to_dot(machine, self.elements if names is None else names)

    def to_gap(self) -> str:
        """Write ``group``, or the monoid, for GAP. Each element b is the map from a to ab."""
        return export.to_gap(self._product().T)

    def to_sympy(self) -> list[Any]:
        """Return each element b of ``group`` as the permutation that takes a to ab."""
        return export.to_sympy(self._product().T)

    def _product(self) -> np.ndarray:
        if self.group is None and self.kind != "monoid":
            raise LiegroupError(f"there is no group or monoid to export. {self.verdict}")
        return self.table if self.group is None else self.group

    def _blocks(self) -> list[Block]:
        return [self.verdict, *self.notes]


@opening_the_model
def discover_operation(
    model: Model,
    elements: Any,
    *,
    prefix: Any = (),
    suffix: Any = (),
    classes: Any = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> OperationReport:
    """Read a model's answer to every pair (a, b), and name the group that the table is near.

    >>> import torch
    >>> report = discover_operation(lambda ids: torch.eye(7)[ids.sum(1) % 7], 7)
    >>> report.kind, report.name, report.exact
    ('group', 'C7', True)

    :doc:`/how-to/discover` says how near a table with errors must come to be given a group.

    Parameters
    ----------
    model
        Any model of ids (see :doc:`/how-to/your-model`). It need take only pairs. Its answer is
        the largest output at the last position, or its one output if that is a whole number.
    elements
        How many there are, or their ids: from 2 to 1,024 of them.
    prefix, suffix
        Ids put round every pair, such as that of "=".
    classes
        The output that stands for each element; the other outputs are then ignored. By default it
        is the output with the element's id, or the outputs in order if there are too few for that.
    seed
        Fixes the search for the nearest group. An exact table needs no search.
    progress
        Called with a stage's name, the work done and the most that there can be.
    """
    rng, progress = np.random.default_rng(check_seed(seed)), progress or silent
    queries = Queries(model, elements, prefix, suffix, classes, trial_length=2)
    if not 2 <= queries.count <= MAX_ELEMENTS:
        raise LiegroupError(
            f"the whole table is read, so there must be 2 to {MAX_ELEMENTS:,} elements; "
            f"got {queries.count:,}"
        )
    table, notes = _read_table(queries, progress)
    report = _study(table, rng, progress)
    return replace(report, elements=queries.words, **queries.prompt, notes=(*report.notes, *notes))


def answer_ids(queries: Queries) -> tuple[np.ndarray, bool]:
    """Return the answer that stands for each element, and whether that is its own id."""
    ids = np.array([phrase[0] if len(phrase) == 1 else math.inf for phrase in queries.phrases])
    outputs = queries.outputs if queries.outputs > 1 else math.inf
    by_id = queries.classes is None and ids.max() < outputs
    return ids if by_id else np.arange(queries.count), by_id


def _read_table(queries: Queries, progress: Progress) -> tuple[np.ndarray, list[str]]:
    n, notes = queries.count, []
    if queries.classes is not None and len(queries.classes) != n:
        raise LiegroupError(
            f"classes must give one output for each of the {n:,} elements; "
            f"got {len(queries.classes):,}"
        )
    pairs, step = np.indices((n, n)).reshape(2, -1).T, max(1, _NUMBERS_AT_ONCE // queries.outputs)
    answers = np.empty(n * n)
    for start in range(0, n * n, step):
        outputs = queries.last(pairs[start : start + step])
        if np.isnan(outputs).any():
            raise LiegroupError("the model gave NaN for a pair, so it has no answer")
        if queries.outputs == 1 and (outputs != outputs.round()).any():
            raise LiegroupError("a model of pairs must score each element, or give a whole number")
        answers[start : start + step] = outputs[:, 0] if queries.outputs == 1 else outputs.argmax(1)
        progress("pairs", start + len(outputs), n * n)
    ids, by_id = answer_ids(queries)
    if queries.classes is None and not by_id:
        notes.append("Some elements' ids are not outputs, so output i was read as element i.")
    order = np.argsort(ids)
    table = order[np.searchsorted(ids[order], answers).clip(max=n - 1)]
    table[ids[table] != answers] = -1
    if strays := int((table < 0).sum()):
        notes.append(
            f"For {strays:,} of the pairs, the answer is not one of the elements. Those count as "
            "wrong. To say which outputs stand for the elements, pass classes."
        )
    return table.reshape(n, n), notes


def _study(table: np.ndarray, rng: np.random.Generator, progress: Progress) -> OperationReport:
    n, triples, missing = len(table), associative_triples(table), repeats(table)
    report = OperationReport("none", "", table, triples / n**3)
    if (table == table[0]).all() or (table[:, 0] == table.T).all():
        if triples == n**3 and (table != table[0, 0]).any():
            return replace(_semigroup(report), notes=("The answer ignores one of the pair.",))
        verdict = "No operation was found: the model's answer ignores one of the pair, or both."
        return replace(report, verdict=verdict)
    if not missing and (fit := exact_fit(table)):
        return _with_group(report, fit)
    if triples == n**3:
        return _semigroup(report)
    nearest = _nearest(table, missing, rng, progress)
    if isinstance(nearest, Fit):
        return _with_group(report, nearest)
    share = f"It is associative on {triples:,} of the {n**3:,} triples ({percent(triples / n**3)})."
    if missing:
        verdict = f"No group was found for the model's table: {nearest}. {share}"
        return replace(report, verdict=verdict)
    verdict = (
        f"The model's table is exactly a quasigroup of order {n:,}: each row and each column has "
        f"every answer once. No relabelling makes it a group. {share}"
    )
    return replace(report, kind="quasigroup", verdict=verdict, order=n, differing=0)


def _nearest(
    table: np.ndarray, missing: int, rng: np.random.Generator, progress: Progress
) -> Fit | str:
    """Return the group that best explains a table with errors, or a clause on why there is none."""
    n, fits = len(table), list[Fit]()
    if missing > _MAX_WRONG * n * n:
        return f"it differs from every group's in at least {missing:,} of the {n * n:,} entries"
    searches = int(np.clip(256 // n, 2, 16))
    for done in range(searches):
        fits += near_fits(table, rng)
        progress("searches", done + 1, searches)
    if not fits:
        return "the search reached none, though one may lie near"
    best = min(fits, key=lambda fit: fit.log_chance)
    nearest = f"the nearest found differs in {best.differing:,} of the {n * n:,} entries"
    if best.differing > _MAX_WRONG * n * n:
        return f"{nearest}, which is more than {percent(_MAX_WRONG)}"
    if best.log_chance > math.log(_MAX_CHANCE):
        return f"{nearest}, and so small a table could come that near by chance"
    close = [fit for fit in fits if fit.log_chance < best.log_chance - math.log(_MAX_CHANCE)]
    tables = {fit.group.tobytes(): fit.group for fit in close}.values()
    if len(tables) > 1 and len({repr(describe(one.T)) for one in tables}) > 1:
        return f"{nearest}, and a different group is about as near"
    return best


def _with_group(report: OperationReport, fit: Fit) -> OperationReport:
    group, entries, notes = describe(fit.group.T), fit.group.size, []
    what = (
        in_words(group) + ("", ", with its answers relabelled", f", {_ISOTOPIC}")[fit.relabellings]
    )
    if fit.differing:
        verdict = (
            f"The model's table is near that of {what}. It differs in {fit.differing:,} of the "
            f"{entries:,} entries ({percent(fit.differing / entries)})."
        )
        notes.append(
            "A model that had only memorised the other entries would give such a table too. To "
            "tell, compare the report's table with its nearest on pairs held out from training."
        )
    else:
        verdict = f"The model's table is exactly that of {what}. All {entries:,} entries agree."
    isotope = fit.relabellings == 2
    if isotope:
        verdict += (
            f" So it is {'near ' * bool(fit.differing)}a quasigroup that is isotopic to this group,"
            " as subtraction is to addition. It is not itself a group."
        )
    return replace(
        report,
        kind="quasigroup" if isotope else "group",
        verdict=verdict,
        name=None if isotope else group.name,
        order=group.order,
        isotopic_to=group.name if isotope else None,
        invariants=group.invariants,
        notes=tuple(notes),
        **fit._asdict(),
    )


def _semigroup(report: OperationReport) -> OperationReport:
    table, n = report.table, len(report.table)
    report = replace(report, order=n, differing=0)
    if not _identities(table):
        verdict = (
            f"The model's table is exactly a semigroup of order {n:,}: it is associative, but has "
            "no identity, so it is not a group."
        )
        return replace(report, kind="semigroup", verdict=verdict)
    monoid = describe(table.T)
    verdict = f"The model's table is exactly a monoid of order {n:,}, which is not a group."
    if monoid.largest_subgroup:
        verdict += f" Its largest subgroup is {in_words(monoid.largest_subgroup)}."
    return replace(report, kind="monoid", verdict=verdict, invariants=monoid.invariants)


def _identities(table: np.ndarray) -> list[int]:
    elements = np.arange(len(table))
    return np.flatnonzero(((table == elements) & (elements == table.T)).all(axis=1)).tolist()
