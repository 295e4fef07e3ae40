"""Planted irreps are found with their known characters, and the swap tells sites apart."""

import itertools
import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation
from scipy.stats import ortho_group
from sympy.combinatorics import Permutation, PermutationGroup
from torch import nn

import liegroup
from liegroup import LiegroupError, localize
from liegroup.discovery.automaton.machine import Machine
from liegroup.localization import measure
from liegroup.localization.irreps import Group
from rnnscope import models


@pytest.fixture(autouse=True, scope="module")
def shorter_drift():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(measure, "_LONG", (8, 32))
        yield


class Cell(nn.Module):
    def __init__(self, matrices):
        super().__init__()
        self.matrices = torch.tensor(np.array(matrices))

    def forward(self, words, state):
        return (self.matrices[words] @ state[..., None])[..., 0]


class Planted(nn.Module):
    """A vector moved by matrices, shown to the outputs, and copied where nothing reads it."""

    def __init__(self, matrices, start, points=None):
        super().__init__()
        self.cell, self.copy, self.shown = Cell(matrices), nn.Identity(), nn.Identity()
        self.start, self.points = torch.tensor(start), points

    def forward(self, ids):
        state, states = self.start.expand(len(ids), -1), []
        for words in ids.T:
            states.append(state := self.cell(words, state))
        self.copy(torch.stack(states, 1))
        shown = self.shown(torch.stack(states, 1))
        if self.points is None:
            return shown
        return -torch.cdist(shown, torch.tensor(self.points)).round(decimals=5)  # Ties stay ties.


def plant(matrices, start, name=None):
    """Return a model whose class is its place in the orbit of ``start``, and the true report."""
    points, moves = [np.asarray(start, float)], []
    for point in points:
        moves.append([])
        for matrix in matrices:
            near = np.flatnonzero(np.abs(points - matrix @ point).max(axis=1) < 1e-8)
            moves[-1].append(near[0] if len(near) else len(points))
            if not len(near):
                points.append(matrix @ point)
    return Planted(matrices, points[0], np.array(points)), report_of(moves, name)


def report_of(moves, name=None, kind="group"):
    machine = Machine(np.array(moves), np.arange(len(moves)))
    words = tuple(range(len(moves[0])))
    return liegroup.AutomatonReport(kind, "", words, 0, machine, name=name)


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def permuting(*images):
    return [np.eye(len(one))[:, one] for one in images]


def traces(irrep):
    return np.trace(irrep.matrices, axis1=1, axis2=2)


QUATERNIONS = [np.kron(np.eye(2), turn(np.pi / 2)), np.kron(turn(np.pi / 2), np.diag([1, -1]))]
S3 = permuting([1, 0, 2], [1, 2, 0], [0, 1, 2])


@settings(max_examples=4)
@given(st.integers(5, 12), st.floats(0.3, 0.8), st.integers(0, 99))
def test_two_frequencies_are_found_with_their_shares_in_any_basis(n, small, seed):
    basis = ortho_group.rvs(4, random_state=seed)
    words = [block_diag(*(turn(2 * np.pi * k * w / n) for k in (2, 1))) for w in range(n)]
    model, report = plant(
        [basis @ one @ basis.T for one in words], basis @ [1, 0, small, 0], f"C{n}"
    )
    site = localize(model, report, sites="cell", seed=seed).best
    first, second, *rest = site.irreps
    assert (first.name, second.name, first.type) == ("frequency 2", "frequency 1", "complex")
    assert (first.share, site.explained) == pytest.approx((1 / (1 + small**2), 1))
    assert traces(first) == pytest.approx(2 * np.cos(4 * np.pi * np.arange(n) / n))
    assert all(abs(one.share) < 1e-9 for one in rest)
    assert site.basis.shape == (4, 4) and site.role == "carries"


