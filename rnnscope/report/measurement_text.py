"""Measured separation ranks as tables, and as the document that is stored."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .tables import TextTable

if TYPE_CHECKING:
    from seprank import Measurement

_FORMAT = {"format": "rnnscope.measure", "version": 1}
_READINGS = {
    "sample": "saturated: the rank fills the sample, so it tells only that the model's is as high.",
    "noise": "noise: the spectrum sinks under the floor with no clear gap; the rank is a floor.",
    "model": "clear gap: the model shows no more than this rank on these texts.",
}


def measurement_document(
    found: Sequence["Measurement"], about: Mapping[str, Any]
) -> dict[str, Any]:
    """Return what ``report.json`` holds. ``about`` says what was measured, and on what."""
    sample = {"kind": found[0].kind, "size": len(found[0].scores), "length": found[0].length}
    return {**_FORMAT, **about, **sample, "cuts": [each.to_dict() for each in found]}


def measurement_remarks(found: Sequence["Measurement"], notes: Sequence[str]) -> list[str]:
    """Return the notes on the data, then whatever casts doubt on each cut."""
    return [*notes, *(f"cut {each.cut}: {note}" for each in found for note in each.notes)]


def measurement_tables(found: Sequence["Measurement"]) -> Iterator[str | TextTable]:
    """Yield the tables of one model's cuts, and the paragraphs that explain them."""
    first = found[0]
    matrix = "scaled probabilities" if first.kind == "probability" else "centred logits"
    height, width = first.scores.shape
    yield f"{height} prefixes × {width} suffixes, {first.length} tokens in all; {matrix}"
    headers = ["cut", "rank", "room", "ended by", "noise floor", "effective rank", "95% interval"]
    rows = [
        [
            each.cut,
            each.rank,
            each.limit,
            _READINGS[each.limited_by].partition(":")[0],
            f"{each.noise_floor:.1e}",
            f"{each.effective_rank:.2f}",
            "{:.2f} to {:.2f}".format(*each.interval) if each.interval else "none",
            " ".join(f"{value:.2g}" for value in each.singular_values[:5]),
        ]
        for each in found
    ]
    yield TextTable([*headers, "largest singular values"], rows, right=headers[:3] + headers[4:])
    yield "Effective rank (and rank) on parts of the sample:"
    headers = ["cut", *(f"{part.prefixes} × {part.suffixes}" for part in first.growth)]
    rows = [
        [each.cut, *(f"{part.effective_rank:.2f} ({part.rank:.4g})" for part in each.growth)]
        for each in found
    ]
    yield TextTable(headers, rows, right=headers)
    for reason in dict.fromkeys(each.limited_by for each in found):
        yield _READINGS[reason]
    yield "The effective rank grows with the sample: compare models at one size and length."
