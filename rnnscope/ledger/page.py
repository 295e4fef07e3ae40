"""The ledger as a page with figures, as Markdown and as JSON.

The page opens with what each paper claims and what the run found. Each claim follows with its
formula, verdict, evidence, figure and command, and then come the studies' tables.
"""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from rnnscope.claims import Context, Finding, Verdict
from rnnscope.files import write_atomically
from rnnscope.outputs import shown
from rnnscope.report import page
from rnnscope.report.page import Block, Command, Formula, Item, Picture, Section, Terms
from rnnscope.report.tables import markdown, markdown_text
from rnnscope.studies import registry
from rnnscope.text import flat
from rnnscope_core.results import Table, printable, strict_json

from .papers import PAPERS, READING_NAMES, SEVERAL_COMPARISONS, UNTRAINED, Paper
from .rows import Ledger, Row, select

_TITLE = "The two papers' claims"


def write_ledger(folder: Path, ledger: Ledger) -> None:
    """Write ``claims.json``, ``claims.md`` and ``report.html``."""
    write_atomically(folder / "claims.json", strict_json(ledger.to_dict()) + "\n")
    write_atomically(folder / "claims.md", printable("\n\n".join(_markdown(ledger))) + "\n")
    page.write_page(folder / "report.html", _TITLE, _page(ledger))


def _page(ledger: Ledger) -> Iterator[Block]:
    papers, context = _by_paper(ledger.rows), ledger.context
    for paper, rows in papers:
        found = Section("What we found", _findings(rows))
        yield Section(paper.title, [paper.citation, paper.thesis, Terms(paper.terms), found])
    index = [Section(paper.title, [list(map(_line, rows))]) for paper, rows in papers]
    yield Section("What the verdicts mean", [ledger.key(), SEVERAL_COMPARISONS])
    yield Section("Summary", [Command(_command(context, ledger.rows)), *index])
    shown: list[object] = []
    for paper, rows in papers:
        claims = [_evidence(row, context, shown) for row in rows]
        yield Section(f"{paper.title}: the evidence", claims)
    for study in dict.fromkeys(row.claim.study for row in ledger.rows if row.claim.study):
        if (summary := context.shared(registry.results, study)[1]) is not None:
            drawn = context.shared(registry.figures, study).items()
            rest = [
                Picture(one, f"Drawn as {name}.png.") for name, one in drawn if one not in shown
            ]
            rerun = Command(f"{registry.command(context, study)} --out studies")
            described = registry.find(study).describe(summary)
            yield Section(f"The study {study}", [rerun, *described, *rest])


def _markdown(ledger: Ledger) -> Iterator[str]:
    yield f"# {_TITLE}"
    yield "This page is generated, as `claims.md` in the folder given to `--out`, by:"
    yield f"    {_command(ledger.context, ledger.rows)}"
    yield from (markdown(ledger.key()), SEVERAL_COMPARISONS)
    for paper, rows in _by_paper(ledger.rows):
        yield from (f"## {paper.title}", paper.citation, markdown_text(paper.thesis))
        terms = (map(markdown_text, map(flat, pair)) for pair in paper.terms.items())
        yield "\n".join(f"- **{term}**: {meaning}" for term, meaning in terms)
        yield f"**What we found.** {markdown_text(' '.join(_findings(rows)))}"
        for row in rows:
            marks = f" ({', '.join(row.marks)})" if row.marks else ""
            yield f"### `{row.claim.id}`: {row.finding.verdict}{marks}"
            yield f"> {markdown_text(row.claim.statement)}"
            for block in row.evidence:
                yield markdown(block) if isinstance(block, Table) else markdown_text(block)


def _findings(rows: Sequence[Row]) -> list[str]:
    """What this run found of one paper."""
    counts = Counter(row.finding.verdict for row in rows)
    tally = ", ".join(f"{counts[one]} {one.replace('_', ' ')}" for one in Verdict if counts[one])
    judged = {row.claim.id: row.finding.summary for row in rows if row.basis}
    headlines = [judged[name] for name in PAPERS[rows[0].claim.paper].headlines if name in judged]
    return [f"We checked {len(rows)} of the paper's claims: {tally}.", *headlines]


def _by_paper(rows: Sequence[Row]) -> list[tuple[Paper, list[Row]]]:
    grouped = ((PAPERS[name], [row for row in rows if row.claim.paper == name]) for name in PAPERS)
    return [(paper, own) for paper, own in grouped if own]


def _line(row: Row) -> Item:
    text = f"Claimed: {row.claim.statement}. Found: {row.finding.summary}"
    return Item(row.claim.id, row.finding.verdict, text, row.claim.id, row.marks)


def _evidence(row: Row, context: Context, shown: list[object]) -> Section:
    claim, finding = row.claim, row.finding
    blocks: list[Block] = [f"{claim.statement}.", Formula(claim.formula), *row.evidence]
    if readings := [_reading(*named) for named in finding.readings.items()]:
        blocks.append(readings)
    if drawing := claim.figure(context, finding):
        shown.append(drawing[0])
        blocks.append(Picture(*drawing))
    blocks.append(Command(_command(context, [row])))
    return Section(claim.id, blocks, claim.id, finding.verdict, row.marks)


def _reading(key: str, finding: Finding) -> Item:
    name = READING_NAMES.get(key, key.replace("_", " "))
    return Item(name, finding.verdict, finding.evidence, marks=[UNTRAINED] * finding.untrained_too)


def _command(context: Context, rows: Sequence[Row]) -> str:
    """The command that checks just these claims again, with only the inputs that they read."""
    claims, names = [row.claim for row in rows], []
    for paper in PAPERS:
        own = [claim.id for claim in claims if claim.paper == paper]
        names += [paper] if len(own) == len(select([paper])) else own
    trains = any(claim.paper == "liegroup" and not claim.study for claim in claims)
    options = {
        "only": ",".join(names) if names != list(PAPERS) else None,
        "data": context.data if trains else None,
        "studies": context.studies if any(claim.study for claim in claims) else None,
        "seed": context.seed or None,
    }
    flags = (
        f"--{name} {shlex.quote(shown(str(one)))}"
        for name, one in options.items()
        if one is not None
    )
    return " ".join(["rnnscope verify", *flags])
