"""The errors that seprank raises."""


class SeprankError(ValueError):
    """An input breaks a rule. The message gives the rule, then the offending value."""


class TooLargeError(SeprankError):
    """The work is past a stated limit on digits or memory, and was not started."""


class CertificateError(SeprankError):
    """A certificate cannot be read, or does not prove what it says."""