@pytest.mark.parametrize(
    ("matrices", "start", "name", "expected"),
    [
        (QUATERNIONS, [1, 0, 0, 0], "Q8", (None, 4, "quaternionic", [0, 0])),
        (S3, [1, 2, 4], "S3", ("standard", 2, "real", [0, -1, 2])),
        # The cosets of S4 in S5. The character is the number of fixed points, less 1.
        (
            permuting([1, 0, 2, 3, 4], [1, 2, 3, 4, 0]),
            np.eye(5)[0],
            "S5",
            ("standard", 4, "real", [2, -1]),
        ),
    ],
)
def test_a_planted_irrep_is_found_and_its_matrices_move_its_coordinates(
    matrices, start, name, expected
):
    model, report = plant(matrices, start, name)
    site = localize(model, report, sites="cell").best
    top = site.irreps[0]
    assert (top.name, top.dimension, top.type) == expected[:3]
    assert traces(top) == pytest.approx(expected[3], abs=1e-9)
    assert top.share == pytest.approx(1) and top.alone == 1 and top.ablated < 0.5
    places = (model.points - site.mean) @ top.readout
    assert np.linalg.norm(places, axis=1) == pytest.approx(1)
    for word, matrix in enumerate(top.matrices):
        after = places[report.machine.transitions[:, word]]
        assert after == pytest.approx(places @ matrix.T, abs=1e-8)
    assert site.points == pytest.approx(site.centres[site.point_states])


@given(
    st.integers(3, 5).flatmap(lambda n: st.lists(st.permutations(range(n)), min_size=1, max_size=3))
)
def test_the_irreps_of_any_action_add_up_to_its_fixed_points(images):
    orbit = sorted(PermutationGroup([Permutation(one) for one in images]).orbit(0))
    maps = np.searchsorted(orbit, np.array(images)[:, orbit])
    if len(orbit) == 1:
        return
    group, truth = Group(maps, None), PermutationGroup([Permutation(one) for one in maps.tolist()])
    assert sorted(group.class_sizes[group.leaders]) == sorted(map(len, truth.conjugacy_classes()))
    total = np.ones(len(maps))
    for one in group.components:
        characters = one.characters[group.classes]
        assert np.trace(one.action, axis1=1, axis2=2) == pytest.approx(characters, abs=1e-5)
        assert np.mean(characters**2) == pytest.approx({"real": 1, "complex": 2}[one.type], 1e-4)
        total += characters[group.words] * np.square(one.onto).sum() / characters[0]
    assert total == pytest.approx((maps == np.arange(len(orbit))).sum(axis=1), abs=1e-4)


@pytest.mark.parametrize("n", [3, 4, 5])
def test_the_names_in_a_symmetric_group_match_their_closed_forms(n):
    elements = list(itertools.permutations(range(n)))
    number = {one: at for at, one in enumerate(elements)}
    maps = np.array([[number[tuple(b[i] for i in a)] for a in elements] for b in elements])
    group, signs = (
        Group(maps, f"S{n}"),
        np.array([Permutation(one).signature() for one in elements]),
    )
    fixed = (np.array(elements) == np.arange(n)).sum(axis=1) - 1
    wanted = {"sign": signs, "standard": fixed} | (
        {"standard ⊗ sign": fixed * signs} if n > 3 else {}
    )
    found = {
        one.name: one.characters[group.classes[group.words]] for one in group.components if one.name
    }
    assert {k: v.tolist() for k, v in found.items()} == {k: v.tolist() for k, v in wanted.items()}


def test_a_site_carries_the_state_or_displays_it_or_is_not_used():
    model, _ = plant(S3, [1, 2, 4])
    found = localize(model, liegroup.discover_automaton(model, 3))
    roles = {name: site.role for name, site in found.sites.items()}
    assert roles == {"cell": "carries", "copy": "not used", "shown": "displays"}
    assert found.best.name == "cell" and "not used at copy" in found.verdict
    assert found.sites["copy"].explained == pytest.approx(1)
    assert json.loads(found.to_json())["sites"]["cell"]["swap_later"] == 1
    assert "no untrained control" in str(found)


