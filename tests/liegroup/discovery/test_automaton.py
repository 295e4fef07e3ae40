"""discover_automaton on planted machines, on trained networks, and on models with no machine."""

import itertools
import json
import runpy
import time
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from liegroup import LiegroupError, discover_automaton
from liegroup.discovery.automaton.classes import Classes
from liegroup.discovery.automaton.machine import Machine
from liegroup.discovery.automaton.trials import keeps_cycles
from liegroup.discovery.queries import Queries
from rnnscope import models

S3 = models.tracking_task("S3")
FLIP_FLOP = models.tracking_task("flip-flop")


def scores(classes, count=2):
    return torch.embedding(torch.eye(count), torch.as_tensor(classes).long())


def parity(ids):
    return scores(ids.cumsum(1) % 2)


def planted(transitions, outputs):
    transitions, outputs = np.array(transitions), np.array(outputs)

    def model(ids):
        state, seen = np.zeros(len(ids), int), []
        for words in ids.numpy().T:
            seen.append(state := transitions[state, words])
        return scores(outputs[np.stack(seen, 1)], 3)

    return model


def with_errors(model, share, after=0):
    """Change the class on a fixed share of the sequences, chosen by a hash."""

    def imperfect(ids):
        positions = np.arange(ids.shape[1])
        code, codes = 1, np.ascontiguousarray((7919 * ids.numpy() + 12345 + positions).T)
        for row in codes:
            row[:] = code = (code * code + row) % (2**31 - 1)
        wrong = torch.from_numpy((round(1000 * share) > codes.T % 1000) & (positions >= after))
        outputs = model(ids).float().clone()
        outputs[wrong] = outputs[wrong].roll(1, -1)
        return outputs

    return imperfect


@st.composite
def machines(draw):
    states, words = draw(st.integers(1, 6)), draw(st.integers(1, 3))
    row = st.lists(st.integers(0, states - 1), min_size=words, max_size=words)
    rows = draw(st.lists(row, min_size=states, max_size=states))
    return np.array(rows), np.array([draw(st.integers(0, 2)) for _ in rows])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(machines())
def test_the_machine_is_the_least_one_by_brute_force(machine):
    transitions, outputs = machine
    words, model = transitions.shape[1], planted(*machine)
    sequences = np.array(list(itertools.product(range(words), repeat=6)))

    @cache
    def visited(state):
        states = np.full(len(sequences), state)
        return np.array([states := transitions[states, column] for column in sequences.T])

    rows = {(outputs[one], outputs[visited(one)].tobytes()) for one in np.unique(visited(0))}
    start_is_apart = outputs[visited(0)].tobytes() not in {future for _, future in rows}
    report = discover_automaton(model, words, max_order=1000)
    assert report.states == len(rows) + start_is_apart
    assert (report.machine.outputs[report.machine.run(sequences)] == outputs[visited(0)].T).all()
    assert report.exact and report.disagreement is None
    assert list(report.agreement) == list(range(1, 257))


@pytest.mark.parametrize(
    ("name", "kind", "order", "group"),
    [("parity", "group", 2, "C2"), ("S3", "group", 6, "S3"), ("flip-flop", "monoid", 3, None)],
)
def test_a_trained_network_has_its_tasks_algebra(name, kind, order, group):
    network = models.train_tracker(name).train()
    state = torch.get_rng_state()
    report = discover_automaton(network, network.task.words, truth=network.task, max_length=32)
    assert (report.kind, report.order, report.name, report.relation) == (kind, order, group, "same")
    assert network.training
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_an_untrained_network_has_no_group(cell):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = models.Tracker("S3", cell, width=8)
    report = discover_automaton(network, 6, max_states=50)
    assert report.kind == "none" or report.aperiodic


@pytest.mark.parametrize(
    ("task", "name", "relation"),
    [("S3-bit", "S3", "same"), ("S3-point", "S3", "same"), ("S3-sign", "C2", "quotient")],
)
def test_outputs_may_show_part_of_the_state(task, name, relation):
    report = discover_automaton(models.tracking_task(task), 6, truth=S3)
    assert (report.name, report.relation) == (name, relation)


