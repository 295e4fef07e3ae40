"""State tracking: tasks whose algebra is known, and networks trained on them."""

from .catalogue import tracking_task
from .fitting import train_tracker
from .task import TrackingTask
from .tracker import Tracker

__all__ = ["Tracker", "TrackingTask", "tracking_task", "train_tracker"]
