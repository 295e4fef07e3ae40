"""Models for six tasks, over one encoder."""

from .base import TaskModel
from .encoder import Encoder
from .ner import EntityTagger
from .pos import POSTagger
from .sentiment import SentimentClassifier

_MODELS: list[type[TaskModel]] = [
    POSTagger,
    EntityTagger,
    SentimentClassifier,
]
TASKS = {model.task: model for model in _MODELS}

__all__ = [
    "TASKS",
    "Encoder",
    "EntityTagger",
    "POSTagger",
    "SentimentClassifier",
    "TaskModel",
]
