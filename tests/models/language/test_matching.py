import numpy as np
import pytest

from rnnscope import models

# Two free words of eight among six predictions: no model can go below 8^(1/3) = 2.
EVERY = [[1, one, 2, other, 3] for one in range(4, 12) for other in range(4, 12)]


def trained(target, *, width=8, epochs=10):
    with models.seeded(0):
        model = models.RecurrentLM(12, width=width, embedding_size=8, dropout=0)
    options = models.TrainingOptions(epochs=epochs, batch_size=4, learning_rate=0.01, decay=False)
    checks = models.train_to_perplexity(model, EVERY, target, options, validation=EVERY)
    assert model.perplexity(EVERY) == pytest.approx(checks[max(checks)])
    return checks


def test_models_of_two_sizes_stop_at_one_perplexity_after_different_updates():
    narrow, wide = trained(4, width=6), trained(4, width=24)
    np.testing.assert_allclose([narrow[max(narrow)], wide[max(wide)]], 4, rtol=0.002)
    assert max(wide) < max(narrow) < 160


def test_a_target_out_of_reach_uses_every_epoch_and_reports_where_it_got():
    checks = trained(1.9, epochs=2)
    assert max(checks) == 32
    assert 2 < checks[32] < checks[0]


def test_a_target_that_the_words_frequencies_meet_needs_no_update():
    assert list(trained(50)) == [0]
    with pytest.raises(models.ModelError, match="target perplexity must be"):
        trained(float("nan"))


def test_a_target_passed_between_two_checks_is_still_met():
    free = trained(1.9, epochs=2)
    target = (free[16] + free[32]) / 2
    assert trained(target, epochs=2)[32] == pytest.approx(target, rel=0.002)
