import csv
import random
from collections import Counter
from dataclasses import replace

import pytest

from rnnscope.claims import Context, Verdict
from rnnscope.corpora import Labelled, load_labelled
from rnnscope.corpora.named.public import sources
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.jobs import attempt_pickled, instructions
from rnnscope.studies.registry import RELATED
from rnnscope.studies.running import run
from rnnscope.studies.table_1.plan import (
    MODELS,
    OPTIONS,
    READINGS,
    SETS,
    divide,
    fasttext,
    nb_svm,
    plan,
)
from rnnscope.studies.table_1.summary import CLAIMS, PRINTED, Accuracies

CHECKS = {claim.id: claim.check for claim in CLAIMS}


@pytest.fixture(autouse=True)
def tiny_sets(tmp_path, monkeypatch):
    """Stand-ins for the six sets, in which one word gives the class."""
    for name in SETS:
        (tmp_path / name).mkdir()
        for source in sources(name):
            rows = (f"{n % 2} a {('dull', 'fine')[n % 2]} film {n}\n" for n in range(40))
            (tmp_path / name / source.file).write_text("".join(rows))
    monkeypatch.setenv("RNNSCOPE_DATA", str(tmp_path))


def planted(out, accuracy, *, rows=2000, only=("adaptive-bilstm", "bilstm")):
    """Store a study whose accuracies are accuracy(model, set), give or take a swing."""

    def work(corpus, settings):
        swing = (settings["run"] % 5 - 2) * (1 if settings["model"] == "bilstm" else -1)
        right = round(rows * accuracy(settings["model"], settings["set"]) + swing * rows**0.5 / 5)
        return {"right": ("1" * right + "0" * rows)[:rows], "new": "1" * rows}

    real = plan("paper", embeddings="random")
    fake = replace(real, jobs=tuple(replace(job, work=work) for job in real.jobs))
    run(fake, StudyFolder(out, "table-1"), only=only)
    return Context(studies=out)


def printed(model, name):
    return PRINTED[model].get(name, 0.9)


@pytest.mark.parametrize(("predict", "name"), [(nb_svm, "nb-svm"), (fasttext, "fasttext")])
@pytest.mark.parametrize("classes", [2, 3])
def test_baselines_learn_word_order(predict, name, classes):
    texts = ["red green blue", "blue green red", "green red blue"][:classes]
    labels = ["x", "y", "z"][:classes]
    train = Labelled(tuple(texts * 100), tuple(labels * 100))
    assert predict(train, [*texts, ""], 0, OPTIONS[name])[:classes] == labels


def test_nb_svm_reaches_its_published_accuracy(shared, monkeypatch):
    monkeypatch.setenv("RNNSCOPE_DATA", str(shared / "data"))
    train, test = divide(load_labelled("subj"), {"folds": 10, "seed": 0, "run": 0})
    predicted = nb_svm(train, test.texts, 0, OPTIONS["nb-svm"])
    right = sum(guess == label for guess, label in zip(predicted, test.labels, strict=True))
    assert right / len(test) == pytest.approx(0.932, abs=0.02)  # Wang and Manning 2012


def test_the_folds_test_every_row_once():
    corpus, tested = load_labelled("mr"), Counter()
    for fold in range(10):
        train, test = divide(corpus, {"folds": 10, "seed": 0, "run": fold})
        assert sorted(train.texts + test.texts) == sorted(corpus.texts)
        assert Counter(test.labels) == {"0": 2, "1": 2}
        tested.update(test.texts)
    assert tested == Counter(corpus.texts)


def test_the_quick_scale_is_part_of_the_papers():
    quick, paper = ({job.file for job in plan(scale).jobs} for scale in ("quick", "paper"))
    assert quick < paper
    assert len(paper) == 7 * (4 * 10 + 2 * 5)


def test_changed_vectors_rerun_only_the_networks(tmp_path):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("fine 1 2\n")
    before = {job.file for job in plan(embeddings=str(vectors)).jobs}
    vectors.write_text("fine 2 1\n")
    kept = {job.tags[1] for job in plan(embeddings=str(vectors)).jobs if job.file in before}
    assert kept == {"fasttext", "nb-svm"}


