"""The benchmarks still fit the library. Nothing is timed here."""

import json
import runpy
from pathlib import Path

import pytest
import torch
from torch.nn.utils.rnn import pad_packed_sequence

from rnnscope import models

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("script", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_a_script_loads_and_gives_its_command(script):
    assert f"python benchmarks/{script.name}" in runpy.run_path(str(script))["__doc__"]


def test_the_manual_gives_each_scripts_results():
    manual = "".join(page.read_text("utf-8") for page in FOLDER.parent.glob("docs/*/*.md"))
    scripts = {path.name for path in FOLDER.glob("*.py")} - {"gpu.py", "gpu_timings.py"}
    assert [name for name in scripts if f"benchmarks/{name}" not in manual] == []


def test_the_textbook_loop_computes_what_the_adaptive_bilstm_does():
    script = runpy.run_path(str(FOLDER / "adaptive_lstm.py"))
    size, lengths = script["SIZE"], torch.tensor([2, 4])
    with models.seeded(0):
        model = models.AdaptiveBiLSTM(size, size, max_depth=script["DEPTH"])
        words = torch.randn(4, 2, size)
        directions = [script["TextbookDirection"](model, suffix) for suffix in ("", "_reverse")]
    ours = pad_packed_sequence(model(script["pack"](words, lengths))[0])[0]
    torch.testing.assert_close(ours, torch.cat([one(words, lengths) for one in directions], -1))


@pytest.mark.parametrize(
    ("code", "seconds", "status"),
    [
        ("import rnnscope.models as m; assert 'laid out' in m.__file__", 60, "passed"),
        ("import an_absent_package", 60, "skipped"),
        ("import rnnscope.absent", 60, "failed"),
        ("import time; time.sleep(60)", 0.1, "out of time"),
    ],
)
def test_the_gpu_command_says_how_a_part_ended(tmp_path, code, seconds, status):
    script, folder = runpy.run_path(str(FOLDER / "gpu.py")), tmp_path / "laid out"
    script["lay_out"](folder)
    assert script["run"](["-c", code], folder, seconds)["status"] == status


def test_the_gpu_command_names_a_missed_target(capsys):
    report = runpy.run_path(str(FOLDER / "gpu_timings.py"))["report"]
    show = runpy.run_path(str(FOLDER / "gpu.py"))["show_targets"]
    for seconds, met in ((2.0, True), (2.1, False)):
        report("no target", 9.0, "nn.LSTM", 1.0)
        report("steps", seconds, "nn.LSTM", 1.0, 0.5)
        figures = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        assert show({"adaptive": {"figures": figures}}) == met
        assert ("MISSED" in capsys.readouterr().out) != met
