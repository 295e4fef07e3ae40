"""Words that the studies, the ledger and the reports share."""

READINGS = {"per_state": "a word for each state", "all_states": "one word for all states"}
"""The two readings of the group axioms, in a reader's words."""
