"""The finite monoid or group that words generate, from their maps on a machine's states.

`describe` says which monoid some maps generate, and `relation` compares two sets of maps word for
word. `quotients` lists the ways to merge a machine's states. docs/reference/groups.md gives the
names, the invariants and the limits.
"""

from .congruences import quotients
from .description import Monoid, describe, relation

__all__ = ["Monoid", "describe", "quotients", "relation"]
