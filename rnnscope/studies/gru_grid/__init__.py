"""The Lie paper's grid of GRUs over (m, n): its §4.1 and §4.2, and Figures 2 to 4."""

from ..registry import Study
from . import figures, plan, summary

STUDY = Study(
    plan.plan, summary.Grid, figures.figures, summary.CLAIMS, ("quick", "paper", "converged")
)
