"""Monoids, groups and their names, against brute force, planted groups and GAP."""

import itertools
import json
import math
import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import liegroup
from liegroup import LiegroupError
from liegroup.discovery.automaton.approximations import Congruences
from liegroup.discovery.finite.description import describe, relation


def compose(first, second):
    return tuple(second[state] for state in first)


def closure(maps):
    maps = np.asarray(maps).tolist()
    found = [tuple(range(len(maps[0])))]
    seen = set(found)
    for element in found:
        new = {compose(element, word) for word in maps} - seen
        seen |= new
        found += sorted(new)
    return found


def regular(maps):
    number = {element: row for row, element in enumerate(closure(maps))}
    return [[number[compose(one, word)] for one in number] for word in np.asarray(maps).tolist()]


def cycle(points):
    return [[*range(1, points), 0]]


def symmetric(points):
    return [*cycle(points), [1, 0, *range(2, points)]]


def alternating(points):
    return [[1, k, *range(2, k), 0, *range(k + 1, points)] for k in range(2, points)]


def affine(modulus, factor):
    return [*cycle(modulus), [factor * x % modulus for x in range(modulus)]]


def metacyclic(m, n, factor, square=0):
    """The group <a, b | a^m = 1, b^n = a^square, b a = a^factor b>, acting on its a^i b^j."""
    pairs = list(itertools.product(range(m), range(n)))
    by_a = [(i + factor**j) % m * n + j for i, j in pairs]
    by_b = [(i + square * (j == n - 1)) % m * n + (j + 1) % n for i, j in pairs]
    return [by_a, by_b]


def special_linear(prime):
    pairs = list(itertools.product(range(prime), repeat=2))
    return [
        [(x + y) % prime * prime + y for x, y in pairs],
        [x * prime + (x + y) % prime for x, y in pairs],
    ]


def apart(*groups):
    """The direct product, with each factor on states of its own."""
    starts = np.cumsum([0, *(len(group[0]) for group in groups)])
    return [
        [*range(start), *(np.array(word) + start), *range(start + len(word), starts[-1])]
        for group, start in zip(groups, starts, strict=False)
        for word in group
    ]


def together(first, second):
    """The direct product, acting on pairs of states."""
    grid = np.arange(len(first[0]) * len(second[0])).reshape(len(first[0]), -1)
    return [grid[word].ravel() for word in first] + [grid[:, word].ravel() for word in second]


def disguise(maps, seed):
    """Give the same group other generators, with repeats and the identity, and other labels."""
    random, maps = np.random.default_rng(seed), np.array(maps)
    words = [*maps, maps[0], np.arange(maps.shape[1])]
    for _ in range(20):
        one, other = random.choice(len(words), 2, replace=False)
        words[one] = words[other][words[one]]
    labels = random.permutation(maps.shape[1])
    return labels[np.array([*words, words[0], np.sort(labels)])[:, np.argsort(labels)]]


