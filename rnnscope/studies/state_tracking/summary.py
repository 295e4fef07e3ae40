"""The stored runs, gathered by task and cell."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rnnscope.runner.folder import Stored

ACCURATE = 0.99
"""A network is accurate if it reaches this at every length tested."""


@dataclass(frozen=True)
class Network:
    """One network's accuracy at each length, and what ``discover_automaton`` found in it."""

    task: str
    cell: str
    seed: int
    steps: int
    accuracy: Mapping[int, float]
    kind: str
    states: int | None
    order: int | None
    name: str | None
    relation: str | None
    holds_to: int | None

    @property
    def accurate(self) -> bool:
        return min(self.accuracy.values()) >= ACCURATE

    @property
    def has_group(self) -> bool:
        """Whether the words generate a group of more than one element."""
        return self.kind == "group" and self.order != 1

    @property
    def algebra(self) -> str:
        """A group's name or a monoid's size."""
        if self.kind == "none":
            return "none"
        if self.order == 1:
            return "trivial"
        return self.name or self.kind + (f" of {self.order:,}" if self.order else "")


@dataclass(frozen=True)
class Results:
    """The trained networks and their untrained twins. ``chance`` is 1 over a task's classes."""

    options: Mapping[str, Any]
    training_length: int
    chance: Mapping[str, float]
    trained: Sequence[Network]
    untrained: Sequence[Network]

    def by_task_and_cell(self) -> dict[tuple[str, str], list[Network]]:
        """Return the trained networks of each pair, one for each seed."""
        pairs: dict[tuple[str, str], list[Network]] = {}
        for network in self.trained:
            pairs.setdefault((network.task, network.cell), []).append(network)
        return pairs

    def counts(self) -> dict[str, dict[str, int]]:
        """Count the networks of each sort, those with the task's algebra and those with a group."""
        sorts = {
            "accurate": [one for one in self.trained if one.accurate],
            "inaccurate": [one for one in self.trained if not one.accurate],
            "untrained": self.untrained,
        }
        return {
            sort: {
                "networks": len(networks),
                "same": sum(one.relation == "same" for one in networks),
                "group": sum(one.has_group for one in networks),
                "none": sum(one.kind == "none" for one in networks),
            }
            for sort, networks in sorts.items()
        }

    def rows(self) -> list[dict[str, Any]]:
        rows = [asdict(one) for one in (*self.trained, *self.untrained)]
        for row in rows:
            row |= {f"accuracy_{length}": one for length, one in row.pop("accuracy").items()}
        return rows

    def to_dict(self) -> dict[str, Any]:
        return {"options": self.options, "counts": self.counts(), "networks": self.rows()}


def summarise(stored: Stored) -> Results:
    """Gather the jobs that have run."""
    done = [(one.settings, one.result) for one in stored.records if one.result is not None]
    return Results(
        stored.options,
        done[0][0]["training"]["length"],
        {settings["task"]: 1 / result["classes"] for settings, result in done},
        [_network(settings, result["steps"], result["trained"]) for settings, result in done],
        [_network(settings, 0, result["untrained"]) for settings, result in done],
    )


def _network(settings: Mapping[str, Any], steps: int, measured: Mapping[str, Any]) -> Network:
    accuracy = dict(zip(settings["test"]["lengths"], measured["accuracy"], strict=True))
    found: dict[str, Any] = {**measured, "accuracy": accuracy}
    return Network(settings["task"], settings["cell"], settings["seed"], steps, **found)
