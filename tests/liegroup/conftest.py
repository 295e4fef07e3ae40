"""Small corpora for the probe's tests."""

import numpy as np
import pytest
import torch

import liegroup
from liegroup.axioms.check import rotations

VOCABULARY = 24


@pytest.fixture(scope="session")
def random_sentences():
    """Eighty sentences of two to six words, over 24 ids."""
    generator = np.random.default_rng(0)
    return [
        generator.integers(VOCABULARY, size=generator.integers(2, 7)).tolist() for _ in range(80)
    ]


@pytest.fixture
def affine():
    """Makes h ↦ a ⊙ h + b for the word (a, b): a monoid, in which a zero in a erases a unit."""

    def move(words, states):
        scale, shift = words.chunk(2, -1)
        return scale * states + shift

    def build(size):
        action = liegroup.as_action(move)
        action.input_size, action.state_size = 2 * size, size
        return action

    return build


@pytest.fixture
def partial_rotations():
    """Makes rotations by some of the generators, which are closed only if they are a subalgebra."""

    def build(size, generators):
        whole = rotations(size)
        chosen = torch.eye(whole.input_size)[generators]
        action = liegroup.as_action(lambda words, states: whole(words @ chosen, states))
        action.input_size, action.state_size = len(generators), size
        return action

    return build
