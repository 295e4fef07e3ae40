"""Every example runs as a script, offline."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, tmp_path, monkeypatch, capsys):
    quick = ["--quick"] if "--quick" in example.read_text(encoding="utf-8") else []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [example.name, *quick])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()
