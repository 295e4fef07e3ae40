"""Whether depth gives a language model more far context, and which layers carry it."""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.Gains, summary.figures, scales=("quick",))
