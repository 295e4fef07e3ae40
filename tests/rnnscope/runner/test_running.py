import json
from dataclasses import replace
from unittest.mock import Mock

import pytest

from rnnscope.errors import UserError
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.jobs import Data, Job, Plan
from rnnscope.studies.running import chosen, run


def squares(work=None, *, power=2, checksum="data"):
    work = work or (lambda data, settings: {"value": settings["n"] ** settings["power"]})
    data = Data(lambda progress: checksum, str)
    jobs = [
        Job(
            f"n{n}",
            {"n": n, "power": power},
            data,
            work,
            tags=(f"n{n}", ("even", "odd")[n % 2]),
        )
        for n in range(4)
    ]
    return Plan("squares", {"power": power}, tuple(jobs))


def values(folder):
    return [record.result and record.result["value"] for record in folder.load().records]


def failing_at(n, error):
    def work(data, settings):
        if settings["n"] == n:
            raise error
        return {"value": settings["n"] ** 2}

    return work


@pytest.fixture
def folder(tmp_path):
    return StudyFolder(tmp_path, "squares")


def test_an_interrupted_run_resumes(folder):
    with pytest.raises(KeyboardInterrupt):
        run(squares(failing_at(2, KeyboardInterrupt())), folder)
    assert values(folder) == [0, 1, None, None]
    assert run(squares(), folder).ran == 2
    assert values(folder) == [0, 1, 4, 9]
    assert run(squares(), folder).ran == 0


def test_one_failure_does_not_end_the_rest(folder):
    outcome = run(squares(failing_at(1, MemoryError("full"))), folder)
    assert outcome.failed == {"n1": "MemoryError: full"}
    assert values(folder) == [0, None, 4, 9]


def test_a_users_mistake_does(folder):
    with pytest.raises(UserError):
        run(squares(failing_at(1, UserError("no such file"))), folder)
    assert values(folder) == [0, None, None, None]


def test_a_mistaken_run_leaves_the_last_results_in_force(folder):
    run(squares(), folder)
    with pytest.raises(UserError):
        run(squares(failing_at(0, UserError("no such file")), power=3), folder)
    assert values(folder) == [0, 1, 4, 9]


def test_so_does_a_run_in_which_every_job_fails(folder):
    run(squares(), folder)
    export = (folder.path / "squares.json").read_bytes()
    outcome = run(squares(lambda data, settings: 1 / 0, checksum="unfit"), folder)
    assert (len(outcome.failed), outcome.stored.finished) == (4, 0)
    assert values(folder) == [0, 1, 4, 9]
    assert (folder.path / "squares.json").read_bytes() == export


def test_other_settings_or_data_are_neither_mixed_in_nor_lost(folder):
    run(squares(), folder)
    run(squares(power=3), folder, only=["odd"])
    assert values(folder) == [None, 1, None, 27]
    assert run(squares(checksum="other data"), folder).ran == 4
    assert run(squares(), folder).ran == 0


def test_a_result_carries_its_provenance(folder):
    plan = squares()
    run(plan, folder)
    stored = json.loads((folder.path / "cells" / plan.jobs[3].file).read_text())
    assert (stored["version"], stored["data_sha256"]) == (1, "data")
    assert stored["settings"] == {"n": 3, "power": 2}
    assert {"python", "rnnscope", "torch"} <= set(stored["versions"])


def test_damaged_files_are_redone_and_newer_ones_refused(folder):
    plan = squares()
    run(plan, folder)
    job = folder.path / "cells" / plan.jobs[0].file
    for path in (job, folder.path / "plan.json"):
        path.write_text(path.read_text()[:30])
    with pytest.raises(UserError, match="damaged"):
        folder.load()
    assert run(plan, folder).ran == 1
    job.write_text('{"version": 2}')
    with pytest.raises(UserError, match="newer rnnscope"):
        run(plan, folder)


