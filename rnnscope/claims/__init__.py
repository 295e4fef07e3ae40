"""What a claim, a verdict and a basis are. ``ledger`` and ``studies`` declare the claims."""

from .claim import Basis, Claim, Context, Drawing, Finding, Topic, Verdict

__all__ = ["Basis", "Claim", "Context", "Drawing", "Finding", "Topic", "Verdict"]
