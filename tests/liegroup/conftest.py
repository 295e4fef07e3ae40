"""Small corpora for the probe's tests."""

import numpy as np
import pytest

import liegroup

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
