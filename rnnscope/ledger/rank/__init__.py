"""The mathematical claims of "Interpretable Network Structure for Modeling Contextual Dependency".

A check takes the formula or witness that it judges as a keyword, so a test can hand it a true or a
false one and see the verdict change.
"""

from . import bounds, definitions, growth, halting, lstm, table

CLAIMS = tuple(
    claim for topic in (definitions, bounds, table, growth, lstm, halting) for claim in topic.CLAIMS
)
