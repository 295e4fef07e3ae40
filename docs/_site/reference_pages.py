"""A Sphinx extension that writes the reference from each ``__all__`` and from the commands.

It imports no Sphinx, so that the tests can read its pages without building the site.
"""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer

from rnnscope.cli import _application

MODULES = (
    *("seprank", "seprank.log10", "seprank.symbolic", "liegroup", "liegroup.so"),
    *("rnnscope", "rnnscope.models", "rnnscope.corpora", "rnnscope.report.measurements"),
    *("rnnscope.report.figures", "rnnscope.report.depths", "rnnscope.studies.intervals"),
    "seprank.table_2",
)
PACKAGES = ("seprank", "liegroup", "rnnscope")
KINDS = {"Functions": inspect.isroutine, "Classes": inspect.isclass, "Modules": inspect.ismodule}


def heading(text: str, rule: str) -> str:
    return f"{text}\n{rule * len(text)}"


def indented(text: str) -> str:
    return textwrap.indent(text, "   ")


def members(kind: type) -> list[str]:
    """List a class's public methods and properties, with those of its bases in our packages."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith(PACKAGES)]
    return sorted(
        {
            name
            for base in ours
            for name, value in vars(base).items()
            if not name.startswith("_")
            and (inspect.isroutine(value) or isinstance(value, property | cached_property))
        }
    )


def constant_docstring(name: str, value: object) -> str:
    """Find the string under a constant's assignment. Autodoc loses it in a re-export."""
    for home, module in list(sys.modules.items()):
        if home.startswith(PACKAGES) and vars(module).get(name) is value:
            for first, second in pairwise(ast.parse(inspect.getsource(module)).body):
                match first, second:
                    case ast.Assign() | ast.AnnAssign(), ast.Expr(ast.Constant(str(text))):
                        if name in re.findall(r"\w+", ast.unparse(first).partition("=")[0]):
                            return inspect.cleandoc(text)
    raise LookupError(f"the public constant {name} needs a docstring under its assignment")


def summary(name: str, value: object) -> str:
    """Give a name's row in a table. Autosummary would end its sentence at "Eq."."""
    opening = inspect.cleandoc(value.__doc__).partition("\n\n")[0]
    return f"* - `{name}`\n  - {' '.join(opening.split())}"


def entry(name: str, value: Any) -> str:
    if inspect.isclass(value):
        listed = ", ".join(members(value))
        options = f"\n   :members: {listed}\n   :undoc-members:" if listed else ""
        return f".. autoclass:: {name}{options}"
    if inspect.isroutine(value):
        return f".. autofunction:: {name}"
    return f".. py:data:: {name}\n\n{indented(constant_docstring(name, value))}"


def module_page(path: str) -> Iterator[str]:
    """Give a module's docstring, a table of its names, and then each name in full."""
    module = importlib.import_module(path)
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    groups: dict[str, list[str]] = {title: [] for title in (*KINDS, "Constants")}
    for name, value in values.items():
        groups[next((title for title in KINDS if KINDS[title](value)), "Constants")].append(name)
    yield heading(path, "=")
    yield f".. automodule:: {path}"
    for title in KINDS:
        if groups[title] and len(values) > 4:
            yield f".. rubric:: {title} at a glance"
            yield ".. list-table::"
            yield from (indented(summary(name, values[name])) for name in groups[title])
    for title, names in groups.items():
        if names and title != "Modules":
            yield heading(title, "-")
            yield from (entry(name, values[name]) for name in names)


def plain(text: str) -> str:
    """Keep a help text from being read as markup."""
    return re.sub(r"([\\*`|_])", r"\\\1", " ".join(text.split()))


def command_sections(name: str, command: Any) -> Iterator[str]:
    """Give what ``--help`` prints, for a command and for those below it."""
    context = typer.Context(command, info_name=name)
    text, *examples = re.split(r"\s*Example: ", inspect.cleandoc(command.help))
    yield heading(name, "-")
    yield f"``{' '.join([name, *command.collect_usage_pieces(context)])}``"
    yield from map(plain, text.split("\n\n"))
    yield ".. code-block:: sh\n\n" + indented("\n".join(examples))
    for flags, meaning in filter(None, (one.get_help_record(context) for one in command.params)):
        yield f"``{flags}``\n{indented(plain(meaning))}"
    for word, below in getattr(command, "commands", {}).items():
        yield from command_sections(f"{name} {word}", below)


def pages() -> dict[str, str]:
    """Return the reStructuredText of each page, by its name."""
    application = typer.main.get_command(_application())
    parts = {f"names/{path}": module_page(path) for path in MODULES}
    parts["commands"] = iter([heading("Commands", "="), *command_sections("rnnscope", application)])
    return {name: "\n\n".join(blocks) + "\n" for name, blocks in parts.items()}


def write_pages(app: Any) -> None:
    """Leave an unchanged page alone, so that Sphinx does not read it again."""
    for name, text in pages().items():
        path = Path(app.srcdir, "generated", f"{name}.rst")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            path.write_text(text, encoding="utf-8")


def trim_borrowed(app: Any, what: str, name: str, value: Any, _: Any, lines: list[str]) -> None:
    """Keep one line of the methods that scikit-learn adds. The rest links into its own manual."""
    if re.search(r"\.set_\w+_request$", name):
        del lines[1:]


def setup(app: Any) -> None:
    app.connect("builder-inited", write_pages)
    app.connect("autodoc-process-docstring", trim_borrowed)
