import numpy as np
import pytest

from rnnscope.claims import Context
from rnnscope.runner.folder import Record, Stored
from rnnscope.studies import registry
from rnnscope.studies.depth_context import plan, summary


def test_the_first_three_sizes_have_as_many_weights():
    def weights(depth, width):
        recurrent = 4 * width * (64 + width + 2) + (depth - 1) * 8 * width * (width + 1)
        return recurrent + 64 * width

    counts = [weights(*size) for size in plan.SIZES.values()][:3]
    assert max(counts) < 1.03 * min(counts)


def test_a_small_run_sees_a_topic_that_the_controls_cannot(cli, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    topics = (random.choice(random.permutation(list("abcd"))[:2], 40) for _ in range(400))
    (tmp_path / "text.txt").write_text("\n".join(map(" ".join, topics)))
    monkeypatch.setattr(plan, "SIZES", {"1 × 8": (1, 8), "3 × 122": (2, 8)})
    monkeypatch.setattr(plan, "_SEEDS", 1)
    monkeypatch.setitem(plan._TRAINING, "batch_size", 32)
    monkeypatch.setitem(plan._TRAINING, "learning_rate", 0.03)
    monkeypatch.setitem(plan._ABLATION, "gaps", [1, 4, 64])
    options = "--data", tmp_path / "text.txt", "--only", "lstm", "--only", "control"
    shown = cli("study", "depth-context", *options, "--out", tmp_path, "--json").json
    assert (shown["ran"], shown["missing"]) == (4, 4)
    gains = shown["gains"]
    assert gains["1 × 8"]["1"]["interval"][0] > 0.005 and gains["1 × 8"]["64"]["gain"] is None
    assert gains["trigram"]["4"]["gain"] == 0 and abs(gains["untrained"]["1"]["gain"]) < 0.005


@pytest.mark.parametrize(
    ("extra", "said"), [(0.02, "is above"), (-0.02, "is below"), (0, "is not clearly")]
)
def test_the_evidence_follows_the_results(extra, said, monkeypatch):
    random, records = np.random.default_rng(0), []
    for run in range(3):
        for name, shift in (("1 × 256", 0), ("3 × 122", extra)):
            blocks = (0.05 + shift + random.normal(0, 0.003, (2, 16))).tolist()
            settings = {"name": name, "run": run, "ablation": {"gaps": [16, 64]}}
            records.append(Record(settings, {"blocks": blocks, "gaps": [], "reach": 0}))
    monkeypatch.setattr(registry, "find_stored", lambda *_: Stored({}, tuple(records)))
    assert said in summary.as_evidence(Context())
