"""The error that liegroup raises."""


class LiegroupError(ValueError):
    """An input breaks a rule. The message gives the rule, then the offending value."""
