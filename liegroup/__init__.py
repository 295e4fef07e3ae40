"""Do words act on a recurrent network's state like the elements of a Lie group?

`check_axioms` runs the seven tests of Cantrell (2018), "The emergent algebraic structure of RNNs
and embeddings in NLP", on any recurrent cell and beside their controls.
"""

from .actions import Action, as_action
from .axioms import CONTROLS, TESTS, AxiomReport, AxiomResult, Control, check_axioms
from .errors import LiegroupError
from .solver import Solution, Status, solve

__all__ = [
    "CONTROLS",
    "TESTS",
    "Action",
    "AxiomReport",
    "AxiomResult",
    "Control",
    "LiegroupError",
    "Solution",
    "Status",
    "as_action",
    "check_axioms",
    "solve",
]
