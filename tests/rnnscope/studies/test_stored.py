import csv
import io
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from rnnscope.claims import Context, Finding, Verdict
from rnnscope.errors import UserError
from rnnscope.runner.folder import Record, Stored, find_stored
from rnnscope.studies import NAMES, registry
from rnnscope.studies.registry import study_claim
from rnnscope.studies.running import Outcome
from rnnscope_core.results import Table

VERSION_1 = Path(__file__).parents[2] / "fixtures" / "study-1"


@pytest.mark.parametrize("where", ["folder", "folder/table-1", "export"])
def test_results_of_version_1_still_open(where):
    stored = find_stored(VERSION_1 / where, "table-1")
    assert (stored.finished, len(stored.records)) == (2, 3)
    summary = registry.summary_of("table-1", stored)
    accuracy = summary.accuracy["nb-svm", "cr"]
    printed = [record.result["accuracy"] for record in stored.records[:2]]
    assert accuracy.mean == pytest.approx(sum(printed) / 2)
    assert 0.7 < accuracy.mean < 0.9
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


@pytest.mark.parametrize(
    "command", ["verify --only long-range-depth --studies", "study depth-width --summary --out"]
)
def test_a_key_that_is_missed_only_in_judging_or_wording_is_named(cli, tmp_path, command):
    text = (registry.SHIPPED / "depth-width.json").read_text()
    (tmp_path / "depth-width.json").write_text(text.replace('"parameters"', '"weights"'))
    refused = cli(*command.split(), tmp_path)
    assert refused.status == 2 and "they lack 'parameters'" in refused.err


def test_the_evidence_names_a_users_files_without_their_folders(cli, tmp_path):
    text = (registry.SHIPPED / "gru-grid.json").read_text()
    for source in ("tweets10", "glove"):
        text = text.replace(f'"{source}"', json.dumps(str(tmp_path / "private" / source)), 1)
    (tmp_path / "gru-grid.json").write_text(text)
    only = ("verify", "--only", "pretrained-vectors,dimension-strata", "--json")
    assert "private" in text and cli(*only, "--studies", tmp_path).json == cli(*only).json


def test_claims_share_a_summary_and_say_what_is_missing():
    def check(judge):
        words = dict.fromkeys(["id", "paper", "statement", "formula", "figure", "caption"], "")
        return study_claim("table-1", judge=judge, **words).check(context)

    seen, context = [], Context(studies=VERSION_1 / "export")
    waiting = check(seen.append)
    assert waiting.verdict == Verdict.NOT_RUN
    assert "has 2 of its 3 jobs. Run `rnnscope study table-1 --scale quick" in waiting.evidence
    assert check(lambda table: Finding(Verdict.CONFIRMED, str(table is seen[0]))).summary == "True"


@pytest.mark.parametrize("study", ["table-1", "depth-width", "context-similarity"])
def test_the_shipped_results_settle_each_claim_in_a_sentence_and_a_figure(study, ledger_context):
    context = ledger_context
    for claim in [claim for claim in registry.claims() if claim.study == study]:
        finding = claim.check(context)
        assert finding.verdict != Verdict.NOT_RUN
        assert (finding.summary.count(". "), finding.summary[-1]) == (0, ".")
        assert "_" not in finding.evidence
        assert claim.figure(context, finding)


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("table-1", "99%"),
        ("adaptive-gain", "99.17%"),
        ("halting-learns", "97.5%"),
        ("short-range-width", "98.33%"),
        ("long-range-depth", "98.33%"),
        ("context-similarity", "98.33%"),
        ("dimension-strata", "98.75%"),
        ("accuracy-grid", "98.75%"),
        ("pretrained-vectors", "95%"),
        ("latent-dimension", "95%"),
    ],
)
def test_each_claim_gives_a_table_its_level_and_what_changed(name, level, ledger_context):
    (claim,) = (claim for claim in registry.claims() if claim.id == name)
    finding = claim.check(ledger_context)
    assert {len(row) for row in finding.table.rows} == {len(finding.table.headers)}
    assert finding.notes["Level"].startswith(level) and finding.notes["Setting"]
    assert ". " not in finding.evidence
    assert claim.exploratory.endswith(".")


@pytest.mark.parametrize("name", NAMES)
def test_a_stored_study_gives_its_paragraphs_and_tables(name, ledger_context):
    blocks = list(ledger_context.shared(registry.results, name)[1]._blocks())
    tables = [block for block in blocks if isinstance(block, Table)]
    assert tables and all(len(row) == len(one.headers) for one in tables for row in one.rows)
    assert "\\n" not in str(blocks)


