"""A run's history, and the file from which an unfinished run is taken up again."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor, nn

from rnnscope_core.results import Block, Result, Table

from .._files import require_format, tensors_to_bytes, to_json, write_atomically
from ..errors import CheckpointError

RESUME_FILE = "resume.safetensors"
_FORMAT = "rnnscope training state"
_VERSION = 1
# A file's checksum is that of all its bytes, with this in the checksum's own place.
_BLANK = "?" * 64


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


@dataclass
class Run:
    """All that the next epoch depends on. Its random numbers come from the seed and its number."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler
    kept: dict[str, Tensor]
    history: History = field(default_factory=History)


class ResumeFile:
    """Where a run is saved, and what a saved run must match to be taken up again."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model: nn.Module,
        examples: Sequence[Any],
        validation: Sequence[Any] | None,
        settings: Mapping[str, Any],
    ) -> None:
        self.path = Path(folder) / RESUME_FILE
        self.path.parent.mkdir(parents=True, exist_ok=True)
        shapes = [(name, *value.shape) for name, value in model.state_dict().items()]
        frozen = [name for name, value in model.named_parameters() if not value.requires_grad]
        self.identity = {
            "model": _digest([type(model).__name__, getattr(model, "config", 0), shapes, frozen]),
            "training data": _digest(examples),
            "validation data": _digest(validation),
            **json.loads(to_json(settings)),
        }

    def save(self, run: Run) -> None:
        tensors = {f"model/{name}": value for name, value in run.model.state_dict().items()}
        tensors |= {f"kept/{name}": value for name, value in run.kept.items()}
        for index, moments in run.optimizer.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in moments.items()}
        document = {
            "format": _FORMAT,
            "version": _VERSION,
            "identity": self.identity,
            "epochs": run.history.epochs,
            "scaler": run.scaler.state_dict(),
        }
        content = tensors_to_bytes(tensors, {"run": to_json(document), "sha256": _BLANK})
        checksum = hashlib.sha256(content).hexdigest()
        write_atomically(self.path, content.replace(_BLANK.encode(), checksum.encode(), 1))

    def restore(self, run: Run) -> None:
        """Bring ``run`` to the saved epoch, if one is saved."""
        if not self.path.exists():
            return
        document, groups = self._read()
        saved = document["identity"]
        changed = [name for name, value in self.identity.items() if saved.get(name) != value]
        if changed:
            raise CheckpointError(
                f"{self.path} is from a run with different {', '.join(changed)}; repeat that "
                "run's settings to resume it, or delete the file to start afresh"
            )
        run.model.load_state_dict(groups.pop("model"))
        run.kept = groups.pop("kept")
        moments = {int(index): tensors for index, tensors in groups.items()}
        run.optimizer.load_state_dict(run.optimizer.state_dict() | {"state": moments})
        if document["scaler"]:
            run.scaler.load_state_dict(document["scaler"])
        run.history = History(tuple(Epoch(**epoch) for epoch in document["epochs"]))

    def _read(self) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]]:
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safetensors.safe_open(self.path, framework="pt", device="cpu") as stored:
                metadata = stored.metadata() or {}
                document = json.loads(metadata.get("run", "null"))
                for key in stored.keys():  # noqa: SIM118 (it is not iterable)
                    group, _, name = key.partition("/")
                    groups[group][name] = stored.get_tensor(key).clone()
        except (safetensors.SafetensorError, json.JSONDecodeError) as error:
            raise self._damaged(error) from None
        require_format(document, _FORMAT, _VERSION, self.path)
        if (checksum := metadata.get("sha256")) is not None:  # The earliest files have none.
            content = self.path.read_bytes().replace(checksum.encode(), _BLANK.encode(), 1)
            if hashlib.sha256(content).hexdigest() != checksum:
                raise self._damaged("its checksum does not match")
        return document, groups

    def _damaged(self, cause: object) -> CheckpointError:
        return CheckpointError(
            f"{self.path} is truncated or damaged ({cause}); delete it to start afresh"
        )


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_contents).encode()).hexdigest()


def _contents(value: Any) -> Any:
    """Describe what JSON cannot by its contents, never by an address that changes between runs."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if is_dataclass(value):
        return [getattr(value, one.name) for one in fields(value)]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(_digest, value))
    if hasattr(value, "__len__") and hasattr(value, "__getitem__"):
        return [value[index] for index in range(len(value))]
    return getattr(value, "__dict__", None) or type(value).__name__
