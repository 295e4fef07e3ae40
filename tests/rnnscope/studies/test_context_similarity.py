import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cosine
from scipy.stats import ttest_rel

from rnnscope import models
from rnnscope.corpora import PlainText
from rnnscope.errors import UserError
from rnnscope.report.figures import rendered
from rnnscope.runner.folder import Record, Stored
from rnnscope.studies.context_similarity import STUDY
from rnnscope.studies.context_similarity.plan import plan, prepare, profiles
from rnnscope.studies.context_similarity.summary import SPANS, Similarities, judge


def paragraphs(count, length=16):
    """Two sentences each, whose words all come from one of four topics."""
    random = np.random.default_rng(0)
    return [
        " ".join(
            " ".join(f"t{topic}w{word}" for word in random.integers(3, size=length - 1)) + " ."
            for topic in random.integers(4, size=2)
        )
        for _ in range(count)
    ]


def planted(rise, *, between=0.0, noise=0.002, off=lambda size, run: 1.0, runs=3, innate=False):
    """``rise[depth, width]`` is added to every cosine, and a share ``between`` to the control's."""
    random, records = np.random.default_rng(0), []
    chosen = plan("quick")
    for job in chosen.jobs:
        size, run = job.settings["model"], job.settings["run"]
        size = size["depth"], size["width"]
        added = np.broadcast_to(rise.get(size, 0.0), (10, len(SPANS)))
        same = 0.2 + added + noise * (random.normal() + random.normal(size=added.shape))
        tables = {"same": same.tolist(), "other": (0.1 + between * added).tolist()}
        result = {
            "target": 50.0,
            "checks": [[0, 130.0], [900, 50.0 * off(size, run)]],
            "test_perplexity": 51.0,
            "sentences": 100,
            "trained": tables,
            "untrained": tables if innate else dict.fromkeys(tables, np.ones_like(same).tolist()),
            "words": ["$a", r"$\bad$"],
            "map": [[1, 0.2], [0.2, 1]],
        }
        records.append(Record(job.settings, result if run < runs else None))
    return Similarities(Stored(chosen.options, tuple(records)))


PAPER = {(1, 128): 0.13, (3, 32): 0.23}


def except_in(band, usual, value):
    return [value if span == band else usual for span in SPANS]


@settings(max_examples=3)
@given(st.integers(16, 18), st.integers(0, 100))
def test_profiles_are_the_mean_cosines_of_pairs_taken_one_by_one(length, seed):
    with models.seeded(seed):
        model = models.BidirectionalLM(9, width=3, depth=2).double().eval()
        sentences = [
            torch.randint(9, (size,)).tolist() for size in (length, 19, length, 19, length)
        ]
    found = profiles(model, sentences)
    own, *others = (model.states(torch.tensor([ids]))[-1, 0].detach() for ids in sentences[::2])
    spans = {1: [1], 15: [15], "near": [1, 2, 3], "far": range(10, 99), "all": range(1, 99)}
    for pairs, partners in (("same", [own]), ("other", others)):
        each = [
            (abs(i - j), 1 - cosine(own[i].numpy(), partner[j].numpy()))
            for partner in partners
            for i, j in itertools.product(range(length), repeat=2)
        ]
        for span, distances in spans.items():
            expected = np.mean([value for distance, value in each if distance in distances])
            assert found[pairs][0, SPANS.index(span)] == pytest.approx(expected)


def test_text_is_cut_into_sentences_and_no_paragraph_is_in_two_parts():
    prepared = prepare(PlainText(tuple(paragraphs(100)), tokenised=True), 2000, 0)
    parts = [set(map(tuple, part)) for part in (prepared.train, prepared.validation, prepared.test)]
    assert [len(part) for part in parts] == [170, 10, 20]
    assert len(set.union(*parts)) == 200
    assert {len(ids) for ids in set.union(*parts)} == {16}
    with pytest.raises(UserError, match=r"10 sentences of 16 to 40 tokens.* has 0"):
        prepare(PlainText(tuple(paragraphs(100, 15)), tokenised=True), 2000, 0)


def test_the_paper_scale_has_figure_3s_sizes():
    sizes = {job.tags[:2] for job in plan("paper").jobs}
    expected = [(1, 256), (2, 256), (3, 256), (1, 512), (1, 1024)]
    assert sizes == {(f"depth-{depth}", f"width-{width}") for depth, width in expected}


