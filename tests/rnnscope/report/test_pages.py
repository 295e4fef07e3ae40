"""The HTML pages: what they hold, that users' text stays text, and how a browser lays them out."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnscope import models
from rnnscope import text as terms
from rnnscope.cli import main
from rnnscope.ledger.papers import LEGEND, PAPERS
from rnnscope.ledger.verify import CLAIMS, verify
from rnnscope.report.page import Command, Item, Section, Terms, as_page
from rnnscope.report.tables import markdown_text
from rnnscope.studies import registry
from rnnscope_core.results import Table, printable

HOSTILE = ["<script>alert(1)</script>", r"$\frac"]
OWN_TAGS = re.compile(
    "html|head|meta|title|style|body|main|footer|h[1-3]|section|p|div|span|a|b|ul|li|table|thead"
    "|tbody|tr|th|td|figure|figcaption|img|pre|code|sub|sup|dl|dt|dd"
)


class Page(HTMLParser):
    """A page's text, its tags, and the text and pictures of each section that has an id."""

    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.sections, self._open = "", [], {}, []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "section":
            self._open.append(dict(attributes).get("id"))
        self.handle_data("[picture]" * (tag == "img"))

    def handle_endtag(self, tag):
        if tag == "section":
            self._open.pop()

    def handle_data(self, data):
        self.text += data
        for name in filter(None, self._open):
            self.sections[name] = self.sections.get(name, "") + data

    def assert_inert(self):
        for tag, attributes in self.tags:
            assert OWN_TAGS.fullmatch(tag)
            assert attributes.get("src", "data:").startswith("data:")
            assert attributes.get("href", "#").startswith("#")


