"""Small corpora for the probe's tests."""

import numpy as np
import pytest

VOCABULARY = 24


@pytest.fixture(scope="session")
def random_sentences():
    """Eighty sentences of two to six words, over 24 ids."""
    generator = np.random.default_rng(0)
    return [
        generator.integers(VOCABULARY, size=generator.integers(2, 7)).tolist() for _ in range(80)
    ]