@pytest.mark.parametrize(
    ("rise", "noise", "verdict"),
    [
        (PAPER, 0.002, "confirmed"),
        (PAPER, 0.2, "inconclusive"),
        (PAPER | {(1, 128): except_in("near", 0.13, -0.1)}, 0.002, "not_reproduced"),
        (PAPER | {(3, 32): except_in("far", 0.23, -0.1)}, 0.002, "not_reproduced"),
        (PAPER | {(3, 32): except_in("all", 0.23, 0.05)}, 0.002, "not_reproduced"),
        (PAPER | {(3, 32): except_in("near", 0.23, -0.1)}, 0.002, "confirmed"),
        (PAPER | {(3, 32): except_in("far", 0.23, 0.0)}, 0.002, "inconclusive"),
    ],
)
def test_each_hypothesis_can_decide_the_verdict(rise, noise, verdict):
    assert judge(planted(rise, noise=noise)).verdict == verdict


@pytest.mark.parametrize(("margins", "verdict"), [(1.2, "inconclusive"), (2, "not_reproduced")])
def test_one_reversed_hypothesis_must_be_clear_at_the_corrected_level(margins, verdict):
    usual = planted(PAPER).effect("width", "trained", "near")
    near = 0.13 - usual.mean - margins * usual.margin
    found = planted(PAPER | {(1, 128): except_in("near", 0.13, near)})
    assert found.effect("width", "trained", "near").interval[1] < 0
    assert judge(found).verdict == verdict


def test_a_rise_that_different_sentences_share_fails_the_second_reading():
    for between, verdict in ((0.0, "confirmed"), (1.5, "not_reproduced")):
        finding = judge(planted(PAPER, between=between))
        assert finding.verdict == "confirmed"
        assert finding.readings["beyond different sentences"].verdict == verdict


@pytest.mark.parametrize("innate", [False, True])
def test_a_rise_that_untrained_models_share_is_marked(innate):
    finding = judge(planted(PAPER, innate=innate))
    assert (finding.verdict, finding.untrained_too) == ("confirmed", innate)
    assert finding.summary.startswith("Width raises the similarity of near words, depth raises")


@pytest.mark.parametrize("ratio", [1.02, 0.98])
def test_a_model_that_misses_the_match_is_flagged_and_left_out(ratio):
    once = planted(PAPER, off=lambda size, run: ratio if (size, run) == ((3, 32), 1) else 1.005)
    paired = [[run["run"] for run, _ in once.pairs(name)] for name in ("depth", "width")]
    assert paired == [[0, 2], [0, 1, 2]]
    assert "L = 3, R = 32 in 1 of 3 runs" in judge(once).notes["Setting"]
    assert any("L = 3, R = 32 in 1 of 3 runs" in str(part) for part in once._blocks())
    always = planted(PAPER, off=lambda size, run: ratio if size == (3, 32) else 1)
    assert judge(always).verdict == "inconclusive"


def test_one_seed_gives_no_verdict_but_maps_whose_words_stay_text():
    found = planted(PAPER, runs=1)
    assert judge(found) is None
    assert rendered(next(iter(STUDY.figures(found)))[1], "svg")


def test_the_command_trains_on_a_users_text_and_finds_its_topics(cli, tmp_path):
    (tmp_path / "text.txt").write_text("\n".join(paragraphs(300)))
    command = ["study", "context-similarity", "--data", tmp_path / "text.txt", "--out", tmp_path]
    only = ["--only", "depth-1", "--only", "width-32", "--only", "run-0"]
    found = cli(*command, *only, "--perplexity", 4.5, "--json").json
    ((run,),) = (model["runs"] for model in found["models"])
    assert run["validation_perplexity"] == pytest.approx(4.5, rel=0.003)
    far = {row["measure"]: row["mean"] for row in found["similarities"] if row["distance"] == "far"}
    assert far["excess"] == pytest.approx(far["trained"] - far["other_sentences"])
    assert far["excess"] > 0.3
    assert len(list(tmp_path.glob("*/*.png"))) == 2
    refused = cli(*command, "--perplexity", 0.5)
    assert (refused.status, "above 1" in refused.err) == (2, True)


def test_an_interval_is_no_narrower_than_students_over_the_seeds_alone():
    found = planted(PAPER, noise=0.01)
    deep, shallow = (found.runs[size] for size in ((3, 1), (1, 1)))
    means = [
        [np.mean(run["trained"]["same"], axis=0)[SPANS.index("far")] for run in runs]
        for runs in (deep, shallow)
    ]
    plain = ttest_rel(*means).confidence_interval()
    effect = found.effect("depth", "trained", "far")
    assert effect.mean == pytest.approx(np.mean(plain))
    assert effect.interval[0] < plain.low < plain.high < effect.interval[1]
