"""``public_names.txt`` lists what programs may rely on, so that a change to it shows in a diff."""

import ast
import enum
import importlib
import inspect
import re
import runpy
from pathlib import Path

import pytest
import typer

from rnnscope.cli import _application

LISTED = Path(__file__).with_name("public_names.txt")
REFERENCE = runpy.run_path(str(LISTED.parents[1] / "docs" / "_site" / "reference_pages.py"))
MODULES = REFERENCE["MODULES"]


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        one.name for one in parameters if one.name not in ("self", "cls") and one.name[0] != "_"
    ]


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


def listed():
    lines = (line.partition(":") for line in LISTED.read_text(encoding="utf-8").splitlines())
    return {name: words.split() for name, _, words in lines}


def test_the_list_is_what_is_public():
    assert public() == listed()


def test_the_reference_reaches_each_name_and_flag():
    pages = REFERENCE["pages"]()
    _, *parts = re.split(r"^(rnnscope.*)\n-+$", pages.pop("commands"), flags=re.MULTILINE)
    reached = {
        command: re.findall(r"--[\w-]+", " ".join(re.findall(r"^``-.*", text, flags=re.MULTILINE)))
        for command, text in zip(parts[::2], parts[1::2], strict=True)
    }
    entries = r"^\.\. (?:autoclass|autofunction|py:data):: (\w+)\n(?: +:members: (.*))?"
    for page in pages.values():
        module = re.search(r"automodule:: (.*)", page)[1]
        reached.setdefault(module, [])
        for name, members in re.findall(entries, page, flags=re.MULTILINE):
            for dotted in (name, *(f"{name}.{member}" for member in re.findall(r"\w+", members))):
                reached[f"{module}.{dotted}"] = []
    assert listed().keys() - reached.keys() == set()
    for name, words in listed().items():
        assert {word for word in words if word.startswith("--")} <= {*reached[name]}, name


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


if __name__ == "__main__":  # With `python -P`, this rewrites the list.
    rows = (" ".join([f"{name}:", *words]) for name, words in public().items())
    LISTED.write_text("\n".join(rows) + "\n", encoding="utf-8")
