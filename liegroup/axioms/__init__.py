"""The seven tests of Cantrell (2018, §3.2), their controls and their report."""

from .check import AxiomReport, check_axioms
from .controls import CONTROLS
from .results import AxiomResult, Control
from .sampling import TESTS

__all__ = ["CONTROLS", "TESTS", "AxiomReport", "AxiomResult", "Control", "check_axioms"]
