"""The errors for a mistake that the user can mend."""


class InputError(ValueError):
    """An input breaks a rule. The message gives the rule, then the offending value."""


class SeprankError(InputError):
    """An input to ``seprank`` breaks a rule. The message gives the rule, then the value."""


class LiegroupError(InputError):
    """An input to ``liegroup`` breaks a rule. The message gives the rule, then the value."""


class UnusableModelError(SeprankError, LiegroupError):
    """A model cannot be opened or called, or no result could rest on its outputs.

    Every instrument may raise it, so it counts as the error of either library.
    """


class ModelFailedError(UnusableModelError):
    """A model raised an error of its own, or was given more tokens than it reads."""
