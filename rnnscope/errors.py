"""The application's error for a mistake that the user can mend."""

from rnnscope_core.errors import InputError


class UserError(InputError):
    """A file, name or option is wrong. The message gives the cause; the command exits with 2."""
