"""The manual's links lead somewhere, its Python runs, and its commands are ones that exist."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer

from rnnscope import models
from rnnscope.cli import _application

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], flags=re.DOTALL)


def pages(language=None):
    chosen = [page for page in PAGES if language is None or blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", PAGES[page], flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pages()
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.fixture(scope="module")
def readers_folder(tmp_path_factory):
    """Small stand-ins for the files, the named set and the models that the manual mentions."""
    folder = tmp_path_factory.mktemp("reader")
    words = ["the", "company", "said", "it", "will", "be", "slow", "but", "never", "dull"]
    texts = [" ".join(row) for row in np.random.default_rng(0).choice(words, size=(80, 9))]
    (folder / "sentences.txt").write_text("\n".join(texts))
    rows = [(int("dull" in text), text) for text in texts]
    (folder / "reviews.csv").write_text("label,text\n" + "".join(f"{a},{b}\n" for a, b in rows))
    (folder / "cr").mkdir()
    (folder / "cr" / "custrev.all").write_text("".join(f"{a} {b}\n" for a, b in rows))
    models.train_language_model(texts, "tslm", width=3, epochs=1).save(folder / "my-tslm")
    return folder


@pages("python")
def test_python_runs(page, readers_folder, tmp_path, monkeypatch, save_tiny_gpt):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    monkeypatch.setenv("RNNSCOPE_DATA", str(readers_folder))
    names = {"__name__": "__main__"}
    for snippet in blocks(page, "python"):
        if "distilbert/distilgpt2" in snippet:
            save_tiny_gpt("distilbert/distilgpt2", (readers_folder / "sentences.txt").read_text())
        with models.seeded(0):
            exec(compile(snippet, page.name, "exec"), names)


@pages("console")
def test_transcripts_are_what_the_commands_print(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command, shown in re.findall(r"\$ (.*)\n([^$]*)", "".join(blocks(page, "console"))):
        outcome = cli(*shlex.split(command)[1:])
        printed = [line.split() for line in (outcome.out + outcome.err).splitlines()]
        assert [line for line in shown.splitlines() if line.split() not in printed] == []


def parse(line):
    """Read a command line as the command would, without running it."""
    command, words = typer.main.get_command(_application()), shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command.make_context(line, words)


@pages("sh")
def test_commands_parse(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("rnnscope "):
            assert parse(re.split(r" [|>] ", line)[0]).params


def commands(group, name="rnnscope"):
    yield name, group
    for word, command in getattr(group, "commands", {}).items():
        yield from commands(command, f"{name} {word}")


def test_each_help_has_an_example_that_parses():
    for name, command in commands(typer.main.get_command(_application())):
        examples = re.findall(r"Example: (.*)", command.help)
        assert examples, name
        assert all(example.startswith(name) and parse(example) for example in examples)
