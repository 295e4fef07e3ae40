"""The size of a network and of the sentence that it reads."""

from dataclasses import dataclass
from typing import Literal, get_args

from .._checks import whole_number
from ..errors import SeprankError

Inputs = Literal["vocabulary", "continuous"]

MAX_SIZE = 10**18


@dataclass(frozen=True)
class Size:
    """Width R, depth L, length n, word dimension m, and the k words left of the cut."""

    width: int
    depth: int
    length: int
    dim: int
    cut: int

    @classmethod
    def checked(
        cls, width: object, depth: object, length: object, dim: object, cut: object
    ) -> "Size":
        """Check a caller's arguments; a cut of None is the middle one."""
        words = whole_number("length", length, least=2, most=MAX_SIZE)
        return cls(
            width=whole_number("width", width, most=MAX_SIZE),
            depth=whole_number("depth", depth, most=MAX_SIZE),
            length=words,
            dim=whole_number("dim", dim, most=MAX_SIZE),
            cut=checked_cut(cut, words),
        )

    @property
    def right(self) -> int:
        """s, the number of words right of the cut."""
        return self.length - self.cut

    @property
    def shorter(self) -> int:
        """min(k, s), the number of words on the shorter side."""
        return min(self.cut, self.right)

    @property
    def seen(self) -> int:
        """min(m, R), the number of a word's coordinates that the first layer can see."""
        return min(self.dim, self.width)

    @property
    def parameters(self) -> int:
        """The number of entries in every W_l, U_l and initial state, and in v."""
        return self.width * (self.dim + (2 * self.depth - 1) * self.width + self.depth + 1)


def checked_cut(cut: object, length: int) -> int:
    """Return the number of words on the left, which must leave a word on each side."""
    left = length // 2 if cut is None else whole_number("cut", cut)
    if left >= length:
        raise SeprankError(f"cut must leave a word on the right, so be at most {length - 1}")
    return left


def check_middle(cut: object, middle: object) -> None:
    """Refuse any cut but the one that Eq. 23 speaks of."""
    if cut != middle:
        raise SeprankError(f"Eq. 23 is stated only for the middle cut, {middle}; got cut={cut}")


def check_inputs(inputs: object) -> None:
    """Refuse an unknown kind of input."""
    if inputs not in get_args(Inputs):
        raise SeprankError(f"inputs must be 'vocabulary' or 'continuous'; got {inputs!r}")
