import re
from functools import reduce
from itertools import accumulate

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from sympy.combinatorics import Permutation, PermutationGroup

from rnnscope import models


def sequences(task, count=4, length=12):
    """Yield each sampled sequence as its words' names, with its targets as shown to a user."""
    ids, targets = task.sample(count, length, seed=1)
    for row, wanted in zip(ids.tolist(), targets.tolist(), strict=True):
        shown = wanted if task.numeric else [task.output_names[one] for one in wanted]
        yield [task.word_names[one] for one in row], shown


def permutation(name, size):
    return Permutation([list(map(int, one)) for one in re.findall(r"\((\d+)\)", name)], size=size)


@pytest.mark.parametrize(
    ("name", "points", "order", "involutions"),
    [("S3", 3, 6, 3), ("D4", 4, 8, 5), ("Q8", 8, 8, 1), ("A4", 4, 12, 3), ("A5", 5, 60, 15)],
)
def test_a_named_group_is_that_group(name, points, order, involutions):
    task, few = models.tracking_task(name), models.tracking_task(f"{name}-generators")
    group = PermutationGroup([permutation(word, points) for word in few.word_names])
    assert (task.words, task.outputs, few.words, few.outputs) == (order, order, 2, order)
    assert {permutation(word, points) for word in task.word_names} == set(group.elements)
    assert sum(one.order() == 2 for one in group.elements) == involutions


@settings(max_examples=15)
@given(st.lists(st.permutations(range(5)), min_size=1, max_size=3), st.sampled_from(["all", None]))
def test_any_permutations_multiply_as_in_sympy(generators, words):
    views = {
        "state": None,
        "point": lambda product: str(product(0)),
        "sign": lambda product: "even" if product.is_even else "odd",
        "bit": lambda product: "low" if product(0) <= 2 else "high",
    }
    for show, view in views.items():
        task = models.tracking_task(generators, words=words, show=show)
        for names, shown in sequences(task, count=1):
            products = list(accumulate((permutation(one, 5) for one in names), lambda a, b: a * b))
            if view:
                assert shown == list(map(view, products))
            else:
                assert [permutation(one, 5) for one in shown] == products
                assert task.outputs == PermutationGroup(*map(Permutation, generators)).order()


@pytest.mark.parametrize(
    ("name", "modulus"), [("parity", 2), ("sum-7", 7), ("C12", 12), ("arithmetic-5", 5)]
)
def test_sums_and_arithmetic_are_pythons(name, modulus):
    for words, shown in sequences(models.tracking_task(name)):
        steps = [f"+{word}" if word.isdigit() else word for word in words]
        expressions = list(accumulate(steps, lambda left, step: f"({left}){step}", initial="0"))
        assert shown == [str(eval(one) % modulus) for one in expressions[1:]]


def test_a_flip_flop_shows_the_last_bit_set():
    for words, shown in sequences(models.tracking_task("flip-flop")):
        assert shown == [re.findall(r"\d", "0" + "".join(words[: n + 1]))[-1] for n in range(12)]


def test_rotations_are_scipys():
    for words, shown in sequences(models.tracking_task("rotations")):
        turns = [Rotation.from_euler(axis, float(f"{sign}0.4")) for axis, sign in words]
        whole = reduce(lambda done, turn: turn * done, turns)
        assert shown[-1] == pytest.approx(whole.apply(np.array([2, 3, 6]) / 7))


def test_a_path_and_a_torus_follow_complex_numbers():
    for words, shown in sequences(models.tracking_task("planar-path")):
        heading = np.exp(0.4j * np.cumsum([{"turn+": 1, "turn-": -1}.get(w, 0) for w in words]))
        place = np.cumsum(heading * [{"step+": 0.2, "step-": -0.2}.get(w, 0) for w in words])
        assert np.allclose(np.array(shown).view(complex), np.c_[place, heading])
    for words, shown in sequences(models.tracking_task("torus")):
        a, b = (words.count(f"{one}+") - words.count(f"{one}-") for one in "ab")
        assert np.allclose(np.array(shown[-1]).view(complex), np.exp([0.4j * a, 0.3j * b]))


def test_a_task_is_a_model_that_is_never_wrong():
    task = models.tracking_task("S3")
    ids, targets = task.sample(3, 5, seed=2)
    assert torch.equal(task(ids), torch.eye(6)[targets])
    assert torch.equal(ids, task.sample(3, 5, seed=2)[0])
    assert not torch.equal(ids, task.sample(3, 5, seed=3)[0])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: models.tracking_task("s3"), "such as parity"),
        (lambda: models.tracking_task("sum-1"), "modulus"),
        (lambda: models.tracking_task("S200"), "at most 5,040 elements"),
        (lambda: models.tracking_task("S7"), "at most 1,000 words"),
        (lambda: models.tracking_task("torus-generators"), "only a finite group"),
        (lambda: models.tracking_task("flip-flop-sign"), "what flip-flop shows"),
        (lambda: models.tracking_task([[0, 0, 1]]), "list of permutations"),
        (lambda: models.tracking_task("parity")([[0, 2]]), "words 0 to 1; got 2"),
        (lambda: models.tracking_task("parity")([0, 1]), "shaped"),
        (lambda: models.Tracker("parity", "bilstm"), "mingru-negative"),
        (lambda: models.train_tracker("parity", steps=0), "steps"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(models.ModelError, match=cause):
        call()


def test_training_is_seeded_stops_early_and_holds_on_longer_input():
    before = torch.get_rng_state()
    first, second = (models.train_tracker("parity", width=8, length=16) for _ in range(2))
    assert torch.equal(before, torch.get_rng_state())
    assert all(map(torch.equal, first.parameters(), second.parameters()))
    assert first.steps < 500
    assert first.score(64) == 1
    with models.seeded(0):
        assert 0.4 < models.Tracker("parity", width=8).score(64) < 0.6


def test_a_numeric_score_is_the_relative_error():
    model = models.Tracker("torus", width=4)
    ids, targets = model.task.sample(512, 3)
    missed = (model(ids) - targets)[:, -1].norm() / targets[:, -1].norm()
    assert model.score(3) == pytest.approx(missed.item())


@pytest.mark.parametrize("task", ["S3-generators-sign", [[1, 0, 2], [0, 2, 1]], "rotations"])
def test_a_checkpoint_keeps_the_task(task, tmp_path):
    model = models.train_tracker(models.tracking_task(task), "deltanet", width=8, length=4, steps=2)
    model.checkpoint().save(tmp_path)
    loaded, (ids, _) = models.Checkpoint.load(tmp_path).model, model.task.sample(2, 6)
    assert torch.equal(loaded(ids), model(ids))
    assert torch.equal(loaded.task(ids), model.task(ids))
    assert loaded.steps == 2
