"""The record of a training run."""

from dataclasses import astuple, dataclass

from rnnscope_core.results import Block, Result, Table


@dataclass(frozen=True)
class Epoch:
    """One pass over the data. ``loss`` is its running mean, with dropout and penalties on."""

    loss: float
    validation_loss: float | None = None
    score: float | None = None


@dataclass(frozen=True)
class History(Result):
    """The finished epochs of a run, in order."""

    epochs: tuple[Epoch, ...] = ()

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights are kept, counted from 1; 0 stands for the first weights.

        It has the highest score, and among those the lowest validation loss. Without validation
        data it is the last.
        """
        if not self.epochs or self.epochs[-1].validation_loss is None:
            return len(self.epochs)
        merits = [(epoch.score or 0.0, -(epoch.validation_loss or 0.0)) for epoch in self.epochs]
        return merits.index(max(merits)) + 1

    def _blocks(self) -> list[Block]:
        rows = [
            [str(number), *("" if value is None else f"{value:.4g}" for value in astuple(epoch))]
            for number, epoch in enumerate(self.epochs, 1)
        ]
        return [
            f"Epochs finished: {len(rows):,}. The weights kept are from epoch {self.best_epoch:,}.",
            Table.abridged(["epoch", "loss", "validation loss", "score"], rows),
        ]
