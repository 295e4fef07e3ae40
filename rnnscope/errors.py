"""The application's error for a mistake that the user can mend."""


class UserError(ValueError):
    """A file, name or option is wrong. The message gives the cause; the command exits with 2."""
