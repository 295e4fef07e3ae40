"""The Lie paper's curves of loss against the latent dimension: its §4.3, and Figures 5 to 12."""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.Projections, summary.figures, summary.CLAIMS)
