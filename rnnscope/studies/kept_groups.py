"""Where trained networks keep a group: the tables, the picture and the ledger's evidence.

``benchmarks/where_groups_are_kept.py`` makes the results, a record for each network. A measured
figure is stored as its value, the ends of its 95% interval, and its value on an untrained copy.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rnnscope.report.figures import subplots
from rnnscope.runner.folder import Row
from rnnscope_core.results import Table

from .intervals import group_by
from .registry import SHIPPED

STORED = SHIPPED / "where-groups-are-kept.json"

_GROUP, _RECIPE = itemgetter("group"), itemgetter("group", "name")
_VALUE, _UNTRAINED = 0, 3
_FAINT = 0.01  # Where the element explains less, the irreps' shares are noise.
_UNTRAINED_HEADS = ("untrained: explained", "untrained: later swap")
_CELLS = {"gru": "GRU", "lstm": "LSTM", "deltanet-2-negative": "DeltaNet"}
_NAMES = _CELLS | {"transformer": "Transformer", "mamba": "Mamba"}


def load(path: Path = STORED) -> list[Row]:
    """Return a row for each network, with the figures of its whole state if it has one."""
    return [
        {"group": one["task"].removesuffix("-generators"), "name": _NAMES[one["model"]]}
        | one
        | one["sites"].get("whole state", {})
        for one in json.loads(path.read_text("utf-8"))
    ]


def _cells(networks: list[Row]) -> list[Row]:
    return [one for one in networks if one["model"] in _CELLS]


def _values(rows: Iterable[Row], name: str, at: int = _VALUE) -> list[float]:
    return [row[name][at] for row in rows]


def _each(values: Iterable[float | None], form: str = "z.2f") -> str:
    return ", ".join("-" if one is None else format(one, form) for one in values)


def _range(values: Iterable[float | None], form: str = "z.2f") -> str:
    known = sorted(one for one in values if one is not None)
    return " to ".join(dict.fromkeys(format(one, form) for one in known[:1] + known[-1:])) or "-"


def _even_shares(network: Row) -> dict[str, float]:
    """Return each irrep's share of unrelated random means. These groups' irreps are real."""
    squares = sorted((one["dimension"] ** 2, label) for label, one in network["irreps"].items())
    total = sum(square for square, _ in squares)
    return {label: square / total for square, label in squares}


def tables(networks: list[Row]) -> Iterator[Table]:
    """Give the tables. A list in a cell has one entry for each seed, and a range spans them all."""
    heads, rows = ["group", "model", "learned", "lowest accuracy", "at the training length"], []
    for recipe, seeds in group_by(networks, _RECIPE).items():
        learned = ", ".join("yes" if one["learned"] else "no" for one in seeds)
        scores = (_each((one[x] for one in seeds), ".1%") for x in ("accuracy", "final_accuracy"))
        rows.append([*recipe, learned, *scores])
    yield Table.of_numbers(heads, rows, range(3))

    heads, rows = ["group", "cell", "explained", "dimensions", "later swap", "random shift"], []
    for recipe, seeds in group_by(_cells(networks), _RECIPE).items():
        explained, later = (_each(_values(seeds, x)) for x in ("explained", "swap_later"))
        sizes = f"{_each((one['dimension'] for one in seeds), 'd')} of {seeds[0]['size']}"
        control = _range(_values(seeds, "swap_control"))
        rows.append([*recipe, explained, sizes, later, control, *_untrained(seeds)])
    yield Table.of_numbers([*heads, *_UNTRAINED_HEADS], rows, (0, 1))

    yield from map(_irreps_table, group_by(_cells(networks), _GROUP).values())
    others = [one for one in networks if one["model"] not in _CELLS]
    yield _sites_table([one for one in others if one["learned"]], "learned on short input")
    yield _sites_table([one for one in others if not one["learned"]], "did not learn")

    heads = ["cell", "whole state", "in the subspace", "there, without the inverse"]
    parts, tested = ("whole", "subspace", "not_undone"), (x for x in networks if "inverse" in x)
    rows = [
        [name, *(_each((one["inverse"][x] for one in seeds), ".0%") for x in parts)]
        for (_, name), seeds in group_by(tested, _RECIPE).items()
    ]
    yield Table.of_numbers(heads, rows)


def _irreps_table(networks: list[Row]) -> Table:
    even, rows, untrained = _even_shares(networks[0]), [], []
    for (_, name), seeds in group_by(networks, _RECIPE).items():
        irreps = [[one["irreps"][label] for one in seeds] for label in even]
        ends = np.array([one["share"][1:3] for each in irreps for one in each], float)
        by_seed = zip(*irreps, strict=True)
        largest = [max(each, key=lambda one: one["share"][_VALUE] or 0) for each in by_seed]
        shares = (_each(_values(each, "share")) for each in irreps)
        edited = (_each(_values(largest, x)) for x in ("ablated", "alone"))
        rows.append([name, *shares, f"±{np.diff(ends).max() / 2:.3f}", *edited])
        if min(_values(seeds, "explained", _UNTRAINED)) > _FAINT:
            shares = (_each(_values(each, "share", _UNTRAINED)) for each in irreps)
            untrained.append([f"untrained {name}", *shares, "", "", ""])
    random = ["random means", *(f"{share:.2f}" for share in even.values()), "", "", ""]
    heads = [*even, "widest interval", "without the largest", "with it alone"]
    title = f"cell on {networks[0]['group']}"
    return Table.of_numbers([title, *heads], [*rows, *untrained, random])


def _sites_table(networks: list[Row], title: str) -> Table:
    names, rows = ("explained", "swap_now", "swap_later", "swap_control"), []
    for (group, name), seeds in group_by(networks, _RECIPE).items():
        for label in seeds[0]["sites"]:
            sites = [one["sites"][label] for one in seeds]
            counts = Counter(site["role"] for site in sites)
            roles = ", ".join(f"{role} ({count})" for role, count in counts.items())
            figures = [_range(_values(sites, x)) for x in names]
            rows.append([f"{name} on {group}", label, roles, *figures, *_untrained(sites)])
    heads = [title, "site", "role", "explained", "present swap", "later swap", "random shift"]
    return Table.of_numbers([*heads, *_UNTRAINED_HEADS], rows, range(3))


def _untrained(sites: list[Row]) -> list[str]:
    return [_range(_values(sites, name, _UNTRAINED)) for name in ("explained", "swap_later")]


def draw(networks: list[Row]) -> Figure:
    """Draw a row for each group: each cell's irreps, and its later swap beside the controls."""
    groups = group_by(_cells(networks), _GROUP)
    figure, panels = subplots(10, 3.3 * len(groups), len(groups), 2, squeeze=False, sharey=True)
    for (left, right), (group, own) in zip(panels, groups.items(), strict=True):
        places = np.arange(len(own)) + 1.5 * np.cumsum([not one["seed"] for one in own])
        bottom = np.zeros(len(own) + 1)
        for label, even in _even_shares(own[0]).items():
            shares = [max(one["irreps"][label]["share"][_VALUE] or 0, 0) for one in own]
            left.bar([*places, places[-1] + 2.5], [*shares, even], bottom=bottom, label=label)
            bottom += [*shares, even]
        value, low, high, untrained = np.array([one["swap_later"] for one in own], float).T
        errors = np.clip([value - low, high - value], 0, None)
        right.errorbar(places, value, errors, fmt="ko", label="swap, with 95% interval")
        right.plot(places, _values(own, "swap_control"), "C3x", label="random shift")
        right.plot(places, untrained, "o", c="C7", mfc="none", label="swap, untrained")
        right.axhline(own[0]["chance"], c="C7", linestyle=":", label="chance")
        marks = [f"{one['seed']}{'*' * (not one['learned'])}" for one in own]
        for at, one in enumerate(own):
            marks[at] += f"\n{one['name']}" * (one["seed"] == 1)
        left.set_xticks([*places, places[-1] + 2.5], [*marks, "random\nmeans"])
        right.set_xticks(places, marks)
        left.set(title=f"{group}: the irreps in the state", yticks=[0, 0.25, 0.5, 0.75, 1])
        left.set(ylabel="share of the explained variance", ylim=(-0.03, 1.3))
        right.set(title=f"{group}: do later answers follow a swap?", ylabel="share of the trials")
        for axes in (left, right):
            axes.legend(loc="upper center", ncols=2, fontsize="small", frameon=False)
    failed = not all(one["learned"] for one in _cells(networks))
    figure.supxlabel("seed" + " (* did not learn the group)" * failed, fontsize="medium")
    return figure


def _learners() -> tuple[str, list[Row]]:
    learned = [one for one in _cells(load()) if one["learned"]]
    groups = " or ".join(group_by(learned, _GROUP))
    return f"In {len(learned)} networks that learned to multiply in {groups}", learned


def on_the_group() -> str:
    """Say what is left of the claim that words form a group, where the task is a group."""
    opening, learned = _learners()
    losses = [one["inverse"]["whole"] for one in learned if "inverse" in one]
    return (
        f"{opening}, the state does carry the group's element. Yet on S3, a word and its true "
        f"inverse leave the whole state {_range(losses, '.0%')} from where it was."
    )


def on_the_subspace() -> str:
    """Say what is left of the claim that a subspace holds the group, where the task is a group."""
    opening, learned = _learners()
    explained = _range(_values(learned, "explained"), ".0%")
    losses = [one["inverse"]["subspace"] for one in learned if "inverse" in one]
    return (
        f"{opening}, a subspace does hold the group, and explains {explained} of the variance. "
        f"Yet on S3, a word and its true inverse miss by {_range(losses, '.0%')} even there."
    )
