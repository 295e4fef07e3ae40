"""From a model of pairs (a, b) to its table of answers, and from the table to a named group.

A table is *isotopic* to a group if it is the group's table once its rows and its columns are
relabelled: T[a, b] = left[a] · right[b]. Then multiplying every answer by one element g only moves
whole rows. So each g is a permutation of the answers that maps the set of rows to itself.

Two rows give a rough guess at one such permutation, and all the other rows correct it by a vote.
A few of them generate the group. The search is a heuristic, but what it returns is always a
group's table, and the entries that differ from it are counted.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

from rnnscope_core.errors import LiegroupError
from rnnscope_core.results import Block, Progress, Result, percent, silent

from ..inputs import check_seed
from .automaton.machine import Machine
from .finite.description import describe, in_words
from .finite.maps import inverse
from .queries import Model, Queries, Text, Word, opening_the_model

MAX_ELEMENTS = 1024
_MAX_WRONG = 0.35
_MAX_CHANCE = 1e-6
_ROUNDS, _MAX_FAILURES = 5, 12
_NUMBERS_AT_ONCE = 2**22
_ISOTOPIC = "once its rows and its columns are each relabelled"


@dataclass(frozen=True, repr=False, eq=False)
class OperationReport(Result):
    """A model's table, and what kind of operation it is. Element i stands for ``elements[i]``.

    :doc:`/how-to/discover` defines ``kind``, ``isotopic_to`` and ``associativity``.

    Attributes
    ----------
    verdict, notes
        The result in plain words, or the reason that there is none; and its caveats.
    elements, prefix, suffix, classes
        The ids used, and the outputs that were asked for.
    table
        ``table[a, b]`` is the element that the model answers, or -1 for an answer that is none.
    name, order
        The group's name, if the kind is "group" and the name is proved; and the number of elements.
    differing
        How many entries of the table would have to change for ``kind`` to hold as it was found.
    group, left, right
        The nearest group's own table, and the relabellings: the model's answer should be
        ``group[left[a], right[b]]``. They are equal for a group, and change nothing unless its
        answers are relabelled. All are None if no group was found.
    invariants
        Those of the group or monoid; see :doc:`/reference/groups`.
    """

    format: ClassVar[str] = "liegroup.operation"
    _derived: ClassVar[tuple[str, ...]] = ("exact",)

    kind: Literal["group", "quasigroup", "monoid", "semigroup", "none"]
    verdict: str
    table: np.ndarray
    associativity: float
    elements: tuple[Word, ...] = ()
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

    def to_dot(self, names: Sequence[object] | None = None) -> str:
        """Write the machine that multiplies its words in ``group``, or in the monoid, as DOT."""
        return self._machine().to_dot(self.elements if names is None else names)

    def to_gap(self) -> str:
        """Write ``group``, or the monoid, for GAP. Each element b is the map from a to ab."""
        return self._machine().to_gap()

    def to_sympy(self) -> list[Any]:
        """Return each element b of ``group`` as the permutation that takes a to ab."""
        return self._machine().to_sympy()

    def _machine(self) -> Machine:
        if self.group is None and self.kind != "monoid":
            raise LiegroupError(f"there is no group or monoid to export. {self.verdict}")
        table = self.table if self.group is None else self.group
        return Machine(table, np.arange(len(table)), _identities(table)[0])

    def _blocks(self) -> list[Block]:
        return [self.verdict, *self.notes]


class Fit(NamedTuple):
    """The table ``group[left[a], right[b]]``, and in how many entries the given one differs."""

    group: np.ndarray
    left: np.ndarray
    right: np.ndarray
    differing: int

    @property
    def relabellings(self) -> int:
        """0 for the group itself, 1 if only its answers are relabelled, and else 2."""
        if (self.left != self.right).any():
            return 2
        return int((self.left != np.arange(len(self.left))).any())

    @property
    def log_chance(self) -> float:
        """The logarithm of a bound on the chance that a random table is as near such a one."""
        n, wrong = len(self.group), self.differing
        # There are n! ways to label a group, and as many for each relabelling.
        tables = (1 + self.relabellings) * math.lgamma(n + 1)
        places = math.lgamma(n * n + 1) - math.lgamma(wrong + 1) - math.lgamma(n * n - wrong + 1)
        return tables + places - (n * n - wrong) * math.log(n)


@opening_the_model
def discover_operation(
    model: Model,
    elements: int | Iterable[int | Text],
    *,
    prefix: Text = (),
    suffix: Text = (),
    classes: Iterable[int | str] | None = None,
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
    prefix, suffix, progress
        As in :func:`discover_automaton`. A suffix may hold the id of "=".
    classes
        The output that stands for each element; the other outputs are then ignored. By default it
        is the output with the element's id, or the outputs in order if there are too few for that.
    seed
        Fixes the search for the nearest group. An exact table needs no search.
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
    n, triples, missing = len(table), _associative_triples(table), _repeats(table)
    report = OperationReport("none", "", table, triples / n**3)
    if (table == table[0]).all() or (table[:, 0] == table.T).all():
        if triples == n**3 and (table != table[0, 0]).any():
            return replace(_semigroup(report), notes=("The answer ignores one of the pair.",))
        verdict = "No operation was found: the model's answer ignores one of the pair, or both."
        return replace(report, verdict=verdict)
    if not missing and (fit := _exact_fit(table)):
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
        fits += _near_fits(table, rng)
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


def _associative_triples(table: np.ndarray) -> int:
    """Count the triples with (ab)c = a(bc). One that meets an entry of -1 does not count."""
    first, second = (np.pad(table, (0, 1), constant_values=-1).astype(np.int16) for _ in range(2))
    second[second < 0] = -2
    return sum(
        int(np.count_nonzero(first[row, :-1] == other.take(table)))
        for row, other in zip(table, second, strict=False)
    )


def _repeats(table: np.ndarray) -> int:
    """Count entries that must change before no row, or no column, lacks an answer."""
    n, lines = len(table), np.arange(len(table))
    return max(int((_tally(line, table, n) == 0).sum()) for line in (lines[:, None], lines))


def _exact_fit(table: np.ndarray) -> Fit | None:
    """Return the group that a Latin square is isotopic to, or None if there is none.

    Relabelling by one row and one column gives a table with an identity. By Albert's theorem, it
    is associative exactly when the square is isotopic to a group.
    """
    # If only the answers are relabelled, a row equal to its column belongs to a central element.
    # The identity, if there is one, needs no relabelling at all.
    central = (table == table.T).all(axis=1)
    unit = int(np.argmax(central * (1 + (table == np.arange(len(table))).all(axis=1))))
    left, right = table[:, unit], table[unit]
    group = table[np.ix_(inverse(left), inverse(right))]
    return Fit(group, left, right, 0) if _associative_triples(group) == len(table) ** 3 else None


def _near_fits(table: np.ndarray, rng: np.random.Generator) -> Iterator[Fit]:
    """Search once, and yield the group that was found as itself, and then relabelled."""
    n, known, lines = len(table), table >= 0, np.arange(len(table))
    # A model's favourite wrong answer would outvote the rest, so much repeated ones are left out.
    counts = (_tally(line, table, n)[line, table] for line in (lines[:, None], lines))
    if (group := _symmetries(np.where(np.maximum(*counts) > 2, -1, table), rng)) is None:
        return
    on_left = inverse(group)  # on_left[g, gh] = h
    on_right = inverse(np.ascontiguousarray(group.T))  # on_right[h, gh] = g

    def row_votes(right: np.ndarray) -> np.ndarray:
        return _tally(lines[:, None], np.where(known, on_right[right, table], -1), n)

    # With e as the identity, the same permutations give the product a e⁻¹ b.
    unit = row_votes(lines)[group, lines[:, None]].sum(axis=0).argmax()
    plain = group[on_right[unit]]
    yield Fit(plain, lines, lines, int((plain != table).sum()))

    starts = (row_votes(table[row]) for row in rng.permutation(n)[:8])
    votes = max(starts, key=lambda votes: votes.max(axis=1).sum())
    for _ in range(2):
        left = _match(votes)
        right = _match(_tally(lines, np.where(known, on_left[left[:, None], table], -1), n))
        votes = row_votes(right)
    square = group[np.ix_(left, right)]
    if (square != plain).any() and (fit := _exact_fit(square)):
        yield fit._replace(differing=int((square != table).sum()))


def _symmetries(table: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return a group's table with identity 0, whose rows nearly map the table's rows to rows."""
    n, failures = len(table), 0
    generators: list[np.ndarray] = []
    found = {0: np.arange(n)}
    while len(found) < n:
        first, second = table[rng.choice(n, size=2, replace=False)]
        guess = _corrected(table, _move(first, second))
        if guess[0] not in found and (larger := _generate([*generators, guess])):
            generators, found = [*generators, guess], larger
        elif (failures := failures + 1) > _MAX_FAILURES:
            return None
    return np.array([found[element] for element in range(n)])


