"""Commands whose options come from the families of models."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, TypeVar

import typer

from rnnscope.errors import UserError
from rnnscope.training.family import Option

_Command = TypeVar("_Command", bound=Callable[..., None])


def offering(options: Iterable[Option]) -> Callable[[_Command], _Command]:
    """Give a command these options in place of its ``**given``. One left out arrives as None."""

    def decorate(command: _Command) -> _Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        meanings: dict[str, list[Option]] = {}
        for option in dict.fromkeys(options):
            meanings.setdefault(option.name, []).append(option)
        command.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[*own, *map(_parameter, meanings.values())]
        )
        return command

    return decorate


def chosen(given: Mapping[str, Any], options: Iterable[Option]) -> dict[str, Any]:
    """Return those of the options that the user set."""
    return {o.name: given[o.name] for o in options if given.get(o.name) is not None}


def refuse_others(given: Mapping[str, Any], options: Iterable[Option], model: str) -> None:
    """Refuse an option that the model would ignore."""
    accepted = {option.name: option.flag for option in options}
    for name, value in given.items():
        if value is not None and name not in accepted:
            own = f"; models of its kind take {', '.join(accepted.values())}" if accepted else ""
            raise UserError(f"--{name.replace('_', '-')} does not apply to {model}{own}")


def _parameter(meanings: list[Option]) -> inspect.Parameter:
    """Families that use one name for one kind of value share the flag, and each describes it."""
    option, text = meanings[0], " ".join(one.help for one in meanings)
    described = typer.Option(
        option.flag, *option.aliases, metavar=option.metavar or None, help=text
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[option.kind | None, described],
    )