def test_another_algebra_is_told_from_the_truth():
    report = discover_automaton(lambda ids: scores(ids.cumsum(1) % 3, 3), 2, truth=parity)
    assert report.relation == "other"


def test_states_that_only_long_sequences_show():
    counter = discover_automaton(lambda ids: scores(ids.cumsum(1) % 60 >= 30), 2)
    assert (counter.states, counter.name) == (60, "C60")
    lock = planted([[0, state + 1] for state in range(20)] + [[20, 20]], [0] * 20 + [1])
    assert discover_automaton(lock, 2).states == 21


@pytest.mark.parametrize(
    ("task", "order"), [(S3, 6), (models.tracking_task("S3-bit"), 6), (FLIP_FLOP, 3)]
)
def test_errors_do_not_become_states(task, order):
    model = with_errors(task, 0.03)
    report = discover_automaton(model, task.words, truth=task, max_states=100)
    assert (report.order, report.relation) == (order, "same")
    assert 0.94 < report.agreement[64] < 0.995
    found = report.disagreement
    assert model(torch.tensor([found.sequence]))[0, -1].argmax() == found.model != found.machine


def test_drift_ends_the_length_that_the_machine_holds_to():
    report = discover_automaton(with_errors(S3, 0.5, after=40), 6, max_states=100)
    assert (report.name, report.holds_to, len(report.disagreement)) == ("S3", 40, 41)
    assert "at each length from 1 to 40. At length 41" in report.verdict
    assert "generate" not in report.verdict and not report.exact


def test_a_quirk_at_the_first_position_keeps_the_group_and_is_told():
    def model(ids):
        return scores(torch.where(torch.arange(ids.shape[1]) == 0, 2, ids.cumsum(1) % 2), 3)

    report = discover_automaton(model, 2)
    assert (report.kind, report.name) == ("group", "C2")
    assert report.verdict.startswith("After the first")


def test_a_model_with_a_last_position_only_and_a_longest_input():
    def model(ids):
        if ids.shape[1] > 50:
            raise IndexError("out of positions")
        return S3(ids)[:, -1]

    report = discover_automaton(model, 6)
    assert (report.name, max(report.agreement)) == ("S3", 50)
    assert any("at most 50 words" in note for note in report.notes)


@pytest.mark.parametrize("values", [(-2.5, 1.5), (0.1, 0.9), (0, 1)])
def test_a_single_output_is_read_as_a_class(values):
    report = discover_automaton(lambda ids: torch.tensor(values)[ids.cumsum(1) % 2, None], [4, 7])
    assert (report.states, report.order, report.machine.outputs.tolist()) == (2, 2, [0, 1])
    assert json.loads(report.to_json())["words"] == [4, 7]


def test_a_constant_model_is_called_trivial():
    report = discover_automaton(lambda ids: scores(0 * ids), 2)
    assert (report.states, report.order) == (1, 1)
    assert "trivial" in str(report)


@pytest.mark.parametrize(
    ("model", "limits", "reason"),
    [
        (lambda ids: scores((2 * ids - 1).cumsum(1) > 0), {"max_length": 64}, "counts"),
        (with_errors(lambda ids: scores(0 * ids), 0.5), {"max_states": 50}, "max_states=50"),
        (with_errors(lambda ids: scores(0 * ids), 0.03), {"max_states": 50}, "commonest class"),
        (lambda ids: scores(ids.cumsum(1) % 7, 7), {"max_states": 6}, "max_states=6"),
        (parity, {"max_queries": 20}, "max_queries=20"),
    ],
)
def test_no_machine_comes_with_its_reason(model, limits, reason):
    report = discover_automaton(model, 2, **limits)
    assert (report.kind, report.machine, report.order) == ("none", None, None)
    assert reason in str(report).replace("\n", " ")
    assert report.approximations[0].states >= 1
    assert report.queries <= limits.get("max_queries", 10**6)


