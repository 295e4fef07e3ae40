"""Tensor-space language models: recurrent arithmetic circuits that can be trained on text."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._limits import checked_depth
from ..checkpoints import storable
from ..errors import check_int
from ..layers import widen, without_autocast
from ..training import device_of, evaluating
from .networks import LanguageModel, LayerState

_GAIN = 3.0  # Lets the matrices learn at the word vectors' learning rate.
_RECURRENT_DIAGONAL = 3.0
_UPWARD_DIAGONAL = 6.0


@storable
class TSLM(LanguageModel):
    """The tensor-space language model of Zhang et al. (2019), at any depth.

    >>> logits, state = TSLM(100, width=8, depth=3)(torch.tensor([[0, 5, 6]]))
    >>> logits.shape, state.shape
    (torch.Size([1, 3, 100]), torch.Size([3, 1, 8]))

    Layer l updates as h[t,l] ∝ (W_l h[t−1,l]) ⊙ (U_l h[t,l−1]), with no bias, and a softmax over a
    linear map of the top state predicts the next word. A word vector has ``width`` entries (m = R),
    and U_1 is the identity.

    The word vectors and the matrices are positive, and each state is divided by its sum. So no
    state can overflow, vanish or change sign, at any length or depth. The update is linear in each
    of its two states, so every state stays a positive multiple of the plain circuit's, whose
    weights `rac_weights` gives. The divisors and the softmax depend on the whole prefix: the bounds
    on separation rank hold for that circuit, and not for this model's probabilities.

    The arguments are those of :class:`RecurrentLM`.

    Notes
    -----
    Two biases lie outside the recurrence. The one that goes into a word vector only chooses the
    circuit's input, and that of a word's logit comes after the circuit. A bias inside the
    recurrence would amount to one more unit that stays constant: width R + 1 and dim m + 1.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        width: int = 64,
        depth: int = 1,
        embedding_size: int = 64,
        dropout: float = 0.2,
        boundary: int = 0,
    ) -> None:
        super().__init__(vocabulary_size, boundary)
        depth = checked_depth(depth)
        embedding_size, width = self._add_words()
        self.word_input = nn.Linear(embedding_size, width)
        nn.init.zeros_(self.word_input.bias)
        self.recurrent = nn.Parameter(torch.randn(depth, width, width) / _GAIN)
        self.upward = nn.Parameter(torch.zeros(depth - 1, width, width))

    def word_vectors(self, ids: Tensor) -> Tensor:
        """Return the circuit's inputs for some ids, with one more axis of size ``width``."""
        return widen(self.word_input(self.dropout(self.words.embedding(ids)))).softmax(dim=-1)

    def rac_weights(self, next_word: int, *, words: Sequence[int] | None = None) -> dict[str, Any]:
        """Return the plain circuit as NumPy arrays, for ``seprank.RAC(**weights)``.

        It starts from the states after the boundary. Its output is a positive multiple of the
        logit of ``next_word`` less that word's bias.

        Parameters
        ----------
        words
            The ids that the circuit's one-hot inputs stand for. By default its inputs are
            `word_vectors`.
        """
        ids = [self.boundary, next_word, *([] if words is None else words)]
        checked = self._checked(torch.tensor([ids], device=device_of(self)))
        with evaluating(self):
            first = torch.eye(self.config["width"])
            recurrent, upward = self._matrices()
            output = self.words.embedding.weight[next_word] @ self.words.projection.weight
            return _arrays(
                recurrent=recurrent,
                input=[first if words is None else self.word_vectors(checked[0, 2:]).T, *upward],
                initial=self._encode(checked[:, :1], None)[1][:, 0],
                output=output - output.mean(),
            )

    def _matrices(self) -> tuple[Tensor, Tensor]:
        """Return every W_l, and the U_l above the first layer. Each row is a distribution."""
        diagonal = torch.diag(self.recurrent.new_ones(self.config["width"]))
        return (
            (_GAIN * widen(self.recurrent) + _RECURRENT_DIAGONAL * diagonal).softmax(dim=-1),
            (_GAIN * widen(self.upward) + _UPWARD_DIAGONAL * diagonal).softmax(dim=-1),
        )

    def _encode(self, ids: Tensor, state: LayerState) -> tuple[Tensor, Tensor]:
        recurrent, upward = self._matrices()
        if state is None:
            state = recurrent.new_ones(len(recurrent), len(ids), self.config["width"])
        below, last = self.word_vectors(ids), []
        with without_autocast(ids.device):
            for layer, current in enumerate(map(widen, state)):
                states, matrix = [], recurrent[layer].T
                for factor in (below @ upward[layer - 1].T if layer else below).unbind(1):
                    product = (current @ matrix) * factor
                    current = product / product.sum(dim=-1, keepdim=True)
                    states.append(current)
                below = torch.stack(states, dim=1)
                last.append(current)
        return below, torch.stack(last)

    def _logits(self, features: Tensor) -> Tensor:
        unit = functional.normalize(features, dim=-1) * features.shape[-1] ** 0.5
        centred = unit - unit.mean(dim=-1, keepdim=True)
        return self.words.logits(self.dropout(centred.to(self.recurrent.dtype)))


