"""What programs may rely on. A line of ``public_names.txt`` may be added, and never taken away."""

import ast
import enum
import importlib
import inspect
from pathlib import Path

import pytest
import typer

from rnnscope.cli import _application

MODULES = (
    *("seprank", "seprank.log10", "seprank.symbolic", "liegroup", "liegroup.so"),
    *("rnnscope.models", "rnnscope.corpora", "rnnscope.report.measurements"),
    *("rnnscope.report.figures", "rnnscope.report.depths", "rnnscope.studies.intervals"),
    "rnnscope.claims.rank.table",
)
LISTED = Path(__file__).with_name("public_names.txt")


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.name not in ("self", "cls")]


def described(name, value):
    """Each name with its arguments, and a class's own methods with theirs."""
    ours = getattr(value, "__module__", "").startswith(("seprank", "liegroup", "rnnscope"))
    plain = inspect.isclass(value) and issubclass(value, Exception | enum.Enum)
    yield name, arguments(value) if ours and callable(value) and not plain else []
    if ours and inspect.isclass(value):
        for member in vars(value):
            if not member.startswith("_") and inspect.isroutine(method := getattr(value, member)):
                yield from described(f"{name}.{member}", method)


def commands(name, command):
    yield name, [flag for one in command.params for flag in one.opts if flag.startswith("-")]
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {word}", below)


def public():
    found = dict(commands("rnnscope", typer.main.get_command(_application())))
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            found.update(described(f"{module.__name__}.{name}", getattr(module, name)))
    return found


def test_the_list_is_what_is_public():
    lines = (line.partition(":") for line in LISTED.read_text(encoding="utf-8").splitlines())
    assert public() == {name: words.split() for name, _, words in lines}


@pytest.mark.parametrize("module", ["seprank", "liegroup", *MODULES[5:]])
def test_the_manual_has_each_name(module):
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    section = manual.partition(f"## `{module}`")[2].partition("\n## ")[0]
    names = importlib.import_module(module).__all__
    assert [name for name in names if f"`{name}`" not in section] == []


@pytest.mark.parametrize(
    "example", sorted(LISTED.parents[1].glob("examples/*.py")), ids=lambda p: p.stem
)
def test_examples_import_public_names_only(example):
    imported = set()
    for node in ast.walk(ast.parse(example.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {prefix + alias.name for alias in node.names}
    ours = {name for name in imported if name.startswith(("seprank", "liegroup", "rnnscope"))}
    assert ours and ours <= {*MODULES, *public()}


if __name__ == "__main__":  # With `python -P`, this rewrites the list. The diff must only add.
    rows = (" ".join([f"{name}:", *words]) for name, words in public().items())
    LISTED.write_text("\n".join(rows) + "\n", encoding="utf-8")
