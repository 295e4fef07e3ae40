"""The recurrent language models: their interface and loss, three networks, and sampling."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from rnnscope_core.states import map_parts

from .._limits import checked_depth
from ..architectures import architectures_with, build_layer
from ..checkpoints import Checkpoint, storable
from ..errors import ModelError, check_int, fraction, non_negative, one_of
from ..training import checked_lengths, device_of, evaluating, mean_loss, pad
from ..transport import TransportRNN

MAX_SAMPLES = 1000
MAX_WORDS = 10_000

LayerState = Tensor | tuple[Tensor, ...] | None
"""What a recurrent layer hands on, with the batch on axis 1. None is the start."""


class LanguageModel(nn.Module):
    """A network that reads words and predicts each next one.

    A sentence is read after the id ``boundary``, and ends by predicting it. A subclass predicts
    through its table ``words``, unless it gives its own `_logits` and `_word_bias`.
    """

    words: "WordTable"
    config: dict[str, Any]

    def __init__(self, vocabulary_size: int, boundary: int) -> None:
        super().__init__()
        self.vocabulary_size = check_int("vocabulary_size", vocabulary_size, min=2)
        self.boundary = check_int("boundary", boundary, min=0)
        if self.boundary >= self.vocabulary_size:
            raise ModelError(f"boundary must be an id below {vocabulary_size}; got {boundary}")

    def forward(self, ids: Tensor, state: LayerState = None) -> tuple[Tensor, LayerState]:
        """Return (batch, length, vocabulary) logits of the word after each id, and the state."""
        features, state = self._encode(self._checked(ids), state)
        return self._logits(features), state

    def loss(self, examples: Sequence[Sequence[int]]) -> tuple[Tensor, int]:
        """Return the mean negative log-probability of the words and ends of some sentences."""
        ids, real, targets = self._next_words(examples)
        features, _ = self._encode(ids, None)
        return self._mean_loss(features[real], targets), len(targets)

    def perplexity(self, sentences: Sequence[Sequence[int]]) -> float:
        """Return the perplexity of the words and ends of some sentences, without dropout."""
        return perplexity_of(mean_loss(self, sentences))

    def _add_words(self) -> tuple[int, int]:
        """Add ``words`` and ``dropout`` as the config asks. Return a word's size and the width."""
        width = check_int("width", self.config["width"])
        size = check_int("embedding_size", self.config["embedding_size"])
        self.words = WordTable(self.vocabulary_size, size, width)
        self.dropout = nn.Dropout(fraction("dropout", self.config["dropout"]))
        return size, width

    def _start_from_unigrams(self, sentences: Sequence[Sequence[int]]) -> None:
        """Add the words' log-frequencies to the biases, which training would take long to learn."""
        ids = torch.tensor([word for sentence in sentences for word in (*sentence, self.boundary)])
        logs = torch.bincount(ids, minlength=self.vocabulary_size).clamp(min=1).log()
        with torch.no_grad():
            self._word_bias().add_((logs - logs.mean()).to(device_of(self)))

    def _next_words(self, sentences: Iterable[Iterable[int]]) -> tuple[Tensor, Tensor, Tensor]:
        """Return the padded ids to read, a mask of the real ones, and the word after each."""
        bounded = [[self.boundary, *sentence, self.boundary] for sentence in sentences]
        ids, lengths = pad(bounded, device_of(self))
        real = torch.arange(1, ids.shape[1], device=ids.device) < lengths[:, None]
        return self._checked(ids)[:, :-1], real, ids[:, 1:][real]

    def _word_bias(self) -> Tensor:
        return self.words.bias

    def _encode(self, ids: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        raise NotImplementedError

    def _logits(self, features: Tensor) -> Tensor:
        return self.words.logits(features)

    def _mean_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self._logits(features), targets)

    def _checked(self, ids: Tensor) -> Tensor:
        checked_lengths(ids, None, self.vocabulary_size)
        if len(ids) == 0:
            raise ModelError(f"ids must hold one row or more; got shape {tuple(ids.shape)}")
        return ids


def perplexity_of(loss: float) -> float:
    """Return the exponential of a mean loss, which is infinite past the largest float."""
    return math.inf if loss > math.log(sys.float_info.max) else math.exp(loss)


class WordTable(nn.Module):
    """Word vectors that serve both to read a word and to predict it (Press and Wolf, 2017)."""

    def __init__(self, vocabulary_size: int, embedding_size: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, embedding_size)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.projection = nn.Linear(width, embedding_size, bias=False)
        self.bias = nn.Parameter(torch.zeros(vocabulary_size))

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(self.projection(states), self.embedding.weight, self.bias)


