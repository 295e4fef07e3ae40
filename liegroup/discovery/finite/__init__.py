"""The finite monoid or group that words generate, from their maps on a machine's states.

`describe` says which monoid some maps generate, and `relation` compares two sets of maps word for
word. `quotients` lists the ways to merge a machine's states.

Names
-----
Isomorphic groups get the same name, whatever the states and the words.

- ``Cn`` is cyclic, of order n.
- ``Dn`` is the symmetries of an n-gon, of order 2n, from ``D4``. The triangle's is ``S3``.
- ``Sn`` and ``An`` are symmetric and alternating, from ``S3`` and ``A4``.
- ``Q8``, ``Q16``, ... are quaternion groups. ``Dicn`` is any other dicyclic one, of order 4n.
- ``SD16``, ``M16`` and ``C4 o D4`` are the semidihedral, modular and Pauli groups of order 16.
- ``F20`` is the affine maps modulo 5.
- ``SL(2,3)`` is the 2 × 2 matrices modulo 3 with determinant 1.

These semidirect products have names too. Each is shown with its number in GAP's SmallGroups::

    C4 : C4         (16, 4)      C3 : C8         (24, 1)
    (C2 x C2) : C4  (16, 3)      C3 : D4         (24, 8)
    (C3 x C3) : C2  (18, 4)      (C3 x C3) : C3  (27, 3)
    C7 : C3         (21, 1)      C9 : C3         (27, 4)

A direct product lists its non-abelian factors first, from the largest. Cyclic factors follow, each
order dividing the one before. So the names are ``C6``, ``C12 x C2`` and ``S3 x C5``. A group that
is dihedral as a whole keeps that name: ``D6``, not ``S3 x C2``.

To prove a name, the group is split into direct factors, which are unique by the Krull–Schmidt
theorem. Each factor must satisfy its family's presentation, or match invariants that no other group
of its order has. Large symmetric and alternating groups are recognised by Jordan's theorem on
cycles of prime length. Any other group, such as SL(2,5), has the name None.

Invariants
----------
- ``derived_series``: the orders of G, G′, G″, ... until they stop falling. The group is solvable if
  the last is 1.
- ``abelianisation``: the orders of the cyclic factors of G/G′, as prime powers.
- ``centre`` and ``conjugacy_classes``: the order of the centre, and the number of classes.
- ``element_orders``: how many elements have each order.
- ``idempotents`` and ``units``, for a monoid: how many elements have x·x = x, and how many have an
  inverse.

Limits
------
- A monoid is listed up to ``max_order`` elements, and up to 2²⁶ divided by the number of states.
  Past that its order is None.
- A group is counted without listing it. Its order is None for an orbit of more than 8,192 states,
  or after a few seconds' work. The symmetric and alternating groups on all the moving states have
  no such limit.
- A group's elements are listed up to order 50,000. Past that it lacks ``centre``,
  ``conjugacy_classes`` and ``element_orders``. It is still named if it is abelian, or if each
  factor shows in an orbit or a system of blocks. So S9 is named on 9 points, but not on their 36
  pairs.
- A product of non-abelian groups is split only if its order times its number of classes is at most
  2²³, not counting cyclic factors. The search also stops after 4,096 centralisers.
"""

from .congruences import quotients
from .description import Monoid, describe, relation

__all__ = ["Monoid", "describe", "quotients", "relation"]
