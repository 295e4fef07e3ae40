"""§6.2's claim, judged from the study ``context-similarity``."""

from ..claim import Claim, Finding, Verdict

_NO_STUDY = Finding(Verdict.NOT_RUN, "This version of rnnscope has no study for it.")

CLAIMS = (
    Claim(
        "context-similarity",
        "§6.2: width raises the similarity of near words' states, and depth that of distant ones",
        lambda context: _NO_STUDY,
    ),
)
