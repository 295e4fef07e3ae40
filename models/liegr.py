"""Words as elements of SO(N), or of a product of such groups, fitted to their co-occurrence."""

import dataclasses
import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from liegroup import so

from .checkpoints import Checkpoint, storable
from .cooccurrences import Cooccurrences, count_cooccurrences
from .errors import ModelError, check_int, fraction, one_of
from .text import Vocabulary
from .training import Progress, TrainingOptions, choose_device, seeded, train
from .vectors import write_rows

ANALOGIES = ("addition", "product", "bch")
_MAX_ENTRIES = 1 << 28
_BATCH = 1024
STEPS = 20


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

    config: dict[str, Any]

    def __init__(
        self, words: Iterable[str], sizes: int | Sequence[int] = 10, *, tower: bool = False
    ) -> None:
        super().__init__()
        if isinstance(words, str):
            raise ModelError("words must be a list of strings, not one string")
        self.vocabulary = Vocabulary(words)
        self.sizes, self.tower = check_group(sizes, tower), bool(tower)
        entries = len(self.vocabulary) * sum(size**2 for size in self.sizes)
        if not 0 < entries <= _MAX_ENTRIES:
            raise ModelError(
                f"the words' matrices must have 1 to {_MAX_ENTRIES:,} entries in all; "
                f"{len(self.vocabulary):,} words in {self.group} have {entries:,}"
            )
        self.config.update(words=list(self.vocabulary), sizes=list(self.sizes), tower=self.tower)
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
            # Weights that have blown up give NaN, which the trainer reports.
            inverse, _ = torch.linalg.inv_ex(identity - so.to_skew(table[ids]))
            rotations.append(2 * inverse - identity)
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
        order = 1 if method == "addition" else check_int("order", 2 if order is None else order)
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
        count = min(check_int("count", count), len(self.vocabulary))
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
    checked = tuple(check_int("a group's size", size, min=2) for size in listed)
    if tower and (len(checked) < 2 or list(checked) != sorted(checked, reverse=True)):
        raise ModelError(f"a tower needs two sizes or more, none above the one before; got {sizes}")
    return checked


def _coordinates(skews: Iterable[Tensor]) -> Tensor:
    return torch.cat([so.to_coordinates(skew) for skew in skews], dim=-1)


def train_liegr(
    texts: Iterable[str] | Cooccurrences,
    sizes: int | Sequence[int] = 10,
    *,
    tower: bool = False,
    unrelated: float = 0.8,
    epochs: int = 6,
    learning_rate: float = 0.03,
    device: str = "auto",
    seed: int = 0,
    folder: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    **counting: Any,
) -> Checkpoint:
    """Learn a :class:`LieGr` from any text, and return it as a checkpoint's ``model``.

    Over all pairs of words, those that never meet included, it fits

        PPMI(i, j) ≈ g_i g_j (Σ tr(A_iᵀ B_j) / Σ N − unrelated)

    by least squares. The sums run over the factors, A and B are the model's ``rotations`` and
    ``actions``, and each word's gain g is dropped after training. :doc:`/how-to/models` gives the
    reasons for this loss.

    Parameters
    ----------
    texts
        Strings, read once, or counts to share between several models.
    sizes, tower
        As in :class:`LieGr`.
    unrelated
        The invariant of two words that never meet. At 0 the words spread over the whole group;
        towards 1 they crowd near one point, where the group is flat.
    epochs
        Each is 20 steps of Adam on the whole table.
    folder
        As in :func:`train`. The checkpoint itself is not written: call its ``save``.
    **counting
        ``window``, ``min_count``, ``vocabulary_size`` and ``tokenizer``, as in
        :func:`count_cooccurrences`.

    Returns
    -------
    Checkpoint
        Its ``details["explained"]`` is the share of the table's sum of squares that is fitted.
    """
    sizes, unrelated = check_group(sizes, tower), fraction("unrelated", unrelated)
    choose_device(device)
    options = TrainingOptions(
        epochs=epochs,
        batch_size=1,
        learning_rate=learning_rate,
        clip=None,
        patience=None,
        device=device,
        seed=seed,
    )
    if not isinstance(texts, Cooccurrences):
        texts = count_cooccurrences(texts, progress=progress, **counting)
    elif counting:
        raise ModelError(f"the pairs are already counted, so {', '.join(counting)} cannot be set")
    table = texts.ppmi()
    if not table.nnz:
        raise ModelError("no two words meet more often than by chance, so there is nothing to fit")
    with seeded(seed):
        model = LieGr(texts.vocabulary, sizes, tower=tower)
    objective = _Objective(model, table, unrelated)
    checksum = hashlib.sha256(table.data.tobytes() + table.indices.tobytes()).hexdigest()
    history = train(
        objective,
        range(STEPS),
        options,
        length=lambda step: 1,
        folder=folder,
        settings={"co-occurrences": checksum, "unrelated": unrelated},
        progress=progress,
    )
    with torch.no_grad():
        explained = 1 - objective.loss(())[0].item() / objective.total
    details = {
        "architecture": "liegr",
        "training": dataclasses.asdict(options) | {"unrelated": unrelated, "window": texts.window},
        "history": history.to_dict()["epochs"],
        "tokens": texts.tokens,
        "pairs": texts.counts.nnz,
        "explained": explained,
    }
    return Checkpoint(model, texts.vocabulary, texts.tokenizer, details=details)


