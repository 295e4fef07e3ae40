"""Annotated text in each task's standard format."""

from . import conll2012, conllu, entities, senseval, treebank

FORMATS = (conllu.FORMAT, entities.FORMAT, treebank.FORMAT, senseval.FORMAT, conll2012.FORMAT)
