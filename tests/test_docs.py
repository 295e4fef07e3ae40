"""The manual's links lead somewhere, and its Python and its commands run."""

import re
import runpy
import shlex
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import typer
from safetensors.torch import save_file
from torch import nn

from rnnscope import models
from rnnscope.cli import _application
from rnnscope.corpora.annotated import Conll2012, Senseval

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
README = ROOT / "README.md"
FRONT_PAGE = DOCS / "index.md"
STUDY_TABLES = runpy.run_path(str(DOCS / "_site" / "study_tables.py"))
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (README, *sorted(DOCS.rglob("*.md")))
    if not path.is_relative_to(DOCS / "generated")
}

TAGGED = "1\tn{}\t_\tNOUN" + "\t_" * 6 + "\n2\tran\t_\tVERB" + "\t_" * 6 + "\n\n"
ANNOTATED = {
    "mine.conllu": TAGGED,
    "new.conllu": TAGGED,
    "mine.mrg": "(TOP (S (NP (DT the) (NN n{})) (VP (VBD ran))))\n",
    "entities.txt": "in O\nX{} I-LOC\n\n",
}
# Smaller data, one claim for a paper's, and smaller sizes.
STAND_INS = {
    "tweets10": "reviews.csv",
    "sst2": "reviews.csv",
    "mr": "cr",
    "conll2003": "entities.txt",
    "senseval_4words": "senses.xml",
    "litbank": "stories.conll",
    "liegroup": "cone-geometry",
    "seprank": "halting-rule",
    "20": "2",
    "100": "3",
    "128": "8",
    "200": "4",
    "220": "4",
    "280": "8",
}
# Added to a command, so that it takes a moment. Whole studies and ledgers have their own tests.
SHORTENED = {
    "train": "--epochs 1 --overwrite",
    "axioms": "--problems 2 --states 2 --sentences 30 --max-steps 1 --restarts 0 "
    "--reading all_states",
    "discover": "--max-queries 3000",
    "study": "--dry-run",
    "verify": "--only table-2",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], flags=re.DOTALL)


def pages(language=None, but=None):
    chosen = [page for page in PAGES if page != but and (not language or blocks(page, language))]
    names = [page.relative_to(ROOT).as_posix().removeprefix("docs/") for page in chosen]
    return pytest.mark.parametrize("page", chosen, ids=names)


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
    words += ["man", "king", "woman"]
    texts = [" ".join(row) for row in np.random.default_rng(0).choice(words, size=(120, 9))]
    (folder / "sentences.txt").write_text("\n".join(texts))
    rows = [(int("dull" in text), text) for text in texts]
    (folder / "reviews.csv").write_text("label,text\n" + "".join(f"{a},{b}\n" for a, b in rows))
    (folder / "cr").mkdir()
    (folder / "cr" / "custrev.all").write_text("".join(f"{a} {b}\n" for a, b in rows))
    models.train_language_model(texts, "tslm", width=3, epochs=1).save(folder / "my-tslm")
    for name in ("held-out.txt", "news.txt", "three-reviews.txt"):
        (folder / name).write_text("\n".join(texts[: 3 if "three" in name else -1]))
    for name in ("train.csv", "test.csv"):
        shutil.copy(folder / "reviews.csv", folder / name)
    (folder / "vocab.txt").write_text("\n".join(words))
    with models.seeded(0):
        theirs = nn.ModuleDict({"words": nn.Embedding(len(words), 6), "rnn": nn.LSTM(6, 3)})
    save_file(theirs.state_dict(), folder / "lstm.safetensors")
    for name, sentence in ANNOTATED.items():
        (folder / name).write_text("".join(map(sentence.format, range(20))))
    senses = [(((f"n{n}", "interest"), 1, "interest.n", f"{n}"), (f"{n % 2}",)) for n in range(20)]
    (folder / "senses.xml").write_text(Senseval().write(senses))
    story, ann = [["Ann", "ran"], ["She", "left"]], [(0, 1), (2, 3)]
    stories = [((story, None, f"{n}", "0"), [ann]) for n in range(20)]
    (folder / "stories.conll").write_text(Conll2012().write(stories))
    return folder


