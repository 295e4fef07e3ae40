"""Where trained networks keep a group: the tables, the picture and the ledger's evidence.

``benchmarks/where_groups_are_kept.py`` makes the results, a record for each network. A measured
figure is stored as its value, the ends of its 95% interval, and its value on an untrained copy.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rnnscope.report.figures import subplots
from rnnscope_core.results import Table

from .intervals import group_by
from .registry import SHIPPED

STORED = SHIPPED / "where-groups-are-kept.json"
Network = dict[str, Any]

_STATE = "whole state"
_VALUE, _UNTRAINED = 0, 3
_FAINT = 0.01  # Where the element explains less, the irreps' shares are noise.
_UNTRAINED_HEADS = ("untrained: explained", "untrained: later swap")
_CELLS = {"gru": "GRU", "lstm": "LSTM", "deltanet-2-negative": "DeltaNet"}
_NAMES = _CELLS | {"transformer": "Transformer", "mamba": "Mamba"}


def load(path: Path = STORED) -> list[Network]:
    """Return each network's record."""
    return json.loads(path.read_text("utf-8"))


def _group(network: Network) -> str:
    return network["task"].removesuffix("-generators")


def _cells(networks: Iterable[Network], group: str | None = None) -> list[Network]:
    return [one for one in networks if one["model"] in _CELLS and group in (None, _group(one))]


def _by_recipe(networks: Iterable[Network]) -> dict[tuple[str, str], list[Network]]:
    return group_by(networks, lambda one: (_group(one), _NAMES[one["model"]]))


def _values(sites: Iterable[dict[str, Any]], name: str, at: int = _VALUE) -> list[float]:
    return [site[name][at] for site in sites]


def _each(values: Iterable[float | None], form: str = "z.2f") -> str:
    return ", ".join("-" if one is None else format(one, form) for one in values)


def _range(values: Iterable[float | None], form: str = "z.2f") -> str:
    known = sorted(one for one in values if one is not None)
    return " to ".join(dict.fromkeys(format(one, form) for one in known[:1] + known[-1:])) or "-"


def _irreps(networks: Sequence[Network]) -> list[str]:
    irreps = networks[0]["sites"][_STATE]["irreps"]
    return sorted(irreps, key=lambda label: (irreps[label]["dimension"], label))


def _even_shares(networks: Sequence[Network]) -> np.ndarray:
    """Return the shares that unrelated random means would have. These groups' irreps are real."""
    irreps = networks[0]["sites"][_STATE]["irreps"]
    squares = np.square([irreps[label]["dimension"] for label in _irreps(networks)])
    return squares / squares.sum()


def tables(networks: Sequence[Network]) -> Iterator[Table]:
    """Give the tables. A list in a cell has one entry for each seed, and a range spans them all."""
    heads = ["group", "model", "learned", "lowest accuracy", "at the training length"]
    rows: list[list[str]] = [
        [
            *key,
            ", ".join("yes" if one["learned"] else "no" for one in seeds),
            *(_each((one[x] for one in seeds), ".1%") for x in ("accuracy", "final_accuracy")),
        ]
        for key, seeds in _by_recipe(networks).items()
    ]
    yield Table.of_numbers(heads, rows, range(3))

    heads, rows = ["group", "cell", "explained", "dimensions", "later swap", "random shift"], []
    for key, seeds in _by_recipe(_cells(networks)).items():
        sites = [one["sites"][_STATE] for one in seeds]
        explained, later = (_each(_values(sites, x)) for x in ("explained", "swap_later"))
        sizes = f"{_each((one['dimension'] for one in sites), 'd')} of {sites[0]['size']}"
        control = _range(_values(sites, "swap_control"))
        rows.append([*key, explained, sizes, later, control, *_untrained(sites)])
    yield Table.of_numbers([*heads, *_UNTRAINED_HEADS], rows, (0, 1))

    for group in dict.fromkeys(map(_group, _cells(networks))):
        yield _irreps_table(_cells(networks, group))
    others = [one for one in networks if one["model"] not in _CELLS]
    yield _sites_table([one for one in others if one["learned"]], "learned on short input")
    yield _sites_table([one for one in others if not one["learned"]], "did not learn")

    heads = ["cell", "whole state", "in the subspace", "there, without the inverse"]
    parts = ("whole", "subspace", "not_undone")
    rows = [
        [name, *(_each((one["inverse"][x] for one in seeds), ".0%") for x in parts)]
        for (_, name), seeds in _by_recipe(one for one in networks if "inverse" in one).items()
    ]
    yield Table.of_numbers(heads, rows)


def _irreps_table(networks: Sequence[Network]) -> Table:
    labels, rows = _irreps(networks), []
    for (_, name), seeds in _by_recipe(networks).items():
        irreps = [[one["sites"][_STATE]["irreps"][label] for label in labels] for one in seeds]
        shares = [_each(_values(each, "share")) for each in zip(*irreps, strict=True)]
        ends = np.array([one["share"][1:3] for each in irreps for one in each], float)
        largest = [max(each, key=lambda one: one["share"][_VALUE] or 0) for each in irreps]
        edited = (_each(_values(largest, x)) for x in ("ablated", "alone"))
        rows.append([name, *shares, f"±{np.diff(ends).max() / 2:.3f}", *edited])
    for (_, name), seeds in _by_recipe(networks).items():
        sites = [one["sites"][_STATE] for one in seeds]
        if min(_values(sites, "explained", _UNTRAINED)) > _FAINT:
            parts = ([site["irreps"][label] for site in sites] for label in labels)
            shares = [_each(_values(each, "share", _UNTRAINED)) for each in parts]
            rows.append([f"untrained {name}", *shares, "", "", ""])
    rows.append(["random means", *(f"{one:.2f}" for one in _even_shares(networks)), "", "", ""])
    heads = [*labels, "widest interval", "without the largest", "with it alone"]
    return Table.of_numbers([f"cell on {_group(networks[0])}", *heads], rows)


