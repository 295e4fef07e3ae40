import pytest

from rnnscope.runner.folder import Record, Stored
from rnnscope.studies import registry
from rnnscope.studies.state_tracking.summary import Trackers, algebra

STUDY = registry.find("state-tracking")


@pytest.fixture(scope="module")
def parity():
    """Real jobs, cut short: a cell that can flip a sign, and the same cell that cannot."""
    jobs = {job.name: job for job in registry.make_plan("state-tracking").jobs}
    records = []
    for job in (jobs["parity-mingru-negative-0"], jobs["parity-mingru-0"]):
        training = job.settings["training"] | {"steps": 50, "words_per_step": 320, "length": 16}
        test = {"lengths": [4, 16, 32], "sequences": 256}
        settings = {**job.settings, "training": training, "test": test, "max_states": 8}
        records.append(Record(settings, job.work(job.data.value, settings)))
    return Trackers(Stored({}, (*records, Record(settings))))


def test_the_plan_crosses_tasks_cells_and_seeds():
    jobs = registry.make_plan("state-tracking", seed=5).jobs
    chosen = {tuple(job.settings[key] for key in ("task", "cell", "seed")) for job in jobs}
    assert len(jobs) == len(chosen) == 4 * 9 * 3
    assert {seed for *_, seed in chosen} == {5, 6, 7}


def test_a_job_can_say_yes_and_no(parity):
    negative, positive = parity.trained
    assert min(negative["accuracy"].values()) >= 0.99 and algebra(negative) == "C2*"
    assert positive["accuracy"][32] == pytest.approx(0.5, abs=0.1)
    for one in (positive, *parity.untrained):
        assert min(one["accuracy"].values()) < 0.99 and one["relation"] != "same"
    assert parity.counts["accurate"] == {"networks": 1, "same": 1, "group": 1, "none": 0}


def test_a_partial_study_is_worded_and_drawn(parity):
    answer, table, *_ = parity._blocks()
    assert "0 of 2 untrained networks" in answer
    assert table.rows[0] == ["parity", "mingru-negative", "100", "100", "C2*"]
    assert [row["steps"] > 0 for row in parity.results] == [True, True, False, False]
    ((_, figure),) = STUDY.figures(parity)
    assert list(figure.axes[0].lines[0].get_ydata()) == [
        100 * share for share in parity.trained[0]["accuracy"].values()
    ]


def test_one_element_is_no_group_and_one_bad_length_is_not_accurate(parity):
    def changed(**measured):
        good = parity.stored.records[0]
        result = good.result | {"trained": good.result["trained"] | {"relation": None} | measured}
        return Trackers(Stored({}, (Record(good.settings, result),)))

    trivial, monoid = changed(order=1), changed(kind="monoid", name=None, order=1200)
    assert (trivial.counts["accurate"]["group"], algebra(trivial.trained[0])) == (0, "trivial")
    assert algebra(monoid.trained[0]) == "monoid of 1,200"
    assert changed(accuracy=[0.9, 1, 1]).counts["inaccurate"]["networks"] == 1
