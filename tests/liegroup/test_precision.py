"""cuDNN's rules, imitated on the CPU: TF32 by default, and no backward pass in evaluation mode."""

import numpy as np
import pytest
import torch
from torch import backends, nn

import liegroup
from liegroup.discovery.queries import Queries
from rnnscope_core import precision


class LikeCudnn(nn.GRU):
    def forward(self, sequence, state=None):
        results = super().forward(sequence / 2, state)
        if not backends.cudnn.enabled:
            return results
        if backends.cudnn.rnn.fp32_precision == "tf32":  # It keeps ten bits, as float16 does.
            results = tuple(part.half().float() for part in results)
        if not self.training and results[1].requires_grad:
            results[1].register_hook(lambda _: pytest.fail("backward needs training mode"))
        return results


def flags():
    levels = backends, backends.cudnn, backends.cudnn.rnn, backends.cuda.matmul
    return backends.cudnn.enabled, *(level.fp32_precision for level in levels)


@pytest.fixture(
    params=[
        (LikeCudnn, "cpu"),
        pytest.param((nn.GRU, "cuda"), marks=pytest.mark.cuda),
    ],
    ids=["imitated", "cuda"],
)
def network(request):
    kind, device = request.param
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return nn.Sequential(nn.Embedding(24, 64), kind(64, 16, batch_first=True)).to(device)


def test_a_hooked_rnn_is_searched_in_evaluation_mode(network, random_sentences):
    before, (embedding, rnn) = flags(), network
    rnn.register_forward_pre_hook(lambda _, given: (2 * given[0], given[1]))
    options = {"tests": ["identity"], "controls": [], "problems": 2, "states": 4}
    found = liegroup.check_axioms(rnn, embedding, random_sentences, **options)["identity"]
    assert found.fit_loss < 1e-3
    assert flags() == before


def test_an_opened_model_has_the_precision_of_float32(network):
    before, ids = flags(), np.arange(24).reshape(4, 6)
    asked = Queries(network, 24).every(ids)
    assert flags() == before
    with precision.without_tf32(), torch.no_grad():
        exact = network.cpu().double()(torch.tensor(ids))[0].numpy()
    assert np.abs(asked - exact).max() < 5e-6


@pytest.mark.parametrize("level", [backends, backends.cuda.matmul])
def test_the_callers_flags_come_back_after_an_error(level):
    untouched, own = flags(), level.fp32_precision
    level.fp32_precision = "tf32"
    try:
        before = flags()
        with pytest.raises(KeyError), precision.without_tf32():
            assert backends.cuda.matmul.fp32_precision == "ieee"
            raise KeyError
        assert flags() == before
    finally:
        level.fp32_precision = own
    assert flags() == untouched


def test_a_model_may_still_use_the_older_flags():
    allowed = backends.cudnn.allow_tf32
    with precision.without_tf32():  # Reading this raises once the two interfaces disagree.
        assert backends.cudnn.allow_tf32 == allowed
