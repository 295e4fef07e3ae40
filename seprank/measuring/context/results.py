"""What `context_use` finds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._display import Shown
from ...errors import SeprankError
from ...tensor.entries import Array
from .estimate import mean_interval


@dataclass(frozen=True, eq=False)
class Information(Shown):
    """A number of nats, with a 95% interval that covers the luck of the sample.

    ``values`` has a jackknife value for each sentence, and ``information`` is their mean.
    """

    information: float
    interval: tuple[float, float]
    values: Array = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the estimate and its interval."""
        return {"information": self.information, "interval": list(self.interval)}

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.information:z.3f} ({low:z.3f} to {high:z.3f})"


@dataclass(frozen=True, eq=False)
class GapInformation(Information):
    """The information that a model carries across one gap.

    ``singular_values`` are those of the scaled matrix of p(suffix j | prefix i, gap j), as a mean
    over the blocks. The first is 1, and the rest are 0 if the prefix makes no difference.
    """

    singular_values: Array = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the estimate, its interval and the spectrum."""
        return super().to_dict() | {"singular_values": self.singular_values.tolist()}


@dataclass(frozen=True, eq=False)
class ContextUse(Shown, Mapping[int, GapInformation]):
    """The information that a model carries across each gap: ``result[gap]``. It prints as a table.

    Attributes
    ----------
    prefix, suffix, size, blocks
        The words on each side of a gap, the sentences in a block, and the number of blocks.
    sample
        The places of the sampled sentences among those given, block after block.
    ceiling
        The most that any model could score here: log ``size``, less if prefixes repeat.
    perplexity
        For each word, over all that was read after the prefixes of the sampled sentences.
    notes
        Whatever casts doubt on the estimates.
    """

    by_gap: Mapping[int, GapInformation]
    prefix: int
    suffix: int
    size: int
    blocks: int
    sample: tuple[int, ...] = field(repr=False)
    ceiling: float
    perplexity: float
    notes: tuple[str, ...]

    def __getitem__(self, gap: int) -> GapInformation:
        return self.by_gap[gap]

    def __iter__(self) -> Iterator[int]:
        return iter(self.by_gap)

    def __len__(self) -> int:
        return len(self.by_gap)

    def minus(self, other: "ContextUse") -> dict[int, Information]:
        """Return, for each gap, how much more this model carries than ``other``.

        Both must be measured on the same sentences, with the same options. The difference is
        taken sentence by sentence, so the luck that they share drops out of its interval.
        """
        if not isinstance(other, ContextUse) or self._design() != other._design():
            raise SeprankError(
                "a paired difference needs two results of context_use on the same sentences, "
                "with the same gaps, prefix, suffix, size, blocks and seed"
            )
        differences = {gap: self[gap].values - other[gap].values for gap in self}
        return {
            gap: Information(float(values.mean()), mean_interval(values), values)
            for gap, values in differences.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the findings as lists and numbers."""
        names = ("prefix", "suffix", "size", "blocks", "ceiling", "perplexity")
        gaps = [{"gap": gap, **found.to_dict()} for gap, found in self.items()]
        return {name: getattr(self, name) for name in names} | {
            "gaps": gaps,
            "notes": [*self.notes],
        }

    def __str__(self) -> str:
        rows = (
            f"{gap:3} {found.information:z7.3f}  "
            + f"{found.interval[0]:z7.3f} to {found.interval[1]:z6.3f}  "
            + " ".join(f"{value:.2f}" for value in found.singular_values[:5])
            for gap, found in self.items()
        )
        return "\n".join(
            [
                f"{self.blocks} × {self.size} sentences; a prefix of {self.prefix} and a suffix of "
                f"{self.suffix}; ceiling {self.ceiling:.2f} nats; perplexity {self.perplexity:.1f}",
                "gap    nats       95% interval  largest singular values",
                *rows,
                *(f"note: {note}" for note in self.notes),
            ]
        )

    def _design(self) -> tuple[Any, ...]:
        return tuple(self), self.prefix, self.suffix, self.size, self.sample
