"""Models on disk: a folder with the weights as safetensors and all else as versioned JSON."""

import dataclasses
import functools
import hashlib
import inspect
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ._files import require_format, tensors_to_bytes, to_json, write_atomically
from ._limits import AllocationLimit
from .errors import CheckpointError
from .text import Tokenizer, Vocabulary
from .training import seeded

DESCRIPTION_FILE = "checkpoint.json"
_FORMAT = "rnnscope checkpoint"
_VERSION = 1
_WEIGHTS_FILE = re.compile(r"weights-[0-9a-f]{16}\.safetensors")
_MAX_DESCRIPTION = 2**28
_UNSTORED_NUMBERS = 2**26  # Room for buffers that a constructor computes.
_PACKAGE = sys.modules[__package__]
_CLASSES: dict[str, type[nn.Module]] = {}

ModuleClass = TypeVar("ModuleClass", bound=type[nn.Module])


def storable(cls: ModuleClass) -> ModuleClass:
    """Let checkpoints hold a module, and record its constructor's arguments in its ``config``.

    >>> @storable
    ... class Scale(nn.Module):
    ...     def __init__(self, size, start=1.0):
    ...         super().__init__()
    ...         self.weight = nn.Parameter(torch.full((size,), start))
    >>> Scale(3).config
    {'size': 3, 'start': 1.0}

    The arguments must be what JSON can hold. Where they are not, or where the class inherits from
    another storable one, let the constructor set ``config`` itself.

    Loading builds only classes that were marked so, and never imports a module that a file names.
    """
    if not _is_ours(cls):
        _import_own([cls.__name__])  # Their names are taken.
    known = _CLASSES.get(cls.__name__, cls)
    if known.__module__ != cls.__module__:
        raise CheckpointError(f"{known.__module__} already stores a model as {cls.__name__}")
    _CLASSES[cls.__name__] = cls
    return cls if hasattr(cls, "config") else records_arguments(cls)


