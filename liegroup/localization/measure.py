"""Find the state at each site of a model, split it into irreps, and swap it for another."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from rnnscope_core.errors import LiegroupError, UnusableModelError
from rnnscope_core.model import SequenceModel, open_model
from rnnscope_core.results import Block, Progress, Result, Table, about, listed, silent

from ..discovery.queries import Model, assumed
from ..inputs import check_seed
from ..statistics import Interval
from .rules import BLOCKS, LATER, Design, Draw, Report, Rule, Trials, rules_of

WHOLE = "whole state"
MAX_NUMBERS = 2**23
_MAX_SITES, _MAX_ABLATED, _KEPT, _LONG_ROWS, _LONG = 32, 16, 1024, 64, (8, 32, 256)
_STUDENT = 2.365  # The 97.5% point, for the 7 degrees of freedom that 8 blocks give.
_FAINT, _SMALL, _MARGIN = 0.01, 0.05, 0.1
_ROLES = {
    "carries": "carries {}: the answers after it follow a swap",
    "displays": "displays {}: the present answer follows a swap",
    "not used": "holds {}, or a part of it, but it is not used: a swap there alone does nothing",
    "cannot tell": "",
    "not found": "",
}
Role = Literal["carries", "displays", "not used", "not found", "cannot tell"]
Figure = tuple[float, Interval]
_UNKNOWN: Figure = math.nan, (math.nan, math.nan)


@dataclass(eq=False, kw_only=True)
class _Figures(Result):
    """By each figure's name: its 95% interval, and its value on an untrained copy of the model."""

    intervals: dict[str, Interval]
    untrained: dict[str, float]

    def _cell(self, name: str) -> str:
        value, (low, high) = getattr(self, name), self.intervals[name]
        return "" if math.isnan(value) else f"{value:z.2f} ({low:z.2f} to {high:z.2f})"

    def _controls(self, *names: str) -> str:
        values = (self.untrained.get(name, math.nan) for name in names)
        return ", ".join("-" if math.isnan(one) else f"{one:z.2f}" for one in values)

    def _blocks(self) -> Iterable[Block]:
        rows = [[name, self._cell(name), self._controls(name)] for name in self.intervals]
        yield Table.of_numbers([getattr(self, "label", ""), "value", "untrained"], rows)


@dataclass(eq=False)
class Irrep(_Figures):
    """The part of a site's means that transforms as one real irreducible representation.

    :doc:`/how-to/localize` defines the fields but for these.

    Attributes
    ----------
    label
        Its ``name``, or else a number. It stays the same between models that share a report.
    explained
        Its share of the site's whole variance.
    ablated, alone
        They are NaN past the 16 largest irreps, and where the state was not found.
    """

    _omitted: ClassVar[tuple[str, ...]] = ("matrices", "readout")

    name: str | None
    label: str
    dimension: int
    type: str
    characters: np.ndarray
    explained: float
    share: float
    ablated: float
    alone: float
    matrices: np.ndarray
    readout: np.ndarray


@dataclass(eq=False)
class SiteReport(_Figures):
    """What one site holds. A figure that does not apply is NaN.

    :doc:`/how-to/localize` defines the ``role``, ``explained`` and the figures of a swap.

    Attributes
    ----------
    mean, basis
        The site's mean, and orthonormal columns that span 99% of the variance of the states' means.
    swap_control
        With no later answer, it equals ``control_now``.
    irreps, ablated_on
        Largest share first, and whether their accuracies are for the answer "now" or "later".
    points, point_states, centres
        Some values in the leading irrep's plane (or the means' leading plane), their states, and
        each state's mean there. Row i of ``centres`` is the result's ``states[i]``.
    """

    _omitted: ClassVar[tuple[str, ...]] = ("mean", "basis")

    name: str
    role: Role
    explained: float
    swap_now: float
    swap_later: float
    swap_next: float
    control_now: float
    swap_control: float
    changed_later: float
    moved: float
    mean: np.ndarray
    basis: np.ndarray
    irreps: tuple[Irrep, ...]
    ablated_on: str | None
    points: np.ndarray
    point_states: np.ndarray
    centres: np.ndarray


