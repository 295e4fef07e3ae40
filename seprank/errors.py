"""The errors that seprank raises, and the check of integer arguments."""

from rnnscope_core.checks import Checks
from rnnscope_core.errors import SeprankError as SeprankError


class TooLargeError(SeprankError):
    """The work is past a stated limit on digits or memory, and was not started."""


class MemoryCapError(TooLargeError):
    """A scorer's cap on memory is too low for its smallest batch, which needs ``needed`` bytes."""

    def __init__(self, needed: int) -> None:
        super().__init__(needed)
        self.needed = needed

    def __str__(self) -> str:
        return f"the memory cap is too low; give the scorer memory={self.needed:_} bytes or more"


class CertificateError(SeprankError):
    """A certificate cannot be read, or does not prove what it says."""


check_int = Checks(SeprankError, TooLargeError).integer
