"""Declaring options, alone or in groups, and those that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from rnnscope.training.options import Option, shared, table

Options = dict[str, Any]
"""Those of a group's options that the user set or that have a default, by name."""

_Command = Callable[..., None]


def flag(metavar: str, text: str, *names: str, **limits: Any) -> Any:
    """Describe a parameter of a command as an option."""
    return typer.Option(*names, metavar=metavar or None, help=text, **limits)


def argument(metavar: str, text: str) -> Any:
    """Describe a parameter of a command as a positional argument."""
    return typer.Argument(metavar=metavar, help=text)


def choice(name: str, words: str, text: str) -> Option:
    """Return an option that takes one of these words."""
    return Option(name, StrEnum(name, words), "", text)


DeviceFlag = Annotated[str, flag("NAME", "auto, cpu, cuda or cuda:N.")]
OverwriteFlag = Annotated[
    bool, flag("", "Replace files that rnnscope did not write, but never an input.", "--overwrite")
]
LAYOUT = shared("text label format encoding")
_TOKENIZERS = "whitespace tweet treebank punctuation characters wordpiece"
HINTS = (
    Option("initial_state", str, "START", "uniform (1/√n), zero, or a tensor's name (LSTM: h,c)."),
    choice("direction", "forward backward", "Of a bidirectional layer."),
    Option("vocabulary", Path, "FILE", "Your model's tokens, or its tokenizer.json.", ("--vocab",)),
    Option("first_id", int, "N", "The row of its first token.", min=0),
    Option("rnn", str, "NAME", "Its recurrent module, if it has several."),
    Option("embedding", str, "NAME", "Its word vectors, likewise."),
    choice("nonlinearity", "tanh relu", "Of its plain RNN."),
    choice("tokenizer", _TOKENIZERS, "How it splits text."),
    Option("lowercase", bool, "", "Whether it folds case.", (" /--keep-case",)),
    Option("unknown", str, "TOKEN", "What it reads for other tokens; '' drops them."),
)
"""The fields of the loader's ``Hints``."""
NETWORK_HINTS = (
    *table(*HINTS)("vocabulary first_id rnn embedding"),
    Option("readout", str, "NAME", "Its output layer, likewise."),
    *table(*HINTS)("nonlinearity"),
    Option("initial_state", str, "START", "Its learned start (LSTM: h,c); else zero."),
)
"""Those that rebuild a whole network from a state dict."""
READING_HINTS = (*NETWORK_HINTS, *table(*HINTS)("tokenizer lowercase unknown"))
"""Those that also say how the network reads text."""


def option_groups(**groups: Iterable[Option]) -> Callable[[_Command], _Command]:
    """Offer each group's options in place of the command's parameter of that name.

    The parameter then receives a `Options`.
    """
    offered = {group: list(_parameters(options)) for group, options in groups.items()}

    def decorate(command: _Command) -> _Command:
        @functools.wraps(command)
        def run(**values: object) -> None:
            gathered = {}
            for group, parameters in offered.items():
                found = {one.name: _plain(values.pop(one.name)) for one in parameters}
                gathered[group] = {name: one for name, one in found.items() if one is not None}
            command(**values, **gathered)

        own = inspect.signature(command).parameters.values()
        every = [each for one in own for each in offered.get(one.name, [one])]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        return run

    return decorate


def _plain(value: object) -> object:
    """A choice becomes its word, and an empty list counts as not given."""
    return value.value if isinstance(value, StrEnum) else None if value == [] else value


def _parameters(options: Iterable[Option]) -> Iterator[inspect.Parameter]:
    """Families that use one name for one kind of value share the flag, and each describes it."""
    meanings: dict[str, list[Option]] = {}
    for option in dict.fromkeys(options):
        meanings.setdefault(option.name, []).append(option)
    for name, (option, *others) in meanings.items():
        text = " ".join(one.help for one in (option, *others))
        limits = {"min": option.min, "max": option.max}
        described = flag(option.metavar, text, option.flag, *option.aliases, **limits)
        kind = Annotated[option.kind | None, described]  # type: ignore[name-defined]
        yield inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=kind
        )
