"""The grid's jobs, its statistics against oracles, and its claims on planted results."""

import csv
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from liegroup import TESTS
from rnnscope.claims import Verdict
from rnnscope.runner.folder import Record, Stored
from rnnscope.studies.gru_grid import STUDY
from rnnscope.studies.gru_grid import plan as planning
from rnnscope.studies.gru_grid.summary import (
    Grid,
    accuracy_grid,
    compare,
    dimension_strata,
    fisher_information,
    pretrained_vectors,
    sensitivity,
)
from rnnscope_core.results import strict_json

CONFIRMED, NOT_REPRODUCED = Verdict.CONFIRMED, Verdict.NOT_REPRODUCED
INCONCLUSIVE = Verdict.INCONCLUSIVE
SIZES = (20, 40, 80, 160, 280)


def strata(m, n):
    return max(0.2 * (n / m) - 0.15, 1e-5)


def planted(
    accuracy=lambda m, n: 0.8,
    *,
    noise=0.002,
    trained=strata,
    untrained=strata,
    frozen=None,
    learned=True,
    skip=lambda job: False,
):
    """Summarise a quick plan's made-up results. With a word for each state they have strata."""
    random, plan = np.random.default_rng(0), planning.plan()
    frozen = {"all": 0.6, "covered": 0.6} | (frozen or {})

    def result(settings):
        if settings["part"] == "vectors":
            level = frozen[settings["words"]] if settings["embeddings"] == "frozen" else 0.8
            right = "".join(map(str, (random.random(2000) < level).astype(int)))
            coverage = {"tokens": 0.6, "words": 0.7, "types": 0.2}
            return {"accuracy": level, "m": 50, "coverage": coverage, "right": right}
        m, n = settings["m"], settings["n"]
        pairs = {"all_states": (trained(m, n), untrained(m, n)), "per_state": (strata(m, n), 0.3)}
        losses = {
            reading: {"trained": dict.fromkeys(TESTS, one), "untrained": dict.fromkeys(TESTS, twin)}
            for reading, (one, twin) in pairs.items()
        }
        return {"accuracy": accuracy(m, n) + noise * random.normal(), "losses": losses}

    records = (
        Record(job.settings, None if skip(job) else result(job.settings) | {"learned": learned})
        for job in plan.jobs
    )
    return Grid(Stored(plan.options, tuple(records)))


def rising(in_m, in_n):
    return lambda m, n: 0.6 + in_m * np.log2(m / 20) + in_n * np.log2(n / 20)


def test_the_paper_scale_is_the_papers_grid(cli):
    jobs = [job.settings for job in planning.plan("paper").jobs if job.tags[0] == "grid"]
    steps = range(20, 281, 20)
    assert [(one["m"], one["n"]) for one in jobs] == [(m, n) for m in steps for n in steps]
    assert {one["training"]["epochs"] for one in jobs} == {10}
    assert len({one["seed"] for one in jobs}) == 196 and {one["split"] for one in jobs} == {0}
    dry = cli("study", "gru-grid", "--scale", "paper", "--only", "grid", "--dry-run", "--json")
    assert dry.json["jobs"] == 196


@given(st.floats(-2e-3, 2e-3), st.floats(-2e-3, 2e-3), st.sampled_from([SIZES, range(20, 281, 20)]))
def test_fisher_information_is_that_of_a_known_family(in_m, in_n, sizes):
    # A coin with a = sin²(cθ) has the Fisher information 4c², whatever θ is.
    offsets = np.array(sizes) - 150
    accuracy = np.sin(np.pi / 4 + in_m * offsets[:, None] + in_n * offsets) ** 2
    expected = pytest.approx((4 * in_m**2, 4 * in_n**2), rel=0.1, abs=1e-20)
    assert fisher_information(accuracy, sizes) == expected


def test_an_uneven_grid_averages_over_the_same_region_as_an_even_one():
    def information(sizes):
        accuracy = np.tile(0.5 + 1e-3 * np.minimum(sizes, 40), (len(sizes), 1))
        return fisher_information(accuracy, sizes)[1]

    assert information(SIZES) == pytest.approx(information(range(20, 281, 20)))


@given(st.integers(0, 1000))
def test_the_slopes_are_those_of_least_squares(seed):
    accuracy = np.random.default_rng(seed).uniform(0.5, 0.9, (3, 3))
    sizes = (20, 60, 280)
    design = np.array([[1, np.log2(m), np.log2(n)] for m in sizes for n in sizes])
    slopes, (squares,), *_ = np.linalg.lstsq(design, accuracy.ravel())
    variances = squares / 6 * np.linalg.inv(design.T @ design).diagonal()
    for place, found in enumerate(sensitivity(accuracy, sizes).per_doubling.values(), start=1):
        assert (found.mean, found.variance) == pytest.approx((slopes[place], variances[place]))


