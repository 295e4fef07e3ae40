"""Models for six tasks, over one encoder."""

# ruff: noqa: F401
from .base import TaskModel
from .constituency import Parser
from .coreference import CoreferenceResolver
from .encoder import Encoder
from .labelling import POSTagger, SentimentClassifier
from .ner import EntityTagger
from .senses import SenseClassifier

_MODELS = POSTagger, EntityTagger, Parser, SenseClassifier, SentimentClassifier, CoreferenceResolver
TASKS: dict[str, type[TaskModel]] = {model.task: model for model in _MODELS}
"""Each task's `TaskModel` class, by the task's name."""
