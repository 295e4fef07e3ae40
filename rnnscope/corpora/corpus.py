"""Corpora in memory, and their seeded splits.

Every shuffle here sorts by a hash, so a seed gives the same rows on any Python or NumPy.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

from rnnscope.errors import UserError

Example = tuple[Any, Any]
"""A task model's input, and its answer."""
_Part = TypeVar("_Part")


@dataclass(frozen=True)
class Split(Generic[_Part]):
    """A corpus in three parts."""

    train: _Part
    validation: _Part
    test: _Part


@dataclass(frozen=True)
class _Corpus:
    texts: tuple[str, ...] = field(repr=False)
    name: str = field(default="corpus", kw_only=True)
    remark: str = field(default="", kw_only=True)
    notes: tuple[str, ...] = field(default=(), kw_only=True)
    parts: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    _columns: ClassVar[tuple[str, ...]] = ("texts",)

    def __len__(self) -> int:
        return len(self.texts)

    @property
    def checksum(self) -> str:
        """The SHA-256 of the rows in order, whatever format they were read from."""
        answers = getattr(self, "examples", self._strata())
        rows = json.dumps([self.texts, answers, self.parts], default=repr)
        return hashlib.sha256(rows.encode()).hexdigest()

    @property
    def description(self) -> str:
        """The name, the size and any cleaning, in a line to print beside a result."""
        return f"{self.name} ({'; '.join(filter(None, [self._size(), self.remark]))})"

    def sample(self, count: int, *, seed: int = 0) -> Self:
        """Return ``count`` rows in shuffled order, or all of them if there are fewer."""
        if count < 0:
            raise UserError(f"a sample cannot have fewer than 0 rows; got {count}")
        return self.select(_shuffled(range(len(self)), seed)[:count])

    def split(self, *, seed: int = 0, validation: float = 0.1, test: float = 0.1) -> Split[Self]:
        """Shuffle and divide the rows, holding out those shares of each class.

        Copies of one text stay in one part, and every class keeps a text to train on. A part
        that the set was published with is used as it stands, whatever share is asked for.
        """
        if not (validation >= 0 and test >= 0 and validation + test < 1):
            raise UserError(
                "the validation and test shares must be at least 0 and sum to less than 1; "
                f"got {validation} and {test}"
            )
        rows: dict[str, list[int]] = {"train": [], "validation": [], "test": []}
        for row, part in enumerate(self.parts or ["train"] * len(self)):
            rows[part].append(row)
        shares = {"test": test, "validation": validation}
        shares = {part: share for part, share in shares.items() if share and not rows[part]}
        classes, rows["train"] = self._copies_by_class(rows["train"], seed), []
        for groups in classes:
            size = sum(map(len, groups))
            for part, share in shares.items():
                wanted = len(rows[part]) + max(1, round(share * size))
                while len(rows[part]) < wanted and len(groups) > 1:
                    rows[part] += groups.pop()
            rows["train"] += [row for group in groups for row in group]
        for part in shares:
            if not rows[part]:
                raise UserError(f"{self.description} has too few distinct texts for a {part} part")
        return Split(**{part: self.select(_shuffled(rows[part], seed)) for part in rows})

    def select(self, rows: Sequence[int]) -> Self:
        """Return the rows at these positions, in that order."""
        chosen: dict[str, Any] = {
            name: tuple(getattr(self, name)[row] for row in rows) for name in self._columns
        }
        parts = tuple(self.parts[row] for row in rows) if self.parts else ()
        # Rows that all lie in one published part no longer have a published split.
        return replace(self, **chosen, parts=parts if len(set(parts)) > 1 else ())

    def _copies_by_class(self, rows: Iterable[int], seed: int) -> list[list[list[int]]]:
        """For each class, its distinct texts in shuffled order, each as the rows that hold it."""
        copies = defaultdict(list)
        for row in rows:
            copies[self.texts[row]].append(row)
        strata = self._strata()
        classes = defaultdict(list)
        for text in sorted(copies, key=lambda text: _digest(seed, text)):
            classes[strata[copies[text][0]]].append(copies[text])
        return [classes[name] for name in sorted(classes)]

    def _strata(self) -> Sequence[str]:
        return ("",) * len(self)

    def _size(self) -> str:
        return f"{len(self):,} texts"


@dataclass(frozen=True)
class PlainText(_Corpus):
    """Texts without labels. ``tokenised`` says that spaces already separate their tokens.

    >>> len(PlainText(tuple("abcdefghij")).split().train)
    8
    """

    tokenised: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Labelled(_Corpus):
    """Texts with one label each.

    ``notes`` tells what was cleaned or inferred while reading. ``parts`` gives each row's place in
    the split that the set was published with, and is empty if there is none.

    Reading a file leaves out a test or validation part whose rows have no label, or all share one
    that no training row has. Any other label that no training row has is kept. Both get a note.

    >>> reviews = Labelled(("fine", "dull", "great"), ("good", "bad", "good"), name="reviews")
    >>> reviews.description
    'reviews (3 texts, 2 classes)'
    """

    labels: tuple[str, ...] = field(repr=False)
    _columns = ("texts", "labels")

    def __post_init__(self) -> None:
        if len(self.texts) != len(self.labels):
            raise UserError(
                f"each text needs one label; {self.name} has {len(self.texts):,} texts "
                f"and {len(self.labels):,} labels"
            )

    @property
    def classes(self) -> tuple[str, ...]:
        """The distinct labels, sorted."""
        return tuple(sorted(set(self.labels)))

    def _strata(self) -> Sequence[str]:
        return self.labels

    def _size(self) -> str:
        return f"{len(self):,} texts, {len(self.classes):,} classes"


@dataclass(frozen=True)
class Annotated(_Corpus):
    """A task's examples. ``texts`` has a key for each; a split keeps equal keys together."""

    examples: tuple[Example, ...] = field(repr=False)
    _columns = ("texts", "examples")

    def _size(self) -> str:
        return f"{len(self):,} examples"


def _digest(seed: int, key: object) -> bytes:
    return hashlib.blake2b(f"{seed} {key}".encode(errors="surrogatepass"), digest_size=8).digest()


def _shuffled(rows: Iterable[int], seed: int) -> list[int]:
    return sorted(rows, key=lambda row: _digest(seed, row))
