"""Models of pairs, against tables planted with sympy and two published networks."""

import itertools
import json
import runpy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy.combinatorics import named_groups

from liegroup import LiegroupError, discover_operation
from rnnscope_core.model import open_model


def table_of(group):
    elements = sorted(group.elements, key=lambda one: one.array_form)
    number = {one: row for row, one in enumerate(elements)}
    return np.array([[number[a * b] for b in elements] for a in elements])


GROUPS = {
    "C13": table_of(named_groups.CyclicGroup(13)),
    "C16": table_of(named_groups.CyclicGroup(16)),
    "C8 x C2": table_of(named_groups.AbelianGroup(8, 2)),
    "C2 x C2 x C2 x C2": table_of(named_groups.AbelianGroup(2, 2, 2, 2)),
    "D8": table_of(named_groups.DihedralGroup(8)),
    "A4": table_of(named_groups.AlternatingGroup(4)),
    "S4": table_of(named_groups.SymmetricGroup(4)),
}
A, B = np.indices((13, 13))
names, seeds = st.sampled_from(list(GROUPS)), st.integers(0, 2**32)


def discover(table):
    def model(ids):
        first, second = ids.T
        return torch.eye(len(table))[torch.as_tensor(table)[first, second]]

    return discover_operation(open_model(model, layout="batch_first"), len(table))


def renamed(table, rng):
    names = rng.permutation(len(table))
    return names[table[np.ix_(np.argsort(names), np.argsort(names))]]


def spoiled(table, share, rng):
    places, table = rng.permutation(table.size)[: int(share * table.size)], table.copy()
    table.flat[places] += rng.integers(1, len(table), size=len(places))
    return table % len(table)


@settings(max_examples=25)
@given(names, st.sampled_from([0, 0.01, 0.1, 0.3]), seeds)
def test_a_planted_group_is_named_and_its_wrong_entries_counted(name, share, seed):
    rng = np.random.default_rng(seed)
    table = spoiled(true := renamed(GROUPS[name], rng), share, rng)
    report = discover(table)
    assert (report.kind, report.name, report.order) == ("group", name, len(true))
    assert (report.table == table).all()
    assert (report.group == true).all()
    assert report.differing == (table != true).sum()
    assert report.exact == ("exact" in str(report)) == (share == 0)
    assert report.associativity == (table[table] == table[:, table]).mean()


@settings(max_examples=10)
@given(names, st.sampled_from([0, 0.2]), seeds)
def test_an_isotope_is_not_called_a_group(name, share, seed):
    rng, table = np.random.default_rng(seed), GROUPS[name]
    true = renamed(table[np.ix_(rng.permutation(len(table)), rng.permutation(len(table)))], rng)
    report = discover(spoiled(true, share, rng))
    assert (report.kind, report.name, report.isotopic_to) == ("quasigroup", None, name)
    assert (report.nearest == true).all()
    assert (report.group[report.group] == report.group[:, report.group]).all()


@pytest.mark.parametrize("share", [0, 0.2])
def test_relabelled_answers_are_undone(share):
    rng = np.random.default_rng(0)
    true = rng.permutation(24)[renamed(GROUPS["S4"], rng)]
    report = discover(spoiled(true, share, rng))
    assert (report.kind, report.name) == ("group", "S4")
    assert "answers relabelled" in report.verdict
    assert (report.nearest == true).all()


def test_elements_that_were_never_learned_leave_the_group():
    table = renamed(GROUPS["S4"], np.random.default_rng(0))
    blind = table.copy()
    blind[:3] = blind[:, :2] = 0
    assert (discover(blind).group == table).all()