@pytest.mark.parametrize("model", MODELS)
def test_a_job_travels_and_reproduces(model):
    job = next(job for job in plan(embeddings="random").jobs if job.tags == ("mr", model))
    result = job.work(job.data.value, job.settings)
    assert result == attempt_pickled(instructions(job), job.data.pickled).result
    assert result["accuracy"] == result["right"].count("1") / 4
    assert ("mean_depth" in result) == model.startswith("adaptive")


def test_a_file_of_vectors_travels_with_the_job(tmp_path):
    (path := tmp_path / "vectors.txt").write_text(
        "".join(
            f"{word} {' '.join(str(random.Random(f'{word}{at}').random()) for at in range(128))}\n"
            for word in ("fine", "dull", "film")
        )
    )
    job = plan(embeddings=str(path)).jobs[0]
    sent = [data.pickled for data in job.inputs]
    path.unlink()
    assert attempt_pickled(instructions(job), *sent).result["accuracy"] >= 0.5


def test_a_dry_run_needs_no_data(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("RNNSCOPE_DATA")
    study = ("study", "table-1", "--scale", "paper", "--out", tmp_path / "out")
    one, two = (cli(*study, "--dry-run", "--jobs", count, "--json").json for count in (1, 2))
    assert one["jobs"] == one["missing"] == 350
    assert one["estimated_seconds"] == pytest.approx(2 * two["estimated_seconds"], abs=1)
    assert cli(*study).status == 2


def test_the_command_runs_resumes_and_exports(cli, tmp_path):
    study = ("study", "table-1", "--out", tmp_path / "out", "--only", "nb-svm", "--json")
    assert cli(*study, "--dry-run").json["jobs"] == 18
    assert not (tmp_path / "out").exists()
    first = cli(*study).json
    assert (first["ran"], first["missing"]) == (18, 108)
    assert cli(*study, "--dry-run").json["missing"] == 0
    shown = cli(*study[:-1]).out
    assert "Ran 0 of the 126 jobs" in shown
    assert "(76.3)" in shown
    with (tmp_path / "out" / "table-1" / "results.csv").open() as stream:
        rows = {row["set"]: row for row in csv.DictReader(stream)}
    assert (rows["mr"]["accuracy"], rows["mr"]["on_new_texts"]) == ("1.0", "1.0")
    assert rows["trec"]["on_new_texts"] == ""  # Its stand-in tests on the training texts.
    assert (tmp_path / "out" / "table-1" / "table-1.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["table-2"], "table-1; got table-2"),
        (["table-1", "--data", "mr"], "takes no --data"),
        (["table-1", "--scale", "huge"], "quick or paper"),
        (["table-1", "--jobs", 0], "--jobs"),
        (["table-1", "--jobs", 2, "--scheduler", "x"], "not both"),
        (["table-1", "--resume", "absent.json"], "absent.json"),
        (["table-1", "--seed", -1], "--seed"),
        (["table-1", "--recipe", "huge"], "small or large"),
        (["table-1", "--scale", "converged"], "quick or paper;"),
        (["table-1", "--only", "gru"], "--only takes"),
        (["table-1", "--embeddings", "./absent.txt"], "absent.txt"),
    ],
)
def test_mistakes(cli, tmp_path, arguments, cause):
    refused = cli("study", *arguments, "--out", tmp_path / "out")
    assert refused.status == 2
    assert cause in refused.err


def test_gains_pair_only_the_runs_that_both_models_have(tmp_path):
    planted(tmp_path, lambda model, name: 0.8, rows=50)
    stored = StudyFolder(tmp_path, "table-1").load()
    for job in (tmp_path / "table-1" / "cells").glob("mr-bilstm-[0-7]-*"):
        job.unlink()
    right = Counter()
    for record in stored.records:
        if record.result and record.settings["set"] == "mr" and record.settings["run"] > 7:
            right[record.settings["model"]] += record.result["right"].count("1")
    gain = Accuracies(StudyFolder(tmp_path, "table-1").load()).gains["steps"]["mr"]
    assert gain.mean == pytest.approx((right["adaptive-bilstm"] - right["bilstm"]) / 100)
    assert CHECKS["adaptive-gain"](Context(studies=tmp_path)).verdict == Verdict.NOT_RUN


