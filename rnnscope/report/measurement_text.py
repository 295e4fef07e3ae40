"""What ``rnnscope measure`` finds, as tables and as the document that is stored."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from rnnscope.text import SEPARATION_RANK
from rnnscope_core.results import Table

from .context.text import Comparison

if TYPE_CHECKING:
    from seprank import Measurement

_FORMAT = {"format": "rnnscope.measure", "version": 1}
_CAUTION = (
    "The effective rank is no measure of context used: it grows with the sample, and with sharper "
    "logits whether or not they are right."
)
_READINGS = {
    "sample": ("saturated", "the rank fills the sample, so the model's own may be far higher"),
    "noise": ("noise", "the singular values fade into the noise, which may hide more of them"),
    "model": ("clear gap", "the model shows no more than this rank on these texts"),
}


class Ranks(NamedTuple):
    """One model's measurement at each cut. ``about`` says what was measured, and on what."""

    found: Sequence["Measurement"]
    about: Mapping[str, Any]

    def document(self) -> dict[str, Any]:
        first = self.found[0]
        sample = {"kind": first.kind, "size": len(first.scores), "length": first.length}
        return {**self.about, **sample, "cuts": [each.to_dict() for each in self.found]}

    def remarks(self) -> list[str]:
        """Return the notes on the data, then whatever casts doubt on each cut."""
        doubts = (f"cut {each.cut}: {note}" for each in self.found for note in each.notes)
        return [*self.about.get("notes", ()), *doubts]


@dataclass(frozen=True)
class Report:
    """Each model's ranks, and the context that they use. ``notes`` say where that is missing."""

    ranks: Sequence[Ranks]
    context: Comparison | None = None
    notes: Sequence[str] = ()

    def document(self) -> dict[str, Any]:
        """Return what ``report.json`` holds. The first model's fields stand at the top."""
        first, *others = (each.document() for each in self.ranks)
        context = self.context.document() if self.context else None
        more = {"context": context, "context_notes": list(self.notes), "other_models": others}
        return {**_FORMAT, **more, **first}

    def remarks(self) -> list[str]:
        """Return every note. Among several models, one that is not common to all is named."""
        each = [ranks.remarks() for ranks in self.ranks]
        named = (
            note if all(note in notes for notes in each) else f"{ranks.about['model']}: {note}"
            for ranks, own in zip(self.ranks, each, strict=True)
            for note in own
        )
        return [
            *self.notes,
            *(self.context.remarks() if self.context else ()),
            *dict.fromkeys(named),
        ]

    def rank_tables(self) -> Iterator[str | Table]:
        """Yield one model's ranks in full, or a row for each of several."""
        if len(self.ranks) == 1:
            yield from measurement_tables(self.ranks[0].found, self.ranks[0].about.get("subject"))
            return
        first = self.ranks[0].found
        yield from _opening(first[0])
        yield "Effective rank, with the rank in brackets:"
        cuts = [f"cut {each.cut}" for each in first]
        rows = [
            [
                about.get("subject", about["model"]),
                *(f"{each.effective_rank:.2f} ({each.rank})" for each in found),
            ]
            for found, about in self.ranks
        ]
        yield Table(["model", *cuts], rows, right=cuts)
        yield _CAUTION


def measurement_tables(
    found: Sequence["Measurement"], subject: str | None = None
) -> Iterator[str | Table]:
    """Yield the tables of one model's cuts, and the paragraphs that explain them."""
    first = found[0]
    yield from _opening(first)
    if subject:
        yield f"The ranks of {subject}:"
    headers = ["cut", "rank", "room", "ended by", "noise floor", "effective rank", "95% interval"]
    rows = [
        [
            each.cut,
            each.rank,
            each.limit,
            _READINGS[each.limited_by][0],
            f"{each.noise_floor:.1e}",
            f"{each.effective_rank:.2f}",
            "{:.2f} to {:.2f}".format(*each.interval) if each.interval else "none",
            " ".join(f"{value:.2g}" for value in each.singular_values[:5]),
        ]
        for each in found
    ]
    yield Table([*headers, "largest singular values"], rows, right=headers[:3] + headers[4:])
    reasons = dict.fromkeys(_READINGS[each.limited_by] for each in found)
    endings = (f"“{name.capitalize()}” means that {meaning}." for name, meaning in reasons)
    yield " ".join(["Room is the highest rank that this sample could show.", *endings])
    yield "Effective rank on smaller parts of the sample, with the rank in brackets:"
    headers = ["cut", *(f"{part.prefixes} × {part.suffixes}" for part in first.growth)]
    rows = [
        [each.cut, *(f"{part.effective_rank:.2f} ({part.rank:.4g})" for part in each.growth)]
        for each in found
    ]
    yield Table(headers, rows, right=headers)
    yield _CAUTION


def _opening(found: "Measurement") -> Iterator[str]:
    """Say what the separation rank is, and how it was measured."""
    matrix = "scaled probabilities" if found.kind == "probability" else "centred logits"
    height, width = found.scores.shape
    yield SEPARATION_RANK
    yield (
        f"To measure it, the model scores each of {height} prefixes with each of {width} suffixes, "
        f"{found.length} tokens in all. The cut is the prefix's length. The rank of this matrix of "
        f"{matrix} is a lower bound on the separation rank. It counts the singular values above "
        "the noise floor, which is what rounding could cause. The effective rank counts them by "
        "their size, so that faint ones add little."
    )
