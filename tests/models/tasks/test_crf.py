"""The CRF, against a sum over every path."""

from itertools import pairwise, product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnscope import models
from rnnscope.models.tasks.ner import CRF

TAGS = 3


def test_no_emission_is_large_enough_to_buy_a_forbidden_step():
    crf = CRF(torch.tensor([[1, 0, 1], [0, 1, 1], [1, 1, 1]], dtype=torch.bool))
    emissions = torch.tensor([[[2e6, 0], [0, 1e6]]])
    assert crf.decode(emissions, torch.tensor([2])) == [[0, 0]]


@settings(max_examples=20)
@given(st.integers(0, 99), st.lists(st.integers(1, 4), min_size=1, max_size=3))
def test_likelihood_and_best_path(seed, lengths):
    with models.seeded(seed), torch.no_grad():
        allowed = torch.rand(TAGS + 1, TAGS + 1) < 0.8
        allowed[0, 0] = allowed[0, -1] = allowed[-1, 0] = True
        crf = CRF(allowed).double()
        moves = crf.transitions.normal_().tolist()
        emissions = torch.randn(len(lengths), max(lengths), TAGS, dtype=torch.float64)
    best, expected = [], []
    for emitted, length in zip(emissions.tolist(), lengths, strict=True):
        scores = {
            path: sum(moves[one][two] for one, two in pairwise([TAGS, *path, TAGS]))
            + sum(emitted[time][tag] for time, tag in enumerate(path))
            for path in product(range(TAGS), repeat=length)
            if all(allowed[step] for step in pairwise([TAGS, *path, TAGS]))
        }
        best.append(list(max(scores, key=scores.get)))
        expected.append(torch.tensor(list(scores.values())).log_softmax(0).max().item())
    tags, sizes = models.pad(best)
    assert crf.decode(emissions, sizes) == best
    assert crf.log_likelihood(emissions, tags, sizes).tolist() == pytest.approx(expected, abs=1e-5)
