"""The errors that the models raise."""


class ModelError(ValueError):
    """An input breaks a rule. The message gives the rule, then the offending value."""
