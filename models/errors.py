"""The errors that the models raise, and the checks of arguments that raise them."""

from typing import Any

from rnnscope_core.checks import Checks
from rnnscope_core.errors import InputError


class ModelError(InputError):
    """An input breaks a rule. The message gives the rule, then the offending value."""


class CheckpointError(ModelError):
    """A checkpoint is missing, damaged, or written in a newer format."""


class DivergedError(ModelError):
    """The loss stopped being finite. The model holds its last good weights.

    ``history`` is the ``History`` of the epochs that were finished. ``checkpoint`` is set by
    calls that build the model themselves, and holds it ready to be saved.
    """

    history: Any = None
    checkpoint: Any = None


_CHECKS = Checks(ModelError)
check_int = _CHECKS.integer
fraction = _CHECKS.fraction
positive = _CHECKS.positive
non_negative = _CHECKS.non_negative
one_of = _CHECKS.one_of
