"""One trainer for every model that can state its own loss."""

# ruff: noqa: F401
from rnnscope_core.borrowing import device_of
from rnnscope_core.results import Progress

from .batches import checked_lengths, pack, pad, sorted_batches, unpack
from .devices import choose_device, evaluating, list_devices, record_training, seeded
from .trainer import Epoch, History, TrainingOptions, mean_loss, train