@settings(max_examples=10)
@given(names, seeds)
def test_a_favourite_wrong_answer_leaves_the_group(name, seed):
    rng, table = np.random.default_rng(seed), GROUPS[name].copy()
    table.flat[rng.permutation(table.size)[: table.size // 4]] = rng.integers(len(table))
    assert discover(table).name == name


def test_a_table_midway_between_two_groups_gets_neither():
    a, b = np.indices((8, 8))
    cyclic, product = (a + b) % 8, (a + b) % 4 + ((a ^ b) & 4)
    table = cyclic.copy()
    places = np.flatnonzero(cyclic != product)[::2]
    table.flat[places] = product.flat[places]
    assert discover(table).name is None


LOOP = [[0, 1, 2, 3, 4], [1, 0, 3, 4, 2], [2, 4, 0, 1, 3], [3, 2, 4, 0, 1], [4, 3, 1, 2, 0]]


@pytest.mark.parametrize(
    ("table", "kind", "words"),
    [
        ((A - B) % 13, "quasigroup", "C13"),
        (LOOP, "quasigroup", "No relabelling"),
        (A * B % 13, "monoid", "subgroup is the group C12"),
        (np.minimum(A + B + 1, 12), "semigroup", "no identity"),
        ((A * A + B * B) % 13, "none", "differs from every group's"),
        (A, "semigroup", "no identity"),
        ((A + 1) % 13, "none", "ignores"),
        (0 * A, "none", "ignores"),
        ([[0, 1, 2], [1, 2, 0], [2, 0, 0]], "none", "by chance"),
        (spoiled(GROUPS["S4"], 0.5, np.random.default_rng(0)), "none", "No group"),
    ],
)
def test_other_operations(table, kind, words):
    report = discover(np.array(table))
    assert (report.kind, report.name, report.exact) == (kind, None, kind != "none")
    assert words in report.verdict
    assert json.loads(report.to_json())["kind"] == kind


def test_every_table_of_two_elements():
    for entries in itertools.product(range(2), repeat=4):
        is_group = entries in [(0, 1, 1, 0), (1, 0, 0, 1)]
        assert discover(np.reshape(entries, (2, 2))).name == ("C2" if is_group else None)


def test_an_untrained_network_has_no_group():
    torch.manual_seed(0)
    layers = torch.nn.Embedding(23, 16), torch.nn.Flatten(), torch.nn.Linear(32, 23)
    assert discover_operation(torch.nn.Sequential(*layers), 23).kind == "none"


def test_an_equals_sign_and_chosen_elements():
    def model(ids):
        a, b, sign = ids.T
        assert (sign == 7).all()
        return torch.eye(8)[a * b % 7] + 2 * torch.eye(8)[7] * (a * b == 1)[:, None]

    report = discover_operation(model, range(1, 7), suffix=[7])
    assert (report.name, report.differing, report.table[0, 0]) == ("C6", 1, -1)
    assert (report.elements, report.suffix) == ((1, 2, 3, 4, 5, 6), (7,))
    assert discover_operation(model, range(1, 7), suffix=[7], classes=range(1, 7)).exact


def test_a_whole_number_is_the_answer():
    assert discover_operation(lambda ids: ids.prod(1, keepdim=True) % 8, [7, 1, 3, 5]).exact


@pytest.mark.parametrize(
    ("model", "elements", "options", "message"),
    [
        (lambda ids: torch.eye(2)[ids.sum(1) % 2], 1025, {}, "2 to 1,024 elements"),
        (lambda ids: torch.eye(3)[ids.sum(1) % 3], 3, {"classes": [0, 1]}, "one output for each"),
        (lambda ids: ids.sum(1, keepdim=True) / 7, 3, {}, "whole number"),
        (lambda ids: torch.eye(3)[ids.sum(1) % 3] * torch.nan, 3, {}, "NaN"),
    ],
)
def test_bad_input_is_refused(model, elements, options, message):
    with pytest.raises(LiegroupError, match=message):
        discover_operation(model, elements, **options)


@pytest.mark.parametrize("name", ["S5", "C113"])
def test_published_networks(shared, name):
    load = runpy.run_path(str(shared / "networks" / "load.py"))["load"]
    report = discover_operation(*load(f"chughtai_{name}"))
    assert (report.kind, report.name) == ("group", name)
