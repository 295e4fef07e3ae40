"""The separation-rank paper's §6.2: how alike are the states of the words of one sentence?

docs/findings/rank-and-context.md gives the method, the rule and the results.
"""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.Similarities, summary.figures, summary.CLAIMS)