def _corrected(table: np.ndarray, guess: np.ndarray) -> np.ndarray:
    """Pair each row with the one that a permutation of the answers maps it to, and vote again."""
    n, (rows, columns) = len(table), np.nonzero(table >= 0)

    def marks(answers: np.ndarray) -> csr_array:
        return csr_array((np.ones(len(rows)), (rows, columns * n + answers)), shape=(n, n * n))

    answers = table[rows, columns]
    targets = marks(answers).T.tocsr()
    for _ in range(_ROUNDS):
        partners = _match((marks(guess[answers]) @ targets).toarray())
        before, guess = guess, _move(table, table[partners])
        if (before == guess).all():
            break
    return guess


def _generate(permutations: list[np.ndarray]) -> dict[int, np.ndarray] | None:
    """List a group by its elements' images of 0, or return None if two have the same."""
    queue = [np.arange(len(permutations[0]))]
    found = {0: queue[0]}
    for element in queue:
        for product in (permutation[element] for permutation in permutations):
            if (known := found.setdefault(int(product[0]), product)) is product:
                queue.append(product)
            elif (known != product).any():
                return None
    return found


def _tally(first: np.ndarray, second: np.ndarray, n: int) -> np.ndarray:
    """Count each pair of values that are not negative, as (n, n)."""
    pairs = (first * n + second)[(first >= 0) & (second >= 0)]
    return np.bincount(pairs, minlength=n * n).reshape(n, n)


def _move(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Best map one list of answers to another. Like an element of a group, the map fixes none."""
    votes = _tally(first, second, len(first))
    np.fill_diagonal(votes, -first.size)
    return _match(votes)


def _match(votes: np.ndarray) -> np.ndarray:
    """Return the permutation with the most votes."""
    return linear_sum_assignment(votes, maximize=True)[1]