@pages("python", but=FRONT_PAGE)
def test_python_runs(page, readers_folder, tmp_path, monkeypatch, save_tiny_gpt, capsys):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    monkeypatch.setenv("RNNSCOPE_DATA", str(readers_folder))
    names = {"__name__": "__main__"}
    for snippet in blocks(page, "python"):
        if "distilbert/distilgpt2" in snippet:
            save_tiny_gpt("distilbert/distilgpt2", (readers_folder / "sentences.txt").read_text())
        with models.seeded(0):
            exec(compile(snippet, page.name, "exec"), names)
        if page == README:
            shown = re.findall(r"^print\(.*\)  # (.*)", snippet, flags=re.MULTILINE)
            assert shown and capsys.readouterr().out.splitlines() == shown


def test_the_front_page_shows_the_readmes_first_example():
    assert blocks(FRONT_PAGE, "python") == blocks(README, "python")[:1]


def test_each_table_of_the_findings_comes_from_stored_results():
    for page, text in PAGES.items():
        filled = STUDY_TABLES["with_tables"](text, page.parent)
        asked = len(re.findall(r"^\*\*Table:", text, flags=re.MULTILINE))
        assert filled.count(")\n\n| ") - text.count(")\n\n| ") == asked, page.name
    assert "| Adaptive-BiLSTM | 80.2±2.0 (79.0) |" in STUDY_TABLES["results_page"]()


def test_a_table_that_a_study_lacks_is_refused():
    with pytest.raises(LookupError, match="has the column 'absent'"):
        STUDY_TABLES["with_tables"]('**Table:** [a](results/halting.json "absent")', DOCS)


@pages("console")
def test_transcripts_are_what_the_commands_print(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command, shown in re.findall(r"\$ (.*)\n([^$]*)", "".join(blocks(page, "console"))):
        outcome = cli(*shlex.split(command)[1:])
        printed = [line.split() for line in (outcome.out + outcome.err).splitlines()]
        assert [line for line in shown.splitlines() if line.split() not in printed] == []


@cache
def application():
    return typer.main.get_command(_application())


def parse(line):
    """Read a command line as the command would, without running it."""
    command, words = application(), shlex.split(line, comments=True)[1:]
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command.make_context(line, words)


def shell_commands(page):
    """The page's own commands, from its shell blocks and the README's table."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    if page == README:
        lines += re.findall(r"`(rnnscope \w+ .*?)`", PAGES[page])
    return [re.split(r" [|>] ", line)[0] for line in lines if line.startswith("rnnscope ")]


@pages("sh")
def test_commands_run(page, readers_folder, tmp_path, monkeypatch, save_tiny_gpt, cli):
    monkeypatch.chdir(shutil.copytree(readers_folder, tmp_path / "reader"))
    monkeypatch.setenv("RNNSCOPE_DATA", str(readers_folder))
    shutil.copytree(DOCS / "results", "docs/results")
    for line in shell_commands(page):
        assert parse(line).params
        name, *words = (STAND_INS.get(word, word) for word in shlex.split(line, comments=True)[1:])
        for word in {"distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"} & {*words}:
            save_tiny_gpt(word, Path("sentences.txt").read_text())
        if name == "study" and not Path("studies").exists():
            shutil.copytree("docs/results", "studies")
        shortened = "--steps 2" if "tracker" in words else SHORTENED.get(name, "")
        outcome = cli(name, *words, *([] if "--summary" in words else shortened.split()))
        assert outcome.status == 0, f"{line}: {outcome.err}"


def test_each_picture_is_shown_and_has_a_command():
    index = PAGES[DOCS / "reference" / "figures.md"]
    pictures = {path.name for path in (DOCS / "figures").iterdir()}
    assert set(re.findall(r"`([\w-]+\.png)`", index)) == pictures
    assert set(re.findall(r"figures/([\w-]+\.png)\)", "".join(PAGES.values()))) == pictures
    for line in re.findall(r"`(rnnscope .*?)`", index):
        assert parse(line).params
    for script, options in re.findall(r"`python (\S+)(.*?)`", index):
        source = (ROOT / script).read_text(encoding="utf-8")
        assert all(f'add_argument("{flag}"' in source for flag in re.findall(r"--\S+", options))
    assert all((ROOT / name).exists() for name in re.findall(r"examples/[\w.-]+", index))


def commands(group, name="rnnscope"):
    yield name, group
    for word, command in getattr(group, "commands", {}).items():
        yield from commands(command, f"{name} {word}")


def test_each_help_has_an_example_that_parses():
    for name, command in commands(application()):
        examples = re.findall(r"Example: (.*)", command.help)
        assert examples, name
        assert all(example.startswith(name) and parse(example) for example in examples)
