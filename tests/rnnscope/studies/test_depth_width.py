"""The depth-against-width study: its plan, a job, and verdicts on planted results."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rnnscope.corpora import Split
from rnnscope.report.figures import rendered
from rnnscope.runner.folder import Record, Stored
from rnnscope.studies.depth_width import STUDY
from rnnscope.studies.depth_width.plan import (
    RANGES,
    TaskData,
    plan,
    synthetic_examples,
    synthetic_rule,
)
from rnnscope.studies.depth_width.summary import (
    CONVERGED,
    LONG_RANGE,
    RISING,
    SHORT_RANGE,
    STUCK,
    Grids,
    full_run,
    jackknife,
    long_range_depth,
    run_of,
    short_range_width,
)

FLAT, CLIMBING = [0.5, 0.7, 0.7, 0.7, 0.704, 0.69], [0.5, 0.6, 0.65, 0.7, 0.7, 0.71]


def result(score, *, curve=FLAT, without=None, parameters=0):
    def scores(value, blocks):
        return {"metrics": {"F1": value}, "without": blocks or [value] * 10}

    return {
        "metric": "F1",
        "model": scores(score, without),
        "baseline": {"name": "guessing", **scores(0.3, None)},
        "validation": curve,
        "best_epoch": 5,
        "updates": 60,
        "parameters": parameters,
        "learning_rate": 0.01,
    }


def row(found):
    return run_of({"model": {}}, found, 0)


def planted(depth, width, *, noise=0.002, seed=0, rising=lambda size: False, tasks=None, **options):
    """Scores that gain ``depth`` and ``width`` across the grid. Width costs four times as much."""
    random, records = np.random.default_rng(seed), []
    for job in plan(**options).jobs:
        settings = job.settings
        if tasks and settings["task"] not in tasks:
            continue
        size = settings["model"]["depth"], settings["model"]["width"]
        deep, wide = (size[0] - 1) / 2, np.log2(size[1] / 32) / 2
        found = result(
            float(0.6 + depth * deep + width * wide + random.normal(0, noise)),
            curve=CLIMBING if rising(size) else FLAT,
            parameters=100_000 * deep + 400_000 * wide,
        )
        records.append(Record(settings, found))
    return Stored({"scale": "quick"}, tuple(records))


def verdicts(finding):
    return [one.verdict.value for one in finding.readings.values()]


@pytest.mark.parametrize(
    ("scale", "widths", "seeds"),
    [("quick", {32, 64, 128}, 2), ("paper", {100, 125, 150, 175, 200, 225, 250, 300}, 3)],
)
def test_jobs_of_a_task_differ_only_in_size_and_seed(scale, widths, seeds):
    jobs = plan(scale).jobs
    assert [job.settings["kind"] for job in jobs[:7]] == ["full"] * 6 + ["grid"]
    assert [job.settings["seed"] for job in jobs] == sorted(c.settings["seed"] for c in jobs)
    for task in (*SHORT_RANGE, *LONG_RANGE):
        grid = [job for job in jobs[6:] if job.settings["task"] == task]
        sizes = [tuple(job.settings["model"][key] for key in ("depth", "width")) for job in grid]
        assert sorted(sizes) == sorted([(d, w) for d in (1, 2, 3) for w in widths] * seeds)
        assert all(job.data is grid[0].data for job in grid)
        assert all(job.settings["training"] == grid[0].settings["training"] for job in grid)
        assert grid[0].settings["training"]["patience"] is None


def test_a_job_trains_and_leaves_out_each_block_of_the_test_set():
    train = [(("a", "cat"), ("DET", "NOUN")), (("cats",), ("NOUN",))]
    test = [(("a", "cat"), ("DET", "NOUN")), (("a",), ("X",)), (("dog",), ("NOUN",))]
    (job, *_) = (one for one in plan(encoder="adaptive-bilstm").jobs if "grid" in one.tags)
    training = {**job.settings["training"], "epochs": 3, "batch_size": 1}
    found = job.work(TaskData(Split(train, train, test)), {**job.settings, "training": training})
    assert (found["updates"], len(found["validation"]), found["words"]) == (6, 3, 3)
    assert found["baseline"]["metrics"] == {"accuracy": 0.75}
    assert found["baseline"]["without"] == pytest.approx([1 / 2, 1, 2 / 3], abs=1e-5)


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=12)
    found = jackknife(values.mean(), (values.sum() - values) / 11)
    assert found.interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_run_has_converged_if_its_curve_is_flat_above_the_baseline():
    runs = result(0.7), result(0.7, curve=CLIMBING), result(0.3)
    assert [row(one)["state"] for one in runs] == [CONVERGED, RISING, STUCK]


def test_planted_effects_are_found_again():
    grid = Grids(planted(0.02, 0.06, noise=0)).whole["pos"]
    for per_parameter, expected in ((False, (0.02, 0.06, 0.04)), (True, (0.02, 0.015, -0.005))):
        found = grid.effects(per_parameter=per_parameter)
        means = [found[name].mean for name in ("depth", "width", "width_minus_depth")]
        assert means == pytest.approx(expected)


def test_the_interval_covers_the_truth_and_allows_for_the_test_set():
    stored, covered = planted(0.02, 0.05, noise=0, tasks=["pos"]), 0
    random = np.random.default_rng(0)
    for _ in range(200):
        # Each block of the test set favours wide models by an amount of its own.
        luck, records = random.normal(0, 0.03, 10), []
        for record in stored.records:
            run = run_of(record.settings, record.result, 0)
            blocks = run["score"] + random.normal(0, 0.005) + luck * (run["width"] == 128)
            without = list((blocks.sum() - blocks) / 9)
            records.append(replace(record, result=result(blocks.mean(), without=without)))
        low, high = Grids(Stored({}, records)).whole["pos"].effects()["width_minus_depth"].interval
        covered += low < 0.03 < high
    assert 182 <= covered <= 198


@pytest.mark.parametrize(
    ("depth", "width", "short", "long"),
    [
        (0.0, 0.05, ["confirmed"] * 2, ["not_reproduced"] * 2),
        (0.05, 0.0, ["not_reproduced"] * 2, ["confirmed"] * 2),
        (0.0, 0.0, ["inconclusive"] * 2, ["inconclusive"] * 2),
        (0.03, 0.06, ["confirmed", "not_reproduced"], ["not_reproduced", "confirmed"]),
    ],
)
def test_each_verdict(depth, width, short, long):
    results = Grids(planted(depth, width, noise=0.001))
    for judge, expected in ((short_range_width, short), (long_range_depth, long)):
        assert verdicts(judge(results)) == expected
        assert judge(results).verdict.value == expected[0]
        summary, leader = judge(results).summary, "width" if width > depth else "depth"
        assert summary.startswith("In 3 of the 3 ")
        assert (f"{leader} clearly helps more" if depth != width else "cannot tell") in summary


def test_one_of_three_tasks_must_be_clear_at_the_corrected_level():
    def judged(margins):
        even = Grids(planted(0, 0, tasks=["pos"])).whole["pos"].effects()["width_minus_depth"]
        results = Grids(planted(even.mean + margins * even.margin, 0, tasks=["pos"]))
        assert results.whole["pos"].effects()["width_minus_depth"].interval[1] < 0
        return short_range_width(results).verdict

    assert (judged(1.2), judged(2)) == ("inconclusive", "not_reproduced")


def test_undertrained_deep_models_do_not_count_for_width():
    assert verdicts(short_range_width(Grids(planted(-0.05, 0.01))))[0] == "confirmed"
    doubtful = short_range_width(Grids(planted(-0.05, 0.01, rising=lambda size: size[0] == 3)))
    assert verdicts(doubtful)[0] == "inconclusive"
    assert "undertraining could explain it" in doubtful.table.rows[0][-1]


def test_the_stretch_is_what_raising_the_flagged_runs_would_do():
    grid = Grids(planted(0, 0.06, noise=0, rising=lambda size: size == (3, 32))).whole["pos"]
    # Raised by 0.06, that size adds 0.02 to the effect of depth and takes 0.02 from width's.
    reach = grid.effects()["allowing_for_undertraining"]
    assert reach == pytest.approx({"low": 0.02, "high": 0.06})


def test_the_gain_over_the_baseline_is_paired_by_block():
    found = result(0.31, without=[0.21, 0.41] * 5)
    assert not full_run(row(found), None)["reaches_aim"]
    found["baseline"]["without"] = [0.2, 0.4] * 5
    assert full_run(row(found), None)["gain"].interval == pytest.approx((0.01, 0.01))


def test_doing_less_harm_is_not_helping():
    finding = long_range_depth(Grids(planted(-0.01, -0.05)))
    assert verdicts(finding)[0] == "inconclusive"
    assert "depth is ahead, but not shown to help" in finding.table.rows[0]


def test_adaptive_steps_have_no_effect_per_parameter():
    results = Grids(planted(0, 0.05, encoder="adaptive-bilstm"))
    assert verdicts(short_range_width(results)) == ["confirmed"]
    assert results.to_dict()["grids"]["pos"]["effects_per_100k_parameters"] is None


def test_a_partial_study_settles_nothing_that_it_lacks():
    assert short_range_width(Grids(planted(0, 0.05, tasks=LONG_RANGE))) is None
    assert verdicts(short_range_width(Grids(planted(0, 0.05, tasks=["pos"]))))[0] == "inconclusive"
    stored = planted(0, 0.05, tasks=["pos"])
    records = (*stored.records[:-1], replace(stored.records[-1], result=None))
    results = Grids(replace(stored, records=records))
    assert results.whole["pos"].seeds == 1
    assert short_range_width(results) is None
    assert "guessing 30.0" in str(list(results._blocks()))
    assert len(results.results) == 18
    for _, figure in STUDY.figures(results):
        assert rendered(figure, "png")


@pytest.mark.parametrize("distance", RANGES)
def test_the_synthetic_tag_sums_the_letters_within_its_range(distance):
    random = np.random.default_rng(0)
    values = synthetic_rule(distance, random)
    assert values.std(axis=1) == pytest.approx([1] * (distance + 1))
    for words, tags in synthetic_examples(values, 20, random):
        for place, tag in enumerate(tags):
            seen = words[max(0, place - distance) : place + 1][::-1]
            total = sum(values[lag, ord(letter) - ord("a")] for lag, letter in enumerate(seen))
            assert tag == ("+" if total > 0 else "-")


def test_the_converged_scale_picks_a_rate_on_validation_data_and_keeps_it_for_each_seed():
    jobs = plan("converged", seed=4).jobs
    assert sum("grid" in job.tags for job in jobs) == (6 + 3) * 4
    job = next(job for job in jobs if job.name == "sentiment-depth1-width32")
    assert len(job.settings["training"]["learning_rates"]) > 1
    texts = [(("fine",), "good"), (("dull",), "bad")] * 8
    reversed_labels = [(("fine",), "bad"), (("dull",), "good")]
    training = job.settings["training"] | {"epochs": 6, "learning_rates": [1e-9, 0.03, 1e-8]}
    settings = {**job.settings, "training": training}
    found = job.work(TaskData(Split(texts, texts, reversed_labels)), settings)
    assert [one["rate"] for one in found["rates"]] == [1e-9, 0.03, 1e-8]
    runs = Grids(Stored({}, (Record(settings, found),))).whole["sentiment"].runs
    assert [run["seed"] for run in runs] == [4, 5, 6]
    assert [(run["learning_rate"], run["score"]) for run in runs] == [(0.03, 0)] * 3
    assert len({tuple(run["loss"]) for run in runs}) == 3


def test_runs_that_stop_at_different_epochs_are_drawn_and_the_synthetic_task_is_reported():
    records = []
    for job in plan("converged").jobs:
        deep = job.settings["model"]["depth"] == 3
        gain = 0.05 * deep if job.settings["task"] == "range-18" else 0
        weights = job.settings["model"]["width"] * (1 + deep)
        runs = [
            result(0.6 + gain + more / 1000, curve=FLAT + [0.7] * more, parameters=weights)
            for more in range(3)
        ]
        if "grid" in job.tags:
            records.append(Record(job.settings, {"runs": runs}))
    results = Grids(Stored({"scale": "converged"}, tuple(records)))
    finding = long_range_depth(results)
    assert finding.verdict.value == "inconclusive"
    task, depth, *_ = finding.table.rows[-1]
    assert (task, depth[:5]) == ("Made up, range 18", "+5.00")
    # A size that has not run takes all of its seeds with it.
    records[0] = replace(records[0], result=None)
    assert set(results.whole) - set(Grids(Stored({}, tuple(records))).whole) == {"pos"}
    drawn = dict(STUDY.figures(results))["depth-width"]
    assert [len(axes.lines) for axes in drawn.axes] == [2 + 12] * 9


def test_nearly_equal_scores_are_drawn_on_a_plain_axis_that_shows_them_as_such():
    figure = dict(STUDY.figures(Grids(planted(0, 0, noise=1e-5))))["depth-width"]
    figure.draw_without_rendering()
    for axes in figure.axes:
        low, high = axes.get_ylim()
        assert low < 59.99 < 60.01 < high
        assert high - low == pytest.approx(0.4)
        assert not axes.yaxis.get_offset_text().get_text()