@storable
class RecurrentLM(LanguageModel):
    """A stack of recurrent layers between tied word vectors.

    Parameters
    ----------
    cell
        ``"lstm"``, ``"gru"``, or a cell that was added to ``ARCHITECTURES``.
    width, depth
        R, the size of a layer's state, and L, the number of layers.
    embedding_size
        The size of the table from which word vectors and predictions are both computed.
    dropout
        Applied to the word vectors and to the top layer's states.
    boundary
        The id that begins and ends a sentence.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        cell: str = "lstm",
        width: int = 64,
        depth: int = 1,
        embedding_size: int = 64,
        dropout: float = 0.2,
        boundary: int = 0,
    ) -> None:
        super().__init__(vocabulary_size, boundary)
        one_of("cell", cell, architectures_with("language_model", RecurrentLM))
        depth = checked_depth(depth)
        embedding_size, width = self._add_words()
        self.layers = build_layer(cell, embedding_size, width, depth, batch_first=True)

    def _encode(self, ids: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        states, state = self.layers(self.dropout(self.words.embedding(ids)), state)
        return self.dropout(states), state


class Geodesic(NamedTuple):
    """A path in word space: (batch, length, embedding_size) points and velocities."""

    points: Tensor
    velocities: Tensor


@storable
class GeoNN(LanguageModel):
    """A language model whose sentences follow D²h = 0, the equation of a geodesic.

    >>> model = GeoNN(50, width=8, embedding_size=4)
    >>> model.geodesic(torch.tensor([[0, 7, 9]])).points.shape
    torch.Size([1, 3, 4])

    Each word carries the velocity v = Dh along, v ← R_w v, and the point moves by it,
    h ← R_w h + v. The connection R_w is a GRU's step. A linear map P places the point among the
    word vectors e, and the next word has the logit e · P h + b, so the nearer words are likelier.

    The point and the velocity each have ``width`` entries. The other arguments are those of
    :class:`RecurrentLM`.

    Notes
    -----
    Cantrell (2018) asks for a nonlinear connection, hence the GRU. The paper puts h in the words'
    Lie algebra but names no group, so here h is a plain vector and no bracket is imposed.

    Up to the bias, the softmax is a Gaussian in a word's distance from P h. The same word vectors
    read and predict. A sentence starts from h = 0 and a learned v, and then reads the boundary.

    It is trained by cross-entropy, with the defaults of ``gru-lm``. So the two models differ only
    in the order and in the learned v.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        width: int = 64,
        embedding_size: int = 64,
        dropout: float = 0.2,
        boundary: int = 0,
    ) -> None:
        super().__init__(vocabulary_size, boundary)
        embedding_size, width = self._add_words()
        self.rnn = TransportRNN(embedding_size, width, order=2, batch_first=True)

    def geodesic(self, ids: Tensor) -> Geodesic:
        """Return P h and P v after each of (batch, length) ids, which begin with ``boundary``."""
        derivatives = self.rnn.derivatives(self.words.embedding(self._checked(ids)))
        return Geodesic(*self.words.projection(derivatives).unbind(-2))

    def _encode(self, ids: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        points, state = self.rnn(self.dropout(self.words.embedding(ids)), state)
        return self.dropout(points), state


@storable
class BidirectionalLM(LanguageModel):
    """Two LSTM stacks over one table of word vectors, as in ELMo (Peters et al., 2018).

    One predicts each word from those before it, and the other from those after it. They meet at
    no layer, since a stack that read both directions would see the word it has to predict. The
    loss and the perplexity average the two; ``forward`` is the left-to-right half alone. So the
    perplexity is the geometric mean of the two directions'. Unlike ELMo, the model reads whole
    words, not characters, and does not project its states between layers.

    >>> model = BidirectionalLM(50, width=8, depth=2)
    >>> model.states(*pad([[4, 5, 6], [7]])).shape
    torch.Size([2, 2, 3, 16])

    Each direction has ``width`` units a layer. ``residual`` adds each layer's input to its output,
    from the second layer on, as ELMo does. The other arguments are those of :class:`RecurrentLM`.
    """

    def __init__(
        self,
        vocabulary_size: int,
        *,
        width: int = 64,
        depth: int = 1,
        embedding_size: int = 64,
        dropout: float = 0.2,
        residual: bool = True,
        boundary: int = 0,
    ) -> None:
        super().__init__(vocabulary_size, boundary)
        depth = checked_depth(depth)
        embedding_size, width = self._add_words()
        self.residual = bool(residual)
        self.output_size = 2 * width
        inputs = [embedding_size] + [width] * (depth - 1)
        self.rightward, self.leftward = (
            nn.ModuleList(nn.LSTM(size, width, batch_first=True) for size in inputs)
            for _ in range(2)
        )

    def states(self, ids: Tensor, lengths: Tensor | None = None) -> Tensor:
        """Return every layer's vector for every word, as (depth, batch, length, 2 × width).

        ``ids`` holds padded sentences without their boundaries. A word's vector is the two
        stacks' states just after each has read it. Padding gets zeros.
        """
        lengths = checked_lengths(ids, lengths, self.vocabulary_size)
        places = torch.arange(ids.shape[1], device=ids.device)
        real = places < lengths[:, None]
        mirror = torch.where(real, lengths[:, None] - 1 - places, places)
        start = ids.new_full((len(ids), 1), self.boundary)
        rightward, leftward = (
            torch.stack(self._read(stack, torch.cat([start, words], dim=1))[0])[:, :, 1:]
            for stack, words in ((self.rightward, ids), (self.leftward, ids.gather(1, mirror)))
        )
        leftward = leftward.take_along_dim(mirror[None, :, :, None], dim=2)
        return torch.cat([rightward, leftward], dim=-1) * real[..., None]

    def loss(self, examples: Sequence[Sequence[int]]) -> tuple[Tensor, int]:
        """Return the two directions' mean loss, and how many words and ends each predicts."""
        rightward, count = super().loss(examples)
        ids, real, targets = self._next_words(map(reversed, examples))
        outputs, _ = self._read(self.leftward, ids)
        leftward = self._mean_loss(self.dropout(outputs[-1][real]), targets)
        return (rightward + leftward) / 2, count

    def _read(
        self, stack: nn.ModuleList, ids: Tensor, state: LayerState = None
    ) -> tuple[list[Tensor], tuple[Tensor, Tensor]]:
        """Return each layer's outputs, and the last (h, c) with a row for each layer."""
        below = self.dropout(self.words.embedding(ids))
        outputs, ends = [], []
        for level, layer in enumerate(stack):
            start = None if state is None else tuple(part[level : level + 1] for part in state)
            output, end = layer(below, start)
            below = below + output if self.residual and level else output
            outputs.append(below)
            ends.append(end)
        hidden, cell = map(torch.cat, zip(*ends, strict=True))
        return outputs, (hidden, cell)

    def _encode(self, ids: Tensor, state: LayerState) -> tuple[Tensor, LayerState]:
        outputs, state = self._read(self.rightward, ids, state)
        return self.dropout(outputs[-1]), state


def generate(
    checkpoint: Checkpoint,
    prompt: str = "",
    *,
    samples: int = 1,
    max_words: int = 40,
    temperature: float = 1.0,
    top_k: int | None = None,
    allow_unknown: bool = False,
    seed: int = 0,
) -> list[list[str]]:
    """Draw the tokens that follow a prompt, until the sentence ends or has ``max_words`` more.

    Parameters
    ----------
    prompt
        The start of a sentence. A word outside the vocabulary is read as the unknown token.
    temperature
        Divides the logits. At 0 the likeliest word is always taken.
    top_k
        Draw only among so many of the likeliest words.
    allow_unknown
        Whether the unknown token may be drawn. With it, and the other defaults, the samples follow
        the model's own distribution.
    """
    model, vocabulary = checkpoint.model, checkpoint.vocabulary
    if not isinstance(model, LanguageModel) or vocabulary is None:
        raise ModelError(
            f"sampling needs a language model with its vocabulary; got a {type(model).__name__}"
        )
    if not isinstance(prompt, str):
        raise ModelError(f"the prompt must be one string; got a {type(prompt).__name__}")
    check_int("samples", samples, max=MAX_SAMPLES)
    check_int("max_words", max_words, max=MAX_WORDS)
    temperature = non_negative("temperature", temperature)
    choices = min(len(vocabulary), len(vocabulary) if top_k is None else check_int("top_k", top_k))
    generator = torch.Generator().manual_seed(check_int("seed", seed, min=0) % 2**64)
    banned = None if allow_unknown or vocabulary.unknown is None else vocabulary[vocabulary.unknown]

    device = device_of(model)
    read = torch.tensor([[model.boundary, *checkpoint.encode(prompt)]], device=device)
    ids = read[:, -1:].expand(samples, 1)
    drawn: list[Tensor] = []
    ended = torch.zeros(samples, dtype=torch.bool)
    with evaluating(model):
        state = model._encode(read[:, :-1], None)[1] if read.numel() > 1 else None
        state = map_parts(state, lambda _, part: part.repeat_interleave(samples, dim=1))
        while len(drawn) < max_words and not ended.all():
            features, state = model._encode(ids, state)
            logits = model._logits(features[:, -1]).cpu().double()
            if banned is not None:
                logits[:, banned] = -torch.inf
            drawn.append(_draw(logits, choices, temperature, generator))
            ended |= drawn[-1] == model.boundary
            ids = drawn[-1][:, None].to(device)
    rows = [[*row, model.boundary] for row in torch.stack(drawn, 1).tolist()]
    return [[vocabulary.tokens[word] for word in row[: row.index(model.boundary)]] for row in rows]


def _draw(logits: Tensor, choices: int, temperature: float, generator: torch.Generator) -> Tensor:
    best, words = logits.topk(choices)
    if not best[:, 0].isfinite().all():
        raise ModelError("the model's logits are not finite, so no word can be drawn")
    if not temperature:
        return words[:, 0]
    shares = ((best - best[:, :1]) / temperature).softmax(-1)
    return words.gather(1, torch.multinomial(shares, 1, generator=generator))[:, 0]
