"""Which group, if any, has a recurrent network learned?

`discover_automaton` names the group from a model's outputs, and `localize` finds where it is kept.
`check_axioms` runs the seven tests of Cantrell (2018) on a recurrent cell, beside their controls.
"""

from rnnscope_core.errors import LiegroupError

from .actions import Action, as_action
from .axioms.check import CONTROLS, check_axioms
from .axioms.results import AxiomReport, AxiomResult, Control
from .axioms.sampling import TESTS
from .discovery.automaton.discover import AutomatonReport, discover_automaton
from .discovery.operation import OperationReport, discover_operation
from .discovery.representation.discover import RepresentationReport, discover_representation
from .geometry.effects import action_similarity, initial_state_effect
from .geometry.words import word_geometry
from .localization.measure import Localization, localize
from .projection import ProjectionReport, compare_projections, search_projection
from .solver.search import Solution, Status, solve
from .structure import StructureReport, find_structure

__all__ = [
    "CONTROLS",
    "TESTS",
    "Action",
    "AutomatonReport",
    "AxiomReport",
    "AxiomResult",
    "Control",
    "LiegroupError",
    "Localization",
    "OperationReport",
    "ProjectionReport",
    "RepresentationReport",
    "Solution",
    "Status",
    "StructureReport",
    "action_similarity",
    "as_action",
    "check_axioms",
    "compare_projections",
    "discover_automaton",
    "discover_operation",
    "discover_representation",
    "find_structure",
    "initial_state_effect",
    "localize",
    "search_projection",
    "so",
    "solve",
    "word_geometry",
]
