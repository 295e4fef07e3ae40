"""The ledger of claims as a page with figures, and as Markdown."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rnnscope.claims.claim import Context, Verdict
from rnnscope.claims.formulas import FORMULAS, NOTATION
from rnnscope.claims.ledger import PAPERS, Entry
from rnnscope.claims.stored import StudyCheck
from rnnscope.files import write_atomically
from rnnscope.text import printable

from ..claims import pictures, studies
from ..tables import TextTable, markdown, markdown_text
from .page import Block, Command, Formula, Item, Items, Section, with_scripts, write_page

_TITLE = "The two papers' claims"
_CITATIONS = {
    "seprank": (
        "The separation-rank paper",
        "Anonymous, “Interpretable Network Structure for Modeling Contextual Dependency”.",
    ),
    "liegroup": (
        "The Lie-group paper",
        "Sean A. Cantrell, “The emergent algebraic structure of RNNs and embeddings in NLP”, 2018.",
    ),
}
_MEANINGS = {
    Verdict.CONFIRMED: "Proved, or true on the range or data that the evidence states.",
    Verdict.REFUTED: "The evidence has a counterexample or proof, and says what survives.",
    Verdict.MISPRINT: "False as printed, and true after the stated repair.",
    Verdict.NOT_REPRODUCED: "An experiment on the stated data and scale disagrees, or a control "
    "undoes the conclusion.",
    Verdict.INCONCLUSIVE: "The evidence allows both answers.",
    Verdict.NOT_RUN: "It needs a study. The evidence gives the command.",
}


def write_ledger_page(
    path: str | os.PathLike[str], entries: Sequence[Entry], context: Context
) -> None:
    """Write a summary, each claim with its evidence, and the studies that they rest on."""
    summary: list[Block] = [Items(_tally(entries))]
    papers = []
    for paper, own in _by_paper(entries):
        title, citation = _CITATIONS[paper]
        index = [Item(e.claim.id, e.finding.verdict, _gist(e), e.claim.id) for e in own]
        summary.append(Section(title, [Items(index)]))
        claims = (_section(entry, context) for entry in own)
        papers.append(Section(title, [citation, with_scripts(NOTATION[paper]), *claims]))
    blocks: list[Block] = [
        Command(_command(context, entries)),
        Section("Summary", summary),
        *papers,
        *studies.sections(entries, context),
    ]
    write_page(path, _TITLE, blocks)


def write_ledger_markdown(
    path: str | os.PathLike[str], entries: Sequence[Entry], context: Context
) -> None:
    """Write each claim's statement, verdict and evidence."""
    meanings = [(item.verdict, item.name, item.text) for item in _tally(entries)]
    parts = [
        f"# {_TITLE}",
        "This page is generated, as `claims.md` in the folder given to `--out`, by:",
        f"    {_command(context, entries)}",
        markdown(TextTable(("Verdict", "Given to", "Meaning"), meanings)),
    ]
    for paper, own in _by_paper(entries):
        title, citation = _CITATIONS[paper]
        notation = markdown_text(NOTATION[paper].replace("{", "").replace("}", " "))
        parts += [f"## {title}", f"{citation} {notation}"]
        for entry in own:
            parts += [
                f"### `{entry.claim.id}`: {entry.finding.verdict}",
                f"> {markdown_text(entry.claim.statement)}",
                markdown_text(entry.finding.evidence),
            ]
    write_atomically(path, printable("\n\n".join(parts)) + "\n")


def _by_paper(entries: Sequence[Entry]) -> Iterator[tuple[str, list[Entry]]]:
    for paper, claims in PAPERS.items():
        if own := [entry for entry in entries if entry.claim in claims]:
            yield paper, own


def _tally(entries: Sequence[Entry]) -> list[Item]:
    counts = Counter(entry.finding.verdict for entry in entries)
    return [
        Item(f"{counts[verdict]} of {len(entries)}", verdict, meaning)
        for verdict, meaning in _MEANINGS.items()
        if counts[verdict]
    ]


def _gist(entry: Entry) -> str:
    """The statement, with the readings if they disagree, lest the one verdict mislead."""
    verdicts = {name: one.verdict for name, one in entry.finding.readings.items()}
    each = "; ".join(f"{name}: {verdict}" for name, verdict in verdicts.items())
    return entry.claim.statement + (f" ({each})" if len(set(verdicts.values())) > 1 else "")


def _section(entry: Entry, context: Context) -> Section:
    def blocks() -> Iterator[Block]:
        claim, finding = entry.claim, entry.finding
        yield f"{claim.statement}."
        yield Formula(FORMULAS[claim.id])
        yield finding.evidence
        if finding.readings:
            yield Items([Item(n, one.verdict, one.evidence) for n, one in finding.readings.items()])
        yield from pictures(entry, context)
        yield Command(_command(context, [entry]))

    return Section(entry.claim.id, blocks(), entry.claim.id, entry.finding.verdict)


def _command(context: Context, entries: Sequence[Entry]) -> str:
    """The command that checks just these claims again, with only the inputs that they read."""
    names = []
    for paper, own in _by_paper(entries):
        names += [paper] if len(own) == len(PAPERS[paper]) else [e.claim.id for e in own]
    afresh = [entry.claim for entry in entries if not isinstance(entry.claim.check, StudyCheck)]
    options = {
        "only": ",".join(names) if names != list(PAPERS) else None,
        "data": context.data if set(afresh) & set(PAPERS["liegroup"]) else None,
        "studies": context.studies if len(afresh) < len(entries) else None,
        "seed": context.seed or None,
    }
    flags = (
        f"--{name} {shlex.quote(str(one))}" for name, one in options.items() if one is not None
    )
    return " ".join(["rnnscope verify", *flags])
