"""Any model as a function of ids: state dicts, a user's file and Hugging Face models."""

import sys

import pytest
import torch
from torch import nn

from rnnscope import models
from rnnscope.analyses.discover import _last_states
from rnnscope.errors import UserError
from rnnscope.loading import Hints, load_model
from rnnscope_core.errors import InputError

IDS = torch.tensor([[0, 4, 2, 1], [3, 3, 0, 2]])


@pytest.fixture
def function(tmp_path):
    def open_saved(modules, extra=None, **hints):
        torch.save(nn.ModuleDict(modules).state_dict() | (extra or {}), tmp_path / "model.pt")
        return load_model(tmp_path / "model.pt", Hints(**hints)).open()

    return open_saved


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
@pytest.mark.parametrize(("size", "bias"), [(3, True), (3, False), (4, True)])
@pytest.mark.parametrize("learned", [False, True])
def test_a_state_dict_gives_its_networks_outputs(function, kind, size, bias, learned):
    with models.seeded(0):
        words, head = nn.Embedding(5, size), nn.Linear(4, 6, bias=bias)
        rnn = kind(size, 4, 2, batch_first=True)
        start = {name: torch.randn(2, 1, 4) for name in "hc"[: learned * (1 + (kind is nn.LSTM))]}
    modules = {"head": head, "rnn": rnn, "words": words}
    found = function(modules, start, initial_state=",".join(start) or None)
    given = tuple(one.repeat(1, 2, 1) for one in start.values())
    states = rnn(words(IDS), (given if kind is nn.LSTM else given[0]) if learned else None)[0]
    torch.testing.assert_close(found(IDS), head(states))
    torch.testing.assert_close(_last_states(found, IDS), states[:, -1])
    assert found.vocabulary_size == 5


@pytest.mark.parametrize(
    ("more", "hints", "cause"),
    [
        ({}, {}, "has no read-out"),
        ({"a": nn.Linear(4, 4), "b": nn.Linear(4, 2)}, {}, "2 matrices that could be the read-out"),
        ({"a": nn.Linear(4, 8), "b": nn.Linear(8, 2)}, {}, r"holds b.weight \(2, 8\)"),
        ({"norm": nn.LayerNorm(4), "b": nn.Linear(4, 2)}, {}, "holds norm.weight"),
        ({"top": nn.GRU(4, 4), "b": nn.Linear(4, 2)}, {"rnn": "rnn"}, "holds top.weight_ih"),
        ({"b": nn.Linear(4, 2)}, {"readout": "c"}, "Of a size to fit: b.weight"),
        ({"rnn": nn.GRU(3, 4, bidirectional=True)}, {}, "how the directions"),
    ],
)
def test_an_unclear_network_is_refused(function, more, hints, cause):
    with pytest.raises(UserError, match=cause):
        function({"words": nn.Embedding(5, 3), "rnn": nn.GRU(3, 4), **more}, **hints)


def test_a_named_read_out_may_be_tied_to_the_words(function):
    words, rnn = nn.Embedding(5, 4), nn.GRU(4, 4, batch_first=True)
    found = function({"words": words, "rnn": rnn, "norm": nn.LayerNorm(4)}, readout="words")
    torch.testing.assert_close(found(IDS), rnn(words(IDS))[0] @ words.weight.T)
    assert "left out norm.weight" in found.notes[-1]


NETWORK = """
from torch import nn
from neighbour_of_mine import WIDTH

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.rnn = nn.Embedding(5, 3), nn.GRU(3, WIDTH, batch_first=True)
        self.head = nn.Linear(WIDTH, 2)

    def forward(self, ids):
        states, last = self.rnn(self.words(ids))
        return self.head(states), last

def nothing(): pass
def broken(): return 1 / 0
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "neighbour_of_mine.py").write_text("WIDTH = 4")
    (tmp_path / "mine.py").write_text(NETWORK)
    return tmp_path / "mine.py"


def test_a_users_file_gives_a_function_a_cell_and_the_same_weights_twice(script):
    path, draws = list(sys.path), torch.get_rng_state()
    loaded = load_model(f"{script}:Net")
    assert sys.path == path
    assert torch.equal(torch.get_rng_state(), draws)
    net, found = loaded.module, loaded.open()
    torch.testing.assert_close(found(IDS), load_model(f"{script}:Net").module(IDS)[0])
    torch.testing.assert_close(_last_states(found, IDS), net(IDS)[1][0])
    assert (found.vocabulary_size, loaded.find_cell().action.state_size) == (5, 4)


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("", "as FILE.py:FUNCTION"),
        (".py:Net", "no Python file"),
        (":other", "defines no function other"),
        (":nothing", "got NoneType"),
        (":broken", "raised ZeroDivisionError at line 16 of mine.py"),
    ],
)
def test_mistakes_in_a_users_file(script, ending, cause):
    with pytest.raises(InputError, match=cause):
        load_model(f"{script}{ending}")


def test_a_hugging_face_model_reads_the_ids_that_its_tokenizer_gives(tmp_path, save_tiny_gpt):
    save_tiny_gpt(tmp_path, "a b c d e")
    loaded = load_model(tmp_path)
    found = loaded.open()
    whole = loaded.module(IDS, output_hidden_states=True)
    torch.testing.assert_close(found(IDS), whole.logits.detach())
    torch.testing.assert_close(_last_states(found, IDS), whole.hidden_states[-1][:, -1])
    with pytest.raises(InputError, match="1024 tokens at most"):
        found(torch.zeros(1, 1025, dtype=torch.long))
