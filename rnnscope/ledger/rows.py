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
from rnnscope.report.terms import for_terminal
from rnnscope.studies import registry

from . import lie, rank
from .papers import LEGEND, PAPERS, STORED, UNTRAINED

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
        warnings = {STORED: self.claim.study, UNTRAINED: self.finding.untrained_too}
        return [self.basis, *filter(warnings.get, warnings)]

    def to_dict(self) -> dict[str, Any]:
        """Return the row as it stands in ``rnnscope verify --json``."""
        stated = {"id": self.claim.id, "statement": self.claim.statement, "basis": self.basis}
        return stated | self.finding.to_dict() | {"stored": STORED in self.marks}


@dataclass(frozen=True)
class Ledger:
    """The checked claims, with the run that checked them and any notes on its data."""

    rows: Sequence[Row]
    context: Context
    notes: Sequence[str] = ()

    def legend(self) -> list[tuple[str, int, str]]:
        """Return each verdict, basis and mark that occurs, with its count and meaning."""
        counts = Counter(word for row in self.rows for word in (row.finding.verdict, *row.marks))
        return [(word, counts[word], meaning) for word, meaning in LEGEND.items() if counts[word]]

    def lines(self, *, verbose: bool) -> Iterator[str]:
        """Yield what the papers ask, a line a claim with its evidence if asked, and the legend."""
        for paper in (PAPERS[name] for name in dict.fromkeys(row.claim.paper for row in self.rows)):
            yield for_terminal(paper.thesis, paper.terms if verbose else {}) + "\n"
        table = [("claim", "verdict", "basis", "the paper says")] + [
            (row.claim.id, row.finding.verdict, ", ".join(row.marks), row.claim.statement)
            for row in self.rows
        ]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        evidence = ["", *(row.finding.evidence for row in self.rows)]
        for line, text in zip(table, evidence, strict=True):
            yield "  ".join(map(str.ljust, line, widths)).rstrip()
            if verbose:
                yield textwrap.indent(textwrap.fill(text, 96), "    ") + "\n" * bool(text)
        yield ""
        yield from (f"{count:>2} {word:<14}  {meaning}" for word, count, meaning in self.legend())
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
