"""A positive control for adaptive depth: the parity of a vector, after Graves (2016)."""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.Control, summary.figures, summary.CLAIMS)
