"""Every claim, and running a choice of them."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rnnscope.errors import UserError

from . import experiments, lie, rank
from .claim import Claim, Context, Finding

PAPERS = {"seprank": (*rank.CLAIMS, *experiments.CLAIMS), "liegroup": lie.CLAIMS}
CLAIMS = tuple(claim for claims in PAPERS.values() for claim in claims)


@dataclass(frozen=True)
class Entry:
    """One row of the ledger."""

    claim: Claim
    finding: Finding

    def to_dict(self) -> dict[str, Any]:
        """Return the row as it stands in ``rnnscope verify --json``."""
        return {"id": self.claim.id, "statement": self.claim.statement, **self.finding.to_dict()}


def select(names: Sequence[str] = ()) -> tuple[Claim, ...]:
    """Return the claims of those papers or with those ids, in order; all of them for no names."""
    groups = PAPERS | {claim.id: (claim,) for claim in CLAIMS}
    chosen: set[Claim] = set()
    for name in names:
        known = name.strip().lower().replace("_", "-")
        if known not in groups:
            close = difflib.get_close_matches(known, groups, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(groups)}"
            raise UserError(f"no paper or claim is called {name!r}; {hint}")
        chosen.update(groups[known])
    return tuple(claim for claim in CLAIMS if claim in chosen or not names)


def run(claims: Sequence[Claim], context: Context) -> list[Entry]:
    """Check each claim."""
    entries = []
    for done, claim in enumerate(claims):
        context.progress(f"checking {claim.id}", done, len(claims))
        entries.append(Entry(claim, context.shared(claim.check)))
    return entries
