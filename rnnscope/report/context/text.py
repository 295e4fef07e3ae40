"""The curves of several models on one sample, as tables and as a part of the stored document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rnnscope.text import UNTRAINED_CONTROL
from rnnscope_core.results import Table

if TYPE_CHECKING:
    from seprank import ContextUse
    from seprank.measuring.context import Information

_BASELINES = {
    "n-gram": "The trigram is a baseline that sees only the last two tokens.",
    "untrained": UNTRAINED_CONTROL,
}


class Curve(NamedTuple):
    """What one model carries across each gap. ``role`` is model, n-gram or untrained."""

    name: str
    role: str
    found: "ContextUse"


@dataclass(frozen=True)
class Comparison:
    """Curves on one sample, with the models before the baselines. Gaps are counted in ``unit``."""

    curves: Sequence[Curve]
    unit: str = "tokens"
    notes: Sequence[str] = ()

    @property
    def models(self) -> list[Curve]:
        return [curve for curve in self.curves if curve.role == "model"]

    @property
    def differences(self) -> list[tuple[str, dict[int, "Information"]]]:
        """Each later model less the first."""
        first, *others = self.models
        return [(other.name, other.found.minus(first.found)) for other in others]

    def remarks(self) -> list[str]:
        """Return the notes. One that holds for every model is given once."""
        notes = [curve.found.notes for curve in self.models]
        common = [note for note in notes[0] if all(note in each for each in notes)]
        own = (
            f"{curve.name}: {note}"
            for curve in self.models
            for note in curve.found.notes
            if note not in common
        )
        return [*self.notes, *common, *own]

    def document(self) -> dict[str, Any]:
        """Return the value of the report's key ``context``."""
        return {
            "unit": self.unit,
            "curves": [
                {"name": name, "role": role, **found.to_dict()} for name, role, found in self.curves
            ],
            "differences": [
                {
                    "name": name,
                    "less": self.curves[0].name,
                    "gaps": [{"gap": gap, **each.to_dict()} for gap, each in by_gap.items()],
                }
                for name, by_gap in self.differences
            ],
            "notes": list(self.notes),
        }

    def tables(self) -> Iterator[str | Table]:
        """Yield the tables, and the paragraphs that explain them."""
        name, _, first = self.curves[0]
        yield (
            "Context used is how much a sentence's opening helps a model to predict what comes "
            f"later. Each sentence is split into a prefix of {first.prefix} {self.unit}, a gap, "
            f"and a suffix of {first.suffix}. The table gives the information that the model "
            "carries from the prefix to the suffix, in nats (1 nat is 1.44 bits), ± its 95% "
            "interval."
        )
        if baselines := [_BASELINES[role] for _, role, _ in self.curves if role in _BASELINES]:
            yield " ".join(baselines)
        gaps = [f"gap {gap}" for gap in first]
        rows = [
            [curve.name, *map(_cell, curve.found.values()), f"{curve.found.perplexity:,.1f}"]
            for curve in self.curves
        ]
        yield Table(["model", *gaps, "perplexity"], rows, right=[*gaps, "perplexity"])
        yield (
            "At 0 the prefix makes no difference, and below 0 it does more harm than good. "
            f"The sample has {first.blocks * first.size:,} sentences, compared in blocks of "
            f"{first.size}, so no model can score above a ceiling of {first.ceiling:.2f} nats. "
            f"Perplexity says how hard the model finds the {self.unit} after the prefix, and lower "
            "is better."
        )
        if differences := self.differences:
            yield (
                f"The next table gives each model's information minus that of {name}, on the same "
                "sentences. A * marks a clear difference, whose interval excludes 0."
            )
            rows = [
                [other, *(_cell(each, "+") + _star(each) for each in by_gap.values())]
                for other, by_gap in differences
            ]
            yield Table(["model", *gaps], rows, right=gaps)


def _cell(found: "Information", sign: str = "") -> str:
    return f"{found.information:{sign}z.3f} ±{found.interval[1] - found.information:.3f}"


def _star(found: "Information") -> str:
    return "" if found.interval[0] <= 0 <= found.interval[1] else " *"