@given(st.text())
def test_any_text_comes_back_as_it_went_in(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.html"
    inner = [text, Command(text), Table([text], [[text]]), [Item(text, text, text)]]
    path.write_bytes(as_page("title", [Section(text, inner), Terms({text: text})]).encode())
    page = Page(path)
    page.assert_inert()
    assert page.text.count(printable(text)) >= 8


@pytest.fixture
def written(ledger_context, tmp_path, plain_layout):
    """Write the ledger of some claims, and return their JSON and the page."""

    def write(claims):
        ids = [claim.id for claim in claims]
        ledger = verify(ids, ledger_context, verbose=True)
        ledger.save(tmp_path, "")
        printed = str(ledger)
        assert [name for name in ids if name not in printed] == []
        page = Page(tmp_path / "report.html")
        page.assert_inert()
        return json.loads((tmp_path / "claims.json").read_text("utf-8"))["claims"], page

    return write


def test_each_claim_has_its_evidence_figure_and_command(written, tmp_path):
    claims, page = written(one for one in CLAIMS if one.paper == "seprank" and not one.study)
    for claim in claims:
        section = page.sections[claim["id"]]
        assert claim["verdict"] in section and claim["evidence"] in section
        assert "[picture]" in section and claim["basis"] in section
        assert f"rnnscope verify --only {claim['id']}\n" in section
        assert f"`{claim['id']}`: {claim['verdict']}" in (tmp_path / "claims.md").read_text("utf-8")
    assert "^{" not in page.text and "<sup>" not in page.text
    for text in (page.text, (tmp_path / "claims.md").read_text("utf-8")):
        assert text.index(terms.SEPARATION_RANK) < text.index("One-hot") < text.index("We checked")
    assert_no_keys(page, claims)


def assert_no_keys(page, claims):
    """The names of readings stay in the JSON."""
    keys = {key for claim in claims for key in claim.get("readings", ()) if "_" in key}
    assert keys - set(LEGEND) and [key for key in keys if key in page.text] == []


def test_the_stored_studies_settle_their_claims_as_the_manual_says(written, ledger_context):
    docs = Path(__file__).parents[3] / "docs"
    claims, page = written(claim for claim in CLAIMS if claim.study)
    manual = (docs / "claims.md").read_text("utf-8")
    assert page.text.index(PAPERS["liegroup"].thesis) < page.text.index("Summary")
    for study in {claim.study for claim in CLAIMS} - {None}:
        pictures = {path.stem for path in (docs / "figures").glob(f"{study}*")}
        assert pictures <= ledger_context.shared(registry.figures, study).keys()
    for claim in claims:
        assert claim["verdict"] != "not_run" and "[picture]" in page.sections[claim["id"]]
        assert f"`{claim['id']}`: {claim['verdict']}" in manual
        for text in (claim["evidence"], *claim["notes"].values()):
            assert markdown_text(text) in manual
        assert claim["stored"] and "experiment, stored" in page.sections[claim["id"]]
    assert [one.id for one in CLAIMS if markdown_text(one.exploratory) not in manual] == []
    assert_no_keys(page, claims)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A classifier whose name, labels and tokens are markup, its texts, and its axioms' page."""
    folder = tmp_path_factory.mktemp("hostile")
    rows = np.random.default_rng(0).choice(HOSTILE, size=(60, 8))
    data, model = folder / "<b>$x^.txt", folder / r"<i>$\frac"
    data.write_text("\n".join(" ".join(row) for row in rows))
    with models.seeded(0):
        gru = models.GRUClassifier(2, 2, embedding_size=8, hidden_size=4)
    reading = models.Vocabulary(HOSTILE), models.Tokenizer("whitespace")
    models.Checkpoint(gru, *reading, HOSTILE).save(model)
    options = ["--test=closure", "--control=none", "--problems=3", "--states=3", "--max-steps=4"]
    with pytest.raises(SystemExit, match="0"):
        main(["axioms", str(model), "--data", str(data), *options, "--out", str(folder / "axioms")])
    return model, data, folder / "axioms" / "report.html"


def test_the_axioms_page_shows_tokens_as_text(hostile):
    page = Page(hostile[2])
    page.assert_inert()
    assert "<script>ale" in page.text and r"$\frac" in page.text and "[picture]" in page.text


def test_the_axioms_page_gives_its_answer_once_and_then_explains_its_terms(hostile):
    answer, _, rest = Page(hostile[2]).text.partition("What the terms mean")
    document = json.loads(hostile[2].with_name("report.json").read_text("utf-8"))
    for report in document["axioms"].values():
        first = report["verdict"].partition(". ")[0]
        assert first in answer and first not in rest
    opening = rest.partition("The tests")[0]
    assert all(text in opening for text in (terms.GROUP, *terms.AXIOM_TERMS.values()))


def test_the_measure_page_shows_labels_as_text_and_its_command_repeats_it(
    cli, hostile, tmp_path, monkeypatch
):
    monkeypatch.chdir(hostile[0].parent)
    model, data = (path.name for path in hostile[:2])
    document = cli("measure", model, "--data", data, "--size", 4, "--out", tmp_path, "--json").json
    page = Page(tmp_path / "report.html")
    page.assert_inert()
    assert HOSTILE[0] in page.text and r"<i>$\frac" in page.text and "[picture]" in page.text
    assert page.text.index(terms.SEPARATION_RANK) < page.text.index("effective rank")
    assert "Note: no context curve" in page.text
    assert json.loads((tmp_path / "report.json").read_text()) == document
    (command,) = (line for line in page.text.splitlines() if line.startswith("rnnscope measure"))
    assert cli(*shlex.split(command)[1:]).json == document


_INSPECT = """<script>onload = () => { document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    pictures: [...page.images].map(image => image.naturalWidth),
    hidden: [...page.querySelectorAll("table")].map(one => one.scrollWidth - one.clientWidth),
    scripts: page.scripts.length,
    text: page.body.innerText,
  })))}</script>"""


def test_a_browser_fits_the_pages_on_a_phone_and_a_table_on_a_desktop(cli, hostile, tmp_path):
    names = ("chromium", "chromium-browser", "google-chrome")
    browser = next(filter(None, map(shutil.which, names)), None)
    if browser is None:
        pytest.skip("needs Chromium or Chrome on the PATH")
    cli("verify", "--only", "table-2,growth-in-width,table-1", "--seed", 3, "--out", tmp_path)
    row = ["runs/" + "a_long_name" * 5, *["-0.028 ±0.091"] * 5, "1,988.6"]
    table = Table(["model", *["gap"] * 5, "perplexity"], [row], right=["gap", "perplexity"])
    (tmp_path / "table.html").write_text(as_page("title", [table]), "utf-8")
    widths = {tmp_path / "report.html": 360, hostile[2]: 360, tmp_path / "table.html": 1000}
    frames = [
        f'<iframe width="{width}" srcdoc="{html.escape(path.read_text("utf-8"))}"></iframe>'
        for path, width in widths.items()
    ]
    phone = tmp_path / "phone.html"
    phone.write_text(f'<meta charset="utf-8">{_INSPECT}{"".join(frames)}', "utf-8")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    dump = subprocess.run(
        [browser, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", phone.as_uri()],
        capture_output=True,
        check=True,
        timeout=120,
    ).stdout.decode()
    claims, axioms, wide = json.loads(html.unescape(dump.split("<body>")[-1].split("</body>")[0]))
    for page in (claims, axioms):
        assert page["overflow"] == page["scripts"] == 0
        assert page["pictures"] and all(page["pictures"])
    assert "refuted" in claims["text"] and "<script>ale" in axioms["text"]
    assert "rnnscope verify --only table-2 --seed 3" in claims["text"]
    assert wide["hidden"] == [0]