@pytest.mark.parametrize("slope", [0, 0.004, 0.03])
def test_equal_sensitivities_are_seldom_told_apart(slope):
    random, truth = np.random.default_rng(0), rising(slope, slope)(*np.ix_(SIZES, SIZES))
    found = [sensitivity(random.normal(truth, 0.004), SIZES).ratio_interval for _ in range(60)]
    assert sum(low < 1 < high for low, high in found) >= 54


def test_the_noise_is_what_a_row_and_a_column_effect_leave():
    accuracy = np.random.default_rng(0).uniform(0.5, 0.9, (4, 4))
    design = np.array([[*row, *column[1:]] for row in np.eye(4) for column in np.eye(4)])
    _, (squares,), rank, _ = np.linalg.lstsq(design, accuracy.ravel())
    assert sensitivity(accuracy, SIZES[:4]).noise ** 2 == pytest.approx(squares / (16 - rank))


def test_losses_that_ignore_the_sizes_seldom_seem_ordered():
    losses = np.random.default_rng(0).uniform(0.1, 1, (200, 2, 4, 4))
    twins = [compare(*pair, SIZES[:4]) for pair in losses]
    found = [pair[one]["interval"] for pair in twins for one in ("trained", "untrained")]
    assert 0.92 < np.mean([low < 0 < high for low, high in found]) < 0.98


def test_the_gap_to_frozen_vectors_is_paired_by_text():
    def result(settings):
        hard = "0" * 49 + "01"[settings["embeddings"] == "end_to_end"]
        return {"m": 50, "coverage": {}, "learned": True, "right": "1" * 50 + hard}

    plan = planning.plan()
    records = (
        Record(job.settings, result(job.settings) if job.tags[0] == "vectors" else None)
        for job in plan.jobs
    )
    gap = Grid(Stored(plan.options, tuple(records))).pretrained["comparisons"][0]["gap"]
    assert gap.interval == pytest.approx(stats.ttest_1samp([1] + [0] * 99, 0).confidence_interval())


def test_strata_begin_after_the_last_failure():
    sizes = (10, 20, 40)
    losses = np.array([[0.001, 0.2, 0.4], [0.002, 0.02, 0.3], [0.0002, 0.003, 0.005]])
    found = compare(losses, np.where(losses < 0.01, 1e-5 * losses, 0.5), sizes)
    trained = found["trained"]
    assert (trained["passing"], trained["holds_from"], found["agreeing"]) == (5, 2, 9)
    ratios = [m / n for m in sizes for n in sizes]
    assert trained["correlation"] == stats.spearmanr(losses.ravel(), ratios).statistic
    assert compare(losses.T, losses, sizes)["trained"]["holds_from"] is None
    # Under the solver's tolerance there is no order to find.
    assert np.isnan(compare(1e-5 * losses, losses, sizes)["trained"]["correlation"])


@pytest.mark.parametrize(
    ("accuracy", "noise", "verdict"),
    [
        (rising(0.02, 0.04), 0.002, CONFIRMED),
        (rising(0.04, 0.02), 0.002, NOT_REPRODUCED),
        (rising(-0.01, 0.04), 0.002, NOT_REPRODUCED),
    ],
)
def test_accuracy_must_rise_with_both_sizes_and_more_with_n(accuracy, noise, verdict):
    assert accuracy_grid(planted(accuracy, noise=noise)).verdict == verdict


@pytest.mark.parametrize(("margins", "verdict"), [(1.1, INCONCLUSIVE), (1.5, NOT_REPRODUCED)])
def test_one_falling_slope_must_be_clear_at_the_corrected_level(margins, verdict):
    flat = planted(rising(0, 0.04)).sensitivity.per_doubling["m"]
    grid = planted(rising(-flat.mean - margins * flat.margin, 0.04))
    assert grid.sensitivity.per_doubling["m"].interval[1] < 0
    assert accuracy_grid(grid).verdict == verdict


def test_the_ratios_interval_widens_with_the_level():
    grid = planted(rising(0.02, 0.02))
    low, high = grid.sensitivity.ratio_interval
    lower, higher = sensitivity(grid.accuracy, grid.sizes, 0.99).ratio_interval
    assert lower < low < high < higher