def _sites_table(networks: Sequence[Network], title: str) -> Table:
    names, rows = ("explained", "swap_now", "swap_later", "swap_control"), []
    for (group, name), seeds in _by_recipe(networks).items():
        for label in seeds[0]["sites"]:
            sites = [one["sites"][label] for one in seeds]
            counts = Counter(site["role"] for site in sites)
            roles = ", ".join(f"{role} ({count})" for role, count in counts.items())
            figures = [_range(_values(sites, x)) for x in names]
            rows.append([f"{name} on {group}", label, roles, *figures, *_untrained(sites)])
    heads = [title, "site", "role", "explained", "present swap", "later swap", "random shift"]
    return Table.of_numbers([*heads, *_UNTRAINED_HEADS], rows, range(3))


def _untrained(sites: Sequence[dict[str, Any]]) -> list[str]:
    return [_range(_values(sites, name, _UNTRAINED)) for name in ("explained", "swap_later")]


def draw(networks: Sequence[Network]) -> Figure:
    """Draw a row for each group: each cell's irreps, and its later swap beside the controls."""
    groups = list(dict.fromkeys(map(_group, _cells(networks))))
    figure, panels = subplots(10, 3.3 * len(groups), len(groups), 2, squeeze=False, sharey=True)
    for (left, right), group in zip(panels, groups, strict=True):
        own = _cells(networks, group)
        places = np.arange(len(own)) + 1.5 * np.cumsum([not one["seed"] for one in own])
        sites, bottom = [one["sites"][_STATE] for one in own], np.zeros(len(own) + 1)
        for label, even in zip(_irreps(own), _even_shares(own), strict=True):
            shares = [max(site["irreps"][label]["share"][_VALUE] or 0, 0) for site in sites]
            left.bar([*places, places[-1] + 2.5], [*shares, even], bottom=bottom, label=label)
            bottom += [*shares, even]
        value, low, high, untrained = np.array([site["swap_later"] for site in sites], float).T
        errors = np.clip([value - low, high - value], 0, None)
        right.errorbar(places, value, errors, fmt="ko", label="swap, with 95% interval")
        right.plot(places, _values(sites, "swap_control"), "C3x", label="random shift")
        right.plot(places, untrained, "o", c="C7", mfc="none", label="swap, untrained")
        right.axhline(own[0]["chance"], c="C7", linestyle=":", label="chance")
        marks = [f"{one['seed']}{'*' * (not one['learned'])}" for one in own]
        for at, one in enumerate(own):
            marks[at] += f"\n{_NAMES[one['model']]}" * (one["seed"] == 1)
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


def _learners() -> tuple[str, list[Network]]:
    networks = _cells(load())
    learned = [one for one in networks if one["learned"]]
    groups = " or ".join(dict.fromkeys(map(_group, networks)))
    return (
        f"For contrast, stored results cover {len(networks)} recurrent networks that were trained "
        f"to multiply in {groups}, of which {len(learned)} learned to."
    ), learned


def on_the_group() -> str:
    """Say what is left of the claim that words form a group, where the task is a group."""
    opening, learned = _learners()
    sites = [one["sites"][_STATE] for one in learned]
    losses = [one["inverse"]["whole"] for one in learned if "inverse" in one]
    return (
        f"{opening} In those, move the state from one element's mean to another's, and later "
        f"answers follow in {_range(_values(sites, 'swap_later'), '.0%')} of the trials, against "
        f"{_range(_values(sites, 'swap_control'), '.0%')} for a random shift. So these means do "
        "stand for the group's elements. Yet on S3, a word and its true inverse leave the whole "
        f"state {_range(losses, '.0%')} from where it was. These groups are finite, and the task "
        "supplies them, so this does not bear on the verdict."
    )


def on_the_subspace() -> str:
    """Say what is left of the claim that a subspace holds the group, where the task is a group."""
    opening, learned = _learners()
    sizes = " and ".join(
        f"{_range((one['sites'][_STATE]['dimension'] for one in _cells(learned, group)), 'd')} "
        f"dimensions on {group}"
        for group in dict.fromkeys(map(_group, learned))
    )
    explained = _values((one["sites"][_STATE] for one in learned), "explained")
    losses = [one["inverse"]["subspace"] for one in learned if "inverse" in one]
    return (
        f"{opening} Those do keep the group in a subspace: the elements' mean states span {sizes}, "
        f"and explain {_range(explained, '.0%')} of the state's variance. Yet on S3, a word and "
        f"its true inverse miss by {_range(losses, '.0%')} even there. That subspace comes from "
        "the known group, and not from the paper's search, so it does not bear on the verdict."
    )
