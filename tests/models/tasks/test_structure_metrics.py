"""CKY and the metrics for trees, senses and entities, against brute force and worked cases."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rnnscope.models import CoreferenceResolver, ModelError, Parser, SenseClassifier
from rnnscope.models.tasks.constituency import cky


def binary_trees(start, end):
    if end - start == 1:
        return [[(start, end)]]
    return [
        [(start, end), *left, *right]
        for middle in range(start + 1, end)
        for left in binary_trees(start, middle)
        for right in binary_trees(middle, end)
    ]


@given(st.integers(1, 7), st.integers(0, 10**6))
def test_cky_finds_the_best_of_all_binary_trees(length, seed):
    scores = np.random.default_rng(seed).normal(size=(length + 1, length + 1))
    best = max(binary_trees(0, length), key=lambda spans: sum(scores[span] for span in spans))
    assert cky(scores) == best


def test_brackets_are_counted_as_evalb_counts_them():
    # (S (NP (NP He)) (VP gave (PRT up) (X ,) (NP it)) .), for which evalb prints 4, 6 and 7.
    tags = ["PRP", "VBD", "RP", ",", "PRP", "."]
    gold = [(0, 6, "S"), (0, 1, "NP"), (0, 1, "NP"), (1, 5, "VP"), (2, 3, "PRT"), (3, 4, "X")]
    gold += [(4, 5, "NP")]
    guess = [(0, 6, "S"), (0, 1, "NP"), (1, 6, "VP"), (1, 4, "VP"), (2, 4, "ADVP"), (4, 5, "PP")]
    guess += [(4, 5, "PP")]
    assert Parser.tally((tags, gold), (["NN"] * 6, guess)) == (4, 6, 7)
    scores = Parser.compare([(tags, gold)], [(tags, guess)])
    assert scores == {"labelled F1": 8 / 13, "precision": 4 / 7, "recall": 4 / 6}
    with pytest.raises(ModelError, match="same words"):
        Parser.tally((tags, gold), (tags[:5], guess))


def test_any_right_sense_counts_and_guesses_share_a_point():
    gold = [("a", "b"), ("a",), ("a",), ("a",)]
    guesses = [("b",), ("a", "c"), ("c",), ()]
    assert SenseClassifier.compare(gold, guesses) == {"accuracy": 1.5 / 4}
    with pytest.raises(ModelError, match="list of senses"):
        SenseClassifier.compare([("ab",)], ["a"])


def harmonic(recall, precision):
    return 2 * recall * precision / (recall + precision) if recall else 0


def test_the_worked_example_of_pradhan_et_al_2014():
    scores = CoreferenceResolver.compare([["abc", "defg"]], [["ab", "cd", "fghi"]])
    expected = [harmonic(0.4, 0.4), harmonic(35 / 84, 0.5), harmonic(0.65, 1.3 / 3)]
    names = ["MUC F1", "B-cubed F1", "CEAF-e F1", "CoNLL F1"]
    assert [scores[name] for name in names] == pytest.approx([*expected, sum(expected) / 3])


partitions = st.dictionaries(st.integers(0, 8), st.integers(0, 3)).map(
    lambda owners: [{m for m in owners if owners[m] == entity} for entity in set(owners.values())]
)


def recalls(key, response):
    """Each metric's recall by its first definition: cut links, mention by mention, alignments."""

    def home(mention):
        return next((frozenset(one) for one in response if mention in one), None)

    pieces = [len({home(m) or m for m in entity}) for entity in key]
    muc = sum(map(len, key)) - sum(pieces), sum(len(entity) - 1 for entity in key)
    shares = [len(entity & (home(m) or set())) / len(entity) for entity in key for m in entity]
    aligned = max(
        sum(2 * len(a & b) / (len(a) + len(b)) for a, b in zip(key, order, strict=False))
        for order in permutations(response + [set()] * (len(key) - len(response)))
    )
    return np.array([muc, (sum(shares), len(shares)), (aligned, len(key))], float)


@given(st.lists(st.tuples(partitions, partitions), min_size=1, max_size=3))
def test_entity_metrics_follow_their_definitions_over_several_documents(documents):
    recall = sum(recalls(key, response) for key, response in documents)
    precision = sum(recalls(response, key) for key, response in documents)
    expected = [
        harmonic(a / b, c / d) if a else 0 for (a, b), (c, d) in zip(recall, precision, strict=True)
    ]
    scores = CoreferenceResolver.compare(*zip(*documents, strict=True))
    assert [scores[f"{name} F1"] for name in ("MUC", "B-cubed", "CEAF-e")] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("entities", "message"), [(["ab", "b"], "repeated"), ([""], "none")])
def test_entities_must_be_a_partition(entities, message):
    with pytest.raises(ModelError, match=message):
        CoreferenceResolver.compare([["ab"]], [entities])
