"""The docstrings' examples. pytest would import ``models/`` under the wrong name to find them."""

import doctest
import importlib
import pkgutil

import pytest

from rnnscope import models

MODULES = [models.__name__] + [
    found.name for found in pkgutil.walk_packages(models.__path__, f"{models.__name__}.")
]
DOCTESTS = {
    test.name: test
    for name in MODULES
    if not name.endswith(".kernels")  # It needs Triton, and has no examples.
    for test in doctest.DocTestFinder().find(importlib.import_module(name))
    if test.examples
}


def test_the_search_reaches_the_subpackages():
    assert "rnnscope.models.classifiers.estimator.TextClassifier" in DOCTESTS


@pytest.mark.parametrize("name", DOCTESTS)
def test_the_example_prints_what_it_shows(name):
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(DOCTESTS[name], out=report.append).failed, "".join(report)
