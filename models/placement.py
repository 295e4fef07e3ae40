"""Where a study's job trains, and a record of where it did. Importing this loads no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


@dataclass
class Placement:
    """Worker number ``slot``'s turn among ``devices``, as :func:`list_devices` reads them.

    ``used`` gathers the device and precision of each training, such as ``("cuda:1", "float16")``.
    """

    devices: str = "auto"
    slot: int = 0
    used: set[tuple[str, str]] = field(default_factory=set)


CURRENT: ContextVar[Placement | None] = ContextVar("placement", default=None)


@contextmanager
def use_device(devices: str, slot: int = 0) -> Iterator[Placement]:
    """Within this block, ``device="auto"`` means this worker's turn among ``devices``."""
    placement = Placement(devices, slot)
    token = CURRENT.set(placement)
    try:
        yield placement
    finally:
        CURRENT.reset(token)
