"""One block of a network's matricization, evaluated modulo a prime.

Rows are prefixes. A column is a *stem*, the words after the cut but the last, followed by a last
word. The output is linear in the last word, so the network runs once for each prefix and stem, and
one matrix product then gives the columns of all last words.

Saved certificates are rechecked through this module: whatever changes a block's entries needs a new
format version.
"""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np

from rnnscope_core.results import Progress

from ..bounds import Inputs, Size, word_space
from ..errors import TooLargeError
from ..rac import RAC
from . import echelon, field

_STRIP_ENTRIES = 2**16  # States of one layer that are worked on at once: they stay in cache.
MEMORY_LIMIT = 4 * 2**30
MAX_STEPS = 100_000
MAX_WEIGHTS = 4_000_000


@dataclass(frozen=True)
class Block:
    """All that fixes a block's entries. Without ``weights``, they are drawn from the seed."""

    size: Size
    inputs: Inputs
    weights: RAC | None
    prime: int
    seed: int
    rows: int
    stems: int

    def alphabets(self, places: range) -> list[int]:
        """Count the one-hot words worth trying at each place; the last word has place 1.

        With generic weights any d_t words span what word t can do, so more add only repeats.
        """
        if self.weights is not None:
            return [self.size.dim] * len(places)
        maximum = min(self.size.dim, max(self.rows, self.stems, self.size.seen))
        spaces = (word_space(self.size, place) for place in places)
        return [maximum if space.reaches(maximum) else space.build() for space in spaces]

    @property
    def prefix_places(self) -> range:
        """The places of a prefix's words, in reading order."""
        return range(self.size.length, self.size.right, -1)

    @property
    def stem_places(self) -> range:
        """The places of a stem's words, in reading order."""
        return range(self.size.right, 1, -1)

    def choices(self, places: range, maximum: int) -> int:
        """Count the word sequences worth trying over those places, stopping at ``maximum``."""
        if self.inputs == "continuous":
            return maximum if places else 1
        total = 1
        for alphabet in self.alphabets(places):
            total = min(maximum, total * alphabet)
        return total

    def memory(self) -> int:
        """Estimate the peak bytes needed to build the block and take its rank."""
        width, depth, seen = self.size.width, self.size.depth, self.size.seen
        words = self.size.dim if self.weights else min(self.size.dim, max(self.rows, self.stems))
        word_entries = width + seen if self.inputs == "continuous" else 4
        entries = (
            4 * (2 * depth * width + words + seen) * width
            + 3 * (self.rows * self.size.cut + self.stems * self.size.right) * word_entries
            + (depth + 5) * (self.rows * width + max(_STRIP_ENTRIES, self.stems * width))
        )
        return 8 * entries + echelon.working_bytes(self.rows, self.stems * seen)

    def check_memory(self, limit: int, remedy: str) -> None:
        """Refuse a block that needs more than ``limit`` bytes."""
        if (needed := self.memory()) > limit:
            amount = "over a million" if needed > 10**6 * 2**30 else f"about {needed / 2**30:,.2f}"
            raise TooLargeError(
                f"the proof needs {amount} GiB, and the memory limit is "
                f"{limit / 2**30:,.2f} GiB; {remedy}"
            )

    def resized(self, side: int) -> "Block":
        """Give the block about ``side`` rows and columns, or as many as there are."""
        stems = -(-side // self.size.seen)
        wanted = replace(self, rows=side, stems=stems)
        rows = wanted.choices(self.prefix_places, side)
        return replace(self, rows=rows, stems=wanted.choices(self.stem_places, stems))

    def eliminate(self, progress: Progress, device: echelon.DeviceName) -> tuple[int, str]:
        """Return the block's rank modulo its prime, and the SHA-256 of its entries."""
        device, evaluation, digest = echelon.find_device(device), Evaluation(self), hashlib.sha256()
        rows, columns = shape = self.rows, self.stems * len(evaluation.last_words)
        echelon.check_room(device, shape)
        residues = np.empty(shape, np.float32)
        # Once glibc has freed an array this large, it stops handing each strip's temporaries back
        # to the system and faulting them in again, which takes a third of the evaluation's time.
        np.empty(2**24, np.uint8)

        def fill(strip: slice) -> slice:
            residues[strip] = evaluation.entries(strip)
            return strip

        height = max(1, _STRIP_ENTRIES // (self.stems * self.size.width))
        strips = [slice(start, min(rows, start + height)) for start in range(0, rows, height)]
        with echelon.shared_map(residues.size) as run:
            for strip in run(fill, strips):
                digest.update(field.canonical(residues[strip], self.prime).tobytes())
                progress(f"evaluating a {rows:,} × {columns:,} block", strip.stop, rows)
            rank = echelon.rank_of_residues(residues, self.prime, run, device, progress)
        return rank, digest.hexdigest()


class Evaluation:
    """A block's network and words modulo its prime, ready to give the entries."""

    def __init__(self, block: Block) -> None:
        self._block, self._prime = block, block.prime
        self.recurrent, self.input, self.initial, self.output = self._network()
        # The network sees a word only through U_1, so these words stand for all in a linear place.
        self.last_words = field.independent_columns(self.input[0], self._prime) or [0]
        self._basis = self.input[0][:, self.last_words]
        prefixes = self._words("prefixes", block.rows, block.prefix_places)
        self.stems = self._words("stems", block.stems, block.stem_places)
        self._at_cut = self._read(self.initial, prefixes)
        # The top layer's share of the output is linear in its state, so it is one matrix.
        weighted = field.reduce(self.recurrent[-1].T * self.output, self._prime)
        below = self.input[-1] if block.size.depth > 1 else self._basis
        self._top_form = field.product(weighted, below, self._prime)

    def entries(self, strip: slice) -> np.ndarray:
        """Return those rows of the block, as centred residues."""
        states = [state[strip, None] for state in self._at_cut]
        entries = self._read_last_words(self._read(states, self.stems))
        return entries.reshape(len(entries), -1)

    def _read(self, states: list[np.ndarray], words: np.ndarray) -> list[np.ndarray]:
        """Advance each layer's state over words (length, sequences[, coordinates])."""
        states, prime = list(states), self._prime
        for word in words:
            if word.ndim == 1:
                driven = self.input[0].T[word]
            else:
                driven = field.product(word, self._basis.T, prime)
            for layer, recurrent in enumerate(self.recurrent):
                if layer:
                    driven = field.product(states[layer - 1], self.input[layer].T, prime)
                carried = field.product(states[layer], recurrent.T, prime)
                states[layer] = field.reduce(carried * driven, prime)
        return states

    def _read_last_words(self, states: list[np.ndarray]) -> np.ndarray:
        """Pull the output back through the layers, to a linear form in the last word."""
        prime = self._prime
        form = field.product(states[-1], self._top_form, prime)
        for layer in reversed(range(len(states) - 1)):
            carried = field.product(states[layer], self.recurrent[layer].T, prime)
            below = self.input[layer] if layer else self._basis
            form = field.product(field.reduce(carried * form, prime), below, prime)
        return form

    def _network(self) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray], np.ndarray]:
        block, prime = self._block, self._prime
        if given := block.weights:
            recurrent, inputs, initial = (
                [field.residues(layer, prime) for layer in layers]
                for layers in (given.recurrent, given.input, given.initial)
            )
            return recurrent, inputs, initial, field.residues(given.output, prime)

        width, depth = block.size.width, block.size.depth
        words = block.size.seen
        if block.inputs == "vocabulary":  # The first word has the largest alphabet.
            words = block.alphabets(block.prefix_places[:1])[0]
        return (
            list(self._random("recurrent", depth, width, width)),
            [self._random("words", width, words), *self._random("input", depth - 1, width, width)],
            list(self._random("initial", depth, width)),
            self._random("output", width),
        )

    def _words(self, name: str, count: int, places: range) -> np.ndarray:
        """Choose word sequences: vectors over the last words, or distinct runs of word ids."""
        if self._block.inputs == "continuous":
            return self._random(name, len(places), count, len(self.last_words))
        if not places:
            return np.empty((0, count), dtype=np.int64)
        alphabets = self._block.alphabets(places)
        if self._block.choices(places, 4 * count) < 4 * count:
            total = math.prod(alphabets)
            codes = np.argsort(self._draw(name, (total,), 2**62), kind="stable")
            strides = total // np.cumprod(alphabets)
            sequences = codes[:, None] // strides % alphabets
        else:
            drawn = self._draw(name, (2 * count + 16, len(places)), alphabets)
            sequences = drawn[np.sort(np.unique(drawn, axis=0, return_index=True)[1])]
        return sequences[np.arange(count) % len(sequences)].T

    def _random(self, name: str, *shape: int) -> np.ndarray:
        return field.reduce(self._draw(name, shape, self._prime).astype(np.float64), self._prime)

    def _draw(self, name: str, shape: tuple[int, ...], below: int | list[int]) -> np.ndarray:
        block = self._block
        return field.draw(f"{block.seed} {block.rows} {block.stems} {name}", shape, below)


def check_network(size: Size, weights: RAC | None) -> None:
    """Refuse a network that takes too long to run once, or whose weights are too many to save."""
    if size.length * size.depth > MAX_STEPS:
        raise TooLargeError(
            f"a certificate is limited to length × depth ≤ {MAX_STEPS:,}; "
            f"got {size.length:,} × {size.depth:,}"
        )
    if weights is not None and size.parameters > MAX_WEIGHTS:
        raise TooLargeError(
            f"a certificate holds at most {MAX_WEIGHTS:,} given weights; got {size.parameters:,}"
        )
