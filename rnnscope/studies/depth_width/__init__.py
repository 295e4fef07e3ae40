"""Depth against width on six tasks: Figure 2 of the separation-rank paper."""

from ..registry import Study
from . import figures, plan, summary

STUDY = Study(
    plan.plan, summary.Grids, figures.figures, summary.CLAIMS, ("quick", "paper", "converged")
)