@storable
class StochasticTSLM(LanguageModel):
    """A one-layer TSLM whose circuit's output is itself the probability of the text (Eq. 2).

    The columns of W and the rows of U are distributions, so the state is the forward vector of a
    hidden Markov model. No divisor or softmax comes between the circuit and the probabilities, and
    their separation rank is at most ``width`` at every cut.
    """

    def __init__(self, vocabulary_size: int, *, width: int = 64, boundary: int = 0) -> None:
        super().__init__(vocabulary_size, boundary)
        width = check_int("width", width)
        self.transition = nn.Parameter(torch.randn(width, width))
        self.emission = nn.Parameter(torch.randn(width, self.vocabulary_size))

    def rac_weights(self, *, words: Sequence[int] | None = None) -> dict[str, Any]:
        """Return the circuit as NumPy arrays, for ``seprank.RAC(**weights)``.

        Its output is the probability that a sentence begins with the words read. Its one-hot inputs
        stand for the ids ``words``, or for the whole vocabulary.
        """
        words = range(self.vocabulary_size) if words is None else words
        self._checked(torch.tensor([list(words)]))
        with evaluating(self):
            emission = self.emission.cpu().double().softmax(dim=1)
            return _arrays(
                recurrent=[self.transition.cpu().double().softmax(dim=0)],
                input=[emission[:, list(words)]],
                initial=[emission[:, self.boundary] / emission[:, self.boundary].sum()],
                output=torch.ones(len(emission), device="cpu"),
            )

    def _encode(self, ids: Tensor, state: LayerState) -> tuple[Tensor, Tensor]:
        """The state is the distribution of the hidden state that emits the next word."""
        current = self.transition.new_ones(len(ids), 1) if state is None else state[0]
        matrix, states = widen(self.transition).softmax(dim=0).T, []
        with without_autocast(ids.device):
            for factor in self._emission_of(ids).unbind(1):
                joint = current * factor
                current = (joint / joint.sum(dim=-1, keepdim=True)) @ matrix
                states.append(current)
        return torch.stack(states, dim=1), current[None]

    def _emission_of(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, widen(self.emission).softmax(dim=1).T.contiguous())

    def _logits(self, features: Tensor) -> Tensor:
        with without_autocast(features.device):  # A rare word's probability underflows float16.
            logits = (features @ widen(self.emission).softmax(dim=1)).log()
        return logits.to(self.emission.dtype)

    def _mean_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return -(features * self._emission_of(targets)).sum(dim=-1).log().mean()

    def _word_bias(self) -> Tensor:
        return self.emission


def _arrays(*, output: Tensor, **layers: Iterable[Tensor]) -> dict[str, Any]:
    def array(weight: Tensor) -> np.ndarray:
        return weight.cpu().double().numpy(force=True).copy()

    return {name: [array(w) for w in layers[name]] for name in layers} | {"output": array(output)}