@pytest.mark.parametrize(("noise", "usual"), [(0.001, NOT_REPRODUCED), (0.02, INCONCLUSIVE)])
def test_equal_slopes_seldom_confirm_the_claim(noise, usual):
    grid, random = planted(rising(0.02, 0.02), noise=0), np.random.default_rng(0)
    verdicts = []
    for draw in grid.accuracy + noise * random.normal(size=(100, *grid.accuracy.shape)):
        grid.accuracy = draw
        verdicts.append(accuracy_grid(grid).verdict)
    assert verdicts.count(CONFIRMED) <= 7
    assert verdicts.count(usual) >= 85


@pytest.mark.parametrize(
    ("frozen", "verdict"),
    [
        ({}, CONFIRMED),
        ({"all": 0.83}, NOT_REPRODUCED),
        ({"covered": 0.83}, NOT_REPRODUCED),
        ({"all": 0.775}, INCONCLUSIVE),
    ],
)
def test_end_to_end_must_win_on_the_covered_words_too(frozen, verdict):
    finding = pretrained_vectors(planted(frozen=frozen))
    assert finding.verdict == verdict and "60% of the tokens" in finding.notes["Setting"]


@pytest.mark.parametrize(
    ("trained", "verdict"),
    [
        (strata, CONFIRMED),
        (lambda m, n: 0.02 + strata(m, n), NOT_REPRODUCED),
        (lambda m, n: strata(n, m), NOT_REPRODUCED),
        (lambda m, n: 1e-5, NOT_REPRODUCED),
        (lambda m, n: 1e-3 if m > 3 * n else 0.1 + (m + n) / 1000, INCONCLUSIVE),
    ],
)
def test_strata_must_be_ordered_and_end_in_a_pass(trained, verdict):
    finding = dimension_strata(planted(trained=trained))
    assert finding.verdict == finding.readings["all_states"].verdict == verdict
    assert finding.readings["per_state"].verdict == CONFIRMED
    assert finding.untrained_too == (verdict == CONFIRMED)


def test_strata_that_the_twins_lack_are_an_effect_of_training():
    finding = dimension_strata(planted(untrained=lambda m, n: 0.3))
    assert (finding.verdict, finding.untrained_too) == (CONFIRMED, False)
    *_, order, passing, _ = finding.table.rows[0]
    assert order.endswith("/ -") and passing.endswith("/ 0")


@pytest.mark.parametrize("judge", [accuracy_grid, dimension_strata, pretrained_vectors])
def test_nothing_is_judged_from_part_of_the_jobs_or_from_guessing(judge):
    assert judge(planted(skip=lambda job: job.name in ("m20-n40", "frozen-all-n80-1"))) is None
    assert judge(planted(rising(0.02, 0.04), learned=False)).verdict == INCONCLUSIVE


@pytest.mark.parametrize("name", ["m20-n40", "frozen-all-n80-1"])
def test_a_single_job_can_be_shown(name):
    grid = planted(skip=lambda job: job.name != name)
    assert list(grid._blocks()) and strict_json(grid.to_dict())
    assert len(grid.results) == (14 if name == "m20-n40" else 1)
    assert next(iter(STUDY.figures(grid)))[0] == "gru-grid-accuracy"


@pytest.fixture
def files(tmp_path):
    """Texts whose class shows in one word alone, and vectors for all the other words."""
    random = np.random.default_rng(0)
    texts = (" ".join(f"w{word}x" for word in random.integers(12, size=4)) for _ in range(300))
    rows = (f"{text} {('dull', 'fine')[row % 2]},{row % 2}\n" for row, text in enumerate(texts))
    (tmp_path / "texts.csv").write_text("text,label\n" + "".join(rows))
    vectors = (f"w{word}x {' '.join(map(str, random.normal(size=3)))}\n" for word in range(12))
    (tmp_path / "vectors.txt").write_text("".join(vectors))
    return tmp_path / "texts.csv", tmp_path / "vectors.txt"


