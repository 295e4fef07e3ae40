"""Check a choice of the claims, and write the ledger for a terminal, a page, Markdown and JSON.

The page opens with the count of each verdict, and what the run found of each paper. Each claim
follows with its formula, verdict, evidence, figure and command, and then come the studies' tables.
"""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from rnnscope.claims import EXPLORATORY, UNTRAINED, Basis, Claim, Context, Finding, Verdict
from rnnscope.corpora import load_labelled
from rnnscope.errors import UserError
from rnnscope.outputs import command_line, shown
from rnnscope.report import page
from rnnscope.report.page import Command, CommandResult, Formula, Item, Picture, Section, Terms
from rnnscope.report.tables import markdown, markdown_text
from rnnscope.studies import registry
from rnnscope.studies.intervals import group_by
from rnnscope.text import flat
from rnnscope_core.results import Block, Table, printable

from . import lie_axioms, lie_gru, papers, rank_bounds, rank_definitions, rank_growth
from .papers import LEGEND, PAPERS, STORED

_TOPICS = (rank_definitions, rank_bounds, rank_growth, lie_axioms, lie_gru)
_DECLARED = (*(claim for topic in _TOPICS for claim in topic.CLAIMS), *registry.claims())
CLAIMS = tuple(claim for paper in PAPERS for claim in _DECLARED if claim.paper == paper)


@dataclass(frozen=True)
class Row:
    """A claim, and what its check found."""

    claim: Claim
    finding: Finding

    @property
    def basis(self) -> Basis | None:
        """What the verdict rests on, unless the claim was not judged."""
        return None if self.finding.verdict is Verdict.NOT_RUN else self.claim.basis

    @property
    def marks(self) -> list[str]:
        """What the reader sees beside the verdict: the basis, and any warning."""
        if self.basis is None:
            return []
        stored = [STORED] if self.claim.study else []
        return [self.basis, *stored, *self.claim.warnings(self.finding)]

    @property
    def notes(self) -> dict[str, str]:
        """The finding's notes, and what changed if the claim is exploratory."""
        changed = {"Exploratory": self.claim.exploratory} if EXPLORATORY in self.marks else {}
        return {**self.finding.notes, **changed}

    def to_dict(self) -> dict[str, Any]:
        """Return the row as it stands in ``rnnscope verify --json``."""
        stated = {"id": self.claim.id, "statement": self.claim.statement, "basis": self.basis}
        changed = {EXPLORATORY: self.claim.exploratory} if EXPLORATORY in self.marks else {}
        return stated | self.finding.to_dict() | {"stored": STORED in self.marks} | changed


