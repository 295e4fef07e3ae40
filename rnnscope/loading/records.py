"""What the loader is told about a model, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor, nn

from liegroup.actions import Action
from rnnscope.models import Checkpoint, TrackingTask
from rnnscope_core.model import SequenceModel

Tokenize = Callable[[str], list[str]]


@dataclass(frozen=True, kw_only=True)
class Hints:
    """What a file may leave open. Each field is the command's flag of that name."""

    vocabulary: Path | None = None
    first_id: int | None = None
    rnn: str | None = None
    embedding: str | None = None
    readout: str | None = None
    nonlinearity: str | None = None
    tokenizer: str | None = None
    lowercase: bool | None = None
    unknown: str | None = None
    direction: str | None = None
    initial_state: str | None = None


@dataclass(frozen=True)
class Cell:
    """A recurrent cell with its word vectors. ``notes`` say what was assumed in finding it.

    ``readout`` turns states into logits.
    """

    action: Action
    embeddings: Tensor
    initial_state: Tensor
    notes: list[str]
    readout: Callable[[Tensor], Tensor] | None = None


@dataclass(frozen=True, kw_only=True)
class LoadedModel:
    """A model from any source, on the CPU and in eval mode.

    Attributes
    ----------
    module
        The module itself. A state dict has none: it holds no code.
    find_cell
        Returns the recurrent cell, checked on any sentences given, or raises why there is none.
    open
        Returns the whole model, opened, or raises likewise.
    tokenize, ids, unknown
        How it reads text. A token outside ``ids`` becomes ``unknown``, or is dropped if that is
        None. ``notes`` say what was assumed about these.
    choose_reading
        With a user's vocabulary, returns the ``tokenize`` that fits some texts, its name, and
        whether it was inferred. Until that replaces it, ``tokenize`` chooses anew for each text.
    checkpoint
        The labels and the record of training, if the model is one of ours.
    labels, task
        The names of its outputs, and what it was trained to track, where these are known.
    subject
        What its results are about, if that is not the user's own model.
    """

    source: str
    module: nn.Module | None = None
    find_cell: Callable[..., Cell]
    open: Callable[[], SequenceModel]
    tokenize: Tokenize
    choose_reading: Callable[[Sequence[str]], tuple[Tokenize, str, bool]] | None = None
    ids: Mapping[str, int] = field(default_factory=dict, repr=False)
    unknown: int | None = None
    notes: tuple[str, ...] = ()
    checkpoint: Checkpoint | None = None
    labels: tuple[str, ...] = ()
    task: TrackingTask | None = None
    subject: str | None = None

    def read(self, text: str) -> list[int]:
        """Return a text's ids."""
        return self.encode(self.tokenize(text))

    def encode(self, tokens: list[str]) -> list[int]:
        """Return the ids of a text's tokens."""
        found = (self.ids.get(token, self.unknown) for token in tokens)
        return [number for number in found if number is not None]