Q8, D4 = metacyclic(4, 2, 3, 2), affine(4, 3)
SMALL = {
    "C1": [[0]],
    "C7": cycle(7),
    "C6": apart(cycle(2), cycle(3)),
    "C2 x C2": apart(cycle(2), cycle(2)),
    "C12 x C2": apart(cycle(4), cycle(6)),
    "S3": affine(3, 2),
    "D4": D4,
    "D6": apart(symmetric(3), cycle(2)),
    "D15": affine(15, 14),
    "Q8": Q8,
    "Q16": metacyclic(8, 2, 7, 4),
    "Dic3": metacyclic(3, 4, 2),
    "SD16": affine(8, 3),
    "M16": affine(8, 5),
    "C4 : C4": metacyclic(4, 4, 3),
    "Q8 x C2": together(Q8, cycle(2)),
    "F20": affine(5, 2),
    "(C7 : C3) x C2": affine(14, 9),
    "C9 : C3": affine(9, 4),
    "C3 : C8": metacyclic(3, 8, 2),
    "SL(2,3)": special_linear(3),
    "A4": alternating(4),
    "S4": symmetric(4),
    "A5": alternating(5),
    "S5": symmetric(5),
    "S3 x C5": together(symmetric(3), cycle(5)),
    "A5 x C2": apart(alternating(5), cycle(2)),
    "S3 x S3": together(symmetric(3), symmetric(3)),
    "Q8 x D4 x C4": apart(D4, cycle(4), Q8),
}
LARGE = {
    "S6": symmetric(6),
    "A8": alternating(8),
    "S40": symmetric(40),
    "A41": apart(alternating(41), [[0]]),
    "D250": affine(250, 249),
    "S9": together(symmetric(9), [[0, 1]]),
    "S5 x S5 x S5": together(together(symmetric(5), symmetric(5)), symmetric(5)),
    "A10 x D4 x C3": apart(together(alternating(10), cycle(3)), D4),
    "C510510": apart(*map(cycle, [2, 3, 5, 7, 11, 13, 17])),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_name_does_not_depend_on_the_states_or_the_words(name):
    for seed, maps in enumerate([SMALL[name], regular(SMALL[name])]):
        assert describe(disguise(maps, seed)).name == name


@pytest.mark.parametrize("name", LARGE)
def test_large_groups_are_named(name):
    assert describe(disguise(LARGE[name], 0)).name == name


def test_s5_is_named_from_all_its_words_and_from_cosets():
    whole = describe(regular(closure(symmetric(5))), max_order=10)
    assert (whole.order, whole.name, whole.solvable) == (120, "S5", False)
    pairs = [set(pair) for pair in itertools.combinations(range(5), 2)]
    on_pairs = [[pairs.index({word[x] for x in pair}) for pair in pairs] for word in symmetric(5)]
    assert describe(on_pairs) == whole


def test_an_unnamed_group_gets_its_invariants():
    found = describe(special_linear(5))
    assert found.name is None
    assert "unnamed group of order 120" in found.sentence
    assert found.invariants == {
        "derived_series": [120],
        "abelianisation": [],
        "centre": 2,
        "conjugacy_classes": 9,
        "element_orders": {1: 1, 2: 1, 3: 20, 4: 30, 5: 24, 6: 20, 10: 24},
    }


def test_groups_that_only_resemble_a_named_one_have_no_name():
    times = [[0, 0, 0, 0], [0, 1, 2, 3], [0, 2, 3, 1], [0, 3, 1, 2]]  # The field of 4 elements.
    vectors = list(itertools.product(range(4), repeat=3))
    moves = [lambda x, y, z, k=k: (x ^ times[k][y], y, z) for k in (1, 2)]
    lines = sorted({frozenset(tuple(times[k][x] for x in v) for k in (1, 2, 3)) for v in vectors})
    psl = describe(
        [
            [lines.index({move(*vector) for vector in line}) for line in lines]
            for move in [*moves, lambda x, y, z: (y, z, x)]
        ]
    )
    assert (psl.order, psl.name) == (math.factorial(8) // 2, None)
    swap = [*range(9, 18), *range(9)]
    wreath = describe([*apart(symmetric(9), symmetric(9)), swap])
    assert (wreath.order, wreath.name) == (2 * math.factorial(9) ** 2, None)
    both_odd = [1, 0, *range(2, 9), 10, 9, *range(11, 18)]
    even = describe([*apart(alternating(9), alternating(9)), both_odd])
    assert (even.order, even.name) == (math.factorial(9) ** 2 // 2, None)


def machines(words, most_states):
    def of(states):
        any_map = st.lists(st.integers(0, states - 1), min_size=states, max_size=states)
        word = st.permutations(range(states)) | any_map
        return st.lists(word, min_size=words, max_size=words)

    return st.integers(1, most_states).flatmap(of)


def is_solvable(group):
    def undo(element):
        return tuple(np.argsort(element).tolist())

    pairs = itertools.product(group, repeat=2)
    derived = closure(list({compose(undo(compose(b, a)), compose(a, b)) for a, b in pairs}))
    return len(derived) == 1 or (len(derived) < len(group) and is_solvable(derived))


@given(st.integers(3, 5).flatmap(lambda n: st.tuples(*[st.permutations(range(n))] * 2)))
def test_a_group_agrees_with_brute_force(maps):
    group, found = closure(maps), describe(maps)
    orders = [len(closure([element])) for element in group]
    central = [one for one in group if all(compose(one, w) == compose(w, one) for w in maps)]
    assert (found.kind, found.order, found.solvable) == ("group", len(group), is_solvable(group))
    assert found.abelian == (central == group)
    assert found.invariants["centre"] == len(central)
    assert found.invariants["element_orders"] == {n: orders.count(n) for n in orders}
    assert found.name is not None


@given(machines(3, 4))
def test_a_monoid_agrees_with_brute_force(maps):
    monoid, found = closure(maps), describe(maps)
    sizes = []
    for unit in (one for one in monoid if compose(one, one) == one):
        local = {compose(compose(unit, one), unit) for one in monoid}
        sizes.append(sum(any(compose(a, b) == unit for b in local) for a in local))
    assert found.order == len(monoid)
    assert found.kind == ("group" if len(sizes) == 1 else "monoid")
    assert found.abelian == all(compose(a, b) == compose(b, a) for a in maps for b in maps)
    assert found.aperiodic == (max(sizes) == 1)
    assert (found.largest_subgroup or found).order == max(sizes)


def test_the_largest_subgroup_need_not_hold_the_identity():
    found = describe([[*word, 0] for word in alternating(5)])
    assert (found.kind, found.solvable, found.invariants["units"]) == ("monoid", False, 1)
    assert found.largest_subgroup.name == "A5"


def test_max_order_stops_the_listing():
    maps = [*symmetric(4), [0, 0, 2, 3]]
    assert describe(maps, max_order=256).order == 4**4
    found = describe(maps, max_order=255)
    assert (found.kind, found.order, found.aperiodic) == ("monoid", None, False)
    assert "more than 255 elements" in found.sentence


@given(machines(2, 3), machines(2, 4), st.booleans())
def test_relation_agrees_with_brute_force(found, true, hidden):
    def join(first, second):
        return np.hstack([first, np.array(second) + len(first[0])]).tolist()

    true = regular(join(found, true)) if hidden else true
    both, sizes = len(closure(join(found, true))), (len(closure(found)), len(closure(true)))
    expected = "other" if both > sizes[1] else "same" if both == sizes[0] else "quotient"
    if expected == "other" and sizes[0] == sizes[1] == len(closure(join(found, backwards(true)))):
        expected = "opposite"
    assert relation(found, true) == expected


def backwards(maps):
    """Each word multiplies the monoid's elements on the other side."""
    number = {element: row for row, element in enumerate(closure(maps))}
    return [[number[compose(word, one)] for one in number] for word in np.asarray(maps).tolist()]


@pytest.mark.parametrize(
    "maps", [list(itertools.permutations(range(3))), [[0, 0], [1, 1]], [*symmetric(3), [0, 0, 2]]]
)
def test_multiplying_on_the_other_side_is_the_opposite(maps):
    assert relation(backwards(maps), maps) == relation(maps, backwards(maps)) == "opposite"


@given(machines(2, 5))
def test_quotients_agree_with_brute_force(maps):
    maps, states = np.array(maps), len(maps[0])
    expected = [
        list(blocks)
        for blocks in itertools.product(*map(range, range(1, states + 1)))
        if list(dict.fromkeys(blocks)) == list(range(max(blocks) + 1))
        and 0 < max(blocks) < states - 1
        and all(
            len({*zip(blocks, np.take(blocks, w), strict=True)}) == len({*blocks}) for w in maps
        )
    ]
    assert [one.tolist() for one in Congruences(maps.T).search()] == sorted(expected, key=max)


def test_the_quotients_of_a_group_are_its_subgroups_cosets():
    assert len(Congruences(np.transpose(regular(closure(symmetric(4))))).search()) == 30 - 2
    found = Congruences(np.transpose(regular(symmetric(6)))).search()[:3]
    assert [one.max() + 1 for one in found] == [2, 6, 6]


def test_relation_compares_the_words_and_not_only_the_groups():
    sign = [[0, 1], [1, 0]]
    assert relation(symmetric(5), regular(symmetric(5))) == "same"
    assert relation(sign, symmetric(11)) == "quotient"
    assert relation(symmetric(11), sign) == "other"
    assert relation(symmetric(5)[::-1], symmetric(5)) == "other"
    with pytest.raises(LiegroupError, match="same words"):
        relation(sign, cycle(2))


@pytest.mark.parametrize("maps", [[], [0, 1], [[0.0]], [[0, 2]], [[-1, 0]], [[0], [0, 1]]])
def test_bad_maps_are_refused(maps):
    with pytest.raises(LiegroupError, match="maps must"):
        describe(maps)


EVERY_GROUP = """
SetPrintFormattingStatus("*stdout*", false);
Action0 := G -> List(Concatenation([One(G)], GeneratorsOfGroup(G)),
    g -> List(AsSSortedList(G), x -> Position(AsSSortedList(G), x * g) - 1));;
for G in AllSmallGroups([1..36]) do
    Print([IdGroup(G), List(DirectFactorsOfGroup(G), IdGroup), Action0(G)], "\\n");
od;
"""


@pytest.mark.skipif(not shutil.which("gap"), reason="needs GAP on the PATH")
def test_names_separate_the_groups_in_gaps_library():
    gap = subprocess.run(
        ["gap", "-q", "-A"], input=EVERY_GROUP, capture_output=True, text=True, check=True
    )
    rows = [json.loads(line) for line in gap.stdout.splitlines()]
    names = {tuple(key): describe(disguise(maps, 0)).name for key, _, maps in rows}
    assert sum(name is not None for (order, _), name in names.items() if order <= 31) == 93
    given_names = [name for name in names.values() if name]
    assert len(set(given_names)) == len(given_names)
    for key, factors, _ in rows:
        assert bool(names[tuple(key)]) == all(names[tuple(factor)] for factor in factors)
    rare = {(16, 3): "(C2 x C2) : C4", (16, 13): "C4 o D4", (18, 4): "(C3 x C3) : C2"}
    rare |= {(24, 8): "C3 : D4", (27, 3): "(C3 x C3) : C3"}
    assert {key: names[key] for key in rare} == rare


def test_an_order_of_any_size_is_written_as_json():
    report = liegroup.AutomatonReport("group", "", (0, 1), 0, order=10**5000)
    assert json.loads(report.to_json())["order"] == "1" + "0" * 5000
