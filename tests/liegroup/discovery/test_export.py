"""What is exported, as AALpy, sympy and GAP read it."""

import shutil
import subprocess
from urllib.parse import unquote

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from sympy.combinatorics import PermutationGroup

from liegroup import LiegroupError, discover_automaton, discover_operation
from liegroup.discovery.automaton.machine import Machine

MACHINE = Machine(np.array([[1, 2, 0], [0, 2, 1], [2, 1, 1]]), np.array([5, 0, 7]), start=2)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    utils, path = pytest.importorskip("aalpy.utils"), tmp_path_factory.mktemp("dot") / "m.dot"

    def read(text):
        path.write_text(text, encoding="ascii")
        return utils.load_automaton_from_file(path, "moore")

    return read


def moved_by(maps):
    return Machine(np.transpose(maps), np.arange(len(maps[0])))


def pairs(operation, elements):
    return discover_operation(
        lambda ids: torch.eye(elements)[operation(*ids.T) % elements], elements
    )


@given(st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True))
@example(["__start0 -> s1", 'a "b" \\', " "])
@example(["7", "007", "²"])
@example(["{a}", "a|b\n", " heads"])
@example(["%20", "label=x]", "s0 -> s1;"])
def test_aalpy_reads_the_same_machine(load, names):
    loaded = load(MACHINE.to_dot(names))
    assert loaded.initial_state is loaded.states[MACHINE.start]
    assert [state.output for state in loaded.states] == MACHINE.outputs.tolist()
    for state, row in zip(loaded.states, MACHINE.transitions, strict=True):
        moves = {unquote(str(word)): after for word, after in state.transitions.items()}
        assert moves == {name: loaded.states[after] for name, after in zip(names, row, strict=True)}


@pytest.mark.parametrize("names", [["a", "b"], ["a", "a", "b"], ["a", "b", ""], [1, "1", 2]])
def test_bad_names_are_refused(names):
    with pytest.raises(LiegroupError, match="distinct names"):
        MACHINE.to_dot(names)


def test_the_reports_export_what_they_found(load):
    found = discover_automaton(lambda ids: torch.eye(5)[ids.cumsum(1) % 5], [1, 3])
    for report, answers in (found, [3, 4, 2]), (pairs(lambda a, b: a + b + 1, 5), [3, 0, 4]):
        assert PermutationGroup(report.to_sympy()).order() == 5
        assert "Group(words)" in report.to_gap()
        loaded = load(report.to_dot())
        assert loaded.execute_sequence(loaded.initial_state, [3, 1, 3]) == answers


def test_sympy_multiplies_in_the_order_of_the_words():
    first, second = moved_by([[1, 2, 0], [1, 0, 2]]).to_sympy()
    assert (first * second).array_form == [0, 2, 1]


def test_what_cannot_be_exported_is_refused():
    with pytest.raises(LiegroupError, match="no monoids"):
        pairs(torch.mul, 5).to_sympy()
    with pytest.raises(LiegroupError, match="no group or monoid"):
        pairs(lambda a, b: a, 5).to_gap()


@pytest.mark.skipif(not shutil.which("gap"), reason="needs GAP on the PATH")
def test_gap_finds_the_same_orders():
    symmetric = [[1, 2, 0], [1, 0, 2]]
    cases = [symmetric, [*symmetric, [0, 0, 2]], [[0]], [[0, 0], [1, 1]], [[*range(1, 256), 0]]]
    code = "".join(f'{moved_by(maps).to_gap()}Print(Size(G), " ");\n' for maps in cases)
    gap = subprocess.run(
        ["gap", "-q", "-A"], input=code, capture_output=True, text=True, check=True
    )
    assert gap.stdout.split()[-5:] == ["6", "27", "1", "3", "256"]