def test_a_real_run_reaches_the_ledger(cli, files, tmp_path, monkeypatch):
    small = {"per_state": {"problems": 2}, "all_states": {"problems": 2, "states": 2}}
    small = {reading: sizes | {"max_steps": 8} for reading, sizes in small.items()}
    monkeypatch.setitem(planning._SCALES, "quick", planning._Scale((2, 8), small, (4,), 3, 1))
    monkeypatch.setattr("rnnscope.report.figures.rendered", lambda figure, ending: b"")
    out = tmp_path / "out"
    ran = cli("study", "gru-grid", "--data", files[0], "--embeddings", files[1], "--out", out)
    assert ran.status == 0, ran.err
    assert "cover 80.0% of the training tokens" in ran.out
    assert len(list((out / "gru-grid").glob("*.png"))) == 3
    with (out / "gru-grid" / "results.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    inverse = {
        (row["m"], row["n"]): (float(row["loss"]), float(row["untrained_loss"]))
        for row in rows
        if (row["reading"], row["test"]) == ("per_state", "inverse")
    }
    assert max(inverse["8", "2"]) < min(inverse["2", "8"]) and len(set(inverse["2", "8"])) == 2
    for row in (row for row in rows if row["embeddings"] == "end_to_end" and row["m"] == "3"):
        assert (float(row["accuracy"]) > 0.9) == (row["words"] == "all")
    claim = cli("verify", "--only", "pretrained-vectors", "--studies", out, "--json").json
    assert claim["claims"][0]["verdict"] == "inconclusive"  # One seed gives no interval.


@pytest.mark.parametrize("study", ["gru-grid", "projection"])
@pytest.mark.parametrize("known", ["", "film"])
def test_texts_of_rare_words_are_refused_without_a_download(
    cli, tmp_path, monkeypatch, study, known
):
    monkeypatch.setattr("rnnscope.studies.gru_grid.plan.locate", pytest.fail)
    rows = [f"{known} w{row}x,{row % 2},test\n" for row in range(20)]
    rows += [f"film w{row}y,{row % 2},train\n" for row in range(180)]
    (tmp_path / "short.csv").write_text("text,label,split\n" + "".join(rows))
    only = ("--only", "grid") if study == "gru-grid" else ()
    refused = cli("study", study, "--data", tmp_path / "short.csv", *only, "--out", tmp_path)
    assert refused.status == 2
    assert "leaves 0 different sentences of two words or more among the 20 test" in refused.err


def test_a_job_carries_its_vectors_and_is_identified_by_them(files):
    def job():
        return planning.plan(data=str(files[0]), embeddings=str(files[1])).jobs[-1]

    first = job()
    carried, name = pickle.loads(first.data.pickled), first.file
    files[1].write_text("w0x 1 2 3\nw1x 3 2 1\n")
    assert job().file != name
    files[1].unlink()
    brief = replace(first, settings={**first.settings, "n": 4, "training": {"epochs": 1}})
    assert brief.work(carried, brief.settings)["m"] == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "is no file"), ("other 1 2\nwords 2 1\n", "none of the words"), ("a 1\nb\n", "line 2")],
)
def test_bad_vectors_are_refused(cli, files, tmp_path, content, message):
    files[1].write_text(content) if content else files[1].unlink()
    options = ("--data", files[0], "--embeddings", files[1], "--only", "vectors")
    refused = cli("study", "gru-grid", *options, "--out", tmp_path / "out")
    assert refused.status == 2 and message in " ".join(refused.err.split())


def converged(tilt=0.0, gaps=(0.05,) * 10, done=196):
    """Summarise a made-up converged plan, whose retrainings add ``tilt`` to the slope in n."""
    random, plan = np.random.default_rng(0), planning.plan("converged")

    def result(job):
        one = job.settings
        if one["part"] == "vectors":
            gap = gaps[one["split"] - 1] if one["words"] == "pieces" else 0.024
            right = round(1000 * (0.8 - gap * (one["embeddings"] == "frozen")))
            rows = "1" * right + "0" * (1000 - right)
            return {"accuracy": right / 1000, "m": 50, "coverage": {"tokens": 0.6}, "right": rows}
        in_n = 0.04 + tilt * (one.get("way") == "longer")
        return {"accuracy": rising(0.02, in_n)(one["m"], one["n"]) + 1e-4 * random.normal()}

    records = (
        Record(job.settings, None if done <= place < 196 else result(job) | {"learned": True})
        for place, job in enumerate(plan.jobs)
    )
    return Grid(Stored(plan.options, tuple(records)))


def test_the_converged_scale_retrains_the_same_networks_in_other_ways():
    jobs = {job.name: job.settings for job in planning.plan("converged").jobs}
    assert sum(one["part"] == "grid" for one in jobs.values()) == 196
    usual, longer, faster = (jobs[f"{way}m20-n280"] for way in ("", "longer-", "faster-"))
    rate = usual["training"]["learning_rate"]
    assert longer["training"] == {"epochs": 6, "learning_rate": rate / 2}
    assert faster["training"] == {"epochs": 3, "learning_rate": rate * 2}
    assert usual["seed"] == longer["seed"] == faster["seed"]
    assert len({one["split"] for one in jobs.values() if one.get("words") == "pieces"}) == 10