@dataclass(eq=False)
class Drift(_Figures):
    """The best site after ``length`` words. :doc:`/how-to/localize` defines the figures."""

    length: int
    distance: float
    accuracy: float
    restored: float


@dataclass(eq=False)
class Localization(_Figures):
    """Where a model keeps a report's state. Every figure has ``intervals`` and ``untrained``.

    Attributes
    ----------
    sites, best
        Each :class:`SiteReport` by name, and the one that carries the state best. Failing that it
        is the first that displays it, and then the one that explains most.
    accuracy, chance
        How often the unedited model gives the report's answer, and how often a guess would.
    states, length
        The states that were looked for, and the most words read before a swap.
    conjugacy_classes, matrices
        Each class's order of elements and size. The words' matrices, by each irrep's label.
    drift
        A :class:`Drift` for each of some lengths, if a site carries the state along a sequence.
    operands
        For a model of pairs this result is about the product, and these are about "a" and "b".
    """

    format: ClassVar[str] = "liegroup.localization"

    verdict: str
    sites: dict[str, SiteReport]
    best_site: str
    accuracy: float
    chance: float
    states: np.ndarray | None
    length: int
    conjugacy_classes: list[list[int]]
    matrices: dict[str, np.ndarray]
    drift: tuple[Drift, ...]
    notes: tuple[str, ...]
    operands: dict[str, "Localization"] = field(default_factory=dict)

    @property
    def best(self) -> SiteReport:
        """The site that the verdict is about."""
        return self.sites[self.best_site]

    def _blocks(self) -> Iterator[Block]:
        def table(heads: list[str], names: list[str], rows: Iterable[tuple[Any, ...]]) -> Table:
            cells = [[*rest, *map(one._cell, names), one._controls(*names)] for one, *rest in rows]
            return Table.of_numbers([*heads, *names, "untrained"], cells, range(len(heads)))

        yield self.verdict
        sites = self.sites.values()
        yield table(["site", "role"], ["explained"], [(one, one.name, one.role) for one in sites])
        for names in (["swap_now", "control_now"], ["swap_later", "swap_control"]):
            if rows := [(one, one.name) for one in sites if one._cell(names[0])]:
                yield table(["site"], names, rows)
        if shown := [(one, one.label) for one in self.best.irreps if one._cell("ablated")]:
            yield f"The irreps at {self.best_site}, and the accuracy without each or with it alone."
            yield table(["irrep"], ["share", "ablated", "alone"], shown)
        if self.drift:
            yield f"Drift at {self.best_site}. Restored is with moves to the nearest mean."
            lengths = [(one, one.length) for one in self.drift]
            yield table(["length"], ["distance", "accuracy", "restored"], lengths)
        yield 'Under "untrained" are the same figures, in order, for a copy with fresh weights.'
        yield from (*(one.verdict for one in self.operands.values()), *self.notes)


