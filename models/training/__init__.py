"""One trainer for every model that can state its own loss."""

# ruff: noqa: F401
from .batches import pad, sorted_batches
from .devices import choose_device, device_of, evaluating, list_devices, seeded
from .history import Epoch, History
from .options import TrainingOptions
from .trainer import Progress, mean_loss, train
