"""A positive control for adaptive depth: an easy and a hard question, after Graves (2016)."""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.Control, summary.figures, summary.CLAIMS)
