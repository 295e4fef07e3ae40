"""Models for six tasks, over one encoder."""

from .base import TaskModel
from .encoder import Encoder
from .ner import EntityTagger
from .pos import POSTagger
from .sentiment import SentimentClassifier
from .structures.constituency import Parser
from .structures.coreference import CoreferenceResolver
from .structures.senses import SenseClassifier

_MODELS: list[type[TaskModel]] = [
    POSTagger,
    EntityTagger,
    Parser,
    SenseClassifier,
    SentimentClassifier,
    CoreferenceResolver,
]
TASKS = {model.task: model for model in _MODELS}

__all__ = [
    "TASKS",
    "CoreferenceResolver",
    "Encoder",
    "EntityTagger",
    "POSTagger",
    "Parser",
    "SenseClassifier",
    "SentimentClassifier",
    "TaskModel",
]
