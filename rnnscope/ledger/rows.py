"""Every claim, and checking a choice of them."""

import difflib
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from rnnscope.claims import Basis, Claim, Context, Finding, Verdict
from rnnscope.corpora import load_labelled
from rnnscope.errors import UserError
from rnnscope.outputs import shown
from rnnscope.studies import registry
from rnnscope.text import for_terminal
from rnnscope_core.results import Block, Table, as_text

from . import lie, rank
from .papers import EXPLORATORY, LEGEND, PAPERS, SEVERAL_COMPARISONS, STORED, UNTRAINED

_DECLARED = (*rank.CLAIMS, *lie.CLAIMS, *registry.claims())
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
        warnings = {
            STORED: self.claim.study,
            UNTRAINED: self.finding.untrained_too,
            EXPLORATORY: self.claim.exploratory,
        }
        return [self.basis, *filter(warnings.get, warnings)]

    @property
    def evidence(self) -> list[Block]:
        """The finding in words, its table, and what changed if the claim is exploratory."""
        changed = f"Exploratory: {self.claim.exploratory}" if EXPLORATORY in self.marks else None
        return [block for block in (self.finding.evidence, self.finding.table, changed) if block]

    def to_dict(self) -> dict[str, Any]:
        """Return the row as it stands in ``rnnscope verify --json``."""
        stated = {"id": self.claim.id, "statement": self.claim.statement, "basis": self.basis}
        changed = {EXPLORATORY: self.claim.exploratory} if EXPLORATORY in self.marks else {}
        return stated | self.finding.to_dict() | {"stored": STORED in self.marks} | changed


@dataclass(frozen=True)
class Ledger:
    """The checked claims, with the run that checked them and any notes on its data."""

    rows: Sequence[Row]
    context: Context
    notes: Sequence[str] = ()

    def key(self) -> Table:
        """Return each verdict, basis and mark that occurs, with its count and meaning."""
        counts = Counter(word for row in self.rows for word in (row.finding.verdict, *row.marks))
        rows = [(word, counts[word], meaning) for word, meaning in LEGEND.items() if counts[word]]
        return Table(("Word", "Claims", "Meaning"), rows, right=["Claims"])

    def lines(self, *, verbose: bool) -> Iterator[str]:
        """Yield what the papers ask, a line a claim with its evidence if asked, and the key."""
        for paper in (PAPERS[name] for name in dict.fromkeys(row.claim.paper for row in self.rows)):
            yield for_terminal(paper.thesis, paper.terms if verbose else {}) + "\n"
        cells = [
            (row.claim.id, row.finding.verdict, ", ".join(row.marks), row.claim.statement)
            for row in self.rows
        ]
        table = as_text(Table(("claim", "verdict", "basis", "the paper says"), cells))
        header, rule, *lines = table.splitlines()
        yield from (header, rule)
        for line, row in zip(lines, self.rows, strict=True):
            yield line
            if verbose:
                yield textwrap.indent("\n\n".join(map(as_text, row.evidence)), "    ") + "\n"
        yield f"\n{as_text(self.key())}\n{as_text(SEVERAL_COMPARISONS)}"
        if not verbose:
            yield "\n--verbose adds the terms and the evidence, and --out DIR a page with figures."

    def to_dict(self) -> dict[str, Any]:
        """Return the document of ``rnnscope verify --json``."""
        return {
            "format": "rnnscope-ledger",
            "version": 1,
            "rnnscope": version("rnnscope"),
            "data": self.context.data and shown(self.context.data),
            "seed": self.context.seed,
            "claims": [row.to_dict() for row in self.rows],
        }


def verify(names: Sequence[str], context: Context) -> Ledger:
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
    return Ledger(rows, context, notes)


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
