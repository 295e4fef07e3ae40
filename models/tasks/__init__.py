"""Models for six tasks, over one encoder."""

# ruff: noqa: F401
from .base import TaskModel
from .encoder import Encoder
from .ner import EntityTagger
from .pos import POSTagger
from .sentiment import SentimentClassifier
from .structures.constituency import Parser
from .structures.coreference import CoreferenceResolver
from .structures.senses import SenseClassifier

_MODELS = POSTagger, EntityTagger, Parser, SenseClassifier, SentimentClassifier, CoreferenceResolver
TASKS: dict[str, type[TaskModel]] = {model.task: model for model in _MODELS}
"""Each task's `TaskModel` class, by the task's name."""
