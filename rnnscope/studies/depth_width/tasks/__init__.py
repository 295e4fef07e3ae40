"""The study's tasks, divided as the paper divides them."""

from .dial import DIALS
from .long_range import COREFERENCE, SENTIMENT, WORD_SENSE
from .short_range import CONSTITUENCY, NER, POS

SETUPS = (POS, NER, CONSTITUENCY, WORD_SENSE, SENTIMENT, COREFERENCE)
WITH_DIALS = (*SETUPS, *DIALS)
