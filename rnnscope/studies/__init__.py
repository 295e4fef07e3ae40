"""Studies: lists of independent, seeded trainings that resume where they stopped.

Each subpackage is one study. Its ``study.py`` exports ``STUDY``, and its ``claims.py`` ``CLAIMS``.
"""

import pkgutil

NAMES = tuple(one.name.replace("_", "-") for one in pkgutil.iter_modules(__path__) if one.ispkg)