def test_a_run_that_is_cut_short_is_judged_on_the_sizes_that_it_finished():
    assert accuracy_grid(converged(done=15)) is None
    grid = converged(done=30)
    assert grid.sizes == (20, 40, 80, 160, 280)
    assert "25 GRUs of the 196 planned" in accuracy_grid(grid).notes["Setting"]
    assert "planned" not in accuracy_grid(converged()).notes["Setting"]


@pytest.mark.parametrize(("in_n", "verdict"), [(0.006, CONFIRMED), (0.001, NOT_REPRODUCED)])
def test_the_slopes_decide_where_noise_swamps_the_fisher_information(in_n, verdict):
    grid = converged()
    luck = 0.004 * np.random.default_rng(0).normal(size=grid.accuracy.shape)
    accuracy = rising(0.002, in_n)(*np.meshgrid(grid.sizes, grid.sizes, indexing="ij")) + luck
    found = sensitivity(accuracy, grid.sizes)
    assert found.ratio_interval[0] < 1 < found.ratio_interval[1] < 1.76
    grid.accuracy, grid.slope_shifts = accuracy, {}
    assert accuracy_grid(grid).verdict == verdict


@pytest.mark.parametrize(("tilt", "verdict"), [(0.01, CONFIRMED), (-0.05, INCONCLUSIVE)])
def test_a_verdict_must_survive_another_way_to_train(tilt, verdict):
    grid = converged(tilt)
    shifts = [one.mean for way in ("longer", "faster") for one in grid.slope_shifts[way].values()]
    assert shifts == pytest.approx([0, tilt, 0, 0], abs=2e-4)
    finding = accuracy_grid(grid)
    assert finding.verdict == verdict
    name, as_planned, longer, faster = finding.table.rows[-1]
    assert (name, as_planned, faster) == ("verdict", "confirmed", "confirmed")
    assert (longer != as_planned) == (verdict == INCONCLUSIVE)


@pytest.mark.parametrize(("gap", "verdict"), [(0.05, CONFIRMED), (0.005, NOT_REPRODUCED)])
def test_word_pieces_decide_with_an_interval_for_overlapping_splits(gap, verdict):
    gaps = gap + 0.001 * np.arange(10)
    grid = converged(gaps=gaps)
    found = grid.pretrained["comparisons"][-1]["gap"]
    assert found.mean == pytest.approx(gaps.mean())
    assert found.variance == pytest.approx(gaps.var(ddof=1) * (1 / 10 + 1 / 8))
    assert pretrained_vectors(grid).verdict == verdict


def test_both_networks_read_a_models_word_pieces(files, monkeypatch):
    from rnnscope import models

    class Letters:
        def __call__(self, text):
            return list(text.replace(" ", "").upper())

    letters = models.Vocabulary("WX0123456789DULFINE")
    table = np.random.default_rng(0).normal(size=(len(letters), 60)).astype("float32")
    monkeypatch.setattr(
        models, "load_vectors", lambda _: models.WordVectors(letters, table, Letters())
    )
    jobs = planning.plan(data=str(files[0]), embeddings="owner/model").jobs
    assert {job.settings.get("words") for job in jobs} == {None, "all"}
    for job in jobs[-2:]:
        found = job.work(
            job.data.value,
            job.settings | {"n": 4, "training": {"epochs": 3, "learning_rate": 0.03}},
        )
        assert (found["m"], found["coverage"]["tokens"], found["accuracy"]) == (50, 1, 1)


def test_runs_that_are_still_improving_confirm_nothing():
    grid = planted()
    records = (
        replace(one, result=one.result | {"validation": [0.5, 0.6, 0.7]})
        for one in grid.stored.records
    )
    finding = pretrained_vectors(Grid(Stored(grid.stored.options, tuple(records))))
    assert finding.verdict == INCONCLUSIVE and [row[-1] for row in finding.table.rows] == [6, 6]


def test_the_accuracy_is_not_settled_before_the_planned_retrainings_have_run():
    stored = converged().stored
    records = (Record(one.settings) if "way" in one.settings else one for one in stored.records)
    assert accuracy_grid(Grid(stored)).verdict == CONFIRMED
    assert accuracy_grid(Grid(replace(stored, records=tuple(records)))).verdict == INCONCLUSIVE