def records_arguments(cls: ModuleClass) -> ModuleClass:
    """Put the constructor's arguments in ``config`` before it runs, so that it may amend them.

    A saved run is known by its config's JSON, so the form is fixed: the arguments that a base class
    takes come first, and one declared a float or a bool is stored as such.
    """
    constructors = [vars(base)["__init__"] for base in cls.__mro__ if "__init__" in vars(base)]
    order = [name for one in constructors[::-1] for name in inspect.signature(one).parameters]
    construct, signature = constructors[0], inspect.signature(constructors[0])

    @functools.wraps(construct)
    def record(self: Any, /, *args: Any, **kwargs: Any) -> None:
        given = signature.bind(self, *args, **kwargs)
        given.apply_defaults()
        config = {}
        for name, parameter in list(signature.parameters.items())[1:]:
            value = given.arguments[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                config.update(value)
            elif parameter.annotation in (float, bool) and isinstance(value, Real):
                config[name] = parameter.annotation(value)
            elif parameter.kind is not parameter.VAR_POSITIONAL or value:
                config[name] = value.item() if isinstance(value, np.generic) else value
        self.config = {name: config[name] for name in order if name in config} | config
        construct(self, *args, **kwargs)

    cls.__init__ = record  # type: ignore[assignment, method-assign]
    return cls


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A model with what it needs to read text. ``details`` holds anything that JSON can.

    On disk it is a folder with two files:

    - ``checkpoint.json`` holds the format's version, the model's class and ``config``, the
      tokenizer, vocabulary, labels and details, and the weights' SHA-256.
    - ``weights-<checksum>.safetensors`` holds the state dict.

    The labels of rnnscope's own models must be distinct, and be all strings or all numbers.
    ``rnnscope train`` records the data's checksum and the split in ``details["data"]``.
    """

    model: nn.Module
    vocabulary: Vocabulary | None = None
    tokenizer: Tokenizer | None = None
    labels: Sequence[Any] | None = None
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def encode(self, text: str) -> list[int]:
        """Return the ids of the whole text, which a classifier's ``max_length`` would cut."""
        if self.vocabulary is None or self.tokenizer is None:
            raise CheckpointError("this checkpoint has no vocabulary or no tokenizer to read text")
        return self.vocabulary.encode(self.tokenizer(text))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the checkpoint. One already in the folder stays whole until this one is.

        The weights' file is named after its checksum, so replacing the description is the single
        step that switches from the old checkpoint to the new.
        """
        name = type(self.model).__name__
        if _CLASSES.get(name) is not type(self.model):
            raise CheckpointError(f"to be saved, {name} needs @storable")
        config: Any = self.model.config
        try:
            inspect.signature(type(self.model)).bind(**config)
        except TypeError as error:
            raise CheckpointError(
                f"{name} cannot be built again from its config: {error}"
            ) from None
        if fault := _fault_in_labels(self.model, json.loads(to_json(self.labels))):
            raise CheckpointError(f"this checkpoint cannot be saved: {fault}")
        weights = tensors_to_bytes(self.model.state_dict())
        checksum = hashlib.sha256(weights).hexdigest()
        target = Path(folder) / f"weights-{checksum[:16]}.safetensors"
        words = self.vocabulary
        vocabulary = None if words is None else {"unknown": words.unknown, "tokens": words.tokens}
        description = to_json(
            {
                "format": _FORMAT,
                "version": _VERSION,
                "model": name,
                "config": config,
                "weights": {"file": target.name, "sha256": checksum},
                "labels": self.labels,
                "details": self.details,
                "tokenizer": self.tokenizer,
                "vocabulary": vocabulary,
            }
        )
        write_atomically(target, weights)
        write_atomically(target.with_name(DESCRIPTION_FILE), description.encode())
        for other in target.parent.iterdir():
            if _WEIGHTS_FILE.fullmatch(other.name) and other != target:
                other.unlink()

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a checkpoint on to the CPU, in eval mode. Nothing in it is unpickled or run.

        Raises
        ------
        CheckpointError
            If a file is damaged or of a newer version, or if no imported module has marked its
            class with :func:`storable`.
        """
        path = _find_description(Path(folder))
        if path.stat().st_size > _MAX_DESCRIPTION:
            raise CheckpointError(f"{path} is over the limit of 256 MiB for a description")
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise CheckpointError(f"{path} is truncated or damaged: {error}") from None
        require_format(document, _FORMAT, _VERSION, path)
        try:
            weights = _read_weights(path, document["weights"])
            vocabulary, tokenizer = document["vocabulary"], document["tokenizer"]
            model = _build(document["model"], document["config"], weights)
            if fault := _fault_in_labels(model, document["labels"]):
                raise CheckpointError(f"{path} is damaged: {fault}")
            return cls(
                model,
                None if vocabulary is None else Vocabulary(**vocabulary),
                None if tokenizer is None else Tokenizer(**tokenizer),
                document["labels"],
                dict(document["details"]),
            )
        except CheckpointError:
            raise
        except KeyError as error:
            raise CheckpointError(f"{path} is damaged: it lacks {error}") from None
        except (TypeError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise CheckpointError(f"{path} does not describe its weights: {error}") from None


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith(f"{__package__}.")


def _import_own(names: Iterable[str]) -> None:
    """Import those of the names that this package lists, which marks its models as storable."""
    for name in names:
        if name in dir(_PACKAGE):
            getattr(_PACKAGE, name)


def _find_description(given: Path) -> Path:
    if not given.exists():
        raise CheckpointError(f"there is no checkpoint at {given}: no such folder")
    ours = given.name == DESCRIPTION_FILE or _WEIGHTS_FILE.fullmatch(given.name)
    path = (given.parent if ours and given.is_file() else given) / DESCRIPTION_FILE
    if not path.is_file():
        raise CheckpointError(f"a checkpoint is a folder with a {DESCRIPTION_FILE}; {given} is not")
    return path


def _read_weights(description: Path, entry: Mapping[str, str]) -> dict[str, Tensor]:
    if not _WEIGHTS_FILE.fullmatch(entry["file"]):
        raise CheckpointError(f"{description} is damaged: its weights are {entry['file']!r}")
    path = description.with_name(entry["file"])
    if not path.is_file():
        raise CheckpointError(f"the checkpoint's weights are missing: {path}")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise CheckpointError(f"{path} is truncated or damaged: its checksum does not match")
    return safetensors.torch.load(content)


def _fault_in_labels(model: Any, labels: Any) -> str | None:
    """Say why the labels cannot name a model's classes. A user's own model may have any list."""
    if not isinstance(labels, list | None):
        return "its labels are not a list"
    if not _is_ours(type(model)):
        return None
    # A task model keeps its labels in its config, where one may be a chain such as ["S", "VP"].
    own = [(model.config.get(key), (list | tuple,)) for key in ("labels", "tags")]
    for listed, chains in [(labels, ()), *own]:
        names, kinds = listed or (), (str, Real, *chains)
        if not any(all(isinstance(name, kind) for name in names) for kind in kinds):
            return f"its labels must be all strings or all numbers; they are {listed!r:.60}"
        counts = Counter(name if isinstance(name, Real) else repr(name) for name in names)
        if len(counts) < len(names):
            return f"its labels must differ; {counts.most_common(1)[0][0]!s:.60} is repeated"
    return None


def _build(name: str, config: Mapping[str, Any], weights: dict[str, Tensor]) -> nn.Module:
    _import_own([name])
    if name not in _CLASSES:
        _import_own(dir(_PACKAGE))
        raise CheckpointError(
            f"the checkpoint holds a {name!r}, which is none of {', '.join(sorted(_CLASSES))}; "
            "import the module that defines it, or upgrade rnnscope"
        )
    stored = sum(weight.numel() for weight in weights.values())
    refusal = f"its sizes ask for far more than the {stored:,} weights that are stored"
    with seeded(0), torch.device("cpu"), AllocationLimit(4 * stored + _UNSTORED_NUMBERS, refusal):
        model = _CLASSES[name](**config)
    for key, value in model.state_dict(keep_vars=True).items():
        if key in weights:
            value.data = value.data.to(weights[key].dtype)
    model.load_state_dict(weights)
    return model.eval()