class _Objective(nn.Module):
    """‖M − F Gᵀ‖² for a symmetric sparse M, without forming any dense table of pairs."""

    columns: Tensor
    starts: Tensor
    values: Tensor

    def __init__(self, model: LieGr, table: csr_array, unrelated: float) -> None:
        super().__init__()
        self.model, self.config, self.unrelated = model, model.config, unrelated
        squares = table.power(2).sum(axis=1, dtype=np.float64)
        self.total = float(squares.mean())
        self.log_gains = nn.Parameter(torch.full((len(squares), 1), -0.5))
        parts = {"columns": table.indices, "starts": table.indptr[:-1], "values": table.data}
        for name, part in parts.items():
            self.register_buffer(name, torch.from_numpy(part), persistent=False)

    def loss(self, steps: Sequence[int]) -> tuple[Tensor, int]:
        """Return a word's mean sum of squared errors. Every step sees the whole table."""
        rotations = self.model(slice(None))
        words = neighbours = self._features(rotations)
        if self.model.tower:
            neighbours = self._features(self.model.through_tower(rotations))
        # The last feature is subtracted.
        signs = words.new_ones(words.shape[1])
        signs[-1] = -1
        # ⟨F, M G⟩ is linear in each side, so holding the other fixed gives its gradient.
        agreement = (words * self._times_table(neighbours)).sum(0) @ signs
        gram = other_gram = words.T @ words
        if self.model.tower:
            agreement = (agreement + (neighbours * self._times_table(words)).sum(0) @ signs) / 2
            other_gram = neighbours.T @ neighbours
        agreement = 2 * agreement - agreement.detach()
        energy = signs @ (gram * other_gram) @ signs
        return self.total + (energy - 2 * agreement) / len(words), 1

    def _features(self, rotations: Sequence[Tensor]) -> Tensor:
        size = sum(self.model.sizes)
        constant = torch.full_like(self.log_gains, (self.unrelated * size) ** 0.5)
        entries = torch.cat([*(factor.flatten(1) for factor in rotations), constant], dim=1)
        return entries * (self.log_gains.exp() / size**0.5)

    def _times_table(self, features: Tensor) -> Tensor:
        weights = self.values.to(features.dtype)
        return nn.functional.embedding_bag(
            self.columns, features.detach(), self.starts, mode="sum", per_sample_weights=weights
        )
