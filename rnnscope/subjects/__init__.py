"""Opening a saved model as a subject for the Lie-group probe, and running the probe on it."""

from .examination import Findings, Plan, examine
from .opening import Hints, open_model
from .subject import Sentences, Subject, choose_sentences

__all__ = [
    "Findings",
    "Hints",
    "Plan",
    "Sentences",
    "Subject",
    "choose_sentences",
    "examine",
    "open_model",
]
