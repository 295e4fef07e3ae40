import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rnnscope.claims.claim import Context, Finding, Verdict
from rnnscope.claims.stored import from_study
from rnnscope.errors import UserError
from rnnscope.studies import registry
from rnnscope.runner.export import read_export, write_export
from rnnscope.runner.folder import find_stored
from rnnscope.studies.outputs import write_outputs
from rnnscope.studies.study import Study

VERSION_1 = Path(__file__).parents[2] / "fixtures" / "study-1"

values = st.recursive(
    st.none()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=30)
    | st.text("01", min_size=60, max_size=90),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@settings(suppress_health_check=list(HealthCheck))
@given(st.lists(values, min_size=1, max_size=3), st.lists(st.integers(0, 8), max_size=6))
def test_an_export_gives_back_what_it_was_given(tmp_path, pool, picks):
    kept = {"data_sha256": "f" * 64, "versions": {"python": "3"}, "seconds": 1.5}
    cells = [
        {"name": f"c{at}", "settings": {"x": pool[pick % len(pool)]}}
        | (kept | {"result": {"y": pool[pick // 3 % len(pool)]}} if pick else {})
        for at, pick in enumerate(picks)
    ]
    write_export(tmp_path / "a.json", "a", {"seed": 1}, cells)
    assert read_export(tmp_path / "a.json", "a") == ({"seed": 1}, cells)


@pytest.mark.parametrize("where", ["folder", "folder/table-1", "export"])
def test_results_of_version_1_still_open(where):
    stored = find_stored(VERSION_1 / where, "table-1")
    assert (stored.finished, len(stored.records)) == (2, 3)
    summary = registry.summary_of("table-1", stored)
    score = summary.scores["nb-svm", "cr"]
    printed = [record.result["accuracy"] for record in stored.records[:2]]
    assert score.accuracy.mean == pytest.approx(sum(printed) / 2)
    assert 0.7 < score.accuracy.mean < 0.9
    assert [name for name, _ in registry.find("table-1").figures(summary)] == ["table-1"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version":1', '"version":2', "newer rnnscope"),
        ('"study":"table-1"', '"study":"gru-grid"', "holds the study gru-grid"),
        ("rnnscope-study", "rnnscope-ledger", "not an exported study"),
        ("\n]}", "", "damaged"),
        ('"$shared":0', '"$shared":99', "damaged"),
        ('"$bits":', '"$bits":99999999', "damaged"),
        ('"name":', '"title":', "damaged"),
        ('"accuracy"', '"score"', None),
        ('"right"', '"wrong"', "do not fit this version"),
        ('"right":', '"right":"yes","was":', "are damaged"),
    ],
)
def test_a_bad_export_is_refused_by_name(cli, tmp_path, old, new, cause):
    text = (VERSION_1 / "export" / "table-1.json").read_text()
    assert old in text
    (tmp_path / "table-1.json").write_text(text.replace(old, new))
    outcome = cli("verify", "--only", "table-1", "--studies", tmp_path)
    assert outcome.status == (2 if cause else 0)
    assert (cause or "") in outcome.err


def test_claims_share_a_summary_and_say_what_is_missing():
    seen = []
    context = Context(studies=VERSION_1 / "export")
    waiting = from_study("table-1", seen.append)(context)
    assert waiting.verdict == Verdict.NOT_RUN
    assert "has 2 of its 3 cells: run `rnnscope study table-1 --scale quick" in waiting.evidence
    found = from_study("table-1", lambda table: Finding(Verdict.CONFIRMED, str(table is seen[0])))
    assert found(context) == Finding(Verdict.CONFIRMED, "True")


def test_summary_needs_neither_data_nor_training(cli, tmp_path):
    study = ("study", "table-1", "--summary", "--out", tmp_path)
    assert "holds no results" in cli(*study).err
    shown = cli(*study, "--resume", VERSION_1 / "export" / "table-1.json", "--json").json
    assert (shown["ran"], shown["missing"], shown["results"][0]["set"]) == (0, 1, "cr")
    assert find_stored(tmp_path, "table-1") == find_stored(VERSION_1 / "folder", "table-1")


class Rows(list):
    def rows(self):
        return self

    def to_dict(self):
        return {}


def test_text_stays_text_in_the_csv_and_old_figures_go(tmp_path):
    from rnnscope.report.figures import new_figure

    study = Study(None, None, None, lambda rows: [(f"plot-{len(rows)}", new_figure(1, 1))])
    rows = Rows([{"data": "=cmd()", "loss": -1.23456789e-9}, {"data": 'a,"b"', "p": float("nan")}])
    write_outputs(study, rows, tmp_path)
    assert list(csv.reader(io.StringIO((tmp_path / "results.csv").read_text()))) == [
        ["data", "loss", "p"],
        ["'=cmd()", "-1.23457e-09", ""],
        ['a,"b"', "", ""],
    ]
    (tmp_path / "mine.png").touch()
    write_outputs(study, Rows(rows[:1]), tmp_path)
    assert {path.name for path in tmp_path.glob("*.png")} == {"mine.png", "plot-1.png"}
    assert json.loads((tmp_path / "summary.json").read_text())["version"] == 1


def test_an_unknown_study_is_refused_with_the_names():
    with pytest.raises(UserError, match="table-1, gru-grid"):
        registry.find("os")
