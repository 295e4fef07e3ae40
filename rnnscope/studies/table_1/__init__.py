"""Table 1 of the separation-rank paper: six models on six sentence classification sets."""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.Accuracies, summary.figures, summary.CLAIMS)
