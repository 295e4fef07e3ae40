"""Keeping users' text as text."""

import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

READINGS = {"per_state": "a word for each state", "all_states": "one word for all states"}
"""The two readings of the group axioms, in a reader's words."""


def printable(text: str) -> str:
    r"""Spell out the characters that would steer a terminal or reverse a page's text.

    >>> print(printable("red\x1b[31m"))
    red\x1b[31m
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
