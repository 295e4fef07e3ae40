"""The error that liegroup raises."""

from rnnscope_core.errors import LiegroupError as LiegroupError
