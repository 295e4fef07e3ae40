"""Studies: lists of independent, seeded trainings that resume where they stopped.

Each subpackage is one study, and exports it as ``STUDY``. ``running.py`` runs its jobs.

- ``plan.py`` lists the jobs and holds their work, which returns raw measurements as JSON. The
  keywords of ``plan`` are the command's options. Only a new kind of option needs a flag, in
  ``rnnscope/cli/papers.py``. Raise the plan's revision when a change of code makes stored
  results stale although no setting has changed.
- ``summary.py`` groups the jobs' rows into tables, claims and figures, which can change without
  retraining. Many figures get a ``figures.py``.

An inconclusive claim says how much more evidence would settle it. That factor assumes that the
estimate stays where it is, and that its interval narrows with the square root of the evidence.
"""

import pkgutil

NAMES = tuple(one.name.replace("_", "-") for one in pkgutil.iter_modules(__path__) if one.ispkg)
