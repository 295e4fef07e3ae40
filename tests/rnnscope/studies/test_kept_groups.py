"""The script that finds where networks keep a group, and what is said of its stored results."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from rnnscope import models, open_model
from rnnscope.studies import kept_groups

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(ROOT / "benchmarks" / "where_groups_are_kept.py"))


def test_a_quick_run_tells_a_learner_from_a_failure_and_resumes(script, tmp_path, capsys):
    pytest.importorskip("transformers")
    script["main"]([str(tmp_path), "--quick"])
    gru, transformer = kept_groups.load(tmp_path / kept_groups.STORED.name)
    assert (gru["learned"], gru["sites"]["whole state"]["role"]) == (True, "carries")
    assert not transformer["learned"]
    assert {site["role"] for site in transformer["sites"].values()}.isdisjoint({"carries"})
    assert (tmp_path / "where-groups-are-kept.png").exists()
    first = capsys.readouterr().out
    script["main"]([str(tmp_path), "--quick"])
    second = capsys.readouterr().out
    assert first.endswith(second) and "seed 0" in first and "seed 0" not in second


def test_the_inverse_loss_is_zero_for_a_true_action_and_sees_a_leak(script):
    class Exact(nn.Module):
        """The state is the element, one-hot, and a last number that grows by 1 with each word."""

        def __init__(self):
            super().__init__()
            moves = torch.as_tensor(models.tracking_task("S3").transitions)
            self.register_buffer("matrices", nn.functional.one_hot(moves.T).float())

        def forward(self, ids, state=None):
            state, outputs = torch.eye(7)[[0] * len(ids)] if state is None else state, []
            for words in ids.T:
                outputs.append((state[:, None, :6] @ self.matrices[words])[:, 0])
                state = torch.cat([outputs[-1], state[:, 6:] + 1], 1)
            return torch.stack(outputs, 1), state

    machine = script["group_of"]("S3").machine
    found = script["inverse_losses"](open_model(Exact()), machine, np.eye(7)[:, :6])
    assert found == pytest.approx({"whole": 2 / 65**0.5, "subspace": 0, "not_undone": 2**0.5})


def test_the_stored_results_hold_every_planned_network(script):
    stored = kept_groups.load()
    planned = [(*recipe, seed) for recipe in script["RECIPES"] for seed in script["SEEDS"]]
    assert [tuple(one[x] for x in (*script["Recipe"]._fields, "seed")) for one in stored] == planned
    assert all(one["learned"] == (one["accuracy"] >= script["LEARNED"]) for one in stored)


def test_the_manuals_ledger_has_the_evidence_of_the_stored_results():
    ledger = (ROOT / "docs" / "claims.md").read_text("utf-8")
    assert kept_groups.on_the_group() in ledger and kept_groups.on_the_subspace() in ledger


def test_the_findings_page_gives_the_ranges_of_the_stored_results():
    page = (ROOT / "docs" / "findings" / "where-groups-are-kept.md").read_text("utf-8")
    evidence = kept_groups.on_the_group() + kept_groups.on_the_subspace()
    ranges = re.findall(r"(\d+)% to (\d+)%", evidence)
    assert ranges and all(f"{low} to {high}%" in page for low, high in ranges)


def test_the_findings_page_counts_the_largest_irreps_on_a5():
    page = (ROOT / "docs" / "findings" / "where-groups-are-kept.md").read_text("utf-8")
    largest = {"GRU": set(), "LSTM": set()}
    for one in kept_groups.load():
        if one["group"] == "A5" and one["name"] in largest:
            shares = {label: irrep["share"][0] for label, irrep in one["irreps"].items()}
            largest[one["name"]].add(max(shares, key=shares.get))
    grus, lstms = map(len, largest.values())
    assert f"{grus} different largest ones among the GRUs, and {lstms} among the LSTMs" in page
