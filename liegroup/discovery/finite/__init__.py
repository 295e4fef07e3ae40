"""The finite monoid or group that words generate, from their maps on a machine's states."""

from .comparison import relation
from .description import Monoid, describe

__all__ = ["Monoid", "describe", "relation"]
