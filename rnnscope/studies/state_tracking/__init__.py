"""Which cells learn which state-tracking tasks, and the algebra that each network has."""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.Trackers, summary.figures)