@dataclass(frozen=True)
class Ledger(CommandResult):
    """The checked claims, with the run that checked them and any notes on its data."""

    rnnscope: str
    data: str | None
    seed: int
    claims: Sequence[Row]
    context: Context
    notes: Sequence[str]
    verbose: bool
    title, format = "The two papers' claims", "rnnscope-ledger"
    _omitted = ("context", "notes", "verbose")

    @property
    def by_paper(self) -> list[tuple[papers.Paper, list[Row]]]:
        """Each paper of which a claim was checked, with its rows."""
        grouped = group_by(self.claims, lambda row: row.claim.paper)
        return [(PAPERS[name], rows) for name, rows in grouped.items()]

    def key(self) -> Table:
        """Return each verdict, basis and mark that occurs, with its count and meaning."""
        counts = Counter(word for row in self.claims for word in (row.finding.verdict, *row.marks))
        rows = [(word, counts[word], meaning) for word, meaning in LEGEND.items() if counts[word]]
        return Table(("Word", "Claims", "Meaning"), rows, right=["Claims"])

    def evidence(self, row: Row) -> Iterator[Block | Terms]:
        """Give a finding's sentence, table and notes. A repeated note points to its first place."""
        yield from filter(None, (row.finding.evidence, row.finding.table))
        notes = {}
        for label, note in row.notes.items():
            first = next(one for one in self.claims if one.notes.get(label) == note)
            repeated = first is not row and label != "Level"
            notes[label] = f"As for {first.claim.id}." if repeated else note
        if notes:
            yield Terms(notes)

    def _blocks(self) -> Iterator[Block]:
        """Give a line for each claim, after the page's text if that was asked for."""
        rows = [
            (row.claim.id, row.finding.verdict, ", ".join(row.marks), row.claim.statement)
            for row in self.claims
        ]
        verdicts = Table(("claim", "verdict", "basis", "the paper says"), rows)
        if self.verbose:
            yield from (*super()._blocks(), "## Summary", verdicts)
            return
        yield from (verdicts, self.key(), papers.SEVERAL_COMPARISONS)
        yield from (paper.thesis for paper, _ in self.by_paper)
        yield "--verbose adds the terms and the evidence, and --out DIR a page with figures."

    def _page(self) -> Iterator[page.Block]:
        yield Section("The verdicts", [self.key(), papers.SEVERAL_COMPARISONS])
        for paper, rows in self.by_paper:
            found = Section("What we found", _findings(rows))
            yield Section(paper.title, [paper.citation, paper.thesis, Terms(paper.terms), found])
        yield self._index
        for paper, rows in self.by_paper:
            network = [lie_gru.described(self.context)] if _trains(rows) else []
            yield Section(f"{paper.title}: the evidence", [*network, *map(self._evidence, rows)])
        yield self._studies

    def _index(self) -> Iterator[Section]:
        lists = [Section(paper.title, [list(map(_line, rows))]) for paper, rows in self.by_paper]
        yield Section("Summary", [Command(_command(self.context, self.claims)), *lists])

    def _evidence(self, row: Row) -> Section:
        claim, support = row.claim, partial(_support, row, self.context)
        blocks: list[page.Block] = [f"{claim.statement}.", Formula(claim.formula)]
        blocks += [*self.evidence(row), support]
        return Section(claim.id, blocks, claim.id, row.finding.verdict, row.marks)

    def _studies(self) -> Iterator[Section]:
        """Give each study's own tables, and those of its figures that no claim has shown."""
        context = self.context
        for study, rows in group_by(self.claims, lambda row: row.claim.study).items():
            if study is None or (summary := context.shared(registry.results, study)[1]) is None:
                continue
            pictures = (row.claim.figure(context, row.finding) for row in rows)
            used = [picture.figure for picture in pictures if picture]
            drawn = context.shared(registry.figures, study).items()
            rest = [Picture(one, f"Drawn as {name}.png.") for name, one in drawn if one not in used]
            rerun = Command(f"{registry.command(context, study)} --out studies")
            with registry.reading(study):
                tables = list(summary._blocks())
            yield Section(f"The study {study}", [rerun, *tables, *rest])

    def _documents(self, blocks: list[page.Block]) -> dict[str, str]:
        return {
            "claims.json": self.to_json() + "\n",
            "claims.md": printable("\n\n".join(_markdown(self))) + "\n",
            "report.html": page.as_page(self.title, blocks),
        }


def verify(names: Sequence[str], context: Context, *, verbose: bool = False) -> Ledger:
    """Check the claims of those papers or with those ids; all of them for no names."""
    claims = select(names)
    if context.studies is not None and not context.studies.is_dir():
        raise UserError(
            f"--studies takes the folder given to `rnnscope study --out`; got {context.studies}"
        )
    notes: Sequence[str] = ()
    if context.data is not None:  # Read now, so that a mistake shows before the long checks.
        notes = load_labelled(context.data, progress=context.progress).notes
    rows = []
    for done, claim in enumerate(claims):
        context.progress(f"checking {claim.id}", done, len(claims))
        rows.append(Row(claim, context.shared(claim.check)))
    data = context.data and shown(context.data)
    return Ledger(version("rnnscope"), data, context.seed, rows, context, notes, verbose)


