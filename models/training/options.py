"""The trainer's settings."""

from dataclasses import dataclass

from .._checks import non_negative, positive, whole


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """How to train: AdamW on batches of like length.

    Attributes
    ----------
    decay
        Lower the learning rate in a straight line, to zero at the end of the last epoch.
    clip
        The largest norm of the gradient, or None for no limit.
    patience
        Stop after this many epochs without a better validation result. None never stops early.
    device
        ``"auto"`` is a CUDA GPU if there is one, else the CPU.
    mixed_precision
        By default, on for CUDA and off elsewhere.
    seed
        Fixes the order of batches and dropout. Use ``seeded`` to fix the first weights too.
    """

    epochs: int = 10
    batch_size: int = 64
    learning_rate: float = 3e-3
    decay: bool = True
    weight_decay: float = 0.0
    clip: float | None = 1.0
    patience: int | None = 3
    device: str = "auto"
    mixed_precision: bool | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        checked = {
            "epochs": whole("epochs", self.epochs),
            "batch_size": whole("batch_size", self.batch_size),
            "learning_rate": positive("learning_rate", self.learning_rate),
            "weight_decay": non_negative("weight_decay", self.weight_decay),
            "clip": None if self.clip is None else positive("clip", self.clip),
            "patience": None if self.patience is None else whole("patience", self.patience),
            "seed": whole("seed", self.seed, least=0),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
