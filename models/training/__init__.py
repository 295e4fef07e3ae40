"""One trainer for every model that can state its own loss."""

# ruff: noqa: F401
from .batches import checked_lengths, pack, pad, sorted_batches, split_long, unpack
from .devices import choose_device, device_of, evaluating, list_devices, seeded
from .resume import Epoch, History
from .trainer import Progress, TrainingOptions, mean_loss, train