def test_a_layer_that_the_next_position_reads_carries_the_state_one_word():
    class Layered(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Identity(), nn.Identity()

        def forward(self, ids):
            sums = self.first(torch.eye(5)[ids.cumsum(1) % 5]).argmax(2)
            return self.second(torch.eye(5)[(nn.functional.pad(sums, (1, -1)) + ids) % 5])

    found = localize(Layered(), report_of(np.add.outer(range(5), range(5)) % 5, "C5"))
    assert [site.role for site in found.sites.values()] == ["carries", "displays"]
    assert (found.best.swap_now, found.best.swap_next) == (0, 1) and "fades" in found.verdict


def test_a_state_that_the_model_lacks_is_not_found():
    model, _ = plant([turn(2 * np.pi * w / 3) for w in range(6)], [1, 0])
    found = localize(model, report_of([[(q + w) % 2 for w in range(6)] for q in range(2)], "C2"))
    assert {site.role for site in found.sites.values()} == {"not found"}


def test_a_quotient_is_found_with_its_reports_words_and_prefix():
    model, _ = plant([block_diag(one, np.linalg.det(one)) for one in S3], [1, 2, 4, 1])
    report = liegroup.discover_automaton(
        model, 3, prefix=[0], truth=lambda ids: model(nn.functional.pad(ids, (1, 0)))[:, 1:]
    )
    (sign,) = (one for one in report.task_quotients if one.name == "C2")
    found = localize(model, sign, sites="cell")
    assert (found.accuracy, found.best.role, found.best.irreps[0].name) == (1, "carries", "sign")
    assert localize(model, report, sites="cell").accuracy == 1


def test_a_state_that_a_swap_of_means_spoils_is_not_called_only_displayed(shared):
    model, _ = runpy.run_path(str(shared / "networks" / "load.py"))["load"]("tomita_6_GRU")
    report = report_of([[(q + w) % 3 for w in (1, 2)] for q in range(3)], "C3")
    report.machine.outputs[:] = 1, 0, 0
    found = localize(model, report, sites=["rnn", "whole state"])
    assert found.accuracy == 1 and found.sites["whole state"].role == "cannot tell"
    assert "cannot tell" in found.verdict


def test_a_monoid_with_phrases_and_a_prefix_and_a_suffix():
    resets = [np.outer(np.eye(2)[at], np.ones(2)) for at in range(2)]
    model, _ = plant([*resets, np.eye(2)], [1, 0])
    report = report_of([[0, 1, 0], [0, 1, 1]], kind="monoid")
    report = replace(report, words=((1, 0), (1,), (2, 2)), prefix=(0, 2), suffix=(2,))
    found = localize(model, report, sites="cell")
    assert (found.best.name, found.best.swap_later, found.best.irreps) == ("cell", 1, ())
    assert found.best.explained == pytest.approx(1)


def test_moves_to_the_nearest_mean_restore_a_model_that_drifts():
    model, report = plant([turn(2 * np.pi * w / 3) for w in range(3)], [1, 0], "C3")
    model.cell.matrices = torch.tensor(turn(0.07)) @ model.cell.matrices
    short, long = localize(model, report, sites="cell").drift
    assert (short.accuracy, long.accuracy, long.restored) == (1, 0, 1)
    assert long.intervals["distance"][0] > 2 * short.intervals["distance"][1]


def test_a_linear_state_is_found_and_swapped():
    turns = Rotation.from_rotvec(0.5 * np.vstack([np.eye(3), -np.eye(3)])).as_matrix()
    model = Planted(turns, np.eye(3)[0])
    found = localize(model, liegroup.discover_representation(model, 6))
    assert [site.role for site in found.sites.values()] == ["carries", "not used", "displays"]
    assert found.best.basis.shape == (3, 3) and found.best.swap_control < 0.2
    assert found.best.explained == pytest.approx(1, abs=0.02)


def test_a_trained_lstm_carries_its_state_and_an_untrained_one_does_not():
    model = models.train_tracker("S3", "lstm", length=12, steps=300)
    report = report_of(model.task.transitions, "S3")
    found = localize(model, report, sites=["whole state", "layer"])
    assert found.best.name == "whole state" and found.best.swap_later >= 0.9
    assert found.sites["layer"].role == "displays"
    assert abs(found.best.untrained["swap_later"] - 1 / 6) < 0.15
    blank = localize(models.Tracker("S3", "lstm"), report, sites="whole state").best
    assert blank.role == "not found" and abs(blank.swap_later - 1 / 6) < 0.1


@pytest.mark.parametrize("name", ["S5", "C113"])
def test_the_published_networks_give_their_published_irreps(shared, name):
    model, count = runpy.run_path(str(shared / "networks" / "load.py"))["load"](f"chughtai_{name}")
    found = localize(model, liegroup.discover_operation(model, count), sites=["left", "hidden"])
    irreps = found.sites["hidden"].irreps
    if name == "C113":  # The authors' key_reps.txt.
        published = 1, 4, 8, 11, 13, 16, 17, 22, 25, 32, 34, 44, 50
        assert {one.name for one in irreps[:13]} == {f"frequency {k}" for k in published}
    else:
        assert {one.name for one in irreps[:4]} == {"sign", "standard", "standard ⊗ sign", None}
        assert sorted(one.dimension for one in irreps[:4]) == [1, 4, 4, 5]
        assert sum(one.share for one in irreps[:4]) > 0.99
    assert found.operands["a"].sites["left"].role == "carries"
    assert found.operands["b"].sites["left"].role == "not found"


def test_what_cannot_be_localized_is_refused():
    model, report = plant(S3, [1, 2, 4])
    empty = replace(liegroup.discover_automaton(model, 3), machine=None)
    large = report_of(np.random.default_rng(0).integers(2500, size=(2500, 3)), kind="monoid")
    for arguments, options, message in [
        ((model, "S3"), {}, "must come from"),
        ((model, empty), {}, "no state to look for"),
        ((model, report), {"sites": ["nowhere"]}, "must be among"),
        ((model, report), {"sites": []}, "must be among"),
        ((lambda ids: model(ids), report), {}, "no site"),
        ((model, large), {}, "2 to 2,048 states"),
        ((model, report_of([[0, 0, 0]])), {}, "2 to 2,048 states"),
    ]:
        with pytest.raises(LiegroupError, match=message):
            localize(*arguments, **options)


class Lagged(nn.Module):
    """Its answer is the word times its answer ``lag`` words ago, which only ``y`` remembers."""

    def __init__(self, lag):
        super().__init__()
        self.lag, self.y = lag, nn.Identity()

    def forward(self, ids):
        signs = [torch.ones(len(ids), 1)] * self.lag
        for words in ids.T:
            signs.append(self.y(signs[-self.lag] * (1 - 2 * words)[:, None]))
        return torch.stack(signs[self.lag :], 1) * torch.tensor([1, -1])


def test_a_memory_that_acts_past_the_swaps_reach_is_not_called_a_display():
    found = localize(Lagged(5), liegroup.discover_automaton(Lagged(5), 2))
    assert found.sites["y"].role == "cannot tell"


class Delayed(nn.Module):
    """Its answer is the word of five steps ago, which it reads off that word's embedding."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding.from_pretrained(torch.eye(2))

    def forward(self, ids):
        return nn.functional.pad(self.embed(ids), (0, 0, 5, 0))[:, :-5]


def test_an_embedding_that_acts_past_the_swaps_reach_is_not_called_unused():
    site = localize(Delayed(), liegroup.discover_automaton(Delayed(), 2, max_length=24)).best
    assert (site.name, site.moved, site.role) == ("embed", 0, "cannot tell")
    assert site.explained > 0.9


class Weighted(nn.Module):
    """Answers x a + y b modulo 7, from points on a circle."""

    def __init__(self, *weights):
        super().__init__()
        turns = torch.arange(7) * 2 * torch.pi / 7
        self.weights, self.circle = weights, torch.stack([turns.cos(), turns.sin()], 1)
        self.embed = nn.Embedding.from_pretrained(self.circle)

    def forward(self, ids):
        read = (self.embed(ids) @ self.circle.T).argmax(-1)
        return torch.eye(7)[(self.weights[0] * read[:, 0] + self.weights[1] * read[:, -1]) % 7]


@pytest.mark.parametrize(("x", "y", "name"), [(1, 1, "frequency 1"), (3, 3, None), (1, 2, None)])
def test_a_relabelled_table_has_each_words_matrix_but_no_frequency(x, y, name):
    found = localize(Weighted(x, y), liegroup.discover_operation(Weighted(x, y), 7))
    for operand in found.operands.values():
        irrep = operand.sites["embed"].irreps[0]
        assert irrep.name == name
        step = irrep.matrices[1] @ np.linalg.inv(irrep.matrices[0])
        assert np.trace(step) == pytest.approx(2 * np.cos(2 * np.pi / 7))
