"""Annotated text in each task's standard format."""

from . import conllu, entities

FORMATS = (
    conllu.FORMAT,
    entities.FORMAT,
)
