"""The quotients of a machine: the ways to merge its states that every word respects.

Such a partition is a congruence. Each is reached from a finer one by merging two blocks, and then
whatever blocks the words lead those two to (Hartmanis and Stearns 1966).
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ...inputs import check_int
from .maps import distinct, orbits, permute, read_maps

_MAX_WORK = 2**21
_WORK_A_TRY = 100
_Pair = tuple[int, int]


def quotients(transitions: Any, *, max_count: int = 64) -> list[np.ndarray]:
    """List the proper congruences of a machine shaped (states, words), the coarsest first.

    >>> [blocks.tolist() for blocks in quotients([[1], [2], [3], [4], [5], [0]])]
    [[0, 1, 0, 1, 0, 1], [0, 1, 2, 0, 1, 2]]

    Each gives every state's block, and the blocks are numbered in the order of their first states.
    The partitions that merge nothing or everything are left out. The search stops after about a
    second's work, and keeps the ``max_count`` coarsest that it found. So every entry is a
    congruence, but a machine with very many may have coarser ones than those listed.
    """
    maps = distinct(read_maps("transitions, once transposed,", np.transpose(transitions)))
    max_count, search = check_int("max_count", max_count), _Search(maps)
    return sorted(search.run(), key=lambda blocks: (blocks.max(), blocks.tolist()))[:max_count]


class _Search:
    def __init__(self, maps: np.ndarray) -> None:
        self.maps, self.work, self.rng = maps, 0, np.random.default_rng(0)
        self.needed = [0]  # A few words usually force every merge that the others would.
        # Transitive permutations carry any pair of blocks to one that holds the first block.
        self.transitive = permute(maps) and not orbits(maps).any()

    def run(self) -> list[np.ndarray]:
        finest = np.arange(self.maps.shape[1])
        found, tries = [finest], [self._tries(finest)]
        seen, queue = {finest.tobytes()}, [(0, 0)]
        # A partition waits in proportion to its size, so the coarse ones are exhausted first.
        while queue and self.work < _MAX_WORK:
            turn, number = heapq.heappop(queue)
            if (blocks := next(tries[number], None)) is None:
                continue
            heapq.heappush(queue, (turn + int(found[number].max()), number))
            if blocks.any() and blocks.tobytes() not in seen:
                seen.add(blocks.tobytes())
                heapq.heappush(queue, (int(blocks.max()), len(found)))
                found.append(blocks)
                tries.append(self._tries(blocks))
        return found[1:]

    def _tries(self, blocks: np.ndarray) -> Iterator[np.ndarray]:
        """Yield congruences above this one, among them all that lie directly above it."""
        members = np.unique(blocks, return_index=True)[1]
        count = len(members)
        if count == len(blocks):
            # Making the words commute finds a permutation's sign at once.
            some = self.maps[self.rng.permutation(len(self.maps))[:8]]
            pairs = (
                zip(a[b].tolist(), b[a].tolist(), strict=True) for a, b in combinations(some, 2)
            )
            yield self._merge(blocks, members, {pair for each in pairs for pair in each})
        for first in range(1 if self.transitive else count):
            for second in self.rng.permutation(np.arange(first + 1, count)).tolist():
                yield self._merge(blocks, members, [(first, second)])[blocks]

    def _merge(self, blocks: np.ndarray, members: np.ndarray, pairs: Iterable[_Pair]) -> np.ndarray:
        """Return each block's number in the least congruence that joins the pairs of blocks."""
        while True:
            moves = blocks[self.maps[self.needed][:, members]].tolist()
            least, pending, left = list(range(len(members))), list(pairs), len(members)
            for a, b in pending:
                while a != least[a]:
                    least[a], a = least[least[a]], least[a]
                while b != least[b]:
                    least[b], b = least[least[b]], least[b]
                if a != b:
                    least[max(a, b)], left = min(a, b), left - 1
                    if left == 1:
                        break
                    pending += [(move[a], move[b]) for move in moves]
            self.work += _WORK_A_TRY + len(pending) + len(members) * len(moves) // 8
            if left == 1:
                return np.zeros(len(members), int)
            roots = np.array(least)
            while (roots != roots[roots]).any():
                roots = roots[roots]
            after = roots[blocks][self.maps[:, members]]
            self.work += after.size // 50
            if not len(broken := np.flatnonzero((after != after[:, roots]).any(axis=1))):
                return np.unique(roots, return_inverse=True)[1]
            self.needed.append(int(self.rng.choice(broken)))
