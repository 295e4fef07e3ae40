"""Annotated text in each task's standard format."""

from .conll2012 import Conll2012
from .conllu import ConllU
from .entities import Conll2003
from .senseval import Senseval
from .treebank import Treebank

FORMATS = (ConllU(), Conll2003(), Treebank(), Senseval(), Conll2012())