@pytest.mark.parametrize(
    ("accuracy", "rows", "table", "gain"),
    [
        (lambda model, name: printed(model, name) + 0.02, 2000, "confirmed", "confirmed"),
        (lambda model, name: printed("bilstm", name), 2000, "not_reproduced", "not_reproduced"),
        (
            lambda model, name: printed("adaptive-bilstm", name) - 0.01,
            100,
            "inconclusive",
            "inconclusive",
        ),
    ],
)
def test_each_verdict_can_come_out(tmp_path, accuracy, rows, table, gain):
    context = planted(tmp_path, accuracy, rows=rows)
    assert CHECKS["table-1"](context).verdict == table
    assert CHECKS["adaptive-gain"](context).verdict == gain
    assert ("a clear gain" in CHECKS["adaptive-gain"](context).summary) == (gain == "confirmed")
    assert ("on 5 of the 5" in CHECKS["table-1"](context).summary) == (table == "confirmed")
    assert CHECKS["table-1"](Context(studies=tmp_path / "table-1")).verdict == table


@pytest.mark.parametrize(("miss", "verdict"), [(0.008, "inconclusive"), (0.012, "not_reproduced")])
def test_one_set_of_five_must_miss_at_the_corrected_level(tmp_path, miss, verdict):
    context = planted(tmp_path, lambda model, name: printed(model, name) - miss * (name == "mpqa"))
    found = Accuracies(StudyFolder(tmp_path, "table-1").load()).accuracy["adaptive-bilstm", "mpqa"]
    assert found.interval[1] < PRINTED["adaptive-bilstm"]["mpqa"]
    assert CHECKS["table-1"](context).verdict == verdict


@pytest.mark.parametrize(("loss", "verdict"), [(0.018, "confirmed"), (0.03, "not_reproduced")])
def test_a_loss_on_one_set_must_be_clear_at_the_corrected_level(tmp_path, loss, verdict):
    def accuracy(model, name):
        return 0.8 if model == "bilstm" else 0.8 - loss if name == "cr" else 0.85

    context = planted(tmp_path, accuracy)
    assert Accuracies(StudyFolder(tmp_path, "table-1").load()).gains["steps"]["cr"].interval[1] < 0
    assert CHECKS["adaptive-gain"](context).verdict == verdict


@pytest.mark.parametrize(
    ("gains", "verdicts", "verdict"),
    [
        ((0.02, 0.02), ["confirmed", "confirmed"], "confirmed"),
        ((0, 0.02), ["not_reproduced", "confirmed"], "inconclusive"),
        ((0, -0.02), ["not_reproduced", "not_reproduced"], "not_reproduced"),
    ],
)
def test_both_readings_must_agree(tmp_path, gains, verdicts, verdict):
    gain = dict(zip(READINGS.values(), gains, strict=True), bilstm=0)
    context = planted(tmp_path, lambda model, name: 0.8 + gain[model], only=list(gain))
    finding = CHECKS["adaptive-gain"](context)
    assert [one.verdict for one in finding.readings.values()] == verdicts
    assert finding.verdict == verdict
    assert "the study halting, has not run" in finding.notes[RELATED]


def test_without_a_finished_study_the_evidence_gives_the_command(tmp_path):
    unfinished = planted(tmp_path / "some", printed, rows=5, only=["mr", "adaptive-bilstm"])
    for context in (Context(studies=tmp_path), unfinished):
        findings = {name: check(context) for name, check in CHECKS.items()}
        assert {finding.verdict for finding in findings.values()} == {Verdict.NOT_RUN}
        assert "rnnscope study table-1 --scale paper" in findings["adaptive-gain"].evidence


def test_the_large_recipe_is_the_same_for_both_models_and_trains_on_phrases(tmp_path):
    (tmp_path / "sst2_phrases").mkdir()
    rows = "label\tsentence\n0\tdull\n1\tfine\n0\ta dull film 0\n"
    (tmp_path / "sst2_phrases" / "train.tsv").write_text(rows)
    adaptive, plain = (
        job for job in plan(recipe="large").jobs if "sst2" in job.tags and job.settings["run"] == 0
    )
    assert plain.settings["options"].items() < adaptive.settings["options"].items()
    assert plain.settings["options"]["embedding_size"] == 300
    train, test = divide(plain.data.value, plain.settings)
    assert sorted(train.texts) == ["dull", "fine"]
    assert sorted(test.texts) == sorted(divide(load_labelled("sst2"), plain.settings)[1].texts)