def select(names: Sequence[str]) -> list[Claim]:
    """Return the claims of those papers or with those ids, in the ledger's order."""
    known = [*PAPERS, *(claim.id for claim in CLAIMS)]
    chosen = {name.strip().lower().replace("_", "-"): name for name in names}
    for name, typed in chosen.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise UserError(f"no paper or claim is called {typed!r}; {hint}")
    return [claim for claim in CLAIMS if not names or chosen.keys() & {claim.id, claim.paper}]


def _markdown(ledger: Ledger) -> Iterator[str]:
    yield f"# {ledger.title}"
    yield "This page is generated, as `claims.md` in the folder given to `--out`, by:"
    yield f"    {_command(ledger.context, ledger.claims)}"
    yield from (markdown(ledger.key()), papers.SEVERAL_COMPARISONS)
    for paper, rows in ledger.by_paper:
        yield from (f"## {paper.title}", paper.citation, markdown_text(paper.thesis))
        yield _as_markdown(Terms(paper.terms))
        yield f"**What we found.** {markdown_text(' '.join(_findings(rows)))}"
        if _trains(rows):
            yield markdown_text(lie_gru.described(ledger.context))
        for row in rows:
            marks = f" ({', '.join(row.marks)})" if row.marks else ""
            yield f"### `{row.claim.id}`: {row.finding.verdict}{marks}"
            yield f"> {markdown_text(row.claim.statement)}"
            yield from map(_as_markdown, ledger.evidence(row))


def _as_markdown(block: Block | Terms) -> str:
    if not isinstance(block, Terms):
        return markdown(block)
    terms = (map(markdown_text, map(flat, pair)) for pair in block.meanings.items())
    return "\n".join(f"- **{term}**: {meaning}" for term, meaning in terms)


def _findings(rows: Sequence[Row]) -> list[str]:
    """What this run found of one paper."""
    counts = Counter(row.finding.verdict for row in rows)
    tally = ", ".join(f"{counts[one]} {one.replace('_', ' ')}" for one in Verdict if counts[one])
    judged = {row.claim.id: row.finding.summary for row in rows if row.basis}
    headlines = [judged[name] for name in PAPERS[rows[0].claim.paper].headlines if name in judged]
    return [f"We checked {len(rows)} of the paper's claims: {tally}.", *headlines]


def _trains(rows: Sequence[Row]) -> bool:
    return any(row.claim.paper == "liegroup" and not row.claim.study for row in rows)


def _line(row: Row) -> Item:
    text = f"Claimed: {row.claim.statement}. Found: {row.finding.summary}"
    return Item(row.claim.id, row.finding.verdict, text, row.claim.id, row.marks)


def _support(row: Row, context: Context) -> Iterator[page.Block]:
    """Give what only the page has of a claim: its readings, its figure and its command."""
    if row.finding.readings:
        yield [_reading(*named) for named in row.finding.readings.items()]
    if picture := row.claim.figure(context, row.finding):
        yield picture
    yield Command(_command(context, [row]))


def _reading(key: str, finding: Finding) -> Item:
    name = papers.READING_NAMES.get(key, key.replace("_", " "))
    return Item(name, finding.verdict, finding.evidence, marks=[UNTRAINED] * finding.untrained_too)


def _command(context: Context, rows: Sequence[Row]) -> str:
    """The command that checks just these claims again, with only the inputs that they read."""
    claims, names = [row.claim for row in rows], []
    for paper in PAPERS:
        own = [claim.id for claim in claims if claim.paper == paper]
        names += [paper] if len(own) == len(select([paper])) else own
    options = {
        "only": ",".join(names) if names != list(PAPERS) else None,
        "data": context.data if _trains(rows) else None,
        "studies": context.studies if any(claim.study for claim in claims) else None,
        "seed": context.seed or None,
    }
    return command_line("rnnscope verify", options)
