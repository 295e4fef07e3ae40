"""Annotated text in each task's standard format."""

from . import conllu, entities
from .structures import conll2012, senseval, treebank

FORMATS = (conllu.FORMAT, entities.FORMAT, treebank.FORMAT, senseval.FORMAT, conll2012.FORMAT)
