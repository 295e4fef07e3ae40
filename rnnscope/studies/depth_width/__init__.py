"""Depth against width on six tasks: Figure 2 of the separation-rank paper."""

from ..registry import Study
from . import plan, summary

STUDY = Study(
    plan.plan, summary.Grids, summary.figures, summary.CLAIMS, ("quick", "paper", "converged")
)