def test_a_new_folder_is_a_study_and_claims_need_no_torch(tmp_path):
    (tmp_path / "my_own").mkdir()
    (tmp_path / "my_own" / "__init__.py").write_text(
        "from ..registry import Study\nSTUDY = Study(None, None, None, ['mine'])"
    )
    program = """if True:
        import pkgutil, sys
        listed = pkgutil.iter_modules
        pkgutil.iter_modules = lambda path: path.append(sys.argv[1]) or listed(path)
        import rnnscope.studies
        pkgutil.iter_modules = listed
        from rnnscope.studies import registry
        print("my-own" in rnnscope.studies.NAMES, registry.claims()[-1], "torch" in sys.modules)
    """
    shown = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert shown.split() == ["True", "mine", "False"]


def test_summary_needs_neither_data_nor_training(cli, tmp_path):
    study = ("study", "table-1", "--summary", "--out", tmp_path)
    assert "holds no results" in cli(*study).err
    shown = cli(*study, "--resume", VERSION_1 / "export" / "table-1.json", "--json").json
    assert (shown["ran"], shown["missing"], shown["results"][0]["set"]) == (0, 1, "cr")
    assert find_stored(tmp_path, "table-1") == find_stored(VERSION_1 / "folder", "table-1")


def test_a_summary_never_shows_another_run_in_place_of_the_export_named(cli, tmp_path):
    shutil.copytree(VERSION_1 / "folder", tmp_path, dirs_exist_ok=True)
    study = ("study", "table-1", "--summary", "--out", tmp_path, "--resume")
    refused = cli(*study, registry.SHIPPED / "table-1.json")
    assert (refused.status, refused.out) == (2, "") and "give another --out" in refused.err
    assert cli(*study, VERSION_1 / "export" / "table-1.json").status == 0


def test_a_users_file_with_the_name_of_an_export_is_kept(cli, tmp_path):
    (tmp_path / "table-1").mkdir()
    mine = [tmp_path / "table-1" / name for name in ("table-1.json", "results.csv")]
    for path in mine:
        path.write_text("{}")
    export = VERSION_1 / "export" / "table-1.json"
    study = ("study", "table-1", "--summary", "--resume", export, "--out", tmp_path)
    assert cli(*study).status == 2 and [path.read_text() for path in mine] == ["{}"] * 2
    assert cli(*study, "--overwrite").status == 0


def test_text_stays_text_in_the_csv_and_old_figures_go(cli, tmp_path, monkeypatch):
    from rnnscope.report.figures import new_figure
    from rnnscope.studies import table_1

    def summarise(figure):
        study = replace(table_1.STUDY, figures=lambda _: [(figure, new_figure(1, 1))])
        monkeypatch.setattr(table_1, "STUDY", study)
        export = VERSION_1 / "export" / "table-1.json"
        assert (
            cli("study", "table-1", "--summary", "--resume", export, "--out", tmp_path).status == 0
        )

    rows = [{"data": "=cmd()", "loss": -1.23456789e-9}, {"data": 'a,"b"', "p": float("nan")}]
    monkeypatch.setattr(table_1.STUDY.summarise, "results", rows)
    summarise("first")
    folder = tmp_path / "table-1"
    assert list(csv.reader(io.StringIO((folder / "results.csv").read_text()))) == [
        ["data", "loss", "p"],
        ["'=cmd()", "-1.23457e-09", ""],
        ['a,"b"', "", ""],
    ]
    (folder / "mine.png").touch()
    summarise("second")
    assert {path.name for path in folder.glob("*.png")} == {"mine.png", "second.png"}
    monkeypatch.setenv("RNNSCOPE_CACHE", str(tmp_path / "another-machine"))
    summarise("third")
    assert {path.name for path in folder.glob("*.png")} == {"mine.png", "third.png"}
    assert json.loads((folder / "summary.json").read_text())["version"] == 1


def test_an_unknown_study_is_refused_with_the_names():
    with pytest.raises(UserError, match="gru-grid, halting, projection"):
        registry.find("os")


@pytest.mark.parametrize("name", NAMES)
def test_a_study_opens_with_its_answer(name, ledger_context):
    stored, _ = ledger_context.shared(registry.results, name)
    blocks = list(Outcome(name, 0, {}, stored)._blocks())
    openings = {
        "depth-context": ["In the study depth-context, three LSTM layers' gain"],
        "state-tracking": ["Discovery found the task's own algebra in 28 of 30 accurate, 39 of 78"],
    }.get(name) or [
        f"{claim.id} ({claim.check(ledger_context).verdict}, "
        for claim in registry.find(name).claims
    ]
    assert openings and all(map(str.startswith, blocks, openings))


def test_a_verdict_names_its_run_and_any_missing_jobs(ledger_context):
    stored, _ = ledger_context.shared(registry.results, "context-similarity")
    records = (*stored.records[:-1], Record(stored.records[-1].settings))
    run = Stored({**stored.options, "data": "/home/me/mine.txt"}, records)
    warning, verdict, setting, *_ = Outcome("context-similarity", 0, {}, run)._blocks()
    assert warning == "Only 14 of the 15 jobs have run, so what follows may change."
    assert verdict.startswith("context-similarity (")
    assert "--scale quick" in setting and "--data mine.txt" in setting