def test_tags_of_one_kind_add_and_of_two_kinds_narrow():
    assert [job.name for job in chosen(squares(), ["n0", "n1", "n2", "even"])] == ["n0", "n2"]
    with pytest.raises(UserError, match="--only takes"):
        chosen(squares(), ["n7"])


def test_settings_match_as_they_are_stored(folder):
    data = Data(lambda progress: "", str)
    job = Job("one", {"sizes": (1, 2), "by": {10: 1, 9: 2}}, data, lambda data, settings: {})
    plan = Plan("squares", {}, (job,))
    assert [run(plan, folder).ran for _ in range(2)] == [1, 0]


def test_a_result_that_is_not_json_fails_its_job(folder):
    assert "TypeError" in run(squares(lambda data, settings: {"value": {1}}), folder).failed["n0"]


def without_odd_data(plan):
    def load(progress):
        raise UserError("no odd data")

    absent = Data(load)
    jobs = (replace(job, data=absent) if "odd" in job.tags else job for job in plan.jobs)
    return replace(plan, jobs=tuple(jobs))


def test_absent_data_fails_only_its_own_jobs(folder):
    plan = without_odd_data(squares())
    assert run(plan, folder, only=["even"]).failed == {}
    assert run(plan, folder).failed == {"n1": "no odd data", "n3": "no odd data"}
    with pytest.raises(UserError, match="no odd data"):
        run(plan, folder, only=["odd"])
    assert values(folder) == [0, None, 4, None]


def test_results_outlive_their_data_but_not_their_settings(folder):
    run(squares(), folder)
    assert run(without_odd_data(squares()), folder).failed == {}
    assert values(folder) == [0, 1, 4, 9]
    run(without_odd_data(squares(power=3)), folder)
    assert values(folder) == [0, None, 8, None]


def test_results_do_not_stand_in_for_absent_data_from_another_source(folder):
    run(replace(squares(), options={"data": "theirs"}), folder)
    mine = replace(without_odd_data(squares(checksum="mine")), options={"data": "mine"})
    run(mine, folder, only=["even"])
    assert values(folder) == [0, None, 4, None]


def test_data_is_loaded_only_for_chosen_jobs_and_stored_results(folder):
    def plan(load):
        odd = Data(load, str)
        jobs = (replace(job, data=odd) if "odd" in job.tags else job for job in squares().jobs)
        return replace(squares(), jobs=tuple(jobs))

    offline = Mock(side_effect=OSError("could not download"))
    assert run(plan(offline), folder, only=["even"]).ran == 2
    assert not offline.called
    assert run(plan(offline), folder).failed == dict.fromkeys(["n1", "n3"], "could not download")
    run(plan(lambda progress: "odd"), folder, only=["odd"])
    for load, odd in [(offline, 9), (lambda progress: "edited", None), (lambda progress: "odd", 9)]:
        run(plan(load), folder, only=["even"])
        assert values(folder)[2:] == [4, odd]


def test_two_runs_share_a_folder(folder, tmp_path):
    def meanwhile(stage, done, total):
        run(squares(), StudyFolder(tmp_path, "squares"), only=["odd"])

    run(squares(), folder, only=["even"], progress=meanwhile)
    assert values(folder) == [0, 1, 4, 9]


@pytest.mark.parametrize(
    "place", ["elsewhere.json", "new/squares.json", "new/squares/squares.json"]
)
def test_a_run_resumes_from_an_export(folder, tmp_path, place):
    run(squares(), folder, only=["odd"])
    (export := tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    export.write_bytes((folder.path / "squares.json").read_bytes())
    new = StudyFolder(tmp_path / "new", "squares", export if "new" not in place else None)
    assert new.finished(squares()) == {"n1", "n3"}
    assert new.finished(squares(power=3)) == new.finished(squares(checksum="other")) == set()
    assert run(squares(), new).ran == 2
    export.unlink()
    assert values(StudyFolder(tmp_path / "new", "squares")) == [0, 1, 4, 9]
