"""The encoder that the six task models share: word vectors, spelling, and a BiLSTM."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._limits import checked_depth
from ..adaptive import AdaptiveBiLSTM
from ..architectures import architectures_with
from ..checkpoints import records_arguments
from ..classifiers.networks import RANDOM_DEVIATION
from ..errors import ModelError, check_int, fraction, one_of
from ..text import Vocabulary
from ..training import pack, pad, unpack

UNKNOWN = "<unk>"
_LETTER_SIZE = 24
_WINDOW = 4
# A longer word is spelt by this many letters from its start and from its end.
_FIRST, _LAST = 5, 7
_BLANK, _EDGE, _STRANGE = range(3)


@records_arguments
class Encoder(nn.Module):
    """Turns lists of words into one state a word.

    >>> states, lengths = Encoder(["<unk>", "dogs"], width=8)([["Dogs", "bark"], ["Yes"]])
    >>> states.shape, lengths.tolist()
    (torch.Size([2, 2, 16]), [2, 1])

    ``words``, which must hold ``"<unk>"``, and ``letters`` are those with a vector of their own.
    ``feature_size`` is the width of any further features, which the caller hands to ``forward``.
    :meth:`TaskModel.build` describes the other options.
    """

    config: dict[str, Any]

    def __init__(
        self,
        words: Sequence[str],
        letters: str = "",
        *,
        encoder: str = "bilstm",
        width: int = 128,
        depth: int | None = None,
        residual: bool = True,
        embedding_size: int = 64,
        character_size: int = 0,
        feature_size: int = 0,
        dropout: float = 0.25,
        word_dropout: float = 0.1,
        lowercase: bool = True,
    ) -> None:
        super().__init__()
        recipes = architectures_with("task_encoder")
        recipe = recipes[one_of("encoder", encoder, recipes)]
        width = check_int("width", width)
        depth = checked_depth(recipe.settings["depth"] if depth is None else depth)
        self.config |= {"words": list(words), "depth": depth}
        size = check_int("embedding_size", embedding_size)
        size += check_int("character_size", character_size, min=0)
        size += check_int("feature_size", feature_size, min=0)
        fraction("dropout", dropout)
        fraction("word_dropout", word_dropout)
        self.vocabulary = Vocabulary(words, unknown=UNKNOWN)
        self.embedding = nn.Embedding(len(words), embedding_size)
        nn.init.normal_(self.embedding.weight, std=RANDOM_DEVIATION)
        self.spelling = _Spelling(letters, character_size) if character_size else None
        self.output_size = 2 * width
        self.layers = nn.ModuleList(recipe.build(encoder, size, width, depth))

    def forward(
        self, sentences: Sequence[Sequence[str]], features: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return (batch, longest, 2 × width) states, zero on padding, and the lengths.

        The first half of a state has read up to its word, and the second back from the end.
        """
        for words in sentences:
            if isinstance(words, str) or len(words) == 0:
                raise ModelError(
                    f"a sentence must be a list of one word or more; got {words!r:.60}"
                )
        ids, lengths = pad([self.ids(words) for words in sentences], self.embedding.weight.device)
        if self.training:
            hidden = torch.rand(ids.shape, device=ids.device) < self.config["word_dropout"]
            ids = ids.masked_fill(hidden, self.vocabulary[UNKNOWN])
        inputs = [self.embedding(ids)]
        if self.spelling is not None:
            inputs.append(self.spelling(sentences))
        if features is not None:
            inputs.append(features)
        states = torch.cat(inputs, dim=-1)
        for number, layer in enumerate(self.layers):
            outputs = layer(self._dropped(states), lengths)
            states = states + outputs if number and self.config["residual"] else outputs
        return self._dropped(states) * within(lengths)[..., None], lengths

    def ids(self, words: Sequence[str]) -> list[int]:
        """Return the words' rows in ``embedding``."""
        return self.vocabulary.encode(folded(words) if self.config["lowercase"] else words)

    def _dropped(self, states: Tensor) -> Tensor:
        if not self.training:
            return states
        mask = states.new_ones(len(states), 1, states.shape[2])
        return states * nn.functional.dropout(mask, self.config["dropout"])


def folded(words: Sequence[str]) -> list[str]:
    """Return the words in lower case."""
    return [word.lower() for word in words]


def within(lengths: Tensor) -> Tensor:
    """Return the (batch, longest) mask that is true on words and false on padding."""
    return torch.arange(int(lengths.max()), device=lengths.device) < lengths[:, None]


def stacked_layers(input_size: int, width: int, depth: int) -> list[nn.Module]:
    return [_Layer(2 * width if layer else input_size, width) for layer in range(depth)]


def adaptive_layers(input_size: int, width: int, depth: int) -> list[nn.Module]:
    return [_AdaptiveLayer(input_size, width, depth)]


class _Layer(nn.Module):
    """One layer of nn.LSTM(bidirectional=True), without packing, which is slow on a CPU.

    Each sentence is reversed within its own length, so that padding always comes last.
    """

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(input_size, width, batch_first=True)
        self.behind = nn.LSTM(input_size, width, batch_first=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        batch, longest, _ = inputs.shape
        places = torch.arange(batch * longest, device=inputs.device).view(batch, longest)
        mirror = (places[:, :1] + (lengths[:, None] - 1 - places[0]) % longest).flatten()

        def mirrored(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, mirror).view(batch, longest, -1)

        ahead, behind = self.ahead(inputs)[0], self.behind(mirrored(inputs))[0]
        return torch.cat([ahead, mirrored(behind)], dim=-1)


class _AdaptiveLayer(nn.Module):
    def __init__(self, input_size: int, width: int, depth: int) -> None:
        super().__init__()
        self.lstm = AdaptiveBiLSTM(input_size, width, max_depth=depth)

    def forward(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        return unpack(self.lstm(pack(inputs, lengths))[0], inputs.shape[1])


class _Spelling(nn.Module):
    """A convolution over a word's letters, pooled by its maximum (Ma and Hovy 2016)."""

    def __init__(self, letters: str, size: int) -> None:
        super().__init__()
        self._ids = {letter: number for number, letter in enumerate(letters, start=_STRANGE + 1)}
        self.embedding = nn.Embedding(len(letters) + _STRANGE + 1, _LETTER_SIZE)
        self.filters = nn.Linear(_WINDOW * _LETTER_SIZE, size)

    def forward(self, sentences: Sequence[Sequence[str]]) -> Tensor:
        device = self.embedding.weight.device
        distinct: dict[str, int] = {}
        rows = [[distinct.setdefault(word, len(distinct)) for word in words] for words in sentences]
        letters, lengths = pad([self._spelt(word) for word in distinct], device)
        windows = self.embedding(letters.unfold(1, _WINDOW, 1)).flatten(2)
        outside = ~within(lengths - _WINDOW + 1)[..., None]
        features = self.filters(windows).masked_fill(outside, -torch.inf).max(dim=1).values
        return nn.functional.embedding(pad(rows, device)[0], features.tanh())

    def _spelt(self, word: str) -> list[int]:
        if len(word) > _FIRST + _LAST:
            word = word[:_FIRST] + word[-_LAST:]
        ids = [_EDGE, *(self._ids.get(letter, _STRANGE) for letter in word), _EDGE]
        return ids + [_BLANK] * (_WINDOW - len(ids))
