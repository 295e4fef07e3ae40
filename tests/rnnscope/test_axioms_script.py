"""``rnnscope axioms FILE.py:FUNCTION``, on models as users write them."""

import itertools

import pytest
import torch

from rnnscope import models
from rnnscope.loading import Hints, load_model

SCRIPT = """
import torch
from torch import nn


class Turn(nn.Module):
    def forward(self, x, state):
        phases, count = state
        return phases * torch.exp(1j * x[:, :2]), count + x[:, 2:, None]


class Looping(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.cell = nn.Embedding(4, 3), Turn()

    def forward(self, ids):
        state = torch.full((len(ids), 2), 1j), torch.full((len(ids), 1, 1), 5.0)
        for x in self.words(ids).unbind(1):
            state = self.cell(x / 10, state)
        return state[0].real


class Stacked(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix = nn.Embedding(4, 5, max_norm=1), nn.Linear(5, 3)
        self.lower, self.upper = nn.GRU(3, 2, bidirectional=True), nn.GRU(4, 2)

    def forward(self, ids):
        return self.upper(self.lower(self.mix(self.words(ids)))[0])[0]
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "net.py").write_text(SCRIPT)
    (tmp_path / "words.txt").write_text("the\ncat\ndog\nsat\n")
    texts = itertools.product(["the", "cat", "dog", "sat"], repeat=3)
    (tmp_path / "texts.txt").write_text("\n".join(map(" ".join, texts)))
    return "--vocabulary", tmp_path / "words.txt", "--data", tmp_path / "texts.txt"


def test_a_cell_of_the_users_own_is_found_with_its_words_and_its_start(cli, tmp_path, files):
    source = f"{tmp_path}/net.py:Looping"
    loaded = load_model(source)
    cell = loaded.find_cell()
    torch.testing.assert_close(cell.embeddings, loaded.module.words.weight / 10)
    assert cell.initial_state.tolist() == [0, 1, 0, 1, 5]
    quick = "--test", "inverse", "--problems", 2, "--states", 4, "--control", "none"
    run = cli("axioms", source, *files, *quick, "--json")
    assert run.json["axioms"]["all_states"]["tests"]["inverse"]["outcome"] == "holds"


def test_a_part_and_a_direction_are_chosen_by_name(cli, tmp_path, files):
    source = f"{tmp_path}/net.py:Stacked"
    for flags, cause in [
        ((), "lower, upper"),
        (("--rnn", "middle"), "must name a part"),
        (("--rnn", "lower"), "--direction forward"),
        (("--rnn", "upper"), "one vector"),
    ]:
        run = cli("axioms", source, *files, *flags)
        assert run.status == 2 and cause in run.err
    loaded = load_model(source, Hints(rnn="lower", direction="backward"))
    model, cell = loaded.module, loaded.find_cell()
    wanted = model.lower(model.mix(model.words(torch.tensor([0, 1, 2]))))[1][1]
    read = cell.action.read(cell.embeddings, [[2, 1, 0]], torch.zeros(1, 1, 2))
    torch.testing.assert_close(read[0, 0], wanted)


def test_a_tracker_reads_the_names_of_its_words(cli, tmp_path):
    tracker = models.Tracker("S3", "mingru", width=3)
    tracker.checkpoint().save(tmp_path / "tracker")
    texts = itertools.product(tracker.task.word_names, repeat=2)
    (tmp_path / "texts.txt").write_text("\n".join(map(" ".join, texts)))
    flags = "--data", tmp_path / "texts.txt", "--skip-tests", "--geometry", "--json"
    found = cli("axioms", tmp_path / "tracker", *flags).json
    assert found["data"]["coverage"] == 1 and found["model"]["description"].startswith("MinGRU")
