"""§6.1's claims, judged from the study ``depth-width``."""

from ..claim import Claim, Finding, Verdict

_NO_STUDY = Finding(Verdict.NOT_RUN, "This version of rnnscope has no study for it.")

CLAIMS = (
    Claim(
        "short-range-width",
        "§6.1: width helps more than depth in tagging, named entities and parsing",
        lambda context: _NO_STUDY,
    ),
    Claim(
        "long-range-depth",
        "§6.1: depth helps more than width in word senses, sentiment and coreference",
        lambda context: _NO_STUDY,
    ),
)