def test_a_seed_fixes_the_report():
    model = with_errors(parity, 0.02)
    first, again, other = (
        discover_automaton(model, 2, max_states=50, seed=seed).to_json() for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda ids: parity(ids) * torch.nan, {}, "NaN"),
        (lambda ids: parity(ids)[..., None, None], {}, "must give"),
        (parity, {"truth": "S3"}, "truth"),
        (parity, {"truth": lambda ids: parity(ids)[..., None, None]}, "in truth.*must give"),
        (parity, {"max_states": 0}, "max_states"),
        (parity, {"max_seconds": 0}, "max_seconds"),
        (parity, {"sequences": [[0, 2]]}, "word numbers from 0 to 1"),
        (parity, {"sequences": [[0] * 6], "max_length": 5}, "past max_length"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(LiegroupError, match=message):
        discover_automaton(model, 2, **options)


def test_one_number_at_each_position_is_read_as_the_class():
    assert discover_automaton(lambda ids: ids.cumsum(1) % 3, 2).name == "C3"


def test_an_imperfect_model_keeps_the_subgroup_of_its_monoid():
    flip_or_reset = with_errors(planted([[1, 0], [0, 0]], [0, 1]), 0.02)
    report = discover_automaton(flip_or_reset, 2, max_states=100)
    assert (report.kind, report.order, report.largest_subgroup.name) == ("monoid", 4, "C2")


@pytest.mark.parametrize(("model", "kept"), [(parity, True), (lambda ids: scores(ids), False)])
def test_a_cycle_counts_only_if_the_model_goes_round_it(model, kept):
    machine = Machine(np.array([[0, 1], [1, 0]]), np.array([0, 1]))
    classes = Classes(Queries(model, 2), 1000)
    assert keeps_cycles(machine, classes, 32, np.random.default_rng(0)) == kept


def test_a_machine_that_one_class_nearly_matches_says_so():
    report = discover_automaton(lambda ids: torch.eye(2)[(ids == 0).long()], 40)
    assert report.kind == "monoid" and "says little" in report.notes[0]


def test_a_memory_that_fades_only_after_a_rare_run_has_its_small_machine_as_an_approximation():
    def fading_flip_flop(ids):
        bit = kept = torch.zeros(len(ids), dtype=torch.long)
        bits = []
        for word in ids.T:
            kept = (kept + 1) * (word == 0)
            bits.append(bit := torch.where(word == 0, bit * (kept < 20), word - 1))
        return torch.eye(2)[torch.stack(bits, 1)]

    report = discover_automaton(fading_flip_flop, 3)
    assert (report.states, report.exact) == (21, True)
    assert (report.approximations[0].states, report.approximations[0].order) == (2, 3)


def trapped(pattern):
    """Parity, until the pattern has been read. From then on the class is 0."""

    def model(ids):
        windows = torch.nn.functional.pad(ids, (len(pattern) - 1, 0), value=-1)
        hits = (windows.unfold(1, len(pattern), 1) == torch.tensor(pattern)).all(2)
        return scores(ids.cumsum(1) % 2 * (hits.cumsum(1) == 0))

    return model


def marks_zero(ids):
    return scores(torch.where(ids.cumsum(1) % 60 == 0, 2, ids.cumsum(1) % 2), 3)


@pytest.mark.parametrize(
    ("model", "words", "kind", "states"),
    [
        (marks_zero, 10, "group", 60),
        (trapped([1] * 12), 3, "monoid", 25),
        (trapped([3, 1, 4, 1, 5]), 8, "monoid", 11),
    ],
)
def test_a_rare_rule_is_in_the_machine_and_parity_is_an_approximation(model, words, kind, states):
    report = discover_automaton(model, words, max_order=100)
    assert (report.kind, report.states, report.exact) == (kind, states, True)
    assert "C2" in [one.name for one in report.approximations]


def test_every_length_is_scored():
    def model(ids):
        return scores((ids.sum(1) + (ids.shape[1] == 75)) % 2)

    report = discover_automaton(model, 2, max_length=80, max_states=10)
    assert (report.name, report.exact, report.holds_to, report.agreement[75]) == (
        "C2",
        False,
        74,
        0,
    )


def test_a_long_cycle_that_shows_only_zero():
    assert discover_automaton(lambda ids: scores(ids.cumsum(1) % 150 == 0), 2).name == "C150"


def test_every_word_counts():
    model = planted(np.array([[1, 0, 2, 3]] * 10 + [[1, 2, 3, 0]] * 190).T, [0, 1, 2, 2])
    assert discover_automaton(model, 200, max_length=16).name == "S4"


def test_classes_may_be_negative():
    report = discover_automaton(lambda ids: torch.tensor([1, 0, 1, -1])[ids.cumsum(1) % 4], 2)
    assert (report.name, sorted(report.machine.outputs)) == ("C4", [-1, 0, 1, 1])


def test_a_rare_class_is_scored_on_sequences_that_end_in_it():
    def model(ids):  # Accepts while no 0 was read, but gives that up after 40 words.
        return scores((ids.cumprod(1) > 0) & (torch.arange(ids.shape[1]) < 40))

    report = discover_automaton(model, 2, max_states=10)
    assert (report.states, min(report.agreement.values()), report.holds_to) == (2, 1, 32)
    assert (report.class_agreement[1][32], report.class_agreement[1][64]) == (1, 0)


@pytest.mark.parametrize(("after", "name"), [(0, None), (12, "S3")])
def test_a_model_that_keeps_only_the_sign_gets_c2(after, name):
    sign = models.tracking_task("S3-sign")
    signs = sign(torch.arange(6)[:, None])[:, 0].argmax(-1)
    shown = S3(torch.arange(6)[:, None])[:, 0].argmax(-1)
    of_sign = torch.stack([shown[signs == one] for one in (0, 1)])
    guess = with_errors(with_errors(lambda ids: scores(0 * ids, 3), 0.3), 0.6)

    def model(ids):
        vague = scores(of_sign[sign(ids).argmax(-1), guess(ids).argmax(-1)], 6)
        return torch.where(torch.arange(ids.shape[1])[:, None] < after, S3(ids).float(), vague)

    report = discover_automaton(model, 6, truth=S3, max_states=50)
    assert report.name == name
    assert ("C2", 256) in [(one.name, one.holds_to) for one in report.approximations]
    assert "follows C2 on random sequences up to length 256" in report.verdict
    assert report.accuracy[256] < 0.5
    assert (report.task_quotients[0].name, report.task_quotients[0].agreement[256]) == ("C2", 1)


def test_no_input_is_longer_than_the_model_is_meant_for():
    def model(ids):
        lengths.append(ids.shape[1])
        return S3(ids)[:, -1]

    lengths = []
    report = discover_automaton(model, 6, max_length=5)
    assert (report.name, report.exact, report.holds_to, max(lengths)) == ("S3", True, 5, 5)


def test_given_sequences_show_what_random_ones_miss():
    key = [7, 3, 9, 1, 4, 4, 8, 2]
    given = [key, [1, *key, 1], [1, 2]]
    report = discover_automaton(trapped(key), 10, sequences=[*given, [1, *key, 2]], max_length=32)
    assert report.states > 2 and report.given_agreement == 1


@pytest.mark.parametrize("words", [2, 10])
@pytest.mark.parametrize("last_only", [False, True])
def test_three_states_are_named_within_500_queries(words, last_only):
    def model(ids):
        return scores(ids.cumsum(1) % 3 == 0)[:, -1 if last_only else slice(None)]

    report = discover_automaton(model, words, max_queries=500)
    assert report.name == "C3" and report.queries <= 500


def test_a_slow_model_is_answered_in_the_time_given():
    def model(ids):
        time.sleep(ids.numel() * 2e-4)
        return parity(ids)[:, -1]

    report = discover_automaton(model, 2, max_seconds=1.5)
    assert "C2" in [report.name, *(one.name for one in report.approximations)]
    assert report.queries < 2000


def test_phrases_a_prompt_and_chosen_classes():
    def model(ids):
        framed = (ids[:, 0] == 5) & (ids[:, -1] == 6)
        return scores(((ids == 1).sum(1) % 2 + 2) * framed, 4)

    options = {"prefix": [5], "suffix": [6], "classes": [2, 3], "max_length": 12}
    report = discover_automaton(model, [[0, 2], [1, 2, 3]], truth=parity, **options)
    assert (report.name, report.relation, report.accuracy[12]) == ("C2", "same", 1)


def test_a_published_acceptor_is_learned_from_its_own_strings(shared):
    model, words = runpy.run_path(str(shared / "networks/load.py"))["load"]("taysir_1_2")
    strings = np.loadtxt(shared / "networks/taysir_1_2.txt", dtype=int)
    report = discover_automaton(model, words, sequences=strings[:1000], max_length=20)
    machine, given = report.machine, model(torch.tensor(strings[1000:])).argmax(-1).numpy()
    assert (machine.outputs[machine.run(strings[1000:])[:, -1]] == given).mean() >= 0.995


def test_an_approximation_does_not_hold_past_a_short_length_that_fails():
    def model(ids):
        return torch.eye(3)[(ids.cumsum(1) + (torch.arange(ids.shape[1]) == 4)) % 3]

    simpler = discover_automaton(model, 2).approximations[0]
    assert (simpler.states, simpler.agreement[5], simpler.holds_to) == (3, 0, 4)


def test_no_share_is_given_from_two_sequences():
    def model(ids):  # Parity up to five words, and then always 0.
        return torch.eye(2)[ids.sum(1) % 2 * (ids.shape[1] <= 5)]

    report = discover_automaton(model, 2, max_length=24, truth=lambda ids: ids.cumsum(1) % 2)
    for shares in (report.accuracy, *(one.agreement for one in report.approximations)):
        late = [share for length, share in shares.items() if length > 5]
        assert late
        assert all(0.3 < share < 0.7 or share == 1 for share in late)
    assert 1 not in [share for length, share in report.accuracy.items() if length > 5]


def test_a_machine_does_not_hold_past_a_short_length_that_fails():
    def model(ids):  # Parity, but for the two sequences of four words that begin 1 1 1.
        slips = (ids[:, :3].sum(1, keepdim=True) == 3) & (torch.arange(ids.shape[1]) == 3)
        return scores((ids.cumsum(1) + slips) % 2)

    report = discover_automaton(model, 2, max_states=2, max_length=16)
    assert (report.name, report.holds_to) == ("C2", 3)
    assert "from 5 to 16. At length 4 it agrees on 8" in report.verdict


@pytest.mark.parametrize(("right", "kind"), [(2, "none"), (3, "group")])
def test_a_machine_that_fails_by_three_words_is_no_finding(right, kind):
    def model(ids):  # Parity, but past the first words it errs where the last three are 0 1 1.
        a, b, c = (ids.roll(by, 1) for by in (2, 1, 0))
        slips = (1 - a) * b * c * (torch.arange(ids.shape[1]) >= right)
        return scores((ids.cumsum(1) + slips) % 2)

    report = discover_automaton(model, 2, max_states=2, max_length=16)
    closest = report if report.machine else report.approximations[0]
    assert (report.kind, closest.name, closest.holds_to) == (kind, "C2", right)


@pytest.mark.parametrize(("right", "kind"), [(1, "none"), (2, "none"), (3, "monoid")])
def test_a_monoid_is_not_named_from_the_first_word_or_two(right, kind):
    def model(ids):  # The last word, but past the first words it errs after 0 1 1.
        a, b, c = torch.nn.functional.pad(ids, (2, 0)).unfold(1, 3, 1).unbind(2)
        return scores(ids - (1 - a) * b * c * (torch.arange(ids.shape[1]) >= right))

    assert discover_automaton(model, 2, max_states=2, max_length=16).kind == kind


def test_a_single_word_that_counts_up_to_a_limit_generates_a_monoid():
    report = discover_automaton(lambda ids: scores(ids.cumsum(1).clamp(max=3), 4), [1])
    assert (report.kind, report.order, report.aperiodic, report.exact) == ("monoid", 4, True, True)


def test_a_limit_on_length_is_not_blamed_on_a_model_that_repeats_itself():
    model = planted([[0, 2], [2, 1], [1, 0]], [1, 0, 1])
    report = discover_automaton(model, 2, max_length=12, max_queries=120, seed=1853)
    assert "or the search needs longer inputs" in report.verdict
