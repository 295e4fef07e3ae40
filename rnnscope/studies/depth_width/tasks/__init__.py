"""The tasks of the study, one a file."""

from . import constituency, coreference, ner, pos, senses, sentiment

SETUPS = (
    pos.SETUP,
    ner.SETUP,
    constituency.SETUP,
    senses.SETUP,
    sentiment.SETUP,
    coreference.SETUP,
)
