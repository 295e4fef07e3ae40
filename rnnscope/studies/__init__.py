"""Studies: lists of independent, seeded trainings that resume where they stopped.

Each subpackage is one study. Its ``study.py`` exports ``STUDY``, and its ``claims.py`` ``CLAIMS``.

A study's folder holds these files:

- ``plan.py``: ``plan(scale, *, seed, ...)`` lists the jobs without loading their data. Its
  keywords are the command's options. Only a new kind of option needs a flag, in
  ``rnnscope/cli/commands/study.py``.
- ``training.py``: a job's work, a function of its data and settings that returns raw measurements
  as JSON.
- ``summary.py`` and ``figures.py``: what the study makes of stored results. These can change
  without retraining.
- ``study.py``: ``STUDY = Study(plan, summarise, describe, figures)``.
- ``claims.py``: each ``study_claim``, with a function that judges the summary.

An inconclusive claim says how much more evidence would settle it. That factor assumes that the
estimate stays where it is, and that its interval narrows with the square root of the evidence.

``rnnscope.runner`` runs and stores the jobs.
"""

import pkgutil

NAMES = tuple(one.name.replace("_", "-") for one in pkgutil.iter_modules(__path__) if one.ispkg)