def localize(
    model: Model,
    report: Report,
    *,
    sites: str | Iterable[str] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Localization:
    """Find where a model keeps the state that a report describes, and test that it uses it.

    Let M[q] be a site's mean in state q. A *swap* adds M[g] − M[q] to the site after one word, and
    asks whether the answers become those of state g. :doc:`/how-to/localize` gives the method.

    Parameters
    ----------
    model
        A torch module or a Hugging Face model. A plain function has no sites.
    report
        From ``discover_automaton`` (or one of its ``approximations``), ``discover_operation`` or
        ``discover_representation``. It may be about another model that reads the same words.
    sites
        Names from ``open_model(model).sites``, or "whole state" for all the recurrent states
        together. By default up to 32 are taken: the states, and then the outermost layers.
    seed
        Fixes the sequences, the random shifts and the untrained copy.
    progress
        Called with a stage's name, the sites done and their number.
    """
    rng = np.random.default_rng(check_seed(seed))
    with (opened := open_model(model)).running():
        rules = rules_of(opened, report, rng)
        chosen, notes = _choose(opened, sites, max(rule.size for rule in rules))
        twin = rules[0].queries.model.untrained(seed)
        if twin is None:
            notes.append("The model has no weights, so there is no untrained control.")
        notes += assumed(opened)
        with (twin or opened).running():
            found = [_localize(rule, twin, chosen, notes, progress or silent) for rule in rules]
    found[0].operands = dict(zip("ab", found[1:], strict=False))
    return found[0]


def _choose(model: SequenceModel, asked: Any, size: int) -> tuple[dict[str, list[str]], list[str]]:
    """Return the parts of each site to look at, and a note on those left out."""
    known = {name: [name] for name in model.sites}
    states = [name for name, site in model.sites.items() if site.kind == "state"]
    known |= {WHOLE: states} if len(states) > 1 or (states and asked is not None) else {}
    if not known:
        raise LiegroupError(
            "the model has no site to read: it needs layers that take whole batches"
        )

    def fits(names: list[str]) -> bool:
        shapes = (model.sites[part].shape for name in names for part in known[name])
        return max(size, _KEPT // BLOCKS) * sum(map(math.prod, shapes)) <= MAX_NUMBERS

    names: list[str] = []
    if asked is None:
        for name in sorted(known, key=lambda one: (one != WHOLE, one.count("."))):
            names += [name] * (len(names) < _MAX_SITES and fits([*names, name]))
    else:
        names = list(asked) if isinstance(asked, Iterable) and type(asked) is not str else [asked]
        if not names or not all(isinstance(name, str) and name in known for name in names):
            raise LiegroupError(
                f"sites must be among {listed(list(known)[:40])}; got {asked!r:.80}"
            )
    if not (names and fits(names)):
        raise LiegroupError(
            f"the states times the sites' widths must be at most {MAX_NUMBERS:,}; give fewer sites"
        )
    note = f"Only {len(names)} of the {len(known)} sites were tried. To choose them, pass sites."
    chosen = {name: parts for name, parts in known.items() if name in names}
    return chosen, [note] * (asked is None and len(names) < len(known))


class _Probe:
    """One model's means at each site, and what follows from editing it along them."""

    def __init__(self, rule: Rule, model: SequenceModel, parts: list[str], design: Design) -> None:
        self.rule, self.model, (draw, blocks, matrix) = rule, model, design
        widths = {part: math.prod(model.sites[part].shape) for part in parts}
        shown = np.sort(rule.rng.permutation(len(blocks))[:_KEPT])
        self.sample = {part: np.zeros((len(shown), n)) for part, n in widths.items()}
        self.sample_states = draw.states[shown]
        fits = {part: np.zeros((matrix.shape[0], n)) for part, n in widths.items()}
        self.sums = {part: np.zeros((BLOCKS, n)) for part, n in widths.items()}
        self.squares = {part: np.zeros(BLOCKS) for part in parts}

        def keep(part: str, rows: np.ndarray, values: np.ndarray) -> None:
            if not np.isfinite(values).all():  # Such as logits with a mask.
                values = np.where(np.isfinite(values), values, 0)
            weights = np.eye(BLOCKS)[:, blocks[rows]] * BLOCKS / len(blocks)
            used = np.unique((columns := matrix[:, rows]).indices)
            fits[part][used] += columns[used] @ values
            self.sums[part] += weights @ values
            self.squares[part] += weights @ np.square(values).sum(axis=1)
            _, here, there = np.intersect1d(rows, shown, return_indices=True)
            self.sample[part][there] = values[here]

        stops = rule.stops(draw, "now")
        own = [part for part in parts if not model.sites[part].path]  # These need a run by steps.
        for some in filter(None, (own, [part for part in parts if part not in own])):
            rule.run(model, draw, stops, some, keep)
        self.blocks = {part: one.reshape(BLOCKS, rule.size, -1) for part, one in fits.items()}
        for one in self.blocks.values() if draw.states.ndim == 1 else ():
            one -= one.mean(axis=1, keepdims=True)
        self.means = {part: one.mean(axis=0) for part, one in self.blocks.items()}
        self.centre = {part: one.mean(axis=0) for part, one in self.sums.items()}
        self._plain: dict[int, np.ndarray] = {}
        self._weighted: dict[str, np.ndarray] = {}

    def shares(self, parts: list[str]) -> tuple[Figure, list[dict[str, Figure]]]:
        """Return the variance explained, in all and by each irrep.

        Each block's means are multiplied by the other blocks', so that their noise adds nothing.
        """
        blocks, sums = _joined(self.blocks, parts), _joined(self.sums, parts)
        squares = np.asarray(sum(self.squares[part] for part in parts))
        variance = np.r_[squares.mean(), (squares.sum() - squares) / (BLOCKS - 1)] - _crossed(sums)
        variance[variance <= 1e-12 * squares.mean()] = math.inf  # A constant explains nothing.
        whole, group = _crossed(blocks) / self.rule.size, self.rule.group
        explained, irreps = _jackknife(whole / variance), []
        for one in group.components if group else ():
            part = _crossed(one.onto @ blocks) / self.rule.size
            share = _jackknife(part / whole) if explained[1][0] > 0 else _UNKNOWN
            irreps.append({"explained": _jackknife(part / variance), "share": share})
        return explained, irreps

    def plain(self, trials: Trials) -> np.ndarray:
        """Return the outputs with no edit."""
        if id(trials) not in self._plain:
            self._plain[id(trials)] = self.rule.run(self.model, trials.draw, trials.stops)
        return self._plain[id(trials)]

    def hits(self, outputs: np.ndarray, wanted: np.ndarray) -> Figure:
        """Return how often the outputs give the answers wanted."""
        return _wilson(self.rule.agree(self.rule.classify(outputs), wanted))

    def shifted(self, parts: list[str], trials: Trials, *shifts: np.ndarray) -> list[np.ndarray]:
        """Return the outputs with each of the shifts, on as many trials as they have rows."""
        edges = np.cumsum([self.means[part].shape[1] for part in parts])[:-1]
        pieces = dict(zip(parts, np.split(np.vstack(shifts), edges, axis=1), strict=True))
        rows = np.tile(np.arange(len(shifts[0])), len(shifts))
        draw, stops = Draw(*(one[rows] for one in trials.draw)), trials.stops[rows]
        found = self.rule.run(
            self.model, draw, stops, parts, lambda part, at, values: values + pieces[part][at]
        )
        return np.split(found, len(shifts))

    def swaps(self, parts: list[str], trials: dict[str, Trials], rows: int) -> dict[str, Figure]:
        """Swap the state, now and later, beside a random shift."""
        rule, means, moved = self.rule, _joined(self.means, parts), []
        names = "swap_now", "control_now", "swap_later", "swap_control", "changed_later"
        found = dict.fromkeys((*names, "swap_next"), _UNKNOWN)
        for kind, one in trials.items():
            shift = (rule.mean(means, one.targets) - rule.mean(means, one.draw.states))[:rows]
            noise = rule.rng.normal(size=shift.shape)
            noise *= (np.linalg.norm(shift, axis=1) / np.linalg.norm(noise, axis=1))[:, None]
            swapped, control = self.shifted(parts, one, shift, noise)
            found[f"swap_{kind}"] = self.hits(swapped, one.new[:rows])
            found["swap_control"] = self.hits(control, one.new[:rows])
            plain = self.plain(one)[:rows]
            changed = ~rule.agree(rule.classify(swapped), rule.classify(plain))
            if kind == "now":
                found["control_now"] = found["swap_control"]
            else:
                found["changed_later"] = _wilson(changed)
                if (soon := np.flatnonzero((one.stops - one.draw.cuts)[:rows] <= 1)).size:
                    found["swap_next"] = self.hits(swapped[soon], one.new[soon])
            before, after = np.nan_to_num([plain, swapped], neginf=0)
            far = np.square(after - before).sum(axis=1) > _SMALL**2 * before.var(axis=0).sum()
            moved.append(_wilson(far | changed))
        return found | {"moved": max(moved, default=_UNKNOWN)}

    def ablate(
        self, parts: list[str], trials: Trials | None, onto: np.ndarray, rows: int
    ) -> dict[str, Figure]:
        """Take one irrep's part out of the site, and then all the others, if there are trials."""
        if trials is None:
            return {"ablated": _UNKNOWN, "alone": _UNKNOWN}
        means, states = _joined(self.means, parts), trials.draw.states[:rows]
        part, wanted = onto[:, states].T @ (onto @ means), trials.old[:rows]
        ablated, alone = self.shifted(parts, trials, -part, part - means[states])
        return {"ablated": self.hits(ablated, wanted), "alone": self.hits(alone, wanted)}

    def restore(self, part: str, _: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Move values to the nearest mean. A direction in which they scatter counts for less."""
        means, centre = self.means[part], self.centre[part]
        if part not in self._weighted:
            scatter = self.sample[part] - centre - self.rule.mean(means, self.sample_states)
            _, spreads, axes = np.linalg.svd(scatter, full_matrices=False)
            floor = 0.01 * np.square(self.sample[part] - centre).sum() / len(centre) or 1
            self._weighted[part] = means - means @ axes.T * spreads**2 / (spreads**2 + floor) @ axes
        return centre + self.rule.nearest(means, self._weighted[part], values - centre)

    def drift(self, parts: list[str], draw: Draw) -> dict[str, Figure]:
        """Read long sequences as they are, and again with moves to the nearest mean."""
        rule, squares = self.rule, np.zeros(len(draw.cuts))
        spread = np.square(_joined(self.means, parts)).sum() / rule.size

        def keep(part: str, rows: np.ndarray, values: np.ndarray) -> None:
            mean = self.centre[part] + rule.mean(self.means[part], draw.states[rows])
            squares[rows] += np.square(values - mean).sum(axis=1) / (spread or math.nan)

        wanted = rule.expected(draw, draw.states, draw.cuts)
        plain = rule.run(self.model, draw, draw.cuts, parts, keep)
        restored = rule.run(self.model, draw, draw.cuts, parts, self.restore, LATER)
        distance, half = np.sqrt(squares).mean(), 2 * np.sqrt(squares).std() / len(squares) ** 0.5
        return {
            "distance": (float(distance), (float(distance - half), float(distance + half))),
            "accuracy": self.hits(plain, wanted),
            "restored": self.hits(restored, wanted),
        }


def _localize(
    rule: Rule,
    untrained: SequenceModel | None,
    chosen: dict[str, list[str]],
    notes: list[str],
    progress: Progress,
) -> Localization:
    model, design = rule.queries.model, rule.design()
    parts = list(dict.fromkeys(part for some in chosen.values() for part in some))
    trials = {kind: drawn for kind in rule.kinds if (drawn := rule.trials(kind))}
    if not trials:
        raise LiegroupError("nearly all states give the same answers, so a swap would show nothing")
    first, probe = next(iter(trials.values())), _Probe(rule, model, parts, design)
    probes, notes = [probe], [*rule.notes, *notes]
    if untrained:
        try:
            probes.append(_Probe(rule, untrained, parts, design))
        except (UnusableModelError, KeyError) as error:  # It may overflow, or lack a site.
            notes.append(f"There is no untrained control, as the copy failed: {error!r:.100}.")
    others = (np.roll(first.old, by, axis=0) for by in range(1, 32))
    chance = float(np.mean([rule.agree(one, first.old) for one in others]))
    sites = {}
    for name, some in chosen.items():
        last_only = "now" in rule.kinds and not model.sites[some[0]].every_position
        own = {kind: one for kind, one in trials.items() if kind == "now" or not last_only}
        sites[name] = _site(name, some, probes, own, chance)
        progress(f"sites, for {rule.subject}", len(sites), len(chosen))

    def rank(site: SiteReport) -> tuple[float, ...]:
        by_role = {"carries": site.swap_later, "displays": -list(sites).index(site.name)}
        return -list(_ROLES).index(site.role), by_role.get(site.role, 0), site.explained

    best, drift, group = max(sites.values(), key=rank), [], rule.group
    if best.role == "carries" and len(rule.kinds) == 2:
        for length in sorted({rule.queries.longest(max(one, rule.length)) for one in _LONG}):
            draw = rule.draw(_LONG_ROWS, length)
            few = Draw(*(one[: _LONG_ROWS // 2] for one in draw))
            pairs = zip(probes, (draw, few), strict=False)
            found = [one.drift(chosen[best.name], rows) for one, rows in pairs]
            drift.append(Drift(length, **_fields(found)))
    accuracy = _fields([{"accuracy": one.hits(one.plain(first), first.old)} for one in probes])
    if rule.queries.suffix and len(rule.kinds) == 2:
        notes.append("Sites were read at a word's last id. The suffix's own were not tried.")
    return Localization(
        about(model.subject, _verdict(rule, best, sites, accuracy["accuracy"])),
        sites,
        best.name,
        chance=chance,
        states=getattr(rule, "states", None),
        length=int(rule.stops(design[0], "now").max()),
        conjugacy_classes=np.c_[group.orders, group.class_sizes][group.leaders].tolist()
        if group
        else [],
        matrices={one.label: one.matrices for one in best.irreps},
        drift=tuple(drift),
        notes=tuple(notes),
        **accuracy,
    )


def _site(
    name: str, parts: list[str], probes: list[_Probe], trials: dict[str, Trials], chance: float
) -> SiteReport:
    probe, rule, group = probes[0], probes[0].rule, probes[0].rule.group
    sized = list(zip(probes, (256, 64), strict=False))  # A control needs fewer trials.
    shares = [one.shares(parts) for one in probes]
    found = [
        {"explained": share[0]} | one.swaps(parts, trials, rows)
        for (one, rows), share in zip(sized, shares, strict=True)
    ]
    later, means = trials.get("later"), _joined(probe.means, parts)
    unedited = probe.hits(probe.plain(later), later.new)[0] if later else 0
    role = _role(found[0], max(chance, unedited))
    if later and not rule.shows_soon and role in ("displays", "not used"):
        role = "cannot tell"
    acts_later = role == "carries" or probe.model.sites[parts[0]].kind == "state"
    kinds = sorted(trials, reverse=not acts_later) if group and role != "not found" else []
    left, spreads, axes = np.linalg.svd(means, full_matrices=False)
    kept = np.cumsum(spreads**2) - spreads**2 < 0.99 * np.square(spreads).sum()
    irreps, leading = [], means
    order = np.argsort([-one["explained"][0] for one in shares[0][1]], kind="stable")
    strong = spreads > 1e-4 * spreads[0]
    for place, at in enumerate(order if group else ()):
        assert group is not None
        one = group.components[at]
        tested = trials[kinds[0]] if kinds and place < _MAX_ABLATED else None
        figures = [
            share[1][at] | each.ablate(parts, tested, one.onto, rows // 2)
            for (each, rows), share in zip(sized, shares, strict=True)
        ]
        places = left[:, strong].T @ group.coordinates(one, means)
        irreps.append(
            Irrep(
                one.name,
                one.label,
                one.action.shape[1],
                one.type,
                one.characters,
                matrices=one.action[group.words].transpose(0, 2, 1),
                readout=axes[strong].T @ (places / spreads[strong, None]),
                **_fields(figures),
            )
        )
        if not place:  # The rest only gives an irrep of dimension 1 a second axis.
            leading = one.onto.T @ (one.onto @ means) + 1e-3 * means
    plane, mean = np.zeros((means.shape[1], 2)), _joined(probe.centre, parts)
    plane[:, : min(2, len(axes))] = np.linalg.svd(leading, full_matrices=False)[2][:2].T
    finite = (states := probe.sample_states[::4]).ndim == 1
    return SiteReport(
        name,
        role,
        mean=mean,
        basis=axes[kept & (role != "not found")].T,
        irreps=tuple(irreps),
        ablated_on=kinds[0] if kinds else None,
        points=(_joined(probe.sample, parts)[::4] - mean) @ plane,
        point_states=rule.states[states] if finite else states,
        centres=means @ plane if finite else np.empty((0, 2)),
        **_fields(found),
    )


def _role(found: dict[str, Figure], chance: float) -> Role:
    """Judge by the ends of the intervals. A comparison with NaN, for a test not made, is false."""
    low, high = ({name: one[1][end] for name, one in found.items()} for end in (0, 1))
    now, later = low["swap_now"] > high["control_now"], low["swap_later"] > high["swap_control"]
    enough = max(0.5, chance + _MARGIN)
    if later and (low["swap_later"] > enough or low["swap_next"] > enough):
        return "carries"
    if now and low["swap_now"] > enough and not high["changed_later"] > _MARGIN:
        return "displays"
    if low["explained"] <= _FAINT and high["explained"] < _SMALL and not (now or later):
        return "not found"
    return "not used" if low["explained"] > _SMALL > high["moved"] else "cannot tell"


def _verdict(rule: Rule, best: SiteReport, sites: dict[str, SiteReport], accuracy: float) -> str:
    subject, reach = rule.subject, LATER * (len(rule.kinds) == 2)
    if best.role == "not found":
        text = f"The search did not find {subject}: it explains under 5% at every site tried."
    elif best.role == "cannot tell":
        text = (
            f"The tests cannot tell where the model keeps {subject}. At {best.name} it explains "
            f"{best._cell('explained')} of the variance, but a swap has no clear result."
        )
    else:
        swap = "swap_later" if best.role == "carries" else "swap_now"
        control = best.swap_control if best.role == "carries" else best.control_now
        text = f"The site {best.name} {_ROLES[best.role].format(subject)}."
        if best.role != "not used":
            text += (
                f" That held in {getattr(best, swap):.0%} of the trials, against {control:.0%} for "
                "a random shift."
            )
        if best.intervals["swap_next"][0] > best.intervals["swap_later"][1]:
            text += f" It held in {best.swap_next:.0%} for the very next word, and then fades."
        if best.role == "displays" and best._cell("swap_later"):
            text += f" A later answer changed in only {best.changed_later:.0%}."
        text += f" The variance explained there is {best.explained:.0%}."
        if best.irreps and (top := best.irreps[0]).share > 0:
            text += f" The largest irrep ({top.label}) has {min(top.share, 1):.0%} of that."
        if best.role != "not used" and best.untrained.get(swap, 0) > best.intervals[swap][0]:
            text += " An untrained copy does as well, so this is no sign of learning."
    for role, clause in (("displays", "only displayed"), ("not used", "readable but not used")):
        if others := [name for name, one in sites.items() if one.role == role and one is not best]:
            text += f" It is {clause} at {_some(others)}."
    negative = (one for one in sites.values() if one.role in ("displays", "not used"))
    if reach and any(one._cell("swap_later") for one in negative):
        text += f" Answers were followed for {reach} words after a swap."
    unclear = [name for name, one in sites.items() if one.role == "cannot tell"]
    if unclear and best.role in ("displays", "not used"):
        text += f" The tests cannot tell what happens at {_some(unclear)}."
    if accuracy < 0.9:
        text += f" The model gives the report's answer in only {accuracy:.0%} of the trials."
    return text


def _some(names: list[str]) -> str:
    return listed(names[:6] + ["others"] * (len(names) > 6))


def _fields(found: Sequence[dict[str, Figure]]) -> dict[str, Any]:
    """Turn the model's figures, and any untrained copy's, into a result's fields."""
    values = [{name: figure[0] for name, figure in one.items()} for one in found]
    intervals = {name: figure[1] for name, figure in found[0].items()}
    return {**values[0], "intervals": intervals, "untrained": (*values, {})[1]}


def _joined(arrays: dict[str, np.ndarray], parts: list[str]) -> np.ndarray:
    return np.concatenate([arrays[part] for part in parts], axis=-1)


def _crossed(blocks: np.ndarray) -> np.ndarray:
    """Return the mean product of two different blocks: of all, and then without each in turn."""
    products = (flat := blocks.reshape(BLOCKS, -1)) @ flat.T
    rows = products.sum(axis=1) - products.diagonal()
    return np.r_[rows.sum() / BLOCKS, (rows.sum() - 2 * rows) / (BLOCKS - 2)] / (BLOCKS - 1)


def _jackknife(values: np.ndarray) -> Figure:
    value, half = float(values[0]), _STUDENT * float(values[1:].std()) * (BLOCKS - 1) ** 0.5
    return value, (value - half, value + half)


def _wilson(hits: np.ndarray) -> Figure:
    share, pull = float(hits.mean()), 1.96**2 / len(hits)
    middle, half = share + pull / 2, math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return share, (max((middle - half) / (1 + pull), 0), min((middle + half) / (1 + pull), 1))
