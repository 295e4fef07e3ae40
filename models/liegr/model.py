"""Words as elements of SO(N), or of a product of such groups."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from liegroup import so

from .._checks import one_of, whole
from ..checkpoints import storable
from ..errors import ModelError
from ..text import Vocabulary
from ..text.vector_files import write_rows

ANALOGIES = ("addition", "product", "bch")
_MOST_ENTRIES = 1 << 28
_BATCH = 1024


@storable
class LieGr(nn.Module):
    """A rotation for each word in each factor of SO(N₁) × SO(N₂) × … (Cantrell 2018, Eq. 5.9).

    >>> model = LieGr(["cat", "dog"], sizes=(4, 3))
    >>> [tuple(rotations.shape) for rotations in model.rotations("cat")]
    [(4, 4), (3, 3)]
    >>> model.vectors().shape
    torch.Size([2, 9])

    A rotation is held as the Cayley transform (I + S)(I − S)⁻¹ of a skew matrix S, so no update can
    take it off the group. :func:`train_liegr` learns them from text.

    Parameters
    ----------
    words
        In the order of their ids. A method's ``words`` is one word, several, or None for all.
    sizes
        The N of each factor.
    tower
        Let each factor act on the algebra of the one before it (Eq. 5.10): see :meth:`actions`.
        The sizes must then not rise.
    """

    def __init__(
        self, words: Iterable[str], sizes: int | Sequence[int] = 10, *, tower: bool = False
    ) -> None:
        super().__init__()
        if isinstance(words, str):
            raise ModelError("words must be a list of strings, not one string")
        self.vocabulary = Vocabulary(words)
        self.sizes, self.tower = check_group(sizes, tower), bool(tower)
        entries = len(self.vocabulary) * sum(size**2 for size in self.sizes)
        if not 0 < entries <= _MOST_ENTRIES:
            raise ModelError(
                f"the words' matrices must have 1 to {_MOST_ENTRIES:,} entries in all; "
                f"{len(self.vocabulary):,} words in {self.group} have {entries:,}"
            )
        self.config: dict[str, Any] = {
            "words": list(self.vocabulary),
            "sizes": list(self.sizes),
            "tower": self.tower,
        }
        self.cayley = nn.ParameterList(
            torch.randn(len(self.vocabulary), so.dimension(size)) * 0.1 / size**0.5
            for size in self.sizes
        )

    @property
    def group(self) -> str:
        """The group's name, such as ``SO(6) × SO(4)``."""
        return " × ".join(f"SO({size})" for size in self.sizes)

    def forward(self, ids: Tensor | slice) -> list[Tensor]:
        """Return each factor's rotations A for these ids, as ``(*ids.shape, N, N)``."""
        rotations = []
        for size, table in zip(self.sizes, self.cayley, strict=True):
            identity = torch.eye(size, dtype=table.dtype, device=table.device)
            rotations.append(2 * torch.linalg.inv(identity - so.to_skew(table[ids])) - identity)
        return rotations

    def through_tower(self, rotations: Sequence[Tensor]) -> list[Tensor]:
        """Turn ``forward``'s rotations A into the actions B, differentiably."""
        actions = list(rotations)
        for level in reversed(range(len(actions) - 1 if self.tower else 0)):
            upper, extra = actions[level + 1], self.sizes[level] - self.sizes[level + 1]
            if extra:
                fixed = nn.functional.pad(upper.new_ones(extra), (upper.shape[-1], 0)).diag()
                upper = nn.functional.pad(upper, (0, extra, 0, extra)) + fixed
            # exp(Ad_B X) = B exp(X) Bᵀ, so no logarithm is needed.
            actions[level] = so.adjoint(upper, actions[level])
        return actions

    @torch.no_grad()
    def rotations(self, words: str | Iterable[str] | None = None) -> list[Tensor]:
        """Return the words' group elements A, one tensor a factor."""
        return self(self._ids(words))

    def actions(self, words: str | Iterable[str] | None = None) -> list[Tensor]:
        """Return the rotations B by which the words act, one tensor a factor.

        In a tower the last is the last A, and each before it is exp(Ad_B log A), with the B of the
        next factor acting on the first axes (Eq. 5.10a). The first B acts on states (Eq. 5.10b).
        Without a tower they are the rotations A.
        """
        return self.through_tower(self.rotations(words))

    def vectors(self, words: str | Iterable[str] | None = None) -> Tensor:
        """Return the Lie vectors: the coordinates of log A, with the factors end to end."""
        return _coordinates(map(so.log, self.rotations(words)))

    def nearest(self, word: str, count: int = 10) -> list[tuple[str, float]]:
        """Return the other words whose Lie vectors have the highest cosines with this one's."""
        if not isinstance(word, str):
            raise ModelError(f"word must be one string; got {word!r:.60}")
        return self._rank(self.vectors([word]), self._ids([word])[:, None], count)[0]

    def analogies(
        self,
        questions: Iterable[Sequence[str]],
        method: str = "addition",
        *,
        order: int | None = None,
        count: int = 1,
    ) -> list[list[tuple[str, float]]]:
        """Answer each (a, b, c), "a is to b as c is to what?", with ``count`` words and cosines.

        ``method`` is ``"addition"`` for b − a + c, ``"product"`` for log(B A⁻¹ C), or ``"bch"`` for
        the Baker–Campbell–Hausdorff series of that logarithm, applied twice at ``order`` (2).
        Every method ranks the words but a, b and c by the cosine of their Lie vectors.
        """
        if one_of("method", method, ANALOGIES) != "bch" and order is not None:
            raise ModelError(f'order applies to the method "bch" alone; got {method!r}')
        order = 1 if method == "addition" else whole("order", 2 if order is None else order)
        asked = list(questions)
        for question in asked:
            if isinstance(question, str) or len(question) != 3:
                raise ModelError(f"questions must be a list of (a, b, c); one is {question!r:.60}")
        ids = self._ids(word for question in asked for word in question).view(-1, 3)
        answers = []
        for rotations in self.rotations():
            if method == "product":
                a, b, c = rotations[ids].unbind(1)
                answers.append(so.log(b @ a.mT @ c))
            else:
                a, b, c = so.log(rotations)[ids].unbind(1)
                answers.append(so.bch(so.bch(b, -a, order=order), c, order=order))
        return self._rank(_coordinates(answers), ids, count)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the Lie vectors in word2vec's text format, which ``embeddings=`` accepts."""
        write_rows(Path(path).expanduser(), self.vocabulary.tokens, self.vectors().cpu().numpy())

    def extra_repr(self) -> str:
        """Give the settings that ``print(module)`` shows."""
        return f"{len(self.vocabulary):,} words in {self.group}, tower={self.tower}"

    def _ids(self, words: str | Iterable[str] | None) -> Tensor:
        words = self.vocabulary if words is None else words
        number = self.vocabulary.__getitem__
        try:
            ids = number(words) if isinstance(words, str) else list(map(number, words))
        except KeyError as error:
            raise ModelError(f"{error} is not among the {len(self.vocabulary):,} words") from None
        return torch.tensor(ids, dtype=torch.long, device=self.cayley[0].device)

    def _rank(self, queries: Tensor, excluded: Tensor, count: int) -> list[list[tuple[str, float]]]:
        count = min(whole("count", count), len(self.vocabulary))
        table = nn.functional.normalize(self.vectors(), dim=-1)
        found = []
        for batch, own in zip(queries.split(_BATCH), excluded.split(_BATCH), strict=True):
            cosines = nn.functional.normalize(batch, dim=-1) @ table.T
            best = cosines.scatter_(1, own, -torch.inf).topk(count)
            for ids, values in zip(best.indices.tolist(), best.values.tolist(), strict=True):
                pairs = zip(self.vocabulary.decode(ids), values, strict=True)
                found.append([pair for pair in pairs if pair[1] > -torch.inf])
        return found


def check_group(sizes: int | Sequence[int], tower: bool) -> tuple[int, ...]:
    listed = sizes if isinstance(sizes, list | tuple) and sizes else [sizes]
    checked = tuple(whole("a group's size", size, least=2) for size in listed)
    if tower and (len(checked) < 2 or list(checked) != sorted(checked, reverse=True)):
        raise ModelError(f"a tower needs two sizes or more, none above the one before; got {sizes}")
    return checked


def _coordinates(skews: Iterable[Tensor]) -> Tensor:
    return torch.cat([so.to_coordinates(skew) for skew in skews], dim=-1)
