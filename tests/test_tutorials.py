"""Each tutorial runs, draws one picture, and finds what its text says that it finds."""

import runpy
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

FOLDER = Path(__file__).parents[1] / "docs" / "tutorials"


@pytest.fixture
def tutorial(request, tmp_path, monkeypatch):
    """The variables of the tutorial that the test is named after."""
    shown = []
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: shown.append(plt.gcf()))
    monkeypatch.chdir(tmp_path)
    found = runpy.run_path(str(FOLDER / f"{request.node.name.removeprefix('test_')}.py"))
    plt.close("all")
    assert shown == [found["figure"]]
    assert not list(tmp_path.iterdir())
    return found


def test_every_tutorial_has_a_test():
    assert [path.name for path in FOLDER.glob("*.py") if f"test_{path.stem}" not in globals()] == []


def test_which_group(tutorial):
    report, untrained, forgetful = (tutorial[name] for name in ("report", "untrained", "forgetful"))
    assert (report.name, report.order, report.states, report.relation) == ("S4", 24, 4, "same")
    assert sorted(report.machine.outputs) == [0, 1, 2, 3]
    assert report.holds_to >= 64 and report.baseline[64] < 0.4
    assert untrained.kind != "group" or untrained.order == 1
    assert forgetful.kind == "monoid"

    site = tutorial["found"].best
    assert (site.role, site.basis.shape) == ("carries", (32, 3))
    assert site.swap_later > 0.9 and site.swap_control < 0.2 and site.untrained["explained"] < 0.1
    assert [(one.name, one.dimension) for one in site.irreps] == [("standard", 3)]

    # Each colour gathers in the picture: most points have a neighbour of their own colour.
    points, states = tutorial["points"].numpy(), tutorial["states"]
    known, fresh = slice(None, 500), slice(500, 1000)
    nearest = np.linalg.norm(points[fresh, None] - points[known], axis=2).argmin(axis=1)
    assert np.mean(states[known][nearest] == states[fresh]) > 0.75


def test_how_far_back(tutorial):
    bigram, untrained, trained = tutorial["results"].values()
    assert (bigram.reach, untrained.reach, trained.reach) == (0, 0, 3)
    assert all(trained[gap].swap > trained[gap].gain > 0.5 for gap in (1, 2, 3))
    assert all(abs(trained[gap].gain) < 0.03 for gap in (4, 5, 6))
    assert trained.minus(bigram)[3].interval[0] > 0


def test_prove_a_rank(tutorial):
    for certificate in (tutorial["certificate"], tutorial["rechecked"]):
        assert (certificate.rank, certificate.scope) == (4, "generic")
    assert tutorial["ranks"] == {
        "gate with feedback": [16, 16, 16],
        "gate": [2, 3, 4],
        "bag of words": [2, 2, 2],
    }


@pytest.mark.skipif(not find_spec("transformers"), reason="needs the extra hf")
def test_ask_in_words(tutorial):
    report, longer = tutorial["report"], tutorial["longer"]
    assert (report.name, report.holds_to) == ("C2", 5)
    assert [longer.accuracy[length] for length in range(1, 6)] == [1] * 5
    assert np.mean([share for length, share in longer.accuracy.items() if length > 6]) < 0.65
    assert not longer.exact
