"""The errors that seprank raises."""

from rnnscope_core.errors import SeprankError as SeprankError


class TooLargeError(SeprankError):
    """The work is past a stated limit on digits or memory, and was not started."""


class CertificateError(SeprankError):
    """A certificate cannot be read, or does not prove what it says."""
